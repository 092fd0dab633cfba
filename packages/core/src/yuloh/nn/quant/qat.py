"""The layers that `PTQ` and `QAT` put in place of `Linear` and `Conv2D`."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from yuloh.nn._convolution import Conv2D
from yuloh.nn._dense import Linear
from yuloh.nn._layer import Layer
from yuloh.nn.quant._stand_in import StandIn
from yuloh.nn.quant.format import ConvertibleQuantedLayer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.quantization.config import SingleLayerConfig

__all__ = ["QuantedConv2D", "QuantedLinear"]


class _Quanted(StandIn, ConvertibleQuantedLayer):
    _stands_for: ClassVar[type[Layer]]

    def __init__(self, layer: Layer, q_config: SingleLayerConfig) -> None:
        super().__init__()
        self._take_over(layer, self._stands_for)
        weight, activation = q_config.weight, q_config.activation
        self.weight_quanter: Layer | None = weight._instance(layer) if weight else None
        self.activation_quanter: Layer | None = activation._instance(layer) if activation else None

    def forward(self, input: Tensor) -> Tensor:
        """Return the layer's result for what the quanters make of the input and the weight."""
        x = input if self.activation_quanter is None else self.activation_quanter(input)
        weight = self.weight if self.weight_quanter is None else self.weight_quanter(self.weight)
        return self._computed(x, weight)

    def weights_to_quanters(self) -> list[tuple[str, str]]:
        """Return the attribute names of the weight and of its quanter."""
        return [("weight", "weight_quanter")]

    def activation_quanters(self) -> list[str]:
        """Return the attribute name of the input's quanter."""
        return ["activation_quanter"]


class QuantedLinear(_Quanted):
    """A `Linear` with the quanters of `q_config` on its input and its weight."""

    _stands_for = Linear


class QuantedConv2D(_Quanted):
    """A `Conv2D` with the quanters of `q_config` on its input and its weight."""

    _stands_for = Conv2D
