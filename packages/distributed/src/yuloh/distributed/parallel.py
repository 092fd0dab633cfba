"""Data parallelism: every rank has the whole model, and its own share of each batch."""

from __future__ import annotations

import contextlib
import copy
import types
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import yuloh
from yuloh import Tensor, extend, nn
from yuloh.distributed import _functional as functional
from yuloh.distributed._buckets import Averaging, Bucket, Watch, in_buckets
from yuloh.distributed._collectives import broadcast
from yuloh.distributed._group import (
    Group,
    default_group,
    group_or_default,
    init_parallel_env,
    is_initialized,
)
from yuloh.distributed._job import ParallelEnv
from yuloh.distributed._objects import gathered
from yuloh.distributed._rows import flat, pieces
from yuloh.distributed._wire import ReduceOp
from yuloh.distributed._wrapping import Wrapper
from yuloh.extend import shape_of

__all__ = [
    "DataParallel", "ParallelEnv", "Replicas", "init_parallel_env", "parallel_helper",
    "sync_batch_norm", "sync_params_buffers",
]  # fmt: skip

# Libraries ask this whether `init_parallel_env` has run.
parallel_helper: Final[types.SimpleNamespace] = types.SimpleNamespace(
    _is_parallel_ctx_initialized=is_initialized
)
_MEGABYTE: Final = 1 << 20
_averagers: Final[weakref.WeakValueDictionary[int, _Averager]] = weakref.WeakValueDictionary()


def is_averaged(param: Tensor) -> bool:
    """Return whether a `DataParallel` averages the gradient of `param`."""
    return id(param) in _averagers


def stays_local(x: Tensor) -> bool:
    """Return whether `x` is marked as this rank's own, as the weights of its experts are."""
    return bool(getattr(x, "no_sync", False))


def share_tensors(
    tensors: Sequence[Tensor], group: Group, src: int, limit: float = 1 << 25
) -> None:
    """Overwrite `tensors` with those of the global rank `src`, in messages of `limit` bytes."""
    if group.nranks < 2:
        return
    outline = zlib.crc32(repr([(shape_of(x), x.dtype.label) for x in tensors]).encode())
    if len(set(outlines := gathered((len(tensors), outline), group, "sync_params_buffers"))) > 1:
        raise ValueError(
            f"the models of ranks {group.ranks} differ in their tensors' number, order, shapes or "
            f"dtypes. They have {[count for count, _ in outlines]} tensors."
        )
    with extend.eagerly(), yuloh.no_grad():
        for bucket in in_buckets(tensors, limit):
            row = yuloh.concat(list(map(flat, bucket)))
            broadcast(row, src, group)
            for x, values in zip(bucket, pieces(row, bucket), strict=True):
                extend.write(x, values)


def sync_params_buffers(
    model: nn.Layer,
    comm_group: Group | None = None,
    src_rank: int = 0,
    is_model_parallel: bool = False,
    fuse_params: bool = True,
    is_moe_sharding_parallel: bool = False,
) -> None:
    """Give every rank the parameters and buffers of the global rank `src_rank`.

    Those with `no_sync` set are left alone, or with `is_moe_sharding_parallel` all others are. So
    are, if `is_model_parallel`, those that are cut among the ranks.
    """
    tensors = [
        x
        for x in (*model.parameters(), *model.buffers())
        if stays_local(x) == is_moe_sharding_parallel
        and not (is_model_parallel and getattr(x, "is_distributed", False))
    ]
    share_tensors(tensors, group_or_default(comm_group), src_rank, fuse_params << 25)


class _Averager:
    """Averages gradients in the background, while the backward pass goes on."""

    def __init__(
        self, params: Iterable[Tensor], group: Group, limits: tuple[float, float], may_differ: bool,
        early: bool,
    ) -> None:  # fmt: skip
        self._params = [p for p in params if p.dtype.inexact and not stays_local(p)]
        self._settings = group, limits, may_differ, early
        under_way: dict[int, Averaging] = {}

        # These do not hold `self`, so that the averaging ends with its `DataParallel`.
        def send(index: int, bucket: Bucket, last: bool) -> None:
            under_way[index] = Averaging(bucket, group, ReduceOp.AVG, waits=last)

        def finish() -> None:
            while under_way:
                under_way.popitem()[1].finish(may_differ=may_differ)

        self.watch: Final = Watch(self._params, send, finish, *limits, early=early)
        _averagers.update(dict.fromkeys(map(id, self._params), self))

    def __deepcopy__(self, memo: dict[int, object]) -> _Averager:
        params = copy.deepcopy(self._params, memo)
        return _Averager(params, *self._settings)


