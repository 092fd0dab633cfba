"""Making sequences step by step, each step from the choices of the last."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Final, Literal, NamedTuple, Self, overload

from yuloh._array import dtypes
from yuloh._engine.basics import as_type, copy
from yuloh._engine.modes import grad_mode, modes
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped, stretched
from yuloh._nests import Nest, leaves, map_structure
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import full, positions
from yuloh._ops.lookup import GATHER
from yuloh._ops.nn.formulas import check_axes
from yuloh._ops.nn.sequences import gather_tree
from yuloh._ops.nn.softmax import log_softmax
from yuloh._ops.reduction import widened
from yuloh._ops.shaping import swapped
from yuloh._ops.sorting import topk
from yuloh._tensor import Tensor
from yuloh.nn._layer import Layer
from yuloh.nn._recurrent import where_rows
from yuloh.nn._stepping import stepped

__all__ = ["BeamSearchDecoder", "dynamic_decode"]

_UNLIKELY: Final = -1e9


class ArrayWrapper:
    """A list of tensors that `map_structure` treats as one value."""

    def __init__(self, x: Tensor) -> None:
        self.array: list[Tensor] = [x]

    def append(self, x: Tensor) -> Self:
        """Add `x` at the end."""
        self.array.append(x)
        return self

    def __getitem__(self, item: int, /) -> Tensor:
        return self.array[item]


class Decoder:
    """What `dynamic_decode` drives. A subclass defines `initialize` and `step`."""

    def initialize(self, inits: Nest) -> tuple[Nest, Nest, Tensor]:
        """Return the first inputs and states, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize")

    def step(
        self, time: Tensor, inputs: Nest, states: Nest, **kwargs: object
    ) -> tuple[Nest, Nest, Nest, Tensor]:
        """Return this step's outputs, the next states and inputs, and which are finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def finalize(
        self, outputs: Nest, final_states: Nest, sequence_lengths: Tensor
    ) -> tuple[Nest, Nest]:
        """Return the results, given the outputs with time on their first axis. It is optional."""
        raise NotImplementedError

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` may reorder the sequences, and so keeps their ends and lengths itself."""
        return False


def _tiled(x: Tensor, beams: int) -> Tensor:
    batch, *rest = shape_of(x)
    return copy(stretched(reshaped(x, (batch, 1, *rest)), (batch, beams, *rest)))


def _merged(x: Tensor) -> Tensor:
    batch, beams, *rest = shape_of(x)
    return reshaped(x, (batch * beams, *rest))


