"""Layers of which each rank of a group has one piece. Their inputs and outputs are alike on all."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Literal, TypeAlias

import yuloh
from yuloh import Tensor, extend, nn
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import Group
from yuloh.distributed.checkpoint import shard_weight
from yuloh.distributed.fleet.layers.mpu.mp_ops import tensor_group
from yuloh.distributed.fleet.layers.mpu.random import get_rng_state_tracker
from yuloh.extend import shape_of
from yuloh.extend.sharded import ShardedWeight

__all__ = [
    "ColumnParallelLinear", "ParallelCrossEntropy", "RowParallelLinear", "VocabParallelEmbedding",
    "split",
]  # fmt: skip

Attr: TypeAlias = yuloh.ParamAttr | nn.initializer.Initializer | str | None


class _Cut(nn.Layer):
    def __init__(self, group: Group | None, name: str | None) -> None:
        super().__init__(name)
        self.model_parallel_group: Group = tensor_group(group)
        self.world_size: int = self.model_parallel_group.nranks
        self.rank: int = self.model_parallel_group.rank
        self.is_mp: bool = self.world_size > 1

    def _piece(
        self, shape: list[int], axis: int, attr: Attr, is_bias: bool = False
    ) -> nn.Parameter:
        """Return this rank's piece of a new parameter of `shape`."""
        if shape[axis] % self.world_size:
            raise ValueError(
                f"{type(self).__name__}: a length of {shape[axis]} does not divide among "
                f"{self.world_size} ranks"
            )
        shape[axis] //= self.world_size
        own = get_rng_state_tracker().rng_state() if self.is_mp else contextlib.nullcontext()
        with extend.eagerly(), own:
            piece = self.create_parameter(shape, attr, yuloh.get_default_dtype(), is_bias)
        piece.is_distributed = self.is_mp
        vars(piece)["split_axis"] = axis
        return piece

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        weights = super().sharded_state_dict(structured_name_prefix)
        for key, weight in weights.items():
            if (axis := getattr(weight.local_tensor, "split_axis", None)) is not None:
                weights[key] = shard_weight(
                    key, weight.local_tensor, axis, self.model_parallel_group
                )
        return weights


class ColumnParallelLinear(_Cut):
    """A `Linear` cut by its outputs. Without `gather_output` each rank gives only its own.

    The bias is always added within the product, as `fuse_matmul_bias` asks.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        has_bias: bool | None = None,
        gather_output: bool = True,
        fuse_matmul_bias: bool = False,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.gather_output: bool = gather_output
        self.fuse_matmul_bias: bool = fuse_matmul_bias
        self.weight: nn.Parameter = self._piece([in_features, out_features], 1, weight_attr)
        self.bias: nn.Parameter | None = (
            self._piece([out_features], 0, None, True) if has_bias else None
        )
        self.output_size_per_partition: int = out_features // self.world_size

    def _entered(self, x: Tensor) -> Tensor:
        return functional.share(x, self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        y = nn.functional.linear(self._entered(x), self.weight, self.bias)
        if self.gather_output:
            return functional.all_gather(y, self.model_parallel_group, -1, replicated=True)
        return y


class RowParallelLinear(_Cut):
    """A `Linear` cut by its inputs. If `input_is_parallel`, each rank is given only its own.

    The bias is added after the ranks' sum, with or without `fuse_matmul_bias`.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        has_bias: bool = True,
        input_is_parallel: bool = False,
        fuse_matmul_bias: bool = False,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.input_is_parallel: bool = input_is_parallel
        self.fuse_matmul_bias: bool = fuse_matmul_bias
        self.weight: nn.Parameter = self._piece([in_features, out_features], 0, weight_attr)
        self.bias: nn.Parameter | None = None
        if has_bias:
            self.bias = self.create_parameter([out_features], None, self.weight.dtype, True)
        self.input_size_per_partition: int = in_features // self.world_size

    def _summed(self, y: Tensor) -> Tensor:
        return functional.all_reduce(y, self.model_parallel_group, replicated=True)

    def forward(self, x: Tensor) -> Tensor:
        own = (
            x if self.input_is_parallel else functional.take_part(x, self.model_parallel_group, -1)
        )
        y = self._summed(nn.functional.linear(own, self.weight))
        return y if self.bias is None else y + yuloh.cast(self.bias, y.dtype)


def _own_indices(indices: Tensor, count: int, group: Group) -> tuple[Tensor, Tensor]:
    """Return which indices lie among this rank's `count`, and where, with 0 for the others.

    One that no rank has stays out of range, so that the lookup fails on all of them.
    """
    local = indices - group.rank * count
    inside = (local >= 0) & (local < count)
    known = (indices >= 0) & (indices < count * group.nranks)
    stray = yuloh.where(known, yuloh.zeros_like(indices), yuloh.clip(indices, min=count))
    return inside, yuloh.where(inside, local, stray)


