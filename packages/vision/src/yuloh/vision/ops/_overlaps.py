"""How much boxes overlap, and which of them greedy suppression keeps. All on arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Final, TypeAlias

import numpy as np

from yuloh.extend import ArrayType, HostArray, Primitive, register_kernel

_FEW: Final = 64  # numbers in an input, up to which loading the compiler would not be repaid

Greedy: TypeAlias = Callable[[HostArray, float, int | None], HostArray]
_Kernel: TypeAlias = Callable[..., HostArray | Sequence[HostArray]]


def iou(a: HostArray, b: HostArray, least: float = 0) -> HostArray:
    """Return intersection over union for boxes `[..., 4]` that broadcast.

    It is 0 for boxes that share no area, or less than `least` along either axis.
    """
    width, height = (
        np.maximum(np.minimum(a[..., i + 2], b[..., i + 2]) - np.maximum(a[..., i], b[..., i]), 0)
        for i in (0, 1)
    )
    shared = width * height * (np.minimum(width, height) >= least)
    areas = [(x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (a, b)]
    overlap: HostArray = np.divide(
        shared, areas[0] + areas[1] - shared, out=np.zeros_like(shared), where=shared > 0
    )
    return overlap


def inclusive(boxes: HostArray, offset: bool) -> HostArray:
    """With `offset`, x2 and y2 are the last pixels inside a box. Return the edges."""
    edges: HostArray = boxes + np.array([0, 0, offset, offset], boxes.dtype)
    return edges


def best_first(scores: HostArray) -> HostArray:
    """Return the indices of falling scores, with equal ones in their order."""
    if len(scores) > 256:  # the unstable sort is vectorized, and several times quicker
        order = np.argsort(-scores)
        if ((ranked := scores[order])[1:] < ranked[:-1]).all():
            return order
    return (-scores).argsort(kind="stable")


def survivors(boxes: HostArray, threshold: float, most: int | None) -> HostArray:
    """Return, in order, the indices of the first `most` boxes that no earlier survivor overlaps."""
    alive = np.arange(len(boxes))
    kept: list[int] = []
    while len(alive) and len(kept) != most:
        kept.append(alive[0])
        alive = alive[1:][~(iou(boxes[alive[0]], boxes[alive[1:]]) > threshold)]
    return np.array(kept, np.int64)


def suppresses(op: Primitive) -> Primitive:
    """Return `op`, whose kernel now gets generated code as its option `greedy` on the CPU."""

    def choose(first: ArrayType, *_: ArrayType, **__: object) -> _Kernel | None:
        if first.size <= _FEW:
            return None
        from yuloh.vision.ops import _greedy

        return functools.partial(op.kernel, greedy=_greedy.survivors)

    register_kernel(op, "cpu", choose, tiny=True)
    return op


def adaptive_survivors(
    boxes: HostArray, threshold: float, eta: float, most: int | None
) -> HostArray:
    """Like `survivors`, but each one multiplies the threshold by `eta` while that is above 0.5."""
    worst = np.zeros(len(boxes), boxes.dtype)
    kept: list[int] = []
    for index in range(len(boxes)):
        if len(kept) != most and worst[index] <= threshold:
            kept.append(index)
            worst[index:] = np.maximum(worst[index:], iou(boxes[index], boxes[index:]))
            threshold *= eta if threshold > 0.5 else 1
    return np.array(kept, np.int64)
