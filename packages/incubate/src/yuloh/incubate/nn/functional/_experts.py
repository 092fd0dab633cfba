"""Sending tokens to the experts of a mixture, and combining what they answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    DTypeLike,
    as_type,
    expect,
    finish,
    in_range,
    public,
    reshaped,
    shape_of,
    widened,
)
from yuloh.incubate._checks import bounded, counts, numbers
from yuloh.incubate.nn.functional._float8 import quantized

Five: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
Six: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]


def _tally(values: Tensor, bins: int) -> Tensor:
    """Count each of the numbers below `bins`, which are all that `values` has."""
    values = yuloh.flatten(values)
    empty = yuloh.zeros([bins], "int64", device=values.place)
    return yuloh.index_add(empty, values, 0, yuloh.ones_like(values))


class _Queues(NamedTuple):
    """The `[k, tokens]` choices' experts and places in line there, and each expert's total."""

    experts: Tensor
    places: Tensor
    totals: Tensor


def _queues(expert_id: Tensor, experts: int) -> _Queues:
    """Line up all the first choices in the order of their tokens, then the second, and so on."""
    chosen = yuloh.t(in_range(as_type(expert_id, yuloh.int64), experts, "expert"))
    totals = _tally(chosen, experts)
    ranks = yuloh.argsort(yuloh.argsort(yuloh.flatten(chosen), stable=True))
    before = (yuloh.cumsum(totals) - totals)[chosen]
    return _Queues(chosen, reshaped(ranks, shape_of(chosen)) - before, totals)


def _sent(x: Tensor, rows: Tensor, kept: Tensor, height: int) -> tuple[Tensor, Tensor]:
    """Return `height` rows with each kept choice's token in its row, and each row's token."""
    tokens, width = shape_of(x)
    sources = yuloh.full([height + 1], tokens, "int64", device=x.place)
    sources[yuloh.where(kept, rows, height)] = yuloh.expand_as(numbers(tokens, x), rows)
    padded = yuloh.concat([x, yuloh.zeros([1, width], x.dtype, device=x.place)])
    return yuloh.index_select(padded, sources[:height]), sources[:height]


def _dispatch(
    x: Tensor, gate: Tensor, bias: Tensor | None, k: int, capacity: int, pads: bool, world: int = 1
) -> Five:
    tokens, _ = expect("x", x, "tokens", "features")
    _, experts = expect("gate_logits", gate, tokens, "experts")
    if not 1 <= k <= experts or capacity < 1:
        raise ValueError(
            f"k must be from 1 to {experts} and capacity positive, not {k} and {capacity}"
        )
    if world < 1 or experts % world:
        raise ValueError(f"{experts} experts do not divide among {world} processes")
    chosen = yuloh.topk(gate if bias is None else gate + bias, k)[1]
    queues, local = _queues(chosen, experts), experts // world
    offsets = yuloh.cumsum(queues.totals)
    if pads:
        starts = (queues.experts % local * world + queues.experts // local) * capacity
        kept, height = queues.places < capacity, experts * capacity
    else:
        starts = (offsets - queues.totals)[queues.experts]
        kept, height = queues.places >= 0, k * tokens
    rows = yuloh.where(kept, starts + queues.places, 0)
    weights = yuloh.where(yuloh.t(kept), widened(yuloh.take_along_axis(gate, chosen, 1)), 0.0)
    y, _ = _sent(x, rows, kept, height)
    return y, weights, as_type(rows, yuloh.int32), offsets, as_type(chosen, yuloh.int32)


@public
def moe_gate_dispatch(
    x: Tensor,
    gate_logits: Tensor,
    corr_bias: Tensor | None,
    k: int,
    capacity: int,
    use_pad: bool,
    name: str | None = None,
) -> Five:
    """Send each row of `x` to the `k` experts with the largest `gate_logits + corr_bias`.

    Return the rows in the order of their experts; the chosen `gate_logits`, `[tokens, k]`; the row
    of each choice, `[k, tokens]`; the running total of the experts' choices; and the chosen
    experts. With `use_pad` each expert has `capacity` rows, which go to first choices first, and a
    choice that finds none has weight 0 and row 0. Without it no choice is dropped.
    """
    found = _dispatch(x, gate_logits, corr_bias, k, capacity, use_pad)
    return finish(found[0], name), *found[1:]


@public
def moe_gate_dispatch_permute(
    x: Tensor,
    gate_logits: Tensor,
    corr_bias: Tensor | None,
    k: int,
    capacity: int,
    world_size: int,
    name: str | None = None,
) -> Five:
    """Do `moe_gate_dispatch` into `[experts of a process, world_size, capacity, features]`."""
    found = _dispatch(x, gate_logits, corr_bias, k, capacity, True, world_size)
    shape = (shape_of(gate_logits)[1] // world_size, world_size, capacity, shape_of(x)[1])
    return finish(reshaped(found[0], shape), name), *found[1:]


@public
def moe_gate_dispatch_and_quant(
    x: Tensor,
    gate_logits: Tensor,
    corr_bias: Tensor | None,
    k: int,
    capacity: int,
    use_pad: bool,
    use_pow2_scale: bool,
) -> Six:
    """Do `moe_gate_dispatch`, with the rows in float8 and followed by their scales."""
    found = _dispatch(x, gate_logits, corr_bias, k, capacity, use_pad)
    return *quantized(found[0], 1, use_pow2_scale), *found[1:]


@public
def moe_gate_dispatch_partial_nosoftmaxtopk(
    x: Tensor,
    combine_weights: Tensor,
    expert_id: Tensor,
    k: int,
    capacity: int,
    num_experts: int,
    use_pad: bool,
    expert_start_index: int,
    expert_end_index: int,
    reverse_token_drop: bool,
    name: str | None = None,
) -> Six:
    """Send rows of `x` to those of their chosen experts that lie in a range.

    Each keeps the first `capacity` of its choices, or with `reverse_token_drop` the last. Return
    the rows, padded to `capacity` an expert if `use_pad`; the weights, 0 for a choice not sent;
    each choice's row, `[k, tokens]`; each row's token, or -1; the running total of what all the
    experts keep; and what each has been sent here.
    """
    tokens, _ = expect("x", x, "tokens", "features")
    expect("combine_weights", combine_weights, tokens, k)
    expect("expert_id", expert_id, tokens, k, kind="int")
    first, end = expert_start_index, expert_end_index
    if not 0 <= first < end <= num_experts or capacity < 1:
        raise ValueError(
            f"[{first}, {end}) must lie among {num_experts} experts, and capacity be positive"
        )
    experts, places, totals = _queues(expert_id, num_experts)
    held, every = yuloh.clip(totals, max=capacity), numbers(num_experts, x)
    if reverse_token_drop:
        places = places - (totals - held)[experts]
    kept = (first <= experts) & (experts < end) & (places >= 0) & (places < capacity)
    here = yuloh.where((first <= every) & (every < end), held, 0)
    starts = (every - first) * capacity if use_pad else yuloh.cumsum(here) - here
    rows = yuloh.where(kept, starts[experts] + places, 0)
    y, sources = _sent(x, rows, kept, (end - first) * capacity)
    if not use_pad:
        y, sources = y[sources < tokens], sources[sources < tokens]
    return (
        finish(y, name),
        yuloh.where(yuloh.t(kept), combine_weights, 0.0),
        as_type(rows, yuloh.int32),
        as_type(yuloh.where(sources < tokens, sources, -1), yuloh.int32),
        yuloh.cumsum(held),
        here,
    )


@public
def moe_combine(
    x: Tensor, combine_weights: Tensor, scatter_index: Tensor, name: str | None = None
) -> Tensor:
    """Return for each token the weighted sum of its rows of `x`.

    Both `combine_weights` and `scatter_index` are `[tokens, k]`, so transpose the index that
    `moe_gate_dispatch` gives.
    """
    rows, _ = expect("x", x, "rows", "features")
    expect(
        "scatter_index",
        scatter_index,
        *expect("combine_weights", combine_weights, "tokens", "k"),
        kind="int",
    )
    answers = widened(x[in_range(scatter_index, rows, "row")])
    total = yuloh.sum(answers * as_type(yuloh.unsqueeze(combine_weights, 2), answers.dtype), 1)
    return finish(as_type(total, x.dtype), name)


@public
def cal_aux_loss(
    gate_prob: Tensor,
    dispatch_mask: Tensor,
    tokens_mask: Tensor | None,
    dispatch_tokens_mask: Tensor | None,
    num_experts: int,
    use_group: bool,
    moe_k: int,
    clip_min: float,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the loss that balances experts, the number of tokens, and each expert's share.

    The loss is `num_experts` times the sum of each share by its mean probability, and over `moe_k`
    with `use_group`. `dispatch_mask` counts each expert's tokens. The other masks mark the real
    tokens among those of `gate_prob`, and among those that were dispatched.
    """
    tokens, columns = expect("gate_prob", gate_prob, "tokens", "experts")
    probs = widened(gate_prob)

    def total(mask: Tensor) -> Tensor:
        return yuloh.clip(yuloh.sum(as_type(mask, probs.dtype)), min=clip_min)

    marked = tokens_mask if dispatch_tokens_mask is None else dispatch_tokens_mask
    number = total(yuloh.ones_like(probs) / num_experts if marked is None else marked)
    sent = as_type(Tensor.detach(dispatch_mask), probs.dtype)
    sent = yuloh.sum(sent, 0) if sent.ndim == 2 else sent
    expect("the counts of dispatch_mask", sent, columns)
    shares = sent / number
    loss = yuloh.sum(yuloh.sum(probs, 0) / number * shares) * (
        num_experts / (moe_k if use_group else 1)
    )
    if tokens_mask is not None and marked is not None and shape_of(marked)[0] != tokens:
        # The value speaks for all the tokens, and the gradient for these.
        loss = loss + (number / total(tokens_mask) - 1) * Tensor.detach(loss)
    return finish(loss, name), number, shares


