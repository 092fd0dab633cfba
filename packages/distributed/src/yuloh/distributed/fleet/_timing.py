"""Timing collectives, to find a slow link before a job begins."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Final

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed import _collectives as collectives
from yuloh.distributed._group import Group, default_group
from yuloh.distributed.fleet.utils.log_util import logger

_TIMED: Final = ("allreduce", "reduce", "broadcast", "allgather", "reduce_scatter")


class Timings:
    """The methods of `Fleet` that time collectives."""

    def _perf(
        self, kind: str, rounds: int, x: Tensor, group: Group, size: int, limit: float,
        quiet: bool = False,
    ) -> float:  # fmt: skip
        has_parts = kind in ("allgather", "reduce_scatter")
        many = [yuloh.clone(x) for _ in range(group.nranks if has_parts else 0)]
        calls: dict[str, Callable[[], object]] = {
            "allreduce": lambda: collectives.all_reduce(x, group=group),
            "reduce": lambda: collectives.reduce(x, group.ranks[0], group=group),
            "broadcast": lambda: collectives.broadcast(x, group.ranks[0], group),
            "allgather": lambda: collectives.all_gather(many, x, group),
            "reduce_scatter": lambda: collectives.reduce_scatter(x, many, group=group),
        }
        collectives.barrier(group)
        start = time.perf_counter()
        for _ in range(rounds):
            calls[kind]()
        collectives.wait(x, group)
        seconds = (time.perf_counter() - start) / max(rounds, 1)
        if not quiet:
            report = logger.warning if 0 < limit < seconds else logger.info
            report("%s of %d bytes took %.3g s (limit %g s)", kind, size, seconds, limit)
        return seconds

    def collective_perf(
        self, comm_type: str, round: int = 50, size_and_time: Mapping[int, float] | None = None
    ) -> dict[int, float]:
        """Time a collective of all ranks, for sizes in bytes, and warn of any above its seconds."""
        extend.check_choice("comm_type", comm_type, _TIMED)
        sizes = size_and_time or dict.fromkeys((1 << n for n in range(20, 27, 2)), -1)
        return {
            size: self._perf(
                comm_type, round, yuloh.zeros([size // 4], "float32"), default_group(), size, limit
            )
            for size, limit in sizes.items()
        }

    def allreduce_perf(
        self,
        iteration: int,
        x: Tensor,
        group: Group,
        perf_size: int,
        perf_threshold_time: float,
        warmup: bool = False,
    ) -> float:
        """Log and return the mean seconds of this collective on `x`. A `warmup` logs nothing."""
        return self._perf("allreduce", iteration, x, group, perf_size, perf_threshold_time, warmup)

    def reduce_perf(
        self, iteration: int, x: Tensor, group: Group, perf_size: int, perf_threshold_time: float
    ) -> float:
        """Log and return the mean seconds of this collective on `x`."""
        return self._perf("reduce", iteration, x, group, perf_size, perf_threshold_time)

    def broadcast_perf(
        self, iteration: int, x: Tensor, group: Group, perf_size: int, perf_threshold_time: float
    ) -> float:
        """Log and return the mean seconds of this collective on `x`."""
        return self._perf("broadcast", iteration, x, group, perf_size, perf_threshold_time)

    def allgather_perf(
        self, iteration: int, x: Tensor, group: Group, perf_size: int, perf_threshold_time: float
    ) -> float:
        """Log and return the mean seconds of this collective on `x`."""
        return self._perf("allgather", iteration, x, group, perf_size, perf_threshold_time)

    def reduce_scatter_perf(
        self, iteration: int, x: Tensor, group: Group, perf_size: int, perf_threshold_time: float
    ) -> float:
        """Log and return the mean seconds of this collective on `x`."""
        return self._perf("reduce_scatter", iteration, x, group, perf_size, perf_threshold_time)
