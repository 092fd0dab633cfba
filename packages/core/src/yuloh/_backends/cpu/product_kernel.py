"""The one kernel behind matrix products and dense convolutions, forward and backward.

It computes `C[m, n] = bias[n] + sum over k of A[m, k] * B[k, n]`, where each of m, n and k stands
for up to four axes with any strides. A task turns its share of them into tables of offsets, so
windows, dilation and transposes need no code of their own. Blocks of B are packed to stream from
the second cache. A is read where it lies, unless its rows are far from contiguous.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final

from yuloh._backends.cpu import jit
from yuloh._backends.cpu import product_packing as packing
from yuloh._backends.cpu.elements import element_of
from yuloh._backends.cpu.epilogue import write_epilogue
from yuloh._backends.cpu.ir import (
    I64,
    PTR,
    VOID,
    Function,
    Module,
    Type,
    Value,
    Variable,
    kernel_function,
)
from yuloh._backends.cpu.product_packing import AXES, ROWS, STRIPS, Variant

MOST_ROWS: Final = 1536  # of one task
MOST_COLUMNS: Final = 512
MOST_DEPTH: Final = 640  # of one packed block
PACKED_BYTES: Final = 192 * 1024
_UNROLLED: Final = 4
_GROUP: Final = ROWS * STRIPS
_SHORT: Final = 4  # rows of the last one or two strips, where whole ones would be partly wasted

# The parameters: these numbers, the axes of m, n and k, and then those of the epilogue.
_SCALARS: Final = (
    "rows",
    "columns",
    "depth",
    "task_rows",
    "task_columns",
    "task_depth",
    "block",
    "packs_a",
    "packs_b",  # or else B is [panels, depth, panel] already
    "k_first",
    "has_bias",
    "gap_in_a",  # between the numbers of a pair, in bytes
    "gap_in_b",
)
_INDEXES: Final = ("m_in_a", "m_in_c", "n_in_b", "k_in_a", "k_in_b")
_OPERANDS: Final = 4  # A, B, C and the bias; those of the epilogue follow
# The scratch memory, in bytes. Vector stores may run a little past the end of a table.
_REGIONS: Final = {
    "packed_b": PACKED_BYTES + 8 * 8 * MOST_COLUMNS,
    "packed_a": 8 * _GROUP * MOST_DEPTH,
    "bias": 8 * MOST_COLUMNS + 512,
    "spare_row": 8 * MOST_COLUMNS + 512,
    "m_in_a": 8 * MOST_ROWS + 512,
    "m_in_c": 8 * MOST_ROWS + 512,
    "n_in_b": 8 * MOST_COLUMNS + 1024,
    "k_in_a": 8 * MOST_DEPTH + 512,
    "k_in_b": 8 * MOST_DEPTH + 512,
}
SCRATCH_BYTES: Final = sum(_REGIONS.values())


def parameter_words(indexes: Mapping[str, Sequence[tuple[int, int]]], **scalars: int) -> list[int]:
    """Return the parameters. An index lists (length, stride in bytes), outermost axis first."""
    words = [scalars[name] for name in _SCALARS]
    for name in _INDEXES:
        axes = [*reversed(indexes[name]), *[(1, 0)] * (AXES - len(indexes[name]))]
        words += [word for axis in axes for word in axis]
    return words


def _accumulated(variant: Variant, total: Value, x: Value, y: Value) -> Value:
    if not variant.paired:
        return x.intrinsic("fmuladd", y, total)
    pairs = Type("bfloat", 2 * variant.lanes)
    x, y = (v.f.emit(pairs, f"bitcast {v} to {pairs}") for v in (x, y))
    return total.f.call(total.type, "llvm.x86.avx512bf16.dpbf16ps.512", total, x, y)


def _write_strip(
    module: Module, variant: Variant, name: str, rows: int, *, packed_a: bool = False
) -> None:
    """name(a, c, addends, k_in_a, packed_b, depth, padded depth, columns): one strip of C.

    The first three point to one pointer for each row. `a` goes on with those of the next strip.
    """
    f = Function(module, name, [PTR] * 5 + [I64] * 3, exported=False)
    a, c, addends, k_in_a, packed_b, depth, padded_depth, columns = f.args
    size, lanes, panel = variant.dtype.itemsize, variant.lanes, variant.panel
    item = Type(element_of(variant.dtype))
    vector = Type(item.element, lanes)

    def multiply(n: Value, sums: list[list[Variable]]) -> None:
        starts = [
            a.word(0, PTR).moved(row * size) if packed_a else a.word(row, PTR)
            for row in range(rows)
        ]
        block = packed_b.moved(n * padded_depth, size)

        def step(k: Value) -> None:
            line = block.moved(k, panel * size)
            right = [line.moved(j * lanes, size).load(vector) for j in range(len(sums[0]))]
            offset = k * (ROWS * size) if packed_a else k_in_a.word(k)
            for start, totals in zip(starts, sums, strict=True):
                left = start.moved(offset).load(item, align=variant.element_bytes).splat(lanes)
                for total, factor in zip(totals, right, strict=True):
                    total.set(_accumulated(variant, total.get(), left, factor))

        # While one panel is multiplied, two rows of the next strip come in from memory.
        coming = [
            a.word(rows + (n // panel * 2 + row) % ROWS, PTR) for row in range(0 if packed_a else 2)
        ]
        whole = depth & -_UNROLLED
        with f.loop(0, whole, _UNROLLED) as k:
            for row in coming:
                row.moved(k_in_a.word(k)).prefetch()
            for ahead in range(_UNROLLED):
                step(k + ahead)
        with f.loop(whole, depth) as k:
            step(k)

    def finish(n: Value, sums: list[list[Variable]], *, masked: bool) -> None:
        for row, totals in enumerate(sums):
            source, target = addends.word(row, PTR), c.word(row, PTR)
            for j, total in enumerate(totals):
                column = n + j * lanes
                left = (columns - column).convert("trunc", "i32").splat(lanes)
                mask = f.counting(left.type) < left if masked and j == len(totals) - 1 else None
                addend = source.moved(column, size).load(vector, mask)
                target.moved(column, size).store(total.get() + addend, mask)

    def tile(n: Value, vectors: int) -> None:
        sums = [[Variable(f.constant(vector, 0)) for _ in range(vectors)] for _ in range(rows)]
        width = vectors * lanes * size
        for row in range(rows):
            for line in range(0, width, 64):
                c.word(row, PTR).moved(n, size).moved(line + min(63, width - 1)).prefetch()
        multiply(n, sums)
        with f.when(n + vectors * lanes <= columns) as otherwise:
            finish(n, sums, masked=False)
            otherwise()
            finish(n, sums, masked=True)

    # The last panel takes only as many vectors as it has columns for.
    with f.loop(0, columns, panel) as n:
        needed = (columns - n + (lanes - 1)).at_most(panel) // lanes
        for vectors in range(1, variant.vectors + 1):
            with f.when(needed.equals(vectors)):
                tile(n, vectors)


def _rounded_up(x: Value, multiple: int) -> Value:
    return (x + (multiple - 1)) // multiple * multiple


class _Task:
    """Writes the kernel's entry point: one share of the rows, the columns and the depth."""

    def __init__(self, f: Function, variant: Variant) -> None:
        self.f, self.variant, self.size = f, variant, variant.dtype.itemsize
        self.pointers, self.parameters, position, scratch = f.args
        self.a, self.b, self.c, self.bias = (self.pointers.word(i, PTR) for i in range(_OPERANDS))
        self.given = given = {name: self.parameters.word(i) for i, name in enumerate(_SCALARS)}
        self.room: dict[str, Value] = {}
        for name, length in _REGIONS.items():
            self.room[name], scratch = scratch, scratch.moved(length)

        def share(axis: int, name: str) -> tuple[Value, Value]:
            start = position.word(axis) * given[f"task_{name}"]
            return start, (given[name] - start).at_most(given[f"task_{name}"])

        self.n0, self.columns = share(0, "columns")
        self.m0, self.rows = share(1, "rows")
        self.k0, self.depth = share(2, "depth")
        self.packs_a, self.packs_b = (given[name].differs(0) for name in ("packs_a", "packs_b"))

    def _tabulate(self, name: str, start: Value, count: Value, multiple: int = 1) -> Value:
        axes = self.parameters.moved(len(_SCALARS) + 2 * AXES * _INDEXES.index(name), 8)
        padded = _rounded_up(count, multiple)
        self.f.call(VOID, "offsets", self.room[name], axes, start, count, padded)
        return padded

    def _ready_block(self, n: Value, k: Value) -> Value:
        return self.b.moved(n * self.given["depth"] + k * self.variant.panel, self.size)

    def _strips(self, first: Value, count: Value, k: Value, block: Sequence[Value]) -> None:
        f, room, size = self.f, self.room, self.size
        a_rows, c_rows, addends = (f.allocate(f"[{2 * ROWS} x ptr]") for _ in range(3))
        packed_b, depth, padded_depth = block
        with f.when(self.packs_a):
            source = self.a.moved(room["m_in_a"].word(first))
            sizes = depth, count, self.given["gap_in_a"]
            f.call(VOID, "pack_a", room["packed_a"], source, room["k_in_a"], *sizes)
        start, end = Variable(first), first + count
        with f.forever() as leave_if:
            leave_if((m := start.get()) >= end)
            for row in range(ROWS):
                line = self.c.moved(room["m_in_c"].word(m + row)).moved(self.n0, size)
                line = (m + row < self.rows).select(line, room["spare_row"])
                for ahead in (row, ROWS + row):
                    a_rows.moved(ahead, 8).store(self.a.moved(room["m_in_a"].word(m + ahead)))
                c_rows.moved(row, 8).store(line)
                addends.moved(row, 8).store(k.equals(0).select(room["bias"], line))
            pointers = a_rows, c_rows, addends, room["k_in_a"], packed_b
            args, left = (*pointers, depth, padded_depth, self.columns), end - m
            start.set(m + ROWS)
            with f.when(self.packs_a) as otherwise:
                a_rows.store(room["packed_a"].moved((m - first) * depth, size))
                f.call(VOID, "packed_strip", *args)
                otherwise()
                with f.when((left <= _SHORT) | (left > ROWS) & (left <= 2 * _SHORT)) as whole:
                    start.set(m + _SHORT)
                    f.call(VOID, "short_strip", *args)
                    whole()
                    f.call(VOID, "strip", *args)

    def write(self) -> None:
        f, room, given, size = self.f, self.room, self.given, self.size
        item = Type(element_of(self.variant.dtype))
        self._tabulate("m_in_a", self.m0, self.rows, ROWS)
        self._tabulate("m_in_c", self.m0, self.rows, ROWS)
        padded_columns = self._tabulate("n_in_b", self.n0, self.columns, self.variant.grain)
        with f.loop(0, self.columns) as n:
            room["bias"].moved(n, size).store(f.constant(item, 0))
            with f.when(given["has_bias"].differs(0)):
                room["bias"].moved(n, size).store(self.bias.moved(self.n0 + n, size).load(item))
        epilogue = self.parameters.moved(len(_SCALARS) + 2 * AXES * len(_INDEXES), 8)
        with f.loop(0, self.depth, given["block"]) as k:
            depth = (self.depth - k).at_most(given["block"])
            self._tabulate("k_in_a", self.k0 + k, depth)
            with f.when(self.packs_b):
                padded = self._tabulate("k_in_b", self.k0 + k, depth, 8)
                tables = room["k_in_b"], room["n_in_b"]
                sizes = padded, padded_columns, given["k_first"], given["gap_in_b"]
                f.call(VOID, "pack_b", room["packed_b"], self.b, *tables, *sizes)
            block = (
                self.packs_b.select(room["packed_b"], self._ready_block(self.n0, self.k0 + k)),
                depth,
                self.packs_b.select(_rounded_up(depth, 8), given["depth"]),
            )
            with f.loop(0, self.rows, _GROUP) as m:
                count = (self.rows - m).at_most(_GROUP)
                self._strips(m, count, k, block)
                with f.when((k + depth).equals(self.depth) & epilogue.word(0).differs(0)):
                    operands = self.pointers.moved(_OPERANDS, 8)
                    part = self.m0 + m, count, self.n0, self.columns
                    f.call(VOID, "epilogue", operands, epilogue, *part)


@jit.kernel
def product_kernel(variant: Variant) -> Module:
    """Return the kernel."""
    f = kernel_function()
    packing.write_offsets(f.module)
    packing.write_pack_b(f.module, variant)
    packing.write_pack_a(f.module, variant)
    write_epilogue(f.module)
    _write_strip(f.module, variant, "strip", ROWS)
    _write_strip(f.module, variant, "short_strip", _SHORT)
    _write_strip(f.module, variant, "packed_strip", ROWS, packed_a=True)
    _Task(f, variant).write()
    return f.module
