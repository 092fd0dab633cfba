"""Stretches of work that are not operations, such as a backward pass, for a profiler to time."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Final, Literal, TypeAlias, TypeVar

T = TypeVar("T")
Phase: TypeAlias = Literal["Dataloader", "Backward", "Optimization", "Communication", "Operator"]
# Each is told of a finished span: its name, its phase, and its start and end in nanoseconds.
listeners: Final[list[Callable[[str, Phase, int, int], None]]] = []
_UNHEARD: Final = contextlib.nullcontext()


@contextlib.contextmanager
def _timed(name: str, phase: Phase) -> Iterator[None]:
    start = time.perf_counter_ns()
    try:
        yield
    finally:
        for listener in listeners:
            listener(name, phase, start, time.perf_counter_ns())


def span(name: str, phase: Phase) -> contextlib.AbstractContextManager[None]:
    """Time a `with` block, if anyone listens."""
    return _timed(name, phase) if listeners else _UNHEARD


def waits(items: Iterable[T], name: str) -> Iterator[T]:
    """Yield `items`, with the wait for each as a span of loading data."""
    source = iter(items)
    while True:
        try:
            with span(name, "Dataloader"):
                item = next(source)
        except StopIteration:
            return
        yield item
