"""Paddle's calls for a barrier among CPU processes, which MPI serves here as it does the rest."""

from __future__ import annotations

from yuloh.distributed import _job
from yuloh.distributed._collectives import barrier
from yuloh.distributed._group import Group, destroy_process_group, new_group

_groups: list[Group] = []


def gloo_init_parallel_env(rank_id: int, rank_num: int, server_endpoint: str) -> None:
    """Prepare `gloo_barrier`. The ranks must be those of the job, which needs no server to meet."""
    _job.check_position(rank_id, rank_num, server_endpoint)
    gloo_release()
    _groups.append(new_group())


def gloo_barrier() -> None:
    """Return once every rank has called this."""
    if not _groups:
        raise RuntimeError("gloo_barrier: call gloo_init_parallel_env first")
    barrier(_groups[0])


def gloo_release() -> None:
    """Undo `gloo_init_parallel_env`."""
    while _groups:
        destroy_process_group(_groups.pop())
