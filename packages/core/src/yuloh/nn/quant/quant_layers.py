"""Layers that train as if quantized, for putting into a model by hand."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias, get_args

from yuloh._engine.errors import check_choice
from yuloh._engine.tensor import shape_of
from yuloh._ops.levels import top_level
from yuloh._ops.matmul import matmul
from yuloh.nn._convolution import Conv2D, Conv2DTranspose
from yuloh.nn._dense import Linear
from yuloh.nn._layer import Layer
from yuloh.nn.quant._fakes import (
    FakeQuantAbsMax,
    FakeQuantChannelWiseAbsMax,
    FakeQuantMAOutputScaleLayer,
    FakeQuantMovingAverageAbsMax,
    MAOutputScaleLayer,
    MovingAverageAbsMaxScale,
    refuse_unused,
)
from yuloh.nn.quant._ranges import Ranged
from yuloh.nn.quant._stand_in import StandIn

if TYPE_CHECKING:
    from yuloh._ops.arguments import IntsLike
    from yuloh._tensor import Tensor

__all__ = [
    "FakeQuantAbsMax", "FakeQuantChannelWiseAbsMax", "FakeQuantMAOutputScaleLayer",
    "FakeQuantMovingAverageAbsMax", "MAOutputScaleLayer", "MovingAverageAbsMaxScale", "QuantStub",
    "QuantizedColumnParallelLinear", "QuantizedConv2D", "QuantizedConv2DTranspose",
    "QuantizedLinear", "QuantizedMatmul", "QuantizedRowParallelLinear",
]  # fmt: skip

ActivationType: TypeAlias = Literal["abs_max", "moving_average_abs_max"]
WeightType: TypeAlias = Literal[ActivationType, "channel_wise_abs_max"]
Maker: TypeAlias = Callable[[], Layer] | None
QuantStub: TypeAlias = MovingAverageAbsMaxScale


def _for_activations(kind: ActivationType, bits: int, rate: float, maker: Maker) -> Layer:
    check_choice("activation_quantize_type", kind, get_args(ActivationType))
    top_level(bits, "activation_bits")
    if maker is not None:
        return maker()
    if kind == "abs_max":
        return FakeQuantAbsMax(quant_bits=bits)
    return FakeQuantMovingAverageAbsMax(None, rate, bits)


def _through(x: Tensor, first: Layer | None, second: Layer) -> Tensor:
    result: Tensor = second(x if first is None else first(x))
    return result


class _Quantized(StandIn):
    _output_axis: ClassVar[int] = 1
    _stands_for: ClassVar[type[Layer]]

    def __init__(
        self,
        layer: Layer,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: WeightType = "abs_max",
        activation_quantize_type: ActivationType = "abs_max",
        weight_pre_layer: Maker = None,
        act_pre_layer: Maker = None,
        weight_quant_layer: Maker = None,
        act_quant_layer: Maker = None,
    ) -> None:
        super().__init__()
        check_choice("weight_quantize_type", weight_quantize_type, get_args(WeightType))
        top_level(weight_bits, "weight_bits")
        self._take_over(layer, self._kind_of(layer))
        name, axis = self.weight.name, self._output_axis
        self._fake_quant_weight: Layer
        if weight_quant_layer is not None:
            self._fake_quant_weight = weight_quant_layer()
        elif weight_quantize_type == "abs_max":
            self._fake_quant_weight = FakeQuantAbsMax(name, weight_bits, quant_on_weight=True)
        elif weight_quantize_type == "channel_wise_abs_max":
            self._fake_quant_weight = FakeQuantChannelWiseAbsMax(
                name, shape_of(self.weight)[axis], weight_bits, axis, quant_on_weight=True
            )
        else:
            self._fake_quant_weight = FakeQuantMovingAverageAbsMax(name, moving_rate, weight_bits)
        self._fake_quant_input = _for_activations(
            activation_quantize_type, activation_bits, moving_rate, act_quant_layer
        )
        self._act_preprocess = act_pre_layer() if act_pre_layer else None
        self._weight_preprocess = weight_pre_layer() if weight_pre_layer else None
        for rounding in self._split():
            if isinstance(rounding, Ranged):
                rounding._reduce_type = "max"
                rounding._group = self._settings["model_parallel_group"]

    def _kind_of(self, layer: Layer) -> type[Layer]:  # noqa: ARG002
        return self._stands_for

    def _split(self) -> list[Layer]:
        """Return the layers that measure something of which each rank has only a part."""
        return []

    def _rounded(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = _through(x, self._act_preprocess, self._fake_quant_input)
        return x, _through(self.weight, self._weight_preprocess, self._fake_quant_weight)

    def forward(self, input: Tensor) -> Tensor:
        """Return the layer's result for the rounded input and weight."""
        return self._computed(*self._rounded(input))


