"""The traces of one function, and when to make another or to give up."""

from __future__ import annotations

import collections
import gc
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Final

from yuloh._engine.storage import tick
from yuloh._tensor import Tensor
from yuloh.jit._settings import report, settings
from yuloh.jit._tracing.arguments import Arguments
from yuloh.jit._tracing.holders import Variable
from yuloh.jit._tracing.refusal import Refusal
from yuloh.jit._tracing.trace import SetsVariables, Trace, can_pass
from yuloh.jit._tracing.watch import line_of_error

MOST_TRACES: Final = 64
_MOST_UNTRIED: Final = 8  # traces that have run once, for calls of a kind that is new
_MOST_FORGOTTEN: Final = 1024
MOST_UNUSED: Final = 12  # traces in a row, for the same shapes, that no second call could use
_MOST_VARIANTS: Final = 8  # for one key
_MOST_REFUSALS: Final = 8  # in a row, after which new kinds of calls are not tried either
_MOST_VARIABLES: Final = 4096
_MOST_ATTEMPTS: Final = 8
# A trace puts symbolic tensors where other threads could find them.
LOCK: Final = threading.RLock()


class Eagerly(Exception):
    """Says that a call must run without a graph. Without a `refusal`, that has been said before."""

    def __init__(self, refusal: Refusal | None = None, cause: BaseException | None = None) -> None:
        super().__init__()
        self.refusal: Final = refusal
        self.cause: Final = cause or refusal
        self.key: Hashable = None


class Cache:
    """Finds or makes the trace for a call."""

    def __init__(
        self, name: str, function: Callable[..., object], rewrite: Callable[[Any], Any]
    ) -> None:
        self.traces: dict[Hashable, tuple[Trace, ...]] = {}
        self.variables: tuple[Variable, ...] = ()
        self.count: int = 0  # of the traces that have been made
        self._name, self._function, self._rewrite = name, function, rewrite
        self._rewrites = False  # once that has proved necessary
        self._refused: dict[Hashable, None] = {}
        self._untried: list[Hashable] = []  # keys, the oldest first
        self._forgotten = collections.deque[int](maxlen=_MOST_FORGOTTEN)  # hashes of such keys
        self._refusals = 0
        self._made_state = False  # whether the last trace did
        self._latest = collections.deque[tuple[Hashable, Trace]](maxlen=MOST_UNUSED)

    def find(self, given: Arguments) -> Trace | None:
        """Return the trace for `given`, if there is one that holds."""
        for trace in self.traces.get(given.key, ()):
            if trace.holds():
                trace.hits += 1
                trace.used = tick()
                return trace
        return None

    def prepare(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[Trace, Arguments]:
        """Return a trace and the arguments to run it on, or raise `Eagerly`."""
        pinned: set[int] = set()
        for _ in range(_MOST_ATTEMPTS):
            given = Arguments(args, kwargs, self.variables, pinned)
            try:
                trace = self.find(given) or self._add(given)
            except SetsVariables as sets:
                self._pass(sets.variables)
                continue
            entangled = trace.program.entangled(given.dense)
            if not entangled:
                return trace, given
            pinned.update(map(id, entangled if given.forms is None else given.tensors))
        raise Eagerly(Refusal("it sets other attributes or variables each time that it runs"))

    def refuse(self, eagerly: Eagerly) -> None:
        """Remember that a kind of call, which does work eagerly, has no graph."""
        if eagerly.key is not None:
            self._refused[eagerly.key] = None
            self._refusals += 1
            if len(self._refused) > MOST_TRACES:
                del self._refused[next(iter(self._refused))]

    def _pass(self, variables: list[Variable]) -> None:
        known = {variable.identity: variable for variable in (*self.variables, *variables)}
        if len(known) > _MOST_VARIABLES:
            raise Eagerly(Refusal("it sets ever more attributes or variables"))
        self.variables, self.traces = tuple(known.values()), {}
        self._latest.clear()

    def _why(self, given: Arguments) -> str:
        """Return what makes this call unlike the earlier ones."""
        for trace in self.traces.get(given.key, ())[:1]:
            change = trace.guards.change()
            if change is None:
                return "a gradient or a schedule has been set or removed"
            variable = change.variable
            replaced = variable and type(change.old) is type(variable.get()) is Tensor
            if variable and replaced and can_pass(variable):
                raise SetsVariables([variable])  # it can be fed, like an argument
            return f"{change.name} has changed"
        return "its arguments or the values that it sets are new"

    def _add(self, given: Arguments) -> Trace:
        if given.key in self._refused or self._refusals >= _MOST_REFUSALS:
            raise Eagerly
        why = self._why(given)
        wasted = [t for types, t in self._latest if types == given.own_types and not t.hits]
        if len(wasted) == MOST_UNUSED:
            raise Eagerly(Refusal(f"each call needs a new graph, as {why}"))
        trace = self._traced(given)
        self.count, self._refusals, self._made_state = self.count + 1, 0, trace.made is not None
        if settings.verbosity:
            graph = f"\n{trace.program.graph}" if settings.verbosity > 1 else ""
            report(f"{self._name} has been traced, as {why}{graph}", settings.notes_to_stdout)
        if trace.made is None:
            self._keep(given, trace)
        return trace

    def _traced(self, given: Arguments) -> Trace:
        """Trace the function as it is and, if that fails, with its control flow rewritten."""
        for rewrites in (True,) if self._rewrites else (False, True):
            rewrite = self._rewrite if rewrites else None
            try:
                trace = Trace(
                    self._name, self._function, given, rewrite, may_make=not self._made_state
                )
            except Refusal as refusal:
                failure = Eagerly(refusal)
            except Exception as error:
                failure = Eagerly(Refusal(f"tracing raised {error!r}", line_of_error(error)), error)
            else:
                self._rewrites = rewrites
                return trace
        failure.key = given.key
        raise failure

    def _keep(self, given: Arguments, trace: Trace) -> None:
        trace.used = tick()
        self._latest.append((given.own_types, trace))
        # Other threads look traces up without the lock, so they get a new table.
        traces = self.traces | {given.key: (trace, *self.traces.get(given.key, ()))}
        variants = sorted(traces[given.key], key=lambda kept: kept.used, reverse=True)
        traces[given.key] = tuple(variants[:_MOST_VARIANTS])
        # Shapes that never come back would otherwise fill memory with graphs.
        if given.key not in self.traces and hash(given.key) not in self._forgotten:
            self._untried.append(given.key)
        self._untried = [k for k in self._untried if k in traces and not traces[k][0].hits]
        if len(self._untried) > _MOST_UNTRIED:
            self._forgotten.append(hash(self._untried[0]))
            del traces[self._untried.pop(0)]
        while sum(map(len, traces.values())) > MOST_TRACES:
            del traces[min(traces, key=lambda key: max(kept.used for kept in traces[key]))]
        self.traces = traces
        # A graph is full of cycles, and the collector, which tracing pauses, would come far later.
        if self._forgotten and not self.count % _MOST_UNTRIED and gc.isenabled():
            gc.collect()
