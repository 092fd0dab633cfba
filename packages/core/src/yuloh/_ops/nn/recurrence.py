"""The arithmetic of recurrent cells, for one step and over a whole sequence.

Over a sequence, all that does not depend on the state is done for every step at once: the inputs
are projected before the loop, and each weight's gradient is one product after the loop back.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, Literal, NamedTuple, TypeAlias, cast

from yuloh._array.dims import differ
from yuloh._array.protocol import ArrayType, Spec
from yuloh._engine.basics import FILL, RELAY, as_type, copy, filled
from yuloh._engine.composite import fused
from yuloh._engine.modes import Tensors, modes
from yuloh._engine.mutation import write
from yuloh._engine.repetition import Frames, Repeated
from yuloh._engine.tensor import fresh, shape_of
from yuloh._engine.views import SUM, reshaped
from yuloh._ops.comparison import WHERE
from yuloh._ops.matmul import MATMUL, product
from yuloh._ops.nn.formulas import check_axes, check_float, check_shape
from yuloh._ops.nn.fused import RELU, linear
from yuloh._ops.nn.loops import Loop, frames, gradients
from yuloh._ops.reduction import widened
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import CONCAT, sliced
from yuloh._ops.special import SIGMOID
from yuloh._ops.trigonometry import TANH

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Mode: TypeAlias = Literal["LSTM", "GRU", "RNN_TANH", "RNN_RELU"]
GATES: Final[dict[Mode, int]] = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


class Weights(NamedTuple):
    """The parameters of a cell. Only an LSTM with a projection has `ho`."""

    ih: Tensor
    hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor
    ho: Tensor | None


def _gates(mode: Mode, *tensors: Tensor | None) -> list[Tensor]:
    """Return each of the `tensors` cut into its gates."""
    return [
        sliced(x, 1, index * (width := shape_of(x)[1] // GATES[mode]), width)
        for x in tensors
        if x is not None
        for index in range(GATES[mode])
    ]


def _updated(
    mode: Mode, gates: Sequence[Tensor], states: Tensors, ho: Tensor | None, live: Tensor | None
) -> Tensors:
    """Return the next states, in the rows that are `live`. The first state is the output."""
    gates, dtype = list(map(widened, gates)), states[0].dtype
    if mode == "LSTM":
        keep_new, keep_old, candidate, show = gates
        memory = SIGMOID(keep_old) * widened(states[1]) + SIGMOID(keep_new) * TANH(candidate)
        output = SIGMOID(show) * TANH(memory)
        new = [output if ho is None else product(as_type(output, dtype), ho), memory]
    elif mode == "GRU":
        reset, keep, recalled, reset_x, keep_x, candidate_x = gates
        candidate = TANH(candidate_x + SIGMOID(reset + reset_x) * recalled)
        new = [candidate + SIGMOID(keep + keep_x) * (widened(states[0]) - candidate)]
    else:
        new = [TANH(gates[0]) if mode == "RNN_TANH" else RELU(gates[0])]
    return tuple(
        as_type(after if live is None else WHERE(live, after, before), before.dtype)
        for after, before in zip(new, states, strict=True)
    )


@fused
def _step(
    x: Tensor,
    hh: Tensor,
    bias: Tensor | None,
    ho: Tensor | None,
    live: Tensor | None,
    *states: Tensor,
    mode: Mode,
    keep: bool,
) -> tuple[Tensor, ...]:
    """Return the next states for the projected input `x`, and the gates if asked to `keep` them."""
    gates = MATMUL(states[0], swapped(hh))
    gates = gates if bias is None else gates + bias
    # A GRU scales the state's share of one gate, so it must keep the two shares apart.
    gates, apart = (gates, x) if mode == "GRU" else (gates + x, None)
    after = _updated(mode, _gates(mode, gates, apart), states, ho, live)
    return (*after, gates) if keep else after


@Repeated
def _steps(
    hh: Tensor,
    x: Tensor,
    bias: Tensor | None,
    ho: Tensor | None,
    live: Tensor | None,
    gates: Tensor | None,
    *states_and_next: Tensor,
    mode: Mode,
) -> None:
    """Write the results of `_step` to the next states, and to `gates` if that is given."""
    count = len(states_and_next) // 2
    found = _step(x, hh, bias, ho, live, *states_and_next[:count], mode=mode, keep=True)
    for target, new in zip((*states_and_next[count:], gates), found, strict=True):
        if target is not None:
            write(target, new)


@Repeated
def _steps_back(
    hh: Tensor,
    gates: Tensor,
    apart: Tensor | None,
    ho: Tensor | None,
    live: Tensor | None,
    seed: Tensor,
    of_all_gates: Tensor,
    of_apart: Tensor | None,
    of_ho: Tensor | None,
    *states_and_grads: Tensor,
    mode: Mode,
) -> None:
    """Replace the gradients of the next states with those of the `states`.

    Those of `gates` and `apart` are written too, and that of `ho` is added to `of_ho`.
    """
    count = len(states_and_grads) // 2
    states, (latest, *others) = states_and_grads[:count], states_and_grads[count:]
    parts = _gates(mode, gates, apart)
    inputs = [*states, *parts, *([] if ho is None else [ho])]

    def update(*args: Tensor) -> Tensors:
        projection = None if ho is None else args[-1]
        return _updated(mode, args[count:][: len(parts)], args[:count], projection, live)

    grads = gradients(update, inputs, [True] * len(inputs), [latest + seed, *others])
    of_gates, rest = grads[count:][: GATES[mode]], grads[count + GATES[mode] :]
    joined = CONCAT(*of_gates, axis=1)
    earlier = MATMUL(joined, hh)
    if mode == "GRU" or live is not None:
        earlier = earlier + grads[0]
    for target, new in zip((latest, *others), (earlier, *grads[1:count]), strict=True):
        write(target, new)
    write(of_all_gates, joined)
    if of_apart is not None:
        write(of_apart, CONCAT(*rest, axis=1))
    if of_ho is not None:
        write(of_ho, of_ho + widened(rest[0]))


def _stacked(steps: Sequence[Tensor], reverse: bool) -> Tensor:
    joined = CONCAT(*(reversed(steps) if reverse else steps), axis=0)
    return reshaped(joined, (len(steps), *shape_of(steps[0])))


def _in_order(x: Tensor | None, length: int, reverse: bool) -> Sequence[Tensor | None]:
    return [None] * length if x is None else frames(x)[:: -1 if reverse else 1]


def _through(x: Tensor | None, reverse: bool, skip: int = 0) -> Frames | None:
    """Return the frames of `x` from one of its ends, without the first `skip`."""
    if x is None:
        return None
    return Frames(x, shape_of(x)[0] - 1 - skip, -1) if reverse else Frames(x, skip, 1)


def _sweep_rule(x: ArrayType, *rest: ArrayType, keep: int, **_: object) -> list[Spec]:
    if x.shape[0] == 0:
        raise ValueError("the sequence has no time steps")
    states = rest[4:]
    histories = [Spec((x.shape[0], *state.shape), state.dtype) for state in states]
    return [
        histories[0],
        *(state.spec for state in states),
        *([x.spec, *histories] if keep else []),
    ]


def _sweep(
    x: Tensor,
    hh: Tensor,
    bias: Tensor | None,
    ho: Tensor | None,
    live: Tensor | None,
    *states: Tensor,
    mode: Mode,
    reverse: bool,
    keep: int,
) -> list[Tensor]:
    """Return the outputs and the last states; to `keep`, each step's gates and earlier states."""
    count, inputs = len(states), frames(x)[:: -1 if reverse else 1]
    outputs, kept = [], []
    for step, rows in zip(inputs, _in_order(live, len(inputs), reverse), strict=True):
        after = _step(step, hh, bias, ho, rows, *states, mode=mode, keep=bool(keep))
        if keep:
            kept.append((after[count], *states))
        states = after[:count]
        outputs.append(states[0])
    histories = [_stacked(history, reverse) for history in zip(*kept, strict=True)]
    return [_stacked(outputs, reverse), *states, *histories]


