"""Paddle's operators for the layers of networks, so that a file is small and can be fine-tuned."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import open_dim
from yuloh._array.protocol import Spec
from yuloh._array.shapes import Axes, Shape, replaced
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
from yuloh._formats.export.pir.tensors import longs, product
from yuloh._formats.export.rules import (
    PASS,
    Results,
    Rule,
    Rules,
    as_vector,
    carried,
    fixed,
    foreign,
    full,
    ints,
    known,
    lowering,
    single,
    wanted,
)  # fmt: skip
from yuloh._ops.nn.windows import Pairs
from yuloh._ops.slicing import sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


@rule("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.ndim < 2 or weight.ndim != 2 or x.dtype is not weight.dtype or x.dtype.kind != "float":
        return PASS
    return product(x, weight) if bias is None else product(x, weight) + bias


class _Planes:
    """Paddle's windows have two or three axes, so those of one axis get another before it."""

    def __init__(self, rank: int) -> None:
        self._extra = int(rank == 1)
        self.suffix: Final = f"{rank + self._extra}d"
        self.layout: Final = {"data_format": "NCDHW" if rank == 3 else "NCHW"}

    def lengths(self, values: Sequence[int], spare: int = 1) -> list[int]:
        return [*[spare] * self._extra, *values]

    def _shape(self, shape: Shape) -> Shape:
        return (*shape[:2], *self.lengths(shape[2:]))

    def padding(self, pairs: Pairs) -> list[int]:
        pairs = (*[(0, 0)] * self._extra, *pairs)
        even = all(before == after for before, after in pairs)
        return [n for pair in pairs for n in (pair[:1] if even else pair)]

    def __call__(
        self, name: str, tensors: Sequence[Tensor], *more: Tensor, **attrs: object
    ) -> Tensor:
        operands = [reshaped(carried(x), self._shape(shape_of(x))) for x in tensors]
        like = Spec(self._shape(wanted()[0].shape), operands[0].dtype)
        how = {"padding_algorithm": "EXPLICIT", **self.layout, **attrs}
        return single(name, *operands, *more, like=like, **how)


@rule("conv")
def _conv(
    x: Tensor, weight: Tensor, stride: Shape, padding: Pairs, dilation: Shape, groups: int
) -> Tensor:
    if len(stride) > 3 or not fixed(stride, padding, dilation, groups):
        return PASS
    planes = _Planes(len(stride))
    depthwise = planes.suffix == "2d" and groups == shape_of(x)[1] != 1
    return planes(
        f"{'depthwise_' * depthwise}conv{planes.suffix}", [x, weight],
        strides=planes.lengths(stride), paddings=planes.padding(padding),
        dilations=planes.lengths(dilation), groups=groups,
    )  # fmt: skip


@rule("conv_transpose")
def _conv_transpose(
    x: Tensor, weight: Tensor, space: Shape, stride: Shape, padding: Pairs, dilation: Shape,
    groups: int,
) -> Tensor:  # fmt: skip
    extra = output_padding(x, weight, space, stride, padding, dilation)
    if len(stride) > 3 or extra is None or any(before != after for before, after in padding):
        return PASS
    planes = _Planes(len(stride))
    solid = planes.suffix == "3d"
    return planes(
        f"conv{planes.suffix}_transpose", [x, weight], *([] if solid else [ints()]),
        strides=planes.lengths(stride), paddings=planes.padding(padding),
        output_padding=planes.lengths(extra, 0) if any(extra) else [],
        dilations=planes.lengths(dilation), groups=groups, **({"output_size": []} if solid else {}),
    )  # fmt: skip


def _pool(
    x: Tensor, kind: str, window: Shape, stride: Shape, padding: Pairs, exclusive: bool = True,
    adaptive: bool = False,
) -> Tensor:  # fmt: skip
    planes = _Planes(len(window))
    size, solid = planes.lengths(window), planes.suffix == "3d"
    return planes(
        f"pool{planes.suffix}", [x], *([] if solid else [ints(*size)]),
        **({"kernel_size": longs(size)} if solid else {}), strides=longs(planes.lengths(stride)),
        paddings=longs(planes.padding(padding)), ceil_mode=False, exclusive=exclusive,
        pooling_type=kind, global_pooling=False, adaptive=adaptive,
    )  # fmt: skip


@rule("max_pool")
def _max_pool(x: Tensor, window: Shape, stride: Shape, padding: Pairs) -> Results:
    pairs = settled(padding)
    if pairs is None or len(window) > 3 or not fixed(window, stride):
        return PASS
    return _pool(x, "max", window, stride, pairs), largest_places(x, window, stride, padding)


@rule("avg_pool")
def _avg_pool(
    x: Tensor, window: Shape, stride: Shape, reach: Pairs, counted: Pairs, divisor: float | None
) -> Tensor:
    pairs, exclusive = settled(reach), all(pair == (0, 0) for pair in counted)
    if pairs is None or divisor is not None or not fixed(window, stride):
        return PASS
    even = all(before == after for before, after in pairs)
    if not (exclusive or (counted == pairs and even)):
        return PASS
    return _pool(x, "avg", window, stride, pairs, exclusive)


@rule("adaptive_avg_pool")
def _adaptive_avg_pool(x: Tensor, sizes: Shape) -> Tensor:
    if not fixed(sizes):
        return PASS
    return _pool(x, "avg", sizes, (1,) * len(sizes), ((0, 0),) * len(sizes), adaptive=True)


