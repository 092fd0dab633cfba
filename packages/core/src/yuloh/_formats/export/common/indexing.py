"""Views, gathers and scatters, in terms of those along one axis that every target has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, cast

from yuloh._array import dtypes
from yuloh._array.dims import deferred, is_open
from yuloh._array.shapes import Axes, Shape, broadcast, replaced
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import View, as_attrs, reshaped, stretched
from yuloh._formats.export.common.structure import as_length, counted, largest
from yuloh._formats.export.rules import (
    PASS,
    Rules,
    as_vector,
    carried,
    fixed,
    full,
    known,
    lowering,
    origin,
    wanted,
)  # fmt: skip
from yuloh._ops.arithmetic import MAXIMUM
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import positions
from yuloh._ops.lookup import GATHER, SCATTER_ADD
from yuloh._ops.masking import NONZERO
from yuloh._ops.memory_views import AS_COMPLEX, AS_REAL
from yuloh._ops.placing import SCATTER_SET
from yuloh._ops.scatter_folds import SCATTER_EXTREME
from yuloh._ops.shaping import TRANSPOSE, moved
from yuloh._ops.slicing import CONCAT, SLICE, Cut, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


class Bounds(NamedTuple):
    """A slice as runtimes take it. Its result keeps every axis."""

    axes: Axes
    starts: Shape
    ends: Shape
    steps: Shape
    shape: Shape


def _ranges(cuts: Sequence[Cut]) -> list[tuple[int, int, int]]:
    return [cut if isinstance(cut, tuple) else (cut, 1, 1) for cut in cuts]


def bounds(x: Tensor, cuts: Sequence[Cut]) -> Bounds | None:
    """Return the bounds of `cuts`, if each step is a positive number."""
    ranges = _ranges(cuts)
    if any(is_open(step) or step < 0 for _, _, step in ranges):
        return None
    axes = tuple(axis for axis, n in enumerate(shape_of(x)) if ranges[axis] != (0, n, 1))
    starts, lengths, steps = (tuple(ranges[axis][i] for axis in axes) for i in range(3))
    ends = tuple(a + n * step for a, n, step in zip(starts, lengths, steps, strict=True))
    return Bounds(axes, starts, ends, steps, tuple(length for _, length, _ in ranges))


@rule("slice")
def _slice(x: Tensor, cuts: Sequence[Cut]) -> Tensor:
    rest = _ranges(cuts)
    for axis, (start, length, step) in enumerate(rest):
        if is_open(step) or step < 0:
            x = GATHER(x, natural(counted(length) * step + start), axis=axis)
            rest[axis] = (0, length, 1)
    return SLICE(x, cuts=tuple(rest))


def natural(index: Tensor) -> Tensor:
    """Return `index`, which from now on is known not to be negative."""
    lowering().natural.add(lowering().value_of(index))
    return index


def is_natural(index: Tensor) -> bool:
    """Return whether `index` is known not to be negative."""
    values, before = known(index), origin(index, "reshape") or origin(index, "cast")
    if values is not None:
        return bool((values >= 0).all())
    if before is not None and is_natural(cast("Tensor", before.args[0])):
        return True
    return lowering().value_of(index) in lowering().natural or bool(origin(index, "arange"))


def from_front(index: Tensor, length: int) -> Tensor:
    """Return `index` as int64, with negative entries counted from the end."""
    wide = as_type(index, dtypes.int64)
    return natural(wide if is_natural(index) else WHERE(wide < 0, wide + length, wide))


def _merged(x: Tensor, indices: Sequence[Tensor], axis: int) -> tuple[Tensor, Tensor]:
    """Return `x` with the indexed axes as one, and the index into that."""
    shape = shape_of(x)
    lengths = shape[axis : axis + len(indices)]
    flat, *others = map(from_front, indices, lengths)
    for index, length in zip(others, lengths[1:], strict=True):
        flat = flat * length + index
    merged = (*shape[:axis], math.prod(lengths), *shape[axis + len(indices) :])
    return reshaped(x, merged), natural(flat)


@rule("gather")
def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor:
    return (
        PASS
        if len(indices) == 1
        else GATHER(*_merged(x, indices, axis), axis=axis)
        if indices
        else x
    )


def placing(
    base: Tensor, values: Tensor, indices: Sequence[Tensor], axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return a scatter as a base, an index along `axis`, and values of the shape of that index."""
    if not indices:
        base, indices = (
            reshaped(base, replaced(shape_of(base), axis, 1, *shape_of(base)[axis:][:1])),
            [counted(1)],
        )
    base, index = _merged(carried(base), indices, axis)
    count = math.prod(broadcast(*map(shape_of, indices)))
    shape = replaced(shape_of(base), axis, count)
    index = stretched(reshaped(index, replaced((1,) * base.ndim, axis, count)), shape)
    return base, index, reshaped(carried(values), shape)


