"""What rewritten functions call in place of Python's control flow.

On Python's own values each of these does just what the statement or the operator would.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Final, TypeVar

from yuloh._array import dtypes
from yuloh._array.dims import Dim, differ, unknowns
from yuloh._engine.basics import as_type
from yuloh._engine.modes import modes
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.jit._control import stand_ins
from yuloh.jit._control.sources import rewritten, with_code
from yuloh.jit._control.stand_ins import Rounds, as_tensor, rounds_of
from yuloh.jit._control.statements import Block, branch, loop
from yuloh.jit._settings import NOT_REWRITTEN, settings
from yuloh.jit._tracing.origins import Origin, origin_of_file
from yuloh.jit._tracing.refusal import Refusal
from yuloh.jit._tracing.watch import Watch, current, unwatched
from yuloh.optimizer.lr import LRScheduler

E = TypeVar("E")
_MOST_UNROLLED: Final = 16  # rounds of a range that a tensor may cut short
_MOST_ROUNDS: Final = 256  # of an iterator that a tensor may cut short
# Modules of yuloh that never call back into the user's code, or whose calls the watch must see.
_LEFT_ALONE: Final = ("yuloh.optimizer", "yuloh.jit", "yuloh.static", "yuloh.nn._parameter")


def _watch_for(value: object) -> Watch | None:
    """Return the watch if only a run of the graph will tell the truth of `value`."""
    if isinstance(value, TensorArray):
        value = value.length()
    undecided = isinstance(value, Tensor | Dim) and modes.tracer is not None
    return current.watch if undecided else None


def _truth(value: Any) -> Tensor:
    if isinstance(value, TensorArray):
        value = value.length()
    x = as_tensor(value if isinstance(value, Tensor | Dim) else bool(value))
    if differ(x._type.size, 1):
        raise ValueError(f"a condition must have one element, not shape {list(shape_of(x))}")
    return reshaped(as_type(x, dtypes.bool), ())


def _decided(value: object) -> Tensor | bool:
    return _truth(value) if _watch_for(value) else bool(value)


def choose(
    test: object, then: Block, otherwise: Block, temporaries: Sequence[str] = (),
    roots: Sequence[object] = (),
) -> Any:  # fmt: skip
    """Do an `if`, or a conditional expression."""
    if watch := _watch_for(test):
        return branch(watch, _truth(test), (then, otherwise), temporaries, roots)
    return then() if test else otherwise()


def not_(value: object) -> Tensor | bool:
    """Do `not`."""
    return ~_truth(value) if _watch_for(value) else not value


def and_(first: Block, *rest: Block) -> object:
    """Do `and`."""
    value = first()
    return choose(value, lambda: and_(*rest), lambda: value, roots=rest) if rest else value


def or_(first: Block, *rest: Block) -> object:
    """Do `or`."""
    value = first()
    return choose(value, lambda: value, lambda: or_(*rest), roots=rest) if rest else value


def all_true(first: Block, *rest: Block) -> object:
    """Do `and` where only the truth of the result matters."""
    value = _decided(first())
    return choose(value, lambda: all_true(*rest), lambda: False, roots=rest) if rest else value


def any_true(first: Block, *rest: Block) -> object:
    """Do `or` where only the truth of the result matters."""
    value = _decided(first())
    return choose(value, lambda: True, lambda: any_true(*rest), roots=rest) if rest else value


def _is_open_shape(value: object) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(n, Dim) for n in value)


def _compared(name: str, a: Any, b: Any) -> object:
    if isinstance(a, Dim) or isinstance(b, Dim):
        if isinstance(a, int | float | Dim) and isinstance(b, int | float | Dim):
            difference = a - b
            is_known = not any(True for _ in unknowns(difference))
            a, b = (difference, 0) if is_known else (as_tensor(a), b)
    elif name in ("eq", "ne") and (_is_open_shape(a) or _is_open_shape(b)):
        kind = list if isinstance(a, list) else tuple
        if isinstance(a, kind) and isinstance(b, kind) and len(a) == len(b):
            equal: Any = True
            for answer in map(functools.partial(_compared, "eq"), a, b):
                equal = False if answer is False or equal is False else answer & equal
            return equal if name == "eq" else not_(equal)
    return getattr(operator, name)(a, b)


def compare(names: str, a: object, b: object, *rest: Block) -> object:
    """Do a chain of comparisons, whose operands may be open lengths."""
    name, _, others = names.partition(" ")
    value = _compared(name, a, b)
    if not rest:
        return value
    return choose(value, lambda: compare(others, b, rest[0](), *rest[1:]), lambda: value, (), rest)


def repeat(test: Block, body: Block, stopped: Block, temporaries: Sequence[str]) -> None:
    """Do a `while`. It runs in Python until a tensor decides whether it goes on."""

    def goes_on() -> object:
        return choose(stopped(), lambda: False, lambda: _decided(test()), roots=[test])

    def round() -> Tensor:
        body()
        return _truth(goes_on())

    while (pred := goes_on()) is True:
        body()
    if watch := _watch_for(pred):
        loop(watch, _truth(pred), round, temporaries, (test, body, stopped))


def _count(
    watch: Watch, rounds: Rounds, body: Callable[[Any], object], stopped: Block,
    temporaries: Sequence[str],
) -> None:  # fmt: skip
    state: dict[str, Any] = {"round": 0}
    length = as_tensor(rounds.length)

    def goes_on() -> Tensor:
        return _truth(state["round"] < length) & _truth(not_(stopped()))

    def round() -> Tensor:
        body(rounds.item(as_tensor(state["round"])))
        state["round"] += 1
        return goes_on()

    loop(watch, goes_on(), round, temporaries, (body, stopped, state))


def iterate(
    items: Iterable[object], body: Callable[[Any], object], stopped: Block,
    temporaries: Sequence[str],
) -> None:  # fmt: skip
    """Do a `for`. It is unrolled unless tensors decide how many rounds it makes."""
    rounds = rounds_of(items)
    if rounds is not None and (watch := _watch_for(rounds.length)):
        _count(watch, rounds, body, stopped, temporaries)
        return
    undecided = 0
    for index, item in enumerate(items):
        if watch := _watch_for(stopped()):
            if isinstance(items, range) and len(items) - index > _MOST_UNROLLED:
                _count(watch, Rounds.of_range(items[index:]), body, stopped, temporaries)
                return
            undecided += 1
            if undecided > _MOST_ROUNDS and not isinstance(items, Sized):
                raise Refusal.here("only a tensor ends this loop, whose items come from Python")
        choose(stopped(), lambda: None, functools.partial(body, item), roots=[body])
        if stopped() is True:
            return


def collect(items: Iterable[Any], each: Callable[[Iterable[Any]], Iterable[Any]]) -> object:
    """Do a list comprehension or a generator expression, which `each` is for given items."""
    rounds = rounds_of(items)
    if rounds is None or (watch := _watch_for(rounds.length)) is None:
        return each(items)
    found = TensorArray()
    _count(watch, rounds, lambda item: found.extend(each([item])), lambda: False, ())
    return found


def raised(error: E) -> E:
    """Note that a `raise` statement is about to raise `error`, which may be a class."""
    made: Any = error() if isinstance(error, type) else error
    if current.watch is not None:
        current.watch.raised = made
    return made  # type: ignore[no-any-return]  # a class stands for its instance here


@contextlib.contextmanager
def handling() -> Iterator[None]:
    """Note that a `try` statement is open."""
    watch = current.watch or Watch(rewrites=False)
    watch.handlers += 1
    try:
        yield
    finally:
        watch.handlers -= 1


def _function(function: types.FunctionType) -> types.FunctionType:
    origin, module = (
        origin_of_file(function.__code__.co_filename),
        function.__globals__.get("__name__"),
    )
    if origin is Origin.USER:
        within = f"{module}."
        ignored = any(within.startswith(f"{name}.") for name in settings.ignored)
        if ignored or vars(function).get(NOT_REWRITTEN):
            return function
    elif module != "contextlib" and (
        origin is not Origin.LIBRARY or str(module).startswith(_LEFT_ALONE)
    ):
        return function
    with unwatched():
        new = rewritten(function, only_calls=origin is not Origin.USER)
    if new is None and current.watch is not None:
        current.watch.not_rewritten.add(function.__code__)
    return function if new is None else with_code(function, new.code, sys.modules[__name__])


def callee(function: Any) -> Any:
    """Return `function` with its control flow rewritten, where that is possible."""
    kind = type(function)
    if kind is types.FunctionType:
        return _function(function)
    if kind is types.MethodType:
        if isinstance(function.__self__, LRScheduler) and function.__name__ == "step":
            return functools.partial(stand_ins.step_schedule, function)
        if stand_in := stand_ins.values_of(function):
            return stand_in
        return types.MethodType(callee(function.__func__), function.__self__)
    if kind is types.BuiltinFunctionType or kind is type:
        return stand_ins.BUILT_IN.get(function, function)
    if kind is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    call = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
    return (
        types.MethodType(_function(call), function)
        if type(call) is types.FunctionType
        else function
    )
