"""Python's built-in functions, for lengths and numbers that only a run of the graph will tell."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import MethodType
from typing import Any, Final, NoReturn

from yuloh._array import dtypes
from yuloh._array.callers import user_line
from yuloh._array.dims import deferred, is_open
from yuloh._array.places import as_place
from yuloh._engine.basics import FILL, as_type, copy
from yuloh._engine.elementwise import operand
from yuloh._engine.modes import modes
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import detached, reshaped
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.jit._tracing.effects import Effects
from yuloh.jit._tracing.refusal import Refusal
from yuloh.jit._tracing.watch import current, unwatched


def as_tensor(value: Any) -> Tensor:
    """Return a number or an open length as a 0-d tensor, and a tensor as it is."""
    if isinstance(value, Tensor):
        return value
    x = operand(value)
    return FILL(x, shape=(), dtype=x.dtype, place=as_place(None))


def _is_undecided(value: object) -> bool:
    return is_open(value) or (isinstance(value, Tensor) and modes.tracer is not None)


class Rounds:
    """Items by position, of which only a run of the graph may tell how many there are."""

    def __init__(self, length: Any, item: Callable[[Tensor], object]) -> None:
        self.length: Final = length
        self.item: Final = item

    @classmethod
    def of_range(cls, numbers: range) -> Rounds:
        """Return the rounds of a Python range."""
        return cls(len(numbers), lambda index: numbers.start + index * numbers.step)

    def __iter__(self) -> NoReturn:
        raise Refusal.here("only a for statement can go over items whose number a tensor decides")


def rounds_of(items: object) -> Rounds | None:
    """Return `items` as rounds, if a tensor can index them."""
    if isinstance(items, TensorArray) and items.stacked is not None:
        items = items.stacked
    if isinstance(items, Tensor) and items.ndim:
        return Rounds(shape_of(items)[0], items.__getitem__)
    if isinstance(items, range):
        return Rounds.of_range(items)
    return items if isinstance(items, Rounds) else None


def _open_rounds(items: object) -> Rounds | None:
    rounds = None if isinstance(items, range) else rounds_of(items)
    return rounds if rounds is not None and _is_undecided(rounds.length) else None


def _bound(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    if value.dtype.inexact:
        raise TypeError(f"only a tensor of one integer is an index, not {value._type}")
    return reshaped(as_type(value, dtypes.int64), ())


def _range(*bounds: Any) -> range | Rounds:
    if not any(map(_is_undecided, bounds)):
        return range(*bounds)
    given = list(map(_bound, bounds))
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    return Rounds(-((start - stop) // step), lambda index: index * step + start)


def _enumerate(iterable: Any, start: int = 0) -> object:
    rounds = _open_rounds(iterable)
    if rounds is None:
        return enumerate(iterable, start)
    return Rounds(rounds.length, lambda index: (index + start, rounds.item(index)))


def _reversed(items: Any) -> object:
    rounds = _open_rounds(items)
    if rounds is None:
        return reversed(items)
    return Rounds(rounds.length, lambda index: rounds.item(-index - 1 + rounds.length))


def _zip(*columns: Any, strict: bool = False) -> object:
    found = [rounds for column in columns if (rounds := rounds_of(column)) is not None]
    if not any(map(_open_rounds, columns)) or len(found) < len(columns):
        return zip(*columns, strict=strict)
    lengths = [rounds.length for rounds in found]
    if strict and any(length is not lengths[0] and length != lengths[0] for length in lengths):
        raise Refusal.here("the lengths of a strict zip are known only when the graph runs")
    shortest = functools.reduce(Tensor.minimum, map(as_tensor, lengths))
    return Rounds(shortest, lambda index: tuple(rounds.item(index) for rounds in found))


def _len(value: Any) -> Any:
    if isinstance(value, TensorArray):
        return value.length()
    if isinstance(value, Tensor) and value.ndim:
        return shape_of(value)[0]
    return len(value)


def _extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) < 2 or not any(map(_is_undecided, args)):
            return pick(*args, **kwargs)
        if not any(isinstance(x, Tensor | float) for x in args):
            return deferred(pick, *args)
        best = args[0]
        for x in args[1:]:  # as Python does, it keeps the first of equals
            better = x > best if pick is max else x < best
            best = better.where(x, best) if isinstance(better, Tensor) else x if better else best
        return best

    return extreme


def _stays_a_tensor(value: object) -> bool:
    # A static function must give Python's own numbers, but an export has only tensors.
    return _is_undecided(value) and (current.watch is None or current.watch.effects is None)


def _item(x: Tensor, *index: int) -> Tensor:
    flat = reshaped(x, (x._type.size,)) if len(index) == 1 else x
    return reshaped(copy(detached(flat[index])), ())


def values_of(method: MethodType) -> Callable[..., Tensor] | None:
    """Return what stands for a tensor's `item` or `numpy` in an export, if `method` is one."""
    x = method.__self__
    if isinstance(x, Tensor) and _stays_a_tensor(x):
        if method.__func__ is Tensor.item:
            return functools.partial(_item, x)
        if method.__func__ is Tensor.numpy:
            return lambda: copy(detached(x))
    return None


def _number(kind: type) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        value: Any = args[0] if len(args) == 1 else None
        if is_open(value) and kind is not bool:
            return (
                value * 1.0 if kind is float else value if value.integral else deferred(int, value)
            )
        if _stays_a_tensor(value):
            dtype = {bool: dtypes.bool, int: dtypes.int64, float: dtypes.default_float()}[kind]
            return reshaped(as_type(as_tensor(value), dtype), ())
        return kind(*args, **kwargs)

    return convert


def _sqrt(value: Any) -> Any:
    return value**0.5 if is_open(value) else math.sqrt(value)


def _sum(items: Any, /, start: Any = 0) -> Any:
    if isinstance(items, TensorArray) and items.stacked is not None:
        return start + items.stacked.sum(0)
    return sum(items, start)


def _effects(what: str) -> Effects | None:
    watch = current.watch
    if watch is not None and watch.effects is not None and len(watch.surveys) > 1:
        raise Refusal.here(f"whether it {what} depends on a tensor")
    return None if watch is None or modes.tracer is None else watch.effects


def _print(*args: Any, **kwargs: Any) -> None:
    effects = _effects("prints")
    if effects is None:
        print(*args, **kwargs)
    else:
        with unwatched():
            effects.later(print, *args, **kwargs)


def step_schedule(step: MethodType, *args: Any, **kwargs: Any) -> object:
    """Have Python step a schedule of learning rates around each run."""
    effects = _effects("steps a schedule")
    if effects is None:
        return step(*args, **kwargs)
    effects.schedules.append((step.__self__, user_line()))
    with unwatched():
        effects.later(step, *args, **kwargs)
    return None


BUILT_IN: Final[dict[object, Callable[..., object]]] = {
    range: _range,
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    len: _len,
    sum: _sum,
    math.sqrt: _sqrt,
    print: _print,
    **{pick: _extreme(pick) for pick in (min, max)},
    **{kind: _number(kind) for kind in (bool, int, float)},
}
