"""Layers of sparse convolution and pooling."""

from __future__ import annotations

import math
from typing import ClassVar, Literal, TypeAlias

from yuloh import ParamAttr, Tensor, nn
from yuloh.extend import Padding, check_choice, parsed_padding, per_axis
from yuloh.sparse.nn.functional._windows import FORMATS, Size, convolution, max_pool3d

ParamAttrLike: TypeAlias = ParamAttr | nn.initializer.Initializer | str | bool | None


class _Convolution(nn.Layer):
    _rank: ClassVar[int]
    _submanifold: ClassVar[bool] = False
    weight: nn.Parameter
    bias: nn.Parameter | None

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size, stride: Size,
        padding: Padding, dilation: Size, groups: int, padding_mode: str,
        weight_attr: ParamAttrLike, bias_attr: ParamAttrLike, data_format: str,
    ) -> None:  # fmt: skip
        super().__init__()
        who, rank = type(self).__name__, self._rank
        check_choice(f"{who}: padding_mode", padding_mode, ["zeros"])
        check_choice(f"{who}: data_format", data_format, [FORMATS[rank]])
        if (
            min(in_channels, out_channels, groups) < 1
            or in_channels % groups
            or out_channels % groups
        ):
            raise ValueError(
                f"{who}: {in_channels} and {out_channels} channels do not make {groups} groups"
            )
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(per_axis(kernel_size, rank, f"{who}: kernel_size"))
        self._stride = list(per_axis(stride, rank, f"{who}: stride"))
        self._dilation = list(per_axis(dilation, rank, f"{who}: dilation"))
        self._padding, self._data_format = padding, data_format
        parsed_padding(padding, rank, True)
        shape = [*self._kernel_size, in_channels // groups, out_channels]
        normal = nn.initializer.Normal(0.0, math.sqrt(2 / math.prod(shape[:-1])))
        weight = self.create_parameter(shape, weight_attr, default_initializer=normal)
        if weight is None:
            raise ValueError(f"{who}: weight_attr cannot be False")
        self.weight = weight
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return convolution(
            x, self.weight, self.bias, self._stride, self._padding, self._dilation, self._groups,
            self._data_format, None, rank=self._rank, submanifold=self._submanifold,
        )  # fmt: skip

    def extra_repr(self) -> str:
        ones = [1] * self._rank
        options = [
            ("kernel_size", self._kernel_size, None),
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
            ("data_format", self._data_format, None),
        ]
        shown = (f"{name}={value}" for name, value, usual in options if value != usual)
        return f"{self._in_channels}, {self._out_channels}, {', '.join(shown)}"


class Conv2D(_Convolution):
    """Apply `functional.conv2d`."""

    _rank = 2

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size, stride: Size = 1,
        padding: Padding = 0, dilation: Size = 1, groups: int = 1,
        padding_mode: Literal["zeros"] = "zeros",
        weight_attr: ParamAttrLike = None, bias_attr: ParamAttrLike = None,
        data_format: Literal["NHWC"] = "NHWC",
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv3D(_Convolution):
    """Apply `functional.conv3d`."""

    _rank = 3

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size, stride: Size = 1,
        padding: Padding = 0, dilation: Size = 1, groups: int = 1,
        padding_mode: Literal["zeros"] = "zeros",
        weight_attr: ParamAttrLike = None, bias_attr: ParamAttrLike = None,
        data_format: Literal["NDHWC"] = "NDHWC",
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class SubmConv2D(_Convolution):
    """Apply `functional.subm_conv2d`. Each `backend` is the same one."""

    _rank = 2
    _submanifold = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size, stride: Size = 1,
        padding: Padding = 0, dilation: Size = 1, groups: int = 1,
        padding_mode: Literal["zeros"] = "zeros", key: str | None = None,
        weight_attr: ParamAttrLike = None, bias_attr: ParamAttrLike = None,
        data_format: Literal["NHWC"] = "NHWC", backend: Literal["igemm"] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip
        check_choice("SubmConv2D: backend", backend, (None, "igemm"))
        self._key = key


class SubmConv3D(_Convolution):
    """Apply `functional.subm_conv3d`. Each `backend` is the same one."""

    _rank = 3
    _submanifold = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size, stride: Size = 1,
        padding: Padding = 0, dilation: Size = 1, groups: int = 1,
        padding_mode: Literal["zeros"] = "zeros", key: str | None = None,
        weight_attr: ParamAttrLike = None, bias_attr: ParamAttrLike = None,
        data_format: Literal["NDHWC"] = "NDHWC", backend: Literal["igemm"] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip
        check_choice("SubmConv3D: backend", backend, (None, "igemm"))
        self._key = key


class MaxPool3D(nn.Layer):
    """Apply `functional.max_pool3d`."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: Literal[False] = False,
        ceil_mode: bool = False,
        data_format: Literal["NDHWC"] = "NDHWC",
        name: str | None = None,
    ) -> None:
        super().__init__()
        check_choice("MaxPool3D: return_mask", return_mask, [False])
        self._options = kernel_size, stride, padding, ceil_mode, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return max_pool3d(x, *self._options)

    def extra_repr(self) -> str:
        return "kernel_size={}, stride={}, padding={}".format(*self._options)