class VocabParallelEmbedding(_Cut):
    """An `Embedding` of which each rank has a run of the rows."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        weight_attr: Attr = None,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.weight: nn.Parameter = self._piece([num_embeddings, embedding_dim], 0, weight_attr)
        self.num_embeddings: int = num_embeddings
        self.vocab_start_index: int = self.rank * (num_embeddings // self.world_size)

    def forward(self, x: Tensor) -> Tensor:
        inside, rows = _own_indices(x, shape_of(self.weight)[0], self.model_parallel_group)
        found = nn.functional.embedding(rows, self.weight)
        own = yuloh.where(inside[..., None], found, yuloh.zeros_like(found))
        return functional.all_reduce(own, self.model_parallel_group, replicated=True)


class ParallelCrossEntropy(_Cut):
    """The cross-entropy of logits of which each rank has a run of the classes.

    The result has their shape with a last length of 1, and is 0 where a label is `ignore_index`.
    """

    def __init__(
        self, mp_group: Group | None = None, name: str | None = None, ignore_index: int = -100
    ) -> None:
        super().__init__(mp_group, name)
        self.ignore_index: int = ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        group, labels = (
            self.model_parallel_group,
            label[..., None] if label.ndim < input.ndim else label,
        )
        wanted = (*shape_of(input)[:-1], 1)
        if labels.ndim != input.ndim or any(map(extend.differ, shape_of(labels), wanted)):
            raise ValueError(
                f"ParallelCrossEntropy: logits of shape {list(shape_of(input))} cannot have labels "
                f"of shape {list(shape_of(label))}"
            )
        logits = yuloh.cast(input, "float32") if input.dtype.itemsize < 4 else input
        shifted = logits - functional.all_reduce(yuloh.max(logits.detach(), -1, True), group, "max")
        counts = labels != self.ignore_index
        inside, columns = _own_indices(
            yuloh.where(counts, labels, yuloh.zeros_like(labels)), shape_of(input)[-1], group
        )
        chosen = yuloh.take_along_axis(shifted, columns, -1, broadcast=False)
        zeros = yuloh.zeros_like(chosen)
        own = [yuloh.sum(yuloh.exp(shifted), -1, keepdim=True), yuloh.where(inside, chosen, zeros)]
        totals = functional.all_reduce(yuloh.stack(own), group, replicated=True)
        return yuloh.where(counts, yuloh.log(totals[0]) - totals[1], zeros)


def split(
    x: Tensor,
    size: Sequence[int],
    operation: Literal["linear", "embedding"],
    axis: int = 0,
    num_partitions: int = 1,
    gather_out: bool = True,
    weight_attr: Attr = None,
    bias_attr: Attr | Literal[False] = None,
    name: str | None = None,
) -> Tensor:
    """Apply a new layer whose weight of shape `size` is cut along `axis` among `num_partitions`.

    This is for a `static.Program`, which keeps the weights. Elsewhere use the layers themselves.
    """
    if len(size) != 2 or (operation, axis) not in (("linear", 0), ("linear", 1), ("embedding", 0)):
        raise ValueError(f"split: cannot cut {operation!r} of size {size} along axis {axis}")
    if yuloh.in_dynamic_mode():
        raise ValueError(
            "split is for a static Program. Use ColumnParallelLinear, RowParallelLinear or "
            "VocabParallelEmbedding from fleet.meta_parallel."
        )
    group, (rows, columns) = tensor_group(), size
    if num_partitions != group.nranks:
        raise ValueError(f"split: num_partitions must be the group's size, {group.nranks}")
    if operation == "embedding":
        return VocabParallelEmbedding(rows, columns, weight_attr, group, name)(x)
    if axis == 0 and not gather_out:
        raise ValueError(
            "split: a weight that is cut along axis 0 gives sums, so gather_out is needed"
        )
    if axis == 1:
        wide = ColumnParallelLinear(rows, columns, weight_attr, False, gather_out, name=name)
        wide.bias = None if bias_attr is False else wide._piece([columns], 0, bias_attr, True)
        return wide(x)
    is_cut = bool(extend.differ(shape_of(x)[-1], rows))
    tall = RowParallelLinear(rows, columns, weight_attr, False, is_cut, name=name)
    tall.bias = tall.create_parameter([columns], bias_attr, tall.weight.dtype, True)
    return tall(x)
