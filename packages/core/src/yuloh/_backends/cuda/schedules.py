"""Lower graphs with the GPU's templates. It needs no card."""

from __future__ import annotations

import functools

from yuloh._array.places import Place
from yuloh._backends.cuda import convolutions, lookups, products
from yuloh._backends.cuda.fallbacks import Delegated
from yuloh._compiler.lowering import Rule, rules_for
from yuloh._compiler.pipeline import lower
from yuloh._compiler.steps import HostCall, Schedule, Step
from yuloh._engine.backend import Types
from yuloh._engine.graph import Graph
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Op, Primitive
from yuloh._engine.tracer import Tracer
from yuloh._ops import lookup, matmul, placing, rounding, sorting, value_checks
from yuloh._ops.nn import formulas, windows


@functools.cache
def _templates(aligned: bool) -> dict[Op, Rule]:
    return {
        matmul.MATMUL: functools.partial(products.matmul, aligned=aligned),
        windows.CONV: functools.partial(convolutions.conv, aligned=aligned),
        windows.CONV_INPUT: functools.partial(convolutions.conv_input, aligned=aligned),
        windows.CONV_WEIGHT: functools.partial(convolutions.conv_weight, aligned=aligned),
        lookup.GATHER: lookups.gather,
        lookup.SCATTER_ADD: lookups.scatter_add,
        placing.SCATTER_SET: lookups.scatter_set,
        lookup._IN_RANGE: lookups.in_range,
        value_checks._WITHIN: lookups.within,
        formulas._WITHIN: lookups.not_outside,
        rounding._DIVISOR: lookups.divisor,
        sorting.ARGMAX: lookups.first_extreme("maximum"),
        sorting.ARGMIN: lookups.first_extreme("minimum"),
    }


def schedule_of(graph: Graph, types: Types, aligned: bool) -> Schedule:
    """Return the steps of `graph`, for inputs that are `aligned` to whole loads or may not be."""
    schedule = lower(graph, types, _templates(aligned))
    steps: list[Step] = [
        Delegated(step) if isinstance(step, HostCall) else step for step in schedule.steps
    ]
    return schedule._replace(steps=steps)


def graph_of(op: Primitive, types: Types, attrs: Attrs, place: Place) -> Graph | None:
    """Return one call as a graph, or None if the compiler would only hand it back."""
    if not rules_for(op, _templates(True)):
        return None
    tracer = Tracer(inlines=True)
    args = tuple(map(tracer.input, types))
    results = tracer.append(op, args, attrs, op.specs(types, attrs), place)
    graph, _ = tracer.extract([*map(tracer.value_of, args)], [*map(tracer.value_of, results)], {})
    steps = lower(graph, types, _templates(True)).steps
    return None if any(isinstance(step, HostCall) for step in steps) else graph
