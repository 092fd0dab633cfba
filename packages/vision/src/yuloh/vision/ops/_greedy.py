"""Greedy suppression as a generated kernel: each box meets the survivors, a vector at a time."""

from __future__ import annotations

import functools
from typing import Final

import numpy as np

from yuloh.extend import HostArray
from yuloh.extend.cpu import I64, Kernel, Task, Type, Value, Variable

_LANES: Final = 16  # the most that a vector has


def _overlap(a: list[Value], b: list[Value]) -> Value:
    """Return `iou` of two boxes, each x1, y1, x2, y2 and its area."""
    width, height = ((a[i + 2].at_most(b[i + 2]) - a[i].at_least(b[i])).at_least(0) for i in (0, 1))
    shared = width * height
    return (shared > 0).select(shared / (a[4] + b[4] - shared), 0)


@functools.cache
def _kernel(dtype: np.dtype[np.generic]) -> Kernel:
    def write(task: Task) -> None:
        f, vector, size = task.f, task.vector(dtype), dtype.itemsize
        scalar, lanes = Type(vector.element), vector.lanes
        kept, table, boxes = task.arrays(3)
        count, most, room = task.numbers(3)
        threshold = table.load(scalar).splat(lanes)
        columns = [table.moved(room * i + _LANES, size) for i in range(5)]
        found = Variable(f.constant(I64, 0))
        with f.loop(0, count) as index, f.when((taken := found.get()) < most):
            box = [boxes.moved(index * 4 + i, size).load(scalar) for i in range(4)]
            box.append((box[2] - box[0]) * (box[3] - box[1]))
            spread, position = [x.splat(lanes) for x in box], Variable(f.constant(I64, 0))
            with f.forever() as leave_if:
                leave_if((at := position.get()) >= taken)
                others = [column.moved(at, size).load(vector) for column in columns]
                # Lanes past the survivors hold empty boxes. Only a negative threshold minds those,
                # and then any survivor suppresses too.
                leave_if((_overlap(others, spread) > threshold).any())
                position.set(at + lanes)
            with f.when(position.get() >= taken):
                for column, x in zip(columns, box, strict=True):
                    column.moved(taken, size).store(x)
                kept.moved(taken + 1, 8).store(index)
                found.set(taken + 1)
        kept.store(found.get())

    return Kernel(write)


def survivors(boxes: HostArray, threshold: float, most: int | None) -> HostArray:
    """Do what `_overlaps.survivors` does, for float32 or float64."""
    most = len(boxes) if most is None else min(most, len(boxes))
    room = most + _LANES
    # The count of survivors and their indices; the threshold and five columns for their boxes.
    kept, table = np.empty(1 + most, np.int64), np.zeros(_LANES + 5 * room, boxes.dtype)
    table[0] = threshold
    arrays = [kept, table, np.ascontiguousarray(boxes)]
    _kernel(boxes.dtype).launch(arrays, [len(boxes), most, room], tasks=1, work=0)
    return kept[1 : 1 + kept[0]]
