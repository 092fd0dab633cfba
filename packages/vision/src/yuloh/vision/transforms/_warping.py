"""Rotations, affine maps and perspectives, each as a matrix from the result back to the image.

Points are (x, y) from the top left corner of the image, so that a pixel's centre is at a half.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
from PIL import Image

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, check_choice, shape_of
from yuloh.vision.transforms._framing import Fill
from yuloh.vision.transforms._images import (
    ImageT,
    as_pixels,
    by_kind,
    colour,
    in_floats,
    ink,
    size_of,
)
from yuloh.vision.transforms._resizing import resampling

Sampling: TypeAlias = Literal["nearest", "bilinear", "bicubic"]


def _warp_picture(
    img: Image.Image, back: HostArray, size: tuple[int, int], sampling: Sampling, fill: Fill
) -> Image.Image:
    method = Image.Transform.PERSPECTIVE if back[2, :2].any() else Image.Transform.AFFINE
    terms = back.ravel()[: 8 if method is Image.Transform.PERSPECTIVE else 6].tolist()
    return img.transform(size[::-1], method, terms, resampling(sampling), fillcolor=ink(img, fill))


def _sources(
    back: HostArray, size: tuple[int, int], bounds: tuple[int, int]
) -> tuple[HostArray, HostArray, HostArray]:
    """Return the row and column that each pixel comes from, and whether that is in `bounds`."""
    down, across = np.arange(size[0])[:, None] + 0.5, np.arange(size[1]) + 0.5
    x, y, depth = (a * across + b * down + c for a, b, c in back)
    with np.errstate(all="ignore"):
        x, y = x / depth, y / depth
    inside = (x >= 0) & (x < bounds[1]) & (y >= 0) & (y < bounds[0])
    return np.where(inside, y, 0), np.where(inside, x, 0), inside


def _warp_array(
    img: HostArray, back: HostArray, size: tuple[int, int], sampling: Sampling, fill: Fill
) -> HostArray:
    planes = np.atleast_3d(img)
    ground = colour(fill, planes.shape[2])
    if sampling == "nearest":  # exact for any dtype, as masks need
        y, x, inside = _sources(back, size, size_of(img))
        result = planes[y.astype(np.intp), x.astype(np.intp)]
        result[~inside] = ground
    else:
        pictures = map(Image.fromarray, planes.transpose(2, 0, 1).astype(np.float32))
        warped = [
            _warp_picture(one, back, size, sampling, value)
            for one, value in zip(pictures, ground, strict=True)
        ]
        result = as_pixels(np.stack([np.asarray(one) for one in warped], 2), img)
    return result.reshape(*size, *img.shape[2:])


def _warp_tensor(
    img: Tensor, back: HostArray, size: tuple[int, int], sampling: Sampling, fill: Fill
) -> Tensor:
    height, width = size_of(img)
    y, x, inside = _sources(back, size, (height, width))

    def table(values: HostArray, dtype: yuloh.dtype | None = None) -> Tensor:
        return yuloh.to_tensor(values, dtype, img.place)

    def blended(batch: Tensor) -> Tensor:
        grid = table(np.stack([2 * x / width - 1, 2 * y / height - 1], -1), batch.dtype)
        grid = yuloh.expand(grid, [shape_of(batch)[0], *size, 2])
        return yuloh.nn.functional.grid_sample(batch, grid, "bilinear", "border", False)

    if sampling == "bicubic":
        raise ValueError("bicubic warping needs a PIL image or an array")
    if sampling == "nearest":
        result = img[..., table(y.astype(np.int64)), table(x.astype(np.int64))]
    else:
        result = in_floats(img, blended)
    ground = np.reshape(colour(fill, shape_of(img)[-3]), (-1, 1, 1))
    return yuloh.where(table(inside), result, table(ground, img.dtype))


def _warp(
    img: ImageT, back: HostArray, size: tuple[int, int], sampling: Sampling, fill: Fill
) -> ImageT:
    check_choice("interpolation", sampling, get_args(Sampling))
    if not np.isfinite(back).all():
        raise ValueError("angles, shifts, scales and points must be finite")
    return by_kind(
        img,
        lambda picture: _warp_picture(picture, back, size, sampling, fill),
        lambda array: _warp_array(array, back, size, sampling, fill),
        lambda tensor: _warp_tensor(tensor, back, size, sampling, fill),
    )


def _point(name: str, point: Sequence[float] | None, size: tuple[int, int]) -> HostArray:
    values = np.array(size[::-1]) / 2 if point is None else np.asarray(point, np.float64)
    if values.shape != (2,):
        raise ValueError(f"{name} must be (x, y), not {point!r}")
    return values


def _turn(degrees: float) -> HostArray:
    """Return a clockwise rotation, which is exact for quarter turns."""
    cos, sin = (round(part(math.radians(degrees % 360)), 15) for part in (math.cos, math.sin))
    return np.array([[cos, -sin], [sin, cos]])


def _undo(linear: HostArray, source: HostArray, target: HostArray) -> HostArray:
    """Return the inverse of the map that applies `linear` and takes `source` to `target`."""
    back = np.eye(3)
    back[:2, :2] = np.linalg.inv(linear)
    back[:2, 2] = source - back[:2, :2] @ target
    return back


def rotate(
    img: ImageT,
    angle: float,
    interpolation: Sampling = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = 0,
) -> ImageT:
    """Turn anticlockwise by `angle` degrees about `center`, which is (x, y) or else the middle.

    With `expand` the result is large enough to hold the whole image, wherever the centre is.
    """
    size, turn = size_of(img), _turn(-angle)
    source = target = _point("center", center, size)
    if expand:
        source = _point("center", None, size)
        reach = abs(turn) @ source
        # Whole margins keep the pixels on their grid, unless a quarter turn swaps the sides.
        sides = np.ceil(source + reach) - np.floor(source - reach) if angle % 90 else 2 * reach
        size, target = (round(sides[1]), round(sides[0])), sides / 2
    return _warp(img, _undo(turn, source, target), size, interpolation, fill)


def affine(
    img: ImageT,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Sampling = "nearest",
    fill: Fill = 0,
    center: Sequence[float] | None = None,
) -> ImageT:
    """Shear, scale and turn clockwise about `center`, then shift by `translate`, which is (x, y).

    Angles are in degrees. `shear` is along x, or a pair along x and y.
    """
    if not scale > 0:
        raise ValueError(f"scale must be positive, not {scale}")
    size = size_of(img)
    angles: HostArray = np.radians(np.ravel(shear))
    if len(angles) not in (1, 2):
        raise ValueError(f"shear must be one angle or two, not {shear!r}")
    along_x, along_y = -np.tan([*angles, 0][:2])
    linear = scale * _turn(angle) @ [[1, 0], [along_y, 1]] @ [[1, along_x], [0, 1]]
    source = _point("center", center, size)
    target = source + _point("translate", translate, size)
    return _warp(img, _undo(linear, source, target), size, interpolation, fill)


def perspective(
    img: ImageT,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: Sampling = "nearest",
    fill: Fill = 0,
) -> ImageT:
    """Apply the projective map that takes four points (x, y) to four others."""
    starts, ends = np.asarray(startpoints, np.float64), np.asarray(endpoints, np.float64)
    if starts.shape != (4, 2) or ends.shape != (4, 2):
        raise ValueError(f"four points (x, y) are needed on each side: {startpoints}, {endpoints}")
    system = np.zeros((4, 2, 8))
    system[:, 0, :3] = system[:, 1, 3:6] = np.column_stack([ends, np.ones(4)])
    system[:, :, 6:] = -starts[:, :, None] * ends[:, None]
    # Least squares also answers for the collapsed corners that a strong distortion can draw.
    terms = np.linalg.lstsq(system.reshape(8, 8), starts.ravel())[0].round(12)
    return _warp(img, np.append(terms, 1).reshape(3, 3), size_of(img), interpolation, fill)