@rule("frozen_batch_norm")
def _batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None,
    axis: int, epsilon: float,
) -> Tensor:  # fmt: skip
    if not 2 <= x.ndim <= 5 or axis not in (1, x.ndim - 1):
        return PASS
    x, channels = carried(x), shape_of(mean)
    weight = full(1, x.dtype, *channels) if weight is None else weight
    bias = full(0, x.dtype, *channels) if bias is None else bias
    operands = [as_type(z, x.dtype) for z in (mean, variance, weight, bias)]
    specs = [x._type.spec, *[Spec(channels, x.dtype)] * 4, Spec((open_dim(),), dtypes.uint8)]
    return foreign(
        "batch_norm_", x, *operands, results=specs, is_test=True, momentum=0.9,
        epsilon=float(epsilon), data_format="NCHW" if axis == 1 else "NHWC",
        use_global_stats=False, trainable_statistics=False,
    )[0]  # fmt: skip


@rule("layer_norm")
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, epsilon: float
) -> Tensor:
    first, shape = x.ndim - len(axes), shape_of(x)
    if not (axes and first and axes == tuple(range(first, x.ndim))) or not 0 <= epsilon <= 1e-3:
        return PASS  # Paddle refuses a larger epsilon
    if any(z is not None and shape_of(z) != shape[first:] for z in (weight, bias)):
        return PASS
    x = reshaped(carried(x), (*shape[:first], math.prod(shape[first:])))  # oneDNN takes one axis
    affine = [None if z is None else as_vector(as_type(z, x.dtype)) for z in (weight, bias)]
    specs = [x._type.spec, *[Spec(shape[:first], x.dtype)] * 2]
    y, *_ = foreign(
        "layer_norm", x, *affine, results=specs, epsilon=float(epsilon), begin_norm_axis=first
    )
    return reshaped(y, shape)


@rule("dropout")
def _dropout(x: Tensor, key: Tensor, start: Tensor, p: float, scale: float) -> Tensor:
    if known(key) is not None or shape_of(start) != shape_of(x) or p >= 1:
        return PASS
    x, mode = carried(x), "downgrade_in_infer" if scale == 1 else "upscale_in_train"
    specs = [x._type.spec, Spec(shape_of(x), dtypes.uint8)]
    rate = full(p, dtypes.float32, 1)
    return foreign(
        "dropout", x, None, rate, results=specs, is_test=False, mode=mode, seed=0, fix_seed=False
    )[0]


def _activation(name: str, x: Tensor, **attrs: object) -> Tensor:
    return single(name, carried(x), like=carried(x), **attrs) if x.dtype.kind == "float" else PASS


def _along(name: str) -> Rule:
    return lambda x, axis: _activation(name, x, axis=axis)


rule.update(
    softmax=_along("softmax"),
    log_softmax=_along("log_softmax"),
    gelu=lambda x, approximate: _activation("gelu", x, approximate=approximate),
    silu=lambda x: _activation("swish", x),
    hardswish=lambda x: _activation("hardswish", x),
    mish=lambda x: _activation("mish", x, **{"lambda": 20.0}),
    leaky_relu=lambda x, slope: _activation("leaky_relu", x, negative_slope=np.float64(slope)),
    softplus=lambda x, beta, threshold: _activation(
        "softplus", x, beta=np.float64(beta), threshold=np.float64(threshold)
    ),
)


@rule("hardsigmoid")
def _hardsigmoid(x: Tensor, slope: float, offset: float) -> Tensor:
    if x.dtype is dtypes.float64:  # the options would be rounded
        return PASS
    return _activation("hardsigmoid", x, slope=float(slope), offset=float(offset))


@rule("hardtanh")
def _hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    if (low, high) == (0, 6):
        return _activation("relu6", x)
    x = carried(x)
    return single("clip", x, full(low, x.dtype, 1), full(high, x.dtype, 1), like=x)


@rule("grid_sample")
def _grid_sample(x: Tensor, grid: Tensor, mode: str, outside: str, align_corners: bool) -> Tensor:
    if mode == "nearest":  # Paddle rounds halves another way
        return PASS
    x = carried(x)
    how = {"mode": mode, "padding_mode": outside, "align_corners": align_corners}
    return single("grid_sample", x, as_type(grid, x.dtype), like=x, **how)


def _sweep(sweep: Sweep) -> Sequence[Tensor]:
    x, states = sweep.x, [state._type.spec for state in sweep.states]
    hidden, nothing = states[0].shape[2], Spec((), x.dtype)
    specs: list[Spec | list[Spec]] = [
        Spec(replaced(shape_of(x), 2, hidden), x.dtype),
        nothing,
        states,
        nothing,
    ]
    # Paddle's predictor merges equal states, and then one sweep spoils that of the next. A zero
    # that each sweep computes in a way of its own keeps them apart.
    zero = (sliced(sweep.weights[2], 0, 0, 1) + len(lowering().steps)) * 0
    outputs, _, *ends, _ = foreign(
        "rnn", x, [state + zero for state in sweep.states], sweep.weights, sweep.lengths,
        full(0, dtypes.uint8),
        results=specs, dropout_prob=0.0, is_bidirec=False, input_size=shape_of(sweep.weights[0])[1],
        hidden_size=hidden, num_layers=1, mode=sweep.mode, seed=0, is_test=True,
    )  # fmt: skip
    return [outputs, *ends]


rule["rnn"] = native_sweep(_sweep)
