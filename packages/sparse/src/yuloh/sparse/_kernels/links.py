"""Generated kernels over links. One task makes each result, in an order that the data fixes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Final, Literal

import numpy as np

from yuloh.extend import HostArray, cpu
from yuloh.extend.cpu import Kernel, Task, Value, Variable
from yuloh.sparse._kernels.strips import Cut, Strip, Sums, cut, packed, parts
from yuloh.sparse._links import MESSAGES

_TASK_WORK: Final = 1 << 16  # numbers that a task reads
_RUN: Final = 256  # links that are added up by themselves, which keeps long float32 sums accurate
_AHEAD: Final = 12  # links between asking for a row and reading it

Weights = Literal["none", "head", "element"]


class _Rows:
    """The part that the kernels which make one row for each target have in common."""

    def __init__(self, task: Task, strip: Strip) -> None:
        self.task, self.strip = task, strip
        self.result, self.x, self.pointers, self.order, self.sources, self.y = task.arrays(6)
        self.rows, self.block, self.links, self.limit, self.heads, self.width = task.numbers(6)

    @contextlib.contextmanager
    def strips(self) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over this task's strips. Yield the place in the result, and the range of links."""
        task, f = self.task, self.task.f
        first = task.index * self.block
        with f.loop(first, (first + self.block).at_most(self.rows)) as row:
            start, stop = (
                task.checked(self.pointers.word(row + end), self.links + 1) for end in (0, 1)
            )
            with f.loop(0, self.heads) as self.head, f.loop(0, self.width, self.strip.width) as at:
                self.strip.begin(self.width - at)
                self.column = self.head * self.width + at
                yield row * self.heads * self.width + self.column, start, stop

    def _place(self, base: Value, row: Value) -> Value:
        return base.moved(row * self.heads * self.width + self.column, self.strip.size)

    def source(self, position: Value) -> list[Value]:
        """Read the strip of `x` that the link at `position` starts from."""
        ahead = (position + _AHEAD).at_most(self.links - 1)
        self.strip.prefetch(self._place(self.x, self.sources.word(ahead)))
        row = self.task.checked(self.sources.word(position), self.limit)
        return self.strip.load(self._place(self.x, row))

    def weights(self, position: Value, kind: Weights) -> list[Value] | None:
        """Read what `y` has for the link at `position`."""
        if kind == "none":
            return None
        ahead = self.order.word((position + _AHEAD).at_most(self.links - 1))
        link, strip = self.task.checked(self.order.word(position), self.links), self.strip
        if kind == "element":
            strip.prefetch(self._place(self.y, ahead))
            return strip.load(self._place(self.y, link))
        self.y.moved(ahead * self.heads + self.head, strip.size).prefetch()
        number = self.y.moved(link * self.heads + self.head, strip.size).load(strip.scalar)
        return [strip.spread(number)] * strip.count


