"""Dropping elements or whole channels at random."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, Literal, TypeAlias, get_args

import numpy as np

from yuloh._array import dtypes
from yuloh._array.shapes import Axes, normal_axes
from yuloh._engine.basics import as_type, copy
from yuloh._engine.errors import check_choice
from yuloh._engine.mutation import write_result
from yuloh._engine.programs import in_tests
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arguments import IntsLike, as_ints
from yuloh._ops.comparison import WHERE
from yuloh._ops.nn import fused
from yuloh._ops.nn.distances import check_floats
from yuloh._ops.nn.geometry import Format2D, Format3D, channels_first, is_last
from yuloh._ops.random_bits import Draw, stream_of, unit_uniform

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
]  # fmt: skip

DropoutMode: TypeAlias = Literal["upscale_in_train", "downscale_in_infer"]
_MODES: Final = get_args(DropoutMode)
_SELU_FLOOR: Final = -1.7580993408473766  # the limit of selu towards minus infinity


def _rate(p: object) -> float:
    if not isinstance(p, int | float | np.number):
        raise TypeError(f"p must be a number, not {type(p).__name__}")
    if not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, not {p}")
    return float(p)


def _draw(x: Tensor, axes: Axes | None) -> Draw:
    """Return a number for each position along `axes`, which the other axes share."""
    check_floats(x)
    shape = shape_of(x)
    if axes is not None:
        shape = tuple(n if axis in axes else 1 for axis, n in enumerate(shape))
    return stream_of(x.place).draw(shape)


@in_tests(training=False)
def _dropped(
    x: Tensor, p: Tensor | float, axes: Axes | None, training: bool, upscale: bool
) -> Tensor:
    """Return the result of dropout, which is `x` itself if nothing changes."""
    if is_tensor(p):
        rate = as_type(reshaped(p, ()), dtypes.float32)
        if not training:
            return x if upscale else as_type(x * (1 - rate), x.dtype)
        kept = unit_uniform(*_draw(x, axes), dtype=dtypes.float32) >= rate
        return as_type(WHERE(kept, x / WHERE(rate < 1, 1 - rate, 1) if upscale else x, 0), x.dtype)
    p = _rate(p)
    if p == 0 or not training:
        return x if upscale or p == 0 else x * (1 - p)
    return fused.dropout(x, *_draw(x, axes), p=p, scale=1 / (1 - p) if upscale and p < 1 else 1.0)


@public
def dropout(
    x: Tensor,
    p: Tensor | float = 0.5,
    axis: IntsLike | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: DropoutMode = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """In `training`, zero each element with probability `p`. With `p=0`, return `x` itself.

    Given `axis`, only those axes choose separately. `mode` says whether what stays is divided by
    `1 - p` in training, or everything is multiplied by it in inference.

    Examples:
        >>> set(yuloh.nn.functional.dropout(yuloh.ones([100]), 0.5).tolist()) == {0.0, 2.0}
        True
    """
    check_choice("mode", mode, _MODES)
    axes = None if axis is None else normal_axes(as_ints(axis, "axis"), x.ndim)
    if not is_tensor(x):
        raise TypeError("x must be a Tensor")
    result = _dropped(x, p, axes, training, mode == "upscale_in_train")
    if result is not x:
        return finish(write_result(x, result) if inplace else result, name)
    return x if inplace or (not is_tensor(p) and p == 0) else finish(copy(x), name)


@public
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels of [batch, channels, length] or [channels, length]."""
    if input.ndim not in (2, 3):
        raise ValueError(f"the input must have 2 or 3 axes, not shape {list(shape_of(input))}")
    return dropout(input, p, range(input.ndim - 1), training, inplace)


def _channel_axes(x: Tensor, rank: int, data_format: str) -> Axes:
    last = is_last(data_format, rank)
    channels_first(x, rank, False)  # checks the number of axes
    return 0, -1 if last else 1


@public
def dropout2d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Drop whole channels of [batch, channels, height, width]."""
    return dropout(x, p, _channel_axes(x, 2, data_format), training, name=name)


@public
def dropout3d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: Format3D = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Drop whole channels of [batch, channels, depth, height, width]."""
    return dropout(x, p, _channel_axes(x, 3, data_format), training, name=name)


@in_tests(training=False)
def _alpha_dropped(x: Tensor, p: float, axes: Axes | None, training: bool) -> Tensor:
    p = _rate(p)
    if p == 0 or not training:
        return copy(x)
    kept = unit_uniform(*_draw(x, axes), dtype=dtypes.float32) >= p
    scale = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5 if p < 1 else 0.0
    return (WHERE(kept, x, _SELU_FLOOR) - p * _SELU_FLOOR) * scale


@public
def alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Drop elements to the floor of `selu`, and rescale so that mean 0 and variance 1 are kept."""
    return finish(_alpha_dropped(x, p, None, training), name)


@public
def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Do `alpha_dropout` on whole channels of [batch, channels, ...]."""
    if x.ndim < 2:
        raise ValueError(f"the input needs a batch and channels, not shape {list(shape_of(x))}")
    return finish(_alpha_dropped(x, p, (0, 1), training), name)