@public
def int_bincount(
    x: Tensor, low: int, high: int, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Count how often `x` has each integer from `low` up to `high`. Others are not counted.

    Examples:
        >>> yuloh.incubate.nn.functional.int_bincount(yuloh.to_tensor([1, 2, 2, 9]), 1, 4).tolist()
        [1, 2, 0]
    """
    if x.dtype.kind != "int" or high < low:
        raise ValueError(
            f"x must hold integers and low be at most high, not {x.dtype.label}, {low} and {high}"
        )
    bins = yuloh.clip(as_type(x, yuloh.int64), low - 1, high) - (low - 1)
    return finish(yuloh.cast(_tally(bins, high - low + 2)[1:-1], dtype or x.dtype), name)


@public
def expand_modality_expert_id(
    expert_id: Tensor,
    num_expert_per_modality: int,
    group_size: int,
    modality_offset: int,
    is_group_expert: bool,
    name: str | None = None,
) -> Tensor:
    """Renumber the experts `[tokens, k]` of one of two modalities, which take turns in a process.

    With `is_group_expert`, choice i is first counted from `i * group_size`.
    """
    _, k = expect("expert_id", expert_id, "tokens", "k", kind="int")
    ids = expert_id + as_type(numbers(k, expert_id), expert_id.dtype) * (
        group_size * is_group_expert
    )
    if (run := num_expert_per_modality) > 0:
        ids = ids + (ids // run + modality_offset) * run
    return finish(ids, name)


@public
def build_src_rank_and_local_expert_id(
    expert_num_global_tensor: Tensor,
    expert_num_global: Sequence[int],
    num_local_experts: int,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each token's process and its expert there, from the experts' numbers of tokens.

    The tensor and the list have the same numbers.
    """
    sizes = counts("expert_num_global_tensor", expert_num_global_tensor, len(expert_num_global))
    tokens, complaint = (
        sum(expert_num_global),
        "the list counts {high} tokens, but the tensor {value}",
    )
    stops = yuloh.minimum(yuloh.cumsum(sizes), bounded(yuloh.sum(sizes), tokens, complaint, tokens))
    owners = yuloh.searchsorted(stops, numbers(tokens, sizes), out_int32=True, right=True)
    return finish(owners // num_local_experts, name), owners % num_local_experts
