"""Orthogonal decompositions of real matrices as loops, for a target that has no such operators.

They work in float64 on a matrix of norm 1, so that no square overflows and one tolerance fits all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._engine.basics import as_type, filled
from yuloh._engine.modes import Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, stretched
from yuloh._formats.export.common.indexing import natural
from yuloh._formats.export.common.linalg import column_at, row_at
from yuloh._formats.export.common.structure import counted
from yuloh._formats.export.rules import PASS, Results, Rules, fixed, for_each, full, repeat, wanted
from yuloh._ops.arithmetic import ABS, SIGN, SQRT
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import positions
from yuloh._ops.lanes import picked
from yuloh._ops.linalg.common import as_column, as_row, diagonal_of, on_diagonal, shorter_side
from yuloh._ops.lookup import GATHER
from yuloh._ops.matmul import MATMUL
from yuloh._ops.reduction import ANY, MAX
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import sliced
from yuloh._ops.sorting import argsort

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()
_TOLERANCE: Final = 1e-15
_MOST_SWEEPS: Final = 40  # about ten are usual; rounding alone may go on asking for more


def _suits(x: Tensor) -> bool:
    return x.dtype.kind == "float" and 0 not in shape_of(x)[-2:]


def _squares(x: Tensor) -> Tensor:
    """Return the squared length of each column, as a row."""
    return SUM(x * x, axes=(x.ndim - 2,))


def _normalized(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the matrices over their norms, and the norms."""
    a, axes = as_type(x, dtypes.float64), (x.ndim - 2, x.ndim - 1)
    largest = MAX(ABS(a), axes=axes)
    shrunk = a / largest
    norm = WHERE(largest == 0, 1, largest * SQRT(SUM(shrunk * shrunk, axes=axes)))
    return a / norm, norm


def _identity(like: Tensor, rows: int, columns: int) -> Tensor:
    ones = as_type(as_column(counted(rows)) == counted(columns), like.dtype)
    return stretched(ones, (*shape_of(like)[:-2], rows, columns))


def _mirrored(a: Tensor, normal: Tensor) -> Tensor:
    return a - normal * MATMUL(swapped(normal), a)


def _triangle(a: Tensor) -> Tensors:
    """Return `R`, and as columns the normals of the mirrors that gave it, with LAPACK's signs."""
    rows, columns = positions(a, a.ndim - 2), positions(a, a.ndim - 1)

    def clear(at: Tensor, r: Tensor, normals: Tensor) -> list[Tensor]:
        column = column_at(r, at)
        head, below = row_at(column, at), WHERE(rows > at, column, 0)
        rest = _squares(below)
        length = SQRT(head * head + rest)
        normal = WHERE(rows == at, head + WHERE(head < 0, -length, length), below)
        normal = WHERE(rest == 0, 0, normal / SQRT(_squares(normal) / 2))
        return [_mirrored(r, normal), WHERE(columns == at, normal, normals)]

    r, normals = for_each(shorter_side(shape_of(a)), clear, a, filled(a, 0))
    return WHERE(rows > columns, 0, r), normals


def _times_q(normals: Tensor, x: Tensor) -> Tensor:
    count = shorter_side(shape_of(normals))
    return for_each(count, lambda i, y: [_mirrored(y, column_at(normals, count - 1 - i))], x)[0]


@rule("qr")
def _qr(x: Tensor, **_: object) -> Results:
    if not _suits(x):
        return PASS
    (a, norm), (rows, width) = _normalized(x), wanted()[0].shape[-2:]
    r, normals = _triangle(a)
    return _times_q(normals, _identity(a, rows, width)), sliced(r, x.ndim - 2, 0, width) * norm


