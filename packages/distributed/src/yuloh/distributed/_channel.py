"""A group's traffic over MPI.

The ranks first meet: they sleep until all have come, and check that they came for the same thing.
Only then do they make MPI's blocking call, which is faster than its others but spins.
"""

from __future__ import annotations

import functools
import itertools
import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Final

import numpy as np

from yuloh.distributed._wire import Fold, Parcel
from yuloh.distributed._world import world
from yuloh.extend import HostArray

if TYPE_CHECKING:
    from mpi4py import MPI

_DTYPE_LETTERS: Final = 24
# Bytes of one reduction. Its temporaries then stay in the cache, and are not fresh pages.
_RUN: Final = 1 << 22


def _bytes(x: HostArray) -> HostArray:
    return x.view(np.uint8)


def _ordered(bits: HostArray) -> HostArray:
    """Turn the bits of floats into integers of the same order, or back."""
    turned: HostArray = bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max)
    return turned


def _folded(
    x: HostArray, out: HostArray, fold: Fold, count: int,
    call: Callable[[object, HostArray, MPI.Op], None],
) -> None:  # fmt: skip
    """Make a reducing `call` on a dtype and with an operation that MPI gets right."""
    from mpi4py import MPI

    if x.dtype.kind == "b":
        op = MPI.LOR if fold in ("sum", "max") else MPI.LAND
    else:
        op = {"max": MPI.MAX, "min": MPI.MIN, "prod": MPI.PROD}.get(fold, MPI.SUM)
    floats = x.dtype.kind not in "biuc"
    sent = x
    if floats and x.itemsize < 4:
        sent = x.astype(np.float32)
    elif fold == "avg" and x.dtype.kind in "iu":
        sent = x.astype(np.int64)
    wide = sent.dtype
    if floats and fold in ("max", "min"):  # MPI may drop a NaN, so it becomes the extreme integer
        nan = np.copysign(np.array(np.nan, wide), 1 if fold == "max" else -1, dtype=wide)
        sent = _ordered(np.where(np.isnan(sent), nan, sent).view(f"i{wide.itemsize}"))
    result = out if sent is x else np.zeros(out.shape, sent.dtype)
    call(MPI.IN_PLACE if sent is result else sent, result, op)
    if result.dtype != wide:
        result = _ordered(result).view(wide)
    with np.errstate(all="ignore"):
        if fold == "avg" and wide.kind == "i":
            result = np.sign(result) * (np.abs(result) // count)
        elif fold == "avg":
            result /= count
        if result is not out:
            np.copyto(out, result, casting="unsafe")


@functools.lru_cache(1024)
def _digest(text: str) -> int:
    return zlib.crc32(text.encode())


def _label(x: HostArray) -> HostArray:
    """Return what travels ahead of `x`, so that its receiver can check the size and the dtype."""
    return np.frombuffer(f"{x.size} {x.dtype}".ljust(20 + _DTYPE_LETTERS).encode(), np.uint8)


class Transfer:
    """A send or a receive that has begun."""

    def __init__(self, channel: Channel, parcel: Parcel, *, sends: bool) -> None:
        (x, peer), pairs = parcel, world().pairs
        self._channel, self._peer, self._sends = channel, peer, sends
        self._nap = 1e-4 if x.nbytes > 1 << 20 else 2e-3  # a long message moves only when polled
        self._wanted = _label(x)
        self._got = self._wanted if sends else np.zeros_like(self._wanted)
        begin = pairs.Isend if sends else pairs.Irecv
        self._requests = [begin(part, peer, channel.tag) for part in (self._got, _bytes(x))]
        if sends:
            world().keep(self._requests)

    def done(self) -> bool:
        """Return whether it is over."""
        label, payload = self._requests
        if not world().test(label):
            return False
        if self._got.tobytes() != self._wanted.tobytes():
            got, wanted = (
                " of ".join(text.tobytes().decode().split()).replace(" of", " elements of")
                for text in (self._got, self._wanted)
            )
            world().give_up()
            raise ValueError(f"rank {self._peer} sent {got}, but the tensor takes {wanted}")
        return world().test(payload)

    def wait(self) -> None:
        """Return when it is over."""
        what = f"send to rank {self._peer}" if self._sends else f"recv from rank {self._peer}"
        world().wait(self.done, what, [self._peer], self._channel.timeout, nap=self._nap)


class Channel:
    """The MPI communicator of some ranks, and the thread that does their asynchronous work.

    `identity` tells it from other channels, and is the same on all its ranks.
    """

    def __init__(self, ranks: Sequence[int], identity: str, timeout: float) -> None:
        self.ranks: Final = tuple(ranks)
        self.timeout: Final = timeout
        self._identity = identity
        self._comm: MPI.Intracomm | None = None
        self._meetings = itertools.count()
        self._failure: Exception | None = None
        self._worker: ThreadPoolExecutor | None = None
        self._worker_id: int | None = None
        self._queued: list[Future[None]] = []

    @property
    def tag(self) -> int:
        """What marks this channel's messages on communicators that all channels share."""
        return _digest(self._identity) % world().tags

    def _note_worker(self) -> None:
        self._worker_id = threading.get_ident()

    def submit(self, work: Callable[[], None]) -> Future[None]:
        """Have `work` done in the background, after all that was submitted before."""
        if self._worker is None:
            self._worker = ThreadPoolExecutor(1, "yuloh-communication", self._note_worker)
        self._queued = [f for f in self._queued if not f.done() or f.exception()]
        self._queued.append(self._worker.submit(work))
        return self._queued[-1]

    def forget(self, work: Future[None]) -> None:
        """Leave it to the caller to report how `work` ended."""
        self._queued = [f for f in self._queued if f is not work]

    def drain(self) -> None:
        """Wait for the background work, which keeps collectives in the order of their calls."""
        while self._queued and threading.get_ident() != self._worker_id:
            self._queued.pop(0).result()

    def _connect(self, what: str) -> MPI.Intracomm:
        from mpi4py import MPI

        everyone, (first, *others) = world(), self.ranks
        comm, nothing, tag = everyone.comm, np.empty(0, np.uint8), self.tag

        def finish(requests: list[MPI.Request]) -> None:
            done = functools.partial(MPI.Request.Testall, requests)
            everyone.wait(done, what, self.ranks, self.timeout, (self._identity, -1))

        if everyone.rank == first:
            finish([comm.Irecv(nothing, rank, tag) for rank in others])
            finish([comm.Isend(nothing, rank, tag) for rank in others])
        else:
            finish([comm.Isend(nothing, first, tag), comm.Irecv(nothing, first, tag)])
        return comm.Create_group(comm.group.Incl(self.ranks), tag)

    def meet(self, name: str, details: str = "") -> MPI.Intracomm:
        """Return the communicator, once all ranks have come with this `name` and `details`."""
        self.drain()
        if self._failure is not None:
            raise RuntimeError(f"{name}: the group is unusable, since {self._failure}")
        what = f"{name}{details}"
        mine, theirs = np.array([_digest(what)]), np.empty(len(self.ranks), np.int64)
        try:
            if self._comm is None:
                self._comm = self._connect(what)
            meeting = (self._identity, next(self._meetings))
            request = self._comm.Iallgather(mine, theirs)
            world().wait(request.Test, what, self.ranks, self.timeout, meeting)
        except (RuntimeError, TimeoutError) as error:
            self._failure = error
            raise
        if theirs.tobytes() != mine.tobytes() * len(theirs):
            calls = dict(zip(self._comm.allgather(what)[::-1], self.ranks[::-1], strict=True))
            listed = sorted((rank, call) for call, rank in calls.items())
            told = "; ".join(f"rank {rank} called {call}" for rank, call in listed)
            raise ValueError(f"the ranks of a group must make the same call, but {told}")
        return self._comm

    def close(self) -> None:
        """Finish the background work, and release the thread and the communicator."""
        self.drain()
        if self._worker is not None:
            self._worker.shutdown()
        if self._comm is not None and self._failure is None:
            self._comm.Free()
        self._worker = self._worker_id = self._comm = None

    @property
    def _met(self) -> MPI.Intracomm:
        if self._comm is None:
            raise RuntimeError("the ranks have not met")
        return self._comm

    def reduce(self, x: HostArray, out: HostArray, fold: Fold, root: int | None) -> None:
        """See `Wire`."""
        comm = self._met
        call = comm.Allreduce if root is None else functools.partial(comm.Reduce, root=root)
        length = _RUN // x.itemsize
        for start in range(0, x.size, length):
            given = x[start : start + length]
            target = given if x is out else out[start : start + length]
            kept = root in (None, comm.rank)
            _folded(given, target if kept else np.zeros_like(target), fold, comm.size, call)

    def reduce_scatter(self, x: HostArray, out: HostArray, fold: Fold) -> None:
        """See `Wire`."""
        _folded(x, out, fold, self._met.size, self._met.Reduce_scatter_block)

    def broadcast(self, x: HostArray, root: int) -> None:
        """See `Wire`."""
        self._met.Bcast(_bytes(x), root)

    def all_gather(self, x: HostArray, out: HostArray) -> None:
        """See `Wire`."""
        self._met.Allgather(_bytes(x), _bytes(out))

    def all_to_all(
        self, x: HostArray, sent: Sequence[int], out: HostArray, received: Sequence[int]
    ) -> None:
        """See `Wire`."""
        self._met.Alltoallv(
            [_bytes(x), [n * x.itemsize for n in sent]],
            [_bytes(out), [n * x.itemsize for n in received]],
        )

    def exchange(self, sends: Sequence[Parcel], receives: Sequence[Parcel], waits: bool) -> None:
        """See `Wire`."""
        leaving = [Transfer(self, (x if waits else x.copy(), to), sends=True) for x, to in sends]
        coming = [Transfer(self, parcel, sends=False) for parcel in receives]
        for transfer in (*coming, *(leaving if waits else ())):
            transfer.wait()
