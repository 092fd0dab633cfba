"""Give the temporaries of one run places in one block, which they share when their lives allow."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from yuloh._compiler.memory import Buffer

ALIGNMENT: Final = 64
# Buffers that a loop walks in step would otherwise begin in the same sets of the cache.
_SKEW: Final = 256


def padded_size(size: int) -> int:
    """Return the room that a buffer of `size` bytes takes beside others."""
    size = -(-size // ALIGNMENT) * ALIGNMENT
    return size + _SKEW * (size % 2048 == 0)


def plan_arena(uses: Sequence[Iterable[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """Return each temporary's offset and the block's size, in bytes, given what each step uses."""
    steps = [[buffer for buffer in step if buffer.role == "temporary"] for step in uses]
    last_use = {buffer: index for index, step in enumerate(steps) for buffer in step}
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int]] = []  # starts and ends, in order
    ending: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by their last step
    total = 0
    for index, step in enumerate(steps):
        for buffer in step:
            if buffer in offsets:
                continue
            size, start = padded_size(buffer.size * buffer.dtype.itemsize), 0
            for begin, end in live:
                if begin - start >= size:
                    break
                start = end
            offsets[buffer] = start
            bisect.insort(live, (start, start + size))
            ending[last_use[buffer]].append((start, start + size))
            total = max(total, start + size)
        for block in ending.pop(index, ()):
            del live[bisect.bisect_left(live, block)]
    return offsets, total
