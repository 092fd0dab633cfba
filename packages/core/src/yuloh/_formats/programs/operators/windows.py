"""Convolution, pooling and resampling."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final, Literal

import numpy as np

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._formats.programs.operators.table import Floats, Ints, defines, forward
from yuloh._ops import creation, gathering
from yuloh._ops.nn import adaptive_pooling, convolution, pooling, resizing, warping
from yuloh._ops.nn.geometry import Format, channels_first, restored

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_FORMATS: Final[dict[tuple[int, bool], Format]] = {
    (1, False): "NCW", (1, True): "NWC", (2, False): "NCHW", (2, True): "NHWC",
    (3, False): "NCDHW", (3, True): "NDHWC",
}  # fmt: skip

forward(
    warping,
    """grid_sample(x, grid; mode, padding_mode, align_corners)
    affine_grid(theta, output_shape#; align_corners)""",
)


def channels_last(data_format: str) -> bool:
    """Return what a stored format means. It need not name as many axes as the tensor has."""
    return data_format in ("NHWC", "NDHWC", "NWC", "NLC")


def _format(rank: int, data_format: str) -> Format:
    return _FORMATS[rank, channels_last(data_format)]


def _padding(paddings: Ints, algorithm: str) -> Ints | str:
    return paddings if algorithm == "EXPLICIT" else algorithm


def _convolves(rank: int, function: Callable[..., Tensor], *names: str) -> None:
    @defines(*names)
    def _(
        x: Tensor, filter: Tensor, bias: Tensor | None = None, *, strides: Ints, paddings: Ints,
        padding_algorithm: str = "EXPLICIT", dilations: Ints, groups: int,
        data_format: str = "NCHW",
    ) -> Tensor:  # fmt: skip
        spacing = 1 if padding_algorithm == "SAME" else dilations
        padding = _padding(paddings, padding_algorithm)
        return function(
            x, filter, bias, strides, padding, spacing, groups, _format(rank, data_format)
        )


def _transposes(rank: int, function: Callable[..., Tensor], *names: str) -> None:
    @defines(*names)
    def _(
        x: Tensor, filter: Tensor, output_size: Ints = (), *, strides: Ints, paddings: Ints,
        output_padding: Ints = (), padding_algorithm: str = "EXPLICIT", dilations: Ints,
        groups: int, data_format: str = "NCHW",
    ) -> Tensor:  # fmt: skip
        return function(
            x,
            filter,
            stride=strides,
            padding=_padding(paddings, padding_algorithm),
            output_padding=0 if output_size else output_padding or 0,
            dilation=dilations,
            groups=groups,
            output_size=output_size or None,
            data_format=_format(rank, data_format),
        )


_convolves(2, convolution.conv2d, "conv2d", "depthwise_conv2d", "depthwise_conv2d_bias")
_convolves(3, convolution.conv3d, "conv3d", "depthwise_conv3d_bias")
_transposes(2, convolution.conv2d_transpose, "conv2d_transpose", "depthwise_conv2d_transpose")
_transposes(3, convolution.conv3d_transpose, "conv3d_transpose")


