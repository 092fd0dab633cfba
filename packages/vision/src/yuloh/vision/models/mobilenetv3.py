"""MobileNet v3 (Howard et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Final, Unpack

from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.vision.models._parts import Classifier, Head, rounded_width
from yuloh.vision.models._weights import trained
from yuloh.vision.ops._blocks import ConvNormActivation, LayerMaker

# Each block's kernel, inner and outer width, whether it has a gate, its activation and its stride.
_Row = tuple[int, int, int, bool, str, int]
_SMALL: Final = (
    (3, 16, 16, True, "relu", 2),
    (3, 72, 24, False, "relu", 2),
    (3, 88, 24, False, "relu", 1),
    (5, 96, 40, True, "hardswish", 2),
    (5, 240, 40, True, "hardswish", 1),
    (5, 240, 40, True, "hardswish", 1),
    (5, 120, 48, True, "hardswish", 1),
    (5, 144, 48, True, "hardswish", 1),
    (5, 288, 96, True, "hardswish", 2),
    (5, 576, 96, True, "hardswish", 1),
    (5, 576, 96, True, "hardswish", 1),
)
_LARGE: Final = (
    (3, 16, 16, False, "relu", 1),
    (3, 64, 24, False, "relu", 2),
    (3, 72, 24, False, "relu", 1),
    (5, 72, 40, True, "relu", 2),
    (5, 120, 40, True, "relu", 1),
    (5, 120, 40, True, "relu", 1),
    (3, 240, 80, False, "hardswish", 2),
    (3, 200, 80, False, "hardswish", 1),
    (3, 184, 80, False, "hardswish", 1),
    (3, 184, 80, False, "hardswish", 1),
    (3, 480, 112, True, "hardswish", 1),
    (3, 672, 112, True, "hardswish", 1),
    (5, 672, 160, True, "hardswish", 2),
    (5, 960, 160, True, "hardswish", 1),
    (5, 960, 160, True, "hardswish", 1),
)
_ACTIVATIONS: Final[dict[str | None, LayerMaker | None]] = {
    "relu": nn.ReLU,
    "hardswish": nn.Hardswish,
    None: None,
}
_NORM: Final = functools.partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99)


class SqueezeExcitation(nn.Layer):
    """Scale each channel by a gate that is computed from the means of all channels."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: LayerMaker = nn.ReLU,
        scale_activation: LayerMaker = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool: nn.AdaptiveAvgPool2D = nn.AdaptiveAvgPool2D(1)
        self.fc1: nn.Conv2D = nn.Conv2D(input_channels, squeeze_channels, 1)
        self.fc2: nn.Conv2D = nn.Conv2D(squeeze_channels, input_channels, 1)
        self.activation: nn.Layer = activation()
        self.scale_activation: nn.Layer = scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        gate: Tensor = self.scale_activation(
            self.fc2(self.activation(self.fc1(self.avgpool(input))))
        )
        return input * gate


class InvertedResidualConfig:
    """The settings of one block, with its widths multiplied by `scale`."""

    def __init__(
        self,
        in_channels: int,
        kernel: int,
        expanded_channels: int,
        out_channels: int,
        use_se: bool,
        activation: str | None,
        stride: int,
        scale: float = 1.0,
    ) -> None:
        check_choice("activation", activation, _ACTIVATIONS)
        self.in_channels: int = self.adjust_channels(in_channels, scale)
        self.kernel: int = kernel
        self.expanded_channels: int = self.adjust_channels(expanded_channels, scale)
        self.out_channels: int = self.adjust_channels(out_channels, scale)
        self.use_se: bool = use_se
        self.activation_layer: LayerMaker | None = _ACTIVATIONS[activation]
        self.stride: int = stride

    @staticmethod
    def adjust_channels(channels: int, scale: float = 1.0) -> int:
        """Return `channels * scale`, rounded to a multiple of 8."""
        return rounded_width(channels * scale)


