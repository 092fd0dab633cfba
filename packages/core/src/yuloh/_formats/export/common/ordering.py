"""Scans, searches and what follows from sorting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.dims import is_open
from yuloh._array.shapes import replaced
from yuloh._engine.basics import as_type
from yuloh._engine.modes import Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, reshaped, stretched
from yuloh._formats.export.common.indexing import natural
from yuloh._formats.export.common.structure import as_length, counted
from yuloh._formats.export.rules import (
    Rules,
    as_vector,
    carried,
    for_each,
    for_each_power,
    full,
    wanted,
)  # fmt: skip
from yuloh._ops.arithmetic import MAXIMUM, MINIMUM
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import positions
from yuloh._ops.exponentials import LOGADDEXP
from yuloh._ops.lanes import picked
from yuloh._ops.lookup import GATHER
from yuloh._ops.masking import NONZERO
from yuloh._ops.placing import SCATTER_SET
from yuloh._ops.predicates import ISNAN
from yuloh._ops.reduction import ANY, MAX, MIN
from yuloh._ops.scans import CUMSUM
from yuloh._ops.searching import SEARCH
from yuloh._ops.shaping import moved
from yuloh._ops.slicing import CONCAT, sliced
from yuloh._ops.sorting import ARGMAX, SORT, ordering

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def _scan(
    combine: Callable[..., Sequence[Tensor]], states: Sequence[Tensor], axis: int, reverse: bool
) -> Tensors:
    """Fold each prefix by `combine(*earlier, *later)`, over spans that double."""
    length, at = shape_of(states[0])[axis], positions(states[0], axis)

    def widen(gap: int | Tensor, *now: Tensor) -> list[Tensor]:
        source = at + gap if reverse else at - gap
        inside = source < length if reverse else source >= 0
        index = natural(as_vector(WHERE(inside, source, 0)))
        merged = combine(*(GATHER(x, index, axis=axis) for x in now), *now)
        return [WHERE(inside, new, old) for new, old in zip(merged, now, strict=True)]

    return for_each_power(length, widen, *map(carried, states))


@rule("cumprod")
def _cumprod(x: Tensor, axis: int, reverse: bool) -> Tensors:
    return _scan(lambda a, b: [a * b], [x], axis, reverse)


@rule("logcumsumexp")
def _logcumsumexp(x: Tensor, axis: int, reverse: bool) -> Tensors:
    return _scan(lambda a, b: [LOGADDEXP(a, b)], [x], axis, reverse)


@rule("linear_recurrence")
def _recurrence(a: Tensor, b: Tensor, axis: int, reverse: bool) -> Tensor:
    return _scan(lambda a0, b0, a1, b1: [a0 * a1, b0 * a1 + b1], [a, b], axis, reverse)[1]


def _record_holders(sign: int) -> Callable[[Tensor, int], Tensor]:
    def holders(x: Tensor, axis: int) -> Tensor:
        def combine(best: Tensor, place: Tensor, new: Tensor, at: Tensor) -> list[Tensor]:
            wins = (new >= best if sign > 0 else new <= best) | ISNAN(new)
            return [WHERE(wins, new, best), WHERE(wins, at, place)]

        return _scan(combine, [x, stretched(positions(x, axis), shape_of(x))], axis, False)[1]

    return holders


rule.update(cumulative_argmax=_record_holders(1), cumulative_argmin=_record_holders(-1))


@rule("sort")
def _sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    return picked(x, natural(ordering(x, axis, descending)), axis)


@rule("index_order")
def _index_order(index: Tensor, axis: int) -> Tensor:
    return ordering(index, axis)


def _previous(x: Tensor, axis: int) -> Tensor:
    """Return the element before each along `axis`. The first has itself."""
    return GATHER(x, natural(MAXIMUM(counted(shape_of(x)[axis]) - 1, 0)), axis=axis)


@rule("argmode")
def _argmode(x: Tensor, axis: int) -> Tensor:
    order, at = natural(ordering(x, axis)), positions(x, axis)
    keys = picked(x, order, axis)
    starts = WHERE(keys != _previous(keys, axis), at, 0)
    [latest] = _scan(lambda a, b: [MAXIMUM(a, b)], [starts], axis, False)
    return picked(order, natural(ARGMAX(at - latest, axis=axis)), axis)


@rule("unique")
def _unique(x: Tensor, axis: int, sorts: bool) -> list[Tensor]:
    slices = moved(x, axis, 0)
    count, width = shape_of(slices)[0], math.prod(shape_of(slices)[1:])
    rows, order = reshaped(slices, (count, width)), counted(count)

    def by_column(turn: Tensor | int, order: Tensor) -> list[Tensor]:
        column = natural(full(width - 1, dtypes.int64) - turn)
        keys = GATHER(rows, natural(order), column, axis=0)
        return [GATHER(order, natural(ordering(keys, 0)), axis=0)]

    if sorts:
        [order] = by_column(0, order) if width == 1 else for_each(width, by_column, order)
        rows = GATHER(rows, natural(order), axis=0)
    is_first = as_vector(ANY(rows != _previous(rows, 0), axes=(1,))) | (counted(count) == 0)
    starts = natural(as_vector(NONZERO(is_first)))
    groups = CUMSUM(as_type(is_first, dtypes.int64), axis=0, reverse=False) - 1
    ends = sliced(CONCAT(starts, full(count, dtypes.int64, 1), axis=0), 0, 1, shape_of(starts)[0])
    return [
        GATHER(order, starts, axis=0),
        SCATTER_SET(groups, groups, order, axis=0),
        ends - starts,
    ]


@rule("searchsorted")
def _search(sequence: Tensor, values: Tensor, right: bool) -> Tensor:
    last, length = sequence.ndim - 1, shape_of(sequence)[-1]
    sequence, values = comparable(sequence, values)
    if is_open(length):  # it may turn out empty, with nothing to look at
        spare = full(0, sequence.dtype, *replaced(shape_of(sequence), last, 1))
        sequence = CONCAT(sequence, spare, axis=last)

    def halve(_: object, low: Tensor, high: Tensor) -> list[Tensor]:
        middle = (low + high) // 2
        at = natural(MINIMUM(middle, shape_of(sequence)[last] - 1))
        met = picked(sequence, at, last) if last else GATHER(sequence, at, axis=0)
        past = (met <= values) | ISNAN(values) if right else ~((met >= values) | ISNAN(met))
        past = past & (low < high)
        return [WHERE(past, middle + 1, low), WHERE(past, high, middle)]

    ends = (full(end, dtypes.int64, *shape_of(values)) for end in (0, length))
    return for_each_power(length + 1, halve, *ends)[0]


def comparable(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return both tensors in one dtype that holds their values."""
    x, y = carried(x), carried(y)
    if x.dtype is y.dtype:
        return x, y
    dtype = dtypes.int64 if x.dtype.kind == y.dtype.kind == "int" else dtypes.float64
    return as_type(x, dtype), as_type(y, dtype)


