"""What `fleet` puts around a model and an optimizer."""

from __future__ import annotations

import contextlib
from typing import Any

import yuloh
from yuloh import Tensor, extend, nn
from yuloh.distributed import _functional as functional
from yuloh.distributed._buckets import in_buckets, reduce_gradients
from yuloh.distributed._clipping import any_rank, spread
from yuloh.distributed._rows import flat, pieces
from yuloh.distributed._wrapping import Wrapper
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
        if hcg.get_sharding_parallel_world_size() > 1 and not isinstance(
            optimizer, ShardedOptimizer
        ):
            optimizer = _sharded(optimizer, hcg, strategy)
        super().__init__(optimizer)
        self._hcg, self._strategy, self._steps = hcg, strategy, 0
        self._merged: dict[int, Tensor] = {}
        self._sharded = optimizer if isinstance(optimizer, ShardedOptimizer) else None
        scaling = strategy.gradient_scale_configs["scale_strategy"]
        extend.check_choice("scale_strategy", scaling, ("avg", "sum"))
        if (
            min(strategy.gradient_merge_configs["k_steps"], strategy.localsgd_configs["k_steps"])
            < 1
        ):
            raise ValueError("distributed_optimizer: k_steps must be at least 1")
        if strategy.localsgd and self._sharded:
            raise ValueError("distributed_optimizer: localsgd cannot be combined with sharding")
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
        return (
            self._strategy.localsgd and self._steps >= self._strategy.localsgd_configs["begin_step"]
        )

    def collect(self) -> None:
        if self._sharded:
            self._sharded.collect()
        params = self._trained()
        if not self._is_local_step():
            shared = [p for p in params if not is_averaged(p) and not stays_local(p)]
            reduce_gradients(shared, self._hcg.get_dp_sep_parallel_group())
        for param in params if self._gradient_factor != 1 else ():
            if (grad := extend.read_grad(param)) is not None:
                param.grad = grad * self._gradient_factor

    def averaged(self, pairs: surgery.Pairs) -> surgery.Pairs:
        if self._sharded or self._strategy.gradient_merge or self._strategy.localsgd:
            return super().averaged(pairs)
        group = self._hcg.get_dp_sep_parallel_group()
        if not self._steps:  # a Program has no `distributed_model` to make its copies equal
            share_tensors([p for p, _ in pairs], group, group.ranks[0])
            self._steps = 1
        return [
            (p, functional.all_reduce(g, group, "avg") * self._gradient_factor) for p, g in pairs
        ]

    def agree(self, overflow: Tensor) -> Tensor:
        everyone = [self._hcg.get_data_parallel_group(), self._hcg.get_check_parallel_group()]
        return any_rank(overflow, everyone)

    def _merge(self) -> bool:
        """Add the gradients to those of earlier steps. Return whether they are now to be used."""
        settings = self._strategy.gradient_merge_configs
        due = self._steps % settings["k_steps"] == 0
        for param in self._trained():
            grad, earlier = extend.read_grad(param), self._merged.pop(id(param), None)
            parts = [part for part in (grad, earlier) if part is not None]
            if parts and due:
                param.grad = yuloh.add_n(parts) / (settings["k_steps"] if settings["avg"] else 1)
            elif parts:
                self._merged[id(param)] = yuloh.add_n(parts)
        return bool(due)

    def update(self) -> None:
        strategy, was_local = self._strategy, self._is_local_step()
        if strategy.gradient_merge or strategy.localsgd:
            if extend.is_tracing():
                raise TypeError("gradient_merge and localsgd count steps, which a graph cannot")
            self._steps += 1
        if strategy.gradient_merge and not self._merge():
            return
        self._sharded.update() if self._sharded else self.inner.step()
        if was_local and self._steps % strategy.localsgd_configs["k_steps"] == 0:
            group = self._hcg.get_data_parallel_group()
            for bucket in in_buckets(self._trained(), 1 << 25):
                row = functional.all_reduce(yuloh.concat(list(map(flat, bucket))), group, "avg")
                for param, values in zip(bucket, pieces(row, bucket), strict=True):
                    extend.write(param, values)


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
