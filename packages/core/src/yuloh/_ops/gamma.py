"""The gamma function, its derivatives and its incomplete forms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, TypeVar

import numpy as np

from yuloh._array import dtypes
from yuloh._array.protocol import HostArray, Spec
from yuloh._array.shapes import as_int, broadcast
from yuloh._engine.basics import as_type
from yuloh._engine.elementwise import NUMPY, Elementwise, Math
from yuloh._engine.mutation import inplace
from yuloh._engine.op import Primitive
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, reshaped
from yuloh._ops.arithmetic import EXP, LOG
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import POSITIONS
from yuloh._ops.special import in_double

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "digamma", "digamma_", "gammainc", "gammainc_", "gammaincc", "gammaincc_", "gammaln",
    "gammaln_", "lgamma", "lgamma_", "multigammaln", "multigammaln_", "polygamma", "polygamma_",
]  # fmt: skip

N = TypeVar("N", "Tensor", HostArray)


def _polygamma(m: Math, x: HostArray, n: int) -> HostArray:
    if n == 0:
        return m.digamma(x)
    # SciPy would add one term for each whole number between a negative x and 0.
    part = x - m.floor(x)
    negatives = m.zeta(n + 1, 1 - part) - m.zeta(n + 1, 1 + m.abs(x))
    sign = 1 if n % 2 else -1
    total = m.where(x < 0, m.zeta(n + 1, part) + sign * negatives, m.zeta(n + 1, m.abs(x)))
    return m.multiply(sign * float(math.factorial(n)), total)


POLYGAMMA: Final[Elementwise] = Elementwise(
    "polygamma",
    dtype=in_double,
    scalar=_polygamma,
    grads=[lambda g, x, n: g * POLYGAMMA(x, n=n + 1)],
)
LGAMMA: Final = Elementwise(
    "lgamma",
    dtype=in_double,
    scalar=lambda m, x: m.gammaln(m.where(x == -math.inf, math.inf, x)),
    grads=[lambda g, x: g * POLYGAMMA(x, n=0)],
)


def _density_factor(logarithmic: Sequence[N]) -> N:
    """Return a derivative of the gamma density by its shape, divided by that density.

    It takes the derivatives of the density's logarithm, from the first to the order wanted.
    """
    found = [logarithmic[0]]
    for order in range(1, len(logarithmic)):
        total: N = logarithmic[order]
        for i in range(order):
            total = total + math.comb(order, i) * logarithmic[i] * found[order - 1 - i]
        found.append(total)
    return found[-1]


def _by_shape_kernel(a: HostArray, y: HostArray, order: int) -> HostArray:
    """Integrate a derivative of the density over log(t), with double-exponential quadrature.

    Its integral over all t is zero, so the tail beyond `y` that misses the peak is enough.
    """
    a, y = a.astype(np.float64), y.astype(np.float64)
    first, *higher = (-_polygamma(NUMPY, a, n) for n in range(order))
    lower = y < np.maximum(a, 1)
    decay = np.where(lower, np.maximum(a - y, 0) + np.minimum(a, np.sqrt(a)), y - a + np.sqrt(y))
    reach, log_y, step = np.where(lower, -1, 1) / decay, np.log(y), 1 / 16
    total = np.zeros_like(reach)
    for node in np.arange(-4, 5, step):
        distance = math.exp(node - math.exp(-node))
        moved = reach * distance
        weight = step * distance * (1 + math.exp(-node)) * np.exp(a * moved - y * np.expm1(moved))
        total += weight * _density_factor([log_y + moved + first, *higher])
    total *= -reach * np.exp(a * log_y - y - NUMPY.gammaln(a))
    return np.where((y == 0) | (y == math.inf), 0, total)


def _by_limit(a: Tensor, y: Tensor, order: int) -> Tensor:
    """Return the derivative of `gammainc`, once by `y` and `order` times by `a`."""
    a, y = as_type(a, dtypes.float64), as_type(y, dtypes.float64)
    log_y = LOG(WHERE(((y == 0) & (a == 1)) | (y == math.inf), 1, y))
    density = EXP((a - 1) * log_y - y - LGAMMA(a))
    if not order:
        return density
    first, *higher = (-POLYGAMMA(a, n=n) for n in range(order))
    return density * _density_factor([WHERE(density == 0, 0, log_y) + first, *higher])


def _by_shape(a: Tensor, y: Tensor, order: int) -> Tensor:
    return _BY_SHAPE(as_type(a, dtypes.float64), as_type(y, dtypes.float64), order=order)


_BY_SHAPE: Final = Primitive(
    "gammainc_by_shape",
    infer=lambda a, y, order: Spec(broadcast(a.shape, y.shape), a.dtype),
    kernel=_by_shape_kernel,
    grads=[
        lambda g, a, y, order: g * _by_shape(a, y, order + 1),
        lambda g, a, y, order: g * _by_limit(a, y, order),
    ],
)
_GAMMAINC: Final = Elementwise(
    "gammainc",
    dtype=in_double,
    scalar=lambda m, a, y: m.gammainc(a, y),
    grads=[lambda g, a, y: g * _by_shape(a, y, 1), lambda g, a, y: g * _by_limit(a, y, 0)],
)
_GAMMAINCC: Final = Elementwise(
    "gammaincc",
    dtype=in_double,
    scalar=lambda m, a, y: m.gammaincc(a, y),
    grads=[lambda g, a, y: -g * _by_shape(a, y, 1), lambda g, a, y: -g * _by_limit(a, y, 0)],
)


@public
def lgamma(x: Tensor, name: str | None = None) -> Tensor:
    """Return the logarithm of the magnitude of the gamma function."""
    return finish(LGAMMA(x), name)


@public
def digamma(x: Tensor, name: str | None = None) -> Tensor:
    """Return the derivative of `lgamma`."""
    return finish(POLYGAMMA(x, n=0), name)


@public
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Return the `n`th derivative of `digamma`, for `n` from 0 to 170."""
    order = as_int(n, "n")
    if not 0 <= order <= 170:  # the factorial of 171 is too large for float64
        raise ValueError(f"n must be from 0 to 170, not {order}")
    return finish(POLYGAMMA(x, n=order), name)


