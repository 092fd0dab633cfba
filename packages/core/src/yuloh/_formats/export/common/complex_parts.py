"""Operations on complex tensors as operations on their real and imaginary parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.protocol import Spec
from yuloh._engine.basics import as_type, filled
from yuloh._engine.modes import Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped, stretched
from yuloh._formats.export.rules import Rule, Rules, lowering, wanted
from yuloh._ops.arithmetic import EXP, LOG, SQRT
from yuloh._ops.comparison import WHERE
from yuloh._ops.complex_parts import COMPLEX, IMAG, REAL
from yuloh._ops.floats import COPYSIGN
from yuloh._ops.matmul import MATMUL
from yuloh._ops.slicing import CONCAT, sliced
from yuloh._ops.trigonometry import ASINH, ATAN2, COS, COSH, HYPOT, SIN, SINH

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def parts(x: Tensor) -> Tensors:
    """Return the real and the imaginary part of `x`, which may be real."""
    return (REAL(x), IMAG(x)) if x.dtype.kind == "complex" else (x, filled(x, 0))


def pairs_spec(spec: Spec) -> Spec:
    """Return what `as_pairs` makes of a complex tensor."""
    return Spec((*spec.shape, 2), dtypes.real_part(spec.dtype))


@rule("as_real")
def as_pairs(x: Tensor) -> Tensor:
    """Return a complex `x` with its two parts along a new last axis, and a real one as it is."""
    if x.dtype.kind != "complex":
        return x
    return CONCAT(*(reshaped(part, (*shape_of(x), 1)) for part in parts(x)), axis=x.ndim)


@rule("as_complex")
def from_pairs(x: Tensor) -> Tensor:
    """Undo `as_pairs`."""
    halves = (sliced(x, x.ndim - 1, side, 1) for side in range(2))
    return COMPLEX(*(reshaped(half, shape_of(x)[:-1]) for half in halves))


@rule("reshape", "transpose", "slice", "broadcast", "concat", "gather", "scatter", "scatter_add")
@rule("sum", "cumsum", "round_to")
def each_part(*args: Tensor, **attrs: object) -> Tensor:
    """Export an operation that treats both parts alike, and never mixes them."""
    op = lowering().calls[-1].op
    halves = [parts(x) if x.dtype.kind == "complex" else (x, x) for x in args]
    return COMPLEX(*(op.apply(half, attrs)[0] for half in zip(*halves, strict=True)))


@rule("cast")
def converted(x: Tensor, dtype: DType) -> Tensor:
    """Export a conversion from or to a complex dtype."""
    if dtype.kind == "complex":
        return COMPLEX(*(as_type(part, dtypes.real_part(dtype)) for part in parts(x)))
    return (REAL(x) != 0) | (IMAG(x) != 0) if dtype is dtypes.bool else REAL(x)


@rule("matmul")
def _matmul(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = parts(x), parts(y)
    return COMPLEX(MATMUL(a, c) - MATMUL(b, d), MATMUL(a, d) + MATMUL(b, c))


def _on_parts(*names: str, formula: Rule) -> None:
    """Add a formula of the operands' parts, which returns a real tensor or the two parts."""

    def export(*args: Tensor) -> Tensor:
        widths = [x.dtype for x in args if x.dtype.inexact and not x._type.weak]
        spec = wanted()[0]
        wide = max(map(dtypes.complex_for, [*widths, dtypes.complex64]), key=lambda d: d.itemsize)
        real = dtypes.real_part(spec.dtype if spec.dtype.inexact else wide)
        found = formula(*(as_type(part, real) for x in args for part in parts(x)))
        if not isinstance(found, tuple):
            return found  # type: ignore[return-value]  # a tensor
        return COMPLEX(*(stretched(part, spec.shape) for part in found))

    rule(*names)(export)


def _divided(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensors:
    size = HYPOT(c, d)
    c, d = c / size, d / size
    return (a * c + b * d) / size, (b * c - a * d) / size


def _root(a: Tensor, b: Tensor) -> Tensors:
    large = SQRT((HYPOT(a, b) + abs(a)) / 2)
    small = abs(b) / WHERE(large == 0, 1, 2 * large)
    return WHERE(a < 0, small, large), COPYSIGN(WHERE(a < 0, large, small), b)


def _direction(a: Tensor, b: Tensor) -> Tensors:
    size = WHERE(HYPOT(a, b) == 0, 1, HYPOT(a, b))
    return a / size, b / size


def _area_cosine(a: Tensor, b: Tensor) -> Tensors:
    (c, d), (e, f) = _root(a - 1, b), _root(a + 1, b)  # Kahan's form, in which nothing cancels
    return ASINH(c * e + d * f), 2 * ATAN2(d, e)


_on_parts("add", formula=lambda a, b, c, d: (a + c, b + d))
_on_parts("subtract", formula=lambda a, b, c, d: (a - c, b - d))
_on_parts("multiply", formula=lambda a, b, c, d: (a * c - b * d, a * d + b * c))
_on_parts("divide", formula=_divided)
_on_parts("neg", formula=lambda a, b: (-a, -b))
_on_parts("conj", formula=lambda a, b: (a, -b))
_on_parts("abs", formula=HYPOT)
_on_parts("complex_sign", formula=_direction)
_on_parts("sqrt", formula=_root)
_on_parts("exp", formula=lambda a, b: (EXP(a) * COS(b), EXP(a) * SIN(b)))
_on_parts("log", formula=lambda a, b: (LOG(HYPOT(a, b)), ATAN2(b, a)))
_on_parts("sin", formula=lambda a, b: (SIN(a) * COSH(b), COS(a) * SINH(b)))
_on_parts("cos", formula=lambda a, b: (COS(a) * COSH(b), -SIN(a) * SINH(b)))
_on_parts("sinh", formula=lambda a, b: (SINH(a) * COS(b), COSH(a) * SIN(b)))
_on_parts("cosh", formula=lambda a, b: (COSH(a) * COS(b), SINH(a) * SIN(b)))
_on_parts("acosh", formula=_area_cosine)
_on_parts("equal", formula=lambda a, b, c, d: (a == c) & (b == d))
_on_parts("not_equal", formula=lambda a, b, c, d: (a != c) | (b != d))
_on_parts("where", formula=lambda k, _, a, b, c, d: (WHERE(k != 0, a, c), WHERE(k != 0, b, d)))
