"""Ranks arranged in a grid with named axes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Final, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yuloh.distributed._group import (
    Group,
    default_group,
    get_rank,
    get_world_size,
    group_of,
    is_initialized,
)

MeshDim: TypeAlias = int | str
_Index: TypeAlias = "int | slice | tuple[int | slice, ...] | str"
_ids: Final[dict[object, int]] = {}
_entered: Final[list[ProcessMesh]] = []
_global: ProcessMesh | None = None


def _own_rank() -> int:
    return default_group().rank if is_initialized() else get_rank()  # which reads the environment


class ProcessMesh:
    """Ranks in a grid, given as nested lists or as a `shape` and `process_ids`.

    Inside `with mesh:` it is the mesh of calls that are given none.

    Examples:
        >>> mesh = yuloh.distributed.ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
        >>> mesh.shape, mesh[:, 1].process_ids
        ([2, 2], [1, 3])
    """

    def __init__(
        self,
        mesh: ArrayLike | None = None,
        dim_names: Sequence[str] | None = None,
        shape: Sequence[int] | None = None,
        process_ids: Sequence[int] | None = None,
    ) -> None:
        if (mesh is None) != (shape is not None) or (shape is None) != (process_ids is None):
            raise ValueError("ProcessMesh: give either mesh, or both shape and process_ids")
        grid = np.array(mesh) if shape is None else np.array(process_ids).reshape(shape)
        if not grid.ndim or (grid.size and (grid.dtype.kind not in "iu" or grid.min() < 0)):
            raise ValueError(f"ProcessMesh: expected lists of ranks, not {grid.tolist()}")
        self._grid = grid.astype(np.int64)
        self._ranks: tuple[int, ...] = tuple(grid.ravel().tolist())
        if len(set(self._ranks)) < grid.size:
            raise ValueError(f"ProcessMesh: a rank appears twice in {grid.tolist()}")
        names = [f"d{i}" for i in range(grid.ndim)] if dim_names is None else list(dim_names)
        if not len(set(names)) == len(names) == grid.ndim:
            raise ValueError(f"ProcessMesh: {grid.ndim} axes need as many names, not {names}")
        self._names = tuple(names)
        self._key = grid.shape, self._ranks
        self._hash = hash(self._key)
        cells = itertools.product(*map(range, grid.shape))
        self._coordinates = dict(zip(self._ranks, cells, strict=True))
        _ids.setdefault(self._key, len(_ids) + 1)

    @property
    def mesh(self) -> NDArray[np.int64]:
        """The ranks as an array."""
        return self._grid.copy()

    @property
    def shape(self) -> list[int]:
        """The length of each axis."""
        return list(self._grid.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._grid.ndim

    @property
    def size(self) -> int:
        """The number of ranks."""
        return len(self._ranks)

    @property
    def process_ids(self) -> list[int]:
        """The ranks in row-major order."""
        return list(self._ranks)

    @property
    def dim_names(self) -> list[str]:
        """The name of each axis."""
        return list(self._names)

    @property
    def unique_id(self) -> int:
        """A number that equal meshes share within this process."""
        return _ids.setdefault(self._key, len(_ids) + 1)

    def empty(self) -> bool:
        """Return whether there is no rank."""
        return not self._ranks

    def contains(self, process_id: int) -> bool:
        """Return whether a rank is in the mesh."""
        return process_id in self._coordinates

    def axis(self, dim: MeshDim) -> int:
        """Return the position of an axis that is given by name or by number."""
        if isinstance(dim, str) and dim in self._names:
            return self._names.index(dim)
        if not isinstance(dim, str) and -self.ndim <= operator.index(dim) < self.ndim:
            return dim % self.ndim
        raise ValueError(f"a mesh with the axes {self.dim_names} has no axis {dim!r}")

    def coordinates(self, process_id: int | None = None) -> tuple[int, ...] | None:
        """Return where a rank, by default this one, is in the grid, or None if it is not."""
        return self._coordinates.get(_own_rank() if process_id is None else process_id)

    def get_dim_size(self, dim: MeshDim | None) -> int:
        """Return the length of an axis, or 1 for None."""
        return 1 if dim is None else int(self._grid.shape[self.axis(dim)])

    def dim_size(self, dim: MeshDim) -> int:
        """Return the length of an axis."""
        return self.get_dim_size(dim)

    def get_rank_by_dim_and_process_id(self, dim: MeshDim | None, process_id: int) -> int:
        """Return the position of a rank along an axis, or -1 if it is not in the mesh."""
        cell = self.coordinates(process_id)
        return -1 if cell is None else 0 if dim is None else cell[self.axis(dim)]

    def get_mesh_with_dim(self, dim_name: str, index: int | slice | None = None) -> ProcessMesh:
        """Return the mesh with this axis moved to the front, and then indexed by `index`."""
        axis = self.axis(dim_name)
        order = [axis, *(a for a in range(self.ndim) if a != axis)]
        turned = ProcessMesh(self._grid.transpose(order), [self._names[a] for a in order])
        return turned if index is None else turned[index]

    def line(self, dim: MeshDim) -> tuple[int, ...]:
        """Return the ranks that differ from this one only along an axis, in its order."""
        axis, cell = self.axis(dim), self.coordinates()
        if cell is None:
            raise ValueError(f"rank {get_rank()} is not in the mesh with {self}")
        index: tuple[int | slice, ...] = (*cell[:axis], slice(None), *cell[axis + 1 :])
        return tuple(self._grid[index].tolist())

    def get_submesh_with_dim(self, dim_name: str) -> ProcessMesh:
        """Return the line through this rank along an axis, as a mesh."""
        return ProcessMesh(self.line(dim_name), [dim_name])

    def get_group(self, dim_name: str | None = None) -> Group:
        """Return the group of the line through this rank along an axis. Its ranks all call this."""
        if dim_name is None and self.ndim > 1:
            raise ValueError(f"get_group: name one of the axes {self.dim_names}")
        return group_of(self.line(0 if dim_name is None else dim_name))

    def __getitem__(self, index: _Index, /) -> ProcessMesh:
        if isinstance(index, str):
            return self.get_submesh_with_dim(index)
        items = index if isinstance(index, tuple) else (index,)
        grid = self._grid[items]
        kept = itertools.zip_longest(self._names, items, fillvalue=slice(None))
        names = [str(name) for name, item in kept if isinstance(item, slice)]
        return ProcessMesh(grid, names) if names else ProcessMesh([int(grid)])

    def __enter__(self) -> Self:
        _entered.append(self)
        return self

    def __exit__(self, exc_type: object, exc_value: object, traceback: object, /) -> None:
        _entered.pop()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, ProcessMesh) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return f"shape {self.shape}, process_ids {self.process_ids}, dim_names {self.dim_names}"

    def __repr__(self) -> str:
        return f"ProcessMesh({self._grid.tolist()}, {self.dim_names})"


def set_mesh(mesh: ProcessMesh | None) -> None:
    """Name the mesh of calls that are given none."""
    global _global
    _global = None if mesh is None else checked_mesh(mesh)


def get_mesh() -> ProcessMesh | None:
    """Return the mesh that `set_mesh` was given."""
    return _global


def create_mesh(mesh_dims: Sequence[tuple[str, int]]) -> ProcessMesh:
    """Arrange the first ranks along axes given as (name, length), and make that the mesh."""
    shape = [length for _, length in mesh_dims]
    mesh = ProcessMesh(np.arange(np.prod(shape)).reshape(shape), [name for name, _ in mesh_dims])
    set_mesh(mesh)
    return mesh


def get_current_process_mesh() -> ProcessMesh | None:
    """Return the mesh of the innermost `with` block."""
    return _entered[-1] if _entered else None


def checked_mesh(mesh: ProcessMesh | None) -> ProcessMesh:
    """Return `mesh`, or else the one in force, if this job has all of its ranks."""
    mesh = mesh or get_current_process_mesh() or _global
    if mesh is None:
        raise ValueError("there is no mesh: pass one, or call set_mesh first")
    if not isinstance(mesh, ProcessMesh):
        raise TypeError(f"the mesh must be a ProcessMesh, not {type(mesh).__name__}")
    if mesh.empty() or max(mesh.process_ids) >= get_world_size():
        raise ValueError(
            f"the mesh has the ranks {mesh.process_ids}, but the job has {get_world_size()}. Start "
            "more with python -m yuloh.distributed.launch"
        )
    return mesh


def world_mesh() -> ProcessMesh:
    """Return all ranks in a line."""
    return ProcessMesh(range(get_world_size()))
