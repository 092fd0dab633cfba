"""CuPy's pools and streams, cuBLAS's products of float32, and a cuDNN that computes nothing."""

import collections
import contextlib
import ctypes
import types
import weakref

import numpy as np

from gpu.simulator.driver import DRIVER, Library, Stream

current = [0]


class CupyStream:
    def __init__(self, handle):
        self.ptr = handle

    @classmethod
    def from_external(cls, stream):
        return cls(stream.__cuda_stream__()[1])

    def __enter__(self):
        current.append(self.ptr)

    def __exit__(self, *_):
        current.pop()


CupyStream.null = CupyStream(0)


class Memory:
    def __init__(self, array):
        self.ptr, self.__array_interface__ = array.ctypes.data, array.__array_interface__


class Pool:
    """Gives the block that was freed last, to the stream in which it was allocated."""

    def __init__(self):
        self.free = collections.defaultdict(list)

    def malloc(self, size):
        capturing = (isinstance(s, Stream) and s.captured for s in list(DRIVER.objects.values()))
        assert not any(capturing), "a graph would keep the address of freed memory"
        if size > 1 << 30:
            raise MemoryError
        free = self.free[current[-1], size]
        array = free.pop() if free else DRIVER.allocate(size)
        memory = Memory(array)
        weakref.finalize(memory, free.append, array)
        return memory

    def total_bytes(self):
        return sum(array.size for _, array in DRIVER.memory)

    def free_all_blocks(self):
        DRIVER.cuCtxSynchronize()
        for blocks in self.free.values():
            while blocks:
                blocks.pop()[:] = 255


class PinnedPool(Pool):
    def malloc(self, size):
        if DRIVER.cuPinned():
            raise RuntimeError("out of memory")
        return np.asarray(super().malloc(size))


CUPY_CUDA = types.SimpleNamespace(
    MemoryPool=Pool,
    PinnedMemoryPool=PinnedPool,
    Stream=CupyStream,
    using_allocator=lambda _: contextlib.nullcontext(),
)


class Blas(Library):
    def other(self, name, *args):
        if name.endswith("Create"):
            self.give(args[0], {"made": args[1:]})
        elif name.endswith("SetAttribute"):
            self.objects[args[0]][args[1]] = args[2].value

    def matrices(self, address, layout, transposed=False):
        facts = self.objects[layout]
        kind, rows, columns, leading = facts["made"]
        assert kind == 0, "only float32 is simulated"
        start = np.frombuffer((ctypes.c_float * 1).from_address(address), np.float32)
        shape, strides = (facts.get(5, 1), rows, columns), (4 * facts.get(6, 0), 4, 4 * leading)
        found = np.lib.stride_tricks.as_strided(start, shape, strides)
        return found.swapaxes(1, 2) if transposed else found

    def do_Matmul(self, handle, product, alpha, a, of_a, b, of_b, beta, c, of_c, *rest):
        facts, result, bias = self.objects[product], self.matrices(c, of_c), 0
        a, b = self.matrices(a, of_a, facts[3]), self.matrices(b, of_b, facts[4])
        if 8 in facts:
            bias = np.array((ctypes.c_float * result.shape[1]).from_address(facts[8]), copy=False)
            bias = bias[:, None]
        DRIVER.add(rest[-1], lambda: np.copyto(result, a @ b + bias))


class Dnn(Library):
    """Its convolutions note their workspace when they run."""

    stream, ran = 0, collections.deque()

    def do_SetStream(self, handle, stream):
        self.stream = stream

    def do_GetConvolutionForwardWorkspaceSize(self, *args):
        args[-1].value = 1000

    def do_ConvolutionForward(self, *args):
        DRIVER.add(self.stream, lambda: self.ran.append(args[8:10]))


BY_NAME = {"cublasLt": Blas("cublasLt"), "cudnn": Dnn("cudnn")}
