"""Generated kernels for convolution over sites. Their results do not depend on the threads."""

from __future__ import annotations

import functools
from typing import Final

import numpy as np

from yuloh.extend import HostArray, cpu
from yuloh.extend.cpu import I32, I64, Kernel, Task, Value, Variable
from yuloh.sparse._coordinates import Shape
from yuloh.sparse._kernels.strips import Cut, Strip, Sums, cut, packed, parts
from yuloh.sparse._taps import Window, search_for

_BLOCK: Final = 256  # outputs whose pairs are listed at once
_SEARCHES: Final = 4096  # outputs that one task looks up for one tap
_MOST_PARTIALS: Final = 1 << 22  # numbers in the partial sums of a weight's gradient
_INT32: Final = np.dtype(np.int32)


def _entry(table: Value, position: Value) -> Value:
    return table.moved(position, 4).load(I32).convert("sext", "i64")


@functools.cache
def _merge() -> Kernel:
    """Both lists are sorted, so a task walks along the keys as it goes through its corners."""

    def write(task: Task) -> None:
        f = task.f
        table, keys, inputs, corners, outputs, offsets, begins = task.arrays(7)
        count, taps = task.numbers(2)
        tap, first = task.index % taps, task.index // taps * _SEARCHES
        cursor, offset = Variable(begins.word(task.index)), offsets.word(tap)
        with f.loop(first, (first + _SEARCHES).at_most(count)) as position:
            wanted = corners.word(position) + offset
            with f.forever() as leave_if:  # the last key is above all that are wanted
                leave_if(keys.word(cursor.get()) >= wanted)
                cursor.set(cursor.get() + 1)
            found = keys.word(cursor.get()).equals(wanted).select(inputs.word(cursor.get()), -1)
            output = task.checked(outputs.word(position), count)
            table.moved(tap * count + output, 4).store(found.convert("trunc", "i32"))

    return Kernel(write)


def table(inputs: HostArray, outputs: HostArray, **how: Shape) -> HostArray:
    """The kernel of `sparse_neighbours`."""
    keys, numbers, corners, order, offsets = search_for(inputs, outputs, Window(**how))
    result = cpu.empty((len(offsets), len(corners)), _INT32)
    begins = np.searchsorted(keys, corners[::_SEARCHES, None] + offsets).astype(np.int64)
    keys, numbers = np.append(keys, np.iinfo(np.int64).max), np.append(numbers, -1)
    _merge().launch(
        [result, *packed(keys, numbers, corners, order, offsets, begins)],
        [len(corners), len(offsets)],
        tasks=begins.size,
        work=5 * result.size,
    )
    return result


@functools.cache
def _inverse() -> Kernel:
    def write(task: Task) -> None:
        f, (result, table), (inputs, outputs) = task.f, task.arrays(2), task.numbers(2)
        row = result.moved(task.index * inputs, 4)
        with f.loop(0, inputs) as position:
            row.moved(position, 4).store(f.constant(I32, -1))
        with f.loop(0, outputs) as output:
            found = _entry(table, task.index * outputs + output)
            with f.when(found >= 0):
                row.moved(task.checked(found, inputs), 4).store(output.convert("trunc", "i32"))

    return Kernel(write)


def inverse(table: HostArray, count: int) -> HostArray:
    """The kernel of `sparse_neighbours_inverse`."""
    result = cpu.empty((len(table), count), _INT32)
    numbers = [count, table.shape[1]]
    _inverse().launch([result, *packed(table)], numbers, tasks=len(table), work=3 * table.size)
    return result


class _Pairs:
    """The inputs and outputs that one tap joins in one block, listed on the stack."""

    def __init__(self, task: Task, row: Value, first: Value, stop: Value, limit: Value) -> None:
        f = task.f
        self.inputs, self.outputs = (f.allocate(f"[{_BLOCK + 1} x i64]") for _ in range(2))
        count, largest = Variable(f.constant(I64, 0)), Variable(f.constant(I64, -1))
        with f.loop(first, stop) as output:  # without a branch, which would often be mispredicted
            found = _entry(row, output)
            self.inputs.moved(count.get(), 8).store(found)
            self.outputs.moved(count.get(), 8).store(output)
            count.set(count.get() + (found >= 0).convert("zext", "i64"))
            largest.set(largest.get().at_least(found))
        task.checked(largest.get() + 1, limit + 1)
        self.count = count.get()