def _sweep_in_place(
    x: Tensor,
    hh: Tensor,
    bias: Tensor | None,
    ho: Tensor | None,
    live: Tensor | None,
    *states: Tensor,
    mode: Mode,
    reverse: bool,
    keep: int,
) -> list[Tensor]:
    """Do `_sweep`, with each step writing straight into the whole sequence's results."""
    length, gates = shape_of(x)[0], filled(x, 0) if keep else None
    # Each state has one frame more than there are steps, and begins at one end or the other.
    tracks = [
        FILL(s, shape=(length + 1, *shape_of(s)), dtype=s.dtype, place=s.place) for s in states
    ]
    inputs, rows, kept = (_through(sequence, reverse) for sequence in (x, live, gates))
    moments = [_through(track, reverse, skip) for skip in (0, 1) for track in tracks]
    _steps(length, hh, inputs, bias, ho, rows, kept, *moments, mode=mode)
    lasts = [Frames(track, 0 if reverse else length, 0).at(0) for track in tracks]
    results = [*map(copy, (sliced(tracks[0], 0, int(not reverse), length), *lasts))]
    earlier = [sliced(track, 0, int(reverse), length) for track in tracks]
    return results if gates is None else [*results, gates, *earlier]


def _sweep_back(
    needs: Sequence[bool],
    seeds: Tensors,
    kept: Tensors,
    x: Tensor,
    hh: Tensor,
    _bias: Tensor | None,
    ho: Tensor | None,
    live: Tensor | None,
    *_states: Tensor,
    mode: Mode,
    reverse: bool,
    keep: int,  # noqa: ARG001
) -> list[Tensor]:
    length, batch, width = shape_of(x)
    of_gates, of_apart = filled(x, 0), filled(x, 0) if mode == "GRU" else None
    of_ho = None if ho is None else filled(widened(ho), 0)
    gates, apart, rows, seed, target, target_apart, *before = (
        _through(sequence, not reverse)
        for sequence in (
            kept[0], x if mode == "GRU" else None, live, seeds[0], of_gates, of_apart, *kept[1:]
        )
    )  # fmt: skip
    carried = [RELAY(grad, order=(0, 1)) for grad in seeds[1:]]
    writes = target, target_apart, of_ho
    _steps_back(length, hh, gates, apart, ho, rows, seed, *writes, *before, *carried, mode=mode)
    tall = reshaped(of_gates, (length * batch, width))
    makers: list[Callable[[], Tensor]] = [
        lambda: of_gates if of_apart is None else of_apart,
        lambda: MATMUL(swapped(tall), reshaped(kept[1], (length * batch, shape_of(hh)[1]))),
        lambda: reshaped(SUM(tall, axes=(0,)), (width,)),
        lambda: as_type(cast("Tensor", of_ho), hh.dtype),
    ]
    return [
        *(make() for make, need in zip(makers, needs, strict=False) if need),
        *(grad for grad, need in zip(carried, needs[5:], strict=True) if need),
    ]


