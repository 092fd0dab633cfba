"""ONNX's operators for the layers of networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.protocol import Spec
from yuloh._array.shapes import Axes, Shape
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._formats.export.common.networks import (
    Sweep,
    largest_places,
    native_sweep,
    output_padding,
    settled,
)  # fmt: skip
from yuloh._formats.export.onnx.tensors import since
from yuloh._formats.export.rules import (
    PASS,
    Results,
    Rule,
    Rules,
    carried,
    fixed,
    foreign,
    full,
    single,
)  # fmt: skip
from yuloh._ops.nn.windows import Pairs
from yuloh._ops.shaping import moved
from yuloh._ops.slicing import CONCAT, sliced
from yuloh._ops.special import ERF, SIGMOID

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def _floats(name: str, *operands: Tensor, **attrs: object) -> Tensor:
    x = carried(operands[0])
    if x.dtype.kind != "float":
        return PASS
    return single(name, *(as_type(z, x.dtype) for z in operands), like=x, **attrs)


@rule("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.ndim < 2 or weight.ndim != 2 or x.dtype is not weight.dtype or x.dtype.kind != "float":
        return PASS
    return _floats("MatMul", x, weight) if bias is None else _floats("MatMul", x, weight) + bias


def _pads(padding: Pairs) -> list[int]:
    return [pair[side] for side in range(2) for pair in padding]


@rule("conv")
def _conv(
    x: Tensor, weight: Tensor, stride: Shape, padding: Pairs, dilation: Shape, groups: int
) -> Tensor:
    if not fixed(stride, padding, dilation, groups):
        return PASS
    return _floats(
        "Conv", x, weight, strides=stride, pads=_pads(padding), dilations=dilation, group=groups
    )


@rule("conv_transpose")
def _conv_transpose(
    x: Tensor, weight: Tensor, space: Shape, stride: Shape, padding: Pairs, dilation: Shape,
    groups: int,
) -> Tensor:  # fmt: skip
    if (extra := output_padding(x, weight, space, stride, padding, dilation)) is None:
        return PASS
    how = {"strides": stride, "pads": _pads(padding), "dilations": dilation, "group": groups}
    return _floats("ConvTranspose", x, weight, output_padding=extra, **how)


def _windows(window: Shape, stride: Shape, padding: Pairs) -> dict[str, object] | None:
    pairs = settled(padding)
    if pairs is None or not fixed(window, stride):
        return None
    narrow = all(max(pair) < width for pair, width in zip(pairs, window, strict=True))
    return {"kernel_shape": window, "strides": stride, "pads": _pads(pairs)} if narrow else None


@rule("max_pool")
def _max_pool(x: Tensor, window: Shape, stride: Shape, padding: Pairs) -> Results:
    if (how := _windows(window, stride, padding)) is None:
        return PASS
    return _floats("MaxPool", x, **how), largest_places(x, window, stride, padding)


@rule("avg_pool")
def _avg_pool(
    x: Tensor, window: Shape, stride: Shape, reach: Pairs, counted: Pairs, divisor: float | None
) -> Tensor:
    how, exclusive = _windows(window, stride, reach), all(pair == (0, 0) for pair in counted)
    if how is None or divisor is not None or not (exclusive or counted == settled(reach)):
        return PASS
    return _floats("AveragePool", x, count_include_pad=int(not exclusive), **how)


@rule("adaptive_avg_pool")
def _adaptive_avg_pool(x: Tensor, sizes: Shape) -> Tensor:
    return _floats("GlobalAveragePool", x) if set(sizes) == {1} else PASS


@rule("frozen_batch_norm")
def _batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None,
    axis: int, epsilon: float,
) -> Tensor:  # fmt: skip
    if axis != 1:
        return PASS
    weight = full(1, mean.dtype, *shape_of(mean)) if weight is None else weight
    bias = full(0, mean.dtype, *shape_of(mean)) if bias is None else bias
    return _floats("BatchNormalization", x, weight, bias, mean, variance, epsilon=float(epsilon))


@rule("layer_norm")
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, epsilon: float
) -> Tensor:
    first = x.ndim - len(axes)
    shape = shape_of(x)[first:]
    if (
        not (since(17) and axes and axes == tuple(range(first, x.ndim)))
        or x.dtype is dtypes.float64
    ):
        return PASS
    if any(z is not None and shape_of(z) != shape for z in (weight, bias)):
        return PASS
    affine = [
        full(1, x.dtype, *shape) if weight is None else weight,
        *([] if bias is None else [bias]),
    ]
    return _floats("LayerNormalization", x, *affine, axis=first, epsilon=float(epsilon))


def _along(name: str) -> Rule:
    def export(x: Tensor, axis: int) -> Tensor:
        if since(13) or axis == x.ndim - 1:
            return _floats(name, x, axis=axis)
        last = moved(carried(x), axis, -1)  # earlier opsets take all later axes as well
        return moved(single(name, last, like=last._type.spec, axis=x.ndim - 1), -1, axis)

    return export


rule.update(
    softmax=_along("Softmax"),
    log_softmax=_along("LogSoftmax"),
    silu=lambda x: carried(x) * SIGMOID(carried(x)),
    leaky_relu=lambda x, slope: _floats("LeakyRelu", x, alpha=float(slope)),
    hardsigmoid=lambda x, slope, offset: _floats(
        "HardSigmoid", x, alpha=float(slope), beta=float(offset)
    ),
    hardswish=lambda x: carried(x) * _floats("HardSigmoid", x, alpha=1 / 6, beta=0.5),
)


@rule("gelu")
def _gelu(x: Tensor, approximate: bool) -> Tensor:
    if since(20):
        return _floats("Gelu", x, approximate="tanh" if approximate else "none")
    x = carried(x)  # in the form that runtimes recognise
    return PASS if approximate else x * (ERF(x / 2**0.5) + 1) * 0.5


@rule("hardtanh")
def _hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    x = carried(x)
    return _floats("Clip", x, min=full(low, x.dtype), max=full(high, x.dtype))


# For each of ONNX's gates, which of Paddle's it is.
_CELLS: Final[dict[str, tuple[str, Axes, dict[str, object]]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {"activations": ["Tanh"]}),
    "RNN_RELU": ("RNN", (0,), {"activations": ["Relu"]}),
}


def _sweep(sweep: Sweep) -> Sequence[Tensor]:
    name, order, options = _CELLS[sweep.mode]
    time, (_, batch, hidden) = shape_of(sweep.x)[0], shape_of(sweep.states[0])

    def arranged(*weights: Tensor) -> Tensor:
        gates = [sliced(weight, 0, gate * hidden, hidden) for weight in weights for gate in order]
        joined = CONCAT(*gates, axis=0)
        return reshaped(joined, (1, *shape_of(joined)))

    ih, hh, *biases = sweep.weights
    specs = [Spec((time, 1, batch, hidden), hh.dtype), *(x._type.spec for x in sweep.states)]
    operands = (sweep.x, arranged(ih), arranged(hh), arranged(*biases), sweep.lengths)
    return foreign(name, *operands, *sweep.states, results=specs, hidden_size=hidden, **options)


rule["rnn"] = native_sweep(_sweep)
