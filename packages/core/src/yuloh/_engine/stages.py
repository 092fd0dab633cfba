"""Cutting a graph in which lengths depend on values into stages that can be compiled.

Stages of three kinds take turns. Most of a model is in `FIXED` ones, which compile once however
often those lengths change.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from yuloh._array.dims import is_open, unknowns
from yuloh._engine.derived import is_derived
from yuloh._engine.graph import Graph, GraphNode, Value, needed
from yuloh._engine.views import View


class Kind(enum.IntEnum):
    """What the operations of a stage have in common."""

    FIXED = 0  # their shapes are known beforehand
    SINGLE = 1  # they find lengths, or tables that `derived` keeps, and run one by one
    VARYING = 2  # their shapes follow from the lengths that have been found


class Stage(NamedTuple):
    """A part of a graph, with the values of the whole.

    The last one does the writes, and its results begin with those of the whole that do not vary.
    """

    kind: Kind
    graph: Graph


def varies(value: Value) -> bool:
    """Return whether a length of `value` is open."""
    return any(map(is_open, value.shape))


def _kinds(graph: Graph) -> list[Kind]:
    kinds, given, lengths = [], set(graph.inputs), set[Value]()
    for node in graph.nodes:
        known = set(unknowns((*(x.shape for x in node.inputs), *node.attrs.values())))
        if is_derived(node.op) and given.issuperset(node.inputs):
            given.update(node.outputs)
            kinds.append(Kind.SINGLE)
        elif not known.issuperset(unknowns(tuple(y.shape for y in node.outputs))):
            kinds.append(Kind.SINGLE)
        elif known or not lengths.isdisjoint(node.inputs):
            lengths.update(y for y in node.outputs if y.type.weak)
            kinds.append(Kind.VARYING)
        else:
            kinds.append(Kind.FIXED)
    return kinds


def _sources(node: GraphNode) -> tuple[Value, ...]:
    return (*node.inputs, *node.measured)


def _turns(graph: Graph, kinds: list[Kind]) -> tuple[dict[Value, int], int]:
    """Return the number of the stage that makes each value, and that of the last stage."""
    period, turns = len(Kind), dict[Value, int]()
    for node, kind in zip(graph.nodes, kinds, strict=True):
        ready = max((turns.get(x, 0) for x in _sources(node)), default=0)
        turns |= dict.fromkeys(node.outputs, ready + (kind - ready) % period)
    last = max(turns.values())
    # An operation fuses with its users, so it waits for the first of them.
    due: dict[Value, int] = {}
    for node, kind in zip(reversed(graph.nodes), reversed(kinds), strict=True):
        if kind is not Kind.SINGLE:
            wanted = min(due.get(y, last) for y in node.outputs)
            turns |= dict.fromkeys(node.outputs, wanted - (wanted - kind) % period)
        for x in _sources(node):
            due[x] = min(due.get(x, last), turns[node.outputs[0]])
    return turns, last


def _is_made_again(value: Value, kind: Kind) -> bool:
    """A view would be copied on its way to a later stage, and a number would lose its weakness."""
    node = value.node
    if node is None or value.type.weak:
        return node is not None
    is_fixed = not any(map(varies, (*_sources(node), value)))
    return isinstance(node.op, View) and (is_fixed or kind is not Kind.FIXED)


def stages_of(graph: Graph) -> list[Stage]:
    """Return the stages of `graph` in their order, or none if it can be compiled as a whole."""
    kinds = _kinds(graph)
    if Kind.SINGLE not in kinds:
        return []
    turns, last = _turns(graph, kinds)
    # The last stage gives results memory of their own, which `SINGLE` does not.
    last += last % len(Kind) == Kind.SINGLE
    stages: list[Stage] = []
    wanted = dict.fromkeys(filter(varies, graph.outputs))
    for turn in range(last, -1, -1):
        kind, is_last = Kind(turn % len(Kind)), turn == last
        outputs = [y for y in graph.outputs if is_last and not varies(y)]
        outputs += [y for y in wanted if turns.get(y) == turn]
        writes = graph.writes if is_last else {}
        if outputs or is_last:

            def is_given(x: Value, turn: int = turn, kind: Kind = kind) -> bool:
                return x not in turns or (turns[x] < turn and not _is_made_again(x, kind))

            nodes, sources = needed(graph.nodes, [*outputs, *writes.values()], is_given)
            inputs = list(dict.fromkeys([*(graph.inputs[index] for index in writes), *sources]))
            stages.append(
                Stage(kind, Graph(inputs, nodes, outputs, dict(enumerate(writes.values()))))
            )
            wanted |= dict.fromkeys(sources)
    return stages[::-1]
