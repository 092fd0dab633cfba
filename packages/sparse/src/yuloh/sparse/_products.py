"""Matrix products in which an operand or the result is sparse."""

from __future__ import annotations

import math
import operator

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    as_type,
    below,
    deferred,
    differ,
    finish,
    public,
    reshaped,
    shape_of,
    widened,
)
from yuloh.sparse._arguments import broadcast, check_dense, promoted
from yuloh.sparse._array import Entries, Order, entries_of, is_sparse, placed
from yuloh.sparse._coordinates import Shape, linear
from yuloh.sparse._links import bar, gathered, sampled
from yuloh.sparse._meetings import met
from yuloh.sparse._unary import mapped


def _elements(x: Tensor, what: str = "x") -> Entries:
    """Return the entries of `x`, each of one number."""
    return entries_of(x, what).with_axes(x.ndim)


def _check_product(left: Shape, right: Shape) -> None:
    if len(left) < 2 or len(right) < 2:
        raise ValueError(
            f"both need rows and columns, but the shapes are {list(left)} and {list(right)}"
        )
    if differ(left[-1], right[-2]):
        raise ValueError(
            f"shapes {list(left)} and {list(right)} do not fit: {left[-1]} columns meet "
            f"{right[-2]} rows"
        )
    broadcast(left[:-2], right[:-2])


def _swapped(x: Tensor) -> Tensor:
    return yuloh.transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def applied(matrix: Entries, y: Tensor, *, transposed: bool = False) -> Tensor:
    """Return the product of `matrix`, or of its transpose, and the dense `y`."""
    values, y = promoted(matrix.values, y)
    ndim = max(matrix.axes, y.ndim)
    lead, (down, across) = ndim - matrix.axes, (-1, -2) if transposed else (-2, -1)
    own, other = (1,) * lead + matrix.shape, (1,) * (ndim - y.ndim) + shape_of(y)
    # Batch axes that only `y` has join its columns, so that the matrix is never repeated.
    shared = [axis for axis in range(ndim - 2) if own[axis] != 1]
    extra = [axis for axis in range(ndim - 2) if own[axis] == 1]
    order = [*shared, ndim - 2, *extra, ndim - 1]
    heights = [*(own[axis] for axis in shared), own[down]]
    depths = [other[axis] for axis in order[: len(heights)]]
    widths = [other[axis] for axis in order[len(heights) :]]
    batch, coordinates = [axis - lead for axis in shared], matrix.coordinates()
    rows = linear(coordinates, [*batch, matrix.axes + down], heights)
    columns = linear(coordinates, [*batch, matrix.axes + across], depths)
    moves = order != sorted(order)
    y = yuloh.transpose(reshaped(y, other), order) if moves else y
    y = reshaped(y, (math.prod(depths), 1, math.prod(widths)))
    result = gathered(y, rows, columns, math.prod(heights), reshaped(values, (matrix.length, 1)))
    result = reshaped(result, (*heights, *widths))
    return yuloh.transpose(result, [order.index(a) for a in range(ndim)]) if moves else result


def _sparse_product(x: Tensor, y: Tensor) -> Tensor:
    left, right = _elements(x).sorted(), _elements(y, "y").sorted()
    batch = right.shape[:-2]
    if y.ndim > x.ndim or any(map(differ, left.shape[x.ndim - y.ndim : -2], batch)):
        raise ValueError(
            f"two sparse tensors do not broadcast: the batch {list(left.shape[:-2])} must end "
            f"with {list(batch)}"
        )
    a, b = promoted(left.values, right.values)
    values, coordinates = met(a, left.coordinates(), b, right.coordinates())
    result = placed(values, coordinates, (*left.shape[:-1], right.shape[-1]), Order.SORTED)
    return result.like(entries_of(x)).tensor()


