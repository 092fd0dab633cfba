"""The methods of a handle as functions."""

from collections.abc import Callable
from typing import Final

from yuloh import _tensor
from yuloh._array.protocol import HostArray
from yuloh.inference._predictor import Tensor

__all__ = ["tensor_copy_from_cpu", "tensor_share_external_data"]

tensor_copy_from_cpu: Final[Callable[[Tensor, HostArray], None]] = Tensor.copy_from_cpu
tensor_share_external_data: Final[Callable[[Tensor, _tensor.Tensor], None]] = (
    Tensor.share_external_data
)
