"""Small collectives on plain values, and sharing out files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from yuloh.distributed._collectives import barrier
from yuloh.distributed._group import Group, default_group, get_rank, get_world_size
from yuloh.distributed._objects import gathered
from yuloh.extend import HostArray

T = TypeVar("T")
_FOLDS: Final = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def _workers(comm_world: str) -> Group:
    if comm_world not in ("worker", "all"):
        raise ValueError(
            f"comm_world must be 'worker' or 'all', not {comm_world!r}: there are no servers"
        )
    return default_group()


class UtilBase:
    """Helpers for a job's ranks, all of which are workers. `fleet.util` is one."""

    def all_reduce(
        self, input: ArrayLike, mode: str = "sum", comm_world: str = "worker"
    ) -> HostArray:
        """Return the "sum", "max" or "min" of every rank's numbers."""
        if mode not in _FOLDS:
            raise ValueError(f"all_reduce: mode must be one of {list(_FOLDS)}, not {mode!r}")
        return np.asarray(_FOLDS[mode].reduce(self.all_gather(np.asarray(input), comm_world)))

    def all_gather(self, input: T, comm_world: str = "worker") -> list[T]:
        """Return every rank's `input`."""
        return gathered(input, _workers(comm_world))

    def barrier(self, comm_world: str = "worker") -> None:
        """Wait for every rank."""
        barrier(_workers(comm_world))

    def get_file_shard(self, files: Sequence[T]) -> list[T]:
        """Return this rank's stretch of `files`. The first ranks take one more, if any is left."""
        if not isinstance(files, list | tuple):
            raise TypeError(f"get_file_shard: files must be a list, not {type(files).__name__}")
        (each, left), rank = divmod(len(files), get_world_size()), get_rank()
        start = rank * each + min(rank, left)
        return list(files[start : start + each + (rank < left)])

    def print_on_rank(self, message: object, rank_id: int) -> None:
        """Print `message` if this is the rank `rank_id`."""
        if get_rank() == rank_id:
            print(message)
