"""Change colours. Channels are RGB. Values end at 255, except that float tensors end at 1."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, check_choice, shape_of
from yuloh.vision._files import to_rgb
from yuloh.vision.transforms._images import ImageT, as_tensor, by_kind, in_floats


def _recolour(
    img: ImageT, picture: Callable[[Image.Image], Image.Image], floats: Callable[[Tensor], Tensor]
) -> ImageT:
    """Apply `picture` to 8-bit images, which Pillow is quick at, and `floats` to the others."""

    def pillow(image: Image.Image) -> Image.Image:
        if image.mode not in ("LA", "RGBA"):
            return picture(image if image.mode == "L" else to_rgb(image))
        result = picture(image.convert(image.mode[:-1]))
        result.putalpha(image.getchannel("A"))
        return result

    def tensor(x: Tensor, top: float) -> Tensor:
        if shape_of(x)[-3] not in (1, 3):
            raise ValueError(f"the image must have 1 or 3 channels, not {shape_of(x)[-3]}")
        return in_floats(x, lambda batch: yuloh.clip(floats(batch), 0, top))

    def array(pixels: HostArray) -> HostArray:
        if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
            return as_tensor(
                pixels, lambda x: tensor(x, 65535 if pixels.dtype == np.uint16 else 255)
            )
        flat = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        result = np.array(pillow(Image.fromarray(flat)))
        return np.atleast_3d(result) if pixels.ndim == 3 else result

    return by_kind(img, pillow, array, lambda x: tensor(x, 1 if x.dtype.kind == "float" else 255))


def _luma(x: Tensor) -> Tensor:
    return x if shape_of(x)[1] == 1 else 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]


def _blend(
    img: ImageT,
    name: str,
    factor: float,
    enhancer: type[ImageEnhance.Brightness | ImageEnhance.Contrast | ImageEnhance.Color],
    base: Callable[[Tensor], Tensor | float],
) -> ImageT:
    if not factor >= 0:
        raise ValueError(f"{name} must be 0 or more, not {factor}")
    return _recolour(
        img,
        lambda image: enhancer(image).enhance(factor),
        lambda x: x * factor + base(x) * (1 - factor),
    )


def adjust_brightness(img: ImageT, brightness_factor: float) -> ImageT:
    """Scale the distance from black: 0 gives black, and 1 the image."""
    return _blend(img, "brightness_factor", brightness_factor, ImageEnhance.Brightness, lambda x: 0)


def adjust_contrast(img: ImageT, contrast_factor: float) -> ImageT:
    """Scale the distance from the image's mean grey: 0 gives that grey, and 1 the image."""
    return _blend(
        img,
        "contrast_factor",
        contrast_factor,
        ImageEnhance.Contrast,
        lambda x: yuloh.mean(_luma(x), [2, 3], keepdim=True),
    )


def adjust_saturation(img: ImageT, saturation_factor: float) -> ImageT:
    """Scale each pixel's distance from its own grey: 0 gives a grey image, and 1 the image."""
    return _blend(img, "saturation_factor", saturation_factor, ImageEnhance.Color, _luma)


def adjust_hue(img: ImageT, hue_factor: float) -> ImageT:
    """Turn each hue by a fraction of the colour wheel, from -0.5 to 0.5. Red turns to yellow."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be within -0.5 and 0.5, not {hue_factor}")

    def picture(image: Image.Image) -> Image.Image:
        shift = int(hue_factor * 255)
        if image.mode == "L" or not shift:  # the way through 8-bit HSV is not exact
            return image.copy()
        table = [(hue + shift) % 256 for hue in range(256)] + [*range(256)] * 2
        return image.convert("HSV").point(table).convert("RGB")

    def floats(x: Tensor) -> Tensor:
        if shape_of(x)[1] == 1:
            return x
        red, green, blue = yuloh.unbind(x, 1)
        top = yuloh.max(x, 1)
        chroma = top - yuloh.min(x, 1)
        scaled = yuloh.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
        scaled = yuloh.where(top == red, green - blue, scaled)
        sixths = scaled / yuloh.where(chroma > 0, chroma, 1.0) + 6 * hue_factor
        turns = [(sixths + start) % 6 for start in (5, 3, 1)]
        return yuloh.stack(
            [top - chroma * yuloh.clip(yuloh.minimum(k, 4 - k), 0, 1) for k in turns], 1
        )

    return _recolour(img, picture, floats)


def to_grayscale(img: ImageT, num_output_channels: int = 1) -> ImageT:
    """Return the luma of ITU-R 601, in one channel or repeated in three."""
    check_choice("num_output_channels", num_output_channels, [1, 3])

    def picture(image: Image.Image) -> Image.Image:
        grey = to_rgb(image).convert("L")
        return grey if num_output_channels == 1 else grey.convert("RGB")

    def tensor(x: Tensor) -> Tensor:
        if shape_of(x)[-3] not in (1, 3):
            raise ValueError(f"the image must have 1 or 3 channels, not {shape_of(x)[-3]}")
        return in_floats(x, lambda batch: yuloh.tile(_luma(batch), [1, num_output_channels, 1, 1]))

    def array(pixels: HostArray) -> HostArray:
        if pixels.dtype == np.uint8 and pixels.shape[2:] in ((3,), (4,)):
            return np.atleast_3d(np.array(picture(Image.fromarray(pixels))))
        return as_tensor(np.atleast_3d(pixels), tensor)

    return by_kind(img, picture, array, tensor)
