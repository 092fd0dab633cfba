"""Putting quanters into a model, and fixing their scales."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from typing import Final, NamedTuple, TypeVar, cast

from yuloh._engine.modes import grad_mode, tracing
from yuloh.nn import RNN, BiRNN, Embedding, Layer
from yuloh.nn._recurrent import RNNBase
from yuloh.nn.quant.format import ConvertibleQuantedLayer, LinearQuanterDequanter
from yuloh.nn.quant.stub import QuanterStub, Stub
from yuloh.quantization._base import BaseObserver, BaseQuanter
from yuloh.quantization.config import QuantConfig, SingleLayerConfig
from yuloh.quantization.wrapper import ObserveWrapper

L = TypeVar("L", bound=Layer)
_QUANTIZED: Final = (BaseQuanter, LinearQuanterDequanter, QuanterStub)
_RECURRENT: Final = (RNN, BiRNN, RNNBase)  # these do not call their cells step by step


class _Site(NamedTuple):
    parent: Layer
    name: str
    layer: Layer


def _own(model: L, inplace: bool) -> L:
    if not isinstance(model, Layer):
        raise TypeError(f"the model must be a Layer, not a {type(model).__name__}")
    return model if inplace else copy.deepcopy(model)


def _children(layer: Layer, path: str) -> list[tuple[str, Layer, str]]:
    """Return the name, the layer and the path of each child, with repeats."""
    found = layer._sub_layers.items()
    return [(name, x, f"{path}.{name}" if path else name) for name, x in found if x is not None]


def _install(sites: list[_Site]) -> None:
    # This comes last, so that a model which is refused stays as it was.
    for parent, name, layer in sites:
        parent.add_sublayer(name, layer)


class _Quantization:
    def __init__(self, config: QuantConfig) -> None:
        if not isinstance(config, QuantConfig):
            raise TypeError(f"config must be a QuantConfig, not a {type(config).__name__}")
        self._config = copy.deepcopy(config)

    def _with_quanters(self, model: L, prepare: Callable[[], object]) -> L:
        config, sites = self._config, list[_Site]()
        made: dict[int, Layer] = {}  # a layer may be used in several places
        layers = dict(model.named_sublayers(include_self=True, remove_duplicate=False))
        if any(isinstance(layer, _QUANTIZED) for layer in layers.values()):
            raise ValueError("quantize: the model has quanters already")
        if unknown := config._by_name.keys() - layers - {x.full_name() for x in layers.values()}:
            warnings.warn(f"the model has no layer {', '.join(sorted(unknown))}", stacklevel=3)

        def rewritten(layer: Layer, path: str, outer: SingleLayerConfig, observes: bool) -> Layer:
            setting, kind = config._setting(layer, path, outer), type(layer)
            own = layer._observer if isinstance(layer, Stub) else None
            wanted = own or setting.activation or setting.weight
            if wanted and kind in config.qat_layer_mappings:
                target: Callable[..., Layer] = config.qat_layer_mappings[kind]
                return target(layer, setting)
            whole = kind in config.customized_leaves or isinstance(layer, _RECURRENT)
            children = _children(layer, path)
            for name, child, inner in children:
                if id(child) not in made:
                    made[id(child)] = rewritten(child, inner, setting, observes and not whole)
                if made[id(child)] is not child:
                    sites.append(_Site(layer, name, made[id(child)]))
            is_leaf = whole or not (children or hasattr(layer, "__len__"))  # no empty container
            if observes and is_leaf and path and setting.activation:
                return ObserveWrapper(setting.activation._instance(layer), layer)
            return layer

        result = rewritten(model, "", config._global, True)
        prepare()
        _install(sites)
        return cast(L, result)  # only a bare layer is replaced, by one that is used as it was

    def convert(self, model: L, inplace: bool = False, remain_weight: bool = False) -> L:
        """Return `model`, or a copy, with fixed scales in place of its quanters.

        Weights become their levels, as whole numbers, unless `remain_weight` keeps their values.
        """
        model, sites, blank = _own(model, inplace), list[_Site](), list[str]()
        layers = list(model.named_sublayers(include_self=True))
        holders = [x for _, x in layers if isinstance(x, ConvertibleQuantedLayer)]
        with tracing(None), grad_mode(False):
            for holder in holders:  # the range of a weight needs no data
                for weight, name in holder.weights_to_quanters():
                    observer = getattr(holder, name, None)
                    if isinstance(observer, BaseObserver) and observer._is_blank():
                        observer(getattr(holder, weight))
            for path, layer in layers:
                for name, child, inner in _children(layer, path):
                    if isinstance(child, BaseQuanter) and not isinstance(layer, BaseQuanter):
                        sites.append(_Site(layer, name, _fixed(child, inner)))
                        if child._is_blank() and not _takes_indices(layer):
                            blank.append(inner)
        if blank:
            warnings.warn(
                f"{len(blank)} quanters, such as {blank[0]}, have seen no data. Their scales are "
                "useless unless a converted model's state is loaded.",
                stacklevel=2,
            )
        _install(sites)
        for holder in holders:
            holder.converted = True
            if not remain_weight:
                holder._store_levels()
        return model


def _takes_indices(layer: Layer) -> bool:
    return isinstance(layer, ObserveWrapper) and isinstance(layer._observed, Embedding)


def _fixed(quanter: BaseQuanter, path: str) -> LinearQuanterDequanter:
    try:
        if isinstance(quanter, BaseObserver):
            quanter.cal_thresholds()
        return LinearQuanterDequanter.from_quanter(quanter).train(quanter.training)
    except ValueError as error:
        raise ValueError(f"convert: {path}: {error}") from error


class PTQ(_Quantization):
    """Quantization after training: `quantize`, run some typical batches, and `convert`.

    Examples:
        >>> observer = yuloh.quantization.observers.AbsmaxObserver()
        >>> ptq = yuloh.quantization.PTQ(yuloh.quantization.QuantConfig(observer, observer))
        >>> model = ptq.quantize(yuloh.nn.Sequential(yuloh.nn.Linear(4, 2)))
        >>> _ = model(yuloh.rand([16, 4]))
        >>> ptq.convert(model).state_dict()["0.weight"].abs().max().item()
        127.0
    """

    def quantize(self, model: L, inplace: bool = False) -> L:
        """Return `model`, or a copy, in evaluation mode and with observers."""
        model = _own(model, inplace)
        return self._with_quanters(model, model.eval)


class QAT(_Quantization):
    """Training with quantization simulated: `quantize`, train as usual, and `convert`."""

    def quantize(self, model: L, inplace: bool = False) -> L:
        """Return `model`, or a copy, with quanters. They learn their scales in training mode."""
        model = _own(model, inplace)
        if not model.training:
            raise ValueError("quantize: QAT needs a model in training mode; call model.train()")
        return self._with_quanters(model, lambda: None)
