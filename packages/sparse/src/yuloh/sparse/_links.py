"""Moving rows along links, which is what sparse products and message passing both do.

Link `e` leads from row `sources[e]` of one tensor to row `targets[e]` of another. A row is some
heads of equal width, and a link may have a weight for each head. `gathered` and `sampled` are each
other's gradients, so both have gradients of every order, and neither stores a row for each link.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    ArrayType,
    HostArray,
    Primitive,
    Spec,
    derived,
    differ,
    reshaped,
    shape_of,
)
from yuloh.sparse._kernels import register
from yuloh.sparse._ordering import check_range, pointers_of, stable_order

# They work on tensors, on NumPy's arrays and on the registers of a kernel.
MESSAGES: Final[dict[str, Callable[[Any, Any], Any]]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def bar(x: Tensor) -> Tensor:
    """Return the complex conjugate, which is `x` itself if it is real."""
    return yuloh.conj(x) if x.dtype.kind == "complex" else x


def _grouping_kernel(
    targets: HostArray, sources: HostArray, count: int, limit: int
) -> list[HostArray]:
    check_range(targets, count, "targets[")
    check_range(sources, limit, "sources[")
    order = stable_order(targets)
    return [pointers_of(targets, count), order, sources[order]]


# The links sorted by target: where each target's begin, their numbers, and their sources.
_GROUPING: Final = Primitive(
    "sparse_grouping",
    infer=lambda targets, sources, count, limit: [
        Spec((count + 1,), yuloh.int64),
        *[Spec(targets.shape, yuloh.int64)] * 2,
    ],
    kernel=_grouping_kernel,
)
POSITIONS: Final[Primitive] = Primitive(
    "sparse_positions",
    infer=lambda indices: Spec(indices.shape, yuloh.int64),
    kernel=lambda indices: np.arange(len(indices)),
)


def _check_links(x: ArrayType, order: ArrayType, weights: Sequence[ArrayType]) -> None:
    """The kernels count on these, and open lengths show only at run time whether they hold."""
    for y in weights:
        if any(map(differ, y.shape, (order.shape[0], x.shape[1]))):
            raise ValueError(
                f"there are {order.shape[0]} links of {x.shape[1]} heads, but their values have "
                f"shape {list(y.shape)}"
            )
        if y.dtype is not x.dtype:
            raise TypeError(f"the dtypes {x.dtype.label} and {y.dtype.label} differ")


def _product_rule(x: ArrayType, *rest: ArrayType, count: int) -> Spec:
    _check_links(x, rest[1], rest[5:])
    return Spec((count, *x.shape[1:]), x.dtype)


def _product_kernel(*arrays: HostArray, count: int) -> HostArray:
    from scipy.sparse import csr_array

    x, pointers, order, sources, _, _, *weights = arrays
    limit, heads, width = x.shape
    result = np.zeros_like(x, shape=(count, heads, width), order="C")
    if not (result.size and len(order)):
        return result
    if not weights:
        ones = np.ones_like(order, dtype=x.dtype)
        every = csr_array((ones, sources, pointers), shape=(count, limit))
        result[:] = (every @ x.reshape(limit, heads * width)).reshape(result.shape)
    for head in range(heads if weights else 0):
        one = csr_array((weights[0][order, head], sources, pointers), shape=(count, limit))
        result[:, head] = one @ x[:, head]
    return result


def _product_grads(
    g: Tensor, needs: Sequence[bool], x: Tensor, *rest: Tensor, count: int  # noqa: ARG001
) -> list[Tensor | None]:  # fmt: skip
    targets, sources, *weights = rest[3:]
    grads: list[Tensor | None] = [None] * len(needs)
    if needs[0]:
        grads[0] = gathered(g, sources, targets, shape_of(x)[0], *map(bar, weights))
    if weights and needs[-1]:
        grads[-1] = sampled(g, bar(x), targets, sources)
    return grads


_PRODUCT: Final = Primitive(
    "sparse_product", infer=_product_rule, kernel=_product_kernel, vjp=_product_grads
)
register(_PRODUCT, "cpu", "links.product")
register(_PRODUCT, "gpu", "cupy.product")


def gathered(x: Tensor, targets: Tensor, sources: Tensor, count: int, *weights: Tensor) -> Tensor:
    """Return `count` rows, each the sum of the rows of `x` that lead to it, times their weights.

    `x` is `[rows, heads, width]` and the weights, if given, `[links, heads]`. Indices are int64.
    """
    groups = derived(_GROUPING, targets, sources, count=count, limit=shape_of(x)[0])
    return _PRODUCT(x, *groups, targets, sources, *weights, count=count)


def _sampled_rule(a: ArrayType, b: ArrayType, rows: ArrayType, columns: ArrayType) -> Spec:
    if any(map(differ, (*a.shape[1:], *rows.shape), (*b.shape[1:], *columns.shape))):
        raise ValueError(f"rows of shapes {list(a.shape[1:])} and {list(b.shape[1:])} do not fit")
    if a.dtype is not b.dtype:
        raise TypeError(f"the dtypes {a.dtype.label} and {b.dtype.label} differ")
    return Spec((*rows.shape, a.shape[1]), a.dtype)


def _sampled_kernel(a: HostArray, b: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
    """It gathers only some of the rows at a time."""
    result = np.empty_like(a, shape=(len(rows), a.shape[1]), order="C")
    step = max(1, (1 << 18) // max(1, math.prod(a.shape[1:])))
    for start in range(0, len(rows), step):
        some = slice(start, start + step)
        result[some] = (a[rows[some]] * b[columns[some]]).sum(-1)
    return result


_SAMPLED: Final = Primitive(
    "sparse_sampled_product",
    infer=_sampled_rule,
    kernel=_sampled_kernel,
    grads=[
        lambda g, a, b, rows, columns: gathered(bar(b), rows, columns, shape_of(a)[0], g),
        lambda g, a, b, rows, columns: gathered(bar(a), columns, rows, shape_of(b)[0], g),
    ],
)
register(_SAMPLED, "cpu", "links.sampled")
register(_SAMPLED, "gpu", "cupy.sampled")


def sampled(a: Tensor, b: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return `[links, heads]`: the dot products of the heads of `a[rows]` and `b[columns]`."""
    return _SAMPLED(a, b, rows, columns)


