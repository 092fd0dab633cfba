"""One rank's share of a parameter, and the parameter that is nothing but those shares."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Final

import yuloh
from yuloh import Tensor, extend, nn
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import Group
from yuloh.distributed._rows import flat, size_of
from yuloh.distributed._saved_tensors import Getter, outer_saver, saving
from yuloh.extend import HostArray, shape_of
from yuloh.extend.sharded import ShardedWeight

_SETTINGS: Final = (
    "optimize_attr", "regularizer", "need_clip", "is_distributed", "is_firstly_shared",
)  # fmt: skip


def _at(x: Tensor, place: extend.Place) -> Tensor:
    return x if x.place == place else x.to(place)


def _padded(row: Tensor, length: int) -> Tensor:
    missing = length - size_of(row)
    if not missing:
        return row
    return yuloh.concat([row, yuloh.zeros([missing], row.dtype, device=row.place)])


class Shard:
    """How `param` is divided. `local` is this rank's share, which the optimizer trains.

    That is one of equal runs of its elements or, if it has an `owner`, all of it or nothing.
    """

    def __init__(self, param: Tensor, group: Group, owner: int | None, offload: bool) -> None:
        self.param: Final = param
        self.owner: Final = owner
        self.shape: Final = shape_of(param)
        self._group, self._size, self._place = group, size_of(param), param.place
        self.width: Final[int] = -(-self._size // group.nranks) if owner is None else self._size
        self.is_here: Final[bool] = owner in (None, group.rank)
        start = min(self.width * group.rank, self._size) if owner is None else 0
        self._span = slice(start, min(start + self.width * self.is_here, self._size))
        self._home = yuloh.CPUPlace() if offload else param.place
        with extend.eagerly(), yuloh.no_grad():
            self.local: Final = nn.Parameter(yuloh.clone(self.cut(param)), name=param.name)
        vars(self.local)["share_of"] = param
        self.released: bool = False  # whether `param` has given up its memory
        self.follow()

    def follow(self) -> None:
        """Give the share the settings that the parameter has now."""
        self.local.stop_gradient = self.param.stop_gradient
        for name in _SETTINGS:
            if hasattr(self.param, name):
                setattr(self.local, name, getattr(self.param, name))

    def refresh(self) -> None:
        """Give the share the values that the parameter has now.

        If that has become narrower, as under `amp.decorate`, the share is its master copy, and
        keeps its digits where the two agree.
        """
        values = self.cut(self.param)
        if values.dtype != self.local.dtype:
            agree = extend.as_type(self.local, values.dtype) == values
            values = yuloh.where(agree, self.local, extend.as_type(values, self.local.dtype))
        extend.write(self.local, values)

    def cut(self, whole: Tensor) -> Tensor:
        """Return this rank's share of a tensor shaped like the parameter."""
        return self.received(flat(whole)[self._span])

    def received(self, row: Tensor) -> Tensor:
        """Return a row that starts with this rank's share, as that share."""
        row = row[: self._span.stop - self._span.start]
        whole = self.owner == self._group.rank
        return _at(extend.reshaped(row, self.shape) if whole else row, self._home)

    def rows(self, whole: Tensor) -> Tensor:
        """Return a row of `width` for each rank, with its share of the flat `whole`."""
        count = self._group.nranks
        if self.owner is None:
            return extend.reshaped(_padded(whole, count * self.width), (count, self.width))
        nothing = yuloh.zeros_like(whole)
        return yuloh.stack([whole if rank == self.owner else nothing for rank in range(count)])

    def row(self, share: Tensor) -> Tensor:
        """Return this rank's `share` as its row."""
        return _padded(flat(_at(share, self._place)), self.width)

    def joined(self, rows: Tensor) -> Tensor:
        """Undo `rows`, and give the result the parameter's shape."""
        whole = flat(rows)[: self._size] if self.owner is None else rows[self.owner]
        return extend.reshaped(whole, self.shape)

    def gathered(self, share: Tensor) -> Tensor:
        """Return the whole of which each rank gives its `share`."""
        return self.joined(functional.all_gather(self.row(share), self._group, None))

    def described(self, weight: ShardedWeight) -> ShardedWeight:
        """Return the share as a piece of the model, given the parameter as one."""
        if self.owner is not None:
            return weight.like(weight.key, self.local)
        block = weight.local_shape, weight.global_shape, weight.global_offset
        return ShardedWeight(weight.key, self.local, *block, True, self._span)

    def release(self) -> None:
        """Free the parameter's memory. Each operation that reads it then gathers it."""
        if not self.released:
            self.released = True
            kind = extend.array_type(self.shape, self.param.dtype, self._place, kind="custom")
            extend.rebind(self.param, extend.wrap(_Absent(self), kind))
            _absent[id(self.param)] = self

    def restore(self) -> None:
        """Undo `release`."""
        if self.released:
            with yuloh.no_grad():
                extend.rebind(self.param, yuloh.clone(self.gathered(self.local)))
            self.released = False
            del _absent[id(self.param)]

    def in_use(self) -> Tensor:
        """Return the whole parameter, whose gradient reaches the shares as the ranks' mean."""
        self.local.stop_gradient = self.param.stop_gradient
        share: Tensor = self.local
        if not share.stop_gradient and yuloh.is_grad_enabled():
            share = _MEAN_GRADIENT(share, count=self._group.nranks)
        return self.gathered(share)


_MEAN_GRADIENT: Final = extend.Primitive(
    "mean_gradient",
    infer=lambda x, count: x.spec,
    kernel=lambda x, count: x,
    gpu_kernel=lambda x, count: x,
    grads=[lambda g, _, count: g / count],
    saves="types",
    widens=False,
)
_absent: Final[weakref.WeakValueDictionary[int, Shard]] = weakref.WeakValueDictionary()


class _Absent:
    """What a released parameter holds. The backward pass does not keep it either."""

    def __init__(self, shard: Shard) -> None:
        self.shape = shard.shape
        self._shard = shard

    def dispatch(
        self, op: extend.Op, args: Sequence[Tensor], attrs: Mapping[str, object]
    ) -> tuple[Tensor, ...]:
        shards = [_absent[id(x)] for x in args if id(x) in _absent] or [self._shard]
        wholes = {id(shard.param): shard.in_use() for shard in shards}
        if not any(id(x) in wholes for x in args):
            raise RuntimeError("a parameter that is sharded at stage 3 cannot be copied or changed")
        outer = outer_saver()

        def save(x: Tensor) -> Getter:
            for shard in shards:
                whole = wholes[id(shard.param)]
                if shape_of(x) == shard.shape and x.data_ptr() == whole.data_ptr():
                    return functools.partial(shard.gathered, shard.local)
            return outer(x)

        try:
            with saving(save):
                return op.apply(tuple(wholes.get(id(x), x) for x in args), attrs)
        finally:
            wholes.clear()  # the tape holds on to `save`

    def to_host(self) -> HostArray:
        with yuloh.no_grad():
            return extend.to_host(self._shard.gathered(self._shard.local))
