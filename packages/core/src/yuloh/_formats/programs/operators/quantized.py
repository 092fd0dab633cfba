"""The operators of quantized models. They compute in floats, on values that are whole numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._engine.views import detached
from yuloh._formats.programs.operators.table import defines
from yuloh._ops import arithmetic, bounds, reduction, rounding, selection, shaping

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _top(bit_length: int) -> int:
    if not 2 <= bit_length <= 32:
        raise ValueError(f"bit_length must be from 2 to 32, not {bit_length}")
    return (1 << bit_length - 1) - 1


def _aligned(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    shape = () if scale._type.size == 1 else (-1, *(1,) * (x.ndim - 1 - max(axis, 0)))
    return shaping.reshape(scale, shape)


def _levels(x: Tensor, scale: Tensor, low: int, high: int, round_type: int) -> Tensor:
    """Round to even for type 0, and away from zero for type 1. Gradients pass straight through."""
    y = x * (high / selection.where(scale <= 1e-30, scale + 1e-6, scale))
    y = bounds.clip(y, -high if round_type else low, high)
    away = arithmetic.sign(y) * rounding.floor(abs(y) + 0.5)
    return detached(away if round_type else rounding.round(y)) + (y - detached(y))


@defines()
def _quantize_linear(
    x: Tensor, scale: Tensor, _zero_point: Tensor | None = None, _accum: Tensor | None = None,
    _state: Tensor | None = None, *, quant_axis: int = 0, bit_length: int = 8, round_type: int = 0,
    only_observer: bool = False,
) -> Tensor:  # fmt: skip
    if only_observer:
        return x
    top = _top(bit_length)
    return _levels(x, _aligned(scale, x, quant_axis), -top - 1, top, round_type)


@defines()
def _dequantize_linear(
    x: Tensor, scale: Tensor, _zero_point: Tensor | None = None, _accum: Tensor | None = None,
    _state: Tensor | None = None, *, quant_axis: int = 0, bit_length: int = 8,
    only_observer: bool = False,
) -> Tensor:  # fmt: skip
    x = as_type(x, scale.dtype if scale.dtype.inexact else dtypes.float32)
    return x if only_observer else x * (_aligned(scale, x, quant_axis) / _top(bit_length))


def _rounded(x: Tensor, scale: Tensor, bit_length: int, round_type: int) -> Tensor:
    top = _top(bit_length)
    return _levels(x, scale, -top - 1, top, round_type) * (scale / top)


@defines()
def _fake_quantize_dequantize_abs_max(
    x: Tensor, *, bit_length: int = 8, round_type: int = 1
) -> tuple[Tensor, Tensor]:
    scale = reduction.max(abs(detached(x)))
    return _rounded(x, scale, bit_length, round_type), shaping.flatten(scale)


@defines()
def _fake_channel_wise_quantize_dequantize_abs_max(
    x: Tensor, *, bit_length: int = 8, round_type: int = 1, quant_axis: int = 0
) -> tuple[Tensor, Tensor]:
    others = [axis for axis in range(x.ndim) if axis != quant_axis]
    scale = reduction.max(abs(detached(x)), others, True) if others else abs(detached(x))
    return _rounded(x, scale, bit_length, round_type), shaping.flatten(scale)


@defines()
def _fake_quantize_dequantize_moving_average_abs_max(
    x: Tensor, scale: Tensor, _accum: Tensor | None = None, _state: Tensor | None = None, *,
    bit_length: int = 8, round_type: int = 1,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    return _rounded(x, _aligned(scale, x, 0), bit_length, round_type), scale


@defines("fake_quantize_moving_average_abs_max", "fake_quantize_range_abs_max")
def _fake_quantize(
    x: Tensor, scale: Tensor, _accum: Tensor | None = None, _state: Tensor | None = None, *,
    bit_length: int = 8, round_type: int = 1,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    return _quantize_linear(x, scale, bit_length=bit_length, round_type=round_type), scale


@defines("fake_dequantize_max_abs", "dequantize_abs_max")
def _dequantize_abs_max(x: Tensor, scale: Tensor, *, max_range: float) -> Tensor:
    return as_type(x, scale.dtype) * (_aligned(scale, x, 0) / max_range)


@defines()
def _moving_average_abs_max_scale(
    x: Tensor, _accum: Tensor | None = None, _state: Tensor | None = None
) -> Tensor:
    return x
