"""Running graphs: specialise to the arguments, compile, and do their writes."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Final

from yuloh._array.dims import is_open
from yuloh._array.protocol import Array
from yuloh._engine.backend import Plan, PlanCache, Prologue, Types, backend_of
from yuloh._engine.basics import copy
from yuloh._engine.derived import derived, is_derived
from yuloh._engine.graph import Graph, Value, replay
from yuloh._engine.modes import Attrs, Tensors, grad_mode, intercepting, modes, tracing
from yuloh._engine.mutation import write
from yuloh._engine.op import Op, Primitive, common_place
from yuloh._engine.spans import span
from yuloh._engine.stages import Kind, Stage, stages_of, varies
from yuloh._engine.storage import alias_of
from yuloh._engine.tensor import types_of, wrap
from yuloh._engine.tracer import Tracer
from yuloh._engine.transfers import stays_on

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


_STAGE_NOTES: Final = {
    Kind.FIXED: "it is compiled",
    Kind.SINGLE: "its operations run one by one",
    Kind.VARYING: "it is compiled for shapes that come back",
}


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
    One that is `patient` compiles only for shapes that come a second time.
    """

    def __init__(
        self, graph: Graph, steady: Collection[int] = (), *, patient: bool = False
    ) -> None:
        self.graph: Final = graph
        self._seen: Final = PlanCache[None]() if patient else None
        self._steady: Final = [index for index in steady if index not in graph.writes]
        self._plans: Final[PlanCache[Plan | _Staged | None]] = PlanCache()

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
        """Return the graph in primitives, for these shapes, and the tables that it also takes."""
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
            written = {index: tracer.value_of(new) for index, new in writes.items()}
            inputs, results = list(map(tracer.value_of, args)), list(map(tracer.value_of, outputs))
        graph, others = tracer.extract(inputs, results, written)
        if not stays_on(graph, place):
            return None
        # Tables that the body of a composite makes are constants of the compiled graph.
        by_value = {value: storage.root() for storage, (value, _) in tracer.captured.items()}
        return graph, [by_value[value] for value in others]

    def _compile(self, types: Types) -> Plan | _Staged | None:
        found = self._specialised(types)
        if found is None:
            return None
        graph, tables = found
        if stages := stages_of(graph):
            return _Staged(graph, stages, tables, self._steady)
        backend = backend_of(common_place(types, {}))
        plan = backend.compile(graph, (*types, *types_of(tuple(tables))), self._steady)
        if not tables:
            return plan
        count, data = len(types), [table._data for table in tables]
        outer = Plan(lambda *given: plan.run(*given[:count], *data, *given[count:]), plan.results)
        if (prologue := plan.prologue) is not None:
            outer.prologue = prologue._replace(run=lambda *given: prologue.run(*given, *data))
        return outer

    def _plan(self, types: Types) -> Plan | _Staged | None:
        with contextlib.suppress(KeyError):
            return self._plans[types]
        if self._seen is not None and types not in self._seen:
            return self._seen.keep(types, None)
        with collector_paused():
            return self._plans.keep(types, self._compile(types))

    def explain(self, types: Types) -> str:
        """Return the graph after each of the compiler's passes, and its kernels' source."""
        text = f"# The graph\n{self.graph}\n\n"
        found = self._specialised(types)
        if found is None:
            return f"{text}# It is not compiled: its operations run one by one."
        graph, tables = found
        if stages := stages_of(graph):
            return text + "\n\n".join(
                f"# Stage {number}: {_STAGE_NOTES[kind]}\n{part}"
                for number, (kind, part) in enumerate(stages, 1)
            )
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
        if isinstance(plan, _Staged):
            return plan(args)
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
        if not isinstance(plan, Plan) or plan.repeat is None or not self._writes_in_place(args):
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


def _apply_singly(op: Op, args: Tensors, attrs: Attrs) -> Tensors:
    if isinstance(op, Primitive) and is_derived(op):
        return derived(op, *args, **attrs)
    return op.apply(args, attrs)


class _Staged:
    """Runs the stages of a graph, each as an `Executable` unless it cannot be compiled."""

    def __init__(
        self,
        whole: Graph,
        stages: Sequence[Stage],
        tables: Sequence[Tensor],
        steady: Collection[int],
    ) -> None:
        self._whole, self._tables = whole, tables
        weights = {whole.inputs[index] for index in steady}
        last_reader = {x: graph for _, graph in stages for x in graph.inputs}
        last_reader |= dict.fromkeys(whole.outputs, whole)
        self._steps: list[tuple[Graph, Executable | None, list[Value]]] = []
        for kind, graph in stages:
            own = [index for index, x in enumerate(graph.inputs) if x in weights]
            run = (
                None
                if kind is Kind.SINGLE
                else Executable(graph, own, patient=kind is Kind.VARYING)
            )
            self._steps.append((graph, run, [x for x in graph.inputs if last_reader[x] is graph]))

    def __call__(self, args: Tensors) -> Tensors:
        known = dict(zip(self._whole.inputs, (*args, *self._tables), strict=True))
        with grad_mode(False):
            for graph, run, spent in self._steps:
                given = tuple([known[x] for x in graph.inputs])
                results = replay(graph, given, _apply_singly)[0] if run is None else run(given)
                for x in spent:
                    del known[x]
                known.update(zip(graph.outputs, results, strict=True))
            fixed = iter(results)
            return tuple(copy(known[y]) if varies(y) else next(fixed) for y in self._whole.outputs)
