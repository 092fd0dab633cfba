"""Attention without a cache."""

from __future__ import annotations

from typing import Literal, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    as_type,
    check_choice,
    expect,
    finish,
    fused,
    is_tracing,
    public,
    reshaped,
    shape_of,
    widened,
)
from yuloh.incubate._checks import bounded, counts, numbers
from yuloh.nn import functional as F

MaskType: TypeAlias = Literal["none", "padding", "causal", "padding_causal", "paddle_causal"]
BiasType: TypeAlias = Literal["none", "pre_scale_bias", "post_scale_bias"]


def reach(lengths: Tensor, limit: int) -> int:
    """Return how many of `limit` positions to work on, so that each of `lengths` fits.

    A graph takes them all. Otherwise the number is a round one, which keeps kernels' plans few.
    """
    if is_tracing() or not shape_of(lengths)[0]:
        return limit
    return min(limit, -(-max(int(yuloh.max(lengths)), 1) // 32) * 32)


def additive(mask: Tensor, dtype: yuloh.dtype) -> Tensor:
    """Return what `mask` adds to the scores. A boolean or integer one is 0 where it hides."""
    if mask.dtype.kind == "float":
        return as_type(mask, dtype)
    return yuloh.log(as_type(as_type(mask, yuloh.bool), dtype))


def columns(mask: Tensor, width: int) -> Tensor:
    """Return `mask` with `width` columns. Those that it lacks repeat its last one."""
    have = shape_of(mask)[-1]
    return yuloh.index_select(mask, yuloh.clip(numbers(width, mask), max=have - 1), -1)


@fused
def _first_positions(x: Tensor, lengths: Tensor) -> Tensor:
    return yuloh.where(
        reshaped(numbers(shape_of(x)[1], x), (shape_of(x)[1], 1, 1)) < lengths, x, 0.0
    )


def first_positions(x: Tensor, lengths: Tensor) -> Tensor:
    """Return `[batch, positions, heads, width]` with zeros after each sequence's length."""
    return _first_positions(x, yuloh.unsqueeze(lengths, [1, 2, 3]))


def attend(
    q: Tensor, k: Tensor, v: Tensor, lengths: Tensor, ends: Tensor | None, mask: Tensor | None,
    scale: float | None = None, p: float = 0.0,
) -> Tensor:  # fmt: skip
    """Attend to the first `lengths` keys of each sequence; what follows them may be anything.

    Tensors are `[batch, positions, heads, width]`. `ends`, `[batch or 1, queries]`, limits the
    keys that each query sees.
    """
    limits = yuloh.unsqueeze(lengths, 1)
    limits = limits if ends is None else yuloh.minimum(limits, ends)
    visible = numbers(shape_of(k)[1], k) < yuloh.unsqueeze(limits, [1, 3])
    if mask is not None:
        visible = yuloh.where(visible, additive(mask, q.dtype), float("-inf"))
    k, v = first_positions(k, lengths), first_positions(v, lengths)
    return F.scaled_dot_product_attention(q, k, v, visible, p, scale=scale)


@public
def variable_length_memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Tensor,
    kv_seq_lens: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    pre_cache_length: int = 0,
) -> Tensor:
    """Attend within padded sequences, `[batch, heads, positions, width]`. Padding gives zeros.

    The keys begin with a prefix of `pre_cache_length`, which `kv_seq_lens` does not count and
    which every query sees. With `causal`, query i sees the other keys up to i.
    """
    batch, _, queries, _ = expect("query", query, "batch", "heads", "positions", "width")
    keys = expect("key", key, batch, "heads", "positions", "width")[2]
    own = bounded(
        counts("seq_lens", seq_lens, batch),
        queries,
        "seq_lens has {value}, but query has {high} positions",
    )
    theirs = bounded(
        counts("kv_seq_lens", kv_seq_lens, batch) + pre_cache_length, keys,
        "kv_seq_lens and the prefix make {value}, but key has {high} positions",
    )  # fmt: skip
    q, k, v = (yuloh.moveaxis(x, 1, 2) for x in (query, key, value))
    ends = reshaped(numbers(queries, q) + (pre_cache_length + 1), (1, queries)) if causal else None
    mask = None if mask is None else mask[..., :queries, :keys]
    mixed = attend(first_positions(q, own), k, v, theirs, ends, mask, scale)
    return yuloh.moveaxis(first_positions(mixed, own), 1, 2)


@public
def fused_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scaling_factor: float | None = None,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """Do `nn.functional.scaled_dot_product_attention`, with `scaling_factor` as its scale."""
    return F.scaled_dot_product_attention(
        query,
        key,
        value,
        attn_mask,
        dropout_p,
        is_causal,
        training,
        scale=scaling_factor,
        name=name,
    )


def _lengths(name: str, totals: Tensor | None, x: Tensor) -> Tensor:
    if totals is None:
        raise ValueError(f"a padding mask needs {name}")
    batch, most = shape_of(x)[:2]
    lengths = yuloh.diff(counts(name, totals, batch + 1))
    return bounded(
        lengths, most, f"{name} gives a length of {{value}}, but there are {{high}} positions"
    )


@public
def cudnn_flash_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    cu_seqlen_q: Tensor | None = None,
    cu_seqlen_k: Tensor | None = None,
    scaling_factor: float = 1.0,
    dropout_prob: float = 0.0,
    training: bool = True,
    mask_type: MaskType | None = None,
    bias_type: BiasType | None = None,
    name: str | None = None,
) -> Tensor:
    """Attend on `[batch, positions, heads, width]`, on any device.

    A padding mask takes the running totals of the lengths, which begin with 0. `bias` is added to
    the scaled scores or, as "pre_scale_bias", before the scaling.
    """
    masks = (None, "none", "padding", "causal", "padding_causal", "paddle_causal")
    check_choice("mask_type", mask_type, masks)
    check_choice("bias_type", bias_type, (None, "none", "pre_scale_bias", "post_scale_bias"))
    if bias_type is not None and (bias is None) != (bias_type == "none"):
        raise ValueError(f"bias_type is {bias_type!r}, which does not go with the bias given")
    if bias is not None and bias_type == "pre_scale_bias":
        bias = bias * scaling_factor
    causal, p = "causal" in (mask_type or ""), dropout_prob if training else 0.0
    if mask_type in (None, "none", "causal"):
        if cu_seqlen_q is not None or cu_seqlen_k is not None:
            raise ValueError("cu_seqlen_q and cu_seqlen_k need a mask_type with padding")
        return fused_dot_product_attention(q, k, v, bias, p, causal, scaling_factor, name=name)
    queries = expect("q", q, "batch", "positions", "heads", "width")[1]
    own, theirs = _lengths("cu_seqlen_q", cu_seqlen_q, q), _lengths("cu_seqlen_k", cu_seqlen_k, k)
    ends = reshaped(numbers(queries, q) + 1, (1, queries)) if causal else None
    mixed = attend(first_positions(q, own), k, v, theirs, ends, bias, scaling_factor, p)
    return finish(first_positions(mixed, own), name)


