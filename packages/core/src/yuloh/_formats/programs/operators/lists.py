"""Operators on lists and tensor arrays, and those that only pass a tensor on or measure it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import is_open
from yuloh._array.dtypes import DType
from yuloh._array.places import CPU, Place
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import detached, reshaped
from yuloh._formats.programs.items import (
    Item,
    Known,
    as_list,
    as_tensor,
    bounded,
    mapped,
    rows_of,
    values,
)
from yuloh._formats.programs.operators.table import Ints, defines
from yuloh._ops import creation, tensor_arrays
from yuloh._ops.growing_lists import TensorArray
from yuloh._ops.lengths import LENGTHS

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _shape_of(x: Item) -> Ints:
    if isinstance(x, list):
        return (len(x),) if (rows := rows_of(x)) is None else shape_of(rows)[:1]
    return x.array.shape if isinstance(x, Known) else shape_of(as_tensor(x, CPU))


def _lengths(lengths: Ints, shape: Ints, dtype: DType, place: Place) -> Item:
    if any(map(is_open, lengths)):
        return as_type(reshaped(LENGTHS(lengths=lengths, place=place), shape), dtype)
    return Known(np.array(lengths, dtype.numpy).reshape(shape))


@defines()
def _shape64(x: Item, *, place: Place) -> Item:
    return _lengths(shape := _shape_of(x), (len(shape),), dtypes.int64, place)


@defines()
def _shape(x: Item, *, place: Place) -> Item:
    return _lengths(shape := _shape_of(x), (len(shape),), dtypes.int32, place)


@defines()
def _numel(x: Item, *, place: Place) -> Item:
    return _lengths((math.prod(_shape_of(x)),), (), dtypes.int64, place)


@defines(
    "assign", "assign_array", "memcpy", "memcpy_d2h", "memcpy_h2d", "shadow_feed", "npu_identity",
    "copy_to", "enable_check_model_nan_inf", "disable_check_model_nan_inf",
)  # fmt: skip
def _same(x: Item) -> Item:
    return x


@defines("depend", "assign_out")
def _first(x: Item, _other: Item = None) -> Item:
    return x


@defines()
def _share_data(x: Item) -> Item:
    return mapped(lambda leaf: detached(leaf) if is_tensor(leaf) else leaf, x)


def _has_values(x: Item) -> bool:
    return isinstance(x, Known) or (is_tensor(x) and x._type.kind != "symbolic")


@defines(eager=True)
def _print(x: Item, *, message: str = "", summarize: int = 20) -> Item:
    if _has_values(x):
        print(
            message, list(_shape_of(x)), values(x).ravel()[: None if summarize < 0 else summarize]
        )
    return x


@defines(eager=True)
def _assert(condition: Item, _data: Item = None) -> Item:
    if _has_values(condition) and not values(condition).all():
        raise ValueError("an assertion of the model failed")
    return None


@defines("builtin.slice")
def _item(items: Item, *, index: int) -> Item:
    return as_list(items)[index]


@defines()
def _create_array() -> Item:
    return []


@defines()
def _create_array_like(array: Item, *, val: float = 0.0, place: Place) -> Item:
    return [creation.full_like(as_tensor(x, place), val) for x in as_list(array)]


def _in_graph(array: Item, position: int, place: Place) -> TensorArray | None:
    """Return a copy of `array` if it, or the position in it, waits for a graph to run."""
    if (rows := rows_of(array)) is not None:
        return TensorArray.from_stack(rows)
    return TensorArray(as_tensor(x, place) for x in as_list(array)) if is_open(position) else None


def _as_item(array: list[Tensor]) -> Item:
    return cast("Item", array)  # nothing will put other items in it


@defines("array_length", "lod_array_length")
def _array_length(array: Item, *, place: Place) -> Item:
    return _lengths(_shape_of(array), (1,), dtypes.int64, place)


@defines("array_read", "slice_array_dense")
def _array_read(array: Item, starts: int, *, place: Place) -> Item:
    waiting = _in_graph(array, starts, place)
    found: Item = (as_list(array) if waiting is None else waiting)[starts]
    return found


@defines()
def _array_write(array: Item, x: Item, position: int, *, place: Place) -> Item:
    if (waiting := _in_graph(array, position, place)) is not None:
        waiting.write(position, as_tensor(x, place))
        return _as_item(waiting)
    items = as_list(array)
    if isinstance(x, list):
        raise ValueError("a tensor array cannot hold a list")
    if position < 0:
        raise IndexError(f"position {position} of a tensor array is negative")
    return [*items[:position], *[None] * bounded(position - len(items)), x, *items[position + 1 :]]


@defines()
def _array_pop(array: Item, *, index: int = -1, place: Place) -> tuple[Item, Item]:
    waiting = _in_graph(array, index, place)
    rest = list(as_list(array)) if waiting is None else as_list(_as_item(waiting))
    return rest, rest.pop(index)


@defines()
def _slice_array(array: Item, starts: int, ends: int) -> Item:
    return as_list(array)[starts:ends]


@defines()
def _array_to_tensor(
    array: Item, *, axis: int, use_stack: bool, place: Place
) -> tuple[Tensor, Tensor]:
    waiting = _in_graph(array, 0, place)
    parts = [as_tensor(x, place) for x in as_list(array)] if waiting is None else waiting
    joined, lengths = tensor_arrays.tensor_array_to_tensor(parts, axis, use_stack)
    return joined, as_type(lengths, dtypes.int32)
