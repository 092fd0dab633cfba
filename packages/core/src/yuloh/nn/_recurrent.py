"""Layers that run recurrent cells along whole sequences."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Final, Literal, TypeAlias, cast, get_args

from yuloh._array import dtypes
from yuloh._array.dims import differ, is_open
from yuloh._engine.basics import as_type
from yuloh._engine.errors import check_choice
from yuloh._engine.public import public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import reshaped
from yuloh._nests import Nest, leaves, map_structure
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import POSITIONS, full
from yuloh._ops.lookup import GATHER, in_range
from yuloh._ops.nn.dropouts import dropout
from yuloh._ops.nn.formulas import check_axes, column, within
from yuloh._ops.nn.loops import frames
from yuloh._ops.nn.recurrence import GATES, Mode, cell_sweep
from yuloh._ops.repeating import flip
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import concat, stack
from yuloh._tensor import Tensor
from yuloh.nn._cells import (
    Activation,
    GatedCell,
    GRUCell,
    LSTMCell,
    RNNCellBase,
    SimpleRNNCell,
    simple_mode,
)
from yuloh.nn._containers import LayerList
from yuloh.nn._conventions import blamed, settings
from yuloh.nn._layer import Layer
from yuloh.nn._param_attr import ParamAttrLike
from yuloh.nn._stepping import stepped

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "SimpleRNN"]

Direction: TypeAlias = Literal["forward", "bidirect", "bidirectional"]
_BUILT_IN: Final = (SimpleRNNCell.forward, LSTMCell.forward, GRUCell.forward)


def _time_first(x: Tensor, time_major: bool) -> Tensor:
    """Return `x` with time on the first axis, or undo that."""
    if x.ndim < 2:
        check_axes("inputs", x, "batch", "time", "...")
    return x if time_major else swapped(x, 0, 1)


def _live(sequence_length: Tensor | None, x: Tensor) -> Tensor | None:
    """Return `[time, batch, 1]`: whether each step of `x`, which is time first, is no padding."""
    if sequence_length is None:
        return None
    if not is_tensor(sequence_length):
        raise TypeError(f"sequence_length must be a Tensor, not {type(sequence_length).__name__}")
    time, batch = shape_of(x)[:2]
    lengths = column("sequence_length", sequence_length, batch)
    # A longer length is allowed: programs truncate their sequences and keep the lengths.
    lengths = within(as_type(lengths, dtypes.int64), 0, math.inf, "sequence_length")
    return reshaped(POSITIONS(length=time, place=x.place), (time, 1, 1)) < lengths


def where_rows(rows: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Return `chosen` in the `rows` that are true and `other` in the rest."""
    shape = (*shape_of(rows), *(1,) * chosen.ndim)[: chosen.ndim]
    return WHERE(reshaped(rows, shape), chosen, other)


def _swept(
    cell: GatedCell, x: Tensor, states: Nest, live: Tensor | None, reverse: bool
) -> tuple[Tensor, Nest]:
    check_axes("inputs", x, "batch", "time", "features")
    first = cell._states(x, states, batch_axis=1)
    outputs, last = cell_sweep(cell._mode, x, first, cell._weights(), live, reverse)
    return outputs, last if len(last) > 1 else last[0]


def _swept_by(
    layer: Layer, x: Tensor, live: Tensor | None, way: int, states: Nest
) -> tuple[Tensor, Nest]:
    return _swept(cast(GatedCell, list(layer.children())[way]), x, states, live, bool(way))


def _frame(time: Tensor, x: Tensor) -> Tensor:
    return GATHER(x, time, axis=0)


def _is_plain(cell: Layer) -> bool:
    """Return whether calling `cell` would do nothing but the arithmetic of a built-in one."""
    hooked = cell._forward_pre_hooks or cell._forward_post_hooks or "forward" in vars(cell)
    return type(cell).forward in _BUILT_IN and not hooked


