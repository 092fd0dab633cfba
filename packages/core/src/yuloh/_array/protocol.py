"""What a tensor holds, and the description of it that rules and caches see."""

from __future__ import annotations

import math
import weakref
from typing import Any, Final, Literal, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from yuloh._array.dtypes import DType
from yuloh._array.places import CPU, Place
from yuloh._array.shapes import Shape, Strides, packed_strides

HostArray: TypeAlias = NDArray[Any]  # the element type is known only at run time
# "dense" arrays belong to the backend of their place. "symbolic" ones are values of a graph.
# "custom" ones, such as sparse or sharded arrays, decide for themselves what an operation does.
ArrayKind: TypeAlias = Literal["dense", "symbolic", "custom"]


class Array(Protocol):
    """The least that a tensor's contents offer. NumPy and CuPy arrays fit as they are."""

    @property
    def shape(self) -> Shape:
        """The length of each axis."""


class Spec(NamedTuple):
    """The shape and dtype of a result, as an operation's rule states them."""

    shape: Shape
    dtype: DType


class ArrayType:
    """All about an array but its values. Made by `array_type`, and compared by identity.

    A `weak` array is a Python number: it has no width and no place of its own.
    """

    __slots__ = (
        "__weakref__",
        "dtype",
        "kind",
        "ndim",
        "place",
        "shape",
        "size",
        "strides",
        "weak",
    )

    def __init__(
        self, shape: Shape, dtype: DType, place: Place, strides: Strides, kind: ArrayKind,
        weak: bool,
    ) -> None:  # fmt: skip
        self.shape: Final[Shape] = shape
        self.dtype: Final[DType] = dtype
        self.place: Final[Place] = place
        self.strides: Final[Strides] = strides
        self.kind: Final[ArrayKind] = kind
        self.weak: Final[bool] = weak
        self.ndim: Final[int] = len(shape)
        self.size: Final[int] = math.prod(shape)

    @property
    def spec(self) -> Spec:
        """The shape and the dtype."""
        return Spec(self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype.label}{list(self.shape)}"


_TYPES_KEPT: Final = 1 << 11
_types: Final[dict[object, ArrayType]] = {}  # recent ones, for speed
_living: Final[weakref.WeakValueDictionary[object, ArrayType]] = weakref.WeakValueDictionary()


def array_type(
    shape: Shape,
    dtype: DType,
    place: Place = CPU,
    strides: Strides | None = None,
    kind: ArrayKind = "dense",
    weak: bool = False,
) -> ArrayType:
    """Return the one object for this description. Strides default to row-major order."""
    if strides is None or 0 in shape:
        strides = packed_strides(shape)
    elif 1 in shape:
        strides = tuple(0 if n == 1 else s for n, s in zip(shape, strides, strict=True))
    key = (shape, dtype, place, strides, kind, weak)
    found = _types.get(key)
    if found is None:
        if len(_types) >= _TYPES_KEPT:
            _types.clear()
        found = _types[key] = _living.setdefault(key, ArrayType(*key))
    return found
