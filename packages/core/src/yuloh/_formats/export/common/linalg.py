"""Linear algebra and Fourier transforms that follow from those which a target has."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.shapes import Axes
from yuloh._engine.basics import as_type
from yuloh._engine.modes import Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, reshaped, stretched
from yuloh._formats.export.common.indexing import natural
from yuloh._formats.export.common.structure import counted
from yuloh._formats.export.rules import Rules, for_each, repeat, wanted
from yuloh._ops.arithmetic import ABS, CONJ, LOG, MAXIMUM, MINIMUM, POW, SQRT, sign
from yuloh._ops.comparison import WHERE
from yuloh._ops.complex_parts import REAL
from yuloh._ops.creation import positions
from yuloh._ops.lanes import picked
from yuloh._ops.linalg import factors
from yuloh._ops.linalg.common import adjoint, as_column, as_row, diagonal_of, on_diagonal
from yuloh._ops.linalg.eigen import eigh
from yuloh._ops.linalg.factors import qr
from yuloh._ops.linalg.singular import svd
from yuloh._ops.linalg.systems import left_divided
from yuloh._ops.lookup import GATHER
from yuloh._ops.matmul import MATMUL
from yuloh._ops.predicates import ISFINITE
from yuloh._ops.reduction import ANY, MAX, MIN
from yuloh._ops.rounding import CEIL
from yuloh._ops.scans import prod
from yuloh._ops.slicing import sliced
from yuloh._ops.sorting import ARGMAX
from yuloh._ops.spectral import transforms

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()
_TAYLOR_TERMS: Final = 16  # enough for float64, once the norm is at most a half


@rule("qr_r")
def _r(x: Tensor, **_: object) -> Tensor:
    return qr(x)[1]


@rule("svdvals")
def _svdvals(x: Tensor) -> Tensor:
    return svd(x)[1]


@rule("eigvalsh")
def _eigvalsh(x: Tensor) -> Tensor:
    return eigh(x)[0]


@rule("pinv")
def _pinv(x: Tensor, rcond: float, hermitian: bool) -> Tensor:
    if hermitian:
        values, left = eigh(x)
        right = left
    else:
        left, values, right = svd(x)
        right = adjoint(right)
    kept = ABS(values) > rcond * MAX(ABS(values), axes=(values.ndim - 1,))
    return MATMUL(right * as_row(WHERE(kept, 1 / values, 0)), adjoint(left))


@rule("matrix_exp")
def _matrix_exp(x: Tensor) -> Tensor:
    rows, columns = x.ndim - 2, x.ndim - 1
    a = as_type(x, dtypes.complex128 if x.dtype.kind == "complex" else dtypes.float64)
    norm = MAX(SUM(ABS(a), axes=(rows,)), axes=(columns,))
    halvings = WHERE(ISFINITE(norm), CEIL(LOG(MAXIMUM(2 * norm, 1)) * 1.4426950408889634), 0)
    a, identity = a * POW(0.5, halvings), as_type(on_diagonal(x), a.dtype)
    total = stretched(identity, shape_of(a))
    for term in range(_TAYLOR_TERMS, 0, -1):
        total = identity + MATMUL(a, total) * (1 / term)
    return repeat(
        lambda left, _: ANY(left > 0, axes=tuple(range(x.ndim))),
        lambda left, power: [left - 1, WHERE(left > 0, MATMUL(power, power), power)],
        halvings,
        total,
    )[1]


@rule("pivot_order")
def _pivot_order(pivots: Tensor, rows: int, inverse: bool) -> Tensor:
    last, count, at = pivots.ndim - 1, shape_of(pivots)[-1], counted(rows)

    def swap(turn: Tensor, order: Tensor) -> list[Tensor]:
        i = natural(count - 1 - turn if inverse else turn)
        other = as_column(as_type(GATHER(pivots, i, axis=last), dtypes.int64) - 1)
        source = WHERE(at == i, other, WHERE(at == other, i, at))
        return [reshaped(picked(order, natural(source), last), shape_of(order))]

    return for_each(count, swap, stretched(at, wanted()[0].shape))[0]


@rule("fft_r2c")
def _from_real(x: Tensor, axes: Axes, norm: str) -> Tensor:
    whole = transforms._COMPLEX(x, axes=axes, inverse=False, norm=norm)
    return sliced(whole, axes[-1], 0, wanted()[0].shape[axes[-1]])


@rule("fft_c2r")
def _to_real(x: Tensor, axes: Axes, length: int, norm: str) -> Tensor:
    *others, last = axes
    if others:
        x = transforms._COMPLEX(x, axes=tuple(others), inverse=True, norm=norm)
    at = counted(length)
    x = GATHER(x, natural(MINIMUM(at, length - at)), axis=last)
    whole = WHERE(positions(x, last) * 2 > length, CONJ(x), x)
    return REAL(transforms._COMPLEX(whole, axes=(last,), inverse=True, norm=norm))


# These eliminate one row or column in each round of a loop, where a target has no operator.


def row_at(x: Tensor, at: Tensor) -> Tensor:
    """Return one row of each matrix, as a matrix."""
    return as_row(GATHER(x, natural(at), axis=x.ndim - 2))


def column_at(x: Tensor, at: Tensor) -> Tensor:
    """Return one column of each matrix, as a matrix."""
    return as_column(GATHER(x, natural(at), axis=x.ndim - 1))


@rule("lu")
def _lu(x: Tensor, pivot: bool) -> list[Tensor]:
    down, across, shape = x.ndim - 2, x.ndim - 1, wanted()[1].shape
    rows, columns, steps = positions(x, down), positions(x, across), counted(shape[-1])

    def eliminate(at: Tensor, a: Tensor, pivots: Tensor) -> list[Tensor]:
        if pivot:
            best = ARGMAX(WHERE(rows < at, -1, ABS(column_at(a, at))), axis=down)
            a = picked(a, natural(WHERE(rows == at, best, WHERE(rows == best, at, rows))), down)
            pivots = WHERE(steps == at, reshaped(best, shape_of(best)[:-1]), pivots)
        row, column = row_at(a, at), column_at(a, at)
        shares = WHERE((rows > at) & (column != 0), column / column_at(row, at), 0)
        a = a - shares * WHERE(columns > at, row, 0)
        return [WHERE((rows > at) & (columns == at), shares, a), pivots]

    packed, pivots = for_each(shape[-1], eliminate, x, stretched(steps, shape))
    first_zero = MIN(WHERE(diagonal_of(packed) == 0, steps, shape[-1]), axes=(down,)) + 1
    return [packed, pivots + 1, first_zero % (shape[-1] + 1)]


@rule("triangular_solve")
def _triangular_solve(a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensors:
    size, rows = shape_of(a)[-1], as_column(counted(shape_of(a)[-1]))

    def substitute(turn: Tensor, y: Tensor) -> list[Tensor]:
        at = size - 1 - turn if upper else turn
        column = column_at(a, at)
        solved = row_at(y, at) if unit else row_at(y, at) / row_at(column, at)
        ahead = rows < at if upper else rows > at
        return [WHERE(rows == at, solved, WHERE(ahead, y - column * solved, y))]

    return for_each(size, substitute, stretched(b, wanted()[0].shape))


@rule("solve")
def _solve(a: Tensor, b: Tensor) -> Tensor:
    packed, pivots, _ = factors._LU.many(a, pivot=True)
    lowered = left_divided(
        packed, factors._permuted(b, pivots, inverse=False), upper=False, unit=True
    )
    return left_divided(packed, lowered, upper=True)


@rule("inverse")
def _inverse(x: Tensor) -> Tensor:
    return _solve(x, as_type(on_diagonal(x), x.dtype))


def _factors_of_det(x: Tensor) -> Tensor:
    packed, pivots, _ = factors._LU.many(x, pivot=True)
    signs = WHERE(pivots == as_type(counted(shape_of(x)[-1]) + 1, pivots.dtype), 1, -1)
    return diagonal_of(packed) * as_type(signs, x.dtype)


@rule("det")
def _det(x: Tensor) -> Tensor:
    return prod(_factors_of_det(x), -1)


@rule("slogdet")
def _slogdet(x: Tensor) -> list[Tensor]:
    terms = _factors_of_det(x)
    return [prod(sign(terms), -1), SUM(LOG(ABS(terms)), axes=(x.ndim - 2,))]


@rule("cholesky")
def _cholesky(x: Tensor) -> Tensors:
    rows, columns = positions(x, x.ndim - 2), positions(x, x.ndim - 1)

    def factor(at: Tensor, a: Tensor) -> list[Tensor]:
        column = column_at(a, at)
        column = WHERE(rows < at, 0, column / SQRT(row_at(column, at)))
        return [WHERE(columns == at, column, WHERE(columns > at, a - column * adjoint(column), a))]

    return for_each(shape_of(x)[-1], factor, x)
