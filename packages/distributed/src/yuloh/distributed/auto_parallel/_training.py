"""Putting a model and its optimizer's state on a mesh."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, ClassVar, TypeAlias, TypeVar

from yuloh import Tensor, amp, nn
from yuloh.distributed.auto_parallel._array import array_of, layout_of, resharded
from yuloh.distributed.auto_parallel._mesh import (
    MeshDim,
    ProcessMesh,
    checked_mesh,
    get_mesh,
    world_mesh,
)
from yuloh.distributed.auto_parallel._moves import Layout
from yuloh.distributed.auto_parallel._placements import Placement, Shard
from yuloh.distributed.auto_parallel._tensors import layout_for, place_on
from yuloh.extend import shape_of
from yuloh.optimizer import Optimizer

L = TypeVar("L", bound=nn.Layer)
Opt = TypeVar("Opt", bound=Optimizer)
S = TypeVar("S", bound=amp.GradScaler)
ShardFn: TypeAlias = Callable[[str, Tensor, Tensor], Tensor]


def own_tensors(layer: nn.Layer) -> list[Tensor]:
    """Return the parameters and buffers that `layer` itself holds."""
    return [*layer.parameters(include_sublayers=False), *layer.buffers(include_sublayers=False)]


def replicate(layer: nn.Layer, mesh: ProcessMesh) -> None:
    """Put those of the layer's own tensors that are on no mesh on this one, whole."""
    for tensor in own_tensors(layer):
        if not tensor.is_dist():
            place_on(tensor, layout_for(mesh, [], tensor.ndim))


def shard_layer(
    layer: L,
    process_mesh: ProcessMesh,
    shard_fn: Callable[[str, nn.Layer, ProcessMesh], object] | None = None,
    input_fn: Callable[[Any, ProcessMesh], object] | None = None,  # the inputs, as a tuple
    output_fn: Callable[[Any, ProcessMesh], object] | None = None,  # what `forward` returns
) -> L:
    """Call `shard_fn(name, sublayer, mesh)` for each sublayer, and replicate what it leaves.

    `input_fn(inputs, mesh)` and `output_fn(outputs, mesh)` replace the inputs and the outputs of
    each call. The layer itself is changed and returned.
    """
    mesh = checked_mesh(process_mesh)
    for name, sublayer in list(layer.named_sublayers(include_self=True)):
        if shard_fn is not None:
            shard_fn(name, sublayer, mesh)
    for sublayer in layer.sublayers(include_self=True):
        replicate(sublayer, mesh)

    def before(_: nn.Layer, inputs: object) -> object:
        changed = input_fn(inputs, mesh) if input_fn else None
        return tuple(changed) if isinstance(changed, list) else changed

    if input_fn is not None:
        layer.register_forward_pre_hook(before)
    if output_fn is not None:
        layer.register_forward_post_hook(lambda _, inputs, outputs: output_fn(outputs, mesh))
    return layer


def _with(layout: Layout, dim: int, placement: Placement) -> Layout:
    return Layout(layout.mesh, (*layout.placements[:dim], placement, *layout.placements[dim + 1 :]))


def cut_further(x: Tensor, layout: Layout, dim: int) -> Layout:
    """Return `layout` with mesh axis `dim` cutting a whole axis of `x`, evenly if any allows it."""
    shape, count = shape_of(x), layout.mesh.shape[dim]
    free = [
        axis
        for axis, n in enumerate(shape)
        if n > 1 and not any(p.is_shard(axis) for p in layout.placements)
    ]
    if not free or not layout.placements[dim].is_replicated():
        return layout
    longest = max(free, key=shape.__getitem__)
    return _with(layout, dim, Shard(next((a for a in free if not shape[a] % count), longest)))


class _Stage:
    _level: ClassVar[int]

    def __init__(
        self, sharding_mesh_dim: MeshDim | ProcessMesh, mesh: ProcessMesh | None = None
    ) -> None:
        if isinstance(sharding_mesh_dim, ProcessMesh):  # the older form, with only a mesh
            mesh = sharding_mesh_dim
            sharding_mesh_dim = "dp" if "dp" in mesh.dim_names else 0
        self._mesh = checked_mesh(mesh or get_mesh() or world_mesh())
        self._dim, self._mesh_given = sharding_mesh_dim, bool(mesh or get_mesh())

    def _axis(self, mesh: ProcessMesh) -> int:
        """Return the axis in `mesh`, which may be one stage of the whole."""
        if isinstance(self._dim, int) and self._mesh_given:
            name = self._mesh.dim_names[self._mesh.axis(self._dim)]
            if name in mesh.dim_names:
                return mesh.axis(name)
        return mesh.axis(self._dim)

    def _cut(self, param: Tensor) -> Layout:
        layout = layout_of(param) or Layout.whole(self._mesh)
        return cut_further(param, layout, self._axis(layout.mesh))

    def prepare(self, param: Tensor) -> None:
        """Lay out a parameter and its gradients as this stage has them."""
        cut, now = self._cut(param), layout_of(param)
        place_on(param, cut if self._level == 3 else now or layout_for(self._mesh, [], param.ndim))
        if self._level == 2 and (array := array_of(param)) is not None:
            array.grad_layout = cut

    def __call__(self, key: str, param: Tensor, tensor: Tensor) -> Tensor:  # noqa: ARG002
        """Return the slot `tensor` of `param`, cut if it has the parameter's shape."""
        cut = self._cut(param)
        return resharded(tensor, cut if tensor.shape == param.shape else Layout.whole(cut.mesh))

    def shard_master_weight(self, param: Tensor, master_weight: Tensor) -> Tensor:
        """Return the float32 copy of a 16-bit `param`, cut like its slots."""
        return self("master", param, master_weight)


