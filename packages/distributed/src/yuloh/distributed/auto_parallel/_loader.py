"""Batches that arrive on a mesh."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, TypeAlias, cast

from yuloh import Tensor, io
from yuloh.distributed._group import default_group
from yuloh.distributed._nests import each_tensor
from yuloh.distributed._objects import broadcasted
from yuloh.distributed.auto_parallel._array import resharded
from yuloh.distributed.auto_parallel._mesh import MeshDim, ProcessMesh, checked_mesh
from yuloh.distributed.auto_parallel._moves import Layout
from yuloh.distributed.auto_parallel._placements import WHOLE, Shard, stretch
from yuloh.distributed.auto_parallel._tensors import dtensor_from_local

ShardDims: TypeAlias = MeshDim | Sequence[MeshDim | None] | None


def by_samples(mesh: ProcessMesh, dim: MeshDim | None) -> Layout:
    """Return the layout in which mesh axis `dim`, if any, cuts the first axis."""
    axis = None if dim is None else mesh.axis(dim)
    return Layout(mesh, tuple([Shard(0) if d == axis else WHOLE for d in range(mesh.ndim)]))


class _Shares:
    """This rank's share of each batch of indices, in the order that rank 0 has drawn."""

    def __init__(self, batches: Iterable[Sequence[int]], count: int, index: int) -> None:
        self._batches = broadcasted([list(batch) for batch in batches], default_group(), 0)
        self._count, self._index = count, index
        self.empty: deque[bool] = deque()

    def __iter__(self) -> Iterator[list[int]]:
        for batch in self._batches:
            start, length = stretch(len(batch), self._count, self._index)
            self.empty.append(not length)
            yield batch[start : start + length] or batch[:1]  # one sample tells the shapes


class ShardDataloader:
    """The batches of a loader as tensors on meshes. `shard_dataloader` makes one."""

    def __init__(
        self,
        dataloader: Iterable[Any],  # a batch is shaped by the dataset
        meshes: ProcessMesh | Sequence[ProcessMesh],
        input_keys: Sequence[str] | None = None,
        shard_dims: ShardDims = None,
        is_dataset_splitted: bool = False,
        dense_tensor_idx: Sequence[Sequence[int] | None] | None = None,
    ) -> None:
        listed = [meshes] if isinstance(meshes, ProcessMesh) else list(meshes)
        dims = [shard_dims] if isinstance(shard_dims, int | str | None) else list(shard_dims)
        count = max(len(listed), len(dims))
        if not {len(listed), len(dims)} <= {1, count}:
            raise ValueError(f"there are {len(listed)} meshes and {len(dims)} shard_dims")
        pairs = zip(listed * (count // len(listed)), dims * (count // len(dims)), strict=True)
        self._layouts = [by_samples(checked_mesh(mesh), dim) for mesh, dim in pairs]
        self._loader, self._keys, self._dense = dataloader, input_keys, dense_tensor_idx or ()
        self._split = is_dataset_splitted
        self._running: Iterator[Any] | None = None
        default_group()

    def _share(self) -> tuple[int, int] | None:
        """Return the number of shares and this rank's, if every rank needs one share only."""
        shares: dict[int, tuple[int, int]] = {}
        counts = set()
        for mesh, placements in self._layouts:
            if Shard(0) not in placements or self._dense:
                return None
            dim = placements.index(Shard(0))
            counts.add(mesh.shape[dim])
            for rank in mesh.process_ids:
                share = mesh.shape[dim], mesh.get_rank_by_dim_and_process_id(dim, rank)
                if shares.setdefault(rank, share) != share or len(counts) > 1:
                    return None
        return shares.get(default_group().rank, (counts.pop(), 0))

    def _placed(self, batch: object, put: Callable[[Tensor, Layout], Tensor]) -> object:
        def item(position: int, value: object) -> object:
            layout = self._layouts[position if len(self._layouts) > 1 else 0]
            dense = (self._dense[position] if position < len(self._dense) else None) or ()
            parts = value if isinstance(value, list | tuple) else [value]
            placed = [
                part if i in dense else each_tensor(lambda x: put(x, layout), part)
                for i, part in enumerate(parts)
            ]
            return placed if parts is value else placed[0]

        if isinstance(batch, dict):
            fields = {key: batch[key] for key in self._keys or batch}
        else:
            fields = dict(enumerate(batch if isinstance(batch, list | tuple) else [batch]))
        if len(self._layouts) not in (1, len(fields)):
            counts = f"{len(fields)} fields, but there are {len(self._layouts)} meshes"
            raise ValueError(f"shard_dataloader: a batch has {counts}")
        values = [item(position, value) for position, value in enumerate(fields.values())]
        if isinstance(batch, dict):
            return batch | dict(zip(fields, values, strict=True))
        return values if isinstance(batch, list | tuple) else values[0]

    def __iter__(self) -> Iterator[Any]:
        loader, shares = self._loader, None
        if (
            not self._split
            and isinstance(loader, io.DataLoader)
            and loader.batch_sampler is not None
        ):
            shares = _Shares(loader.batch_sampler, *(self._share() or (1, 0)))
            loader = copy.copy(loader)
            loader.batch_sampler = shares
        own = self._split or (shares is not None and self._share() is not None)
        for batch in loader:
            rows = 0 if shares is not None and shares.empty.popleft() else None

            def put(x: Tensor, layout: Layout, rows: int | None = rows) -> Tensor:
                if not x.ndim:
                    return resharded(x, Layout.whole(layout.mesh))
                return dtensor_from_local(x[:rows], *layout) if own else resharded(x, layout)

            yield self._placed(batch, put)

    def __next__(self) -> Any:
        self._running = self._running or iter(self)
        try:
            return next(self._running)
        except StopIteration:
            self._running = None
            raise

    def __call__(self) -> Iterator[Any]:
        """Return the batches of one epoch."""
        return iter(self)

    def __len__(self) -> int:
        return len(cast(Sized, self._loader))


def shard_dataloader(
    dataloader: Iterable[Any],
    meshes: ProcessMesh | Sequence[ProcessMesh],
    input_keys: Sequence[str] | None = None,
    shard_dims: ShardDims = None,
    is_dataset_splitted: bool = False,
    dense_tensor_idx: Sequence[Sequence[int] | None] | None = None,
) -> ShardDataloader:
    """Return a loader whose batches are on `meshes`, cut into samples along mesh axis `shard_dims`.

    Give one mesh and axis for all fields, or one for each; `input_keys` orders the fields of a
    dict. The loader's batch size is that of the whole mesh, and each rank reads only its share,
    unless `is_dataset_splitted` says that each has a loader of its own. `dense_tensor_idx` lists,
    for each field, the items that stay plain.
    """
    return ShardDataloader(
        dataloader, meshes, input_keys, shard_dims, is_dataset_splitted, dense_tensor_idx
    )
