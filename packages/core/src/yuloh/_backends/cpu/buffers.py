"""Memory for results. Large blocks are used again, because fresh pages fault one by one."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import functools
import itertools
import mmap
import os
import threading
import tracemalloc
import weakref
from collections import deque
from collections.abc import Callable
from typing import Final

import numpy as np

from yuloh._array.protocol import ArrayType, HostArray
from yuloh._compiler.arena import padded_size

_ARRAY: Final[Callable[..., HostArray]] = np.ndarray  # it takes any buffer, which its stub denies
_SMALLEST_KEPT: Final = 1 << 16
_SMALLEST_SLAB: Final = 1 << 26
_HUGE_PAGE: Final = 1 << 21
# tracemalloc sees each block, as it does NumPy's own.
_DOMAIN: Final = 0x59554C
_track: Final = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyTraceMalloc_Track", ctypes.pythonapi)
)
_untrack: Final = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_size_t)(
    ("PyTraceMalloc_Untrack", ctypes.pythonapi)
)


def aligned(size: int) -> HostArray:
    """Return `size` bytes that begin on a cache line."""
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size]


def _advise(memory: mmap.mmap, advice: str, start: int, end: int) -> None:
    if hasattr(mmap, advice) and start < end:
        with contextlib.suppress(OSError):  # it is only advice
            memory.madvise(getattr(mmap, advice), start, end - start)


class _Slab:
    """Address space. The system gives memory only to the pages that are touched."""

    def __init__(self, size: int) -> None:
        private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
        self.memory, self.size, self.touched = mmap.mmap(-1, size, **private), size, 0
        _advise(self.memory, "MADV_HUGEPAGE", 0, size)
        # NumPy looks through its own arrays and memoryviews for the owner, but stops at this.
        self.bytes = (ctypes.c_char * size).from_buffer(self.memory)


class _Lease(weakref.ref[HostArray]):
    """Reports that an array, and so every view of it, is gone."""

    __slots__ = ("size", "start")
    start: int
    size: int


class Recycler:
    """Hands out arrays whose memory comes back when they are collected.

    Each takes the smallest gap that fits, and neighbouring gaps join. The high bits of a position
    are the number of its slab.
    """

    _SLAB_SHIFT: Final = 63

    def __init__(self) -> None:
        self._slabs: dict[int, _Slab] = {}
        self._numbers = itertools.count()
        self._gaps: list[tuple[int, int]] = []  # sizes and starts, in order
        self._gap_from: dict[int, int] = {}  # sizes by start
        self._gap_to: dict[int, int] = {}  # sizes by end
        self._leases: dict[int, _Lease] = {}
        # An array can be collected at any moment, so that only queues its block.
        self._returned: deque[_Lease] = deque()
        self._lock = threading.RLock()
        self._changing = False
        self.in_use = 0
        if hasattr(os, "register_at_fork"):
            lock = self._lock
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    @property
    def held(self) -> int:
        """The most memory that the system may have given."""
        return sum(slab.touched for slab in self._slabs.values())

    def _add_gap(self, size: int, start: int) -> None:
        bisect.insort(self._gaps, (size, start))
        self._gap_from[start] = self._gap_to[start + size] = size

    def _take_gap(self, size: int, start: int) -> None:
        del self._gaps[bisect.bisect_left(self._gaps, (size, start))]
        del self._gap_from[start], self._gap_to[start + size]

    def _mend(self) -> None:
        """Work the gaps out again from the leases, after Ctrl-C has cut a change short."""
        self._leases = {key: lease for key, lease in self._leases.items() if lease() is not None}
        self.in_use = sum(lease.size for lease in self._leases.values())
        self._gaps, self._gap_from, self._gap_to = [], {}, {}
        taken = sorted((lease.start, lease.size) for lease in self._leases.values())
        for number, slab in self._slabs.items():
            free = number << self._SLAB_SHIFT
            own = [block for block in taken if block[0] >> self._SLAB_SHIFT == number]
            for start, size in (*own, (free + slab.size, 0)):
                if start > free:
                    self._add_gap(start - free, free)
                free = start + size

    def _collect(self) -> None:
        """Begin a change, which ends by clearing `_changing`."""
        if self._changing:
            self._mend()
        self._changing = True
        while self._returned:
            lease = self._leases.pop(id(self._returned.popleft()), None)
            if lease is None:
                continue
            start, size = lease.start, lease.size
            if tracemalloc.is_tracing():
                _untrack(_DOMAIN, id(lease))
            self.in_use -= size
            if after := self._gap_from.get(start + size, 0):
                self._take_gap(after, start + size)
            if before := self._gap_to.get(start, 0):
                self._take_gap(before, start - before)
            self._add_gap(before + size + after, start - before)

    def _drop_empty_slabs(self) -> None:
        for number, slab in list(self._slabs.items()):
            if self._gap_from.get(number << self._SLAB_SHIFT) == slab.size:
                self._take_gap(slab.size, number << self._SLAB_SHIFT)
                del self._slabs[number]

    def release(self) -> None:
        """Give idle memory back to the system."""
        with self._lock:
            self._collect()
            self._drop_empty_slabs()
            for size, position in self._gaps:
                number, start = divmod(position, 1 << self._SLAB_SHIFT)
                slab, page = self._slabs[number], mmap.PAGESIZE
                first, end = -(-start // page) * page, (start + size) // page * page
                _advise(slab.memory, "MADV_DONTNEED", first, end)
                if start + size == slab.size:
                    slab.touched = min(slab.touched, start)
            self._changing = False

    def _grow(self, size: int) -> None:
        """Add a slab as large as the others together, so that there are few."""
        self._drop_empty_slabs()
        least = -(-size // _HUGE_PAGE) * _HUGE_PAGE
        roomy = max(least, _SMALLEST_SLAB, sum(slab.size for slab in self._slabs.values()))
        try:
            slab = _Slab(roomy)
        except OSError:
            self.release()
            slab = _Slab(least)
        number = next(self._numbers)
        self._slabs[number] = slab
        self._add_gap(slab.size, number << self._SLAB_SHIFT)

    def empty(self, type: ArrayType, strides: tuple[int, ...], size: int) -> HostArray:
        """Return an array in a block of `size` bytes, which is a number of cache lines."""
        with self._lock:
            self._collect()
            if not self._gaps or self._gaps[-1][0] < size:
                try:
                    self._grow(size)
                except (OSError, OverflowError):
                    raise MemoryError(
                        f"there is no room for the {size / 2**30:,.1f} GiB of {type}"
                    ) from None
            room, position = self._gaps.pop(bisect.bisect_left(self._gaps, (size, 0)))
            del self._gap_from[position], self._gap_to[position + room]
            if room > size:
                self._add_gap(room - size, position + size)
            number, start = divmod(position, 1 << self._SLAB_SHIFT)
            slab = self._slabs[number]
            slab.touched = max(slab.touched, start + size)
            array = _ARRAY(type.shape, type.dtype.numpy, slab.bytes, start, strides)
            lease = _Lease(array, self._returned.append)
            lease.start, lease.size = position, size
            self._leases[id(lease)] = lease
            self.in_use += size
            self._changing = False
        if tracemalloc.is_tracing():
            _track(_DOMAIN, id(lease), size)
        return array


RECYCLER: Final = Recycler()


def allocator(type: ArrayType) -> Callable[[], HostArray]:
    """Return a function that makes arrays of `type`, whose strides leave no gaps."""
    size = type.size * type.dtype.itemsize
    strides = tuple(stride * type.dtype.itemsize for stride in type.strides)
    if size >= _SMALLEST_KEPT:
        return functools.partial(RECYCLER.empty, type, strides, padded_size(size))
    return functools.partial(_ARRAY, type.shape, type.dtype.numpy, None, 0, strides)
