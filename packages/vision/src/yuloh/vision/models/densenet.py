"""DenseNet (Huang et al., 2017)."""

from __future__ import annotations

from typing import Final, Unpack

import yuloh
from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.vision._arguments import Pair
from yuloh.vision.models._parts import Classifier, Head, by_fan_in
from yuloh.vision.models._weights import trained

# For each depth: the growth rate, and the layers of each block.
_PLANS: Final = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


class _Options(Head, total=False):
    bn_size: int
    dropout: float


class BNACConvLayer(nn.Layer):
    """A batch norm, an activation and then a convolution."""

    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Pair,
        stride: Pair = 1,
        pad: Pair = 0,
        groups: int = 1,
        act: str | None = "relu",
    ) -> None:
        super().__init__()
        self._batch_norm = nn.BatchNorm(num_channels, act=act)
        self._conv = nn.Conv2D(
            num_channels, num_filters, filter_size, stride, pad, groups=groups, bias_attr=False
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv(self._batch_norm(input))


class ConvBNLayer(nn.Layer):
    """A convolution, a batch norm and then an activation."""

    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Pair,
        stride: Pair = 1,
        pad: Pair = 0,
        groups: int = 1,
        act: str | None = "relu",
    ) -> None:
        super().__init__()
        self._conv = nn.Conv2D(
            num_channels, num_filters, filter_size, stride, pad, groups=groups, bias_attr=False
        )
        self._batch_norm = nn.BatchNorm(num_filters, act=act)

    def forward(self, input: Tensor) -> Tensor:
        return self._batch_norm(self._conv(input))


class DenseLayer(nn.Layer):
    """Append `growth_rate` new channels to the input."""

    def __init__(self, num_channels: int, growth_rate: int, bn_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout: float = dropout
        self.bn_ac_func1: BNACConvLayer = BNACConvLayer(num_channels, bn_size * growth_rate, 1)
        self.bn_ac_func2: BNACConvLayer = BNACConvLayer(
            bn_size * growth_rate, growth_rate, 3, pad=1
        )
        if dropout:
            self.dropout_func: nn.Dropout = nn.Dropout(dropout, mode="downscale_in_infer")

    def forward(self, input: Tensor) -> Tensor:
        new = self.bn_ac_func2(self.bn_ac_func1(input))
        return yuloh.concat([input, self.dropout_func(new) if self.dropout else new], 1)


class DenseBlock(nn.Layer):
    """A run of `DenseLayer`s, called `name` and a number."""

    def __init__(
        self,
        num_channels: int,
        num_layers: int,
        bn_size: int,
        growth_rate: int,
        dropout: float,
        name: str | None = None,
    ) -> None:
        super().__init__()
        for index in range(num_layers):
            layer = DenseLayer(num_channels + index * growth_rate, growth_rate, bn_size, dropout)
            self.add_sublayer(f"{name}_{index + 1}", layer)

    def forward(self, input: Tensor) -> Tensor:
        for layer in self.children():
            input = layer(input)
        return input


class TransitionLayer(nn.Layer):
    """Change the number of channels, and halve the height and width."""

    def __init__(self, num_channels: int, num_output_features: int) -> None:
        super().__init__()
        self.conv_ac_func: BNACConvLayer = BNACConvLayer(num_channels, num_output_features, 1)
        self.pool2d_avg: nn.AvgPool2D = nn.AvgPool2D(2, 2)

    def forward(self, input: Tensor) -> Tensor:
        return self.pool2d_avg(self.conv_ac_func(input))


class DenseNet(Classifier):
    """Four blocks in which each layer reads the channels of all earlier ones."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        check_choice("layers", layers, _PLANS)
        growth, repeats = _PLANS[layers]
        width = 2 * growth
        self.conv1_func: ConvBNLayer = ConvBNLayer(3, width, 7, 2, 3)
        self.pool2d_max: nn.MaxPool2D = nn.MaxPool2D(3, 2, 1)
        stages: dict[str, nn.Layer] = {}
        for stage, count in enumerate(repeats, 2):
            block = DenseBlock(width, count, bn_size, growth, dropout, f"conv{stage}")
            stages[f"db_conv_{stage}"] = block
            width += count * growth
            if stage < 5:
                stages[f"tr_conv{stage}_blk"] = TransitionLayer(width, width // 2)
                width //= 2
        self._add_stages(stages)
        self.batch_norm: nn.BatchNorm = nn.BatchNorm(width, act="relu")
        if with_pool:
            self.pool2d_avg: nn.AdaptiveAvgPool2D = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out: nn.Linear = nn.Linear(width, num_classes, by_fan_in(width))

    def forward(self, input: Tensor) -> Tensor:
        x = self._run_stages(self.pool2d_max(self.conv1_func(input)))
        return self._finish(self.batch_norm(x), "pool2d_avg", "out")


def densenet121(pretrained: bool = False, **kwargs: Unpack[_Options]) -> DenseNet:
    """Return the DenseNet of 121 layers."""
    return trained(DenseNet(121, **kwargs), "densenet121", pretrained)


def densenet161(pretrained: bool = False, **kwargs: Unpack[_Options]) -> DenseNet:
    """Return the DenseNet of 161 layers."""
    return trained(DenseNet(161, **kwargs), "densenet161", pretrained)


def densenet169(pretrained: bool = False, **kwargs: Unpack[_Options]) -> DenseNet:
    """Return the DenseNet of 169 layers."""
    return trained(DenseNet(169, **kwargs), "densenet169", pretrained)


def densenet201(pretrained: bool = False, **kwargs: Unpack[_Options]) -> DenseNet:
    """Return the DenseNet of 201 layers."""
    return trained(DenseNet(201, **kwargs), "densenet201", pretrained)


def densenet264(pretrained: bool = False, **kwargs: Unpack[_Options]) -> DenseNet:
    """Return the DenseNet of 264 layers."""
    return trained(DenseNet(264, **kwargs), "densenet264", pretrained)
