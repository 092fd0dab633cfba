"""Spreading a model that was written for one process, by the names of its layers."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

from yuloh import Tensor, nn
from yuloh.distributed._nests import each_tensor
from yuloh.distributed.auto_parallel._array import layout_of, resharded
from yuloh.distributed.auto_parallel._loader import ShardDataloader
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, checked_mesh, world_mesh
from yuloh.distributed.auto_parallel._moves import Layout
from yuloh.distributed.auto_parallel._plans import PlanBase
from yuloh.distributed.auto_parallel._training import replicate, shard_optimizer, stage
from yuloh.optimizer import Optimizer

L = TypeVar("L", bound=nn.Layer)
Opt = TypeVar("Opt", bound=Optimizer)
Layers = Mapping[str, nn.Layer]


class SplitPoint(enum.Enum):
    """Whether a new stage of a pipeline begins before a layer or after it."""

    BEGINNING = 0
    END = 1


def _only(config: Mapping[str, Any] | None, what: str, keys: Collection[str]) -> dict[str, Any]:
    given = {key: value for key, value in (config or {}).items() if value}
    if unknown := given.keys() - keys:
        raise ValueError(f"parallelize: {what} reads {list(keys)}, and not {sorted(unknown)}")
    return given


def _matching(layers: Layers, pattern: str) -> list[str]:
    found = [name for name in layers if name == pattern or re.fullmatch(pattern, name)]
    if not found:
        raise ValueError(f"parallelize: no layer is called {pattern!r}; see named_sublayers()")
    return found


def _inside(name: str, outer: str) -> bool:
    return name == outer or name.startswith(f"{outer}.") or not outer


def _listed(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value


def _split_points(
    layers: Layers, spec: str | Sequence[str] | Mapping[str, SplitPoint], count: int
) -> dict[str, SplitPoint]:
    if isinstance(spec, Mapping):
        return {name: SplitPoint(at) for key, at in spec.items() for name in _matching(layers, key)}
    blocks = [name for stem in _listed(spec) for name in _matching(layers, rf"{stem}\.\d+")]
    if len(blocks) < count:
        raise ValueError(f"parallelize: {len(blocks)} layers do not fill {count} stages")
    return {blocks[i * len(blocks) // count]: SplitPoint.BEGINNING for i in range(1, count)}


def _arriving(layer: nn.Layer, mesh: ProcessMesh) -> None:
    def here(x: Tensor) -> Tensor:
        if (layout := layout_of(x)) is None or layout.mesh == mesh:
            return x
        alike = layout.mesh.shape == mesh.shape
        return resharded(x, Layout(mesh, layout.settled()[1]) if alike else Layout.whole(mesh))

    layer.register_forward_pre_hook(
        lambda _, inputs, kwargs: each_tensor(here, (inputs, kwargs)),
        prepend=True,
        with_kwargs=True,
    )


def _pipelined(
    layers: Layers, mesh: ProcessMesh, config: Mapping[str, Any]
) -> dict[str, ProcessMesh]:
    """Return the mesh of each layer, and make the layers fetch their inputs there."""
    if "split_spec" not in config:
        raise ValueError("parallelize: pp_config needs a split_spec")
    count = mesh.get_dim_size("pp")
    points, names = _split_points(layers, config["split_spec"], count), list(layers)
    starts = [
        names.index(name) + (sum(_inside(n, name) for n in names) if at is SplitPoint.END else 0)
        for name, at in points.items()
    ]
    stages = [mesh.get_mesh_with_dim("pp", index) for index in range(count)]
    meshes = {name: stages[sum(i >= s for s in starts) % count] for i, name in enumerate(names)}
    shared = [n for key in _listed(config.get("global_spec", ())) for n in _matching(layers, key)]
    meshes |= {name: mesh for name in names if any(_inside(name, outer) for outer in shared)}
    for name, layer in layers.items():
        if all(meshes[n] in (meshes[name], mesh) for n in names if _inside(n, name)):
            _arriving(layer, meshes[name])
    return meshes


def _apply_plans(
    layers: Layers, meshes: Mapping[str, ProcessMesh], plans: Mapping[str, Any]
) -> None:
    for key, given in plans.items():
        stem, _, last = key.rpartition(".")
        pattern, params = (stem, [last]) if last in ("weight", "bias") else (key, [])
        for plan in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(plan, PlanBase):
                raise TypeError(
                    f"parallelize: {key!r} has {plan!r}, not a plan such as ColWiseParallel()"
                )
            for name in _matching(layers, pattern):
                plan.apply(layers[name], meshes[name], params)


@overload
def parallelize(
    model: L, optimizer: Opt, mesh: ProcessMesh | None = ..., config: Mapping[str, Any] | None = ...
) -> tuple[L, Opt]: ...
@overload
def parallelize(
    model: L, optimizer: None = ..., mesh: ProcessMesh | None = ...,
    config: Mapping[str, Any] | None = ...,
) -> tuple[L, None]: ...  # fmt: skip
def parallelize(
    model: L,
    optimizer: Opt | None = None,
    mesh: ProcessMesh | None = None,
    config: Mapping[str, Any] | None = None,  # each section has its own keys
) -> tuple[L, Opt | None]:
    """Put `model` and `optimizer` on a mesh with axes among "dp", "mp", "pp" and "sep".

    Both are changed and returned. Layers are named by regular expressions. `config` may have:

    - "dp_config": {"sharding_level": 0 to 3}
    - "mp_config" and "cp_config": {"parallelize_plan": {name: a plan or a list of them}}
    - "pp_config": {"split_spec": the name of a list of layers, or {name: a `SplitPoint`},
      "global_spec": the names of layers that every stage has}
    """
    mesh = checked_mesh(mesh)
    sections = _only(config, "config", ["dp_config", "mp_config", "pp_config", "cp_config"])
    level = int(
        _only(sections.get("dp_config"), "dp_config", ["sharding_level"]).get("sharding_level", 0)
    )
    cutter = stage(level, mesh) if level else None
    layers = dict(model.named_sublayers(include_self=True))
    meshes = dict.fromkeys(layers, mesh)
    if pipeline := _only(sections.get("pp_config"), "pp_config", ["split_spec", "global_spec"]):
        meshes = _pipelined(layers, mesh, pipeline)
    for name, layer in layers.items():
        replicate(layer, meshes[name])
    for section in ("mp_config", "cp_config"):
        plans = _only(sections.get(section), section, ["parallelize_plan"])
        _apply_plans(layers, meshes, plans.get("parallelize_plan", {}))
    if optimizer is not None:
        shard_optimizer(optimizer, cutter)
    elif cutter is not None:
        for param in model.parameters():
            cutter.prepare(param)
    return model, optimizer


def to_distributed(
    model: L,
    optimizer: Opt,
    dataloader: Iterable[Any],  # a batch is shaped by the dataset
    device_num: int,
    node_num: int = 1,
    config: object = None,
) -> tuple[L, Opt, ShardDataloader]:
    """Return the three for data parallelism over all `device_num` ranks, with the slots cut."""
    mesh = ProcessMesh(world_mesh().process_ids, ["dp"])
    if device_num != mesh.size or node_num < 1 or device_num % node_num:
        raise ValueError(
            f"to_distributed: the job has {mesh.size} ranks, not {device_num} on {node_num} nodes"
        )
    if getattr(config, "sequence_parallel", False):
        raise NotImplementedError("to_distributed: for sequence parallelism use parallelize")
    parallelize(model, optimizer, mesh, {"dp_config": {"sharding_level": 1}})
    return model, optimizer, ShardDataloader(dataloader, mesh, shard_dims="dp")
