"""Limiting the size of gradients. Nothing here reads a value unless it is asked to raise."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from yuloh._array import dtypes
from yuloh._array.dtypes import real_part, working
from yuloh._engine.basics import ADD, as_type
from yuloh._engine.composite import fused
from yuloh._engine.grads import own_grad, read_grad
from yuloh._engine.modes import grad_mode
from yuloh._engine.mutation import write
from yuloh._engine.promotion import wider
from yuloh._engine.public import public
from yuloh._engine.tensor import to_host
from yuloh._engine.views import SUM, reshaped
from yuloh._ops.arithmetic import ABS, MAXIMUM, MINIMUM, POW, SQRT
from yuloh._ops.creation import zeros
from yuloh._ops.reduction import MAX, MIN, widened
from yuloh._ops.row_gradients import on_stored, stored_values
from yuloh._tensor import Tensor

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]


@fused
def _sum_of_squares(x: Tensor) -> Tensor:
    size = as_type(ABS(x) if x.dtype.kind == "complex" else x, dtypes.float64)
    return reshaped(SUM(size * size, axes=tuple(range(x.ndim))), ())


def sum_of_squares(x: Tensor) -> Tensor:
    """Return the squared 2-norm in float64, where no float32 gradient overflows or vanishes."""
    return _sum_of_squares(stored_values(x))


@fused
def _rescaled(x: Tensor, factor: Tensor) -> Tensor:
    return as_type(widened(x) * as_type(factor, real_part(working(x.dtype))), x.dtype)


def rescaled(x: Tensor, factor: Tensor) -> Tensor:
    """Return `x * factor` in the dtype of `x`."""
    return on_stored(lambda values: _rescaled(values, factor), x)


def _joint_norm(tensors: Iterable[Tensor]) -> Tensor:
    return SQRT(functools.reduce(ADD.binary, map(sum_of_squares, tensors)))


def _shrinkage(norm: Tensor, limit: float) -> Tensor:
    return limit / MAXIMUM(norm, limit or math.ulp(0))


def _clamped(x: Tensor, low: float, high: float) -> Tensor:
    def clamp(values: Tensor) -> Tensor:
        return MINIMUM(MAXIMUM(values, low), high)

    return on_stored(clamp, x) if low <= 0 <= high else clamp(x)


def _limit(value: float, name: str) -> float:
    if not float(value) >= 0:
        raise ValueError(f"{name} must not be negative, but it is {value}")
    return float(value)


def _clips(param: Tensor) -> bool:
    return bool(getattr(param, "need_clip", True))


class ClipGradBase:
    """The base of what an optimizer takes as `grad_clip`. A subclass defines `_dygraph_clip`."""

    def __call__(self, params_grads: Sequence[tuple[Tensor, Tensor | None]]) -> Pairs:
        """Return the (parameter, gradient) pairs that have a gradient, clipped.

        The gradient of a parameter whose `need_clip` is False neither counts nor changes.
        """
        with grad_mode(False):
            return self._dygraph_clip([(p, g) for p, g in params_grads if g is not None])

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip")


class ClipGradByValue(ClipGradBase):
    """Clamp each element of each gradient to [`min`, `max`]; `min` is `-max` by default."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max: float = float(max)
        self.min: float = -self.max if min is None else float(min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} is above max {self.max}")

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        return [(p, _clamped(g, self.min, self.max) if _clips(p) else g) for p, g in params_grads]


class ClipGradByNorm(ClipGradBase):
    """Scale each gradient down by itself, to a 2-norm of at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm: float = _limit(clip_norm, "ClipGradByNorm: clip_norm")

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        return [(p, clip_by_norm(g, self.clip_norm) if _clips(p) else g) for p, g in params_grads]


class ClipGradByGlobalNorm(ClipGradBase):
    """Scale all gradients down alike, to a joint 2-norm of at most `clip_norm`.

    Each parameter group of an optimizer is clipped by itself. Gradients within the limit keep
    their values exactly, with or without `auto_skip_clip`; `group_name` is only a label.

    Examples:
        >>> weight, grad = yuloh.zeros([2]), yuloh.to_tensor([6.0, 8.0])
        >>> [(_, clipped)] = yuloh.nn.ClipGradByGlobalNorm(5.0)([(weight, grad)])
        >>> clipped.tolist()
        [3.0, 4.0]
    """

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm: float = _limit(clip_norm, "ClipGradByGlobalNorm: clip_norm")
        self.group_name: str = group_name
        self.auto_skip_clip: bool = auto_skip_clip

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        counted = [g for p, g in params_grads if _clips(p)]
        if not counted:
            return params_grads
        factor = _shrinkage(_joint_norm(counted), self.clip_norm)
        return [(p, rescaled(g, factor) if _clips(p) else g) for p, g in params_grads]


@public
def clip_by_norm(x: Tensor, max_norm: float, name: str | None = None) -> Tensor:
    """Return `x`, scaled down to a 2-norm of at most `max_norm`."""
    result = rescaled(x, _shrinkage(_joint_norm([x]), _limit(max_norm, "max_norm")))
    result._name = name
    return result


def _with_grads(parameters: Tensor | Iterable[Tensor]) -> Pairs:
    found: dict[int, tuple[Tensor, Tensor]] = {}
    for param in [parameters] if isinstance(parameters, Tensor) else parameters:
        if not isinstance(param, Tensor):
            raise TypeError(f"parameters must be Tensors, not {type(param).__name__}")
        if (grad := read_grad(param)) is not None:
            found[id(param)] = param, grad
    return list(found.values())


def _replace_grad(param: Tensor, new: Tensor) -> None:
    """Write to the gradient, so that a user who holds `param.grad` sees the change."""
    if (grad := own_grad(param)) is not None:
        write(grad, new)


def _norm(grads: list[Tensor], order: float) -> Tensor:
    if order == 2:
        return _joint_norm(grads)
    sizes = [as_type(ABS(stored_values(g) if order >= 0 else g), dtypes.float64) for g in grads]
    if math.isinf(order):
        fold, join = (MAX, MAXIMUM) if order > 0 else (MIN, MINIMUM)
    else:
        fold, join = SUM, ADD
        sizes = [POW(x, order) if order else as_type(x != 0, x.dtype) for x in sizes]
    parts = [reshaped(fold(x, axes=tuple(range(x.ndim))), ()) for x in sizes]
    total = functools.reduce(join.binary, parts)
    return POW(total, 1 / order) if order and math.isfinite(order) else total


@public
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale gradients down in place to a joint norm of at most `max_norm`; return the old norm."""
    limit, order = _limit(max_norm, "max_norm"), float(norm_type)
    pairs = [(p, g) for p, g in _with_grads(parameters) if g._type.size]
    if not pairs:
        return zeros([])
    with grad_mode(False):
        norm = _norm([g for _, g in pairs], order)
        if error_if_nonfinite and not math.isfinite(value := float(to_host(norm))):
            raise RuntimeError(
                f"clip_grad_norm_: the gradients have a norm of {value}, which no scaling mends"
            )
        factor = MINIMUM(limit / (norm + 1e-6), 1.0)
        for param, grad in pairs:
            _replace_grad(param, rescaled(grad, factor))
        return as_type(norm, real_part(functools.reduce(wider, [g.dtype for _, g in pairs])))


@public
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clamp each element of the gradients in place to [`-clip_value`, `clip_value`]."""
    limit = _limit(clip_value, "clip_value")
    with grad_mode(False):
        for param, grad in _with_grads(parameters):
            _replace_grad(param, _clamped(grad, -limit, limit))
