"""Activations that treat each element by itself, and the gated ones that pair elements up.

Every choice between branches is made so that a NaN takes a branch which keeps it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final, Literal, TypeAlias, get_args

from yuloh._array.dims import differ
from yuloh._array.dtypes import working
from yuloh._array.shapes import as_int, normal_axis, replaced
from yuloh._engine.errors import check_choice
from yuloh._engine.mutation import inplace
from yuloh._engine.programs import in_tests
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arithmetic import ABS
from yuloh._ops.comparison import WHERE
from yuloh._ops.exponentials import EXPM1
from yuloh._ops.nn import fused
from yuloh._ops.nn.formulas import SOFTPLUS, check_axes, check_float, formula
from yuloh._ops.random_bits import stream_of, unit_uniform
from yuloh._ops.reduction import MAX
from yuloh._ops.slicing import sliced
from yuloh._ops.special import SIGMOID
from yuloh._ops.trigonometry import TANH

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "celu", "elu", "elu_", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "hardtanh_", "leaky_relu", "leaky_relu_", "log_sigmoid", "logsigmoid", "maxout", "mish",
    "prelu", "relu", "relu6", "relu_", "rrelu", "selu", "silu", "softplus", "softshrink",
    "softsign", "swiglu", "swish", "tanhshrink", "thresholded_relu", "thresholded_relu_",
]  # fmt: skip

Approximation: TypeAlias = bool | Literal["none", "tanh"]
ChannelFormat: TypeAlias = Literal["NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"]


@public
def relu(x: Tensor, name: str | None = None) -> Tensor:
    """Return `max(x, 0)`.

    Examples:
        >>> yuloh.nn.functional.relu(yuloh.to_tensor([-2.0, 3.0])).tolist()
        [0.0, 3.0]
    """
    return finish(fused.RELU.unary(x), name)


def _clamped(x: Tensor, low: float, high: float) -> Tensor:
    return WHERE(x <= low, low, WHERE(x >= high, high, x))


@formula
def _hardtanh(x: Tensor, *, low: float, high: float) -> Tensor:
    if low > high:
        raise ValueError(f"min {low} is greater than max {high}")
    return _clamped(x, low, high)


@public
def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` limited to `[min, max]`. The gradient is 0 at both bounds."""
    return finish(_hardtanh(x, low=float(min), high=float(max)), name)


@public
def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x` limited to [0, 6]."""
    return finish(_hardtanh(x, low=0.0, high=6.0), name)


@formula
def _hardsigmoid(x: Tensor, *, slope: float, offset: float) -> Tensor:
    return _clamped(slope * x + offset, 0, 1)


@public
def hardsigmoid(
    x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """Return `slope * x + offset`, limited to [0, 1]."""
    return finish(_hardsigmoid(x, slope=float(slope), offset=float(offset)), name)


@formula
def _hardswish(x: Tensor) -> Tensor:
    return WHERE(x <= -3, 0, WHERE(x >= 3, x, x * (x + 3) * (1 / 6)))


@public
def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x * relu6(x + 3) / 6`."""
    return finish(_hardswish(x), name)


@formula
def _leaky_relu(x: Tensor, *, slope: float) -> Tensor:
    return WHERE(x < 0, slope * x, x)


@public
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """Return `x`, with its negative elements multiplied by `negative_slope`."""
    return finish(_leaky_relu(x, slope=float(negative_slope)), name)


@formula
def _prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return WHERE(x > 0, x, slopes * x)


@public
def prelu(
    x: Tensor, weight: Tensor, data_format: ChannelFormat = "NCHW", name: str | None = None
) -> Tensor:
    """Return `x`, with its negative elements multiplied by one `weight` or one for each channel."""
    check_choice("data_format", data_format, get_args(ChannelFormat))
    [count] = check_axes("weight", weight, "channels") if weight.ndim else (1,)
    if count == 1:
        return finish(_prelu(x, reshaped(weight, (1,) * x.ndim)), name)
    axis = 1 if data_format[1] == "C" else x.ndim - 1
    if x.ndim < 2 or differ(shape_of(x)[axis], count):
        raise ValueError(
            f"weight has {count} slopes, which is not the number of channels in shape "
            f"{list(shape_of(x))} read as {data_format}"
        )
    return finish(_prelu(x, reshaped(weight, replaced((1,) * x.ndim, axis, count))), name)


@formula
def _rrelu(x: Tensor, key: Tensor, start: Tensor, *, lower: float, upper: float) -> Tensor:
    slopes = lower + (upper - lower) * unit_uniform(key, start, dtype=working(x.dtype))
    return WHERE(x < 0, slopes * x, x)


@in_tests(training=False)
def _random_slopes(x: Tensor, lower: float, upper: float, training: bool) -> Tensor:
    if not training:
        return _leaky_relu(x, slope=(lower + upper) / 2)
    return _rrelu(x, *stream_of(x.place).draw(shape_of(x)), lower=lower, upper=upper)


@public
def rrelu(
    x: Tensor,
    lower: float = 0.125,
    upper: float = 0.3333333333333333,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return `leaky_relu` with slopes drawn from `[lower, upper)`, or their mean at inference."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"0 <= lower <= upper <= 1 must hold, but they are {lower} and {upper}")
    return finish(_random_slopes(x, float(lower), float(upper), training), name)


@formula
def _elu(x: Tensor, *, scale: float, alpha: float, rate: float) -> Tensor:
    # Large positive elements would overflow in the unused branch, and spoil the gradient.
    return WHERE(x > 0, scale * x, scale * alpha * EXPM1(rate * WHERE(x > 0, 0, x)))


@public
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return finish(_elu(x, scale=1.0, alpha=float(alpha), rate=1.0), name)


@public
def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha must not be 0")
    return finish(_elu(x, scale=1.0, alpha=float(alpha), rate=1 / float(alpha)), name)


@public
def selu(
    x: Tensor,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Tensor:
    """Return `scale * elu(x, alpha)`. The defaults keep mean 0 and variance 1."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"scale must exceed 1 and alpha be at least 0, not {scale} and {alpha}")
    return finish(_elu(x, scale=float(scale), alpha=float(alpha), rate=1.0), name)


