"""Windows, recurrences and attention: what targets' rules share, and what stands in for them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, cast

from yuloh._array import dtypes
from yuloh._array.shapes import Shape
from yuloh._engine.basics import as_type
from yuloh._engine.modes import Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, reshaped, stretched
from yuloh._formats.export.common.indexing import natural, unfolded
from yuloh._formats.export.common.structure import counted
from yuloh._formats.export.lengths import lone_factor
from yuloh._formats.export.rules import (
    PASS,
    Rules,
    fixed,
    for_each,
    full,
    origin,
    wanted,
)  # fmt: skip
from yuloh._ops.arithmetic import EXP, MAXIMUM, MINIMUM
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import positions
from yuloh._ops.lanes import picked
from yuloh._ops.lookup import GATHER, SCATTER_ADD
from yuloh._ops.matmul import MATMUL, product
from yuloh._ops.nn import alignment_losses, attention_blocks, recurrence
from yuloh._ops.nn.padding import padded
from yuloh._ops.nn.windows import CONV, CONV_INPUT, MAX_POOL, Pairs
from yuloh._ops.placing import SCATTER_SET
from yuloh._ops.predicates import ISNAN
from yuloh._ops.scans import CUMSUM, cummin
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import CONCAT, sliced
from yuloh._ops.sorting import ARGMAX

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def settled(padding: Pairs) -> Pairs | None:
    """Return the padding of a pool in plain numbers, or None if it depends on open lengths."""
    pairs = []
    for before, after in padding:
        factor = lone_factor(after)
        # Without ceil_mode, a pool reaches further only for an input that is below its window.
        if factor and getattr(factor.function, "__name__", "") == "_reach_after":
            after = after if factor.operands[-1] else cast(int, factor.operands[-2])
        pairs.append((before, after))
    return tuple(pairs) if fixed(*pairs) else None


def _none(padding: Pairs) -> Pairs:
    return ((0, 0),) * len(padding)


@rule("conv")
def _conv(x: Tensor, weight: Tensor, padding: Pairs, **how: object) -> Tensor:
    if fixed(padding):
        return PASS
    return CONV(padded(x, dict(enumerate(padding, 2))), weight, padding=_none(padding), **how)


def _reached(x: Tensor, weight: Tensor, stride: Shape, dilation: Shape) -> Shape:
    axes = zip(shape_of(x)[2:], shape_of(weight)[2:], stride, dilation, strict=True)
    return tuple((n - 1) * step + (width - 1) * gap + 1 for n, width, step, gap in axes)


def output_padding(
    x: Tensor, weight: Tensor, space: Shape, stride: Shape, padding: Pairs, dilation: Shape
) -> Shape | None:
    """Return what a transposed convolution adds at the end of each axis, if that is fixed."""
    axes = zip(space, _reached(x, weight, stride, dilation), padding, strict=True)
    extra = tuple(size - reached + sum(pair) for size, reached, pair in axes)
    return extra if fixed(extra, padding) else None


@rule("conv_transpose")
def _conv_transpose(
    x: Tensor, weight: Tensor, space: Shape, stride: Shape, padding: Pairs, dilation: Shape,
    groups: int,
) -> Tensor:  # fmt: skip
    reached = _reached(x, weight, stride, dilation)
    if (space, padding) == (reached, _none(padding)):
        return PASS
    whole = CONV_INPUT(
        x, weight, space=reached, stride=stride, padding=_none(padding), dilation=dilation,
        groups=groups,
    )  # fmt: skip
    ends = zip(space, reached, padding, strict=True)
    return padded(whole, dict(enumerate([(-a, n + a - had) for n, had, (a, _) in ends], 2)))


@rule("conv_weight_grad")
def _conv_weight(
    x: Tensor, g: Tensor, window: Shape, stride: Shape, padding: Pairs, dilation: Shape, groups: int
) -> Tensor:
    def by_group(z: Tensor) -> Tensor:
        batch, channels, *space = shape_of(z)
        return reshaped(z, (batch, groups, channels // groups, math.prod(space)))

    x, taps = padded(x, dict(enumerate(padding, 2))), []
    for tap in itertools.product(*map(range, window)):
        part = x
        for axis, (at, step, gap) in enumerate(zip(tap, stride, dilation, strict=True), 2):
            part = sliced(part, axis, at * gap, shape_of(g)[axis], step)
        total = SUM(MATMUL(by_group(g), swapped(by_group(part))), axes=(0,))
        taps.append(reshaped(total, (*wanted()[0].shape[:2], 1)))
    return reshaped(CONCAT(*taps, axis=2), wanted()[0].shape)


def largest_places(x: Tensor, window: Shape, stride: Shape, padding: Pairs) -> Tensor:
    """Return where in its plane the largest element of each window is."""
    space, margins = shape_of(x)[2:], dict(enumerate(padding, 2))
    numbers = padded(reshaped(counted(math.prod(space)), (1, 1, *space)), margins, value=-1)
    values = padded(x, margins, value=-math.inf)
    for axis, (size, step) in enumerate(zip(window, stride, strict=True), 2):
        values, numbers = unfolded(values, axis, size, step), unfolded(numbers, axis, size, step)
        merged = (*shape_of(values)[2 : x.ndim], math.prod(shape_of(values)[x.ndim :]))
        values, numbers = (
            reshaped(values, (*shape_of(x)[:2], *merged)),
            reshaped(numbers, (1, 1, *merged)),
        )
    best = picked(values, natural(ARGMAX(values, axis=x.ndim)), x.ndim)
    wins = ((values == best) | ISNAN(values)) & (numbers >= 0)
    first = natural(ARGMAX(as_type(wins, dtypes.int32), axis=x.ndim))
    return picked(stretched(numbers, shape_of(values)), first, x.ndim)


@rule("max_pool")
def _max_pool(x: Tensor, window: Shape, stride: Shape, padding: Pairs) -> list[Tensor]:
    where = largest_places(x, window, stride, padding)
    if fixed(window, stride) and padding != _none(padding):
        wider = padded(x, dict(enumerate(padding, 2)), value=-math.inf)
        return [
            MAX_POOL.many(wider, window=window, stride=stride, padding=_none(padding))[0],
            where,
        ]
    planes = reshaped(x, (*shape_of(x)[:2], math.prod(shape_of(x)[2:])))
    flat = natural(reshaped(where, (*shape_of(x)[:2], math.prod(shape_of(where)[2:]))))
    return [reshaped(picked(planes, flat, 2), wanted()[0].shape), where]


@rule("max_pool_grad")
def _max_pool_grad(g: Tensor, where: Tensor, space: Shape, **_: object) -> Tensor:
    zeros = full(0, g.dtype, *shape_of(g)[:2], math.prod(space))
    total = SCATTER_ADD(zeros, g, positions(g, 0), positions(g, 1), natural(where), axis=0)
    return reshaped(total, wanted()[0].shape)


class Sweep(NamedTuple):
    """One direction of one recurrent layer, as runtimes take it. Gates are in Paddle's order."""

    x: Tensor  # [time, batch, features]
    weights: Sequence[Tensor]  # weight_ih, weight_hh, bias_ih, bias_hh
    states: Sequence[Tensor]  # each [1, batch, hidden]
    lengths: Tensor | None  # int32
    mode: str


