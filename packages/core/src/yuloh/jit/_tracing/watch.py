"""Watching a trace through Python's profile hook, for what a graph would not repeat."""

from __future__ import annotations

import contextlib
import datetime
import gc
import io
import os
import random
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, Final

import numpy as np

from yuloh._array.dims import Dim
from yuloh._engine.backward import backpropagate
from yuloh._engine.graph import Value
from yuloh._engine.modes import modes
from yuloh._engine.mutation import rebind, write
from yuloh._engine.tensor import to_host
from yuloh._tensor import Tensor
from yuloh._tensor.printing import to_string
from yuloh._tensor.values import item
from yuloh.jit._tracing.effects import Effects
from yuloh.jit._tracing.origins import Origin, mentions, origin_of_file
from yuloh.jit._tracing.refusal import Refusal
from yuloh.jit._tracing.survey import Survey
from yuloh.nn import Parameter
from yuloh.optimizer import Optimizer

_IMPURE_MODULES: Final = frozenset({"time", "posix", "nt", "_io", "io", "_socket", "select"})
_IMPURE_NAMES: Final = frozenset({"print", "input", "breakpoint"})
_PURE_NAMES: Final = frozenset({"fspath", "getpid", "cpu_count", "_path_normpath"})
_ENGINE: Final = Origin.ENGINE
_VALUES: Final = "Python needs the numbers in a tensor"
_NOT_REWRITTEN: Final = (
    " (control flow is rewritten only where the source is in a file, and has no yield, locals or"
    " eval)"
)
_OPEN: Final = "Python needs a length that is known only when the graph runs"
_CLOCKS: Final = frozenset({"now", "utcnow", "today"})
# What these do happens once in any case.
_ONE_TIME_FILES: Final = (
    "<frozen importlib",
    os.path.join(os.path.dirname(os.__file__), "warnings"),
)


class _Current(threading.local):
    watch: Watch | None = None


current: Final = _Current()


@contextlib.contextmanager
def _profiled(hook: Callable[[FrameType, str, Any], None] | None) -> Iterator[None]:
    before: Any = sys.getprofile()
    sys.setprofile(hook)
    try:
        yield
    finally:
        if before is None or callable(before):
            sys.setprofile(before)
        else:  # cProfile's, which is no Python function
            before.enable()


def unwatched() -> contextlib.AbstractContextManager[None]:
    """Hide from the watch what is no part of the traced function."""
    return contextlib.nullcontext() if current.watch is None else _profiled(None)


def _users_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and origin_of_file(frame.f_code.co_filename) is not Origin.USER:
        frame = frame.f_back
    return frame


