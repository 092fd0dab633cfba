"""Matrix products and dense convolutions, as contractions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, cast

from yuloh._array.dtypes import DType, bfloat16, working
from yuloh._backends.cpu import winograd
from yuloh._backends.cpu.contraction import Axis, Product, axes_of
from yuloh._backends.cpu.product_packing import AXES, Variant
from yuloh._backends.cpu.target import target
from yuloh._compiler import expressions
from yuloh._compiler.builder import Builder, Lazy, stored
from yuloh._compiler.formulas import Unsupported
from yuloh._compiler.lowering import sliding
from yuloh._compiler.memory import Ref, channels_last, temporary
from yuloh._compiler.windows import Sliding, padded, phases, windows
from yuloh._engine.graph import GraphNode
from yuloh._ops.nn.windows import Pairs

_NEAR: Final = 128  # elements between positions; further ones evict each other from the cache


def _result(node: GraphNode, ref: Ref, product: Product | None = None) -> list[Lazy]:
    result = stored(ref)
    result.expr = expressions.cast(result.expr, node.outputs[0].type.dtype)
    result.template = product
    return [result]


def _operand_dtype(args: Sequence[Lazy], depth: int) -> DType:
    """Return the dtype to multiply in: bfloat16 too, if `depth` of them can go in pairs."""
    pairs = args[0].dtype is args[1].dtype is bfloat16 and depth % 2 == 0
    return bfloat16 if pairs and target().dots_bfloat16 else working(args[0].dtype)


def _with_adjacent_channels(b: Builder, x: Lazy, padding: Pairs, dtype: DType) -> Ref:
    """Return `padded`, but never one channel for all if the kernel reads them in pairs."""
    ref = padded(b, x, padding, dtype=dtype)
    if dtype is bfloat16 and ref.shape[1] > 1 and not ref.strides[1]:
        return b.copied(stored(ref), channels_last(len(ref.shape)))
    return ref


def matmul(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Lazy]:
    """Lower a batch of matrix products."""
    shape, dtype = node.outputs[0].shape, _operand_dtype(args, args[0].shape[-1])
    if dtype.kind != "float":
        raise Unsupported
    x, y = (b.in_memory(v) if v.dtype is dtype else b.copied(v, dtype=dtype) for v in args)
    if dtype is bfloat16 and 1 not in x.strides[-2:]:
        x = b.copied(stored(x), range(len(x.shape)))
    x, y = (ref.stretched((*shape[:-2], *ref.shape[-2:])) for ref in (x, y))
    out = temporary(shape, working(dtype))
    product = Product(
        (x, y, out),
        axes_of(shape[:-2], a=x.strides, b=y.strides, c=out.strides),
        [Axis(shape[-2], a=x.strides[-2], c=out.strides[-2])],
        [Axis(shape[-1], b=y.strides[-1], c=1)],
        [Axis(x.shape[-1], a=x.strides[-1], b=y.strides[-2])],
    )
    product.append_to(b)
    return _result(node, out, product)


def _channels_last_output(node: GraphNode) -> tuple[Ref, int, int]:
    """Return memory for the result, the number of spatial axes, and the number of groups."""
    shape, dtype = node.outputs[0].type.spec
    if len(shape) - 1 > AXES:
        raise Unsupported
    out = temporary(shape, working(dtype), channels_last(len(shape)))
    return out, len(shape) - 2, cast(int, node.attrs["groups"])


def _without_channels(items: Sequence[int], rank: int) -> tuple[int, ...]:
    return (items[0], *items[2 : 2 + rank])


def conv(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Lazy]:
    """Lower a convolution: a row for each output position, and a column for each filter."""
    out, rank, groups = _channels_last_output(node)
    how = sliding(node, args[1].shape[2:])
    dtype = _operand_dtype(args, args[1].shape[1])
    w = padded(b, args[1], (), dtype=dtype)
    method = winograd.method_for(args[0], w.shape[0], out.shape[2:], how, steady=b.is_steady(w))
    if method is not None and groups == 1 and dtype is out.dtype:
        return _result(node, winograd.conv(b, args[0], w, method))
    x = windows(_with_adjacent_channels(b, args[0], how.padding, dtype), out.shape[2:], how)
    filters, channels = w.shape[0] // groups, w.shape[1]
    product = Product(
        (x, w, out),
        [Axis(groups, channels * x.strides[1], filters * w.strides[0], filters)],
        axes_of(
            _without_channels(out.shape, rank),
            a=_without_channels(x.strides, rank),
            c=_without_channels(out.strides, rank),
        ),
        [Axis(filters, b=w.strides[0], c=1)],
        [
            *axes_of(how.window, a=x.strides[-rank:], b=w.strides[2:]),
            Axis(channels, x.strides[1], w.strides[1]),
        ],
    )
    product.append_to(b)
    return _result(node, out, product)


def _backwards(how: Sliding) -> Sliding | None:
    """Return the sliding of flipped filters that is the transpose of `how`, if there is one."""
    reach = [(n - 1) * gap for n, gap in zip(how.window, how.dilation, strict=True)]
    padding = tuple((n - p[0], n - p[1]) for n, p in zip(reach, how.padding, strict=True))
    plain = set(how.stride) == {1} and min(map(min, padding)) >= 0
    return how._replace(padding=padding) if plain else None


def conv_input(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Lazy]:
    """Lower a transposed convolution: one product for each phase of the stride, and no zeros."""
    out, rank, groups = _channels_last_output(node)
    dtype = _operand_dtype(args, args[1].shape[0] // groups)
    how, weight = sliding(node, args[1].shape[2:]), padded(b, args[1], (), dtype=dtype)
    back = _backwards(how)
    method = back and winograd.method_for(args[0], out.shape[1], out.shape[2:], back)
    if method is not None and groups == 1 and dtype is out.dtype:
        flipped = weight.part([n - 1 for n in how.window], how.window, [-1] * rank)
        shape, strides = ((x[1], x[0], *x[2:]) for x in (flipped.shape, flipped.strides))
        return _result(node, winograd.conv(b, args[0], flipped.arranged(shape, strides), method))
    parts, padding = phases(out.shape[2:], args[0].shape[2:], how)
    grads = _with_adjacent_channels(b, args[0], padding, dtype)
    filters, channels = weight.shape[0] // groups, weight.shape[1]
    for phase in parts:
        part = phase.inputs(out)
        if 0 in phase.taps:
            b.store(part, expressions.number(0, out.dtype))
            continue
        g, w = phase.results(grads), phase.weights(weight)
        Product(
            (g, w, part),
            [Axis(groups, filters * g.strides[1], filters * w.strides[0], channels)],
            axes_of(
                _without_channels(part.shape, rank),
                a=_without_channels(g.strides, rank),
                c=_without_channels(part.strides, rank),
            ),
            [Axis(channels, b=w.strides[1], c=1)],
            [
                *axes_of(phase.taps, a=g.strides[-rank:], b=w.strides[2:]),
                Axis(filters, g.strides[1], w.strides[0]),
            ],
        ).append_to(b)
    return _result(node, out)


def _reads_windows_in_place(how: Sliding, channels: int, filters: int, dtype: DType) -> bool:
    """Whether the filters' gradient should have a column for each filter, and not a row.

    Packing windows that overlap copies the input many times, which few filters do not repay.
    """
    overlap, variant = math.prod(how.window) > math.prod(how.stride), Variant(dtype, target())
    return overlap and channels <= _NEAR and variant.lanes // 2 < filters <= 2 * variant.panel


def conv_weight(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> list[Lazy]:
    """Lower the gradient of the filters, which is a sum over the output positions."""
    out, rank, groups = _channels_last_output(node)
    how, sizes = sliding(node), _without_channels(args[1].shape, rank)
    dtype = _operand_dtype(args, math.prod(sizes))
    method = winograd.method_for(args[0], out.shape[0], args[1].shape[2:], how)
    if method is not None and groups == 1 and dtype is out.dtype:
        return _result(node, winograd.conv_weight(b, args[0], args[1], method))
    g = _with_adjacent_channels(b, args[1], (), dtype)
    x = windows(padded(b, args[0], how.padding, dtype=dtype), g.shape[2:], how)
    filters, channels = out.shape[0] // groups, out.shape[1]
    in_g, in_x = (_without_channels(ref.strides, rank) for ref in (g, x))
    if dtype is out.dtype and _reads_windows_in_place(how, x.shape[1], filters, dtype):
        out = temporary(out.shape, out.dtype, (*range(2, rank + 2), 1, 0))
        product = Product(
            (x, g, out),
            [Axis(groups, channels * x.strides[1], filters * g.strides[1], filters)],
            [
                *axes_of(how.window, a=x.strides[-rank:], c=out.strides[2:]),
                Axis(channels, a=x.strides[1], c=out.strides[1]),
            ],
            [Axis(filters, b=g.strides[1], c=1)],
            axes_of(sizes, a=in_x, b=in_g),
        )
    else:
        group = filters * g.strides[1], channels * x.strides[1], filters * out.strides[0]
        product = Product(
            (g, x, out),
            [Axis(groups, *group)],
            [Axis(filters, a=g.strides[1], c=out.strides[0])],
            [
                *axes_of(how.window, b=x.strides[-rank:], c=out.strides[2:]),
                Axis(channels, b=x.strides[1], c=1),
            ],
            axes_of(sizes, a=in_g, b=in_x),
        )
    product.append_to(b)
    return _result(node, out)
