"""The ranks as a grid with an axis for each kind of parallelism, and the groups along its axes."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

import numpy as np

from yuloh.distributed._group import Group, get_rank, get_world_size, new_group, refuse_nccl_config

__all__ = ["CommunicateTopology", "HybridCommunicateGroup", "ParallelMode"]

AXES: Final[tuple[str, ...]] = ("data", "pipe", "sharding", "sep", "context", "model")
SHORT_NAMES: Final[tuple[str, ...]] = ("dp", "pp", "sharding", "sep", "cp", "mp")


class ParallelMode:
    """The kind of parallelism that decides how `fleet.distributed_model` wraps a model."""

    DATA_PARALLEL: Final = 0
    TENSOR_PARALLEL: Final = 1
    PIPELINE_PARALLEL: Final = 2
    SHARDING_PARALLEL: Final = 3
    SEGMENT_PARALLEL: Final = 4


class CommunicateTopology:
    """The ranks in row-major order on a grid with these named axes.

    Examples:
        >>> grid = yuloh.distributed.fleet.CommunicateTopology(["data", "model"], [2, 3])
        >>> grid.get_rank(data=1, model=0), grid.get_comm_list("data")
        (3, [[0, 3], [1, 4], [2, 5]])
    """

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ("data", "pipe", "sharding", "sep", "context", "model"),
        dims: Sequence[int] = (1, 1, 1, 1, 1, 1),
    ) -> None:
        self._names = list(hybrid_group_names)
        if len(set(self._names)) != len(dims) or len(dims) != len(self._names) or min(dims) < 1:
            raise ValueError(f"the axes {self._names} need a length of 1 or more each, not {dims}")
        self._grid = np.arange(math.prod(dims)).reshape(dims)
        make: Callable[..., Any] = collections.namedtuple  # the caller names the fields
        self._coordinate = make("Coordinate", self._names)

    def _axis(self, name: str) -> int:
        if name not in self._names:
            raise ValueError(f"there is no axis {name!r}, only {self._names}")
        return self._names.index(name)

    def get_hybrid_group_names(self) -> list[str]:
        """Return the names of the axes."""
        return list(self._names)

    def get_dim(self, axis_name: str) -> int:
        """Return the length of an axis."""
        return int(self._grid.shape[self._axis(axis_name)])

    def get_dim_size(self, axis_name: str) -> int:
        """Do the same as `get_dim`."""
        return self.get_dim(axis_name)

    def world_size(self) -> int:
        """Return the number of ranks."""
        return self._grid.size

    def get_rank(self, **args: int) -> int:
        """Return the rank at a position, given by the name of each axis."""
        if set(args) != set(self._names) or any(
            not 0 <= index < self.get_dim(name) for name, index in args.items()
        ):
            raise ValueError(f"{args} is no position on {self._names} of {list(self._grid.shape)}")
        return int(self._grid[tuple(args[name] for name in self._names)])

    def get_coord(self, rank: int) -> Any:  # a named tuple whose fields are the axes
        """Return the position of `rank`."""
        return self._coordinate._make(map(int, np.unravel_index(rank, self._grid.shape)))

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        """Return the ranks that stand at `index` on an axis."""
        return list(map(int, np.take(self._grid, index, self._axis(axis_name)).flat))

    def get_fused_ranks(self, fused_axis: Sequence[str]) -> list[list[int]]:
        """Return each set of ranks that differ only on these axes."""
        axes = sorted(map(self._axis, fused_axis))
        moved = np.moveaxis(self._grid, axes, range(-len(axes), 0))
        rows = moved.reshape(-1, math.prod(map(self.get_dim, fused_axis)))
        return [list(map(int, row)) for row in rows]

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        """Return each line of ranks along an axis."""
        return self.get_fused_ranks([axis_name])

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        """Return the rank that stands where `global_rank` does, but for the axes given."""
        return self.get_rank(**self.get_coord(global_rank)._asdict() | kwargs)


_current: Final[list[HybridCommunicateGroup]] = []


def current() -> HybridCommunicateGroup | None:
    """Return the groups that were made last, if any have been."""
    return _current[0] if _current else None


class HybridCommunicateGroup:
    """This rank's groups along the axes of `topology`. `fleet.init` makes it, on all ranks.

    The degrees in `hybrid_configs`, if that is given, must be those of `topology`.
    """

    def __init__(
        self, topology: CommunicateTopology, hybrid_configs: Mapping[str, object] | None = None
    ) -> None:
        self._topo = topology
        self.nranks: int = get_world_size()
        self.global_rank: int = get_rank()
        if topology.world_size() != self.nranks:
            raise ValueError(f"the grid has {topology.world_size()} ranks, the job {self.nranks}")
        self._groups = {axis: self.create_fuse_group([axis])[0] for axis in AXES}
        for axis, short in zip(AXES, SHORT_NAMES, strict=True):
            degree = (hybrid_configs or {}).get(f"{short}_degree", -1)
            if degree not in (-1, self._groups[axis].nranks):
                raise ValueError(f"{short}_degree is {degree}, which the grid does not have")
        self._fused = {
            axes: self.create_fuse_group(axes)[0]
            for axes in (("data", "sep"), ("pipe", "model"), AXES[1:], ("data", "pipe", "model"))
        }
        self.stage_id: int = self._groups["pipe"].rank
        self.is_first_stage: bool = self.stage_id == 0
        self.is_last_stage: bool = self.stage_id == self._groups["pipe"].nranks - 1
        _current[:] = [self]

    def create_fuse_group(
        self, fused_strategy_list: Sequence[str], nccl_config: None = None
    ) -> tuple[Group, list[int]]:
        """Return the group that differs from this rank only on these axes, and its ranks."""
        refuse_nccl_config(nccl_config)
        known = self._topo.get_hybrid_group_names()
        axes = [axis for axis in fused_strategy_list if axis in known or axis not in AXES]
        ranks = next(r for r in self._topo.get_fused_ranks(axes) if self.global_rank in r)
        return new_group(ranks), ranks

    def topology(self) -> CommunicateTopology:
        """Return the grid."""
        return self._topo

    def get_global_rank(self) -> int:
        """Return the number of this process in the job."""
        return self.global_rank

    def get_parallel_mode(self) -> int:
        """Return the first mode in use, of pipeline, tensor, segment, sharding and data."""
        modes = {
            "pipe": ParallelMode.PIPELINE_PARALLEL,
            "model": ParallelMode.TENSOR_PARALLEL,
            "sep": ParallelMode.SEGMENT_PARALLEL,
            "sharding": ParallelMode.SHARDING_PARALLEL,
        }
        used = (mode for axis, mode in modes.items() if self._groups[axis].nranks > 1)
        return next(used, ParallelMode.DATA_PARALLEL)

    def get_stage_id(self) -> int:
        """Return this rank's stage of the pipeline."""
        return self.stage_id

    def get_rank_from_stage(self, stage_id: int, **kwargs: int) -> int:
        """Return the rank that stands where this one does, but at another stage."""
        return self._topo.get_rank_from_stage(self.global_rank, pipe=stage_id, **kwargs)

    def get_p2p_groups(self) -> tuple[Group, Group, Group, Group]:
        """Return the groups for sending on and back, and for receiving. All are the pipeline's."""
        pipe = self._groups["pipe"]
        return pipe, pipe, pipe, pipe

    def get_check_parallel_group(self, sharding: bool = False) -> Group:
        """Return the ranks that hold one model, or with `sharding` one share of all its copies."""
        return self._fused[("data", "pipe", "model") if sharding else AXES[1:]]

    def get_dp_sep_parallel_group(self) -> Group:
        """Return the ranks that differ from this one in their samples or segments."""
        return self._fused["data", "sep"]

    def get_pp_mp_parallel_group(self) -> Group:
        """Return the ranks that differ from this one in their stage or piece."""
        return self._fused["pipe", "model"]

    def get_moe_sharding_parallel_world_size(self) -> int:
        """Return the length of the axis "moe_sharding", or 1 if the grid has none."""
        known = "moe_sharding" in self._topo.get_hybrid_group_names()
        return self._topo.get_dim("moe_sharding") if known else 1

    def get_data_parallel_group(self) -> Group:
        """Return this rank and those that have other samples."""
        return self._groups["data"]

    def get_data_parallel_world_size(self) -> int:
        """Return the size of that group."""
        return self._groups["data"].nranks

    def get_data_parallel_rank(self) -> int:
        """Return this rank's position in that group."""
        return self._groups["data"].rank

    def get_data_parallel_group_src_rank(self) -> int:
        """Return the first global rank of that group."""
        return self._groups["data"].ranks[0]

    def get_model_parallel_group(self) -> Group:
        """Return this rank and those that have the other pieces of its layers."""
        return self._groups["model"]

    def get_model_parallel_world_size(self) -> int:
        """Return the size of that group."""
        return self._groups["model"].nranks

    def get_model_parallel_rank(self) -> int:
        """Return this rank's position in that group."""
        return self._groups["model"].rank

    def get_model_parallel_group_src_rank(self) -> int:
        """Return the first global rank of that group."""
        return self._groups["model"].ranks[0]

    def get_pipe_parallel_group(self) -> Group:
        """Return this rank and those that have the other stages."""
        return self._groups["pipe"]

    def get_pipe_parallel_world_size(self) -> int:
        """Return the size of that group."""
        return self._groups["pipe"].nranks

    def get_sharding_parallel_group(self) -> Group:
        """Return this rank and those that have the other shares of its optimizer."""
        return self._groups["sharding"]

    def get_sharding_parallel_world_size(self) -> int:
        """Return the size of that group."""
        return self._groups["sharding"].nranks

    def get_sharding_parallel_rank(self) -> int:
        """Return this rank's position in that group."""
        return self._groups["sharding"].rank

    def get_sharding_parallel_group_src_rank(self) -> int:
        """Return the first global rank of that group."""
        return self._groups["sharding"].ranks[0]

    def get_sep_parallel_group(self) -> Group:
        """Return this rank and those that have the other segments of its sequences."""
        return self._groups["sep"]

    def get_sep_parallel_world_size(self) -> int:
        """Return the size of that group."""
        return self._groups["sep"].nranks

    def get_sep_parallel_rank(self) -> int:
        """Return this rank's position in that group."""
        return self._groups["sep"].rank

    def get_sep_parallel_group_src_rank(self) -> int:
        """Return the first global rank of that group."""
        return self._groups["sep"].ranks[0]
