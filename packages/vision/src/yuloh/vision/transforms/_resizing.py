"""Resize images. Each kind is resampled as its own library does, which trained models expect."""

from __future__ import annotations

import functools
import importlib
import numbers
from types import ModuleType
from typing import Final, Literal, TypeAlias, get_args

import numpy as np
from PIL import Image

from yuloh import Tensor
from yuloh.extend import HostArray, check_choice
from yuloh.nn import functional as F
from yuloh.vision._arguments import Pair, pair
from yuloh.vision.transforms._images import (
    ImageT,
    as_pixels,
    as_tensor,
    by_kind,
    in_floats,
    size_of,
)

Interpolation: TypeAlias = Literal[
    "nearest", "bilinear", "bicubic", "area", "box", "lanczos", "hamming"
]

_OPENCV: Final = {
    "nearest": "NEAREST",
    "bilinear": "LINEAR",
    "bicubic": "CUBIC",
    "area": "AREA",
    "lanczos": "LANCZOS4",
}


def resampling(interpolation: str) -> Image.Resampling:
    return Image.Resampling["BOX" if interpolation == "area" else interpolation.upper()]


@functools.cache
def _opencv() -> ModuleType | None:
    try:
        return importlib.import_module("cv2")
    except ImportError:
        return None


def _tensor(img: Tensor, size: tuple[int, int], interpolation: Interpolation) -> Tensor:
    if interpolation == "lanczos" or interpolation == "hamming":
        raise ValueError(f"{interpolation} interpolation needs a PIL image or an array")
    mode: Final = "area" if interpolation == "box" else interpolation
    return in_floats(img, lambda x: F.interpolate(x, list(size), mode=mode))


def _array(img: HostArray, size: tuple[int, int], interpolation: Interpolation) -> HostArray:
    cv2, planes = _opencv(), np.atleast_3d(img)
    if cv2 and interpolation in _OPENCV and img.dtype.char in "BHhfd" and planes.shape[2] <= 4:
        method = getattr(cv2, f"INTER_{_OPENCV[interpolation]}")
        result: HostArray = cv2.resize(img, size[::-1], interpolation=method)
    elif interpolation == "nearest":
        down, across = (
            (np.arange(new) * (1 / (new / old))).astype(np.intp)  # rounds as OpenCV does
            for new, old in zip(size, img.shape, strict=False)
        )
        result = img[down][:, across]
    elif interpolation in ("bilinear", "bicubic"):
        result = as_tensor(img, lambda x: _tensor(x, size, interpolation))
    else:
        pictures = map(Image.fromarray, planes.transpose(2, 0, 1).astype(np.float32))
        resized = [
            np.asarray(one.resize(size[::-1], resampling(interpolation))) for one in pictures
        ]
        result = as_pixels(np.stack(resized, 2), img)
    return result.reshape(*size, *img.shape[2:])


def resize(img: ImageT, size: Pair, interpolation: Interpolation = "bilinear") -> ImageT:
    """Resize to (height, width), or so that the shorter side is `size`.

    Shrinking a PIL image averages the pixels that merge. Arrays and tensors are sampled, as in
    OpenCV, unless `interpolation` is "area".

    Examples:
        >>> yuloh.vision.transforms.resize(yuloh.zeros([3, 20, 30]), 10).shape == [3, 10, 15]
        True
    """
    check_choice("interpolation", interpolation, get_args(Interpolation))
    height, width = size_of(img)
    if height == 0 or width == 0:
        raise ValueError(f"an empty image of {height}x{width} pixels cannot be resized")
    new = pair("size", size)
    if isinstance(size, numbers.Integral):
        short = min(height, width)
        new = new[0] * height // short, new[1] * width // short
    return by_kind(
        img,
        lambda picture: picture.resize(new[::-1], resampling(interpolation)),
        lambda array: _array(array, new, interpolation),
        lambda tensor: _tensor(tensor, new, interpolation),
    )
