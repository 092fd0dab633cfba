"""Keeping parameters, gradients and inputs in step along the axes of the grid of ranks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from yuloh import Tensor, nn
from yuloh.distributed._buckets import reduce_gradients
from yuloh.distributed._collectives import broadcast
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._wire import ReduceOp
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.parallel import sync_params_buffers

__all__ = [
    "broadcast_dp_parameters", "broadcast_input_data", "broadcast_mp_parameters",
    "broadcast_sep_parameters", "broadcast_sharding_parameters", "fused_allreduce_gradients",
    "fused_allreduce_gradients_with_group",
]  # fmt: skip


def fused_allreduce_gradients_with_group(
    parameter_list: Iterable[Tensor],
    group: Group | None,
    bucket_size: int = 134217728,
    scale: float | None = None,
) -> None:
    """Replace each gradient by its sum over `group` divided by `scale`, or else by its mean."""
    op, factor = (ReduceOp.AVG, 1.0) if scale is None else (ReduceOp.SUM, 1 / scale)
    reduce_gradients(parameter_list, group_or_default(group), op, factor, bucket_size)


def fused_allreduce_gradients(
    parameter_list: Iterable[Tensor], hcg: HybridCommunicateGroup | None
) -> None:
    """Average the gradients over the data-parallel ranks of `hcg`, or without it over all."""
    group = None if hcg is None else hcg.get_dp_sep_parallel_group()
    scale = None if hcg is None else hcg.get_data_parallel_world_size()
    fused_allreduce_gradients_with_group(parameter_list, group, scale=scale)


def broadcast_input_data(
    hcg: HybridCommunicateGroup, /, *inputs: object, **kwargs: object
) -> tuple[tuple[Any, ...], dict[str, Any]]:  # what was given
    """Overwrite the tensors among the arguments with those of the first tensor-parallel rank."""
    group = hcg.get_model_parallel_group()
    for x in (*inputs, *kwargs.values()):
        if isinstance(x, Tensor):
            broadcast(x, group.ranks[0], group)
    return inputs, kwargs


def broadcast_mp_parameters(
    model: nn.Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True
) -> None:
    """Give the ranks of the tensor-parallel group the first one's tensors that are not cut."""
    group = hcg.get_model_parallel_group()
    sync_params_buffers(model, group, group.ranks[0], True, fuse_params)


def broadcast_dp_parameters(
    model: nn.Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True
) -> None:
    """Give the ranks of the data-parallel group the first one's state."""
    group = hcg.get_data_parallel_group()
    sync_params_buffers(model, group, group.ranks[0], False, fuse_params)


def broadcast_sharding_parameters(
    model: nn.Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True
) -> None:
    """Give the ranks of the sharding group the first one's state."""
    group = hcg.get_sharding_parallel_group()
    sync_params_buffers(model, group, group.ranks[0], False, fuse_params)


def broadcast_sep_parameters(
    model: nn.Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True
) -> None:
    """Give the ranks of the segment group the first one's state."""
    group = hcg.get_sep_parallel_group()
    sync_params_buffers(model, group, group.ranks[0], False, fuse_params)
