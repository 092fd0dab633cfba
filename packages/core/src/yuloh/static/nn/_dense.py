"""Fully connected layers, embeddings and their relatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, cast

import numpy as np

from yuloh._array.dtypes import DTypeLike, float64, int64
from yuloh._array.protocol import HostArray
from yuloh._array.shapes import normal_axis
from yuloh._engine.basics import as_type, constant
from yuloh._engine.errors import check_choice
from yuloh._engine.public import public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import detached, reshaped
from yuloh._ops.comparison import WHERE
from yuloh._ops.generators import draw
from yuloh._ops.nn.geometry import Format, is_last
from yuloh._ops.random_bits import unit_uniform
from yuloh._ops.reduction import sum as total_of
from yuloh._ops.searching import searchsorted
from yuloh._ops.slicing import as_tensors, concat, sliced
from yuloh._tensor import Tensor
from yuloh.nn import functional
from yuloh.nn._param_attr import ParamAttrLike
from yuloh.nn.initializer import Constant
from yuloh.static.nn._owners import Owner, WeightAttr, fixed


@public
def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: WeightAttr | Sequence[WeightAttr] = None,
    bias_attr: ParamAttrLike = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Map the axes of `x` from `num_flatten_dims` on to `size` features, with new parameters.

    Several inputs each get a weight, and their results add up. `activation` names a function of
    `nn.functional`.
    """
    inputs, terms = as_tensors([x] if isinstance(x, Tensor) else x), []
    owner = Owner("fc", name, inputs[0].dtype, activation)
    several = isinstance(weight_attr, Sequence) and not isinstance(weight_attr, str)
    attrs = cast("Sequence[WeightAttr]", weight_attr if several else [weight_attr] * len(inputs))
    if len(attrs) != len(inputs):
        raise ValueError(f"there are {len(inputs)} inputs but {len(attrs)} of weight_attr")
    for part, attr in zip(inputs, attrs, strict=True):
        kept = normal_axis(num_flatten_dims, part.ndim)
        features = math.prod(fixed(part, slice(kept, None)))
        flat = reshaped(part, (*shape_of(part)[:kept], features))
        terms.append(functional.linear(flat, owner.weight([features, size], attr)))
    result, bias = sum(terms[1:], terms[0]), owner.bias([size], bias_attr)
    return owner.finish(result if bias is None else result + bias)


@public
def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: WeightAttr = None,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Look `input` up in a new table of shape `size`."""
    if is_distributed:
        raise ValueError("there is no parameter server, so is_distributed must be False")
    table = Owner("embedding", None, dtype).weight(size, param_attr)
    return functional.embedding(input, table, padding_idx=padding_idx, sparse=is_sparse)


@public
def sparse_embedding(
    input: Tensor,
    size: Sequence[int],
    padding_idx: int | None = None,
    is_test: bool = False,
    entry: None = None,
    table_class: str = "MemorySparseTable",
    param_attr: WeightAttr = None,
    dtype: DTypeLike = "float32",
    slot: None = None,
) -> Tensor:
    """Do `embedding` with sparse gradients, or with none if `is_test`. The table is in memory.

    A last axis of `input` that has length 1 is dropped.
    """
    if entry is not None or slot is not None or table_class != "MemorySparseTable":
        raise ValueError("there is no parameter server, which entry, slot and table_class are for")
    if shape_of(input)[-1:] == (1,):
        input = reshaped(input, shape_of(input)[:-1])
    result = embedding(input, size, True, False, padding_idx, param_attr, dtype)
    return detached(result) if is_test else result


@public
def bilinear_tensor_product(
    x: Tensor,
    y: Tensor,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
) -> Tensor:
    """Return `x @ weight[k] @ y + bias[k]` for each row and each of `size` new matrices."""
    owner = Owner("bilinear_tensor_product", name, x.dtype, act)
    weight = owner.weight([size, *fixed(x, 1), *fixed(y, 1)], param_attr)
    return owner.finish(functional.bilinear(x, y, weight, owner.bias([1, size], bias_attr)))


@public
def prelu(
    x: Tensor,
    mode: Literal["all", "channel", "element"],
    param_attr: WeightAttr = None,
    data_format: Format = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Scale negative elements by new slopes that start at 0.25: one in all, or one for each."""
    check_choice("mode", mode, ("all", "channel", "element"))
    owner, start = Owner("prelu", name, x.dtype), Constant(0.25)
    if mode == "element":
        slopes = owner.weight([1, *fixed(x, slice(1, None))], param_attr, start)
        return owner.finish(WHERE(x > 0, x, slopes * x))
    last = is_last(data_format)
    slopes = owner.weight((1,) if mode == "all" else fixed(x, -1 if last else 1), param_attr, start)
    return owner.finish(functional.prelu(x, slopes, "NHWC" if last else "NCHW"))