@public
def rnn(
    cell: Layer,
    inputs: Nest,
    initial_states: Nest = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: object,
) -> tuple[Nest, Nest]:
    """Call `cell` on each step of `inputs`, and return its stacked outputs and last states.

    Past `sequence_length` the states stay as they are, and the outputs mean nothing.
    """
    reorder = functools.partial(_time_first, time_major=time_major)
    inputs = map_structure(reorder, inputs)
    first = leaves(inputs)[0]
    if isinstance(cell, GatedCell) and _is_plain(cell) and sequence_length is None and not kwargs:
        outputs, states = _swept(cell, inputs, initial_states, None, bool(is_reverse))
        return reorder(outputs), states
    live, states, order = _live(sequence_length, first), initial_states, -1 if is_reverse else 1
    if shape_of(first)[0] == 0:
        raise ValueError("the sequence has no time steps")
    if states is None:
        states = cast(RNNCellBase, cell).get_initial_states(first, batch_dim_idx=1)

    def advanced(step: Nest, rows: Tensor | None, states: Nest) -> tuple[Nest, Nest]:
        output, after = cell(step, states, **kwargs)
        if rows is not None:
            after = map_structure(functools.partial(where_rows, rows), after, states)
        return output, after

    if is_open(length := shape_of(first)[0]):

        def in_graph(done: Tensor, states: Nest) -> tuple[Nest, list[Nest]]:
            time = -done + (length - 1) if is_reverse else done
            now = functools.partial(_frame, in_range(time, length, "the time step"))
            rows = None if live is None else now(live)
            output, after = advanced(map_structure(now, inputs), rows, states)
            return output, [done + 1, after]

        start = full([], 0, dtypes.int64, device=first.place)
        outputs, (_, states) = stepped(in_graph, lambda done, _: done < length, start, states)
        return map_structure(lambda y: reorder(flip(y, 0) if is_reverse else y), outputs), states
    steps = map_structure(lambda x: iter(frames(x)[::order]), inputs)
    found = []
    for time in range(length)[::order]:
        rows = None if live is None else live[time]
        output, states = advanced(map_structure(next, steps), rows, states)
        found.append(output)
    axis = 0 if time_major else 1
    return map_structure(lambda *parts: stack(parts[::order], axis), *found), states


def _both_ways(run: Callable[[int, Nest], tuple[Nest, Nest]], states: Nest) -> tuple[Nest, Nest]:
    if states is not None and not (isinstance(states, Sequence) and len(states) == 2):
        raise ValueError(
            "the initial states must be a pair: those of the forward and backward cell"
        )
    (ahead, last), (behind, first) = (run(*pair) for pair in enumerate(states or (None, None)))
    return map_structure(lambda *parts: concat(parts, -1), ahead, behind), (last, first)


@public
def birnn(
    cell_fw: Layer,
    cell_bw: Layer,
    inputs: Nest,
    initial_states: Nest = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    **kwargs: object,
) -> tuple[Nest, Nest]:
    """Do `rnn` in both directions. Return the joined outputs, and the pair of last states."""

    def run(way: int, states: Nest) -> tuple[Nest, Nest]:
        cell = (cell_fw, cell_bw)[way]
        return rnn(cell, inputs, states, sequence_length, time_major, bool(way), **kwargs)

    return _both_ways(run, initial_states)


class RNN(Layer):
    """Run `cell` along `[batch, time, ...]`. Return its stacked outputs and its last states.

    Past `sequence_length` the states stay as they are, and the outputs mean nothing.
    """

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell: Layer = cell
        self.is_reverse: bool = is_reverse
        self.time_major: bool = time_major

    def forward(
        self,
        inputs: Nest,
        initial_states: Nest = None,
        sequence_length: Tensor | None = None,
        **kwargs: object,
    ) -> tuple[Nest, Nest]:
        return rnn(
            self.cell,
            inputs,
            initial_states,
            sequence_length,
            self.time_major,
            self.is_reverse,
            **kwargs,
        )


class BiRNN(Layer):
    """Run one cell forwards and one backwards. Return their joined outputs and both last states."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        sizes = [getattr(cell, "input_size", None) for cell in (cell_fw, cell_bw)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"BiRNN: the cells take inputs of sizes {sizes[0]} and {sizes[1]}")
        self.cell_fw: Layer = cell_fw
        self.cell_bw: Layer = cell_bw
        self.time_major: bool = time_major

    def forward(
        self,
        inputs: Nest,
        initial_states: Nest = None,
        sequence_length: Tensor | None = None,
        **kwargs: object,
    ) -> tuple[Nest, Nest]:
        return birnn(
            self.cell_fw,
            self.cell_bw,
            inputs,
            initial_states,
            sequence_length,
            self.time_major,
            **kwargs,
        )


def split_states(
    states: Nest, bidirectional: bool = False, state_components: int = 1
) -> list[Nest]:
    """Turn states of `[layers * directions, batch, size]` into a list with each layer's own."""
    if state_components == 1:
        cells: list[Nest] = list(frames(states))
    elif isinstance(states, Sequence) and len(states) == state_components:
        cells = list(zip(*map(frames, states), strict=True))
    else:
        raise ValueError(f"the states must be a tuple of {state_components} tensors")
    return list(zip(cells[::2], cells[1::2], strict=True)) if bidirectional else cells


def concat_states(states: Nest, bidirectional: bool = False, state_components: int = 1) -> Nest:
    """Undo `split_states`."""
    parts = leaves(states)
    if len(parts) % (state_components * (2 if bidirectional else 1)):
        raise ValueError(f"{len(parts)} tensors are not the states of a whole number of layers")
    joined = tuple(stack(parts[index::state_components]) for index in range(state_components))
    return joined[0] if state_components == 1 else joined


