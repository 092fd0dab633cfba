"""The arithmetic of the layers that dominate a training step, without their options.

Each is plain Python that the compiler turns into a few passes over memory, forward and backward.
A constant shift, detached so that it adds nothing to any gradient, keeps sums from cancelling and
exponentials from overflowing.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Final,
)

from yuloh._array import dtypes
from yuloh._array.dims import is_open
from yuloh._array.shapes import (
    Axes,
    replaced,
)
from yuloh._engine.basics import (
    as_type,
)
from yuloh._engine.composite import fused
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.promotion import (
    only,
    promote,
)
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, detached, reshaped, stretched
from yuloh._ops.arithmetic import EXP, LOG, RSQRT
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import positions
from yuloh._ops.matmul import product
from yuloh._ops.random_bits import unit_uniform
from yuloh._ops.reduction import MAX, average, widened
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import CONCAT, sliced
from yuloh._ops.special import ERF
from yuloh._ops.trigonometry import TANH

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_WORTH_CUTTING: Final = 1 << 18  # scores

_RELU_GRAD: Final[Elementwise] = Elementwise(
    "relu_grad",
    dtype=promote,
    scalar=lambda m, g, y: m.where(y > 0, g, 0),
    grads=[lambda h, g, y: _RELU_GRAD(h, y), None],
)
RELU: Final = Elementwise(
    "relu",
    dtype=only(promote, "int", "float"),
    scalar=lambda m, x: m.maximum(x, 0),
    saves="results",
    grads=[lambda g, y: _RELU_GRAD(g, y)],
)


@fused
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `x @ weight + bias`."""
    result = product(x, weight)
    return result if bias is None else result + bias


@fused
def gelu(x: Tensor, *, approximate: bool) -> Tensor:
    """Return `x` times the normal distribution function of `x`, or its tanh approximation."""
    v = widened(x)
    if approximate:
        curve = TANH(math.sqrt(2 / math.pi) * (v + 0.044715 * (v * v * v)))
    else:
        curve = ERF(v * math.sqrt(0.5))
    return as_type(WHERE(v == -math.inf, 0, v) * (0.5 + 0.5 * curve), x.dtype)


def _shifted(x: Tensor, axis: int) -> Tensor:
    x = widened(x)
    return x if shape_of(x)[axis] == 0 else x - MAX(detached(x), axes=(axis,))


@fused
def softmax(x: Tensor, *, axis: int) -> Tensor:
    """Return `exp(x)`, scaled to sum to 1 along `axis`, which is counted from the front."""
    powers = EXP(_shifted(x, axis))
    return as_type(powers * (1 / SUM(powers, axes=(axis,))), x.dtype)


@fused
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    """Return the logarithm of `softmax`."""
    shifted = _shifted(x, axis)
    return as_type(shifted - LOG(SUM(EXP(shifted), axes=(axis,))), x.dtype)


@fused
def softmax_cross_entropy(logits: Tensor, label: Tensor, *, axis: int, ignore_index: int) -> Tensor:
    """Return `-log_softmax(logits)` at `label`, or 0 where that is `ignore_index`.

    `label` and the result have length 1 along `axis`. The caller checks the labels' range.
    """
    shifted = _shifted(logits, axis)
    chosen = as_type(positions(logits, axis), dtypes.int32) == as_type(label, dtypes.int32)
    loss = LOG(SUM(EXP(shifted), axes=(axis,))) - SUM(WHERE(chosen, shifted, 0), axes=(axis,))
    return as_type(WHERE(label == ignore_index, 0, loss), logits.dtype)


