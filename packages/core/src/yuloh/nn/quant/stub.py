"""Marks for tensors that are to be quantized although no layer takes them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh.nn._layer import Layer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.quantization.config import SingleLayerConfig
    from yuloh.quantization.factory import QuanterFactory

__all__ = ["QuanterStub", "Stub"]


class Stub(Layer):
    """A place for `observer`, or else for the configuration's quanter of activations."""

    def __init__(self, observer: QuanterFactory | None = None) -> None:
        super().__init__()
        self._observer = observer

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` as it is."""
        return input


class QuanterStub(Layer):
    """What `quantize` makes of a `Stub`."""

    def __init__(self, layer: Stub, q_config: SingleLayerConfig) -> None:
        super().__init__()
        factory = layer._observer or q_config.activation
        self._observer: Layer | None = factory._instance(layer) if factory else None

    def forward(self, input: Tensor) -> Tensor:
        """Return what the quanter makes of `input`."""
        return input if self._observer is None else self._observer(input)
