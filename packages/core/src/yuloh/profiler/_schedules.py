"""Which steps a profiler records."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TypeAlias

from yuloh._array.shapes import as_int


class ProfilerState(enum.Enum):
    """What happens in a step. `READY` warms up, and `RECORD_AND_RETURN` ends a trace."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


Schedule: TypeAlias = Callable[[int], ProfilerState]


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Schedule:
    """Return a cycle of so many steps in each state. It runs `repeat` times, or for ever if 0.

    Examples:
        >>> schedule = yuloh.profiler.make_scheduler(closed=1, ready=0, record=2, repeat=1)
        >>> [schedule(step).name for step in range(4)]
        ['CLOSED', 'RECORD', 'RECORD_AND_RETURN', 'CLOSED']
    """
    counts = dict(closed=closed, ready=ready, record=record, repeat=repeat, skip_first=skip_first)  # noqa: C408
    for name, count in counts.items():
        if as_int(count, name) < (least := int(name == "record")):
            raise ValueError(f"make_scheduler: {name} must be at least {least}, not {count}")
    length = closed + ready + record

    def schedule(step: int) -> ProfilerState:
        cycle, position = divmod(step - skip_first, length)
        if cycle < 0 or 0 < repeat <= cycle or position < closed:
            return ProfilerState.CLOSED
        if position < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD if position < length - 1 else ProfilerState.RECORD_AND_RETURN

    return schedule


def as_schedule(scheduler: Schedule | Sequence[int] | None) -> Schedule:
    """Return the schedule for a function, for a range of steps, or for all of them."""
    if scheduler is None:
        return lambda _: ProfilerState.RECORD
    if callable(scheduler):
        return scheduler
    if len(scheduler) != 2 or not 0 <= scheduler[0] < scheduler[1]:
        raise ValueError(f"Profiler: a range of steps is (start, end), not {scheduler!r}")
    start, end = scheduler
    ready = min(start, 1)
    return make_scheduler(closed=start - ready, ready=ready, record=end - start, repeat=1)
