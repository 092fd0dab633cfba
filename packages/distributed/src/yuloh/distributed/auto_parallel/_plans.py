"""What `parallelize` can do to a layer. A plan changes where values lie, not what they are."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

import yuloh
from yuloh import Tensor, nn
from yuloh.distributed.auto_parallel._array import layout_of, resharded
from yuloh.distributed.auto_parallel._mesh import ProcessMesh
from yuloh.distributed.auto_parallel._moves import Layout
from yuloh.distributed.auto_parallel._placements import WHOLE, Placement, Shard
from yuloh.distributed.auto_parallel._tensors import layout_for, place_on

Hook: TypeAlias = Callable[..., Any]  # a layer's forward hook
Names: TypeAlias = Sequence[str] | None
_BACKENDS: Final = ("p2p", "all2all")


def _changed(x: Tensor, mesh: ProcessMesh, dim: str, placement: Placement) -> Layout:
    """Return the layout of `x` with another placement along one axis of the mesh."""
    now = layout_of(x)
    placements = list((now if now and now.mesh.shape == mesh.shape else Layout.whole(mesh))[1])
    placements[mesh.axis(dim)] = placement
    return layout_for(mesh, placements, x.ndim)


def _moving(mesh: ProcessMesh, dim: str, placement: Placement) -> Callable[[Tensor], Tensor]:
    return lambda x: resharded(x, _changed(x, mesh, dim, placement))


def _first_changed(value: object, change: Callable[[Tensor], Tensor]) -> object:
    if isinstance(value, list | tuple) and value:
        return type(value)([_first_changed(value[0], change), *value[1:]])
    if not isinstance(value, Tensor):
        raise TypeError(f"the plan needs a tensor first, by position, not {type(value).__name__}")
    return change(value)


def _on_input(change: Callable[[Tensor], Tensor]) -> Hook:
    return lambda _, inputs: _first_changed(inputs, change)


def _on_output(change: Callable[[Tensor], Tensor]) -> Hook:
    return lambda _, inputs, output: _first_changed(output, change)


class PlanBase(abc.ABC):
    """The base of plans."""

    @abc.abstractmethod
    def apply(self, layer: nn.Layer, process_mesh: ProcessMesh, shard_param_list: Names) -> None:
        """Change `layer`; of its parameters only those in `shard_param_list`, if that has any."""


def _cut_parameters(layer: nn.Layer, mesh: ProcessMesh, names: Names, axes: dict[str, int]) -> None:
    weight = getattr(layer, "weight", None)
    if not isinstance(weight, Tensor) or weight.ndim != 2:
        raise ValueError(
            f"the plan needs a matrix called weight, which {type(layer).__name__} lacks"
        )
    for name, axis in axes.items():
        if (not names or name in names) and (param := getattr(layer, name, None)) is not None:
            place_on(param, _changed(param, mesh, "mp", Shard(axis)))


class ColWiseParallel(PlanBase):
    """Cut the output features of a `Linear` or an `Embedding` along the mesh axis "mp"."""

    def __init__(self, gather_output: bool = False) -> None:
        self.gather_output: bool = gather_output

    def gather_output_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that makes the output whole along "mp"."""
        return _on_output(_moving(process_mesh, "mp", WHOLE))

    def apply(self, layer: nn.Layer, process_mesh: ProcessMesh, shard_param_list: Names) -> None:
        """Cut the weight's columns and the bias."""
        _cut_parameters(layer, process_mesh, shard_param_list, {"weight": 1, "bias": 0})
        if self.gather_output:
            layer.register_forward_post_hook(self.gather_output_hook(process_mesh))


class RowWiseParallel(PlanBase):
    """Cut the input features of a `Linear`, or an `Embedding`'s words, along the mesh axis "mp"."""

    def __init__(self, is_input_parallel: bool = True) -> None:
        self.is_input_parallel: bool = is_input_parallel

    def split_input_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that cuts the input's last axis along "mp"."""
        return _on_input(_moving(process_mesh, "mp", Shard(-1)))

    def apply(self, layer: nn.Layer, process_mesh: ProcessMesh, shard_param_list: Names) -> None:
        """Cut the weight's rows."""
        _cut_parameters(layer, process_mesh, shard_param_list, {"weight": 0})
        if not self.is_input_parallel:
            layer.register_forward_pre_hook(self.split_input_hook(process_mesh))


class _Hooking(PlanBase):
    """A plan that only adds hooks."""

    @abc.abstractmethod
    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        """Return the hooks before and after `forward`."""

    def apply(self, layer: nn.Layer, process_mesh: ProcessMesh, shard_param_list: Names) -> None:
        """Add the plan's hooks to `layer`."""
        if shard_param_list:
            raise ValueError(f"{type(self).__name__} is for a layer, not its {shard_param_list[0]}")
        before, after = self._hooks(process_mesh)
        if before is not None:
            layer.register_forward_pre_hook(before)
        if after is not None:
            layer.register_forward_post_hook(after)


