"""What the published data sets share: a mode, a backend and a transform."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any, Generic, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from typing_extensions import TypeVar

import yuloh
from yuloh.extend import DTypeName
from yuloh.io import Dataset
from yuloh.vision.image import ImageBackend, get_image_backend

StrPath: TypeAlias = "str | os.PathLike[str]"
Label: TypeAlias = NDArray[np.int64]
# What the transform returns. Without one, and for its argument, a global setting decides.
T = TypeVar("T", default=Any)
Transform: TypeAlias = Callable[[Any], T]
L = TypeVar("L", default=Label)


class Published(Dataset[tuple[T, L]], Generic[T, L]):
    """Pairs of an image, in the backend's form and transformed, and its label."""

    mode: str
    backend: ImageBackend
    transform: Transform[T] | None
    dtype: DTypeName

    def __init__(
        self,
        mode: str,
        modes: Collection[str],
        transform: Transform[T] | None,
        backend: ImageBackend | None,
    ) -> None:
        self.mode, self.transform = str(mode).lower(), transform
        self.backend = get_image_backend() if backend is None else backend
        self.dtype = yuloh.get_default_dtype()
        for name, allowed in ("mode", modes), ("backend", get_args(ImageBackend)):
            if (value := getattr(self, name)) not in allowed:
                choices = " or ".join(map(repr, allowed))
                raise ValueError(f"{type(self).__name__}: {name} must be {choices}, not {value!r}")

    def _presented(self, pixels: NDArray[np.uint8], array_dtype: str = "uint8") -> T:
        image: Any
        if self.backend == "pil":
            image = Image.fromarray(pixels)
        elif self.backend == "tensor":
            image = yuloh.to_tensor(np.atleast_3d(pixels).transpose(2, 0, 1))
        else:
            image = pixels.astype(array_dtype, order="C")
        if self.transform is not None:
            image = self.transform(image)
        if self.backend == "cv2" and isinstance(image, np.ndarray | yuloh.Tensor):
            image = image.astype(self.dtype)
        result: T = image
        return result
