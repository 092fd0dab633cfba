"""The gradients of a traced call, as graphs that are cut from its symbolic tape.

The tape is kept, so a gradient of any order is one more piece of the same trace.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Final, NoReturn, TypeAlias, cast

from yuloh._array.protocol import ArrayType, array_type
from yuloh._engine.backend import Types
from yuloh._engine.backward import ancestors, backpropagate
from yuloh._engine.compound import flatten, unflatten
from yuloh._engine.execution import Executable
from yuloh._engine.graph import Value, needed
from yuloh._engine.modes import Attrs, Tensors, intercepting, modes, tracing
from yuloh._engine.op import Op
from yuloh._engine.storage import Storage, alias_of, tick
from yuloh._engine.tape import Call, Edges, Grads, Leaf, Node, changed_since
from yuloh._engine.tensor import fresh
from yuloh._engine.tracer import Tracer
from yuloh.jit._tracing.refusal import Refusal

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Flags: TypeAlias = tuple[bool, ...]


def whole(tracer: Tracer, storage: Storage) -> Tensor:
    """Return the tensor from outside that is all of `storage`. It may be given other memory."""
    users = tracer.users.get(storage, {}).values()
    return next((x for x in users if alias_of(x).path is None), storage.root())


class CallTracer(Tracer):
    """The tracer of one call. It knows where the call's own tape ends."""

    def __init__(self) -> None:
        super().__init__(inlines=True)
        self.lock: Final = threading.RLock()  # held while the finished trace is added to
        self.ends: Final[dict[Node, Node]] = {}  # for each node from outside, its stand-in
        self.types: Final[dict[Node, ArrayType]] = {}  # of the gradient that each end gets
        self.arguments: Final[set[Node]] = set()  # where their histories start
        self.finished: bool = False  # only the gradients of its results are added from now on
        self._start = tick()

    def unwatched(self) -> contextlib.AbstractContextManager[None]:
        from yuloh.jit._tracing.watch import unwatched  # which imports this module

        return unwatched()

    def latest(self, storage: Storage) -> Storage:
        # The tape is used again long after, when what it saved from outside has new values.
        return self.captured[storage][1] if storage in self.captured else storage

    def is_outside(self, node: Node) -> bool:
        """Return whether `node` belongs to the tape of the caller."""
        if isinstance(node, Leaf) and (tensor := node.tensor()) is not None:
            return tensor._type.kind == "dense" or not (
                self.owns(tensor) or node.time > self._start
            )
        return node.time < self._start and node not in self.types

    def check_backward(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor] | None
    ) -> list[Leaf]:
        """Refuse a backward pass that goes on into the caller's tape. Return its leaves there."""
        callers = {n for n in ancestors(outputs) if n in self.arguments or self.is_outside(n)}
        leaves = [node for node in callers if isinstance(node, Leaf)]
        beyond = callers.difference(leaves)
        targets = [fresh(x)._node for x in inputs or ()]
        theirs = {n for n in targets if n and (n in self.arguments or self.is_outside(n))}
        if (
            not self.finished
            and beyond
            and (inputs is None or (theirs and len(beyond | theirs) > 1))
        ):
            raise Refusal("its backward pass goes on into operations that ran before the call")
        return [leaf for leaf in leaves if leaf not in self.arguments and not self.finished]

    def cut(self, outputs: Iterable[Tensor]) -> set[Node]:
        """Part the history of `outputs` from the caller's tape, and return its nodes."""
        stack = [node for y in outputs if (node := fresh(y)._node) is not None]
        reached = set(stack)
        while stack:
            node = stack.pop()
            if isinstance(node, Call):
                node.edges = tuple(
                    self._end(edge, type) if edge is not None and self.is_outside(edge) else edge
                    for edge, type in zip(node.edges, node.types, strict=True)
                )
            for edge in node.edges:
                if edge is not None and edge not in reached:
                    reached.add(edge)
                    stack.append(edge)
        return reached

    def _end(self, node: Node, type: ArrayType) -> Node:
        if node not in self.ends:
            end = self.ends[node] = Node(())  # it has no hooks: the caller's tape runs those
            end.time, self.types[end] = node.time, type
        return self.ends[node]


