"""What `Model` does when it is one of the ranks of a job."""

from __future__ import annotations

import copy
import importlib
import importlib.util
from collections.abc import Iterable
from typing import Protocol, cast

from yuloh._job import job_position
from yuloh.io import BatchSampler, DataLoader, DistributedBatchSampler
from yuloh.nn import Layer
from yuloh.optimizer import Optimizer
from yuloh.optimizer._wrapper import OptimizerWrapper


class Replicas(Protocol):
    """The copies of a network in all ranks, whose gradients are averaged."""

    def any(self, flag: bool) -> bool:
        """Return whether `flag` is set on any rank."""

    def share_statistics(self) -> None:
        """Give all ranks the first one's buffers and frozen parameters."""


def replicas_of(network: Layer, optimizer: Optimizer | None) -> Replicas | None:
    """Return None for a lone process, or if there is no training or the user has spread it."""
    if job_position().size == 1 or optimizer is None or isinstance(optimizer, OptimizerWrapper):
        return None
    if importlib.util.find_spec("yuloh.distributed") is None:
        return None
    return cast(Replicas, importlib.import_module("yuloh.distributed.parallel").Replicas(network))


def shared_out(batches: Iterable[object], shuffle: bool) -> Iterable[object]:
    """Give a loader that `Model` has made only this rank's share of the samples."""
    if isinstance(batches, DataLoader) and isinstance(own := batches.batch_sampler, BatchSampler):
        batches.batch_sampler = DistributedBatchSampler(
            batches.dataset, own.batch_size, shuffle=shuffle, drop_last=own.drop_last
        )
    return batches


def undivided(batches: Iterable[object]) -> Iterable[object]:
    """Return all samples of a loader that has a rank's share, so that the ranks' scores agree."""
    if isinstance(batches, DataLoader):
        share = batches.batch_sampler
        if isinstance(share, DistributedBatchSampler) and share.nranks == job_position().size > 1:
            batches = copy.copy(batches)
            batches.batch_sampler = BatchSampler(batches.dataset, batch_size=share.batch_size)
    return batches