def line_of(frame: FrameType | None) -> str | None:
    """Return "file:line" of the innermost of the user's frames."""
    frame = _users_frame(frame)
    return None if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def line_of_error(error: BaseException) -> str | None:
    """Return "file:line" of the innermost of the user's frames that `error` came through."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if origin_of_file(frame.f_code.co_filename) is Origin.USER:
            return f"{frame.f_code.co_filename}:{line}"
    return None


def _is_impure(function: Any) -> bool:
    name, owner = function.__name__, function.__self__
    if isinstance(owner, random.Random | io.IOBase):
        return True
    if isinstance(owner, type):
        return name in _CLOCKS and issubclass(owner, datetime.date)
    module = function.__module__
    if module == "builtins":
        return name in _IMPURE_NAMES
    return module in _IMPURE_MODULES and name not in _PURE_NAMES


def _caller_is(frame: FrameType | None, *origins: Origin) -> bool:
    """Return whether the innermost frame that is not of the standard library has these origins."""
    while frame is not None and origin_of_file(frame.f_code.co_filename) is Origin.STANDARD:
        frame = frame.f_back
    return frame is not None and origin_of_file(frame.f_code.co_filename) in origins


class Watch:
    """Feeds `surveys` with the names in the code that runs, and refuses what has no graph.

    Without `effects`, as for an export, Python's side effects are let through, and happen once.
    """

    def __init__(self, *, rewrites: bool, effects: Effects | None = None) -> None:
        self.survey: Final = Survey()
        self.surveys: Final = [self.survey]  # and one for each branch or loop that is being traced
        self.rewrites: Final = rewrites  # whether control flow is rewritten
        self.effects: Final = effects
        self.made_parameter: str | None = None  # the line that did
        self.loaded: Final[set[str]] = set()  # the names that the user's code reads
        self.handlers: int = 0  # how many `try` statements are open
        self.raised: BaseException | None = None  # by the last `raise` statement
        self.undefined: Final[dict[str, str]] = {}  # why each variable has lost its value
        self.not_rewritten: Final[set[CodeType]] = set()
        self._refusal: Refusal | None = None
        self._codes: list[CodeType] = []
        self._seen: set[CodeType] = set()
        self._origins: dict[str, Origin] = {}
        self._lines: dict[int, str | None] = {}  # where a method of each object was last called
        self._muted: FrameType | None = None
        self._special: dict[CodeType, Callable[[FrameType], None]] = {
            Value.to_host.__code__: _refuse(_VALUES),
            Dim._force.__code__: _refuse(_OPEN),
            Dim.__eq__.__code__: _compares_lengths,
            Optimizer._follow_rate.__code__: self._follows_rate,
        }
        if effects is not None:
            self._special |= {
                to_string.__code__: _refuse("it makes text of a tensor"),
                to_host.__code__: self._reads_state,
                item.__code__: self._reads_state,
                write.__code__: self._writes_state,
                rebind.__code__: self._writes_state,
                Optimizer.set_state_dict.__code__: _refuse("it loads an optimizer's state"),
                Parameter.__init__.__code__: self._makes_parameter,
                backpropagate.__code__: self._differentiates,
                type(os.environ).__getitem__.__code__: self._reads_environment,
            }
        self._special_names = {code.co_name for code in self._special}
        self.survey.note_generator(np.random.mtrand._rand, "random")

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Watch this thread inside a `with` block."""
        before, current.watch, collects = current.watch, self, gc.isenabled()
        gc.disable()  # finalizers would count as part of the function
        try:
            self.check_iterators()
            with _profiled(self._hook):
                yield
        except NameError as error:
            name = re.search(r"'(\w+)'", str(error))
            if name is None or name[1] not in self.undefined:
                raise
            raise Refusal(self.undefined[name[1]], line_of_error(error)) from None
        finally:
            current.watch = before
            if collects:
                gc.enable()
        if self._refusal is not None:  # the traced code has swallowed it
            raise self._refusal

    def check_iterators(self) -> None:
        """Refuse an iterator before it is advanced, since that could not be undone."""
        for survey in self.surveys[self.effects is None :]:
            for name in survey.iterators:
                raise Refusal(f"it draws from the iterator {name}", self.line_for(name))

    def _hook(self, frame: FrameType, event: str, arg: Any) -> None:
        if self._muted is not None:
            if frame is self._muted and event == "return":
                self._muted = None
            return
        if event == "call":
            code = frame.f_code
            is_engine = self._origins.get(code.co_filename) is _ENGINE
            if is_engine and code.co_name not in self._special_names:
                return
        elif event != "c_call" or self._origins.get(frame.f_code.co_filename) is _ENGINE:
            return
        try:
            self._enters(frame) if event == "call" else self._calls(frame, arg)
            self.check_iterators()
        except Refusal as refusal:
            refusal.line = refusal.line or line_of(frame)
            if (users := _users_frame(frame)) and users.f_code in self.not_rewritten:
                refusal.reason += _NOT_REWRITTEN
            self._refusal = refusal
            raise

    def _enters(self, frame: FrameType) -> None:
        code = frame.f_code
        path = code.co_filename
        if path.startswith(_ONE_TIME_FILES):
            self._muted = frame
            return
        origin = self._origins.get(path) or self._origins.setdefault(path, origin_of_file(path))
        if code in self._special:
            self._special[code](frame)
        elif origin is Origin.USER:
            if "_tuple_new" not in code.co_names:  # a named tuple's, which has no file
                self._enters_users(frame)
        elif origin is not Origin.ENGINE and code not in self._seen:
            self._seen.add(code)
            for survey in self.surveys:
                survey.learn((*code.co_names, code.co_name), origin)

    def _enters_users(self, frame: FrameType) -> None:
        code = frame.f_code
        found, is_new = mentions(code), code not in self._seen
        if is_new:
            self._seen.add(code)
            self._codes.append(code)
            self.loaded.update(found.loaded)
        table = frame.f_globals
        names = found.globals if found.globals.isdisjoint(("globals", "eval")) else list(table)
        for survey in self.surveys:
            survey.learn(found.names if is_new else (), Origin.USER)
            survey.reach_globals(table, names)
            for name in found.imports:
                survey.reach(sys.modules.get(name), name)
            if found.computes_names:
                for value in (*frame.f_locals.values(), *map(table.get, found.globals)):
                    survey.open(value, found.names, 2)

    def _calls(self, frame: FrameType, function: Any) -> None:
        owner = function.__self__
        opaque = id(owner) in self.survey.opaque
        if not opaque and id(owner) in self.survey.found:
            self._lines[id(owner)] = line_of(frame)
        if (
            function in (getattr, hasattr)
            and origin_of_file(frame.f_code.co_filename) is Origin.USER
        ):
            self._enters_users(frame)  # its variables may hold other objects by now
        elif self.effects is not None and (opaque or _is_impure(function)):
            answerable = (Origin.USER,) if opaque else (Origin.USER, Origin.LIBRARY)
            if _caller_is(frame, *answerable):
                raise Refusal(f"it calls {function.__qualname__}, which a graph cannot repeat")

    def _reads_state(self, frame: FrameType) -> None:
        """Refuse to read a tensor from outside, whose numbers the graph would keep for good."""
        tensor = _first_argument(frame)
        if modes.tracer is not None and self.survey.has_memory_of(tensor):
            raise Refusal(_VALUES)

    def _writes_state(self, frame: FrameType) -> None:
        if modes.tracer is None and self.survey.has_memory_of(_first_argument(frame)):
            raise Refusal("it loads or converts parameters, which no graph does")

    def _makes_parameter(self, frame: FrameType) -> None:
        self.made_parameter = line_of(frame)

    def _reads_environment(self, frame: FrameType) -> None:
        if _caller_is(frame, Origin.USER):
            self.survey.reach(frame.f_locals["self"]._data, "os.environ")

    def _follows_rate(self, frame: FrameType) -> None:
        if self.effects is not None:
            self.effects.follow_rate(frame.f_locals["self"])
        self._muted = frame

    def _differentiates(self, frame: FrameType) -> None:
        if self.effects is not None:
            given = frame.f_locals
            for leaf in self.effects.tracer.check_backward(given["outputs"], given["inputs"]):
                self.survey.hooks_of(leaf)

    def line_for(self, name: object, owner: object = None) -> str | None:
        """Return the line that most likely changed `owner`, which was found by `name`."""
        if line := self._lines.get(id(owner)):
            return line
        for word in reversed(re.findall(r"\w+", str(name))):
            for code in reversed(self._codes):
                if word in (lines := mentions(code).lines):
                    return f"{code.co_filename}:{lines[word]}"
        return None


def _first_argument(frame: FrameType) -> Tensor:
    tensor: Tensor = frame.f_locals[frame.f_code.co_varnames[0]]
    return tensor


def _refuse(reason: str) -> Callable[[FrameType], None]:
    def refuse(_: FrameType) -> None:
        raise Refusal(reason)

    return refuse


def _compares_lengths(frame: FrameType) -> None:
    """Refuse the user's `==` on an open length, which is False wherever it cannot be proved."""
    caller = frame.f_back
    if caller is not None and origin_of_file(caller.f_code.co_filename) is Origin.USER:
        length, other = frame.f_locals["self"], frame.f_locals["other"]
        if isinstance(other, int | Dim) and length != other:
            raise Refusal(_OPEN)
