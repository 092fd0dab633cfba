"""Moving averages of a program's parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh._array.dtypes import float64, working
from yuloh._engine.basics import as_type, copy
from yuloh._engine.mutation import write
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arithmetic import minimum
from yuloh._ops.comparison import WHERE
from yuloh._tensor import Tensor
from yuloh.optimizer._update import blend, updating
from yuloh.static._executor import Executor
from yuloh.static._program import program_in_use
from yuloh.static._scopes import at_once, global_scope
from yuloh.utils import unique_name


class ExponentialMovingAverage:
    """Follow each parameter with an average that keeps `decay` of itself at each run.

    The averages start at 0, which `apply` corrects for. Given the tensor `thres_steps`, the decay
    is at most `(1 + thres_steps) / (10 + thres_steps)`.
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None
    ) -> None:
        if not 0 <= decay < 1:
            raise ValueError(f"ExponentialMovingAverage: decay must be in [0, 1), not {decay}")
        self._decay, self._steps = decay, thres_steps
        program, prefix = program_in_use(), name or ""

        def state(key: str, like: Tensor | None) -> Tensor:
            shape, dtype = ((), float64) if like is None else (shape_of(like), working(like.dtype))
            return program._add_state(unique_name.generate(prefix + key), shape, dtype, 0)

        self._weight = state("ema_weight", None)  # what an average of ones would be
        self._pairs = [
            (param, state(f"{param.name}_ema", param))
            for param in program.all_parameters()
            if param.do_model_average is not False and param.dtype.inexact
        ]
        self._saved: list[tuple[Tensor, Tensor]] = []

    def update(self) -> None:
        """Append the step that moves the averages. Call it after `minimize`."""
        with updating():
            decay: Tensor | float = self._decay
            if self._steps is not None:
                steps = as_type(reshaped(self._steps, ()), self._weight.dtype)
                decay = minimum((1 + steps) / (10 + steps), self._decay)
            write(self._weight, decay * self._weight + (1 - decay))
            for param, average in self._pairs:
                write(average, blend(decay, average, param))

    @contextlib.contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Give the parameters their averages; with `need_restore`, only inside a `with` block."""
        holder = global_scope().holder
        with at_once():
            weight = holder(self._weight)
            self._saved = [(holder(param), copy(holder(param))) for param, _ in self._pairs]
            for (param, _), (_, average) in zip(self._saved, self._pairs, strict=True):
                write(param, WHERE(weight > 0, holder(average) / weight, param))
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:  # noqa: ARG002  # state is written directly
        """Give the parameters the values that they had before the last `apply`."""
        with at_once():
            for param, values in self._saved:
                write(param, values)
