"""Ways to send less: each rank steps on its own gradients, and the ranks share the moves."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed import _functional as functional
from yuloh.distributed._buckets import in_buckets
from yuloh.distributed._group import Group
from yuloh.distributed._rows import flat, pieces, size_of
from yuloh.distributed.fleet.base.distributed_strategy import DistributedStrategy
from yuloh.extend import optimizers as surgery
from yuloh.optimizer import Momentum, Optimizer

_LONGEST_PERIOD: Final = 16  # that a rising loss or a falling rate can bring about
_LEAST_COMPRESSED: Final = 1 << 14  # elements; a shorter message is hardly any quicker


class LocalSteps(abc.ABC):
    """Takes the steps of `optimizer` once `begin` have been taken with averaged gradients."""

    def __init__(self, optimizer: Optimizer, group: Group, begin: int) -> None:
        self._optimizer, self._group = optimizer, group
        self.begin: Final[int] = begin

    @abc.abstractmethod
    def step(self, params: Sequence[Tensor], count: int, loss: Tensor | None) -> None:
        """Take the step with this number, from 1, and share what is due of `params`."""

    def _average(self, params: Sequence[Tensor]) -> None:
        for bucket in in_buckets(params, 1 << 25):
            row = functional.all_reduce(yuloh.concat(list(map(flat, bucket))), self._group, "avg")
            for param, values in zip(bucket, pieces(row, bucket), strict=True):
                extend.write(param, values)


def _period(settings: Mapping[str, Any], name: str) -> int:
    if settings[name] < 1:
        raise ValueError(f"distributed_optimizer: {name} must be at least 1")
    return int(settings[name])


class _Periodic(LocalSteps):
    def __init__(self, optimizer: Optimizer, group: Group, settings: Mapping[str, Any]) -> None:
        super().__init__(optimizer, group, settings["begin_step"])
        self._period = _period(settings, "k_steps")

    def step(self, params: Sequence[Tensor], count: int, loss: Tensor | None) -> None:  # noqa: ARG002
        self._optimizer.step()
        if count % self._period == 0:
            self._average(params)


class _Adaptive(LocalSteps):
    """The period follows the root of loss over rate, as in Wang and Joshi's AdaComm."""

    def __init__(self, optimizer: Optimizer, group: Group, settings: Mapping[str, Any]) -> None:
        super().__init__(optimizer, group, settings["begin_step"])
        self._first_period = _period(settings, "init_k_steps")
        self._due, self._first_ratio = self.begin + self._first_period, 0.0

    def _ratio(self, loss: Tensor) -> float:
        mean = float(functional.all_reduce(yuloh.mean(loss.detach()), self._group, "avg"))
        rate = self._optimizer.get_lr()
        return mean / rate if 0 < mean < math.inf and rate > 0 else 0.0

    def step(self, params: Sequence[Tensor], count: int, loss: Tensor | None) -> None:
        if loss is None:
            raise TypeError("adaptive_localsgd follows the loss, so call minimize(loss), not step")
        self._first_ratio = self._first_ratio or self._ratio(loss)
        self._optimizer.step()
        if count >= self._due:
            self._average(params)
            change = self._ratio(loss) / self._first_ratio if self._first_ratio else 1
            longest = max(self._first_period, _LONGEST_PERIOD)
            period = math.ceil(min(self._first_period * math.sqrt(change), longest))
            self._due = count + max(period, 1)


class _Compressed(LocalSteps):
    """Lin and others' deep gradient compression: only the largest moves are made and sent.

    The others add up until they are among the largest, so none is lost.
    """

    def __init__(self, optimizer: Optimizer, group: Group, settings: Mapping[str, Any]) -> None:
        super().__init__(optimizer, group, settings["rampup_begin_step"])
        if not isinstance(optimizer, Momentum) or optimizer._multi_precision:
            raise TypeError("distributed_optimizer: dgc needs a Momentum, without multi_precision")
        self._ramp = _period(settings, "rampup_step")
        self._levels: list[float] = list(settings["sparsity"]) or [0.999]
        if not all(0 <= level < 1 for level in self._levels):
            raise ValueError("distributed_optimizer: each sparsity must be from 0 to below 1")
        self._held: dict[int, Tensor] = {}

    def step(self, params: Sequence[Tensor], count: int, loss: Tensor | None) -> None:  # noqa: ARG002
        large = [p for p in params if size_of(p) >= _LEAST_COMPRESSED]
        before = [yuloh.clone(flat(p)) for p in large]
        self._optimizer.step()
        self._average([p for p in params if size_of(p) < _LEAST_COMPRESSED])
        stage = (count - 1 - self.begin) * len(self._levels) // self._ramp
        share = 1 - self._levels[min(stage, len(self._levels) - 1)]
        state, slots = self._optimizer.state_dict(), surgery.saved_slots(self._optimizer)
        velocities = {id(slot.param): state[key] for key, slot in slots.items() if key in state}
        for param, old in zip(large, before, strict=True):
            held = flat(param) - old + self._held.get(id(param), 0)
            _, at = yuloh.topk(abs(held), max(round(share * size_of(param)), 1), sorted=False)
            places, moves = (functional.all_gather(x, self._group, 0) for x in (at, held[at]))
            moved = yuloh.index_add(old, places, 0, moves / self._group.nranks)
            extend.write(param, yuloh.reshape(moved, param.shape))
            self._held[id(param)] = yuloh.index_fill(held, at, 0, 0)
            if (velocity := velocities.get(id(param))) is not None:  # stale where it was held back
                stopped = yuloh.index_fill(flat(velocity), at, 0, 0)
                extend.write(velocity, yuloh.reshape(stopped, velocity.shape))


_WAYS: Final[dict[str, Callable[[Optimizer, Group, Mapping[str, Any]], LocalSteps]]] = {
    "localsgd": _Periodic,
    "adaptive_localsgd": _Adaptive,
    "dgc": _Compressed,
}


def local_ways(strategy: DistributedStrategy) -> list[str]:
    """Return the switches that are on, of those that keep gradients from being averaged."""
    return [name for name in _WAYS if getattr(strategy, name)]


def local_steps(
    optimizer: Optimizer, group: Group, strategy: DistributedStrategy
) -> LocalSteps | None:
    """Return the way to step that `strategy` asks for, if that is one of these."""
    names = local_ways(strategy)
    if len(names) > 1:
        raise ValueError(f"distributed_optimizer: {' and '.join(names)} cannot be combined")
    if not names:
        return None
    return _WAYS[names[0]](optimizer, group, getattr(strategy, f"{names[0]}_configs"))