@public
def row_conv(
    input: Tensor, future_context_size: int, param_attr: WeightAttr = None, act: str | None = None
) -> Tensor:
    """Mix each feature of [batch, time, features] with its next steps, by new weights."""
    if input.ndim != 3 or future_context_size < 0:
        raise ValueError("it needs [batch, time, features], and a context that is not negative")
    owner, steps = Owner("row_conv", None, input.dtype, act), shape_of(input)[1]
    weight = owner.weight([future_context_size + 1, *fixed(input, 2)], param_attr)
    padded = functional.pad(input, [0, 0, 0, future_context_size, 0, 0])
    terms = [sliced(padded, 1, i, steps) * weight[i] for i in range(future_context_size + 1)]
    return owner.finish(sum(terms[1:], terms[0]))


def _noise(sampler: str, classes: int, custom: Sequence[float] | HostArray | None) -> HostArray:
    check_choice("sampler", sampler, ("uniform", "log_uniform", "custom_dist"))
    if sampler != "custom_dist":
        edges = np.arange(1.0, classes + 2)
        weights = np.diff(np.log(edges) if sampler == "log_uniform" else edges)
    else:
        weights = np.asarray(() if custom is None else custom, np.float64)
        if weights.shape != (classes,) or not (weights > 0).all():
            raise ValueError(f"custom_dist must be {classes} positive probabilities")
    return np.asarray(weights / weights.sum())


@public
def nce(
    input: Tensor,
    label: Tensor,
    num_total_classes: int,
    sample_weight: Tensor | None = None,
    param_attr: WeightAttr = None,
    bias_attr: ParamAttrLike = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: Literal["uniform", "log_uniform", "custom_dist"] = "uniform",
    custom_dist: Sequence[float] | HostArray | None = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Tensor:
    """Return each row's loss of noise-contrastive estimation, divided by `num_neg_samples + 1`.

    New weights score the row's labels, and `num_neg_samples` (10 by default) classes that `sampler`
    draws. The loss is that of telling the two apart (Gutmann and Hyvärinen, 2010).
    """
    if input.ndim != 2 or label.ndim != 2:
        raise ValueError("input must be [batch, features], and label [batch, labels]")
    count, noise = num_neg_samples or 10, _noise(sampler, num_total_classes, custom_dist)
    owner, place = Owner("nce", name, input.dtype), input.place
    weight = owner.weight([num_total_classes, *fixed(input, 1)], param_attr)
    bias = owner.bias([num_total_classes, 1], bias_attr)
    drawn = unit_uniform(*draw((shape_of(input)[0], count), place, seed), dtype=float64)
    negatives = searchsorted(constant(np.cumsum(noise)[:-1], place), drawn, right=True)
    classes = concat([as_type(label, int64), negatives], 1)
    scores = total_of(functional.embedding(classes, weight, sparse=is_sparse) * input[:, None], 2)
    if bias is not None:
        scores = scores + functional.embedding(classes, bias, sparse=is_sparse)[..., 0]
    odds = scores - as_type(constant(np.log(count * noise), place), input.dtype)[classes]
    labels = shape_of(label)[1]
    costs = functional.softplus(concat([-odds[:, :labels], odds[:, labels:]], 1))
    loss = total_of(costs, 1, keepdim=True) / (count + 1)
    return owner.finish(loss if sample_weight is None else loss * sample_weight)
