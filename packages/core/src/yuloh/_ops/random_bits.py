"""Counter-based random numbers: element i of a draw depends on the key and counter + i alone.

The state is two tensors, so a graph reads and advances it like any other state, and eager,
compiled and resumed runs draw the same numbers.
"""

from __future__ import annotations

import math
import os
import threading
from typing import (
    TYPE_CHECKING,
    Final,
    NamedTuple,
)

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, working
from yuloh._array.places import Place
from yuloh._array.protocol import HostArray
from yuloh._array.shapes import (
    Shape,
)
from yuloh._engine.basics import (
    as_type,
    copy,
)
from yuloh._engine.composite import fused
from yuloh._engine.elementwise import Elementwise, Math
from yuloh._engine.modes import tracing
from yuloh._engine.mutation import write
from yuloh._engine.promotion import (
    promote,
)
from yuloh._engine.storage import alias_of
from yuloh._engine.tensor import from_host, scalar, shape_of, to_host
from yuloh._engine.views import reshaped, stretched
from yuloh._ops.arithmetic import LOG, SQRT
from yuloh._ops.creation import POSITIONS
from yuloh._ops.trigonometry import COS

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_LOW: Final = 0xFFFFFFFF


def _philox(_: Math, key: HostArray, counter: HostArray) -> HostArray:
    """Philox-2x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with each word in an int64."""
    first, second = counter & _LOW, (counter >> 32) & _LOW
    for turn in range(10):
        product = first * 0xD256D193
        first = ((product >> 32) ^ second ^ (key + turn * 0x9E3779B9)) & _LOW
        second = product & _LOW
    return (second << 32) | first


_PHILOX: Final = Elementwise("philox", dtype=promote, scalar=_philox)
_FIELD: Final = Elementwise(
    "bit_field", dtype=promote, scalar=lambda m, x, shift, mask: (x >> shift) & mask
)


class Draw(NamedTuple):
    """The right to a block of random numbers. `start` is one number, broadcast to their shape."""

    key: Tensor
    start: Tensor


class Stream:
    """A seeded sequence of random numbers on one device."""

    def __init__(self, place: Place, seed: int | None = None) -> None:
        self._lock = threading.RLock()
        self._key, self._counter = (from_host(np.zeros((), np.int64), place) for _ in range(2))
        self.initial_seed: int = 0
        with tracing(None):
            self.seed(int.from_bytes(os.urandom(8)) if seed is None else seed)

    def seed(self, seed: int) -> None:
        """Start again from `seed`."""
        self.initial_seed = seed
        # The key has 32 bits, so the rest of the seed picks a far-off starting point.
        far = (seed >> 32) * 0x9E3779B97F4A7C15 % (1 << 62)
        self.set_state((seed & _LOW, far))

    def state(self) -> tuple[int, int]:
        """Return the key and the counter."""
        with self._lock:
            return int(to_host(self._key)), int(to_host(self._counter))

    def set_state(self, state: tuple[int, int]) -> None:
        """Go on from a `state` that was read earlier."""
        key, counter = (scalar(int(word)) for word in state)
        with self._lock:
            write(self._key, key)
            write(self._counter, counter)

    def draw(self, shape: Shape) -> Draw:
        """Reserve one number for each element of `shape`."""
        with self._lock:
            block = Draw(copy(self._key), stretched(copy(self._counter), shape))
            write(self._counter, self._counter + math.prod(shape))
        return block


_streams: Final[dict[Place, Stream]] = {}
_common_seed: int | None = None


def stream_of(place: Place) -> Stream:
    """Return the stream that operations at `place` draw from."""
    return _streams.get(place) or _streams.setdefault(place, Stream(place, _common_seed))


def is_stream_state(x: Tensor) -> bool:
    """Return whether `x` is the key or the counter of a device's stream."""
    words = (word for stream in list(_streams.values()) for word in (stream._key, stream._counter))
    return any(alias_of(word).storage is alias_of(x).storage for word in words)


def seed_streams(seed: int) -> None:
    """Seed every device, those that are first used later included."""
    global _common_seed
    _common_seed = seed
    for stream in list(_streams.values()):
        stream.seed(seed)


def _forget_cards() -> None:
    """A forked process cannot reach the cards of its parent."""
    for place in [place for place in _streams if place.is_gpu_place()]:
        del _streams[place]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_cards)


def random_bits(key: Tensor, start: Tensor) -> Tensor:
    """Return 64 random bits for each element of a `Draw`."""
    offsets = POSITIONS(length=start._type.size, place=start.place)
    return _PHILOX(key, start + reshaped(offsets, shape_of(start)))


def _fraction(bits: Tensor, shift: int, width: int, dtype: DType) -> Tensor:
    field = _FIELD(bits, shift, (1 << width) - 1)
    # Most CPUs convert int32 to float in vectors, but not int64.
    return as_type(as_type(field, dtypes.int32) if width < 32 else field, dtype) * 2.0**-width


_PRECISION: Final = {dtypes.float64: 53, dtypes.float32: 24, dtypes.float16: 11, dtypes.bfloat16: 8}


def _precision(dtype: DType) -> int:
    if dtype not in _PRECISION:
        raise TypeError(f"the dtype must be a float of 16 bits or more, not {dtype.label}")
    return _PRECISION[dtype]


@fused
def unit_uniform(key: Tensor, start: Tensor, *, dtype: DType) -> Tensor:
    """Return a `Draw` as numbers in [0, 1)."""
    return as_type(_fraction(random_bits(key, start), 0, _precision(dtype), working(dtype)), dtype)


@fused
def unit_normal(key: Tensor, start: Tensor, *, dtype: DType) -> Tensor:
    """Return a `Draw` as standard normal numbers, by the Box-Muller transform."""
    bits, wide = random_bits(key, start), working(dtype)
    angle_bits = 24
    radius_bits = 40 if _precision(dtype) > 24 else 31
    above_zero = _fraction(bits, angle_bits, radius_bits, wide) + 2.0 ** -(radius_bits + 1)
    angle = _fraction(bits, 0, angle_bits, wide) * math.tau
    return as_type(SQRT(-2 * LOG(above_zero)) * COS(angle), dtype)
