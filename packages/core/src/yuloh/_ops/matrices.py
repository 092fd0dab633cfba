"""Matrices with a pattern: triangles, diagonals and powers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import below, deferred
from yuloh._array.dtypes import DTypeLike, as_dtype, default_float
from yuloh._array.places import PlaceLike, as_place
from yuloh._array.shapes import as_int, normal_axes
from yuloh._engine.basics import CAST, FILL, as_type, constant, copy
from yuloh._engine.mutation import inplace
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import reshaped, update
from yuloh._ops.arguments import IntLike
from yuloh._ops.arithmetic import POW
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import (
    POSITIONS,
    TensorData,
    created,
    creation_place,
    one_number,
    positions,
    to_tensor,
)
from yuloh._ops.shaping import TRANSPOSE
from yuloh._ops.slicing import SLICE, cuts_along, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "diag", "diag_embed", "diagflat", "eye", "tril", "tril_", "tril_indices", "triu", "triu_",
    "triu_indices", "vander",
]  # fmt: skip


def _diagonal_numbers(x: Tensor) -> Tensor:
    """Return which diagonal each element is on: 0 for the main one, and more above it."""
    if x.ndim < 2:
        raise ValueError(f"x must have at least 2 dimensions, not shape {list(shape_of(x))}")
    return positions(x, x.ndim - 1) - positions(x, x.ndim - 2)


@public
def tril(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Zero what lies above `diagonal` in the last two axes. The main diagonal is 0, and 1 is above.

    Examples:
        >>> yuloh.tril(yuloh.ones([2, 3], "int32")).tolist()
        [[1, 0, 0], [1, 1, 0]]
    """
    return finish(WHERE(_diagonal_numbers(x) <= as_int(diagonal, "diagonal"), x, False), name, out)


@public
def triu(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Zero what lies below `diagonal` in the last two axes."""
    return finish(WHERE(_diagonal_numbers(x) >= as_int(diagonal, "diagonal"), x, False), name, out)


@public(aliases={"n": "num_rows", "m": "num_columns"})
def eye(
    num_rows: IntLike,
    num_columns: IntLike | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a matrix with ones on its diagonal and zeros elsewhere. It is square by default."""
    rows = as_int(num_rows, "num_rows")
    columns = rows if num_columns is None else as_int(num_columns, "num_columns")
    place = creation_place(device, pin_memory)
    down, across = (POSITIONS(length=n, place=place) for n in (rows, columns))
    result = CAST(reshaped(down, (rows, 1)) == across, dtype=as_dtype(dtype or default_float()))
    return created(result, name, out, requires_grad, pin_memory)


def _triangle_indices(
    row: int, col: int | None, offset: int, dtype: DTypeLike, upper: bool
) -> Tensor:
    rows, offset, wanted = as_int(row, "row"), as_int(offset, "offset"), as_dtype(dtype)
    columns = rows if col is None else as_int(col, "col")
    if min(rows, columns) < 0:
        raise ValueError(f"row and col must not be negative, but they are {rows} and {columns}")
    if wanted not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"the dtype must be int32 or int64, not {wanted.label}")
    each_row = np.arange(rows)
    edge = np.clip(each_row + (min(max(offset, -rows), columns) + (not upper)), 0, columns)
    ends = np.full(rows, columns) if upper else edge
    counts = ends - edge if upper else edge
    across = np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)
    pairs = np.stack([np.repeat(each_row, counts), across])
    return constant(pairs.astype(wanted.numpy), as_place(None))


@public
def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """Return the rows and the columns, as shape [2, n], that `tril` keeps of such a matrix.

    Examples:
        >>> yuloh.tril_indices(2, 3).tolist()
        [[0, 1, 1], [0, 0, 1]]
    """
    return _triangle_indices(row, col, offset, dtype, upper=False)


@public
def triu_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Tensor:
    """Return the rows and the columns, as shape [2, n], that `triu` keeps of such a matrix."""
    return _triangle_indices(row, col, offset, dtype, upper=True)


