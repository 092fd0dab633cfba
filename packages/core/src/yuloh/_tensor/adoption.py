"""`to_tensor` as PyTorch and the array API spell it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from yuloh._array.dtypes import DTypeLike, as_dtype
from yuloh._array.places import PlaceLike, as_place
from yuloh._engine.public import public
from yuloh._engine.tensor import is_tensor, to_host
from yuloh._engine.views import detached
from yuloh._ops.creation import TensorData, created, creation_place, to_tensor
from yuloh._tensor.exchange import from_numpy

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


@public
def as_tensor(
    data: TensorData,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a copy of `data` as a tensor: `to_tensor` with PyTorch's arguments."""
    place = creation_place(device, pin_memory) if device or pin_memory else None
    return created(to_tensor(data, dtype, place), None, None, requires_grad, pin_memory)


@public
def asarray(
    obj: TensorData,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `obj` as a tensor without history. It is a copy unless `copy` is False.

    With `copy=False` it shares the memory of a tensor or an array, or raises ValueError.
    """
    if copy is not False:
        return as_tensor(obj, dtype, device, requires_grad)
    if is_tensor(obj):
        shared = detached(obj)
    elif isinstance(obj, np.ndarray):
        shared = from_numpy(obj)
    else:
        raise ValueError(f"a {type(obj).__name__} cannot become a tensor without a copy")
    if isinstance(obj, np.ndarray) and obj.size and not np.may_share_memory(obj, to_host(shared)):
        raise ValueError("an array that is read-only, unaligned or byte-swapped needs a copy")
    if as_dtype(dtype or shared.dtype) is not shared.dtype:
        raise ValueError(f"{shared.dtype.label} data cannot change its dtype without a copy")
    if as_place(device or shared.place) != shared.place:
        raise ValueError("data cannot change its device without a copy")
    return created(shared, None, None, requires_grad)
