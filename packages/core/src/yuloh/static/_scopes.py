"""Scopes: the values of programs' state, by name."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Final

from yuloh._array.places import PlaceLike
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import copy
from yuloh._engine.modes import grad_mode, intercepting, tracing
from yuloh._engine.mutation import rebind, write
from yuloh._engine.views import detached
from yuloh._ops.creation import to_tensor, zeros
from yuloh._tensor import Tensor
from yuloh._tensor.copying import take_over
from yuloh._tensor.size import Size


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """Run operations now and unrecorded, even while a program is being built."""
    with tracing(None), intercepting(), grad_mode(False):
        yield


class _CallableSize(Size):
    __slots__ = ()

    def __call__(self) -> list[int]:
        return list(self)


class DenseTensor(Tensor):
    """The values of a variable in a scope. A parameter's share its memory."""

    def __init__(self, values: Tensor | None = None) -> None:
        with at_once():
            take_over(self, zeros([0]) if values is None else detached(values))
        self._has_fixed_type = values is not None

    @property
    def shape(self) -> _CallableSize:
        """The length of each axis. It may be called, since in Paddle it is a method."""
        return _CallableSize(super().shape)

    def set(self, array: HostArray | Tensor, place: PlaceLike | None = None) -> None:
        """Copy `array` in. A parameter keeps its shape, dtype and place."""
        with at_once():
            new = to_tensor(array, place=self.place if self._has_fixed_type else place)
            if not self._has_fixed_type:
                rebind(self, new)
            elif new._type.spec != self._type.spec:
                raise ValueError(f"set: the variable is {self._type}, but the array is {new._type}")
            else:
                write(self, new)


class ScopeVariable:
    """A name's place in a scope."""

    def __init__(self, tensor: DenseTensor) -> None:
        self._tensor = tensor

    def get_tensor(self) -> DenseTensor:
        """Return the values, through which they can also be set."""
        return self._tensor


_scopes: Final[weakref.WeakSet[Scope]] = weakref.WeakSet()
# Programs are defined in terms of scopes, so their module adds the way to find their state.
finders: Final[list[Callable[[str], Tensor | None]]] = []


class Scope:
    """Values for the parameters and the other state of programs.

    The first scope to use a parameter works on the parameter itself. Any other scope starts from a
    copy of it, which only runs in that scope change.

    Examples:
        >>> scope = yuloh.static.Scope()
        >>> scope.var("a").get_tensor().set(np.ones(2))
        >>> scope.var("a").get_tensor().tolist(), scope.find_var("b")
        ([1.0, 1.0], None)
    """

    def __init__(self) -> None:
        self._variables: dict[str, DenseTensor] = {}
        self._own: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        _scopes.add(self)

    def holder(self, tensor: Tensor) -> Tensor:
        """Return the tensor that has the values of a program's state in this scope."""
        if id(tensor) in self._own:
            return tensor
        held = self._variables.get(tensor.name)
        if held is not None and held._type.size:
            if held._type.spec != tensor._type.spec:
                raise ValueError(
                    f"{tensor.name!r} is {held._type} in the scope, not {tensor._type}"
                )
            return held
        if not any(id(tensor) in scope._own for scope in _scopes):
            self._own[id(tensor)] = tensor
            return tensor
        with at_once():
            held = self._variables[tensor.name] = DenseTensor(copy(tensor))
        held.name, held.persistable, held.stop_gradient = tensor.name, True, tensor.stop_gradient
        return held

    def find_var(self, name: str) -> ScopeVariable | None:
        """Return the variable of this name, or None if neither this scope nor a program has it."""
        if name in self._variables:
            return ScopeVariable(self._variables[name])
        for find in finders:
            if (tensor := find(name)) is not None:
                return ScopeVariable(DenseTensor(self.holder(tensor)))
        return None

    def var(self, name: str) -> ScopeVariable:
        """Return the variable of this name, which starts empty if it is new."""
        return self.find_var(name) or ScopeVariable(self._variables.setdefault(name, DenseTensor()))

    def local_var_names(self) -> list[str]:
        """Return the names that this scope has values for."""
        return [*(tensor.name for tensor in self._own.values()), *self._variables]


class _Current(threading.local):
    def __init__(self) -> None:
        self.scope = _GLOBAL


_GLOBAL: Final = Scope()
_current: Final = _Current()


def global_scope() -> Scope:
    """Return the scope that this thread runs programs in, unless it names another."""
    return _current.scope


def scope_or_global(scope: Scope | None) -> Scope:
    """Return `scope`, or the global one for None."""
    if not isinstance(scope, Scope | None):
        raise TypeError(f"scope must be a Scope, not {type(scope).__name__}")
    return scope or _current.scope


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global scope inside a `with` block."""
    before, _current.scope = _current.scope, scope_or_global(scope)
    try:
        yield
    finally:
        _current.scope = before
