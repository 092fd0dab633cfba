"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final, NamedTuple

from yuloh._tensor import Tensor

_DECREASE: Final = 1e-4  # the least share of the promised gain that a step must bring
_CURVATURE: Final = 0.9  # the most of the first slope that may be left


class Point(NamedTuple):
    """The objective at a step of some size along a direction."""

    size: float
    value: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Return where in [low, high] the cubic that agrees with both points is lowest."""
    a, b = (a, b) if a.size < b.size else (b, a)
    width = b.size - a.size
    try:
        bend = a.slope + b.slope - 3 * (b.value - a.value) / width
        root = math.sqrt(bend * bend - a.slope * b.slope)
        size = b.size - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # it has no minimum
        size = math.nan
    return min(max(size, low), high) if math.isfinite(size) else (low + high) / 2


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, size: float, resolution: float, most: int = 25
) -> Point:
    """Return a point that is low enough and flat enough, or else the best one that was found."""

    def gains(point: Point) -> bool:
        return point.value <= start.value + _DECREASE * point.size * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until an acceptable point must lie between `best` and `other`.
    best, other, probes = start, probe(size), 1
    while gains(other) and (probes == 1 or other.value < best.value):
        if is_flat(other) or probes >= most:
            return other
        if other.slope >= 0:
            best, other = other, best
            break
        nearest = other.size + 0.01 * (other.size - best.size)
        best, other = other, probe(_cubic_minimum(best, other, nearest, 10 * other.size))
        probes += 1

    # Narrow that interval. Two probes running near its ends would make no headway.
    crowded = False
    for _ in range(probes, most):
        low, high = sorted((best.size, other.size))
        if high - low < resolution:
            break
        size, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        inside = min(max(size, low + margin), high - margin)
        crowded = inside != size and not crowded and low < size < high
        point = probe(size if crowded else inside)
        if not (gains(point) and point.value < best.value):
            other = point
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.size - best.size) >= 0 else other
    return best
