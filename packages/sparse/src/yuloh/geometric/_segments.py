"""Reductions over the rows that have the same id."""

from __future__ import annotations

from typing import Final

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    ArrayType,
    HostArray,
    Primitive,
    Spec,
    as_type,
    derived,
    differ,
    finish,
    open_dim,
    public,
    reshaped,
    shape_of,
    widened,
)
from yuloh.sparse._arguments import check_dense, vector
from yuloh.sparse._links import segmented
from yuloh.sparse._ordering import check_range

_MOST_SEGMENTS: Final = 1 << 40


def _tally_rule(ids: ArrayType, count: int | None, what: str) -> list[Spec]:  # noqa: ARG001
    length = open_dim() if count is None else count
    return [Spec(ids.shape, yuloh.int64), Spec((length,), yuloh.int64)]


def _tally_kernel(ids: HostArray, count: int | None, what: str) -> list[HostArray]:
    check_range(ids, _MOST_SEGMENTS if count is None else count, f"{what}[")
    ids = ids.astype(np.int64)
    return [ids, np.bincount(ids, minlength=count or 0)]


_TALLY: Final = Primitive("sparse_tally", infer=_tally_rule, kernel=_tally_kernel)


def tallied(what: str, ids: Tensor, count: int | None) -> tuple[Tensor, Tensor]:
    """Return `ids`, checked and in int64, and how often each of `count` occurs."""
    checked, sizes = derived(_TALLY, vector(what, ids), count=count, what=what)
    return checked, sizes


def per_row(sizes: Tensor, like: Tensor) -> Tensor:
    """Return one number for each row, such that it broadcasts against `like`."""
    return reshaped(as_type(sizes, like.dtype), (shape_of(sizes)[0], *[1] * (like.ndim - 1)))


def averaged(sums: Tensor, sizes: Tensor) -> Tensor:
    """Return the means of rows that are `sums`. Those of integers are rounded towards zero."""
    divisors = per_row(yuloh.clip(sizes, 1), sums)
    if sums.dtype.inexact:
        return sums / divisors
    return yuloh.divide(sums, divisors, rounding_mode="trunc")


def check_rows(what: str, x: Tensor) -> None:
    """Refuse an `x` that is not a dense tensor with rows of numbers."""
    if not check_dense(what, x).ndim:
        raise ValueError(f"{what} must have an axis of rows, but it is 0-d")
    if x.dtype is yuloh.bool:
        raise TypeError(f"{what} must hold numbers, not bool")


def _segment(data: Tensor, segment_ids: Tensor, how: str) -> Tensor:
    check_rows("data", data)
    ids, sizes = tallied("segment_ids", segment_ids, None)
    if differ(shape_of(ids)[0], shape_of(data)[0]):
        raise ValueError(f"data has {shape_of(data)[0]} rows, but there are {len(ids)} segment_ids")
    [count] = shape_of(sizes)
    if how != "mean":
        return segmented(data, ids, count, how)
    return as_type(averaged(segmented(widened(data), ids, count), sizes), data.dtype)


@public
def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return the sum of the rows of `data` for each id up to the largest. Ids come in any order.

    Examples:
        >>> data, ids = yuloh.to_tensor([1.0, 2.0, 4.0]), yuloh.to_tensor([0, 0, 2])
        >>> yuloh.geometric.segment_sum(data, ids).tolist()
        [3.0, 0.0, 4.0]
    """
    return finish(_segment(data, segment_ids, "sum"), name)


@public
def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return the mean of the rows of `data` for each id, and zeros for an id that has none."""
    return finish(_segment(data, segment_ids, "mean"), name)


@public
def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return the maximum of the rows of `data` for each id, and zeros for an id that has none."""
    return finish(_segment(data, segment_ids, "max"), name)


@public
def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return the minimum of the rows of `data` for each id, and zeros for an id that has none."""
    return finish(_segment(data, segment_ids, "min"), name)
