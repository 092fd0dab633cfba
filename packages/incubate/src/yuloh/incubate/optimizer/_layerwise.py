"""Optimizers for large batches, which scale each parameter's step by its norm."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from typing_extensions import override

import yuloh
from yuloh import Tensor
from yuloh.extend.training import ClipGradBase, Decay, Slot, StateDict, count, real, update_rule
from yuloh.incubate.optimizer._merging import adopt, merged
from yuloh.incubate.optimizer._wrapper import Keeper, Pairs
from yuloh.optimizer import Lamb, LambGroup, Optimizer, ParameterGroup
from yuloh.optimizer.lr import LRScheduler


@update_rule
def _lars(
    weight: Tensor, grad: Tensor, rate: Tensor, velocity: Tensor, *, momentum: float, trust: float,
    decay: float, epsilon: float,
) -> tuple[Tensor, ...]:  # fmt: skip
    if decay:
        size, slope = (yuloh.sqrt(yuloh.sum(x * x)) for x in (weight, grad))
        local = trust * size / (slope + decay * size + epsilon)
        rate = yuloh.where((size > 0) & (slope > 0), rate * local, rate)
    velocity = momentum * velocity + rate * (grad + decay * weight)
    return weight - velocity, velocity


class LarsMomentumOptimizer(Optimizer[ParameterGroup]):
    """Momentum at a rate times `lars_coeff * |w| / (|g| + lars_weight_decay * |w| + epsilon)`.

    A parameter whose name has one of `exclude_from_weight_decay` in it gets plain momentum, as all
    do if `lars_weight_decay` is 0.
    """

    _rule = _lars

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Iterable[Tensor | ParameterGroup] | None = None,
        regularization: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
        exclude_from_weight_decay: Sequence[str] | None = None,
        epsilon: float = 0,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._multi_precision = multi_precision
        self._excluded = list(exclude_from_weight_decay or ())
        self._settings = {
            "momentum": real(self, "momentum", momentum),
            "trust": real(self, "lars_coeff", lars_coeff),
            "decay": real(self, "lars_weight_decay", lars_weight_decay),
            "epsilon": real(self, "epsilon", epsilon),
            "rescale_grad": real(self, "rescale_grad", rescale_grad),
        }

    @override
    def _options(self, group: ParameterGroup) -> Mapping[str, object]:
        return self._settings

    @override
    def _slots(self, param: Tensor, group: ParameterGroup) -> Sequence[Slot]:
        return [Slot("velocity")]

    @override
    def _own_settings(
        self, param: Tensor, group: ParameterGroup
    ) -> tuple[float, Mapping[str, object]]:
        return 1.0, {"decay": 0.0} if any(part in param.name for part in self._excluded) else {}


class DistributedFusedLamb(Lamb):
    """`Lamb` on the sum of every process's gradients, over `gradient_accumulation_steps` steps.

    The sum is divided by the number of processes unless `is_grad_scaled_by_nranks` says that it
    has been. `alignment`, the `use_` flags and `nproc_per_node` are hints that change no result:
    norms and totals are always in float32.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Iterable[Tensor | LambGroup] | None = None,
        grad_clip: ClipGradBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        clip_after_allreduce: bool = True,
        is_grad_scaled_by_nranks: bool = True,
        alignment: int = 128,
        use_master_param_norm: bool = True,
        gradient_accumulation_steps: int = 1,
        use_master_acc_grad: bool = True,
        nproc_per_node: int | None = None,
        use_hierarchical_allreduce: bool = False,
        name: str | None = None,
    ) -> None:
        del alignment, use_master_param_norm, use_master_acc_grad
        del nproc_per_node, use_hierarchical_allreduce
        super().__init__(
            learning_rate, lamb_weight_decay, beta1, beta2, epsilon, parameters,
            grad_clip if clip_after_allreduce else None, exclude_from_weight_decay_fn,
            multi_precision=True, name=name,
        )  # fmt: skip
        self._early_clip = None if clip_after_allreduce else self._checked_clip(grad_clip)
        self._scaled = is_grad_scaled_by_nranks
        self._merges = count(self, "gradient_accumulation_steps", gradient_accumulation_steps)
        self._keeper = Keeper("merge", self._trained)

    def _trained(self) -> list[Tensor]:
        return self._parameter_list

    def _update(self, pairs: Pairs) -> None:
        pairs = pairs if self._early_clip is None else self._early_clip(pairs)
        # Without that package loaded, no group of processes can have been started.
        distributed = sys.modules.get("yuloh.distributed")
        if distributed is not None and (processes := distributed.get_world_size()) > 1:
            pairs = [(param, grad / (1 if self._scaled else processes)) for param, grad in pairs]
            for _, grad in pairs:
                distributed.all_reduce(grad)
        super().apply_gradients(pairs)

    @override
    def step(self) -> None:
        """Do `apply_gradients` with the parameters' own gradients."""
        self.apply_gradients((p, p.grad) for p in self._parameter_list if not p.stop_gradient)

    @override
    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        """Count the given gradients, and update if it is time. Every process must call it."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        adopt(self, pairs)
        merged(self._keeper, pairs, self._merges, 1 / self._merges, self._update)
        return []

    def apply_optimize(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        """Do `apply_gradients`."""
        return self.apply_gradients(params_grads)

    @override
    def state_dict(self) -> StateDict:
        """Return the state of `Lamb`, with the gradients that have been counted."""
        return super().state_dict() | self._keeper.state_dict()

    @override
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state."""
        self._keeper.load(state_dict, super().set_state_dict)
