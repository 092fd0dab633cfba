"""Transforms that always do the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args, overload

import numpy as np
from PIL import Image

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, check_choice
from yuloh.vision._arguments import Pair, pair
from yuloh.vision.transforms import functional as F
from yuloh.vision.transforms._base import BaseTransform, KeepsKind, Keys, Sample
from yuloh.vision.transforms._framing import Fill, PaddingMode, margins
from yuloh.vision.transforms._images import AnyImage, DataFormat, ImageT, size_of
from yuloh.vision.transforms._numbers import checked_format
from yuloh.vision.transforms._resizing import Interpolation


class ToTensor(BaseTransform):
    """The class form of `to_tensor`."""

    def __init__(self, data_format: DataFormat = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format: DataFormat = checked_format(data_format)

    def _apply_image(self, img: AnyImage) -> Tensor:
        return F.to_tensor(img, self.data_format)

    if TYPE_CHECKING:

        @overload
        def __call__(self, inputs: AnyImage) -> Tensor: ...
        @overload
        def __call__(self, inputs: tuple[Sample, ...]) -> tuple[Sample, ...]: ...
        def __call__(self, inputs: Sample) -> Sample: ...


class Normalize(BaseTransform):
    """The class form of `normalize`."""

    def __init__(
        self,
        mean: Fill | HostArray = 0.0,
        std: Fill | HostArray = 1.0,
        data_format: DataFormat = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean: Fill | HostArray = mean
        self.std: Fill | HostArray = std
        self.data_format: DataFormat = checked_format(data_format)
        self.to_rgb: bool = to_rgb

    def _apply_image(self, img: AnyImage) -> Tensor | HostArray:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)

    if TYPE_CHECKING:

        @overload
        def __call__(self, inputs: Tensor) -> Tensor: ...
        @overload
        def __call__(self, inputs: Image.Image | HostArray) -> HostArray: ...
        @overload
        def __call__(self, inputs: tuple[Sample, ...]) -> tuple[Sample, ...]: ...
        def __call__(self, inputs: Sample) -> Sample: ...


class Transpose(BaseTransform):
    """Permute the axes, by default from HWC to CHW. A PIL image gives an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order: Sequence[int] = order

    def _apply_image(self, img: AnyImage) -> Tensor | HostArray:
        size_of(img)
        if isinstance(img, Tensor):
            return yuloh.transpose(img, list(self.order))
        return np.atleast_3d(np.asarray(img)).transpose(self.order)

    if TYPE_CHECKING:

        @overload
        def __call__(self, inputs: Tensor) -> Tensor: ...
        @overload
        def __call__(self, inputs: Image.Image | HostArray) -> HostArray: ...
        @overload
        def __call__(self, inputs: tuple[Sample, ...]) -> tuple[Sample, ...]: ...
        def __call__(self, inputs: Sample) -> Sample: ...


class Resize(KeepsKind):
    """The class form of `resize`."""

    def __init__(
        self, size: Pair, interpolation: Interpolation = "bilinear", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        pair("size", size)
        check_choice("interpolation", interpolation, get_args(Interpolation))
        self.size: Pair = size
        self.interpolation: Interpolation = interpolation

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.resize(img, self.size, self.interpolation)


class CenterCrop(KeepsKind):
    """The class form of `center_crop`."""

    def __init__(self, size: Pair, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size: tuple[int, int] = pair("size", size)

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.center_crop(img, self.size)


class Pad(KeepsKind):
    """The class form of `pad`."""

    def __init__(
        self,
        padding: Pair,
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        margins(padding)
        check_choice("padding_mode", padding_mode, get_args(PaddingMode))
        self.padding: Pair = padding
        self.fill: Fill = fill
        self.padding_mode: PaddingMode = padding_mode

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(KeepsKind):
    """The class form of `to_grayscale`."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        check_choice("num_output_channels", num_output_channels, [1, 3])
        self.num_output_channels: int = num_output_channels

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.to_grayscale(img, self.num_output_channels)
