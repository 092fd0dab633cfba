"""Activations of the stored values, and attention over the pairs that a sparse mask allows."""

from __future__ import annotations

import math

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, expect, finish, public, reshaped, shape_of, widened
from yuloh.nn import functional
from yuloh.sparse import _coordinates
from yuloh.sparse._arguments import axis_of, check_dense, promoted
from yuloh.sparse._array import Entries, entries_of
from yuloh.sparse._links import segmented, take
from yuloh.sparse._products import applied, dots
from yuloh.sparse._shaping import in_shape
from yuloh.sparse._unary import mapped


@public
def relu(x: Tensor, name: str | None = None) -> Tensor:
    """Return `max(x, 0)`. An entry that becomes zero stays stored."""
    return mapped(functional.relu, x, name)


@public
def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x` limited to [0, 6]."""
    return mapped(functional.relu6, x, name)


@public
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """Return `x`, with its negative values multiplied by `negative_slope`."""
    return mapped(lambda values: functional.leaky_relu(values, negative_slope), x, name)


def _shares(scores: Tensor, entries: Entries, axis: int) -> Tensor:
    """Return the softmax of `scores` over the entries that differ only along `axis`."""
    others = [None if a == axis else a for a in range(entries.axes)]
    lanes, ids = _coordinates.merged(_coordinates.picked(entries.coordinates(), others), sort=True)
    count = shape_of(lanes)[1]
    top = segmented(scores.detach(), ids, count, "max")
    powers = yuloh.exp(scores - take(yuloh.where(top == -math.inf, 0.0, top), ids))
    totals = segmented(powers, ids, count)
    return powers / take(yuloh.where(totals == 0, 1.0, totals), ids)


@public
def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Return the softmax of the stored values along `axis`. The rest counts as minus infinity.

    Examples:
        >>> x = yuloh.to_tensor([[3.0, 0.0, 3.0]]).to_sparse_csr()
        >>> yuloh.sparse.nn.functional.softmax(x).to_dense().tolist()
        [[0.5, 0.0, 0.5]]
    """
    entries, axis = entries_of(x).distinct(), axis_of(axis, x.ndim)
    if x.dtype.kind != "float":
        raise TypeError(f"x must hold floats, not {x.dtype.label}")
    if axis >= entries.axes:
        values = functional.softmax(entries.values, axis - entries.axes + 1)
    else:
        values = as_type(_shares(widened(entries.values), entries, axis), x.dtype)
    return finish(entries.holding(values).tensor(), name)


@public
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return scaled dot-product attention over the pairs at which `sparse_mask` has entries.

    `query`, `key` and `value` are `[batch, heads, length, width]`, and `sparse_mask` is
    `[batch * heads, queries, keys]`. A zero in `key_padding_mask` (`[batch, keys]`) or in
    `attn_mask` (`[queries, keys]`) hides a pair too. A query that sees no key gives zeros.
    """
    batch, heads, queries, width = expect("query", query, "batch", "heads", "queries", "width")
    keys = expect("key", key, batch, heads, "keys", width)[2]
    expect("value", value, batch, heads, keys, "width")
    pairs = entries_of(sparse_mask, "sparse_mask")
    expect("sparse_mask", sparse_mask, batch * heads, queries, keys, kind=None)
    pairs = in_shape(pairs.with_axes(3).distinct(), (batch, heads, queries, keys), 4)
    query, key, value = promoted(*map(check_dense, ("query", "key", "value"), (query, key, value)))
    scores = dots(widened(query) * width**-0.5, widened(key), pairs)
    masks = []
    if key_padding_mask is not None:
        expect("key_padding_mask", key_padding_mask, batch, keys, kind=None)
        masks.append(
            reshaped(check_dense("key_padding_mask", key_padding_mask), (batch, 1, 1, keys))
        )
    if attn_mask is not None:
        expect("attn_mask", attn_mask, queries, keys, kind=None)
        masks.append(check_dense("attn_mask", attn_mask))
    for mask in masks:
        scores = yuloh.where(pairs.array.read(mask) != 0, scores, -math.inf)
    result = applied(pairs.holding(_shares(scores, pairs, 3)), widened(value))
    return finish(as_type(result, query.dtype), name)
