"""Entering eager mode, and asking about it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh._array.places import PlaceLike
from yuloh._engine.modes import modes, tracing
from yuloh._engine.programs import building
from yuloh._tensor.devices import device_guard
from yuloh.autograd import no_grad
from yuloh.static._program import in_dynamic_mode as enabled

__all__ = ["enabled", "guard", "in_to_static_mode", "no_grad"]


@contextlib.contextmanager
def guard(place: PlaceLike | None = None) -> Iterator[None]:
    """Run operations at once inside a `with` block, by default at `place` if that is given."""
    with tracing(None), contextlib.nullcontext() if place is None else device_guard(place):
        yield


def in_to_static_mode() -> bool:
    """Return whether a function is being traced, as opposed to run or built into a `Program`."""
    return modes.tracer is not None and building() is None
