"""Cut a fused loop into tiles, and finish the folds that cross them.

Tiles depend on the shape alone, so a result does not change with the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, NamedTuple

from yuloh._array import dtypes
from yuloh._array.dtypes import working
from yuloh._backends.cpu.launches import Launch, Operand, even_block, item_bytes, parts
from yuloh._backends.cpu.target import target
from yuloh._backends.cpu.tile_kernel import Access, Instruction, Output, Pace, Tile, tile_kernel
from yuloh._compiler.expressions import Expr, cast, load, make, walk
from yuloh._compiler.formulas import REAL_FUNCTIONS
from yuloh._compiler.fusion import SHORT_ROW
from yuloh._compiler.memory import Ref, temporary
from yuloh._compiler.steps import Loop, Store

_TILE_WORK: Final = 16_000  # cycles
_COLUMN_BLOCK: Final = 1024  # running totals for this many columns stay in the nearest cache
_SUMMED_ROWS: Final = (32, 512)  # enough to make totals worth storing; few enough to stay accurate
_SUMMED_RUN: Final = 4096  # a longer run of float32 additions drifts
_TRANSPOSED_BLOCK: Final = 64
_ENOUGH_ACROSS: Final = 16
_FEW_TILES: Final = 16  # threads share fewer than these evenly only if they are a power of two
_LONGEST_KEPT_ROW, _MOST_KEPT = 1 << 14, 2  # these fit in a thread's scratch memory
_POLYNOMIALS: Final = frozenset({"exp", "expm1", "log", "log1p", "tanh", "erf"})


class _Axis(NamedTuple):
    """Merged axes of the loop. `axis` is the innermost, or -1 for one that pads the grid."""

    length: int
    axis: int

    def stride(self, ref: Ref) -> int:
        return ref.strides[self.axis] if self.length > 1 else 0


def _choose_rows(loop: Loop, inner: _Axis, others: list[_Axis]) -> _Axis:
    """Return the axis that a tile's rows run along. `others` begins with the innermost."""
    for store in loop.stores:
        folded = [axis for axis in others if axis.axis in store.still_axes]
        if store.combine and inner.stride(store.target) and folded:
            return max(folded, key=lambda axis: axis.length)
    for ref in (*loop.writes, *loop.reads):
        if abs(inner.stride(ref)) > 1 and ref.buffer.role != "index":
            near = min(others, key=lambda axis: abs(axis.stride(ref)) or math.inf)
            if 0 < abs(near.stride(ref)) < abs(inner.stride(ref)):
                return near
    # Few short rows would leave a tile with little to do.
    return (
        others[0] if others[0].length * inner.length >= 256 else max(others, key=lambda a: a.length)
    )


def _choose_axes(loop: Loop, axes: list[_Axis]) -> tuple[_Axis, _Axis]:
    """Return the axis that vectors run along, and that of the rows."""
    # Vectors along the coordinates of points would be mostly empty, so they run across them.
    if axes[0].length <= SHORT_ROW and not loop.row:
        for axis in axes[1:]:
            if axis.length >= _ENOUGH_ACROSS:
                return axis, axes[0]
    return axes[0], _choose_rows(loop, axes[0], axes[1:])


def _cycles_per_element(exprs: Sequence[Expr], stores: int) -> float:
    costs = (12 if e.op in REAL_FUNCTIONS else 2 if e.op == "load" else 1 for e in exprs)
    return (sum(costs) + 3 * stores) / 16


