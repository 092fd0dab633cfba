"""The steps that a graph is lowered to. `Loop` is the kernel description that backends render."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from yuloh._array.protocol import ArrayType
from yuloh._array.shapes import Axes, Shape, memory_order
from yuloh._compiler.expressions import Combine, Expr, walk
from yuloh._compiler.memory import Buffer, Ref
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive


class Store(NamedTuple):
    """At each point of a loop, write `expr` to `target`.

    With `combine`, the values are folded over the axes along which `target` does not move.
    """

    target: Ref
    expr: Expr
    combine: Combine | None = None

    @property
    def still_axes(self) -> Axes:
        """The axes longer than 1 along which the target does not move."""
        shape, strides = self.target.shape, self.target.strides
        return tuple(axis for axis, n in enumerate(shape) if n != 1 and not strides[axis])


class _Touching:
    """A step, as far as its order among others goes."""

    reads: list[Ref]
    writes: list[Ref]

    @property
    def read_buffers(self) -> frozenset[Buffer]:
        """The buffers of `reads`."""
        return frozenset([ref.buffer for ref in self.reads])

    @property
    def written_buffers(self) -> frozenset[Buffer]:
        """The buffers of `writes`."""
        return frozenset([ref.buffer for ref in self.writes])


class Loop:
    """Stores that one pass over `shape` performs. Every `Ref` in them has that shape.

    If an expression folds, `row` is the axes that it folds, which every operand walks as one.
    """

    def __init__(self, shape: Shape, stores: Sequence[Store], row: Axes = ()) -> None:
        self.shape, self.stores, self.row = shape, list(stores), row
        self.parts: Sequence[Expr] = walk([store.expr for store in stores])
        self.reads: list[Ref] = [part.ref for part in self.parts if part.ref is not None]
        self.writes: list[Ref] = [store.target for store in stores]
        self.read_buffers = frozenset([ref.buffer for ref in self.reads])
        self.written_buffers = frozenset([ref.buffer for ref in self.writes])

    def merged_axes(self) -> list[Axes]:
        """Return the axes in memory order, in runs that every operand walks as one axis."""
        refs = [*self.writes, *self.reads]
        order = order_of(self.shape, refs)
        runs: list[Axes] = []
        for axis in (axis for axis in order if self.shape[axis] != 1 and axis not in self.row):
            length = self.shape[axis]
            if runs and all(r.strides[runs[-1][-1]] == r.strides[axis] * length for r in refs):
                runs[-1] += (axis,)
            else:
                runs.append((axis,))
        return [*runs, self.row] if self.row else runs


def order_of(shape: Shape, refs: Sequence[Ref]) -> Axes:
    """Return the memory order that suits `refs` best. Those that are not broadcast count most."""

    def extent(ref: Ref) -> int:
        return math.prod(n for n, stride in zip(shape, ref.strides, strict=True) if stride)

    ranked = sorted((ref for ref in refs if ref.buffer.role != "index"), key=extent, reverse=True)
    return memory_order(len(shape), *(ref.strides for ref in ranked))


@dataclass
class HostCall(_Touching):
    """A primitive that runs its reference kernel."""

    op: Primitive
    types: tuple[ArrayType, ...]
    attrs: Attrs
    reads: list[Ref]
    writes: list[Ref]
    line: str | None
    in_place: bool = False  # whether it overwrites its first input


class Template(_Touching):
    """A kernel that a backend schedules by hand."""

    epilogue: Loop | None = None

    def __str__(self) -> str:
        return type(self).__name__

    def take_epilogue(self, loop: Loop, *, sole_reader: bool) -> list[Step] | None:  # noqa: ARG002
        """Do `loop` on each part of the result while that is in the cache, if that is possible.

        Return the steps that replace both. If `loop` is the `sole_reader`, it may use the memory.
        """
        return None

    def take_bias(self, bias: Ref) -> bool:  # noqa: ARG002
        """Add the vector `bias` along the innermost axis of the result, if that comes free."""
        return False


Step: TypeAlias = Loop | HostCall | Template


class Schedule(NamedTuple):
    """A lowered graph. Each output fills a buffer of its own.

    The outputs of the `prologue` are the last inputs.
    """

    inputs: list[Ref]
    steps: list[Step]
    outputs: list[Ref]
    prologue: Schedule | None = None
