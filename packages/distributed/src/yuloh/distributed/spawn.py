"""Run a function as the ranks of a job on this host. The attribute of this name is the function."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Literal, TypedDict, Unpack

import yuloh
from yuloh.distributed import _group
from yuloh.distributed._launch import processes as process_groups
from yuloh.distributed._launch.hosts import Node, is_local
from yuloh.distributed._launch.options import device_numbers
from yuloh.distributed._launch.seats import Seats, usable_cores

__all__ = ["MultiprocessContext", "spawn"]


class SpawnOptions(TypedDict, total=False):
    """The keywords of `spawn`."""

    start_method: Literal["spawn"]
    gpus: str
    ips: str
    backend: str


def _follow_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os.killpg(0, signal.SIGKILL)


def _run_rank(
    func: Callable[..., object], args: tuple[object, ...], seat: socket.socket, results: Connection
) -> None:
    os.setpgid(0, 0)
    os.environ["PMI_FD"] = str(seat.detach())
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        try:
            value = func(*args)
        except SystemExit as stop:
            if stop.code:
                raise
            value = None
        results.send_bytes(pickle.dumps((True, value)))
    except BaseException as error:
        results.send_bytes(pickle.dumps((False, traceback.format_exc())))
        sys.stdout.flush()
        sys.stderr.flush()
        code = error.code if isinstance(error, SystemExit) else 1
        os._exit(code if isinstance(code, int) else 1)  # an orderly exit waits for the other ranks


class MultiprocessContext:
    """The ranks that `spawn` has started.

    Each has a queue for what its function returns, and one for its traceback.
    """

    def __init__(
        self,
        processes: Sequence[BaseProcess],
        error_queues: Sequence[queue.SimpleQueue[str]],
        return_queues: Sequence[queue.SimpleQueue[Any]],  # of whatever the function returns
    ) -> None:
        self.processes: list[BaseProcess] = list(processes)
        self.error_queues: list[queue.SimpleQueue[str]] = list(error_queues)
        self.return_queues: list[queue.SimpleQueue[Any]] = list(return_queues)
        self._failure: str | None = None
        self._stop, self._over = threading.Event(), threading.Event()

    def _trouble(self, pipes: dict[Connection, int], traces: dict[int, str]) -> str | None:
        statuses = [process.exitcode for process in self.processes]
        ready = multiprocessing.connection.wait(list(pipes), 0)
        for pipe in [pipe for pipe in pipes if pipe in ready]:
            rank = pipes.pop(pipe)
            with contextlib.suppress(EOFError, OSError):
                returned, value = pickle.loads(pipe.recv_bytes())
                (self.return_queues if returned else self.error_queues)[rank].put(value)
                traces |= {} if returned else {rank: value}
        for rank, status in enumerate(statuses):
            if status:
                return f"rank {rank} {process_groups.ending(status)}\n\n{traces.get(rank, '')}"
        return None

    def _supervise(
        self, pipes: dict[Connection, int], seats: Seats, stack: contextlib.ExitStack
    ) -> None:
        traces: dict[int, str] = {}
        try:
            with stack:
                while self._failure is None and not self._stop.wait(0.05):
                    statuses = dict(enumerate(process.exitcode for process in self.processes))
                    self._failure = self._trouble(pipes, traces) or seats.trouble(statuses)
                    if None not in statuses.values():
                        break
        except Exception:  # such as a result that cannot be unpickled
            self._failure = traceback.format_exc()
        finally:
            self._over.set()

    def join(self, timeout: float | None = None) -> bool:
        """Wait for the ranks, and return whether they have ended. Raise if one has failed."""
        try:
            over = self._over.wait(timeout)
        except BaseException:
            self._stop.set()
            self._over.wait()
            raise
        if over and self._failure is not None:
            raise RuntimeError(f"spawn: {self._failure}".rstrip())
        return over


@contextlib.contextmanager
def _inherited(variables: dict[str, str]) -> Iterator[None]:
    """Set the environment of a child, which imports the main module before it runs our code."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _end(started: Sequence[BaseProcess]) -> None:
    pids = [process.pid for process in started if process.pid is not None]
    for process in started:  # one that has only just begun leads no group yet
        if (
            process.pid is not None
            and process.is_alive()
            and os.getpgid(process.pid) != process.pid
        ):
            process.kill()
    process_groups.end(pids, lambda: any(process.is_alive() for process in started))
    for process in started:
        process.join()


def _check(options: SpawnOptions) -> None:
    if unknown := options.keys() - SpawnOptions.__annotations__.keys():
        raise ValueError(f"spawn: there is no option {', '.join(sorted(unknown))}")
    if options.get("start_method", "spawn") != "spawn":
        raise ValueError('spawn: start_method must be "spawn", as MPI cannot be forked')
    if not all(map(is_local, options.get("ips", "127.0.0.1").split(","))):
        raise ValueError("spawn: ips names another host. Use launch for several hosts.")
    _group.check_backend(options.get("backend"))


def spawn(
    func: Callable[..., object],
    args: Iterable[object] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Unpack[SpawnOptions],
) -> MultiprocessContext:
    """Call `func(*args)` in `nprocs` new processes, the ranks of one job.

    By default there is one for each of `gpus`, or each GPU, or else each core. If one fails, all
    are ended and `join` raises with its traceback. They import the main module, so call this
    under `if __name__ == "__main__"`.
    """
    _check(options)
    devices = device_numbers(options.get("gpus") or "")
    if nprocs == -1:
        nprocs = len(devices) or yuloh.device.cuda.device_count() or usable_cores()
    if not isinstance(nprocs, int) or nprocs < 1:
        raise ValueError(f"spawn: nprocs must be -1 or at least 1, not {nprocs!r}")
    maker, arguments = multiprocessing.get_context("spawn"), tuple(args)
    started: list[BaseProcess] = []
    pipes: dict[Connection, int] = {}
    with contextlib.ExitStack() as stack:
        seats = Seats(stack)
        seats.take_all(nprocs)
        environments = seats.environments([Node(0, nprocs, "127.0.0.1", "")], devices)
        stack.callback(_end, started)
        for seat, variables in zip(seats.taken, environments, strict=True):
            reader, writer = maker.Pipe(duplex=False)
            pipes[stack.enter_context(reader)] = seat.rank
            given = (func, arguments, seat.connection, writer)
            process = maker.Process(target=_run_rank, args=given, daemon=daemon)
            with writer, _inherited(variables):
                process.start()
            started.append(process)
        context = MultiprocessContext(
            started, [queue.SimpleQueue() for _ in started], [queue.SimpleQueue() for _ in started]
        )
        watched = (pipes, seats, stack.pop_all())
        threading.Thread(target=context._supervise, args=watched, daemon=True).start()
    if join:
        context.join()
    return context
