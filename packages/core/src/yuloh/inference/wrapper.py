"""The methods of a handle as functions."""

from typing import Final

from yuloh.inference._predictor import Tensor

__all__ = ["tensor_copy_from_cpu", "tensor_share_external_data"]

tensor_copy_from_cpu: Final = Tensor.copy_from_cpu
tensor_share_external_data: Final = Tensor.share_external_data
