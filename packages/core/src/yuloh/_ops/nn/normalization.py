"""Standardising over a batch, a sample, a group of channels or neighbouring channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh._array.dims import differ
from yuloh._array.shapes import Axes, Shape, as_int, replaced
from yuloh._engine.basics import as_type
from yuloh._engine.composite import fused as compiled
from yuloh._engine.composite import fused_update
from yuloh._engine.modes import grad_mode
from yuloh._engine.mutation import write
from yuloh._engine.programs import in_tests
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arguments import IntsLike, as_ints
from yuloh._ops.arithmetic import RSQRT
from yuloh._ops.nn import fused
from yuloh._ops.nn.distances import check_floats
from yuloh._ops.nn.geometry import Format, is_last
from yuloh._ops.nn.padding import padded
from yuloh._ops.reduction import average, widened
from yuloh._ops.slicing import sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm",
]  # fmt: skip


def _channel_axis(x: Tensor, data_format: str, **per_channel: Tensor | None) -> int:
    """Return the axis of the channels, and check that the other tensors have one value for each."""
    shape = x._type.shape
    if len(shape) < 2:
        raise ValueError(f"the input needs a batch and channels, not shape {list(shape)}")
    check_floats(x)
    axis = len(shape) - 1 if is_last(data_format) else 1
    for name, values in per_channel.items():
        if values is not None and (
            values._type.ndim != 1 or differ(values._type.size, shape[axis])
        ):
            raise ValueError(
                f"{name} has shape {list(shape_of(values))}, but the input {list(shape)} has "
                f"{shape[axis]} channels"
            )
    return axis


@fused_update
def _follow(
    running_mean: Tensor, running_var: Tensor, mean: Tensor, variance: Tensor, *, momentum: float
) -> None:
    for running, latest in ((running_mean, mean), (running_var, variance)):
        write(running, widened(running) * momentum + latest * (1 - momentum))


@in_tests(frozen=True)
def _by_channel(
    x: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor | None,
    bias: Tensor | None, axis: int, epsilon: float, momentum: float, frozen: bool,
) -> Tensor:  # fmt: skip
    if frozen or x._type.size == 0:
        y = fused.frozen_batch_norm(
            x, running_mean, running_var, weight, bias, axis=axis, epsilon=epsilon
        )
    else:
        y, mean, variance = fused.batch_norm(x, weight, bias, axis=axis, epsilon=epsilon)
        with grad_mode(False):
            _follow(running_mean, running_var, mean, variance, momentum=momentum)
    return y


@public
def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: Format = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise each channel, then scale it by `weight` and shift it by `bias`.

    In `training` the batch's mean and biased variance are used, and the running ones become
    `momentum * old + (1 - momentum) * new`. `use_global_stats`, if given, overrules `training`.
    """
    axis = _channel_axis(
        x, data_format, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    frozen = not training if use_global_stats is None else use_global_stats
    y = _by_channel(x, running_mean, running_var, weight, bias, axis, epsilon, momentum, frozen)
    return finish(y, name)


def _trailing(x: Tensor, normalized_shape: IntsLike) -> tuple[Shape, Axes]:
    shape, whole = as_ints(normalized_shape, "normalized_shape"), x._type.shape
    first = len(whole) - len(shape)
    if (
        not shape
        or first < 0
        or (whole[first:] != shape and any(map(differ, whole[first:], shape)))
    ):
        raise ValueError(f"the input's shape {list(whole)} must end in {list(shape)}")
    check_floats(x)
    return shape, tuple(range(first, len(whole)))


def _fitted(values: Tensor | None, shape: Shape) -> Tensor | None:
    return None if values is None else reshaped(values, shape)


@public
def layer_norm(
    x: Tensor,
    normalized_shape: IntsLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Standardise over the last axes, whose lengths are `normalized_shape`, then scale and shift.

    `weight` and `bias` have that shape, or are flat.

    Examples:
        >>> yuloh.nn.functional.layer_norm(yuloh.to_tensor([1.0, 5.0]), 2, epsilon=0.0).tolist()
        [-1.0, 1.0]
    """
    shape, axes = _trailing(x, normalized_shape)
    y = fused.layer_norm(
        x, _fitted(weight, shape), _fitted(bias, shape), axes=axes, epsilon=epsilon
    )
    return finish(y, name)


@compiled
def _rms_norm(
    x: Tensor, weight: Tensor | None, *, axes: Axes, epsilon: float
) -> tuple[Tensor, Tensor]:
    v = widened(x)
    scale = RSQRT(average(v * v, axes) + epsilon)
    y = v * scale if weight is None else v * scale * widened(weight)
    return as_type(y, x.dtype), reshaped(scale, (scale._type.size,))


@public(aliases={"x": "input", "epsilon": "eps"})
def rms_norm(
    input: Tensor,
    normalized_shape: IntsLike,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square over the last axes, and scale by `weight`.

    Return that, and the flat list of the reciprocals of those roots.
    """
    shape, axes = _trailing(input, normalized_shape)
    y, scale = _rms_norm(input, _fitted(weight, shape), axes=axes, epsilon=eps)
    return finish(y, name), scale


def _in_groups(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int, groups: int, epsilon: float
) -> Tensor:
    channels = (shape_of(x)[axis],)
    affine = _fitted(weight, channels), _fitted(bias, channels)
    return fused.group_norm(x, *affine, axis=axis, groups=groups, epsilon=epsilon)


@public
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: Format = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each sample within each group of channels, then scale and shift each channel."""
    axis = _channel_axis(x, data_format, weight=weight, bias=bias)
    groups, channels = as_int(num_groups, "num_groups"), shape_of(x)[axis]
    if groups < 1 or differ(channels % groups, 0):
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    return finish(_in_groups(x, weight, bias, axis, groups, epsilon), name)


@public(aliases={"epsilon": "eps"})
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: Format = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each channel of each sample, then scale and shift it.

    Running statistics, if given, follow the samples' average as in `batch_norm`. Without
    `use_input_stats` they are used in place of the samples' own.
    """
    axis = _channel_axis(
        x, data_format, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    space = tuple(a for a in range(1, x.ndim) if a != axis)
    if running_mean is not None and running_var is not None:
        if not use_input_stats:
            return batch_norm(
                x, running_mean, running_var, weight, bias, False, momentum, eps, data_format,
                name=name,
            )  # fmt: skip
        if x._type.size != 0:
            with grad_mode(False):
                means = average(widened(x), space)
                gaps = widened(x) - means
                moments = average(means, (0,)), average(gaps * gaps, (0, *space))
                flat = (reshaped(moment, shape_of(running_mean)) for moment in moments)
                _follow(running_mean, running_var, *flat, momentum=momentum)
    elif not (use_input_stats and running_mean is None and running_var is None):
        raise ValueError("running statistics need both running_mean and running_var")
    shape = replaced((1,) * x.ndim, axis, shape_of(x)[axis])
    y = fused.layer_norm(x, _fitted(weight, shape), _fitted(bias, shape), axes=space, epsilon=eps)
    return finish(y, name)


@compiled
def _local_response_norm(
    x: Tensor, *, axis: int, size: int, alpha: float, beta: float, k: float
) -> Tensor:
    v, channels = widened(x), shape_of(x)[axis]
    squares = padded(v * v, {axis: (size // 2, (size - 1) // 2)})
    total = sliced(squares, axis, 0, channels)
    for start in range(1, size):
        total = total + sliced(squares, axis, start, channels)
    return as_type(v / (k + total * (alpha / size)) ** beta, x.dtype)


@public
def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: Format = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Divide by `(k + alpha * m) ** beta`, with `m` the mean square of `size` nearby channels."""
    axis = _channel_axis(x, data_format)
    if as_int(size, "size") < 1:
        raise ValueError(f"size must be positive, not {size}")
    return finish(_local_response_norm(x, axis=axis, size=size, alpha=alpha, beta=beta, k=k), name)
