"""The optimizers that a strategy's `lamb` and `lars` put in place of `Adam` and `Momentum`."""

from __future__ import annotations

from typing import Any

import yuloh
from yuloh.distributed.fleet.base.distributed_strategy import DistributedStrategy
from yuloh.optimizer import Adam, Lamb, Momentum, Optimizer


def _parameters(optimizer: Optimizer) -> Any:  # tensors, groups, or None in a Program
    if optimizer.get_opti_var_name_list():
        raise ValueError(
            "distributed_optimizer: lamb and lars replace the optimizer, whose state would be "
            "lost; load it into the one that is returned"
        )
    return optimizer._param_groups or None


def _lamb(adam: Optimizer, strategy: DistributedStrategy) -> Optimizer:
    if not isinstance(adam, Adam) or adam._amsgrad:
        raise TypeError("distributed_optimizer: lamb needs an Adam, without amsgrad")
    settings = strategy.lamb_configs
    lamb = Lamb(
        adam._learning_rate, settings["lamb_weight_decay"], adam._beta1, adam._beta2,
        adam._epsilon, _parameters(adam), adam._grad_clip,
        lambda param: any(part in param.name for part in settings["exclude_from_weight_decay"]),
        adam._multi_precision,
    )  # fmt: skip
    lamb.regularization = adam.regularization
    return lamb


def _lars(plain: Optimizer, strategy: DistributedStrategy) -> Optimizer:
    if not isinstance(plain, Momentum) or plain._use_nesterov:
        raise TypeError("distributed_optimizer: lars needs a Momentum, without use_nesterov")
    return yuloh.incubate.optimizer.LarsMomentumOptimizer(
        plain._learning_rate, float(plain._momentum), parameter_list=_parameters(plain),
        regularization=plain.regularization, grad_clip=plain._grad_clip,
        multi_precision=plain._multi_precision, rescale_grad=plain._rescale_grad,
        **strategy.lars_configs,
    )  # fmt: skip


def for_large_batches(optimizer: Optimizer, strategy: DistributedStrategy) -> Optimizer:
    """Return `optimizer`, or the one with its settings that `strategy` asks for."""
    optimizer = _lamb(optimizer, strategy) if strategy.lamb else optimizer
    return _lars(optimizer, strategy) if strategy.lars else optimizer
