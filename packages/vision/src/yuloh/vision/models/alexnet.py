"""AlexNet (Krizhevsky et al., 2012)."""

from __future__ import annotations

from typing import Literal, TypedDict, Unpack

from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.nn import functional as F
from yuloh.vision._arguments import Pair
from yuloh.vision.models._parts import by_fan_in, dropout, uniform
from yuloh.vision.models._weights import trained


class _Classes(TypedDict, total=False):
    num_classes: int


class ConvPoolLayer(nn.Layer):
    """A convolution whose weights start within `stdv` of zero, an optional ReLU, and pooling."""

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        filter_size: Pair,
        stride: Pair,
        padding: Pair,
        stdv: float,
        groups: int = 1,
        act: Literal["relu"] | None = None,
    ) -> None:
        super().__init__()
        check_choice("act", act, ["relu", None])
        self.relu: nn.ReLU | None = nn.ReLU() if act else None
        self._conv = nn.Conv2D(
            input_channels, output_channels, filter_size, stride, padding, groups=groups,
            weight_attr=uniform(stdv), bias_attr=uniform(stdv),
        )  # fmt: skip
        self._pool = nn.MaxPool2D(3, 2)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv(inputs)
        return self._pool(x if self.relu is None else self.relu(x))


def _conv(inputs: int, outputs: int) -> nn.Conv2D:
    start = by_fan_in(9 * inputs)
    return nn.Conv2D(inputs, outputs, 3, padding=1, weight_attr=start, bias_attr=start)


class AlexNet(nn.Layer):
    """Classify images of 224x224 pixels with five convolutions and three linear layers."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes: int = num_classes
        self._conv1 = ConvPoolLayer(3, 64, 11, 4, 2, (3 * 11 * 11) ** -0.5, act="relu")
        self._conv2 = ConvPoolLayer(64, 192, 5, 1, 2, (64 * 5 * 5) ** -0.5, act="relu")
        self._conv3 = _conv(192, 384)
        self._conv4 = _conv(384, 256)
        self._conv5 = ConvPoolLayer(256, 256, 3, 1, 1, (256 * 3 * 3) ** -0.5, act="relu")
        if num_classes > 0:
            start = by_fan_in(9216)
            self._drop1 = dropout(0.5)
            self._fc6 = nn.Linear(9216, 4096, start, start)
            self._drop2 = dropout(0.5)
            self._fc7 = nn.Linear(4096, 4096, start, start)
            self._fc8 = nn.Linear(4096, num_classes, start, start)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv2(self._conv1(inputs))
        x = self._conv5(F.relu(self._conv4(F.relu(self._conv3(x)))))
        if self.num_classes <= 0:
            return x
        x = F.relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(F.relu(self._fc7(self._drop2(x))))


def alexnet(pretrained: bool = False, **kwargs: Unpack[_Classes]) -> AlexNet:
    """Return AlexNet."""
    return trained(AlexNet(**kwargs), "alexnet", pretrained)
