"""The methods of `Tensor` that concern sparse tensors. Core loads this when one is first called."""

from __future__ import annotations

import math
import operator

import yuloh
from yuloh import Tensor
from yuloh.extend import reshaped, shape_of
from yuloh.sparse import _coordinates
from yuloh.sparse._array import Entries, Order, entries_of, is_sparse, placed
from yuloh.sparse._links import take


def _sparse(x: Tensor, axes: int) -> Entries:
    if not 1 <= axes <= x.ndim:
        raise ValueError(f"sparse_dim must be from 1 to {x.ndim}, the number of axes, not {axes}")
    if is_sparse(x):
        return entries_of(x).with_axes(axes)
    x, lengths = x.to_dense(), shape_of(x)[:axes]
    coordinates = _coordinates.nonzero(x, axes)
    rows = _coordinates.linear(coordinates, range(axes), lengths)
    values = take(reshaped(x, (math.prod(lengths), *shape_of(x)[axes:])), rows)
    return placed(values, coordinates, lengths, Order.SORTED)


def _index_dtype(x: Tensor) -> yuloh.dtype:
    return entries_of(x).array.parts[1].dtype if is_sparse(x) else yuloh.int64


def to_sparse_coo(x: Tensor, sparse_dim: int) -> Tensor:
    """Return `x` with coordinates along its first `sparse_dim` axes."""
    return _sparse(x, operator.index(sparse_dim)).laid_out("coo", _index_dtype(x)).tensor()


def to_sparse_csr(x: Tensor) -> Tensor:
    """Return `x` in compressed rows. A sparse tensor keeps its dense axes, if it has enough."""
    if x.ndim < 2:
        raise ValueError(f"CSR needs rows and columns, but the shape is {list(shape_of(x))}")
    entries = _sparse(x, max(2, entries_of(x).axes) if is_sparse(x) else x.ndim)
    entries = entries if entries.array.format == "csr" else entries.sorted()
    return entries.laid_out("csr", _index_dtype(x)).tensor()


def coalesce(x: Tensor) -> Tensor:
    """Return `x` with sorted coordinates that do not repeat."""
    return entries_of(x).sorted().tensor()


def is_coalesced(x: Tensor) -> bool:
    """Return whether the coordinates of `x` are known to be sorted and not to repeat."""
    return entries_of(x).order is Order.SORTED
