"""What a tensor on a card holds, and the ways between that and CuPy's arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Final, TypeAlias

from yuloh._array.dtypes import FROM_NUMPY, DType
from yuloh._array.protocol import ArrayType, array_type
from yuloh._array.shapes import Shape, Strides
from yuloh._backends.cuda.card import Card, card_at
from yuloh._backends.cuda.libraries import module
from yuloh._backends.cuda.queues import LEGACY

CupyArray: TypeAlias = Any  # CuPy is optional, and ships no types


class DeviceArray:
    """Elements at `address`, which `owner` keeps alive.

    It is several times cheaper to make than a CuPy array, and can have any of our dtypes.
    """

    __slots__ = ("__weakref__", "address", "owner", "type")

    def __init__(self, type: ArrayType, address: int, owner: object) -> None:
        self.type: Final = type
        self.address: Final = address
        self.owner: Final = owner

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self.type.shape

    def arranged(
        self, shape: Shape, strides: Strides | None, moved: int = 0, dtype: DType | None = None
    ) -> DeviceArray:
        """Return other elements of this memory, which start `moved` elements after these."""
        type = array_type(shape, dtype or self.type.dtype, self.type.place, strides)
        return DeviceArray(type, self.address + moved * self.type.dtype.itemsize, self.owner)

    def span(self) -> tuple[int, int]:
        """Return the first address of the elements, and the one after the last."""
        type = self.type
        reaches = [(n - 1) * stride for n, stride in zip(type.shape, type.strides, strict=True)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + 1
        return self.address + low * type.dtype.itemsize, self.address + high * type.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        dtype = self.type.dtype
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": dtype.numpy.str,
            "data": (self.address if self.type.size else 0, False),
            "strides": tuple(stride * dtype.itemsize for stride in self.type.strides),
            "stream": card_at(self.type.place).current.queue.handle or LEGACY,
        }


def empty(type: ArrayType) -> DeviceArray:
    """Return new memory for `type`, whose strides leave no gaps."""
    card = card_at(type.place)
    card.enter()
    block = card.allocate(type.size * type.dtype.itemsize)
    return DeviceArray(type, block.address, block)


@contextlib.contextmanager
def using_cupy(card: Card) -> Iterator[None]:
    """Have CuPy work on `card`, in the current stream and with our pool."""
    cuda = module("cupy").cuda
    card.enter()
    with card.current.queue.for_cupy, cuda.using_allocator(card.pool.malloc):
        yield


def to_cupy(array: DeviceArray) -> CupyArray:
    """Return a CuPy array over the same memory."""
    cupy, type = module("cupy"), array.type
    if not type.size:
        return cupy.empty(type.shape, type.dtype.numpy)
    low, high = array.span()
    memory = cupy.cuda.UnownedMemory(low, high - low, array, type.place.index)
    strides = tuple(
        (s if n > 1 else 1) * type.dtype.itemsize
        for n, s in zip(type.shape, type.strides, strict=True)
    )
    start = cupy.cuda.MemoryPointer(memory, array.address - low)
    return cupy.ndarray(type.shape, type.dtype.numpy, start, strides)


def from_cupy(array: CupyArray, card: Card, owner: object = None) -> DeviceArray:
    """Return the memory of a CuPy array."""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    type = array_type(array.shape, FROM_NUMPY[array.dtype], card.place, strides)
    return DeviceArray(type, array.data.ptr, owner or array)
