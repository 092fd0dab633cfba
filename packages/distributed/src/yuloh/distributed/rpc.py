"""Call functions on other ranks of the job, by the names that those have given themselves.

Calls and results travel as pickles over MPI. Nothing listens for them beyond the job.
"""

from __future__ import annotations

import concurrent.futures
import itertools
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, Generic, NamedTuple, TypeVar

from yuloh.distributed import _job
from yuloh.distributed._group import group_of
from yuloh.distributed._objects import gathered
from yuloh.distributed._world import world

if TYPE_CHECKING:
    from mpi4py import MPI

__all__ = [
    "Future", "WorkerInfo", "get_all_worker_infos", "get_current_worker_info", "get_worker_info",
    "init_rpc", "rpc_async", "rpc_sync", "shutdown",
]  # fmt: skip

T = TypeVar("T")
_CALL, _RESULT = 0, 1
_MOST_CALLS_AT_ONCE: Final = 256  # a call that waits for a call of its own holds a thread


class WorkerInfo(NamedTuple):
    """A rank's name. `ip` and `port` are its label in `ParallelEnv`; nothing listens there."""

    name: str
    rank: int
    ip: str
    port: int


class Future(Generic[T]):
    """The result of a call that has been sent."""

    def __init__(self, reply: concurrent.futures.Future[bytes], to: str, timeout: float) -> None:
        self._reply, self._to, self._timeout = reply, to, timeout
        self._start = time.monotonic()

    def wait(self) -> T:
        """Return the result, or raise what the function raised."""
        left = self._start + self._timeout - time.monotonic() if self._timeout > 0 else None
        if not concurrent.futures.wait([self._reply], left).done:
            raise TimeoutError(f"the call to {self._to} timed out after {self._timeout:g} s")
        trace, packed = pickle.loads(self._reply.result())
        if trace is None:
            result: T = pickle.loads(packed)
            return result
        try:
            error = pickle.loads(packed)
        except Exception:  # many exceptions cannot be rebuilt from their arguments
            error = RuntimeError(trace.splitlines()[-1])
        error.add_note(f"It was raised on {self._to}:\n{trace}")
        raise error


def _outcome(call: bytes) -> bytes:
    try:
        function, args, kwargs = pickle.loads(call)
        return pickle.dumps((None, pickle.dumps(function(*args, **kwargs))))
    except BaseException as error:
        trace = traceback.format_exc()
        try:
            return pickle.dumps((trace, pickle.dumps(error)))
        except Exception:
            return pickle.dumps((trace, b""))


