"""The three kinds of image, and the ways between them.

A PIL image is itself; an array is `[H, W]` or `[H, W, C]`; a tensor is `[C, H, W]`, or a batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from PIL import Image

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, shape_of

AnyImage: TypeAlias = Image.Image | HostArray | Tensor
ImageT = TypeVar("ImageT", Image.Image, HostArray, Tensor)
DataFormat: TypeAlias = Literal["CHW", "HWC"]


def size_of(img: AnyImage) -> tuple[int, int]:
    """Return the height and the width, and refuse what is no image."""
    if isinstance(img, Image.Image):
        return img.height, img.width
    if isinstance(img, Tensor):
        shape = shape_of(img)
        if len(shape) not in (3, 4):
            raise ValueError(f"a tensor image must be [C, H, W] or [N, C, H, W], not {list(shape)}")
        return shape[-2], shape[-1]
    if not isinstance(img, np.ndarray):
        raise TypeError(f"img must be a PIL image, an array or a Tensor, not {type(img).__name__}")
    if img.ndim not in (2, 3):
        raise ValueError(f"an array image must be [H, W] or [H, W, C], not {list(img.shape)}")
    return img.shape[0], img.shape[1]


def by_kind(
    img: ImageT,
    picture: Callable[[Image.Image], Image.Image],
    array: Callable[[HostArray], HostArray],
    tensor: Callable[[Tensor], Tensor],
) -> ImageT:
    """Apply the function for this kind of image."""
    size_of(img)
    if isinstance(img, Image.Image):
        return picture(img)
    return tensor(img) if isinstance(img, Tensor) else array(img)


def as_pixels(values: HostArray, like: HostArray) -> HostArray:
    """Return `values` in the dtype of `like`, rounded and clipped if that is whole."""
    if like.dtype.kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(like.dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    return values.astype(like.dtype, copy=False)


def in_floats(img: Tensor, work: Callable[[Tensor], Tensor]) -> Tensor:
    """Run `work` on `img` as a batch of floats, and return to its dtype and rank."""
    single, dtype = len(shape_of(img)) == 3, img.dtype
    wide = yuloh.float64 if dtype.itemsize > (4 if dtype.kind == "float" else 2) else yuloh.float32
    result = work(yuloh.cast(img[None] if single else img, wide))
    if dtype.kind != "float":
        result = yuloh.round(result)
    if dtype.kind == "int" and dtype.itemsize < 8:
        limits = yuloh.iinfo(dtype)
        result = yuloh.clip(result, limits.min, limits.max)
    return yuloh.cast(result[0] if single else result, dtype)


def as_tensor(img: HostArray, work: Callable[[Tensor], Tensor]) -> HostArray:
    """Run a function of tensors on an array."""
    planes = np.atleast_3d(img).transpose(2, 0, 1)
    x = yuloh.to_tensor(planes.astype(np.result_type(img.dtype, np.float32)), place="cpu")
    result = work(x).numpy().transpose(1, 2, 0)
    return np.ascontiguousarray(as_pixels(result if img.ndim == 3 else result[..., 0], img))


def as_picture(img: Image.Image, work: Callable[[HostArray], HostArray]) -> Image.Image:
    """Run a function of arrays that only moves pixels on a PIL image, which keeps its mode."""
    pixels = work(np.asarray(img))
    if img.mode == "1":
        return Image.fromarray(pixels)
    result = Image.frombytes(img.mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
    if img.palette is not None:
        result.putpalette(img.palette)
    result.info.update(img.info)
    return result


def colour(fill: object, channels: int) -> tuple[float, ...]:
    """Return a number for each channel."""
    values = np.asarray(fill, np.float64).ravel()
    if len(values) not in (1, channels):
        raise ValueError(f"fill must be one number or one for each of {channels} channels: {fill}")
    return tuple(np.broadcast_to(values, channels).tolist())


def ink(img: Image.Image, fill: object) -> float | tuple[int, ...]:
    """Return `fill` as Pillow wants it for this image's mode."""
    values = colour(fill, len(img.getbands()))
    if img.mode == "F":
        return values[0]
    return tuple(map(round, values)) if len(values) > 1 else round(values[0])


# Paddle's manual has users call these three in their own transforms, despite the underscores.
def _is_pil_image(img: object) -> bool:
    return isinstance(img, Image.Image)


def _is_numpy_image(img: object) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _is_tensor_image(img: object) -> bool:
    return isinstance(img, Tensor)
