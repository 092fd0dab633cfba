"""Helpers for the shapes and dtypes of parameters and values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import HostArray, shape_of

Shape: TypeAlias = tuple[int, ...]
Numbers: TypeAlias = "complex | np.generic | HostArray | Sequence[Numbers]"
TensorLike: TypeAlias = "Tensor | Numbers"


def as_shape(shape: Sequence[int]) -> Shape:
    """Return `shape` as a tuple, and refuse what is not a shape."""
    if not isinstance(shape, Sequence | np.ndarray | Tensor):
        raise TypeError(f"a shape must be a sequence of integers, not {type(shape).__name__}")
    lengths = tuple(n if extend.is_open(n) else operator.index(n) for n in shape)
    if any(not extend.is_open(n) and n < 0 for n in lengths):
        raise ValueError(f"the shape {list(lengths)} has a negative length")
    return lengths


def broadcast(*shapes: Sequence[int]) -> Shape:
    """Return the shape that `shapes` broadcast to."""
    return tuple(
        shapes[0] if len(set(map(tuple, shapes))) == 1 else yuloh.broadcast_shapes(*shapes)
    )


def differ(a: Sequence[int], b: Sequence[int]) -> bool:
    """Return whether two shapes are known to differ."""
    return len(a) != len(b) or any(map(extend.differ, a, b))


def split(shape: Sequence[int], rank: int) -> tuple[Shape, Shape]:
    """Return `shape` without its last `rank` lengths, and those."""
    if len(shape) < rank:
        raise ValueError(f"the shape {list(shape)} must have a rank of at least {rank}")
    return tuple(shape[: len(shape) - rank]), tuple(shape[len(shape) - rank :])


def expanded(x: Tensor, shape: Shape) -> Tensor:
    """Return `x` broadcast to `shape`."""
    return x if shape_of(x) == shape else yuloh.broadcast_to(x, shape)


def over_last(reduce: Callable[[Tensor, list[int]], Tensor], x: Tensor, rank: int) -> Tensor:
    """Reduce the last `rank` axes of `x`, of which there may be none."""
    return reduce(x, list(range(-rank, 0))) if rank else x


def with_axes(x: Tensor, rank: int) -> Tensor:
    """Return `x` with `rank` more axes, of length 1, at its end."""
    return yuloh.reshape(x, (*shape_of(x), *[1] * rank)) if rank else x


def as_dtype(x: Tensor, dtype: yuloh.dtype) -> Tensor:
    """Return `x` in the float `dtype`, or as it is if it is complex."""
    return x if x.dtype == dtype or yuloh.is_complex(x) else yuloh.cast(x, dtype)


def widest(*dtypes: yuloh.dtype) -> yuloh.dtype:
    """Return the real dtype that holds the floats among `dtypes`, or else the default one."""
    parts = {yuloh.complex64: yuloh.float32, yuloh.complex128: yuloh.float64}
    floats = {parts.get(dtype, dtype) for dtype in dtypes if dtype.inexact}
    if len(floats) > 1:
        return yuloh.float64 if yuloh.float64 in floats else yuloh.float32
    return floats.pop() if floats else getattr(yuloh, yuloh.get_default_dtype())


def working(dtype: yuloh.dtype) -> yuloh.dtype:
    """Return the dtype that numbers of `dtype` are computed in."""
    return widest(dtype, yuloh.float32)


def as_floats(*values: TensorLike) -> list[Tensor]:
    """Return tensors of one float dtype. Python numbers follow the tensors and arrays."""
    place = next((x.place for x in values if isinstance(x, Tensor)), None)
    given = [yuloh.to_tensor(x, place=place) if isinstance(x, np.ndarray) else x for x in values]
    dtype = widest(*(x.dtype for x in given if isinstance(x, Tensor)))

    def converted(x: TensorLike) -> Tensor:
        if isinstance(x, Tensor):
            return as_dtype(x, dtype)
        array = np.asarray(x)
        if array.dtype.kind not in "biufc":
            raise TypeError(f"expected a Tensor or numbers, not {x!r}")
        pair = yuloh.complex128 if dtype == yuloh.float64 else yuloh.complex64
        return yuloh.to_tensor(array, pair if array.dtype.kind == "c" else dtype, place)

    return [converted(x) for x in given]


def off_ends(x: Tensor, dtype: yuloh.dtype, low: int, high: int | None = None) -> Tensor:
    """Keep `x` from rounding in `dtype` to an end at 0 or +-1, where densities may be infinite."""
    limits = yuloh.finfo(dtype)
    below_one = 1 - limits.eps / 2
    return yuloh.clip(x, -below_one if low else limits.tiny, below_one if high else None)


def is_whole(x: Tensor) -> Tensor:
    """Return where `x` has no fraction."""
    return yuloh.floor(x) == x
