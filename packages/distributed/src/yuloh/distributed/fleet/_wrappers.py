"""What `fleet` puts around a model and an optimizer."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable
from typing import Any

import yuloh
from yuloh import Tensor, extend, nn
from yuloh.distributed import _functional as functional
from yuloh.distributed._buckets import narrowed, reduce_gradients
from yuloh.distributed._clipping import any_rank, spread
from yuloh.distributed._wrapping import Wrapper
from yuloh.distributed.fleet._large_batches import for_large_batches
from yuloh.distributed.fleet._local_steps import local_steps, local_ways
from yuloh.distributed.fleet.base.distributed_strategy import DistributedStrategy
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.utils import hybrid_parallel_util as hybrid
from yuloh.distributed.parallel import is_averaged, share_tensors, stays_local
from yuloh.distributed.sharding._optimizer import ShardedOptimizer
from yuloh.extend import optimizers as surgery
from yuloh.optimizer import Optimizer


def casting(strategy: DistributedStrategy | None) -> contextlib.AbstractContextManager[object]:
    """Return the autocast that `strategy` asks for."""
    if strategy is None or not strategy.amp:
        return contextlib.nullcontext()
    settings = strategy.amp_configs
    return yuloh.amp.auto_cast(
        True, settings["custom_white_list"], settings["custom_black_list"],
        "O2" if settings["use_pure_fp16"] or settings["use_pure_bf16"] else "O1",
        "bfloat16" if settings["use_pure_bf16"] else "float16",
    )  # fmt: skip


class MetaParallel(Wrapper):
    """A model whose copies start equal. `fleet.distributed_optimizer` averages their gradients.

    The ranks that have pieces of one layer all take the first one's inputs, unless the strategy's
    `need_broadcast_data` is off.
    """

    def __init__(
        self,
        layers: nn.Layer,
        hcg: HybridCommunicateGroup,
        strategy: DistributedStrategy | None = None,
    ) -> None:
        super().__init__(layers)
        self._hcg, self._strategy = hcg, strategy or DistributedStrategy()
        hybrid.broadcast_mp_parameters(layers, hcg)
        hybrid.broadcast_sep_parameters(layers, hcg)
        hybrid.broadcast_sharding_parameters(layers, hcg)
        hybrid.broadcast_dp_parameters(layers, hcg)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:  # whatever the layers take and give
        if self._strategy.hybrid_configs["mp_configs"]["need_broadcast_data"]:
            inputs, kwargs = hybrid.broadcast_input_data(self._hcg, *inputs, **kwargs)
        with casting(self._strategy):
            return self._layers(*inputs, **kwargs)


class DygraphShardingOptimizer(ShardedOptimizer):
    """Divides the state of `optimizer` among the sharding group, and averages gradients there."""

    def __init__(self, optimizer: Optimizer, hcg: HybridCommunicateGroup) -> None:
        super().__init__(optimizer, hcg.get_sharding_parallel_group())


class HybridParallelOptimizer(surgery.OptimizerWrapper):
    """Steps as one process would: gradients are averaged, and clipped by the whole model's norm."""

    def __init__(
        self, optimizer: Optimizer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy
    ) -> None:
        optimizer = for_large_batches(optimizer, strategy)
        if hcg.get_sharding_parallel_world_size() > 1 and not isinstance(
            optimizer, ShardedOptimizer
        ):
            optimizer = _sharded(optimizer, hcg, strategy)
        super().__init__(optimizer)
        self._hcg, self._strategy, self._steps = hcg, strategy, 0
        self._merges, self._merged = _steps_merged(strategy), dict[int, Tensor]()
        self._sharded = optimizer if isinstance(optimizer, ShardedOptimizer) else None
        scaling = strategy.gradient_scale_configs["scale_strategy"]
        extend.check_choice("scale_strategy", scaling, ("avg", "sum"))
        thrifty = [*local_ways(strategy), *["fp16_allreduce"] * strategy.fp16_allreduce]
        if thrifty and self._sharded:
            raise ValueError(
                f"distributed_optimizer: {thrifty[0]} cannot be combined with sharding"
            )
        self._local = local_steps(optimizer, hcg.get_dp_sep_parallel_group(), strategy)
        self._loss: Tensor | None = None  # during `minimize`
        copies = hcg.get_data_parallel_world_size() * hcg.get_sharding_parallel_world_size()
        # Each segment's gradient is a part of one sample's, so those add up.
        self._gradient_factor = hcg.get_sep_parallel_world_size() * (
            copies if scaling == "sum" else 1
        )
        if hcg.get_pp_mp_parallel_group().nranks > 1:
            cut, stages = hcg.get_model_parallel_group(), [hcg.get_pipe_parallel_group()]
            surgery.replace_clips(optimizer, lambda clip: spread(clip, (), cut, stages))

    def _trained(self) -> list[Tensor]:
        return [p for p in surgery.trained_by(self.inner) if not p.stop_gradient]

    def _is_local_step(self) -> bool:
        return self._local is not None and self._steps >= self._local.begin

    def collect(self) -> None:
        if self._sharded:
            self._sharded.collect()
        params = self._trained()
        if not self._is_local_step():
            shared = [p for p in params if not is_averaged(p) and not stays_local(p)]
            group = self._hcg.get_dp_sep_parallel_group()
            reduce_gradients(shared, group, halved=self._strategy.fp16_allreduce)
        for param in params if self._gradient_factor != 1 else ():
            if (grad := extend.read_grad(param)) is not None:
                param.grad = grad * self._gradient_factor

    def averaged(self, pairs: surgery.Pairs) -> surgery.Pairs:
        if self._sharded or self._merges > 1 or self._local:
            return super().averaged(pairs)
        group = self._hcg.get_dp_sep_parallel_group()
        if not self._steps:  # a Program has no `distributed_model` to make its copies equal
            share_tensors([p for p, _ in pairs], group, group.ranks[0])
            self._steps = 1

        def mean(grad: Tensor) -> Tensor:
            if not self._strategy.fp16_allreduce or group.nranks < 2:
                return functional.all_reduce(grad, group, "avg")
            return yuloh.cast(functional.all_reduce(narrowed(grad), group, "avg"), grad.dtype)

        return [(param, mean(grad) * self._gradient_factor) for param, grad in pairs]

    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> tuple[list[object], surgery.Pairs]:
        self._loss = loss
        try:
            return super().minimize(loss, startup_program, parameters, no_grad_set)
        finally:
            self._loss = None

    def agree(self, overflow: Tensor) -> Tensor:
        everyone = [self._hcg.get_data_parallel_group(), self._hcg.get_check_parallel_group()]
        return any_rank(overflow, everyone)

    def _merge(self) -> bool:
        """Add the gradients to those of earlier steps. Return whether they are now to be used."""
        due = self._steps % self._merges == 0
        divisor = self._merges if self._strategy.gradient_merge_configs["avg"] else 1
        for param in self._trained():
            grad, earlier = extend.read_grad(param), self._merged.pop(id(param), None)
            parts = [part for part in (grad, earlier) if part is not None]
            if parts and due:
                param.grad = yuloh.add_n(parts) / divisor
            elif parts:
                self._merged[id(param)] = yuloh.add_n(parts)
        return due

    def update(self) -> None:
        was_local = self._is_local_step()
        if self._merges > 1 or self._local:
            if extend.is_tracing():
                raise TypeError(
                    "gradient_merge, localsgd and dgc count steps, which a graph cannot"
                )
            self._steps += 1
        if self._merges > 1 and not self._merge():
            return
        if self._local and was_local:
            shared = [p for p in self._trained() if not stays_local(p)]
            self._local.step(shared, self._steps, self._loss)
        elif self._sharded:
            self._sharded.update()
        else:
            self.inner.step()


def _steps_merged(strategy: DistributedStrategy) -> int:
    steps: int = 1
    if strategy.gradient_merge:
        steps = strategy.gradient_merge_configs["k_steps"]
    elif strategy.sharding:
        steps = strategy.sharding_configs["gradient_merge_acc_step"]
    if steps < 1:
        raise ValueError("distributed_optimizer: k_steps must be at least 1")
    return steps


def _sharded(
    optimizer: Optimizer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy
) -> ShardedOptimizer:
    settings = strategy.sharding_configs
    if settings["stage"] not in (1, 2):
        raise ValueError("sharding's stage must be 1 or 2; group_sharded_parallel has the third")
    group, limit = hcg.get_sharding_parallel_group(), strategy.fuse_grad_size_in_MB << 20
    sharded = ShardedOptimizer(optimizer, group, None, limit, settings["optimize_offload"])
    if settings["stage"] == 2:
        if hcg.get_pipe_parallel_world_size() > 1:
            raise ValueError("a pipeline adds up whole gradients, so its sharding has stage 1")
        sharded.drop_gradients_early()
    return sharded
