"""What a profiler finds."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Final, Literal, NamedTuple, TypeAlias

from yuloh._tensor.gradients import PathLike

Format: TypeAlias = Literal["json", "pb"]


class TracerEventType(enum.Enum):
    """The kinds of events."""

    Operator = 0
    Dataloader = 1
    ProfileStep = 2
    UserDefined = 7
    Forward = 9
    Backward = 10
    Optimization = 11
    Communication = 12
    PythonOp = 13
    PythonUserDefined = 14


class Event(NamedTuple):
    """A stretch of one thread's time, in nanoseconds.

    An operation has a `place` and, where they were asked for, its inputs' `shapes`, its `flops`,
    the bytes that it `allocated` for results, and the bytes of all such results then `alive`.
    """

    name: str
    type: TracerEventType
    thread: int
    start_ns: int
    end_ns: int
    place: str | None = None
    shapes: str | None = None
    flops: int | None = None
    allocated: int | None = None
    alive: int | None = None


class ProfilerResult:
    """The `events` of some steps, in the order in which they began."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.events: Final[list[Event]] = sorted(events, key=lambda e: (e.start_ns, -e.end_ns))

    def save(self, path: PathLike, format: Format = "json") -> None:
        """Write a Chrome trace ("json") or a Perfetto trace ("pb")."""
        from yuloh.profiler._files import write  # it imports this module

        write(self.events, path, format)
