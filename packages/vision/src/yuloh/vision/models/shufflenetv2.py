"""ShuffleNet v2 (Ma et al., 2018)."""

from __future__ import annotations

from typing import Final, Unpack

import yuloh
from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.nn import functional as F
from yuloh.vision.models._parts import Classifier, Head
from yuloh.vision.models._weights import trained
from yuloh.vision.ops._blocks import ConvNormActivation, LayerMaker

# For each scale: the widths of the three stages and of the last convolution.
_WIDTHS: Final = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS: Final[dict[str | None, LayerMaker | None]] = {
    "relu": nn.ReLU,
    "swish": nn.Swish,
    None: None,
}


def create_activation_layer(act: str | None) -> LayerMaker | None:
    """Return the class of the activation "relu" or "swish", or None for None."""
    check_choice("act", act, _ACTIVATIONS)
    return _ACTIVATIONS[act]


def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    """Interleave the channels of `groups` equal groups."""
    return F.channel_shuffle(x, groups)


def _pointwise(inputs: int, outputs: int, activation: LayerMaker | None) -> ConvNormActivation:
    return ConvNormActivation(inputs, outputs, 1, activation_layer=activation)


def _depthwise(width: int, stride: int) -> ConvNormActivation:
    return ConvNormActivation(width, width, 3, stride, groups=width, activation_layer=None)


class InvertedResidual(nn.Layer):
    """Convolve the second half of the channels, and interleave it with the first."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        activation_layer: LayerMaker | None = nn.ReLU,
    ) -> None:
        super().__init__()
        half = out_channels // 2
        self._conv_pw = _pointwise(in_channels // 2, half, activation_layer)
        self._conv_dw = _depthwise(half, stride)
        self._conv_linear = _pointwise(half, half, activation_layer)

    def forward(self, inputs: Tensor) -> Tensor:
        kept, x = yuloh.split(inputs, 2, 1)
        x = self._conv_linear(self._conv_dw(self._conv_pw(x)))
        return channel_shuffle(yuloh.concat([kept, x], 1), 2)


class InvertedResidualDS(nn.Layer):
    """Shrink the image along two branches, and interleave their channels."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        activation_layer: LayerMaker | None = nn.ReLU,
    ) -> None:
        super().__init__()
        half = out_channels // 2
        self._conv_dw_1 = _depthwise(in_channels, stride)
        self._conv_linear_1 = _pointwise(in_channels, half, activation_layer)
        self._conv_pw_2 = _pointwise(in_channels, half, activation_layer)
        self._conv_dw_2 = _depthwise(half, stride)
        self._conv_linear_2 = _pointwise(half, half, activation_layer)

    def forward(self, inputs: Tensor) -> Tensor:
        short = self._conv_linear_1(self._conv_dw_1(inputs))
        long = self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(inputs)))
        return channel_shuffle(yuloh.concat([short, long], 1), 2)


class ShuffleNetV2(Classifier):
    """Three stages of shuffling blocks. `scale` is 0.25, 0.33, 0.5, 1, 1.5 or 2."""

    def __init__(
        self,
        scale: float = 1.0,
        act: str | None = "relu",
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        check_choice("scale", scale, _WIDTHS)
        self.scale: float = scale
        activation, widths = create_activation_layer(act), (24, *_WIDTHS[scale])
        self._conv1 = ConvNormActivation(3, 24, 3, 2, activation_layer=activation)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        stages: dict[str, nn.Layer] = {}
        for stage, repeats in enumerate((4, 8, 4), 2):
            last, width = widths[stage - 2 : stage]
            stages[f"{stage}_1"] = InvertedResidualDS(last, width, 2, activation)
            for index in range(2, repeats + 1):
                stages[f"{stage}_{index}"] = InvertedResidual(width, width, 1, activation)
        self._add_stages(stages)
        self._last_conv = _pointwise(widths[3], widths[4], activation)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(widths[4], num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._run_stages(self._max_pool(self._conv1(inputs)))
        return self._finish(self._last_conv(x), "_pool2d_avg", "_fc")


def shufflenet_v2_x0_25(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 at scale 0.25."""
    return trained(ShuffleNetV2(0.25, **kwargs), "shufflenet_v2_x0_25", pretrained)


def shufflenet_v2_x0_33(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 at scale 0.33."""
    return trained(ShuffleNetV2(0.33, **kwargs), "shufflenet_v2_x0_33", pretrained)


def shufflenet_v2_x0_5(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 at scale 0.5."""
    return trained(ShuffleNetV2(0.5, **kwargs), "shufflenet_v2_x0_5", pretrained)


def shufflenet_v2_x1_0(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 at scale 1.0."""
    return trained(ShuffleNetV2(1.0, **kwargs), "shufflenet_v2_x1_0", pretrained)


def shufflenet_v2_x1_5(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 at scale 1.5."""
    return trained(ShuffleNetV2(1.5, **kwargs), "shufflenet_v2_x1_5", pretrained)


def shufflenet_v2_x2_0(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 at scale 2.0."""
    return trained(ShuffleNetV2(2.0, **kwargs), "shufflenet_v2_x2_0", pretrained)


def shufflenet_v2_swish(pretrained: bool = False, **kwargs: Unpack[Head]) -> ShuffleNetV2:
    """Return ShuffleNet v2 with Swish in place of ReLU."""
    return trained(ShuffleNetV2(1.0, "swish", **kwargs), "shufflenet_v2_swish", pretrained)
