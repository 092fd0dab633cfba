"""An optimizer of which each rank keeps and updates only its share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

import yuloh
from yuloh import Tensor, extend, nn
from yuloh import optimizer as optimizers
from yuloh.distributed import _functional as functional
from yuloh.distributed._buckets import Bucket, Gradients, Watch, in_buckets, reduce_gradients
from yuloh.distributed._clipping import any_rank, spread
from yuloh.distributed._group import Group
from yuloh.distributed._objects import gathered
from yuloh.distributed._rows import size_of
from yuloh.distributed.sharding._shards import Shard
from yuloh.extend import optimizers as surgery
from yuloh.extend import shape_of
from yuloh.extend.sharded import ShardedWeight
from yuloh.optimizer import Optimizer

# These treat each element by itself. Any other may look at a whole tensor, and so gets whole ones.
_ELEMENTWISE: Final = (
    optimizers.SGD, optimizers.Momentum, optimizers.Adam, optimizers.AdamW, optimizers.Adamax,
    optimizers.Adagrad, optimizers.Adadelta, optimizers.RMSProp, optimizers.NAdam, optimizers.RAdam,
)  # fmt: skip
_MASTERS: Final = "master_weights"


def _owners(params: Sequence[Tensor], count: int) -> dict[int, int]:
    """Give each parameter, the largest first, to the rank that has the least so far."""
    loads, owners = [0] * count, {}
    for param in sorted(params, key=size_of, reverse=True):
        owners[id(param)] = owner = loads.index(min(loads))
        loads[owner] += size_of(param)
    return owners


def _mapped(state: Mapping[str, Any], change: Callable[[str, Any], object]) -> dict[str, Any]:
    """Return a state dict with each slot and master changed, or dropped if that gives None."""
    changed = {
        key: _mapped(value, change) if key == _MASTERS
        else value if isinstance(value, Mapping) else change(key, value)
        for key, value in state.items()
    }  # fmt: skip
    return {key: value for key, value in changed.items() if value is not None}


class ShardedOptimizer(surgery.OptimizerWrapper):
    """Trains the ranks' shares with `optimizer`, on gradients that are averaged over the ranks.

    The ranks of `replicas` have the same shares. `limit` is the bytes of one message.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        group: Group,
        replicas: Group | None = None,
        limit: float = 1 << 25,
        offload: bool = False,
    ) -> None:
        super().__init__(optimizer)
        if isinstance(optimizer, surgery.OptimizerWrapper | optimizers.LBFGS):
            raise TypeError(f"a {type(optimizer).__name__} cannot be sharded")
        params, earlier = surgery.trained_by(optimizer), optimizer.state_dict()
        self._sliced = type(optimizer) in _ELEMENTWISE
        owners = {} if self._sliced else _owners(params, group.nranks)
        self._group, self._replicas, self._limit = group, replicas, limit
        self._shards = {id(p): Shard(p, group, owners.get(id(p)), offload) for p in params}
        self._whole = surgery.twin_of(optimizer, lambda param: param)
        self._watch: Watch | None = None
        surgery.replace_parameters(
            optimizer, lambda p: shard.local if (shard := self._shards[id(p)]).is_here else None
        )
        parts = ([group], None, []) if self._sliced else ([], None, [group])
        surgery.replace_clips(optimizer, lambda clip: spread(clip, *parts))
        if earlier.keys() - {"LR_Scheduler"}:
            self._load_whole(earlier)

    @property
    def shards(self) -> list[Shard]:
        """How each parameter is divided."""
        return list(self._shards.values())

    def _resident(self) -> list[Tensor]:
        return [s.param for s in self.shards if not s.released and not s.param.stop_gradient]

    def drop_gradients_early(self) -> None:
        """Keep only this rank's share of each gradient from the moment that it is complete."""
        resident = [shard.param for shard in self.shards if not shard.released]
        self._watch = Watch(resident, self._scatter_and_drop, limit=self._limit)

    def _scatter_and_drop(self, _index: int, bucket: Bucket, _last: bool) -> None:
        with yuloh.no_grad():
            self._scatter(bucket, adds=True)
        for param in bucket:
            param.clear_gradient(False)

    def _scatter(self, bucket: Bucket, *, adds: bool) -> None:
        shards, gradients = [self._shards[id(p)] for p in bucket], Gradients(bucket)
        rows = [shard.rows(row) for shard, row in zip(shards, gradients.rows, strict=True)]
        marks = yuloh.expand(gradients.marks, [self._group.nranks, len(bucket)])
        mine = functional.reduce_scatter(yuloh.concat([*rows, marks], 1), self._group, 0, "avg")[0]
        start = 0
        for shard, used in zip(shards, gradients.used(mine), strict=True):
            if used:
                grad = shard.received(mine[start:])
                earlier = extend.read_grad(shard.local) if adds else None
                shard.local.grad = grad if earlier is None else earlier + grad
            start += shard.width

    def collect(self) -> None:
        for shard in self.shards:
            shard.follow()
            if not shard.released:  # the model may have been loaded or changed since the last step
                shard.refresh()
        if self._watch is None:
            for bucket in in_buckets(self._resident(), self._limit):
                self._scatter(bucket, adds=False)
        if self._replicas is not None:
            reduce_gradients(surgery.trained_by(self.inner), self._replicas, limit=self._limit)

    def agree(self, overflow: Tensor) -> Tensor:
        return any_rank(overflow, [self._group])

    def update(self) -> None:
        self.inner.step()
        for bucket in in_buckets(self._resident(), self._limit):
            shards, start = [self._shards[id(p)] for p in bucket], 0
            mine = yuloh.concat([shard.row(shard.local) for shard in shards])
            rows = functional.all_gather(mine, self._group, None)
            for shard in shards:
                extend.write(shard.param, shard.joined(rows[:, start : start + shard.width]))
                start += shard.width

    def clear_grad(self, set_to_zero: bool = True) -> None:
        super().clear_grad(set_to_zero)
        for shard in self.shards:
            shard.param.clear_gradient(set_to_zero)
            shard.local.clear_gradient(set_to_zero)

    def _by_local(self) -> dict[str, tuple[Shard, bool]]:
        shards = {id(shard.local): shard for shard in self.shards}
        slots = surgery.saved_slots(self.inner).items()
        return {key: (shards[id(slot.param)], slot.elementwise) for key, slot in slots}

    def whole_state_dict(self) -> dict[str, Any]:
        """Return the state that one process would have. Every rank must call this."""
        state, slots = self.inner.state_dict(), self._by_local()
        if self._sliced:
            with yuloh.no_grad():
                return _mapped(state, lambda k, x: slots[k][0].gathered(x) if slots[k][1] else x)
        # Generated names may differ between ranks, but the order of the slots does not.
        self._whole._multi_precision = self.inner._multi_precision
        keys, masters = list(surgery.saved_slots(self._whole)), state.pop(_MASTERS, {})
        own = {
            index: (key in masters, masters[key] if key in masters else state[key])
            for index, key in enumerate(keys)
            if key in slots and (key in masters or key in state)
        }
        whole = {key: value for key, value in state.items() if key not in slots}
        found = {index: slot for part in gathered(own, self._group) for index, slot in part.items()}
        for index, (is_master, x) in sorted(found.items()):
            (whole.setdefault(_MASTERS, {}) if is_master else whole)[keys[index]] = x
        return whole

    def _load_whole(self, state: Mapping[str, Any]) -> None:
        # An optimizer over the whole parameters knows how to match names that have changed.
        def stand_in(param: Tensor) -> Tensor:
            with yuloh.no_grad():
                return nn.Parameter(yuloh.clone(param), name=param.name)

        whole, slots = surgery.twin_of(self._whole, stand_in), self._by_local()
        whole._multi_precision = self.inner._multi_precision
        whole.set_state_dict(state)

        def cut(key: str, x: Tensor) -> Tensor | None:
            shard, elementwise = slots.get(key, (None, False))
            return None if shard is None else shard.cut(x) if elementwise else x

        self.inner.set_state_dict(_mapped(whole.state_dict(), cut))

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load this rank's own state, or its share of a whole one from any number of ranks."""
        shapes: list[tuple[int, ...]] = []
        _mapped(state_dict, lambda _, x: shapes.append(tuple(x.shape)))
        if self._sliced:
            own = {(1,), *(shape_of(shard.local) for shard in self.shards)}
            is_whole = not own.issuperset(shapes)
        else:
            is_whole = len(shapes) > len(self._by_local())
        if any(gathered(is_whole, self._group, "set_state_dict")):
            self._load_whole(state_dict)
        else:
            self.inner.set_state_dict(state_dict)

    def sharded_state_dict(
        self, model_sharded_state_dict: Mapping[str, ShardedWeight]
    ) -> dict[str, ShardedWeight]:
        weights = dict(model_sharded_state_dict)
        for key, weight in weights.items():
            if (shard := self._shards.get(id(weight.local_tensor))) and shard.is_here:
                weights[key] = shard.described(weight)
        return self.inner.sharded_state_dict(weights)
