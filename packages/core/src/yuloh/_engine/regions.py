"""Tracing a branch or a loop's body inside another graph, and closing it over what it used.

A region reads and writes stand-ins, as any trace does. Closing it turns the tensors that it read
into operands, and those that it wrote into further results, which are then written back.
"""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, cast

from yuloh._array.dims import unknowns
from yuloh._array.places import Place
from yuloh._array.protocol import Spec
from yuloh._engine.basics import ADD, filled
from yuloh._engine.compound import compound_of
from yuloh._engine.grads import GradState, grad_state, set_grad_state
from yuloh._engine.graph import Graph, Value
from yuloh._engine.modes import grad_mode, intercepting, tracing
from yuloh._engine.mutation import write
from yuloh._engine.routines import Tape, snapshot, source
from yuloh._engine.storage import Storage, alias_of, tick
from yuloh._engine.tape import Call, Node
from yuloh._engine.tensor import fresh, is_tensor
from yuloh._engine.tracer import GradSlot, Tracer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class Cell(abc.ABC):
    """A place outside a region that the region may point at another tensor, of any shape."""

    @abc.abstractmethod
    def read(self) -> GradState:
        """Return what it holds in the current graph: a tensor, or a mark that it has none."""

    @abc.abstractmethod
    def write(self, content: GradState) -> None:
        """Replace what it holds in the current graph."""

    @abc.abstractmethod
    def blank(self, like: GradState) -> Tensor:
        """Return the tensor that stands for a mark, where another path gives `like`."""


class _GradCell(Cell):
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def read(self) -> GradState:
        state = grad_state(self._tensor)
        if is_tensor(state) and compound_of(state) and not compound_of(self._tensor):
            return ADD.binary(self.blank(state), state)  # the paths may differ in its rows
        return state

    def write(self, content: GradState) -> None:
        set_grad_state(self._tensor, content)

    def blank(self, like: GradState) -> Tensor:  # noqa: ARG002
        return filled(self._tensor, 0)


class _InnerGrad(GradSlot):
    """A `.grad` that starts as the enclosing graph has left it."""

    def __init__(self, region: Region, tensor: Tensor) -> None:
        super().__init__(region, tensor)
        self._region, parent = region, region.parent
        if parent.owns(tensor):
            self.private = tensor._grad_is_private

    def read(self, *, adding: bool = False) -> GradState:
        if self._touched:
            return self.state
        with tracing(self._region.parent):
            return grad_state(self.tensor, adding=adding)

    def write(self, state: GradState, private: bool) -> None:
        self._region.will_change(id(self.tensor), _GradCell(self.tensor), lambda: None)
        super().write(state, private)


class _Reached(NamedTuple):
    """A tensor from outside that has a history, and its storage if it is all of that."""

    outer: Tensor
    storage: Storage | None


