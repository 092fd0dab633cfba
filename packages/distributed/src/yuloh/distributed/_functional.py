"""Collectives that return new tensors and have gradients, of any order and in graphs too.

By default each rank's result counts as a part of one total loss, so gradients are added over the
ranks. A `replicated` result is one from which every rank computes the same loss, which counts once.
A `root` or a peer is a global rank.
"""

from __future__ import annotations

from collections.abc import Sequence

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed import _primitives as primitives
from yuloh.distributed._group import Group
from yuloh.distributed._wire import Fold
from yuloh.extend import Spec, shape_of


def position(group: Group, rank: int, what: str) -> int:
    """Return where the global `rank` stands in `group`."""
    found = group.get_group_rank(rank)
    if found < 0:
        raise ValueError(f"{what} must be one of the group's ranks {group.ranks}, not {rank!r}")
    return found


def _alone(group: Group) -> bool:
    if not group.is_member():
        raise ValueError(f"this rank is not in {group}")
    return group.nranks == 1


def _axis(x: Tensor, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"a tensor of shape {list(shape_of(x))} has no axis {axis}")
    return axis % x.ndim


def _joined(parts: Tensor, axis: int) -> Tensor:
    """Concatenate the entries of the first axis along their own `axis`."""
    count, *shape = shape_of(parts)
    shape[axis] = shape[axis] * count
    return yuloh.reshape(yuloh.moveaxis(parts, 0, axis), shape)


def _parts(x: Tensor, count: int, axis: int) -> Tensor:
    """Cut `x` along `axis`, and stack the parts on a new first axis."""
    shape = shape_of(x)
    if not extend.is_open(shape[axis]) and shape[axis] % count:
        raise ValueError(f"axis {axis} of shape {list(shape)} does not divide among {count} ranks")
    cut = (*shape[:axis], count, shape[axis] // count, *shape[axis + 1 :])
    if 0 in cut:  # `reshape` reads a 0 as the length that was there
        return yuloh.zeros([count, *cut[:axis], *cut[axis + 1 :]], x.dtype, device=x.place)
    return yuloh.moveaxis(yuloh.reshape(x, cut), axis, 0)


def all_reduce(x: Tensor, group: Group, fold: Fold = "sum", *, replicated: bool = False) -> Tensor:
    """Return the sum, or another `fold`, of every rank's `x`."""
    if _alone(group):
        return yuloh.clone(x)
    if fold == "prod":
        return yuloh.prod(all_gather(x, group, None, replicated=replicated), 0, dtype=x.dtype)
    op = primitives.ALL_EXTREME if fold in ("max", "min") else primitives.ALL_REDUCE
    return op.run(x, group=group, fold=fold, replicated=replicated)[0]


def share(x: Tensor, group: Group) -> Tensor:
    """Return a replicated `x` for each rank to use in its own way: its gradients are added up."""
    return yuloh.clone(x) if _alone(group) else primitives.SHARE.run(x, group=group)[0]


def broadcast(x: Tensor, group: Group, root: int) -> Tensor:
    """Return the `x` of `root`."""
    index = position(group, root, "src")
    return (
        yuloh.clone(x) if _alone(group) else primitives.BROADCAST.run(x, group=group, root=index)[0]
    )


def all_gather(
    x: Tensor, group: Group, axis: int | None = 0, *, replicated: bool = False
) -> Tensor:
    """Return every rank's `x`, joined along `axis`, or with None stacked on a new first axis."""
    if _alone(group):
        return yuloh.stack([x]) if axis is None else yuloh.clone(x)
    along = None if axis is None else _axis(x, axis)
    parts = primitives.ALL_GATHER.run(x, group=group, replicated=replicated)[0]
    return parts if along is None else _joined(parts, along)


def take_part(x: Tensor, group: Group, axis: int = 0) -> Tensor:
    """Return this rank's equal part of a replicated `x`. The gradient is gathered."""
    if _alone(group):
        return yuloh.clone(x)
    return primitives.TAKE_PART.run(_parts(x, group.nranks, _axis(x, axis)), group=group)[0]


def reduce_scatter(x: Tensor, group: Group, axis: int = 0, fold: Fold = "sum") -> Tensor:
    """Return this rank's equal part, along `axis`, of the sum of every rank's `x`."""
    if _alone(group):
        return yuloh.clone(x)
    parts = _parts(x, group.nranks, _axis(x, axis))
    return primitives.REDUCE_SCATTER.run(parts, group=group, fold=fold)[0]


def all_to_all(
    x: Tensor, group: Group, sent: Sequence[int], received: Sequence[int], name: str = "alltoall"
) -> Tensor:
    """Send the next `sent[i]` rows to member `i`, and return the `received[i]` rows from each."""
    sent, received = tuple(map(int, sent)), tuple(map(int, received))
    for sizes in (sent, received):
        if len(sizes) != group.nranks or min(sizes) < 0:
            raise ValueError(f"{list(sizes)} is not one size for each of {group.nranks} ranks")
    if _alone(group):
        if not x.ndim or not sent == received == shape_of(x)[:1]:
            raise ValueError(f"a lone rank sends itself all rows, not {sent[0]} and {received[0]}")
        return yuloh.clone(x)
    return primitives.ALL_TO_ALL.run(x, group=group, sent=sent, received=received, name=name)[0]


def exchange(
    sends: Sequence[tuple[Tensor, int]],
    receives: Sequence[tuple[Spec, int]],
    group: Group,
    place: extend.Place,
    *,
    waits: bool = True,
) -> list[Tensor]:
    """Send tensors to some ranks and return those from others, all at once. It has no gradient.

    Only the ranks that are named take part. Unless it `waits`, the sends go on after the call.
    """
    _alone(group)
    for what, pairs in (("dst", sends), ("src", receives)):
        for _, rank in pairs:
            position(group, rank, what)
    return primitives.EXCHANGE.run(
        *(x for x, _ in sends),
        at=place,
        group=group,
        targets=tuple(rank for _, rank in sends),
        sources=tuple((rank, spec) for spec, rank in receives),
        waits=waits,
    )
