"""Updating with the gradients of several steps at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final

from typing_extensions import override

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, is_tracing, write
from yuloh.extend.training import count, graph_of, skipping, updating
from yuloh.incubate.optimizer._wrapper import Keeper, Pairs, ProgramWrapper
from yuloh.optimizer import Optimizer


def merged(
    keeper: Keeper, pairs: Pairs, k: int, factor: float, update: Callable[[Pairs], object]
) -> None:
    """Add gradients to their totals. Every `k` calls, `update` with `factor` times those."""
    steps, params = keeper.counter("steps"), [param for param, _ in pairs]
    with graph_of(grad for _, grad in pairs), updating():
        totals = keeper.slots("total", params)
        write(steps, steps + 1)
        for total, (_, grad) in zip(totals, pairs, strict=True):
            write(total, total + as_type(grad, total.dtype))
        early = steps % k != 0
        if is_tracing() or not early:
            with skipping(early):
                update(
                    [(param, total * factor) for param, total in zip(params, totals, strict=True)]
                )
            for total in totals:
                write(total, yuloh.where(early, total, 0.0))


class GradientMergeOptimizer(ProgramWrapper):
    """Add up the gradients of `k_steps` steps, and then update with their mean, or their sum."""

    GRAD_MERGE_COND_NAME: Final = "grad_merge_cond_name"

    def __init__(self, inner_optimizer: Optimizer, k_steps: int = 1, avg: bool = True) -> None:
        super().__init__(inner_optimizer, "merge")
        self.k_steps: int = count(self, "k_steps", k_steps)
        self.avg: bool = avg

    @override
    def step(self) -> None:
        """Count the parameters' gradients. Clear them afterwards, as with any optimizer."""
        self.apply_gradients(self._pending())

    @override
    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        """Count the given gradients."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        adopt(self, pairs)
        factor = 1 / self.k_steps if self.avg else 1.0
        merged(self._keeper, pairs, self.k_steps, factor, self.inner_optimizer.apply_gradients)
        return []


def adopt(optimizer: Optimizer, pairs: Pairs) -> None:
    """Make `optimizer` train the parameters of `pairs`, which it may have found in a program."""
    known = set(map(id, optimizer._parameter_list))
    if new := [param for param, _ in pairs if id(param) not in known]:
        optimizer._add_param_group({"params": new})
