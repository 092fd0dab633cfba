"""Convolution over sites: the search for neighbours, and the products along what it finds.

A table is `[taps, outputs]`: the input that each tap of each output's window reads, or -1. The two
products, `convolved` and `_OUTER`, are each other's gradients.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import ArrayType, HostArray, Primitive, Spec, derived, differ, open_dim, shape_of
from yuloh.sparse._coordinates import Shape, longs
from yuloh.sparse._kernels import register
from yuloh.sparse._links import bar
from yuloh.sparse._ordering import check_range, located, stable_order

_MOST_SITES: Final = 2**31 - 1


class Window(NamedTuple):
    """For the batch and each axis of space: how the windows lie over the input."""

    grid: Shape
    counts: Shape  # of windows, which is the grid of the result
    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape  # the padding


def _extents(window: Window) -> list[int]:
    """Return the lengths of a padded grid on which no window runs over into the next row."""
    extents = [
        max(inputs + before, (outputs - 1) * stride + (size - 1) * dilation + 1, 1)
        for inputs, outputs, size, stride, dilation, before in zip(*window, strict=True)
    ]
    if math.prod(extents) >= 1 << 63:
        raise ValueError(f"the sites of a grid of {list(window.grid)} are too many to number")
    return extents


def _steps(lengths: Sequence[int]) -> HostArray:
    return np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))], np.int64)


def _weighted(coordinates: HostArray, steps: HostArray) -> HostArray:
    total = np.zeros(coordinates.shape[1], np.int64)
    for row, step in zip(coordinates, steps, strict=True):
        total += row * step
    return total


def _sites_kernel(inputs: HostArray, **how: Shape) -> HostArray:
    """Go from inputs to outputs one axis at a time, so that few candidates repeat."""
    window = Window(**how)
    extents = _extents(window)
    steps = _steps(extents)
    keys = _weighted(inputs, steps)
    for step, extent, axis in zip(steps, extents, zip(*window, strict=True), strict=True):
        _, count, size, stride, dilation, before = axis
        own, found = keys // step % extent, []
        for tap in range(size):
            place, rest = np.divmod(own + (before - tap * dilation), stride)
            found.append(
                (keys + (place - own) * step)[(rest == 0) & (place >= 0) & (place < count)]
            )
        keys = np.sort(np.concatenate(found))
        keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.array(np.unravel_index(keys, extents))


_SITES: Final = Primitive(
    "sparse_sites",
    infer=lambda inputs, **_: longs(inputs.shape[0], open_dim()),
    kernel=_sites_kernel,
)


def reached(inputs: Tensor, window: Window) -> Tensor:
    """Return the sorted coordinates of the outputs whose windows hold one of `inputs`."""
    return derived(_SITES, inputs, **window._asdict())[0]


class Search(NamedTuple):
    """Sorted keys of the inputs and of the windows' corners, and each tap's way from a corner."""

    keys: HostArray
    inputs: HostArray  # which input has each key
    corners: HostArray
    outputs: HostArray  # which output has each corner
    offsets: HostArray


def search_for(inputs: HostArray, outputs: HostArray, window: Window) -> Search:
    """Return the keys by which the neighbours are found."""
    if inputs.shape[1] > _MOST_SITES or outputs.shape[1] > _MOST_SITES:
        raise ValueError(f"a sparse convolution takes at most {_MOST_SITES} sites")
    for axis, (row, length) in enumerate(zip(inputs, window.grid, strict=True)):
        check_range(row, length, f"indices[{axis}, ")
    steps = _steps(_extents(window))
    keys = _weighted(inputs, steps) + int(steps @ window.before)
    corners = _weighted(outputs, steps * window.stride)
    offsets = _weighted(np.indices(window.size).reshape(len(steps), -1), steps * window.dilation)
    first, second = stable_order(keys), stable_order(corners)
    return Search(keys[first], first, corners[second], second, offsets)


def _table_kernel(inputs: HostArray, outputs: HostArray, **how: Shape) -> HostArray:
    search = search_for(inputs, outputs, Window(**how))
    table = np.empty((len(search.offsets), len(search.corners)), np.int32)
    numbers = np.append(search.inputs, -1)
    for row, offset in zip(table, search.offsets, strict=True):
        row[search.outputs] = numbers[located(search.keys, search.corners + offset, -1)]
    return table


_TABLE: Final = Primitive(
    "sparse_neighbours",
    infer=lambda inputs, outputs, size, **_: Spec((math.prod(size), outputs.shape[1]), yuloh.int32),
    kernel=_table_kernel,
)
register(_TABLE, "cpu", "taps.table", "int")


def table_of(inputs: Tensor, outputs: Tensor, window: Window) -> Tensor:
    """Return the table for these coordinates, which do not repeat."""
    return derived(_TABLE, inputs, outputs, **window._asdict())[0]


def _invert_kernel(table: HostArray, count: int) -> HostArray:
    inverse, outputs = np.full((len(table), count + 1), -1, np.int32), np.arange(table.shape[1])
    for row, inputs in zip(inverse, table, strict=True):
        row[inputs] = outputs
    return inverse[:, :count].copy()


# One tap reads an input for one output at most, so the table can be turned around.
_INVERT: Final = Primitive(
    "sparse_neighbours_inverse",
    infer=lambda table, count: Spec((table.shape[0], count), yuloh.int32),
    kernel=_invert_kernel,
)
register(_INVERT, "cpu", "taps.inverse", "int")


def _links_kernel(table: HostArray) -> list[HostArray]:
    outputs, taps = np.nonzero(table.T >= 0)
    return [outputs, table[taps, outputs]]


_LINKS: Final = Primitive(
    "sparse_neighbour_links", infer=lambda table: [longs(open_dim())] * 2, kernel=_links_kernel
)


def links_of(table: Tensor) -> Sequence[Tensor]:
    """Return the output and the input of each pair in `table`."""
    return derived(_LINKS, table)


def _back(g: Tensor, weight: Tensor, table: Tensor, count: int) -> Tensor:
    [inverse] = derived(_INVERT, table, count=count)
    return convolved(g, yuloh.transpose(bar(weight), [0, 2, 1]), inverse)


def _check_dtypes(a: ArrayType, b: ArrayType) -> yuloh.dtype:
    if a.dtype is not b.dtype:
        raise TypeError(f"the dtypes {a.dtype.label} and {b.dtype.label} differ")
    return a.dtype


def _convolution_rule(x: ArrayType, weight: ArrayType, table: ArrayType) -> Spec:
    if differ(x.shape[1], weight.shape[1]) or differ(weight.shape[0], table.shape[0]):
        raise ValueError(f"x has {x.shape[1]} channels, but the weight takes {weight.shape[1]}")
    return Spec((table.shape[1], weight.shape[2]), _check_dtypes(x, weight))


def convolution_kernel(x: HostArray, weight: HostArray, table: HostArray) -> HostArray:
    """Compute `sparse_convolution` tap by tap."""
    result = np.zeros_like(x, shape=(table.shape[1], weight.shape[2]), order="C")
    for tap, inputs in zip(weight, table, strict=True):
        outputs = np.flatnonzero(inputs >= 0)
        result[outputs] += x[inputs[outputs]] @ tap
    return result


_CONVOLUTION: Final[Primitive] = Primitive(
    "sparse_convolution",
    infer=_convolution_rule,
    kernel=convolution_kernel,
    grads=[
        lambda g, x, weight, table: _back(g, weight, table, shape_of(x)[0]),
        lambda g, x, weight, table: _OUTER(bar(x), g, table),
    ],
)
register(_CONVOLUTION, "cpu", "taps.convolution")
register(_CONVOLUTION, "gpu", "cupy.convolution")


def convolved(x: Tensor, weight: Tensor, table: Tensor) -> Tensor:
    """Return, for each output, the sum over its taps of `x[input] @ weight[tap]`."""
    return _CONVOLUTION(x, weight, table)


def _outer_rule(x: ArrayType, y: ArrayType, table: ArrayType) -> Spec:
    if differ(y.shape[0], table.shape[1]):
        raise ValueError(f"there are {table.shape[1]} outputs, but {y.shape[0]} gradients")
    return Spec((table.shape[0], x.shape[1], y.shape[1]), _check_dtypes(x, y))


def outer_kernel(x: HostArray, y: HostArray, table: HostArray) -> HostArray:
    """Compute `sparse_convolution_outer` tap by tap."""
    result = np.empty_like(x, shape=(len(table), x.shape[1], y.shape[1]), order="C")
    for tap, inputs in enumerate(table):
        outputs = np.flatnonzero(inputs >= 0)
        result[tap] = x[inputs[outputs]].T @ y[outputs]
    return result


# For each tap, the sum over its pairs of the outer product of `x[input]` and `y[output]`.
_OUTER: Final[Primitive] = Primitive(
    "sparse_convolution_outer",
    infer=_outer_rule,
    kernel=outer_kernel,
    grads=[
        lambda g, x, y, table: bar(_back(y, g, table, shape_of(x)[0])),
        lambda g, x, y, table: convolved(bar(x), g, table),
    ],
)
register(_OUTER, "cpu", "taps.outer")
register(_OUTER, "gpu", "cupy.outer")
