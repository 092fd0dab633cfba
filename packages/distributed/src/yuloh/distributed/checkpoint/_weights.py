"""What each rank holds of the tensors in a state dict."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._objects import gathered
from yuloh.distributed.auto_parallel._array import layout_of, piece_of
from yuloh.distributed.checkpoint._renaming import Config, Getter, Renamed
from yuloh.extend import shape_of
from yuloh.extend.sharded import Assembly, Block, ShardedWeight

ShardedStateDict: TypeAlias = dict[str, ShardedWeight]
State: TypeAlias = Mapping[str, Any]  # tensors, their pieces, plain values, or dicts like itself


class Leaf(NamedTuple):
    """One value of a nested state dict."""

    path: tuple[str, ...]
    holder: MutableMapping[str, Any]

    @property
    def value(self) -> object:
        """The value."""
        return self.holder[self.path[-1]]

    @property
    def is_tensor(self) -> bool:
        """Whether it is a tensor or a piece of one."""
        return isinstance(self.value, Tensor | ShardedWeight)


def leaves(state: State, path: tuple[str, ...] = ()) -> dict[str, Leaf]:
    """Return the values of `state` by their keys, which are joined with dots."""
    if not isinstance(state, MutableMapping):
        raise TypeError(f"state_dict must be a dict, not {type(state).__name__}")
    found: dict[str, Leaf] = {}
    for name, value in state.items():
        if not isinstance(name, str):
            raise TypeError(f"the keys of a state dict must be strings, not {name!r}")
        here = (*path, name)
        more = (
            leaves(value, here)
            if isinstance(value, Mapping)
            else {".".join(here): Leaf(here, state)}
        )
        if twice := more.keys() & found.keys():
            raise ValueError(f"two entries of the state dict have the key {twice.pop()!r}")
        found |= more
    return found


class Held(NamedTuple):
    """A tensor's whole shape, and this rank's block of it, if it has one."""

    tensor: Tensor
    shape: tuple[int, ...]
    block: Block | None

    @classmethod
    def of(cls, value: Any) -> Held:  # a tensor, or a piece of one
        """Return what this rank has of `value`."""
        if getattr(value, "is_distributed", False) and not value.is_dist():
            raise ValueError(
                f"{value.name!r} is one rank's piece of a weight, and does not say which. Use "
                "sharded_state_dict() in place of state_dict()."
            )
        weight = value if isinstance(value, ShardedWeight) else ShardedWeight.whole("", value)
        x, span = weight.local_tensor, weight.flattened_range
        if (layout := layout_of(x)) is not None:
            piece = layout.boxed().piece(shape_of(x))
            return cls(x, shape_of(x), piece and Block(*piece))
        block = Block(weight.global_offset, weight.local_shape)
        if span is not None:
            start = span.start or 0
            block = block._replace(span=(start, start + shape_of(x)[0]))
        return cls(x, weight.global_shape, block)

    def values(self) -> Tensor:
        """Return the block's values. Parts of a sum are added up, which takes the whole mesh."""
        layout, x = layout_of(self.tensor), self.tensor.detach()
        return x if layout is None else piece_of(x, layout.boxed())


def shard_weight(key: str, weight: Tensor, axis: int, group: Group | None) -> ShardedWeight:
    """Return `weight` as this rank's piece of a tensor that `group` has cut evenly along `axis`."""
    if not -weight.ndim <= axis < weight.ndim:
        raise ValueError(f"shard_weight: {key!r} has no axis {axis}; its shape is {weight.shape}")
    members, shape, offset = group_or_default(group), list(shape_of(weight)), [0] * weight.ndim
    offset[axis], shape[axis] = members.rank * shape[axis], members.nranks * shape[axis]
    return ShardedWeight(key, weight, shape_of(weight), shape, offset)


def build_sharded_state_dict(
    state_dict: Mapping[str, Tensor],
    shard_rules: Mapping[str, int] | None = None,
    prefix: str = "",
    group: Group | None = None,
) -> ShardedStateDict:
    """Return the tensors as whole ones, but for those that `shard_rules` gives an axis.

    They are cut along it by `group`, by default the tensor-parallel group of `fleet`.
    """
    rules = shard_rules or {}
    if rules and group is None:
        from yuloh.distributed import fleet

        group = fleet.get_hybrid_communicate_group().get_model_parallel_group()
    return {
        prefix + key: shard_weight(prefix + key, x, rules[key], group)
        if key in rules
        else ShardedWeight.whole(prefix + key, x)
        for key, x in state_dict.items()
    }


def _whole(key: str, weights: Mapping[str, ShardedWeight], group: Group) -> Tensor:
    mine = None
    if key in weights:
        held = Held.of(weights[key])
        values = extend.to_host(held.values())
        mine = held.block and (held.shape, held.block, values)
    pieces = list(filter(None, gathered(mine, group, "full")))
    shape = pieces[0][0]
    whole = Assembly(key, Block((0,) * len(shape), shape))
    for _, block, values in pieces:
        whole.add(block, values)
    result = whole.result()
    return yuloh.to_tensor(pieces[0][2].reshape(shape) if result is None else result)


def full_weights(
    weights: Mapping[str, ShardedWeight],
    process_group: Group | None = None,
    *,
    aoa_config: Config | None = None,
    memory_growth_threshold: int | None = None,  # noqa: ARG001
) -> Iterator[tuple[str, Tensor]]:
    """Yield each tensor that any rank has a piece of, whole, in the order of the keys.

    Only what the next tensor is made of is gathered, whatever `memory_growth_threshold` allows.
    """
    group = group_or_default(process_group)
    told = gathered({key: weight.is_whole for key, weight in weights.items()}, group, "full")
    getters: dict[str, Getter] = {
        key: functools.partial(_whole, key, weights, group) for keys in told for key in keys
    }
    if aoa_config is not None:
        is_cut = not all(all(keys.values()) for keys in told)
        getters = Renamed(aoa_config, getters, is_cut=is_cut).results
    for key in sorted(getters):
        yield key, getters[key]()
