"""Communication that goes on while its caller does other things."""

from __future__ import annotations

import concurrent.futures
import warnings
from collections.abc import Callable

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed._group import Group, group_or_default


class Task:
    """A collective, a send or a receive. Leave its tensors alone until `wait` has returned."""

    def __init__(
        self, finish: Callable[[], object] | None = None, done: Callable[[], bool] = lambda: False
    ) -> None:
        self._finish, self._done = finish, done

    def wait(self) -> bool:
        """Return True once the results are in place, or raise what went wrong."""
        if self._finish is not None:
            self._finish()
            self._finish = None
        return True

    def synchronize(self) -> None:
        """Do the same as `wait`."""
        self.wait()

    def is_completed(self) -> bool:
        """Return whether the results are in place, without waiting."""
        return self._finish is None or (self._done() and self.wait())


def joined(group: Group | None) -> Group | None:
    """Return the group to communicate in, or None with a warning if this rank is not in it."""
    group = group_or_default(group)
    if group.is_member():
        return group
    warnings.warn(f"this rank is not in {group}, so the call does nothing", stacklevel=4)
    return None


def runs_aside(like: Tensor) -> bool:
    """Return whether work on `like` can leave this thread. A graph or a GPU keeps its own order."""
    return not extend.is_tracing() and like.place.is_cpu_place()


def perform(work: Callable[[], None], group: Group, like: Tensor, sync_op: bool) -> Task:
    """Do `work` without recording gradients: now, or else in the group's background thread."""

    def unrecorded() -> None:
        with yuloh.no_grad():
            work()

    if sync_op or group.nranks == 1 or not runs_aside(like):
        if group.nranks > 1 and not extend.is_tracing():
            group.process_group.drain()  # earlier work may still be writing what this reads
        unrecorded()
        return Task()
    channel = group.process_group
    future = channel.submit(unrecorded)

    def finish() -> None:
        concurrent.futures.wait([future])
        channel.forget(future)
        future.result()

    return Task(finish, future.done)