@functools.cache
def _product(how: Cut, kind: Weights) -> Kernel:
    def write(task: Task) -> None:
        f, strip = task.f, Strip(task, how, task.registers // 2)
        rows = _Rows(task, strip)
        with rows.strips() as (place, start, stop):
            total = Sums(strip.zeros())
            with f.loop(start, stop, _RUN) as first:
                run = Sums(strip.zeros())
                with f.loop(first, (first + _RUN).at_most(stop)) as position:
                    run.add(rows.source(position), rows.weights(position, kind))
                total.add(run.get())
            strip.store(rows.result.moved(place, strip.size), total.get())

    return Kernel(write)


@functools.cache
def _winners(how: Cut, kind: Weights, message: str, largest: bool) -> Kernel:
    def write(task: Task) -> None:
        f, strip = task.f, Strip(task, how, task.registers // 8)
        rows, numbers = _Rows(task, strip), strip.type.of("i64")
        with rows.strips() as (place, start, stop):
            best = list(map(Variable, strip.zeros()))
            winners = [Variable(f.constant(numbers, -1)) for _ in best]
            with f.loop(start, stop) as position:
                terms, link = rows.source(position), strip.spread(rows.order.word(position))
                if factors := rows.weights(position, kind):
                    terms = list(map(MESSAGES[message], terms, factors))
                for term, record, winner in zip(terms, best, winners, strict=True):
                    old = record.get()
                    beats = term.compare("ugt" if largest else "ult", old) & old.equals(old)
                    takes = beats | strip.spread(position.equals(start))
                    record.set(takes.select(term, old))
                    winner.set(takes.select(link, winner.get()))
            strip.store(rows.result.moved(place, 8), [winner.get() for winner in winners])

    return Kernel(write)


def _layout(x: HostArray, y: HostArray | None) -> tuple[Weights, int, int]:
    """Return the kind of weights, the heads and their width, such that vectors run the longest."""
    _, heads, width = x.shape
    if y is None or (width == 1 and heads > 1):
        return "none" if y is None else "element", 1, heads * width
    return "head", heads, width


def _launch_rows(
    kernel: Kernel, result: HostArray, x: HostArray, groups: list[HostArray], y: HostArray | None
) -> HostArray:
    _, heads, width = _layout(x, y)
    rows, links = len(result), len(groups[1])
    work = (rows + links) * (heads * width + 8)
    block = max(1, rows * _TASK_WORK // max(1, work))
    kernel.launch(
        [result, *packed(x, *groups, result if y is None else y)],
        [rows, block, links, len(x), heads, width],
        tasks=parts(rows, block) if result.size else 0,
        work=work / 4,
    )
    return result


def product(
    x: HostArray, pointers: HostArray, order: HostArray, sources: HostArray, _targets: HostArray,
    _sources: HostArray, weights: HostArray | None = None, *, count: int,
) -> HostArray:  # fmt: skip
    """The kernel of `sparse_product`."""
    kind, _, width = _layout(x, weights)
    result = cpu.empty((count, *x.shape[1:]), x.dtype)
    kernel = _product(cut(x.dtype, width, 4), kind)
    return _launch_rows(kernel, result, x, [pointers, order, sources], weights)


def winners(
    x: HostArray, pointers: HostArray, order: HostArray, sources: HostArray,
    y: HostArray | None = None, *, count: int, message: str, largest: bool,
) -> HostArray:  # fmt: skip
    """The kernel of `sparse_winners`."""
    kind, _, width = _layout(x, y)
    result = cpu.empty((count, *x.shape[1:]), np.dtype(np.int64))
    kernel = _winners(cut(x.dtype, width, 4), kind, message, largest)
    return _launch_rows(kernel, result, x, [pointers, order, sources], y)


def _across(vector: Value) -> Value:
    """Return the sum of the lanes."""
    while (half := vector.type.lanes // 2) >= 1:
        vector = vector.shuffle(vector, range(half)) + vector.shuffle(vector, range(half, 2 * half))
    return vector.lane(0) if vector.type.lanes else vector


@functools.cache
def _sampled(how: Cut, sums: bool) -> Kernel:
    def write(task: Task) -> None:
        f, strip = task.f, Strip(task, how, task.registers // 4)
        result, *operands = task.arrays(5)
        links, block, heads, width, *limits = task.numbers(6)
        ends = list(zip(operands[:2], operands[2:], limits, strict=True))
        first, length = task.index * block, heads * width
        with f.loop(first, (first + block).at_most(links)) as link:
            ahead = (link + _AHEAD).at_most(links - 1)
            rows = [task.checked(index.word(link), limit) * length for _, index, limit in ends]
            with f.loop(0, heads) as head:
                total = Sums(strip.zeros())
                with f.loop(0, width, strip.width) as at:
                    strip.begin(width - at)
                    column, factors = head * width + at, []
                    for (x, index, _), row in zip(ends, rows, strict=True):
                        strip.prefetch(x.moved(index.word(ahead) * length + column, strip.size))
                        factors.append(strip.load(x.moved(row + column, strip.size)))
                    if sums:
                        total.add(*factors)
                    else:
                        place = result.moved(link * length + column, strip.size)
                        strip.store(place, list(map(Value.__mul__, *factors)))
                if sums:
                    number = _across(functools.reduce(Value.__add__, total.get()))
                    result.moved(link * heads + head, strip.size).store(number)

    return Kernel(write)


def sampled(a: HostArray, b: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
    """The kernel of `sparse_sampled_product`."""
    _, heads, width = a.shape
    result, sums = cpu.empty((len(rows), heads), a.dtype), width != 1
    heads, width = (heads, width) if sums else (1, heads)
    block = parts(_TASK_WORK, heads * width + 8)
    _sampled(cut(a.dtype, width, 4), sums).launch(
        [result, *packed(a, b, rows, columns)],
        [len(rows), block, heads, width, len(a), len(b)],
        tasks=parts(len(rows), block) if result.size else 0,
        work=len(rows) * (heads * width + 8) / 4,
    )
    return result
