"""The communication that turns one rank's piece of a tensor into its piece in another layout.

Nothing here is recorded. Every rank builds the same steps, so that a compiled graph drops the same
unused collectives on all of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

import yuloh
from yuloh import Tensor
from yuloh.distributed._group import get_rank
from yuloh.distributed.auto_parallel import _wire
from yuloh.distributed.auto_parallel._mesh import ProcessMesh
from yuloh.distributed.auto_parallel._placements import (
    AVERAGED,
    SUMMED,
    WHOLE,
    Partial,
    Placement,
    Placements,
    ReduceType,
    Shape,
    Shard,
    box,
    stretch,
)
from yuloh.extend import shape_of

_NEUTRAL: Final = {ReduceType.kRedSum: 0, ReduceType.kRedProd: 1}


class Layout(NamedTuple):
    """A mesh, and a placement for each of its axes."""

    mesh: ProcessMesh
    placements: Placements

    @classmethod
    def whole(cls, mesh: ProcessMesh) -> Layout:
        """Return the layout in which each rank of `mesh` has everything."""
        return cls(mesh, (WHOLE,) * mesh.ndim)

    def settled(self) -> Layout:
        """Return this layout with its reductions done."""
        return Layout(self.mesh, tuple([WHOLE if p.is_partial() else p for p in self.placements]))

    def boxed(self) -> Layout:
        """Return the nearest layout in which each piece is one box of the values."""
        plain = [Shard(p.dim) if isinstance(p, Shard) else p for p in self.settled().placements]
        return Layout(self.mesh, tuple(plain))

    def of_gradient(self) -> Layout:
        """Return how the gradients of the pieces lie. Each term of a mean has a share."""
        pairs = zip(self.placements, self.settled().placements, strict=True)
        return Layout(self.mesh, tuple([SUMMED if p == AVERAGED else q for p, q in pairs]))

    def piece(self, shape: Shape) -> tuple[Shape, Shape] | None:
        """Return the offset and the shape of this rank's piece, or None if it is off the mesh."""
        cell = self.mesh.coordinates()
        return None if cell is None else box(shape, self.placements, self.mesh.shape, cell)


def absent(like: Tensor) -> Tensor:
    """Return what a rank holds of a tensor on a mesh that it is not in."""
    return yuloh.zeros([0], like.dtype, device=like.place)


def _padded(x: Tensor, axis: int, length: int) -> Tensor:
    shape = list(shape_of(x))
    shape[axis] = length - shape[axis]
    if not shape[axis]:
        return x
    return yuloh.concat([x, yuloh.zeros(shape, x.dtype, device=x.place)], axis)


def _cut(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, start + length))]


def _regrouped(x: Tensor, axis: int, outer: int, inner: int) -> Tensor:
    """Read `axis` as `outer` blocks of `inner` stretches, and put those of one number together."""
    shape = shape_of(x)
    if outer * inner < 1 or shape[axis] % (outer * inner):
        raise ValueError(f"a split_factor needs {outer * inner} equal parts of {shape[axis]}")
    blocks = yuloh.reshape(x, [*shape[:axis], outer, inner, -1, *shape[axis + 1 :]])
    return yuloh.reshape(yuloh.moveaxis(blocks, axis, axis + 1), shape)


def _to_redo(have: Sequence[Placement], want: Sequence[Placement]) -> list[int]:
    """Return the mesh axes that change, and those that cut the pieces of one that changes."""
    redo: list[int] = []
    for dim, (old, new) in enumerate(zip(have, want, strict=True)):
        outer = [p for d in redo for p in (have[d], want[d])]
        if old != new or (isinstance(old, Shard) and any(p.is_shard(old.dim) for p in outer)):
            redo.append(dim)
    return redo


def _within(x: Tensor, shape: Shape, have: Layout, want: Layout) -> Tensor:
    mesh, now = have.mesh, list(have.placements)
    cell = mesh.coordinates()
    if cell is None:
        return x
    redo = [dim for dim in _to_redo(now, want.placements) if mesh.shape[dim] > 1]
    for dim in reversed(redo):
        if isinstance(old := now[dim], Shard):
            now[dim] = WHOLE
            length = box(shape, now, mesh.shape, cell)[1][old.dim]
            x = _padded(x, old.dim, stretch(length, mesh.shape[dim], 0)[1])
            x = _cut(_wire.gathered(x, mesh.line(dim), old.dim), old.dim, 0, length)
            if old.split_factor != 1:
                x = _regrouped(x, old.dim, mesh.shape[dim], old.split_factor)
    for dim in redo:
        old, new, count = now[dim], want.placements[dim], mesh.shape[dim]
        if isinstance(new, Shard):
            if new.split_factor != 1:
                x = _regrouped(x, new.dim, new.split_factor, count)
            length = shape_of(x)[new.dim]
            start, own = stretch(length, count, cell[dim])
            if isinstance(old, Partial):
                x = _padded(x, new.dim, stretch(length, count, 0)[1] * count)
                x = _wire.scattered(x, mesh.line(dim), old.reduce_type(), new.dim)
                x = _cut(x, new.dim, 0, own)
            else:
                x = yuloh.clone(_cut(x, new.dim, start, own))  # a view would keep all the memory
        elif isinstance(old, Partial):
            x = _wire.reduced(x, mesh.line(dim), old.reduce_type())
    for dim in redo:
        if isinstance(new := want.placements[dim], Partial) and new.reduce_type() in _NEUTRAL:
            first = yuloh.full([], cell[dim] == 0, "bool", device=x.place)
            x = yuloh.where(first, x, yuloh.full_like(x, _NEUTRAL[new.reduce_type()]))
    return x


def _across(x: Tensor, shape: Shape, have: Layout, want: Layout) -> Tensor:
    sources, targets, me = have.mesh.process_ids, want.mesh.process_ids, get_rank()
    if have.mesh.shape == want.mesh.shape:
        sent, arrived = Layout(have.mesh, want.placements), want
    else:
        sent, arrived = Layout.whole(have.mesh), Layout.whole(want.mesh)
        sources = [
            target if have.mesh.contains(target) else sources[index % len(sources)]
            for index, target in enumerate(targets)
        ]
    x, result = _within(x, shape, have, sent), absent(x)
    # All ranks go through the pairs in one order, so no two wait for each other.
    for source, target in zip(sources, targets, strict=True):
        if source == target == me:
            result = x
        elif source == me:
            _wire.send(x, target)
        elif target == me and (piece := arrived.piece(shape)):
            result = _wire.received(x, piece[1], source)
    return _within(result, shape, arrived, want)


def moved(x: Tensor, shape: Shape, have: Layout, want: Layout) -> Tensor:
    """Return this rank's piece in the layout `want`, which may be its piece `x` itself."""
    if have == want:
        return x
    with yuloh.no_grad():
        return (_within if have.mesh == want.mesh else _across)(x, shape, have, want)
