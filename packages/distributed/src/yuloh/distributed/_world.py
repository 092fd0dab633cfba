"""This process's connection to MPI: joining the job, waiting for other ranks, and leaving."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from yuloh.distributed import _job
from yuloh.distributed._launch import leftovers
from yuloh.distributed._launch.rank import FAILED

if TYPE_CHECKING:
    from types import TracebackType

    from mpi4py import MPI

_SPIN: Final = 2e-4  # seconds of polling, after which a waiting rank sleeps between polls
_LONGEST_NAP: Final = 5e-3
_POLLS: Final = 8  # in a row, since each moves a long message on by only one piece
_READ_NOTES: Final = 0.2  # seconds between two looks at what other ranks have told this one
_GRACE: Final = 2.0  # for what a rank sent before it left
_LEFT: Final = "left"
_STUCK: Final = "stuck"


def _mark(name: str) -> None:
    """Tell our own starters how far this rank has got, so that they notice one that just exits."""
    if folder := os.environ.get("YULOH_LAUNCHED"):
        with contextlib.suppress(OSError):
            Path(folder, name).touch()


def named(ranks: Collection[int]) -> str:
    """Return "rank 1" or "ranks 1, 3", for a message."""
    shown = ", ".join(map(str, sorted(ranks)[:16])) + (", ..." if len(ranks) > 16 else "")
    return f"rank{'s' * (len(ranks) != 1)} {shown}"


class World:
    """All ranks of the job."""

    def __init__(self, *, owns_mpi: bool) -> None:
        from mpi4py import MPI

        self.comm: Final[MPI.Intracomm] = MPI.COMM_WORLD.Dup()
        self.rank: Final[int] = self.comm.rank
        self.tags: Final[int] = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767
        self.pairs: Final[MPI.Intracomm] = self.comm.Dup()  # for sends and receives in any group
        self.unfinished: Final[list[MPI.Request]] = []  # sends that nobody has to wait for
        self.before_leaving: Final[list[Callable[[], None]]] = []
        self._notes = self.comm.Dup()
        self._heard: set[tuple[int, object]] = set()
        self._lock = threading.Lock()
        self._gave_up, self._pid, self._owns_mpi = False, os.getpid(), owns_mpi
        self._earlier_hook = sys.excepthook
        self.comm.Barrier()
        # Every rank has mapped them by now. With no names, they go when the last rank does.
        leftovers.remove(leftovers.shared_files(self._pid))
        atexit.register(self._leave)
        if self.comm.size > 1:
            sys.excepthook = self._abort

    def _abort(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        self._earlier_hook(kind, error, trace)
        if os.getpid() == self._pid:
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            if "YULOH_LAUNCHED" not in os.environ:  # our own starters see the exit and end the job
                time.sleep(0.2)  # mpiexec drops the output that it has not yet passed on
                self.comm.Abort(1)
            os._exit(1)

    def keep(self, requests: Sequence[MPI.Request]) -> None:
        """Hold sends, and so their buffers, until they are done."""
        with self._lock:
            self.unfinished[:] = [r for r in (*self.unfinished, *requests) if not r.Test()]

    def test(self, request: MPI.Request) -> bool:
        """Return whether a request is done, which another thread may be asking too."""
        with self._lock:
            return request.Test()

    def give_up(self) -> None:
        """Note that a request will never be done, so that MPI cannot be shut down."""
        self._gave_up = True

    def _tell(self, ranks: Collection[int], note: object) -> None:
        self.keep([self._notes.isend(note, rank) for rank in ranks if rank != self.rank])

    def _silent(self, ranks: Collection[int], note: object) -> set[int]:
        """Return the other `ranks` that have not told this one `note`."""
        from mpi4py import MPI

        status = MPI.Status()
        with self._lock:
            while (message := self._notes.improbe(status=status)) is not None:
                self._heard.add((status.source, message.recv()))
            return {r for r in ranks if r != self.rank and (r, note) not in self._heard}

    def departed(self, ranks: Collection[int]) -> set[int]:
        """Return those of `ranks` whose programs have ended."""
        return set(ranks) - self._silent(ranks, _LEFT) - {self.rank}

    def wait(
        self,
        done: Callable[[], bool],
        what: str,
        peers: Collection[int],
        timeout: float,
        meeting: object = None,
        nap: float = _LONGEST_NAP,
    ) -> None:
        """Poll `done`, leaving the core to others, until it holds or `peers` are given up on.

        Ranks that wait long at one `meeting` tell each other, so the error can name the rest.
        """
        start = time.monotonic()
        next_look, patience, told = _READ_NOTES, timeout, meeting is None
        while not any(done() for _ in range(_POLLS)):
            waited = time.monotonic() - start
            if waited < _SPIN:
                continue
            time.sleep(min(waited / 16, nap))
            if waited < next_look:
                continue
            if not told and waited > timeout / 4:
                self._tell(peers, meeting)
                told = True
            next_look = waited + _READ_NOTES
            gone = self.departed(peers)
            if gone:
                patience = min(patience, waited + _GRACE)
            if waited > patience and not done():
                self.give_up()
                if gone:
                    raise RuntimeError(f"{what} cannot finish: {named(gone)} ended without it")
                late = self._silent(peers, meeting) or peers
                raise TimeoutError(
                    f"{what} timed out after {timeout:g} s, waiting for {named(late)}. "
                    "YULOH_DISTRIBUTED_TIMEOUT, or the timeout of new_group, sets the limit."
                )

    def _leave(self) -> None:
        from mpi4py import MPI

        if os.getpid() != self._pid or FAILED in os.environ:
            return
        if not MPI.Is_finalized() and self._say_goodbye() and self._owns_mpi:
            MPI.Finalize()
        _mark(f"left.{self.rank}")

    def _say_goodbye(self) -> bool:
        """Wait until all ranks are leaving. Return whether none has a request that is stuck."""
        for finish in self.before_leaving:
            finish()
        everyone = range(self.comm.size)
        # A send is stuck only if its receiver has ended too, and so has no use for it.
        patience = time.monotonic() + _GRACE
        while self.unfinished and time.monotonic() < patience:
            self.keep(())
            time.sleep(_SPIN)
        self._tell(everyone if self._gave_up else (), _STUCK)
        self._tell(everyone, _LEFT)
        while self._silent(everyone, _LEFT):  # `Finalize` would spin for as long as others work
            time.sleep(_LONGEST_NAP)
            self.keep(())
        return not self._gave_up and all(note != _STUCK for _, note in self._heard)


_world: World | None = None
_joining: Final = threading.Lock()


def _join() -> World:
    size, fresh = _job.world_size(), "mpi4py.MPI" not in sys.modules
    if fresh:
        import mpi4py

        mpi4py.rc.finalize = False  # it would wait for all ranks, even after this one has failed
        if size == 1 or os.environ.get("MPI_LOCALNRANKS") == str(size):
            os.environ.setdefault("UCX_TLS", "self,sm")  # so that nothing listens on a network
        # Even inside a transfer, a rank that gets nowhere lets another have its core.
        os.environ.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
        os.environ.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "512")
    _mark("joining")
    # MPI's start waits for every rank, and nothing but this can interrupt it.
    faulthandler.dump_traceback_later(max(_job.default_timeout(), 60), exit=True, file=2)
    try:
        from mpi4py import MPI  # starts MPI, and so never happens when yuloh is imported
    finally:
        faulthandler.cancel_dump_traceback_later()
    if MPI.COMM_WORLD.size != size:
        raise RuntimeError(
            f"the environment describes a job of {size} ranks, but MPI joined "
            f"{MPI.COMM_WORLD.size}. Start the ranks with `python -m yuloh.distributed.launch`, "
            "`spawn`, or the mpiexec or `srun --mpi=pmi2` that suits the MPI which mpi4py loads."
        )
    return World(owns_mpi=fresh)


def world() -> World:
    """Return the connection, which the first call makes together with all other ranks."""
    global _world
    if _world is None:
        with _joining:
            _world = _world or _join()
    return _world
