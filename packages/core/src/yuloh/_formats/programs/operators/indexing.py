"""Operators that read or replace parts of a tensor, and that sort and search."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.shapes import normal_axis
from yuloh._engine.basics import as_type, copy
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._formats.programs.operators.creation import assign_value
from yuloh._formats.programs.operators.table import Floats, Ints, defines, forward
from yuloh._ops import (
    gathering,
    histograms,
    index_updates,
    masking,
    repeating,
    scattering,
    searching,
    selection,
    shaping,
    sorting,
    uniqueness,
)
from yuloh._ops.indexing import getitem, setitem

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

forward(
    gathering,
    """gather_nd(x, index) index_select(x, index; axis) index_sample(x, index)
    multiplex(inputs*, index) shard_index(x; index_num, nshards, shard_id, ignore_value)""",
)
forward(masking, "nonzero masked_select(x, mask) masked_fill(x, mask, value)")
forward(masking, "masked_scatter(x, mask, value)")
forward(scattering, "scatter(x, index, updates; overwrite) scatter_nd_add(x, index, updates)")
forward(index_updates, "index_put(x, indices*, value; accumulate)")
forward(selection, "where(condition, x, y)")
forward(searching, "searchsorted(sequence, values; out_int32, right)")
forward(
    sorting,
    "topk(x, k!; axis, largest, sorted)2 kthvalue(x; k, axis, keepdim)2 mode(x; axis, keepdim)2",
)
forward(histograms, "bincount(x, weights?, minlength!)")


def _key(
    x: Tensor, axes: Ints, starts: Ints, ends: Ints, steps: Ints, dropped: Ints
) -> list[int | slice]:
    key: list[int | slice] = [slice(None)] * x.ndim
    gone = {normal_axis(axis, x.ndim) for axis in dropped}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # The end of `x[-1]` is stored as 0, so a dropped axis goes by its start alone.
        key[axis] = start if normal_axis(axis, x.ndim) in gone else slice(start, end, step)
    return key


@defines()
def _slice(x: Tensor, starts: Ints, ends: Ints, *, axes: Ints, decrease_axis: Ints = ()) -> Tensor:
    return getitem(x, tuple(_key(x, axes, starts, ends, (1,) * len(axes), decrease_axis)))


@defines()
def _strided_slice(
    x: Tensor, starts: Ints, ends: Ints, strides: Ints, *, axes: Ints, decrease_axis: Ints = ()
) -> Tensor:
    return getitem(x, tuple(_key(x, axes, starts, ends, strides, decrease_axis)))


@defines()
def _set_value_with_tensor(
    x: Tensor, values: Tensor, starts: Ints, ends: Ints, steps: Ints, *, axes: Ints,
    decrease_axes: Ints = (), none_axes: Ints = (),
) -> Tensor:  # fmt: skip
    key: list[int | slice | None] = [*_key(x, axes, starts, ends, steps, decrease_axes)]
    for axis in sorted(none_axes, reverse=True):
        key.insert(axis, None)
    result = copy(x)
    setitem(result, tuple(key), values)
    return result


@defines()
def _set_value(
    x: Tensor, starts: Ints, ends: Ints, steps: Ints, *, axes: Ints, decrease_axes: Ints = (),
    none_axes: Ints = (), shape: Ints, values: Floats,
) -> Tensor:  # fmt: skip
    new = assign_value(shape=shape, dtype=x.dtype, values=values, place=x.place)
    return _set_value_with_tensor(
        x, new, starts, ends, steps, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )


@defines()
def _gather(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return gathering.gather(x, index, axis)


@defines()
def _take_along_axis(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return gathering.take_along_axis(x, indices, axis, broadcast=False)


@defines()
def _put_along_axis(
    x: Tensor, indices: Tensor, values: Tensor, *, axis: int,
    reduce: scattering.PutReduction = "assign", include_self: bool = True,
) -> Tensor:  # fmt: skip
    if values._type.size == 1:
        values = repeating.expand(reshaped(values, ()), shape_of(indices))
    return scattering.put_along_axis(x, indices, values, axis, reduce, include_self, False)


@defines()
def _index_add(x: Tensor, index: Tensor, value: Tensor, *, axis: int) -> Tensor:
    return index_updates.index_add(x, index, axis, value)


@defines()
def _argmax(
    x: Tensor, axis: int, *, keepdims: bool = False, flatten: bool = False,
    dtype: DType | None = None,
) -> Tensor:  # fmt: skip
    return sorting.argmax(x, None if flatten else axis, keepdims, dtype or dtypes.int64)


@defines()
def _argmin(
    x: Tensor, axis: int, *, keepdims: bool = False, flatten: bool = False,
    dtype: DType | None = None,
) -> Tensor:  # fmt: skip
    return sorting.argmin(x, None if flatten else axis, keepdims, dtype or dtypes.int64)


def _with_values(x: Tensor, at: Tensor, axis: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    found = _take_along_axis(x, at, axis=axis) if x.ndim else x
    return (found, at) if keepdim else (shaping.squeeze(found, axis), shaping.squeeze(at, axis))


@defines()
def _max_with_index(x: Tensor, dim: int, *, keepdim: bool) -> tuple[Tensor, Tensor]:
    return _with_values(x, sorting.argmax(x, dim, True), dim, keepdim)


@defines()
def _min_with_index(x: Tensor, dim: int, *, keepdim: bool) -> tuple[Tensor, Tensor]:
    return _with_values(x, sorting.argmin(x, dim, True), dim, keepdim)


@defines()
def _argsort(x: Tensor, *, axis: int, descending: bool = False) -> tuple[Tensor, Tensor]:
    return _with_values(x, sorting.argsort(x, axis, descending, True), axis, True)


@defines()
def _unique(
    x: Tensor, *, axis: Ints = (), dtype: DType = dtypes.int64
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = uniqueness.unique(x, True, True, True, axis[0] if axis else None, dtype)
    return found[0], found[1], found[2], found[3]


@defines()
def _unique_consecutive(
    x: Tensor, *, axis: Ints = (), dtype: DType = dtypes.int64
) -> tuple[Tensor, Tensor, Tensor]:
    found = uniqueness.unique_consecutive(x, True, True, axis[0] if axis else None, dtype)
    return found[0], found[1], found[2]


@defines()
def _histogram(
    x: Tensor, weight: Tensor | None = None, *, bins: int, min: float, max: float,
    density: bool = False,
) -> Tensor:  # fmt: skip
    found = histograms.histogram(x, bins, min, max, weight, density)
    return as_type(found, dtypes.float32) if found.dtype.inexact else found
