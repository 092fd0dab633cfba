"""Random numbers from continuous distributions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, DTypeLike, as_dtype, default_float, working
from yuloh._array.places import Place, PlaceLike, as_place
from yuloh._array.shapes import Shape, broadcast, normal_axis, replaced
from yuloh._engine.basics import as_type
from yuloh._engine.composite import fused
from yuloh._engine.elementwise import Operand, operand
from yuloh._engine.promotion import common_dtype
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arguments import IntsLike, as_ints
from yuloh._ops.arithmetic import EXP, LOG
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import created, creation_place
from yuloh._ops.generators import draw
from yuloh._ops.random_bits import random_bits, unit_normal, unit_uniform
from yuloh._ops.trigonometry import TAN
from yuloh._ops.value_checks import within

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "cauchy_", "log_normal", "log_normal_", "normal", "normal_", "rand", "rand_like", "randn",
    "randn_like", "standard_normal", "uniform",
]  # fmt: skip


def _dtype(dtype: DTypeLike | None) -> DType:
    return default_float() if dtype is None else as_dtype(dtype)


def _in_parts(
    real: Callable[..., Tensor], shape: Shape, dtype: DType, place: Place, seed: int = 0
) -> Tensor:
    """Return `real(key, start, dtype=)`, for each part of the numbers if they are complex."""
    if dtype.kind != "complex":
        return real(*draw(shape, place, seed), dtype=dtype)
    key, start = draw((2, *shape), place, seed)
    parts = real(key, start, dtype=dtypes.real_part(dtype))
    return parts[0] + 1j * parts[1]


def _standard(shape: Shape, dtype: DType, place: Place, seed: int = 0) -> Tensor:
    result = _in_parts(unit_normal, shape, dtype, place, seed)
    return result * math.sqrt(0.5) if dtype.kind == "complex" else result


@fused
def _between(key: Tensor, start: Tensor, low: Tensor, high: Tensor, *, dtype: DType) -> Tensor:
    wide = working(dtype)
    low, high = as_type(low, wide), as_type(high, wide)
    first, last = 0.5 * low, 0.5 * high  # halves, whose difference cannot overflow
    result = as_type(2 * (first + (last - first) * unit_uniform(key, start, dtype=wide)), dtype)
    # Rounding may reach the end that is left out.
    return WHERE(result >= as_type(high, dtype), as_type(low, dtype), result)


def _uniform(
    shape: Shape, dtype: DType, place: Place, low: Operand, high: Operand, seed: int
) -> Tensor:
    if isinstance(low, int | float) and isinstance(high, int | float) and not low <= high:
        raise ValueError(f"min must not exceed max, but they are {low} and {high}")
    ends = [reshaped(operand(end), ()) for end in (low, high)]
    return _in_parts(
        lambda *block, dtype: _between(*block, *ends, dtype=dtype), shape, dtype, place, seed
    )


def _gaussian(
    shape: Shape, dtype: DType, place: Place, mean: Operand, std: Operand, seed: int = 0
) -> Tensor:
    wide, centre = working(dtype), operand(mean)
    if centre.dtype.kind == "complex" and dtype.kind != "complex":
        raise TypeError(f"the mean is complex, which {dtype.label} cannot hold")
    spread = as_type(within(std, 0, math.inf, "std"), wide)
    return as_type(_standard(shape, wide, place, seed) * spread + as_type(centre, wide), dtype)


@fused
def open_unit(key: Tensor, start: Tensor) -> Tensor:
    """Return a `Draw` as float64 numbers in (0, 1), without either end."""
    return (as_type(random_bits(key, start) & ((1 << 52) - 1), dtypes.float64) + 0.5) * 2.0**-52


def open_unit_like(x: Tensor) -> Tensor:
    """Return a number in (0, 1) for each element of `x`, which must hold real floats."""
    if x.dtype.kind != "float":
        raise TypeError(f"the dtype must be a float, not {x.dtype.label}")
    return open_unit(*draw(shape_of(x), x.place))


@public(spread="shape")
def rand(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return numbers drawn evenly from [0, 1)."""
    place = creation_place(device, pin_memory)
    result = _in_parts(unit_uniform, as_ints(shape, "shape"), _dtype(dtype), place)
    return created(result, name, out, requires_grad, pin_memory)


