"""The three stages of sharding, as one call."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import yuloh
from yuloh import Tensor, nn
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._objects import gathered
from yuloh.distributed._rows import size_of
from yuloh.distributed._wrapping import Loaded, States, Wrapper
from yuloh.distributed.parallel import share_tensors
from yuloh.distributed.sharding._optimizer import ShardedOptimizer
from yuloh.distributed.sharding._shards import Shard
from yuloh.extend.sharded import ShardedWeight
from yuloh.extend.training import IncompatibleKeys
from yuloh.optimizer import Optimizer

S = TypeVar("S", bound="yuloh.amp.GradScaler | None")


class ShardedModel(Wrapper):
    """A model whose training `group_sharded_parallel` has divided.

    At stage 3 every rank must take part in whatever reads a parameter, `state_dict` included.
    """

    def __init__(
        self, layers: nn.Layer, group: Group, shards: Sequence[Shard], replicas: Group | None
    ) -> None:
        super().__init__(layers)
        self._shards, self._groups = shards, [group, *filter(None, [replicas])]
        self._released = {id(shard.param): shard for shard in shards if shard.released}

    def _local_parameters(self) -> list[Tensor]:
        return [shard.local for shard in self._shards]

    def resident_bytes(self) -> int:
        """Return the memory that the parameters take on this rank between operations."""
        whole = [p for p in self.parameters() if id(p) not in self._released]
        return sum(size_of(x) * x.dtype.itemsize for x in (*whole, *self._local_parameters()))

    def get_all_parameters(self, convert2cpu: bool = False) -> list[nn.Parameter]:
        """Make the parameters whole until the next forward pass, and return them."""
        for shard in self._released.values():
            shard.restore()
        if convert2cpu:
            return [nn.Parameter(p.cpu(), name=p.name) for p in self.parameters()]
        return self.parameters()

    def _release(self) -> None:
        with yuloh.no_grad():
            for shard in self._released.values():
                if not shard.released:
                    shard.refresh()
                    shard.release()

    @contextlib.contextmanager
    def _whole(self) -> Iterator[None]:
        self.get_all_parameters()
        try:
            yield
        finally:
            self._release()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:  # whatever the layers take and give
        self._release()
        return super().forward(*inputs, **kwargs)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for x in (*self.parameters(), *self._local_parameters()):
            x.clear_gradient(set_to_zero)

    def state_dict(
        self,
        destination: States | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> States:
        state = super().state_dict(
            destination, include_sublayers, structured_name_prefix, use_hook, keep_vars,
            prefix=prefix,
        )  # fmt: skip
        with yuloh.no_grad():
            for key, x in state.items():
                if (shard := self._released.get(id(x))) and shard.released:
                    state[key] = nn.Parameter(shard.gathered(shard.local), name=x.name)
        return state

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        self._release()
        weights = super().sharded_state_dict(structured_name_prefix)
        for key, weight in list(weights.items()):
            if shard := self._released.get(id(weight.local_tensor)):
                del weights[key]
                if shard.is_here:
                    weights[key] = shard.described(weight)
        return weights

    def set_state_dict(
        self, state_dict: Loaded, use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        with self._whole():
            return super().set_state_dict(state_dict, use_structured_name)

    set_dict = set_state_dict
    load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Loaded, strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        with self._whole():
            return super().load_state_dict(state_dict, strict, assign)


def _excluded(model: nn.Layer, kinds: Sequence[str | int]) -> set[int]:
    layers = [
        layer
        for layer in model.sublayers(include_self=True)
        if type(layer).__name__ in kinds or id(layer) in kinds
    ]
    return {id(param) for layer in layers for param in layer.parameters()}


def group_sharded_parallel(
    model: nn.Layer,
    optimizer: Optimizer,
    level: Literal["os", "os_g", "p_g_os"],
    scaler: S = None,  # type: ignore[assignment]  # None is one of the things that S may be
    group: Group | None = None,
    offload: bool = False,
    sync_buffers: bool = False,
    buffer_max_size: int = 8388608,
    segment_size: int = 1048576,
    sync_comm: bool = False,  # noqa: ARG001
    dp_group: Group | None = None,
    exclude_layer: Sequence[str | int] | None = None,
) -> tuple[ShardedModel, ShardedOptimizer, S]:
    """Return the model, optimizer and scaler to train with, each rank on its own samples.

    The ranks of `group` divide the optimizer's state at `level` "os", the gradients too at "os_g",
    and at "p_g_os" also each parameter of `segment_size` elements or more, unless `exclude_layer`
    has its layer's `id` or class name. Those of `dp_group` have the same shares.

    All start from the first rank's parameters, and with `sync_buffers` from its buffers. `offload`
    keeps the shares in main memory. A message has about `buffer_max_size` bytes, and is always
    waited for, which is what `sync_comm` asks.

    Examples:
        >>> layer = nn.Linear(2, 2)
        >>> adam = yuloh.optimizer.Adam(parameters=layer.parameters())
        >>> model, adam, _ = yuloh.distributed.sharding.group_sharded_parallel(layer, adam, "os_g")
        >>> model(yuloh.ones([2])).sum().backward()
        >>> adam.step()
    """
    if level not in ("os", "os_g", "p_g_os"):
        raise ValueError(f"group_sharded_parallel: level must be os, os_g or p_g_os, not {level!r}")
    if not isinstance(model, nn.Layer):
        raise TypeError(f"group_sharded_parallel: expected a Layer, not {type(model).__name__}")
    members = group_or_default(group)
    for each in filter(None, (members, dp_group)):
        buffers = model.buffers() if sync_buffers else []
        share_tensors([*model.parameters(), *buffers], each, each.ranks[0])
    sharded = ShardedOptimizer(optimizer, members, dp_group, buffer_max_size, offload)
    shards = sharded.shards
    if level == "p_g_os":
        known, kept = {id(shard.param) for shard in shards}, _excluded(model, exclude_layer or ())
        frozen = [p for p in model.parameters() if id(p) not in known and p.stop_gradient]
        shards += [Shard(p, members, None, offload) for p in frozen if size_of(p) >= segment_size]
        written = _statistics(model)
        for shard in shards:
            if size_of(shard.param) >= segment_size and id(shard.param) not in kept | written:
                shard.release()
    if level != "os":
        sharded.drop_gradients_early()
    return ShardedModel(model, members, shards, dp_group), sharded, scaler


def _statistics(model: nn.Layer) -> set[int]:
    """Return the running statistics, which are parameters that the forward pass writes."""
    return {id(p) for name, p in model.named_parameters() if name.endswith(("_mean", "_variance"))}


def save_group_sharded_model(
    model: nn.Layer, output: str | os.PathLike[str], optimizer: Optimizer | None = None
) -> None:
    """Write the whole states as model.pdmodel and model.pdopt in the folder `output`.

    Every rank calls this. `yuloh.load` reads them, for any number of ranks or for one process.
    """
    if not isinstance(model, ShardedModel) or not isinstance(optimizer, ShardedOptimizer | None):
        raise ValueError("save_group_sharded_model: give it what group_sharded_parallel returned")
    if os.path.isfile(output):
        raise ValueError(f"save_group_sharded_model: {output} is a file, not a folder")
    states: dict[str, object] = {"model.pdmodel": model.state_dict()}
    if optimizer is not None:
        states["model.pdopt"] = optimizer.whole_state_dict()
    if all(group.rank == 0 for group in model._groups):
        for name, state in states.items():
            yuloh.save(state, Path(output, name))
    for group in model._groups:
        gathered(None, group, "save_group_sharded_model")
