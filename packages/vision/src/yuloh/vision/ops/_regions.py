"""Pooling of regions of interest. Gradients reach the feature map, not the boxes."""

from __future__ import annotations

from typing import Final

import yuloh
from yuloh import Tensor, nn
from yuloh.extend import ArrayType, Primitive, Spec, composite, finish, is_open, public
from yuloh.vision._arguments import Pair, pair
from yuloh.vision.ops._bins import Bins, largest, pool, spread
from yuloh.vision.ops._checks import expect


def _infer(x: ArrayType, boxes: ArrayType, counts: ArrayType, *, bins: Bins) -> Spec:
    images, channels, _, _ = expect("x", x, "N", "C", "H", "W")
    total, _ = expect("boxes", boxes, "R", 4)
    expect("boxes_num", counts, images, kind="int")
    if not bins.scale > 0:
        raise ValueError(f"spatial_scale must be positive, not {bins.scale}")
    if bins.kind == "position":
        cells = bins.size[0] * bins.size[1]
        if not is_open(channels) and channels % cells:
            raise ValueError(
                f"x needs the same channels for each of {cells} bins, but has {channels}"
            )
        channels //= cells
    return Spec((total, channels, *bins.size), yuloh.int64 if bins.kind == "max" else x.dtype)


POOL: Final[Primitive] = Primitive(
    "pool_regions",
    infer=_infer,
    kernel=pool,
    grads=[lambda g, x, boxes, counts, bins: SPREAD(g, x, boxes, counts, bins=bins), None, None],
)
SPREAD: Final[Primitive] = Primitive(
    "spread_regions",
    infer=lambda g, x, boxes, counts, bins: Spec(x.shape, g.dtype),
    kernel=spread,
    grads=[
        lambda g, _, x, boxes, counts, bins: POOL(g, boxes, counts, bins=bins),
        None,
        None,
        None,
    ],
)
LARGEST: Final = Primitive("argmax_regions", infer=_infer, kernel=largest)


@public
def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Pair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return `[R, C, *output_size]`: the mean of bilinear samples in each bin of each box.

    The first `boxes_num[0]` boxes belong to the first image, and so on; `spatial_scale` takes them
    to the pixels of `x`. A bin has `sampling_ratio` samples along each axis, or by default one for
    each pixel. With `aligned`, a pixel's centre is at a half.

    Examples:
        >>> x = yuloh.arange(16.0).reshape([1, 1, 4, 4])
        >>> box, count = yuloh.to_tensor([[0.0, 0, 4, 4]]), yuloh.to_tensor([1])
        >>> yuloh.vision.ops.roi_align(x, box, count, 2).tolist()
        [[[[2.5, 4.5], [10.5, 12.5]]]]
    """
    bins = Bins("align", pair("output_size", output_size), spatial_scale, sampling_ratio, aligned)
    return finish(POOL(x, boxes, boxes_num, bins=bins), name)


@public
def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Pair,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Average each bin of each box over channels of its own, so that `h * w` channels give one.

    The arguments are those of `roi_align`, but corners are rounded, and x2 and y2 lie inside.
    """
    bins = Bins("position", pair("output_size", output_size), spatial_scale)
    return finish(POOL(x, boxes, boxes_num, bins=bins), name)


@public
def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Pair,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return the maximum in each bin of each box, or 0 for a bin outside the map.

    The arguments are those of `roi_align`, but corners are rounded, and x2 and y2 lie inside.
    """
    bins = Bins("max", pair("output_size", output_size), spatial_scale)
    return finish(region_maxima(x, boxes, boxes_num, bins=bins), name)


@composite
def region_maxima(x: Tensor, boxes: Tensor, counts: Tensor, *, bins: Bins) -> Tensor:
    """Do `roi_pool`, as one node that an export can give to Paddle's operator."""
    at = LARGEST(x, boxes, counts, bins=bins)
    return yuloh.where(at >= 0, yuloh.flatten(x)[yuloh.clip(at, 0)], 0.0)


class _Regions(nn.Layer):
    def __init__(self, output_size: Pair, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size = output_size
        self._spatial_scale = spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_Regions):
    """The layer form of `roi_align`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, -1, aligned)


class RoIPool(_Regions):
    """The layer form of `roi_pool`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_Regions):
    """The layer form of `psroi_pool`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