class Region(Tracer):
    """Collects the operations of a graph that will be an option of a node of `parent`."""

    def __init__(self, parent: Tracer) -> None:
        super().__init__(inlines=parent.inlines, hides_dims=parent.hides_dims)
        self.parent: Final = parent
        self.start, self.line = tick(), parent.line
        self.closed: bool = False  # only gradients are added from now on
        self.reached: Final[dict[Node, _Reached]] = {}
        self.bases: Final[dict[Storage, Tensor]] = {}  # those whose history a write has changed
        self.first: Final[dict[Storage, Node | None]] = {}  # that history at the start
        self.last: Final[dict[Storage, Node | None]] = {}  # and at the end
        self.cells: Final[dict[int, Cell]] = {}
        self.contents: Final[dict[int, GradState]] = {}  # of the cells, at the end
        self._undo: list[Callable[[], None]] = []

    def _value(self, spec: Spec, place: Place, weak: bool) -> Value:
        value = super()._value(spec, place, weak)
        for length in unknowns(spec.shape):  # a gradient may need `n` where there is only `2 * n`
            self.carrier(length)
        return value

    def carrier(self, length: object) -> Value | None:
        found = super().carrier(length)
        if found is None and not self.closed and (outer := self.parent.carrier(length)):
            return self.value_of(snapshot(outer))
        return found

    def known_as(self, storage: Storage) -> Storage:
        return super().known_as(self.parent.known_as(storage))

    def stand_in(self, storage: Storage) -> Storage:
        if self.made(storage.data):
            return storage
        if not self.closed:
            return super().stand_in(self.parent.stand_in(storage))
        outer = self.parent.known_as(storage)
        return super().stand_in(outer if outer in self.captured else storage)

    def latest(self, storage: Storage) -> Storage:
        if self.closed:  # what happens outside afterwards does not reach its operands
            return self.known_as(storage)
        candidates = self.parent.latest(storage), self.known_as(storage)
        return max(candidates, key=lambda candidate: candidate.written)

    def note_user(self, tensor: Tensor) -> None:
        if self.closed or self.owns(tensor):
            return
        node, alias = tensor._node, alias_of(tensor)
        storage = self.parent.stand_in(alias.storage)
        if self.bases.get(storage) is (tensor if alias.base is None else alias.base):
            return  # its history is from in here by now
        self.parent.note_user(tensor)
        if node is not None and node not in self.reached:
            outer = snapshot(self.parent.value_of(tensor), node)
            self.reached[node] = _Reached(outer, None if alias.path else storage)

    def grad_slot(self, tensor: Tensor) -> GradSlot:
        if id(tensor) not in self.grad_slots:
            self.grad_slots[id(tensor)] = _InnerGrad(self, tensor)
        return self.grad_slots[id(tensor)]

    def will_change(self, key: int, cell: Cell, undo: Callable[[], None]) -> None:
        """Remember a `cell` before it is written, and how to `undo` that."""
        if key not in self.cells:
            self.cells[key] = cell
            self._undo.append(undo)

    def _date_views(self, base: Tensor) -> None:
        """Have the views from outside follow the history that `base` is about to get."""
        storage, tracer = alias_of(base).storage, cast(Tracer, self)
        storage.epoch = tick()
        while isinstance(tracer, Region):
            tracer = tracer.parent
            tracer.known_as(storage).epoch = tick()

    def will_restore(self, tensor: Tensor) -> None:
        if self.owns(tensor):
            return
        storage = self.parent.stand_in(alias_of(tensor).storage)
        if alias_of(tensor).path is not None or self.bases.get(storage, tensor) is not tensor:
            raise ValueError(
                "inside a branch or a loop, values that want gradients cannot be written through "
                "a detached alias of a tensor from outside; write to the tensor itself"
            )
        if storage not in self.bases:
            self.note_user(tensor)
            self.bases[storage], self.first[storage] = tensor, tensor._node
            super().will_restore(tensor)
        self._date_views(tensor)

    def carry(self, base: Tensor) -> None:
        """Give a tensor from outside a history that stands for the rounds before this one."""
        storage = self.parent.stand_in(alias_of(base).storage)
        outer = snapshot(self.parent.value_of(base), base._node)
        self.will_restore(base)
        self.reached.pop(base._node, None)  # type: ignore[arg-type]  # None is no key
        base._node = self.first[storage] = node = source()
        self.reached[node] = _Reached(outer, storage)

    def kept(self, tensor: Tensor) -> Tensor:
        """Return what `tensor` is at this point of the region."""
        with tracing(self):
            return snapshot(self.value_of(tensor), fresh(tensor)._node)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Send operations here. Afterwards, all that is outside is as it was."""
        try:
            with tracing(self):
                yield
                for key, cell in self.cells.items():
                    content = cell.read()
                    self.contents[key] = self.kept(content) if is_tensor(content) else content
        finally:
            self.last.update({storage: base._node for storage, base in self.bases.items()})
            for base in self.bases.values():
                self._date_views(base)
            self.restore()
            while self._undo:
                self._undo.pop()()

    def _cut_off(self, results: Sequence[Tensor], sources: dict[Node | None, Node]) -> None:
        """Make the tape behind `results` end in `sources`, and hold no tensor from outside."""
        for result in results:
            result._node = sources.get(result._node, result._node)
        stack, seen = [y._node for y in results], set()
        while stack:
            node = stack.pop()
            if node is None or node in seen or node.time < self.start:
                continue
            seen.add(node)
            node.edges = tuple([sources.get(edge, edge) for edge in node.edges])
            stack += node.edges
            if isinstance(node, Call) and node.inputs and len(node.inputs) == len(node.edges):
                node.inputs = tuple(
                    x if x._type.kind == "custom" or x._type.weak or self.owns(x)
                    else snapshot(self.value_of(x), edge)
                    for x, edge in zip(node.saved_inputs(), node.edges, strict=True)
                )  # fmt: skip


class Closure:
    """The operands that some regions of one graph share. Those that are `written` come first."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self._parent = regions[0].parent
        storages: dict[Storage, None] = {}
        while new := [s for region in regions for s in region.captured if s not in storages]:
            storages.update(dict.fromkeys(new))
            for region in regions:
                for storage in new:
                    region.stand_in(storage)
        self.written: Final = [
            s for s in storages if any(region.captured[s][1].version for region in regions)
        ]
        self._storages = list(dict.fromkeys([*self.written, *storages]))
        self._bases = {s: base for region in regions for s, base in region.bases.items()}
        reached = {node: found for region in regions for node, found in region.reached.items()}
        # A storage's operand takes the history of the tensor that is all of it. Any other history,
        # such as a view's, gets an operand of its own, which only gradients use.
        self._histories = {s: node for region in regions for s, node in region.first.items()}
        for node, (_, whole) in reached.items():
            if whole is not None:
                self._histories.setdefault(whole, node)
        taken = set(self._histories.values())
        self._extra = {node: found.outer for node, found in reached.items() if node not in taken}
        self.operands: Final[list[Tensor]] = []
        for storage in self._storages:
            history = self._histories.get(storage)
            outer = history and reached[history].outer._node
            self.operands.append(snapshot(cast(Value, storage.data), outer))
        self.operands.extend(self._extra.values())

    def graph(self, region: Region, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Graph:
        """Return `region` as a function of `inputs` and the operands.

        It gives `results`, and then the new values of what is written.
        """
        values = [region.captured[storage][0] for storage in self._storages]
        region.closed = True
        values += [region.value_of(region.input(outer._type)) for outer in self._extra.values()]
        histories = [*map(self._histories.get, self._storages), *self._extra]
        sources: dict[Node | None, Node] = {node: source() for node in histories if node}
        operands = [snapshot(v, sources.get(n)) for v, n in zip(values, histories, strict=True)]
        outputs = [snapshot(region.value_of(y), y._node) for y in results]
        for storage in self.written:
            history = region.last.get(storage, self._histories.get(storage))
            outputs.append(snapshot(cast(Value, region.captured[storage][1].data), history))
        with tracing(region):
            region._cut_off(outputs, sources)
            return Tape(region, [*inputs, *operands], outputs).graph()

    def write_back(self, results: Sequence[Tensor]) -> None:
        """Give what is written the values and the histories of the last `results`."""
        news = results[len(results) - len(self.written) :]
        for storage, new in zip(self.written, news, strict=True):
            base = self._bases.get(storage)
            if base is not None:
                self._parent.will_restore(base)
                base._node = new._node
            with grad_mode(False), intercepting():
                write(storage.root(), new)
