"""Gradients in buckets, each of which travels as one message as soon as it is complete."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed._collectives import all_reduce
from yuloh.distributed._group import Group
from yuloh.distributed._rows import flat, pieces, size_of
from yuloh.distributed._tasks import Task
from yuloh.distributed._wire import ReduceOp
from yuloh.extend import shape_of

Bucket: TypeAlias = list[Tensor]


def in_buckets(tensors: Iterable[Tensor], limit: float, first: float | None = None) -> list[Bucket]:
    """Return runs of one dtype and place, each closed at `limit` bytes, or the `first` at that."""
    buckets: list[Bucket] = []
    unfilled: dict[object, tuple[Bucket, int]] = {}
    for x in tensors:
        bucket, size = unfilled.pop((x.dtype, x.place), ([], 0))
        if not bucket:
            buckets.append(bucket)
        bucket.append(x)
        size += size_of(x) * x.dtype.itemsize
        if size < (first if first is not None and bucket is buckets[0] else limit):
            unfilled[x.dtype, x.place] = bucket, size
    return buckets


class Gradients:
    """The gradients of a bucket, with zeros for missing ones and `marks` of which those are.

    The marks travel along, so that a parameter which no rank has used stays without a gradient.
    """

    def __init__(self, bucket: Bucket) -> None:
        found = list(map(extend.read_grad, bucket))
        self._present = [grad is not None for grad in found]
        self.rows: list[Tensor] = [
            flat(
                yuloh.zeros(shape_of(p), p.dtype, device=p.place) if grad is None else _dense(grad)
            )
            for p, grad in zip(bucket, found, strict=True)
        ]
        self.marks: Tensor = yuloh.to_tensor(self._present, bucket[0].dtype, bucket[0].place)

    def used(self, total: Tensor, *, may_differ: bool = True) -> list[bool]:
        """Return which have a gradient on any rank, given the `total` row that ends in the marks.

        A graph cannot look. It takes all for used, unless the ranks are known not to differ.
        """
        if all(self._present):
            return self._present
        if extend.is_tracing():
            return [present or may_differ for present in self._present]
        marks = extend.to_host(total[-len(self._present) :] != 0)
        return list(map(bool, marks))


def _dense(grad: Tensor) -> Tensor:
    return grad if extend.compound_of(grad) is None else grad.to_dense()


def narrowed(grad: Tensor) -> Tensor:
    """Return a float32 `grad` as float16, for a message of half the size, and another as it is."""
    return yuloh.cast(grad, "float16") if grad.dtype is yuloh.float32 else grad


class Averaging:
    """The reduction of one bucket's gradients. `finish` stores the results."""

    def __init__(
        self, bucket: Bucket, group: Group, op: int, *, waits: bool, halved: bool = False
    ) -> None:
        self._bucket = bucket
        with yuloh.no_grad():
            self._gradients = Gradients(bucket)
            row = yuloh.concat([*self._gradients.rows, self._gradients.marks])
            self._dtype, self._row = row.dtype, narrowed(row) if halved else row
        self._gradients.rows.clear()
        self._task: Task = all_reduce(self._row, op, group, sync_op=waits)

    def finish(self, *, may_differ: bool = True, factor: float = 1) -> None:
        """Wait, and make the results, times `factor`, the gradients."""
        self._task.wait()
        used = self._gradients.used(self._row, may_differ=may_differ)
        row = self._row if self._row.dtype is self._dtype else yuloh.cast(self._row, self._dtype)
        row = row if factor == 1 else row * factor
        for param, grad, wanted in zip(self._bucket, pieces(row, self._bucket), used, strict=True):
            if wanted:
                param.grad = grad


def reduce_gradients(
    params: Iterable[Tensor], group: Group, op: int = ReduceOp.AVG, factor: float = 1,
    limit: float = 1 << 25, *, halved: bool = False,
) -> None:  # fmt: skip
    """Replace the gradients of the trained `params` by their mean, or `op`, times `factor`."""
    if group.nranks > 1 or factor != 1:
        for bucket in in_buckets([p for p in params if not p.stop_gradient], limit):
            Averaging(bucket, group, op, waits=True, halved=halved).finish(factor=factor)


def _tell(watch: weakref.ref[Watch], key: int) -> None:
    if (alive := watch()) is not None and alive.enabled:
        alive.arrived(key)


class _Pass:
    """How far one backward pass has got with each bucket."""

    def __init__(self, buckets: list[Bucket]) -> None:
        self.buckets, self.sent = buckets, 0
        self.homes = {id(p): index for index, bucket in enumerate(buckets) for p in bucket}
        self.waiting = [set(map(id, bucket)) for bucket in buckets]
        self.stale: set[int] = set()


class Watch:
    """Follows backward passes, for as long as it lives, and hands buckets to `send`.

    They go in one order on all ranks: each once it and those before it are complete, and the rest
    at the end of the pass. A bucket whose gradient grows after that is sent again. Unless `early`,
    all wait for the end, which keeps their place among the pass's other collectives the same on
    ranks that leave different parameters unused.
    """

    def __init__(
        self,
        params: Sequence[Tensor],
        send: Callable[[int, Bucket, bool], None],
        finish: Callable[[], None] = lambda: None,
        limit: float = 1 << 25,
        last: float | None = None,
        *,
        early: bool = True,
    ) -> None:
        self.enabled: bool = True
        self._early = early
        self._params, self._send, self._finish, self._limits = params, send, finish, (limit, last)
        self._pass: _Pass | None = None  # nothing lasts, so that a graph can hold a whole pass
        for param in params:
            extend.on_gradient(param, functools.partial(_tell, weakref.ref(self), id(param)))

    def arrived(self, key: int) -> None:
        """Note that the parameter with this `id` has got a gradient."""
        if extend.after_backward(self._end) or self._pass is None:
            trained = [p for p in self._params if not p.stop_gradient]
            self._pass = _Pass(in_buckets(trained, *self._limits)[::-1])
        now = self._pass
        if not self._early or (home := now.homes.get(key)) is None:
            return
        if home < now.sent:
            now.stale.add(home)
        now.waiting[home].discard(key)
        while now.sent < len(now.buckets) and not now.waiting[now.sent]:
            now.sent += 1
            self._send(now.sent - 1, now.buckets[now.sent - 1], now.sent == len(now.buckets))

    def _end(self) -> None:
        now, self._pass = self._pass, None
        if now is not None:
            for index in (*range(now.sent, len(now.buckets)), *sorted(now.stale)):
                self._send(index, now.buckets[index], True)
        self._finish()
