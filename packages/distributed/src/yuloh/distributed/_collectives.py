"""Paddle's collectives, which write into the tensors that they are given.

`src` and `dst` are global ranks. With `sync_op=False` the work goes on in the background, and the
results are in place once the task's `wait` has returned. No gradient flows between ranks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed import _functional as functional
from yuloh.distributed import _primitives as primitives
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._pairs import finish_receives
from yuloh.distributed._rows import flat, size_of
from yuloh.distributed._tasks import Task, joined, perform
from yuloh.distributed._wire import ReduceOp, fold_of
from yuloh.extend import public, shape_of

# One tensor for each rank: in a list, or in one tensor, joined or stacked along its first axis.
Parts: TypeAlias = Tensor | Sequence[Tensor]


def _fill(target: Tensor, values: Tensor) -> None:
    if 0 not in shape_of(target):
        extend.write(target, yuloh.reshape(values, shape_of(target)))


def _listed(parts: object, group: Group, what: str) -> list[Tensor]:
    if not isinstance(parts, Sequence) or not all(isinstance(x, Tensor) for x in parts):
        raise TypeError(f"{what} must be a list of tensors, not {type(parts).__name__}")
    if len(parts) != group.nranks:
        raise ValueError(f"{what} must have {group.nranks} tensors, one a rank, not {len(parts)}")
    return list(parts)


def _fit(parts: Parts, like: Tensor, group: Group, what: str) -> list[Tensor]:
    """Return the tensors of `parts`, which must hold as much as `like` for each rank."""
    whole = isinstance(parts, Tensor)
    tensors = [parts] if isinstance(parts, Tensor) else _listed(parts, group, what)
    wanted = size_of(like) * (group.nranks if whole else 1)
    for x in tensors:
        if x.dtype != like.dtype or extend.differ(size_of(x), wanted):
            raise ValueError(
                f"{what} must hold {wanted} elements of {like.dtype.label}"
                f"{'' if whole else ' in each tensor'}, not {x.dtype.label}{list(shape_of(x))}"
            )
    return tensors


def _receivers(parts: Parts, likes: Sequence[Tensor]) -> None:
    """Give an empty list the tensors that it is to receive in."""
    if isinstance(parts, list) and not parts:
        parts.extend(yuloh.empty_like(like) for like in likes)


def _spread(values: Tensor, targets: Sequence[Tensor]) -> None:
    row, start = flat(values), 0
    for target in targets:
        _fill(target, row[start : start + size_of(target)])
        start += size_of(target)


def _in_a_row(tensors: Sequence[Tensor]) -> Tensor:
    return flat(tensors[0]) if len(tensors) == 1 else yuloh.concat(list(map(flat, tensors)))


def _in_place(
    op: primitives.Collective, x: Tensor, group: Group, sync_op: bool, **attrs: object
) -> Task:
    if not isinstance(x, Tensor):
        raise TypeError(f"tensor must be a Tensor, not {type(x).__name__}")
    if group.nranks == 1:
        return Task()
    return perform(lambda: op.run_in(x, group=group, **attrs), group, x, sync_op)


@public
def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Overwrite `tensor` on every rank with the sum, or another `op`, over all ranks.

    Examples:
        >>> x = yuloh.to_tensor([1.0, 2.0])
        >>> yuloh.distributed.all_reduce(x).wait(), x.tolist()  # a lone process
        (True, [1.0, 2.0])
    """
    fold = fold_of(op)
    if (group := joined(group)) is None:
        return Task()
    return _in_place(primitives.ALL_REDUCE, tensor, group, sync_op, fold=fold, replicated=False)


@public
def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Overwrite `tensor` on rank `dst` with the sum, or another `op`, over all ranks."""
    fold = fold_of(op)
    if (group := joined(group)) is None:
        return Task()
    root = functional.position(group, dst, "dst")
    return _in_place(primitives.REDUCE, tensor, group, sync_op, fold=fold, root=root)


@public
def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Overwrite `tensor` on every rank with that of rank `src`."""
    if (group := joined(group)) is None:
        return Task()
    root = functional.position(group, src, "src")
    return _in_place(primitives.BROADCAST, tensor, group, sync_op, root=root)