class DataParallel(Wrapper):
    """Train copies of `layers` in all ranks of `group`, each on its own samples.

    The copies start from the first rank's state, and each backward pass ends with the gradients
    averaged. They travel in buckets of `comm_buffer_size` megabytes while the pass goes on; the
    last has `last_comm_buffer_size`. Ranks may leave different parameters unused. Inside a traced
    training step, or if the backward pass has collectives of your own, that needs
    `find_unused_parameters`. With it, or with a `SyncBatchNorm`, buckets travel after the pass.

    Examples:
        >>> model = yuloh.DataParallel(nn.Linear(2, 1))
        >>> list(model.state_dict())
        ['weight', 'bias']
    """

    def __init__(
        self,
        layers: nn.Layer,
        strategy: None = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        super().__init__(layers)
        if strategy is not None:
            raise ValueError("DataParallel: there is no strategy; choose the ranks with group")
        if not min(comm_buffer_size, last_comm_buffer_size) >= 0:
            raise ValueError("DataParallel: the size of a buffer must not be negative")
        self.group: Group = group_or_default(group)
        if not self.group.is_member():
            raise ValueError(f"DataParallel: this rank is not in {self.group}")
        self.find_unused_parameters: bool = find_unused_parameters
        self.comm_buffer_size: int = int(comm_buffer_size * _MEGABYTE)
        self.last_comm_buffer_size: int = int(last_comm_buffer_size * _MEGABYTE)
        self._averager: _Averager | None = None
        sync_params_buffers(layers, self.group, self.group.ranks[0])
        self.init_reducer()

    def init_reducer(self) -> None:
        """Average the parameters that the layers have now. Call it after adding some."""
        if self.group.nranks > 1:
            limits = self.comm_buffer_size, self.last_comm_buffer_size
            params, may_differ = self._layers.parameters(), self.find_unused_parameters
            layers = self._layers.sublayers(include_self=True)
            early = not may_differ and not any(isinstance(x, nn.SyncBatchNorm) for x in layers)
            self._averager = _Averager(params, self.group, limits, may_differ, early)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Let backward passes inside the block only add up. The next one outside averages all."""
        if self._averager is None:
            yield
            return
        watch = self._averager.watch
        before, watch.enabled = watch.enabled, False
        try:
            yield
        finally:
            watch.enabled = before


class Replicas:
    """What `yuloh.Model` needs in order to train `network` on all ranks."""

    def __init__(self, network: nn.Layer) -> None:
        self._network, self._group = network, default_group()
        averaged = any(map(is_averaged, network.parameters()))
        self._parallel = None if averaged else DataParallel(network)

    def any(self, flag: bool) -> bool:
        """Return whether `flag` is set on any rank."""
        return any(gathered(flag, self._group, "Model.fit"))

    def share_statistics(self) -> None:
        """Give all ranks the first one's running statistics, so that they evaluate alike."""
        state = self._network.state_dict().values()
        share_tensors([x for x in state if x.stop_gradient and not stays_local(x)], self._group, 0)


def sync_batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    *,
    axis: int = 1,
    group: Group | None = None,
) -> Tensor:
    """Do `batch_norm` in training over the batches of all ranks, whose sizes may differ."""
    channels, members = shape_of(running_mean)[0], group_or_default(group)
    if x.ndim < 2 or extend.differ(shape_of(x)[axis], channels) or x.dtype.kind != "float":
        raise ValueError(
            f"SyncBatchNorm: the input must be floats with {channels} channels, not "
            f"{x.dtype.label}{list(shape_of(x))}"
        )
    wide = yuloh.moveaxis(yuloh.cast(x, "float32") if x.dtype.itemsize < 4 else x, axis, -1)
    others = list(range(x.ndim - 1))
    own = yuloh.cast(yuloh.numel(x) // channels, wide.dtype)
    sums = functional.all_reduce(yuloh.concat([yuloh.sum(wide, others), own[None]]), members)
    count = yuloh.clip(sums[-1].detach(), min=1)
    mean = sums[:-1] / count
    centred = wide - mean
    variance = functional.all_reduce(yuloh.sum(centred * centred, others), members) / count
    with yuloh.no_grad():
        for running, latest in ((running_mean, mean), (running_var, variance)):
            extend.write(running, running * momentum + latest * (1 - momentum))
    factor = yuloh.rsqrt(variance + epsilon)
    y = centred * (factor if weight is None else factor * weight)
    return yuloh.cast(yuloh.moveaxis(y if bias is None else y + bias, -1, axis), x.dtype)
