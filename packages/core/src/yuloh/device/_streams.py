"""Streams and events. On a GPU they are CUDA's; the CPU does each call's work before it returns."""

from __future__ import annotations

import threading
import time
from typing import Final, Self

from yuloh._array.places import Place
from yuloh._backends.cuda.queues import Mark, Queue
from yuloh._engine.errors import check_choice
from yuloh._engine.public import public
from yuloh._tensor.devices import DeviceLike, usable_place
from yuloh.device._cards import card


@public
def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until a device has done all its work. The CPU's is done when each call returns."""
    place = usable_place(device)
    if place.is_gpu_place():
        card(place).synchronize()


class Event:
    """A mark in a device's work, to wait for or to time.

    With `blocking`, a thread that waits for a GPU's event sleeps and does not spin.

    Examples:
        >>> start, end = (yuloh.device.Event(enable_timing=True) for _ in range(2))
        >>> start.record()
        >>> end.record()
        >>> start.elapsed_time(end) >= 0
        True
    """

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise ValueError("Event: an event cannot be shared between processes")
        self.enable_timing: Final[bool] = enable_timing
        self.blocking: Final[bool] = blocking
        self.device: Place = usable_place(None)
        self._mark: Mark | float | None = None  # on the CPU, the time

    def record(self, stream: Stream | None = None) -> None:
        """Put the mark after the work that `stream`, or the current one, has been given."""
        stream = stream or current_stream()
        self.device = stream.device
        if stream._queue is None:
            self._mark = time.perf_counter()
        else:
            self._mark = Mark(stream._queue, blocking=self.blocking, timed=self.enable_timing)

    def query(self) -> bool:
        """Return whether the work before the mark is done."""
        return not isinstance(self._mark, Mark) or self._mark.reached()

    def synchronize(self) -> None:
        """Wait for the work before the mark."""
        if isinstance(self._mark, Mark):
            self._mark.wait()

    def elapsed_time(self, end_event: Event) -> float:
        """Return the milliseconds from this mark to that of `end_event`."""
        if not (self.enable_timing and end_event.enable_timing):
            raise RuntimeError("elapsed_time: both events must be made with enable_timing=True")
        start, end = self._mark, end_event._mark
        if isinstance(start, float) and isinstance(end, float):
            return 1000 * (end - start)
        if isinstance(start, Mark) and isinstance(end, Mark) and self.device == end_event.device:
            return start.milliseconds_to(end)
        raise RuntimeError("elapsed_time: both events must have been recorded, on one device")


class Stream:
    """A queue of work on a device. Its `priority` is 1 (high) or 2 (normal).

    A GPU's streams run side by side, so one must wait for another before it reads what that
    computes. With `stream_base`, this is a second name for that stream.
    """

    def __init__(
        self, device: DeviceLike | None = None, priority: int = 2, stream_base: Stream | None = None
    ) -> None:
        check_choice("Stream: priority", priority, (1, 2))
        self.device: Place = stream_base.device if stream_base else usable_place(device)
        self.priority: int = priority
        self._queue: Queue | None = stream_base._queue if stream_base else None
        if self._queue is None and self.device.is_gpu_place():
            self._queue = card(self.device).new_queue(urgent=priority == 1)

    @classmethod
    def _existing(cls, place: Place, handle: int) -> Self:
        stream = cls.__new__(cls)
        stream.device, stream.priority = place, 2
        stream._queue = card(place).queue_of(handle) if place.is_gpu_place() else None
        return stream

    def __cuda_stream__(self) -> tuple[int, int]:
        if self._queue is None:
            raise TypeError("a stream of the CPU is not a CUDA stream")
        return self._queue.__cuda_stream__()

    def query(self) -> bool:
        """Return whether the stream has done its work."""
        return self.record_event().query()

    def synchronize(self) -> None:
        """Wait for the stream's work."""
        self.record_event().synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        """Record `event`, or a new one, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Start later work only after the mark of `event`."""
        if self._queue is not None and isinstance(event._mark, Mark):
            self._queue.follow(event._mark)
        else:
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        """Start later work only after what `stream` has been given."""
        self.wait_event(stream.record_event())


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[Place, Stream] = {}


_current: Final = _Current()


@public
def current_stream(device: DeviceLike | None = None) -> Stream:
    """Return the stream that this thread gives a device's work to."""
    place = usable_place(device)
    if place not in _current.streams:
        _current.streams[place] = Stream._existing(place, 0)
    return _current.streams[place]


@public
def set_stream(stream: Stream) -> Stream:
    """Make `stream` the current one of its device, and return the one before."""
    if not isinstance(stream, Stream):
        raise TypeError(f"stream must be a Stream, not {type(stream).__name__}")
    before = current_stream(stream.device)
    if stream._queue is not None:
        card(stream.device).switch(stream._queue)
    _current.streams[stream.device] = stream
    return before


def is_current_stream_capturing() -> bool:
    """Return False: no CUDA graph is ever being captured while a user's code runs."""
    return False


class stream_guard:
    """Make `stream` current inside a `with` block. None changes nothing."""

    def __init__(self, stream: Stream | None = None) -> None:
        self._stream = stream
        self._before: list[Stream] = []

    def __enter__(self) -> None:
        self._before.append(set_stream(self._stream or current_stream()))

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object, /) -> None:
        set_stream(self._before.pop())


def stream(stream: Stream | None) -> stream_guard:
    """Return a context in which `stream` is current."""
    return stream_guard(stream)