@public
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """Return the logarithm of the gamma function in `p` dimensions, for `x > (p - 1) / 2`."""
    count, dtype = as_int(p, "p"), in_double(x._type).result
    if count < 1:
        raise ValueError(f"p must be at least 1, not {count}")
    halves = as_type(POSITIONS(length=count, place=x.place), dtypes.float64) / 2
    terms = LGAMMA(reshaped(as_type(x, dtypes.float64), (*shape_of(x), 1)) - halves)
    total = reshaped(SUM(terms, axes=(x.ndim,)), shape_of(x))
    return finish(as_type(total + count * (count - 1) / 4 * math.log(math.pi), dtype), name)


@public
def gammainc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the regularised lower incomplete gamma function, of shape `x` up to the limit `y`.

    It is differentiable in both. A negative argument gives NaN.

    Examples:
        >>> round(yuloh.gammainc(yuloh.to_tensor(1.0), yuloh.to_tensor(math.log(4))).item(), 6)
        0.75
    """
    return finish(_GAMMAINC(x, y), name)


@public
def gammaincc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return `1 - gammainc(x, y)`, accurately also where that is tiny."""
    return finish(_GAMMAINCC(x, y), name)


lgamma_: Final = inplace(lgamma)
digamma_: Final = inplace(digamma)
polygamma_: Final = inplace(polygamma)
multigammaln_: Final = inplace(multigammaln)
gammainc_: Final = inplace(gammainc)
gammaincc_: Final = inplace(gammaincc)

gammaln: Final = lgamma
gammaln_: Final = lgamma_