def _rotated(a: Tensor, *, symmetric: bool) -> Tensors:
    """Return `a @ V` with orthogonal columns, or the diagonal `V.T @ a @ V`, and then `V`.

    This is Jacobi's method. A round turns all pairs of columns whose numbers have one sum.
    """
    last, count = a.ndim - 1, shape_of(a)[-1]
    at = counted(count)

    def turn(total: Tensor, a: Tensor, v: Tensor, moved: Tensor) -> list[Tensor]:
        partner = natural((total + count - at) % count)

        def paired(x: Tensor) -> Tensor:
            return GATHER(x, partner, axis=last)

        if symmetric:
            own, shared = as_row(diagonal_of(a)), as_row(diagonal_of(paired(a)))
            shared = shared + paired(shared)  # twice the element, and the same for both columns
            turns = ABS(shared) > _TOLERANCE
        else:
            own, shared = _squares(a), 2 * SUM(a * paired(a), axes=(last - 1,))
            size = WHERE(own > _TOLERANCE**2 / 100, SQRT(own), 1)  # a column of noise can stay
            turns = ABS(shared) > 4 * _TOLERANCE * size * paired(size)
        turns, gap = turns & (partner != at), paired(own) - own
        side = SIGN(WHERE(gap == 0, as_type(partner - at, a.dtype), gap))
        tangent = WHERE(turns, side * shared / (ABS(gap) + SQRT(gap * gap + shared * shared)), 0)
        secant = SQRT(1 + tangent * tangent)

        def spun(x: Tensor) -> Tensor:
            return (x - tangent * paired(x)) / secant

        return [spun(swapped(spun(a))) if symmetric else spun(a), spun(v), moved | turns]

    def marks(value: bool) -> Tensor:
        return full(value, dtypes.bool, *shape_of(a)[:-2], 1, count)

    return repeat(
        lambda n, _, __, moved: ANY(moved & (n < _MOST_SWEEPS), axes=tuple(range(a.ndim))),
        lambda n, a, v, _: [n + 1, *for_each(count, turn, a, v, marks(False))],
        *(full(0, dtypes.int64), a, _identity(a, count, count), marks(True)),
    )[1:3]


def _sorted(keys: Tensor, *others: Tensor, descending: bool) -> list[Tensor]:
    """Put a row of `keys`, and the columns of the `others`, in the order of the keys."""
    order = natural(argsort(keys, -1, descending))
    return [picked(x, order, x.ndim - 1) for x in (keys, *others)]


@rule("eigh")
def _eigh(x: Tensor) -> Results:
    if not _suits(x):
        return PASS
    lower = positions(x, x.ndim - 2) >= positions(x, x.ndim - 1)
    a, norm = _normalized(WHERE(lower, x, swapped(x)))
    diagonal, vectors = _rotated(a, symmetric=True)
    return _sorted(as_row(diagonal_of(diagonal)) * norm, vectors, descending=False)


def _singular(x: Tensor, left: int, right: int) -> Tensors:
    """Return `U` and `V` with these numbers of columns, and between them a row of the values."""
    (a, norm), last = _normalized(x), x.ndim - 1
    a, v = _rotated(a, symmetric=False)
    squares, a, v = _sorted(_squares(a), a, v, descending=True)
    # Mirrors give an orthonormal basis also where columns have vanished, or are missing.
    r, normals = _triangle(a)
    flipped = SUM(WHERE(on_diagonal(r), r, 0), axes=(last,)) < 0
    start = _identity(a, shape_of(a)[-2], left)
    values = sliced(SQRT(squares) * norm, last, 0, shorter_side(shape_of(x)))
    return _times_q(normals, WHERE(flipped, -start, start)), values, sliced(v, last, 0, right)


@rule("svd")
def _svd(x: Tensor, **_: object) -> Results:
    if not _suits(x):
        return PASS
    (rows, columns), left, right = shape_of(x)[-2:], wanted()[0].shape[-1], wanted()[2].shape[-2]
    if fixed(rows, columns) and rows < columns:  # the fewer the columns, the fewer the rounds
        v, values, u = _singular(swapped(x), right, left)
    else:
        u, values, v = _singular(x, left, right)
    return u, values, swapped(v)