@public
def gelu(x: Tensor, approximate: Approximation = False, name: str | None = None) -> Tensor:
    """Return `x` times the normal distribution function of `x`, or its approximation by tanh."""
    check_choice("approximate", approximate, (False, True, "none", "tanh"))
    check_float(x)
    return finish(fused.gelu(x, approximate=approximate in (True, "tanh")), name)


def _gated(x: Tensor, gate: Tensor) -> Tensor:
    """Return `x * gate`, for a gate that closes faster than `x` falls."""
    return WHERE(x == -math.inf, 0, x) * gate


@formula
def _silu(x: Tensor) -> Tensor:
    return _gated(x, SIGMOID(x))


@public
def swish(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x * sigmoid(x)`."""
    return finish(_silu(x), name)


_swish_: Final = inplace(swish)


@public
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """Return `x * sigmoid(x)`, written into `x` if `inplace`."""
    return finish(_swish_(x) if inplace else _silu(x), name)


@formula
def _mish(x: Tensor) -> Tensor:
    return _gated(x, TANH(SOFTPLUS(x)))


@public
def mish(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    return finish(_mish(x), name)


@formula
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    if beta == 0:
        raise ValueError("beta must not be 0")
    return WHERE(beta * x > threshold, x, SOFTPLUS(beta * x) / beta)


@public
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` exceeds `threshold`."""
    return finish(_softplus(x, beta=float(beta), threshold=float(threshold)), name)


@formula
def _log_sigmoid(x: Tensor) -> Tensor:
    return -SOFTPLUS(-x)


@public
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """Return `log(sigmoid(x))`, which stays finite however negative `x` is."""
    return finish(_log_sigmoid(x), name)


@formula
def _softsign(x: Tensor) -> Tensor:
    return WHERE(x == math.inf, 1, WHERE(x == -math.inf, -1, x / (1 + ABS(x))))


@public
def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x / (1 + abs(x))`."""
    return finish(_softsign(x), name)


@formula
def _hardshrink(x: Tensor, *, threshold: float) -> Tensor:
    return WHERE(ABS(x) < threshold, 0, x)


@public(aliases={"lambd": "threshold"})
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Return `x`, with 0 in place of the elements that are nearer to 0 than `threshold`."""
    return finish(_hardshrink(x, threshold=float(threshold)), name)


@formula
def _softshrink(x: Tensor, *, threshold: float) -> Tensor:
    if threshold < 0:
        raise ValueError(f"threshold must be at least 0, not {threshold}")
    return WHERE(ABS(x) <= threshold, 0, WHERE(x > 0, x - threshold, x + threshold))


@public(aliases={"lambd": "threshold"})
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Move each element towards 0 by `threshold`, but not past it."""
    return finish(_softshrink(x, threshold=float(threshold)), name)


@formula
def _tanhshrink(x: Tensor) -> Tensor:
    return x - TANH(x)


@public
def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x - tanh(x)`."""
    return finish(_tanhshrink(x), name)


@formula
def _thresholded_relu(x: Tensor, *, threshold: float, value: float) -> Tensor:
    return WHERE(x <= threshold, value, x)


@public
def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """Return `x` where it exceeds `threshold`, and `value` elsewhere."""
    return finish(_thresholded_relu(x, threshold=float(threshold), value=float(value)), name)


def _halves(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    if not x.ndim or differ(shape_of(x)[axis] % 2, 0):
        raise ValueError(f"shape {list(shape_of(x))} cannot be halved along axis {axis}")
    half = shape_of(x)[axis] // 2
    return sliced(x, axis, 0, half), sliced(x, axis, half, half)


@formula
def _glu(x: Tensor, *, axis: int) -> Tensor:
    values, gates = _halves(x, axis)
    return values * SIGMOID(gates)


@public
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Return the first half of `x` along `axis` times the sigmoid of the second half."""
    return finish(_glu(x, axis=normal_axis(axis, x.ndim)), name)


@formula
def _swiglu(x: Tensor, y: Tensor | None) -> Tensor:
    x, y = _halves(x, x.ndim - 1) if y is None else (x, y)
    return _gated(x, SIGMOID(x)) * y


@public
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """Return `silu(x) * y`. Without `y`, they are the halves of the last axis of `x`."""
    return finish(_swiglu(x, y), name)


@public
def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """Return the largest of each run of `groups` neighbouring channels along `axis`."""
    shape, axis, groups = shape_of(x), normal_axis(axis, x.ndim), as_int(groups, "groups")
    if not shape or groups < 1 or differ(shape[axis] % groups, 0):
        raise ValueError(f"axis {axis} of shape {list(shape)} does not make runs of {groups}")
    runs = shape[axis] // groups
    largest = MAX(reshaped(x, replaced(shape, axis, runs, groups)), axes=(axis + 1,))
    return finish(reshaped(largest, replaced(shape, axis, runs)), name)


logsigmoid: Final = log_sigmoid
elu_: Final = inplace(elu)
hardtanh_: Final = inplace(hardtanh)
leaky_relu_: Final = inplace(leaky_relu)
relu_: Final = inplace(relu)
thresholded_relu_: Final = inplace(thresholded_relu)
