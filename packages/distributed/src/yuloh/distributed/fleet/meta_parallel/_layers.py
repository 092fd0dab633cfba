"""A model described as a list of layers, of which each rank builds only its own stage."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, TypeAlias

from yuloh import Tensor, nn
from yuloh.distributed._buckets import reduce_gradients
from yuloh.distributed._group import Group, get_rank, get_world_size, group_of
from yuloh.distributed._wire import ReduceOp
from yuloh.distributed.fleet.base import topology as grids
from yuloh.distributed.fleet.base.topology import CommunicateTopology
from yuloh.distributed.fleet.recompute import recompute
from yuloh.distributed.parallel import share_tensors

Step: TypeAlias = Callable[..., Any]  # stages pass each other whatever they like


class LayerDesc:
    """A layer that is not built yet: its class, and the arguments for that."""

    def __init__(
        self, layer_func_or_spec: Callable[..., nn.Layer], *inputs: object, **kwargs: object
    ) -> None:
        if isinstance(layer_func_or_spec, nn.Layer) or not callable(layer_func_or_spec):
            raise TypeError(f"LayerDesc takes the class of a layer, not {layer_func_or_spec!r}")
        self.layer_func: Final = layer_func_or_spec
        self.inputs: Final = inputs
        self.kwargs: Final = kwargs

    def build_layer(self, **extra_kwargs: object) -> nn.Layer:
        """Return the layer."""
        return self.layer_func(*self.inputs, **self.kwargs | extra_kwargs)

    def __repr__(self) -> str:
        arguments = [*map(repr, self.inputs), *(f"{k}={v!r}" for k, v in self.kwargs.items())]
        return f"{_kind(self)}({', '.join(arguments)})"


class SharedLayerDesc(LayerDesc):
    """A layer that stands wherever this `key` does, called there as `forward_func(layer, ...)`.

    Each such stage builds it, and they keep its `shared_weight_attr`, one name or several, equal.
    """

    def __init__(
        self,
        key: str,
        layer_func: Callable[..., nn.Layer],
        forward_func: Step | None = None,
        shared_weight_attr: str | Sequence[str] = "weight",
        *inputs: object,
        **kwargs: object,
    ) -> None:
        super().__init__(layer_func, *inputs, **kwargs)
        self.layer_name: Final = key
        self.forward_func: Final = forward_func
        names = [shared_weight_attr] if isinstance(shared_weight_attr, str) else shared_weight_attr
        self.shared_weight_attr: Final[list[str]] = list(names)


def _kind(item: object) -> str:
    maker = item.layer_func if isinstance(item, LayerDesc) else item
    return str(getattr(maker, "__name__", type(maker).__name__))


def _bounds(items: Sequence[object], parts: int, method: str | Sequence[int]) -> list[int]:
    """Return where each part begins, and the number of items."""
    if not isinstance(method, str):
        bounds = [*method, len(items)][: parts + 1] if len(method) <= parts + 1 else []
    elif method == "uniform":  # the last parts take what is left over
        size, extra = divmod(len(items), parts)
        bounds = [0, *itertools.accumulate(size + (i >= parts - extra) for i in range(parts))]
    elif method.startswith("layer:"):
        pattern = re.compile(method.removeprefix("layer:"), re.IGNORECASE)
        ends = [i + 1 for i, item in enumerate(items) if pattern.search(_kind(item))]
        if not ends or len(ends) % parts:
            raise ValueError(f"PipelineLayer: {len(ends)} of {method} do not divide into {parts}")
        bounds = [0, *ends[len(ends) // parts - 1 :: len(ends) // parts][:-1], len(items)]
    else:
        raise ValueError(f'PipelineLayer: seg_method is "uniform" or "layer:NAME", not {method!r}')
    rising = all(a < b for a, b in itertools.pairwise(bounds))
    if len(bounds) != parts + 1 or bounds[0] or bounds[-1] != len(items) or not rising:
        raise ValueError(f"PipelineLayer: {method} cuts {len(items)} layers into no {parts} parts")
    return bounds


class PipelineLayer(nn.Layer):
    """This rank's stage of `layers`, each of which gets what the one before it returns.

    `seg_method` is "uniform", "layer:NAME" for equal numbers of the layers whose class names match,
    or the index at which each stage begins. With `num_virtual_pipeline_stages`, each rank has that
    many shorter runs, dealt out in turn. Runs of `recompute_interval` layers are recomputed.
    """

    def __init__(
        self,
        layers: Sequence[LayerDesc | Step],
        num_stages: int | None = None,
        topology: CommunicateTopology | None = None,
        loss_fn: Step | Sequence[Step] | None = None,
        seg_method: str | Sequence[int] = "uniform",
        recompute_interval: int = 0,
        recompute_ctx: Mapping[str, object] | None = None,
        num_virtual_pipeline_stages: int | None = None,
        use_cudagraph: bool = False,
        use_dualpipev: bool = False,
    ) -> None:
        super().__init__()
        asked = {"use_cudagraph": use_cudagraph, "use_dualpipev": use_dualpipev}
        asked |= {key: bool((recompute_ctx or {}).get(key)) for key in ("offload", "partition")}
        if any(asked.values()):
            raise ValueError(f"PipelineLayer: there is no {next(filter(asked.get, asked))}")
        self._line = _pipeline_ranks(num_stages, topology)
        self._num_stages, self._stage_id = len(self._line), self._line.index(get_rank())
        self._virtual, self._recompute_interval = (
            num_virtual_pipeline_stages or 1,
            recompute_interval,
        )
        self._loss_fn: list[Step] = (
            list(loss_fn) if isinstance(loss_fn, Sequence) else [loss_fn] if loss_fn else []
        )
        items = list(layers)
        self.segment_parts: list[int] = _bounds(items, self._num_stages * self._virtual, seg_method)
        self.shared_layers: nn.LayerDict = nn.LayerDict()
        spans = list(itertools.pairwise(self.segment_parts))[self._stage_id :: self._num_stages]
        self._chunks = [[self._built(i, items[i]) for i in range(*span)] for span in spans]
        self.run_function: list[Step] = [step for chunk in self._chunks for step in chunk]
        self._shared = self._share(items)

    def _built(self, index: int, item: LayerDesc | Step) -> Step:
        if isinstance(item, SharedLayerDesc):
            if item.layer_name not in self.shared_layers:
                self.shared_layers[item.layer_name] = item.build_layer()
            layer = self.shared_layers[item.layer_name]
            return functools.partial(item.forward_func, layer) if item.forward_func else layer
        step = item.build_layer() if isinstance(item, LayerDesc) else item
        if not callable(step):
            raise TypeError(f"PipelineLayer: layer {index} is {item!r}, which cannot be called")
        return self.add_sublayer(str(index), step) if isinstance(step, nn.Layer) else step

    def _share(self, items: Sequence[object]) -> list[tuple[list[Tensor], Group]]:
        found = []
        for key, layer in sorted(self.shared_layers.items(), key=lambda pair: pair[0]):
            uses = {
                index: item
                for index, item in enumerate(items)
                if isinstance(item, SharedLayerDesc) and item.layer_name == key
            }
            stages = sorted(set(map(self.get_stage_from_index, uses)))
            own = next(d for i, d in uses.items() if self.get_stage_from_index(i) == self._stage_id)
            weights = [getattr(layer, name) for name in own.shared_weight_attr]
            group = group_of([self._line[stage] for stage in stages])
            for weight in weights:
                vars(weight)["is_firstly_shared"] = group.rank == 0  # so that a norm counts it once
            share_tensors(weights, group, group.ranks[0])
            found.append((weights, group))
        return found

    def get_stage_from_index(self, layer_idx: int) -> int:
        """Return the stage that has the layer at this index."""
        if not 0 <= layer_idx < self.segment_parts[-1]:
            raise IndexError(f"there are {self.segment_parts[-1]} layers, and none at {layer_idx}")
        return sum(start <= layer_idx for start in self.segment_parts[1:]) % self._num_stages

    def get_num_virtual_stages(self) -> int:
        """Return the number of runs of layers that each rank has."""
        return self._virtual

    def allreduce_shared_weight_gradients(self) -> None:
        """Add up the gradients that the stages have for each shared weight."""
        for weights, group in self._shared:
            reduce_gradients(weights, group, ReduceOp.SUM)

    def forward(
        self, input: Any, chunk_id: int | None = None
    ) -> Any:  # as the layers take and give
        steps = self.run_function if chunk_id is None else self._chunks[chunk_id]
        if (length := self._recompute_interval) > 0 and self.training:
            runs = [steps[start : start + length] for start in range(0, len(steps), length)]
            steps = [functools.partial(recompute, _whole_calls, run) for run in runs]
        return _whole_calls(steps, input)


def _whole_calls(steps: Sequence[Step], value: object) -> object:
    """Call the steps in turn. A tuple stays one argument."""
    return functools.reduce(lambda given, step: step(given), steps, value)


def _pipeline_ranks(num_stages: int | None, topology: CommunicateTopology | None) -> list[int]:
    """Return the rank of each stage of this rank's pipeline."""
    if topology is None and (groups := grids.current()) is not None:
        topology = groups.topology()
    if topology is None:
        if not num_stages or get_world_size() % num_stages:
            raise ValueError(f"PipelineLayer: {get_world_size()} ranks make no {num_stages} stages")
        topology = CommunicateTopology(
            ["data", "pipe"], [get_world_size() // num_stages, num_stages]
        )
    if num_stages not in (None, topology.get_dim("pipe")):
        raise ValueError(
            f"PipelineLayer: the grid has {topology.get_dim('pipe')} stages, not {num_stages}"
        )
    return next(line for line in topology.get_comm_list("pipe") if get_rank() in line)
