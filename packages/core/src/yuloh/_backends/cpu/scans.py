"""Running sums and products. Like the reference kernels, they go in order and in 64 bits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, cast

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.shapes import packed_strides
from yuloh._backends.cpu import elements, jit
from yuloh._backends.cpu.ir import PTR, Module, Type, Value, Variable, kernel_function
from yuloh._backends.cpu.launches import Launch, NativeTemplate, Operand, even_block, parts
from yuloh._backends.cpu.target import Target, target
from yuloh._compiler.builder import Builder, Lazy
from yuloh._compiler.formulas import Unsupported
from yuloh._compiler.memory import Ref, temporary
from yuloh._engine.graph import GraphNode
from yuloh._ops.scans import CUMSUM

_TOTALS: Final = {
    dtypes.float32: dtypes.float64,
    dtypes.float64: dtypes.float64,
    dtypes.int32: dtypes.int32,
    dtypes.int64: dtypes.int64,
}
_TASK: Final = 1 << 14  # elements
_COLUMNS: Final = 512  # their totals are in the scratch memory


@jit.kernel
def _scan_kernel(dtype: DType, combine: str, narrow: bool, cpu: Target) -> Module:
    """The grid is over columns and tables, whose lengths and blocks are the first parameters.

    The others are the rows of a table, and the bytes from row to row and from table to table.
    """
    f, wide = kernel_function(), _TOTALS[dtype]
    pointers, parameters, position, scratch = f.args
    columns, tables = (
        (parameters.word(n) - position.word(axis) * parameters.word(n + 1)).at_most(
            parameters.word(n + 1)
        )
        for axis, n in enumerate((0, 2))
    )
    height, row_bytes, table_bytes = (parameters.word(n) for n in (4, 5, 6))
    lanes, item = cpu.vector_bytes // wide.itemsize, Type(elements.element_of(wide))
    first = f.constant(item, elements.identity(combine, wide))

    def advance(total: Value, offset: Value) -> Value:
        x = pointers.word(0, PTR).moved(offset).load(total.type.of(elements.element_of(dtype)))
        total = elements.apply(
            combine, wide, [total, x if wide is dtype else elements.converted(x, dtype, wide)]
        )
        result = total if wide is dtype else elements.converted(total, wide, dtype)
        pointers.word(1, PTR).moved(offset).store(result)
        return total

    with f.loop(0, tables) as table:
        if narrow:
            total = Variable(first)
            with f.loop(0, height) as row:
                total.set(advance(total.get(), table * table_bytes + row * row_bytes))
        else:
            whole = columns & -lanes
            with f.loop(0, columns) as column:
                scratch.moved(column, wide.itemsize).store(first)
            with f.loop(0, height) as row:
                for start, stop, step in ((0, whole, lanes), (whole, columns, 1)):
                    with f.loop(start, stop, step) as column:
                        kept = scratch.moved(column, wide.itemsize)
                        offset = table * table_bytes + row * row_bytes + column * dtype.itemsize
                        kept.store(advance(kept.load(Type(item.element, step)), offset))
    return f.module


class _Scan(NativeTemplate):
    """Scan the middle axis of two tensors `[tables, height, width]` that have the same strides."""

    def __init__(self, source: Ref, result: Ref, combine: str) -> None:
        self.reads, self.writes, self._combine = [source], [result], combine

    def __str__(self) -> str:
        return f"scan<{self._combine}>"

    def launch(self) -> Launch:
        [source], [result] = self.reads, self.writes
        (tables, height, width), (by_table, by_row, _) = source.shape, source.strides
        columns = even_block(width, _COLUMNS, 16)
        group = even_block(tables, max(1, _TASK // (height * width)))
        size = source.dtype.itemsize
        return Launch(
            _scan_kernel(source.dtype, self._combine, width == 1, target()),
            [parts(width, columns), parts(tables, group)],
            [Operand(ref, [columns, group * by_table]) for ref in (source, result)],
            [width, columns, tables, group, height, by_row * size, by_table * size],
            tables * height * (2 + width / 4),
        )


def scan(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Ref]:
    """Lower `CUMSUM` or `CUMPROD`, in the order that the input has in memory."""
    [x], axis = args, cast(int, node.attrs["axis"])
    if x.dtype not in _TOTALS:
        raise Unsupported
    order, source = x.order(), x.ref
    if source is None or source.strides != packed_strides(x.shape, order):
        source = b.copied(x, order)
    result, at = temporary(x.shape, x.dtype, order), order.index(axis)
    tables, width = (math.prod(x.shape[a] for a in axes) for axes in (order[:at], order[at + 1 :]))
    shape = tables, x.shape[axis], width
    start, step = (shape[1] - 1, -1) if node.attrs["reverse"] else (0, 1)
    source_rows, result_rows = (
        ref.arranged(shape, packed_strides(shape)).part([start, 0], shape[1:], [step, 1])
        for ref in (source, result)
    )
    b.steps.append(_Scan(source_rows, result_rows, "add" if node.op is CUMSUM else "multiply"))
    return [result]