class BeamSearchDecoder(Decoder):
    """Keep the `beam_size` likeliest sequences of tokens that a recurrent `cell` makes.

    `embedding_fn` turns tokens into the cell's inputs, and `output_fn` its outputs into logits.

    Examples:
        >>> nn = yuloh.nn
        >>> decoder = nn.BeamSearchDecoder(nn.GRUCell(4, 4), 0, 1, 3, nn.Embedding(4, 4))
        >>> tokens, state = nn.dynamic_decode(decoder, yuloh.zeros([2, 4]), max_step_num=0)
        >>> tokens.shape == [2, 1, 3]  # batch, time and beams
        True
    """

    class OutputWrapper(NamedTuple):
        """One step of a beam search, each as `[batch, beams]`."""

        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        """Where a beam search stands. Each tensor begins with `[batch, beams]`."""

        cell_states: Nest
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Layer,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Nest] | None = None,
        output_fn: Callable[[Nest], Tensor] | None = None,
    ) -> None:
        if beam_size < 1:
            raise ValueError(f"BeamSearchDecoder: beam_size must be positive, not {beam_size}")
        self.cell: Layer = cell
        self.start_token: int = start_token
        self.end_token: int = end_token
        self.beam_size: int = beam_size
        self.embedding_fn: Callable[[Tensor], Nest] | None = embedding_fn
        self.output_fn: Callable[[Nest], Tensor] | None = output_fn

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Repeat each row of `x` for each beam, as the cell's other inputs must be."""
        return _merged(_tiled(x, beam_size))

    @property
    def tracks_own_finished(self) -> bool:
        """True: each step reorders the beams."""
        return True

    def _embedded(self, tokens: Tensor) -> Nest:
        return tokens if self.embedding_fn is None else self.embedding_fn(tokens)

    def initialize(self, initial_cell_states: Nest) -> tuple[Nest, StateWrapper, Tensor]:
        """Return the start tokens' embeddings, the first state, and that none is finished."""
        first = leaves(initial_cell_states)[0]
        shape = [shape_of(first)[0], self.beam_size]
        tokens = full(shape, self.start_token, dtypes.int64, device=first.place)
        # All beams are alike at first, so only one may be continued.
        log_probs = WHERE(
            positions(tokens, 1) == 0, full(shape, 0.0, "float32", device=first.place), _UNLIKELY
        )
        states = map_structure(lambda x: _tiled(x, self.beam_size), initial_cell_states)
        finished = tokens != tokens
        return (
            self._embedded(tokens),
            self.StateWrapper(states, log_probs, finished, tokens * 0),
            finished,
        )

    def step(
        self,
        time: Tensor,  # noqa: ARG002
        inputs: Nest,
        states: StateWrapper,
        **kwargs: object,
    ) -> tuple[OutputWrapper, StateWrapper, Nest, Tensor]:
        """Continue each beam by every token, and keep the likeliest. A finished beam stays."""
        batch, beams = shape_of(states.finished)
        found = self.cell(*map_structure(_merged, (inputs, states.cell_states)), **kwargs)
        outputs, cell_states = map_structure(
            lambda x: reshaped(x, (batch, beams, *shape_of(x)[1:])), found
        )
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        words = check_axes("the logits", logits, "batch", "beams", "tokens")[2]
        ending = WHERE(positions(logits, 2) == self.end_token, 0.0, _UNLIKELY)
        steps = where_rows(states.finished, ending, log_softmax(widened(logits)))
        totals = steps + reshaped(states.log_probs, (batch, beams, 1))
        scores, best = topk(reshaped(totals, (batch, beams * words)), beams)
        parents, tokens = best // words, best % words
        cell_states, ended, lengths = map_structure(
            lambda x: GATHER(x, positions(parents, 0), parents, axis=0),
            (cell_states, states.finished, states.lengths),
        )
        finished = ended | (tokens == self.end_token)
        state = self.StateWrapper(
            cell_states, scores, finished, lengths + as_type(~ended, lengths.dtype)
        )
        return self.OutputWrapper(scores, tokens, parents), state, self._embedded(tokens), finished

    def finalize(
        self,
        outputs: OutputWrapper,
        final_states: StateWrapper,
        sequence_lengths: Tensor,  # noqa: ARG002
    ) -> tuple[Tensor, StateWrapper]:
        """Return the tokens of each surviving beam, as `[time, batch, beams]`, and the state."""
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def _decoded(
    decoder: Decoder, inits: Nest, last_step: int | None, impute: bool, kwargs: dict[str, object]
) -> tuple[Nest, Nest, Tensor]:
    inputs, states, finished = decoder.initialize(inits)
    lengths = full(shape_of(finished), 0, dtypes.int64, device=finished.place)

    def step(
        time: Tensor, finished: Tensor, lengths: Tensor, inputs: Nest, states: Nest
    ) -> tuple[Nest, list[Nest]]:
        outputs, after, inputs, ends = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            lengths = getattr(after, "lengths", lengths)
        else:
            lengths, ends = lengths + as_type(~finished, dtypes.int64), ends | finished
            if impute:
                after = map_structure(functools.partial(where_rows, finished), states, after)
        return outputs, [time + 1, ends, lengths, inputs, after]

    def goes_on(time: Tensor, finished: Tensor, *_: Nest) -> Tensor:
        return ~finished.all() if last_step is None else ~finished.all() & (time <= last_step)

    time = full([1], 0, dtypes.int64, device=finished.place)
    stacked, (_, _, lengths, _, states) = stepped(
        step, goes_on, time, finished, lengths, inputs, states
    )
    with contextlib.suppress(NotImplementedError):
        stacked, states = decoder.finalize(stacked, states, lengths)
    return stacked, states, lengths


@overload
def dynamic_decode(
    decoder: Decoder, inits: Nest = ..., max_step_num: int | None = ...,
    output_time_major: bool = ..., impute_finished: bool = ..., is_test: bool = ...,
    return_length: Literal[False] = ..., **kwargs: object,
) -> tuple[Nest, Nest]: ...  # fmt: skip
@overload
def dynamic_decode(
    decoder: Decoder, inits: Nest = ..., max_step_num: int | None = ...,
    output_time_major: bool = ..., impute_finished: bool = ..., is_test: bool = ..., *,
    return_length: Literal[True], **kwargs: object,
) -> tuple[Nest, Nest, Tensor]: ...  # fmt: skip
@overload
def dynamic_decode(
    decoder: Decoder, inits: Nest = ..., max_step_num: int | None = ...,
    output_time_major: bool = ..., impute_finished: bool = ..., is_test: bool = ...,
    return_length: bool = ..., **kwargs: object,
) -> tuple[Nest, ...]: ...  # fmt: skip
def dynamic_decode(
    decoder: Decoder,
    inits: Nest = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: object,
) -> tuple[Nest, ...]:
    """Step `decoder` until every sequence is finished, or through step `max_step_num`, from 0.

    Return its outputs, its last states and, if asked, the lengths. With `impute_finished` the
    states of finished sequences stay as they are. With `is_test` no gradients are recorded.
    """
    with grad_mode(modes.grad and not is_test):
        outputs, states, lengths = _decoded(decoder, inits, max_step_num, impute_finished, kwargs)
    if not output_time_major:
        outputs = map_structure(lambda x: swapped(x, 0, 1), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
