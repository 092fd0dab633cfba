"""The collectives, with one tensor allowed in place of a list, and a choice of stream.

Communication on a GPU always shares the stream of the computation, which is what
`use_calc_stream` asks for. As in Paddle, it goes only with `sync_op`.
"""

from __future__ import annotations

from yuloh import Tensor
from yuloh.distributed import _collectives, _pairs
from yuloh.distributed._collectives import Parts
from yuloh.distributed._group import Group
from yuloh.distributed._tasks import Task
from yuloh.distributed._wire import ReduceOp

__all__ = [
    "all_gather", "all_reduce", "alltoall", "alltoall_single", "broadcast", "gather", "recv",
    "reduce", "reduce_scatter", "scatter", "send",
]  # fmt: skip


def _sync(sync_op: bool, use_calc_stream: bool) -> bool:
    if use_calc_stream and not sync_op:
        raise RuntimeError("use_calc_stream=True needs sync_op=True")
    return sync_op


def all_reduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.all_reduce`."""
    return _collectives.all_reduce(tensor, op, group, _sync(sync_op, use_calc_stream))


def reduce(
    tensor: Tensor,
    dst: int = 0,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.reduce`."""
    return _collectives.reduce(tensor, dst, op, group, _sync(sync_op, use_calc_stream))


def broadcast(
    tensor: Tensor,
    src: int,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.broadcast`."""
    return _collectives.broadcast(tensor, src, group, _sync(sync_op, use_calc_stream))


def all_gather(
    tensor_or_tensor_list: Tensor | list[Tensor],
    tensor: Tensor,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.all_gather`."""
    return _collectives.all_gather(
        tensor_or_tensor_list, tensor, group, _sync(sync_op, use_calc_stream)
    )


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.gather`."""
    return _collectives.gather(tensor, gather_list, dst, group, _sync(sync_op, use_calc_stream))


def scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.scatter`."""
    return _collectives.scatter(
        tensor, tensor_or_tensor_list, src, group, _sync(sync_op, use_calc_stream)
    )


def reduce_scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.reduce_scatter`."""
    return _collectives.reduce_scatter(
        tensor, tensor_or_tensor_list, op, group, _sync(sync_op, use_calc_stream)
    )


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: list[int] | None = None,
    in_split_sizes: list[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.alltoall_single`, whose sizes come in the other order."""
    return _collectives.alltoall_single(
        out_tensor,
        in_tensor,
        in_split_sizes,
        out_split_sizes,
        group,
        _sync(sync_op, use_calc_stream),
    )


def send(
    tensor: Tensor,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.send`."""
    return _pairs.send(tensor, dst, group, _sync(sync_op, use_calc_stream))


def recv(
    tensor: Tensor,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.recv`."""
    return _pairs.recv(tensor, src, group, _sync(sync_op, use_calc_stream))


def alltoall(
    out_tensor_or_tensor_list: Tensor | list[Tensor],
    in_tensor_or_tensor_list: Parts,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Do `distributed.alltoall` on two lists, or `distributed.alltoall_single` on two tensors."""
    out, given = out_tensor_or_tensor_list, in_tensor_or_tensor_list
    sync = _sync(sync_op, use_calc_stream)
    if isinstance(out, Tensor) and isinstance(given, Tensor):
        return _collectives.alltoall_single(out, given, None, None, group, sync)
    if isinstance(out, Tensor) or isinstance(given, Tensor):
        raise RuntimeError("alltoall: give two tensors or two lists, not one of each")
    return _collectives.alltoall(out, given, group, sync)
