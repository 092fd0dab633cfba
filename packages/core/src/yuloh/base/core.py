"""Places, dtypes and scopes under the names of Paddle's native module."""

from typing import Final

from yuloh._array import dtypes
from yuloh._array.places import CPUPlace, CUDAPinnedPlace, CUDAPlace, Place
from yuloh._tensor import memory
from yuloh.device import is_compiled_with_cuda, is_compiled_with_rocm, is_compiled_with_xpu
from yuloh.device.cuda import device_count as get_cuda_device_count
from yuloh.static._scopes import DenseTensor, Scope
from yuloh.static._scopes import DenseTensor as LoDTensor

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "DenseTensor",
    "LoDTensor",
    "Place",
    "Scope",
    "VarDesc",
    "get_cuda_device_count",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
]


class VarDesc:
    """Holds `VarType`."""

    class VarType:
        """The dtypes and the kinds of tensor, by their older names."""

        BOOL: Final = dtypes.bool
        UINT8: Final = dtypes.uint8
        INT8: Final = dtypes.int8
        INT16: Final = dtypes.int16
        INT32: Final = dtypes.int32
        INT64: Final = dtypes.int64
        FP16: Final = dtypes.float16
        BF16: Final = dtypes.bfloat16
        FP32: Final = dtypes.float32
        FP64: Final = dtypes.float64
        COMPLEX64: Final = dtypes.complex64
        COMPLEX128: Final = dtypes.complex128
        DENSE_TENSOR: Final = memory.VarType.DENSE_TENSOR
        LOD_TENSOR: Final = DENSE_TENSOR
