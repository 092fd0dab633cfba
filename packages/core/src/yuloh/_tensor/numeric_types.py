"""The default dtype, the limits of each dtype, and questions about a tensor's dtype."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DTypeLike, DTypeName, as_dtype, float_limits
from yuloh._engine.backend import forget_plans
from yuloh._engine.public import public
from yuloh._engine.tensor import TensorBase

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def get_default_dtype() -> DTypeName:
    """Return the name of the dtype that Python floats and new parameters get."""
    return dtypes.default_float().label


@public
def set_default_dtype(d: DTypeLike) -> None:
    """Set the dtype that Python floats and new parameters get, in every thread."""
    dtype = as_dtype(d)
    if dtype.kind != "float" or dtype.itemsize < 2:
        raise TypeError(f"d must be float16, bfloat16, float32 or float64, not {dtype.label}")
    if dtype is not dtypes.default_float():
        dtypes.set_default_float(dtype)
        forget_plans()


@dataclasses.dataclass(frozen=True)
class FloatLimits:
    """The range and the precision of a float dtype."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str


@dataclasses.dataclass(frozen=True)
class IntegerLimits:
    """The range of an integer dtype."""

    min: int
    max: int
    bits: int
    dtype: str


@public(aliases={"type": "dtype"})
def finfo(dtype: DTypeLike) -> FloatLimits:
    """Return the limits of a float dtype, or of the parts of a complex one.

    Examples:
        >>> yuloh.finfo("float16").max
        65504.0
    """
    real = dtypes.real_part(as_dtype(dtype))
    if real.kind != "float":
        raise ValueError(f"{real.label} is not a float dtype; use iinfo for integers")
    known = float_limits(real)
    tiny, resolution = float(known.smallest_normal), 10.0 ** -int(known.precision)
    low, high, eps = float(known.min), float(known.max), float(known.eps)
    return FloatLimits(low, high, eps, resolution, tiny, tiny, known.bits, real.label)


@public(aliases={"type": "dtype"})
def iinfo(dtype: DTypeLike) -> IntegerLimits:
    """Return the limits of an integer dtype."""
    found = dtypes.uint16 if dtype == "uint16" else as_dtype(dtype)
    if found.kind != "int":
        raise ValueError(f"{found.label} is not an integer dtype; use finfo for floats")
    known = np.iinfo(found.numpy)
    return IntegerLimits(int(known.min), int(known.max), known.bits, found.label)


@public(aliases={"obj": "x"})
def is_tensor(x: object) -> TypeGuard[Tensor]:
    """Return whether `x` is a tensor."""
    return isinstance(x, TensorBase)


@public
def is_floating_point(x: Tensor) -> bool:
    """Return whether `x` holds real floating-point numbers."""
    return x._type.dtype.kind == "float"


@public
def is_complex(x: Tensor) -> bool:
    """Return whether `x` holds complex numbers."""
    return x._type.dtype.kind == "complex"


@public
def is_integer(x: Tensor) -> bool:
    """Return whether `x` holds integers. Booleans do not count."""
    return x._type.dtype.kind == "int"
