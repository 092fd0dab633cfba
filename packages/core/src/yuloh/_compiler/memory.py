"""Buffers, and strided windows onto them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.protocol import HostArray
from yuloh._array.shapes import Shape, Strides, memory_order, packed_strides

# An "index" buffer has no memory: each of its elements is its own position. A "prepared" one is
# the result of a prologue.
Role: TypeAlias = Literal["input", "output", "temporary", "constant", "index", "prepared"]


class Buffer:
    """A block of elements that one run of a compiled graph uses."""

    __slots__ = ("contents", "dtype", "in_pieces", "role", "size")

    def __init__(
        self, dtype: DType, size: int, role: Role, contents: HostArray | None = None
    ) -> None:
        self.dtype: Final = dtype
        self.size: Final = size
        self.role: Role = role
        self.contents: Final = contents
        self.in_pieces = False  # whether no two stores to it overlap, so that they have no order


INDEX: Final = Buffer(dtypes.int64, 0, "index")


class Ref(NamedTuple):
    """Elements of a buffer, arranged as a tensor. The offset and strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Strides

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.buffer.dtype

    def arranged(self, shape: Sequence[int], strides: Sequence[int], moved: int = 0) -> Ref:
        """Return other elements of the buffer, which start `moved` after these."""
        normal = tuple(0 if n == 1 else s for n, s in zip(shape, strides, strict=True))
        return Ref(self.buffer, self.offset + moved, tuple(shape), normal)

    def stretched(self, shape: Shape) -> Ref:
        """Return these elements broadcast to `shape`."""
        return Ref(
            self.buffer, self.offset, shape, (0,) * (len(shape) - len(self.shape)) + self.strides
        )

    def part(
        self, starts: Sequence[int], lengths: Sequence[int], steps: Sequence[int] | None = None
    ) -> Ref:
        """Return a slice. The arguments are for the last axes; the others stay whole."""
        whole = len(self.shape) - len(starts)
        outer, inner = self.strides[:whole], self.strides[whole:]
        moved = sum(start * stride for start, stride in zip(starts, inner, strict=True))
        stepped = [s * step for s, step in zip(inner, steps or [1] * len(inner), strict=True)]
        return self.arranged((*self.shape[:whole], *lengths), (*outer, *stepped), moved)

    def fills_buffer(self) -> bool:
        """Return whether each element of the buffer appears exactly once, at a forward stride."""
        order = memory_order(len(self.shape), self.strides)
        whole = self.offset == 0 and math.prod(self.shape) == self.buffer.size
        return whole and self.strides == packed_strides(self.shape, order)


def temporary(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Ref:
    """Return new memory whose axes run in `order`, from outermost to innermost."""
    return Ref(Buffer(dtype, math.prod(shape), "temporary"), 0, shape, packed_strides(shape, order))


def in_pieces(ref: Ref) -> Ref:
    """Return `ref`, with the promise that each of its elements will be stored only once."""
    ref.buffer.in_pieces = True
    return ref


def channels_last(rank: int) -> tuple[int, ...]:
    """Return the memory order that convolution and pooling work in."""
    return (0, *range(2, rank), 1)
