"""Hooks on what the backward pass saves, which can hand a tensor on to the hooks outside them."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Final, TypeAlias

import yuloh
from yuloh import Tensor

Getter: TypeAlias = Callable[[], Tensor]
Saver: TypeAlias = Callable[[Tensor], Getter]
_current: Final[contextvars.ContextVar[Saver]] = contextvars.ContextVar(
    "saver", default=lambda x: lambda: x
)


def outer_saver() -> Saver:
    """Return how tensors are saved now."""
    return _current.get()


@contextlib.contextmanager
def saving(saver: Saver) -> Iterator[None]:
    """Keep `saver(x)` in place of each `x`, and call that to get `x` back."""
    before = _current.set(saver)
    try:
        with yuloh.autograd.saved_tensors_hooks(saver, lambda getter: getter()):
            yield
    finally:
        _current.reset(before)
