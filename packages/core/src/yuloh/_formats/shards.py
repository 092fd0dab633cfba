"""One rank's piece of a tensor, and where it lies in the whole."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._tensor import Tensor


class ShardedWeight:
    """The block of `local_shape` at `global_offset` in a tensor of `global_shape`.

    If it `is_flattened`, `local_tensor` has only the `flattened_range` of the block's elements, in
    row-major order. A tensor on a mesh knows its own pieces, and counts as whole.
    """

    def __init__(
        self,
        key: str,
        local_tensor: Tensor,
        local_shape: Sequence[int],
        global_shape: Sequence[int],
        global_offset: Sequence[int],
        is_flattened: bool = False,
        flattened_range: slice | None = None,
    ) -> None:
        self.key: str = key
        self.local_tensor: Tensor = local_tensor
        self.local_shape: tuple[int, ...] = tuple(map(int, local_shape))
        self.global_shape: tuple[int, ...] = tuple(map(int, global_shape))
        self.global_offset: tuple[int, ...] = tuple(map(int, global_offset))
        self.is_flattened: bool = is_flattened
        self.flattened_range: slice | None = flattened_range
        if not is_tensor(local_tensor):
            raise TypeError(f"ShardedWeight: {key!r} is a {type(local_tensor).__name__}, no Tensor")
        block = self.global_offset, self.local_shape, self.global_shape
        if len(set(map(len, block))) > 1 or any(
            start < 0 or start + n > length for start, n, length in zip(*block, strict=True)
        ):
            raise ValueError(
                f"ShardedWeight: {key!r} has a block of {list(local_shape)} at "
                f"{list(global_offset)}, which is not inside {list(global_shape)}"
            )
        if is_flattened != (flattened_range is not None):
            raise ValueError(f"ShardedWeight: {key!r} needs both is_flattened and flattened_range")
        held = self.local_shape
        if flattened_range is not None:
            held = (len(range(math.prod(held))[flattened_range]),)
        if shape_of(local_tensor) != held:
            raise ValueError(
                f"ShardedWeight: {key!r} has shape {list(shape_of(local_tensor))}, not {list(held)}"
            )

    @classmethod
    def whole(cls, key: str, tensor: Tensor) -> ShardedWeight:
        """Return a tensor that is not a piece of a larger one."""
        return cls(key, tensor, shape_of(tensor), shape_of(tensor), (0,) * tensor.ndim)

    @property
    def is_whole(self) -> bool:
        """Whether this rank has all of the tensor."""
        cut = self.is_flattened or self.local_tensor.is_dist()
        return not cut and self.local_shape == self.global_shape

    def like(self, key: str, tensor: Tensor) -> ShardedWeight:
        """Return `tensor` as the same piece of another whole."""
        twin = copy.copy(self)
        twin.key, twin.local_tensor = key, tensor
        return twin

    def __repr__(self) -> str:
        return (
            f"ShardedWeight({self.key!r}, local_shape={self.local_shape}, "
            f"global_shape={self.global_shape}, global_offset={self.global_offset})"
        )
