"""A closed graph as a function with gradients of every order, each a compiled graph as well.

The gradients come from the tape that was recorded while the graph was traced, so they respect
`detach`, `no_grad`, hooks and `PyLayer`s, none of which shows in the graph itself.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias, cast

from yuloh._array.protocol import ArrayType, array_type
from yuloh._engine.backward import ancestors, backpropagate
from yuloh._engine.basics import copy, filled
from yuloh._engine.execution import Executable
from yuloh._engine.graph import Graph, Value, replay
from yuloh._engine.modes import Attrs, Tensors, grad_mode, intercepting, modes, tracing
from yuloh._engine.op import Op
from yuloh._engine.tape import Call, Grads, Node
from yuloh._engine.tensor import fresh, wrap
from yuloh._engine.tracer import Tracer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Needs: TypeAlias = tuple[bool, ...]
_deriving: Final = threading.RLock()


def snapshot(value: Value, history: Node | None = None) -> Tensor:
    """Return `value` as a tensor that no later write can reach."""
    tensor = wrap(value, value.type)
    tensor._node = history
    return tensor


def source() -> Node:
    """Return a history where gradients end. Unlike a leaf's, its tensor may be written."""
    node = Node(())
    node.time = 0  # it may replace the history of a tensor that earlier calls used
    return node


def _new_input(tracer: Tracer, like: ArrayType) -> Tensor:
    return snapshot(tracer.value_of(tracer.input(like)), source() if like.dtype.inexact else None)


class Tape(NamedTuple):
    """The inputs and results of a graph, with the histories that lead from these to those."""

    tracer: Tracer
    inputs: Sequence[Tensor]
    results: Sequence[Tensor]

    def graph(self) -> Graph:
        """Return the graph, whose routine keeps this tape."""
        inputs, results = (list(map(self.tracer.value_of, side)) for side in self[1:])
        graph, others = self.tracer.extract(inputs, results, {})
        # Tables that a gradient's rule makes are all that may be left to read.
        tables = {value: storage.root() for storage, (value, _) in self.tracer.captured.items()}
        graph.routine = Routine(graph, self, [tables[value] for value in others])
        return graph


class Routine:
    """Runs a graph that writes nothing, and records the call."""

    def __init__(self, graph: Graph, tape: Tape | None, tables: Sequence[Tensor] = ()) -> None:
        self._graph, self._tape, self._tables = graph, tape, tuple(tables)
        self._executable = Executable(graph)
        self._weak = [index for index, value in enumerate(graph.inputs) if value.type.weak]
        self._replayed: Tape | None = None
        self._live: dict[Needs, Needs] = {}
        self._gradients: dict[tuple[Needs, Needs], Routine] = {}

    @staticmethod
    def of(graph: Graph) -> Routine:
        """Return the routine of `graph`."""
        if graph.routine is None:
            graph.routine = Routine(graph, None)
        return graph.routine

    def _tape_for(self, needs: Needs) -> Tape:
        """Return the traced tape if it covers `needs`, and else that of the graph's operations."""
        tape = self._tape
        if tape and all(x._node for x, need in zip(tape.inputs, needs, strict=True) if need):
            return tape
        if self._replayed is None:
            tracer = Tracer()
            inputs = [_new_input(tracer, value.type) for value in self._graph.inputs[: len(needs)]]
            with tracing(tracer), intercepting(), grad_mode(True):
                results, _ = replay(self._graph, (*inputs, *self._tables))
            self._replayed = Tape(tracer, inputs, results)
        return self._replayed

    def live(self, needs: Needs) -> Needs:
        """Return which results send a gradient to the inputs that `needs` marks."""
        if True not in needs:
            return (False,) * len(self._graph.outputs)
        with _deriving:
            if needs not in self._live:
                _, inputs, results = self._tape_for(needs)
                found = {x._node for x, need in zip(inputs, needs, strict=True) if need} - {None}
                for node in sorted(ancestors(results), key=lambda node: node.time):
                    if not found.isdisjoint(node.edges):
                        found.add(node)
                self._live[needs] = tuple(y._node in found for y in results)
            return self._live[needs]

    def gradient(self, needs: Needs, seeded: Needs) -> Routine:
        """Return the routine from the inputs and the `seeded` results' gradients to `needs`."""
        with _deriving:
            if (needs, seeded) not in self._gradients:
                tracer, inputs, results = self._tape_for(needs)
                outputs = [y for y, given in zip(results, seeded, strict=True) if given]
                wanted = [x for x, need in zip(inputs, needs, strict=True) if need]
                with tracing(tracer), intercepting():
                    seeds = [_new_input(tracer, y._type) for y in outputs]
                    found = backpropagate(
                        outputs, seeds, wanted, retain_graph=True, create_graph=True
                    )
                    grads = [
                        filled(x, 0) if g is None else g for x, g in zip(wanted, found, strict=True)
                    ]
                graph = Tape(tracer, [*inputs, *seeds], grads).graph()
                self._gradients[needs, seeded] = Routine.of(graph)
            return self._gradients[needs, seeded]

    def __call__(self, args: Sequence[Tensor], *, compiled: bool = True) -> Tensors:
        """Return the results. Shapes that will not come again are not worth being `compiled`."""
        given = [*args, *self._tables]
        for index in self._weak:  # a kernel gets bare arrays
            x = fresh(given[index])
            given[index] = wrap(x._data, array_type((), x.dtype, x.place, weak=True))
        if compiled:
            results = self._executable(tuple(given))
        else:
            with grad_mode(False):
                results = tuple(map(copy, replay(self._graph, tuple(given))[0]))
        edges = tuple([x._node for x in args])
        if modes.grad and True in (live := self.live(tuple([e is not None for e in edges]))):
            attrs = {"routine": self, "compiled": compiled}
            types = tuple([x._type for x in args]), tuple([y._type for y in results])
            Call(_CALL, tuple(args), attrs, edges, *types).attach(results, live)
        return results


class _RoutineCall(Op):
    saves_inputs = True
    fills_grads = False

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        return cast(Routine, attrs["routine"])(args, compiled=bool(attrs["compiled"]))

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        routine = cast(Routine, call.attrs["routine"])
        gradient = routine.gradient(tuple(needs), tuple([g is not None for g in grads]))
        args = (*call.saved_inputs(), *(g for g in grads if g is not None))
        found = iter(self.apply(args, {**call.attrs, "routine": gradient}))
        return [next(found) if need else None for need in needs]


_CALL: Final = _RoutineCall("subgraph")
