"""Choosing, for one call, where its inputs go and where its results come to lie."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

from yuloh.distributed.auto_parallel._mesh import ProcessMesh
from yuloh.distributed.auto_parallel._moves import Layout
from yuloh.distributed.auto_parallel._placements import (
    SUMMED,
    WHOLE,
    Partial,
    Placement,
    Shape,
    Shard,
)
from yuloh.distributed.auto_parallel._rules import Labels, Rule, Site, pointwise, rule_for, whole
from yuloh.extend import ArrayType, Composite, Op, Primitive, Spec, is_open


class Plan(NamedTuple):
    """The layouts in which a call runs. They are the same on every rank."""

    rule: Rule
    inputs: list[Layout]
    gradients: list[Layout]  # of the inputs
    outputs: list[Layout]
    specs: Sequence[Spec]
    written: Sequence[int]  # the inputs that the call changes
    flows: Sequence[bool]  # which inputs a gradient can reach
    differentiable: Sequence[bool]  # which results have one
    offset: Shape | None  # of this rank's piece of the first input; None off the mesh
    shape: Shape  # of its piece of the first result


def _common_mesh(types: Sequence[ArrayType], layouts: Sequence[Layout | None]) -> ProcessMesh:
    """Return where a call runs. Single numbers, such as the terms of a norm, go wherever needed."""
    placed = [(t, layout.mesh) for t, layout in zip(types, layouts, strict=True) if layout]
    meshes = list(dict.fromkeys(mesh for type, mesh in placed if type.size != 1))
    if not meshes:
        meshes = list(dict.fromkeys(mesh for _, mesh in placed))
        ranks = sorted({rank for mesh in meshes for rank in mesh.process_ids})
        return next((mesh for mesh in meshes if mesh.size == len(ranks)), ProcessMesh(ranks))
    smallest = min(meshes, key=lambda mesh: mesh.size)
    if not all(mesh.contains(rank) for mesh in meshes for rank in smallest.process_ids):
        listed = " and ".join(map(repr, meshes))
        raise ValueError(f"the tensors are on different meshes, {listed}; reshard one of them")
    return smallest


class _Cut(NamedTuple):
    """What one axis of the mesh cuts."""

    label: Hashable
    blocks: int

    def of(self, labels: Labels, otherwise: Placement) -> Placement:
        if self.label not in labels:
            return otherwise
        return Shard(labels.index(self.label), split_factor=self.blocks)


def _chosen(rule: Rule, now: Sequence[Sequence[Placement]], mesh: ProcessMesh) -> list[_Cut | None]:
    """Return what each axis of the mesh cuts. The inputs' own cuts are kept where they can be."""
    chosen: list[_Cut | None] = []
    for dim, count in enumerate(mesh.shape):
        found = None
        for index in rule.order or range(len(now)):
            placement = now[index][dim]
            if (
                not isinstance(placement, Shard)
                or (label := rule.inputs[index][placement.dim]) is None
            ):
                continue
            earlier = [
                n for n, cut in zip(mesh.shape, chosen, strict=False) if cut and cut.label == label
            ]
            if not rule.divides.get(label, 0) % math.prod([count, *earlier]):
                found = _Cut(label, 1 if label in rule.divides else placement.split_factor)
                break
        chosen.append(found)
    return chosen


def _laid_out(
    rule: Rule, now: Sequence[Sequence[Placement]], mesh: ProcessMesh
) -> tuple[list[Layout], list[Layout], list[Layout]]:
    inputs, gradients, outputs = [], [], []  # by the axis of the mesh
    for dim, cut in enumerate(_chosen(rule, now, mesh)):
        if cut is None:
            passes = rule.linear and all(placements[dim] == SUMMED for placements in now)
            state: Placement = SUMMED if passes else WHOLE
            inputs.append([state] * len(now))
            gradients.append([cast(Placement, WHOLE)] * len(now))
            outputs.append([state] * len(rule.outputs))
            continue
        folded = cut.label in rule.folded
        once = [(labels, folded and i in rule.addends) for i, labels in enumerate(rule.inputs)]
        inputs.append([cut.of(labels, SUMMED if add else WHOLE) for labels, add in once])
        # Each rank uses all of an input that is not cut, so each finds a part of its gradient.
        gradients.append([cut.of(labels, WHOLE if add else SUMMED) for labels, add in once])
        rest = Partial(rule.fold) if folded else WHOLE
        outputs.append([cut.of(labels, rest) for labels in rule.outputs])

    def layouts(table: list[list[Placement]]) -> list[Layout]:
        return [Layout(mesh, placements) for placements in zip(*table, strict=True)]

    return layouts(inputs), layouts(gradients), layouts(outputs)


@functools.lru_cache(maxsize=1 << 12)
def plan_for(
    op: Op,
    types: tuple[ArrayType, ...],
    layouts: tuple[Layout | None, ...],
    options: tuple[tuple[str, object], ...],
    needs: tuple[bool, ...],
    _names: tuple[str, ...],  # meshes are equal whatever their axes are called
) -> Plan | None:
    """Return the plan of a call, or None for a composite that has to run as its body does."""
    attrs, mesh = dict(options), _common_mesh(types, layouts)
    now = [x.placements if x and x.mesh == mesh else (WHOLE,) * mesh.ndim for x in layouts]
    summary = op.summary(types, attrs, needs) if isinstance(op, Composite) else None
    written: Sequence[int] = ()
    flows: Sequence[bool]
    if summary is not None:
        specs, written, flows, differentiable = summary[:4]
    elif isinstance(op, Primitive):
        specs = op.specs(types, attrs)
        flows = [op.vjp is not None or any(op.grads[i : i + 1]) for i in range(len(types))]
        differentiable = [spec.dtype.inexact for spec in specs]
    else:
        raise TypeError(f"{op.name} takes no sharded tensor; use local_map or unshard_dtensor")
    cut_axes = [{p.dim for p in placements if isinstance(p, Shard)} for placements in now]
    shapes = [spec.shape for spec in specs]
    site = Site(
        [t.shape for t in types], shapes, attrs, cut_axes, types[0].dtype.inexact, any(needs)
    )
    rule = None
    if not any(is_open(math.prod(shape)) for shape in shapes):
        rule = pointwise(site) if summary and summary.pointwise else rule_for(op, site)
    if summary and (rule is None or (written and (any(needs) or mesh.coordinates() is None))):
        return None
    rule = rule or whole(site)
    inputs, gradients, outputs = _laid_out(rule, now, mesh)
    first, made = inputs[0].piece(types[0].shape), outputs[0].piece(shapes[0]) if specs else None
    own = first[0] if first else None, made[1] if made else ()
    return Plan(rule, inputs, gradients, outputs, specs, written, flows, differentiable, *own)
