"""Rows of any width as strips of a few vectors, which a kernel holds in registers."""

from __future__ import annotations

from typing import Final, NamedTuple, TypeAlias

import numpy as np

from yuloh.extend import HostArray, cpu
from yuloh.extend.cpu import Task, Type, Value, Variable

Element: TypeAlias = "np.dtype[np.generic]"
LINE: Final = 64  # bytes in a cache line, and in the widest vector


class Cut(NamedTuple):
    """How rows are cut: into strips of `lines` cache lines, of which the last may be `ragged`."""

    dtype: Element
    lines: int  # 0 for rows of one number
    ragged: bool


def cut(dtype: Element, width: int, most_lines: int) -> Cut:
    """Return the way to cut rows of `width` numbers."""
    if width == 1:
        return Cut(dtype, 0, False)
    lines = min(most_lines, parts(width * dtype.itemsize, LINE))
    return Cut(dtype, lines, width * dtype.itemsize % (lines * LINE) != 0)


def parts(length: int, block: int) -> int:
    """Return how many blocks cover `length`."""
    return -(-length // block)


def packed(*arrays: HostArray) -> list[HostArray]:
    """Return the arrays in row-major order."""
    return list(map(np.ascontiguousarray, arrays))


class Strip:
    """Code that reads and writes one strip of rows."""

    def __init__(self, task: Task, how: Cut, most_vectors: int = 64) -> None:
        self._f, self._how = task.f, how
        vector = task.vector(how.dtype)
        self.size: Final[int] = how.dtype.itemsize
        self.scalar: Final[Type] = Type(vector.element)
        self.type: Final[Type] = vector if how.lines else self.scalar
        self.count: Final[int] = min(most_vectors, how.lines * LINE // task.vector_bytes) or 1
        self.width: Final[int] = self.count * (self.type.lanes or 1)
        self._masks: list[Value | None] = [None] * self.count

    def begin(self, remaining: Value) -> None:
        """Move on to a strip that has `remaining` numbers of its row before it."""
        if self._how.ragged:
            lanes = self.type.lanes
            ahead = remaining.at_most(self.width).convert("trunc", "i32").splat(lanes)
            numbers = self._f.counting(cpu.I32._replace(lanes=lanes))
            self._masks = [numbers + index * lanes < ahead for index in range(self.count)]

    def _places(self, pointer: Value, size: int) -> list[tuple[Value, Value | None]]:
        step = self.type.lanes
        return [(pointer.moved(i * step, size), mask) for i, mask in enumerate(self._masks)]

    def load(self, pointer: Value) -> list[Value]:
        """Read the strip at `pointer`. What is past the end of the row reads as zeros."""
        return [at.load(self.type, mask) for at, mask in self._places(pointer, self.size)]

    def store(self, pointer: Value, vectors: list[Value]) -> None:
        """Write the strip at `pointer`."""
        places = self._places(pointer, vectors[0].type.bits // 8)
        for (at, mask), vector in zip(places, vectors, strict=True):
            at.store(vector, mask)

    def prefetch(self, pointer: Value) -> None:
        """Ask for the strip at `pointer`."""
        for offset in (*range(0, self.width * self.size, LINE), self.width * self.size - 1):
            pointer.moved(offset).prefetch()

    def spread(self, number: Value) -> Value:
        """Return `number` in each lane."""
        return number.splat(self.type.lanes) if self.type.lanes else number

    def zeros(self) -> list[Value]:
        """Return a strip of zeros."""
        return [self._f.constant(self.type, 0)] * self.count


class Sums:
    """A strip that a loop adds to."""

    def __init__(self, first: list[Value]) -> None:
        self._variables = list(map(Variable, first))

    def get(self) -> list[Value]:
        """Return the sums so far."""
        return [variable.get() for variable in self._variables]

    def add(self, terms: list[Value], factors: list[Value] | None = None) -> None:
        """Add `terms`, or their products with `factors`."""
        for index, (variable, term) in enumerate(zip(self._variables, terms, strict=True)):
            old = variable.get()
            variable.set(term.intrinsic("fmuladd", factors[index], old) if factors else old + term)
