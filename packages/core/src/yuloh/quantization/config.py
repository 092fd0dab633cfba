"""Which layers get which quanters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from yuloh.nn import Conv2D, Layer, Linear
from yuloh.nn.quant.qat import QuantedConv2D, QuantedLinear
from yuloh.nn.quant.stub import QuanterStub, Stub
from yuloh.quantization.factory import QuanterFactory

__all__ = ["QuantConfig", "SingleLayerConfig"]

T = TypeVar("T")


def _listed(given: T | Sequence[T], kind: type, name: str, what: str) -> list[T]:
    items: list[T] = list(given) if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]  # T is no sequence but str
    for item in items:
        if not isinstance(item, kind) or (isinstance(item, type) and not issubclass(item, Layer)):
            raise TypeError(f"{name} must be {what}, not {item!r}")
    return items


def _classes(given: type[Layer] | Sequence[type[Layer]], name: str) -> list[type[Layer]]:
    return _listed(given, type, name, "a subclass of Layer")


class SingleLayerConfig:
    """The quanters of a layer's input and of its weight. None leaves one in floats."""

    def __init__(self, activation: QuanterFactory | None, weight: QuanterFactory | None) -> None:
        for name, given in (("activation", activation), ("weight", weight)):
            if not isinstance(given, QuanterFactory | None):
                raise TypeError(f"{name} must be a factory like AbsmaxObserver(), not {given!r}")
        self._activation, self._weight = activation, weight

    @property
    def activation(self) -> QuanterFactory | None:
        """The factory for the input."""
        return self._activation

    @property
    def weight(self) -> QuanterFactory | None:
        """The factory for the weight."""
        return self._weight

    def __repr__(self) -> str:
        return f"activation: {self._activation}\nweight: {self._weight}"


class QuantConfig:
    """Quanters for a whole model, and exceptions to them.

    A layer gets the setting for its name, else for its type, else that of the layer around it.

    Examples:
        >>> observer = yuloh.quantization.observers.AbsmaxObserver()
        >>> config = yuloh.quantization.QuantConfig(activation=None, weight=None)
        >>> config.add_type_config(yuloh.nn.Linear, activation=observer, weight=observer)
    """

    def __init__(self, activation: QuanterFactory | None, weight: QuanterFactory | None) -> None:
        self._global = SingleLayerConfig(activation, weight)
        self._by_name: dict[str, SingleLayerConfig] = {}
        self._by_type: dict[type[Layer], SingleLayerConfig] = {}
        self._mappings = self.default_qat_layer_mapping
        self._leaves: list[type[Layer]] = []

    def add_layer_config(
        self,
        layer: Layer | Sequence[Layer],
        activation: QuanterFactory | None = None,
        weight: QuanterFactory | None = None,
    ) -> None:
        """Set the quanters of these layers, and of their copies."""
        layers: list[Layer] = _listed(layer, Layer, "layer", "a Layer")
        self.add_name_config([each.full_name() for each in layers], activation, weight)

    def add_name_config(
        self,
        layer_name: str | Sequence[str],
        activation: QuanterFactory | None = None,
        weight: QuanterFactory | None = None,
    ) -> None:
        """Set the quanters of layers by `full_name()`, or by their path in `named_sublayers`."""
        names: list[str] = _listed(layer_name, str, "layer_name", "a str")
        self._by_name.update(dict.fromkeys(names, SingleLayerConfig(activation, weight)))

    def add_type_config(
        self,
        layer_type: type[Layer] | Sequence[type[Layer]],
        activation: QuanterFactory | None = None,
        weight: QuanterFactory | None = None,
    ) -> None:
        """Set the quanters of the layers that have exactly these types."""
        types = _classes(layer_type, "layer_type")
        self._by_type.update(dict.fromkeys(types, SingleLayerConfig(activation, weight)))

    def add_qat_layer_mapping(self, source: type[Layer], target: type[Layer]) -> None:
        """Have each layer of the type `source` replaced by `target(layer, its_setting)`."""
        self._mappings[_classes([source], "source")[0]] = _classes([target], "target")[0]

    def add_customized_leaf(self, layer_type: type[Layer]) -> None:
        """Have layers of this type observed as a whole, and not their sublayers one by one."""
        self._leaves += _classes(layer_type, "layer_type")

    @property
    def customized_leaves(self) -> list[type[Layer]]:
        """The types from `add_customized_leaf`."""
        return self._leaves

    @property
    def default_qat_layer_mapping(self) -> dict[type[Layer], type[Layer]]:
        """The replacements that every configuration starts with."""
        return {Stub: QuanterStub, Linear: QuantedLinear, Conv2D: QuantedConv2D}

    @property
    def qat_layer_mappings(self) -> dict[type[Layer], type[Layer]]:
        """The replacement of each type of layer."""
        return self._mappings

    @property
    def global_config(self) -> SingleLayerConfig | None:
        """The setting of the whole model, unless that has no quanter."""
        return self._global if self._global.activation or self._global.weight else None

    def details(self) -> str:
        """Return all the settings as text."""
        text = f"Global config:\n{self.global_config}\n"
        for title, table in (("type", self._by_type), ("prefix", self._by_name)):
            text += f"Layer {title} config:\n{table}\n" if table else ""
        return text

    def __str__(self) -> str:
        return self.details()

    def _setting(self, layer: Layer, path: str, outer: SingleLayerConfig) -> SingleLayerConfig:
        named = self._by_name.get(layer.full_name()) or self._by_name.get(path)
        return named or self._by_type.get(type(layer), outer)