def _moments(
    x: Tensor, guess: Tensor, mean_of: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Return the mean and the biased variance in one pass, given a `guess` near the mean."""
    guess = detached(guess)
    centred = x - guess
    error = mean_of(centred)
    variance = mean_of(centred * centred) - error * error
    return guess + error, WHERE(variance < 0, 0, variance)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * widened(weight)
    return x if bias is None else x + widened(bias)


@fused
def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, axes: Axes, epsilon: float
) -> Tensor:
    """Standardise `x` over `axes`, then scale and shift it. `weight` and `bias` broadcast."""
    v = widened(x)
    mean, variance = _moments(v, average(v, axes), functools.partial(average, axes=axes))
    return as_type(_affine((v - mean) * RSQRT(variance + epsilon), weight, bias), x.dtype)


def _per_channel(values: Tensor | None, x: Tensor, axis: int) -> Tensor | None:
    return (
        values
        if values is None
        else reshaped(values, replaced((1,) * x.ndim, axis, *shape_of(values)))
    )


def _standardised(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    axis: int,
    epsilon: float,
) -> Tensor:
    scale = _affine(RSQRT(variance + epsilon), _per_channel(weight, x, axis), None)
    return as_type(_affine((widened(x) - mean) * scale, None, _per_channel(bias, x, axis)), x.dtype)


@fused
def batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, axis: int, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise each channel along `axis`. Return that, its mean and its biased variance."""
    axes = tuple(a for a in range(x.ndim) if a != axis)
    # The first sample's mean is cheap, and within sqrt(batch) deviations of the batch's.
    sample = sliced(x, 0, 0, 1) if x.ndim > 2 and shape_of(x)[0] != 0 else x
    mean_of = functools.partial(average, axes=axes)
    mean, variance = _moments(widened(x), mean_of(widened(sample)), mean_of)
    channels = (shape_of(x)[axis],)
    result = _standardised(x, mean, variance, weight, bias, axis, epsilon)
    return result, reshaped(detached(mean), channels), reshaped(detached(variance), channels)


@fused
def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, axis: int, groups: int, epsilon: float
) -> Tensor:
    """Standardise each sample in `groups` of the channels along `axis`."""
    samples, channels = shape_of(x)[0], shape_of(x)[axis]
    space, split = tuple(a for a in range(1, x.ndim) if a != axis), channels // groups

    def mean_of(values: Tensor) -> Tensor:
        # By channel first, so that no pass over `x` has a group's few channels for its rows.
        by_channel = average(values, space)
        by_group = average(reshaped(by_channel, (samples, groups, split)), (2,))
        return reshaped(stretched(by_group, (samples, groups, split)), shape_of(by_channel))

    v = widened(x)
    return _standardised(x, *_moments(v, mean_of(v), mean_of), weight, bias, axis, epsilon)


@fused
def frozen_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    axis: int,
    epsilon: float,
) -> Tensor:
    """Standardise each channel along `axis` with the given statistics."""
    shape = replaced((1,) * x.ndim, axis, *shape_of(mean))
    mean, variance = reshaped(widened(mean), shape), reshaped(widened(variance), shape)
    return _standardised(x, mean, variance, weight, bias, axis, epsilon)


@fused
def dropout(x: Tensor, key: Tensor, start: Tensor, *, p: float, scale: float) -> Tensor:
    """Zero each element with probability `p` and scale the rest. The `Draw` broadcasts to `x`."""
    return WHERE(unit_uniform(key, start, dtype=dtypes.float32) >= p, x * scale, 0)


@fused
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    noise_key: Tensor | None,
    noise_start: Tensor | None,
    *,
    scale: float,
    causal: bool,
    p: float,
) -> Tensor:
    """Return `softmax(scale * query @ key.T + mask) @ value` for [..., positions, width] inputs.

    A boolean mask is true where a query may attend. With a `Draw`, weights drop out at rate `p`.
    """
    queries, keys = shape_of(query)[-2], shape_of(key)[-2]
    scores = math.prod(shape_of(query)[:-1]) * keys
    plain = causal and mask is None and noise_key is None and not is_open(scores)
    if plain and scores >= _WORTH_CUTTING and 128 <= queries <= keys:
        # A run of queries skips the keys after its last, which saves three eighths of the work.
        axis, step = query.ndim - 2, -(-queries // 64) * 16
        runs = [(first, min(first + step, queries)) for first in range(0, queries, step)]
        parts = [
            _attended(
                sliced(query, axis, first, end - first), sliced(key, axis, 0, end),
                sliced(value, axis, 0, end), None, None, None, scale, first, p,
            )
            for first, end in runs
        ]  # fmt: skip
        return CONCAT(*parts, axis=axis)
    noise = noise_key, noise_start
    return _attended(query, key, value, mask, *noise, scale, 0 if causal else None, p)


def _attended(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    noise_key: Tensor | None,
    noise_start: Tensor | None,
    scale: float,
    first: int | None,  # the last key that the first query sees, if attention is causal
    p: float,
) -> Tensor:
    scores = widened(product(query, swapped(key))) * scale
    last = scores.ndim - 1
    if mask is not None:
        scores = (
            WHERE(mask, scores, -math.inf) if mask.dtype is dtypes.bool else scores + widened(mask)
        )
    if first is not None:
        rows, columns = (
            as_type(positions(scores, axis), dtypes.int32) for axis in (last - 1, last)
        )
        scores = WHERE(columns <= rows + first, scores, -math.inf)
    weights = softmax(scores, axis=last)
    if noise_key is not None and noise_start is not None:
        weights = dropout(weights, noise_key, noise_start, p=p, scale=1 / (1 - p) if p < 1 else 0.0)
    return product(as_type(weights, value.dtype), value)
