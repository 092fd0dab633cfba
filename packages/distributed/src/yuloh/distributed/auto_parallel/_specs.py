"""Layouts that are written by the tensor's axes: for each, the mesh axis that cuts it, or None."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from yuloh import Tensor
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, checked_mesh
from yuloh.distributed.auto_parallel._placements import SUMMED, WHOLE, Placement, Shard
from yuloh.distributed.auto_parallel._tensors import layout_for, place_on, reshard
from yuloh.nn import Parameter

ShardSpec: TypeAlias = Sequence[str | None]


def to_placements(
    dim_map: Sequence[int], mesh: ProcessMesh, partial_idx: Sequence[int] = ()
) -> list[Placement]:
    """Return the placements for the mesh axis of each tensor axis, where -1 is none."""
    placements: list[Placement] = [SUMMED if d in partial_idx else WHOLE for d in range(mesh.ndim)]
    for axis, dim in enumerate(dim_map):
        if dim >= 0:
            if not placements[mesh.axis(dim)].is_replicated():
                raise ValueError(f"the mesh axis {mesh.dim_names[dim]!r} is used twice")
            placements[dim] = Shard(axis)
    return placements


def get_shard_spec(
    mesh: ProcessMesh, placements: Sequence[Placement], tensor_dims: int
) -> list[str | None]:
    """Return the name of the mesh axis that cuts each axis of a tensor."""
    spec: list[str | None] = [None] * tensor_dims
    for name, placement in zip(mesh.dim_names, placements, strict=False):
        if isinstance(placement, Shard):
            if spec[placement.dim] is not None:
                raise ValueError(f"two mesh axes cut axis {placement.dim}, which a spec cannot say")
            spec[placement.dim] = name
    return spec


def _dim_map(mesh: ProcessMesh, spec: ShardSpec) -> list[int]:
    if isinstance(spec, str) or not all(isinstance(name, str | None) for name in spec):
        raise ValueError(f"a sharding spec is a list of names of mesh axes and None, not {spec!r}")
    return [-1 if name is None else mesh.axis(name) for name in spec]


def shard_by_spec(
    x: Tensor, process_mesh: ProcessMesh | None = None, shard_spec: ShardSpec | None = None
) -> Tensor:
    """Return `x` cut as `shard_spec` says. A parameter itself is changed."""
    mesh = checked_mesh(process_mesh)
    if shard_spec is not None and len(shard_spec) != x.ndim:
        raise ValueError(f"the spec {list(shard_spec)} does not fit a tensor with {x.ndim} axes")
    placements = to_placements(_dim_map(mesh, shard_spec or ()), mesh)
    if not isinstance(x, Parameter):
        return reshard(x, mesh, placements)
    place_on(x, layout_for(mesh, placements, x.ndim))
    return x


def shard_op(
    op: Callable[..., object],
    process_mesh: ProcessMesh | None = None,
    in_shard_specs: Sequence[ShardSpec | None] | None = None,
    out_shard_specs: Sequence[ShardSpec | None] | None = None,
    **kwargs: object,
) -> Callable[..., Any]:  # it returns what `op` does
    """Return `op` with its arguments and results cut by these specs, and `kwargs` bound."""
    mesh = checked_mesh(process_mesh)

    def cut(values: Sequence[object], specs: Sequence[ShardSpec | None] | None) -> list[object]:
        if specs is not None and len(specs) != len(values):
            raise ValueError(f"shard_op: there are {len(specs)} specs for {len(values)} values")
        return [
            shard_by_spec(x, mesh, spec) if isinstance(x, Tensor) and spec is not None else x
            for x, spec in zip(values, specs or [None] * len(values), strict=True)
        ]

    @functools.wraps(op)
    def sharded(*args: object, **more: object) -> object:
        result = op(*cut(args, in_shard_specs), **kwargs, **more)
        if isinstance(result, list | tuple):
            return type(result)(cut(result, out_shard_specs))
        return cut([result], out_shard_specs)[0]

    return sharded


class DistAttr:
    """A mesh and a sharding spec, as a record. `placements` gives what `shard_tensor` takes.

    Examples:
        >>> mesh = yuloh.distributed.ProcessMesh([[0, 1], [2, 3]], ["x", "y"])
        >>> attr = yuloh.distributed.DistAttr(mesh, ["y", None])
        >>> attr.dims_mapping, attr.placements
        ([1, -1], [Replicate(), Shard(dim=0)])
    """

    def __init__(self, mesh: ProcessMesh, sharding_specs: ShardSpec) -> None:
        if not isinstance(mesh, ProcessMesh):
            raise ValueError(f"DistAttr: mesh must be a ProcessMesh, not {type(mesh).__name__}")
        self._fields: dict[str, Any] = {  # as JSON has them
            "mesh": mesh.mesh.tolist(),
            "names": mesh.dim_names,
            "dims": _dim_map(mesh, sharding_specs),
            "annotated": {"dims_mapping": True, "process_mesh": True},
        }

    @property
    def process_mesh(self) -> ProcessMesh:
        """The mesh."""
        return ProcessMesh(self._fields["mesh"], self._fields["names"])

    @property
    def dims_mapping(self) -> list[int]:
        """The number of the mesh axis that cuts each axis, or -1."""
        return list(self._fields["dims"])

    @dims_mapping.setter
    def dims_mapping(self, dims: Sequence[int]) -> None:
        self._fields["dims"] = list(dims)

    @property
    def multi_dims_mapping(self) -> list[list[int]]:
        """The mesh axes that cut each axis."""
        return [[] if dim < 0 else [dim] for dim in self.dims_mapping]

    @property
    def sharding_specs(self) -> list[str | None]:
        """The name of the mesh axis that cuts each axis, or None."""
        return [None if dim < 0 else self._fields["names"][dim] for dim in self.dims_mapping]

    @property
    def placements(self) -> list[Placement]:
        """The same layout by the axes of the mesh."""
        return to_placements(self.dims_mapping, self.process_mesh)

    @property
    def annotated(self) -> dict[str, bool]:
        """The fields that are marked as given by the user."""
        return dict(self._fields["annotated"])

    def is_annotated(self, name: str) -> bool:
        """Return whether a field is marked as given by the user."""
        return name in self.annotated

    def mark_annotated(self, name: str) -> None:
        """Mark a field as given by the user."""
        self._fields["annotated"][name] = True

    def clear_annotated(self) -> None:
        """Remove all marks."""
        self._fields["annotated"].clear()

    def reset(self) -> None:
        """Leave every axis whole, and remove all marks."""
        self.dims_mapping = [-1] * len(self.dims_mapping)
        self.clear_annotated()

    def verify(self, tensor: Tensor | None = None) -> bool:
        """Return whether each mesh axis exists and is used once at most, and `tensor` fits."""
        dims = self.dims_mapping
        used = [dim for dim in dims if dim != -1]
        valid = len(set(used) & set(range(self.process_mesh.ndim))) == len(used)
        return valid and (tensor is None or tensor.ndim == len(dims))

    def serialize_to_string(self) -> bytes:
        """Return the record as JSON."""
        return json.dumps(self._fields).encode()

    def parse_from_string(self, data: bytes | str) -> None:
        """Become the record that `serialize_to_string` gave."""
        fields = json.loads(data)
        if not isinstance(fields, dict) or fields.keys() != self._fields.keys():
            raise ValueError("parse_from_string: this is not what serialize_to_string gives")
        self._fields = fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DistAttr) and self._fields == other._fields

    def __repr__(self) -> str:
        return f"DistAttr({self.process_mesh!r}, {self.sharding_specs})"
