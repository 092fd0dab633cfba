"""Memory for results. Large blocks are used again, because fresh pages fault one by one."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Final

import numpy as np

from yuloh._array.protocol import ArrayType, HostArray

_ARRAY: Final[Callable[..., HostArray]] = np.ndarray  # it takes any buffer, which its stub denies
_SMALLEST_KEPT: Final = 1 << 16
_SPARE: Final = 1 << 26  # idle bytes that are always allowed
_IDLE_SHARE: Final = 0.25  # and beyond those, this much of the most that was ever in use


_turns: Final = itertools.count()


def aligned(size: int) -> HostArray:
    """Return `size` bytes that begin on a cache line, in another set of the cache than the last."""
    skew = next(_turns) * 5 % 16 * 256
    raw = np.empty(size + 64 + skew, np.uint8)
    start = -raw.ctypes.data % 64 + skew
    return raw[start : start + size]


def _size_class(size: int) -> int:
    """Round up to one of eight sizes between two powers of two."""
    unit = 1 << size.bit_length() - 4
    return -(-size // unit) * unit


class _Lease(weakref.ref[HostArray]):
    """Reports that an array, and so every view of it, is gone."""

    __slots__ = ("block", "size")
    block: ctypes.Array[ctypes.c_char]
    size: int


class Recycler:
    """Hands out arrays whose memory comes back when they are collected."""

    def __init__(self) -> None:
        # By size, with the size that was used longest ago first.
        self._idle: dict[int, list[ctypes.Array[ctypes.c_char]]] = {}
        self._leases: dict[int, _Lease] = {}
        # An array can be collected at any moment, so that only queues its block.
        self._returned: deque[_Lease] = deque()
        self._lock = threading.RLock()
        self.in_use = self.held = self._peak = 0
        if hasattr(os, "register_at_fork"):
            lock = self._lock
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def _collect(self) -> None:
        while self._returned:
            lease = self._returned.popleft()
            del self._leases[id(lease)]
            blocks = self._idle[lease.size] = self._idle.pop(lease.size, [])
            blocks.append(lease.block)
            self.in_use -= lease.size

    def release(self, keep: float = 0) -> None:
        """Give idle blocks back to the system, until at most `keep` bytes are held."""
        with self._lock:
            self._collect()
            for size, blocks in list(self._idle.items()):
                while blocks and self.held > keep:
                    del blocks[0]
                    self.held -= size

    def _new_block(self, size: int) -> ctypes.Array[ctypes.c_char]:
        peak = max(self._peak, self.in_use + size)
        self.release(peak * (1 + _IDLE_SHARE) + _SPARE - size)
        try:
            memory = aligned(size)
        except MemoryError:
            self.release()
            memory = aligned(size)
        self._peak, self.held = peak, self.held + size
        # NumPy looks through its own arrays and memoryviews for the owner, but stops at this.
        return (ctypes.c_char * size).from_buffer(memory.data)

    def empty(self, type: ArrayType, strides: tuple[int, ...], size: int) -> HostArray:
        """Return an array in a block of `size` bytes, which is a size class."""
        with self._lock:
            self._collect()
            blocks = self._idle.get(size)
            try:
                block = blocks.pop() if blocks else self._new_block(size)
            except MemoryError:
                raise MemoryError(
                    f"there is no room for the {size / 2**30:,.1f} GiB of {type}"
                ) from None
            array = _ARRAY(type.shape, type.dtype.numpy, block, 0, strides)
            lease = _Lease(array, self._returned.append)
            lease.block, lease.size = block, size
            self._leases[id(lease)] = lease
            self.in_use += size
        return array


RECYCLER: Final = Recycler()


def allocator(type: ArrayType) -> Callable[[], HostArray]:
    """Return a function that makes arrays of `type`, whose strides leave no gaps."""
    size = type.size * type.dtype.itemsize
    strides = tuple(stride * type.dtype.itemsize for stride in type.strides)
    if size >= _SMALLEST_KEPT:
        return functools.partial(RECYCLER.empty, type, strides, _size_class(size))
    return functools.partial(_ARRAY, type.shape, type.dtype.numpy, None, 0, strides)
