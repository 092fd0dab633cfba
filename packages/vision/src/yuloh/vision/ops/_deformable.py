"""Convolution whose taps move (Dai et al., 2017; with a mask, Zhu et al., 2019)."""

from __future__ import annotations

import math

import numpy as np

import yuloh
from yuloh import ParamAttr, Tensor, nn
from yuloh.extend import finish, is_open, public, widened
from yuloh.vision._arguments import Pair, pair
from yuloh.vision.ops._checks import beside, expect


def _check_groups(channels: int, filters: int, groups: int, deformable_groups: int) -> None:
    if min(groups, deformable_groups) < 1 or any(
        (channels % groups, filters % groups, channels % deformable_groups)
    ):
        raise ValueError(
            f"groups ({groups}) must divide the {channels} input and {filters} output channels, "
            f"and deformable_groups ({deformable_groups}) the former"
        )


def _neighbours(at: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
    """Return the pixels on both sides of each position, with weights that are 0 off the image."""
    low = yuloh.floor(at)
    found = []
    for pixel, share in ((low, 1 - (at - low)), (low + 1, at - low)):
        inside = (pixel >= 0) & (pixel < length)
        index = yuloh.cast(yuloh.where(inside, pixel, 0.0), "int64")
        found.append((index, share * yuloh.cast(inside, at.dtype)))
    return found


@public
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Convolve `x`, reading each tap bilinearly at its usual place plus an offset.

    At each output pixel, `offset` has a (y, x) pair of channels for each deformable group and tap,
    and `mask` one channel that multiplies the value read.
    """
    images, channels, height, width = expect("x", x, "N", "C", "H", "W")
    filters, _, *kernel = expect("weight", weight, "O", "C / groups", "kh", "kw")
    _check_groups(channels, filters, groups, deformable_groups)
    expect("weight", weight, filters, channels // groups, *kernel)
    steps, gaps = pair("stride", stride), pair("dilation", dilation)
    pads = pair("padding", padding, 0)
    size = [
        (length + 2 * pads[i] - gaps[i] * (kernel[i] - 1) - 1) // steps[i] + 1
        for i, length in enumerate((height, width))
    ]
    if any(not is_open(length) and length < 1 for length in size):
        raise ValueError(f"the kernel {kernel} is larger than the padded image {[height, width]}")
    taps, parts, cells = math.prod(kernel), deformable_groups, size[0] * size[1]
    expect("offset", offset, images, 2 * parts * taps, *size)

    moves = yuloh.reshape(widened(offset), [images, parts, taps, 2, *size])
    moves = yuloh.transpose(moves, [3, 0, 1, 4, 5, 2])
    sides = []
    for i, (length, tap) in enumerate(zip((height, width), np.indices(kernel), strict=True)):
        starts = yuloh.arange(size[i], dtype=moves.dtype, device=x.place) * steps[i] - pads[i]
        usual = yuloh.unsqueeze(starts, [1] if i else [1, 2]) + beside(moves, tap.ravel() * gaps[i])
        sides.append(_neighbours(moves[i] + usual, length))
    scale: Tensor | float = 1.0
    if mask is not None:
        expect("mask", mask, images, parts * taps, *size)
        scale = yuloh.transpose(yuloh.reshape(mask, [images, parts, taps, *size]), [0, 1, 3, 4, 2])

    # Each read fetches the row of a pixel's channels.
    depth = channels // parts
    rows = yuloh.reshape(widened(x), [images * parts, depth, height * width])
    rows = yuloh.reshape(yuloh.transpose(rows, [0, 2, 1]), [images * parts * height * width, depth])
    planes = yuloh.reshape(yuloh.arange(images * parts, device=x.place), [images, parts, 1, 1, 1])
    read = [
        rows[(planes * height + down) * width + across] * (tall * wide * scale)[..., None]
        for down, tall in sides[0]
        for across, wide in sides[1]
    ]
    columns = yuloh.transpose(read[0] + read[1] + read[2] + read[3], [0, 2, 3, 1, 5, 4])
    columns = yuloh.reshape(columns, [images, cells, groups, channels // groups * taps])
    matrices = yuloh.reshape(widened(weight), [groups, filters // groups, -1])
    result = yuloh.matmul(matrices, yuloh.transpose(columns, [0, 2, 3, 1]))
    result = yuloh.reshape(result, [images, filters, *size])
    if bias is not None:
        expect("bias", bias, filters)
        result = result + bias[:, None, None]
    return finish(yuloh.cast(result, x.dtype), name)


class DeformConv2D(nn.Layer):
    """The layer form of `deform_conv2d`, which holds the weight and the bias."""

    weight: nn.Parameter
    bias: nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: ParamAttr | nn.initializer.Initializer | str | None = None,
        bias_attr: ParamAttr | nn.initializer.Initializer | str | bool | None = None,
    ) -> None:
        super().__init__()
        _check_groups(in_channels, out_channels, groups, deformable_groups)
        kernel = pair("kernel_size", kernel_size)
        start = nn.initializer.Normal(0.0, math.sqrt(2 / (in_channels * math.prod(kernel))))
        shape = [out_channels, in_channels // groups, *kernel]
        weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        if weight is None:
            raise ValueError("DeformConv2D needs a weight, so weight_attr cannot be False")
        self.weight = weight
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)
        self._options = stride, padding, dilation, deformable_groups, groups

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(x, offset, self.weight, self.bias, *self._options, mask)
