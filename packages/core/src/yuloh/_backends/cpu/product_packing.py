"""The parts of the product kernel that find its operands and bring them close."""

from __future__ import annotations

from typing import Final, NamedTuple

from yuloh._array.dtypes import DType
from yuloh._backends.cpu.elements import element_of
from yuloh._backends.cpu.ir import I64, PTR, Function, Module, Type, Value, Variable
from yuloh._backends.cpu.target import Target

ROWS: Final = 6  # of the tile that stays in registers
STRIPS: Final = 8  # of A that go together, so that packing them uses whole cache lines
AXES: Final = 4
_SIDE: Final = 8  # of the squares in which B is packed


class Variant(NamedTuple):
    """All that the kernel's code depends on."""

    dtype: DType
    cpu: Target

    @property
    def vectors(self) -> int:
        """The vectors across the tile that stays in registers."""
        return self.cpu.registers // 8

    @property
    def lanes(self) -> int:
        """The elements in one vector."""
        return self.cpu.vector_bytes // self.dtype.itemsize

    @property
    def panel(self) -> int:
        """The columns of the tile that stays in registers."""
        return self.vectors * self.lanes

    @property
    def grain(self) -> int:
        """The multiple of columns that is packed: whole vectors, and whole squares."""
        return max(self.lanes, min(_SIDE, self.panel))


def write_offsets(module: Module) -> None:
    """offsets(table, axes, start, count, padded): repeat the last entry up to `padded`."""
    f = Function(module, "offsets", [PTR, PTR, I64, I64, I64], exported=False)
    table, axes, start, count, padded = f.args
    done = Variable(start.like(0))
    with f.forever() as leave_if:
        first = done.get()
        leave_if(first >= count)
        length, stride = axes.word(0), axes.word(1)
        along, rest = (start + first) % length, (start + first) // length
        offset = along * stride
        for axis in range(1, AXES):
            offset += rest % axes.word(2 * axis) * axes.word(2 * axis + 1)
            rest //= axes.word(2 * axis)
        run = (length - along).at_most(count - first)
        ramp = f.counting(Type("i64", 4)) * stride.splat(4)
        with f.loop(0, run, 4) as step:
            table.moved(first + step, 8).store((offset + step * stride).splat(4) + ramp)
        done.set(first + run)
    with f.loop(count, padded) as index:
        table.moved(index, 8).store(table.word(count - 1))


def _transposed(rows: list[Value]) -> list[Value]:
    size, distance = len(rows), 1
    while distance < size:
        lower = [i - distance + size if i & distance else i for i in range(size)]
        upper = [i + size if i & distance else i + distance for i in range(size)]
        rows = [
            rows[i - distance].shuffle(rows[i], upper)
            if i & distance
            else rows[i].shuffle(rows[i + distance], lower)
            for i in range(size)
        ]
        distance *= 2
    return rows


def write_pack_b(module: Module, variant: Variant) -> None:
    """pack_b(packed, b, k_in_b, n_in_b, depth, columns, k_first), one small square at a time."""
    f = Function(module, "pack_b", [PTR] * 4 + [I64] * 3, exported=False)
    packed, b, k_in_b, n_in_b, depth, columns, k_first = f.args
    side, size, panel = min(_SIDE, variant.panel), variant.dtype.itemsize, variant.panel
    item = Type(element_of(variant.dtype))
    vector, offsets = Type(item.element, side), Type("i64", side)
    by_k = k_first.differs(0)

    def adjacent(table: Value) -> Value:
        expected = table.word(0).splat(side) + f.counting(offsets) * size
        return ~table.load(offsets).differs(expected).any()

    # The inner loop follows the direction in which B is contiguous.
    with (
        f.loop(0, by_k.select(columns, depth), side) as outer,
        f.loop(0, by_k.select(depth, columns), side) as inner,
    ):
        k, n = by_k.select(inner, outer), by_k.select(outer, inner)
        ks, ns = k_in_b.moved(k, 8), n_in_b.moved(n, 8)
        corner = packed.moved((n // panel * depth + k) * panel + n % panel, size)
        # Ask for the square that the next turn of the outer loop packs here.
        coming, across = by_k.select(ns, ks).moved(side, 8), by_k.select(ks, ns).word(0)
        for index in range(side):
            b.moved(coming.word(index) + across).prefetch()
        with f.when(adjacent(ns)) as otherwise:
            for row in range(side):
                corner.moved(row * panel, size).store(
                    b.moved(ks.word(row) + ns.word(0)).load(vector)
                )
            otherwise()
            with f.when(adjacent(ks)) as neither:
                lines = [
                    b.moved(ks.word(0) + ns.word(column)).load(vector) for column in range(side)
                ]
                for row, line in enumerate(_transposed(lines)):
                    corner.moved(row * panel, size).store(line)
                neither()
                with f.loop(0, side) as step:
                    start = b.moved(ks.word(step))
                    line = f.vector(
                        [start.moved(ns.word(column)).load(item) for column in range(side)]
                    )
                    corner.moved(step * panel, size).store(line)


def write_pack_a(module: Module, variant: Variant) -> None:
    """pack_a(packed, a, k_in_a, depth, rows), for an A whose rows are adjacent elements."""
    f = Function(module, "pack_a", [PTR] * 3 + [I64] * 2, exported=False)
    packed, a, k_in_a, depth, rows = f.args
    size, item = variant.dtype.itemsize, Type(element_of(variant.dtype))
    whole = rows // ROWS * ROWS
    with f.loop(0, depth) as k:
        source, ahead = a.moved(k_in_a.word(k)), a.moved(k_in_a.word((k + 8).at_most(depth - 1)))
        for line in range(0, ROWS * STRIPS * size + 1, 64):
            ahead.moved(line).prefetch()
        with f.loop(0, whole, ROWS) as m:
            packed.moved(m * depth + k * ROWS, size).store(
                source.moved(m, size).load(Type(item.element, ROWS))
            )
        with f.when(whole < rows):
            for row in range(ROWS):
                value = source.moved((whole + row).at_most(rows - 1), size).load(item)
                packed.moved(whole * depth + k * ROWS + row, size).store(value)