def _diagonal_start(offset: int, columns: int) -> int:
    """Return where a diagonal starts in a flattened matrix. It goes on in steps of columns + 1."""
    return offset if offset >= 0 else -offset * columns


def _diagonal_length(rows: int, columns: int, offset: int) -> int:
    return max(0, min(rows + min(offset, 0), columns - max(offset, 0)))


def _embedded(x: Tensor, offset: int, padding: float) -> Tensor:
    """Return square matrices that have the last axis of `x` on a diagonal."""
    *batch, length = shape_of(x)
    side = length + abs(offset)
    flat = (*batch, side * side)
    blank = FILL(one_number(padding, "padding_value"), shape=flat, dtype=x.dtype, place=x.place)
    cuts = cuts_along(flat, len(batch), (_diagonal_start(offset, side), length, side + 1))
    return reshaped(update(blank, SLICE, {"cuts": cuts}, x), (*batch, side, side))


@public(aliases={"diagonal": "offset"})
def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: str | None = None) -> Tensor:
    """Return a copy of a matrix's diagonal, or a matrix with a vector as its diagonal.

    A positive `offset` is above the main diagonal. A new matrix has `padding_value` elsewhere.

    Examples:
        >>> yuloh.diag(yuloh.to_tensor([1, 2]), padding_value=9).tolist()
        [[1, 9], [9, 2]]
    """
    offset = as_int(offset, "offset")
    if x.ndim > 2:
        raise ValueError(f"x must be a vector or a matrix, not shape {list(shape_of(x))}")
    flat = reshaped(x, (x._type.size,))
    if x.ndim < 2:
        return finish(_embedded(flat, offset, padding_value), name)
    rows, columns = shape_of(x)
    length = deferred(_diagonal_length, rows, columns, offset)
    return finish(
        copy(sliced(flat, 0, _diagonal_start(offset, columns), length, columns + 1)), name
    )


@public
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """Return a square matrix that has all the elements of `x` on the diagonal `offset`."""
    return diag(reshaped(x, (x._type.size,)), offset, name=name)


@public(aliases={"x": "input"})
def diag_embed(input: TensorData, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Turn the last axis into the diagonal `offset` of the new axes `dim1` and `dim2`."""
    x = input if is_tensor(input) else to_tensor(input)
    if not x.ndim:
        raise ValueError("the input must have at least 1 dimension")
    targets = normal_axes((dim1, dim2), x.ndim + 1)
    order = list(range(x.ndim - 1))
    for target, source in sorted(zip(targets, (x.ndim - 1, x.ndim), strict=True)):
        order.insert(target, source)
    matrices = _embedded(x, as_int(offset, "offset"), 0)
    return matrices if order == sorted(order) else TRANSPOSE(matrices, order=tuple(order))


@public(aliases={"N": "n"})
def vander(
    x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None
) -> Tensor:
    """Return the powers `n - 1` down to 0 of a vector, as columns. It is square by default.

    Examples:
        >>> yuloh.vander(yuloh.to_tensor([2, 3]), 3).tolist()
        [[4, 2, 1], [9, 3, 1]]
    """
    if x.ndim != 1:
        raise ValueError(f"x must be a vector, not shape {list(shape_of(x))}")
    [rows] = shape_of(x)
    columns = rows if n is None else as_int(n, "n")
    if below(columns, 0):
        raise ValueError(f"n must not be negative, but it is {columns}")
    counted = POSITIONS(length=columns, place=x.place)
    dtype = dtypes.working(x.dtype) if x.dtype.inexact else dtypes.int64  # holds every exponent
    exponents = as_type(counted if increasing else columns - 1 - counted, dtype)
    return finish(as_type(POW(reshaped(as_type(x, dtype), (rows, 1)), exponents), x.dtype), name)


tril_: Final = inplace(tril)
triu_: Final = inplace(triu)
