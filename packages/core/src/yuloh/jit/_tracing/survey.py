"""The Python state that traced code can reach, as it was before the code got to it.

Code can only get at an attribute by a name in its text. So the survey starts from the function
and its arguments, and follows those attributes whose names are in code that has begun to run.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import gc
import re
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Final

import numpy as np

from yuloh._array.protocol import HostArray
from yuloh._engine.tape import Leaf, Node
from yuloh._engine.tensor import fresh
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.jit._tracing.guards import Guards
from yuloh.jit._tracing.holders import (
    ABSENT,
    BOOKKEEPING,
    CELL,
    COLLECTIONS,
    Items,
    Table,
    Variable,
    has_attributes,
)
from yuloh.jit._tracing.origins import Origin, origin_of_file, origin_of_module
from yuloh.jit._tracing.outlines import is_constant

_HEAP_TYPE: Final = 1 << 9
_CACHED: Final = type(functools.cache(len))
_HARMLESS: Final = (
    re.Pattern, type(threading.Lock()), type(threading.RLock()), np.ufunc, np.generic, slice,
    types.CodeType, contextvars.Token,
)  # fmt: skip
# The parts of objects that never change, but that lead to state.
_PARTS: Final[dict[type, tuple[str, ...]]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_WINDOWS: Final[tuple[type, ...]] = (
    types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items()),
)  # fmt: skip


def is_symbolic(value: object) -> bool:
    """Return whether `value` is a tensor of a graph, or a container that holds one."""
    if isinstance(value, Tensor):
        return any(x._type.kind == "symbolic" for x in getattr(value._data, "parts", (value,)))
    if isinstance(value, TensorArray):
        return is_symbolic([value.stacked, *list.copy(value)])
    if isinstance(value, Mapping):
        return any(map(is_symbolic, value.values()))
    return isinstance(value, tuple | list) and any(map(is_symbolic, value))


class _Object:
    """A table of attributes, the code that may know its names, and those that are followed."""

    __slots__ = ("followed", "is_open", "origins", "table")

    def __init__(self, table: Table, origins: frozenset[Origin]) -> None:
        self.table, self.origins = table, origins
        self.followed: set[Hashable] = set()
        self.is_open = False  # whether any name may be read


@functools.lru_cache(1024)
def _origins(kind: type) -> frozenset[Origin]:
    bases = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "typing", "abc")]
    return frozenset({Origin.USER, *(origin_of_module(base.__module__) for base in bases)})


class Survey:
    """Copies of all that has been reached. They tell what has changed, and become guards.

    One that is made `within` another, for a branch or a loop, starts with the names of that one,
    and leaves the histories of tensors to the graph.
    """

    def __init__(self, within: Survey | None = None) -> None:
        self.iterators: Final[list[str]] = []  # those that cannot be wound back
        self._is_inner = within is not None
        self.found: Final[dict[int, object]] = {}
        self.opaque: Final[dict[int, str]] = {}  # objects whose state cannot be seen
        self.items: Final[list[Items]] = []
        self.dicts: Final[list[Table]] = []
        self.arrays: Final[list[tuple[str, HostArray, HostArray]]] = []
        self.tensors: Final[list[tuple[str, Tensor, Node | None]]] = []
        self.generators: Final[list[tuple[str, Any, str, object]]] = []
        self.caches: Final[list[tuple[str, Any]]] = []
        self._objects: Final[dict[int, _Object]] = {}
        self._names: Final[dict[Origin, set[Hashable]]] = {
            origin: set[Hashable](within._names[origin] if within else ()) for origin in Origin
        }
        self._names[Origin.USER] |= {"__wrapped__", CELL}
        self._waiting: Final = collections.defaultdict[Hashable, list[_Object]](list)
        self._queue: Final[list[tuple[object, str]]] = []

    def reach(self, value: object, label: str) -> None:
        """Take in `value`, and what leads on from it."""
        self._queue.append((value, label))
        self._drain()

    def learn(self, names: Iterable[str], origin: Origin) -> None:
        """Follow the attributes with these `names`, which code of this `origin` mentions."""
        new = set(names) - self._names[origin] - BOOKKEEPING
        self._names[origin] |= new
        for name in new:
            for waiting in self._waiting.get(name, ()):
                if origin in waiting.origins:
                    self._follow(waiting, name)
        self._drain()

    def reach_globals(self, table: dict[str, object], names: Iterable[str]) -> None:
        """Follow these `names` among the globals in `table`."""
        for name in names:
            self._follow(self._globals(table), name)
        self._drain()

    def open(self, value: object, names: frozenset[str], depth: int) -> None:
        """Follow all attributes of `value`, and of what `names` lead to within `depth` steps."""
        known = self._objects.get(id(vars(value) if type(value) is types.ModuleType else value))
        if known is not None and not isinstance(value, Tensor):
            known.is_open = True
            for name, part in known.table.before.items():
                if name not in BOOKKEEPING and not str(name).startswith("__"):
                    self._follow(known, name)
                    self._drain()
                    if depth and name in names:
                        self.open(part, names, depth - 1)

    def _globals(self, table: dict[str, object]) -> _Object:
        if id(table) not in self._objects:
            self._objects[id(table)] = _Object(Table(table, "", items=True), frozenset())
        return self._objects[id(table)]

    def _follow(self, known: _Object, key: Hashable) -> None:
        if key not in known.followed:
            known.followed.add(key)
            label = known.table.name(key)
            self._queue.append((known.table.before.get(key), label[-60:]))

    def _add(self, known: _Object) -> None:
        for key in known.table.before:
            if self._matters(known, key):
                self._follow(known, key)
            else:
                self._waiting[key].append(known)

    def _matters(self, known: _Object, key: Hashable) -> bool:
        if key in BOOKKEEPING:
            return False
        return known.is_open or any(key in self._names[origin] for origin in known.origins)

    def _attributes(self, value: object, label: str, origins: frozenset[Origin]) -> None:
        known = self._objects[id(value)] = _Object(Table(value, label), origins)
        self._add(known)

    def _drain(self) -> None:
        while self._queue:
            value, label = self._queue.pop()
            if id(value) not in self.found and not is_constant(value) and value is not ABSENT:
                self.found[id(value)] = value
                self._queue.extend((part, label) for part in self._take(value, label))

    def _take(self, value: Any, label: str) -> Iterable[object]:
        """Copy the state of `value`. Return its parts that no name is needed for."""
        kind = type(value)
        if kind in _PARTS:
            return [getattr(value, name) for name in _PARTS[kind]]
        if kind is types.FunctionType:
            return self._function(value, label)
        if isinstance(value, type):
            if value.__flags__ & _HEAP_TYPE and origin_of_module(value.__module__) in (
                Origin.USER, Origin.LIBRARY,
            ):  # fmt: skip
                self._attributes(value, value.__name__, _origins(value))
            return value.__bases__
        if isinstance(value, types.ModuleType):
            if origin_of_module(value.__name__) is Origin.USER:
                known = self._globals(vars(value))
                known.origins = frozenset({Origin.USER})
                self._add(known)
            return ()
        if isinstance(value, Tensor):
            return self._tensor(value, label)
        if isinstance(value, TensorArray):
            return ()
        if hasattr(kind, "_is_static_function"):
            return [value.__wrapped__]
        return self._instance(value, label)

    def _function(self, function: types.FunctionType, label: str) -> Iterator[object]:
        code = function.__code__
        users = origin_of_file(code.co_filename) is Origin.USER
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if not users:
                yield Table(cell, name).before.get(CELL)
            elif id(cell) not in self._objects:
                self._attributes(cell, name, frozenset({Origin.USER}))
        if users:
            self._attributes(function, label, frozenset({Origin.USER}))
            yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())

    def _tensor(self, tensor: Tensor, label: str) -> Iterable[object]:
        if self._is_inner or is_symbolic(tensor):
            del self.found[id(tensor)]
            return ()
        self.tensors.append((label, tensor, fresh(tensor)._node))
        self._attributes(tensor, label, frozenset({Origin.USER, Origin.LIBRARY}))
        return [type(tensor)] if origin_of_module(type(tensor).__module__) is Origin.USER else []

    def hooks_of(self, leaf: Leaf) -> None:
        """Take in the hooks of a leaf that a backward pass is about to reach."""
        if id(leaf) not in self._objects:
            known = self._objects[id(leaf)] = _Object(Table(leaf, "a leaf"), frozenset())
            self._follow(known, "hooks")
            self._follow(known, "listeners")
            self._drain()

    def _instance(self, value: Any, label: str) -> Iterator[object]:
        kind: Any = type(value)
        origins = _origins(kind)
        if isinstance(value, dict):
            self.dicts.append(table := Table(value, label, items=True))
            self._queue.extend((item, table.name(k)[-60:]) for k, item in table.before.items())
        elif isinstance(value, COLLECTIONS):
            self.items.append(Items(value, label))
            yield from value
        elif isinstance(value, tuple | frozenset):
            yield from value
        elif isinstance(value, np.ndarray):
            self.arrays.append((label, value, value.copy()))
            yield from value.flat if value.dtype == object else ()
        elif isinstance(value, np.random.Generator | np.random.RandomState):
            self.note_generator(value, label)
        elif isinstance(value, _WINDOWS):
            yield from gc.get_referents(value)
        elif isinstance(value, weakref.ref):
            yield value()
        elif kind is _CACHED:
            self.caches.append((label, value))
            yield value.__wrapped__
        elif isinstance(value, Iterator) and not isinstance(kind.__next__, types.FunctionType):
            if not hasattr(value, "fileno"):  # files are caught when they are used
                self.iterators.append(label)
        elif not has_attributes(value) and not isinstance(value, _HARMLESS):
            self.opaque[id(value)] = label
        plain = Origin.ENGINE in origins or isinstance(value, (dict, _CACHED, *COLLECTIONS))
        if has_attributes(value) and (
            not plain or origin_of_module(kind.__module__) is Origin.USER
        ):
            self._attributes(value, label, origins)
            yield kind

    def note_generator(self, generator: Any, label: str) -> None:
        """Copy the state of one of NumPy's generators."""
        modern = isinstance(generator, np.random.Generator)
        state = generator.bit_generator.state if modern else generator.get_state(legacy=False)
        self.generators.append((label, generator, _text(state), state))

    def drawn(self) -> list[tuple[str, Callable[[], None]]]:
        """Return the name of each generator that has been drawn from, and how to undo that."""
        found: list[tuple[str, Callable[[], None]]] = []
        for label, generator, text, state in self.generators:
            if isinstance(generator, np.random.Generator):
                bits = generator.bit_generator
                if _text(bits.state) != text:
                    found.append((label, functools.partial(setattr, bits, "state", state)))
            elif _text(generator.get_state(legacy=False)) != text:
                found.append((label, functools.partial(generator.set_state, state)))
        return found

    def variables_holding(self, value: object) -> list[Variable]:
        """Return the places that held `value`."""
        return [Variable(t, k) for t in self._tables() for k, v in t.before.items() if v is value]

    def has_read(self, owner: object, key: str) -> bool:
        """Return whether code that ran may have read this attribute of `owner`."""
        return id(owner) in self._objects and key in self._objects[id(owner)].followed

    def has_memory_of(self, tensor: Tensor) -> bool:
        """Return whether `tensor` has been reached, or shares memory with one that has."""
        alias = tensor._alias
        if id(tensor) in self.found or alias is None or tensor._type.kind != "dense":
            return id(tensor) in self.found
        return any(
            x._alias is not None and x._alias.storage is alias.storage for _, x, _ in self.tensors
        )

    def _tables(self) -> list[Table]:
        return [*self.dicts, *(known.table for known in self._objects.values())]

    def changed_variables(self) -> list[Variable]:
        """Return the attributes, globals, cells and items of dicts that have other values now."""
        changed = (Variable(table, key) for table in self._tables() for key in table.changed())
        return [variable for variable in changed if not self._is_aside(variable)]

    def _is_aside(self, variable: Variable) -> bool:
        """Return whether `variable` is a global that Python itself or another thread has set."""
        known = self._objects.get(id(variable.table.owner))
        is_global = known is not None and known.table is variable.table and not variable.table.label
        return is_global and variable.key not in self._names[Origin.USER]

    def changed_contents(self) -> list[tuple[str, object]]:
        """Return the lists, sets, arrays and tensors that have changed, with their names."""
        return [
            *((items.label, items.owner) for items in self.items if items.changed()),
            *((name, x) for name, x, old in self.arrays if x.tobytes() != old.tobytes()),
            *((name, x) for name, x, node in self.tensors if x._node is not node),
        ]

    def filled_caches(self) -> list[tuple[str, Any]]:
        """Return the functions under `functools.cache` that have kept a tensor of the graph."""
        return [
            (name, cached)
            for name, cached in self.caches
            if any(is_symbolic(part) for part in gc.get_referents(cached))
        ]

    def restore(self) -> None:
        """Undo every change."""
        for items in self.items:
            items.restore()
        for variable in self.changed_variables():
            variable.set(variable.before)
        for _, array, old in self.arrays:
            if array.tobytes() != old.tobytes():
                np.copyto(array, old)
        for _, tensor, node in self.tensors:
            if tensor._node is not node:
                tensor._node, tensor._parked = node, None
        for _, undo in self.drawn():
            undo()
        self.drop_symbolic()

    def drop_symbolic(self) -> None:
        """Undo the changes that have left a tensor of the graph behind."""
        for items in self.items:
            if is_symbolic(list(items.owner)):
                items.restore()
        for variable in self.changed_variables():
            if is_symbolic(variable.get()):
                variable.set(variable.before)
        for _, cached in self.filled_caches():
            cached.cache_clear()

    def guards(self, variables: Iterable[Variable]) -> Guards:
        """Return the guards of all that was reached but `variables`, which are passed instead."""
        guards, passed = Guards(), {variable.identity for variable in variables}
        owners = {owner for owner, _ in passed}

        def guard(
            table: Table, keys: Iterable[Hashable], matters: Callable[[Hashable], bool]
        ) -> None:
            owner = id(table.owner)
            for key in keys:
                if (owner, key) not in passed and not is_symbolic(table.before.get(key)):
                    guards.value(table, key)
            guards.keys(table, lambda key: (owner, key) not in passed and matters(key))

        names = self._names
        for known in self._objects.values():
            pools = [names[origin] for origin in known.origins]
            guard(known.table, known.followed, functools.partial(_among, pools, known.is_open))
        for table in self.dicts:
            tensors = any(type(item) is Tensor for item in table.before.values())
            if id(table.owner) in owners or (tensors and type(table.owner) is dict):
                guard(table, table.before, lambda _: True)
            else:
                guards.contents(table, table.owner.keys(), table.owner.values())
        for items in self.items:
            guards.contents(items, items.owner)
        for label, array, _ in self.arrays:
            guards.array(array, label)
        for label, tensor, _ in self.tensors:
            guards.tensor(tensor, label)
        return guards


def _among(pools: list[set[Hashable]], everything: bool, key: Hashable) -> bool:
    return key not in BOOKKEEPING and (everything or any(key in pool for pool in pools))


def _text(state: object) -> str:
    if isinstance(state, dict):
        return "".join(map(_text, state.values()))
    return state.tobytes().hex() if isinstance(state, np.ndarray) else f"{state!r},"
