"""ResNet (He et al., 2016), ResNeXt (Xie et al., 2017) and wide ResNets."""

from __future__ import annotations

from typing import Final, Unpack

from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.vision.models._parts import Classifier, Head
from yuloh.vision.models._weights import trained
from yuloh.vision.ops._blocks import LayerMaker

_REPEATS: Final = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class _Shape(Head, total=False):
    width: int
    groups: int


def _conv(
    inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Conv2D:
    padding = size // 2 * dilation
    return nn.Conv2D(inputs, outputs, size, stride, padding, dilation, groups, bias_attr=False)


class BasicBlock(nn.Layer):
    """Add two 3x3 convolutions of the input to the input, or to `downsample` of it."""

    expansion: int = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: LayerMaker | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("groups, base_width and dilation need a BottleneckBlock")
        norm = norm_layer or nn.BatchNorm2D
        self.conv1: nn.Conv2D = _conv(inplanes, planes, 3, stride)
        self.bn1: nn.Layer = norm(planes)
        self.relu: nn.ReLU = nn.ReLU()
        self.conv2: nn.Conv2D = _conv(planes, planes, 3)
        self.bn2: nn.Layer = norm(planes)
        self.downsample: nn.Layer | None = downsample
        self.stride: int = stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """A residual block that narrows, convolves 3x3, and widens to `4 * planes` channels."""

    expansion: int = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: LayerMaker | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2D
        width = planes * base_width // 64 * groups
        self.conv1: nn.Conv2D = _conv(inplanes, width, 1)
        self.bn1: nn.Layer = norm(width)
        self.conv2: nn.Conv2D = _conv(width, width, 3, stride, dilation, groups)
        self.bn2: nn.Layer = norm(width)
        self.conv3: nn.Conv2D = _conv(width, planes * self.expansion, 1)
        self.bn3: nn.Layer = norm(planes * self.expansion)
        self.relu: nn.ReLU = nn.ReLU()
        self.downsample: nn.Layer | None = downsample
        self.stride: int = stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(Classifier):
    """Four stages of `block`s, whose 3x3 convolutions have `groups` groups of `width` channels.

    Examples:
        >>> features = yuloh.vision.models.resnet18(num_classes=0, with_pool=False)
        >>> features(yuloh.zeros([1, 3, 64, 64])).shape == [1, 512, 2, 2]
        True
    """

    def __init__(
        self,
        block: type[BasicBlock | BottleneckBlock],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(num_classes, with_pool)
        check_choice("depth", depth, _REPEATS)
        self.groups: int = groups
        self.base_width: int = width
        self.inplanes: int = 64
        self.conv1: nn.Conv2D = _conv(3, 64, 7, 2)
        self.bn1: nn.BatchNorm2D = nn.BatchNorm2D(64)
        self.relu: nn.ReLU = nn.ReLU()
        self.maxpool: nn.MaxPool2D = nn.MaxPool2D(3, 2, 1)
        repeats = _REPEATS[depth]
        self.layer1: nn.Sequential = self._make_layer(block, 64, repeats[0])
        self.layer2: nn.Sequential = self._make_layer(block, 128, repeats[1], 2)
        self.layer3: nn.Sequential = self._make_layer(block, 256, repeats[2], 2)
        self.layer4: nn.Sequential = self._make_layer(block, 512, repeats[3], 2)
        if with_pool:
            self.avgpool: nn.AdaptiveAvgPool2D = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc: nn.Linear = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self, block: type[BasicBlock | BottleneckBlock], planes: int, blocks: int, stride: int = 1
    ) -> nn.Sequential:
        inputs, outputs = self.inplanes, planes * block.expansion
        self.inplanes = outputs
        shortcut = None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2D(outputs))
        shape = self.groups, self.base_width
        return nn.Sequential(
            block(inputs, planes, stride, shortcut, *shape),
            *(block(outputs, planes, 1, None, *shape) for _ in range(blocks - 1)),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self._finish(self.layer4(self.layer3(self.layer2(self.layer1(x)))), "avgpool", "fc")


def resnet18(pretrained: bool = False, **kwargs: Unpack[_Shape]) -> ResNet:
    """Return the ResNet of 18 layers."""
    return trained(ResNet(BasicBlock, 18, **kwargs), "resnet18", pretrained)


def resnet34(pretrained: bool = False, **kwargs: Unpack[_Shape]) -> ResNet:
    """Return the ResNet of 34 layers."""
    return trained(ResNet(BasicBlock, 34, **kwargs), "resnet34", pretrained)


def resnet50(pretrained: bool = False, **kwargs: Unpack[_Shape]) -> ResNet:
    """Return the ResNet of 50 layers."""
    return trained(ResNet(BottleneckBlock, 50, **kwargs), "resnet50", pretrained)


def resnet101(pretrained: bool = False, **kwargs: Unpack[_Shape]) -> ResNet:
    """Return the ResNet of 101 layers."""
    return trained(ResNet(BottleneckBlock, 101, **kwargs), "resnet101", pretrained)


def resnet152(pretrained: bool = False, **kwargs: Unpack[_Shape]) -> ResNet:
    """Return the ResNet of 152 layers."""
    return trained(ResNet(BottleneckBlock, 152, **kwargs), "resnet152", pretrained)


def resnext50_32x4d(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNeXt of 50 layers with 32 groups."""
    return trained(
        ResNet(BottleneckBlock, 50, 4, groups=32, **kwargs), "resnext50_32x4d", pretrained
    )


def resnext50_64x4d(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNeXt of 50 layers with 64 groups."""
    return trained(
        ResNet(BottleneckBlock, 50, 4, groups=64, **kwargs), "resnext50_64x4d", pretrained
    )


def resnext101_32x4d(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNeXt of 101 layers with 32 groups."""
    return trained(
        ResNet(BottleneckBlock, 101, 4, groups=32, **kwargs), "resnext101_32x4d", pretrained
    )


def resnext101_64x4d(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNeXt of 101 layers with 64 groups."""
    return trained(
        ResNet(BottleneckBlock, 101, 4, groups=64, **kwargs), "resnext101_64x4d", pretrained
    )


def resnext152_32x4d(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNeXt of 152 layers with 32 groups."""
    return trained(
        ResNet(BottleneckBlock, 152, 4, groups=32, **kwargs), "resnext152_32x4d", pretrained
    )


def resnext152_64x4d(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNeXt of 152 layers with 64 groups."""
    return trained(
        ResNet(BottleneckBlock, 152, 4, groups=64, **kwargs), "resnext152_64x4d", pretrained
    )


def wide_resnet50_2(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNet of 50 layers with bottlenecks twice as wide."""
    return trained(ResNet(BottleneckBlock, 50, 128, **kwargs), "wide_resnet50_2", pretrained)


def wide_resnet101_2(pretrained: bool = False, **kwargs: Unpack[Head]) -> ResNet:
    """Return the ResNet of 101 layers with bottlenecks twice as wide."""
    return trained(ResNet(BottleneckBlock, 101, 128, **kwargs), "wide_resnet101_2", pretrained)