def _blocks(loop: Loop, inner: _Axis, rows: _Axis, elements: int) -> tuple[int, int]:
    """Return how much of the inner axis, and how many rows, one tile takes."""
    columns = any(
        s.combine and inner.stride(s.target) and not rows.stride(s.target) for s in loop.stores
    )
    transposes = any(
        abs(inner.stride(ref)) > abs(rows.stride(ref)) > 0 and ref.buffer.role != "index"
        for ref in (*loop.writes, *loop.reads)
    )
    if loop.row:
        most = inner.length
    elif columns:
        most = _COLUMN_BLOCK
    elif any(store.combine and not inner.stride(store.target) for store in loop.stores):
        most = min(elements, _SUMMED_RUN)
    else:
        most = max(_TRANSPOSED_BLOCK, elements // rows.length) if transposes else elements
    width = even_block(inner.length, most, 32)
    height = max(1, elements // min(width, inner.length))
    if columns:
        height = min(max(height, _SUMMED_ROWS[0]), _SUMMED_ROWS[1])
    if (count := parts(rows.length, height)) < _FEW_TILES:
        height = parts(rows.length, 1 << (count - 1).bit_length())
    return width, even_block(rows.length, height)


def _text(expr: Expr, operands: Mapping[Ref, int]) -> str:
    if expr.ref is not None:
        return str(operands[expr.ref])
    return str(int(expr.value) if isinstance(expr.value, bool) else expr.value)


class Tiling:
    """The tiles of a loop. `cycles` is its cost for each element, if the loop does not show it."""

    def __init__(self, loop: Loop, cycles: float | None = None) -> None:
        runs = reversed(loop.merged_axes())
        axes = [_Axis(math.prod(loop.shape[a] for a in run), run[-1]) for run in runs]
        axes += [_Axis(1, -1)] * (2 - len(axes))
        self.inner, self.rows = _choose_axes(loop, axes)
        others = list(axes)
        others.remove(self.inner)
        others.remove(self.rows)
        self.axes = [self.inner, self.rows, *others]
        cost = cycles or _cycles_per_element(loop.parts, len(loop.stores))
        self.work = cost * math.prod(loop.shape)
        width, height = _blocks(loop, self.inner, self.rows, max(256, int(_TILE_WORK / cost)))
        self.blocks = [width, height, *[1] * len(others)]
        self.grid = [
            parts(a.length, block) for a, block in zip(self.axes, self.blocks, strict=True)
        ]
        self.operands: list[Operand] = []
        self.accesses: list[Access] = []
        self.parameters = [self.inner.length, width, self.rows.length, height]
        self.unfinished: list[Loop] = []

    def add(
        self, ref: Ref, strides: list[int] | None = None, steps: list[int] | None = None
    ) -> int:
        """Add an operand with these `strides` along the axes, and `steps` from tile to tile."""
        strides = strides or [axis.stride(ref) for axis in self.axes]
        steps = steps or [
            stride * block for stride, block in zip(strides, self.blocks, strict=True)
        ]
        self.accesses.append(access_of(ref, strides[0], bool(strides[1])))
        self.operands.append(Operand(ref, steps))
        self.parameters += [strides[1] * item_bytes(ref), strides[0] * item_bytes(ref)]
        return len(self.operands) - 1

    def output(self, store: Store) -> tuple[int, Expr, str | None]:
        """Add the operand that `store` writes. Return it, what goes there, and how."""
        target, expr, combine = store
        if combine is None:
            return self.add(target), expr, None
        still = [axis.length > 1 and not axis.stride(target) for axis in self.axes]
        # A tile folds its inner axis or else its rows. What is left goes through partial results.
        within = 0 if still[0] else 1 if still[1] else None
        if within == 0:
            expr = make("fold", expr.dtype, expr, value=combine)
        lengths = [self.grid[i] if i == within else axis.length for i, axis in enumerate(self.axes)]
        complete = all(n == 1 for n, folded in zip(lengths, still, strict=True) if folded)
        if complete and within == 0:
            return self.add(target), cast(expr, target.dtype), None
        by_rows = combine if within == 1 else None
        if complete and working(target.dtype) is target.dtype:
            return self.add(target), expr, by_rows
        partial = temporary(tuple(lengths), expr.dtype, range(len(lengths))[::-1])
        final = target.arranged(lengths, [axis.stride(target) for axis in self.axes])
        last = (
            Store(final, cast(load(partial), target.dtype))
            if complete
            else Store(final, load(partial), combine)
        )
        self.unfinished.append(Loop(partial.shape, [last]))
        strides = [0 if i == within else stride for i, stride in enumerate(partial.strides)]
        steps = [s * (1 if i == within else self.blocks[i]) for i, s in enumerate(partial.strides)]
        return self.add(partial, strides, steps), expr, by_rows


def access_of(ref: Ref, inner: int, by_row: bool) -> Access:
    """Return how a tile walks `ref`, whose stride along the tile's rows is `inner`."""
    pace: Pace = "still" if not inner else "unit" if inner == 1 else "strided"
    return Access(ref.dtype, pace, by_row, ref.buffer.role == "index")


def kernel_for(
    accesses: Sequence[Access],
    reads: Mapping[Ref, int],
    stores: Sequence[tuple[int, Expr, str | None]],
    *,
    resumes: bool = False,
    kept: Sequence[Expr] = (),
) -> int:
    """Return the address of the tile kernel for these `stores`. Numbers refer to `accesses`."""
    order = {expr: index for index, expr in enumerate(walk(expr for _, expr, _ in stores))}
    instructions = tuple(
        Instruction(e.op, e.dtype, tuple(order[arg] for arg in e.args), _text(e, reads))
        for e in order
    )
    outputs = tuple(Output(operand, order[expr], combine) for operand, expr, combine in stores)
    # A polynomial is one long chain of dependent steps, so two vectors at once run faster.
    chained = any(e.op in _POLYNOMIALS and e.dtype.itemsize == 4 for e in order)
    lanes = target().vector_bytes // (2 if chained else 4)
    # So is a sum, which with packed weights does not wait for memory.
    packed = any(access.dtype is dtypes.int8 and access.pace == "unit" for access in accesses)
    if packed and all(expr.op == "fold" for _, expr, _ in stores):
        lanes = target().vector_bytes // (1 if len(stores) == 1 else 2)
    stashed = tuple(order[expr] for expr in kept)
    tile = Tile(tuple(accesses), instructions, outputs, lanes, target(), resumes, stashed)
    return tile_kernel(tile)


def _worth_keeping(loop: Loop, length: int) -> list[Expr]:
    """Return the slow results that a fold needs, for a row of this `length` to compute once."""
    if not loop.row or length > _LONGEST_KEPT_ROW:
        return []
    folded = walk(part for part in loop.parts if part.op == "fold")
    return [e for e in folded if e.op in _POLYNOMIALS and e.dtype.itemsize == 4][:_MOST_KEPT]


def launches_of(loop: Loop) -> Iterator[Launch]:
    """Yield the launches that perform `loop`."""
    tiling = Tiling(loop)
    reads = {ref: tiling.add(ref) for ref in loop.reads}
    stores = [tiling.output(store) for store in loop.stores]
    kept = _worth_keeping(loop, tiling.inner.length)
    kernel = kernel_for(tiling.accesses, reads, stores, kept=kept)
    yield Launch(kernel, tiling.grid, tiling.operands, tiling.parameters, tiling.work)
    for rest in tiling.unfinished:
        yield from launches_of(rest)
