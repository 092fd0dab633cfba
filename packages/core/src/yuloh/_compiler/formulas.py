"""Turn the formula of an elementwise primitive into an expression, by running it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Final, NoReturn, TypeAlias

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import FROM_NUMPY, DType, NumpyDType, working
from yuloh._array.protocol import ArrayType
from yuloh._compiler.expressions import Expr, cast, make, number
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.modes import Attrs

COMPARISONS: Final = frozenset(
    {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
)
# Every backend renders these, for floats. Any other leaves an operation to its reference kernel.
REAL_FUNCTIONS: Final = frozenset({
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "ceil", "copysign",
    "cos", "cosh", "divide", "erf", "erfc", "exp", "expm1", "floor", "hypot", "log", "log10",
    "log1p", "log2", "power", "rint", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
})  # fmt: skip
_ARITHMETIC: Final = frozenset(
    {"add", "subtract", "multiply", "negative", "maximum", "minimum", "abs"}
)
_BITWISE: Final = frozenset(
    {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"}
)
ON_BOOLEANS: Final = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}
DTYPES: Final = frozenset(
    d for d in DType if d.kind != "complex" and not d.label.startswith("float8")
)


class Unsupported(Exception):
    """A formula does something that generated kernels cannot."""


Term: TypeAlias = "Element | float"


def _together(terms: Sequence[Term]) -> list[Expr]:
    """Return `terms` in the dtype that NumPy would give them together."""
    exprs = [term.expr for term in terms if isinstance(term, Element)]
    if len(exprs) == len(terms) and exprs[0].dtype is exprs[-1].dtype and len(exprs) <= 2:
        return exprs
    if not all(isinstance(term, Element | int | float) for term in terms):
        raise Unsupported
    dtype = FROM_NUMPY[np.result_type(*(t.dtype if isinstance(t, Element) else t for t in terms))]
    return [cast(t.expr, dtype) if isinstance(t, Element) else number(t, dtype) for t in terms]


def call(name: str, *terms: Term) -> Element:
    """Return NumPy's function `name` of `terms`."""
    args = _together(terms)
    dtype = args[0].dtype
    if name in COMPARISONS:
        return Element(make(name, dtypes.bool, *args))
    if dtype.kind == "bool":
        name = ON_BOOLEANS.get(name, name)
    allowed = {
        "bool": _BITWISE - {"left_shift", "right_shift"},
        "int": _ARITHMETIC | _BITWISE,
        "float": _ARITHMETIC | REAL_FUNCTIONS,
    }
    if name not in allowed[dtype.kind]:
        raise Unsupported
    return Element(make(name, dtype, *args))


def where(condition: Element, x: Term, y: Term) -> Element:
    """Return `x` if `condition` holds, or else `y`."""
    first, second = _together((x, y))
    return Element(make("where", first.dtype, cast(condition.expr, dtypes.bool), first, second))


def _operator(name: str, *, swapped: bool = False) -> Callable[[Element, Term], Element]:
    return (lambda x, y: call(name, y, x)) if swapped else (lambda x, y: call(name, x, y))


class Element:
    """An expression with the operators of a NumPy array."""

    __array_ufunc__ = None

    def __init__(self, expr: Expr) -> None:
        self.expr: Final = expr

    @property
    def dtype(self) -> NumpyDType:
        """The NumPy dtype."""
        return self.expr.dtype.numpy

    def astype(self, dtype: NumpyDType) -> Element:
        """Return the element converted to `dtype`."""
        target = FROM_NUMPY[np.dtype(dtype)]
        if target not in DTYPES or working(target) is not target:
            raise Unsupported
        return Element(cast(self.expr, target))

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swapped=True)
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]  # as arrays

    def __neg__(self) -> Element:
        return call("negative", self)

    def __invert__(self) -> Element:
        return call("invert", self)

    def __abs__(self) -> Element:
        return call("abs", self)

    def __bool__(self) -> NoReturn:
        raise Unsupported

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise Unsupported


def _truth(x: Element) -> Element:
    return Element(cast(x.expr, dtypes.bool))


def _sign(x: Element) -> Element:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


_DERIVED: Final[dict[str, Callable[..., Element]]] = {
    "where": where,
    "conj": lambda x: x,
    "real": lambda x: x,
    "absolute": abs,
    "square": lambda x: x * x,
    "sign": _sign,
    "clip": lambda x, low, high: call("minimum", call("maximum", x, low), high),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "expit": lambda x: 1 / (1 + call("exp", -x)),
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "logical_xor": lambda x, y: _truth(x) ^ _truth(y),
    "logical_not": lambda x: ~_truth(x),
}


class _Math:
    def __getattr__(self, name: str) -> Callable[..., Element]:
        return _DERIVED.get(name) or functools.partial(call, name)


def formula(
    op: Elementwise, operands: Sequence[Expr], types: Sequence[ArrayType], attrs: Attrs
) -> Expr:
    """Return the result of `op` for one element, converting just as its reference kernel does."""
    signature = op.signature(*types, **attrs)
    if not DTYPES.issuperset((*signature.operands, signature.result)):
        raise Unsupported
    pairs = zip(operands, op.conversions(types, attrs), strict=True)
    elements = [Element(functools.reduce(cast, steps, expr)) for expr, steps in pairs]
    try:
        result: object = op.scalar(_Math(), *elements, **attrs)
    except (TypeError, AttributeError, OverflowError) as error:  # it used more of an array
        raise Unsupported from error
    if not isinstance(result, Element):
        raise Unsupported
    return cast(result.expr, signature.result)
