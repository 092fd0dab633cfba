"""Pooling and depthwise convolution, as loops that read one shifted view for each tap."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, working
from yuloh._array.shapes import Shape, packed_strides
from yuloh._compiler.builder import Builder, Lazy, read, stored
from yuloh._compiler.expressions import cast, load, loads, number, rewritten
from yuloh._compiler.formulas import Element, Unsupported, where
from yuloh._compiler.memory import INDEX, Ref, channels_last, in_pieces, temporary
from yuloh._ops.nn.windows import Pairs

_MOST_TAPS: Final = 25  # in one loop
_MOST_PASSES: Final = 8  # of such loops; a larger window becomes axes of one loop, and is folded


class Sliding(NamedTuple):
    """How a window moves over the axes after batch and channels."""

    window: Shape
    stride: Shape
    padding: Pairs
    dilation: Shape


def padded(b: Builder, x: Lazy, padding: Pairs, fill: float = 0, dtype: DType | None = None) -> Ref:
    """Return `x` in memory, channels-last, with `fill` around its last axes."""
    dtype, order = dtype or x.dtype, channels_last(len(x.shape))
    if not any(map(any, padding)):
        ref = x.ref
        suits = ref is not None and ref.dtype is dtype and ref.strides[1] in (0, 1)
        if ref is not None and suits:
            return ref
        copy = b.copied(x, order, dtype)
        if ref is None and dtype is x.dtype:
            b.remember(x, copy)
        return copy
    if (key := (padding, fill, dtype)) in x.padded:
        return x.padded[key]
    space = x.shape[2:]
    outer = [size + sum(pair) for size, pair in zip(space, padding, strict=True)]
    whole = x.padded[key] = temporary((*x.shape[:2], *outer), dtype, order)
    starts, lengths = [0] * len(space), list(outer)
    for axis, (before, after) in enumerate(padding):
        for starts[axis], lengths[axis] in ((0, before), (before + space[axis], after)):  # noqa: B020
            b.store(whole.part(starts, lengths), number(fill, dtype))
        starts[axis], lengths[axis] = before, space[axis]
    b.store(whole.part(starts, lengths), x.expr)
    if x.ref is None and dtype is x.dtype:
        b.remember(x, whole.part(starts, lengths))
    return whole


def windows(x: Ref, counts: Shape, how: Sliding) -> Ref:
    """Return the padded `x` as [batch, channels, *counts, *window]."""
    space = x.strides[2:]
    steps = map(operator.mul, space * 2, (*how.stride, *how.dilation))
    return x.arranged((*x.shape[:2], *counts, *how.window), (*x.strides[:2], *steps))


def _taps(spread: Ref, rank: int) -> list[Ref]:
    """Return one view for each place in the window, which is the last `rank` axes of `spread`."""
    return [
        spread.arranged(
            spread.shape[:-rank], spread.strides[:-rank], int(np.dot(tap, spread.strides[-rank:]))
        )
        for tap in np.ndindex(spread.shape[-rank:])
    ]


class _AxisPhase(NamedTuple):
    first: int  # the first input position; the others follow at the stride
    length: int
    first_tap: int  # the taps that reach these positions
    taps: int
    tap_step: int
    first_window: int  # the window whose first tap reaches the first position
    window_step: int  # how the window changes from tap to tap


def _axis_phases(
    size: int, window: int, stride: int, before: int, dilation: int
) -> Iterator[_AxisPhase]:
    common = math.gcd(stride, dilation)
    for first in range(min(stride, size)):
        taps = [t for t in range(window) if (first + before - t * dilation) % stride == 0]
        start = taps[0] if taps else 0
        yield _AxisPhase(
            first, len(range(first, size, stride)), start, len(taps), stride // common,
            (first + before - start * dilation) // stride, -dilation // common,
        )  # fmt: skip


class Phase(NamedTuple):
    """Input positions that the same taps reach, so that going back to them is a plain sliding."""

    axes: tuple[_AxisPhase, ...]
    stride: Shape
    before: Shape  # the padding that the windows' results need in front

    @property
    def taps(self) -> Shape:
        """The number of taps along each axis."""
        return tuple(axis.taps for axis in self.axes)

    def inputs(self, x: Ref) -> Ref:
        """Return these positions of `x`."""
        return x.part([a.first for a in self.axes], [a.length for a in self.axes], self.stride)

    def weights(self, weight: Ref) -> Ref:
        """Return these taps of `weight`."""
        return weight.part(
            [a.first_tap for a in self.axes], self.taps, [a.tap_step for a in self.axes]
        )

    def results(self, y: Ref) -> Ref:
        """Return the padded `y` as [batch, channels, *positions, *taps]."""
        counts = tuple(axis.length for axis in self.axes)
        starts = [a.first_window + pad for a, pad in zip(self.axes, self.before, strict=True)]
        back = Sliding(self.taps, (1,) * len(counts), (), tuple(a.window_step for a in self.axes))
        moved = sum(map(operator.mul, starts, y.strides[2:]))
        return windows(y._replace(offset=y.offset + moved), counts, back)


def phases(space: Shape, counts: Shape, how: Sliding) -> tuple[list[Phase], Pairs]:
    """Split the positions of `space` into phases. Also return the padding that results need."""
    befores = [before for before, _ in how.padding]
    axes = [
        list(found)
        for found in map(_axis_phases, space, how.window, how.stride, befores, how.dilation)
    ]
    padding = []
    for options, count in zip(axes, counts, strict=True):
        used = [a for a in options if a.taps]
        lowest = min((a.first_window + (a.taps - 1) * a.window_step for a in used), default=0)
        highest = max((a.first_window + a.length - 1 for a in used), default=0)
        padding.append((max(0, -lowest), max(0, highest - count + 1)))
    before = tuple(pair[0] for pair in padding)
    return [Phase(choice, how.stride, before) for choice in itertools.product(*axes)], tuple(
        padding
    )


def _weighted_sum(b: Builder, target: Ref, spread: Ref, weight: Ref) -> None:
    """Write the sum over the window of `spread` times `weight`, which is [channels, 1, *window]."""
    rank = len(weight.shape) - 2
    weight = weight.arranged(spread.shape, (0, weight.strides[0], *[0] * rank, *weight.strides[2:]))
    if math.prod(spread.shape[-rank:]) > _MOST_TAPS * _MOST_PASSES:
        sums = target.arranged((*target.shape, *[1] * rank), (*target.strides, *[0] * rank))
        b.fold(sums, Lazy(spread.shape, (read(spread) * read(weight)).expr), "add")
        return
    terms = [
        read(x) * read(w) for x, w in zip(_taps(spread, rank), _taps(weight, rank), strict=True)
    ]
    while len(terms) > _MOST_TAPS:
        part = Lazy(target.shape, functools.reduce(operator.add, terms[:_MOST_TAPS]).expr)
        terms[:_MOST_TAPS] = [read(b.copied(part, channels_last(rank + 2)))]
    b.store(target, functools.reduce(operator.add, terms).expr)


def _by_channel(b: Builder, weight: Lazy) -> Ref:
    return b.copied(weight, (*range(1, len(weight.shape)), 0), working(weight.dtype))


def depthwise(b: Builder, x: Lazy, weight: Lazy, shape: Shape, how: Sliding) -> Ref:
    """Return the convolution of each channel of `x` with its own filter."""
    result = temporary(shape, x.dtype, channels_last(len(shape)))
    spread = windows(padded(b, x, how.padding), shape[2:], how)
    _weighted_sum(b, result, spread, _by_channel(b, weight))
    return result


def depthwise_input(b: Builder, g: Lazy, weight: Lazy, shape: Shape, how: Sliding) -> Ref:
    """Return the gradient of the input of `depthwise`."""
    result = in_pieces(temporary(shape, g.dtype, channels_last(len(shape))))
    parts, padding = phases(shape[2:], g.shape[2:], how)
    grads, filters = padded(b, g, padding), _by_channel(b, weight)
    for phase in parts:
        if 0 in phase.taps:
            b.store(phase.inputs(result), number(0, g.dtype))
        else:
            _weighted_sum(b, phase.inputs(result), phase.results(grads), phase.weights(filters))
    return result


def depthwise_weight(b: Builder, x: Lazy, g: Lazy, shape: Shape, how: Sliding) -> Ref:
    """Return the gradient of the filters of `depthwise`."""
    rank = len(how.window)
    spread, grads = windows(padded(b, x, how.padding), g.shape[2:], how), padded(b, g, ())
    sums = []
    for tap in _taps(spread, rank):
        products = Lazy(g.shape, (read(tap) * read(grads)).expr)
        sums.append(b.folded(products, (0, *range(2, rank + 2)), "add"))
    result = in_pieces(temporary(shape, x.dtype, channels_last(len(shape))))
    for target, total in zip(_taps(result, rank), sums, strict=True):
        b.store(target, load(total.arranged(target.shape, (total.strides[1], 0))))
    return result


def _numbered(space: Shape) -> Ref:
    return Ref(INDEX, 0, (1, 1, *space), (0, 0, *packed_strides(space)))


def _position(ref: Ref, shape: Shape) -> Element:
    return Element(cast(load(ref.stretched(shape)), dtypes.int32))


def max_pool(b: Builder, x: Lazy, shape: Shape, how: Sliding) -> Sequence[Ref]:
    """Return the largest value of each window, and its position."""
    rank, order = len(how.window), channels_last(len(shape))
    numbers = padded(b, stored(_numbered(x.shape[2:])), how.padding, -1, dtypes.int32)
    places = windows(numbers, shape[2:], how)
    values, positions = temporary(shape, x.dtype, order), temporary(shape, dtypes.int32, order)
    if math.prod(how.window) > _MOST_TAPS // 2:
        spread = windows(padded(b, x, how.padding, -math.inf), shape[2:], how)
        wide = [
            r.arranged((*shape, *[1] * rank), (*r.strides, *[0] * rank))
            for r in (values, positions)
        ]
        b.fold(wide[0], stored(spread), "maximum")
        value, at = read(spread), _position(places, spread.shape)
        wins = (at >= 0) & ((value == read(wide[0].stretched(spread.shape))) | (value != value))
        b.fold(wide[1], Lazy(spread.shape, where(wins, at, 2**31 - 1).expr), "minimum")
        return values, positions
    # Windows that neither overlap nor have borders use each element once, so it need not be stored.
    once = not any(map(any, how.padding)) and all(map(operator.le, how.window, how.stride))
    if not (once and x.order() == order and len(loads(x.expr)) <= _MOST_TAPS // 4):
        x = stored(padded(b, x, how.padding, -math.inf))
    source = cast(x.expr, working(x.dtype))

    def element(tap: int) -> Element:
        return Element(
            rewritten(source, lambda r: load(_taps(windows(r, shape[2:], how), rank)[tap]))
        )

    taps = [(element(tap), _position(p, shape)) for tap, p in enumerate(_taps(places, rank))]
    best, found = taps[0]
    for value, at in taps[1:]:
        wins = ~(value <= best) & (best == best)
        if any(map(any, how.padding)):
            wins = wins | (found < 0)  # the padding is -inf, so it wins only over itself
        best, found = where(wins, value, best), where(wins, at, found)
    b.store(values, best.expr)
    b.store(positions, found.expr)
    return values, positions


def max_pool_input(b: Builder, g: Lazy, found: Lazy, shape: Shape, how: Sliding) -> Ref:
    """Return the gradient of the input of `max_pool`."""
    rank = len(how.window)
    parts, padding = phases(shape[2:], g.shape[2:], how)
    if len(parts) > 4 * _MOST_TAPS or any(math.prod(phase.taps) > _MOST_TAPS for phase in parts):
        raise Unsupported
    result = in_pieces(temporary(shape, g.dtype, channels_last(len(shape))))
    grads, winners = padded(b, g, padding), padded(b, found, padding, -1)
    for phase in parts:
        target = phase.inputs(result)
        here = _position(phase.inputs(_numbered(shape[2:])), target.shape)
        pairs = zip(
            _taps(phase.results(grads), rank), _taps(phase.results(winners), rank), strict=True
        )
        terms = [where(read(at) == here, read(grad), 0) for grad, at in pairs]
        b.store(target, functools.reduce(operator.add, terms).expr if terms else number(0, g.dtype))
    return result
