"""Building a graph by running code on symbolic tensors.

Whatever the code uses from outside (parameters, optimizer slots, the random counter, a `.grad`)
becomes an input of the graph, and what it writes there becomes a write-back. Tracing itself
changes none of it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Final, cast

from yuloh._array.callers import user_line
from yuloh._array.dims import is_open, unknowns
from yuloh._array.places import Place
from yuloh._array.protocol import ArrayType, Spec, array_type
from yuloh._engine.compound import compound_of, flatten, unflatten
from yuloh._engine.grads import GradState
from yuloh._engine.graph import Graph, GraphNode, Value, needed
from yuloh._engine.modes import Attrs, Tensors, modes, tracing
from yuloh._engine.storage import Storage, alias_of, follow, steps_between
from yuloh._engine.tensor import fresh, is_tensor, wrap

if TYPE_CHECKING:
    from yuloh._engine.op import Op
    from yuloh._engine.tape import Node
    from yuloh._tensor import Tensor


class GradSlot:
    """The `.grad` of a tensor from outside, as the trace has read and written it."""

    def __init__(self, tracer: Tracer, tensor: Tensor) -> None:
        self.tensor: Final = tensor
        self.private: bool = False
        self.state: GradState = None
        self.assumed: list[GradState] = []  # what the first read found, if it came before a write
        self.sources: dict[int, Value] = {}  # the inputs that stand for an existing one's parts
        self._kind: object = None
        self._adding = False
        self._tracer, self._touched = tracer, False

    def shares(self, part: Tensor) -> bool:
        """Return whether `part` of a gradient is the tensor's own, as sparse indices are."""
        array = compound_of(self.tensor)
        return array is not None and any(part is own for own in array.parts[1:])

    def _kind_of(self, grad: Tensor) -> object:
        """Return what a graph that reads a compound gradient takes for granted about it."""
        if compound_of(grad) is None:
            return None
        dense, outlines = flatten([grad])
        return outlines, [(part._type.spec, self.shares(part)) for part in dense]

    def read(self, *, adding: bool = False) -> GradState:
        """Return the gradient. To one who is `adding` to it, none is as good as a cleared one."""
        if not self._touched:
            self._adding = adding
            self._touched, self.state = True, self.tensor._grad
            if is_tensor(self.state):
                self._kind = self._kind_of(self.state)
                dense, outlines = flatten([self.state])
                for index, part in enumerate(dense):
                    if not self.shares(part):
                        dense[index] = self._tracer.input(part._type)
                        self.sources[index] = cast(Value, dense[index]._data)
                [self.state] = unflatten(dense, outlines)
            self.assumed.append(self.state)
        elif not adding and any(self.state is then for then in self.assumed):
            self._adding = False
        return self.state

    def write(self, state: GradState, private: bool) -> None:
        """Replace the gradient."""
        self._touched, self.state, self.private = True, state, private

    def holds(self) -> bool:
        """Return whether the gradient is now None, cleared or present, as the trace assumed."""
        now = self.tensor._grad
        for then in self.assumed:
            if is_tensor(then):
                return is_tensor(now) and self._kind_of(now) == self._kind
            return now is then or (self._adding and not is_tensor(now))
        return True