@public
def all_gather(
    tensor_list: Tensor | list[Tensor],
    tensor: Tensor,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Put every rank's `tensor` in `tensor_list`, which may start empty."""
    if (members := joined(group)) is None:
        return Task()
    _receivers(tensor_list, [tensor] * members.nranks)
    targets = _fit(tensor_list, tensor, members, "tensor_list")

    def work() -> None:
        _spread(functional.all_gather(tensor, members, None), targets)

    return perform(work, members, tensor, sync_op)


def _only_with(root: int, count: int, group: Group) -> list[int]:
    return [count * (index == root) for index in range(group.nranks)]


def _trade(
    name: str, sources: Sequence[Tensor], sent: Sequence[int], targets: Sequence[Tensor],
    received: Sequence[int], group: Group,
) -> Callable[[], None]:  # fmt: skip
    """Return the work of sending and receiving these numbers of elements, by rank."""

    def work() -> None:
        row = _in_a_row(sources) if sources else flat(targets[0])[:0]
        _spread(functional.all_to_all(row, group, sent, received, name), targets)

    return work


@public
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Put every rank's `tensor` in the `gather_list` of rank `dst`, which may start empty."""
    if (group := joined(group)) is None:
        return Task()
    root, size, targets = functional.position(group, dst, "dst"), size_of(tensor), []
    if group.rank == root:
        if gather_list is None:
            raise ValueError(f"rank {dst} needs a gather_list")
        _receivers(gather_list, [tensor] * group.nranks)
        targets = _fit(gather_list, tensor, group, "gather_list")
    received = [size * (group.rank == root)] * group.nranks
    work = _trade("gather", [tensor], _only_with(root, size, group), targets, received, group)
    return perform(work, group, tensor, sync_op)


@public
def scatter(
    tensor: Tensor,
    tensor_list: Parts | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Overwrite each rank's `tensor` with its entry in the `tensor_list` of rank `src`."""
    if (group := joined(group)) is None:
        return Task()
    root, size, sources = functional.position(group, src, "src"), size_of(tensor), []
    if group.rank == root:
        if tensor_list is None:
            raise ValueError(f"rank {src} needs a tensor_list")
        sources = _fit(tensor_list, tensor, group, "tensor_list")
    sent = [size * (group.rank == root)] * group.nranks
    work = _trade("scatter", sources, sent, [tensor], _only_with(root, size, group), group)
    return perform(work, group, tensor, sync_op)


@public
def reduce_scatter(
    tensor: Tensor,
    tensor_list: Parts,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Overwrite the `tensor` of rank `i` with the sum, or another `op`, of all entries `i`."""
    fold = fold_of(op)
    if (members := joined(group)) is None:
        return Task()
    sources = _fit(tensor_list, tensor, members, "tensor_list")

    def work() -> None:
        _fill(tensor, functional.reduce_scatter(_in_a_row(sources), members, 0, fold))

    return perform(work, members, tensor, sync_op)


def _same_dtype(tensors: Sequence[Tensor]) -> None:
    if len(labels := {x.dtype.label for x in tensors}) > 1:
        raise TypeError(f"the tensors must have one dtype, not {' and '.join(sorted(labels))}")


@public
def alltoall(
    out_tensor_list: list[Tensor],
    in_tensor_list: Sequence[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Send entry `i` to rank `i`, and put what rank `i` sends in entry `i` of `out_tensor_list`.

    If that starts empty, what comes from a rank has the shape of what goes to it.
    """
    if (group := joined(group)) is None:
        return Task()
    sources = _listed(in_tensor_list, group, "in_tensor_list")
    _receivers(out_tensor_list, sources)
    targets = _listed(out_tensor_list, group, "out_tensor_list")
    _same_dtype([*sources, *targets])
    sent, received = list(map(size_of, sources)), list(map(size_of, targets))
    work = _trade("alltoall", sources, sent, targets, received, group)
    return perform(work, group, sources[0], sync_op)


def _split_sizes(x: Tensor, sizes: Sequence[int] | None, group: Group, what: str) -> list[int]:
    rows, *rest = shape_of(x) or (0,)
    given = [rows // group.nranks] * group.nranks if sizes is None or not len(sizes) else sizes
    if not x.ndim or sum(given) != rows:
        how = f"among {group.nranks} ranks" if given is not sizes else f"into {list(given)}"
        raise ValueError(f"the rows of {what}, of shape {list(shape_of(x))}, do not divide {how}")
    return [int(count) * math.prod(rest) for count in given]


@public
def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Do `alltoall` on runs of rows, which are equal unless their sizes are given."""
    if (group := joined(group)) is None:
        return Task()
    _same_dtype([in_tensor, out_tensor])
    sent = _split_sizes(in_tensor, in_split_sizes, group, "in_tensor")
    received = _split_sizes(out_tensor, out_split_sizes, group, "out_tensor")
    work = _trade("alltoall_single", [in_tensor], sent, [out_tensor], received, group)
    return perform(work, group, in_tensor, sync_op)


@public
def barrier(group: Group | None = None) -> None:
    """Return once every rank of `group` has called this."""
    if (group := joined(group)) is not None and group.nranks > 1:
        primitives.BARRIER.run(at=yuloh.empty([0]).place, group=group)


@public
def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Return once the background work of `group` is done, and any receive into `tensor`.

    On a GPU the one stream keeps that order by itself; `use_calc_stream` also waits for it.
    """
    group_or_default(group).process_group.drain()
    finish_receives(tensor)
    if use_calc_stream and tensor.place.is_gpu_place() and not extend.is_tracing():
        yuloh.device.synchronize(tensor.place)
