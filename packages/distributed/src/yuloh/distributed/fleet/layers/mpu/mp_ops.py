"""The steps into and out of a tensor-parallel region, under the names that libraries use."""

from __future__ import annotations

from yuloh import Tensor
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._wire import ReduceOp, fold_of
from yuloh.distributed.fleet.base import topology

__all__ = ["_c_concat", "_c_identity", "_c_split", "_mp_allreduce"]


def tensor_group(group: Group | None = None) -> Group:
    """Return `group`, or else the tensor-parallel group of `fleet`, or else that of all ranks."""
    groups = topology.current()
    return groups.get_model_parallel_group() if groups and not group else group_or_default(group)


# `skip_c_identity_dynamic`, `use_calc_stream` and `use_model_parallel` choose among Paddle's
# kernels for one result.


def _c_identity(
    tensor: Tensor,
    group: Group | None = None,
    skip_c_identity_dynamic: bool = False,  # noqa: ARG001
) -> Tensor:
    """Return a copy of `tensor`, whose gradient is added up over the ranks."""
    return functional.share(tensor, group_or_default(group))


def _c_concat(tensor: Tensor, group: Group | None = None) -> Tensor:
    """Return the ranks' tensors joined along the last axis."""
    return functional.all_gather(tensor, group_or_default(group), -1, replicated=True)


def _c_split(tensor: Tensor, group: Group | None = None) -> Tensor:
    """Return this rank's part of the last axis."""
    return functional.take_part(tensor, group_or_default(group), -1)


def _mp_allreduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    use_calc_stream: bool = True,  # noqa: ARG001
    use_model_parallel: bool = True,  # noqa: ARG001
    skip_c_identity_dynamic: bool = False,  # noqa: ARG001
) -> Tensor:
    """Return the sum over the ranks, whose gradient each rank keeps as it is."""
    return functional.all_reduce(tensor, group_or_default(group), fold_of(op), replicated=True)
