"""Files as tensors of bytes, and JPEG images from those."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Final, Literal, TypeAlias, get_args

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    ArrayType,
    HostArray,
    Primitive,
    Spec,
    check_choice,
    finish,
    open_dim,
    public,
)
from yuloh.vision._files import decoded, to_rgb
from yuloh.vision.ops._checks import expect

JpegMode: TypeAlias = Literal["unchanged", "gray", "rgb"]


def _infer(x: ArrayType, *, mode: JpegMode) -> Spec:
    expect("x", x, "bytes", kind=None)
    if x.dtype is not yuloh.uint8:
        raise TypeError(f"x must be uint8, not {x.dtype.label}")
    channels = {"gray": 1, "rgb": 3}.get(mode) or open_dim()
    return Spec((channels, open_dim(), open_dim()), yuloh.uint8)


def _decode(x: HostArray, *, mode: JpegMode) -> HostArray:
    try:
        image = decoded(io.BytesIO(x.tobytes()), "x")
    except OSError as error:
        raise ValueError(str(error)) from error
    if mode == "rgb" or image.mode != "L":
        image = to_rgb(image)
    pixels = np.array(image.convert("L") if mode == "gray" else image)
    return np.atleast_3d(pixels).transpose(2, 0, 1)


DECODE: Final = Primitive("decode_jpeg", infer=_infer, kernel=_decode)


@public
def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """Return the bytes that a file holds now, as a uint8 vector."""
    return finish(yuloh.to_tensor(np.frombuffer(Path(filename).read_bytes(), np.uint8)), name)


@public
def decode_jpeg(x: Tensor, mode: JpegMode = "unchanged", name: str | None = None) -> Tensor:
    """Return the upright uint8 image `[C, H, W]` that the bytes `x` encode.

    "unchanged" gives one channel for a grey file and RGB for any other.
    """
    check_choice("mode", mode, get_args(JpegMode))
    return finish(DECODE(x, mode=mode), name)
