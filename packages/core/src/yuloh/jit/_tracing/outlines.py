"""Arguments and results as a list of tensors, and a hashable outline of all the rest."""

from __future__ import annotations

import dataclasses
import enum
import io
import types
from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

import numpy as np

from yuloh._array.dims import Dim, is_open
from yuloh._array.places import Place
from yuloh._engine.basics import copy
from yuloh._engine.elementwise import operand
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.jit._tracing.refusal import Refusal
from yuloh.nn import Layer

# A tensor's position, or a function that builds the value followed by what that function takes.
Outline: TypeAlias = Any
_EXACT: Final = frozenset({type(None), bool, int, str, bytes, range, type(Ellipsis), Dim})
_NUMBERS: Final = (float, complex, np.number, np.bool_)
_RECORDS: Final = (tuple, list, dict, set, frozenset, slice, types.SimpleNamespace)
_SHARED: Final = (type, types.ModuleType, types.BuiltinFunctionType, enum.Enum, np.dtype, io.IOBase)


def is_constant(value: object) -> bool:
    """Return whether `value` can never change, and has no parts that can."""
    return type(value) in _EXACT or isinstance(value, (*_NUMBERS, Place, np.dtype, enum.Enum))


def same_constant(a: object, b: object) -> bool:
    """Return whether `a` and `b` are constants that no program can tell apart."""
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(same_constant, a, b))
    return type(a) is type(b) and is_constant(a) and repr(a) == repr(b)


class Itself:
    """An object that is compared by identity, or by `label` if that is given."""

    __slots__ = ("_label", "value")

    def __init__(self, value: object, label: object = None) -> None:
        self.value: Final = value
        self._label = id(value) if label is None else label

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Itself) and self._label == other._label

    def __hash__(self) -> int:
        return hash(self._label)


def build(outline: Outline, tensors: Sequence[object]) -> Any:
    """Return the value that has this `outline` and these `tensors`."""
    if type(outline) is int:
        return tensors[outline]
    return outline[0](tensors, *outline[1:])


def _constant(_: Sequence[object], value: object, _kind: type) -> object:
    return value


def _itself(_: Sequence[object], held: Itself) -> object:
    return held.value


def _array(_: Sequence[object], held: Itself) -> object:
    return np.array(held.value)


def _tuple(tensors: Sequence[object], *items: Outline) -> tuple[object, ...]:
    return tuple([build(item, tensors) for item in items])


def _list(tensors: Sequence[object], *items: Outline) -> list[object]:
    return [build(item, tensors) for item in items]


def _rows(tensors: Sequence[object], position: int) -> object:
    stacked = tensors[position]
    if isinstance(stacked, Tensor) and stacked._type.kind == "symbolic":
        return TensorArray.from_stack(stacked)
    return list(stacked) if isinstance(stacked, Tensor) else stacked


def _dict(tensors: Sequence[object], *pairs: tuple[Outline, Outline]) -> dict[object, object]:
    return {build(key, tensors): build(item, tensors) for key, item in pairs}


def _record(tensors: Sequence[object], maker: Itself, parts: Outline) -> object:
    """Make an object as `pickle` would."""
    args, state, items, pairs = build(parts, tensors)
    made: Any = maker.value
    made = made(*args)
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        for table in state if isinstance(state, tuple) else (state,):
            for name, value in (table or {}).items():
                object.__setattr__(made, name, value)
    for item in items:
        made.append(item)
    for key, item in pairs:
        made[key] = item
    return made


class Outliner:
    """Takes values apart. A tensor that occurs twice is listed once."""

    __slots__ = ("_positions", "objects", "tensors")

    def __init__(self) -> None:
        self.tensors: Final[list[Tensor]] = []
        self.objects: Final[list[object]] = []  # those that the outlines hold as they are
        self._positions: dict[int, int] = {}

    def outline(self, value: Any) -> Outline:
        """Return the outline of `value`, and add its tensors to `tensors`."""
        kind = type(value)
        if isinstance(value, Tensor):
            return self.tensor(value)
        if kind is tuple or kind is list or kind is TensorArray:
            if kind is TensorArray and value.stacked is not None:
                return (_rows, self.tensor(value.stacked))
            return (_tuple if kind is tuple else _list, *map(self.outline, value))
        if kind is dict:
            return (_dict, *[(self._label(k), self.outline(v)) for k, v in value.items()])
        if kind in _EXACT or isinstance(value, Place):
            return (_constant, value, kind)
        if isinstance(value, _NUMBERS):  # as keys, -0.0 equals 0.0 and NaN does not equal itself
            return (_itself, Itself(value, (kind, repr(value))))
        return self.other(value)

    def _label(self, value: object) -> Outline:
        """Return the outline of a dict's key."""
        return (_constant, value, type(value)) if type(value) in _EXACT else self.outline(value)

    def tensor(self, value: Tensor) -> Outline:
        """Return the outline of a tensor."""
        position = self._positions.setdefault(id(value), len(self.tensors))
        if position == len(self.tensors):
            self.tensors.append(value)
        return position

    def other(self, value: object) -> Outline:
        """Return the outline of what is no tensor, constant or plain container."""
        record = isinstance(value, _RECORDS) or dataclasses.is_dataclass(value)
        if record and not isinstance(value, type | Layer):
            return self.record(value)
        return self.itself(value)

    def itself(self, value: object) -> Outline:
        """Return an outline that holds `value` itself."""
        self.objects.append(value)
        if isinstance(value, types.MethodType):  # each mention makes a new one
            return (_itself, Itself(value, (id(value.__self__), id(value.__func__))))
        return (_itself, Itself(value))

    def record(self, value: object) -> Outline:
        """Return an outline that builds an object like `value` from its parts."""
        maker, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        parts = (args, state, list(items or ()), list(pairs or ()))
        return (_record, Itself(maker), self.outline(parts))


class ResultOutliner(Outliner):
    """For results: what the call made is made anew each time, and what it found is handed on."""

    __slots__ = ("_found",)

    def __init__(self, found: Callable[[object], bool]) -> None:
        super().__init__()
        self._found = found

    def outline(self, value: Any) -> Outline:
        if is_open(value):
            return self.tensor(copy(operand(value)))
        if not isinstance(value, tuple) and self._found(value):
            return self.itself(value)
        return super().outline(value)

    def other(self, value: object) -> Outline:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return (_array, Itself(value.copy()))
        if isinstance(value, _SHARED):
            return self.itself(value)
        try:
            return self.record(value)
        except (TypeError, RecursionError):
            raise Refusal(f"it returns a {type(value).__name__}, which cannot be copied") from None
