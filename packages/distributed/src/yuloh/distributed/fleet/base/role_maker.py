"""What a process does in its job. There are no parameter servers, so all are workers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Final

from yuloh.distributed import _job

__all__ = ["PaddleCloudRoleMaker", "Role", "RoleMakerBase", "UserDefinedRoleMaker"]


class Role:
    """Paddle's roles, of which a process here can have only `WORKER`."""

    WORKER: Final = 1
    SERVER: Final = 2
    HETER_WORKER: Final = 3
    ALL: Final = 4
    COORDINATOR: Final = 5


class RoleMakerBase:
    """Knows the role of this process and the labels of the workers."""

    def __init__(self) -> None:
        self._role: int = Role.WORKER
        self._endpoints = _job.ParallelEnv().trainer_endpoints

    def to_string(self) -> str:
        """Return a line about this process."""
        return (
            f"role: {self._role}, current_id: {_job.world_rank()}, "
            f"worker_endpoints: {self._endpoints}"
        )


class PaddleCloudRoleMaker(RoleMakerBase):
    """Takes the role from the environment. The job is collective, whatever `is_collective` says."""

    def __init__(self, is_collective: bool = False, **kwargs: object) -> None:
        super().__init__()
        if kwargs or os.environ.get("TRAINING_ROLE", "TRAINER") != "TRAINER":
            given = ", ".join(kwargs) or f"TRAINING_ROLE={os.environ['TRAINING_ROLE']}"
            raise ValueError(f"{given} is for parameter servers, which yuloh does not have")
        self._is_collective = is_collective


class UserDefinedRoleMaker(PaddleCloudRoleMaker):
    """Takes the role from its arguments, which must agree with how the job was started.

    `init_gloo` asks for a barrier among CPUs, which there always is.
    """

    def __init__(
        self,
        is_collective: bool = False,
        init_gloo: bool = False,  # noqa: ARG002
        *,
        current_id: int | None = None,
        role: int = Role.WORKER,
        worker_num: int | None = None,
        worker_endpoints: Sequence[str] = (),
        server_endpoints: Sequence[str] = (),
    ) -> None:
        super().__init__(is_collective)
        if role != Role.WORKER or server_endpoints:
            raise ValueError("every process is a worker: yuloh has no parameter servers")
        _job.check_position(current_id, worker_num or len(worker_endpoints) or None)
        self._endpoints = list(worker_endpoints) or self._endpoints
