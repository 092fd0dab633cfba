"""What a traced call does beside giving its results, in a form that each run can repeat."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Final, NamedTuple

import numpy as np

from yuloh._array.protocol import HostArray
from yuloh._engine import basics
from yuloh._engine.modes import grad_mode, intercepting
from yuloh._engine.mutation import write
from yuloh._engine.op import Primitive
from yuloh._engine.storage import Storage, tick
from yuloh._engine.tensor import from_host
from yuloh._tensor import Tensor
from yuloh.jit._tracing.gradients import CallTracer
from yuloh.jit._tracing.outlines import Itself, Outliner, build
from yuloh.jit._tracing.refusal import Refusal
from yuloh.optimizer import Optimizer
from yuloh.optimizer.lr import LRScheduler


def _raise_kernel(failed: HostArray, token: HostArray, error: Itself) -> HostArray:
    if failed and isinstance(error.value, BaseException):
        raise copy.copy(error.value)
    return token


_RAISE: Final = Primitive("raise", infer=lambda _, token, error: token.spec, kernel=_raise_kernel)


def raise_if(failed: Tensor, error: BaseException) -> None:
    """Make each run raise `error` if `failed` is true."""
    token = from_host(np.zeros((), bool), failed.place)  # a write to state is never dead code
    with grad_mode(False), intercepting():
        write(token, _RAISE(failed, token, error=Itself(error.with_traceback(None))))


def _schedule_of(optimizer: Optimizer) -> LRScheduler | None:
    rate = optimizer._learning_rate
    return rate if isinstance(rate, LRScheduler) else None


def order_holds(order: list[tuple[Optimizer, object]]) -> bool:
    """Return whether each optimizer has the schedule that it had."""
    return all(_schedule_of(optimizer) is schedule for optimizer, schedule in order)


class Later(NamedTuple):
    """A call that Python makes after each run."""

    function: Callable[..., object]
    args: tuple[object, ...]
    kwargs: dict[str, object]


class Effects:
    """The calls that Python makes around each run of one graph."""

    def __init__(self, tracer: CallTracer) -> None:
        self.tracer: Final = tracer
        self.before: Final[list[Callable[[], object]]] = []
        self.after: Final[list[Later]] = []
        self.schedules: Final[list[tuple[object, str | None]]] = []  # those stepped, and where
        self._optimizers: list[tuple[Optimizer, object]] = []
        self._unshared: list[tuple[list[Storage], int, str | None]] = []

    def later(self, function: Callable[..., object], *args: object, **kwargs: object) -> None:
        """Put off a call until the graph has run. It gets the tensors as they are now."""
        parts = Outliner()
        outline = parts.outline((args, kwargs))
        self.after.append(Later(function, *build(outline, list(map(basics.copy, parts.tensors)))))

    def follow_rate(self, optimizer: Optimizer) -> None:
        """Have `optimizer` look at its rate before each run, after any earlier step of that."""
        schedule = _schedule_of(optimizer)
        for call in list(self.after):
            method = call.function
            if isinstance(method, MethodType) and method.__self__ is schedule:
                if (
                    any(used is schedule for _, used in self._optimizers)
                    or call.args
                    or call.kwargs
                ):
                    raise Refusal("it steps a schedule, and then the schedule's optimizer again")
                self.after.remove(call)
                self.before.append(method)
        if optimizer._follow_rate not in self.before:
            self.before.append(optimizer._follow_rate)
            self._optimizers.append((optimizer, schedule))

    def order(self) -> list[tuple[Optimizer, object]]:
        """Return the optimizers and their schedules, if the order of the calls rests on them."""
        return self._optimizers if self.schedules else []

    def unshare(self, storages: Iterable[Storage], line: str | None) -> None:
        """Note that `storages` are apart in the graph, though on some paths Python has only one."""
        self._unshared.append((list(storages), tick(), line))

    def check_unshared(self) -> None:
        """Refuse a write to memory that, on some paths, other tensors would have seen."""
        for storages, time, line in self._unshared:
            if any(self.tracer.latest(storage).written > time for storage in storages):
                reason = (
                    "a tensor that is chosen here by a tensor's value is later changed in place"
                )
                raise Refusal(reason, line)
