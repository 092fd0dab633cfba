"""Convolution and pooling over the sites that are stored. The channels come last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import (
    Padding,
    check_choice,
    deferred,
    differ,
    finish,
    public,
    reshaped,
    shape_of,
)
from yuloh.sparse._arguments import check_dense, promoted
from yuloh.sparse._array import Entries, Order, entries_of, placed
from yuloh.sparse._coordinates import Shape
from yuloh.sparse._links import extreme
from yuloh.sparse._taps import Window, convolved, links_of, reached, table_of

Size: TypeAlias = int | Sequence[int]
FORMATS: Final[dict[int, str]] = {2: "NHWC", 3: "NDHWC"}


def _sites(x: Tensor, rank: int, data_format: str) -> Entries:
    """Return one entry for each site, with its channels."""
    check_choice("data_format", data_format, [FORMATS[rank]])
    entries = entries_of(x)
    if x.ndim != rank + 2:
        raise ValueError(f"x must have the axes {data_format}, not shape {list(entries.shape)}")
    return entries.with_axes(rank + 1).distinct()


def _count(length: int, before: int, after: int, span: int, stride: int, ceil: int) -> int:
    room = length + before + after - span
    if room < 0:
        raise ValueError(f"a window of {span} does not fit a padded length of {room + span}")
    count = (room + (stride - 1 if ceil else 0)) // stride + 1
    return count - 1 if ceil and (count - 1) * stride >= length + before else count


def _window(
    inputs: Shape, size: Shape, stride: Size, padding: Padding, dilation: Size, ceil: bool = False
) -> Window:
    rank, space = len(size), inputs[1:]
    strides, gaps = (
        extend.per_axis(stride, rank, "stride"),
        extend.per_axis(dilation, rank, "dilation"),
    )
    spans = tuple((n - 1) * gap + 1 for n, gap in zip(size, gaps, strict=True))
    pads = extend.padding_for(extend.parsed_padding(padding, rank, True), space, spans, strides)
    outputs = [
        deferred(_count, length, *pad, span, step, ceil)
        for length, pad, span, step in zip(space, pads, spans, strides, strict=True)
    ]
    before = (0, *(pad[0] for pad in pads))
    return Window(inputs, (inputs[0], *outputs), (1, *size), (1, *strides), (1, *gaps), before)


def _centred(inputs: Shape, size: Shape, stride: Size, padding: Padding, dilation: Size) -> Window:
    """Return the windows of a submanifold convolution, which has one around each site."""
    rank = len(size)
    if set(extend.per_axis(stride, rank, "stride")) != {1}:
        raise ValueError(
            f"the output has the sites of the input, so stride must be 1, not {stride}"
        )
    extend.parsed_padding(padding, rank, True)
    gaps = extend.per_axis(dilation, rank, "dilation")
    before = (0, *(n // 2 * gap for n, gap in zip(size, gaps, strict=True)))
    return Window(inputs, inputs, (1, *size), (1,) * (rank + 1), (1, *gaps), before)


def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Size, padding: Padding, dilation: Size,
    groups: int, data_format: str, name: str | None, *, rank: int, submanifold: bool,
) -> Tensor:  # fmt: skip
    """Do any of the convolutions."""
    sites, shape = _sites(x, rank, data_format), shape_of(check_dense("weight", weight))
    [channels], size = sites.block, shape[:-2]
    if (
        len(size) != rank
        or 0 in size
        or groups < 1
        or differ(shape[-2] * groups, channels)
        or differ(shape[-1] % groups, 0)
    ):
        raise ValueError(
            f"with {channels} channels in {groups} groups, weight must be [{rank} lengths of the "
            f"kernel, channels of a group, outputs of all groups], not {list(shape)}"
        )
    if bias is not None and (
        check_dense("bias", bias).ndim != 1 or differ(shape_of(bias)[0], shape[-1])
    ):
        raise ValueError(f"bias must have shape [{shape[-1]}], not {list(shape_of(bias))}")
    window = (_centred if submanifold else _window)(
        sites.shape[:-1], size, stride, padding, dilation
    )
    inputs = sites.coordinates()
    outputs = inputs if submanifold else reached(inputs, window)
    table = table_of(inputs, outputs, window)
    values, taps = promoted(sites.values, reshaped(weight, (math.prod(size), *shape[-2:])))
    if groups == 1:
        values = convolved(values, taps, table)
    else:
        pairs = zip(yuloh.split(values, groups, 1), yuloh.split(taps, groups, 2), strict=True)
        values = yuloh.concat([convolved(*pair, table) for pair in pairs], 1)
    values = values if bias is None else values + extend.as_type(bias, values.dtype)
    result = (
        sites.holding(values)
        if submanifold
        else placed(values, outputs, window.counts, Order.SORTED)
    )
    return finish(result.like(entries_of(x)).tensor(), name)


@public
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: Literal["NHWC"] = "NHWC",
    name: str | None = None,
) -> Tensor:
    """Convolve the sparse images `x` with `weight`, which is `[height, width, inputs, outputs]`.

    The result has an entry wherever a window holds a site, and `bias` is added only there.
    """
    options = stride, padding, dilation, groups, data_format, name
    return convolution(x, weight, bias, *options, rank=2, submanifold=False)


@public
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: Literal["NDHWC"] = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """As `conv2d`, over depth, height and width."""
    options = stride, padding, dilation, groups, data_format, name
    return convolution(x, weight, bias, *options, rank=3, submanifold=False)


@public
def subm_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: Literal["NHWC"] = "NHWC",
    key: str | None = None,  # noqa: ARG001
    name: str | None = None,
) -> Tensor:
    """As `conv2d`, but with a window centred on each site, so that the result has the same sites.

    That settles the padding. Neighbours are found once for the same sites, whatever `key` is.

    Examples:
        >>> x = yuloh.to_tensor([1.0, 2.0, 0.0, 4.0]).reshape([1, 1, 4, 1]).to_sparse_coo(3)
        >>> y = yuloh.sparse.nn.functional.subm_conv2d(x, yuloh.ones([1, 3, 1, 1]))
        >>> y.to_dense().flatten().tolist()
        [3.0, 3.0, 0.0, 4.0]
    """
    options = stride, padding, dilation, groups, data_format, name
    return convolution(x, weight, bias, *options, rank=2, submanifold=True)


@public
def subm_conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: Literal["NDHWC"] = "NDHWC",
    key: str | None = None,  # noqa: ARG001
    name: str | None = None,
) -> Tensor:
    """As `subm_conv2d`, over depth, height and width."""
    options = stride, padding, dilation, groups, data_format, name
    return convolution(x, weight, bias, *options, rank=3, submanifold=True)


@public
def max_pool3d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: Literal["NDHWC"] = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """Return the largest stored value of each channel, in each window that holds a site."""
    sites, size = _sites(x, 3, data_format), extend.per_axis(kernel_size, 3, "kernel_size")
    window = _window(
        sites.shape[:-1], size, size if stride is None else stride, padding, 1, ceil_mode
    )
    outputs = reached(sites.coordinates(), window)
    links, count = links_of(table_of(sites.coordinates(), outputs, window)), shape_of(outputs)[1]
    rows = reshaped(sites.values, (sites.length, 1, *sites.block))
    values = reshaped(extreme(rows, links[0], links[1], count, largest=True), (count, *sites.block))
    result = placed(values, outputs, window.counts, Order.SORTED)
    return finish(result.like(entries_of(x)).tensor(), name)


# Paddle's names for its other GPU algorithm, which computes the same.
subm_conv2d_igemm: Final = subm_conv2d
subm_conv3d_igemm: Final = subm_conv3d
