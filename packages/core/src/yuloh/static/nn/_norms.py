"""Normalisations that make their own scales, shifts and statistics."""

from __future__ import annotations

import math

from yuloh._array.dtypes import working
from yuloh._array.shapes import normal_axis
from yuloh._engine.public import finish, public
from yuloh._ops.nn.geometry import Format, is_last
from yuloh._tensor import Tensor
from yuloh.nn import SpectralNorm, functional
from yuloh.nn._param_attr import ParamAttr, ParamAttrLike
from yuloh.nn.initializer import Constant
from yuloh.static.nn._owners import Owner, fixed


def _affine(
    owner: Owner, count: int, param_attr: ParamAttrLike, bias_attr: ParamAttrLike
) -> tuple[Tensor | None, Tensor | None]:
    return owner.optional([count], param_attr, Constant(1.0)), owner.bias([count], bias_attr)


@public
def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    data_layout: Format = "NCHW",
    in_place: bool = False,  # noqa: ARG001
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """Do `nn.functional.batch_norm` with new parameters and running statistics.

    `in_place` is a hint: the compiler decides which memory is used again.
    """
    owner = Owner("batch_norm", name, working(input.dtype), act)
    [channels] = fixed(input, -1 if is_last(data_layout) else 1)
    weight, bias = _affine(owner, channels, param_attr, bias_attr)
    averaged = do_model_average_for_mean_and_var
    mean, variance = (
        owner.weight([channels], ParamAttr(key, Constant(start), 1.0, None, False, averaged))
        for key, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
    )
    training = not (is_test or use_global_stats)
    return owner.finish(
        functional.batch_norm(
            input, mean, variance, weight, bias, training, momentum, epsilon, data_layout
        )
    )


@public
def instance_norm(
    input: Tensor,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    name: str | None = None,
) -> Tensor:
    """Do `nn.functional.instance_norm` with a new scale and shift."""
    owner = Owner("instance_norm", name, input.dtype)
    weight, bias = _affine(owner, fixed(input, 1)[0], param_attr, bias_attr)
    return owner.finish(functional.instance_norm(input, weight=weight, bias=bias, eps=epsilon))


@public
def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    act: str | None = None,
    data_layout: Format = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Do `nn.functional.group_norm` with a new scale and shift."""
    owner = Owner("group_norm", name, input.dtype, act)
    [channels] = fixed(input, -1 if is_last(data_layout) else 1)
    weight, bias = _affine(owner, channels, param_attr, bias_attr)
    return owner.finish(functional.group_norm(input, groups, epsilon, weight, bias, data_layout))


@public
def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise over the axes from `begin_norm_axis` on, with a new scale and shift."""
    owner = Owner("layer_norm", name, input.dtype, act)
    shape = fixed(input, slice(normal_axis(begin_norm_axis, input.ndim), None))
    attrs = param_attr if scale else False, bias_attr if shift else False
    weight, bias = _affine(owner, math.prod(shape), *attrs)
    return owner.finish(functional.layer_norm(input, shape, weight, bias, epsilon))


@public
def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """Apply a new `nn.SpectralNorm` to `weight`."""
    layer = SpectralNorm(fixed(weight, slice(None)), dim, power_iters, eps, weight.dtype)
    return finish(layer(weight), name)
