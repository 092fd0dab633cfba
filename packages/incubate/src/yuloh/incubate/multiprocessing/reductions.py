"""Sending a tensor to another process as the memory that it has, and not as a copy."""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any, Final, Protocol

import numpy as np

import yuloh
from yuloh import Tensor, nn
from yuloh.extend import HostArray, to_host, types_of

__all__ = ["init_reductions"]


class _Sent(Protocol):
    def detach(self) -> int: ...


class _Segment(mmap.mmap):
    """The memory of a file without a name, which lasts while any process has it open."""

    descriptor: int
    address: int


_segments: Final[weakref.WeakSet[_Segment]] = weakref.WeakSet()


def _mapped(descriptor: int) -> _Segment:
    segment = _Segment(descriptor, 0)
    weakref.finalize(segment, os.close, descriptor)
    segment.descriptor = descriptor
    segment.address = np.frombuffer(segment, np.uint8).ctypes.data
    _segments.add(segment)
    return segment


def _new_segment(size: int) -> _Segment:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("yuloh")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return _mapped(descriptor)


def _segment_of(array: HostArray) -> _Segment | None:
    start = array.ctypes.data
    return next((s for s in _segments if s.address <= start < s.address + len(s)), None)


def _received(
    sent: _Sent, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: yuloh.dtype,
    stop_gradient: bool, name: str | None,
) -> Tensor:  # fmt: skip
    x = yuloh.from_numpy(np.ndarray(shape, dtype.numpy, _mapped(sent.detach()), offset, strides))
    if name is not None:
        shared, x = x, nn.Parameter(x, not stop_gradient)
        x.name = name
        _move(x, shared)
    x.stop_gradient = stop_gradient
    return x


def _move(x: Tensor, shared: Tensor) -> None:
    with yuloh.no_grad():
        x.data = shared


def _reduce(x: Tensor) -> Any:  # what `__reduce__` returns
    [type] = types_of((x,))
    if type.kind != "dense" or not type.place.is_cpu_place() or not type.size:
        return x.__reduce_ex__(4)
    if not (x.is_leaf or x.stop_gradient):
        raise RuntimeError("a tensor's history cannot go to another process; send its detach()")
    array = to_host(x)
    if (segment := _segment_of(array)) is None:
        segment = _new_segment(array.nbytes)
        array, private = np.ndarray(array.shape, array.dtype, segment), array
        array[...] = private
        _move(x, yuloh.from_numpy(array))
    offset, name = (
        array.ctypes.data - segment.address,
        x.name if isinstance(x, nn.Parameter) else None,
    )
    layout = offset, array.shape, array.strides, x.dtype
    return _received, (DupFd(segment.descriptor), *layout, x.stop_gradient, name)


def init_reductions() -> None:
    """Make `multiprocessing` share the tensors in main memory that it sends.

    A tensor moves to shared memory when it is first sent, so views that were taken of it before
    keep the old memory. The sender must live until the tensor has been received.
    """
    for kind in (Tensor, nn.Parameter):
        ForkingPickler.register(kind, _reduce)
