"""Convolution layers."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias, get_args

from yuloh._array.dtypes import DTypeLike
from yuloh._array.places import PlaceLike
from yuloh._engine.errors import check_choice
from yuloh._engine.mutation import relay
from yuloh._engine.tensor import shape_of
from yuloh._ops.arguments import IntsLike
from yuloh._ops.nn.convolution import convolved, spread
from yuloh._ops.nn.geometry import (
    Format1D,
    Format2D,
    Format3D,
    Padding,
    channels_first,
    is_last,
    padding_for,
    parsed_padding,
    per_axis,
)
from yuloh._ops.nn.padding import padded
from yuloh._tensor import Tensor
from yuloh.nn._conventions import blamed, settings
from yuloh.nn._layer import Layer
from yuloh.nn._param_attr import ParamAttrLike
from yuloh.nn._parameter import Parameter
from yuloh.nn.initializer import Normal

__all__ = [
    "Conv1D", "Conv1DTranspose", "Conv1d", "Conv2D", "Conv2DTranspose", "Conv2d", "Conv3D",
    "Conv3DTranspose", "Conv3d",
]  # fmt: skip

PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]


class _ConvNd(Layer):
    """The weights and settings. Libraries derive from this, so it has Paddle's arguments."""

    weight: Parameter
    bias: Parameter | None

    @blamed
    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: IntsLike, transposed: bool,
        dims: int, stride: IntsLike = 1, padding: Padding = 0, padding_mode: PaddingMode = "zeros",
        output_padding: IntsLike = 0, dilation: IntsLike = 1, groups: int = 1,
        weight_attr: ParamAttrLike = None, bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW", device: PlaceLike | None = None, dtype: DTypeLike | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        rank = dims
        check_choice("padding_mode", padding_mode, get_args(PaddingMode))
        parsed_padding(padding, rank, is_last(data_format, rank))
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} and {out_channels} channels do not divide into {groups} groups"
            )
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, int(groups)
        self._kernel_size = list(per_axis(kernel_size, rank, "kernel_size"))
        self._stride = list(per_axis(stride, rank, "stride"))
        self._dilation = list(per_axis(dilation, rank, "dilation"))
        self._padding, self._padding_mode, self._data_format = padding, padding_mode, data_format
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self.output_padding: IntsLike = output_padding
        if transposed:
            channels, first = (in_channels, out_channels // groups), None
        else:
            channels = out_channels, in_channels // groups
            first = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size) or 1)))
        shape = [*channels, *self._kernel_size]
        self.weight = self._create_weight(shape, weight_attr, first, dtype, device)
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, True, None, device)
        self._dtype = self.weight.dtype.label
        relay(self.weight, (0, *range(2, rank + 2), 1))  # the order that the kernels read fastest

    @property
    def _rank(self) -> int:
        return len(self._kernel_size)

    def extra_repr(self) -> str:
        ones = [1] * self._rank
        optional = {
            "stride": (self._stride, ones),
            "padding": (self._padding, 0),
            "padding_mode": (self._padding_mode, "zeros"),
            "output_padding": (self.output_padding, 0),
            "dilation": (self._dilation, ones),
            "groups": (self._groups, 1),
        }
        return settings(
            self._in_channels,
            self._out_channels,
            kernel_size=self._kernel_size,
            **{key: value for key, (value, usual) in optional.items() if value != usual},
            data_format=self._data_format,
        )


class _Conv(_ConvNd):
    @blamed
    def forward(self, x: Tensor) -> Tensor:
        rank, padding = self._rank, self._padding
        if self._padding_mode != "zeros":
            x, padding = self._extended(x), 0
        return convolved(
            rank, x, self.weight, self.bias, self._stride, padding, self._dilation, self._groups,
            self._data_format,
        )  # fmt: skip

    def _extended(self, x: Tensor) -> Tensor:
        last = is_last(self._data_format)
        first = 1 if last else 2
        axes = range(first, first + self._rank)
        spans = [(k - 1) * d + 1 for k, d in zip(self._kernel_size, self._dilation, strict=True)]
        space = shape_of(channels_first(x, self._rank, last))[2:]
        asked = parsed_padding(self._padding, self._rank, last)
        pairs = padding_for(asked, space, tuple(spans), tuple(self._stride))
        return padded(x, dict(zip(axes, pairs, strict=True)), self._padding_mode)


class _ConvTranspose(_ConvNd):
    @blamed
    def forward(self, x: Tensor, output_size: IntsLike | None = None) -> Tensor:
        return spread(
            self._rank, x, self.weight, self.bias, self._stride, self._padding,
            self.output_padding if output_size is None else 0, self._dilation, self._groups,
            output_size, self._data_format,
        )  # fmt: skip


class Conv1D(_Conv):
    """Apply `functional.conv1d` with a learned weight of shape [out, in / groups, k]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntsLike,
        stride: IntsLike = 1,
        padding: Padding = 0,
        dilation: IntsLike = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format1D = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 1, stride, padding, padding_mode, 0,
            dilation, groups, weight_attr, bias_attr if bias else False, data_format, device, dtype,
        )  # fmt: skip


class Conv2D(_Conv):
    """Apply `functional.conv2d` with a learned weight of shape [out, in / groups, kh, kw].

    Examples:
        >>> list(yuloh.nn.Conv2D(3, 8, 3, stride=2, padding=1)(yuloh.ones([1, 3, 8, 8])).shape)
        [1, 8, 4, 4]
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntsLike,
        stride: IntsLike = 1,
        padding: Padding = 0,
        dilation: IntsLike = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format2D = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 2, stride, padding, padding_mode, 0,
            dilation, groups, weight_attr, bias_attr if bias else False, data_format, device, dtype,
        )  # fmt: skip


class Conv3D(_Conv):
    """Apply `functional.conv3d` with a learned weight of shape [out, in / groups, kd, kh, kw]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntsLike,
        stride: IntsLike = 1,
        padding: Padding = 0,
        dilation: IntsLike = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format3D = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 3, stride, padding, padding_mode, 0,
            dilation, groups, weight_attr, bias_attr if bias else False, data_format, device, dtype,
        )  # fmt: skip


class Conv1DTranspose(_ConvTranspose):
    """Apply `functional.conv1d_transpose` with a learned [in, out / groups, k] weight."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntsLike,
        stride: IntsLike = 1,
        padding: Padding = 0,
        output_padding: IntsLike = 0,
        groups: int = 1,
        dilation: IntsLike = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format1D = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 1, stride, padding, "zeros",
            output_padding, dilation, groups, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv2DTranspose(_ConvTranspose):
    """Apply `functional.conv2d_transpose` with a learned [in, out / groups, kh, kw] weight."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntsLike,
        stride: IntsLike = 1,
        padding: Padding = 0,
        output_padding: IntsLike = 0,
        dilation: IntsLike = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format2D = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 2, stride, padding, "zeros",
            output_padding, dilation, groups, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv3DTranspose(_ConvTranspose):
    """Apply `functional.conv3d_transpose` with a learned [in, out / groups, kd, kh, kw] weight."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntsLike,
        stride: IntsLike = 1,
        padding: Padding = 0,
        output_padding: IntsLike = 0,
        dilation: IntsLike = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format3D = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 3, stride, padding, "zeros",
            output_padding, dilation, groups, weight_attr, bias_attr, data_format,
        )  # fmt: skip


Conv1d = Conv1D
Conv2d = Conv2D
Conv3d = Conv3D
