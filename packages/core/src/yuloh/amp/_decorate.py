"""Preparing models and optimizers for training with 16-bit parameters."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import TypeAlias, TypeVar, overload

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, DTypeLike, as_dtype
from yuloh._array.protocol import array_type
from yuloh._engine.basics import as_type, filled
from yuloh._engine.grads import grad_state, set_grad_state, wants_grad
from yuloh._engine.public import public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import detached
from yuloh._tensor import Tensor
from yuloh.amp._autocast import Level, checked_level, half_dtype
from yuloh.nn._layer import Layer, States
from yuloh.nn._loading import convert
from yuloh.optimizer import Optimizer

Models = TypeVar("Models", bound=Layer | Sequence[Layer])
Optimizers = TypeVar("Optimizers", bound=Optimizer | Sequence[Optimizer])
Excluded: TypeAlias = Layer | type[Layer] | Sequence[Layer | type[Layer]] | None
T = TypeVar("T")


def _listed(given: object, kind: type[T], what: str) -> list[T]:
    items = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{what} must be {kind.__name__}s, not {type(item).__name__}")
    return [item for item in items if isinstance(item, kind)]


def _keeps_float32(layer: Layer, dtype: DType) -> bool:
    """Batch statistics need the precision of float32; in float16, other norms need its range."""
    names = [base.__name__ for base in type(layer).__mro__]
    wide = any(name.startswith(("LayerNorm", "InstanceNorm")) for name in names)
    return layer._keeps_precision or (wide and dtype is dtypes.float16)


def _narrow(layers: list[Layer], dtype: DType, excluded: Excluded) -> None:
    items = (
        excluded if isinstance(excluded, list | tuple) else [] if excluded is None else [excluded]
    )
    kinds = tuple(item for item in items if isinstance(item, type))
    roots = _listed([x for x in items if not isinstance(x, type)], Layer, "excluded_layers")
    roots += [layer for layer in layers if isinstance(layer, kinds)]
    kept = {id(layer) for root in roots for layer in root.sublayers(include_self=True)}
    for layer in layers:
        if id(layer) not in kept and not _keeps_float32(layer, dtype):
            for param in layer.parameters(include_sublayers=False):
                if param.dtype is dtypes.float32:
                    convert(param, dtype, param.place)


def _widen_sum(owner: weakref.ref[Tensor], _: Tensor) -> None:
    """Start a parameter's gradient from float32 zeros, so that what is added stays float32."""
    param = owner()
    if param is not None and not is_tensor(grad_state(param)):
        zeros = filled(array_type(shape_of(param), dtypes.float32, param.place), 0)
        set_grad_state(param, zeros, private=True)


def _saved_as(dtype: DType, states: States) -> None:
    for key, tensor in states.items():
        if tensor.dtype.kind == "float" and tensor.dtype is not dtype:
            states[key] = as_type(detached(tensor), dtype)
            states[key].name = tensor.name


@overload
def decorate(
    models: Models, optimizers: None = ..., level: Level = ..., dtype: DTypeLike = ...,
    master_weight: bool | None = ..., save_dtype: DTypeLike | None = ..., master_grad: bool = ...,
    excluded_layers: Excluded = ...,
) -> Models: ...  # fmt: skip
@overload
def decorate(
    models: Models, optimizers: Optimizers, level: Level = ..., dtype: DTypeLike = ...,
    master_weight: bool | None = ..., save_dtype: DTypeLike | None = ..., master_grad: bool = ...,
    excluded_layers: Excluded = ...,
) -> tuple[Models, Optimizers]: ...  # fmt: skip
@public
def decorate(
    models: Models,
    optimizers: Optimizers | None = None,
    level: Level = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike | None = None,
    master_grad: bool = False,
    excluded_layers: Excluded = None,
) -> Models | tuple[Models, Optimizers]:
    """At level "O2", convert parameters to `dtype` in place. Return the models and optimizers.

    Batch norms and `excluded_layers` stay float32; with float16, layer and instance norms too.
    The optimizers keep float32 master weights unless `master_weight` is False. `master_grad` sums
    gradients in float32, and `save_dtype` is the dtype of floats in the models' state dicts.

    Examples:
        >>> model = yuloh.amp.decorate(yuloh.nn.Linear(2, 2), level="O2", dtype="bfloat16")
        >>> model.weight.dtype
        paddle.bfloat16
    """
    roots = _listed(models, Layer, "models")
    if checked_level(level) == "O2":
        trainers = _listed(optimizers, Optimizer, "optimizers")
        saved = None if save_dtype is None else as_dtype(save_dtype)
        if saved is not None and saved.kind != "float":
            raise ValueError(f"save_dtype must be a float dtype, not {saved.label}")
        layers = [layer for root in roots for layer in root.sublayers(include_self=True)]
        _narrow(layers, half_dtype(dtype), excluded_layers)
        for optimizer in trainers:
            optimizer._multi_precision = master_weight is not False
        for root in roots:
            if saved is not None:
                root.register_state_dict_hook(functools.partial(_saved_as, saved))
            for param in root.parameters() if master_grad else ():
                if wants_grad(param) and param.dtype.itemsize == 2:
                    param.register_hook(functools.partial(_widen_sum, weakref.ref(param)))
    return models if optimizers is None else (models, optimizers)


amp_decorate = decorate
