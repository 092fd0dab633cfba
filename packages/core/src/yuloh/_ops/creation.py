"""Tensors from data, from a shape, and from other tensors."""

from __future__ import annotations

import math
import sys
from typing import (
    TYPE_CHECKING,
    Final,
)

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import Dim, deferred, differ, open_dim
from yuloh._array.dtypes import DType, DTypeLike, as_dtype, default_float
from yuloh._array.places import CPU, CUDAPinnedPlace, Place, PlaceLike, as_place
from yuloh._array.protocol import HostArray, Spec
from yuloh._array.shapes import (
    replaced,
)
from yuloh._engine.basics import (
    CAST,
    FILL,
    as_type,
    copy,
)
from yuloh._engine.elementwise import Operand, operand
from yuloh._engine.grads import set_wants_grad
from yuloh._engine.modes import grad_mode, modes
from yuloh._engine.mutation import check_writable, rebind, write
from yuloh._engine.op import Primitive
from yuloh._engine.public import finish, public
from yuloh._engine.tape import Leaf
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.transfers import transferred
from yuloh._engine.views import reshaped
from yuloh._ops.arguments import IntsLike, as_ints
from yuloh._ops.tensor_data import TensorData as TensorData
from yuloh._ops.tensor_data import from_data, holds_tensors

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "arange", "assign", "cast", "cast_", "clone", "empty", "empty_like", "full", "full_like",
    "ones", "ones_like", "to_tensor", "zeros", "zeros_like",
]  # fmt: skip

# 0, 1, ..., length - 1. Generated kernels compute it from the position and never store it.
POSITIONS: Final = Primitive(
    "arange",
    infer=lambda length, place: Spec((length,), dtypes.int64),
    kernel=lambda length, place: np.arange(length, dtype=np.int64),
)
POSITIONS.cheap = True


def positions(like: Tensor, axis: int) -> Tensor:
    """Return each element's index along `axis` of `like`, in a shape that broadcasts to it."""
    length = shape_of(like)[axis]
    counted = POSITIONS(length=length, place=like.place)
    return reshaped(counted, replaced((1,) * like.ndim, axis, length))


def creation_place(device: PlaceLike | None, pin_memory: bool) -> Place:
    """Return where a new tensor is computed. Pinned memory is the CPU's."""
    place = as_place(device)
    return CPU if pin_memory else place


