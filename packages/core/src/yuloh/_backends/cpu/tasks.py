"""Kernels that are scheduled by hand and launched on arrays, as `extend.cpu` offers them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

import numpy as np

from yuloh._array.dtypes import FROM_NUMPY, NumpyDType
from yuloh._array.protocol import HostArray, array_type
from yuloh._array.shapes import Shape
from yuloh._backends.cpu import jit, pool_code
from yuloh._backends.cpu.buffers import allocator
from yuloh._backends.cpu.elements import element_of
from yuloh._backends.cpu.ir import I64, PTR, Function, Type, Value, kernel_function
from yuloh._backends.cpu.launches import WORTH_SHARING
from yuloh._backends.cpu.pool import pool
from yuloh._backends.cpu.target import target
from yuloh._backends.cpu.threads import thread_count


class Task:
    """The code of one task, as it is written. `f` takes the code; `index` numbers the task.

    `vector_bytes` and `registers` describe the vector unit that the code will run on.
    """

    def __init__(self) -> None:
        self.f: Final[Function] = kernel_function()
        self._pointers, self._numbers, position, _ = self.f.args
        self.index: Final[Value] = position.word(0)
        self.vector_bytes: Final[int] = target().vector_bytes
        self.registers: Final[int] = target().registers

    def arrays(self, count: int) -> list[Value]:
        """Return pointers to the first `count` arrays of the launch."""
        return [self._pointers.word(1 + index, PTR) for index in range(count)]

    def numbers(self, count: int) -> list[Value]:
        """Return the first `count` integers of the launch."""
        return [self._numbers.word(index) for index in range(count)]

    def vector(self, dtype: NumpyDType) -> Type:
        """Return the type of a full vector of `dtype`."""
        return Type(element_of(FROM_NUMPY[dtype]), self.vector_bytes // dtype.itemsize)

    def checked(self, index: Value, limit: Value) -> Value:
        """Return `index`. Unless it is in `[0, limit)`, the task ends and the launch raises."""
        with self.f.when(index.compare("uge", limit)):
            self._pointers.word(0, PTR).store(self.f.constant(I64, 1))
            self.f.line("ret void")
        return index


class Kernel:
    """Native code that `write(task)` generates. It is compiled now, unless the disk has it."""

    def __init__(self, write: Callable[[Task], None]) -> None:
        task = Task()
        write(task)
        self._address = jit.addresses(task.f.module, "kernel")[0]

    def launch(
        self, arrays: Sequence[HostArray], numbers: Sequence[int], *, tasks: int, work: float
    ) -> None:
        """Run the tasks, on the pool's threads if `work` (in rough cycles) repays that.

        The arrays must be in row-major order. No two tasks may write to one place.
        """
        if len(arrays) >= pool_code.MOST_OPERANDS:
            raise ValueError(f"a kernel takes fewer than {pool_code.MOST_OPERANDS} arrays")
        if not all(isinstance(array, np.ndarray) and array.flags.c_contiguous for array in arrays):
            raise ValueError("a kernel takes only NumPy arrays in row-major order")
        if tasks < 1:
            return
        fault = np.zeros(1, np.int64)
        operands = (fault, *arrays)
        shared = work >= WORTH_SHARING and tasks > 1 and thread_count() > 1
        body = [tasks, *(word for slot in range(len(operands)) for word in (slot, 0, 0)), *numbers]
        header = [pool_code.HEADER + len(body), self._address, tasks, shared, 1, len(operands)]
        pool().runner(np.array([1, *header, *body], np.int64), shared=shared)(operands)
        if fault[0]:
            raise IndexError("an index is out of range")


def empty(shape: Shape, dtype: NumpyDType) -> HostArray:
    """Return an array for a result, in aligned memory that is reused."""
    return allocator(array_type(shape, FROM_NUMPY[dtype]))()