def _tile(task: Task, how: Cut) -> tuple[Strip, int]:
    """Return a strip, and how many of them stay in registers beside the operands."""
    strip = Strip(task, how, task.registers // 8)
    return strip, min(8, task.registers * 3 // 4 // strip.count)


@functools.cache
def _convolution(how: Cut) -> Kernel:
    def write(task: Task) -> None:
        f, (strip, height) = task.f, _tile(task, how)
        result, x, weight, table = task.arrays(4)
        limit, count, taps, depth, width = task.numbers(5)
        first, size = task.index * _BLOCK, strip.size
        stop = (first + _BLOCK).at_most(count)
        with f.loop(first, stop) as output, f.loop(0, width, strip.width) as column:
            strip.begin(width - column)
            strip.store(result.moved(output * width + column, size), strip.zeros())
        with f.loop(0, taps) as tap:
            pairs = _Pairs(task, table.moved(tap * count, 4), first, stop, limit)
            with f.loop(0, width, strip.width) as column, f.loop(0, pairs.count, height) as top:
                strip.begin(width - column)
                # A tile that is not full repeats its last pair, and stores the same row again.
                places = [(top + row).at_most(pairs.count - 1) for row in range(height)]
                rows = [x.moved(pairs.inputs.word(at) * depth, size) for at in places]
                targets = [
                    result.moved(pairs.outputs.word(at) * width + column, size) for at in places
                ]
                sums = [Sums(strip.load(target)) for target in targets]
                with f.loop(0, depth) as channel:
                    factors = strip.load(
                        weight.moved((tap * depth + channel) * width + column, size)
                    )
                    for row, total in zip(rows, sums, strict=True):
                        number = strip.spread(row.moved(channel, size).load(strip.scalar))
                        total.add([number] * strip.count, factors)
                for target, total in zip(targets, sums, strict=True):
                    strip.store(target, total.get())

    return Kernel(write)


def convolution(x: HostArray, weight: HostArray, table: HostArray) -> HostArray:
    """The kernel of `sparse_convolution`."""
    result = cpu.empty((table.shape[1], weight.shape[2]), x.dtype)
    taps = cpu.empty(weight.shape, weight.dtype)  # aligned, since it is read for every tile
    taps[...] = weight
    _convolution(cut(x.dtype, weight.shape[2], 4)).launch(
        [result, *packed(x, taps, table)],
        [len(x), len(result), *weight.shape],
        tasks=parts(len(result), _BLOCK) if result.size else 0,
        work=len(result) * weight.size / 32,
    )
    return result


@functools.cache
def _outer(how: Cut) -> Kernel:
    def write(task: Task) -> None:
        f, (strip, height) = task.f, _tile(task, how)
        partials, x, y, table = task.arrays(4)
        limit, count, taps, depth, width, span = task.numbers(6)
        tap, begin, size = task.index % taps, task.index // taps * span, strip.size
        own, end = partials.moved(task.index * depth * width, size), (begin + span).at_most(count)
        with f.loop(begin, end, _BLOCK) as first:
            stop = (first + _BLOCK).at_most(end)
            pairs = _Pairs(task, table.moved(tap * count, 4), first, stop, limit)
            with (
                f.when(pairs.count > 0),
                f.loop(0, width, strip.width) as column,
                f.loop(0, depth, height) as top,
            ):
                strip.begin(width - column)
                channels = [(top + row).at_most(depth - 1) for row in range(height)]
                sums = [Sums(strip.zeros()) for _ in channels]
                with f.loop(0, pairs.count) as at:
                    row = x.moved(pairs.inputs.word(at) * depth, size)
                    factors = strip.load(y.moved(pairs.outputs.word(at) * width + column, size))
                    for channel, total in zip(channels, sums, strict=True):
                        number = strip.spread(row.moved(channel, size).load(strip.scalar))
                        total.add([number] * strip.count, factors)
                targets = [own.moved(channel * width + column, size) for channel in channels]
                for target, total in zip(targets, sums, strict=True):  # all before any store
                    total.add(strip.load(target))
                for target, total in zip(targets, sums, strict=True):
                    strip.store(target, total.get())

    return Kernel(write)


def outer(x: HostArray, y: HostArray, table: HostArray) -> HostArray:
    """The kernel of `sparse_convolution_outer`. Each span of outputs has sums of its own."""
    shape = (len(table), x.shape[1], y.shape[1])
    size = max(1, shape[0] * shape[1] * shape[2])
    span = max(8 * _BLOCK, parts(len(y), max(1, _MOST_PARTIALS // size)))
    partials = cpu.empty((parts(len(y), span), *shape), x.dtype)
    partials.fill(0)
    _outer(cut(x.dtype, shape[2], 4)).launch(
        [partials, *packed(x, y, table)],
        [len(x), len(y), *shape, span],
        tasks=len(partials) * len(table) if partials.size else 0,
        work=len(y) * size / 32,
    )
    total: HostArray = partials.sum(0)
    return total
