"""Sends and receives between two ranks. Those of one pair and group arrive in their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

import numpy as np

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed import _functional as functional
from yuloh.distributed._channel import Transfer
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._tasks import Task, joined, runs_aside
from yuloh.extend import Spec, public, shape_of

_receiving: Final[dict[Task, Tensor]] = {}


def finish_receives(tensor: Tensor) -> None:
    """Wait for each `irecv` into `tensor`."""
    for task in [task for task, target in _receiving.items() if target is tensor]:
        task.wait()


def _exchange(
    sends: Sequence[tuple[Tensor, int]], receives: Sequence[tuple[Tensor, int]], group: Group,
    *, waits: bool = True,
) -> None:  # fmt: skip
    specs = [(Spec(shape_of(x), x.dtype), rank) for x, rank in receives]
    place = (*sends, *receives)[0][0].place
    with yuloh.no_grad():
        arrived = functional.exchange(sends, specs, group, place, waits=waits)
        for (target, _), values in zip(receives, arrived, strict=True):
            extend.write(target, values)


@public
def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Send `tensor` to the global rank `dst`. A large one waits there for the matching `recv`."""
    if (group := joined(group)) is None:
        return Task()
    functional.position(group, dst, "dst")
    if sync_op or not runs_aside(tensor):
        _exchange([(tensor, dst)], [], group, waits=sync_op)
        return Task()
    transfer = Transfer(group.process_group, (extend.to_host(tensor).flatten(), dst), sends=True)
    return Task(transfer.wait, transfer.done)


@public
def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Overwrite `tensor` with what the global rank `src` sends, which has its size and dtype."""
    if (members := joined(group)) is None:
        return Task()
    functional.position(members, src, "src")
    if not sync_op and extend.is_tracing():  # a graph blocks where its code waits
        return Task(lambda: _exchange([], [(tensor, src)], members))
    if sync_op or not runs_aside(tensor):
        _exchange([], [(tensor, src)], members)
        return Task()
    values = np.empty(shape_of(tensor), tensor.dtype.numpy)
    transfer = Transfer(members.process_group, (values.ravel(), src), sends=False)

    def finish() -> None:
        _receiving.pop(task, None)
        transfer.wait()
        with yuloh.no_grad():
            extend.write(tensor, extend.from_host(values, tensor.place))

    task = Task(finish, transfer.done)
    _receiving[task] = tensor
    return task


@public
def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """Begin to `send`."""
    return send(tensor, dst, group, sync_op=False)


@public
def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task:
    """Begin to `recv`. In a group of two, `src` may be left out."""
    if src is None:
        members = group_or_default(group)
        if members.nranks != 2:
            raise ValueError("src is needed, unless the group has two ranks")
        src = members.ranks[1 - members.rank]
    return recv(tensor, src, group, sync_op=False)


class P2POp:
    """An `isend` or an `irecv` of `tensor` with the global rank `peer`, for `batch_isend_irecv`."""

    def __init__(
        self, op: Callable[..., Task], tensor: Tensor, peer: int, group: Group | None = None
    ) -> None:
        if op not in (isend, irecv):
            raise RuntimeError(f"P2POp: op must be isend or irecv, not {op!r}")
        if not isinstance(tensor, Tensor):
            raise TypeError(f"P2POp: tensor must be a Tensor, not {type(tensor).__name__}")
        self.op: Callable[..., Task] = op
        self.tensor: Tensor = tensor
        self.peer: int = peer
        self.group: Group = group_or_default(group)


@public
def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Begin these sends and receives together, so that their order cannot block a rank."""
    if not p2p_op_list or not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise RuntimeError("batch_isend_irecv: p2p_op_list must be a list of P2POp")
    for each in p2p_op_list:
        functional.position(each.group, each.peer, "peer")
    if all(runs_aside(each.tensor) for each in p2p_op_list):
        return [each.op(each.tensor, each.peer, each.group) for each in p2p_op_list]
    if len({each.group for each in p2p_op_list}) > 1:
        raise ValueError("on a GPU or in a graph, the operations must have one group")
    sends, receives = (
        [(each.tensor, each.peer) for each in p2p_op_list if each.op is op] for op in (isend, irecv)
    )
    _exchange(sends, receives, p2p_op_list[0].group)
    return [Task() for _ in p2p_op_list]