def margins(base: Tensor, view: View, options: object) -> tuple[Tensor, list[int]] | None:
    """Return the value and the fixed margins, before and after each axis, if an update pads."""
    values, fill = known(base), origin(base, "full")
    if view is not SLICE or (fill is None and (values is None or (values != values.flat[0]).any())):
        return None
    found = []
    for cut, size in zip(
        cast("Sequence[Cut]", as_attrs(options)["cuts"]), shape_of(base), strict=True
    ):
        if not isinstance(cut, tuple) or cut[2] != 1 or not fixed(cut[0], size - cut[1]):
            return None
        found += [cut[0], size - cut[0] - cut[1]]
    value = cast("Tensor", fill.args[0]) if fill else sliced(as_vector(base), 0, 0, 1)
    return reshaped(as_type(value, base.dtype), ()), found


def _spliced(base: Tensor, new: Tensor, ranges: list[tuple[int, int, int]], axis: int) -> Tensor:
    if axis == base.ndim:
        return new
    (start, length, _), size = ranges[axis], shape_of(base)[axis]
    middle = _spliced(sliced(base, axis, start, length), new, ranges, axis + 1)
    after = sliced(base, axis, start + length, size - start - length)
    return CONCAT(sliced(base, axis, 0, start), middle, after, axis=axis)


@rule("update")
def _update(base: Tensor, new: Tensor, view: View, options: object) -> Tensor:
    attrs, shape = as_attrs(options), shape_of(base)
    shown = view.specs((base._type,), attrs)[0]
    new = stretched(as_type(new, shown.dtype), shown.shape)
    if view.name in ("view", "reshape"):
        return reshaped(new, shape)
    if view is TRANSPOSE:
        order = cast(Axes, attrs["order"])
        return TRANSPOSE(new, order=tuple(map(order.index, range(len(order)))))
    if view.restride is None:
        return AS_COMPLEX(new) if view is AS_REAL else AS_REAL(new) if view is AS_COMPLEX else PASS
    if view is SLICE:
        ranges = _ranges(cast("Sequence[Cut]", attrs["cuts"]))
        if all(step == 1 for _, _, step in ranges):
            return _spliced(base, reshaped(new, tuple(n for _, n, _ in ranges)), ranges, 0)
    [places] = view.apply((reshaped(counted(math.prod(shape)), shape),), attrs)
    return reshaped(SCATTER_SET(as_vector(base), new, natural(places), axis=0), shape)


def _windows(count: int, size: int, step: int) -> Tensor:
    return natural(reshaped(counted(count) * step, (count, 1)) + counted(size))


@rule("unfold")
def unfolded(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    """Return the windows of `x` along `axis`, with their elements along a new last axis."""
    count = (shape_of(x)[axis] - size) // step + 1
    return moved(GATHER(x, _windows(count, size, step), axis=axis), axis + 1, -1)


@rule("overlap_add")
def _overlap_add(x: Tensor, hop: int) -> Tensor:
    *_, count, size = shape_of(x)
    zeros = full(0, x.dtype, *wanted()[0].shape)
    return SCATTER_ADD(zeros, x, _windows(count, size, hop), axis=x.ndim - 2)


@rule("as_strided")
def _as_strided(x: Tensor, lengths: Shape, steps: Shape, offset: int) -> Tensor:
    places = full(offset, dtypes.int64)
    for axis, (length, step) in enumerate(zip(lengths, steps, strict=True)):
        places = places + reshaped(
            counted(length) * step, replaced((1,) * len(lengths), axis, length)
        )
    return GATHER(x, natural(places), axis=0)


@rule("diagonal")
def _diagonal(x: Tensor, offset: int, axes: Axes) -> Tensor:
    others = [axis for axis in range(x.ndim) if axis not in axes]
    along = counted(wanted()[0].shape[-1])
    rows, columns = (natural(along + deferred(max, shift, 0)) for shift in (-offset, offset))
    return GATHER(TRANSPOSE(x, order=(*others, *axes)), rows, columns, axis=len(others))


@rule("bincount")
def _bincount(x: Tensor, least: Tensor) -> Tensor:
    length = as_length(MAXIMUM(largest(x, -1) + 1, as_type(least, dtypes.int64)))
    ones = full(1, dtypes.int64, *shape_of(x))
    return SCATTER_ADD(full(0, dtypes.int64, length), ones, natural(x), axis=0)


@rule("row_peaks")
def _row_peaks(scores: Tensor, *rows: Tensor, queries: int) -> Tensor:
    peaks = full(-math.inf, scores.dtype, *replaced(shape_of(scores), 2, queries))
    peak = GATHER(SCATTER_EXTREME(peaks, scores, *rows, axis=0, largest=True), *rows, axis=0)
    return WHERE(peak == -math.inf, 0, peak)


@rule("combinations")
def _combinations(length: int, size: int, repeats: bool, **_: object) -> Tensor:
    # Each choice so far is extended by every number that may follow its last.
    chosen = reshaped(counted(length), (length, 1))
    for width in range(1, size):
        last = sliced(chosen, 1, width - 1, 1)
        found = NONZERO(counted(length) >= last + int(not repeats))
        earlier = GATHER(chosen, natural(as_vector(sliced(found, 1, 0, 1))), axis=0)
        chosen = CONCAT(earlier, sliced(found, 1, 1, 1), axis=1)
    return chosen


@rule("pairs")
def _pairs(count: int, **_: object) -> list[Tensor]:
    column = reshaped(counted(count), (count, 1))
    found = NONZERO(positions(column, 0) < counted(count))
    return [as_vector(sliced(found, 1, side, 1)) for side in range(2)]
