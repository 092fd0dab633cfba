"""Sharing memory with other libraries, through DLPack and the array interfaces."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, Protocol, cast

import numpy as np
from typing_extensions import CapsuleType

from yuloh._array.dtypes import FROM_NUMPY, NumpyDType, as_dtype
from yuloh._array.places import CPU, CUDAPlace
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import RELAY
from yuloh._engine.public import public
from yuloh._engine.storage import alias_of
from yuloh._engine.tensor import from_host, is_tensor, to_host, wrap
from yuloh._engine.transfers import card_backend
from yuloh._engine.views import detached
from yuloh._tensor.capsules import CPU_DEVICE, CUDA_DEVICE, FOREIGN_CODES, UNSIGNED_CODE, opened
from yuloh._tensor.conversion import placed
from yuloh._tensor.devices import DeviceLike
from yuloh._tensor.memory import pin
from yuloh._tensor.values import numpy, numpy_form

if TYPE_CHECKING:
    from yuloh._backends.cuda.arrays import DeviceArray
    from yuloh._tensor import Tensor

_DEFAULT_STREAM: Final = 1  # as DLPack numbers it
_FOREIGN_DTYPES: Final = {(code, 8 * d.itemsize): d for d, code in FOREIGN_CODES.items()}


class SupportsDLPack(Protocol):
    """An array of any library that can hand over its memory."""

    def __dlpack__(self) -> object:
        """Return a capsule."""


def _own_memory(x: Tensor) -> HostArray | None:
    """Return the very memory of `x`, or None if writes to it would not reach `x`'s storage."""
    pin(x)
    # A new array object, since its holder may assign to its shape or flags.
    return to_host(x).view() if alias_of(x).direct and x.place.is_cpu_place() else None


def _adopted(array: HostArray) -> Tensor:
    tensor = from_host(array, CPU)
    if tensor._data is array:
        alias_of(tensor).storage.pinned = True
    return tensor


def as_array(x: Tensor, dtype: NumpyDType | None, copy: bool | None) -> HostArray:
    """Return `x` for NumPy: a copy, unless `copy` is False."""
    if copy is False:
        array = _own_memory(x)
        if array is None:
            raise ValueError("this tensor cannot be given to NumPy without a copy")
        return np.asarray(numpy_form(x, array), dtype, copy=False)
    return numpy(x) if dtype is None else np.array(to_host(x), dtype, order="C")


def dlpack_device(x: Tensor) -> tuple[int, int]:
    """Return DLPack's code for the kind of device, and the device's number."""
    return CUDA_DEVICE if x.place.is_gpu_place() else CPU_DEVICE, x.place.index


def exported(
    x: Tensor, max_version: tuple[int, int] | None, copy: bool | None, stream: int | None = None
) -> CapsuleType:
    """Return a capsule for the memory of `x`, or for a copy where `copy` asks or allows.

    On a GPU, the consumer's `stream` waits until `x` has been computed.
    """
    if not copy:
        pin(x)
    shares = not copy and alias_of(x).direct
    if not shares and copy is False:
        raise BufferError("this tensor cannot be exported without a copy")
    # PyTorch cannot hold negative strides, and stops the process on meeting one.
    if not shares or (copy is None and min(x._type.strides, default=0) < 0):
        x = RELAY(detached(x), order=tuple(range(x.ndim)))
    code = FOREIGN_CODES.get(x.dtype)
    dtype = x.dtype if code is None else FROM_NUMPY[np.dtype(f"u{x.dtype.itemsize}")]
    if x.place.is_gpu_place():
        from yuloh._backends.cuda.exchange import capsule_of

        capsule = capsule_of(cast("DeviceArray", x._data), dtype, stream, max_version)
    else:
        capsule = to_host(x).view(dtype.numpy).__dlpack__(max_version=max_version)
    if code is not None:
        opened(capsule)[0].code = code
    return capsule


