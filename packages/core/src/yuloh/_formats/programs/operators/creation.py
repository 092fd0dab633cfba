"""Operators that make tensors from numbers, or at random."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.places import Place
from yuloh._engine.basics import as_type, constant
from yuloh._engine.tensor import shape_of
from yuloh._formats.programs.operators.table import Floats, Ints, Number, defines, forward
from yuloh._ops import creation, discrete_sampling, grids, matrices, sampling
from yuloh._ops.nn import softmax

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

forward(
    discrete_sampling,
    """bernoulli binomial(count, prob) poisson standard_gamma
    multinomial(x, num_samples!; replacement)""",
    eager=True,
)
forward(softmax, "gumbel_softmax(x; temperature, hard, axis)", eager=True)


def fitted(value: Number, dtype: DType) -> Number:
    """Return a number that was stored as a double, which rounds the largest integers up."""
    if dtype.kind == "int" and isinstance(value, float):
        limits = np.iinfo(dtype.numpy)
        return int(min(max(value, limits.min), limits.max))
    return value


@defines()
def _full(shape: Ints, value: Number, *, dtype: DType, place: Place) -> Tensor:
    return creation.full(shape, fitted(value, dtype), dtype, device=place)


@defines()
def _full_with_tensor(value: Number, shape: Ints, *, dtype: DType, place: Place) -> Tensor:
    return _full(shape, value, dtype=dtype, place=place)


@defines("full_like", "fill")
def _full_like(x: Tensor, value: Number, *, dtype: DType | None = None) -> Tensor:
    return _full(shape_of(x), value, dtype=dtype or x.dtype, place=x.place)


@defines("zeros_like", "empty_like")
def _zeros_like(x: Tensor, *, dtype: DType | None = None) -> Tensor:
    return _full_like(x, 0, dtype=dtype)


@defines("zeros", "empty")
def _zeros(shape: Ints, *, dtype: DType, place: Place) -> Tensor:
    return _full(shape, 0, dtype=dtype, place=place)


@defines()
def _full_batch_size_like(
    x: Tensor, *, shape: Ints, dtype: DType, value: float, input_dim_idx: int, output_dim_idx: int
) -> Tensor:
    lengths = list(shape)
    lengths[output_dim_idx] = shape_of(x)[input_dim_idx]
    return _full(tuple(lengths), value, dtype=dtype, place=x.place)


@defines()
def assign_value(
    _target: Tensor | None = None, *, shape: Ints, dtype: DType, values: Floats, place: Place
) -> Tensor:
    numbers = [fitted(value, dtype) for value in values]
    with np.errstate(over="ignore"):
        return constant(np.array(numbers, dtype.numpy).reshape(shape), place)


@defines()
def _full_int_array(*, value: Ints, dtype: DType = dtypes.int64, place: Place) -> Tensor:
    return assign_value(shape=(len(value),), dtype=dtype, values=value, place=place)


def _common(dtype: DType | None, *ends: Number) -> DType:
    floats = any(isinstance(n, float) or getattr(n, "dtype", dtypes.bool).inexact for n in ends)
    return dtype or (dtypes.float32 if floats else dtypes.int64)


@defines()
def _arange(
    start: Number, end: Number, step: Number, *, dtype: DType | None = None, place: Place
) -> Tensor:
    return creation.arange(start, end, step, _common(dtype, start, end, step), device=place)


@defines()
def _range_v2(
    start: Number, end: Number, step: Number, *, dtype: DType | None = None, place: Place
) -> Tensor:
    return grids.range(start, end, step, _common(dtype, start, end, step), device=place)


@defines()
def _linspace(start: Number, stop: Number, number: int, *, dtype: DType, place: Place) -> Tensor:
    return grids.linspace(start, stop, number, dtype, device=place)


@defines()
def _logspace(start: Number, stop: Number, num: int, base: Number, *, dtype: DType) -> Tensor:
    return grids.logspace(start, stop, num, base, dtype)


@defines()
def _eye(num_rows: int, num_columns: int, *, dtype: DType, place: Place) -> Tensor:
    return matrices.eye(num_rows, None if num_columns == -1 else num_columns, dtype, device=place)


forward(
    matrices,
    "tril_indices(; rows>row, cols>col, offset, dtype) triu_indices(; row, col, offset, dtype)",
)


@defines(eager=True)
def _uniform(
    shape: Ints, min: float, max: float, *, dtype: DType, seed: int = 0, place: Place
) -> Tensor:
    return sampling.uniform(shape, dtype, min, max, seed, device=place)


@defines(eager=True)
def _uniform_inplace(x: Tensor, *, min: float, max: float, seed: int = 0) -> Tensor:
    return _uniform(shape_of(x), min, max, dtype=x.dtype, seed=seed, place=x.place)


@defines(eager=True)
def _gaussian(
    shape: Ints, *, mean: float, std: float, seed: int = 0, dtype: DType, place: Place
) -> Tensor:
    return sampling.gaussian(shape, mean, std, seed, dtype, device=place)


@defines(eager=True)
def _gaussian_inplace(x: Tensor, *, mean: float, std: float, seed: int = 0) -> Tensor:
    return _gaussian(shape_of(x), mean=mean, std=std, seed=seed, dtype=x.dtype, place=x.place)


@defines(eager=True)
def _exponential(x: Tensor, *, lam: float) -> Tensor:
    return sampling.exponential_(creation.zeros_like(x), lam)


@defines(eager=True)
def _randint(shape: Ints, *, low: int, high: int, dtype: DType) -> Tensor:
    return discrete_sampling.randint(low, high, shape, dtype)


@defines(eager=True)
def _randperm(*, n: int, dtype: DType, place: Place) -> Tensor:
    return discrete_sampling.randperm(n, dtype, device=place)


@defines(eager=True)
def _top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = None, topp_seed: Tensor | None = None, *,
    seed: int = -1, mode: Literal["truncated", "non-truncated"] = "truncated",
) -> tuple[Tensor, Tensor]:  # fmt: skip
    found = discrete_sampling.top_p_sampling(x, ps, threshold, topp_seed, seed, mode=mode)
    return found[0], found[1]


@defines()
def _cast(x: Tensor, *, dtype: DType) -> Tensor:
    return as_type(x, dtypes.as_dtype(dtype))