def created(
    result: Tensor, name: str | None, out: Tensor | None = None, requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """Return a new tensor as the options that all creation functions share ask."""
    if pin_memory:
        if out is not None:
            raise ValueError("out keeps its memory, so pin_memory cannot be set")
        result = transferred(result, as_place(CUDAPinnedPlace()))
    result = finish(result, name, out)
    if requires_grad:
        set_wants_grad(result, True)
    return result


def one_number(value: Operand, what: str) -> Tensor:
    """Return a number, or a tensor of one element, as a 0-d operand."""
    number = operand(value)
    if differ(number._type.size, 1):
        raise ValueError(f"{what} must be one number, not shape {list(shape_of(number))}")
    return reshaped(number, ())


@public
def to_tensor(
    data: TensorData,
    dtype: DTypeLike | None = None,
    place: PlaceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """Return a copy of `data` as a tensor without history.

    Python floats become the default float dtype. An array keeps its dtype, except that uint16
    is read as the bits of bfloat16 unless `dtype` names another. Lists may hold tensors.

    Examples:
        >>> yuloh.to_tensor([[1, 2], [3, 4]], dtype="float32").sum().item()
        10.0
    """
    wanted = None if dtype is None else as_dtype(dtype)
    result = from_data(data, wanted, None if place is None else as_place(place))
    return created(result, None, None, not stop_gradient)


def _fill_value(value: Operand | str, dtype: DType | None) -> Tensor:
    if isinstance(value, str):
        value = int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, float) and dtype and dtype.kind == "int" and not math.isfinite(value):
        raise ValueError(f"{dtype.label} cannot hold {value}")
    return one_number(value, "the fill value")


@public(spread="shape")
def zeros(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a tensor of zeros, of the default float dtype unless `dtype` is given."""
    return full(
        shape,
        0.0,
        dtype,
        name,
        out=out,
        device=device,
        requires_grad=requires_grad,
        pin_memory=pin_memory,
    )


@public(spread="shape")
def ones(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a tensor of ones, of the default float dtype unless `dtype` is given."""
    return full(
        shape,
        1.0,
        dtype,
        name,
        out=out,
        device=device,
        requires_grad=requires_grad,
        pin_memory=pin_memory,
    )


@public(spread="shape")
def empty(
    shape: IntsLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a tensor whose values are not specified."""
    return full(
        shape,
        0.0,
        dtype,
        name,
        out=out,
        device=device,
        requires_grad=requires_grad,
        pin_memory=pin_memory,
    )


@public
def full(
    shape: IntsLike,
    fill_value: Tensor | complex | str,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a tensor filled with `fill_value`. Without `dtype`, integers give floats too.

    Examples:
        >>> yuloh.full([2], 7).tolist()
        [7.0, 7.0]
    """
    wanted = None if dtype is None else as_dtype(dtype)
    value, place = _fill_value(fill_value, wanted), creation_place(device, pin_memory)
    if wanted is None:
        wanted = value.dtype if value.dtype.kind in ("bool", "complex") else default_float()
    result = FILL(value, shape=as_ints(shape, "shape"), dtype=wanted, place=place)
    return created(result, name, out, requires_grad, pin_memory)


@public
def full_like(
    x: Tensor,
    fill_value: Tensor | complex,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return a tensor like `x` that is filled with `fill_value`."""
    place = creation_place(device or x.place, pin_memory)
    wanted = x.dtype if dtype is None else as_dtype(dtype)
    result = FILL(_fill_value(fill_value, wanted), shape=shape_of(x), dtype=wanted, place=place)
    return created(result, name, None, requires_grad, pin_memory)


@public
def zeros_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return zeros with the shape of `x`, and its dtype unless `dtype` is given."""
    return full_like(
        x, 0, dtype, name, device=device, requires_grad=requires_grad, pin_memory=pin_memory
    )


@public
def ones_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return ones with the shape of `x`, and its dtype unless `dtype` is given."""
    return full_like(
        x, 1, dtype, name, device=device, requires_grad=requires_grad, pin_memory=pin_memory
    )


@public
def empty_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return unspecified values with the shape of `x`, and its dtype unless `dtype` is given."""
    return full_like(
        x, 0, dtype, name, device=device, requires_grad=requires_grad, pin_memory=pin_memory
    )


def _count(
    start: float, end: float, step: float, closed: int, epsilon: float = sys.float_info.epsilon
) -> int:
    if step == 0 or not math.isfinite((end - start) / step):
        raise ValueError(f"there is no range from {start} to {end} in steps of {step}")
    if isinstance(end - start + step, int):
        return max(0, int((end - start) // step + 1 if closed else -((start - end) // step)))
    # A last point that only rounding keeps from being `end` counts as `end`.
    steps, doubt = (end - start) / step, min(epsilon * (abs(start) + abs(end)) / abs(step), 0.01)
    return max(0, math.floor(steps + doubt) + 1 if closed else math.ceil(steps - doubt))


def _steps_kernel(*bounds: HostArray, closed: bool, place: Place) -> HostArray:  # noqa: ARG001
    epsilon = max(float(np.finfo(b.dtype if b.dtype.kind == "f" else float).eps) for b in bounds)
    start, end, step = (bound.item() for bound in bounds)
    return np.arange(_count(start, end, step, closed, epsilon), dtype=np.int64)


# `POSITIONS`, where the length depends on the values of tensors.
_STEPS: Final = Primitive(
    "arange_steps",
    infer=lambda start, end, step, closed, place: Spec((open_dim(),), dtypes.int64),
    kernel=_steps_kernel,
)


def stepped(
    start: Tensor | float,
    end: Tensor | float | None,
    step: Tensor | float,
    closed: bool,
    place: Place,
) -> Tensor:
    """Return `arange` as int64 or float64. A `closed` range may hold `end` itself."""
    given = (0, start, step) if end is None else (start, end, step)
    first, last, stride = (one_number(value, "each of start, end and step") for value in given)
    numbers = [value for value in given if isinstance(value, int | float | Dim)]
    if len(numbers) == len(given):
        counted = POSITIONS(length=deferred(_count, *numbers, closed), place=place)
    else:
        counted = _STEPS(first, last, stride, closed=closed, place=place)
    if any(bound.dtype.inexact for bound in (first, last, stride)):
        counted = as_type(counted, dtypes.float64)
    plain = end is None and isinstance(step, int) and step == 1
    return counted if plain else counted * stride + first


@public
def arange(
    start: Tensor | float = 0,
    end: Tensor | float | None = None,
    step: Tensor | float = 1,
    dtype: DTypeLike | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `start`, `start + step`, ... up to but without `end`. One argument is the `end`.

    Examples:
        >>> yuloh.arange(1, 8, 3).tolist()
        [1, 4, 7]
    """
    counted = stepped(start, end, step, False, creation_place(device, pin_memory))
    if dtype is None:
        dtype = default_float() if counted.dtype.inexact else dtypes.int64
    return created(as_type(counted, as_dtype(dtype)), name, out, requires_grad, pin_memory)


@public
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """Return a copy of `x`. Gradients flow through it."""
    return finish(copy(x), name)


def _as_array(data: TensorData) -> Tensor:
    """Return `data` as NumPy would read it, which keeps Python floats in double precision."""
    return to_tensor(data if holds_tensors(data) else np.asarray(data))


@public
def assign(x: TensorData, output: Tensor | None = None) -> Tensor:
    """Return a copy of `x`, or put one into `output`, which takes its shape and dtype.

    Gradients flow through the copy, except into a leaf, which gets the values and stays a leaf.
    A Python number becomes a tensor of shape [1], and Python floats stay float64.
    """
    source = x if is_tensor(x) else _as_array([x] if isinstance(x, int | float) else x)
    if output is None:
        return copy(source)
    with grad_mode(modes.grad and not isinstance(output._node, Leaf)):
        if output._type.spec == source._type.spec:
            write(output, source)
        else:
            rebind(output, copy(source))
    return output


@public
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Return `x` as `dtype`, which is `x` itself if it has that dtype already."""
    return as_type(x, as_dtype(dtype))


@public
def cast_(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Give `x` another dtype, and return it. Tensors that shared its memory keep the old values."""
    wanted = as_dtype(dtype)
    if wanted is not x.dtype:
        check_writable(x)
        rebind(x, CAST(x, dtype=wanted))
    return x


@public
def fill_(x: Tensor, value: Tensor | complex) -> Tensor:
    """Set every element of `x` to `value`, and return `x`."""
    write(x, _fill_value(value, x.dtype))
    return x


@public
def zero_(x: Tensor) -> Tensor:
    """Set every element of `x` to zero, and return `x`."""
    return fill_(x, 0)