_SWEEP: Final = Loop(
    "rnn", infer=_sweep_rule, body=_sweep, forward=_sweep_in_place, backward=_sweep_back
)


def _fitted(mode: Mode, states: Tensors, weights: Weights, batch: int) -> Tensors:
    """Check the `states`, and return them in the dtype of the weights, which autocast may miss."""
    gates, width = shape_of(weights.hh)
    for state, size in zip(states, (width, gates // GATES[mode]), strict=False):
        check_shape("a state", state, (batch, size))
        check_float(state)
    return tuple([as_type(state, weights.hh.dtype) for state in states])


def _projected(mode: Mode, x: Tensor, weights: Weights) -> tuple[Tensor, Tensor | None]:
    """Return the inputs' share of the gates, and the bias that is still to be added."""
    given, taken = shape_of(x)[-1], shape_of(weights.ih)[1]
    if differ(given, taken):
        raise ValueError(f"the inputs have {given} features, but the cell takes {taken}")
    apart = mode == "GRU"
    bias = weights.bias_ih if apart else weights.bias_ih + weights.bias_hh
    share = as_type(linear(x, swapped(weights.ih), bias), weights.hh.dtype)
    return share, weights.bias_hh if apart else None


def cell_step(mode: Mode, x: Tensor, states: Tensors, weights: Weights) -> Tensors:
    """Return the states after one step on `x`, which is `[batch, features]`."""
    states = _fitted(mode, states, weights, check_axes("inputs", x, "batch", "features")[0])
    share, bias = _projected(mode, x, weights)
    return _step(share, weights.hh, bias, weights.ho, None, *states, mode=mode, keep=False)


def cell_sweep(
    mode: Mode, x: Tensor, states: Tensors, weights: Weights, live: Tensor | None, reverse: bool
) -> tuple[Tensor, Tensors]:
    """Return the outputs and the last states for `x`, which is `[time, batch, features]`.

    Where `live`, of shape `[time, batch, 1]`, is false, the states stay and the output is 0.
    """
    states = _fitted(mode, states, weights, shape_of(x)[1])
    share, bias = _projected(mode, x if live is None else WHERE(live, x, 0), weights)
    args = share, weights.hh, bias, weights.ho, live, *states
    trains = modes.grad and any(arg is not None and fresh(arg)._node is not None for arg in args)
    keep = 1 + len(states) if trains else 0
    outputs, *rest = _SWEEP.results(*args, mode=mode, reverse=reverse, keep=keep)
    return outputs if live is None else WHERE(live, outputs, 0), tuple(rest[: len(states)])
