"""This process's place in a job of several, as its starter has put that in the environment."""

from __future__ import annotations

import os
from typing import Final, NamedTuple

# The variables of each starter: the rank, the number of ranks, and the rank on this host.
_STARTERS: Final = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_RANK"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


class JobPosition(NamedTuple):
    """The number of a process in its job, the number of processes, and its number on its host."""

    rank: int
    size: int
    local_rank: int


def _number(name: str, default: int) -> int:
    text = os.environ.get(name, str(default))
    if not text.strip().isdecimal():
        raise ValueError(f"{name} must be a whole number, not {text!r}")
    return int(text)


def job_position() -> JobPosition:
    """Return where this process stands. A lone one is rank 0 of 1."""
    for rank_name, size_name, _ in _STARTERS:
        if size_name in os.environ:
            rank = _number(rank_name, 0)
            local = next((name for *_, name in _STARTERS if name in os.environ), rank_name)
            return JobPosition(rank, _number(size_name, 1), _number(local, 0))
    return JobPosition(0, 1, 0)
