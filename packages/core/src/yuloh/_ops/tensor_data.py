"""Reading Python numbers, arrays and nested lists as the elements of a tensor."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final, TypeAlias

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import Dim, differ
from yuloh._array.dtypes import DType, as_dtype, default_float
from yuloh._array.places import CPU, Place, as_place
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import CAST, FILL, as_type, constant
from yuloh._engine.elementwise import converted, operand
from yuloh._engine.promotion import (
    wider,
)
from yuloh._engine.tensor import TensorBase, is_tensor, shape_of
from yuloh._engine.transfers import card_backend, on_card, transferred
from yuloh._engine.views import detached, reshaped
from yuloh._ops.slicing import CONCAT

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

TensorData: TypeAlias = "Tensor | HostArray | np.generic | complex | Sequence[TensorData]"

_MOST_AXES: Final = 64
_KINDS: Final = ("bool", "int", "float", "complex")


def _usual_dtype(found: DType) -> DType:
    """Return what the items of a list become: Python's numbers have no width to keep."""
    if found.inexact:
        return default_float() if found.kind == "float" else dtypes.complex_for(default_float())
    return dtypes.int64 if found is dtypes.int32 else found


def _host_array(data: TensorData, dtype: DType | None) -> HostArray:
    try:
        array = np.array(data, order="C")
    except ValueError as error:
        raise ValueError(f"the data is ragged: {error}") from None
    typed = hasattr(data, "dtype")
    too_large = array.dtype == np.uint64 and not typed and dtype is None
    if array.dtype.kind in "OSUMm" or array.dtype.names or too_large:
        raise TypeError(f"the data must be numbers that fit in 64 bits, not {array.dtype} items")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if dtype is None:
        dtype = as_dtype(array.dtype) if typed else _usual_dtype(as_dtype(array.dtype))
    if array.dtype == np.uint16 and (dtype is dtypes.bfloat16 or as_dtype(array.dtype) is dtype):
        return array.view(dtype.numpy)
    with np.errstate(all="ignore"):
        return converted(array, dtype)


def holds_tensors(data: object, depth: int = 0) -> bool:
    """Return whether `data` is, or has anywhere in it, a tensor or an open dimension."""
    if not isinstance(data, list | tuple):
        return isinstance(data, TensorBase | Dim)
    if depth >= _MOST_AXES:
        raise ValueError(f"the data is nested more than {_MOST_AXES} deep")
    # Looking at each type once keeps long lists of numbers quick.
    kinds = set(map(type, data))
    if not any(issubclass(kind, list | tuple | TensorBase | Dim) for kind in kinds):
        return False
    return any([holds_tensors(item, depth + 1) for item in data])  # noqa: C419  # checks depth


def _dtypes_in(data: TensorData) -> Iterator[DType]:
    if is_tensor(data):
        yield data.dtype
    elif isinstance(data, Dim):
        yield dtypes.int64 if data.integral else default_float()
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _dtypes_in(item)
    else:
        yield dtypes.FROM_NUMPY[_host_array(data, None).dtype]


def _joint(a: DType, b: DType) -> DType:
    if a.inexact and b.inexact:
        return wider(a, b)
    if a.kind != b.kind:
        return max(a, b, key=lambda dtype: _KINDS.index(dtype.kind))
    return dtypes.FROM_NUMPY[np.promote_types(a.numpy, b.numpy)]


def _stacked(items: Sequence[TensorData], dtype: DType, place: Place) -> Tensor:
    parts = [from_data(item, dtype, place) for item in items]
    first = shape_of(parts[0])
    for shape in map(shape_of, parts):
        if len(shape) != len(first) or any(map(differ, shape, first)):
            raise ValueError(f"the data is ragged: items have shapes {list(first)}, {list(shape)}")
    return CONCAT(*[reshaped(part, (1, *shape_of(part))) for part in parts], axis=0)


def from_data(data: TensorData, dtype: DType | None, place: Place | None) -> Tensor:
    """Return a copy of `data` without history. A tensor stays at its place unless told."""
    if is_tensor(data):
        if place is None or place == data.place:
            return CAST(detached(data), dtype=dtype or data.dtype)
        moved = transferred(detached(data), place)
        return as_type(moved, dtype or data.dtype)
    if hasattr(data, "__cuda_array_interface__"):
        return from_data(on_card(card_backend().from_interface(data)), dtype, place)
    if place is not None and place.is_cuda_pinned_place():
        return transferred(from_data(data, dtype, CPU), place)
    place = as_place(place)
    if not holds_tensors(data):
        return constant(_host_array(data, dtype), place)
    dtype = dtype or functools.reduce(_joint, _dtypes_in(data))
    if isinstance(data, list | tuple):
        return _stacked(data, dtype, place)
    return FILL(operand(data), shape=(), dtype=dtype, place=place)  # type: ignore[arg-type]  # a Dim
