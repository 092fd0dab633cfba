"""The array of a tensor that is spread over a mesh.

An operation takes each input's piece in the layout that its plan asks for, runs on the pieces as
on any dense tensors, and puts the results together. The tape records just that, so the backward
pass mirrors the forward one, fused kernels included, and has gradients in its turn.
"""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final, cast

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, world_mesh
from yuloh.distributed.auto_parallel._moves import Layout, absent, moved
from yuloh.distributed.auto_parallel._placements import (
    AVERAGED,
    SUMMED,
    Placement,
    Shape,
)
from yuloh.distributed.auto_parallel._planning import Plan, plan_for
from yuloh.distributed.auto_parallel._rules import Pieces
from yuloh.extend import shape_of


@dataclass(frozen=True, slots=True)
class _Form:
    layout: Layout

    def __call__(self, shape: Shape, parts: tuple[Tensor, ...]) -> MeshArray:
        return MeshArray(self.layout, shape, parts[0])


class MeshArray:
    """This rank's piece of a tensor, and where the others are."""

    def __init__(self, layout: Layout, shape: Shape, piece: Tensor) -> None:
        self.layout: Final[Layout] = layout
        self.shape: Final[Shape] = shape
        self.parts: Final[tuple[Tensor, ...]] = (piece,)
        self.form: Final[extend.Form] = _Form(layout)
        self.grad_layout: Layout | None = None  # for a leaf's gradient, if not the leaf's own
        self.waits: bool = False  # whether a leaf's gradient stays in parts until it is used

    @property
    def process_mesh(self) -> ProcessMesh:
        """The mesh."""
        return self.layout.mesh

    @property
    def placements(self) -> list[Placement]:
        """The placement along each axis of the mesh."""
        return list(map(copy.copy, self.layout.placements))

    @property
    def num_shard(self) -> int:
        """The number of different pieces."""
        pairs = zip(self.layout.placements, self.layout.mesh.shape, strict=True)
        return math.prod(count for placement, count in pairs if placement.is_shard())

    @property
    def is_here(self) -> bool:
        """Whether this rank is in the mesh."""
        return self.layout.mesh.coordinates() is not None

    def to_host(self) -> extend.HostArray:
        """Return all the values. Unless it is replicated, every rank of the mesh has to ask."""
        if not self.is_here:
            raise ValueError(
                f"the tensor is on the ranks {self.layout.mesh.process_ids}, and this is not one "
                "of them. unshard_dtensor gives it to every rank."
            )
        whole = moved(self.parts[0], self.shape, self.layout, Layout.whole(self.layout.mesh))
        return extend.to_host(whole)

    def whole(self, x: Tensor) -> Tensor:
        """Return `x`, which holds this array, as a dense tensor on every rank of the job."""
        mesh, world = self.layout.mesh, world_mesh()
        return piece_of(x, Layout.whole(mesh if mesh.size == world.size else world))

    def assign(self, new: Tensor) -> None:
        """Take the values of `new`, and keep the layout."""
        if (piece := _piece(new, self.layout)) is not self.parts[0]:
            extend.write(self.parts[0], piece)

    def whole_gradient(self, grad: Tensor) -> Tensor:
        """Return the gradient of the tensor, given that of this rank's piece."""
        return _gradient(grad, self.shape, self.layout, self.layout.of_gradient())

    def part_gradient(self, grad: Tensor) -> Tensor:
        """Return the gradient of this rank's piece, given that of the tensor."""
        copies = _copies(self.layout)
        seen = tuple([SUMMED if p.is_partial() else p for p in self.layout.placements])
        piece = piece_of(grad, self.layout.settled(), Layout(self.layout.mesh, seen))
        return piece if copies == 1 else piece / copies

    def dispatch(
        self, op: extend.Op, args: tuple[Tensor, ...], attrs: Mapping[str, object]
    ) -> tuple[Tensor, ...]:
        """Run `op` piece by piece."""
        recording = yuloh.is_grad_enabled()
        needs = tuple([recording and not x.stop_gradient for x in args])
        types, layouts = extend.types_of(args), tuple(map(layout_of, args))
        names = tuple(self.layout.mesh.dim_names)
        plan = plan_for(op, types, layouts, tuple(attrs.items()), needs, names)
        if plan is None:
            return cast(extend.Composite, op).inlined(args, attrs)
        pieces = tuple(map(piece_of, args, plan.inputs, plan.gradients))
        if plan.offset is None:
            results = _elsewhere(op, plan, pieces)
        else:
            results = plan.rule.run(Pieces(op, pieces, attrs, plan.offset, plan.shape))
        for index in plan.written:
            x, layout = args[index], plan.inputs[index]
            if pieces[index] is not x:
                same = layout == layouts[index]
                extend.write(x, x if same else joined(pieces[index], shape_of(x), layout))
        return tuple(map(_result, results, plan.specs, plan.outputs))


