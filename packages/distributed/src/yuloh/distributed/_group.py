"""Groups of ranks, and the start and the end of communication."""

from __future__ import annotations

import collections
import datetime
import importlib.util
import itertools
import operator
from collections.abc import Sequence
from typing import Final, Self

import yuloh
from yuloh.distributed import _job
from yuloh.distributed._channel import Channel
from yuloh.distributed._nccl import Nccl
from yuloh.distributed._world import world

_BACKENDS: Final = ("auto", "gloo", "mpi", "nccl")
_made: Final[collections.Counter[tuple[int, ...]]] = collections.Counter()


def _on_gpu() -> bool:
    return yuloh.get_device().startswith("gpu")


def open_channel(ranks: Sequence[int], timeout: float | None = None, purpose: str = "") -> Channel:
    """Return a new channel. It meets the one that its other ranks open with the same count."""
    key = tuple(ranks)
    if not purpose:
        _made[key] += 1
    return Channel(key, f"{key} {purpose or _made[key]}", timeout or _job.default_timeout())


class Group:
    """Some ranks of the job, which communicate among themselves. `new_group` makes one.

    They connect at their first collective. Tensors in main memory travel by MPI, and those on a
    GPU by NCCL.
    """

    def __init__(
        self,
        rank_in_group: int,
        id: int,
        ranks: Sequence[int],
        pg: Channel | None = None,
        name: str | None = None,
    ) -> None:
        self._rank, self._id, self._ranks, self._name = rank_in_group, id, tuple(ranks), name
        self._channel = pg or open_channel(ranks)
        self._nccl: Nccl | None = None
        self._destroyed = False

    @property
    def rank(self) -> int:
        """The position of this process in `ranks`, or -1 if it is no member."""
        return self._rank

    @property
    def ranks(self) -> list[int]:
        """The global ranks of the members."""
        return list(self._ranks)

    @property
    def nranks(self) -> int:
        """The number of members, or -1 if this process is not one."""
        return len(self._ranks) if self._rank >= 0 else -1

    @property
    def world_size(self) -> int:
        """Another name for `nranks`."""
        return self.nranks

    @property
    def id(self) -> int:
        """The number under which `get_group` finds it."""
        return self._id

    @property
    def name(self) -> str | None:
        """Its name."""
        return self._name

    @property
    def backend(self) -> str:
        """What carries tensors of the current device: "MPI" or "NCCL"."""
        return "NCCL" if _on_gpu() else "MPI"

    @property
    def process_group(self) -> Channel:
        """The connection between the members."""
        if self._destroyed:
            raise RuntimeError(f"{self} has been destroyed")
        return self._channel

    def is_member(self) -> bool:
        """Return whether this process belongs to the group."""
        return self._rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """Return the position of a global rank in the group, or -1."""
        return self._ranks.index(rank) if rank in self._ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """Return the global rank at a position in the group, or -1."""
        return self._ranks[rank] if 0 <= rank < len(self._ranks) else -1

    def _gpu_wire(self) -> Nccl:
        if self._nccl is None:
            self._nccl = Nccl(self.process_group, self._rank)
        return self._nccl

    def _disconnect(self) -> None:
        self._channel.close()
        if self._nccl is not None:
            self._nccl.close()
            self._nccl = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a copy of a layer talks to the same ranks

    def __repr__(self) -> str:
        return f"Group(id={self._id}, ranks={self.ranks})"


_groups: Final[dict[int, Group]] = {}
_shared: Final[dict[tuple[int, ...], Group]] = {}
_ids: Final = itertools.count(1)


def _checked(ranks: Sequence[int]) -> tuple[int, ...]:
    members, size = tuple(map(operator.index, ranks)), _job.world_size()
    if not members or len(set(members)) < len(members) or not all(0 <= r < size for r in members):
        raise ValueError(f"a group needs different ranks from 0 to {size - 1}, not {list(members)}")
    return members


def _group(id: int, channel: Channel) -> Group:
    me, ranks = _job.world_rank(), channel.ranks
    name = "_default_pg" + (str(id) if id else "")
    return Group(ranks.index(me) if me in ranks else -1, id, ranks, channel, name)


def default_group() -> Group:
    """Return the group of all ranks. Its first use joins the job, which takes them all."""
    if 0 not in _groups:
        if _job.world_size() > 1:
            if yuloh.get_device() == "gpu:0":
                yuloh.set_device(f"gpu:{_job.ParallelEnv().device_id}")
            world()
        _groups[0] = _group(0, open_channel(range(_job.world_size())))
    return _groups[0]