class QuantizedLinear(_Quantized):
    """A `Linear` whose input and weight are rounded first. It shares the layer's parameters.

    The last four arguments make layers: two that go before the rounding, and two that replace it.
    """

    _stands_for = Linear


class QuantizedConv2D(_Quantized):
    """What `QuantizedLinear` is, for a `Conv2D`."""

    _stands_for, _output_axis = Conv2D, 0


class QuantizedConv2DTranspose(_Quantized):
    """What `QuantizedLinear` is, for a `Conv2DTranspose`."""

    _stands_for = Conv2DTranspose

    def forward(self, input: Tensor, output_size: IntsLike | None = None) -> Tensor:
        """Return the layer's result for the rounded input and weight."""
        return self._computed(*self._rounded(input), output_size)


def _parallel(name: str, layer: Layer) -> type[Layer]:
    kind = getattr(importlib.import_module("yuloh.distributed.fleet.meta_parallel"), name)
    return type(layer) if isinstance(layer, kind) else kind


class QuantizedColumnParallelLinear(_Quantized):
    """What `QuantizedLinear` is, for fleet's `ColumnParallelLinear`: it rounds as if unsplit."""

    def _kind_of(self, layer: Layer) -> type[Layer]:
        return _parallel("ColumnParallelLinear", layer)

    def _split(self) -> list[Layer]:
        by_output = isinstance(self._fake_quant_weight, FakeQuantChannelWiseAbsMax)
        return [] if by_output else [self._fake_quant_weight]


class QuantizedRowParallelLinear(_Quantized):
    """What `QuantizedLinear` is, for fleet's `RowParallelLinear`: it rounds as if unsplit."""

    def _kind_of(self, layer: Layer) -> type[Layer]:
        return _parallel("RowParallelLinear", layer)

    def _split(self) -> list[Layer]:
        inputs = [self._fake_quant_input] if self._settings["input_is_parallel"] else []
        return [self._fake_quant_weight, *inputs]


class QuantizedMatmul(Layer):
    """`matmul`, or a `layer` that takes its arguments, of two activations that are rounded."""

    def __init__(
        self,
        layer: Layer | None = None,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: WeightType = "abs_max",
        activation_quantize_type: ActivationType = "abs_max",
        weight_pre_layer: Maker = None,
        act_pre_layer: Maker = None,
        weight_quant_layer: Maker = None,
        act_quant_layer: Maker = None,
    ) -> None:
        super().__init__()
        refuse_unused(
            self,
            weight_bits=weight_bits != 8,
            weight_quantize_type=weight_quantize_type != "abs_max",
            weight_pre_layer=weight_pre_layer is not None,
            weight_quant_layer=weight_quant_layer is not None,
        )
        how = activation_quantize_type, activation_bits, moving_rate, act_quant_layer
        self._layer = layer
        self._fake_quant_x, self._fake_quant_y = _for_activations(*how), _for_activations(*how)
        self._act_preprocess_x = act_pre_layer() if act_pre_layer else None
        self._act_preprocess_y = act_pre_layer() if act_pre_layer else None

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        transpose_x: bool = False,
        transpose_y: bool = False,
        name: str | None = None,
    ) -> Tensor:
        """Return the product of the rounded operands."""
        x = _through(x, self._act_preprocess_x, self._fake_quant_x)
        y = _through(y, self._act_preprocess_y, self._fake_quant_y)
        multiply: Callable[..., Tensor] = matmul if self._layer is None else self._layer
        return multiply(x, y, transpose_x, transpose_y, name)
