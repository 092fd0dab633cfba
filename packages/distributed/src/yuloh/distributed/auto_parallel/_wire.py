"""The few collectives that meshes need, among ranks that are given by number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from yuloh import Tensor
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import default_group, group_of
from yuloh.distributed._wire import Fold
from yuloh.distributed.auto_parallel._placements import ReduceType
from yuloh.extend import Spec

_FOLDS: Final[dict[ReduceType, Fold]] = {
    ReduceType.kRedSum: "sum", ReduceType.kRedMax: "max", ReduceType.kRedMin: "min",
    ReduceType.kRedProd: "prod", ReduceType.kRedAvg: "avg", ReduceType.kRedAny: "max",
    ReduceType.kRedAll: "min",
}  # fmt: skip


def gathered(x: Tensor, ranks: Sequence[int], axis: int) -> Tensor:
    """Return the pieces of `ranks`, joined along `axis`."""
    return functional.all_gather(x, group_of(ranks), axis)


def reduced(x: Tensor, ranks: Sequence[int], how: ReduceType) -> Tensor:
    """Return the reduction over `ranks`."""
    return functional.all_reduce(x, group_of(ranks), _FOLDS[how])


def scattered(x: Tensor, ranks: Sequence[int], how: ReduceType, axis: int) -> Tensor:
    """Return this rank's equal share, along `axis`, of the reduction over `ranks`."""
    return functional.reduce_scatter(x, group_of(ranks), axis, _FOLDS[how])


def send(x: Tensor, target: int) -> None:
    """Send `x` to one rank."""
    functional.exchange([(x, target)], [], default_group(), x.place)


def received(like: Tensor, shape: tuple[int, ...], source: int) -> Tensor:
    """Return the tensor of `shape`, in the dtype and at the place of `like`, that a rank sends."""
    wanted = [(Spec(shape, like.dtype), source)]
    return functional.exchange([], wanted, default_group(), like.place)[0]
