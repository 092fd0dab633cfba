"""Crop, pad, flip and erase: what moves whole pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
from PIL import Image

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, check_choice, shape_of
from yuloh.vision._arguments import Pair, pair
from yuloh.vision.transforms._images import ImageT, as_picture, by_kind, colour, size_of

Fill: TypeAlias = float | Sequence[float]
PaddingMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric"]
_Margins: TypeAlias = list[tuple[int, int]]


def margins(padding: Pair) -> _Margins:
    """Return the padding of rows and of columns, each as (before, after)."""
    sides = np.ravel(padding).tolist()
    if len(sides) not in (1, 2, 4) or not all(
        isinstance(side, int) and side >= 0 for side in sides
    ):
        raise ValueError(f"padding must be 1, 2 or 4 integers from 0 on, not {padding!r}")
    left, top, right, bottom = sides * (4 // len(sides))
    return [(top, bottom), (left, right)]


def _pad_array(img: HostArray, widths: _Margins, fill: Fill, mode: PaddingMode) -> HostArray:
    padded: HostArray = np.pad(img, [*widths, (0, 0)][: img.ndim], mode)
    if mode == "constant":
        (top, _), (left, _) = widths
        padded[...] = colour(fill, np.atleast_3d(img).shape[2])
        padded[top : top + img.shape[0], left : left + img.shape[1]] = img
    return padded


def _pad_tensor(img: Tensor, widths: _Margins, fill: Fill, mode: PaddingMode) -> Tensor:
    if mode == "constant":
        inside = np.pad(np.ones(size_of(img), bool), widths)
        ground = np.reshape(colour(fill, shape_of(img)[-3]), (-1, 1, 1))
        wider = _pad_tensor(img, widths, fill, "edge")
        return yuloh.where(
            yuloh.to_tensor(inside, place=img.place),
            wider,
            yuloh.to_tensor(ground, img.dtype, img.place),
        )
    for axis, length, width in zip((-2, -1), size_of(img), widths, strict=True):
        sources = np.pad(np.arange(length), width, mode)
        img = yuloh.index_select(img, yuloh.to_tensor(sources, place=img.place), axis)
    return img


def pad(
    img: ImageT, padding: Pair, fill: Fill = 0, padding_mode: PaddingMode = "constant"
) -> ImageT:
    """Add a border: one width, (left and right, top and bottom), or (left, top, right, bottom).

    The modes are those of `numpy.pad`. `fill` is one number, or one for each channel.
    """
    check_choice("padding_mode", padding_mode, get_args(PaddingMode))
    widths = margins(padding)

    def array(pixels: HostArray) -> HostArray:
        return _pad_array(pixels, widths, fill, padding_mode)

    return by_kind(
        img,
        lambda x: as_picture(x, array),
        array,
        lambda x: _pad_tensor(x, widths, fill, padding_mode),
    )


def crop(img: ImageT, top: int, left: int, height: int, width: int) -> ImageT:
    """Return a rectangle of the image. What lies outside the image is zeros."""
    pair("height and width", (height, width), 0)
    rows, columns = size_of(img)
    if not isinstance(img, Image.Image):
        outside = [
            max(side, 0) for side in (-left, -top, left + width - columns, top + height - rows)
        ]
        if any(outside):
            img, top, left = pad(img, outside), max(top, 0), max(left, 0)
    down, across = slice(top, top + height), slice(left, left + width)
    return by_kind(
        img,
        lambda picture: picture.crop((left, top, left + width, top + height)),
        lambda array: array[down, across],
        lambda tensor: tensor[..., down, across],
    )


def center_crop(img: ImageT, output_size: Pair) -> ImageT:
    """Return the rectangle of (height, width), or the square, in the middle of the image."""
    (rows, columns), (height, width) = size_of(img), pair("output_size", output_size)
    return crop(img, round((rows - height) / 2), round((columns - width) / 2), height, width)


def hflip(img: ImageT) -> ImageT:
    """Swap left and right."""
    return by_kind(
        img,
        lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda array: array.take(np.arange(array.shape[1])[::-1], 1),
        lambda tensor: yuloh.flip(tensor, -1),
    )


def vflip(img: ImageT) -> ImageT:
    """Swap top and bottom."""
    return by_kind(
        img,
        lambda picture: picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM),
        lambda array: array[::-1].copy(),
        lambda tensor: yuloh.flip(tensor, -2),
    )


def erase(
    img: ImageT, i: int, j: int, h: int, w: int, v: Fill | HostArray | Tensor, inplace: bool = False
) -> ImageT:
    """Set `h` rows from `i` and `w` columns from `j` to `v`, which broadcasts to that region."""
    if min(i, j, h, w) < 0:
        raise ValueError(f"i, j, h and w must not be negative: {[i, j, h, w]}")
    down, across = slice(i, i + h), slice(j, j + w)

    def array(pixels: HostArray, reuse: bool = inplace) -> HostArray:
        pixels = pixels if reuse else pixels.copy()
        np.atleast_3d(pixels)[down, across] = np.asarray(v)[..., None] if np.ndim(v) == 2 else v
        return pixels

    def picture(original: Image.Image) -> Image.Image:
        result = as_picture(original, lambda pixels: array(pixels, False))
        if inplace:
            original.paste(result)
        return original if inplace else result

    def tensor(x: Tensor) -> Tensor:
        x = x if inplace else yuloh.clone(x)
        value = v if isinstance(v, Tensor) else yuloh.to_tensor(np.asarray(v), place=x.place)
        x[..., down, across] = yuloh.cast(value, x.dtype)
        return x

    return by_kind(img, picture, array, tensor)
