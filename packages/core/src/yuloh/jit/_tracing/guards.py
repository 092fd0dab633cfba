"""The check that Python's state is what a trace found. Its usual path runs no Python loop."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sized
from itertools import chain, repeat
from operator import attrgetter, call, getitem, is_
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from yuloh._array.protocol import HostArray
from yuloh.jit._tracing.holders import ABSENT, Items, Table, Variable, same

_ABSENT: Final = repeat(ABSENT)
_FIELDS: Final = attrgetter("_type", "_node")


class Change(NamedTuple):
    """What has changed. `variable` is given if it is one place, which held `old`."""

    name: str
    variable: Variable | None = None
    old: object = None


class _Values:
    """Variables in columns, for `map`: where to look each one up, its key, and its value."""

    __slots__ = ("keys", "sources", "values", "variables")

    def __init__(self) -> None:
        self.variables: Final[list[Variable]] = []
        self.sources: Final[list[Any]] = []
        self.keys: Final[list[Any]] = []
        self.values: Final[list[object]] = []

    def add(self, variable: Variable, source: object) -> None:
        self.variables.append(variable)
        self.sources.append(source)
        self.keys.append(variable.key)
        self.values.append(variable.before)

    def change(self) -> Change | None:
        for index, variable in enumerate(self.variables):
            if (now := variable.get()) is not (old := self.values[index]):
                if not same(now, old):
                    return Change(str(variable), variable, old)
                self.values[index] = now
        return None


class Guards:
    """What a trace took for granted."""

    def __init__(self) -> None:
        self._entries, self._others = _Values(), _Values()
        self._sized: list[Sized] = []
        self._lengths: list[int] = []
        # For each of `_sized`: its name, or else its table and the keys that must not appear.
        self._growth: list[str | tuple[Table, Callable[[Hashable], bool]]] = []
        self._listed: list[Iterable[object]] = []
        self._listed_names: list[str] = []
        self._items: list[object] = []
        self._tensors: list[object] = []
        self._tensor_names: list[str] = []
        self._fields: list[tuple[object, object]] = []
        self._arrays: list[tuple[str, HostArray, tuple[object, ...]]] = []

    def value(self, table: Table, key: Hashable) -> None:
        """Guard one entry of `table`, or that there is none."""
        variable = Variable(table, key)
        if key in table.before and type(table.entries) in (dict, MappingProxyType):
            self._entries.add(variable, table.entries)
        else:
            self._others.add(variable, table.get)

    def keys(self, table: Table, matters: Callable[[Hashable], bool]) -> None:
        """Guard that `table` gains no key that `matters`."""
        if table.entries is not None:
            self._size(table.entries, (table, matters))

    def _size(self, sized: Sized, growth: str | tuple[Table, Callable[[Hashable], bool]]) -> None:
        self._sized.append(sized)
        self._lengths.append(len(sized))
        self._growth.append(growth)

    def contents(self, holder: Items | Table, *views: Collection[object]) -> None:
        """Guard all that `holder` has in it. `views` show that, and follow its changes."""
        self._size(holder.owner, holder.label)
        for view in views if holder.before else ():
            self._listed.append(view)
            self._listed_names.append(holder.label)
            self._items += view

    def tensor(self, tensor: object, name: str) -> None:
        """Guard the shape, the dtype, the place and the history of `tensor`."""
        self._tensors.append(tensor)
        self._tensor_names.append(name)
        self._fields.append(_FIELDS(tensor))

    def array(self, array: HostArray, name: str) -> None:
        """Guard the numbers of `array`."""
        self._arrays.append((name, array, _described(array)))

    def hold(self) -> bool:
        """Return whether nothing has changed."""
        entries, others = self._entries, self._others
        try:
            same_entries = all(
                map(is_, map(getitem, entries.sources, entries.keys), entries.values)
            )
        except KeyError:
            return False
        return (
            same_entries
            and all(map(is_, map(call, others.sources, others.keys, _ABSENT), others.values))
            and list(map(len, self._sized)) == self._lengths
            and all(map(is_, chain.from_iterable(self._listed), self._items))
            and list(map(_FIELDS, self._tensors)) == self._fields
            and not (self._arrays and any(_described(x) != old for _, x, old in self._arrays))
        ) or self.change() is None

    def change(self) -> Change | None:
        """Return the first change that matters. Those that do not are taken over."""
        if change := self._entries.change() or self._others.change():
            return change
        for index, (sized, growth) in enumerate(zip(self._sized, self._growth, strict=True)):
            if len(sized) != self._lengths[index]:
                if isinstance(growth, str):
                    return Change(growth)
                table, matters = growth
                if new := [k for k in table.now() if k not in table.before and matters(k)]:
                    return Change(table.name(new[0]))
                self._lengths[index] = len(sized)
        position = 0
        for name, view in zip(self._listed_names, self._listed, strict=True):
            for item in view:
                if not same(item, self._items[position]):
                    return Change(name)
                self._items[position], position = item, position + 1
        for name, tensor, old in zip(self._tensor_names, self._tensors, self._fields, strict=True):
            if _FIELDS(tensor) != old:
                return Change(f"the shape, dtype, place or history of {name}")
        return next((Change(name) for name, x, old in self._arrays if _described(x) != old), None)


def _described(array: HostArray) -> tuple[object, ...]:
    return array.shape, array.dtype, array.tobytes()
