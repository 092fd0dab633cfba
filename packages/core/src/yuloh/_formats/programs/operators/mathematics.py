"""Elementwise operators, reductions and linear algebra."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import reshaped
from yuloh._formats.programs.operators.creation import fitted
from yuloh._formats.programs.operators.table import Ints, Number, defines, forward
from yuloh._ops import (
    affine,
    arithmetic,
    bessel,
    bounds,
    comparison,
    complex_parts,
    contraction,
    creation,
    exponentials,
    floats,
    gamma,
    logic,
    matmul,
    norms,
    predicates,
    products,
    reduction,
    repeating,
    rounding,
    scans,
    shaping,
    slicing,
    special,
    statistics,
    trigonometry,
)
from yuloh._ops.linalg import eigen, factors, functions, singular, systems

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

forward(arithmetic, "reciprocal sign conj abs square sqrt rsqrt exp log")
forward(affine, "lerp(x, y, weight) add_n(inputs*)")
forward(bessel, "i0 i1 i0e i1e")
forward(bounds, "fmax(x, y) fmin(x, y)")
forward(complex_parts, "real imag angle complex(real, imag)")
forward(exponentials, "expm1 log1p log2 log10")
forward(floats, "copysign(x, y) heaviside(x, y) nextafter(x, y)")
forward(gamma, "lgamma gammaln=lgamma digamma polygamma(x; n) gammaincc(x, y)")
forward(
    logic,
    """logical_and(x, y) logical_or(x, y) logical_xor(x, y) logical_not bitwise_and(x, y)
    bitwise_or(x, y) bitwise_xor(x, y) bitwise_not bitwise_left_shift(x, y; is_arithmetic)
    bitwise_right_shift(x, y; is_arithmetic)""",
)
forward(
    predicates,
    """isnan isinf isfinite equal_all(x, y) isclose(x, y, rtol%, atol%; equal_nan)
    allclose(x, y, rtol%, atol%; equal_nan)""",
)
forward(rounding, "floor ceil trunc round(x; decimals) rint=round")
forward(special, "erf erfinv sigmoid logit(x; eps)")
forward(
    trigonometry,
    """cos sin tan cosh sinh tanh acos asin atan acosh asinh atanh atan2(x, y)
    stanh(x; scale_a, scale_b)""",
)
forward(reduction, "trace(x; offset, axis1, axis2) mean_all=mean")
forward(scans, "cummax(x; axis, dtype)2 cummin(x; axis, dtype)2")
forward(norms, "dist(x, y; p) renorm(x; p, axis, max_norm)")
forward(matmul, "matmul(x, y; transpose_x, transpose_y)")
forward(
    products,
    """bmm(x, y) mv(x, vec) dot(x, y) kron(x, y) multi_dot(x*) cross(x, y; axis)
    addmm(input, x, y; beta, alpha) baddbmm(input, x, y; beta, alpha)""",
)
forward(eigen, "eig(x)2 eigvals eigh(x; UPLO)2 eigvalsh(x; uplo>UPLO)")
forward(
    factors,
    """cholesky(x; upper) cholesky_solve(x, y; upper) lu_unpack(x, y)3
    lu_solve(b, lu, pivots; trans)""",
)
forward(functions, "det matrix_power(x; n) slogdet")
forward(
    singular,
    """svd(x; full_matrices)3 svdvals lstsq(x, y, rcond%; driver)4
    matrix_rank_tol=matrix_rank(x, tol; hermitian)""",
)
forward(systems, "solve(x, y) inverse=inv triangular_solve(x, y; upper, transpose, unitriangular)")


def _binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @defines(name)
    def _(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
        if axis != -1 and x.ndim != y.ndim:  # older programs align the smaller one with an axis
            small = min(x, y, key=lambda t: t.ndim)
            spare = abs(x.ndim - y.ndim) - axis
            shape = shape_of(small)
            if spare < 0 and all(n == 1 for n in shape[spare:]):
                shape = shape[:spare]
            aligned = reshaped(small, (*shape, *(1,) * min(spare, 64)))
            x, y = (aligned, y) if small is x else (x, aligned)
        return function(x, y)


def _divide(x: Tensor, y: Tensor) -> Tensor:
    exact = x.dtype.inexact or y.dtype.inexact
    return arithmetic.divide(x, y, rounding_mode=None if exact else "trunc")


for _name, _function in {
    "add": arithmetic.add,
    "subtract": arithmetic.subtract,
    "multiply": arithmetic.multiply,
    "divide": _divide,
    "trunc_divide": lambda x, y: arithmetic.divide(x, y, rounding_mode="trunc"),
    "floor_divide": rounding.floor_divide,
    "remainder": rounding.remainder,
    "elementwise_pow": arithmetic.pow,
    "maximum": arithmetic.maximum,
    "minimum": arithmetic.minimum,
    "equal": comparison.equal,
    "not_equal": comparison.not_equal,
    "less_than": comparison.less_than,
    "less_equal": comparison.less_equal,
    "greater_than": comparison.greater_than,
    "greater_equal": comparison.greater_equal,
}.items():
    _binary(_name, _function)


def _like(x: Tensor, number: Number) -> Number:
    """Return `number` as one of the elements of `x`."""
    return as_type(number, x.dtype) if is_tensor(number) else fitted(number, x.dtype)


@defines()
def _scale(x: Tensor, scale: Number = 1.0, bias: Number = 0.0, *, bias_after_scale: bool) -> Tensor:
    if x.dtype is dtypes.bool:
        wide = as_type(x, dtypes.float32)
        return as_type(_scale(wide, scale, bias, bias_after_scale=bias_after_scale), x.dtype)
    scale, bias = _like(x, scale), _like(x, bias)
    shifts = is_tensor(bias) or bias != 0
    if shifts and not bias_after_scale:
        x = x + bias
    if is_tensor(scale) or scale != 1:
        x = x * scale
    return x + bias if shifts and bias_after_scale else x


@defines()
def _increment(x: Tensor, *, value: float = 1.0) -> Tensor:
    return x + _like(x, value)


@defines()
def _pow(x: Tensor, y: Number) -> Tensor:
    return arithmetic.pow(x, _like(x, y))


@defines()
def _clip(x: Tensor, min: Number, max: Number) -> Tensor:
    return bounds.clip(x, _like(x, min), _like(x, max))


@defines()
def _clip_by_norm(x: Tensor, *, max_norm: float) -> Tensor:
    return x * (max_norm / bounds.clip(norms.vector_norm(x), max_norm))


def _reduces(name: str, function: Callable[..., Tensor]) -> None:
    @defines(name)
    def _(
        x: Tensor, axis: Ints = (), *, keepdim: bool = False, keep_dim: bool = False,
        reduce_all: bool = False, dtype: DType | None = None,
    ) -> Tensor:  # fmt: skip
        axes = None if reduce_all or not axis or not x.ndim else axis
        if dtype is None:
            return function(x, axis=axes, keepdim=keepdim or keep_dim)
        return as_type(function(as_type(x, dtype), axis=axes, keepdim=keepdim or keep_dim), dtype)


def _frobenius(x: Tensor, axis: Ints | None, keepdim: bool) -> Tensor:
    return norms.vector_norm(x, 2.0, axis, keepdim)


for _name in ("sum", "nansum", "mean", "max", "min", "amax", "amin", "all", "any", "logsumexp"):
    _reduces(_name, getattr(reduction, _name))
_reduces("prod", scans.prod)
_reduces("frobenius_norm", _frobenius)


@defines()
def _p_norm(
    x: Tensor, *, porder: float, axis: int, keepdim: bool = False, asvector: bool = False
) -> Tensor:
    return norms.vector_norm(x, porder, None if asvector else axis, keepdim)


@defines()
def _norm(x: Tensor, *, axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    length = arithmetic.sqrt(reduction.sum(x * x, axis, keepdim=True) + epsilon)
    return x / length, length


@defines()
def _squared_l2_norm(x: Tensor) -> Tensor:
    return reshaped(reduction.sum(x * x), (1,))


@defines()
def _var(x: Tensor, *, axis: Ints, keepdim: bool, unbiased: bool, correction: float = 1) -> Tensor:
    chosen = correction if unbiased or correction != 1 else 0
    return statistics.var(x, axis or None, keepdim=keepdim, correction=chosen)


@defines()
def _std(x: Tensor, *, axis: Ints, keepdim: bool, unbiased: bool, correction: float = 1) -> Tensor:
    spread = _var(x, axis=axis, keepdim=keepdim, unbiased=unbiased, correction=correction)
    return arithmetic.sqrt(spread)


def _middle(name: str, function: Callable[..., Tensor | tuple[Tensor, Tensor]]) -> None:
    @defines(name)
    def _(
        x: Tensor, axis: Ints = (), *, keepdim: bool, mode: Literal["avg", "min"] = "avg"
    ) -> tuple[Tensor, Tensor | None]:
        found = function(x, axis[0] if len(axis) == 1 else axis or None, keepdim, mode)
        return found if isinstance(found, tuple) else (found, None)


_middle("median", statistics.median)
_middle("nanmedian", statistics.nanmedian)


def _scans(name: str, function: Callable[[Tensor, int], Tensor], empty: float) -> None:
    @defines(name)
    def _(
        x: Tensor, axis: int = -1, *, dim: int | None = None, flatten: bool = False,
        exclusive: bool = False, reverse: bool = False,
    ) -> Tensor:  # fmt: skip
        along = 0 if flatten else axis if dim is None else dim
        y = shaping.flatten(x) if flatten else x
        y = repeating.flip(y, along) if reverse else y
        if exclusive:
            last = shaping.moveaxis(y, along, -1)
            shifted = slicing.concat([creation.full_like(last[..., :1], empty), last[..., :-1]], -1)
            y = shaping.moveaxis(shifted, -1, along)
        y = as_type(function(y, along), x.dtype)
        return repeating.flip(y, along) if reverse else y


_scans("cumsum", scans.cumsum, 0)
_scans("cumprod", scans.cumprod, 1)
_scans("logcumsumexp", scans.logcumsumexp, float("-inf"))


@defines()
def _einsum(x: list[Tensor], *, equation: str) -> Tensor:
    return contraction.einsum(equation, *x)


@defines()
def _legacy_matmul(
    x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1
) -> Tensor:
    product = matmul.matmul(x, y, transpose_x, transpose_y)
    return product if alpha == 1 else product * alpha


@defines()
def _matmul_with_flatten(
    x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Tensor:
    matrix = shaping.flatten(shaping.flatten(y, y_num_col_dims, -1), 0, y_num_col_dims - 1)
    product = matmul.matmul(shaping.flatten(x, x_num_col_dims, -1), matrix)
    return reshaped(product, shape_of(x)[:x_num_col_dims] + shape_of(y)[y_num_col_dims:])


@defines()
def _qr(x: Tensor, *, mode: Literal["reduced", "complete", "r"]) -> tuple[Tensor, Tensor]:
    return factors.qr(x, "reduced" if mode == "r" else mode)


@defines()
def _lu(x: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    return factors.lu(x, pivot, True)


@defines()
def _slogdet_v2(x: Tensor) -> tuple[Tensor, Tensor]:
    both = functions.slogdet(x)
    return both[0], complex_parts.real(both[1])


@defines()
def _matrix_rank(x: Tensor, *, tol: float, use_default_tol: bool, hermitian: bool) -> Tensor:
    return singular.matrix_rank(x, None if use_default_tol else tol, hermitian)


@defines()
def _matrix_rank_atol_rtol(
    x: Tensor, atol: Tensor, rtol: Tensor | None = None, *, hermitian: bool
) -> Tensor:
    return singular.matrix_rank(x, None, hermitian, atol, rtol)
