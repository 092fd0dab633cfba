"""Collectives of Python objects. They travel as pickles, so a job's ranks must trust each other."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from yuloh.distributed._functional import position
from yuloh.distributed._group import Group
from yuloh.distributed._tasks import joined
from yuloh.extend import public

T = TypeVar("T")


def _packed(value: object) -> bytes:
    """Pickle before meeting the others, so that a failure here leaves none of them spinning."""
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _check_list(value: object, what: str) -> None:
    if not isinstance(value, list):
        raise TypeError(f"{what} must be a list, not {type(value).__name__}")


def gathered(value: T, group: Group, name: str = "all_gather_object") -> list[T]:
    """Return a copy of every member's `value`."""
    parts = [_packed(value)]
    if group.nranks > 1:
        parts = group.process_group.meet(name, f" in {group.ranks}").allgather(parts[0])
    return list(map(pickle.loads, parts))


def broadcasted(value: T, group: Group, src: int, name: str = "broadcast_object_list") -> T:
    """Return the `value` of the global rank `src`."""
    root = position(group, src, "src")
    if group.nranks == 1:
        return value
    packed = _packed(value) if group.rank == root else None
    packed = group.process_group.meet(name, f"(from {src}) in {group.ranks}").bcast(packed, root)
    return value if group.rank == root else pickle.loads(packed)


def send_object(value: object, group: Group, dst: int) -> None:
    """Send `value` to the global rank `dst`."""
    packed = np.frombuffer(_packed(value), np.uint8)
    group.process_group.exchange([(np.array([packed.size]), dst), (packed, dst)], [], waits=False)


def received_object(group: Group, src: int) -> object:
    """Return what the global rank `src` has given to `send_object`."""
    size = np.zeros(1, np.int64)
    group.process_group.exchange([], [(size, src)], waits=True)
    packed = np.empty(size[0], np.uint8)
    group.process_group.exchange([], [(packed, src)], waits=True)
    return pickle.loads(packed.data)


@public
def all_gather_object(object_list: list[T], obj: T, group: Group | None = None) -> None:
    """Append every rank's `obj` to `object_list`. Placeholders of None, one a rank, are replaced.

    Examples:
        >>> found: list[dict[str, float]] = []
        >>> yuloh.distributed.all_gather_object(found, {"loss": 0.5})
        >>> found
        [{'loss': 0.5}]
    """
    _check_list(object_list, "object_list")
    if (group := joined(group)) is not None:
        found = gathered(obj, group)
        if len(object_list) == len(found) and all(item is None for item in object_list):
            object_list.clear()
        object_list.extend(found)


@public
def broadcast_object_list(object_list: list[T], src: int, group: Group | None = None) -> None:
    """Make `object_list` on every rank equal to that of rank `src`."""
    _check_list(object_list, "object_list")
    if (group := joined(group)) is not None:
        object_list[:] = broadcasted(object_list, group, src)


@public
def scatter_object_list(
    out_object_list: list[T],
    in_object_list: Sequence[T] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Make this rank's entry in the `in_object_list` of `src` the only one of `out_object_list`."""
    _check_list(out_object_list, "out_object_list")
    if (group := joined(group)) is None:
        return
    root, parts = position(group, src, "src"), []
    if group.rank == root:
        if in_object_list is None or len(in_object_list) != group.nranks:
            raise ValueError(f"rank {src} needs an in_object_list of {group.nranks} objects")
        parts = list(map(_packed, in_object_list))
    if group.nranks > 1:
        comm = group.process_group.meet("scatter_object_list", f"(from {src}) in {group.ranks}")
        parts = [comm.scatter(parts or None, root)]
    out_object_list[:] = [pickle.loads(parts[0])]


def _peer(group: Group, rank: int | None, in_group: int | None, what: str) -> int:
    if in_group is not None:
        if rank is not None:
            raise ValueError(f"give {what} or {what}_in_group, not both")
        rank = group.get_global_rank(in_group)
    position(group, rank or 0, what)
    return rank or 0


@public
def send_object_list(
    object_list: Sequence[object],
    dst: int | None = None,
    group: Group | None = None,
    dst_in_group: int | None = None,
) -> None:
    """Send the objects to the global rank `dst`, or to the member at `dst_in_group`."""
    if (group := joined(group)) is not None:
        send_object(list(object_list), group, _peer(group, dst, dst_in_group, "dst"))


@public
def recv_object_list(
    object_list: list[T],
    src: int | None = None,
    group: Group | None = None,
    src_in_group: int | None = None,
) -> None:
    """Make `object_list` what the global rank `src`, or the member at `src_in_group`, sends."""
    _check_list(object_list, "object_list")
    if (group := joined(group)) is not None:
        found = received_object(group, _peer(group, src, src_in_group, "src"))
        if not isinstance(found, list):
            raise TypeError(f"a {type(found).__name__} arrived in place of a list")
        object_list[:] = found
