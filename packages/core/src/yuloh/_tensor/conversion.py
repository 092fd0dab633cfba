"""A tensor in another dtype or on another device."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final, cast

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, DTypeLike, as_dtype
from yuloh._array.places import CPU, CUDAPinnedPlace, Place, PlaceLike, as_place
from yuloh._engine import basics
from yuloh._engine.basics import as_type
from yuloh._engine.public import public
from yuloh._engine.tensor import is_tensor
from yuloh._engine.transfers import transferred
from yuloh._tensor.devices import DeviceLike, usable_place

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def placed(x: Tensor, device: DeviceLike, *, blocking: bool = True) -> Tensor:
    """Return `x` on `device`, which is `x` itself if it is there."""
    pinned = isinstance(device, Place) and device.is_cuda_pinned_place()
    return transferred(
        x, as_place(cast(Place, device)) if pinned else usable_place(device), blocking=blocking
    )


def _meaning(target: Tensor | PlaceLike | DTypeLike) -> dict[str, Place | DType]:
    if is_tensor(target):
        return {"device": target.place, "dtype": target.dtype}
    if isinstance(target, Place):
        return {"device": target}
    try:
        return {"dtype": as_dtype(cast("DTypeLike", target))}  # it refuses what is not one
    except TypeError:
        return {"device": as_place(str(target))}


@public
def to(
    x: Tensor,
    *targets: Tensor | PlaceLike | DTypeLike | bool | None,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    other: Tensor | None = None,
    blocking: bool | None = None,
    non_blocking: bool | None = None,
    copy: bool = False,
) -> Tensor:
    """Return `x` on a device, in a dtype, or with both of another tensor. Gradients flow through.

    That is `x` itself if nothing has to change, unless `copy` is set. With `blocking=False`
    or `non_blocking=True`, a GPU may read pinned memory after this returns, in the order of the
    current stream. Any other source may be changed at once.

    Examples:
        >>> yuloh.ones([1]).to("cpu", "int32").tolist()
        [1]
    """
    for target in (*targets, other):
        if target is None or isinstance(target, bool):  # `blocking`, given by position
            blocking = blocking if target is None else target
            continue
        for what, value in _meaning(target).items():
            if (device if isinstance(value, Place) else dtype) is not None:
                raise TypeError(f"the {what} is given twice")
            device, dtype = (value, dtype) if isinstance(value, Place) else (device, value)
    waits = blocking is not False and not non_blocking
    result = x if device is None else placed(x, device, blocking=waits)
    result = result if dtype is None else as_type(result, as_dtype(dtype))
    return basics.copy(x) if copy and result is x else result


@public
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """Return `x` in the dtype of `other`."""
    return as_type(x, other._type.dtype)


def cpu(x: Tensor) -> Tensor:
    """Return `x` in main memory, which is `x` itself if it is there."""
    return placed(x, CPU)


@public(aliases={"device": "device_id"})
def cuda(
    x: Tensor,
    device_id: DeviceLike | None = None,
    blocking: bool = True,
    *,
    non_blocking: bool = False,
) -> Tensor:
    """Return `x` on a GPU: the one given, or else the default one."""
    default = as_place(None).index
    return to(
        x,
        device=default if device_id is None else device_id,
        blocking=blocking,
        non_blocking=non_blocking,
    )


@public
def pin_memory(x: Tensor, blocking: bool = True) -> Tensor:
    """Return a copy on the CPU, in memory that a GPU reads directly. That needs a GPU."""
    return to(x, device=CUDAPinnedPlace(), blocking=blocking)


def _converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    def convert(x: Tensor) -> Tensor:
        return as_type(x, dtype)

    convert.__name__ = convert.__qualname__ = dtype.label
    convert.__doc__ = f"Return `x` as {dtype.label}, which is `x` itself if it has that dtype."
    return convert


to_bool: Final = _converter(dtypes.bool)
to_uint8: Final = _converter(dtypes.uint8)
to_int8: Final = _converter(dtypes.int8)
to_int16: Final = _converter(dtypes.int16)
to_int32: Final = _converter(dtypes.int32)
to_int64: Final = _converter(dtypes.int64)
to_float16: Final = _converter(dtypes.float16)
to_bfloat16: Final = _converter(dtypes.bfloat16)
to_float32: Final = _converter(dtypes.float32)
to_float64: Final = _converter(dtypes.float64)
to_complex64: Final = _converter(dtypes.complex64)
to_complex128: Final = _converter(dtypes.complex128)
