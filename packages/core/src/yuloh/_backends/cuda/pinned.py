"""Page-locked main memory, and copies from it that neither the host nor the kernels wait for."""

from __future__ import annotations

import collections
import ctypes
import functools
import warnings
from typing import Final

import numpy as np

from yuloh._array.dtypes import FROM_NUMPY
from yuloh._array.protocol import HostArray, array_type
from yuloh._backends.cuda import driver
from yuloh._backends.cuda.arrays import DeviceArray, empty
from yuloh._backends.cuda.card import Card
from yuloh._backends.cuda.copies import is_page_locked, upload
from yuloh._backends.cuda.queues import Mark, Queue

_SMALL: Final = 64 << 10  # bytes that CUDA takes along with the call, without waiting
_LARGE: Final = 1 << 30  # too much to keep buffers for
_MOST_BUFFERS: Final = 8


def _locked_bytes(card: Card, size: int) -> HostArray:
    card.enter()
    return np.frombuffer(card.pinned_pool.malloc(max(size, 1)), np.uint8, size)


def _placed_in(memory: HostArray, array: HostArray) -> HostArray:
    result = memory[: array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def page_locked(array: HostArray, card: Card) -> HostArray:
    """Return a copy of `array` in memory that every card reads directly."""
    return _placed_in(_locked_bytes(card, array.nbytes), array)


def _start_copy(kind: str, target: int, source: int, size: int, queue: Queue) -> None:
    addresses = ctypes.c_void_p(target), ctypes.c_void_p(source)
    driver.call(f"cuMemcpy{kind}Async_v2", *addresses, ctypes.c_size_t(size), queue.pointer)


class _Buffer:
    """The two stops of a copy. Both are in use until `done` is reached."""

    def __init__(self, card: Card, size: int, copier: Queue) -> None:
        self.host, self.block = _locked_bytes(card, size), card.allocate(size, counted=False)
        self.done = Mark(card.current.queue)
        copier.follow(self.done)  # kernels may still be using what the pool has just given


class _Sender:
    """Copies to a card in a stream of its own, beside the kernels of the step before.

    A tensor's new memory may be in use by those kernels. So the copy goes to a buffer on the card,
    and the current stream takes it from there, which is far quicker than the way from the host.
    """

    def __init__(self, card: Card) -> None:
        self._card = card
        self._buffers: collections.deque[_Buffer] = collections.deque()  # the oldest use first
        self._read: collections.deque[tuple[Mark, HostArray]] = collections.deque()
        self._refused = False
        card.spares += [self._buffers, self._read]

    @functools.cached_property
    def _copier(self) -> Queue:
        return Queue.new(self._card.enter)

    def _buffer(self, size: int) -> _Buffer:
        buffers = self._buffers
        for buffer in buffers:
            if buffer.host.size >= size and buffer.done.reached():
                buffers.remove(buffer)
                return buffer
        if len(buffers) >= _MOST_BUFFERS:
            buffers[0].done.wait()
            if (oldest := buffers.popleft()).host.size >= size:
                return oldest
        return _Buffer(self._card, 1 << (size - 1).bit_length(), self._copier)

    def _staged(self, array: HostArray, result: DeviceArray, buffer: _Buffer) -> None:
        queue, stop = self._card.current.queue, buffer.block.address
        source = _placed_in(buffer.host, array).ctypes.data
        _start_copy("HtoD", stop, source, array.nbytes, self._copier)
        queue.follow(Mark(self._copier))
        _start_copy("DtoD", result.address, stop, array.nbytes, queue)
        buffer.done = Mark(queue)
        self._buffers.append(buffer)

    def _direct(self, array: HostArray, result: DeviceArray) -> None:
        queue = self._card.current.queue
        _start_copy("HtoD", result.address, array.ctypes.data, array.nbytes, queue)
        self._read.append((Mark(queue), array))
        while self._read and self._read[0][0].reached():
            self._read.popleft()

    def send(self, array: HostArray, *, stays: bool) -> DeviceArray:
        place = self._card.place
        direct = stays and array.size > 0 and array.flags.c_contiguous and is_page_locked(array)
        if not direct and (self._refused or not _SMALL < array.nbytes <= _LARGE):
            return upload(array, place)
        result = empty(array_type(array.shape, FROM_NUMPY[array.dtype], place))
        if direct:
            self._direct(array, result)
            return result
        try:
            buffer = self._buffer(array.nbytes)
        except (RuntimeError, MemoryError) as error:
            self._refused = True
            message = f"there is no pinned memory for copies to {place.label} ({error})"
            warnings.warn(f"{message}, so they overlap nothing", RuntimeWarning, stacklevel=1)
            return upload(array, place)
        self._staged(array, result, buffer)
        return result


_sender: Final = functools.cache(_Sender)


def send(array: HostArray, card: Card, *, stays: bool) -> DeviceArray:
    """Start a copy of `array` to `card`. If it `stays` as it is, it may be read after the call."""
    with card.lock:
        card.enter()
        return _sender(card).send(array, stays=stays)
