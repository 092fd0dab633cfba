"""Internals of Paddle through which trainers read and restore the state of training."""

from __future__ import annotations

import contextlib
import enum
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, Final, NoReturn

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.optimizer import Optimizer

# The texts by which tools that watch a job's log know these failures.
LOSS_NAN_ERROR: Final = "PaddleRecall error(102): LossNan"
LOSS_INF_ERROR: Final = "PaddleRecall error(104): LossInf"


class AmpLevel(enum.Enum):
    """The levels of `auto_cast`."""

    O0 = 0
    O1 = 1
    O2 = 2
    OD = 4


def _autocast() -> Any:  # the settings in force, of a private class, or None
    from paddle.amp.auto_cast import amp_state  # type: ignore[import-not-found]  # in the table

    return amp_state()


class Tracer:
    """This thread's modes. The settings of `auto_cast` can only be read."""

    __slots__ = ()

    @property
    def _has_grad(self) -> bool:
        return yuloh.is_grad_enabled()

    @_has_grad.setter
    def _has_grad(self, enabled: bool) -> None:
        yuloh.set_grad_enabled(enabled)

    @property
    def _amp_level(self) -> AmpLevel:
        return AmpLevel[active.level] if (active := _autocast()) else AmpLevel.O0

    @property
    def _amp_dtype(self) -> str:
        return yuloh.get_autocast_dtype() if _autocast() else "float32"

    def _get_amp_op_list(self) -> tuple[set[str], set[str]]:
        active = _autocast()
        return (set(active.white), set(active.black)) if active else (set(), set())


def amp_global_state() -> SimpleNamespace:
    """Return an object whose `amp_dtype` is what `auto_cast` casts to now."""
    return SimpleNamespace(amp_dtype=Tracer()._amp_dtype)


def get_timers() -> NoReturn:
    """Say that no pipeline is being timed, by the error that callers catch."""
    raise AssertionError("no timers have been started")


def squared_l2_norm(x: Tensor) -> Tensor:
    """Return the sum of the squares, with the shape [1]."""
    return yuloh.sum(yuloh.square(x)).reshape([1])


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """Return the parameters of all of an optimizer's groups."""
    items: list[Any] = list(optimizer._parameter_list or ())  # tensors, or groups of them
    return [x for item in items for x in (item["params"] if isinstance(item, dict) else [item])]


def unwrap_optimizer(optimizer: Any, optimizer_instances: tuple[type, ...] = ()) -> Any:
    """Return the first optimizer inside `optimizer` that is of none of these wrapping classes."""
    while isinstance(optimizer, optimizer_instances):
        optimizer = optimizer._inner_opt  # type: ignore[attr-defined]  # the classes are any
    return optimizer


def check_recompute_necessary(inputs: Iterable[object]) -> None:
    """Warn if no tensor among `inputs`, or in a tuple among them, wants a gradient."""
    items = (x for item in inputs for x in (item if isinstance(item, tuple) else [item]))
    if all(x.stop_gradient for x in items if isinstance(x, Tensor)):
        warnings.warn("no input of this recomputed block wants a gradient", stacklevel=2)


@contextlib.contextmanager
def switch_rng_state_tracker(
    rng_state: object,
    tracker: object,
    numpy_state: object,
    random_state: object,
    custom_state: object = None,
    custom_get_state_func: Callable[[], object] | None = None,
    custom_set_state_func: Callable[[Any], object] | None = None,
) -> Iterator[None]:
    """Draw from these states of the generators inside a `with` block."""
    tracked = yuloh.distributed.fleet.meta_parallel.get_rng_state_tracker()
    generators: list[tuple[Any, Any, object]] = [  # each has a state of its own type
        (yuloh.get_rng_state, yuloh.set_rng_state, rng_state),
        (tracked.get_states_tracker, tracked.set_states_tracker, tracker),
        (np.random.get_state, np.random.set_state, numpy_state),
        (random.getstate, random.setstate, random_state),
        (custom_get_state_func, custom_set_state_func, custom_state),
    ]
    with contextlib.ExitStack() as stack:
        for get, put, state in generators:
            if state is not None:
                stack.callback(put, get())
                put(state)
        yield