def _pools(rank: int) -> None:
    largest, average = (getattr(pooling, f"{kind}_pool{rank}d") for kind in ("max", "avg"))
    adaptive_largest, adaptive_average = (
        getattr(adaptive_pooling, f"adaptive_{kind}_pool{rank}d") for kind in ("max", "avg")
    )

    @defines(f"pool{rank}d")
    def _(
        x: Tensor, kernel_size: Ints, *, strides: Ints, paddings: Ints, ceil_mode: bool = False,
        exclusive: bool = True, data_format: str = "NCHW", pooling_type: Literal["max", "avg"],
        global_pooling: bool = False, adaptive: bool = False, padding_algorithm: str = "EXPLICIT",
    ) -> Tensor:  # fmt: skip
        last = channels_last(data_format)
        x = channels_first(x, rank, last)
        window = kernel_size, strides, _padding(paddings, padding_algorithm)
        if adaptive or global_pooling:
            function = adaptive_largest if pooling_type == "max" else adaptive_average
            return restored(function(x, 1 if global_pooling else kernel_size), last)
        if pooling_type == "max":
            return restored(largest(x, *window, ceil_mode=ceil_mode), last)
        return restored(average(x, *window, ceil_mode=ceil_mode, exclusive=exclusive), last)

    @defines(f"max_pool{rank}d_with_index")
    def _with_index(
        x: Tensor, *, kernel_size: Ints, strides: Ints, paddings: Ints,
        global_pooling: bool = False, adaptive: bool = False, ceil_mode: bool = False,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        if adaptive or global_pooling:
            y, mask = adaptive_largest(x, 1 if global_pooling else kernel_size, True)
        else:
            y, mask = largest(x, kernel_size, strides, paddings, True, ceil_mode)
        return y, mask

    @defines(f"fractional_max_pool{rank}d", eager=True)
    def _fractional(
        x: Tensor, *, output_size: Ints, kernel_size: Ints, random_u: float
    ) -> tuple[Tensor, Tensor]:
        function = getattr(adaptive_pooling, f"fractional_max_pool{rank}d")
        y, mask = function(
            x, output_size, kernel_size if any(kernel_size) else None, random_u or None, True
        )
        return y, mask


_pools(2)
_pools(3)


@defines()
def _lp_pool2d(
    x: Tensor, kernel_size: Ints, *, strides: Ints, paddings: Ints, ceil_mode: bool,
    data_format: Literal["NCHW", "NHWC"], padding_algorithm: str, norm_type: float,
) -> Tensor:  # fmt: skip
    padding = _padding(paddings, padding_algorithm)
    function: Callable[..., Tensor] = pooling.lp_pool2d
    return function(x, norm_type, kernel_size, strides, padding, ceil_mode, data_format)


@defines()
def _unpool(
    x: Tensor, indices: Tensor, output_size: Ints, *, ksize: Ints, strides: Ints, padding: Ints
) -> Tensor:
    return pooling.max_unpool2d(x, indices, ksize, strides, padding, output_size=output_size)


@defines()
def _unpool3d(
    x: Tensor, indices: Tensor, *, ksize: Ints, strides: Ints, paddings: Ints, output_size: Ints
) -> Tensor:
    return pooling.max_unpool3d(x, indices, ksize, strides, paddings, output_size=output_size)


def _as_written(scale: float) -> float:
    """Undo the rounding to float32, after which 10 * 0.7 would fall short of 7."""
    with np.errstate(over="ignore"):
        narrow = np.float32(scale)
    return float(str(narrow)) if narrow == scale else scale


def _nearest_corners(x: Tensor, sizes: Ints, last: bool) -> Tensor:
    for axis, new in enumerate(sizes, 1 if last else 2):
        step = (shape_of(x)[axis] - 1) / max(new - 1, 1)
        source = creation.arange(new, dtype=dtypes.float32, device=x.place) * step + 0.5
        x = gathering.index_select(x, as_type(source, dtypes.int64), axis)
    return x


def _resizes(antialias: bool, *names: str) -> None:
    @defines(*names)
    def _(
        x: Tensor, out_size: Ints = (), size_tensor: Ints = (), scale: Floats = (), *,
        data_format: str = "NCHW", out_d: int = -1, out_h: int = -1, out_w: int = -1,
        interp_method: resizing.ResizeMode, align_corners: bool, align_mode: int = 1,
        follows_scale: bool = True,
    ) -> Tensor:  # fmt: skip
        rank, nearest = x.ndim - 2, interp_method == "nearest"
        sizes = size_tensor or out_size
        scales = () if sizes or not any(n > 0 for n in scale) else tuple(map(_as_written, scale))
        y = resizing.interpolate(
            x,
            None if scales else sizes or (out_d, out_h, out_w)[-rank:],
            scales or None,
            interp_method,
            align_corners and not nearest,
            align_mode,
            _format(rank, data_format),
            bool(scales) and not follows_scale,
            antialias,
        )
        if nearest and align_corners:  # only older programs ask for this
            last = channels_last(data_format)
            return _nearest_corners(x, shape_of(y)[1:-1] if last else shape_of(y)[2:], last)
        return y


_resizes(False, *(f"{m}_interp" for m in ("nearest", "linear", "bilinear", "bicubic", "trilinear")))
_resizes(True, "interp_antialias")
