"""A group's traffic between GPUs, through CuPy's binding of NCCL. MPI introduces the ranks."""

from __future__ import annotations

import contextlib
import importlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, TypeAlias

from yuloh.distributed._channel import Channel
from yuloh.distributed._wire import Fold, Parcel

CupyArray: TypeAlias = Any  # CuPy is optional, and ships no types
_REDUCIBLE: Final = ("int8", "uint8", "int32", "int64", "float32", "float64")


class Nccl:
    """The NCCL communicator of a channel's ranks. They all make it at once, on their own GPUs."""

    def __init__(self, channel: Channel, rank: int) -> None:
        self._cupy = importlib.import_module("cupy")
        self._nccl = importlib.import_module("cupy.cuda.nccl")
        if not self._nccl.available:
            raise RuntimeError(
                "GPU tensors travel by NCCL, which CuPy cannot find. Install nvidia-nccl-cu12 or "
                "nvidia-nccl-cu13, to match your CUDA."
            )
        self._ranks, self._rank = channel.ranks, rank
        comm = channel.meet("the start of NCCL")
        identity = comm.bcast(self._nccl.get_unique_id() if rank == 0 else None)
        self._comm = self._nccl.NcclCommunicator(len(self._ranks), identity, rank)

    @property
    def _stream(self) -> int:
        """yuloh makes its current stream CuPy's for the length of a kernel."""
        return int(self._cupy.cuda.get_current_stream().ptr)

    def close(self) -> None:
        """Release the communicator."""
        self._comm.destroy()

    @contextlib.contextmanager
    def _folding(
        self, x: CupyArray, out: CupyArray, fold: Fold, *, keeps: bool = True
    ) -> Iterator[tuple[int, int, int, int, int]]:
        """Give the addresses, count, type and operation of a reduction, in a dtype of NCCL's."""
        kind, name, count = x.dtype.kind, x.dtype.name, out.size
        averages = fold == "avg"
        if kind == "b":
            fold, carrier = ("max" if fold in ("sum", "max") else "min"), "uint8"
        elif kind == "c":
            if fold == "prod":
                raise TypeError("NCCL cannot multiply complex numbers")
            carrier, name, count = name, f"float{4 * x.dtype.itemsize}", 2 * count
        elif kind in "iu":
            carrier = name if name in _REDUCIBLE and not averages else "int64"
        else:
            carrier = name if name in _REDUCIBLE else "float32"
        sent = x.astype(carrier, copy=False)
        result = out if sent is x else self._cupy.empty(out.shape, carrier)
        code = getattr(self._nccl, f"NCCL_{(name if kind == 'c' else carrier).upper()}")
        op = getattr(self._nccl, "NCCL_SUM" if averages else f"NCCL_{fold.upper()}")
        yield sent.data.ptr, result.data.ptr, count, code, op
        if averages and kind in "iu":
            result = self._cupy.sign(result) * (abs(result) // len(self._ranks))
        elif averages and keeps:
            result /= len(self._ranks)
        if keeps and result is not out:
            out[...] = result.astype(out.dtype)

    def reduce(self, x: CupyArray, out: CupyArray, fold: Fold, root: int | None) -> None:
        """See `Wire`."""
        with self._folding(x, out, fold, keeps=root in (None, self._rank)) as arguments:
            if root is None:
                self._comm.allReduce(*arguments, self._stream)
            else:
                self._comm.reduce(*arguments, root, self._stream)

    def reduce_scatter(self, x: CupyArray, out: CupyArray, fold: Fold) -> None:
        """See `Wire`."""
        with self._folding(x, out, fold) as arguments:
            self._comm.reduceScatter(*arguments, self._stream)

    def broadcast(self, x: CupyArray, root: int) -> None:
        """See `Wire`."""
        self._comm.broadcast(
            x.data.ptr, x.data.ptr, x.nbytes, self._nccl.NCCL_UINT8, root, self._stream
        )

    def all_gather(self, x: CupyArray, out: CupyArray) -> None:
        """See `Wire`."""
        self._comm.allGather(
            x.data.ptr, out.data.ptr, x.nbytes, self._nccl.NCCL_UINT8, self._stream
        )

    def all_to_all(
        self, x: CupyArray, sent: Sequence[int], out: CupyArray, received: Sequence[int]
    ) -> None:
        """See `Wire`."""

        def parcels(whole: CupyArray, counts: Sequence[int]) -> list[Parcel]:
            ends = itertools.accumulate(counts)
            spans = zip(counts, ends, self._ranks, strict=True)
            return [(whole[end - count : end], rank) for count, end, rank in spans]

        self.exchange(parcels(x, sent), parcels(out, received), waits=True)

    def exchange(self, sends: Sequence[Parcel], receives: Sequence[Parcel], waits: bool) -> None:  # noqa: ARG002
        """See `Wire`. The stream keeps later work behind these, so there is no need to wait."""
        self._nccl.groupStart()
        try:
            for call, parcels in ((self._comm.send, sends), (self._comm.recv, receives)):
                for x, rank in parcels:
                    self._post(call, x, self._ranks.index(rank))
        finally:
            self._nccl.groupEnd()

    def _post(self, call: Callable[..., None], x: CupyArray, peer: int) -> None:
        if x.size:
            call(x.data.ptr, x.nbytes, self._nccl.NCCL_UINT8, peer, self._stream)
