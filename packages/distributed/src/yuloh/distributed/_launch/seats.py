"""The seats that MPICH's process manager gives to this host's ranks, and their environments."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from yuloh.distributed._launch import processes
from yuloh.distributed._launch.hosts import LaunchError, Node

# Every host gets the first one's command, so the paths in it come from each host's environment.
_SEAT: Final = ("sh", "-c", 'exec "$YULOH_PYTHON" -I -S "$YULOH_SEAT"')
_FOREIGN: Final = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "SLURM_", "YULOH_RANK_")
_TO_START: Final = 60.0
_TO_FOLLOW: Final = 5.0  # seconds in which the others may end too, after a rank has just left


def _program(name: str) -> str:
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [*(sysconfig.get_path("scripts", s) for s in schemes), os.environ.get("PATH", "")]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise LaunchError(
            f"{name} was not found. It comes with `pip install mpich`. With another MPI, start the "
            "ranks with its own mpiexec or with srun."
        )
    return found


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Seat(NamedTuple):
    """A place in the job: its rank, its connection to the manager, and the variables of MPI."""

    rank: int
    connection: socket.socket
    variables: dict[str, str]


class Seats:
    """The manager of one run of a job, as this host sees it. `stack` ends it."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        short = len(tempfile.gettempdir()) < 64  # the path of a socket has about 100 bytes
        folder = tempfile.TemporaryDirectory(prefix="yuloh-", dir=None if short else "/tmp")
        self._folder = Path(stack.enter_context(folder))
        self._door = stack.enter_context(socket.socket(socket.AF_UNIX))
        self._door.bind(str(self._folder / "seats"))
        self._door.listen(socket.SOMAXCONN)
        self._log = self._folder / "log"
        self._holders: list[socket.socket] = []
        self._deserted: float | None = None
        self.taken: list[Seat] = []

    def _start(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN)} | {
            "YULOH_PYTHON": sys.executable,
            "YULOH_SEAT": str(Path(__file__).with_name("seat.py")),
            "YULOH_SEATS": str(self._folder / "seats"),
        }
        with self._log.open("ab") as log:
            manager = subprocess.Popen(
                [_program(name), *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env=variables, process_group=0,
            )  # fmt: skip

        def stop() -> None:
            for holder in self._holders:  # their processes then end, and the manager after them
                holder.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                manager.wait(1)
            processes.end([manager.pid], lambda: manager.poll() is None)
            manager.wait()

        self._stack.callback(stop)
        return manager

    def _check(self, manager: subprocess.Popen[bytes], deadline: float) -> None:
        if manager.poll() is not None or time.monotonic() > deadline:
            said = self._log.read_text(errors="replace")[-2000:]
            raise LaunchError(f"mpiexec did not start the job\n{said}")

    def _take(self, count: int, manager: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + _TO_START
        while len(self.taken) < count:
            self._check(manager, deadline)
            if select.select([self._door], [], [], 0.1)[0]:
                self._holders.append(self._door.accept()[0])
                message, [descriptor], *_ = socket.recv_fds(self._holders[-1], 1 << 16, 1)
                connection = self._stack.enter_context(socket.socket(fileno=descriptor))
                variables = json.loads(message) | {"PMI_FD": str(descriptor)}
                self.taken.append(Seat(int(variables["PMI_RANK"]), connection, variables))
        self.taken.sort(key=lambda seat: seat.rank)

    def take_all(self, count: int) -> None:
        """Take the seats of a job on this host alone, from the manager that listens nowhere."""
        self._take(count, self._start("mpiexec.gforker", "-n", str(count), *_SEAT))

    def invite(self, nodes: Sequence[Node]) -> list[list[str]]:
        """Start the manager of several hosts. Return, for each, the arguments of `take_some`."""
        hosts = ",".join(f"node{node.rank}:{node.ranks}" for node in nodes)
        manager = self._start(
            "mpiexec.hydra", "-launcher", "manual", "-localhost", nodes[0].address, "-genvnone",
            "-wdir", "/", "-hosts", hosts, "-n", str(sum(node.ranks for node in nodes)), *_SEAT,
        )  # fmt: skip
        deadline = time.monotonic() + _TO_START
        while "HYDRA_LAUNCH_END" not in (said := self._log.read_text(errors="replace")):
            self._check(manager, deadline)
            time.sleep(0.02)
        lines = [line for line in said.splitlines() if line.startswith("HYDRA_LAUNCH: ")]
        return [line[line.index("--control-port") :].split() for line in lines]

    def take_some(self, count: int, arguments: Sequence[str]) -> None:
        """Take this host's seats in a job of several."""
        self._take(count, self._start("hydra_pmi_proxy", *arguments))

    def environments(
        self, nodes: Sequence[Node], devices: Sequence[str], first_port: int = 6070
    ) -> list[dict[str, str]]:
        """Return the environment of each rank of this host."""
        labels = [f"{n.address}:{first_port + i}" for n in nodes for i in range(n.ranks)]
        count = len(self.taken)
        common = {
            "OMP_NUM_THREADS": str(max(usable_cores() // count, 1)),
            **{k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN) or "SLURM" in k},
            "PADDLE_TRAINERS_NUM": str(len(labels)),
            "PADDLE_GLOBAL_SIZE": str(len(labels)),
            "PADDLE_LOCAL_SIZE": str(count),
            "PADDLE_NNODES": str(len(nodes)),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(labels),
            "MPI_LOCALNRANKS": str(count),
            "YULOH_LAUNCHED": str(self._folder),
        }
        if len(nodes) == 1:  # neither library then listens beyond this host
            common = {"UCX_TLS": "self,sm", "NCCL_SOCKET_IFNAME": "lo"} | common
        return [
            common
            | seat.variables
            | dict.fromkeys(("PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK"), str(seat.rank))
            | dict.fromkeys(("PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE", "MPI_LOCALRANKID"), str(i))
            | {"PADDLE_CURRENT_ENDPOINT": labels[seat.rank]}
            | {"FLAGS_selected_gpus": devices[i % len(devices)] if devices else str(i)}
            for i, seat in enumerate(self.taken)
        ]

    def trouble(self, statuses: Mapping[int, int | None]) -> str | None:
        """Return why the job cannot go on, although no rank has failed."""
        if None not in statuses.values():
            return None
        if select.select(self._holders, [], [], 0)[0]:
            return "mpiexec ended the job"
        ended = [rank for rank, status in statuses.items() if status == 0]
        gone = [rank for rank in ended if not (self._folder / f"left.{rank}").exists()]
        if gone and (self._folder / "joining").exists():
            self._deserted = self._deserted or time.monotonic()
            if time.monotonic() > self._deserted + _TO_FOLLOW:
                return f"rank {gone[0]} exited while the others were counting on it"
        return None