class _Agent:
    """Sends this rank's calls, and answers those of the others."""

    def __init__(self, name: str) -> None:
        env = _job.ParallelEnv()
        ip, _, port = env.current_endpoint.rpartition(":")
        self._group = group_of(range(env.world_size))
        self.me: Final = WorkerInfo(name, env.rank, ip, int(port))
        everyone = gathered(self.me, self._group, "init_rpc")
        self.workers: Final = {worker.name: worker for worker in everyone}
        if len(self.workers) < len(everyone):
            raise ValueError(f"init_rpc: the names must differ: {[w.name for w in everyone]}")
        self._pool = concurrent.futures.ThreadPoolExecutor(_MOST_CALLS_AT_ONCE, "yuloh-rpc")
        self._open: dict[int, tuple[int, concurrent.futures.Future[bytes]]] = {}
        self._numbers, self._sent = itertools.count(), 0
        self._stop, self._wake = False, threading.Event()
        self._server = threading.Thread(target=self._serve, name="yuloh-rpc", daemon=True)
        if len(everyone) > 1:
            self._comm: MPI.Intracomm = self._group.process_group.meet("init_rpc").Dup()
            self._server.start()
            world().before_leaving.append(self._halt)

    def _send(self, rank: int, kind: int, number: int, body: bytes) -> None:
        if rank == self.me.rank:
            self._take(rank, kind, number, body)
        else:
            world().keep([self._comm.isend((kind, number, body), rank)])
            self._wake.set()

    def _take(self, rank: int, kind: int, number: int, body: bytes) -> None:
        if kind == _CALL:
            self._pool.submit(lambda: self._send(rank, _RESULT, number, _outcome(body)))
        else:
            self._open.pop(number)[1].set_result(body)

    def _serve(self) -> None:
        from mpi4py import MPI

        status, busy = MPI.Status(), time.monotonic()
        while not self._stop:
            if (message := self._comm.improbe(status=status)) is not None:
                self._take(status.source, *message.recv())
            elif not self._wake.wait(min((time.monotonic() - busy) / 16, 5e-3)):
                self._fail_calls_to_the_departed()
                continue
            self._wake.clear()
            busy = time.monotonic()

    def _fail_calls_to_the_departed(self) -> None:
        for number, (rank, reply) in self._open.copy().items():
            if world().departed([rank]):
                del self._open[number]
                reply.set_exception(RuntimeError(f"rank {rank} ended before it answered a call"))

    def call(self, rank: int, body: bytes) -> concurrent.futures.Future[bytes]:
        """Send a call, and return where its answer will be."""
        number, reply = next(self._numbers), concurrent.futures.Future[bytes]()
        self._open[number] = rank, reply
        self._sent = number + 1
        self._send(rank, _CALL, number, body)
        return reply

    def _halt(self) -> None:
        self._stop = True
        if self._server.is_alive():
            self._server.join()

    def close(self) -> None:
        """Go on answering until no rank has a call under way, and then stop."""
        before = None
        while True:  # an answer may set off more calls, so two counts in a row must agree
            sent = self._sent
            concurrent.futures.wait([reply for _, reply in self._open.copy().values()])
            counts = gathered(sent, self._group, "rpc.shutdown")
            if counts == before:
                break
            before = counts
        self._halt()
        self._pool.shutdown()


_agents: Final[list[_Agent]] = []
_starting: Final = threading.RLock()  # a call may arrive, and call on, before `init_rpc` returns


def _agent() -> _Agent:
    with _starting:
        if not _agents:
            raise RuntimeError("call init_rpc first")
        return _agents[0]


def init_rpc(
    name: str,
    rank: int | None = None,
    world_size: int | None = None,
    master_endpoint: str | None = None,
) -> None:
    """Begin to take calls under `name`. Every rank of the job calls this, and later `shutdown`.

    `rank` and `world_size` must be those of the job, which needs no master to meet at.

    Examples:
        >>> from yuloh.distributed import rpc
        >>> rpc.init_rpc("worker")
        >>> rpc.rpc_sync("worker", divmod, args=(7, 2))
        (3, 1)
        >>> rpc.shutdown()
    """
    _job.check_position(rank, world_size, master_endpoint)
    with _starting:
        if _agents:
            raise RuntimeError("init_rpc: it has been called, and shutdown has not")
        _agents.append(_Agent(name))


def rpc_async(
    to: str,
    fn: Callable[..., T],
    args: Sequence[object] | None = None,
    kwargs: Mapping[str, object] | None = None,
    timeout: float = -1,
) -> Future[T]:
    """Have the rank named `to` call `fn`. With a `timeout` above 0, waiting ends after that."""
    call = pickle.dumps((fn, tuple(args or ()), dict(kwargs or {})))
    return Future(_agent().call(get_worker_info(to).rank, call), to, timeout)


def rpc_sync(
    to: str,
    fn: Callable[..., T],
    args: Sequence[object] | None = None,
    kwargs: Mapping[str, object] | None = None,
    timeout: float = -1,
) -> T:
    """Do `rpc_async`, and wait for the result."""
    return rpc_async(to, fn, args, kwargs, timeout).wait()


def shutdown() -> None:
    """Wait until every rank has called this and all calls are answered, and take no more."""
    _agent().close()
    _agents.clear()


def get_worker_info(name: str) -> WorkerInfo:
    """Return the rank that has this name."""
    workers = _agent().workers
    if name not in workers:
        raise ValueError(f"no worker is named {name!r}; there are {list(workers)}")
    return workers[name]


def get_all_worker_infos() -> list[WorkerInfo]:
    """Return all ranks, in their order."""
    return list(_agent().workers.values())


def get_current_worker_info() -> WorkerInfo:
    """Return this rank."""
    return _agent().me