def _given(**tensors: Tensor | None) -> list[Tensor]:
    if missing := [name for name, x in tensors.items() if x is None]:
        raise ValueError(f"these options need {' and '.join(missing)}")
    return [x for x in tensors.values() if x is not None]


@public
def fused_gate_attention(
    query: Tensor,
    key: Tensor | None = None,
    query_weight: Tensor | None = None,
    key_weight: Tensor | None = None,
    value_weight: Tensor | None = None,
    qkv_weight: Tensor | None = None,
    gate_linear_weight: Tensor | None = None,
    gate_linear_bias: Tensor | None = None,
    out_linear_weight: Tensor | None = None,
    out_linear_bias: Tensor | None = None,
    nonbatched_bias: Tensor | None = None,
    attn_mask: Tensor | None = None,
    has_gating: bool = True,
    merge_qkv: bool = True,
    use_flash_attn: bool = False,  # noqa: ARG001
) -> Tensor:
    """Attend within the rows of `query`, `[batch, rows, positions, features]`, and gate the result.

    With `merge_qkv` there is one `qkv_weight`, `[3, heads, width, features]`. Otherwise there are
    three of `[features, heads, width]`, and the keys and values may come from `key`. Both biases
    of the scores broadcast to `[batch, rows, heads, queries, keys]`. `use_flash_attn` is a hint
    that changes no result.
    """
    expect("query", query, "batch", "rows", "positions", "features")
    if merge_qkv:
        if key is not None and key is not query:
            raise ValueError("a key of its own needs merge_qkv=False")
        weights = list(yuloh.transpose(_given(qkv_weight=qkv_weight)[0], [0, 3, 1, 2]))
    else:
        weights = _given(
            query_weight=query_weight, key_weight=key_weight, value_weight=value_weight
        )
    memory = query if key is None else key
    q, k, v = (
        yuloh.einsum("brpf,fhw->brhpw", x, weight)
        for x, weight in zip((query, memory, memory), weights, strict=True)
    )
    scores = yuloh.matmul(q * shape_of(q)[-1] ** -0.5, k, transpose_y=True)
    if nonbatched_bias is not None:
        flat = nonbatched_bias.ndim == 4
        scores = scores + (yuloh.unsqueeze(nonbatched_bias, 1) if flat else nonbatched_bias)
    scores = scores if attn_mask is None else scores + additive(attn_mask, scores.dtype)
    mixed = yuloh.moveaxis(yuloh.matmul(F.softmax(scores), v), 2, 3)
    if has_gating:
        weight, bias = _given(
            gate_linear_weight=gate_linear_weight, gate_linear_bias=gate_linear_bias
        )
        mixed = mixed * F.sigmoid(yuloh.einsum("brpf,fhw->brphw", query, weight) + bias)
    [weight] = _given(out_linear_weight=out_linear_weight)
    return F.linear(yuloh.flatten(mixed, 3), yuloh.flatten(weight, 0, 1), out_linear_bias)


@fused
def _masked_softmax(x: Tensor, mask: Tensor | None) -> Tensor:
    v = widened(x)
    if mask is None:
        *_, queries, keys = shape_of(x)
        v = yuloh.where(
            numbers(keys, x) <= yuloh.unsqueeze(numbers(queries, x), 1), v, float("-inf")
        )
    else:
        v = v + additive(mask, v.dtype)
    return as_type(F.softmax(v), x.dtype)


@public
def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """Return `softmax(x + mask)` over the last axis."""
    return finish(_masked_softmax(x, mask), name)


@public
def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """Return the softmax of the scores `x`, in which row i has only the columns up to i.

    Examples:
        >>> yuloh.incubate.softmax_mask_fuse_upper_triangle(yuloh.ones([1, 1, 2, 2]))[0, 0].tolist()
        [[1.0, 0.0], [0.5, 0.5]]
    """
    expect("x", x, "batch", "heads", "queries", "keys")
    return _masked_softmax(x, None)