class Differential(Op):
    """How gradients go from the symbolic `outputs` to `targets`. Its calls keep `kept`."""

    fills_grads = False

    def __init__(
        self, name: str, tracer: CallTracer, outputs: Sequence[Tensor], targets: Sequence[Node]
    ) -> None:
        super().__init__(name)
        self.tracer: Final = tracer
        self.outputs: Final = outputs
        self.targets: Final = targets
        early = {value for node in tracer.nodes if not node.op.cheap for value in node.outputs}
        everything = (True,) * len(outputs)
        seeds, grads = self.gradients(everything, create_graph=False)
        self.reaches: Final = [grad is not None for grad in grads]
        with tracing(tracer):
            wanted = list(map(tracer.value_of, flatten(g for g in grads if g is not None)[0]))
        _, saved = needed(tracer.nodes, wanted, early.__contains__)
        # A higher order may need any value of the forward pass, and gets it from the inputs.
        _, inputs = needed(tracer.nodes, [*map(tracer.value_of, outputs), *wanted], lambda _: False)
        given = set(map(tracer.value_of, seeds))
        self.kept: Final = [v for v in dict.fromkeys([*saved, *inputs]) if v not in given]
        self._traced = {(everything, False): (seeds, grads)}
        self._passes: dict[tuple[Flags, Flags, bool], _Pass] = {}

    def gradients(self, live: Flags, create_graph: bool) -> tuple[list[Tensor], Grads]:
        """Trace the backward pass from the `live` outputs. Return its seeds and its results."""
        tracer = self.tracer
        outputs = [y for y, kept in zip(self.outputs, live, strict=True) if kept]
        seeds = [tracer.input(y._type) for y in outputs]
        for seed in seeds if create_graph else ():
            seed._node = Node(())
            tracer.types[seed._node] = seed._type
        inputs = [tracer.input(tracer.types[node]) for node in self.targets]
        for x, node in zip(inputs, self.targets, strict=True):
            x._node = node
        with tracing(tracer), intercepting():
            grads = backpropagate(
                outputs, seeds, inputs, retain_graph=True, create_graph=create_graph
            )
        return seeds, grads

    def attach(
        self, results: Tensors, kept: Tensors, edges: Edges, types: Types | None = None
    ) -> None:
        """Make this the history of `results`, which a run gave for the symbolic outputs.

        `types` are those that the targets had in that run, where the trace may have open lengths.
        """
        types = types or tuple([self.tracer.types[node] for node in self.targets])
        edges = tuple([e if used else None for e, used in zip(edges, self.reaches, strict=True)])
        call = Call(self, (), {}, edges, types, tuple([y._type for y in results]))
        call.extra = kept
        call.attach(results, [True] * len(results))

    def apply(self, args: Tensors, attrs: Attrs) -> NoReturn:
        raise NotImplementedError("only the traced call itself runs its forward pass")

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        backward = self._pass(tuple([g is not None for g in grads]), tuple(needs), modes.grad)
        return backward.run(call, tuple([g for g in grads if g is not None]))

    def explain(self) -> str:
        """Return what the compiler makes of the first-order gradients of row-major tensors."""
        executable = self._pass((True,) * len(self.outputs), tuple(self.reaches), False).executable
        types = [value.type for value in executable.graph.inputs]
        return executable.explain(tuple(array_type(*t.spec, t.place, weak=t.weak) for t in types))

    def _pass(self, live: Flags, wanted: Flags, create_graph: bool) -> _Pass:
        key = live, wanted, create_graph
        if key not in self._passes:
            with self.tracer.lock:
                if (live, create_graph) not in self._traced:
                    self._traced[live, create_graph] = self.gradients(live, create_graph)
                self._passes[key] = _Pass(self, *self._traced[live, create_graph], wanted)
        return self._passes[key]


class _Pass:
    """One backward pass, compiled. With `create_graph` it has a `Differential` in its turn."""

    def __init__(self, of: Differential, seeds: list[Tensor], grads: Grads, needs: Flags) -> None:
        tracer = of.tracer
        self._name = of.name
        found = {i: g for i, g in enumerate(grads) if g is not None and needs[i]}
        self._positions, self._count = list(found), len(grads)
        with tracing(tracer):  # a sparse or sharded gradient is computed as its parts
            outputs, self._outlines = flatten(found.values())
        self._dense = len(outputs)
        self._live = [i for i, g in enumerate(outputs) if fresh(g)._node is not None]
        self._next, kept = None, []
        if self._live:
            tracked = [outputs[i] for i in self._live]
            tracer.cut(tracked)
            targets = [*of.targets, *(cast(Node, seed._node) for seed in seeds)]
            self._next = Differential(f"{of.name}_grad", tracer, tracked, targets)
            kept = self._next.kept
        given = [*of.kept, *map(tracer.value_of, seeds)]
        known = set(given)
        computed = [v for v in kept if v not in known and v.node is not None]
        with tracing(tracer):
            results = [*map(tracer.value_of, outputs), *computed]
        _, sources = needed(tracer.nodes, [*results, *kept], known.__contains__)
        index = {value: i for i, value in enumerate(given)}
        self._read = [index[v] for v in sources if v in known]
        # The tables that a gradient rule makes are the only other inputs.
        storages = {value: storage for storage, (value, _) in tracer.captured.items()}
        tables = [v for v in sources if v not in known]
        self._tables = tuple(storages[value].root() for value in tables)
        inputs: list[Value] = [*(given[i] for i in self._read), *tables]
        self.executable: Final = Executable(tracer.extract(inputs, results, {})[0])
        where = {value: i for i, value in enumerate([*inputs, *computed])}
        self._kept = [where[value] for value in kept]

    def run(self, call: Call, seeds: Tensors) -> Grads:
        """Return the gradients of the inputs of `call`."""
        given = (*cast(Tensors, call.extra), *seeds)
        args = tuple([given[i] for i in self._read])
        for x in args:
            if changed_since(x, call.time) and not any(x is seed for seed in seeds):
                raise RuntimeError(
                    f"the gradient of {self._name} needs a {x._type} tensor that was changed in "
                    f"place after {self._name} ran. Change a clone() of it."
                )
        args += self._tables
        results = self.executable(args) if self._positions else ()
        if self._next is not None:
            known = (*args, *results[self._dense :])
            edges = (*call.edges, *(fresh(seed)._node for seed in seeds))
            tracked = tuple([results[i] for i in self._live])
            types = (*call.types, *(seed._type for seed in seeds))
            self._next.attach(tracked, tuple([known[i] for i in self._kept]), edges, types)
        grads: list[Tensor | None] = [None] * self._count
        for position, grad in zip(self._positions, unflatten(results, self._outlines), strict=True):
            grads[position] = grad
        return grads