class Tracer:
    """Collects the operations of one graph.

    With `inlines`, composites are replaced by their bodies and equal nodes are merged, as the
    compiler wants. Otherwise each stays one named node and remembers the user's line.
    """

    def __init__(self, *, inlines: bool = False, hides_dims: bool = False) -> None:
        self.inlines: Final = inlines
        self.hides_dims: Final = hides_dims  # whether `shape` shows -1 for an open dimension
        self.nodes: Final[list[GraphNode]] = []
        self.start: int = 0  # the tape before this time belongs to an enclosing graph
        self.line: str | None = None  # set while another graph is copied into this one
        self.captured: Final[dict[Storage, tuple[Value, Storage]]] = {}
        self.users: Final[dict[Storage, dict[int, Tensor]]] = {}  # the tensors that reached each
        self.grad_slots: Final[dict[int, GradSlot]] = {}
        self._constants: dict[Hashable, Value] = {}
        self._first_with: dict[object, Value] = {}  # by open length
        self._merged: dict[Hashable, GraphNode] = {}
        self._histories: list[tuple[Tensor, Node | None]] = []

    def _value(self, spec: Spec, place: Place, weak: bool) -> Value:
        value = Value(array_type(*spec, place, kind="symbolic", weak=weak), self)
        for length in spec.shape:
            if is_open(length):
                self._first_with.setdefault(length, value)
        return value

    def input(self, like: ArrayType) -> Tensor:
        """Return a new input with the shape, dtype and place of `like`."""
        value = self._value(like.spec, like.place, like.weak)
        return wrap(value, value.type)

    def made(self, data: object) -> bool:
        """Return whether `data` is a value of this graph."""
        return isinstance(data, Value) and data.tracer is self

    def note_name(self, tensor: Tensor, name: str) -> None:
        """Learn that one of this graph's tensors has been named."""

    def owns(self, tensor: Tensor) -> bool:
        """Return whether `tensor` was made in this graph."""
        if isinstance(tensor._data, Value):
            return self.made(tensor._data)
        array = compound_of(tensor)
        return array is not None and any(map(self.owns, array.parts))

    def stand_in(self, storage: Storage) -> Storage:
        """Return the storage that this graph reads and writes in place of `storage`."""
        if self.made(storage.data):
            return storage
        if storage not in self.captured:
            value = self._value(storage.type.spec, storage.type.place, storage.type.weak)
            self.captured[storage] = value, Storage(value, value.type)
        return self.captured[storage][1]

    def note_user(self, tensor: Tensor) -> None:
        """Remember a tensor from outside, so that the graph can follow it to other memory."""
        if not self.owns(tensor):
            self.users.setdefault(alias_of(tensor).storage, {})[id(tensor)] = tensor

    def known_as(self, storage: Storage) -> Storage:
        """Return the stand-in of `storage` if it has one already, and else `storage`."""
        return self.captured.get(storage, (None, storage))[1]

    def latest(self, storage: Storage) -> Storage:
        """Return whichever of `storage` and its stand-in was written last."""
        return max(storage, self.known_as(storage), key=lambda candidate: candidate.written)

    def carrier(self, length: object) -> Value | None:
        """Return a value that has the open `length` in its shape."""
        return self._first_with.get(length)

    def grad_slot(self, tensor: Tensor) -> GradSlot:
        """Return the stand-in for the `.grad` of a tensor from outside."""
        if id(tensor) not in self.grad_slots:
            self.grad_slots[id(tensor)] = GradSlot(self, tensor)
        return self.grad_slots[id(tensor)]

    def will_restore(self, tensor: Tensor) -> None:
        """Remember the history of `tensor`, if it is from outside, before a write replaces it."""
        if not self.owns(tensor):
            self._histories.append((tensor, tensor._node))

    def unwatched(self) -> contextlib.AbstractContextManager[None]:
        """Return a context for code that reads no state, which nobody needs to look out for."""
        return contextlib.nullcontext()

    def restore(self) -> None:
        """Give tensors from outside their own histories back."""
        while self._histories:
            tensor, history = self._histories.pop()
            tensor._node = history

    def value_of(self, tensor: Tensor) -> Value:
        """Return the value that `tensor` has at this point of the graph."""
        if compound_of(tensor) is not None:
            raise TypeError("a graph holds a sparse or sharded tensor only as its dense parts")
        if self.owns(fresh(tensor)):
            return cast(Value, tensor._data)
        type = tensor._type
        if type.weak and type.kind == "dense":
            key = (type.dtype, bytes(memoryview(tensor._data)))  # type: ignore[arg-type]  # NumPy's
            if key not in self._constants:
                symbolic = self._value(type.spec, type.place, weak=True).type
                self._constants[key] = Value(symbolic, self, tensor)
            return self._constants[key]
        self.note_user(tensor)
        alias = alias_of(tensor)
        with tracing(self):
            view = follow(self.stand_in(alias.storage).root(), steps_between(None, alias.path))
        return cast(Value, view._data)

    def append(
        self, op: Op, args: Tensors, attrs: Attrs, specs: Sequence[Spec], place: Place,
        weak: bool = False,
    ) -> Tensors:  # fmt: skip
        """Add a node whose results will be `specs`, and return them."""
        inputs = tuple(map(self.value_of, args))
        key = (op, inputs, *attrs.items())
        node = self._merged.get(key)
        if node is None:
            line = self.line if self.inlines else self.line or user_line()
            lengths = unknowns(tuple(attrs.values())) if attrs else ()
            measured = tuple(filter(None, map(self.carrier, lengths)))
            outputs = tuple([self._value(spec, place, weak) for spec in specs])
            node = GraphNode(op, inputs, attrs, outputs, line, measured)
            for value in outputs:
                value.node = node
            self.nodes.append(node)
            if self.inlines:
                self._merged[key] = node
        return tuple([wrap(value, value.type) for value in node.outputs])

    def has_open_shapes(self) -> bool:
        """Return whether any result has a length that is not known."""
        return any(is_open(n) for node in self.nodes for y in node.outputs for n in y.shape)

    def extract(
        self, inputs: Sequence[Value], outputs: Sequence[Value], writes: dict[int, Value]
    ) -> tuple[Graph, list[Value]]:
        """Return the part that leads from `inputs` to the results, and what else it reads."""
        given = set(inputs)
        nodes, sources = needed(self.nodes, [*outputs, *writes.values()], given.__contains__)
        others = [value for value in sources if value not in given]
        return Graph([*inputs, *others], nodes, list(outputs), writes), others


def unwatched() -> contextlib.AbstractContextManager[None]:
    """Do `Tracer.unwatched`, if a graph is being built."""
    return contextlib.nullcontext() if modes.tracer is None else modes.tracer.unwatched()
