"""From images to the numbers that a model takes."""

from __future__ import annotations

from typing import get_args, overload

import numpy as np
from PIL import Image

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, check_choice, fused, shape_of
from yuloh.vision.transforms._framing import Fill
from yuloh.vision.transforms._images import AnyImage, DataFormat, size_of


def checked_format(data_format: str) -> DataFormat:
    check_choice("data_format", str(data_format).upper(), get_args(DataFormat))
    return "CHW" if data_format.upper() == "CHW" else "HWC"


@fused
def _fractions(x: Tensor) -> Tensor:
    return yuloh.cast(x, "float32") / 255


@fused
def _standardized(x: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    return (x - centre) / spread


def to_tensor(pic: AnyImage, data_format: DataFormat = "CHW") -> Tensor:
    """Return a PIL image or an array as a tensor. Unsigned pixels become float32 from 0 to 1.

    Other dtypes keep their values, and a tensor only has its channels moved.

    Examples:
        >>> yuloh.vision.transforms.to_tensor(np.array([[0, 255]], "uint8")).tolist()
        [[[0.0, 1.0]]]
    """
    size_of(pic)
    first = checked_format(data_format) == "CHW"
    if isinstance(pic, Tensor):
        return pic if first else yuloh.moveaxis(pic, -3, -1)
    pixels = np.atleast_3d(np.asarray(pic))
    pixels = pixels.transpose(2, 0, 1) if first else pixels
    if isinstance(pic, Image.Image) and pic.mode == "1":
        pixels = np.where(pixels, np.float32(1), np.float32(0))
    elif pixels.dtype == np.uint8:
        return _fractions(yuloh.to_tensor(pixels))
    elif pixels.dtype.kind == "u" and pixels.itemsize == 2:
        pixels = pixels / np.float32(65535)
    return yuloh.to_tensor(pixels)


def _statistics(name: str, values: Fill | HostArray, channels: int, axis: int) -> HostArray:
    table = np.asarray(values, np.float64).ravel()
    if len(table) not in (1, channels):
        raise ValueError(
            f"{name} has {len(table)} values, but the image has {channels} channels. Check "
            'data_format: it is "HWC" for a PIL image, and "CHW" after ToTensor or Transpose.'
        )
    return table.reshape(-1, *[1] * (-1 - axis))


@overload
def normalize(
    img: Tensor,
    mean: Fill | HostArray,
    std: Fill | HostArray,
    data_format: DataFormat = ...,
    to_rgb: bool = ...,
) -> Tensor: ...
@overload
def normalize(
    img: Image.Image | HostArray,
    mean: Fill | HostArray,
    std: Fill | HostArray,
    data_format: DataFormat = ...,
    to_rgb: bool = ...,
) -> HostArray: ...
def normalize(
    img: AnyImage,
    mean: Fill | HostArray,
    std: Fill | HostArray,
    data_format: DataFormat = "CHW",
    to_rgb: bool = False,
) -> Tensor | HostArray:
    """Return `(img - mean) / std` for each channel, as floats; a PIL image gives an array.

    `data_format` says where the channels are. `to_rgb` first reverses them, for BGR images.
    """
    size_of(img)
    axis = -3 if checked_format(data_format) == "CHW" else -1
    if not np.all(std):
        raise ValueError(f"std must not be zero: {std}")
    x = img if isinstance(img, Tensor) else np.asarray(img)
    shape = shape_of(x) if isinstance(x, Tensor) else x.shape
    channels = shape[axis] if len(shape) > 2 else 1
    shift, scale = (
        _statistics("mean", mean, channels, axis),
        _statistics("std", std, channels, axis),
    )
    if isinstance(x, Tensor):
        x = x if x.dtype.kind == "float" else yuloh.cast(x, "float32")
        centre, spread = (yuloh.to_tensor(table, x.dtype, x.place) for table in (shift, scale))
        return _standardized(yuloh.flip(x, axis) if to_rgb else x, centre, spread)
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    x = np.flip(x, axis) if to_rgb and channels > 1 else x
    # In row-major order NumPy's inner loops run along planes, not along three channels.
    result: HostArray = x.astype(dtype, order="C") - shift.astype(dtype)
    result /= scale.astype(dtype)
    return result
