"""The product of two sparse matrices, from the pairs of entries that meet.

Each such pair adds to one entry of the result, so values come in triples: left, right and result.
Summing over the triples into any one of the three gives the product or one of its gradients.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

import numpy as np

from yuloh import Tensor
from yuloh.extend import ArrayType, HostArray, Primitive, Spec, derived, open_dim
from yuloh.sparse._coordinates import longs
from yuloh.sparse._links import bar
from yuloh.sparse._ordering import classes, keys_of, pointers_of, ranges

_BATCH: Final = 1 << 18  # triples that are listed at once
_RESULT: Final = 2


def _ranks(coordinates: HostArray) -> tuple[HostArray, HostArray]:
    """Return the distinct coordinates, and the rank of each entry's among them."""
    firsts, ranks = classes(keys_of(coordinates), sort=True)
    return coordinates[:, firsts], ranks


def _plan_kernel(left: HostArray, right: HostArray) -> list[HostArray]:
    """Both are sorted. Only the rows and columns that have entries are numbered."""
    from scipy.sparse import csr_array

    count, shared = left.shape[1], len(right) - 2
    inner = np.concatenate([left[len(left) - 2 - shared : -2], left[-1:]])
    middles, inner = _ranks(np.concatenate([inner, right[:-1]], axis=1))
    (row_names, rows), (column_names, columns) = _ranks(left[:-1]), _ranks(right[-1:])
    sizes = row_names.shape[1], middles.shape[1], column_names.shape[1]
    pointers = pointers_of(inner[count:], sizes[1])
    a = csr_array((np.ones(count, bool), inner[:count], pointers_of(rows, sizes[0])), sizes[:2])
    pattern = a @ csr_array((np.ones(len(columns), bool), columns, pointers), sizes[1:])
    pattern.sort_indices()
    found = np.repeat(np.arange(sizes[0]), np.diff(pattern.indptr)), pattern.indices
    return [
        np.concatenate([row_names[:, found[0]], column_names[:, found[1]]]),
        pointers[inner[:count]],
        np.diff(pointers)[inner[:count]],
        rows * sizes[2],
        columns,
        found[0] * sizes[2] + found[1],
    ]


def _plan_rule(left: ArrayType, right: ArrayType) -> list[Spec]:
    count = open_dim()
    per_left = [longs(left.shape[1])] * 3
    return [longs(left.shape[0], count), *per_left, longs(right.shape[1]), longs(count)]


# The result's coordinates; the range of right entries that each left one meets; and the numbers
# from which a pair's key, and so its place among the result's keys, follows.
_PLAN: Final = Primitive("sparse_meetings", infer=_plan_rule, kernel=_plan_kernel)


def _sum_kernel(
    u: HostArray, v: HostArray, starts: HostArray, sizes: HostArray, *keys: HostArray, into: int
) -> HostArray:
    result, ends = np.zeros(len(keys[into]), u.dtype), np.cumsum(sizes)
    cuts = np.unique(np.searchsorted(ends, np.arange(0, sizes.sum(), _BATCH), "right"))
    for first, stop in zip(cuts, [*cuts[1:], len(sizes)], strict=False):
        left = np.repeat(np.arange(first, stop), sizes[first:stop])
        right = ranges(starts[first:stop], sizes[first:stop])
        triple = [left, right, np.searchsorted(keys[2], keys[0][left] + keys[1][right])]
        target = triple.pop(into)
        np.add.at(result, target, u[triple[0]] * v[triple[1]])
    return result


def _sum_grads(
    g: Tensor, needs: Sequence[bool], u: Tensor, v: Tensor, *plan: Tensor, into: int
) -> list[Tensor | None]:
    given = dict(zip((role for role in range(3) if role != into), (u, v), strict=True))
    grads: list[Tensor | None] = []
    for role, needed in zip(given, needs, strict=False):
        others = (g if r == into else bar(given[r]) for r in range(3) if r != role)
        grads.append(_SUM(*others, *plan, into=role) if needed else None)
    return grads


_SUM: Final[Primitive] = Primitive(
    "sparse_sparse_product",
    infer=lambda u, v, starts, sizes, *keys, into: Spec(keys[into].shape, u.dtype),
    kernel=_sum_kernel,
    vjp=_sum_grads,
)


def met(a: Tensor, left: Tensor, b: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Return the values and coordinates of a product. `right` has the last batch axes of `left`."""
    coordinates, *plan = derived(_PLAN, left, right)
    return _SUM(a, b, *plan, into=_RESULT), coordinates
