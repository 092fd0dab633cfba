"""The operators of quantized models. They compute in floats, on values that are whole numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._formats.programs.operators.table import defines
from yuloh._ops import levels

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _aligned(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    return levels.aligned(scale, x, max(axis, 0))


@defines()
def _quantize_linear(
    x: Tensor, scale: Tensor, _zero_point: Tensor | None = None, _accum: Tensor | None = None,
    _state: Tensor | None = None, *, quant_axis: int = 0, bit_length: int = 8, round_type: int = 0,
    only_observer: bool = False,
) -> Tensor:  # fmt: skip
    if only_observer:
        return x
    scale = _aligned(scale, x, quant_axis)
    return levels.quantize_linear(x, scale, bits=bit_length, away=bool(round_type))


@defines()
def _dequantize_linear(
    x: Tensor, scale: Tensor, _zero_point: Tensor | None = None, _accum: Tensor | None = None,
    _state: Tensor | None = None, *, quant_axis: int = 0, bit_length: int = 8,
    only_observer: bool = False,
) -> Tensor:  # fmt: skip
    x = as_type(x, scale.dtype if scale.dtype.inexact else dtypes.float32)
    if only_observer:
        return x
    return levels.dequantize_linear(x, _aligned(scale, x, quant_axis), bits=bit_length)


def _rounded(
    x: Tensor, scale: Tensor, bit_length: int, round_type: int, axis: int = 0
) -> tuple[Tensor, Tensor]:
    y = levels.fake_quantize(x, _aligned(scale, x, axis), bits=bit_length, away=bool(round_type))
    return y, scale


@defines()
def _fake_quantize_dequantize_abs_max(
    x: Tensor, *, bit_length: int = 8, round_type: int = 1
) -> tuple[Tensor, Tensor]:
    return _rounded(x, as_type(levels.abs_max(x), x.dtype), bit_length, round_type)


@defines()
def _fake_channel_wise_quantize_dequantize_abs_max(
    x: Tensor, *, bit_length: int = 8, round_type: int = 1, quant_axis: int = 0
) -> tuple[Tensor, Tensor]:
    scale = as_type(levels.abs_max(x, quant_axis), x.dtype)
    return _rounded(x, scale, bit_length, round_type, quant_axis)


@defines()
def _fake_quantize_dequantize_moving_average_abs_max(
    x: Tensor, scale: Tensor, _accum: Tensor | None = None, _state: Tensor | None = None, *,
    bit_length: int = 8, round_type: int = 1,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    return _rounded(x, scale, bit_length, round_type)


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
