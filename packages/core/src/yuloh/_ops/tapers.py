"""Window functions, which taper the ends of a signal."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import numpy as np

from yuloh._array.dtypes import DTypeLike, as_dtype, default_float
from yuloh._array.places import PlaceLike
from yuloh._array.protocol import HostArray
from yuloh._array.shapes import as_int
from yuloh._engine.basics import constant
from yuloh._engine.elementwise import NUMPY
from yuloh._engine.public import public
from yuloh._ops.creation import created, creation_place

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


def _window(
    profile: Callable[[HostArray], HostArray],
    length: int,
    periodic: bool,
    dtype: DTypeLike | None,
    layout: Literal["strided"] | None,
    device: PlaceLike | None,
    pin_memory: bool,
    requires_grad: bool,
) -> Tensor:
    """Sample `profile` from -1 to 1. A periodic window stops one step short of 1."""
    count, wanted = as_int(length, "window_length"), as_dtype(dtype or default_float())
    if count < 0:
        raise ValueError(f"window_length must not be negative, but it is {count}")
    if not wanted.inexact:
        raise TypeError(f"the dtype must be float or complex, not {wanted.label}")
    if layout not in (None, "strided"):
        raise ValueError(f"layout must be None or 'strided', not {layout!r}")
    gaps = count if periodic else count - 1
    values = profile((2 * np.arange(count) - gaps) / gaps) if count > 1 else np.ones(count)
    result = constant(values.astype(wanted.numpy), creation_place(device, pin_memory))
    return created(result, None, None, requires_grad, pin_memory)


def _kaiser(x: HostArray, beta: float) -> HostArray:
    # Scaled Bessel functions keep a large beta from overflowing.
    inner = beta * np.sqrt((1 - x) * (1 + x))
    return np.asarray(NUMPY.i0e(inner) / NUMPY.i0e(beta) * np.exp(inner - beta))


@public
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = "float32",
    layout: Literal["strided"] | None = None,
    device: PlaceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """Return a raised cosine that falls to zero at its ends.

    A periodic window, as spectral analysis wants, is a symmetric one without its last point.

    Examples:
        >>> yuloh.hann_window(4).tolist(), yuloh.hann_window(3, periodic=False).tolist()
        ([0.0, 0.5, 1.0, 0.5], [0.0, 1.0, 0.0])
    """
    return _window(
        lambda x: 0.5 + 0.5 * np.cos(np.pi * x),
        window_length, periodic, dtype, layout, device, pin_memory, requires_grad,
    )  # fmt: skip


@public
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike | None = "float32",
    layout: Literal["strided"] | None = None,
    device: PlaceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """Return a raised cosine that runs from `alpha - beta` at its ends to `alpha + beta`."""
    return _window(
        lambda x: alpha + beta * np.cos(np.pi * x),
        window_length, periodic, dtype, layout, device, pin_memory, requires_grad,
    )  # fmt: skip


@public
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = "float32",
    layout: Literal["strided"] | None = None,
    device: PlaceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """Return Blackman's window, a sum of three cosines with low side lobes."""
    return _window(
        lambda x: 0.5 + 0.5 * np.cos(np.pi * x) - 0.16 * np.sin(np.pi * x) ** 2,
        window_length, periodic, dtype, layout, device, pin_memory, requires_grad,
    )  # fmt: skip


@public
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = "float32",
    layout: Literal["strided"] | None = None,
    device: PlaceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """Return a triangle that falls to zero at its ends."""
    return _window(
        lambda x: 1 - np.abs(x),
        window_length, periodic, dtype, layout, device, pin_memory, requires_grad,
    )  # fmt: skip


@public
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DTypeLike | None = "float32",
    layout: Literal["strided"] | None = None,
    device: PlaceLike | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """Return Kaiser's window, which is narrower the larger `beta` is."""
    return _window(
        lambda x: _kaiser(x, abs(beta)),
        window_length, periodic, dtype, layout, device, pin_memory, requires_grad,
    )  # fmt: skip