class InvertedResidual(nn.Layer):
    """Widen, convolve each channel, gate, and narrow; add the input if the shape is unchanged."""

    def __init__(
        self,
        in_channels: int,
        expanded_channels: int,
        out_channels: int,
        filter_size: int,
        stride: int,
        use_se: bool,
        activation_layer: LayerMaker | None,
        norm_layer: LayerMaker | None,
    ) -> None:
        super().__init__()
        self.use_res_connect: bool = stride == 1 and in_channels == out_channels
        self.use_se: bool = use_se
        self.expand: bool = in_channels != expanded_channels
        inner = expanded_channels
        block = functools.partial(
            ConvNormActivation, norm_layer=norm_layer, activation_layer=activation_layer
        )
        if self.expand:
            self.expand_conv: nn.Layer = block(in_channels, inner, 1)
        self.bottleneck_conv: nn.Layer = block(inner, inner, filter_size, stride, groups=inner)
        if use_se:
            self.mid_se: SqueezeExcitation = SqueezeExcitation(
                inner, rounded_width(inner // 4), scale_activation=nn.Hardsigmoid
            )
        self.linear_conv: nn.Layer = block(inner, out_channels, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bottleneck_conv(self.expand_conv(x) if self.expand else x)
        z: Tensor = self.linear_conv(self.mid_se(y) if self.use_se else y)
        return x + z if self.use_res_connect else z


class MobileNetV3(Classifier):
    """The blocks of `config`, which `scale` has widened already, and a head of `last_channel`."""

    def __init__(
        self,
        config: Sequence[InvertedResidualConfig],
        last_channel: int,
        scale: float = 1.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        self.config: Sequence[InvertedResidualConfig] = config
        self.scale: float = scale
        self.last_channel: int = last_channel
        block = functools.partial(
            ConvNormActivation, norm_layer=_NORM, activation_layer=nn.Hardswish
        )
        self.conv: nn.Layer = block(3, config[0].in_channels, 3, 2)
        self.blocks: nn.Sequential = nn.Sequential(*(
            InvertedResidual(
                c.in_channels, c.expanded_channels, c.out_channels, c.kernel, c.stride, c.use_se,
                c.activation_layer, _NORM,
            )
            for c in config
        ))  # fmt: skip
        width = config[-1].in_channels
        self.lastconv: nn.Layer = block(width, 6 * width, 1)
        if with_pool:
            self.avgpool: nn.AdaptiveAvgPool2D = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier: nn.Sequential = nn.Sequential(
                nn.Linear(6 * width, last_channel),
                nn.Hardswish(),
                nn.Dropout(0.2),
                nn.Linear(last_channel, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.lastconv(self.blocks(self.conv(x))), "avgpool", "classifier")


def _configured(plan: Sequence[_Row], scale: float) -> list[InvertedResidualConfig]:
    widths = [16, *(row[2] for row in plan)]
    return [InvertedResidualConfig(widths[index], *row, scale) for index, row in enumerate(plan)]


class MobileNetV3Small(MobileNetV3):
    """The MobileNet v3 of eleven blocks, with `scale` times the usual channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        config = _configured(_SMALL, scale)
        super().__init__(config, rounded_width(1024 * scale), scale, num_classes, with_pool)


class MobileNetV3Large(MobileNetV3):
    """The MobileNet v3 of fifteen blocks, with `scale` times the usual channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        config = _configured(_LARGE, scale)
        super().__init__(config, rounded_width(1280 * scale), scale, num_classes, with_pool)


def mobilenet_v3_small(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Unpack[Head]
) -> MobileNetV3Small:
    """Return the small MobileNet v3, with `scale` times the usual channels."""
    return trained(
        MobileNetV3Small(scale, **kwargs), f"mobilenet_v3_small_x{float(scale)}", pretrained
    )


def mobilenet_v3_large(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Unpack[Head]
) -> MobileNetV3Large:
    """Return the large MobileNet v3, with `scale` times the usual channels."""
    return trained(
        MobileNetV3Large(scale, **kwargs), f"mobilenet_v3_large_x{float(scale)}", pretrained
    )
