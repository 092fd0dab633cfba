"""Convolutions that make their own filters. `use_cudnn` is a hint: a device picks its kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import yuloh
from yuloh._array.shapes import Shape
from yuloh._engine.public import public
from yuloh._ops.arguments import IntsLike, as_ints
from yuloh._ops.nn.geometry import Format2D, Format3D, Padding, is_last
from yuloh._tensor import Tensor
from yuloh.nn import functional
from yuloh.nn._param_attr import ParamAttrLike
from yuloh.nn.initializer import Normal
from yuloh.static.nn._owners import Owner, WeightAttr, fixed


def _each(values: IntsLike, rank: int, what: str) -> Shape:
    found = as_ints(values, what)
    if len(found) not in (1, rank):
        raise ValueError(f"{what} must be one integer or {rank}, not {list(found)}")
    return found * (rank // len(found))


def _channels(x: Tensor, rank: int, data_format: str, groups: int, filters: int) -> int:
    if x.ndim != rank + 2:
        raise ValueError(f"the input must have {rank + 2} axes, not {x.ndim}")
    [channels] = fixed(x, -1 if is_last(data_format, rank) else 1)
    if groups < 1 or channels % groups or filters % groups:
        raise ValueError(f"{channels} channels and {filters} filters do not make {groups} groups")
    return channels


def _filters(
    owner: Owner, x: Tensor, rank: int, data_format: str, count: int, size: IntsLike, groups: int,
    attr: WeightAttr,
) -> Tensor:  # fmt: skip
    channels, window = (
        _channels(x, rank, data_format, groups, count),
        _each(size, rank, "filter_size"),
    )
    start = Normal(0.0, math.sqrt(2 / max(channels * math.prod(window), 1)))
    return owner.weight([count, channels // groups, *window], attr, start)


def _transposed(
    function: Callable[..., Tensor], rank: int, owner: Owner, x: Tensor, count: int,
    output_size: IntsLike | None, size: IntsLike | None, padding: Padding, stride: IntsLike,
    dilation: IntsLike, groups: int, attr: WeightAttr, bias_attr: ParamAttrLike, data_format: str,
) -> Tensor:  # fmt: skip
    channels = _channels(x, rank, data_format, groups, count)
    if size is None:
        if output_size is None or isinstance(padding, str):
            raise ValueError("give filter_size, or else output_size and padding in numbers")
        lengths = fixed(x, slice(1, -1) if is_last(data_format, rank) else slice(2, None))
        given = output_size, stride, cast("IntsLike", padding), dilation
        columns = [_each(values, rank, "each size") for values in given]
        size = [
            (out - (n - 1) * step + 2 * pad - 1) // gap + 1
            for n, out, step, pad, gap in zip(lengths, *columns, strict=True)
        ]
    weight = owner.weight([channels, count // groups, *_each(size, rank, "filter_size")], attr)
    result = function(
        x, weight, owner.bias([count], bias_attr), stride, padding, dilation=dilation,
        groups=groups, output_size=output_size, data_format=data_format,
    )  # fmt: skip
    return owner.finish(result)


@public
def conv2d(
    input: Tensor,
    num_filters: int,
    filter_size: IntsLike,
    stride: IntsLike = 1,
    padding: Padding = 0,
    dilation: IntsLike = 1,
    groups: int | None = None,
    param_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,  # noqa: ARG001
    act: str | None = None,
    name: str | None = None,
    data_format: Format2D = "NCHW",
) -> Tensor:
    """Do `nn.functional.conv2d` with new filters, and then the activation `act`."""
    owner, groups = Owner("conv2d", name, input.dtype, act), 1 if groups is None else groups
    weight = _filters(owner, input, 2, data_format, num_filters, filter_size, groups, param_attr)
    bias = owner.bias([num_filters], bias_attr)
    return owner.finish(
        functional.conv2d(input, weight, bias, stride, padding, dilation, groups, data_format)
    )


@public
def conv2d_transpose(
    input: Tensor,
    num_filters: int,
    output_size: IntsLike | None = None,
    filter_size: IntsLike | None = None,
    padding: Padding = 0,
    stride: IntsLike = 1,
    dilation: IntsLike = 1,
    groups: int | None = None,
    param_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,  # noqa: ARG001
    act: str | None = None,
    name: str | None = None,
    data_format: Format2D = "NCHW",
) -> Tensor:
    """Do `nn.functional.conv2d_transpose` with new filters, sized to give `output_size`."""
    return _transposed(
        functional.conv2d_transpose, 2, Owner("conv2d_transpose", name, input.dtype, act), input,
        num_filters, output_size, filter_size, padding, stride, dilation,
        1 if groups is None else groups, param_attr, bias_attr, data_format,
    )  # fmt: skip


@public
def conv3d(
    input: Tensor,
    num_filters: int,
    filter_size: IntsLike,
    stride: IntsLike = 1,
    padding: Padding = 0,
    dilation: IntsLike = 1,
    groups: int | None = None,
    param_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,  # noqa: ARG001
    act: str | None = None,
    name: str | None = None,
    data_format: Format3D = "NCDHW",
) -> Tensor:
    """Do `nn.functional.conv3d` with new filters, and then the activation `act`."""
    owner, groups = Owner("conv3d", name, input.dtype, act), 1 if groups is None else groups
    weight = _filters(owner, input, 3, data_format, num_filters, filter_size, groups, param_attr)
    bias = owner.bias([num_filters], bias_attr)
    return owner.finish(
        functional.conv3d(input, weight, bias, stride, padding, dilation, groups, data_format)
    )


@public
def conv3d_transpose(
    input: Tensor,
    num_filters: int,
    output_size: IntsLike | None = None,
    filter_size: IntsLike | None = None,
    padding: Padding = 0,
    stride: IntsLike = 1,
    dilation: IntsLike = 1,
    groups: int | None = None,
    param_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
    use_cudnn: bool = True,  # noqa: ARG001
    act: str | None = None,
    name: str | None = None,
    data_format: Format3D = "NCDHW",
) -> Tensor:
    """Do `nn.functional.conv3d_transpose` with new filters, sized to give `output_size`."""
    return _transposed(
        functional.conv3d_transpose, 3, Owner("conv3d_transpose", name, input.dtype, act), input,
        num_filters, output_size, filter_size, padding, stride, dilation,
        1 if groups is None else groups, param_attr, bias_attr, data_format,
    )  # fmt: skip


@public
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    num_filters: int,
    filter_size: IntsLike,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,  # noqa: ARG001
    weight_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
    name: str | None = None,
) -> Tensor:
    """Do `vision.ops.deform_conv2d` with new filters. `im2col_step` is a hint."""
    owner = Owner("deformable_conv", name, x.dtype)
    weight = _filters(owner, x, 2, "NCHW", num_filters, filter_size, groups, weight_attr)
    bias = owner.bias([num_filters], bias_attr)
    return owner.finish(
        yuloh.vision.ops.deform_conv2d(
            x, offset, weight, bias, stride, padding, dilation, deformable_groups, groups, mask
        )
    )
