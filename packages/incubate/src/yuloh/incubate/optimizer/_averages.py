"""Optimizers that average parameters over steps."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from typing_extensions import override

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, eagerly, fused, write
from yuloh.extend.training import StateDict, count, graph_of, master_of, real, updating
from yuloh.incubate.optimizer._wrapper import Keeper, Wrapper
from yuloh.optimizer import Optimizer


@fused
def _look_ahead(param: Tensor, slow: Tensor, steps: Tensor, *, alpha: float, k: int) -> None:
    fast, due = as_type(param, slow.dtype), steps % k == 0
    before = yuloh.where(steps == 1, fast, slow)
    after = yuloh.where(due, before + alpha * (fast - before), before)
    fast = as_type(yuloh.where(due, after, fast), param.dtype)
    write(slow, after)
    write(param, fast)


class LookAhead(Wrapper):
    """Every `k` steps, move slow weights `alpha` of the way to the parameters, and go on from them.

    The slow weights start as the parameters after their first step.
    """

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        super().__init__(inner_optimizer, "lookahead")
        self.alpha: float = real(self, "alpha", alpha)
        if self.alpha > 1:
            raise ValueError(f"LookAhead: alpha must be at most 1, not {alpha}")
        self.k: int = count(self, "k", k)
        self._name = name

    @override
    def _after(self, params: list[Tensor]) -> None:
        slows = self._keeper.slots("slow", params)
        # A parameter counts its own steps, since it may get its first gradient late.
        counters = [self._keeper.counter(f"steps_{place}") for place in self._keeper.places(params)]
        with updating():
            for param, slow, steps in zip(params, slows, counters, strict=True):
                master = master_of(self, param)
                write(steps, steps + 1)
                _look_ahead(master, slow, steps, alpha=self.alpha, k=self.k)
                if master is not param:
                    write(param, as_type(master, param.dtype))


@fused
def _follow(param: Tensor, mean: Tensor, earlier: Tensor, number: Tensor, full: Tensor) -> None:
    latest = mean + (as_type(param, mean.dtype) - mean) / as_type(number, mean.dtype)
    write(earlier, yuloh.where(full, latest, earlier))
    write(mean, latest)


class ModelAverage(Optimizer):
    """Keeps the mean of the parameters over the window of steps under way, and the one before it.

    Call `step` after each update. A window ends once it has `min_average_window` steps, and also
    `max_average_window` or `average_window_rate` of all the steps so far. In a `static.Program`,
    make it after `minimize`, and each run of the program is a step.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Iterable[Tensor] | None = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        in_program = not yuloh.in_dynamic_mode()
        if parameters is None and in_program:
            parameters = yuloh.static.default_main_program().all_parameters()
        super().__init__(0.0, parameters, name=name)
        self.average_window: float = real(self, "average_window_rate", average_window_rate)
        self.min_average_window: int = count(self, "min_average_window", min_average_window)
        self.max_average_window: int = count(self, "max_average_window", max_average_window)
        self._keeper = Keeper("average", self._trained)
        self._backups: list[tuple[Tensor, Tensor]] = []
        if in_program:
            self.step()

    def _trained(self) -> list[Tensor]:
        return self._parameter_list

    def _means(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        params = [param for param in self._parameter_list if not param.stop_gradient]
        return zip(
            params, *(self._keeper.slots(n, params) for n in ("mean", "earlier")), strict=True
        )

    @override
    def step(self) -> None:
        """Count the parameters as they are now."""
        steps, now, before = map(self._keeper.counter, ("steps", "now", "before"))
        with updating():
            number = now + 1
            share = as_type(as_type(steps + 1, yuloh.float64) * self.average_window, yuloh.int64)
            least = yuloh.clip(
                yuloh.clip(share, max=self.max_average_window), self.min_average_window
            )
            full = number >= least
            for param, mean, earlier in self._means():
                _follow(param, mean, earlier, number, full)
            write(steps, steps + 1)
            write(before, yuloh.where(full, number, before))
            write(now, yuloh.where(full, 0, number))

    @override
    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        """Do `step`, which is also what `minimize` comes to."""
        with graph_of(grad for _, grad in params_grads if grad is not None):
            self.step()
        return []

    @contextlib.contextmanager
    def apply(self, executor: object = None, need_restore: bool = True) -> Iterator[None]:
        """Give the parameters their means in a `with` block.

        Without `need_restore` they keep them until `restore`. No `executor` is needed.
        """
        now, before = (int(self._keeper.counter(name)) for name in ("now", "before"))
        if not now + before:
            raise RuntimeError("ModelAverage: there is no mean before the first step")
        with eagerly(), updating():
            if not self._backups:
                self._backups = [(param, yuloh.clone(param)) for param, _, _ in self._means()]
            for param, mean, earlier in self._means():
                write(param, as_type((mean * now + earlier * before) / (now + before), param.dtype))
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: object = None) -> None:  # noqa: ARG002
        """Give the parameters the values that they had before `apply`."""
        with eagerly(), updating():
            for param, backup in self._backups:
                write(param, backup)
        self._backups = []

    @override
    def state_dict(self) -> StateDict:
        """Return the means and their counts."""
        return self._keeper.state_dict()

    @override
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state."""
        self._keeper.load(state_dict, super().set_state_dict)
