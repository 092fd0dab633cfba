"""Attention for packed tokens, with a cache in blocks that a table lends to each sequence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    as_type,
    differ,
    expect,
    is_tracing,
    public,
    reshaped,
    shape_of,
    to_host,
)
from yuloh.incubate._checks import bounded, counts, numbers
from yuloh.incubate.nn.functional._attention import additive, attend, columns, reach
from yuloh.incubate.nn.functional._caches import split_heads
from yuloh.incubate.nn.functional._integers import (
    ComputeDType,
    Rounding,
    emitted,
    float_dtype,
    received,
    smoothed,
)
from yuloh.incubate.nn.functional._rotary import rotated, table_rows


class _Batch(NamedTuple):
    """For each sequence: its tokens in the cache and in this call, the first of those, and whether
    they are a prompt."""

    past: Tensor
    new: Tensor
    first: Tensor
    prompt: Tensor


class _Cache(NamedTuple):
    """The keys or the values. Scales are `[batch, heads, 1]`, and only a uint8 cache has them."""

    blocks: Tensor
    prefix: Tensor | None
    quant: Tensor | None
    dequant: Tensor | None

    def encoded(self, x: Tensor, owners: Tensor, rounding: Rounding) -> Tensor:
        if self.quant is not None:
            x = rounding.whole(x * as_type(self.quant[owners], x.dtype)) + 128
        return as_type(x, self.blocks.dtype)

    def read(self, rows: Tensor, table: Tensor, dtype: yuloh.dtype) -> Tensor:
        """Return `[rows, positions, heads, width]` from the prefix and the blocks of `table`."""
        x = as_type(yuloh.flatten(yuloh.moveaxis(self.blocks[table], 2, 3), 1, 2), dtype)
        if self.dequant is not None:
            x = (x - 128) * as_type(yuloh.unsqueeze(self.dequant[rows], 1), dtype)
        if self.prefix is None:
            return x
        return yuloh.concat([as_type(yuloh.moveaxis(self.prefix[rows], 1, 2), dtype), x], 1)


def _cache(
    name: str, blocks: Tensor, prefix: Tensor | None, scales: tuple[Tensor | None, Tensor | None],
    batch: int, dynamic: bool,
) -> _Cache:  # fmt: skip
    _, heads, _, width = shape_of(blocks)
    if prefix is not None:
        expect(f"pre_{name}", prefix, batch, heads, "positions", width)
    given = [x for x in scales if x is not None]
    if blocks.dtype.kind == "float" and not given and not dynamic:
        return _Cache(blocks, prefix, None, None)
    if blocks.dtype is not yuloh.uint8 or len(given) < 2:
        raise TypeError(
            f"{name} is {blocks.dtype.label}: it holds either floats without scales, or uint8 with "
            "both its quant and its dequant scales"
        )
    for x in given:
        expect(f"each scale of {name}", x, *[batch] * dynamic, heads)
    quant, dequant = (
        yuloh.unsqueeze(x if dynamic else yuloh.expand(x, [batch, heads]), 2) for x in given
    )
    return _Cache(blocks, prefix, quant, dequant)


def _rescale(cache: _Cache, x: Tensor, owners: Tensor, fresh: Tensor, high: float) -> None:
    """Fit the scales of the sequences that begin now to their tokens."""
    if cache.quant is not None and cache.dequant is not None:
        own = yuloh.unsqueeze(numbers(shape_of(fresh)[0], x), 1) == owners
        sizes = yuloh.where(yuloh.unsqueeze(own, 2), yuloh.max(yuloh.abs(x), -1), 0.0)
        largest = as_type(yuloh.unsqueeze(yuloh.max(sizes, 1), 2), cache.quant.dtype)
        largest, fresh = yuloh.where(largest > 0, largest, high), yuloh.unsqueeze(fresh, [1, 2])
        cache.quant[...] = yuloh.where(fresh, high / largest, cache.quant)
        cache.dequant[...] = yuloh.where(fresh, largest / high, cache.dequant)


def _groups(new: Tensor, tokens: int, max_seq_len: int) -> Iterator[tuple[Tensor, int]]:
    """Yield sequences to pad together, and the queries that they are padded to."""
    if is_tracing():
        fixed = isinstance(tokens, int) and max_seq_len > 0
        yield numbers(shape_of(new)[0], new), min(tokens, max_seq_len) if fixed else tokens
        return
    lengths = to_host(new)
    sizes = np.frexp(lengths)[1]  # within a group, none is twice as long as another
    for size in np.unique(sizes[lengths > 0]):
        rows = np.flatnonzero(sizes == size)
        yield yuloh.to_tensor(rows, "int64", new.place), int(lengths[rows].max())


def _mask_rows(
    name: str, mask: Tensor, rows: Tensor, positions: Tensor, lengths: Tensor, applies: Tensor,
    like: Tensor,
) -> Tensor:  # fmt: skip
    """Return what `mask` adds to the scores of the queries at `positions`, where it `applies`."""
    batch, _, height, width = expect(name, mask, "batch", "heads", "queries", "keys", kind=None)
    complaint = f"{name} has {{high}} columns, but a sequence has {{value}} positions"
    applies = bounded(yuloh.where(applies, lengths, 0), width, complaint) > 0
    if height == 1:
        positions = positions * 0
    complaint = f"{name} has no row for position {{value}}; its last is {{high}}"
    positions = bounded(
        yuloh.where(yuloh.unsqueeze(applies, 1), positions, 0), height - 1, complaint
    )
    found = yuloh.moveaxis(mask, 1, 2)[yuloh.unsqueeze(rows * (batch != 1), 1), positions]
    found = additive(columns(yuloh.moveaxis(found, 1, 2), shape_of(like)[1]), like.dtype)
    return yuloh.where(yuloh.unsqueeze(applies, [1, 2, 3]), found, 0.0)


def _attend_group(
    q: Tensor, caches: tuple[_Cache, _Cache], tables: Tensor, whole: _Batch, rows: Tensor,
    queries: int, masks: tuple[Tensor | None, Tensor | None],
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Return the padded results of `rows`, and the token of each; one past the last for padding."""
    past, new, first, prompt = (x[rows] for x in whole)
    new = bounded(new, queries, "a sequence has {value} new tokens, but max_seq_len is {high}")
    size, total = shape_of(caches[0].blocks)[2], past + new
    used = -(-reach(total, shape_of(tables)[1] * size) // size)
    keys, values = (cache.read(rows, tables[rows][:, :used], q.dtype) for cache in caches)
    prefix, steps = shape_of(keys)[1] - used * size, numbers(queries, q)
    real = steps < yuloh.unsqueeze(new, 1)
    tokens = yuloh.unsqueeze(first, 1) + steps
    positions = yuloh.where(real, yuloh.unsqueeze(past, 1) + steps, 0)
    lengths, ends, added = yuloh.where(new > 0, total + prefix, 0), positions + (prefix + 1), None
    for name, mask, applies in zip(("mask", "tgt_mask"), masks, (prompt, ~prompt), strict=True):
        if mask is not None:
            part = _mask_rows(name, mask, rows, positions, lengths, applies, keys)
            added = part if added is None else added + part
    if masks[0] is not None:  # it takes the place of causality
        ends = yuloh.where(yuloh.unsqueeze(prompt, 1), yuloh.unsqueeze(lengths, 1), ends)
    mixed = attend(q[yuloh.where(real, tokens, 0)], keys, values, lengths, ends, added)
    return mixed, yuloh.where(real, tokens, shape_of(q)[0])


def _lent_blocks(block_tables: Tensor, totals: Tensor, blocks: int, size: int) -> Tensor:
    """Return the tables, checked where they are in use and with 0 elsewhere."""
    width = expect("block_tables", block_tables, shape_of(totals)[0], "blocks", kind="int")[1]
    needed = bounded(
        (totals + (size - 1)) // size, width,
        "block_tables has {high} blocks for each sequence, but one needs {value}",
    )  # fmt: skip
    in_use = numbers(width, totals) < yuloh.unsqueeze(needed, 1)
    return bounded(
        yuloh.where(in_use, as_type(block_tables, yuloh.int64), 0), blocks - 1,
        "block_tables gives a sequence the block {value}, but the cache has blocks 0 to {high}",
    )  # fmt: skip


@public
def block_multihead_attention(
    qkv: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    seq_lens_encoder: Tensor,
    seq_lens_decoder: Tensor,
    seq_lens_this_time: Tensor,
    padding_offsets: Tensor | None,
    cum_offsets: Tensor | None,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    block_tables: Tensor,
    pre_key_cache: Tensor | None = None,
    pre_value_cache: Tensor | None = None,
    cache_k_quant_scales: Tensor | None = None,
    cache_v_quant_scales: Tensor | None = None,
    cache_k_dequant_scales: Tensor | None = None,
    cache_v_dequant_scales: Tensor | None = None,
    qkv_out_scale: Tensor | None = None,
    qkv_bias: Tensor | None = None,
    out_shift: Tensor | None = None,
    out_smooth: Tensor | None = None,
    max_enc_len_this_time: Tensor | None = None,
    max_dec_len_this_time: Tensor | None = None,
    rope_emb: Tensor | None = None,
    mask: Tensor | None = None,
    tgt_mask: Tensor | None = None,
    max_seq_len: int = -1,
    block_size: int = 64,
    use_neox_style: bool = False,
    use_dynamic_cachekv_quant: bool = False,
    quant_round_type: int = 1,
    quant_max_bound: float = 127.0,
    quant_min_bound: float = -127.0,
    out_scale: float = -1,
    compute_dtype: ComputeDType = "default",
    rope_theta: float = 10000.0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Attend for prompts and decoded tokens at once. Return the result, `qkv` and the two caches.

    `qkv` is `[tokens, features]`. Each sequence has `seq_lens_this_time` of its rows, which follow
    the `seq_lens_decoder` that are in the caches, `[blocks, heads, block_size, width]`, and are
    written there. A sequence with a positive `seq_lens_encoder` is a prompt, for which `mask`
    takes the place of causality; `tgt_mask` is added for the others. All see the `pre_` caches.
    `rope_emb` is `[2, batch, positions, 1, width]`. A uint8 cache holds `x * quant_scale + 128`,
    and `use_dynamic_cachekv_quant` sets its scales from each prompt.

    The offsets, the `cu_seqlens`, the `max_` lengths and `rope_theta` repeat what the lengths and
    `rope_emb` say, and are hints that change no result.
    """
    del padding_offsets, cum_offsets, cu_seqlens_q, cu_seqlens_k
    del max_enc_len_this_time, max_dec_len_this_time, rope_theta
    dtype = float_dtype(qkv, qkv_out_scale, compute_dtype)
    tokens, _ = expect("qkv", qkv, "tokens", "features", kind=None)
    blocks, shared, size, width = expect(
        "key_cache", key_cache, "blocks", "heads", "block_size", "width", kind=None
    )
    expect("value_cache", value_cache, blocks, shared, size, width, kind=None)
    if differ(size, block_size):
        raise ValueError(f"block_size is {block_size}, but the caches have blocks of {size}")
    if (pre_key_cache is None) != (pre_value_cache is None):
        raise ValueError("give both pre_key_cache and pre_value_cache, or neither")
    batch = expect("block_tables", block_tables, "batch", "blocks", kind="int")[0]
    new, past, encoded = (
        bounded(counts(name, x, batch), 1 << 62, f"{name} has the negative length {{value}}")
        for name, x in [
            ("seq_lens_this_time", seq_lens_this_time),
            ("seq_lens_decoder", seq_lens_decoder),
            ("seq_lens_encoder", seq_lens_encoder),
        ]
    )
    complaint = "qkv has {high} tokens, but seq_lens_this_time adds up to {value}"
    stops = yuloh.minimum(yuloh.cumsum(new), bounded(yuloh.sum(new), tokens, complaint, tokens))
    lengths = _Batch(past, new, stops - new, encoded > 0)
    tables = _lent_blocks(block_tables, yuloh.where(new > 0, past + new, 0), blocks, size)
    owners = yuloh.searchsorted(stops, numbers(tokens, new), right=True)
    positions = numbers(tokens, new) + (past - lengths.first)[owners]

    q, k, v = split_heads(received(qkv, qkv_out_scale, qkv_bias), shared, width)
    if rope_emb is not None:
        rows = 1 if shape_of(rope_emb)[1:2] == (1,) else batch
        expect("rope_emb", rope_emb, 2, rows, "positions", 1, "width")
        cos, sin = table_rows("rope_emb", yuloh.squeeze(rope_emb, 3), owners, positions)
        q, k = (rotated(x, cos, sin, int(use_neox_style)) for x in (q, k))

    dynamic = bool(use_dynamic_cachekv_quant)
    scales = (
        (cache_k_quant_scales, cache_k_dequant_scales),
        (cache_v_quant_scales, cache_v_dequant_scales),
    )
    caches = (
        _cache("key_cache", key_cache, pre_key_cache, scales[0], batch, dynamic),
        _cache("value_cache", value_cache, pre_value_cache, scales[1], batch, dynamic),
    )
    rounding = Rounding(quant_round_type, quant_max_bound, quant_min_bound)
    slots = tables[owners, positions // size], positions % size
    with yuloh.no_grad():
        for cache, x in zip(caches, (k, v), strict=True):
            if dynamic and tokens != 0:
                _rescale(cache, x, owners, (past == 0) & (new > 0), quant_max_bound)
            cache.blocks[slots[0], :, slots[1]] = cache.encoded(x, owners, rounding)

    mixed = yuloh.zeros([tokens + 1, *shape_of(q)[1:]], q.dtype, device=q.place)
    for group, queries in _groups(new, tokens, max_seq_len):
        part, targets = _attend_group(q, caches, tables, lengths, group, queries, (mask, tgt_mask))
        mixed[targets] = part
    result = smoothed(yuloh.flatten(mixed[:tokens], 1), out_shift, out_smooth)
    return emitted(result, dtype, out_scale, rounding), qkv, key_cache, value_cache


@public
def blha_get_max_len(
    seq_lens_encoder: Tensor, seq_lens_decoder: Tensor, batch_size: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the largest of each kind of length, among the first `len(batch_size)` sequences."""
    batch = shape_of(batch_size)[0]
    encoder, decoder = (
        reshaped(yuloh.max(yuloh.flatten(x)[:batch]), (1,))
        for x in (seq_lens_encoder, seq_lens_decoder)
    )
    return encoder, decoder
