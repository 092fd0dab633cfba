"""Moving, cutting and summing the axes of sparse tensors."""

from __future__ import annotations

import math

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import as_type, deferred, differ, finish, public, reshaped, widened
from yuloh.sparse import _coordinates, _methods
from yuloh.sparse._arguments import Ints, axis_of, integers
from yuloh.sparse._array import Entries, Order, entries_of, placed
from yuloh.sparse._coordinates import Shape
from yuloh.sparse._links import take


def _own(entries: Entries, model: Entries, name: str | None) -> Tensor:
    """Return `entries` in the layout of `model`, sharing no values with it."""
    entries = entries.sorted() if model.array.format == "csr" else entries
    return finish(entries.holding(yuloh.clone(entries.values)).like(model).tensor(), name)


@public
def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x` with its entries in row-major order, and those that repeat added up.

    Examples:
        >>> x = yuloh.sparse.coalesce(yuloh.sparse.sparse_coo_tensor([[3, 1, 3]], [1, 2, 4]))
        >>> x.indices().tolist(), x.values().tolist()
        ([[1, 3]], [2, 5])
    """
    return finish(_methods.coalesce(x), name)


def permuted(entries: Entries, order: Shape) -> Entries:
    """Return COO entries with their axes in `order`. A dense one that moves up turns sparse."""
    axes = 1 + max(order.index(axis) for axis in range(entries.axes))
    entries = entries.with_axes(1 + max(order[:axes]))
    if entries.axes != axes:  # the axes that it has passed have become sparse too
        return permuted(entries, order)
    values = yuloh.transpose(entries.values, [0, *(axis - axes + 1 for axis in order[axes:])])
    still = order[:axes] == tuple(range(axes))
    return placed(
        values,
        _coordinates.picked(entries.coordinates(), order[:axes]),
        tuple(entries.shape[axis] for axis in order[:axes]),
        entries.order if still else min(entries.order, Order.DISTINCT),
    )


@public
def transpose(x: Tensor, perm: Ints, name: str | None = None) -> Tensor:
    """Return `x` with its axes in the order `perm`."""
    entries, order = entries_of(x), tuple(axis_of(a, x.ndim) for a in integers(perm, "perm"))
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"perm must name each of the {x.ndim} axes once, not {list(order)}")
    return _own(permuted(entries, order), entries, name)


def in_shape(entries: Entries, shape: Shape, least: int = 1) -> Entries:
    """Return COO entries of `shape`, with `least` sparse axes or more if it has that many."""
    if differ(math.prod(shape), math.prod(entries.shape)) or not shape:
        raise ValueError(
            f"a sparse tensor of shape {list(entries.shape)} cannot take {list(shape)}"
        )
    least = min(least, len(shape))
    # Blocks stay whole where the trailing axes have room for just one.
    for axes in range(entries.axes, len(entries.shape) + 1):
        size = math.prod(entries.shape[axes:])
        fits = [a for a in range(least, len(shape) + 1) if math.prod(shape[a:]) == size]
        if fits and size != 0:
            break
    split = min(fits, key=lambda a: abs(len(shape) - a - len(entries.shape) + axes))
    entries = entries.with_axes(axes)
    coordinates = _coordinates.regrouped(entries.coordinates(), entries.shape[:axes], shape[:split])
    values = reshaped(entries.values, (entries.length, *shape[split:]))
    return placed(values, coordinates, shape[:split], entries.order)


def _least_axes(entries: Entries) -> int:
    return 2 if entries.array.format == "csr" else 1


def with_shape(x: Tensor, shape: Shape, name: str | None = None) -> Tensor:
    """Return `x` in `shape`, whose lengths are all given."""
    entries = entries_of(x)
    return _own(in_shape(entries, shape, _least_axes(entries)), entries, name)


@public
def reshape(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """Return `x` in `shape`. One length may be -1, and a 0 copies the length of `x` there.

    If `x` has no elements, a 0 is that length. CSR cannot hold a vector, so that is COO.
    """
    old, given = entries_of(x).shape, integers(shape, "shape")
    copies = 0 not in old
    beyond = copies and 0 in given[len(old) :]
    if given.count(-1) > 1 or beyond or any(extend.below(n, -1) for n in given):
        raise ValueError(f"shape {list(given)} says nothing about a tensor of shape {list(old)}")
    new = [old[axis] if n == 0 and copies else n for axis, n in enumerate(given)]
    if -1 in new:
        known = math.prod(n for n in new if n != -1)
        new[new.index(-1)] = 0 if known == 0 else math.prod(old) // known
    return with_shape(x, tuple(new), name)


def _clamped(position: int, length: int, least: int) -> int:
    return max(least, min(position + length if position < 0 else position, length))


@public
def slice(x: Tensor, axes: Ints, starts: Ints, ends: Ints, name: str | None = None) -> Tensor:
    """Return `x[start:end]` along each of `axes`. Negative positions count from the end."""
    entries = entries_of(x)
    chosen = [axis_of(axis, x.ndim) for axis in integers(axes, "axes")]
    firsts, lasts = integers(starts, "starts"), integers(ends, "ends")
    if not len(set(chosen)) == len(chosen) == len(firsts) == len(lasts):
        raise ValueError(
            f"each of the axes {chosen} must be named once, and have one of the "
            f"{len(firsts)} starts and {len(lasts)} ends"
        )
    lows, highs, values = [0] * x.ndim, list(entries.shape), entries.values
    for axis, first, last in zip(chosen, firsts, lasts, strict=True):
        lows[axis] = deferred(_clamped, first, highs[axis], 0)
        highs[axis] = deferred(_clamped, last, highs[axis], lows[axis])
        if axis >= entries.axes:
            values = yuloh.slice(values, [axis - entries.axes + 1], [lows[axis]], [highs[axis]])
    box = tuple(lows[: entries.axes]), tuple(highs[: entries.axes])
    coordinates, kept = _coordinates.windowed(entries.coordinates(), *box)
    lengths = tuple(high - low for low, high in zip(*box, strict=True))
    result = placed(take(values, kept), coordinates, lengths, entries.order)
    return finish(result.like(entries).tensor(), name)


@public
def sum(
    x: Tensor,
    axis: int | Ints | None = None,
    dtype: extend.DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the sums along `axis`, or of everything, as a sparse tensor. Integers add in int64.

    A summed axis stays, with length 1, if the layout needs it: COO has one sparse axis, CSR two.

    Examples:
        >>> x = yuloh.to_tensor([[1.0, 2.0], [0.0, 0.0]]).to_sparse_coo(2)
        >>> yuloh.sparse.sum(x, 1).to_dense().tolist()
        [3.0, 0.0]
    """
    entries = entries_of(x)
    named = [axis_of(a, x.ndim) for a in integers(() if axis is None else axis, "axis")]
    if len(set(named)) < len(named):
        raise ValueError(f"the axes {named} must differ")
    summed = sorted(named) or list(range(x.ndim))
    usual = x.dtype if x.dtype.inexact else yuloh.int64
    result_dtype = usual if dtype is None else extend.as_dtype(dtype)
    if not (x.dtype.inexact and result_dtype.inexact):
        entries = entries.distinct()  # truncation does not commute with the sum of repeats
    values = widened(as_type(entries.values, result_dtype))
    if inner := [a - entries.axes + 1 for a in summed if a >= entries.axes]:
        values = yuloh.sum(values, inner, values.dtype, keepdim=True)
    kept = [None if a in summed else a for a in range(entries.axes)]
    lengths = tuple(1 if a is None else entries.shape[a] for a in kept)
    total = placed(values, _coordinates.picked(entries.coordinates(), kept), lengths, Order.ANY)
    total, least = total.sorted(), _least_axes(entries)
    outer = [a for a in summed if a < entries.axes][: entries.axes - least]
    dropped = [] if keepdim else [*outer, *(a for a in summed if a >= entries.axes)]
    shape = tuple(n for a, n in enumerate(total.shape) if a not in dropped)
    total = in_shape(total.holding(as_type(total.values, result_dtype)), shape, least)
    return finish(total.like(entries).tensor(), name)
