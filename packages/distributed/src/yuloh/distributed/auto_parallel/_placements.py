"""How a tensor lies along each axis of a mesh."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final, TypeAlias

Shape: TypeAlias = tuple[int, ...]


class ReduceType(enum.IntEnum):
    """How the ranks' parts of a `Partial` tensor combine."""

    kRedSum = 0
    kRedMax = 1
    kRedMin = 2
    kRedProd = 3
    kRedAvg = 4
    kRedAny = 5
    kRedAll = 6

    @property
    def label(self) -> str:
        """The short name, such as "SUM"."""
        return self.name.removeprefix("kRed").upper()


class Placement:
    """The base of `Shard`, `Replicate` and `Partial`."""

    def is_shard(self, dim: int | None = None) -> bool:
        """Return whether the tensor is cut along axis `dim`, or with None along any."""
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicated(self) -> bool:
        """Return whether each rank has the same values."""
        return isinstance(self, Replicate)

    def is_partial(self) -> bool:
        """Return whether the ranks' values have yet to be combined."""
        return isinstance(self, Partial)


@dataclass(unsafe_hash=True, repr=False)
class Shard(Placement):
    """Each rank has a stretch of axis `dim`. If that does not divide, the last are shorter.

    With a `split_factor` the axis is that many equal blocks, as a fused projection has them,
    and a rank has a stretch of each. Mesh axes that cut one axis do so in their own order, which
    `shard_order` must follow.
    """

    dim: int
    split_factor: int = field(default=1, kw_only=True)
    shard_order: int = field(default=0, kw_only=True, compare=False)

    def __repr__(self) -> str:
        blocks = "" if self.split_factor == 1 else f", split_factor={self.split_factor}"
        return f"Shard(dim={self.dim}{blocks})"

    def get_split_factor(self) -> int:
        """Return the number of blocks."""
        return self.split_factor

    def set_split_factor(self, split_factor: int) -> None:
        """Set the number of blocks. Tensors that were placed before stay as they are."""
        self.split_factor = split_factor

    def get_co_shard_order(self) -> int:
        """Return the turn of this cut among those of its axis."""
        return self.shard_order

    def get_dim(self) -> int:
        """Return the axis that is cut."""
        return self.dim


@dataclass(frozen=True)
class Replicate(Placement):
    """Each rank has the same values."""


class Partial(Placement):
    """Each rank has values of the full shape, and the tensor is their sum or other reduction."""

    def __init__(self, reduce_type: ReduceType = ReduceType.kRedSum) -> None:
        self._type = ReduceType(reduce_type)

    def reduce_type(self) -> ReduceType:
        """Return how the parts combine."""
        return self._type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partial) and self._type is other._type

    def __hash__(self) -> int:
        return hash(self._type)

    def __repr__(self) -> str:
        return f"Partial(reduce_type={self._type.label})"


Placements: TypeAlias = tuple[Placement, ...]
WHOLE: Final = Replicate()
SUMMED: Final = Partial()
AVERAGED: Final = Partial(ReduceType.kRedAvg)


def checked_placements(placements: Sequence[Placement], axes: int, ndim: int) -> Placements:
    """Return one placement for each of a mesh's `axes`, for a tensor with `ndim` axes."""
    if not isinstance(placements, list | tuple) or not all(
        isinstance(p, Shard | Replicate | Partial) for p in placements
    ):
        raise TypeError(f"placements must be a list of Shard, Replicate or Partial: {placements}")
    if len(placements) > axes:
        raise ValueError(f"there are {len(placements)} placements for a mesh with {axes} axes")
    if len({p for p in placements if p.is_partial()}) > 1:
        raise ValueError(f"the reductions of {list(placements)} have no order, so they must agree")
    for p in placements:
        if isinstance(p, Shard) and not -ndim <= operator.index(p.dim) < ndim:
            raise ValueError(f"{p} does not fit a tensor with {ndim} axes")
    given = [replace(p, dim=p.dim % ndim) if isinstance(p, Shard) else p for p in placements]
    for first, then in itertools.combinations([p for p in given if isinstance(p, Shard)], 2):
        if first.dim == then.dim and first.shard_order > then.shard_order:
            raise ValueError("shard_order must follow the mesh's axes; see get_mesh_with_dim")
    return (*given, *[WHOLE] * (axes - len(given)))


def stretch(length: int, count: int, index: int) -> tuple[int, int]:
    """Return the start and the length of piece `index` of `count`."""
    full = -(-length // count)
    start = min(full * index, length)
    return start, min(full, length - start)


def box(
    shape: Shape, placements: Sequence[Placement], counts: Sequence[int], cell: Sequence[int]
) -> tuple[Shape, Shape]:
    """Return the offset and the shape of the piece at `cell`. Later mesh axes cut further."""
    offset, lengths = [0] * len(shape), list(shape)
    for placement, count, index in zip(placements, counts, cell, strict=True):
        if isinstance(placement, Shard):
            start, lengths[placement.dim] = stretch(lengths[placement.dim], count, index)
            offset[placement.dim] += start
    return tuple(offset), tuple(lengths)