def _winners_rule(x: ArrayType, *rest: ArrayType, count: int, **_: object) -> Spec:
    if x.dtype.kind == "complex":
        raise TypeError("complex numbers have no largest or smallest")
    _check_links(x, rest[1], rest[3:])
    return Spec((count, *x.shape[1:]), yuloh.int64)


def _winners_kernel(
    x: HostArray, pointers: HostArray, order: HostArray, sources: HostArray, *y: HostArray,
    count: int, message: str, largest: bool,
) -> HostArray:  # fmt: skip
    result, sizes = np.full((count, *x.shape[1:]), -1), np.diff(pointers)
    filled = np.flatnonzero(sizes)
    starts, fold = pointers[filled], np.maximum if largest else np.minimum
    for head, column in np.ndindex(x.shape[1:] if filled.size else (0, 0)):
        terms = x[sources, head, column]
        terms = MESSAGES[message](terms, y[0][order, head]) if y else terms
        best = np.repeat(fold.reduceat(terms, starts), sizes[filled])
        hits = np.flatnonzero((terms == best) | (terms != terms))
        result[filled, head, column] = order[hits[np.searchsorted(hits, starts)]]
    return result


# For each element of each target, the first link that brings the extreme, or -1 if none comes.
_WINNERS: Final = Primitive("sparse_winners", infer=_winners_rule, kernel=_winners_kernel)
register(_WINNERS, "cpu", "links.winners")


def take(x: Tensor, rows: Tensor) -> Tensor:
    """Return the `rows` of `x`."""
    return yuloh.index_select(x, rows, 0)


def _picked(x: Tensor, rows: Tensor) -> Tensor:
    """Return `x[rows[i, j], j]`, or zero where `rows` has the number of rows of `x`."""
    spare = yuloh.zeros([1, *shape_of(x)[1:]], x.dtype, device=x.place)
    return yuloh.take_along_axis(yuloh.concat([x, spare]), rows, 0, broadcast=False)


def extreme(
    x: Tensor, targets: Tensor, sources: Tensor, count: int, *y: Tensor, largest: bool,
    message: str = "add",
) -> Tensor:  # fmt: skip
    """As `gathered`, but return the largest or smallest `message` of `x` and `y`, or else 0."""
    limit, heads, width = shape_of(x)
    groups = derived(_GROUPING, targets, sources, count=count, limit=limit)
    links = _WINNERS(x, *groups, *y, count=count, message=message, largest=largest)
    reached = links >= 0
    links = yuloh.where(reached, links, shape_of(sources)[0])
    flat = reshaped(links, (count * heads * width,))
    rows = reshaped(_picked(sources, flat), (count, heads, width))
    result = _picked(x, yuloh.where(reached, rows, limit))
    if not y:
        return result
    others = _picked(y[0], reshaped(yuloh.transpose(links, [0, 2, 1]), (count * width, heads)))
    others = yuloh.transpose(reshaped(others, (count, width, heads)), [0, 2, 1])
    best: Tensor = MESSAGES[message](result, yuloh.where(reached, others, int(message == "div")))
    return best


def segmented(data: Tensor, ids: Tensor, count: int, how: str = "sum") -> Tensor:
    """Return the "sum", "max" or "min" of the rows of `data` that have each of `count` ids."""
    length, *features = shape_of(data)
    x, [sources] = reshaped(data, (length, 1, math.prod(features))), derived(POSITIONS, ids)
    if how == "sum":
        return reshaped(gathered(x, ids, sources, count), (count, *features))
    return reshaped(extreme(x, ids, sources, count, largest=how == "max"), (count, *features))
