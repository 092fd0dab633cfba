"""Part of a trace as a function, which carries state from outside in and out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Final, cast

from yuloh._engine.backend import Types
from yuloh._engine.compound import flatten, unflatten
from yuloh._engine.execution import Executable
from yuloh._engine.grads import read_grad, set_grad_state
from yuloh._engine.graph import Value
from yuloh._engine.modes import Tensors, grad_mode, tracing
from yuloh._engine.storage import Storage, alias_of
from yuloh._engine.tensor import is_tensor, types_of
from yuloh._engine.tracer import Tracer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class _Captured:
    """State that a graph found through `users`, which may since have been bound to other memory."""

    def __init__(self, storage: Storage, users: Iterable[Tensor]) -> None:
        self._storage, self._users = storage, list(users)
        self._root = storage.root()

    def current(self) -> Tensor:
        for user in self._users:
            if (user._alias or alias_of(user)).storage is not self._storage:
                if len(self._users) == 1:
                    return user
                raise RuntimeError(
                    "tensors that shared memory when this graph was built no longer do"
                )
        return self._root


class _Gradient:
    """One of the dense tensors that the `.grad` of a tensor from outside consists of."""

    def __init__(self, tensor: Tensor, part: int) -> None:
        self._tensor, self._part = tensor, part

    def current(self) -> Tensor:
        grad = cast("Tensor", read_grad(self._tensor))  # `holds` saw no None
        return flatten([grad])[0][self._part]


class Traced:
    """Part of a trace as a function, together with the state that it reads and writes."""

    def __init__(
        self, tracer: Tracer, inputs: Sequence[Value], outputs: Sequence[Value],
        writes: dict[int, Value] | None = None, steady: Collection[int] = (),
    ) -> None:  # fmt: skip
        self._count = len(outputs)
        self._slots = list(tracer.grad_slots.values())
        self._new_grads = [slot.state for slot in self._slots]
        wholes = [slot for slot in self._slots if slot.tensor._type.kind == "custom"]
        with tracing(tracer), grad_mode(False):
            dense, self._grad_outlines = flatten(filter(is_tensor, self._new_grads))
        # What a gradient shares with its tensor stays the same object, which says that it does.
        self._shared = [x if any(slot.shares(x) for slot in wholes) else None for x in dense]
        grads = list(map(tracer.value_of, dense))
        changed = [pair for pair in tracer.captured.values() if pair[1].version]
        state = [value for value, _ in changed]
        writes = dict(writes or {})
        for index, (_, stand_in) in enumerate(changed, len(inputs)):
            writes[index] = cast(Value, stand_in.data)
        self.graph, others = tracer.extract([*inputs, *state], [*outputs, *grads], writes)
        sources: dict[Value, _Captured | _Gradient] = {
            value: _Captured(storage, tracer.users.get(storage, {}).values())
            for storage, (value, _) in tracer.captured.items()
        }
        for slot in self._slots:
            sources |= {value: _Gradient(slot.tensor, i) for i, value in slot.sources.items()}
        self.unfed: Final = [value for value in others if value not in sources]
        self._state = [sources[value] for value in (*state, *others) if value in sources]
        if not (writes or self._slots):  # it trains nothing, so its weights are likely to stay
            steady = [*steady, *range(len(inputs), len(self.graph.inputs))]
        self._executable = Executable(self.graph, steady)

    def holds(self) -> bool:
        """Return whether each `.grad` is None, cleared or present, as it was for the trace."""
        return all(slot.holds() for slot in self._slots)

    def explain(self, args: Tensors) -> str:
        """Return how the graph is compiled for `args` and for the state as it is now."""
        state = [source.current() for source in self._state]
        return self._executable.explain(types_of((*args, *state)))

    def repeat(self, args: Tensors, count: int, advances: Sequence[int]) -> bool:
        """Do `Executable.repeat`, unless the graph reads state."""
        return not (self._state or self._slots) and self._executable.repeat(args, count, advances)

    def __call__(
        self, args: Tensors, types: Types | None = None,
        instead: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensors:  # fmt: skip
        """Run the graph on `args` and on the state as it is now, or on what is given `instead`."""
        if not (self._state or self._slots):
            return self._executable(args, types)
        if not self.holds():
            raise RuntimeError("a .grad has been set or removed since this graph was traced")
        state = [source.current() for source in self._state]
        results = self._executable((*args, *(state if instead is None else map(instead, state))))
        parts = zip(results[self._count :], self._shared, strict=True)
        grads = iter(unflatten([y if x is None else x for y, x in parts], self._grad_outlines))
        for slot, new in zip(self._slots, self._new_grads, strict=True):
            set_grad_state(slot.tensor, next(grads) if is_tensor(new) else new, private=True)
        return results[: self._count]


def written_inputs(tracer: Tracer, args: Tensors) -> dict[int, Value]:
    """Return the new values of the traced `args` that have been written."""
    return {
        index: tracer.value_of(x)
        for index, x in enumerate(args)
        if x._alias is not None and x._alias.storage.version
    }


def trace(function: Callable[..., Sequence[Tensor]], types: Types) -> Traced:
    """Return `function` as a graph for arguments of these `types`, which may have open lengths."""
    tracer = Tracer()
    args = tuple(map(tracer.input, types))
    inputs = list(map(tracer.value_of, args))
    try:
        with tracing(tracer):
            outputs = list(map(tracer.value_of, function(*args)))
            return Traced(tracer, inputs, outputs, written_inputs(tracer, args))
    finally:
        tracer.restore()
