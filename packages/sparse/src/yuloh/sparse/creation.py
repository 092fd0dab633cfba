"""Making sparse tensors from their parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import HostArray, as_type, below, differ, public, shape_of
from yuloh.sparse import _coordinates
from yuloh.sparse._arguments import Ints, check_dense, check_integers, integers
from yuloh.sparse._array import Form
from yuloh.sparse._coordinates import Shape

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]

Data: TypeAlias = "Tensor | HostArray | Sequence[Any]"  # lists nest to any depth


def _values(values: Data, dtype: extend.DTypeLike | None, place: extend.PlaceLike | None) -> Tensor:
    if isinstance(values, Tensor):
        values = check_dense("values", values).to(device=place, dtype=dtype)
    else:
        values = yuloh.to_tensor(values, dtype, place)
    if not values.ndim:
        raise ValueError("values must have an axis of entries, but it is 0-d")
    return values


def _indices(what: str, data: Data, ndim: int, values: Tensor) -> Tensor:
    if isinstance(data, Tensor):
        indices = data.to(device=values.place)
    else:
        narrow = getattr(data, "dtype", None) == "uint16"  # it would be read as bfloat16
        indices = yuloh.to_tensor(data, yuloh.int32 if narrow else None, values.place)
        if 0 in shape_of(indices) and indices.dtype.inexact:  # an empty list has no dtype
            indices = as_type(indices, yuloh.int64)
    check_integers(what, indices, ndim)
    if what != "crows" and differ(count := shape_of(indices)[-1], shape_of(values)[0]):
        raise ValueError(f"{what} has {count} entries, but values has {shape_of(values)[0]}")
    return indices


def _index_dtype(*indices: Tensor) -> yuloh.dtype:
    return yuloh.int32 if all(x.dtype is yuloh.int32 for x in indices) else yuloh.int64


def _extents(indices: Tensor) -> Shape:
    """Return the least lengths that hold `indices`, which are `[axes, entries]`."""
    wide = as_type(indices, yuloh.int64)
    none = yuloh.full([shape_of(wide)[0], 1], -1, yuloh.int64, device=wide.place)
    return extend.numbers_of(yuloh.max(yuloh.concat([wide, none], 1), 1) + 1, "indices")


def _lengths(shape: Ints, values: Tensor) -> Shape:
    """Return the lengths of the axes that have coordinates."""
    lengths, block = integers(shape, "shape"), shape_of(values)[1:]
    axes = len(lengths) - len(block)
    if any(below(n, 0) or below(2**63 - 1, n) for n in lengths):
        raise ValueError(f"the lengths in shape {list(lengths)} must be from 0 to 2**63 - 1")
    if axes < 0 or any(map(differ, lengths[axes:], block)):
        raise ValueError(f"shape {list(lengths)} must end with that of one value, {list(block)}")
    return lengths[:axes]


def _made(form: Form, lengths: Shape, parts: Sequence[Tensor], stop_gradient: bool) -> Tensor:
    values, *indices = parts
    values = values.detach() if stop_gradient else values
    result = extend.assemble(form, (*lengths, *shape_of(values)[1:]), (values, *indices))
    result.stop_gradient = stop_gradient
    return result


@public
def sparse_coo_tensor(
    indices: Data,
    values: Data,
    shape: Ints | None = None,
    dtype: extend.DTypeLike | None = None,
    place: extend.PlaceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """Return the tensor that has `values[i]` at the coordinates `indices[:, i]`, and else zeros.

    Coordinates may come in any order, and values at the same ones add up. `shape` is by default
    the least that holds them. The result shares the memory of a tensor of `values`, and its
    gradient flows to that only with `stop_gradient=False`.

    Examples:
        >>> x = yuloh.sparse.sparse_coo_tensor([[1, 0, 1], [0, 2, 0]], [1.0, 2.0, 4.0])
        >>> x.to_dense().tolist()
        [[0.0, 0.0, 2.0], [5.0, 0.0, 0.0]]
    """
    values = _values(values, dtype, place)
    indices = _indices("indices", indices, 2, values)
    if extend.is_open(axes := shape_of(indices)[0]) or not axes:
        raise ValueError(f"indices must have a known number of rows, at least 1, not {axes}")
    lengths = _extents(indices) if shape is None else _lengths(shape, values)
    if len(lengths) != axes:
        raise ValueError(
            f"indices address {axes} axes and a value has {values.ndim - 1}, but shape has "
            f"{len(lengths) + values.ndim - 1}"
        )
    indices = _coordinates.checked(indices, lengths, _index_dtype(indices))
    return _made(Form("coo"), lengths, (values, indices), stop_gradient)


def _rows(pointers: int, matrices: int) -> int:
    if not pointers or pointers % matrices:
        raise ValueError(f"{pointers} crows are not those of {matrices} matrices; give the shape")
    return pointers // matrices - 1


@public
def sparse_csr_tensor(
    crows: Data,
    cols: Data,
    values: Data,
    shape: Ints | None = None,
    dtype: extend.DTypeLike | None = None,
    place: extend.PlaceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """Return the matrix whose row `r` has the `values` and `cols` from `crows[r]` to the next.

    A batch of matrices lists one after another, and the `crows` of each begin with 0. The rest is
    as for `sparse_coo_tensor`.

    Examples:
        >>> yuloh.sparse.sparse_csr_tensor([0, 0, 2], [2, 0], [1.0, 2.0]).to_dense().tolist()
        [[0.0, 0.0, 0.0], [2.0, 0.0, 1.0]]
    """
    values = _values(values, dtype, place)
    crows, cols = _indices("crows", crows, 1, values), _indices("cols", cols, 1, values)
    if shape is not None:
        lengths = _lengths(shape, values)
    else:
        pointers = extend.to_host(crows)  # the number of axes depends on them
        matrices = 1 + int(((pointers[1:] == 0) & (pointers[:-1] != 0)).sum())
        rows = _rows(len(pointers), matrices)
        lengths = (*[matrices] * (matrices > 1), rows, *_extents(yuloh.unsqueeze(cols, 0)))
    if len(lengths) < 2:
        raise ValueError(
            f"CSR needs axes of rows and columns before those of a value, not {list(lengths)}"
        )
    indices = _coordinates.checked_pointers(crows, cols, lengths, _index_dtype(crows, cols))
    return _made(Form("csr"), lengths, (values, *indices), stop_gradient)
