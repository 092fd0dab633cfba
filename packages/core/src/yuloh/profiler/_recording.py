"""Turning operations, spans and the user's own marks into events."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from types import TracebackType
from typing import ClassVar, Self

from yuloh._engine.backend import PlanCache
from yuloh._engine.modes import Attrs, Tensors, modes
from yuloh._engine.op import Op
from yuloh._engine.tensor import types_of
from yuloh._engine.views import View
from yuloh.device import synchronize
from yuloh.profiler._events import Event, TracerEventType
from yuloh.profiler._flops import flops


class Recorder:
    """The interceptor that keeps the events of one trace."""

    current: ClassVar[Recorder | None] = None
    backward = True
    passive = True  # it changes no result, so a trace that was made without it serves

    def __init__(self, *, shapes: bool, memory: bool, counts: bool, waits: bool) -> None:
        self.events: list[Event] = []
        self._shapes, self._memory, self._counts, self._waits = shapes, memory, counts, waits
        self._alive = 0
        self._flops: PlanCache[int] = PlanCache()

    def add(self, name: str, type: TracerEventType, start: int, end: int) -> None:
        """Keep an event of this thread."""
        self.events.append(Event(name, type, threading.get_native_id(), start, end))

    def watch(self) -> None:
        """See this thread's operations, after any casts."""
        Recorder.current = self
        if self not in modes.interceptors:
            modes.switch(modes.tracer, (self, *modes.interceptors))

    def leave(self) -> None:
        """Undo `watch`."""
        Recorder.current = None
        modes.switch(modes.tracer, tuple(i for i in modes.interceptors if i is not self))

    def _freed(self, size: int) -> None:
        self._alive -= size

    def _allocated(self, results: Tensors) -> int:
        total = 0
        for y in results:
            if y._type.kind == "dense":
                size = y._type.size * y.dtype.itemsize
                total += size
                with contextlib.suppress(TypeError):  # an array that cannot be followed
                    weakref.finalize(y._data, self._freed, size).atexit = False
                    self._alive += size
        return total

    def __call__(self, op: Op, args: Tensors, attrs: Attrs) -> Tensors:
        if modes.tracer is not None or Recorder.current is not self:
            return op.apply(args, attrs)
        types, start = types_of(args), time.perf_counter_ns()
        results = op.apply(args, attrs)
        place = next((x.place for x in (*results, *args)), None)
        if self._waits and place is not None and place.is_gpu_place():
            synchronize(place)
        end, label = time.perf_counter_ns(), None if place is None else place.label
        event = Event(
            op.name, TracerEventType.Operator, threading.get_native_id(), start, end, label
        )
        if self._shapes:
            event = event._replace(shapes=", ".join(map(repr, types)))
        if self._counts:
            key = (op, types, *attrs.items())
            if key not in self._flops:
                self._flops.keep(key, flops(op, types, types_of(results), attrs))
            event = event._replace(flops=self._flops.get(key))
        if self._memory:
            allocated = 0 if isinstance(op, View) else self._allocated(results)
            event = event._replace(allocated=allocated, alive=self._alive)
        self.events.append(event)
        return results


class RecordEvent(contextlib.ContextDecorator):
    """Name a stretch of time in the trace: a `with` block, a function, or `begin` to `end`.

    It does nothing while no profiler records.
    """

    def __init__(
        self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined
    ) -> None:
        if not isinstance(name, str) or not isinstance(event_type, TracerEventType):
            raise TypeError("RecordEvent: give a string and, optionally, a TracerEventType")
        self.name: str = name
        self.event_type: TracerEventType = event_type
        self._begun: dict[int, list[tuple[Recorder | None, int]]] = {}  # by thread

    def begin(self) -> None:
        """Start the event."""
        begun = self._begun.setdefault(threading.get_ident(), [])
        begun.append((Recorder.current, time.perf_counter_ns()))

    def end(self) -> None:
        """End the event that this thread began last."""
        if begun := self._begun.get(threading.get_ident()):
            recorder, start = begun.pop()
            if recorder is not None:
                recorder.add(self.name, self.event_type, start, time.perf_counter_ns())

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.end()