@rule("isin")
def _isin(x: Tensor, among: Tensor, invert: bool) -> Tensor:
    x, among = comparable(x, as_vector(among))
    if not is_open(among._type.size) and among._type.size <= 16:
        found = ANY(reshaped(x, (*shape_of(x), 1)) == among, axes=(x.ndim,))
    else:
        among, flat = SORT(among, axis=0, descending=False), as_vector(x)
        found = (SEARCH(among, flat, right=True) > SEARCH(among, flat, right=False)) & ~ISNAN(flat)
    return reshaped(~found if invert else found, shape_of(x))


@rule("repeat_positions")
def _repeat_positions(counts: Tensor, length: int, total: int | None) -> Tensor:
    counts = stretched(as_type(counts, dtypes.int64), (length,))
    total = as_length(SUM(counts, axes=(0,))) if total is None else total
    return natural(SEARCH(CUMSUM(counts, axis=0, reverse=False), counted(total), right=True))


@rule("owners")
def _owners(offsets: Tensor, items: int, **_: object) -> Tensor:
    inner = sliced(as_type(offsets, dtypes.int64), offsets.ndim - 1, 1, shape_of(offsets)[-1] - 2)
    return natural(SEARCH(inner, stretched(counted(items), wanted()[0].shape), right=True))


@rule("bin_edges")
def _bin_edges(x: Tensor, *ends: Tensor, bins: int) -> Tensor:
    low, high = (as_vector(as_type(end, dtypes.float64)) for end in ends)
    flat = CONCAT(as_vector(as_type(x, dtypes.float64)), full(math.nan, dtypes.float64, 1), axis=0)
    least = MIN(WHERE(ISNAN(flat), math.inf, flat), axes=(0,))
    most = MAX(WHERE(ISNAN(flat), -math.inf, flat), axes=(0,))
    from_data = (low == 0) & (high == 0) & (least <= most)
    low, high = WHERE(from_data, least, low), WHERE(from_data, most, high)
    margin = as_type(low == high, dtypes.float64) * 0.5
    low, high, at = low - margin, high + margin, counted(bins + 1)
    return WHERE(at == bins, high, as_type(at, dtypes.float64) * ((high - low) / bins) + low)


@rule("class_center_sample")
def _class_center_sample(label: Tensor, noise: Tensor, count: int) -> list[Tensor]:
    classes, ones = noise._type.size, full(1, dtypes.int64, *shape_of(label))
    present = SCATTER_SET(full(0, dtypes.int64, classes), ones, label, axis=0)
    renumbered = GATHER(CUMSUM(present, axis=0, reverse=False) - 1, label, axis=0)
    order = ordering(WHERE(present > 0, -math.inf, as_type(noise, dtypes.float64)), 0)
    kept = MINIMUM(MAXIMUM(SUM(present, axes=(0,)), count), classes)
    return [renumbered, sliced(order, 0, 0, as_length(kept))]
