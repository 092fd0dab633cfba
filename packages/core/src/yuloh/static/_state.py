"""The state of a program by name: its optimizers' slots, and copying values into it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import cast

from yuloh._array.protocol import HostArray
from yuloh._engine.mutation import write
from yuloh._engine.programs import ProgramTracer
from yuloh._ops.creation import to_tensor
from yuloh._tensor import Tensor
from yuloh.optimizer import Optimizer
from yuloh.optimizer._state import State
from yuloh.static._scopes import Scope, at_once


def optimizers_of(tracer: ProgramTracer) -> list[Optimizer]:
    """Return the optimizers that step in a program."""
    return cast("list[Optimizer]", list(tracer.optimizers.values()))


def optimizer_state(tracer: ProgramTracer) -> dict[str, Tensor]:
    """Return the slots and the master weights of a program's optimizers, under Paddle's names."""
    found: dict[str, Tensor] = {}
    for optimizer in optimizers_of(tracer):
        for stem, (param, _) in optimizer._named().items():
            state = optimizer._states.get(id(param))
            if state is None:
                continue
            slots = {slot.name: x for slot, x in zip(state.slots, state.tensors, strict=True)}
            if state.master is not None:
                stem = f"{stem}_fp32_master_0"
                found[stem], state.master.name = state.master, stem
            for name, tensor in slots.items():
                count = 0
                while f"{stem}_{name}_{count}" in found:  # two optimizers train one parameter
                    count += 1
                tensor.name = f"{stem}_{name}_{count}"
                found[tensor.name] = tensor
    return found


def assign_state(
    state: Mapping[str, Tensor], values: Mapping[str, Tensor | HostArray], scope: Scope
) -> None:
    """Copy `values` into the `state` of the same names, or raise and change nothing."""
    if not isinstance(values, Mapping):
        raise TypeError(f"the state must be a dict, not {type(values).__name__}")
    with at_once():
        news = {k: to_tensor(x, place=state[k].place) for k, x in values.items() if k in state}
        for name, new in news.items():
            if new._type.spec != state[name]._type.spec:
                raise ValueError(f"{name!r} is {state[name]._type}, but its value is {new._type}")
        if unknown := [name for name in values if name not in state]:
            warnings.warn(f"the program has no state called {unknown}", stacklevel=3)
        for name, new in news.items():
            write(scope.holder(state[name]), new)


def start_afresh(tracers: Sequence[ProgramTracer], scope: Scope) -> None:
    """Give the state of some programs first values again: its own, and then its optimizers'."""
    starts = {key: pair for tracer in tracers for key, pair in tracer.starts.items()}
    with at_once():
        for tensor, start in starts.values():
            start(scope.holder(tensor) if tensor.persistable else tensor)
        for optimizer in (each for tracer in tracers for each in optimizers_of(tracer)):
            for state in optimizer._states.values():
                param, mastered = scope.holder(state.param), state.master is not None
                new = State(param, state.slots, mastered, None, optimizer._slot_layout)
                first = new.saved(spread=False)
                for name, tensor in state.saved(spread=False).items():
                    write(scope.holder(tensor), first[name])
