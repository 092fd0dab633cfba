"""Sequence parallelism: between tensor-parallel layers, each rank keeps a run of the first axis."""

from __future__ import annotations

from typing import cast

from yuloh import Tensor, extend, nn
from yuloh.autograd import PyLayer, PyLayerContext
from yuloh.distributed import _functional as functional
from yuloh.distributed._buckets import reduce_gradients
from yuloh.distributed._group import Group
from yuloh.distributed._wire import ReduceOp
from yuloh.distributed.fleet.layers.mpu.mp_layers import (
    Attr,
    ColumnParallelLinear,
    RowParallelLinear,
)
from yuloh.distributed.fleet.layers.mpu.mp_ops import tensor_group

__all__ = [
    "AllGatherOp", "ColumnSequenceParallelLinear", "GatherOp", "ReduceScatterOp",
    "RowSequenceParallelLinear", "ScatterOp", "all_gather", "is_sequence_parallel_parameter",
    "mark_as_sequence_parallel_parameter", "reduce_scatter",
    "register_sequence_parallel_allreduce_hooks", "scatter",
]  # fmt: skip


def scatter(input: Tensor) -> Tensor:
    """Return this rank's run of a tensor that all have."""
    return functional.take_part(input, tensor_group())


def all_gather(input: Tensor) -> Tensor:
    """Return the ranks' runs joined, for each to use in its own way."""
    return functional.all_gather(input, tensor_group())


def reduce_scatter(input: Tensor) -> Tensor:
    """Return this rank's run of the sum over the ranks."""
    return functional.reduce_scatter(input, tensor_group())


class _Exchange(PyLayer):
    @classmethod
    def apply(cls, input: Tensor) -> Tensor:
        """Return the result of `forward`."""
        if cls.__module__ != __name__:  # a subclass may have a gradient of its own
            return cast(Tensor, super().apply(input))
        # Collectives record their own gradients, which trace and have any order.
        return cast(Tensor, cls.forward(PyLayerContext(), input))


class ScatterOp(_Exchange):
    """Begins sequence parallelism."""

    @staticmethod
    def forward(ctx: PyLayerContext, input: Tensor) -> Tensor:  # noqa: ARG004
        """Return this rank's run."""
        return scatter(input)

    @staticmethod
    def backward(ctx: PyLayerContext, grad: Tensor) -> Tensor:  # noqa: ARG004
        """Return the ranks' gradients joined."""
        return all_gather(grad)


class GatherOp(_Exchange):
    """Ends sequence parallelism, with a tensor from which all ranks compute the same."""

    @staticmethod
    def forward(ctx: PyLayerContext, input: Tensor) -> Tensor:  # noqa: ARG004
        """Return the ranks' runs joined."""
        return functional.all_gather(input, tensor_group(), replicated=True)

    @staticmethod
    def backward(ctx: PyLayerContext, grad: Tensor) -> Tensor:  # noqa: ARG004
        """Return this rank's run of the gradient."""
        return scatter(grad)


class AllGatherOp(_Exchange):
    """Prepares the input of a layer that is cut by columns."""

    @staticmethod
    def forward(ctx: PyLayerContext, input: Tensor) -> Tensor:  # noqa: ARG004
        """Return the ranks' runs joined."""
        return all_gather(input)

    @staticmethod
    def backward(ctx: PyLayerContext, grad: Tensor) -> Tensor:  # noqa: ARG004
        """Return this rank's run of the sum of the gradients."""
        return reduce_scatter(grad)


class ReduceScatterOp(_Exchange):
    """Finishes the output of a layer that is cut by rows."""

    @staticmethod
    def forward(ctx: PyLayerContext, input: Tensor) -> Tensor:  # noqa: ARG004
        """Return this rank's run of the sum."""
        return reduce_scatter(input)

    @staticmethod
    def backward(ctx: PyLayerContext, grad: Tensor) -> Tensor:  # noqa: ARG004
        """Return the ranks' gradients joined."""
        return all_gather(grad)


def mark_as_sequence_parallel_parameter(parameter: Tensor) -> None:
    """Note that each rank applies `parameter` to its own run, and gets a part of its gradient."""
    vars(parameter)["sequence_parallel"] = True


def is_sequence_parallel_parameter(parameter: Tensor) -> bool:
    """Return whether `parameter` has been marked."""
    return bool(getattr(parameter, "sequence_parallel", False))


def register_sequence_parallel_allreduce_hooks(
    model: nn.Layer, accumulation_steps: int, fuse_sequence_parallel_allreduce: bool
) -> None:
    """Add up the marked parameters' gradients over the ranks, after each `accumulation_steps`.

    With `fuse_sequence_parallel_allreduce` they travel as one message.
    """
    params = list(filter(is_sequence_parallel_parameter, model.parameters()))
    group, passes = tensor_group(), 0
    if accumulation_steps < 1:
        raise ValueError(f"accumulation_steps must be at least 1, not {accumulation_steps}")

    def finish() -> None:
        nonlocal passes
        passes = (passes + 1) % accumulation_steps
        if not passes:
            reduce_gradients(params, group, ReduceOp.SUM, 1, fuse_sequence_parallel_allreduce << 25)

    def listener() -> None:
        extend.after_backward(finish)

    for param in params:
        extend.on_gradient(param, listener)


class ColumnSequenceParallelLinear(ColumnParallelLinear):
    """A `ColumnParallelLinear` whose input is this rank's run of the first axis."""

    def _entered(self, x: Tensor) -> Tensor:
        return functional.all_gather(x, self.model_parallel_group)


class RowSequenceParallelLinear(RowParallelLinear):
    """A `RowParallelLinear` whose output is this rank's run of the first axis."""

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
        super().__init__(
            in_features, out_features, weight_attr, has_bias, input_is_parallel, fuse_matmul_bias,
            mp_group, name,
        )  # fmt: skip
        if self.bias is not None:
            mark_as_sequence_parallel_parameter(self.bias)

    def _summed(self, y: Tensor) -> Tensor:
        return functional.reduce_scatter(y, self.model_parallel_group)
