"""Products with their biases and activations, and two steps of a backward pass."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Final, Literal, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    as_type,
    check_choice,
    expect,
    finish,
    fused,
    in_range,
    public,
    reshaped,
    shape_of,
    widened,
)
from yuloh.incubate._checks import numbers
from yuloh.incubate.nn.functional._integers import (
    ComputeDType,
    Rounding,
    emitted,
    float_dtype,
    received,
    smoothed,
)
from yuloh.nn import functional as F

Activation: TypeAlias = Literal[
    "gelu", "fast_gelu", "relu", "silu", "swish", "sigmoid", "tanh", "geglu", "swiglu", "identity",
    "none",
]  # fmt: skip


def _geglu(x: Tensor) -> Tensor:
    gate, value = yuloh.chunk(x, 2, -1)
    return F.gelu(gate) * value


ACTIVATIONS: Final[dict[str, Callable[[Tensor], Tensor]]] = {
    "gelu": F.gelu,
    "fast_gelu": functools.partial(F.gelu, approximate=True),
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
    "sigmoid": F.sigmoid,
    "tanh": yuloh.tanh,
    "geglu": _geglu,
    "swiglu": F.swiglu,
    "identity": lambda x: x,
    "none": lambda x: x,
}


def activated(x: Tensor, activation: Activation) -> Tensor:
    """Apply an activation. The gated ones halve the last axis."""
    check_choice("the activation", activation, ACTIVATIONS)
    return ACTIVATIONS[activation](x)


@public
def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `matmul(x, y) + bias`."""
    if y.ndim == 2 and not transpose_x:
        return F.linear(x, yuloh.t(y) if transpose_y else y, bias, name)
    product = yuloh.matmul(x, y, transpose_x, transpose_y)
    return finish(product if bias is None else product + bias, name)


@public
def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `x @ weight + bias`, for a weight that is `[out, in]` if `transpose_weight`."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight, name)


@public
def fused_linear_activation(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None,
    trans_x: bool = False,
    trans_y: bool = False,
    activation: Activation | None = None,
) -> Tensor:
    """Return `activation(matmul(x, y) + bias)`."""
    return activated(fused_matmul_bias(x, y, bias, trans_x, trans_y), activation or "none")


@fused
def _bias_act(
    x: Tensor, bias: Tensor | None, scales: Tensor | None, shift: Tensor | None,
    smooth: Tensor | None, *, activation: Activation, dtype: yuloh.dtype, scale: float,
    rounding: Rounding,
) -> Tensor:  # fmt: skip
    y = smoothed(activated(received(x, scales, bias), activation), shift, smooth)
    return emitted(y, dtype, scale, Rounding(*rounding))


@public
def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: Activation = "gelu",
    compute_dtype: ComputeDType = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """Return `(activation(x * dequant_scales + bias) + shift) * smooth`.

    An int32 `x` needs the scales and a `compute_dtype`. It is quantized as in `fused_rms_norm`.
    """
    return _bias_act(
        x, bias, dequant_scales, shift, smooth, activation=act_method,
        dtype=float_dtype(x, dequant_scales, compute_dtype), scale=quant_scale,
        rounding=Rounding(quant_round_type, quant_max_bound, quant_min_bound),
    )  # fmt: skip


@fused
def _swiglu_weighted_bwd(x: Tensor, grad: Tensor, probs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    gate, value = yuloh.chunk(widened(x), 2, -1)
    expect("do2_s", grad, *shape_of(gate))
    g, p = as_type(grad, gate.dtype), as_type(reshaped(probs, (*shape_of(x)[:-1], 1)), gate.dtype)
    opening = F.sigmoid(gate)
    silu = gate * opening
    slopes = yuloh.concat([g * p * value * (opening + silu * (1 - opening)), g * p * silu], -1)
    by_prob = reshaped(yuloh.sum(g * silu * value, -1), shape_of(probs))
    return as_type(slopes, x.dtype), by_prob, as_type(silu * value * p, x.dtype)


@public
def fused_swiglu_weighted_bwd(
    o1: Tensor, do2_s: Tensor, unzipped_probs: Tensor, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `o1` and of the probabilities in `swiglu(o1) * probs`, and its value.

    `do2_s` is the gradient of that value.
    """
    slopes, by_prob, value = _swiglu_weighted_bwd(o1, do2_s, unzipped_probs)
    return finish(slopes, name), by_prob, value


@public
def cross_entropy_with_softmax_bwd_w_downcast(
    label: Tensor, softmax: Tensor, loss_grad: Tensor, name: str | None = None
) -> Tensor:
    """Return in bfloat16 the gradient of cross-entropy by its logits. A label -100 gives zeros."""
    *rows, classes = shape_of(softmax)
    label = reshaped(in_range(label, classes, "label", -100), (*rows, 1))
    right = as_type(as_type(label, yuloh.int64) == numbers(classes, label), softmax.dtype)
    slopes = yuloh.where(label == -100, 0.0, (softmax - right) * reshaped(loss_grad, (*rows, 1)))
    return finish(as_type(slopes, yuloh.bfloat16), name)


@public
def embedding_grad_add_to_(
    token_indices: Tensor, main_grad_: Tensor, out_grad: Tensor, name: str | None = None
) -> Tensor:
    """Add each row of `out_grad` to its token's row of `main_grad_`, in place."""
    tokens, width = expect("main_grad_", main_grad_, "tokens", "width")
    rows = in_range(yuloh.flatten(token_indices), tokens, "token")
    values = as_type(reshaped(out_grad, (shape_of(rows)[0], width)), main_grad_.dtype)
    return finish(yuloh.index_add_(main_grad_, rows, 0, values), name)
