"""Making the parameters of a layer that is a function."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TypeAlias

from yuloh._array.dims import is_open
from yuloh._array.dtypes import DTypeLike
from yuloh._array.shapes import Shape, normal_axis
from yuloh._engine.public import finish
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._tensor import Tensor
from yuloh.nn import Layer, functional
from yuloh.nn._param_attr import ParamAttr, ParamAttrLike, WantedAttr
from yuloh.nn.initializer import Assign, Initializer
from yuloh.nn.utils.weight_norm_hook import norm_except_dim
from yuloh.static._scopes import at_once


class WeightNormParamAttr:
    """Asks a layer of `static.nn` for a weight that is a length `_g` times a direction `_v`.

    Each position along `dim` has its own length; with None the whole weight has one. The other
    arguments are those of `ParamAttr`.
    """

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: object = None,
        trainable: bool = True,
        do_model_average: bool = False,
        need_clip: bool = True,
    ) -> None:
        self.dim: int | None = dim
        self._attr = ParamAttr(
            name, initializer, learning_rate, regularizer, trainable, do_model_average, need_clip
        )

    def _part(self, suffix: str) -> ParamAttr:
        attr = copy.copy(self._attr)
        attr.name = attr.name and f"{attr.name}_{suffix}"
        return attr


WeightAttr: TypeAlias = "WantedAttr | WeightNormParamAttr"


def fixed(x: Tensor, axes: slice | int) -> Shape:
    """Return the lengths of some axes of `x`, which parameters are made for."""
    shape = shape_of(x)
    lengths = shape[axes] if isinstance(axes, slice) else (shape[normal_axis(axes, x.ndim)],)
    if any(map(is_open, lengths)):
        raise ValueError(f"parameters need fixed lengths, but {list(shape)} has an open one there")
    return lengths


class Owner:
    """Names the parameters of one call, and finishes its result."""

    def __init__(
        self, kind: str, name: str | None, dtype: DTypeLike, act: str | None = None
    ) -> None:
        self._activate = getattr(functional, act, None) if act else None
        if act and not callable(self._activate):
            raise ValueError(f"nn.functional has no activation {act!r}")
        self._layer, self._name = Layer(name or kind, dtype), name

    def weight(
        self, shape: Sequence[int], attr: WeightAttr, default: Initializer | None = None
    ) -> Tensor:
        """Return a new weight."""
        create = self._layer.create_parameter
        if not isinstance(attr, WeightNormParamAttr):
            return create(shape, attr, default_initializer=default)
        dim = -1 if attr.dim is None else normal_axis(attr.dim, len(shape))
        direction, start = create(shape, attr._part("v"), None, False, default), attr._part("g")
        with at_once():
            norm = norm_except_dim(direction, dim)
            start.initializer = Assign(norm.numpy())
        scale = create(shape_of(norm), start) / norm_except_dim(direction, dim)
        return direction * reshaped(scale, tuple(n if a == dim else 1 for a, n in enumerate(shape)))

    def optional(
        self, shape: Sequence[int], attr: ParamAttrLike, default: Initializer
    ) -> Tensor | None:
        """Return a new weight, unless `attr` is False."""
        return self._layer.create_parameter(shape, attr, default_initializer=default)

    def bias(self, shape: Sequence[int], attr: ParamAttrLike) -> Tensor | None:
        """Return a new bias, unless `attr` is False."""
        return self._layer.create_parameter(shape, attr, is_bias=True)

    def finish(self, result: Tensor) -> Tensor:
        """Return `result` after the activation, with the call's name."""
        return finish(self._activate(result) if self._activate else result, self._name)