class _Preparing(_Hooking):
    def __init__(self, fn: Callable[..., Hook] | None = None) -> None:
        if not callable(fn):
            raise TypeError(f"{type(self).__name__}: fn must be a function that returns a hook")
        self.fn: Callable[..., Hook] = fn


class PrepareLayerInput(_Preparing):
    """Run the hook that `fn(process_mesh=mesh)` returns before the layer."""

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return self.fn(process_mesh=mesh), None


class PrepareLayerOutput(_Preparing):
    """Run the hook that `fn(process_mesh=mesh)` returns after the layer."""

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return None, self.fn(process_mesh=mesh)


class _Sequences(_Hooking):
    def __init__(self, need_transpose: bool = True) -> None:
        self.need_transpose: bool = need_transpose

    def _turned(self, x: Tensor) -> Tensor:
        return yuloh.moveaxis(x, 0, 1) if self.need_transpose else x

    def _entering(self, mesh: ProcessMesh) -> Callable[[Tensor], Tensor]:
        cut = _moving(mesh, "mp", Shard(1))
        return lambda x: self._turned(cut(x))

    def _leaving(self, mesh: ProcessMesh) -> Callable[[Tensor], Tensor]:
        gather = _moving(mesh, "mp", WHOLE)
        return lambda x: self._turned(gather(x))


class SequenceParallelBegin(_Sequences):
    """Cut the positions of the layer's [batch, positions, width] output along the mesh axis "mp".

    With `need_transpose` the positions become the first axis, until `SequenceParallelEnd`.
    """

    def sequence_parallel_begin(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that cuts the output."""
        return _on_output(self._entering(process_mesh))

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return None, self.sequence_parallel_begin(mesh)


class SequenceParallelEnd(_Sequences):
    """Undo `SequenceParallelBegin` on the layer's input."""

    def sequence_parallel_end(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that gathers the input."""
        return _on_input(self._leaving(process_mesh))

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return self.sequence_parallel_end(mesh), None


class SequenceParallelDisable(SequenceParallelBegin, SequenceParallelEnd):
    """Give one layer whole sequences, between `SequenceParallelBegin` and `SequenceParallelEnd`."""

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return self.sequence_parallel_end(mesh), self.sequence_parallel_begin(mesh)


class SequenceParallelEnable(_Hooking):
    """Cut the positions of a [batch, positions, width] input along "mp", for this layer only."""

    def sequence_parallel_begin(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that cuts the input."""
        return _on_input(_moving(process_mesh, "mp", Shard(1)))

    def sequence_parallel_end(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that gathers the output."""
        return _on_output(_moving(process_mesh, "mp", WHOLE))

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return self.sequence_parallel_begin(mesh), self.sequence_parallel_end(mesh)


class _Context(_Hooking):
    def __init__(self, backend: str = "p2p") -> None:
        if backend not in _BACKENDS:
            raise ValueError(
                f"{type(self).__name__}: backend is one of {_BACKENDS}, not {backend!r}"
            )
        self.backend: str = backend

    @staticmethod
    def _on_inputs(mesh: ProcessMesh, placements: Sequence[Placement]) -> Hook:
        moves = [_moving(mesh, "sep", placement) for placement in placements]
        return lambda _, inputs: (
            *(move(x) for move, x in zip(moves, inputs, strict=False)), *inputs[len(moves) :],
        )  # fmt: skip


class PrepareContextParallel(_Context):
    """Cut the positions of each [batch, positions, ...] input along the mesh axis "sep"."""

    def all2all_split_input_pre_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that cuts the inputs."""
        cut = _moving(process_mesh, "sep", Shard(1))
        return lambda _, inputs: tuple(
            [cut(x) if isinstance(x, Tensor) and x.ndim > 1 else x for x in inputs]
        )

    def p2p_split_input_pre_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the same hook: positions keep their order for both backends."""
        return self.all2all_split_input_pre_hook(process_mesh)

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        return self.all2all_split_input_pre_hook(mesh), None


class ContextParallel(_Context):
    """For a layer that takes [batch, positions, heads, width] queries, keys and values.

    With "all2all" each rank along "sep" attends with some of the heads. With "p2p" it keeps its
    queries, and gets all keys and values.
    """

    def all2all_reshard_pre_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that cuts the heads."""
        return self._on_inputs(process_mesh, [Shard(2)] * 3)

    def all2all_reshard_post_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that cuts the positions of the result."""
        return _on_output(_moving(process_mesh, "sep", Shard(1)))

    def p2p_reshard_pre_hook(self, process_mesh: ProcessMesh) -> Hook:
        """Return the hook that gathers the keys and the values."""
        return self._on_inputs(process_mesh, [Shard(1), WHOLE, WHOLE])

    def _hooks(self, mesh: ProcessMesh) -> tuple[Hook | None, Hook | None]:
        before = (
            self.p2p_reshard_pre_hook if self.backend == "p2p" else self.all2all_reshard_pre_hook
        )
        return before(mesh), self.all2all_reshard_post_hook(mesh)
