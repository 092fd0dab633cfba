"""Activations, normalisation, dense layers, attention and losses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._formats.programs.items import bounded
from yuloh._formats.programs.operators.table import Ints, defines, forward
from yuloh._formats.programs.operators.windows import channels_last
from yuloh._ops import arithmetic, bounds, creation, matmul, matrices, reduction, selection, shaping
from yuloh._ops.nn import (
    activations,
    attention,
    class_losses,
    dense,
    distances,
    dropouts,
    element_losses,
    hierarchies,
    normalization,
    padding,
    softmax,
)
from yuloh._ops.nn.formulas import Reduction, reduced
from yuloh._ops.nn.geometry import Format2D

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

forward(
    activations,
    """relu relu6 hardswish swish silu mish softsign logsigmoid=log_sigmoid tanh_shrink=tanhshrink
    hardtanh(x; t_min>min, t_max>max) hardsigmoid(x; slope, offset) leaky_relu(x; negative_slope)
    elu(x; alpha) celu(x; alpha) selu(x; scale, alpha) gelu(x; approximate) maxout(x; groups, axis)
    softplus(x; beta, threshold) hardshrink(x; threshold) softshrink(x; threshold)
    thresholded_relu(x; threshold, value) swiglu(x, y?)""",
)
forward(softmax, "softmax(x; axis) log_softmax(x; axis)")
forward(dense, "bilinear(x, y, weight, bias?)")
forward(
    class_losses,
    """nll_loss(x, label, weight?; ignore_index, reduction) label_smooth(label, prior?; epsilon)
    kldiv_loss=kl_div(x, label; reduction, log_target)""",
)
forward(element_losses, "log_loss(x, label; epsilon)")


def _layout(data_format: str) -> Format2D:
    return "NHWC" if channels_last(data_format) else "NCHW"


def _along_channels(vector: Tensor, x: Tensor, data_format: str) -> Tensor:
    return shaping.reshape(vector, (-1, *(1,) * (0 if channels_last(data_format) else x.ndim - 2)))


@defines()
def _prelu(x: Tensor, alpha: Tensor, *, data_format: str = "NCHW", mode: str) -> Tensor:
    if mode == "element":
        return selection.where(x > 0, x, x * alpha)
    return activations.prelu(x, shaping.flatten(alpha), _layout(data_format))


@defines(eager=True)
def _rrelu(x: Tensor, *, lower: float, upper: float, is_test: bool) -> Tensor:
    return activations.rrelu(x, lower, upper, not is_test)


@defines(eager=True)
def _dropout(
    x: Tensor, _seed: Tensor | None = None, p: float = 0.5, *, is_test: bool,
    mode: Literal["upscale_in_train", "downgrade_in_infer", "downscale_in_infer"],
) -> Tensor:  # fmt: skip
    if mode == "upscale_in_train":
        return x if is_test else dropouts.dropout(x, p)
    return dropouts.dropout(x, p, training=not is_test, mode="downscale_in_infer")


@defines("batch_norm", "sync_batch_norm")
def _batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor | None = None,
    bias: Tensor | None = None, *, is_test: bool, momentum: float, epsilon: float,
    data_format: str = "NCHW", use_global_stats: bool = False, trainable_statistics: bool = False,
    training: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    # An export in evaluation mode always has `use_global_stats` set, so training overrules it.
    learns = training or not (use_global_stats or (is_test and not trainable_statistics))
    if learns and not training:
        mean, variance = creation.clone(mean), creation.clone(variance)
    y = normalization.batch_norm(
        x, mean, variance, scale, bias, learns, momentum, epsilon, _layout(data_format)
    )
    return y, mean, variance


@defines()
def _layer_norm(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float,
    begin_norm_axis: int,
) -> Tensor:  # fmt: skip
    shape = shape_of(x)[begin_norm_axis:]
    weight, shift = (None if t is None else shaping.reshape(t, shape) for t in (scale, bias))
    return normalization.layer_norm(x, shape, weight, shift, epsilon)


@defines()
def _rms_norm(
    x: Tensor, scale: Tensor | None = None, *, normalized_shape: Ints = (), epsilon: float
) -> Tensor:
    found = normalization.rms_norm(x, normalized_shape or shape_of(x)[-1:], scale, epsilon)
    return found[0] if isinstance(found, tuple) else found


@defines()
def _group_norm(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float,
    groups: int, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    return normalization.group_norm(x, groups, epsilon, scale, bias, _layout(data_format))


@defines()
def _instance_norm(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float
) -> Tensor:
    return normalization.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


@defines()
def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, *, data_layout: str = "NCHW") -> Tensor:
    return x * _along_channels(scale, x, data_layout) + _along_channels(bias, x, data_layout)


@defines()
def _lrn(
    x: Tensor, *, n: int, k: float, alpha: float, beta: float, data_format: str = "NCHW"
) -> Tensor:
    axis = -1 if channels_last(data_format) else 1
    squares = shaping.moveaxis(x * x, axis, -1)
    wide = padding.pad(squares, (0, 0) * (x.ndim - 1) + ((n - 1) // 2, n // 2))
    total = reduction.sum(wide.unfold(-1, n, 1), -1)
    return x * shaping.moveaxis(k + alpha * total, -1, axis) ** -beta


@defines()
def _spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, *, dim: int, power_iters: int, eps: float
) -> Tensor:
    matrix = shaping.flatten(shaping.moveaxis(weight, dim, 0), 1)
    for _ in range(bounded(power_iters)):
        v = distances.normalize(matmul.matmul(u, matrix.detach()), axis=0, epsilon=eps)
        u = distances.normalize(matmul.matmul(matrix.detach(), v), axis=0, epsilon=eps)
    return weight / reduction.sum(u * matmul.matmul(matrix, v))


@defines()
def _linear_v2(
    x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False
) -> Tensor:
    return dense.linear(x, shaping.t(weight) if transpose_weight else weight, bias)


@defines()
def _fc(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, in_num_col_dims: int = 1,
    activation_type: Literal["", "relu"] = "",
) -> Tensor:  # fmt: skip
    shift = None if bias is None else shaping.flatten(bias)
    y = dense.linear(shaping.flatten(x, in_num_col_dims), w, shift)
    if activation_type not in ("", "relu"):
        raise ValueError(f"the activation {activation_type!r} is not supported")
    return activations.relu(y) if activation_type else y


@defines()
def _embedding(x: Tensor, weight: Tensor, *, padding_idx: int = -1) -> Tensor:
    return dense.embedding(x, weight, None if padding_idx == -1 else padding_idx)


@defines()
def _lookup_table(weight: Tensor, ids: Tensor, *, padding_idx: int = -1) -> Tensor:
    return _embedding(shaping.squeeze(ids, -1), weight, padding_idx=padding_idx)


@defines()
def _one_hot(x: Tensor, num_classes: int) -> Tensor:
    return as_type(dense.one_hot(x, num_classes), dtypes.float32)


@defines(eager=True)
def _flash_attn(
    q: Tensor, k: Tensor, v: Tensor, _seed: Tensor | None = None, mask: Tensor | None = None, *,
    dropout: float = 0.0, causal: bool = False, is_test: bool,
) -> Tensor:  # fmt: skip
    return attention.scaled_dot_product_attention(q, k, v, mask, dropout, causal, not is_test)


@defines()
def _fused_softmax_mask(x: Tensor, mask: Tensor) -> Tensor:
    return softmax.softmax(x + mask)


@defines()
def _fused_softmax_mask_upper_triangle(x: Tensor) -> Tensor:
    hidden = creation.full(shape_of(x)[-2:], float("-inf"), x.dtype, device=x.place)
    return softmax.softmax(x + matrices.triu(hidden, 1))


@defines()
def _cross_entropy_with_softmax(
    x: Tensor, label: Tensor, *, soft_label: bool, use_softmax: bool = True, ignore_index: int,
    axis: int,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    if soft_label:
        logs = softmax.log_softmax(x, axis) if use_softmax else arithmetic.log(x)
        loss = -reduction.sum(label * logs, axis, keepdim=True)
    else:
        loss = class_losses.cross_entropy(
            x, label, None, ignore_index, "none", False, axis, use_softmax
        )
        loss = reshaped(loss, shape_of(label))
    return softmax.softmax(x, axis) if use_softmax else x, loss


@defines()
def _bce_loss(x: Tensor, label: Tensor) -> Tensor:
    return element_losses.binary_cross_entropy(x, label, reduction="none")


@defines()
def _sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, pos_weight: Tensor | None = None, *, normalize: bool = False,
    ignore_index: int = -100,
) -> Tensor:  # fmt: skip
    # The operand is not the user's weight, but `1 + (weight - 1) * label`.
    loss = (1 - label) * x - activations.log_sigmoid(x) * (1 if pos_weight is None else pos_weight)
    counted = as_type(label != ignore_index, x.dtype)
    return loss * counted / (bounds.clip(reduction.sum(counted), 1) if normalize else 1)


@defines()
def _huber_loss(x: Tensor, label: Tensor, *, delta: float) -> tuple[Tensor, Tensor]:
    return element_losses.smooth_l1_loss(x, label, "none", delta), label - x


@defines()
def _identity_loss(x: Tensor, *, reduction: int) -> Tensor:
    kinds: tuple[Reduction, ...] = ("sum", "mean", "none")
    return reduced(x, kinds[reduction])


@defines()
def _hsigmoid_loss(
    x: Tensor, label: Tensor, weight: Tensor, bias: Tensor | None = None,
    path: Tensor | None = None, code: Tensor | None = None, *, num_classes: int,
) -> Tensor:  # fmt: skip
    return hierarchies.hsigmoid_loss(x, label, num_classes, weight, bias, path, code)
