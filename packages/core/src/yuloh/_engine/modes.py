"""The state that changes what an operation does. Each thread has its own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Final, TypeAlias

if TYPE_CHECKING:
    from yuloh._engine.op import Op
    from yuloh._engine.tracer import Tracer
    from yuloh._tensor import Tensor

Attrs: TypeAlias = Mapping[str, object]
Tensors: TypeAlias = "tuple[Tensor, ...]"
# Stands in for `op.apply(args, attrs)`, which it calls itself. Autocast and profiling are these.
Interceptor: TypeAlias = "Callable[[Op, Tensors, Attrs], Tensors]"


class Modes(threading.local):
    """Whether gradients are recorded, which graph is being built, and who sees each call."""

    def __init__(self) -> None:
        self.grad: bool = True
        self.tracer: Tracer | None = None
        self.interceptors: tuple[Interceptor, ...] = ()
        self.finishers: list[Callable[[], None]] | None = None  # a list during a backward pass
        self.plain: bool = True  # no tracer and no interceptor: all that fast paths have to ask

    def switch(self, tracer: Tracer | None, interceptors: tuple[Interceptor, ...]) -> None:
        """Set the tracer and the interceptors of this thread."""
        self.tracer, self.interceptors = tracer, interceptors
        self.plain = tracer is None and not interceptors


modes: Final = Modes()


class grad_mode:
    """Record gradients, or do not, inside a `with` block."""

    __slots__ = ("_before", "_enabled")

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled

    def __enter__(self) -> None:
        self._before, modes.grad = modes.grad, self._enabled

    def __exit__(self, *_: object) -> None:
        modes.grad = self._before


@contextlib.contextmanager
def _switched(tracer: Tracer | None, interceptors: tuple[Interceptor, ...]) -> Iterator[None]:
    before = modes.tracer, modes.interceptors
    modes.switch(tracer, interceptors)
    try:
        yield
    finally:
        modes.switch(*before)


def tracing(tracer: Tracer | None) -> contextlib.AbstractContextManager[None]:
    """Send operations to `tracer`. With None they run now, as the making of state must."""
    return _switched(tracer, modes.interceptors)


def is_tracing() -> bool:
    """Return whether operations go into a graph. Only work that no graph can hold should ask."""
    return modes.tracer is not None


def eagerly() -> contextlib.AbstractContextManager[None]:
    """Run operations now, even while a graph is being built, as the making of state must."""
    return tracing(None)


def interception() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Return a way to run code later under the autocast, and such, that is in force now."""
    interceptors = modes.interceptors
    return lambda: intercepting(*interceptors)


def intercepting(*interceptors: Interceptor) -> contextlib.AbstractContextManager[None]:
    """Show operations to exactly these interceptors, the last one first."""
    return _switched(modes.tracer, interceptors)
