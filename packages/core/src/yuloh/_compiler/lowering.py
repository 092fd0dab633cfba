"""The rules that lower a primitive with known shapes to loops, templates or a host call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeAlias, cast

from yuloh._array.dtypes import working
from yuloh._array.shapes import Axes, Shape, packed_strides, replaced
from yuloh._compiler import expressions, windows
from yuloh._compiler.builder import Builder, Lazy, spare_memory
from yuloh._compiler.expressions import Combine
from yuloh._compiler.formulas import DTYPES, Element, Unsupported, call, formula
from yuloh._compiler.memory import INDEX, Ref, in_pieces, temporary
from yuloh._compiler.steps import HostCall
from yuloh._engine.basics import ADD, FILL, RELAY, Reduction
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.graph import GraphNode
from yuloh._engine.op import Op, Primitive
from yuloh._engine.views import UPDATE, View, as_attrs
from yuloh._ops.creation import POSITIONS
from yuloh._ops.matmul import MATMUL
from yuloh._ops.nn.windows import CONV, CONV_INPUT, CONV_WEIGHT, MAX_POOL, MAX_POOL_GRAD, Pairs
from yuloh._ops.slicing import CONCAT

# Returns a node's results from its inputs, or raises `Unsupported` to let the next rule try.
Rule: TypeAlias = Callable[[Builder, GraphNode, Sequence[Lazy]], Sequence[Lazy | Ref]]


def _shape(node: GraphNode) -> Shape:
    return node.outputs[0].shape


def _takes_bias(x: Lazy, bias: Lazy) -> bool:
    """Have the template that computes `x` add `bias` as it writes, if it can."""
    ref, vector = x.ref, bias.ref
    if x.template is None or ref is None or vector is None or vector.buffer.role != "input":
        return False
    if vector.dtype is not ref.dtype or len(bias.shape) > len(x.shape) or not ref.fills_buffer():
        return False
    strides = vector.stretched(x.shape).strides
    axes = [axis for axis, stride in enumerate(strides) if stride]
    if len(axes) != 1 or (ref.strides[axes[0]], strides[axes[0]]) != (1, 1):
        return False
    return x.template.take_bias(vector.arranged((x.shape[axes[0]],), (1,)))


def _elementwise(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Lazy]:
    shape = _shape(node)
    if node.op is ADD and args[0].shape == shape and _takes_bias(*args):
        return [Lazy(shape, args[0].expr)]
    operands = [b.spread(arg, shape) for arg in args]
    types = [value.type for value in node.inputs]
    return [Lazy(shape, formula(cast(Elementwise, node.op), operands, types, node.attrs))]


def _reduction(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Ref]:
    combine = cast(Reduction, node.op).ufunc.__name__
    if combine not in ("add", "multiply", "maximum", "minimum"):
        raise Unsupported
    return [b.folded(args[0], cast(Axes, node.attrs["axes"]), cast(Combine, combine))]


def _view(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Lazy]:
    restride = cast(View, node.op).restride
    if restride is None:
        raise Unsupported
    view = b.viewed(args[0], _shape(node), functools.partial(restride, **node.attrs))
    view.template = view.source and args[0].template
    return [view]


def _update(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Ref]:
    base, new = args
    restride, attrs = cast(View, node.attrs["view"]).restride, as_attrs(node.attrs["options"])
    if restride is None:
        raise Unsupported
    result = spare_memory(base)
    found = result and restride(result.shape, result.strides, **attrs)
    if result is None or found is None:
        result = b.copied(base, range(len(base.shape)))
        found = restride(result.shape, result.strides, **attrs)
    if found is None:
        raise Unsupported
    b.store(result.arranged(new.shape, *found), new.expr)
    return [result]


def _concat(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Ref]:
    axis, start = cast(int, node.attrs["axis"]), 0
    result = in_pieces(temporary(_shape(node), args[0].dtype, args[0].order()))
    for part in args:
        b.store(result.part(replaced((0,) * len(part.shape), axis, start), part.shape), part.expr)
        start += part.shape[axis]
    return [result]


def _fill(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Lazy]:
    shape = _shape(node)
    return [Lazy(shape, expressions.cast(b.spread(args[0], shape), node.outputs[0].type.dtype))]


def _thin_product(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Ref]:
    """A product with a vector reuses nothing, so it is a plain sum of products."""
    x, y = args
    *batch, rows, columns = _shape(node)
    depth = x.shape[-1]
    if 1 not in (rows, depth, columns) or x.dtype.kind != "float":
        raise Unsupported
    shape = (*batch, rows, depth, columns)
    left = b.viewed(x, (*x.shape, 1), lambda _, s: ((*s, 0), 0))
    right = b.viewed(y, (*y.shape[:-2], 1, depth, columns), lambda _, s: ((*s[:-2], 0, *s[-2:]), 0))
    factors = [
        Element(expressions.cast(b.spread(v, shape), working(x.dtype))) for v in (left, right)
    ]
    result = temporary(_shape(node), x.dtype)
    sums = result.arranged(
        (*batch, rows, 1, columns), (*result.strides[:-1], 0, result.strides[-1])
    )
    b.fold(sums, Lazy(shape, call("multiply", *factors).expr), "add")
    return [result]


def sliding(node: GraphNode, window: Shape | None = None) -> windows.Sliding:
    """Return the geometry of a convolution or pooling node."""
    attrs = cast("Mapping[str, Shape]", node.attrs)
    window = window or attrs["window"]
    padding = cast(Pairs, node.attrs["padding"])
    return windows.Sliding(
        window, attrs["stride"], padding, attrs.get("dilation", (1,) * len(window))
    )


def _depthwise(lower: Callable[[Builder, Lazy, Lazy, Shape, windows.Sliding], Ref]) -> Rule:
    def rule(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Ref]:
        filters = _shape(node) if node.op is CONV_WEIGHT else args[1].shape
        if filters[:2] != (node.attrs["groups"], 1):
            raise Unsupported
        return [lower(b, args[0], args[1], _shape(node), sliding(node, filters[2:]))]

    return rule


_RULES: Final[dict[Op, Rule]] = {
    UPDATE: _update,
    CONCAT: _concat,
    FILL: _fill,
    RELAY: lambda b, node, args: [b.copied(args[0], cast(Axes, node.attrs["order"]))],
    POSITIONS: lambda b, node, args: [Ref(INDEX, 0, _shape(node), packed_strides(_shape(node)))],
    MATMUL: _thin_product,
    CONV: _depthwise(windows.depthwise),
    CONV_INPUT: _depthwise(windows.depthwise_input),
    CONV_WEIGHT: _depthwise(windows.depthwise_weight),
    MAX_POOL: lambda b, node, args: windows.max_pool(b, args[0], _shape(node), sliding(node)),
    MAX_POOL_GRAD: lambda b, node, args: [
        windows.max_pool_input(b, args[0], args[1], _shape(node), sliding(node))
    ],
}
_FAMILIES: Final[dict[type[Op], Rule]] = {
    Elementwise: _elementwise,
    Reduction: _reduction,
    View: _view,
}


def rules_for(op: Op, templates: Mapping[Op, Rule]) -> list[Rule]:
    """Return the ways to lower `op` other than its reference kernel, the best first."""
    family = next((rule for kind, rule in _FAMILIES.items() if isinstance(op, kind)), None)
    return [rule for rule in (_RULES.get(op), family, templates.get(op)) if rule is not None]


def host_call(b: Builder, node: GraphNode, args: Sequence[Lazy]) -> Sequence[Ref]:
    """Run the node's reference kernel."""
    results = [temporary(*value.type.spec) for value in node.outputs]
    types = tuple(value.type for value in node.inputs)
    reads = [b.in_memory(arg) for arg in args]
    b.steps.append(HostCall(cast(Primitive, node.op), types, node.attrs, reads, results, node.line))
    return results


def lowered(
    b: Builder, node: GraphNode, args: Sequence[Lazy], templates: Mapping[Op, Rule]
) -> Sequence[Lazy | Ref]:
    """Return the results of `node`, by the first rule that takes it."""
    types = [value.type for value in (*node.inputs, *node.outputs)]
    if all(type.size and type.dtype in DTYPES for type in types):
        for rule in rules_for(node.op, templates):
            try:
                return rule(b, node, args)
            except Unsupported:
                continue
    return host_call(b, node, args)
