"""Functions that ONNX has, but that ONNX Runtime runs only in float32, as float64 formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._formats.export.onnx import tensors
from yuloh._formats.export.rules import Rules, full
from yuloh._ops.arithmetic import ABS, EXP, LOG, SIGN, SQRT
from yuloh._ops.comparison import WHERE
from yuloh._ops.exponentials import EXPM1, LOG1P
from yuloh._ops.gamma import gammainc
from yuloh._ops.trigonometry import ATAN, ATAN2, COS, SIN

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

formula: Final = Rules(tensors.formula)
_FAR: Final = 1e9  # one more or less than the square of this is lost in rounding


def _atan(x: Tensor) -> Tensor:
    x = WHERE(ABS(x) > _FAR**2, SIGN(x) * _FAR**2, x)
    angle = as_type(ATAN(as_type(x, dtypes.float32)), x.dtype)
    # What is missing is so small that it equals its own tangent.
    return angle + (x * COS(angle) - SIN(angle)) / (COS(angle) + x * SIN(angle))


def _asinh(x: Tensor) -> Tensor:
    near = LOG1P(ABS(x) + x * x / (1 + SQRT(1 + x * x)))
    return SIGN(x) * WHERE(ABS(x) < _FAR, near, LOG(ABS(x)) + math.log(2))


def _acosh(x: Tensor) -> Tensor:
    return WHERE(x < _FAR, LOG1P(x - 1 + SQRT(x - 1) * SQRT(x + 1)), LOG(x) + math.log(2))


def _chord(x: Tensor) -> Tensor:
    """Return `2 * sinh(x / 2)`. Halving `x` keeps a power from overflowing before the result."""
    return EXPM1(x / 2) - EXPM1(-x / 2)


def _erf(x: Tensor) -> Tensor:
    far = SIGN(x) * gammainc(full(0.5, x.dtype), x * x)
    return WHERE(ABS(x) < 1 / _FAR, x * (2 / math.sqrt(math.pi)), far)


def _in_double(name: str, double: Callable[[Tensor], Tensor]) -> None:
    formula[name] = lambda x: double(x) if x.dtype is dtypes.float64 else tensors.formula[name](x)


_in_double("tan", lambda x: SIN(x) / COS(x))
_in_double("asin", lambda x: ATAN2(x, SQRT((1 - x) * (1 + x))))
_in_double("acos", lambda x: ATAN2(SQRT((1 - x) * (1 + x)), x))
_in_double("atan", _atan)
_in_double("sinh", lambda x: _chord(x) * ((EXP(x / 2) + EXP(-x / 2)) / 2))
_in_double("cosh", lambda x: 1 + _chord(x) * (_chord(x) / 2))
_in_double("asinh", _asinh)
_in_double("acosh", _acosh)
_in_double("atanh", lambda x: (LOG1P(x) - LOG1P(-x)) / 2)
_in_double("erf", _erf)