class RNNBase(LayerList):
    """Layers of built-in cells, with dropout between them.

    Inputs are `[batch, time, input_size]` unless `time_major`, and each state is
    `[layers * directions, batch, size]`. Outputs are 0 past `sequence_length`. Each weight is
    listed twice in the state dict: under its cell, and under a flat name like `weight_ih_l0`.
    """

    def __init__(
        self,
        mode: Mode,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        check_choice(f"{name}: mode", mode, GATES)
        check_choice(f"{name}: direction", direction, get_args(Direction))
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                f"{name}: num_layers must be positive and dropout in [0, 1], not {num_layers} and "
                f"{dropout}"
            )
        if proj_size and mode != "LSTM":
            raise ValueError(f"{name}: only an LSTM has a proj_size")
        self.mode: Mode = mode
        self.input_size: int = input_size
        self.hidden_size: int = hidden_size
        self.proj_size: int = proj_size
        self.num_layers: int = num_layers
        self.num_directions: int = 1 if direction == "forward" else 2
        self.state_components: int = 2 if mode == "LSTM" else 1
        self.time_major: bool = time_major
        self.dropout: float = dropout
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr

        def cell(size: int) -> GatedCell:
            if mode == "LSTM":
                return LSTMCell(size, hidden_size, *attrs, proj_size)
            if mode == "GRU":
                return GRUCell(size, hidden_size, *attrs)
            return SimpleRNNCell(
                size, hidden_size, "tanh" if mode == "RNN_TANH" else "relu", *attrs
            )

        for depth in range(num_layers):
            size = self.num_directions * (proj_size or hidden_size) if depth else input_size
            cells = [cell(size) for _ in range(self.num_directions)]
            one_way = direction == "forward"
            self.append(
                RNN(cells[0], False, time_major)
                if one_way
                else BiRNN(cells[0], cells[1], time_major)
            )
        self.flatten_parameters()

    def flatten_parameters(self) -> None:
        """List the weights that the cells now have under their flat names."""
        for depth, layer in enumerate(self):
            for cell, suffix in zip(layer.children(), ("", "_reverse"), strict=False):
                for key in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
                    setattr(self, f"{key}_l{depth}{suffix}", getattr(cell, key))

    def _first_states(self, states: Nest) -> list[Nest]:
        if states is None:
            return [None] * self.num_layers
        for state in leaves(states):
            count = check_axes("a state", state, "layers * directions", "batch", "size")[0]
            if differ(count, self.num_layers * self.num_directions):
                raise ValueError(
                    f"the states are for {count} cells, but there are {self.num_layers} layers in "
                    f"{self.num_directions} directions"
                )
        return split_states(states, self.num_directions == 2, self.state_components)

    @blamed
    def forward(
        self, inputs: Tensor, initial_states: Nest = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Nest]:
        check_axes("inputs", inputs, "batch", "time", "features")
        x, last_states = _time_first(inputs, self.time_major), []
        live = _live(sequence_length, x)
        for depth, states in enumerate(self._first_states(initial_states)):
            x = dropout(x, self.dropout, training=self.training) if depth and self.dropout else x
            run = functools.partial(_swept_by, self[depth], x, live)
            x, last = run(0, states) if self.num_directions == 1 else _both_ways(run, states)
            last_states.append(last)
        joined = concat_states(last_states, self.num_directions == 2, self.state_components)
        return _time_first(x, self.time_major), joined

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "time_major": False, "dropout": 0}
        unusual = {key: value for key in usual if (value := getattr(self, key)) != usual[key]}
        return settings(self.input_size, self.hidden_size, **unusual)


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`s; see `nn.layer.rnn.RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: Activation = "tanh",
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            simple_mode(activation), input_size, hidden_size, num_layers, direction, time_major,
            dropout, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip
        self.activation: Activation = activation
        self._name = name

    def forward(
        self,
        inputs: Tensor,
        initial_states: Tensor | None = None,
        sequence_length: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        return super().forward(inputs, initial_states, sequence_length)


class LSTM(RNNBase):
    """Layers of `LSTMCell`s, whose states are the pair `(h, c)`; see `nn.layer.rnn.RNNBase`.

    Examples:
        >>> outputs, (h, c) = yuloh.nn.LSTM(3, 5, direction="bidirect")(yuloh.ones([4, 7, 3]))
        >>> outputs.shape == [4, 7, 10] and h.shape == [2, 4, 5]
        True
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            "LSTM", input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, proj_size,
        )  # fmt: skip
        self._name = name

    def forward(
        self,
        inputs: Tensor,
        initial_states: Sequence[Tensor] | None = None,
        sequence_length: Tensor | None = None,
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        return super().forward(inputs, initial_states, sequence_length)


class GRU(RNNBase):
    """Layers of `GRUCell`s; see `nn.layer.rnn.RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            "GRU", input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip
        self._name = name

    def forward(
        self,
        inputs: Tensor,
        initial_states: Tensor | None = None,
        sequence_length: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        return super().forward(inputs, initial_states, sequence_length)
