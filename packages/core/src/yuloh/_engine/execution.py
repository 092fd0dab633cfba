"""Running graphs: specialise to the arguments, compile, and carry state in and out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Final, cast

from yuloh._engine.backend import Plan, PlanCache, Types, backend_of
from yuloh._engine.basics import copy
from yuloh._engine.compound import flatten, unflatten
from yuloh._engine.grads import read_grad, set_grad_state
from yuloh._engine.graph import Graph, Value, replay
from yuloh._engine.modes import Tensors, grad_mode, intercepting, modes, tracing
from yuloh._engine.mutation import write
from yuloh._engine.op import common_place
from yuloh._engine.spans import span
from yuloh._engine.storage import Storage, alias_of
from yuloh._engine.tensor import is_tensor, types_of, wrap
from yuloh._engine.tracer import Tracer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class Executable:
    """A graph as a function that records nothing on the tape. Results never share memory."""

    def __init__(self, graph: Graph) -> None:
        self.graph: Final = graph
        self._plans: Final[PlanCache[Plan | None]] = PlanCache()

    def _compile(self, types: Types) -> Plan | None:
        backend = backend_of(common_place(types, {}))
        if any(t.kind != "dense" for t in types) or not backend.compiles(worthwhile=True):
            return None
        tracer = Tracer(inlines=True)
        args = tuple(map(tracer.input, types))
        with tracing(tracer), intercepting(), grad_mode(False):
            outputs, writes = replay(self.graph, args)
            if tracer.has_open_shapes():  # lengths that depend on values
                return None
            written = {index: tracer.value_of(new) for index, new in writes.items()}
            inputs, results = list(map(tracer.value_of, args)), list(map(tracer.value_of, outputs))
        graph, others = tracer.extract(inputs, results, written)
        # Tables that the body of a composite makes are constants of the compiled graph.
        by_value = {value: storage.root() for storage, (value, _) in tracer.captured.items()}
        tables = [by_value[value] for value in others]
        plan = backend.compile(graph, (*types, *(table._type for table in tables)))
        if not tables:
            return plan
        return Plan(lambda *arrays: plan.run(*arrays, *(t._data for t in tables)), plan.results)

    def _writes_in_place(self, args: Tensors) -> bool:
        """Return whether kernels may write straight into the arguments that the graph changes."""
        storages = [x._alias.storage for x in args if x._alias is not None]
        shared = len(set(storages)) < len(storages)
        for index in self.graph.writes:
            alias = args[index]._alias
            if alias is None:
                if any(x is args[index] for x in args[:index] + args[index + 1 :]):
                    return False
            elif not alias.direct or (shared and storages.count(alias.storage) > 1):
                return False
        return True

    def __call__(self, args: Tensors, types: Types | None = None) -> Tensors:
        """Run the graph, and do its writes. A caller that has the fresh `types` may pass them."""
        if modes.interceptors and modes.tracer is None:
            with intercepting(), span("compiled_graph", "Operator"):
                return self(args, types)
        if types is None:
            types = types_of(args)
        plan = None
        if modes.tracer is None:
            plan = self._plans.get(types)
            if plan is None and types not in self._plans:
                plan = self._plans.keep(types, self._compile(types))
        writes = self.graph.writes
        if plan is None or plan.results is None or (writes and not self._writes_in_place(args)):
            return self._interpret(args)
        arrays = plan.run(*[x._data for x in args])
        for index in writes:
            alias = args[index]._alias or alias_of(args[index])
            alias.storage.mark_written()
            if alias.base is None:  # its own memory was written, so it need not be taken again
                alias.seen = alias.storage.epoch
        return tuple(map(wrap, arrays, plan.results))

    def _interpret(self, args: Tensors) -> Tensors:
        with grad_mode(False), intercepting():
            outputs, writes = replay(self.graph, args)
            outputs = tuple(map(copy, outputs))
            for index, new in [(index, copy(new)) for index, new in writes.items()]:
                write(args[index], new)
        return outputs


class _Captured:
    """State that a graph found through `users`, which may since have been bound to other memory."""

    def __init__(self, storage: Storage, users: Iterable[Tensor]) -> None:
        self._storage, self._users = storage, list(users)

    def current(self) -> Tensor:
        if all(alias_of(user).storage is self._storage for user in self._users):
            return self._storage.root()
        if len(self._users) > 1:
            raise RuntimeError("tensors that shared memory when this graph was built no longer do")
        return self._users[0]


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
        writes: dict[int, Value] | None = None,
    ) -> None:  # fmt: skip
        self._count = len(outputs)
        self._slots = list(tracer.grad_slots.values())
        self._new_grads = [slot.state for slot in self._slots]
        with tracing(tracer), grad_mode(False):
            dense, self._grad_outlines = flatten(filter(is_tensor, self._new_grads))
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
            sources |= {value: _Gradient(slot.tensor, i) for i, value in enumerate(slot.sources)}
        self.unfed: Final = [value for value in others if value not in sources]
        self._state = [sources[value] for value in (*state, *others) if value in sources]
        self._executable = Executable(self.graph)

    def holds(self) -> bool:
        """Return whether each `.grad` is None, cleared or present, as it was for the trace."""
        return all(slot.holds() for slot in self._slots)

    def __call__(self, args: Tensors, types: Types | None = None) -> Tensors:
        """Run the graph on `args` and on the state as it is now."""
        if not (self._state or self._slots):
            return self._executable(args, types)
        if not self.holds():
            raise RuntimeError("a .grad has been set or removed since this graph was traced")
        results = self._executable((*args, *[source.current() for source in self._state]))
        grads = iter(unflatten(results[self._count :], self._grad_outlines))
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
