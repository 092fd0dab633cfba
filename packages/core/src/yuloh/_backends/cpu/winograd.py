"""Convolutions with windows of three, by Winograd's minimal filtering.

Along one axis, four outputs take six products in place of twelve. Inputs and filters are turned
into values at six points, channels are mixed by one matrix product for each point, and the results
are turned back. Along two axes that is a quarter of the products, but the turned filters are four
times as large, so small images use one axis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from yuloh._array import dtypes
from yuloh._array.shapes import Shape, packed_strides, replaced
from yuloh._backends.cpu.contraction import Axis, Product, axes_of
from yuloh._backends.cpu.launches import even_block, parts
from yuloh._backends.cpu.stencil import Line, Stencil, Turn
from yuloh._compiler.builder import Builder, Lazy, read
from yuloh._compiler.memory import Ref, channels_last, in_pieces, temporary
from yuloh._compiler.windows import Sliding, padded, windows

_TAPS, _OUTPUTS, _POINTS = 3, 4, 6
# The points are 0, these two with either sign, and infinity. With 1 and 2 the error is five times
# as large.
_A, _B = 0.625, 1.5
_AA, _BB = _A * _A, _B * _B
_DIVISORS: Final = (_AA * _BB, *[2 * _AA * (_AA - _BB)] * 2, *[2 * _BB * (_BB - _AA)] * 2)
_MOST_AT_ONCE: Final = 1 << 19  # turned elements; a larger batch goes in parts that stay cached
_MOST_FOR_ONE: Final = 1 << 26
_MOST_PARTS: Final = 8
_LINE: Final = 16  # points lie an odd number of these apart, in different sets of the cache


def _from_inputs(d: Line) -> Line:
    turned = [_AA * _BB * d[0] - (_AA + _BB) * d[2] + d[4]]
    for point, other in ((_A, _BB), (_B, _AA)):
        even, odd = d[4] - other * d[2], point * (d[3] - other * d[1])
        turned += [even + odd, even - odd]
    return [*turned, _AA * _BB * d[1] - (_AA + _BB) * d[3] + d[5]]


def _evaluated(c: Line) -> Line:
    """Return the polynomial with the three or four coefficients `c` at each point."""
    turned = [c[0]]
    for point in (_A, _B):
        even, odd = c[0] + point**2 * c[2], point * c[1]
        odd = odd + point**3 * c[3] if len(c) > 3 else odd
        turned += [even + odd, even - odd]
    return [*turned, c[-1]]


def _moments(v: Line, count: int) -> Line:
    """The transpose of `_evaluated`."""
    pairs = (v[1] + v[2], v[3] + v[4]), (v[1] - v[2], v[3] - v[4])
    sums = [_A**i * pairs[i % 2][0] + _B**i * pairs[i % 2][1] for i in range(1, count)]
    return [v[0] + pairs[0][0] + pairs[0][1], *sums[:-1], sums[-1] + v[5]]


def _scaled(v: Line) -> Line:
    return [*(x * (1 / n) for n, x in zip(_DIVISORS, v, strict=False)), v[5]]


def _to_outputs(v: Line) -> Line:
    return _moments(v, _OUTPUTS)


def _from_filters(g: Line) -> Line:
    return _scaled(_evaluated(g))


def _to_filters(v: Line) -> Line:
    return _moments(_scaled(v), _TAPS)


class Method(NamedTuple):
    """A convolution whose last `axes` are turned. `counts` is the size of its result."""

    axes: int
    counts: Shape
    how: Sliding

    @property
    def tiles(self) -> Shape:
        """The number of tiles along each turned axis."""
        return tuple(parts(n, _OUTPUTS) for n in self.counts[-self.axes :])

    @property
    def covered(self) -> Shape:
        """The size of the result, in whole tiles."""
        return (*self.counts[: -self.axes], *(_OUTPUTS * n for n in self.tiles))

    def tiled(self, x: Ref, size: int) -> Ref:
        """Return `x` as [batch, channels, *other axes, *tiles, *places in a tile]."""
        kept, last = slice(None, -self.axes), x.strides[-self.axes :]
        shape = (*x.shape[kept], *self.tiles, *[size] * self.axes)
        return x.arranged(shape, (*x.strides[kept], *(_OUTPUTS * s for s in last), *last))

    def room(self, shape: Shape, inner: int) -> Ref:
        """Return memory for `shape` at each point. The axis `inner` is the contiguous one."""
        order = [*(axis for axis in range(len(shape)) if axis != inner), inner]
        plane = (parts(math.prod(shape), _LINE) | 1) * _LINE
        points = (_POINTS,) * self.axes
        whole = temporary((*points, plane), dtypes.float32)
        return whole.arranged(
            (*shape, *points), (*packed_strides(shape, order), *whole.strides[:-1])
        )

    def turned(self, b: Builder, tiles: Ref, turn: Turn, inner: int = 1) -> Ref:
        """Return the `tiles` at each point."""
        target = self.room(tiles.shape[: -self.axes], inner)
        b.steps.append(Stencil(tiles, target, self.axes, turn))
        return target

    def inputs(self, b: Builder, x: Lazy) -> Ref:
        """Return `x` in memory, padded to whole tiles."""
        extra = (wide - n for wide, n in zip(self.covered, self.counts, strict=True))
        padding = tuple((p[0], p[1] + n) for p, n in zip(self.how.padding, extra, strict=True))
        return padded(b, x, padding, dtype=dtypes.float32)

    def spread(self, b: Builder, x: Ref) -> Ref:
        """Return the turned `x` as [batch, channels, *positions, *taps, the points as one axis]."""
        v, how, kept = self.turned(b, self.tiled(x, _POINTS), _from_inputs), self.how, -self.axes
        flat = v.arranged(v.shape[:kept], v.strides[:kept])
        ones = (1,) * self.axes
        others = Sliding((*how.window[:kept], *ones), (*how.stride[:kept], *ones), (), how.dilation)
        found = windows(flat, (*self.counts[:kept], *self.tiles), others)
        shape = (*found.shape[:kept], _POINTS**self.axes)
        return found.arranged(shape, (*found.strides[:kept], v.strides[-1]))


def method_for(
    x: Lazy, filters: int, counts: Shape, how: Sliding, *, steady: bool = False
) -> Method | None:
    """Return the quickest method, or None if that is the plain one. The unit is a cycle."""
    batch, channels = x.shape[:2]
    if x.dtype is dtypes.float64 or min(channels, filters) < 2 * _LINE:
        return None
    taps = math.prod(how.window)
    best, least = None, 0.9 * channels * filters * taps * (batch * math.prod(counts) / 14 + 1)
    for axes in range(1, min(len(counts), 2) + 1):
        if (how.window[-axes], how.stride[-axes], how.dilation[-axes]) != (_TAPS, 1, 1):
            break
        method = Method(axes, counts, how)
        rows = math.prod(method.covered) * (_POINTS / _OUTPUTS) ** axes
        weights = channels * filters * taps * (_POINTS / _TAPS) ** axes
        products = weights / _POINTS**axes * batch * rows / 13
        turning = batch * rows * (channels + filters) * 2.6 + weights * (1.5 if steady else 4)
        if products + turning < least and rows * max(channels, filters) <= _MOST_FOR_ONE:
            best, least = method, products + turning
    return best


def _batches(x: Ref, y: Ref) -> Iterator[list[Ref]]:
    """Yield parts of both. Each part goes over all the filters, so it must not be the smaller."""
    batch, each = x.shape[0], max(math.prod(x.shape[1:]), math.prod(y.shape[1:]))
    room = max(_MOST_AT_ONCE, 2 * _POINTS**2 * x.shape[1] * y.shape[1])
    step = even_block(batch, max(room // (2 * each), parts(batch, _MOST_PARTS)))
    for start in range(0, batch, step):
        starts, count = replaced((0,) * len(x.shape), 0, start), min(step, batch - start)
        yield [ref.part(starts, (count, *ref.shape[1:])) for ref in (x, y)]


def _positions(items: Sequence[int], rank: int) -> Shape:
    return (items[0], *items[2 : 2 + rank])


def conv(b: Builder, x: Lazy, weight: Ref, method: Method) -> Ref:
    """Return the convolution of `x` with `weight`, which is [filters, channels, *window]."""
    (filters, channels), axes, rank = weight.shape[:2], method.axes, len(method.counts)
    u = method.turned(b, weight, _from_filters, int(weight.strides[1] == 1))
    shape = (x.shape[0], filters, *method.covered)
    whole = in_pieces(temporary(shape, dtypes.float32, channels_last(len(shape))))
    for source, result in _batches(method.inputs(b, x), whole):
        v, tiles = method.spread(b, source), method.tiled(result, _OUTPUTS)
        m = method.room(tiles.shape[:-axes], 1)
        lengths, in_v, in_m = (_positions(r, rank) for r in (v.shape, v.strides, m.strides))
        taps = axes_of(weight.shape[2:-axes], a=v.strides[2 + rank :], b=u.strides[2:])
        Product(
            (v, u, m),
            [Axis(v.shape[-1], v.strides[-1], u.strides[-1], m.strides[-1])],
            axes_of(lengths, a=in_v, c=in_m),
            [Axis(filters, b=u.strides[0], c=1)],
            [*taps, Axis(channels, 1, u.strides[1])],
        ).append_to(b)
        b.steps.append(Stencil(m, tiles, axes, _to_outputs))
    return whole.part((0,) * rank, method.counts)


def conv_weight(b: Builder, x: Lazy, g: Lazy, method: Method) -> Ref:
    """Return the gradient of the filters, given that of the result."""
    filters, channels, axes, rank = g.shape[1], x.shape[1], method.axes, len(method.counts)
    extra = tuple((0, wide - n) for wide, n in zip(method.covered, method.counts, strict=True))
    grads, window, results = padded(b, g, extra, dtype=dtypes.float32), method.how.window, []
    for source, part in _batches(method.inputs(b, x), grads):
        v = method.spread(b, source)
        h = method.turned(b, method.tiled(part, _OUTPUTS), _evaluated)
        u = method.room((filters, channels, *window[:-axes]), 1)
        lengths, in_v, in_h = (_positions(r, rank) for r in (v.shape, v.strides, h.strides))
        taps = axes_of(window[:-axes], a=(0,) * rank, b=v.strides[2 + rank :], c=u.strides[2:])
        Product(
            (h, v, u),
            [Axis(v.shape[-1], h.strides[-1], v.strides[-1], u.strides[-1]), *taps],
            [Axis(filters, a=1, c=u.strides[0])],
            [Axis(channels, b=1, c=1)],
            axes_of(lengths, a=in_h, b=in_v),
        ).append_to(b)
        result = temporary((filters, channels, *window), dtypes.float32, channels_last(rank + 2))
        b.steps.append(Stencil(u, result, axes, _to_filters))
        results.append(result)
    if len(results) == 1:
        return results[0]
    total = functools.reduce(lambda a, c: a + c, map(read, results))
    return b.copied(Lazy(results[0].shape, total.expr))
