"""Attention that keeps keys and values in `[2, batch, heads, positions, width]`."""

from __future__ import annotations

from typing import overload

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, differ, expect, public, reshaped, shape_of
from yuloh.incubate._checks import bounded, counts, numbers
from yuloh.incubate.nn.functional._attention import attend, columns, reach
from yuloh.incubate.nn.functional._integers import (
    ComputeDType,
    Rounding,
    emitted,
    float_dtype,
    received,
    smoothed,
)
from yuloh.incubate.nn.functional._rotary import rotated, table_rows


def split_heads(qkv: Tensor, shared: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the queries, and `shared` heads each of keys and values, from the last axis."""
    *outer, total = shape_of(qkv)
    heads = total // width - 2 * shared
    if differ(total % width, 0) or heads < 1 or heads % shared:
        raise ValueError(
            f"{total} features are not the queries, keys and values for {shared} heads of keys "
            f"that have width {width}"
        )
    x = reshaped(qkv, (*outer, heads + 2 * shared, width))
    return x[..., :heads, :], x[..., heads : heads + shared, :], x[..., heads + shared :, :]


def turned(
    q: Tensor, k: Tensor, name: str, tables: Tensor | None, positions: Tensor, runs: int, neox: bool
) -> tuple[Tensor, Tensor]:
    """Rotate queries and keys by `tables`, `[2, batch, 1, positions, width]`.

    Tables with one row for each query are taken to be for those queries.
    """
    if runs not in ((0,) if tables is None else (1, 2)):
        raise ValueError(f"rotary_emb_dims is 1 or 2 with {name} and 0 without, not {runs}")
    if tables is None:
        return q, k
    batch, queries = shape_of(q)[:2]
    if not tables.ndim or differ(shape_of(tables)[0], 2):
        raise ValueError(
            f"{name} must have the cosines and then the sines along its first axis, not shape "
            f"{list(shape_of(tables))}"
        )
    given = 1 if shape_of(tables)[1:2] == (1,) else batch
    rows = expect(name, tables, 2, given, 1, "positions", "width")[3]
    if rows == queries:
        cos, sin = yuloh.moveaxis(tables, 2, 3)
    else:
        owners = yuloh.unsqueeze(numbers(batch, q), 1)
        cos, sin = table_rows(name, yuloh.squeeze(tables, 2), owners, positions)
    return rotated(q, cos, sin, runs * neox), rotated(k, cos, sin, runs * neox)


def checked_room(name: str, cache: Tensor, k: Tensor, lengths: Tensor) -> Tensor:
    """Return `lengths`, which `cache` must have room for."""
    batch, _, heads, width = shape_of(k)
    room = expect(name, cache, 2, batch, heads, "positions", width)[3]
    return bounded(lengths, room, f"{name} has room for {{high}} positions, but needs {{value}}")


def continued(
    q: Tensor, k: Tensor, v: Tensor, name: str, cache: Tensor, starts: Tensor, mask: Tensor | None,
    beams: Tensor | None,
) -> Tensor:  # fmt: skip
    """Store `k` and `v` from `starts` on, and let each query see the cache up to itself."""
    batch, queries = shape_of(q)[:2]
    starts = bounded(starts, 1 << 62, "a position must not be negative, as {value} is")
    lengths = checked_room(name, cache, k, starts + queries)
    if mask is not None:
        complaint = "the mask has {high} columns, but there are {value} positions"
        lengths = bounded(lengths, shape_of(mask)[-1], complaint)
    span, rows = reach(lengths, shape_of(cache)[3]), yuloh.unsqueeze(numbers(batch, q), 1)
    positions = yuloh.unsqueeze(lengths - queries, 1) + numbers(queries, q)
    sources = None if beams is None else _sources(beams, positions[:, :1], span)
    by_position = yuloh.transpose(cache, [0, 1, 3, 2, 4])
    with yuloh.no_grad():
        by_position[:, rows, positions] = as_type(yuloh.stack([k, v]), cache.dtype)
    seen = (
        by_position[:, :, :span] if sources is None else by_position[:, sources, numbers(span, q)]
    )
    keys, values = as_type(seen, q.dtype)
    mask = None if mask is None else columns(mask, span)
    return attend(q, keys, values, lengths, positions + 1, mask)


def _sources(beams: Tensor, starts: Tensor, span: int) -> Tensor:
    """Return the row of the cache that holds each position of each beam."""
    batch = shape_of(starts)[0]
    groups, width, known = expect(
        "the beams' offsets", beams, "batch", "beams", "positions", kind="int"
    )
    if differ(groups * width, batch):
        raise ValueError(f"there are {batch} sequences, but offsets for {groups} of {width} beams")
    starts = bounded(starts, known, "the beams' offsets cover {high} positions, but need {value}")
    rows = yuloh.unsqueeze(numbers(batch, beams), 1)
    offsets = columns(reshaped(as_type(beams, yuloh.int64), (batch, known)), span)
    offsets = yuloh.where(numbers(span, beams) < starts, offsets, rows % width)
    return rows - rows % width + bounded(offsets, width - 1, "there is no beam {value}")


@overload
def masked_multihead_attention(
    x: Tensor, cache_kv: Tensor | None = ..., bias: Tensor | None = ...,
    src_mask: Tensor | None = ..., cum_offsets: None = ..., sequence_lengths: Tensor | None = ...,
    rotary_tensor: Tensor | None = ..., beam_cache_offset: None = ...,
    qkv_out_scale: Tensor | None = ..., out_shift: Tensor | None = ...,
    out_smooth: Tensor | None = ..., seq_len: int = ..., rotary_emb_dims: int = ...,
    use_neox_rotary_style: bool = ..., compute_dtype: ComputeDType = ..., out_scale: float = ...,
    quant_round_type: int = ..., quant_max_bound: float = ..., quant_min_bound: float = ...,
) -> tuple[Tensor, Tensor, None]: ...  # fmt: skip
@overload
def masked_multihead_attention(
    x: Tensor, cache_kv: Tensor | None = ..., bias: Tensor | None = ...,
    src_mask: Tensor | None = ..., cum_offsets: None = ..., sequence_lengths: Tensor | None = ...,
    rotary_tensor: Tensor | None = ..., beam_cache_offset: Tensor | None = ...,
    qkv_out_scale: Tensor | None = ..., out_shift: Tensor | None = ...,
    out_smooth: Tensor | None = ..., seq_len: int = ..., rotary_emb_dims: int = ...,
    use_neox_rotary_style: bool = ..., compute_dtype: ComputeDType = ..., out_scale: float = ...,
    quant_round_type: int = ..., quant_max_bound: float = ..., quant_min_bound: float = ...,
) -> tuple[Tensor, Tensor, Tensor | None]: ...  # fmt: skip
@public
def masked_multihead_attention(
    x: Tensor,
    cache_kv: Tensor | None = None,
    bias: Tensor | None = None,
    src_mask: Tensor | None = None,
    cum_offsets: None = None,
    sequence_lengths: Tensor | None = None,
    rotary_tensor: Tensor | None = None,
    beam_cache_offset: Tensor | None = None,
    qkv_out_scale: Tensor | None = None,
    out_shift: Tensor | None = None,
    out_smooth: Tensor | None = None,
    seq_len: int = 1,  # noqa: ARG001
    rotary_emb_dims: int = 0,
    use_neox_rotary_style: bool = False,
    compute_dtype: ComputeDType = "default",
    out_scale: float = -1,
    quant_round_type: int = 1,
    quant_max_bound: float = 127.0,
    quant_min_bound: float = -127.0,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Decode one token of each sequence. Return the result, `cache_kv` and `beam_cache_offset`.

    `x`, `[batch, features]`, holds the heads of the query, the key and the value. The key and the
    value are written into `cache_kv` at the position `sequence_lengths`, or else at the last one
    of `src_mask`. `rotary_tensor` has cosines and sines, and pairs neighbours, or halves with
    `use_neox_rotary_style`. `beam_cache_offset`, `[batch, beams, positions]`, says which beam's
    cache holds each earlier position. Scales are as in `fused_bias_act`. `seq_len` is a hint that
    changes no result.
    """
    if cache_kv is None or cum_offsets is not None:
        raise ValueError("cache_kv is needed, and cum_offsets is not supported")
    dtype = float_dtype(x, qkv_out_scale, compute_dtype)
    batch, _ = expect("x", x, "batch", "features", kind=None)
    _, _, shared, _, width = expect("cache_kv", cache_kv, 2, batch, "heads", "positions", "width")
    if sequence_lengths is not None:
        starts = counts("sequence_lengths", sequence_lengths, batch)
    elif src_mask is not None:
        starts = numbers(batch, x) * 0 + (shape_of(src_mask)[-1] - 1)
    else:
        raise ValueError("give sequence_lengths or src_mask, to say which position this is")
    q, k, v = split_heads(yuloh.unsqueeze(received(x, qkv_out_scale, bias), 1), shared, width)
    q, k = turned(
        q, k, "rotary_tensor", rotary_tensor, yuloh.unsqueeze(starts, 1), rotary_emb_dims,
        use_neox_rotary_style,
    )  # fmt: skip
    mixed = continued(q, k, v, "cache_kv", cache_kv, starts, src_mask, beam_cache_offset)
    mixed = smoothed(yuloh.flatten(mixed, 1), out_shift, out_smooth)
    rounding = Rounding(quant_round_type, quant_max_bound, quant_min_bound)
    return emitted(mixed, dtype, out_scale, rounding), cache_kv, beam_cache_offset
