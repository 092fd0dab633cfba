"""Tables that are worked out from index tensors once, and kept while those stay the same."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from yuloh._array.dims import unknowns
from yuloh._engine.modes import Tensors, intercepting, modes, tracing
from yuloh._engine.op import Op, Primitive
from yuloh._engine.storage import alias_of

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class _Entry(NamedTuple):
    """Results, and the tensors whose ids are in their key. It goes when one of those does."""

    results: Tensors
    watched: list[weakref.ref[Tensor]]


Table: TypeAlias = "dict[Hashable, _Entry]"

# For tensors that may be written. It is short, since a data set may hold very many such tensors.
_recent: Final[Table] = {}
_MOST_RECENT: Final = 8
_traced: Final[weakref.WeakSet[Op]] = weakref.WeakSet()


def frozen(x: Tensor) -> Tensor:
    """Promise that the values of `x` never change, since no user can reach it, and return it."""
    if x._derived is None:
        x._derived = {}
    return x


class _Forget:
    """Drops an entry. It reaches the table through its owner, so that it makes no cycle."""

    def __init__(self, owner: Tensor | None, key: Hashable) -> None:
        self._owner, self._key = None if owner is None else weakref.ref(owner), key

    def __call__(self, _: object) -> None:
        table = _recent if self._owner is None else getattr(self._owner(), "_derived", {})
        table.pop(self._key, None)


def is_derived(op: Op) -> bool:
    """Return whether `derived` has put `op` in a graph."""
    return op in _traced


def derived(op: Primitive, *sources: Tensor, **attrs: object) -> Tensors:
    """Return `op.many(*sources, **attrs)` as `frozen` tensors, from an earlier call if possible.

    The results have no gradient. If the sources are frozen and hold numbers, `op` runs now and is
    left out of a graph that is being built.
    """

    def compute() -> Tensors:
        if modes.tracer is not None:
            _traced.add(op)
        with intercepting():
            return tuple(map(frozen, op.apply(sources, attrs)))

    tracer, owner = modes.tracer, None
    key: tuple[Hashable, ...] = (op, *map(id, sources), *attrs.items())
    if any(x._derived is None for x in sources):
        storages = [alias_of(x).storage for x in sources]
        if tracer is not None or any(storage.pinned for storage in storages):
            return compute()
        key += tuple([(s.epoch, alias_of(x).bound) for x, s in zip(sources, storages, strict=True)])
    elif symbolic := [x for x in sources if x._type.kind == "symbolic"]:
        if tracer is None or not all(map(tracer.owns, symbolic)):
            return compute()
        owner = symbolic[0]
    elif any(True for _ in unknowns(tuple(attrs.values()))):
        return compute()
    else:
        owner, tracer = sources[0], None
    table = _recent if owner is None or owner._derived is None else owner._derived
    entry = table.get(key)
    if entry is None:
        with tracing(tracer):
            results = compute()
        forget = _Forget(owner, key)
        entry = table[key] = _Entry(results, [weakref.ref(x, forget) for x in sources])
        for old in list(_recent)[:-_MOST_RECENT]:
            with contextlib.suppress(KeyError):  # another thread has dropped it
                del _recent[old]
    return entry.results