@public
def to_dlpack(x: Tensor) -> CapsuleType:
    """Return a DLPack capsule that shares the memory of `x`. It can be consumed once."""
    return exported(x, None, None)


class _Offer:
    """Offers a capsule to NumPy or CuPy, which take only objects that make one."""

    def __init__(self, capsule: CapsuleType) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> CapsuleType:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        header, _ = opened(self._capsule)
        return header.device_type, header.device_id


class _Writable:
    """Keeps an array alive and shows it as writable. NumPy takes old capsules for read-only."""

    def __init__(self, array: HostArray) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _capsule_of(source: object) -> CapsuleType:
    if isinstance(source, CapsuleType):
        return source
    make = getattr(source, "__dlpack__", None)
    if make is None:
        raise TypeError(f"dlpack must be a capsule or have __dlpack__, not {type(source).__name__}")
    where = getattr(source, "__dlpack_device__", lambda: (CPU_DEVICE, 0))()
    waiting = {}
    if where[0] == CUDA_DEVICE:
        waiting["stream"] = card_backend().stream_of(CUDAPlace(where[1])) or _DEFAULT_STREAM
    try:
        capsule = make(max_version=(1, 0), **waiting)
    except TypeError:  # a producer from before capsules had versions
        capsule = make(**waiting)
    if not isinstance(capsule, CapsuleType):
        raise TypeError(f"__dlpack__ gave {type(capsule).__name__}, not a capsule")
    return capsule


def _consumed(capsule: CapsuleType, copy: bool | None) -> Tensor:
    header, writable = opened(capsule)
    if header.device_type not in (CPU_DEVICE, CUDA_DEVICE):
        raise BufferError("the array is neither in main memory nor on an NVIDIA card")
    foreign = _FOREIGN_DTYPES.get((header.code, header.bits))
    if foreign is not None:
        header.code = UNSIGNED_CODE
    if header.device_type == CUDA_DEVICE:
        from yuloh._backends.cuda.exchange import array_of

        data = array_of(_Offer(capsule), header.device_id, foreign)
        tensor = wrap(data, data.type)
        if copy or not writable:
            return RELAY(tensor, order=tuple(range(tensor.ndim)))
        alias_of(tensor).storage.pinned = True
        return tensor
    array: HostArray = np.from_dlpack(_Offer(capsule))
    if writable and not array.flags.writeable:
        array = np.asarray(_Writable(array))
    array = array if foreign is None else array.view(foreign.numpy)
    return from_host(array.copy(), CPU) if copy else _adopted(array)


@public
def from_dlpack(
    dlpack: SupportsDLPack | CapsuleType,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Return a tensor that shares the memory of another library's array, or of a capsule.

    It is a copy if `copy` is True, or if the memory is read-only; with False that is an error.

    Examples:
        >>> array = np.zeros(2)
        >>> _ = yuloh.from_dlpack(array).fill_(7)
        >>> array
        array([7., 7.])
    """
    if is_tensor(dlpack) and not copy:
        shared = detached(dlpack)  # so that the tape still sees each write
    else:
        shared = _consumed(_capsule_of(dlpack), copy)
    result = shared if device is None else placed(shared, device)
    if copy is False and result._alias is None:
        raise BufferError("from_dlpack: a copy is needed, since the memory is read-only or moves")
    return result


@public
def from_numpy(ndarray: HostArray) -> Tensor:
    """Return a tensor that shares the memory of `ndarray`. uint16 is read as bfloat16.

    An array that is read-only, unaligned or in the other byte order is copied.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"ndarray must be a NumPy array, not {type(ndarray).__name__}")
    dtype = as_dtype(ndarray.dtype).numpy
    if ndarray.dtype.isnative:
        return _adopted(np.asarray(ndarray).view(dtype))
    return from_host(np.array(ndarray, ndarray.dtype.newbyteorder("=")).view(dtype), CPU)
