"""CUDA's streams and events. Each call here makes their card the current one."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable
from typing import Final, cast

from yuloh._backends.cuda import driver, faults
from yuloh._backends.cuda.libraries import driver_library, module

LEGACY: Final = 1  # the default stream, where 0 would be ambiguous
_BLOCKING_SYNC, _DISABLE_TIMING = 1, 2  # flags of an event
_NON_BLOCKING: Final = 1  # of a stream: it keeps no order with the default one


class Mark:
    """A CUDA event, placed after the work that `queue` has been given so far."""

    def __init__(self, queue: Queue, *, blocking: bool = False, timed: bool = False) -> None:
        queue.enter()
        flags = _BLOCKING_SYNC * blocking | _DISABLE_TIMING * (not timed)
        self.event: Final = driver.handle("cuEventCreate", flags)
        driver.destroy_with(self, driver_library().cuEventDestroy_v2, self.event)
        driver.call("cuEventRecord", self.event, queue.pointer)

    def reached(self) -> bool:
        """Return whether that work is done."""
        status = driver_library().cuEventQuery(self.event)
        if status not in (0, driver.NOT_READY):
            raise driver.failure(status)
        return not status

    def wait(self) -> None:
        """Wait for that work, and raise what the card has found wrong."""
        driver.call("cuEventSynchronize", self.event)
        faults.raise_pending()

    def milliseconds_to(self, later: Mark) -> float:
        """Wait for both marks, which are `timed`, and return the time between them."""
        self.wait()
        later.wait()
        time = ctypes.c_float()
        driver.call("cuEventElapsedTime", ctypes.byref(time), self.event, later.event)
        return time.value


class Queue:
    """The CUDA stream `handle` of the card that `enter` makes current. 0 is the default stream."""

    def __init__(self, enter: Callable[[], None], handle: int = 0) -> None:
        self.enter: Final = enter
        self.handle: Final = handle
        self.pointer: Final = ctypes.c_void_p(handle)
        self.users = int(not handle)  # the threads that may be giving it work
        self._left: Mark | None = None
        # Memory that was allocated here and is no longer used, except maybe by other queues.
        self.retired: list[object] = []
        self.retired_bytes = 0

    @classmethod
    def new(cls, enter: Callable[[], None], *, urgent: bool = False) -> Queue:
        """Return a stream that runs beside all others. It lasts as long as the process."""
        enter()
        made = driver.handle("cuStreamCreateWithPriority", _NON_BLOCKING, -urgent)
        return cls(enter, made.value or 0)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    @functools.cached_property
    def for_cupy(self) -> contextlib.AbstractContextManager[object]:
        """The context in which CuPy works in this stream, and takes memory that was freed in it."""
        streams = module("cupy").cuda.Stream
        stream = streams.from_external(self) if self.handle else streams.null
        return cast("contextlib.AbstractContextManager[object]", stream)

    def leave(self) -> None:
        """Note that a thread gives it no more work. Another library may then destroy it."""
        self._left = Mark(self)
        self.users -= 1

    def last_use(self) -> Mark | None:
        """Return a mark after all that has been done with tensors here."""
        return Mark(self) if self.users else self._left

    def follow(self, mark: Mark) -> None:
        """Start later work only after `mark`, which may be on another card."""
        self.enter()
        driver.call("cuStreamWaitEvent", self.pointer, mark.event, 0)

    def synchronize(self) -> None:
        """Wait for its work."""
        self.enter()
        driver.call("cuStreamSynchronize", self.pointer)
