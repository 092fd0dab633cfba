"""A layer that takes over another's weight and bias, to compute with changed values of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh.nn._layer import Layer
from yuloh.nn._parameter import Parameter

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class StandIn(Layer):
    """A layer with the parameters, settings and hooks of a layer of some `kind`."""

    weight: Parameter
    bias: Parameter | None

    def _take_over(self, layer: Layer, kind: type[Layer]) -> None:
        owner = type(self).__name__
        if not isinstance(layer, kind):
            raise TypeError(f"{owner} takes a {kind.__name__}, not a {type(layer).__name__}")
        weight = layer._parameters.get("weight")
        if not isinstance(weight, Parameter):
            raise ValueError(
                f"{owner}: the weight of {layer.full_name()} is computed, as by weight_norm. "
                "Make it a parameter first."
            )
        self.weight, self.bias = weight, layer._parameters.get("bias")
        for table in ("_forward_pre_hooks", "_forward_post_hooks", "_hooks_with_kwargs"):
            getattr(self, table).update(getattr(layer, table))
        self._hooks_always_called.update(layer._hooks_always_called)
        self._kind = kind
        own = {*vars(self), "weight", "bias", "forward"}
        self._settings = {key: value for key, value in vars(layer).items() if key not in own}

    def _computed(self, x: Tensor, weight: Tensor, *more: object) -> Tensor:
        """Return what the original layer would, if it had `weight`."""
        twin = object.__new__(self._kind)
        vars(twin).update(self._settings, weight=weight, bias=self.bias)
        result: Tensor = twin.forward(x, *more)
        return result
