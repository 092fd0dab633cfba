"""The places where Python keeps state, each with a copy of what it held at some moment."""

from __future__ import annotations

import collections
import operator
import threading
import types
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

from yuloh._tensor import Tensor
from yuloh.jit._tracing.outlines import same_constant
from yuloh.nn import Layer

Collection: TypeAlias = "list[Any] | set[Any] | collections.deque[Any] | bytearray"
COLLECTIONS: Final = (list, set, collections.deque, bytearray)
CELL: Final = "cell_contents"
# An optimizer's slots and rate are tensors that graphs follow, and are made on first use.
BOOKKEEPING: Final = frozenset(
    {"_states", "_rate", "_followers", "_non_persistable_buffer_names_set", "_static_functions"}
)


class _Absent:
    def __repr__(self) -> str:
        return "nothing"


ABSENT: Final = _Absent()


def same(a: object, b: object) -> bool:
    """Return whether no program could tell `a` from `b`."""
    return a is b or same_constant(a, b)


def _base_of(owner: object) -> Any:
    """Return the class whose methods reach the attributes of `owner`, past any of the user's."""
    return threading.local if isinstance(owner, threading.local) else object


def _attribute(owner: object, name: str, default: object) -> object:
    try:
        return _base_of(owner).__getattribute__(owner, name)
    except (AttributeError, ValueError):  # an empty slot or cell
        return default


class Table:
    """Values by key: the attributes of an object, the items of a dict, globals, or one cell."""

    __slots__ = ("before", "entries", "get", "is_attributes", "label", "owner")

    def __init__(self, owner: Any, label: str, *, items: bool = False) -> None:
        self.owner: Final = owner
        self.label: Final = label  # the name that it was found by
        self.is_attributes: Final = not items
        self.entries: Mapping[Any, object] | None = None  # None where there is no one dict
        self.get: Callable[[Any, object], object]
        if items or _has_only_dict(owner):
            self.entries = owner if items else vars(owner)
            self.get = types.MethodType(dict.get, owner) if items else self.entries.get
        else:
            own_way = hasattr(type(owner), "__getattr__") or isinstance(owner, types.CellType)
            self.get = types.MethodType(_attribute if own_way else getattr, owner)
        self.before: Final[dict[Any, object]] = self.now()

    def now(self) -> dict[Any, object]:
        """Return a copy of what it holds."""
        owner = self.owner
        if not self.is_attributes:
            return dict(dict.items(owner))
        if isinstance(owner, Tensor):  # the rest is the engine's
            return {k: v for k, v in vars(owner).items() if not k.startswith("_")}
        if self.entries is not None:
            return dict(self.entries)
        names = [CELL] if isinstance(owner, types.CellType) else _attribute_names(owner)
        return {k: v for k in names if (v := self.get(k, ABSENT)) is not ABSENT}

    def changed(self) -> list[Hashable]:
        """Return the keys whose values are not what they were."""
        before, now = self.before, self.now()
        return [
            key
            for key in before | now
            if not same(before.get(key, ABSENT), now.get(key, ABSENT))
            and not (self.is_attributes and key in BOOKKEEPING)
        ]

    def set(self, key: Any, value: object) -> None:
        """Give `key` this `value`, or remove it if that is `ABSENT`."""
        owner, old = self.owner, self.get(key, ABSENT)
        if value is old:
            return
        if not self.is_attributes:
            owner.__delitem__(key) if value is ABSENT else owner.__setitem__(key, value)
        elif isinstance(owner, Layer | type):  # a layer sorts its members into tables
            members = Tensor | Layer
            if value is ABSENT or (
                isinstance(old, members) and not isinstance(value, members | None)
            ):
                delattr(owner, key)
            if value is not ABSENT:
                setattr(owner, key, value)
        elif isinstance(self.entries, dict):
            self.entries.pop(key) if value is ABSENT else self.entries.update({key: value})
        else:
            base = _base_of(owner)
            base.__delattr__(owner, key) if value is ABSENT else base.__setattr__(owner, key, value)

    def name(self, key: Hashable) -> str:
        """Return how a program would spell the value at `key`."""
        if isinstance(self.owner, types.CellType):
            return self.label
        if self.is_attributes:
            return f"{self.label}.{key}"
        return f"{self.label}[{key!r}]" if self.label else str(key)


def _slots(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _has_only_dict(owner: object) -> bool:
    if isinstance(owner, type | Tensor):
        return True
    per_thread = isinstance(owner, threading.local)
    return type(owner).__dictoffset__ != 0 and not per_thread and not _slots(type(owner))


def _attribute_names(owner: object) -> list[str]:
    return [*_slots(type(owner)), *getattr(owner, "__dict__", ())]


def has_attributes(value: object) -> bool:
    """Return whether `value` keeps its state where a `Table` sees it."""
    return isinstance(_attribute(value, "__dict__", None), Mapping) or bool(_slots(type(value)))


class Variable(NamedTuple):
    """One key of a table."""

    table: Table
    key: Hashable

    @property
    def identity(self) -> tuple[int, Hashable]:
        """What is equal for the same place in tables of different moments."""
        return id(self.table.owner), self.key

    @property
    def before(self) -> Any:
        """The value that the table was made with, or `ABSENT`."""
        return self.table.before.get(self.key, ABSENT)

    def get(self) -> Any:
        """Return its value, or `ABSENT`."""
        return self.table.get(self.key, ABSENT)

    def set(self, value: object) -> None:
        """Give it `value`, or remove it if that is `ABSENT`."""
        self.table.set(self.key, value)

    def __str__(self) -> str:
        return self.table.name(self.key)


class Items:
    """A list, a set or their like."""

    __slots__ = ("before", "label", "owner")

    def __init__(self, owner: Collection, label: str) -> None:
        self.owner: Final = owner
        self.label: Final = label
        self.before: Final = list(owner)

    def changed(self) -> bool:
        """Return whether it holds other items than it did."""
        owner, before = self.owner, self.before
        if len(owner) != len(before):
            return True
        return not (all(map(operator.is_, owner, before)) or all(map(same, owner, before)))

    def restore(self) -> None:
        """Put back what it held."""
        if self.changed():
            self.owner.clear()
            (self.owner.update if isinstance(self.owner, set) else self.owner.extend)(self.before)