@public
def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the matrix product. It is sparse, in the layout of `x`, only if both are.

    Leading axes are a batch, which broadcasts if one of the two is dense.

    Examples:
        >>> x = yuloh.to_tensor([[0.0, 2.0], [0.0, 0.0]]).to_sparse_csr()
        >>> yuloh.sparse.matmul(x, yuloh.to_tensor([[1.0], [3.0]])).tolist()
        [[6.0], [0.0]]
    """
    _check_product(shape_of(x), shape_of(y))
    if not is_sparse(y):
        return finish(applied(_elements(x, "x or y"), y), name)
    if is_sparse(x):
        return finish(_sparse_product(x, y), name)
    return finish(_swapped(applied(_elements(y), _swapped(x), transposed=True)), name)


@public
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """Return the product of the sparse matrix, or matrices, `x` and the dense vector `vec`."""
    if check_dense("vec", vec).ndim != 1:
        raise ValueError(f"vec must have 1 axis, but its shape is {list(shape_of(vec))}")
    result = matmul(x, reshaped(vec, (*shape_of(vec), 1)))
    return finish(reshaped(result, shape_of(result)[:-1]), name)


def _cleared(x: Tensor) -> Tensor:
    """Return zeros, through which `x` gets a gradient of zeros."""
    return yuloh.where(yuloh.zeros_like(x, "bool"), x, yuloh.zeros_like(x))


@public
def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return `beta * input + alpha * matmul(x, y)`, which is sparse if all three are.

    If `beta` is 0, not even a NaN in `input` reaches the result.
    """
    product = matmul(x, y)
    if beta == 0:
        input = mapped(_cleared, input) if is_sparse(input) else _cleared(input)
    return finish(beta * input + alpha * product, name)


def dots(a: Tensor, b: Tensor, mask: Entries) -> Tensor:
    """Return, for each entry of `mask`, the dot product of `a[row]` and `b[column]`."""
    coordinates, batch = mask.coordinates(), range(mask.axes - 2)
    tables, indices = [], []
    for x, axis in zip(promoted(a, b), (mask.axes - 2, mask.axes - 1), strict=True):
        *lengths, width = (1,) * (mask.axes - x.ndim) + shape_of(x)
        tables.append(reshaped(x, (math.prod(lengths), 1, width)))
        indices.append(linear(coordinates, [*batch, axis], lengths))
    return reshaped(sampled(*tables, *indices), (mask.length,))


@public
def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """Return the product of the dense `x` and `y` only where the sparse `mask` has entries."""
    left, right = shape_of(check_dense("x", x)), shape_of(check_dense("y", y))
    _check_product(left, right)
    entries = _elements(mask, "mask").distinct()
    batch = broadcast(broadcast(left[:-2], right[:-2]), entries.shape[:-2])
    shape = (*batch, left[-2], right[-1])
    if len(shape) != mask.ndim or any(map(differ, shape, entries.shape)):
        raise ValueError(f"the product has shape {list(shape)}, but mask has {list(entries.shape)}")
    result = entries.holding(dots(x, _swapped(y), entries))
    return finish(result.like(entries_of(mask)).tensor(), name)


@public
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimate, at random, the `q` leading singular triples `U`, `S`, `V` of samples in rows.

    With `center` their mean is taken off, yet no dense matrix is made. `q` is at most 6 by default,
    and each of `niter` rounds makes the estimate better.
    """
    matrix = _elements(x)
    if x.ndim < 2 or not x.dtype.inexact:
        raise ValueError(f"x must be a matrix of floats, not {x.dtype.label}{list(matrix.shape)}")
    most = deferred(min, *matrix.shape[-2:])
    rank = deferred(min, 6, most) if q is None else operator.index(q)
    if below(rank, 0) or below(most, rank):
        raise ValueError(f"q must be from 0 to {most}, not {rank}")
    if niter < 0:
        raise ValueError(f"niter must not be negative, but it is {niter}")
    matrix = matrix.holding(widened(matrix.values))
    adjoint = matrix.holding(bar(matrix.values))

    def centred(samples: Tensor) -> Tensor:
        return samples - yuloh.mean(samples, -2, keepdim=True) if center else samples

    def basis_of(directions: Tensor) -> Tensor:
        return yuloh.linalg.qr(centred(applied(matrix, directions)))[0]

    def projected(basis: Tensor) -> Tensor:
        return applied(adjoint, centred(basis), transposed=True)

    basis = basis_of(yuloh.randn([matrix.shape[-1], rank], matrix.values.dtype, device=x.place))
    for _ in range(niter):
        basis = basis_of(yuloh.linalg.qr(projected(basis))[0])
    v, s, small = yuloh.linalg.svd(projected(basis))
    u = basis @ bar(_swapped(small))
    s = s if x.dtype.kind == "complex" else as_type(s, x.dtype)
    return finish(as_type(u, x.dtype), name), s, as_type(v, x.dtype)
