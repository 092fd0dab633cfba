"""Schedule a sum of products for the product kernel: which task takes which part."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from yuloh._backends.cpu import product_kernel as kernel
from yuloh._backends.cpu.epilogue import Epilogue
from yuloh._backends.cpu.launches import Launch, NativeTemplate, Operand, even_block, parts
from yuloh._backends.cpu.product_packing import ROWS, Variant
from yuloh._backends.cpu.target import target
from yuloh._backends.cpu.threads import thread_count
from yuloh._compiler.builder import Builder, stored
from yuloh._compiler.expressions import load, number
from yuloh._compiler.memory import Ref, temporary
from yuloh._compiler.steps import Loop, Step

_USUAL_COLUMNS: Final = 192
_TOO_LARGE_TO_CACHE: Final = 1 << 20
# With more rows than this, packing a weight on every call costs too little to keep a copy of it.
_MOST_ROWS_FOR_KEEPING: Final = 512


class Axis(NamedTuple):
    """An axis of a contraction, with its stride in A, B and C."""

    length: int
    a: int = 0
    b: int = 0
    c: int = 0


def axes_of(lengths: Sequence[int], **strides: Sequence[int]) -> list[Axis]:
    """Return axes of these `lengths`, with the first strides of the operands that are named."""
    return [Axis(n, **{name: s[i] for name, s in strides.items()}) for i, n in enumerate(lengths)]


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in (axis for axis in axes if axis.length != 1):
        if merged and merged[-1][1:] == tuple(stride * axis.length for stride in axis[1:]):
            axis = axis._replace(length=axis.length * merged.pop().length)
        merged.append(axis)
    return merged or [Axis(1)]


def _in_pairs(k: list[Axis]) -> tuple[list[Axis], Axis]:
    """Split the last even axis. Return the axes that count pairs, and the one within a pair."""
    index = max(index for index, axis in enumerate(k) if axis.length % 2 == 0)
    length, a, b, _ = k[index]
    return _merged([*k[:index], Axis(length // 2, 2 * a, 2 * b), *k[index + 1 :]]), Axis(2, a, b)


@functools.lru_cache(maxsize=1024)
def _shares(
    sizes: tuple[int, int, int], batch: int, variant: Variant, may_split: bool, threads: int
) -> tuple[int, int, int]:
    """Return the rows, columns and depth of one task that should finish soonest."""
    rows, columns, depth = sizes

    def blocks(length: int, most: int, multiple: int) -> set[int]:
        fewest = parts(length, most)
        counts = {
            fewest,
            parts(fewest, threads) * threads,
            *(fewest << n for n in range(1, threads.bit_length() + 3)),
        }
        return {parts(parts(length, count), multiple) * multiple for count in counts}

    def cycles(share: tuple[int, int, int]) -> float:
        m, n, k = share
        splits = parts(depth, k)
        tasks = batch * parts(rows, m) * parts(columns, n) * splits
        n = min(n, parts(columns, variant.lanes) * variant.lanes)
        task = m * n * k / (2 * variant.lanes) + 0.7 * n * k + 0.4 * m * k + 0.3 * m * n + 1000
        # Summing the parts takes more launches, and rules out an epilogue.
        summing = (splits > 1) * (1.0 * batch * rows * columns * splits / threads + 20000)
        # Threads never run evenly, and the last one to finish loses less to a small task.
        return (parts(tasks, threads) + 0.1 * (threads > 1)) * task + summing

    options = itertools.product(
        blocks(rows, kernel.MOST_ROWS // 2, ROWS),
        blocks(columns, max(_USUAL_COLUMNS, 4 * variant.panel), variant.panel),
        blocks(depth, depth, 8) if may_split else {depth},
    )
    return min(sorted(options), key=cycles)


class Product(NativeTemplate):
    """`C[batch, m, n] = sum over k of A[batch, m, k] * B[batch, k, n]`. C is contiguous along n.

    A and B may be bfloat16 if an axis of k is even. Then A is contiguous along the last such axis,
    or else along m.
    """

    def __init__(
        self,
        refs: tuple[Ref, Ref, Ref],
        batch: Sequence[Axis],
        m: Sequence[Axis],
        n: Sequence[Axis],
        k: Sequence[Axis],
    ) -> None:
        self.a, self.b, self.c = refs
        self.batch, self.m, self.n, self.k = map(_merged, (batch, m, n, k))
        self.variant = Variant(self.c.dtype, target(), self.a.dtype is not self.c.dtype)
        self.k, self.pair = _in_pairs(self.k) if self.variant.paired else (self.k, Axis(1))
        self.reads, self.writes = [self.a, self.b], [self.c]
        self.bias: Ref | None = None
        self.rows, self.columns, self.depth, self.count = (
            math.prod(axis.length for axis in axes) for axes in (m, n, self.k, batch)
        )
        sizes = self.rows, self.columns, self.depth
        self.share = _shares(sizes, self.count, self.variant, self.c.fills_buffer(), thread_count())
        self.splits = parts(self.depth, self.share[2])
        self.split_stride = 0
        self._b_is_packed = False
        self._epilogue: Epilogue | None = None

    def __str__(self) -> str:
        groups = {"batch": self.batch, "m": self.m, "n": self.n, "k": self.k}
        groups |= {"pair": [self.pair]} if self.variant.paired else {}
        axes = ", ".join(f"{name}={[*map(tuple, group)]}" for name, group in groups.items())
        return f"product<{axes}>"

    def _pack_b(self, b: Builder) -> None:
        """Pack B in steps of their own, which the compiler hoists."""
        panel, [n] = self.variant.panel, self.n
        batch = [axis if axis.b else Axis(1) for axis in self.batch]
        lengths = [[axis.length for axis in axes] for axes in (batch, self.k)]
        strides = [[axis.b for axis in axes] for axes in (batch, self.k)]
        pair = self.pair
        shape = (*lengths[0], parts(n.length, panel), *lengths[1], panel, pair.length)
        packed = temporary(shape, self.b.dtype)
        source = self.b.arranged(shape, (*strides[0], panel * n.b, *strides[1], n.b, pair.b))

        def panels(ref: Ref, first: int, count: int, width: int) -> Ref:
            return ref.part(
                [first, *[0] * len(self.k), 0, 0], [count, *lengths[1], width, pair.length]
            )

        whole, rest = divmod(n.length, panel)
        if (earlier := b.rearranged.get(source)) is not None:
            packed = earlier
        else:
            b.rearranged[source] = packed
            if rest:  # columns that are never stored would still be slow if they were subnormal
                b.store(panels(packed, whole, 1, panel), number(0, packed.dtype))
            for part in ((0, whole, panel), (whole, 1, rest)):
                b.store(panels(packed, *part), load(panels(source, *part)))
        self.batch = [x._replace(b=s) for x, s in zip(self.batch, packed.strides, strict=False)]
        self.b = self.reads[1] = packed
        self._b_is_packed = True

    def append_to(self, b: Builder) -> None:
        """Add the product to the steps, and the sum of its parts if the depth is split."""
        if b.is_steady(self.b) and len(self.n) == 1 and self.rows <= _MOST_ROWS_FOR_KEEPING:
            self._pack_b(b)
        b.steps.append(self)
        if self.splits > 1:
            size = self.split_stride = self.c.buffer.size
            whole, self.c = (
                self.c.arranged((1, size), (0, 1)),
                temporary((self.splits, size), self.c.dtype),
            )
            self.writes = [self.c]
            b.fold(whole, stored(self.c), "add")

    def take_bias(self, bias: Ref) -> bool:
        if self.bias is not None or self.splits > 1 or bias.shape != (self.columns,):
            return False
        if any(axis.c % self.columns for axis in (*self.m, *self.batch)):
            return False
        self.bias = bias
        self.reads.append(bias)
        return True

    def take_epilogue(self, loop: Loop, *, sole_reader: bool) -> list[Step] | None:
        axes = [*self.batch, *self.m, *self.n]
        in_order = _merged([Axis(axis.length, c=axis.c) for axis in axes])
        if self._epilogue or self.splits > 1 or len(in_order) > 1 or not self.c.fills_buffer():
            return None
        # A task that takes part of each row reads other operands in runs too short to prefetch.
        large = sum(ref.buffer.size >= _TOO_LARGE_TO_CACHE for ref in (*loop.reads, *loop.writes))
        if self.share[1] < self.columns and large > 1 + sole_reader:
            return None
        tasks = [*(axis.length for axis in self.batch), parts(self.rows, self.share[0])]
        epilogue = Epilogue.of(loop, self.c, self.columns, tasks, in_place=sole_reader)
        if epilogue is None:
            return None
        self.c, self._epilogue, self.epilogue = epilogue.result, epilogue, epilogue.loop
        self.reads = [*self.reads, *epilogue.reads]
        self.writes = [self.c, *epilogue.writes]
        return [*epilogue.before, self, *epilogue.after]

    def launch(self) -> Launch:
        size, element = self.c.dtype.itemsize, self.a.dtype.itemsize
        task_rows, task_columns, task_depth = self.share
        deepest = min(kernel.MOST_DEPTH, kernel.PACKED_BYTES // size // task_columns // 8 * 8)
        indexes = {
            "m_in_a": [(axis.length, axis.a * element) for axis in self.m],
            "m_in_c": [(axis.length, axis.c * size) for axis in self.m],
            "n_in_b": [(axis.length, axis.b * element) for axis in self.n],
            "k_in_a": [(axis.length, axis.a * element) for axis in self.k],
            "k_in_b": [(axis.length, axis.b * element) for axis in self.k],
        }
        apart = self.variant.paired and self.pair.a != 1
        parameters = kernel.parameter_words(
            indexes,
            rows=self.rows,
            columns=self.columns,
            depth=self.depth,
            task_rows=task_rows,
            task_columns=task_columns,
            task_depth=task_depth,
            block=even_block(task_depth, deepest, 8),
            packs_a=apart or (len(self.m) == 1 and self.m[0].a == 1 and self.k[-1].a > 16),
            packs_b=not self._b_is_packed,
            k_first=self.n[-1].b != 1,
            has_bias=self.bias is not None,
            gap_in_a=self.pair.a * element,
            gap_in_b=self.pair.b * element,
        )
        batch = self.batch[::-1]
        operands = [
            Operand(self.a, [0, 0, 0, *(axis.a for axis in batch)]),
            Operand(self.b, [0, 0, 0, *(axis.b for axis in batch)]),
            Operand(self.c, [0, 0, self.split_stride, *(axis.c for axis in batch)]),
            Operand(self.bias or self.b, [0] * (3 + len(batch))),
        ]
        grid = [parts(self.columns, task_columns), parts(self.rows, task_rows), self.splits]
        work = self.count * self.rows * self.columns * self.depth / (2 * self.variant.lanes)
        grid += [axis.length for axis in batch]
        address, epilogue = kernel.product_kernel(self.variant), self._epilogue
        if epilogue is None:
            return Launch(address, grid, operands, [*parameters, 0], work)
        operands += epilogue.operands([axis.c // self.columns for axis in batch])
        words = epilogue.parameters()
        return Launch(address, grid, operands, [*parameters, *words], work, words[:1])
