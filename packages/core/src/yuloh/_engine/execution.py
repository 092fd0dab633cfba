"""Running graphs: specialise to the arguments, compile, and carry state in and out."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Final, cast

from yuloh._array.dims import is_open
from yuloh._array.protocol import Array
from yuloh._engine.backend import Plan, PlanCache, Prologue, Types, backend_of
from yuloh._engine.basics import copy
from yuloh._engine.compound import flatten, unflatten
from yuloh._engine.grads import read_grad, set_grad_state
from yuloh._engine.graph import Graph, Value, replay
from yuloh._engine.modes import Tensors, grad_mode, intercepting, modes, tracing
from yuloh._engine.mutation import write
from yuloh._engine.op import Primitive, common_place
from yuloh._engine.spans import span
from yuloh._engine.storage import Storage, alias_of
from yuloh._engine.tensor import is_tensor, types_of, wrap
from yuloh._engine.tracer import Tracer
from yuloh._engine.transfers import stays_on

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes many objects that stay. Searching them for cycles takes a third of it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _prepared(prologue: Prologue, args: Tensors, arrays: Sequence[Array]) -> Sequence[Array]:
    """Return the results of `prologue`. The first weight keeps them, so they go when it does."""
    aliases = [args[index]._alias or alias_of(args[index]) for index in prologue.reads]
    if any(alias.storage.pinned for alias in aliases):  # others write there without telling
        return prologue.run(*arrays)
    stamp = prologue.key, [(alias.storage.epoch, alias.layout) for alias in aliases]
    keeper = aliases[0].storage
    kept = keeper.prepared
    if kept is None or kept[0] != stamp:
        kept = keeper.prepared = None  # makes room for the new ones
        kept = keeper.prepared = stamp, prologue.run(*arrays)
    return kept[1]


def _arrays(plan: Plan, args: Tensors) -> list[Array]:
    arrays = [x._data for x in args]
    if plan.prologue is not None:
        arrays += _prepared(plan.prologue, args, arrays)
    return arrays


class Executable:
    """A graph as a function that records nothing on the tape. Results never share memory.

    What depends only on the inputs at the positions in `steady` is kept until one of them changes.
    """

    def __init__(self, graph: Graph, steady: Collection[int] = ()) -> None:
        self.graph: Final = graph
        self._steady: Final = [index for index in steady if index not in graph.writes]
        self._plans: Final[PlanCache[Plan | None]] = PlanCache()

    def _is_specialised(self, types: Types) -> bool:
        """Return whether the graph is as the compiler wants it already."""
        graph = self.graph
        return all(
            (value.type.spec, value.type.place, value.type.weak) == (t.spec, t.place, t.weak)
            for value, t in zip(graph.inputs, types, strict=True)
        ) and all(
            isinstance(node.op, Primitive) and y.tracer.inlines and not any(map(is_open, y.shape))
            for node in graph.nodes
            for y in node.outputs
        )

    def _specialised(self, types: Types) -> tuple[Graph, list[Tensor]] | None:
        """Return the graph in primitives of known shapes, and the tables that it also takes."""
        try:
            place = common_place(types, {})
        except ValueError:  # no one backend can compile work on several devices
            return None
        if any(t.kind != "dense" for t in types) or not backend_of(place).compiles(worthwhile=True):
            return None
        if self._is_specialised(types):
            return (self.graph, []) if stays_on(self.graph, place) else None
        tracer = Tracer(inlines=True)
        args = tuple(map(tracer.input, types))
        with tracing(tracer), intercepting(), grad_mode(False):
            outputs, writes = replay(self.graph, args)
            if tracer.has_open_shapes():  # lengths that depend on values
                return None
            written = {index: tracer.value_of(new) for index, new in writes.items()}
            inputs, results = list(map(tracer.value_of, args)), list(map(tracer.value_of, outputs))
        graph, others = tracer.extract(inputs, results, written)
        if not stays_on(graph, place):
            return None
        # Tables that the body of a composite makes are constants of the compiled graph.
        by_value = {value: storage.root() for storage, (value, _) in tracer.captured.items()}
        return graph, [by_value[value] for value in others]

    def _compile(self, types: Types) -> Plan | None:
        found = self._specialised(types)
        if found is None:
            return None
        graph, tables = found
        backend = backend_of(common_place(types, {}))
        plan = backend.compile(graph, (*types, *types_of(tuple(tables))), self._steady)
        if not tables:
            return plan
        count, data = len(types), [table._data for table in tables]
        outer = Plan(lambda *given: plan.run(*given[:count], *data, *given[count:]), plan.results)
        if (prologue := plan.prologue) is not None:
            outer.prologue = prologue._replace(run=lambda *given: prologue.run(*given, *data))
        return outer

    def _plan(self, types: Types) -> Plan | None:
        try:
            return self._plans[types]
        except KeyError:
            pass
        with collector_paused():
            return self._plans.keep(types, self._compile(types))

    def explain(self, types: Types) -> str:
        """Return the graph after each of the compiler's passes, and its kernels' source."""
        text = f"# The graph\n{self.graph}\n\n"
        found = self._specialised(types)
        if found is None:
            return f"{text}# It is not compiled: its operations run one by one."
        graph, tables = found
        backend = backend_of(common_place(types, {}))
        rest = backend.explain(graph, (*types, *types_of(tuple(tables))), self._steady)
        if graph is not self.graph:
            text += f"# After inlining, and dropping dead and repeated operations\n{graph}\n\n"
        return text + rest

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
        plan = None if modes.tracer is not None else self._plans.get(types) or self._plan(types)
        writes = self.graph.writes
        if plan is None or plan.results is None or (writes and not self._writes_in_place(args)):
            return self._interpret(args)
        arrays = plan.run(*_arrays(plan, args))
        if writes:
            self._note_writes(args)
        return tuple(map(wrap, arrays, plan.results))

    def repeat(self, args: Tensors, count: int, advances: Sequence[int]) -> bool:
        """Do the `repeat` of a `Plan`, and return whether that was possible."""
        plan = self._plan(types_of(args))
        if plan is None or plan.repeat is None or not self._writes_in_place(args):
            return False
        plan.repeat(_arrays(plan, args), count, advances)
        self._note_writes(args)
        return True

    def _note_writes(self, args: Tensors) -> None:
        for index in self.graph.writes:
            alias = args[index]._alias or alias_of(args[index])
            alias.storage.mark_written()
            if alias.base is None:  # its own memory was written, so it need not be taken again
                alias.seen = alias.storage.epoch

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
