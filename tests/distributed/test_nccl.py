"""The logic around NCCL, on real ranks, with a stand-in for CuPy. No GPU takes part.

The stand-in has the calls that CuPy documents for `cupy.cuda.nccl`. It works on addresses in main
memory, and moves the bytes with MPI.
"""

import ctypes
import sys
import types
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.ranks import on_ranks
from yuloh.distributed import _primitives as primitives

RANK, SIZE = dist.get_rank(), dist.get_world_size()
TYPES = {0: "int8", 1: "uint8", 2: "int32", 4: "int64", 7: "float32", 8: "float64"}
FOLDS = {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min}


def plain(value):
    return value.host if isinstance(value, CardArray) else value


class CardArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's array, it is none of NumPy's, and gives its address as `data.ptr`."""

    def __init__(self, host):
        self.host, self.data = host, types.SimpleNamespace(ptr=host.ctypes.data)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return (lambda *a, **k: self._like(value(*a, **k))) if callable(value) else value

    def _like(self, result):
        return self if result is self.host else CardArray(result)

    def __getitem__(self, index):
        return CardArray(self.host[index])

    def __setitem__(self, index, value):
        self.host[index] = value.host

    def __array_ufunc__(self, ufunc, method, *args, out=None):
        return self._like(ufunc(*map(plain, args), out=out and out[0].host))


def at(address, count, code):
    dtype = np.dtype(TYPES[code])
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


class Communicator:
    grouped = None

    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self.comm = MPI.COMM_WORLD.Split(0, rank)
        assert self.comm.allgather(commId) == [b"id of rank 1"] * ndev

    def folded(self, address, count, code, op):
        return [*FOLDS.values()][op](self.comm.allgather(at(address, count, code)), axis=0)

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        at(recvbuf, count, datatype)[:] = self.folded(sendbuf, count, datatype, op)

    def reduce(self, sendbuf, recvbuf, count, datatype, op, root, stream):
        total = self.folded(sendbuf, count, datatype, op)
        if self.comm.rank == root:
            at(recvbuf, count, datatype)[:] = total

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):
        total = self.folded(sendbuf, recvcount * SIZE, datatype, op)
        at(recvbuf, recvcount, datatype)[:] = total.reshape(SIZE, -1)[self.comm.rank]

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        at(recvbuff, count, datatype)[:] = self.comm.bcast(at(sendbuff, count, datatype), root)

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        self.comm.Allgather(at(sendbuf, count, datatype), at(recvbuf, count * SIZE, datatype))

    def send(self, sendbuf, count, datatype, peer, stream):
        self.grouped.append(self.comm.Isend(at(sendbuf, count, datatype), peer))

    def recv(self, recvbuf, count, datatype, peer, stream):
        self.grouped.append(self.comm.Irecv(at(recvbuf, count, datatype), peer))

    def destroy(self):
        self.comm.Free()


def stand_in(available=True):
    def end():
        requests, Communicator.grouped = Communicator.grouped, None
        for request in requests:
            request.Wait()

    nccl = types.SimpleNamespace(
        available=available,
        get_unique_id=lambda: f"id of rank {RANK}".encode(),
        NcclCommunicator=Communicator,
        groupStart=lambda: setattr(Communicator, "grouped", []),
        groupEnd=end,
        **{f"NCCL_{name.upper()}": code for code, name in TYPES.items()},
        **{f"NCCL_{name}": code for code, name in enumerate(FOLDS)},
    )
    cupy = types.SimpleNamespace(empty=lambda *args: CardArray(np.empty(*args)), sign=np.sign)
    cupy.cuda = types.SimpleNamespace(get_current_stream=lambda: types.SimpleNamespace(ptr=0))
    return mock.patch.dict(sys.modules, {"cupy": cupy, "cupy.cuda.nccl": nccl})


@on_ranks(2)
def test_gpu_kernels_make_the_right_calls():
    from yuloh.distributed._group import group_of

    group = group_of([1, 0])  # so that global ranks and NCCL's differ

    def run(op, *arrays, **attrs):
        given = [CardArray(np.array(x)) for x in (*arrays, np.int32(0))]
        return op.gpu_kernel(*given, group=group, **attrs)[0].host

    with stand_in(available=False), pytest.raises(RuntimeError, match="nvidia-nccl"):
        run(primitives.BROADCAST, [0], root=0)
    with stand_in():
        for dtype in [
            "bool",
            "int8",
            "int16",
            "float16",
            ml_dtypes.bfloat16,
            "float32",
            "complex64",
        ]:
            values = np.array([[[1, 0], [3, 2]], [[0, 0], [2, 4]]]).astype(dtype)
            mine, kind = values[group.rank], values.dtype.kind
            folds = {"sum": np.sum} | ({} if kind == "b" else {"avg": np.mean})
            folds |= {} if kind == "c" else {"max": np.max, "min": np.min, "prod": np.prod}
            for fold, reference in folds.items():
                total = reference(values.astype(complex if kind == "c" else float), 0).astype(dtype)
                assert (run(primitives.ALL_REDUCE, mine, fold=fold) == total).all()
                assert (run(primitives.REDUCE_SCATTER, mine, fold=fold) == total[group.rank]).all()
                reduced = run(primitives.REDUCE, mine, fold=fold, root=1)
                assert (reduced == (total if group.rank else mine)).all()
            assert (run(primitives.BROADCAST, mine, root=1) == values[1]).all()
            assert (run(primitives.ALL_GATHER, mine) == values).all()
            traded = run(primitives.ALL_TO_ALL, mine, sent=(1, 1), received=(1, 1), name="alltoall")
            assert (traded == values[:, group.rank]).all()
        source = ((1 - RANK, yuloh.extend.Spec((1,), yuloh.int64)),)
        got = run(primitives.EXCHANGE, [RANK], targets=(1 - RANK,), sources=source, waits=True)
        assert got.tolist() == [1 - RANK]
        dist.shutdown_process_group(group)