def _histories(outputs: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
    """Return the results of a sweep. What it keeps for its gradient is not read in a file."""
    spare = [full(0, dtype, *shape) for shape, dtype in wanted()[1 + len(states) :]]
    return [outputs, *states, *spare]


def native_sweep(run: Callable[[Sweep], Sequence[Tensor]]) -> Callable[..., Sequence[Tensor]]:
    """Return the rule for `rnn` of a target whose `run` gives the outputs and the last states."""

    def export(
        share: Tensor, hh: Tensor, bias: Tensor | None, ho: Tensor | None, live: Tensor | None,
        *states: Tensor, mode: str, reverse: bool, **_: object,
    ) -> Sequence[Tensor]:  # fmt: skip
        projection = origin(share, "linear")
        if projection is None or ho is not None or hh.dtype.itemsize < 4:
            return PASS  # type: ignore[return-value]
        x, ih, first = cast("Sequence[Tensor]", projection.args)
        both = origin(first, "add")
        if bias is None and both is not None:
            first, bias = cast("Sequence[Tensor]", both.args)
        weights = [
            swapped(ih),
            hh,
            first,
            full(0, hh.dtype, *shape_of(first)) if bias is None else bias,
        ]
        time, batch, _width = shape_of(x)
        order, lengths = natural(time - 1 - counted(time)), None
        if live is not None:  # each sequence's live steps come first
            lengths = reshaped(SUM(as_type(live, dtypes.int64), axes=(0,)), (batch,))
            at = reshaped(counted(time), (time, 1))
            order = natural(WHERE(at < lengths, lengths - 1 - at, at))

        def turned(z: Tensor) -> Tensor:
            rows = [] if lengths is None else [counted(batch)]
            return GATHER(z, order, *rows, axis=0) if reverse else z

        starts = [reshaped(state, (1, *shape_of(state))) for state in states]
        taken = None if lengths is None else as_type(MAXIMUM(lengths, 1), dtypes.int32)
        outputs, *ends = run(Sweep(turned(x), weights, starts, taken, mode))
        ends = [reshaped(end, shape_of(state)) for end, state in zip(ends, states, strict=True)]
        if lengths is not None:
            began = reshaped(lengths > 0, (batch, 1))
            ends = [WHERE(began, end, state) for end, state in zip(ends, states, strict=True)]
        return _histories(turned(reshaped(outputs, wanted()[0].shape)), ends)

    return export


@rule("rnn")
def _rnn(
    x: Tensor, hh: Tensor, bias: Tensor | None, ho: Tensor | None, live: Tensor | None,
    *states: Tensor, mode: recurrence.Mode, reverse: bool, **_: object,
) -> list[Tensor]:  # fmt: skip
    time = shape_of(x)[0]

    def step(turn: Tensor, outputs: Tensor, *now: Tensor) -> Tensors:
        at = natural(time - 1 - turn if reverse else turn)
        rows = None if live is None else GATHER(live, at, axis=0)
        after = recurrence._step(
            GATHER(x, at, axis=0), hh, bias, ho, rows, *now, mode=mode, keep=False
        )
        return SCATTER_SET(outputs, after[0], at, axis=0), *after

    outputs, *ends = for_each(time, step, full(0, states[0].dtype, *wanted()[0].shape), *states)
    return _histories(outputs, ends)


@rule("walk")
def _walk(lengths: Tensor, *moves: Tensor) -> Tensors:
    time, batch, width = shape_of(moves[0])
    start = as_type(WHERE(counted(width) == 0, 0, alignment_losses._NEVER), moves[0].dtype)

    def step(turn: Tensor, scores: Tensor) -> list[Tensor]:
        now = [GATHER(move, natural(turn), axis=0) for move in moves]
        return [alignment_losses._advance(scores, reshaped(turn < lengths, (batch, 1)), *now)]

    return for_each(time, step, stretched(start, (batch, width)))


@rule("blockwise_attention")
def _attention(query: Tensor, key: Tensor, *rest: Tensor | None, **options: object) -> Tensors:
    del options["causal"]  # the limits say it too
    numbers = map(attention_blocks.numbered, (query, key))
    return attention_blocks._attend(query, key, *rest[:3], *numbers, *rest[3:], **options)


@rule("reduced_attention_scores")
def _received(query: Tensor, key: Tensor, log_sums: Tensor) -> Tensor:
    scores = as_type(product(query, swapped(key)), dtypes.working(query.dtype))
    return SUM(EXP(scores * shape_of(key)[3] ** -0.5 - log_sums), axes=(2,))


@rule("gather_tree")
def _gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    time, batch, width = shape_of(ids)

    def step(turn: Tensor, paths: Tensor, beams: Tensor) -> list[Tensor]:
        at = natural(time - 1 - turn)
        here, before = (picked(GATHER(z, at, axis=0), natural(beams), 1) for z in (ids, parents))
        return [SCATTER_SET(paths, here, at, axis=0), before]

    return for_each(time, step, ids, stretched(counted(width), (batch, width)))[0]


@rule("edit_distance")
def _edit_distance(
    guesses: Tensor, truths: Tensor, guessed: Tensor, true: Tensor, normalized: bool,
    ignored: Sequence[int],
) -> Tensor:  # fmt: skip
    def counts(tokens: Tensor, length: Tensor) -> Tensor:
        kept = positions(tokens, 1) < as_type(length, dtypes.int64)
        for token in ignored:
            kept = kept & (tokens != token)
        return kept

    batch, width = shape_of(truths)
    guesses, truths = as_type(guesses, dtypes.int64), as_type(truths, dtypes.int64)
    used, wanted_tokens = counts(guesses, guessed), counts(truths, true)
    # A row of distances to each prefix of the truth. A token that does not count costs nothing.
    costs = CONCAT(full(0, dtypes.int64, batch, 1), as_type(wanted_tokens, dtypes.int64), axis=1)
    offsets = CUMSUM(costs, axis=1, reverse=False)

    def step(turn: Tensor, row: Tensor) -> list[Tensor]:
        token, live = (
            reshaped(GATHER(z, natural(turn), axis=1), (batch, 1)) for z in (guesses, used)
        )
        swaps = sliced(row, 1, 0, width) + as_type((truths != token) | ~wanted_tokens, dtypes.int64)
        best = MINIMUM(row, CONCAT(sliced(row, 1, 0, 1), swaps - 1, axis=1)) + 1 - offsets
        return [WHERE(live, cummin(best, 1)[0] + offsets, row)]

    [row] = for_each(shape_of(guesses)[1], step, offsets)
    distance, length = (as_type(sliced(z, 1, width, 1), dtypes.float32) for z in (row, offsets))
    return distance / length if normalized else distance
