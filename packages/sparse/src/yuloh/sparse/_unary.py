"""Functions of each stored value. What is not stored stays zero."""

from __future__ import annotations

from collections.abc import Callable

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import finish, public
from yuloh.sparse._array import entries_of


def mapped(function: Callable[[Tensor], Tensor], x: Tensor, name: str | None = None) -> Tensor:
    """Return `function` of the values of `x`, once those at the same coordinates are added up."""
    entries = entries_of(x).distinct()
    return finish(entries.holding(function(entries.values)).tensor(), name)


def mapped_linearly(
    function: Callable[[Tensor], Tensor], x: Tensor, name: str | None = None
) -> Tensor:
    """As `mapped`, for a linear function, under which values at the same coordinates stay apart."""
    entries = entries_of(x)
    return finish(entries.holding(function(entries.values)).tensor(), name)


@public
def abs(x: Tensor, name: str | None = None) -> Tensor:
    """Return the magnitude of each stored value."""
    return mapped(yuloh.abs, x, name)


@public
def asin(x: Tensor, name: str | None = None) -> Tensor:
    """Return the arcsine of each stored value."""
    return mapped(yuloh.asin, x, name)


@public
def asinh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic sine of each stored value."""
    return mapped(yuloh.asinh, x, name)


@public
def atan(x: Tensor, name: str | None = None) -> Tensor:
    """Return the arctangent of each stored value."""
    return mapped(yuloh.atan, x, name)


@public
def atanh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic tangent of each stored value."""
    return mapped(yuloh.atanh, x, name)


@public
def deg2rad(x: Tensor, name: str | None = None) -> Tensor:
    """Return the angles `x`, which are in degrees, in radians."""
    return mapped_linearly(yuloh.deg2rad, x, name)


@public
def expm1(x: Tensor, name: str | None = None) -> Tensor:
    """Return `exp(v) - 1` of each stored value `v`."""
    return mapped(yuloh.expm1, x, name)


@public
def isnan(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each stored value is NaN."""
    return mapped(yuloh.isnan, x, name)


@public
def log1p(x: Tensor, name: str | None = None) -> Tensor:
    """Return `log(1 + v)` of each stored value `v`."""
    return mapped(yuloh.log1p, x, name)


@public
def neg(x: Tensor, name: str | None = None) -> Tensor:
    """Return `-x`."""
    return mapped_linearly(yuloh.neg, x, name)


@public
def rad2deg(x: Tensor, name: str | None = None) -> Tensor:
    """Return the angles `x`, which are in radians, in degrees."""
    return mapped_linearly(yuloh.rad2deg, x, name)


@public
def sin(x: Tensor, name: str | None = None) -> Tensor:
    """Return the sine of each stored value."""
    return mapped(yuloh.sin, x, name)


@public
def sinh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the hyperbolic sine of each stored value."""
    return mapped(yuloh.sinh, x, name)


@public
def sqrt(x: Tensor, name: str | None = None) -> Tensor:
    """Return the square root of each stored value."""
    return mapped(yuloh.sqrt, x, name)


@public
def square(x: Tensor, name: str | None = None) -> Tensor:
    """Return the square of each stored value."""
    return mapped(yuloh.square, x, name)


@public
def tan(x: Tensor, name: str | None = None) -> Tensor:
    """Return the tangent of each stored value."""
    return mapped(yuloh.tan, x, name)


@public
def tanh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the hyperbolic tangent of each stored value."""
    return mapped(yuloh.tanh, x, name)


@public
def pow(x: Tensor, factor: float, name: str | None = None) -> Tensor:
    """Return each stored value to the power `factor`. The rest stays zero, whatever that is.

    Examples:
        >>> yuloh.sparse.pow(yuloh.to_tensor([0.0, 2.0]).to_sparse_coo(1), -1).to_dense().tolist()
        [0.0, 0.5]
    """
    return mapped(lambda values: values**factor, x, name)


@public
def cast(
    x: Tensor,
    index_dtype: extend.DTypeLike | None = None,
    value_dtype: extend.DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `x` with its indices as int32 or int64, and its values in another dtype."""
    entries = entries_of(x)
    if index_dtype is not None:
        dtype = extend.as_dtype(index_dtype)
        extend.check_choice("index_dtype", dtype.label, ("int32", "int64"))
        entries = entries.laid_out(entries.array.format, dtype)
    dtype = x.dtype if value_dtype is None else extend.as_dtype(value_dtype)
    if dtype is not x.dtype and not (dtype.inexact and x.dtype.inexact):
        entries = entries.distinct()  # truncation does not commute with the sum of repeats
    values = yuloh.clone(entries.values) if dtype is x.dtype else yuloh.cast(entries.values, dtype)
    return finish(entries.holding(values).tensor(), name)
