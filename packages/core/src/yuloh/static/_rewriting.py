"""Changing the nodes of a program while its variables stay the same values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import cast

from yuloh._engine.basics import CAST
from yuloh._engine.graph import Graph, GraphNode, Value, needed, subgraphs
from yuloh._engine.modes import grad_mode, intercepting, tracing
from yuloh._engine.programs import ProgramTracer, Role
from yuloh._tensor import Tensor


def _renamed(old: Value, new: Value, line: str | None) -> GraphNode:
    return GraphNode(CAST, (new,), {"dtype": old.type.dtype}, (old,), line)


def redefined(
    tracer: ProgramTracer, values: Sequence[Value], make: Callable[[], Sequence[Tensor]],
    line: str | None,
) -> list[GraphNode]:  # fmt: skip
    """Return nodes, which `tracer` does not keep, that give `values` the results of `make`."""
    start, tracer.line = len(tracer.nodes), line
    try:
        with tracing(tracer), intercepting(), grad_mode(False):
            results = list(map(tracer.value_of, make()))
        names = [_renamed(old, new, line) for old, new in zip(values, results, strict=True)]
        return [*tracer.nodes[start:], *names]
    finally:
        tracer.line = None
        del tracer.nodes[start:]


class _Leaving:
    """Leaves out the steps that have one of `roles`."""

    def __init__(self, program: ProgramTracer, roles: Collection[Role]) -> None:
        self._program = program
        self._roles = roles
        self.instead = {v: to for v, (role, to) in program.alternatives.items() if role in roles}

    def _option(self, option: object) -> object:
        if isinstance(option, tuple) and type(option) is tuple:
            return tuple(map(self._option, option))
        if not isinstance(option, Graph) or not option.nodes:
            return option
        tracer = ProgramTracer().go_on_from(option.nodes[0].outputs[0].tracer)
        nodes, _ = needed(self.nodes(tracer, option.nodes), option.outputs, lambda _: False)
        same = len(nodes) == len(option.nodes) and all(map(operator.is_, nodes, option.nodes))
        return option if same else Graph(option.inputs, nodes, option.outputs)

    def _alternative(
        self, tracer: ProgramTracer, value: Value, line: str | None
    ) -> list[GraphNode]:
        instead = self.instead[value]
        if isinstance(instead, Value):
            return [_renamed(value, instead, line)]
        return redefined(tracer, [value], lambda: [instead()], line)

    def nodes(self, tracer: ProgramTracer, nodes: Sequence[GraphNode]) -> list[GraphNode]:
        """Return `nodes`, each followed by the alternatives to its results."""
        found = []
        for node in nodes:
            if any(subgraphs(node)):
                attrs = {name: self._option(option) for name, option in node.attrs.items()}
                node = node if attrs == node.attrs else node._replace(attrs=attrs)
            found.append(node)
            for value in node.outputs:
                if value in self.instead:
                    found += self._alternative(tracer, value, node.line)
        return found

    def is_left_out(self, node: GraphNode) -> bool:
        """Return whether `node` stays only if others need it."""
        return self._program.labels.get(node.outputs[0], {}).get("role") in self._roles


def leave_out(tracer: ProgramTracer, roles: Collection[Role]) -> None:
    """Take the steps and the writes that have one of `roles` out of a program."""
    leaving = _Leaving(tracer, roles)
    roots = [v for node in tracer.nodes if not leaving.is_left_out(node) for v in node.outputs]
    roots += [v for v, instead in leaving.instead.items() if not isinstance(instead, Value)]
    nodes = leaving.nodes(tracer, list(tracer.nodes))
    for first, stand_in in tracer.captured.values():
        while isinstance(old := leaving.instead.get(cast(Value, stand_in.data)), Value):
            stand_in.data = old
        if stand_in.data is first:
            stand_in.version = 0
        roots.append(cast(Value, stand_in.data))
    tracer.nodes[:] = needed(nodes, roots, lambda _: False)[0]
    tracer.alternatives = {
        value: found for value, found in tracer.alternatives.items() if found.role not in roles
    }
    if "update" in roles:
        tracer.optimizers.clear()
        tracer.grad_slots.clear()
