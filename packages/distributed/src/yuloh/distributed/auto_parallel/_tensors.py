"""Putting tensors on a mesh, moving them on it, and taking them off."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

import yuloh
from yuloh import Tensor
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import default_group, group_of
from yuloh.distributed._objects import gathered
from yuloh.distributed.auto_parallel._array import array_of, joined, layout_of, piece_of, resharded
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, checked_mesh
from yuloh.distributed.auto_parallel._moves import Layout
from yuloh.distributed.auto_parallel._placements import (
    Placement,
    Shape,
    box,
    checked_placements,
)
from yuloh.extend import DTypeLike, Place, eagerly, public, shape_of
from yuloh.nn import Parameter

_PARAMETER_FIELDS = ("optimize_attr", "regularizer", "do_model_average", "need_clip", "name")


def layout_for(mesh: ProcessMesh | None, placements: Sequence[Placement], ndim: int) -> Layout:
    """Return the checked layout for a tensor with `ndim` axes."""
    mesh = checked_mesh(mesh)
    default_group()  # joining takes every rank, also those that have no piece
    return Layout(mesh, checked_placements(placements, mesh.ndim, ndim))


def _own(x: Tensor, layout: Layout) -> Tensor:
    """Return `x` in `layout`, in memory of its own."""
    result = resharded(x, layout)
    return joined(yuloh.clone(piece_of(result, layout)), shape_of(x), layout)


def _spread(param: Tensor, layout: Layout) -> Tensor:
    """Return the values of a parameter in `layout`. A plain one has those of the first rank."""
    if isinstance(param, Parameter) and not param._is_initialized() and not param.is_dist():
        param.initialize()
    values, ranks = param.detach(), layout.mesh.process_ids
    if not param.is_dist() and layout.mesh.coordinates() is not None:
        values = functional.broadcast(values, group_of(ranks), ranks[0])
    return resharded(values, layout)


def place_on(param: Tensor, layout: Layout) -> None:
    """Give a parameter or a buffer another layout. It stays the same object."""
    if layout_of(param) != layout:
        with eagerly(), yuloh.no_grad():
            param.data = _spread(param, layout)


@public
def shard_tensor(
    data: object,
    mesh: ProcessMesh,
    placements: Sequence[Placement],
    dtype: DTypeLike | None = None,
    place: Place | str | None = None,
    stop_gradient: bool | None = None,
) -> Tensor:
    """Return `data`, of which every rank has all, as a new leaf of which each keeps its piece.

    A parameter gives a parameter, with the values that the mesh's first rank has.

    Examples:
        >>> dist = yuloh.distributed
        >>> x = dist.shard_tensor([[1.0, 2.0]], dist.ProcessMesh([0]), [dist.Shard(1)])
        >>> (x * x).placements, float(x.sum())
        ([Shard(dim=1)], 3.0)
    """
    if isinstance(data, Parameter):
        with eagerly(), yuloh.no_grad():
            values = _spread(data, layout_for(mesh, placements, data.ndim))
            result: Tensor = Parameter(yuloh.clone(values).to(device=place, dtype=dtype))
        for field in _PARAMETER_FIELDS:
            setattr(result, field, getattr(data, field))
    else:
        if isinstance(data, Tensor):
            source = data.detach().to(device=place, dtype=dtype)
        else:
            source = yuloh.to_tensor(cast("Tensor", data), dtype, place)  # it checks the kind
        result = _own(source, layout_for(mesh, placements, source.ndim))
    inherited = not isinstance(data, Tensor) or data.stop_gradient
    result.stop_gradient = inherited if stop_gradient is None else stop_gradient
    return result


def dtensor_from_fn(
    fn: Callable[..., Tensor],
    mesh: ProcessMesh,
    placements: Sequence[Placement],
    *args: object,
    **kwargs: object,
) -> Tensor:
    """Return `shard_tensor` of `fn(*args, **kwargs)`."""
    return shard_tensor(fn(*args, **kwargs), mesh, placements)


@public
def reshard(dist_tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> Tensor:
    """Return a tensor with other placements or on another mesh. Gradients flow back through it."""
    return _own(dist_tensor, layout_for(mesh, placements, dist_tensor.ndim))


@public
def unshard_dtensor(dist_tensor: Tensor) -> Tensor:
    """Return all of a tensor as a plain one, on every rank of the job. They all call this."""
    if (array := array_of(dist_tensor)) is None:
        raise ValueError("the tensor is not on a mesh")
    if not isinstance(dist_tensor, Parameter):
        return yuloh.clone(array.whole(dist_tensor))
    result = Parameter(yuloh.clone(array.whole(dist_tensor.detach())), dist_tensor.trainable)
    for field in _PARAMETER_FIELDS:
        setattr(result, field, getattr(dist_tensor, field))
    return result


def is_dist_tensor(tensor: object) -> bool:
    """Return whether `tensor` is a tensor on a mesh."""
    return isinstance(tensor, Tensor) and tensor.is_dist()


def _whole_shape(own: Shape, layout: Layout) -> Shape:
    mesh, placements = layout
    if not any(p.is_shard() for p in placements):
        return own
    shapes = gathered(own, default_group(), "dtensor_from_local")
    cells = {cast(Shape, mesh.coordinates(rank)): shapes[rank] for rank in mesh.process_ids}
    whole = tuple(
        sum(
            shape[axis]
            for cell, shape in cells.items()
            if not any(i for i, p in zip(cell, placements, strict=True) if not p.is_shard(axis))
        )
        for axis in range(len(own))
    )
    expected = [box(whole, placements, mesh.shape, cell)[1] for cell in cells]
    if expected != list(cells.values()):
        raise ValueError(
            f"the ranks' pieces have the shapes {[list(s) for s in cells.values()]}, but "
            f"{list(placements)} cuts {list(whole)} into {[list(s) for s in expected]}"
        )
    return whole


@public
def dtensor_from_local(
    local_tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]
) -> Tensor:
    """Return the tensor of which each rank has given its piece. The two share memory."""
    if local_tensor.is_dist():
        raise ValueError("local_tensor is on a mesh already")
    layout = layout_for(mesh, placements, local_tensor.ndim)
    shape = _whole_shape(shape_of(local_tensor), layout)
    if layout.mesh.coordinates() is None:
        local_tensor = yuloh.clone(yuloh.flatten(local_tensor)[:0])
    return joined(local_tensor, shape, layout)


@public
def dtensor_to_local(
    dist_tensor: Tensor, mesh: ProcessMesh | None, placements: Sequence[Placement] | None
) -> Tensor:
    """Return this rank's piece. `placements` say how the ranks' gradients of it make up one."""
    if (layout := layout_of(dist_tensor)) is None:
        raise ValueError("the tensor is not on a mesh")
    arrives = layout.of_gradient()
    if placements is not None:
        arrives = layout_for(mesh or layout.mesh, placements, dist_tensor.ndim)
    if arrives.settled() != layout.settled():
        raise ValueError(
            f"the gradient must be cut like the tensor, {list(layout.placements)} on "
            f"{layout.mesh!r}, not {list(arrives.placements)} on {arrives.mesh!r}"
        )
    piece = piece_of(dist_tensor, layout, arrives)
    return piece.detach() if piece.stop_gradient else piece
