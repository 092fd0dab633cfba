"""Elementwise operations: their own formulas, and the functions that a target may lack."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, cast

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.protocol import Spec
from yuloh._engine.basics import CAST, as_type, filled
from yuloh._engine.elementwise import Elementwise, Math, operand
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import stretched
from yuloh._formats.export.common import special
from yuloh._formats.export.rules import (
    PASS,
    Results,
    Rule,
    Rules,
    carried,
    full,
    lowering,
    repeat,
    single,
    wanted,
)
from yuloh._ops import trigonometry as trig
from yuloh._ops.arithmetic import ABS, CONJ, EXP, LOG, MAXIMUM, MINIMUM, POW, SIGN, SQRT
from yuloh._ops.bessel import SCALED_BESSEL
from yuloh._ops.comparison import WHERE
from yuloh._ops.complex_parts import IMAG, REAL
from yuloh._ops.exponentials import EXPM1, LOG1P, LOG2, LOG10
from yuloh._ops.floats import COPYSIGN
from yuloh._ops.gamma import LGAMMA, POLYGAMMA
from yuloh._ops.predicates import ISFINITE, ISINF, ISNAN, SIGNBIT
from yuloh._ops.reduction import ANY
from yuloh._ops.rounding import CEIL, FLOOR, RINT, TRUNC, gcd
from yuloh._ops.special import ERF, ERFINV, SIGMOID

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

FORMULAS: Final = Rules(special.formula)


def _real(x: Tensor) -> Tensor:
    return REAL(x) if x.dtype.kind == "complex" else x


def _imag(x: Tensor) -> Tensor:
    return IMAG(x) if x.dtype.kind == "complex" else filled(x, 0)


# What `m` offers a formula, under NumPy's and SciPy's names.
_FUNCTIONS: Final[dict[str, Callable[..., Tensor]]] = {
    "where": WHERE, "maximum": MAXIMUM, "minimum": MINIMUM, "abs": ABS, "sign": SIGN,
    "floor": FLOOR, "ceil": CEIL, "trunc": TRUNC, "rint": RINT, "sqrt": SQRT, "exp": EXP,
    "expm1": EXPM1, "log": LOG, "log1p": LOG1P, "log2": LOG2, "log10": LOG10, "power": POW,
    "sin": trig.SIN, "cos": trig.COS, "tan": trig.TAN, "sinh": trig.SINH, "cosh": trig.COSH,
    "tanh": trig.TANH, "arcsin": trig.ASIN, "arccos": trig.ACOS, "arctan": trig.ATAN,
    "arcsinh": trig.ASINH, "arccosh": trig.ACOSH, "arctanh": trig.ATANH, "arctan2": trig.ATAN2,
    "hypot": trig.HYPOT, "erf": ERF, "erfinv": ERFINV, "expit": SIGMOID, "gammaln": LGAMMA,
    "isnan": ISNAN, "isinf": ISINF, "isfinite": ISFINITE, "signbit": SIGNBIT, "copysign": COPYSIGN,
    "real": _real, "imag": _imag, "conj": CONJ, "multiply": operator.mul,
    "floor_divide": operator.floordiv, "remainder": operator.mod,
    "square": lambda x: x * x,
    "exp2": lambda x: POW(2.0, x),
    "erfc": lambda x: 1 - ERF(x),
    "isreal": lambda x: _imag(x) == 0,
    "clip": lambda x, low, high: MINIMUM(MAXIMUM(x, low), high),
    "digamma": functools.partial(POLYGAMMA, n=0),
    "i0e": functools.partial(SCALED_BESSEL, order=0),
    "i1e": functools.partial(SCALED_BESSEL, order=1),
    "zeta": special.zeta,
}  # fmt: skip


class _Math:
    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        return _FUNCTIONS[name]


def elementwise(op: Elementwise, rules: Sequence[Rule]) -> Rule:
    """Return the rule that converts the operands of `op`, and tries `rules` and its formula."""

    def export(*args: Tensor, **attrs: object) -> Tensor:
        operands = list(args)
        if op is not CAST:
            ways = op.conversions([x._type for x in args], attrs)
            operands = [
                functools.reduce(as_type, way, x) for x, way in zip(args, ways, strict=True)
            ]
            operands = [x if x.dtype is dtypes.bool else carried(x) for x in operands]
        for rule in rules:
            if (result := rule(*operands, **attrs)) is not NotImplemented:
                return cast("Tensor", result)
        try:
            found = op.scalar(cast(Math, _Math()), *operands, **attrs)
        except (AttributeError, TypeError):  # it calls NumPy itself, or a function that `m` lacks
            return PASS
        return stretched(found if is_tensor(found) else operand(found), wanted()[0].shape)

    return export


def add_operators(
    formulas: Rules, operators: Mapping[str, str], kinds: str, result: DType | None = None,
    since: int = 0,
) -> None:  # fmt: skip
    """Give a target the `operators` that take operands of these `kinds` as they are.

    They give the operands' dtype, or `result`. Other calls, and those for a version of the target
    before `since`, go to the rule that was there.
    """

    def add(name: str, theirs: str, earlier: Rule | None) -> None:
        def export(*operands: Tensor) -> Results:
            if operands[0].dtype.kind not in kinds.split() or lowering().target.version < since:
                return earlier(*operands) if earlier else PASS
            operands = operands if kinds == "bool" else tuple(map(carried, operands))
            spec, dtype = wanted()[0], result or operands[0].dtype
            dtype = dtype if spec.dtype.kind == "complex" else dtypes.real_part(dtype)
            return single(theirs, *operands, like=Spec(spec.shape, dtype))

        formulas[name] = export

    for name, theirs in operators.items():
        add(name, theirs, formulas.get(name))


def _exact(*operands: Tensor) -> bool:
    return not operands[0].dtype.inexact


@FORMULAS("floor", "ceil", "round", "conj", "real")
def _unchanged(x: Tensor) -> Tensor:
    return x  # targets take the dtypes for which these change anything


@FORMULAS("trunc")
def _trunc(x: Tensor) -> Tensor:
    return x if _exact(x) else WHERE(x < 0, CEIL(x), FLOOR(x))


@FORMULAS("isnan")
def _isnan(x: Tensor) -> Tensor:
    return full(False, dtypes.bool, *shape_of(x)) if _exact(x) else x != x


@FORMULAS("isinf")
def _isinf(x: Tensor) -> Tensor:
    return ISNAN(x) if _exact(x) else (ABS(_real(x)) == math.inf) | (ABS(_imag(x)) == math.inf)


@FORMULAS("isfinite")
def _isfinite(x: Tensor) -> Tensor:
    return ~ISNAN(x) if _exact(x) else ~ISNAN(x - x)


@FORMULAS("signbit")
def _signbit(x: Tensor) -> Tensor:
    return x < 0 if _exact(x) else (x < 0) | (1 / x < 0)


@FORMULAS("copysign")
def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return ABS(x) * (1 - 2 * as_type(SIGNBIT(y), x.dtype))


@FORMULAS("expm1")
def _expm1(x: Tensor) -> Tensor:
    # The rounding of the power cancels against that of its logarithm.
    power = EXP(x)
    near = WHERE(power == 1, x, (power - 1) * x / LOG(power))
    return WHERE(ABS(x) < 1, near, power - 1)


@FORMULAS("log1p")
def _log1p(x: Tensor) -> Tensor:
    total = 1 + x
    near = WHERE(total == 1, x, LOG(total) * x / (total - 1))
    return WHERE(ABS(x) < 0.5, near, LOG(total))


@FORMULAS("hypot")
def _hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = MAXIMUM(ABS(x), ABS(y)), MINIMUM(ABS(x), ABS(y))
    ratio = WHERE(small < large, small / large, 1)
    return large * SQRT(1 + ratio * ratio)


@FORMULAS("atan2")
def _atan2(y: Tensor, x: Tensor) -> Tensor:
    steep = ABS(y) > ABS(x)
    ratio = WHERE(steep, ABS(x / y), WHERE(ABS(x) == ABS(y), as_type(x != 0, x.dtype), ABS(y / x)))
    angle = WHERE(steep, math.pi / 2 - trig.ATAN(ratio), trig.ATAN(ratio))
    return COPYSIGN(WHERE(SIGNBIT(x), math.pi - angle, angle), y)


@FORMULAS("gcd")
def _gcd(x: Tensor, y: Tensor) -> Tensor:
    shape = wanted()[0].shape
    return repeat(
        lambda _, b: ANY(b != 0, axes=tuple(range(len(shape)))),
        lambda a, b: [WHERE(b == 0, a, b), a % WHERE(b == 0, 1, b)],
        *(stretched(ABS(z), shape) for z in (x, y)),
    )[0]


@FORMULAS("lcm")
def _lcm(x: Tensor, y: Tensor) -> Tensor:
    return ABS(x // MAXIMUM(gcd(x, y), 1) * y)


def _power_of_two(y: Tensor, most: int) -> Tensor:
    exponent = as_type(MINIMUM(MAXIMUM(y, 0), most), dtypes.float64)
    return as_type(RINT(POW(2.0, exponent)), dtypes.int64)


@FORMULAS("left_shift")
def _left_shift(x: Tensor, y: Tensor) -> Tensor:
    shifted = as_type(x, dtypes.int64) * _power_of_two(y, 32) * _power_of_two(y - 32, 32)
    return WHERE(y < 0, 0, shifted)


@FORMULAS("right_shift")
def _right_shift(x: Tensor, y: Tensor) -> Tensor:
    y = WHERE(y < 0, 64, y)
    return as_type(x, dtypes.int64) // _power_of_two(y, 32) // _power_of_two(y - 32, 32)


@FORMULAS("ldexp")
def _ldexp(x: Tensor, y: Tensor) -> Tensor:
    third = FLOOR(MINIMUM(MAXIMUM(y, -3000), 3000) / 3)  # no one power need overflow
    return x * POW(2.0, third) * POW(2.0, third) * POW(2.0, MINIMUM(y - 2 * third, 1003))


@FORMULAS("exponent")
def _exponent(x: Tensor) -> Tensor:
    size = ABS(as_type(x, dtypes.float64))
    nearest = RINT(LOG2(size))
    return WHERE(
        (size > 0) & (size < math.inf), WHERE(size < POW(2.0, nearest), nearest, nearest + 1), 0
    )


FORMULAS.update(
    imag=_imag,
    neg=lambda x: x * -1,
    log2=lambda x: LOG(x) / math.log(2),
    log10=lambda x: LOG(x) / math.log(10),
    fmax=lambda x, y: WHERE((x > y) | ISNAN(y), x, y),
    fmin=lambda x, y: WHERE((x < y) | ISNAN(y), x, y),
    not_equal=lambda x, y: ~(x == y),
    less_equal=lambda x, y: ~(x > y) if _exact(x) else (x < y) | (x == y),
    greater_equal=lambda x, y: y <= x,
)
