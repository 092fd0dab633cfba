"""One traced call, which runs again on other tensors with the same effects on them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, TypeAlias, cast

from yuloh._array.dims import unknowns
from yuloh._engine.backend import Types
from yuloh._engine.grads import ZEROS, GradState, set_grad_state, set_wants_grad
from yuloh._engine.graph import Graph, Value
from yuloh._engine.modes import Tensors, grad_mode
from yuloh._engine.mutation import write
from yuloh._engine.storage import Layout, Step, Storage, alias_of, follow, steps_between
from yuloh._engine.tape import Call, Leaf, Node
from yuloh._engine.tensor import fresh, is_tensor
from yuloh._engine.traced import Traced, written_inputs
from yuloh._engine.views import SAME, detached
from yuloh._tensor import Tensor
from yuloh.jit._tracing.gradients import CallTracer, Differential, whole
from yuloh.jit._tracing.refusal import Refusal

# Gives a tensor of one run, from the arguments followed by the graph's results.
Source: TypeAlias = Callable[[Tensors], Tensor]


def traits(x: Tensor) -> object:
    """Return what, beside its type, a trace assumes about the argument `x`."""
    alias, grad = x._alias, x._grad
    strides = None if alias is None or alias.path is None else alias.layout.strides
    if x._node is None and grad is None:
        return strides
    return x._node is None, type(x._node) is Leaf, grad is None, grad is ZEROS, strides


class StandIns:
    """The symbolic tensors that a function is traced with, in place of its arguments."""

    def __init__(self, tracer: CallTracer, args: Sequence[Tensor]) -> None:
        self.tensors: Final = tuple(tracer.input(x._type) for x in args)
        self.with_grads: Final = [i for i, x in enumerate(args) if is_tensor(x._grad)]
        for x, given in zip(self.tensors, args, strict=True):
            x._name = given._name
            alias_of(x).layout = Layout(alias_of(detached(given)).layout.strides, 0)
            if given._node is not None:
                x._node = Leaf(x) if isinstance(given._node, Leaf) else Node(())
                tracer.arguments.add(x._node)
            x._grad = tracer.input(given._grad._type) if is_tensor(given._grad) else given._grad
        self.aliases: Final = [x._alias for x in self.tensors]
        self.nodes: Final = [x._node for x in self.tensors]
        self.grads: Final = [x._grad for x in self.tensors]
        inputs = [*self.tensors, *filter(is_tensor, self.grads)]
        self.values: Final = list(map(tracer.value_of, inputs))


class _View(NamedTuple):
    """A result that shares memory with an argument, with state, or with another result."""

    anchor: Source
    steps: list[Step]
    tracked: bool

    def take(self, found: Tensors) -> Tensor:
        anchor = self.anchor(found)
        with grad_mode(self.tracked):
            return follow(anchor if self.tracked else detached(anchor), self.steps)


def _at(position: int) -> Source:
    return lambda found: found[position]


def _fixed(tensor: Tensor) -> Source:
    return lambda _: tensor


def _spent(like: Tensor) -> Node:
    """Return the history of a result whose backward pass the call has run itself."""
    call = Call(SAME, (), {}, (Node(()),), (like._type,), (like._type,))
    call.release()
    return call


class Program:
    """The graph of a call that has been traced with `stand_ins` and has given `results`."""

    def __init__(
        self, name: str, tracer: CallTracer, stand_ins: StandIns, results: Sequence[Tensor]
    ) -> None:
        self._tracer, self._args, tracer.finished = tracer, stand_ins.tensors, True
        self._with_grads = stand_ins.with_grads
        self._outputs: list[Tensor] = []
        self._thawed: list[int] = []  # the arguments on which the call clears `stop_gradient`
        self._frozen: list[int] = []
        self._rewritten: list[tuple[int, Source]] = []  # those that get a new history
        self._new_grads: list[tuple[int, GradState | Source]] = []
        writes = written_inputs(tracer, self._args)
        starts = self._follow_arguments(stand_ins)
        self._results = self._sources(results)
        self._plain = len(results) == len(self._outputs) and all(
            x is y for x, y in zip(results, self._outputs, strict=True)
        )
        outputs = list(map(tracer.value_of, self._outputs))
        self._kept: list[Source] = []
        self._dead_ends: list[tuple[int, bool]] = []
        self._differential = self._differentiate(name, starts)
        if self._differential is not None:
            self._keep(self._differential.kept, stand_ins.values, writes, outputs)
        for index, _ in self._rewritten:
            writes.pop(index, None)
        self.traced: Final = Traced(tracer, stand_ins.values, outputs, writes)
        if self.traced.unfed:
            raise Refusal("it uses a tensor that was left over from another trace")
        self.writes: Final = bool(self.traced.graph.writes or self._rewritten)
        self._storages = frozenset(tracer.captured)
        self._users = frozenset(key for users in tracer.users.values() for key in users)
        changes = self._thawed, self._frozen, self._rewritten, self._new_grads, self._with_grads
        self._plain &= not any(changes) and self._differential is None
        del self._args, self._outputs, self._tracer

    @property
    def graph(self) -> Graph:
        """The operations of the forward pass."""
        return self.traced.graph

    def entangled(self, args: Tensors) -> list[Tensor]:
        """Return the arguments that the graph would wrongly take to be apart from all else."""
        sharing = [(x, x._alias.storage) for x in args if x._alias is not None]
        if not self.writes:
            return [
                x for x, storage in sharing if storage in self._storages and id(x) in self._users
            ]
        storages = [storage for _, storage in sharing]
        return [x for x, s in sharing if s in self._storages or storages.count(s) > 1]

    def _output(self, tensor: Tensor) -> Source:
        self._outputs.append(fresh(tensor))
        return _at(len(self._args) + len(self._outputs) - 1)

    def _follow_arguments(self, stand_ins: StandIns) -> dict[Node, int]:
        """Note what the call did to its arguments. Return where each one's history starts."""
        starts: dict[Node, int] = {}
        for index, x in enumerate(self._args):
            before, after = stand_ins.nodes[index], fresh(x)._node
            if x._alias is not stand_ins.aliases[index]:
                raise Refusal("it gives an argument another shape, dtype or memory in place")
            if before is not None and before.hooks:
                raise Refusal("it puts a hook on an argument, which would outlast the call")
            if before is None and isinstance(leaf := after or x._parked, Leaf):
                self._thawed.append(index)
                before = leaf
            if before is not None:
                starts[before] = index
                self._tracer.types[before] = x._type
            if after is None and before is not None:
                self._frozen.append(index)
            elif after is not before:
                self._rewritten.append((index, self._output(x)))
            if (grad := x._grad) is not stand_ins.grads[index]:
                new = self._output(detached(grad)) if is_tensor(grad) else grad
                self._new_grads.append((index, new))
        return starts

    def _sources(self, results: Sequence[Tensor]) -> list[Source]:
        """Return how to get each result, so that those that shared memory do so again."""
        tracer = self._tracer
        positions = {id(x): _at(i) for i, x in enumerate(self._args)}
        anchors = {alias_of(x).storage: (x, positions[id(x)]) for x in self._args}
        for storage, (_, stand_in) in tracer.captured.items():
            anchors[stand_in] = anchors[storage] = storage.root(), _fixed(whole(tracer, storage))
        sharing = Counter(alias_of(fresh(y)).storage for y in results)
        for y in sorted(results, key=lambda y: y._node is None):
            alias = alias_of(y)
            if alias.storage not in anchors and not tracer.owns(y):
                anchors[alias.storage] = (root := alias.storage.root(), _fixed(root))
            elif alias.storage not in anchors and sharing[alias.storage] > 1:
                base = y if alias.base is None else alias.base
                base = base if alias_of(base).path is None else alias.storage.root()
                positions[id(base)] = self._output(base)
                anchors[alias.storage] = base, positions[id(base)]
        return [positions.get(id(y)) or self._source(y, anchors) for y in results]

    def _source(self, y: Tensor, anchors: dict[Storage, tuple[Tensor, Source]]) -> Source:
        alias = alias_of(y)
        if y._node is not None and not self._tracer.owns(y):
            return _fixed(y)
        if alias.storage in anchors:
            anchor, source = anchors[alias.storage]
            if y._node is not None and alias.base is not None and not self._tracer.owns(alias.base):
                anchor, source = alias.base, _fixed(alias.base)
            steps = steps_between(alias_of(anchor).path, alias.path)
            known = not any(True for step in steps for _ in unknowns(tuple(step.attrs.values())))
            if known and (y._node is None or alias.base is anchor):
                return _View(source, steps, y._node is not None).take
        return self._output(y)

    def _differentiate(self, name: str, starts: dict[Node, int]) -> Differential | None:
        tracer = self._tracer
        self._live: list[int] = []
        reached: set[Node] = set()
        for index, y in enumerate(self._outputs):
            if y._node is None:
                continue
            if isinstance(y._node, Leaf) or y._grad is not None:
                raise Refusal("it returns a tensor that collects a gradient of its own")
            history = tracer.cut([y])
            spent = any(isinstance(node, Call) and node.inputs is None for node in history)
            if spent or history.isdisjoint(tracer.types):
                self._dead_ends.append((index, spent))
            else:
                self._live.append(index)
                reached |= history
        if not self._live:
            return None
        self._arg_edges = [index for node, index in starts.items() if node in reached]
        self._state_edges = tuple(node for node, end in tracer.ends.items() if end in reached)
        targets = [node for node in (*starts, *tracer.ends.values()) if node in reached]
        before = self._changes()
        differential = Differential(name, tracer, [self._outputs[i] for i in self._live], targets)
        if self._changes() != before:
            raise Refusal("a hook or a PyLayer changes state during the backward pass")
        return differential

    def _changes(self) -> tuple[int, list[int]]:
        writes = sum(stand_in.version for _, stand_in in self._tracer.captured.values())
        return writes, [id(slot.state) for slot in self._tracer.grad_slots.values()]

    def _keep(
        self, kept: list[Value], inputs: list[Value], writes: dict[int, Value], outputs: list[Value]
    ) -> None:
        """Find a source for each value that the backward pass needs, adding to `outputs`."""
        known = {v: _at(i) for i, v in enumerate(inputs[: len(self._args)]) if i not in writes}
        for storage, (value, stand_in) in self._tracer.captured.items():
            # One number, such as the random key, is cheaper to copy than to watch.
            if not stand_in.version and (value.type.size != 1 or value.type.dtype.inexact):
                known[value] = _fixed(whole(self._tracer, storage))
        for value in kept:
            if value not in known:
                known[value] = _at(len(self._args) + len(outputs))
                outputs.append(value)
            self._kept.append(known[value])

    def _fed(self, args: Tensors) -> Tensors:
        return args + cast(Tensors, tuple([args[i]._grad for i in self._with_grads]))

    def explain(self, args: Tensors) -> str:
        """Return what the compiler makes of the graph, and of that of its gradients."""
        text = self.traced.explain(self._fed(args))
        if self._differential is None:
            return text
        return f"{text}\n\n# The backward pass\n\n{self._differential.explain()}"

    def __call__(self, args: Tensors, types: Types) -> Sequence[Tensor]:
        """Run the graph, and return the tensors among the results."""
        if self._plain:
            outputs = self.traced(args, types)
        else:
            for index in self._thawed:
                set_wants_grad(args[index], True)
            outputs = self.traced(self._fed(args))
        for index, spent in self._dead_ends:
            outputs[index]._node = _spent(outputs[index]) if spent else Node(())
        return outputs if self._plain else self._finish(args, outputs)

    def _finish(self, args: Tensors, outputs: Tensors) -> list[Tensor]:
        found = args + outputs
        if self._differential is not None:
            edges = (*[fresh(args[i])._node for i in self._arg_edges], *self._state_edges)
            kept = tuple([source(found) for source in self._kept])
            self._differential.attach(tuple([outputs[i] for i in self._live]), kept, edges)
        for index, source in self._rewritten:
            with grad_mode(True):
                write(args[index], source(found), includes_old=True)
        for index, new in self._new_grads:
            state = new if new is None or new is ZEROS else cast(Source, new)(found)
            set_grad_state(args[index], state, private=True)
        results = [source(found) for source in self._results]
        for index in self._frozen:
            set_wants_grad(args[index], False)
        return results
