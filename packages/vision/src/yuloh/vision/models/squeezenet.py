"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from typing import Literal, Unpack

import yuloh
from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.nn import functional as F
from yuloh.vision._arguments import Pair
from yuloh.vision.models._parts import Classifier, Head, dropout
from yuloh.vision.models._weights import trained


class MakeFireConv(nn.Layer):
    """A convolution and a ReLU."""

    def __init__(
        self, input_channels: int, output_channels: int, filter_size: Pair, padding: Pair = 0
    ) -> None:
        super().__init__()
        self._conv = nn.Conv2D(input_channels, output_channels, filter_size, padding=padding)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self._conv(x))


class MakeFire(nn.Layer):
    """Narrow the input, then join a 1x1 and a 3x3 convolution of it."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        expand1x1_channels: int,
        expand3x3_channels: int,
    ) -> None:
        super().__init__()
        self._conv = MakeFireConv(input_channels, squeeze_channels, 1)
        self._conv_path1 = MakeFireConv(squeeze_channels, expand1x1_channels, 1)
        self._conv_path2 = MakeFireConv(squeeze_channels, expand3x3_channels, 3, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv(inputs)
        return yuloh.concat([self._conv_path1(x), self._conv_path2(x)], 1)


class SqueezeNet(Classifier):
    """Eight fire blocks and no linear layer. Version "1.1" pools earlier than "1.0"."""

    def __init__(
        self, version: Literal["1.0", "1.1"], num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__(num_classes, with_pool)
        check_choice("version", version, ["1.0", "1.1"])
        self.version: str = version
        last, size, padding = (96, 7, 0) if version == "1.0" else (64, 3, 1)
        self._conv = nn.Conv2D(3, last, size, 2, padding)
        self._pool = nn.MaxPool2D(3, 2)
        for index, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(f"_conv{index}", MakeFire(last, narrow, 4 * narrow, 4 * narrow))
            last = 8 * narrow
        if num_classes > 0:
            self._drop = dropout(0.5)
            self._conv9 = nn.Conv2D(last, num_classes, 1)
        if with_pool:
            self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv(inputs))
        pooled = (1, 4, 8) if self.version == "1.0" else (1, 3, 5)
        for index in range(1, 9):
            x = getattr(self, f"_conv{index}")(self._pool(x) if index in pooled else x)
        if self.num_classes > 0:
            x = self._conv9(self._drop(x))
        return self._avg_pool(F.relu(x)).flatten(1) if self.with_pool else x


def squeezenet1_0(pretrained: bool = False, **kwargs: Unpack[Head]) -> SqueezeNet:
    """Return SqueezeNet 1.0."""
    return trained(SqueezeNet("1.0", **kwargs), "squeezenet1_0", pretrained)


def squeezenet1_1(pretrained: bool = False, **kwargs: Unpack[Head]) -> SqueezeNet:
    """Return SqueezeNet 1.1."""
    return trained(SqueezeNet("1.1", **kwargs), "squeezenet1_1", pretrained)
