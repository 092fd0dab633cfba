"""Tensors as rows of elements, in which form several travel as one message."""

from __future__ import annotations

import math
from collections.abc import Sequence

from yuloh import Tensor, extend
from yuloh.extend import shape_of


def size_of(x: Tensor) -> int:
    """Return the number of elements."""
    return math.prod(shape_of(x))


def flat(x: Tensor) -> Tensor:
    """Return the elements in a row."""
    return extend.reshaped(x, (size_of(x),))


def pieces(row: Tensor, likes: Sequence[Tensor]) -> list[Tensor]:
    """Return views of the start of `row` with the shapes of `likes`."""
    found, start = [], 0
    for like in likes:
        found.append(extend.reshaped(row[start : start + size_of(like)], shape_of(like)))
        start += size_of(like)
    return found
