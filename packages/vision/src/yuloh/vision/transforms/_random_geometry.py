"""Transforms that move pixels at random. They draw from `random` and NumPy, as Paddle's do."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from yuloh import Tensor
from yuloh.extend import HostArray, check_choice, shape_of
from yuloh.vision._arguments import Pair, pair
from yuloh.vision.transforms import functional as F
from yuloh.vision.transforms._base import KeepsKind, Keys
from yuloh.vision.transforms._framing import Fill, PaddingMode
from yuloh.vision.transforms._images import AnyImage, ImageT, colour, size_of
from yuloh.vision.transforms._ranges import Bounds, Range, bounds, fraction
from yuloh.vision.transforms._resizing import Interpolation
from yuloh.vision.transforms._warping import Sampling


def _sides(whole: int, scale: Bounds, ratios: Bounds) -> tuple[int, int]:
    """Draw a rectangle by its share of the area `whole`, and its first side over its second."""
    area = np.random.uniform(*scale) * whole
    ratio = math.exp(np.random.uniform(math.log(ratios[0]), math.log(ratios[1])))
    return round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))


class RandomHorizontalFlip(KeepsKind):
    """Swap left and right with probability `prob`."""

    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob: float = fraction("prob", prob)

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.hflip(img) if random.random() < self.prob else img


class RandomVerticalFlip(KeepsKind):
    """Swap top and bottom with probability `prob`."""

    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob: float = fraction("prob", prob)

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.vflip(img) if random.random() < self.prob else img


class RandomCrop(KeepsKind):
    """Pad by `padding`, and further if `pad_if_needed`, then crop at a random place."""

    def __init__(
        self,
        size: Pair,
        padding: Pair | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        check_choice("padding_mode", padding_mode, get_args(PaddingMode))
        self.size: tuple[int, int] = pair("size", size)
        self.padding: Pair | None = padding
        self.pad_if_needed: bool = pad_if_needed
        self.fill: Fill = fill
        self.padding_mode: PaddingMode = padding_mode

    def _get_param(self, img: AnyImage, output_size: tuple[int, int]) -> tuple[int, int, int, int]:
        (rows, columns), (height, width) = size_of(img), output_size
        if (rows, columns) == (height, width):
            return 0, 0, height, width
        return random.randint(0, rows - height), random.randint(0, columns - width), height, width

    def _apply_image(self, img: ImageT) -> ImageT:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        (rows, columns), (height, width) = size_of(img), self.size
        if rows < height or columns < width:
            if not self.pad_if_needed:
                raise ValueError(
                    f"a crop of {height}x{width} does not fit an image of {rows}x{columns}; "
                    "pass pad_if_needed=True"
                )
            lacking = max(width - columns, 0), max(height - rows, 0)
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self._get_param(img, self.size))


class RandomResizedCrop(KeepsKind):
    """Crop a share `scale` of the area, with a `ratio` of width to height, and resize it."""

    def __init__(
        self,
        size: Pair,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        check_choice("interpolation", interpolation, get_args(Interpolation))
        self.size: tuple[int, int] = pair("size", size)
        self.scale: Bounds = bounds("scale", scale, 0)
        self.ratio: Bounds = bounds("ratio", ratio, 1e-6)
        self.interpolation: Interpolation = interpolation

    def _region(self, rows: int, columns: int) -> tuple[int, int, int, int]:
        for _ in range(10):
            width, height = _sides(rows * columns, self.scale, self.ratio)
            if 0 < height <= rows and 0 < width <= columns:
                return (
                    random.randint(0, rows - height),
                    random.randint(0, columns - width),
                    height,
                    width,
                )
        height = min(rows, max(round(columns / self.ratio[0]), 1))
        width = min(columns, max(round(rows * self.ratio[1]), 1))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _apply_image(self, img: ImageT) -> ImageT:
        return F.resize(F.crop(img, *self._region(*size_of(img))), self.size, self.interpolation)


class RandomRotation(KeepsKind):
    """`rotate` by an angle in the range `degrees`; one number reaches both ways."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Sampling = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        check_choice("interpolation", interpolation, get_args(Sampling))
        self.degrees: Bounds = bounds("degrees", degrees, centre=0)
        self.interpolation: Sampling = interpolation
        self.expand: bool = expand
        self.center: Sequence[float] | None = center
        self.fill: Fill = fill

    def _apply_image(self, img: ImageT) -> ImageT:
        angle = random.uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(KeepsKind):
    """`affine` with arguments drawn from ranges.

    `translate` is the greatest shifts (x, y) as fractions of the image. `shear` is a range along
    x, or four numbers for x and y.
    """

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: Sampling = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        check_choice("interpolation", interpolation, get_args(Sampling))
        if translate is not None:
            bounds("translate", sorted(translate), 0, 1)
        angles = [] if shear is None else np.ravel(shear).tolist()
        self.degrees: Bounds = bounds("degrees", degrees, centre=0)
        self.translate: Sequence[float] | None = translate
        self.scale: Bounds | None = None if scale is None else bounds("scale", scale, 1e-6)
        self.shear: list[Bounds] = [
            bounds("shear", part, centre=0) for part in (angles[:2], angles[2:]) if part
        ]
        self.interpolation: Sampling = interpolation
        self.fill: Fill = fill
        self.center: Sequence[float] | None = center

    def _apply_image(self, img: ImageT) -> ImageT:
        angle, shift = random.uniform(*self.degrees), [0, 0]
        if self.translate is not None:
            sides = zip(self.translate, size_of(img)[::-1], strict=True)
            shift = [int(random.uniform(-share * side, share * side)) for share, side in sides]
        scale = 1.0 if self.scale is None else random.uniform(*self.scale)
        shear = [random.uniform(*ends) for ends in self.shear] or [0.0]
        return F.affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(KeepsKind):
    """With probability `prob`, move each corner inwards as far as `distortion_scale` allows."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: Sampling = "nearest",
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        check_choice("interpolation", interpolation, get_args(Sampling))
        self.prob: float = fraction("prob", prob)
        self.distortion_scale: float = fraction("distortion_scale", distortion_scale)
        self.interpolation: Sampling = interpolation
        self.fill: Fill = fill

    def get_params(
        self, width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """Return the corners (x, y), clockwise from the top left, and where they move to."""

        def moved(at: int, length: int) -> int:
            reach = int(distortion_scale * (length // 2))
            return int(
                random.uniform(length - reach - 1, length) if at else random.uniform(0, reach + 1)
            )

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[moved(x, width), moved(y, height)] for x, y in corners]

    def _apply_image(self, img: ImageT) -> ImageT:
        height, width = size_of(img)
        if random.random() >= self.prob:
            return img
        starts, ends = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, starts, ends, self.interpolation, self.fill)


class RandomErasing(KeepsKind):
    """With probability `prob`, overwrite a share `scale` of the area.

    `ratio` is height to width. `value` is a number, one for each channel, or "random": normal
    noise for floats, and uniform from 0 to 255 for integers.
    """

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Fill | Literal["random"] = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if isinstance(value, str):
            check_choice("value", value, ["random"])
        self.prob: float = fraction("prob", prob)
        self.scale: Bounds = bounds("scale", scale, 0, 1)
        self.ratio: Bounds = bounds("ratio", ratio, 1e-6)
        self.value: Fill | Literal["random"] = value
        self.inplace: bool = inplace

    def _patch(self, img: AnyImage, height: int, width: int) -> HostArray:
        if isinstance(img, Tensor):
            channels, floats = shape_of(img)[-3], img.dtype.kind == "float"
        else:
            pixels = np.atleast_3d(np.asarray(img))
            channels, floats = pixels.shape[2], pixels.dtype.kind == "f"
        shape = height, width, channels
        patch: HostArray
        if isinstance(self.value, str):
            patch = np.random.normal(size=shape) if floats else np.random.randint(256, size=shape)
        else:
            patch = np.reshape(colour(self.value, channels), (1, 1, -1))
        return patch.transpose(2, 0, 1) if isinstance(img, Tensor) else patch

    def _apply_image(self, img: ImageT) -> ImageT:
        rows, columns = size_of(img)
        for _ in range(10 if random.random() < self.prob else 0):
            height, width = _sides(rows * columns, self.scale, self.ratio)
            if height < rows and width < columns:
                patch = self._patch(img, height, width)
                top, left = (
                    np.random.randint(rows - height + 1),
                    np.random.randint(columns - width + 1),
                )
                return F.erase(img, top, left, height, width, patch, self.inplace)
        return img
