"""The int32 inputs and int8 outputs that fused operations exchange with quantized products."""

from __future__ import annotations

import math
from typing import Final, Literal, NamedTuple, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, check_choice, differ, reshaped, shape_of, widened

ComputeDType: TypeAlias = Literal["default", "bf16", "fp16", "fp32"]
_COMPUTED: Final = {"bf16": yuloh.bfloat16, "fp16": yuloh.float16, "fp32": yuloh.float32}


class Rounding(NamedTuple):
    """Ties go to even if `kind` is 0, and away from zero if it is 1."""

    kind: int
    high: float
    low: float

    def whole(self, x: Tensor) -> Tensor:
        """Return the nearest whole numbers within the bounds."""
        check_choice("quant_round_type", self.kind, (0, 1))
        if not -128 <= self.low < self.high <= 127:
            raise ValueError(
                "quant_min_bound and quant_max_bound must be a range within [-128, 127], or "
                f"-448 and 448 for a float8 result, not {self.low} and {self.high}"
            )
        x = yuloh.clip(x, self.low, self.high)
        if self.kind == 0:
            return yuloh.round(x)
        return yuloh.trunc(x) + yuloh.trunc(2 * (x - yuloh.trunc(x)))


def emitted(x: Tensor, dtype: yuloh.dtype, scale: float, rounding: Rounding) -> Tensor:
    """Return `x` as `dtype` or, for a positive `scale`, `x * scale * high` as int8 or float8."""
    if scale <= 0:
        return as_type(x, dtype)
    x = widened(x) * (scale * rounding.high)
    if (rounding.low, rounding.high) == (-448, 448):
        return as_type(yuloh.clip(x, -448, 448), yuloh.float8_e4m3fn)
    return as_type(rounding.whole(x), yuloh.int8)


def float_dtype(x: Tensor, scales: Tensor | None, compute_dtype: ComputeDType) -> yuloh.dtype:
    """Return the dtype that `x` stands for. An int32 `x` needs `scales`, and no other has them."""
    check_choice("compute_dtype", compute_dtype, ("default", *_COMPUTED))
    if x.dtype is yuloh.int32 and scales is not None and compute_dtype != "default":
        return _COMPUTED[compute_dtype]
    if x.dtype.kind != "float" or scales is not None:
        raise TypeError(
            f"the input is {x.dtype.label}: give either floats without scales, or int32 with its "
            "scales and a compute_dtype"
        )
    if _COMPUTED.get(compute_dtype, x.dtype) is not x.dtype:
        raise ValueError(f"compute_dtype is {compute_dtype!r}, but the input is {x.dtype.label}")
    return x.dtype


def _along_last(what: str, values: Tensor, x: Tensor) -> Tensor:
    if differ(math.prod(shape_of(values)), features := shape_of(x)[-1]):
        raise ValueError(f"{what} must have {features} values, not shape {list(shape_of(values))}")
    return as_type(reshaped(values, shape_of(x)[-1:]), x.dtype)


def received(x: Tensor, scales: Tensor | None, bias: Tensor | None) -> Tensor:
    """Return `x * scales + bias` in at least float32. Both run along the last axis."""
    x = widened(x) if scales is None else as_type(x, yuloh.float32)
    x = x if scales is None else x * _along_last("the scales", scales, x)
    return x if bias is None else x + _along_last("the bias", bias, x)


def smoothed(x: Tensor, shift: Tensor | None, smooth: Tensor | None) -> Tensor:
    """Return `(x + shift) * smooth` in at least float32."""
    x = widened(x)
    x = x if shift is None else x + _along_last("shift", shift, x)
    return x if smooth is None else x * _along_last("smooth", smooth, x)
