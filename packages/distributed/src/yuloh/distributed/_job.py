"""This process's place in its job, as whatever started it has put that in the environment."""

from __future__ import annotations

import math
import os
import socket
from typing import Final

from yuloh.extend import job_position

_HALF_AN_HOUR: Final = 1800.0


def world_rank() -> int:
    """Return the number of this process in the job."""
    return job_position().rank


def world_size() -> int:
    """Return the number of processes in the job."""
    return job_position().size


def local_rank() -> int:
    """Return the number of this process among those on its host."""
    return job_position().local_rank


def check_position(rank: int | None, size: int | None, endpoint: str | None = None) -> None:
    """Refuse a rank or a size that is not the job's, and an endpoint that is not one."""
    if rank not in (None, world_rank()) or size not in (None, world_size()):
        raise ValueError(
            f"this is rank {world_rank()} of {world_size()}, not {rank} of {size}. Start the ranks "
            "with launch, spawn or mpiexec; they cannot find each other by an address."
        )
    if endpoint is not None and not endpoint.rpartition(":")[2].isdecimal():
        raise ValueError(f"{endpoint!r} is not HOST:PORT")


def default_timeout() -> float:
    """Return the seconds for which a rank waits for others, unless their group says otherwise."""
    text = os.environ.get("YULOH_DISTRIBUTED_TIMEOUT")
    try:
        seconds = float(text) if text else _HALF_AN_HOUR
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e9:
        raise ValueError(f"YULOH_DISTRIBUTED_TIMEOUT must be seconds above 0, not {text!r}")
    return seconds


class ParallelEnv:
    """Where this process stands in its job. A lone process is rank 0 in a world of one.

    Examples:
        >>> env = yuloh.distributed.ParallelEnv()
        >>> env.rank, env.world_size
        (0, 1)
    """

    @property
    def rank(self) -> int:
        """The number of this process in the whole job."""
        return world_rank()

    @property
    def local_rank(self) -> int:
        """Paddle's older name for `rank`. The rank on this host is `fleet.local_rank()`."""
        return world_rank()

    @property
    def world_size(self) -> int:
        """The number of processes in the job."""
        return world_size()

    @property
    def nranks(self) -> int:
        """Another name for `world_size`."""
        return world_size()

    @property
    def device_id(self) -> int:
        """The GPU that this process is meant to use."""
        chosen = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112
        return int(chosen) if chosen else local_rank()

    @property
    def dev_id(self) -> int:
        """Another name for `device_id`."""
        return self.device_id

    @property
    def device_type(self) -> str:
        """The kind of plug-in device. It is empty, as the devices are the CPU and CUDA's."""
        return ""

    @property
    def current_endpoint(self) -> str:
        """This rank's label, "host:number". Nothing listens there."""
        return os.environ.get("PADDLE_CURRENT_ENDPOINT", f"{socket.gethostname()}:{world_rank()}")

    @property
    def trainer_endpoints(self) -> list[str]:
        """The labels of all ranks, if `launch` or `spawn` started them, and else this rank's."""
        return os.environ.get("PADDLE_TRAINER_ENDPOINTS", self.current_endpoint).split(",")

    @property
    def nrings(self) -> int:
        """The number of NCCL communicators that each group has."""
        return 1

    @property
    def pg_timeout(self) -> int:
        """The milliseconds for which a rank waits for the others."""
        return round(default_timeout() * 1000)
