"""Special functions as series and fractions, for a target that lacks them. All are in float64."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

import numpy as np
from numpy.typing import NDArray

from yuloh._array import dtypes
from yuloh._engine.basics import as_type, filled
from yuloh._engine.views import stretched
from yuloh._formats.export.rules import PASS, Rules, full, repeat, wanted
from yuloh._ops import floats
from yuloh._ops import trigonometry as trig
from yuloh._ops.arithmetic import ABS, EXP, LOG, POW, SQRT
from yuloh._ops.comparison import WHERE
from yuloh._ops.gamma import LGAMMA
from yuloh._ops.predicates import ISINF, ISNAN
from yuloh._ops.reduction import ANY
from yuloh._ops.rounding import RINT

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()
formula: Final = Rules()

_SHIFT: Final = 10  # from here on, the asymptotic series below are exact in float64
_BERNOULLI: Final = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...


def _series(z: Tensor, weight: Callable[[int], float]) -> Tensor:
    """Return the sum of `B(n) * weight(n) / z**n` over the even `n`."""
    total = filled(z, 0)
    for index, number in reversed(list(enumerate(_BERNOULLI, 1))):
        total = (total + number * weight(2 * index)) / (z * z)
    return total


@formula("lgamma")
def _lgamma(x: Tensor) -> Tensor:
    right = WHERE(x < 0.5, 1 - x, x)
    z = right + _SHIFT
    stirling = (
        (z - 0.5) * LOG(z)
        - z
        + math.log(math.tau) / 2
        + z * _series(z, lambda n: 1 / (n * (n - 1)))
    )
    found = stirling - sum((LOG(right + step) for step in range(1, _SHIFT)), LOG(right))
    mirrored = math.log(math.pi) - LOG(ABS(trig.SIN(math.pi * (x - RINT(x))))) - found
    return WHERE(ISINF(x), math.inf, WHERE(x < 0.5, mirrored, found))


@formula("polygamma")
def _digamma(x: Tensor, n: int) -> Tensor:
    if n:
        return PASS
    right = WHERE(x < 0.5, 1 - x, x)
    z = right + _SHIFT
    found = LOG(z) - 0.5 / z - _series(z, lambda n: 1 / n)
    found = found - sum((1 / (right + step) for step in range(1, _SHIFT)), 1 / right)
    angle = math.pi * (x - RINT(x))
    return WHERE(x < 0.5, found - math.pi * trig.COS(angle) / trig.SIN(angle), found)


def zeta(s: int, q: Tensor) -> Tensor:
    """Return the sum of `(q + k) ** -s` over all whole `k`, by Euler and Maclaurin's formula."""
    z = q + (_SHIFT + 5)  # the series converges more slowly as `s` grows
    series = _series(z, lambda n: math.comb(s + n - 2, n - 1) / n)
    rest = POW(z, 1.0 - s) * (1 / (s - 1) + 0.5 / z + series)
    return sum((POW(q + step, float(-s)) for step in reversed(range(_SHIFT + 5))), rest)


@formula("scaled_bessel_i")
def _scaled_bessel(x: Tensor, order: int) -> Tensor:
    if order > 1:
        return PASS
    size, square = ABS(x), x * x
    near = far = filled(x, 1)
    # On its side of 20, each series has shrunk below float64's rounding after this many terms.
    for k in range(36, 0, -1):
        near = 1 + near * square / (4 * k * (k + order))
    for k in range(24, 0, -1):
        far = 1 + far / size * (((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    near, far = near * EXP(-size), far / SQRT(size) / math.sqrt(math.tau)
    if order:
        near, far = near * x / 2, WHERE(x < 0, -far, far)
    return WHERE(size < 20, near, far)


_DEEPEST: Final = 6.1  # of `sqrt(-log(1 - x * x))`, for a float64 `x` below 1


@functools.cache
def _erfinv_coefficients() -> list[float]:
    """Return `erfinv(x) / x` as a Chebyshev series in the depth, in which it is smooth."""
    from scipy import special

    def ratio(depth: NDArray[np.float64]) -> NDArray[np.float64]:
        x = np.sqrt(-np.expm1(-depth * depth))
        tail = special.erfcinv(np.exp(-depth * depth) / (1 + x))
        return np.where(x < 0.5, special.erfinv(x), tail) / x

    return list(map(float, np.polynomial.Chebyshev.interpolate(ratio, 56, (0, _DEEPEST)).coef))


@formula("erfinv")
def _erfinv(x: Tensor) -> Tensor:
    twice = SQRT(ABS(LOG((1 - x) * (1 + x)))) * (4 / _DEEPEST) - 2
    first, *others = _erfinv_coefficients()
    total = earlier = filled(x, 0)
    for coefficient in reversed(others):  # Clenshaw's recurrence
        total, earlier = twice * total - earlier + coefficient, total
    return x * WHERE(ABS(x) == 1, math.inf, twice * total / 2 - earlier + first)


_MOST_ROUNDS: Final = 100_000  # enough for shapes up to 1e8


def _incomplete_gamma(a: Tensor, y: Tensor, *, upper: bool) -> Tensor:
    """Sum the lower function's series below the peak, and the upper one's fraction above it."""
    shape = wanted()[0].shape
    a, y = WHERE(a < 0, math.nan, a), stretched(WHERE(y < 0, math.nan, y), shape)
    low, start = y < a + 1, y + 1 - a

    def unsettled(total: Tensor, term: Tensor, above: Tensor, below: Tensor) -> Tensor:
        return WHERE(low, term / total * 16, ABS(above * below - 1)) > 1e-15

    def step(k: Tensor, total: Tensor, term: Tensor, above: Tensor, below: Tensor) -> list[Tensor]:
        top, bottom = k * (a - k), start + 2 * k  # Lentz's method keeps ratios of convergents
        term, above, below = term * y / (a + k), bottom + top / above, 1 / (bottom + top * below)
        return [k + 1, WHERE(low, total + term, total * above * below), term, above, below]

    _, *state = repeat(
        lambda k, *now: ANY(unsettled(*now) & (k < _MOST_ROUNDS), axes=tuple(range(len(shape)))),
        step,
        *(full(1, dtypes.float64), WHERE(low, 1, 1 / start), filled(y, 1)),
        *(filled(y, math.inf), 1 / start),
    )
    tail = state[0] * WHERE(low, 1, a) * EXP(a * LOG(y) - y - LGAMMA(a + 1))
    tail = WHERE(ISINF(a - y), 0, WHERE(unsettled(*state), math.nan, tail))
    return WHERE(low, 1 - tail, tail) if upper else WHERE(low, tail, 1 - tail)


formula.update(
    gammainc=functools.partial(_incomplete_gamma, upper=False),
    gammaincc=functools.partial(_incomplete_gamma, upper=True),
)


@rule("nextafter")
def _nextafter(x: Tensor, y: Tensor) -> Tensor:
    limits = dtypes.float_limits(x.dtype)
    x, y = as_type(x, dtypes.float64), as_type(y, dtypes.float64)
    size, outward = ABS(x), (x == 0) | ((y > x) == (x > 0))
    power = POW(2.0, floats._EXPONENT(size) - 1)
    power = WHERE((size == power) & ~outward, power / 2, power)  # gaps halve below a power of two
    tiny = float(limits.smallest_normal)
    gap = WHERE((size == 0) | (power < tiny), tiny, power) * float(limits.eps)
    size = WHERE(ISINF(x), float(limits.max), WHERE(outward, size + gap, size - gap))
    return WHERE((x == y) | ISNAN(y), y, floats.COPYSIGN(size, WHERE(x == 0, y, x)))
