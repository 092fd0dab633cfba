"""Operators that rearrange, join, split and repeat."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from yuloh._array.dtypes import DType
from yuloh._engine.tensor import shape_of
from yuloh._formats.programs.items import bounded
from yuloh._formats.programs.operators.table import Ints, Number, defines, forward
from yuloh._ops import (
    diagonal_views,
    grids,
    matrices,
    measures,
    memory_views,
    repeating,
    shaping,
    slicing,
    splitting,
)
from yuloh._ops.creation import clone
from yuloh._ops.nn import padding, rearranging
from yuloh._ops.nn.geometry import Format3D

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

forward(
    shaping,
    """reshape(x, shape#) view_shape=reshape(x; dims>shape) flatten(x; start_axis, stop_axis)
    unsqueeze(x, axis#) transpose(x; perm) trans_layout=transpose(x; perm)""",
)
forward(slicing, "concat(x*, axis!) stack(x*; axis)")
forward(splitting, "split(x, sections#, axis!) crop(x, shape#, offsets#)")
forward(
    repeating,
    """expand(x, shape#) broadcast_tensors(x*) reduce_as(x, target) tile(x, repeat_times#)
    flip(x; axis) reverse=flip(x, axis#) repeat_interleave(x; repeats, axis)
    repeat_interleave_with_tensor_index=repeat_interleave(x, repeats; axis)""",
)
forward(
    matrices,
    """tril(x; diagonal) triu(x; diagonal) diag(x; offset, padding_value)
    diag_embed(x; offset, dim1, dim2)""",
)
forward(
    diagonal_views,
    "diagonal(x; offset, axis1, axis2) fill_diagonal_tensor(x, y; offset, dim1, dim2)",
)
forward(memory_views, "as_real as_complex tensor_unfold=unfold(x; axis, size, step)")
forward(measures, "is_empty")
forward(
    rearranging,
    """pixel_shuffle(x; upscale_factor, data_format) channel_shuffle(x; groups, data_format)
    pixel_unshuffle(x; downscale_factor, data_format)
    shuffle_channel=channel_shuffle(x; group>groups)
    temporal_shift(x; seg_num, shift_ratio, data_format)
    unfold(x; kernel_sizes, strides, paddings, dilations)
    fold(x; output_sizes, kernel_sizes, strides, paddings, dilations)""",
)


@defines()
def _squeeze(x: Tensor, axis: Ints = ()) -> Tensor:
    return shaping.squeeze(x, axis or None)


@defines()
def _split_with_num(x: Tensor, axis: int, *, num: int) -> list[Tensor]:
    return list(splitting.split(x, bounded(num), axis))


@defines("unbind", "unstack")
def _unbind(x: Tensor, *, axis: int = 0, num: int = 0) -> list[Tensor]:
    length = bounded(num if num > 0 else shape_of(x)[axis])
    return list(splitting.unstack(x, axis, length))


@defines()
def _expand_as(x: Tensor, y: Tensor | None = None, *, target_shape: Ints = ()) -> Tensor:
    return repeating.expand(x, target_shape if y is None else shape_of(y))


@defines()
def _meshgrid(inputs: list[Tensor]) -> list[Tensor]:
    return list(grids.meshgrid(*inputs))


@defines()
def _roll(x: Tensor, shifts: Ints, *, axis: Ints = ()) -> Tensor:
    return repeating.roll(x, shifts, axis or None)


@defines()
def _fill_diagonal(x: Tensor, *, value: float, offset: int, wrap: bool) -> Tensor:
    return diagonal_views.fill_diagonal_(clone(x), value, offset, wrap)


@defines()
def _view_dtype(x: Tensor, *, dtype: DType) -> Tensor:
    return memory_views.view(x, dtype)


@defines()
def _as_strided(x: Tensor, *, dims: Ints, stride: Ints, offset: int = 0) -> Tensor:
    return memory_views.as_strided(clone(x), dims, stride, offset)


@defines()
def _flatten_to_matrix(x: Tensor, *, axis: int) -> Tensor:
    """Only older programs have this."""
    whole = shaping.reshape(x, (1, *shape_of(x), 1))
    return shaping.flatten(shaping.flatten(whole, axis + 1, -1), 0, axis)


@defines()
def _pad(x: Tensor, pad_value: Number = 0.0, *, paddings: Ints) -> Tensor:
    return padding.pad(x, paddings, "constant", pad_value)


@defines()
def _pad3d(
    x: Tensor, paddings: Ints, *, mode: Literal["constant", "reflect", "replicate", "circular"],
    pad_value: float = 0.0, data_format: Format3D,
) -> Tensor:  # fmt: skip
    return padding.pad(x, paddings, mode, pad_value, data_format)


@defines()
def _pad2d(
    x: Tensor, paddings: Ints, *, mode: Literal["constant", "reflect", "edge"],
    pad_value: float = 0.0, data_format: Literal["NCHW", "NHWC"],
) -> Tensor:  # fmt: skip
    """Only older programs have this."""
    top, bottom, left, right = paddings
    sides = left, right, top, bottom
    return padding.pad(x, sides, "replicate" if mode == "edge" else mode, pad_value, data_format)


@defines()
def _at_least_vector(x: Tensor) -> Tensor:
    """Only older programs have this."""
    return x if x.ndim else shaping.flatten(x)
