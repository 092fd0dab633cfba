"""Layer and RMS normalization, with the sums that come before them."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, differ, expect, finish, fused, public, reshaped, shape_of, widened
from yuloh.incubate.nn.functional._integers import Rounding, emitted
from yuloh.nn import functional as F

DropoutMode: TypeAlias = Literal["upscale_in_train", "downscale_in_infer"]
_Quad: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor]


def _fitted(what: str, values: Tensor, v: Tensor, axis: int) -> Tensor:
    if differ(math.prod(shape_of(values)), math.prod(shape := shape_of(v)[axis:])):
        raise ValueError(
            f"{what} has shape {list(shape_of(values))}, but x is normalized from axis {axis} on, "
            f"over {list(shape)}"
        )
    return as_type(reshaped(values, shape), v.dtype)


def _total(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, alpha: float, axis: int
) -> Tensor:
    v = widened(x)
    v = v if bias is None else v + _fitted("bias", bias, v, axis)
    if residual is None:
        return v
    expect("residual", residual, *shape_of(x))
    return v + alpha * as_type(residual, v.dtype)


def _standard(
    v: Tensor, weight: Tensor | None, shift: Tensor | None, axis: int, epsilon: float, centred: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result, the mean and the variance; or else the mean square twice."""
    axes = list(range(axis, v.ndim))
    mean = yuloh.mean(v if centred else v * v, axes, keepdim=True)
    v = v - mean if centred else v
    spread = yuloh.mean(v * v, axes, keepdim=True) if centred else mean
    y = v * yuloh.rsqrt(spread + epsilon)
    y = y if weight is None else y * _fitted("the norm's weight", weight, v, axis)
    return y if shift is None else y + _fitted("the norm's bias", shift, v, axis), mean, spread


def _first_axis(x: Tensor, begin_norm_axis: int) -> int:
    if x.dtype.kind != "float":
        raise TypeError(f"x must hold floats, not {x.dtype.label}")
    if not -x.ndim <= begin_norm_axis < x.ndim:
        raise ValueError(f"begin_norm_axis is {begin_norm_axis}, but x has {x.ndim} axes")
    return begin_norm_axis % x.ndim


@fused
def _rms_norm(
    x: Tensor, weight: Tensor | None, shift: Tensor | None, bias: Tensor | None,
    residual: Tensor | None, *, axis: int, epsilon: float, scale: float, rounding: Rounding,
) -> tuple[Tensor, ...]:  # fmt: skip
    v = _total(x, bias, residual, 1, axis)
    y = emitted(
        _standard(v, weight, shift, axis, epsilon, False)[0], x.dtype, scale, Rounding(*rounding)
    )
    return (y,) if bias is None and residual is None else (y, as_type(v, x.dtype))


@public
def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:
    """Return the RMS norm of `x + bias + residual` from `begin_norm_axis` on, and that sum.

    With a positive `quant_scale` the norm is multiplied by it and by `quant_max_bound`, and
    rounded to int8.

    Examples:
        >>> x, weight = yuloh.to_tensor([[2.0, -2.0]]), yuloh.to_tensor([1.0, 3.0])
        >>> yuloh.incubate.nn.functional.fused_rms_norm(x, weight, None, 0.0)[0].tolist()
        [[1.0, -3.0]]
    """
    y, *total = _rms_norm(
        x, norm_weight, norm_bias, bias, residual, axis=_first_axis(x, begin_norm_axis),
        epsilon=epsilon, scale=quant_scale,
        rounding=Rounding(quant_round_type, quant_max_bound, quant_min_bound),
    )  # fmt: skip
    return y, total[0] if total else yuloh.view_as(x, x)


@fused
def _layer_norm(
    x: Tensor, weight: Tensor | None, shift: Tensor | None, bias: Tensor | None,
    residual: Tensor | None, *, alpha: float, axis: int, epsilon: float, scale: float,
    rounding: Rounding,
) -> _Quad:  # fmt: skip
    v = _total(x, bias, residual, alpha, axis)
    y, mean, variance = _standard(v, weight, shift, axis, epsilon, True)
    y = emitted(v if weight is None and shift is None else y, x.dtype, scale, Rounding(*rounding))
    rows = (math.prod(shape_of(x)[:axis]),)
    return y, yuloh.clone(as_type(v, x.dtype)), reshaped(mean, rows), reshaped(variance, rows)


@public
def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> _Quad:
    """Return the layer norm of `x + bias + residual_alpha * residual`, that sum, and its moments.

    The moments are each row's mean and variance. Without `norm_weight` and `norm_bias` the sum is
    not normalized. It is quantized as in `fused_rms_norm`.
    """
    return _layer_norm(
        x, norm_weight, norm_bias, bias, residual, alpha=residual_alpha,
        axis=_first_axis(x, begin_norm_axis), epsilon=epsilon, scale=quant_scale,
        rounding=Rounding(quant_round_type, quant_max_bound, quant_min_bound),
    )  # fmt: skip


@fused
def _fast_norm(
    x: Tensor, weight: Tensor | None, shift: Tensor | None, *, epsilon: float, centred: bool
) -> tuple[Tensor, ...]:
    y, mean, spread = _standard(widened(x), weight, shift, _first_axis(x, -1), epsilon, centred)
    extras = [mean] * centred + [yuloh.rsqrt(spread + epsilon)]
    return as_type(y, x.dtype), *(reshaped(extra, shape_of(x)[:-1]) for extra in extras)


def normalized(
    x: Tensor, weight: Tensor | None, shift: Tensor | None, epsilon: float, centred: bool = True
) -> Tensor:
    """Return the layer norm of the last axis, or if not `centred` its RMS norm."""
    if centred:
        return F.layer_norm(x, shape_of(x)[-1:], weight, shift, epsilon)
    return fused_rms_norm(x, weight, shift, epsilon, -1)[0]


@public
def fast_ln(
    x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the layer norm of the last axis, each row's mean, and one over its deviation."""
    y, mean, inverse = _fast_norm(x, scale, bias, epsilon=epsilon, centred=True)
    return y, mean, inverse


@public
def fast_rms_norm(x: Tensor, scale: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, Tensor]:
    """Return the RMS norm of the last axis, and one over each row's root mean square."""
    y, inverse = _fast_norm(x, scale, None, epsilon=epsilon, centred=False)
    return y, inverse


@public
def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Do `fast_rms_norm`, but return its second result flat."""
    y, inverse = fast_rms_norm(x, scale, epsilon)
    return finish(y, name), yuloh.flatten(inverse)


@public
def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: float = 0.5,
    training: bool = True,
    mode: DropoutMode = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Return `dropout(x) + y`."""
    return finish(dropped(x, p, training, mode) + y, name)


def dropped(x: Tensor, p: float, training: bool, mode: DropoutMode) -> Tensor:
    """Return `dropout(x)`, which may be `x` itself."""
    if mode == "upscale_in_train" and (p == 0 or (not training and 0 <= p <= 1)):
        return x
    return F.dropout(x, p, training=training, mode=mode)


@public
def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: DropoutMode = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Return `layer_norm(residual + dropout(x + bias))` over the last axis."""
    total = dropped(x if bias is None else x + bias, dropout_rate, training, mode) + residual
    return finish(normalized(total, ln_scale, ln_bias, ln_epsilon), name)
