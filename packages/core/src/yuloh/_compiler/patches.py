"""Sums of slices' gradients. Each is zeros with a patch in them, and only the patches are added."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from yuloh._array.dtypes import working
from yuloh._array.protocol import HostArray
from yuloh._compiler.builder import Builder, Lazy, read
from yuloh._compiler.expressions import number
from yuloh._compiler.formulas import DTYPES, Element
from yuloh._compiler.memory import Ref, in_pieces, temporary
from yuloh._engine.basics import ADD, FILL
from yuloh._engine.graph import Graph, GraphNode, Value
from yuloh._engine.views import UPDATE, as_attrs
from yuloh._ops.slicing import SLICE, Cut, slice_strides


class Patch(NamedTuple):
    """`value` at the `cuts` of a tensor that is otherwise zeros."""

    value: Value
    cuts: tuple[Cut, ...]

    def positions(self) -> list[range]:
        """Return those that it covers along each axis."""
        spans = (cut if isinstance(cut, tuple) else (cut, 1, 1) for cut in self.cuts)
        return [range(start, start + length * step, step) for start, length, step in spans]

    def overlaps(self, other: Patch) -> bool:
        """Return whether the bounds of the two meet."""
        bounds = [[sorted((r[0], r[-1])) for r in patch.positions()] for patch in (self, other)]
        return all(a[0] <= b[1] and b[0] <= a[1] for a, b in zip(*bounds, strict=True))


class PatchSum(NamedTuple):
    """The terms of a sum. At most one is `whole`."""

    whole: list[Value]
    patches: list[Patch]


def _is_zeros(value: Value) -> bool:
    node = value.node
    filling = node.inputs[0].constant if node is not None and node.op is FILL else None
    return filling is not None and not cast(HostArray, filling._data)


def patch_sums(graph: Graph, uses: Mapping[Value, int]) -> dict[Value, PatchSum | None]:
    """Return the sums that have patches, and None for the values that those make needless."""
    found: dict[Value, PatchSum | None] = {}
    given = set(graph.inputs)
    for node in graph.nodes:
        if node.op not in (ADD, UPDATE) or not all(value.type.size for value in node.inputs):
            continue
        [result], (first, second) = node.outputs, node.inputs
        if result.type.dtype not in DTYPES or working(result.type.dtype) is not result.type.dtype:
            continue
        if node.op is UPDATE:
            if node.attrs["view"] is SLICE and first not in given and _is_zeros(first):
                cuts = cast("tuple[Cut, ...]", as_attrs(node.attrs["options"])["cuts"])
                found[result] = PatchSum([], [Patch(second, cuts)])
        elif first.type.spec == second.type.spec:
            sums = [found.get(value) if uses[value] == 1 else None for value in node.inputs]
            terms = [s or PatchSum([v], []) for s, v in zip(sums, node.inputs, strict=True)]
            total = PatchSum(terms[0].whole + terms[1].whole, terms[0].patches + terms[1].patches)
            if total.patches and len(total.whole) <= 1:
                found |= {v: None for s, v in zip(sums, node.inputs, strict=True) if s}
                found[result] = total
    return found


def summed(b: Builder, node: GraphNode, terms: PatchSum, lazy: Callable[[Value], Lazy]) -> Ref:
    """Return the result of `node`, which is the sum of `terms`."""
    result, patches = temporary(*node.outputs[0].type.spec), terms.patches
    # The test for overlaps is quadratic.
    apart = len(patches) <= 64 and not any(
        itertools.starmap(Patch.overlaps, itertools.combinations(patches, 2))
    )
    adds = bool(terms.whole) or not apart
    if terms.whole:
        b.store(result, lazy(terms.whole[0]).expr)
    elif adds or sum(patch.value.type.size for patch in patches) < math.prod(result.shape):
        b.store(result, number(0, result.dtype))
    else:
        in_pieces(result)
    for value, cuts in patches:
        place = result.arranged(value.shape, *slice_strides(result.shape, result.strides, cuts))
        new = Element(lazy(value).expr)
        b.store(place, (read(place) + new if adds else new).expr)
    return result
