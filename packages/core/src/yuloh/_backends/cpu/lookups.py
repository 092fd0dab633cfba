"""Reading rows at indices, and adding rows there: embeddings, resizing and their gradients.

A row is whatever follows the indexed axes in memory, so a channels-last image has one for each
pixel, and results keep the order of their input.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Final, NamedTuple, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, working
from yuloh._array.protocol import HostArray, Spec
from yuloh._array.shapes import Axes, Shape, broadcast, packed_strides
from yuloh._backends.cpu import jit
from yuloh._backends.cpu.elements import element_of
from yuloh._backends.cpu.ir import PTR, Module, Type, kernel_function
from yuloh._backends.cpu.launches import Launch, NativeTemplate, Operand, even_block, parts
from yuloh._backends.cpu.target import Target, target
from yuloh._compiler import expressions
from yuloh._compiler.builder import Builder, Lazy, spare_memory
from yuloh._compiler.formulas import Unsupported
from yuloh._compiler.memory import Ref, channels_last, temporary
from yuloh._compiler.steps import HostCall
from yuloh._engine.graph import GraphNode
from yuloh._engine.op import Primitive

_TASK: Final = 1 << 14  # elements
_COLUMNS: Final = 128


def _rows_kernel(*indices: HostArray, lengths: Shape) -> HostArray:
    rows: HostArray | None = None
    for index, length in zip(indices, lengths, strict=True):
        least = int(index.min())
        if least < -length or int(index.max()) >= length:
            wrong = index[(index < -length) | (index >= length)]
            raise IndexError(f"index {wrong[0]} is out of bounds for an axis of length {length}")
        own = index.astype(np.int64) % length if least < 0 else index.astype(np.int64)
        rows = own if rows is None else rows * length + own
    return cast(HostArray, rows)  # there is at least one index


@functools.cache
def _row_numbers(name: str) -> Primitive:
    """The kernel trusts these numbers: they are checked, and in memory that no user can reach."""
    return Primitive(
        name,
        infer=lambda *indices, lengths: Spec(broadcast(*(i.shape for i in indices)), dtypes.int64),
        kernel=_rows_kernel,
    )


@jit.kernel
def _lookup_kernel(dtype: DType, adds: bool, narrow: bool, cpu: Target) -> Module:
    """The grid is over columns, indices and tables. Each has its length and block as parameters."""
    f = kernel_function()
    pointers, parameters, position, _ = f.args
    first_table, first_list, rows = (pointers.word(index, PTR) for index in range(3))
    lengths, blocks = ([parameters.word(2 * axis + n) for axis in range(3)] for n in (0, 1))
    columns, count, tables = (
        (lengths[axis] - position.word(axis) * blocks[axis]).at_most(blocks[axis])
        for axis in range(3)
    )
    width, lanes, size = lengths[0], cpu.vector_bytes // dtype.itemsize, dtype.itemsize
    whole = columns & -lanes
    if narrow:  # with constants for rows of one element, the loops over a row vanish
        width, whole, columns = width.like(1), width.like(0), width.like(1)
    with f.loop(0, tables) as table, f.loop(0, count) as index:
        indexed = first_table.moved((table * parameters.word(6) + rows.word(index)) * width, size)
        listed = first_list.moved((table * lengths[1] + index) * width, size)
        for start, stop, step in ((0, whole, lanes), (whole, columns, 1)):
            type = Type(element_of(dtype), step)
            with f.loop(start, stop, step) as column:
                there, here = indexed.moved(column, size), listed.moved(column, size)
                if adds:
                    there.store(there.load(type) + here.load(type))
                else:
                    here.store(there.load(type))
    return f.module


class _Layout(NamedTuple):
    """A tensor as `[tables, height, width]`, where indices choose along the height."""

    tables: int
    height: int
    width: int
    order: Axes  # of the tensor's axes in memory
    listed_order: Axes  # the same for the rows that the indices choose


def _layout(node: GraphNode, shape: Shape, order: Axes, indices: Sequence[Lazy]) -> _Layout:
    """Lay out a tensor of `shape` in `order`, or row-major if that parts the indexed axes."""
    if not indices:
        raise Unsupported
    axis, count = cast(int, node.attrs["axis"]), len(indices)
    indexed, rank = tuple(range(axis, axis + count)), max(len(index.shape) for index in indices)
    at = order.index(axis)
    if order[at : at + count] != indexed:
        order, at = tuple(range(len(shape))), axis
    before, after = order[:at], order[at + count :]
    moved = [[a if a < axis else a - count + rank for a in axes] for axes in (before, after)]
    tables, height, width = (math.prod(shape[a] for a in p) for p in (before, indexed, after))
    return _Layout(tables, height, width, order, (*moved[0], *range(axis, axis + rank), *moved[1]))


def _is_packed(ref: Ref | None, order: Axes) -> bool:
    return ref is not None and ref.strides == packed_strides(ref.shape, order)


class _MoveRows(NativeTemplate):
    """Copy the `rows` of `table` to `listed`, or else add `listed` to them."""

    def __init__(self, table: Ref, listed: Ref, rows: Ref, layout: _Layout, *, adds: bool) -> None:
        self._refs, self._layout, self._adds = (table, listed, rows), layout, adds
        self.reads = [table, listed, rows] if adds else [table, rows]
        self.writes = [table if adds else listed]

    def __str__(self) -> str:
        return "add_rows" if self._adds else "take_rows"

    def launch(self) -> Launch:
        (table, listed, rows), (tables, height, width, *_) = self._refs, self._layout
        count = rows.buffer.size
        # Tasks that add take different columns or tables, so no two of them meet.
        columns = even_block(width, _COLUMNS if self._adds else _TASK, 16)
        run = count if self._adds else even_block(count, max(1, _TASK // width))
        group = even_block(tables, max(1, _TASK // (count * width)))
        operands = [
            Operand(table, [columns, 0, group * height * width]),
            Operand(listed, [columns, run * width, group * count * width]),
            Operand(rows, [0, run, 0]),
        ]
        return Launch(
            _lookup_kernel(table.dtype, self._adds, width == 1, target()),
            [parts(width, columns), parts(count, run), parts(tables, group)],
            operands,
            [width, columns, count, run, tables, group, height],
            tables * count * (width + 8) / 2,
        )


def _rows(b: Builder, node: GraphNode, shape: Shape, indices: Sequence[Lazy]) -> Ref:
    axis = cast(int, node.attrs["axis"])
    rows = temporary(broadcast(*(index.shape for index in indices)), dtypes.int64)
    types = tuple(value.type for value in node.inputs[-len(indices) :])
    attrs, reads = {"lengths": shape[axis : axis + len(indices)]}, list(map(b.in_memory, indices))
    b.steps.append(HostCall(_row_numbers(node.op.name), types, attrs, reads, [rows], node.line))
    return rows


def gather(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Ref]:
    """Lower `GATHER` where each index chooses several elements."""
    x, *indices = args
    layout = _layout(node, x.shape, x.order(), indices)
    in_memory = _is_packed(x.ref, layout.order)
    # Copying all of a strided table could take far longer than the lookup.
    costly = x.ref is not None and math.prod(x.shape) > node.outputs[0].type.size
    if layout.tables * layout.width < 4 or (costly and not in_memory):
        raise Unsupported
    table = x.ref if x.ref is not None and in_memory else b.copied(x, layout.order)
    result = temporary(node.outputs[0].shape, x.dtype, layout.listed_order)
    rows = _rows(b, node, x.shape, indices)
    b.steps.append(_MoveRows(table, result, rows, layout, adds=False))
    return [result]


def scatter_add(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Lazy]:
    """Lower `SCATTER_ADD` of floats, in the order that the values have in memory."""
    base, values, *indices = args
    axis, dtype = cast(int, node.attrs["axis"]), working(base.dtype)
    if dtype.kind != "float":
        raise Unsupported
    # The base is mostly zeros, which have no order.
    by_pixel = axis > 1 and values.order()[-1] == 1
    order = channels_last(len(base.shape)) if by_pixel else base.order()
    layout = _layout(node, base.shape, order, indices)
    rows = _rows(b, node, base.shape, indices)
    result, terms = spare_memory(base), values.ref
    if result is None or result.dtype is not dtype or not _is_packed(result, layout.order):
        result = b.copied(base, layout.order, dtype)
    if terms is None or terms.dtype is not dtype or not _is_packed(terms, layout.listed_order):
        terms = b.copied(values, layout.listed_order, dtype)
    b.steps.append(_MoveRows(result, terms, rows, layout, adds=True))
    return [Lazy(base.shape, expressions.cast(expressions.load(result), base.dtype))]


def overwrite(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Ref]:
    """Lower a primitive that changes few elements, if its first input's memory is spare."""
    result = spare_memory(args[0])
    if result is None:
        raise Unsupported
    types, reads = tuple(value.type for value in node.inputs), list(map(b.in_memory, args))
    op = cast(Primitive, node.op)
    b.steps.append(HostCall(op, types, node.attrs, reads, [result], node.line, in_place=True))
    return [result]