class ShardingStage1(_Stage):
    """For `shard_optimizer`: cut the optimizer's state along one axis of the mesh."""

    _level: ClassVar[int] = 1


class ShardingStage2(_Stage):
    """For `shard_optimizer`: cut the optimizer's state and the gradients along one mesh axis."""

    _level: ClassVar[int] = 2


class ShardingStage3(_Stage):
    """For `shard_optimizer`: cut the state, gradients and parameters along one mesh axis."""

    _level: ClassVar[int] = 3


def stage(level: int, mesh: ProcessMesh) -> _Stage:
    """Return stage 1, 2 or 3 along the axis "dp", or else the first."""
    if level not in (1, 2, 3):
        raise ValueError(f"the sharding stage must be 1, 2 or 3, not {level!r}")
    return (ShardingStage1, ShardingStage2, ShardingStage3)[level - 1](mesh)


def _beside(_key: str, param: Tensor, slot: Tensor) -> Tensor:
    layout = layout_of(param)
    return slot if layout is None or slot.is_dist() else resharded(slot, Layout.whole(layout.mesh))


def shard_optimizer(
    optimizer: Opt, shard_fn: ShardFn | None = None, gradient_accumulation_steps: int = 1
) -> Opt:
    """Lay out each slot of `optimizer` as `shard_fn(name, parameter, slot)` returns it.

    Without one, slots lie like their parameters. If each `step` follows several backward passes,
    say so with `gradient_accumulation_steps`: gradients that are not cut are then added over the
    ranks only when they are used. The optimizer itself is changed and returned.
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"shard_optimizer: expected an Optimizer, not {type(optimizer).__name__}")
    if gradient_accumulation_steps < 1:
        raise ValueError("shard_optimizer: gradient_accumulation_steps must be at least 1")
    state = optimizer.state_dict()
    for param in optimizer._parameter_list:
        if isinstance(shard_fn, _Stage):
            shard_fn.prepare(param)
        if gradient_accumulation_steps > 1 and (array := array_of(param)) is not None:
            array.waits = array.grad_layout is None
    optimizer._slot_layout = shard_fn or _beside
    if optimizer._states:  # it has stepped, or has been loaded
        optimizer._states.clear()
        optimizer.set_state_dict(state)
    return optimizer


def shard_scaler(scaler: S) -> S:
    """Return `scaler`, which as it is finds an overflow on any rank and skips the step on all."""
    if not isinstance(scaler, amp.GradScaler):
        raise TypeError(f"shard_scaler: expected a GradScaler, not {type(scaler).__name__}")
    return scaler


def fully_shard(
    module: L,
    *,
    mesh: ProcessMesh | None = None,
    reshard_after_forward: bool | None = None,
    shard_placement_fn: Callable[[Tensor], Shard | None] | None = None,
    mp_policy: None = None,
    offload_policy: None = None,
    ignored_params: Collection[Tensor] | None = None,
    enable_tensor_fusion_and_overlap: bool = True,  # noqa: ARG001  # a hint; no value depends on it
) -> L:
    """Cut each parameter along the mesh axis "dp", or else the first; gradients and slots follow.

    A parameter is gathered where it is used, and that copy lives until its backward pass is done.
    """
    if reshard_after_forward or mp_policy is not None or offload_policy is not None:
        raise NotImplementedError(
            "fully_shard: there is no reshard_after_forward, mp_policy or offload_policy. Use "
            "recompute and amp.auto_cast, or sharding.group_sharded_parallel"
        )
    mesh = checked_mesh(mesh or get_mesh() or world_mesh())
    cutter, ignored = ShardingStage3(mesh), set(map(id, ignored_params or ()))
    for param in module.parameters():
        if id(param) in ignored:
            continue
        if shard_placement_fn is None or (placement := shard_placement_fn(param)) is None:
            cutter.prepare(param)
        else:
            layout = layout_of(param) or Layout.whole(mesh)
            place_on(
                param, layout_for(*_with(layout, cutter._axis(layout.mesh), placement), param.ndim)
            )
    return module
