"""Counting the arithmetic of an operation from its shapes."""

from __future__ import annotations

import math

from yuloh._array.dims import is_open
from yuloh._engine.backend import Types
from yuloh._engine.composite import Composite
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.modes import Attrs, grad_mode, intercepting, tracing
from yuloh._engine.op import Op
from yuloh._engine.tracer import Tracer
from yuloh._engine.views import SUM
from yuloh._ops.matmul import MATMUL
from yuloh._ops.nn.windows import CONV, CONV_INPUT, CONV_WEIGHT


def flops(op: Op, inputs: Types, results: Types, attrs: Attrs) -> int:
    """Count two for each term of a product or a convolution, and one an element for the like of
    `add`, `exp` and `sum`. Other primitives count nothing."""
    if any(t.kind == "custom" or any(map(is_open, t.shape)) for t in (*inputs, *results)):
        return 0
    if isinstance(op, Composite):
        tracer = Tracer(inlines=True)
        with tracing(tracer), intercepting(), grad_mode(False):
            op.body(tuple(map(tracer.input, inputs)), attrs)
        return sum(
            flops(n.op, tuple(x.type for x in n.inputs), tuple(y.type for y in n.outputs), n.attrs)
            for n in tracer.nodes
        )
    if op is MATMUL:
        return 2 * results[0].size * inputs[0].shape[-1]
    if op is CONV or op is CONV_INPUT:
        output = results[0] if op is CONV else inputs[0]
        return 2 * output.size * math.prod(inputs[1].shape[1:])
    if op is CONV_WEIGHT:
        return 2 * inputs[1].size * math.prod(results[0].shape[1:])
    return results[0].size if isinstance(op, Elementwise) else inputs[0].size if op is SUM else 0
