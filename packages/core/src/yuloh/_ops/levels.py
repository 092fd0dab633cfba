"""Symmetric quantization, computed in floats.

A scale is the magnitude that the top level stands for, and broadcasts to the tensor. Gradients
pass straight through rounding and clipping.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.dims import differ
from yuloh._engine.basics import FILL, as_type
from yuloh._engine.composite import fused
from yuloh._engine.elementwise import Elementwise, operand
from yuloh._engine.promotion import promote
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import detached, reshaped
from yuloh._ops.comparison import WHERE
from yuloh._ops.reduction import MAX, widened

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_TO_EVEN: Final = Elementwise(
    "level_to_even",
    dtype=promote,
    scalar=lambda m, x, top: m.rint(m.minimum(m.maximum(x, -top - 1), top)),
    grads=[lambda g, *_: g, None],
    saves="types",
)
_AWAY: Final = Elementwise(
    "level_away",
    dtype=promote,
    scalar=lambda m, x, top: m.sign(x) * m.floor(m.minimum(m.abs(x), top) + 0.5),
    grads=[lambda g, *_: g, None],
    saves="types",
)


def top_level(bits: object, name: str = "bit_length") -> int:
    """Return the largest signed integer of `bits` bits."""
    if not isinstance(bits, int) or not 2 <= bits <= 32:
        raise ValueError(f"{name} must be a whole number from 2 to 32, not {bits!r}")
    return (1 << bits - 1) - 1


def _axis_of(x: Tensor, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"quant_axis is {axis}, but the tensor has shape {list(shape_of(x))}")
    return axis % x.ndim


def aligned(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    """Return one scale, or one for each place along `axis`, so that it broadcasts to `x`."""
    count = scale._type.size
    if count == 1:
        return reshaped(scale, ())
    axis = _axis_of(x, axis)
    if differ(count, shape_of(x)[axis]):
        raise ValueError(f"{count} scales do not fit axis {axis} of the shape {list(shape_of(x))}")
    return reshaped(scale, (count, *(1,) * (x.ndim - 1 - axis)))


def grouped(x: Tensor, size: int) -> Tensor:
    """Return a matrix as `[groups, size, columns]`."""
    shape = shape_of(x)
    if len(shape) != 2 or size < 1 or shape[0] % size:
        raise ValueError(f"group_size {size} must divide the rows of a matrix, not {list(shape)}")
    return reshaped(x, (shape[0] // size, size, shape[1]))


def abs_max(x: Tensor, axis: int | None = None) -> Tensor:
    """Return a vector of the largest magnitude in `x`, or of that at each place along `axis`."""
    kept = None if axis is None else _axis_of(x, axis)
    shape = (1 if kept is None else shape_of(x)[kept],)
    x = widened(detached(x))
    if x._type.size == 0:
        return FILL(operand(0), shape=shape, dtype=x.dtype, place=x._type.place)
    others = tuple(other for other in range(x.ndim) if other != kept)
    return reshaped(MAX(abs(x), axes=others) if others else abs(x), shape)


def usable(scale: Tensor) -> Tensor:
    """Return `scale`, raised from zero so that one can divide by it."""
    return WHERE(scale <= 1e-30, scale + 1e-6, scale)


@fused
def quantize_linear(x: Tensor, scale: Tensor, *, bits: int, away: bool = False) -> Tensor:
    """Return the levels of `x`. Ties go to even, or `away` from zero with the lowest unused."""
    top, wide = top_level(bits), widened(x)
    level = _AWAY if away else _TO_EVEN
    return as_type(level(wide * (top / usable(as_type(scale, wide.dtype))), top), x.dtype)


@fused
def dequantize_linear(x: Tensor, scale: Tensor, *, bits: int) -> Tensor:
    """Return the values that the levels in `x` stand for."""
    if not x.dtype.inexact:
        x = as_type(x, scale.dtype if scale.dtype.inexact else dtypes.float32)
    wide = widened(x)
    return as_type(wide * (as_type(scale, wide.dtype) / top_level(bits)), x.dtype)


@fused
def fake_quantize(x: Tensor, scale: Tensor, *, bits: int, away: bool = True) -> Tensor:
    """Return `x` rounded to the values that its levels stand for."""
    # With a scale of zero, weights that start at zero would never get a gradient.
    scale = usable(widened(detached(scale)))
    levels = quantize_linear(widened(x), scale, bits=bits, away=away)
    return as_type(dequantize_linear(levels, scale, bits=bits), x.dtype)
