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
    """All that the kernel's code depends on.

    If it is `paired`, an item of A or B is two bfloat16 that follow each other in the sum. They lie
    a gap apart in the operand, and together take the room of one `dtype` once they are packed.
    """

    dtype: DType
    cpu: Target
    paired: bool = False

    @property
    def vectors(self) -> int:
        """The vectors across the tile that stays in registers."""
        return self.cpu.registers // 8

    @property
    def element_bytes(self) -> int:
        """The size of one number of A or B."""
        return 2 if self.paired else self.dtype.itemsize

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


def _items(variant: Variant, address: Value, gap: Value, count: int = 0) -> Value:
    """Read the item at `address`, or `count` whose first elements are adjacent."""
    if not variant.paired:
        return address.load(Type(element_of(variant.dtype), count))
    low, high = (
        place.load(Type("i16", count)).convert("zext", "i32")
        for place in (address, address.moved(gap))
    )
    return (low | high << 16).convert("bitcast", "float")


def write_pack_b(module: Module, variant: Variant) -> None:
    """pack_b(packed, b, k_in_b, n_in_b, depth, columns, k_first, gap), one square at a time."""
    f = Function(module, "pack_b", [PTR] * 4 + [I64] * 4, exported=False)
    packed, b, k_in_b, n_in_b, depth, columns, k_first, gap = f.args
    side, size, panel = min(_SIDE, variant.panel), variant.dtype.itemsize, variant.panel
    vector, offsets = Type(element_of(variant.dtype), side), Type("i64", side)
    by_k = k_first.differs(0)
    element = variant.element_bytes

    def adjacent(table: Value, step: int) -> Value:
        expected = table.word(0).splat(side) + f.counting(offsets) * step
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
            if variant.paired:
                b.moved(coming.word(index) + across + gap).prefetch()
        with f.when(adjacent(ns, element)) as otherwise:
            for row in range(side):
                corner.moved(row * panel, size).store(
                    _items(variant, b.moved(ks.word(row) + ns.word(0)), gap, side)
                )
            otherwise()
            with f.when(
                adjacent(ks, size) & gap.equals(element if variant.paired else 0)
            ) as neither:
                lines = [
                    b.moved(ks.word(0) + ns.word(column)).load(vector, align=element)
                    for column in range(side)
                ]
                for row, line in enumerate(_transposed(lines)):
                    corner.moved(row * panel, size).store(line)
                neither()
                with f.loop(0, side) as step:
                    start = b.moved(ks.word(step))
                    line = f.vector(
                        [
                            _items(variant, start.moved(ns.word(column)), gap)
                            for column in range(side)
                        ]
                    )
                    corner.moved(step * panel, size).store(line)


def write_pack_a(module: Module, variant: Variant) -> None:
    """pack_a(packed, a, k_in_a, depth, rows, gap), for an A whose rows are adjacent elements."""
    f = Function(module, "pack_a", [PTR] * 3 + [I64] * 3, exported=False)
    packed, a, k_in_a, depth, rows, gap = f.args
    size, element = variant.dtype.itemsize, variant.element_bytes
    whole = rows // ROWS * ROWS
    with f.loop(0, depth) as k:
        source, ahead = a.moved(k_in_a.word(k)), a.moved(k_in_a.word((k + 8).at_most(depth - 1)))
        for line in range(0, ROWS * STRIPS * element + 1, 64):
            ahead.moved(line).prefetch()
            if variant.paired:
                ahead.moved(gap + line).prefetch()
        with f.loop(0, whole, ROWS) as m:
            packed.moved(m * depth + k * ROWS, size).store(
                _items(variant, source.moved(m, element), gap, ROWS)
            )
        with f.when(whole < rows):
            for row in range(ROWS):
                value = _items(variant, source.moved((whole + row).at_most(rows - 1), element), gap)
                packed.moved(whole * depth + k * ROWS + row, size).store(value)
