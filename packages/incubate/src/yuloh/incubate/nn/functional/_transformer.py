"""The blocks of a transformer, and a whole stack of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, overload

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, below, check_choice, expect, finish, public, shape_of
from yuloh.incubate._checks import bounded, counts, numbers, single_process
from yuloh.incubate.nn.functional._attention import additive, attend, first_positions
from yuloh.incubate.nn.functional._caches import continued, split_heads, turned
from yuloh.incubate.nn.functional._dense import Activation, activated
from yuloh.incubate.nn.functional._norms import DropoutMode, dropped, normalized
from yuloh.nn import functional as F

NormType: TypeAlias = Literal["layernorm", "rmsnorm"]
Weights: TypeAlias = Sequence[Tensor]
Biases: TypeAlias = Sequence[Tensor | None] | None


def _projected(x: Tensor, weight: Tensor, bias: Tensor | None, features_last: bool) -> Tensor:
    """Return `x` times a weight whose other axes count as one."""
    matrix = yuloh.t(yuloh.flatten(weight, 0, -2)) if features_last else yuloh.flatten(weight, 1)
    return F.linear(x, matrix, None if bias is None else yuloh.flatten(bias))


def _mixed(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, lengths: Tensor | None, p: float,
    training: bool, mode: DropoutMode,
) -> Tensor:  # fmt: skip
    rate = p if training else 0.0
    if lengths is None:
        mask = None if mask is None else additive(mask, q.dtype)
        mixed = F.scaled_dot_product_attention(q, k, v, mask, rate)
    else:
        mixed = attend(q, k, v, lengths, None, mask, p=rate)
    return mixed * (1 - p) if mode == "downscale_in_infer" else mixed


@public
def fused_feedforward(
    x: Tensor,
    linear1_weight: Tensor,
    linear2_weight: Tensor,
    linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None,
    ln1_scale: Tensor | None = None,
    ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None,
    ln2_bias: Tensor | None = None,
    dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5,
    activation: Activation = "relu",
    ln1_epsilon: float = 1e-5,
    ln2_epsilon: float = 1e-5,
    pre_layer_norm: bool = False,
    training: bool = True,
    mode: DropoutMode = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return `x + dropout2(linear2(dropout1(activation(linear1(x)))))`, with one layer norm.

    That is `ln1` before `linear1` if `pre_layer_norm`, and otherwise `ln2` at the end.
    """
    single_process(ring_id)
    y = normalized(x, ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x
    y = activated(F.linear(y, linear1_weight, linear1_bias), activation)
    y = F.linear(dropped(y, dropout1_rate, training, mode), linear2_weight, linear2_bias)
    y = dropped(y, dropout2_rate, training, mode)
    y = x + y if add_residual else y
    return finish(y if pre_layer_norm else normalized(y, ln2_scale, ln2_bias, ln2_epsilon), name)


@overload
def fused_multi_head_attention(
    x: Tensor, qkv_weight: Tensor, linear_weight: Tensor, pre_layer_norm: bool = ...,
    pre_ln_scale: Tensor | None = ..., pre_ln_bias: Tensor | None = ...,
    ln_scale: Tensor | None = ..., ln_bias: Tensor | None = ..., pre_ln_epsilon: float = ...,
    qkv_bias: Tensor | None = ..., linear_bias: Tensor | None = ..., cache_kv: None = ...,
    attn_mask: Tensor | None = ..., dropout_rate: float = ..., attn_dropout_rate: float = ...,
    ln_epsilon: float = ..., training: bool = ..., mode: DropoutMode = ..., ring_id: int = ...,
    add_residual: bool = ..., num_heads: int = ..., transpose_qkv_wb: bool = ...,
    name: str | None = ...,
) -> Tensor: ...  # fmt: skip
@overload
def fused_multi_head_attention(
    x: Tensor, qkv_weight: Tensor, linear_weight: Tensor, pre_layer_norm: bool = ...,
    pre_ln_scale: Tensor | None = ..., pre_ln_bias: Tensor | None = ...,
    ln_scale: Tensor | None = ..., ln_bias: Tensor | None = ..., pre_ln_epsilon: float = ...,
    qkv_bias: Tensor | None = ..., linear_bias: Tensor | None = ..., *, cache_kv: Tensor,
    attn_mask: Tensor | None = ..., dropout_rate: float = ..., attn_dropout_rate: float = ...,
    ln_epsilon: float = ..., training: bool = ..., mode: DropoutMode = ..., ring_id: int = ...,
    add_residual: bool = ..., num_heads: int = ..., transpose_qkv_wb: bool = ...,
    name: str | None = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def fused_multi_head_attention(
    x: Tensor, qkv_weight: Tensor, linear_weight: Tensor, pre_layer_norm: bool,
    pre_ln_scale: Tensor | None, pre_ln_bias: Tensor | None, ln_scale: Tensor | None,
    ln_bias: Tensor | None, pre_ln_epsilon: float, qkv_bias: Tensor | None,
    linear_bias: Tensor | None, cache_kv: Tensor, attn_mask: Tensor | None = ...,
    dropout_rate: float = ..., attn_dropout_rate: float = ..., ln_epsilon: float = ...,
    training: bool = ..., mode: DropoutMode = ..., ring_id: int = ..., add_residual: bool = ...,
    num_heads: int = ..., transpose_qkv_wb: bool = ..., name: str | None = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@public
def fused_multi_head_attention(
    x: Tensor,
    qkv_weight: Tensor,
    linear_weight: Tensor,
    pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None,
    pre_ln_bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    pre_ln_epsilon: float = 1e-5,
    qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None,
    cache_kv: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5,
    attn_dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: DropoutMode = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    num_heads: int = -1,
    transpose_qkv_wb: bool = False,
    name: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return `x + dropout(linear(self_attention(x)))`, with a layer norm before it or after.

    `qkv_weight` is `[3, heads, width, features]` or, with `transpose_qkv_wb` and `num_heads`,
    `[features, 3 * features]`. Given a `cache_kv`, `[2, batch, heads, positions, width]`, a longer
    one is returned too.
    """
    single_process(ring_id)
    batch, _, features = expect("x", x, "batch", "positions", "features")
    if transpose_qkv_wb:
        total = expect("qkv_weight", qkv_weight, features, "3 * features")[1]
        if num_heads < 1 or total % (3 * num_heads):
            raise ValueError(
                f"num_heads must divide {total // 3} features, which {num_heads} does not"
            )
        heads, width = num_heads, total // 3 // num_heads
    else:
        wanted = num_heads if num_heads > 0 else "heads"
        _, heads, width, _ = expect("qkv_weight", qkv_weight, 3, wanted, "width", features)
    y = normalized(x, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    q, k, v = split_heads(_projected(y, qkv_weight, qkv_bias, not transpose_qkv_wb), heads, width)
    if cache_kv is not None:
        expect("cache_kv", cache_kv, 2, batch, heads, "positions", width)
        cache_kv = yuloh.concat([cache_kv, yuloh.moveaxis(yuloh.stack([k, v]), 2, 3)], 3)
        k, v = yuloh.moveaxis(cache_kv, 2, 3)
    y = _mixed(q, k, v, attn_mask, None, attn_dropout_rate, training, mode)
    y = F.linear(yuloh.flatten(y, 2), linear_weight, linear_bias)
    y = dropped(y, dropout_rate, training, mode)
    y = x + y if add_residual else y
    y = finish(y if pre_layer_norm else normalized(y, ln_scale, ln_bias, ln_epsilon), name)
    return y if cache_kv is None else (y, cache_kv)


def _heads_of(weight: Tensor, features: int, features_last: bool, groups: int) -> tuple[int, int]:
    """Return the number of heads of keys, and their width."""
    inner = ["heads", "width"] if groups > 0 else [3, "heads", "width"]
    wanted = (*inner, features) if features_last else (features, *inner)
    shape = expect("each of qkv_weights", weight, *wanted)
    heads, width = (shape[:-1] if features_last else shape)[-2:]
    return groups if groups > 0 else heads, width


def _with_prefix(k: Tensor, v: Tensor, prefix: Tensor | None) -> tuple[Tensor, Tensor]:
    if prefix is None:
        return k, v
    batch, _, heads, width = shape_of(k)
    expect("each of pre_caches", prefix, 2, batch, heads, "positions", width)
    keys, values = yuloh.moveaxis(as_type(prefix, k.dtype), 2, 3)
    return yuloh.concat([keys, k], 1), yuloh.concat([values, v], 1)


def _store(cache: Tensor, k: Tensor, v: Tensor) -> None:
    batch, length, heads, width = shape_of(k)
    room = expect("each of cache_kvs", cache, 2, batch, heads, "positions", width)[3]
    if below(room, length):
        raise ValueError(f"each of cache_kvs has room for {room} positions, but needs {length}")
    with yuloh.no_grad():
        cache[:, :, :, :length] = as_type(yuloh.moveaxis(yuloh.stack([k, v]), 2, 3), cache.dtype)


@overload
def fused_multi_transformer(
    x: Tensor, ln_scales: Weights, ln_biases: Biases, qkv_weights: Weights, qkv_biases: Biases,
    linear_weights: Weights, linear_biases: Biases, ffn_ln_scales: Weights, ffn_ln_biases: Biases,
    ffn1_weights: Weights, ffn1_biases: Biases, ffn2_weights: Weights, ffn2_biases: Biases,
    pre_layer_norm: bool = ..., epsilon: float = ..., residual_alpha: float = ...,
    cache_kvs: None = ..., beam_offset: Tensor | None = ..., pre_caches: Weights | None = ...,
    seq_lens: Tensor | None = ..., rotary_embs: Tensor | None = ..., time_step: Tensor | None = ...,
    attn_mask: Tensor | None = ..., dropout_rate: float = ..., rotary_emb_dims: int = ...,
    activation: Activation = ..., training: bool = ..., mode: DropoutMode = ...,
    trans_qkvw: bool = ..., ring_id: int = ..., norm_type: NormType = ...,
    use_neox_rotary_style: bool = ..., gqa_group_size: int = ..., name: str | None = ...,
) -> Tensor: ...  # fmt: skip
@overload
def fused_multi_transformer(
    x: Tensor, ln_scales: Weights, ln_biases: Biases, qkv_weights: Weights, qkv_biases: Biases,
    linear_weights: Weights, linear_biases: Biases, ffn_ln_scales: Weights, ffn_ln_biases: Biases,
    ffn1_weights: Weights, ffn1_biases: Biases, ffn2_weights: Weights, ffn2_biases: Biases,
    pre_layer_norm: bool = ..., epsilon: float = ..., residual_alpha: float = ..., *,
    cache_kvs: Weights, beam_offset: Tensor | None = ..., pre_caches: Weights | None = ...,
    seq_lens: Tensor | None = ..., rotary_embs: Tensor | None = ..., time_step: Tensor | None = ...,
    attn_mask: Tensor | None = ..., dropout_rate: float = ..., rotary_emb_dims: int = ...,
    activation: Activation = ..., training: bool = ..., mode: DropoutMode = ...,
    trans_qkvw: bool = ..., ring_id: int = ..., norm_type: NormType = ...,
    use_neox_rotary_style: bool = ..., gqa_group_size: int = ..., name: str | None = ...,
) -> tuple[Tensor, list[Tensor]]: ...  # fmt: skip
@overload
def fused_multi_transformer(
    x: Tensor, ln_scales: Weights, ln_biases: Biases, qkv_weights: Weights, qkv_biases: Biases,
    linear_weights: Weights, linear_biases: Biases, ffn_ln_scales: Weights, ffn_ln_biases: Biases,
    ffn1_weights: Weights, ffn1_biases: Biases, ffn2_weights: Weights, ffn2_biases: Biases,
    pre_layer_norm: bool, epsilon: float, residual_alpha: float, cache_kvs: Weights,
    beam_offset: Tensor | None = ..., pre_caches: Weights | None = ...,
    seq_lens: Tensor | None = ..., rotary_embs: Tensor | None = ..., time_step: Tensor | None = ...,
    attn_mask: Tensor | None = ..., dropout_rate: float = ..., rotary_emb_dims: int = ...,
    activation: Activation = ..., training: bool = ..., mode: DropoutMode = ...,
    trans_qkvw: bool = ..., ring_id: int = ..., norm_type: NormType = ...,
    use_neox_rotary_style: bool = ..., gqa_group_size: int = ..., name: str | None = ...,
) -> tuple[Tensor, list[Tensor]]: ...  # fmt: skip
@public
def fused_multi_transformer(
    x: Tensor,
    ln_scales: Weights,
    ln_biases: Biases,
    qkv_weights: Weights,
    qkv_biases: Biases,
    linear_weights: Weights,
    linear_biases: Biases,
    ffn_ln_scales: Weights,
    ffn_ln_biases: Biases,
    ffn1_weights: Weights,
    ffn1_biases: Biases,
    ffn2_weights: Weights,
    ffn2_biases: Biases,
    pre_layer_norm: bool = True,
    epsilon: float = 1e-5,
    residual_alpha: float = 1.0,
    cache_kvs: Weights | None = None,
    beam_offset: Tensor | None = None,
    pre_caches: Weights | None = None,
    seq_lens: Tensor | None = None,
    rotary_embs: Tensor | None = None,
    time_step: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.0,
    rotary_emb_dims: int = 0,
    activation: Activation = "gelu",
    training: bool = False,
    mode: DropoutMode = "upscale_in_train",
    trans_qkvw: bool = True,
    ring_id: int = -1,
    norm_type: NormType = "layernorm",
    use_neox_rotary_style: bool = False,
    gqa_group_size: int = -1,
    name: str | None = None,
) -> Tensor | tuple[Tensor, list[Tensor]]:
    """Run `x`, `[batch, positions, features]`, through layers of attention and feed-forward.

    Each list has an item for each layer. A qkv weight is `[3, heads, width, features]`, or with
    `gqa_group_size` heads of keys `[heads + 2 * gqa_group_size, width, features]`; without
    `trans_qkvw` its features come first. `rotary_embs` is as in `masked_multihead_attention`.

    Without `time_step`, `x` is a prompt whose sequences have `seq_lens`, and only `attn_mask`
    makes it causal. Its keys and values, after those of `pre_caches`, are written at the start of
    `cache_kvs`, each `[2, batch, heads, positions, width]`, which are returned too. With
    `time_step`, `x` goes on from that position of the caches, or from each of `seq_lens`.
    """
    single_process(ring_id)
    check_choice("norm_type", norm_type, ("layernorm", "rmsnorm"))
    batch, length, features = expect("x", x, "batch", "positions", "features")
    lists = {
        "ln_scales": ln_scales, "ln_biases": ln_biases, "qkv_biases": qkv_biases,
        "linear_weights": linear_weights, "linear_biases": linear_biases,
        "ffn_ln_scales": ffn_ln_scales, "ffn_ln_biases": ffn_ln_biases,
        "ffn1_weights": ffn1_weights, "ffn1_biases": ffn1_biases, "ffn2_weights": ffn2_weights,
        "ffn2_biases": ffn2_biases, "cache_kvs": cache_kvs, "pre_caches": pre_caches,
    }  # fmt: skip
    if not qkv_weights:
        raise ValueError("qkv_weights is empty")
    for what, items in lists.items():
        if items is not None and len(items) != len(qkv_weights):
            raise ValueError(
                f"{what} has {len(items)} items, but there are {len(qkv_weights)} layers"
            )
    if (time_step is not None and cache_kvs is None) or (
        time_step is None and beam_offset is not None
    ):
        raise ValueError("time_step needs cache_kvs, and beam_offset needs time_step")
    lengths = None if seq_lens is None else counts("seq_lens", seq_lens, batch)
    starts = numbers(batch, x) * 0
    if time_step is not None:
        step = (
            yuloh.to_tensor(time_step, "int64", x.place)
            if time_step.place != x.place
            else time_step
        )
        starts = starts + counts("time_step", step, 1) if lengths is None else lengths
    elif lengths is not None:
        lengths = bounded(lengths, length, "seq_lens has {value}, but x has {high} positions")
    positions = yuloh.unsqueeze(starts, 1) + numbers(length, x)

    def item(items: Biases, layer: int) -> Tensor | None:
        return None if items is None else items[layer]

    def attention(y: Tensor, layer: int) -> Tensor:
        weight, cache = qkv_weights[layer], item(cache_kvs, layer)
        heads = _heads_of(weight, features, trans_qkvw, gqa_group_size)
        q, k, v = split_heads(_projected(y, weight, item(qkv_biases, layer), trans_qkvw), *heads)
        q, k = turned(
            q, k, "rotary_embs", rotary_embs, positions, rotary_emb_dims, use_neox_rotary_style
        )
        if time_step is not None and cache is not None:
            y = continued(q, k, v, "each of cache_kvs", cache, starts, attn_mask, beam_offset)
            y = y * (1 - dropout_rate) if mode == "downscale_in_infer" else y
        else:
            k, v = _with_prefix(k, v, item(pre_caches, layer))
            keys = shape_of(k)[1]
            if cache is not None:
                _store(cache, k, v)
            mask = None if attn_mask is None else attn_mask[..., :length, :keys]
            seen = None if lengths is None else lengths + (keys - length)
            y = _mixed(q, k, v, mask, seen, dropout_rate, training, mode)
        return F.linear(yuloh.flatten(y, 2), linear_weights[layer], item(linear_biases, layer))

    def feed_forward(y: Tensor, layer: int) -> Tensor:
        y = activated(F.linear(y, ffn1_weights[layer], item(ffn1_biases, layer)), activation)
        y = dropped(y, dropout_rate, training, mode)
        return F.linear(y, ffn2_weights[layer], item(ffn2_biases, layer))

    blocks = (attention, ln_scales, ln_biases), (feed_forward, ffn_ln_scales, ffn_ln_biases)
    for layer in range(len(qkv_weights)):
        for block, scales, shifts in blocks:
            norm = scales[layer], item(shifts, layer), epsilon, norm_type == "layernorm"
            y = block(normalized(x, *norm) if pre_layer_norm else x, layer)
            x = dropped(y, dropout_rate, training, mode) + (
                x if residual_alpha == 1 else x * residual_alpha
            )
            x = x if pre_layer_norm else normalized(x, *norm)
    if time_step is None and lengths is not None:
        x = yuloh.squeeze(first_positions(yuloh.unsqueeze(x, 2), lengths), 2)
    return finish(x, name) if cache_kvs is None else (finish(x, name), list(cache_kvs))