@public(spread="shape")
def randn(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return standard normal numbers. Each part of a complex one has variance 1/2."""
    place = creation_place(device, pin_memory)
    result = _standard(as_ints(shape, "shape"), _dtype(dtype), place)
    return created(result, name, out, requires_grad, pin_memory)


@public
def standard_normal(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return what `randn` does."""
    return randn(shape, dtype, name, out=out, device=device, requires_grad=requires_grad)


@public
def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `rand` in the shape of `input`, and by default with its dtype and device."""
    dtype, device = input.dtype if dtype is None else dtype, device or input.place
    return rand(shape_of(input), dtype, name, device=device, requires_grad=requires_grad)


@public
def randn_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `randn` in the shape of `x`, and by default with its dtype and device."""
    dtype, device = x.dtype if dtype is None else dtype, device or x.place
    return randn(shape_of(x), dtype, name, device=device, requires_grad=requires_grad)


@public
def uniform(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    min: float | Tensor = 0,
    max: float | Tensor = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return numbers drawn evenly from [`min`, `max`). A `seed` other than 0 fixes them.

    Examples:
        >>> x = yuloh.uniform([100], min=-2, max=3)
        >>> bool(x.min() >= -2 and x.max() < 3)
        True
    """
    result = _uniform(as_ints(shape, "shape"), _dtype(dtype), as_place(device), min, max, seed)
    return created(result, name, out, requires_grad)


@public(aliases={"from": "min", "to": "max"})
def uniform_(
    x: Tensor, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` as `uniform` would, and return it."""
    return finish(_uniform(shape_of(x), x.dtype, x.place, min, max, seed), name, x)


@public
def uniform_random_batch_size_like(
    input: Tensor,
    shape: IntsLike,
    dtype: DTypeLike = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Tensor:
    """Return `uniform` in `shape`, whose axis `output_dim_idx` takes a length from `input`."""
    lengths, batch = as_ints(shape, "shape"), shape_of(input)[input_dim_idx]
    lengths = replaced(lengths, normal_axis(output_dim_idx, len(lengths)), batch)
    return uniform(lengths, dtype, min, max, seed, device=input.place)


@public
def gaussian(
    shape: IntsLike,
    mean: complex = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return normal numbers in `shape`. A `seed` other than 0 fixes them."""
    result = _gaussian(as_ints(shape, "shape"), _dtype(dtype), as_place(device), mean, std, seed)
    return created(result, name, out, requires_grad)


@public
def gaussian_(
    x: Tensor, mean: complex = 0.0, std: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` as `gaussian` would, and return it."""
    return finish(_gaussian(shape_of(x), x.dtype, x.place, mean, std, seed), name, x)


@public
def normal(
    mean: complex | Tensor = 0.0,
    std: float | Tensor = 1.0,
    shape: IntsLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return normal numbers. `mean`, `std` and `shape` broadcast, and gradients reach the two.

    A `std` with as many elements as `mean` is read in the shape of `mean`.

    Examples:
        >>> yuloh.normal(yuloh.to_tensor([1.0, 2.0]), 0.0).tolist()
        [1.0, 2.0]
    """
    if is_tensor(mean) and is_tensor(std) and mean._type.size == std._type.size:
        std = reshaped(std, shape_of(mean))
    given = [x for x in (mean, std) if is_tensor(x)]
    if shape is None and not given:
        raise ValueError("a shape is needed when neither mean nor std is a tensor")
    lengths = broadcast(() if shape is None else as_ints(shape, "shape"), *map(shape_of, given))
    inexact = [x._type for x in given if x.dtype.inexact]
    dtype = common_dtype(*inexact) if inexact else default_float()
    dtype = dtypes.complex_for(dtype) if isinstance(mean, complex) else dtype
    place = given[0].place if given else as_place(None)
    return finish(_gaussian(lengths, dtype, place, mean, std), name, out)


@public
def normal_(
    x: Tensor, mean: complex | Tensor = 0.0, std: float | Tensor = 1.0, name: str | None = None
) -> Tensor:
    """Fill `x` with normal numbers, and return it."""
    return finish(_gaussian(shape_of(x), x.dtype, x.place, mean, std), name, x)


@public
def log_normal(
    mean: float | Tensor = 1.0,
    std: float | Tensor = 2.0,
    shape: IntsLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `exp(normal(mean, std, shape))`."""
    return finish(EXP(normal(mean, std, shape)), name)


@public
def log_normal_(
    x: Tensor, mean: float | Tensor = 1.0, std: float | Tensor = 2.0, name: str | None = None
) -> Tensor:
    """Fill `x` with the exponentials of normal numbers, and return it."""
    return finish(EXP(_gaussian(shape_of(x), working(x.dtype), x.place, mean, std)), name, x)


@public(aliases={"lambd": "lam"})
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with exponential numbers of rate `lam`, whose mean is `1 / lam`, and return it."""
    if not lam > 0:
        raise ValueError(f"lam must be positive, not {lam}")
    return finish(LOG(open_unit_like(x)) / -lam, name, x)


@public
def cauchy_(
    x: Tensor, loc: float | Tensor = 0, scale: float | Tensor = 1, name: str | None = None
) -> Tensor:
    """Fill `x` with Cauchy numbers whose quartiles are `loc` -/+ `scale`, and return it."""
    width = as_type(within(scale, 0, math.inf, "scale"), dtypes.float64)
    angle = math.pi * (open_unit_like(x) - 0.5)
    return finish(TAN(angle) * width + as_type(operand(loc), dtypes.float64), name, x)
