"""What MPI and NCCL each do for a group, on the arrays of their device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, Literal, Protocol, TypeAlias

from yuloh.extend import HostArray

Fold: TypeAlias = Literal["sum", "max", "min", "prod", "avg"]
# An array and the global rank at its other end.
Parcel: TypeAlias = tuple[HostArray, int]


class ReduceOp:
    """How `all_reduce`, `reduce` and `reduce_scatter` combine the values of the ranks."""

    SUM: Final = 0
    MAX: Final = 1
    MIN: Final = 2
    PROD: Final = 3
    AVG: Final = 4


FOLDS: Final[tuple[Fold, ...]] = ("sum", "max", "min", "prod", "avg")


def fold_of(op: int) -> Fold:
    """Return the name of a `ReduceOp`."""
    if not isinstance(op, int) or not 0 <= op < len(FOLDS):
        raise ValueError(f"op must be ReduceOp.SUM, MAX, MIN, PROD or AVG, not {op!r}")
    return FOLDS[op]


class Wire(Protocol):
    """Transfers between flat, contiguous arrays. A `root` is a rank within the group."""

    def reduce(self, x: HostArray, out: HostArray, fold: Fold, root: int | None) -> None:
        """Combine every `x` in `out`, which may be `x`, on `root` or else on all ranks."""

    def reduce_scatter(self, x: HostArray, out: HostArray, fold: Fold) -> None:
        """Combine part `i` of every `x` in the `out` of rank `i`."""

    def broadcast(self, x: HostArray, root: int) -> None:
        """Overwrite `x` with that of `root`."""

    def all_gather(self, x: HostArray, out: HostArray) -> None:
        """Fill `out` with every `x`."""

    def all_to_all(
        self, x: HostArray, sent: Sequence[int], out: HostArray, received: Sequence[int]
    ) -> None:
        """Send the next `sent[i]` elements to rank `i`, and take the next `received[i]` from it."""

    def exchange(self, sends: Sequence[Parcel], receives: Sequence[Parcel], waits: bool) -> None:
        """Do these all at once. Unless it `waits`, the sends may go on after the call."""
