"""Scaled dot-product attention."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from yuloh._array import dtypes
from yuloh._array.dims import differ
from yuloh._engine.basics import as_type, check_broadcasts_to
from yuloh._engine.modes import Tensors
from yuloh._engine.programs import in_tests
from yuloh._engine.promotion import common_dtype
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped, stretched
from yuloh._ops.nn import fused
from yuloh._ops.nn.attention_blocks import (
    Extra,
    Limits,
    choosing,
    goes_by_blocks,
    limited_attention,
    numbered,
)
from yuloh._ops.nn.formulas import check_float
from yuloh._ops.random_bits import random_bits, stream_of
from yuloh._ops.shaping import swapped

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = ["scaled_dot_product_attention", "sdp_kernel"]


def _check_fit(query: Tensor, key: Tensor, value: Tensor) -> None:
    for x in (query, key, value):
        check_float(x)
    (batch, heads, _, width), keys, values = map(shape_of, (query, key, value))
    for what, first, second in [
        ("query and key have batches of", batch, batch if keys[0] == 1 else keys[0]),
        ("key and value have batches of", keys[0], values[0]),
        ("query and key have heads of width", width, keys[3]),
        ("key and value have lengths of", keys[2], values[2]),
    ]:
        if differ(first, second):
            raise ValueError(f"{what} {first} and {second}")
    for shared in (keys[1], values[1]):
        if shared != heads and (shared == 0 or differ(heads % shared, 0)):
            raise ValueError(f"the query's {heads} heads cannot share {shared} heads evenly")


def for_each_head(x: Tensor, heads: int) -> Tensor:
    """Repeat each head of `x` for the neighbouring heads of the query that share it."""
    batch, have, *rest = shape_of(x)
    if have == heads:
        return x
    repeated = stretched(reshaped(x, (batch, have, 1, *rest)), (batch, have, heads // have, *rest))
    return reshaped(repeated, (batch, heads, *rest))


def query_numbers(query: Tensor) -> Tensor:
    """Return the number of each query, in the shape that `Limits` want."""
    return reshaped(numbered(query), (1, 1, shape_of(query)[2], 1))


def fresh_noise(like: Tensor) -> Tensor:
    """Return a key and a counter from which all the numbers of one dropout follow."""
    return random_bits(*stream_of(like.place).draw((2,)))


@in_tests(p=0.0)
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    limits: Limits | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    p: float = 0.0,
    noise: Tensor | None = None,
    cap: float = 0.0,
    extra: Extra = None,
) -> Tensors:
    """Check and do `limited_attention`. With `causal`, query i sees the keys up to i."""
    _check_fit(query, key, value)
    if not 0 <= p <= 1:
        raise ValueError(f"the rate of dropout must be in [0, 1], not {p}")
    if not query.dtype is key.dtype is value.dtype:  # as happens under autocast
        dtype = common_dtype(query._type, key._type, value._type)
        query, key, value = (as_type(x, dtype) for x in (query, key, value))
    batch, heads, queries, width = shape_of(query)
    scores = (batch, heads, queries, shape_of(key)[2])
    key, value = for_each_head(key, heads), for_each_head(value, heads)
    scale = (1.0 if width == 0 else width**-0.5) if scale is None else float(scale)
    plain = mask is None and limits is None and noise is None and not (cap or extra)
    if plain and not goes_by_blocks(scores):
        draw = stream_of(query.place).draw(scores) if p else (None, None)
        return (fused.attention(query, key, value, None, *draw, scale=scale, causal=causal, p=p),)
    if mask is not None:
        if mask.dtype is not dtypes.bool and mask.dtype.kind != "float":
            raise TypeError(f"the mask must be bool or float, not {mask.dtype.label}")
        check_broadcasts_to(shape_of(mask), scores)
        mask = reshaped(mask, (*(1,) * (4 - mask.ndim), *shape_of(mask)))
    limits = Limits() if limits is None else limits
    if causal:
        limits = limits._replace(end=query_numbers(query) + 1)
    noise = None if not p else fresh_noise(query) if noise is None else noise
    return limited_attention(
        query,
        key,
        value,
        mask,
        noise,
        limits,
        scale=scale,
        cap=cap,
        p=p,
        extra=extra,
        causal=causal,
    )


def heads_first(what: str, x: Tensor, batched: bool = True) -> Tensor:
    """Return `[batch, heads, positions, width]` for `what`, which has positions first."""
    if x.ndim != 3 + batched:
        axes = "batch, " * batched + "positions, heads, width"
        raise ValueError(f"{what} must have shape [{axes}], not {list(shape_of(x))}")
    return swapped(x if batched else reshaped(x, (1, *shape_of(x))), 1, 2)


def positions_first(x: Tensor, batched: bool = True) -> Tensor:
    """Undo `heads_first`."""
    x = swapped(x, 1, 2)
    return x if batched else reshaped(x, shape_of(x)[1:])


def split_inputs(
    query: Tensor, key: Tensor, value: Tensor, batched: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Do `heads_first` to all three."""
    return (
        heads_first("query", query, batched),
        heads_first("key", key, batched),
        heads_first("value", value, batched),
    )


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return `softmax(scale * query @ key.T + attn_mask) @ value` for each head.

    Tensors are `[batch, positions, heads, width]`, or lack the batch. With `enable_gqa`,
    neighbouring heads of the query may share a head of the key and the value. The mask broadcasts
    to `[batch, heads, queries, keys]`; a boolean one is true where a query may attend. With
    `is_causal`, query i sees the keys up to i. A query that sees no key gives zeros. Memory grows
    only linearly with the positions, in the backward pass too.

    Examples:
        >>> same, value = yuloh.ones([2, 1, 1]), yuloh.to_tensor([[[2.0]], [[4.0]]])
        >>> attention = yuloh.nn.functional.scaled_dot_product_attention
        >>> attention(same, same, value, is_causal=True).flatten().tolist()
        [2.0, 3.0]
    """
    if backend is not None:
        raise ValueError(f"backend must be None, not {backend!r}; see nn.attention.sdpa_kernel")
    batched = query.ndim != 3
    q, k, v = split_inputs(query, key, value, batched)
    if not enable_gqa and any(differ(shape_of(x)[1], shape_of(q)[1]) for x in (k, v)):
        counts = ", ".join(str(shape_of(x)[1]) for x in (q, k, v))
        raise ValueError(f"query, key and value have {counts} heads, which needs enable_gqa")
    p = float(dropout_p) if training else 0.0
    [mixed] = attend(q, k, v, attn_mask, causal=bool(is_causal), scale=scale, p=p)
    return finish(positions_first(mixed, batched), name)


def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> contextlib.AbstractContextManager[None]:
    """Limit, inside a `with` block, how attention is computed.

    "Math" holds all the scores at once; both of the others go by blocks of queries.
    """
    return choosing(whole=enable_math, blocks=enable_flash or enable_mem_efficient)
