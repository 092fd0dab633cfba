"""What a branch or a loop on a tensor does to Python's state, as values that a graph can carry."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from yuloh._array.dims import Dim, unknowns
from yuloh._engine.basics import FILL
from yuloh._engine.elementwise import operand
from yuloh._engine.modes import modes
from yuloh._engine.storage import Storage, alias_of
from yuloh._engine.tensor import shape_of
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.jit._tracing.holders import ABSENT, CELL, Items, Variable
from yuloh.jit._tracing.outlines import Outline, ResultOutliner, build
from yuloh.jit._tracing.refusal import Refusal
from yuloh.jit._tracing.survey import Survey
from yuloh.jit._tracing.watch import Watch, line_of, unwatched

T = TypeVar("T")
Leaf: TypeAlias = Any  # a tensor, a tensor array or a number
NUMBERS: Final = (int, float, Dim)
_KINDS: Final = {bool: ("bool", "int", "float", "complex"), float: ("float", "complex")}


class _Leaves(ResultOutliner):
    """Counts numbers among the tensors, since a path may change them too."""

    __slots__ = ()

    def outline(self, value: Any) -> Outline:
        if isinstance(value, Tensor | TensorArray | Dim) or type(value) in (bool, int, float):
            self.tensors.append(value)
            return len(self.tensors) - 1
        return super().outline(value)

    def other(self, value: object) -> Outline:
        try:
            return super().other(value)
        except Refusal:
            return self.itself(value)


class Parts(NamedTuple):
    """A value, taken apart at one moment."""

    value: object
    outline: Outline
    leaves: list[Leaf]

    def with_leaves(self, leaves: Sequence[Leaf]) -> object:
        """Return a value like this one."""
        return build(self.outline, leaves)

    def fits(self, other: Parts) -> bool:
        """Return whether one graph can give both."""
        return self.outline == other.outline and all(map(_fit, self.leaves, other.leaves))

    @property
    def is_list_of_tensors(self) -> bool:
        """Whether a tensor array could stand for it."""
        return TensorArray.fits(self.with_leaves(self.leaves))

    def blank(self) -> Parts:
        """Return zeros like this, for a path on which it is never read."""
        return Parts(None, self.outline, [_blank(leaf) for leaf in self.leaves])

    def widened_to(self, other: Parts) -> list[Leaf]:
        """Return the leaves, with each number spread to the shape of the tensor in `other`."""
        return [
            filled(b, a) if isinstance(a, NUMBERS) and isinstance(b, Tensor) and b.ndim else a
            for a, b in zip(self.leaves, other.leaves, strict=True)
        ]

    def __str__(self) -> str:
        if self.value is ABSENT:
            return "undefined"
        shown = [Shown(leaf._type) if isinstance(leaf, Tensor) else leaf for leaf in self.leaves]
        return repr(self.with_leaves(shown))[:80]


class Shown(NamedTuple):
    """Stands for a tensor in a message."""

    type: object

    def __repr__(self) -> str:
        return f"a {self.type} tensor"


def _fit(a: Leaf, b: Leaf) -> bool:
    if isinstance(a, TensorArray) or isinstance(b, TensorArray):
        return isinstance(a, TensorArray) and isinstance(b, TensorArray)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype is b.dtype and a.ndim == b.ndim
    number, other = (b, a) if isinstance(a, Tensor) else (a, b)
    kinds = _KINDS.get(type(number), ("int", "float", "complex"))
    return not isinstance(other, Tensor) or other.dtype.kind in kinds


def filled(like: Tensor, value: Leaf) -> Tensor:
    """Return `value` in the shape of `like`, with no elements along axes that are unknown here."""
    tracer = modes.tracer
    known = [n if tracer and all(map(tracer.carrier, unknowns(n))) else 0 for n in shape_of(like)]
    return FILL(operand(value), shape=tuple(known), dtype=like.dtype, place=like.place)


def _blank(leaf: Leaf) -> Leaf:
    if isinstance(leaf, TensorArray):
        return TensorArray()
    return filled(leaf, 0) if isinstance(leaf, Tensor) else 0 if isinstance(leaf, Dim) else leaf


def outer_storage(leaf: Leaf) -> Storage | None:
    """Return the storage from outside the present branch or loop whose memory `leaf` shares."""
    region = modes.tracer
    if region is None or not isinstance(leaf, Tensor) or leaf._type.kind == "custom":
        return None
    storage = alias_of(leaf).storage
    if not region.owns(leaf):
        return storage
    return next((outer for outer, (_, own) in region.captured.items() if own is storage), None)


class ListPlace(NamedTuple):
    """The contents of a list, as a variable."""

    items: Items

    @property
    def identity(self) -> tuple[int, Hashable]:
        """What is equal for the same list at different moments."""
        return id(self.items.owner), None

    def get(self) -> Any:
        """Return a copy of the list."""
        return list(self.items.owner)

    def set(self, value: Any) -> None:
        """Replace the contents."""
        self.items.owner[:] = value  # type: ignore[index]  # only lists get here

    def __str__(self) -> str:
        return self.items.label


Place: TypeAlias = Variable | ListPlace


class Grows(BaseException):
    """Says that the length of a list depends on tensors, so it must become a tensor array."""

    def __init__(self, place: ListPlace) -> None:
        super().__init__()
        self.place: Final = place


class _Moved:
    """Is left in a list whose items have gone into a tensor array, so that using it fails."""

    def __repr__(self) -> str:
        return "<a list whose length depends on tensors; use the variable that it was built in>"


class Scope:
    """All the state that the functions of one branch or loop can reach, as they find it."""

    def __init__(self, watch: Watch, roots: Sequence[object], temporaries: Sequence[str]) -> None:
        self.watch: Final = watch
        self.line: Final = line_of(sys._getframe())
        self._survey = Survey(watch.survey)
        self._own = {
            id(cell): name
            for root in roots
            if isinstance(root, types.FunctionType)
            for name, cell in zip(root.__code__.co_freevars, root.__closure__ or (), strict=True)
        }
        self._temporaries = temporaries
        with unwatched():
            for root in roots:
                self._survey.reach(root, "a variable")

    def refuse(self, reason: str) -> Refusal:
        """Return a refusal that names the line of this statement."""
        return Refusal(reason, self.line)

    def name_of(self, place: Place) -> str | None:
        """Return the name of `place` if it is a variable of the function itself."""
        is_cell = isinstance(place, Variable) and place.key == CELL
        return self._own.get(place.identity[0]) if is_cell else None

    def is_temporary(self, place: Place) -> bool:
        """Return whether nothing after the statement reads `place`."""
        return self.name_of(place) in self._temporaries

    def parts(self, value: object) -> Parts:
        """Take `value` apart."""
        found = self._survey.found
        leaves = _Leaves(lambda x: x is ABSENT or (id(x) in found and type(x) not in (list, dict)))
        return Parts(value, leaves.outline(value), list(leaves.tensors))

    @contextlib.contextmanager
    def path(self) -> Iterator[None]:
        """Follow one path inside a `with` block, and then undo what it did to Python's state."""
        self.watch.surveys.append(self._survey)
        try:
            self.watch.check_iterators()
            yield
        finally:
            self.watch.surveys.pop()
            with unwatched():
                self._survey.restore()

    def changes(self) -> list[Place]:
        """Return the places that the present path has changed."""
        places: list[Place] = [*self._survey.changed_variables()]
        lists = {id(items.owner): items for items in self._survey.items}
        for name, owner in self._survey.changed_contents():
            if not isinstance(owner, list):
                raise self.refuse(f"whether it changes {name} depends on a tensor")
            places.append(ListPlace(lists[id(owner)]))
        return places

    def undefine(self, place: Place, reason: str) -> None:
        """Take the value from a variable that no graph can give, hoping that it is not read."""
        name = self.name_of(place)
        if name is None:
            raise self.refuse(reason)
        self.watch.undefined[name] = reason
        place.set(ABSENT)

    def grow(self, grows: Grows) -> None:
        """Put a tensor array wherever the list is, unless an enclosing statement must do that."""
        old: Any = grows.place.items.owner
        if self.watch.effects is not None and id(old) in self.watch.survey.found:
            raise self.refuse(f"it changes {grows.place}")
        if any(id(old) in survey.found for survey in self.watch.surveys[1:]):
            raise grows
        holders, array = self._survey.variables_holding(old), TensorArray(old)
        if not holders:
            raise self.refuse(f"the length of a list in {grows.place} depends on a tensor")
        for variable in holders:
            variable.set(array)
        grows.place.set([_Moved()])


def in_scope(
    watch: Watch, roots: Sequence[object], temporaries: Sequence[str], trace: Callable[[Scope], T]
) -> T:
    """Return `trace(scope)`, which starts again whenever a list proves to grow."""
    while True:
        scope = Scope(watch, roots, temporaries)
        try:
            return trace(scope)
        except Grows as grows:
            scope.grow(grows)