def group_or_default(group: Group | None) -> Group:
    """Return `group`, or that of all ranks for None."""
    if group is None:
        return default_group()
    if not isinstance(group, Group):
        raise TypeError(f"group must be a Group or None, not {type(group).__name__}")
    return group


def group_of(ranks: Sequence[int]) -> Group:
    """Return the one group that the library keeps for these ranks, in this order.

    Any rank may ask for it at any time, since nothing is sent.
    """
    key = tuple(ranks)
    if key not in _shared:
        default_group()
        _shared[key] = _group(-1, open_channel(_checked(key), purpose="shared"))
    return _shared[key]


def check_backend(backend: str | None) -> None:
    """Refuse the name of a backend that nothing here stands in for."""
    if backend is not None and str(backend).lower() not in _BACKENDS:
        raise ValueError(f"backend must be one of {_BACKENDS}, not {backend!r}")


def refuse_nccl_config(config: object) -> None:
    """Raise unless `config` is None."""
    if config is not None:
        raise ValueError("nccl_config is not supported: set NCCL's own NCCL_* variables")


def init_parallel_env(nccl_config: None = None) -> Group:
    """Join the job, and return the group of all its ranks. A lone process is a world of one.

    If the current device is a GPU, it becomes this rank's own.

    Examples:
        >>> yuloh.distributed.init_parallel_env().ranks
        [0]
    """
    refuse_nccl_config(nccl_config)
    return default_group()


def is_available() -> bool:
    """Return whether MPI can be used."""
    return importlib.util.find_spec("mpi4py") is not None


def is_initialized() -> bool:
    """Return whether this process has joined its job."""
    return 0 in _groups


def get_rank(group: Group | None = None) -> int:
    """Return the rank of this process in `group`, or else in the job."""
    return _job.world_rank() if group is None else group_or_default(group).rank


def get_world_size(group: Group | None = None) -> int:
    """Return the number of ranks in `group`, or else in the job."""
    return _job.world_size() if group is None else group_or_default(group).nranks


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta | float | None = None,
    nccl_comm_init_option: int = 0,
    nccl_config: None = None,
) -> Group:
    """Return a group of these `ranks`, or of all, in rising order. All of them must call this.

    A collective fails if a rank keeps the others waiting for longer than `timeout` (seconds, if
    it is a number). Whichever `backend` is named, each tensor travels by that of its device.
    """
    refuse_nccl_config(nccl_config)
    check_backend(backend)
    if nccl_comm_init_option not in (0, 1):
        raise ValueError(
            f"new_group: nccl_comm_init_option must be 0 or 1, not {nccl_comm_init_option}"
        )
    seconds = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
    if seconds is not None and not seconds > 0:
        raise ValueError(f"new_group: timeout must be above 0, not {timeout}")
    members = default_group().ranks if ranks is None else sorted(_checked(ranks))
    default_group()
    group = _group(next(_ids), open_channel(members, seconds))
    _groups[group.id] = group
    if nccl_comm_init_option and _on_gpu() and group.nranks > 1:
        group._gpu_wire()
    return group


def get_group(id: int = 0) -> Group:
    """Return the group with this `id`. Number 0 has all ranks."""
    if id and id not in _groups:
        raise ValueError(f"get_group: no group has the id {id}")
    return _groups[id] if id else default_group()


def get_backend(group: Group | None = None) -> str:
    """Return what carries tensors of the current device: "MPI" or "NCCL"."""
    return group_or_default(group).backend


def _meant(group: Group | None) -> list[Group]:
    return [*_groups.values(), *_shared.values()] if group is None else [group_or_default(group)]


def shutdown_process_group(group: Group | None = None) -> None:
    """Release the communicators of `group`, or of all groups. They connect again when next used."""
    for each in _meant(group):
        each._disconnect()


def restart_process_group(group: Group | None = None) -> None:
    """Connect `group`, or all groups, again now. Their ranks must all call this."""
    for each in _meant(group):
        if each.nranks > 1 and each.id >= 0:
            each.process_group.meet("restart_process_group")


def destroy_process_group(group: Group | None = None) -> None:
    """Release `group` for good. Without one, release all, as before `init_parallel_env`."""
    for each in _meant(None if group is None or group_or_default(group).id == 0 else group):
        each._disconnect()
        if _groups.pop(each.id, None) is not None:
            each._destroyed = True