def _copies(layout: Layout) -> int:
    """Return how many ranks' values the tensor is the mean of."""
    copies = 1
    for placement, count in zip(layout.placements, layout.mesh.shape, strict=True):
        if placement == AVERAGED:
            copies *= count
        elif placement.is_partial() and placement != SUMMED:
            raise ValueError(f"no gradient passes through {placement}, only through sums and means")
    return copies


def _elsewhere(op: extend.Op, plan: Plan, pieces: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Stand in for a call on another mesh, so that gradients come back the way the values went."""
    results = []
    for spec, differentiable in zip(plan.specs, plan.differentiable, strict=True):
        if extend.is_open(math.prod(spec.shape)):
            raise ValueError(
                f"the shape of the result of {op.name} depends on values, which only the ranks "
                f"{plan.inputs[0].mesh.process_ids} have; unshard_dtensor its inputs"
            )
        sources = [x for x, flows in zip(pieces, plan.flows, strict=True) if flows]
        tracked = [x for x in sources if differentiable and not x.stop_gradient]
        start = yuloh.zeros([0], spec.dtype, device=pieces[0].place)
        terms = [yuloh.cast(x, spec.dtype) for x in tracked]
        results.append(functools.reduce(operator.add, terms, start))
    return tuple(results)


def _result(piece: Tensor, spec: extend.Spec, layout: Layout) -> Tensor:
    size = math.prod(spec.shape)
    result = joined(piece, shape_of(piece) if extend.is_open(size) else spec.shape, layout)
    # A loss is completed at once, so that one rank can print it without the others.
    if any(p.is_partial() and (size == 1 or p != SUMMED) for p in layout.placements):
        return resharded(result, layout.settled())
    return result


def array_of(x: Tensor) -> MeshArray | None:
    """Return the array of `x` if that is on a mesh."""
    array = extend.compound_of(x)
    return array if isinstance(array, MeshArray) else None


def layout_of(x: Tensor) -> Layout | None:
    """Return the layout of `x`, or None for a plain tensor, which every rank has."""
    array = array_of(x)
    return None if array is None else array.layout


def joined(piece: Tensor, shape: Shape, layout: Layout) -> Tensor:
    """Return the tensor of which this rank has `piece`."""
    return extend.assemble(_Form(layout), shape, [piece])


def _gradient(piece: Tensor, shape: Shape, taken: Layout, arrives: Layout) -> Tensor:
    """Return the gradient of a tensor, given that of its piece in the layout `taken`."""
    if piece.stop_gradient or not yuloh.is_grad_enabled():
        return joined(piece, shape, arrives)
    # The terms of a sum have equal gradients, but each rank's has its own part in higher orders.
    pairs = zip(taken.placements, arrives.placements, strict=True)
    means = tuple([AVERAGED if p.is_partial() and q.is_replicated() else q for p, q in pairs])
    return joined(piece, shape, Layout(arrives.mesh, means))


def _piece(x: Tensor, layout: Layout) -> Tensor:
    if (array := array_of(x)) is not None:
        return moved(array.parts[0], array.shape, array.layout, layout)
    if layout.mesh.coordinates() is None:
        return absent(x)
    return moved(x, shape_of(x), Layout.whole(layout.mesh), layout)


class _Taking(extend.Op):
    """The step from a tensor to this rank's piece of it in some layout."""

    def apply(self, args: tuple[Tensor, ...], attrs: Mapping[str, object]) -> tuple[Tensor, ...]:
        piece = _piece(args[0], cast(Layout, attrs["layout"])).detach()
        extend.record(self, args, attrs, (piece,))
        return (piece,)

    def pull_back(
        self,
        call: extend.Call,
        grads: Sequence[Tensor | None],
        needs: Sequence[bool],  # noqa: ARG002
    ) -> Sequence[Tensor | None]:
        arrives, home = cast("tuple[Layout, Layout | None]", call.attrs["gradient"])
        taken = cast(Layout, call.attrs["layout"])
        grad = _gradient(cast(Tensor, grads[0]), call.types[0].shape, taken, arrives)
        if home is None:
            return [cast(MeshArray, array_of(grad)).whole(grad)]
        return [grad if home == layout_of(grad) else resharded(grad, home)]


_TAKING: Final = _Taking("reshard")


def piece_of(x: Tensor, layout: Layout, grad_layout: Layout | None = None) -> Tensor:
    """Return this rank's piece of `x` in `layout`, to which a gradient in `grad_layout` comes."""
    if x.stop_gradient or not yuloh.is_grad_enabled():
        return _piece(x, layout) if x.stop_gradient else _piece(x, layout).detach()
    arrives, home = grad_layout or layout.of_gradient(), None
    if (array := array_of(x)) is not None:
        # Parts of sums travel on as they are, so that several uses of `x` share one reduction.
        waits = (array.waits or not x.is_leaf) and arrives.mesh == array.layout.mesh
        home = arrives if waits else array.grad_layout or array.layout.settled()
    return _TAKING.apply((x,), {"layout": layout, "gradient": (arrives, home)})[0]


def resharded(x: Tensor, layout: Layout) -> Tensor:
    """Return `x` in `layout`. The two may share memory."""
    return joined(piece_of(x, layout), shape_of(x), layout)
