"""Weighted sums of tensors: scaling, shifting and interpolating."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dims import differ
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import as_type, copy
from yuloh._engine.elementwise import Elementwise, Math, operand
from yuloh._engine.errors import check_choice
from yuloh._engine.mutation import inplace, write
from yuloh._engine.promotion import (
    common_dtype,
    int_to_float,
)
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._ops.arithmetic import MULTIPLY, MULTIPLY_ADD, bar
from yuloh._ops.creation import one_number
from yuloh._ops.nn.fused import RELU, softmax
from yuloh._ops.slicing import as_tensors
from yuloh._ops.special import SIGMOID
from yuloh._ops.trigonometry import TANH

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = ["add_n", "increment", "lerp", "scale"]

ScaleActivation: TypeAlias = Literal["relu", "sigmoid", "softmax", "tanh"]

_ACTIVATIONS: Final[dict[ScaleActivation, Callable[[Tensor], Tensor]]] = {
    "relu": RELU,
    "sigmoid": SIGMOID,
    "softmax": lambda x: softmax(x, axis=x.ndim - 1),
    "tanh": TANH,
}


def _exactly(value: Tensor | float) -> Tensor | float:
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 2**63 else value
    )


@public
def scale(
    x: Tensor,
    scale: Tensor | float = 1.0,
    bias: Tensor | float = 0.0,
    bias_after_scale: bool = True,
    act: ScaleActivation | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `scale * x + bias`, or `scale * (x + bias)`, in the dtype of `x`. Then apply `act`.

    Examples:
        >>> yuloh.scale(yuloh.to_tensor([1.0, 2.0]), 3, bias=1, bias_after_scale=False).tolist()
        [6.0, 9.0]
    """
    wide, factor, shift = x, scale, bias
    if not x.dtype.inexact:
        # Whole numbers keep large integers exact. A fraction is dropped only from the result.
        factor, shift = _exactly(scale), _exactly(bias)
        fractional = operand(factor).dtype.inexact or operand(shift).dtype.inexact
        wide = as_type(x, dtypes.float64 if fractional else dtypes.int64)
    elif not bias_after_scale:
        wide = as_type(x, dtypes.working(x.dtype))
    if is_tensor(factor):
        factor = one_number(factor, "scale")
    if isinstance(shift, int | float) and shift == 0:
        result = MULTIPLY(wide, factor)
    else:
        result = MULTIPLY_ADD(wide, factor, shift) if bias_after_scale else (wide + shift) * factor
    result = as_type(result, x.dtype)
    if act is not None:
        check_choice("act", act, _ACTIVATIONS)
        result = _ACTIVATIONS[act](result)
    return finish(result, name)


def _between(m: Math, x: HostArray, y: HostArray, weight: HostArray) -> HostArray:
    # Stepping from the nearer end makes both ends exact. The gap can overflow where its ends fit.
    gap, rest = y - x, 1 - weight
    stepped = m.where(m.abs(weight) < 0.5, x + weight * gap, y - rest * gap)
    return m.where(m.isfinite(gap), stepped, rest * x + weight * y)


_LERP: Final = Elementwise(
    "lerp",
    dtype=int_to_float,
    scalar=_between,
    grads=[
        lambda g, x, y, weight: g - g * bar(weight),
        lambda g, x, y, weight: g * bar(weight),
        lambda g, x, y, weight: g * bar(y - x),
    ],
)


@public(aliases={"end": "y"})
def lerp(x: Tensor, y: Tensor, weight: Tensor | float, name: str | None = None) -> Tensor:
    """Return the point `weight` of the way from `x` to `y`; all three broadcast.

    Examples:
        >>> yuloh.lerp(yuloh.to_tensor([0.0, 4.0]), yuloh.to_tensor(8.0), 0.25).tolist()
        [2.0, 5.0]
    """
    return finish(_LERP(x, y, weight), name)


@public
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the sum of tensors that all have one shape. Shapes [] and [1] count as one."""
    first, *others = as_tensors(inputs if isinstance(inputs, Sequence) else [inputs])
    total = as_type(first, dtypes.working(first.dtype))
    for part in others:
        one, other = shape_of(first) or (1,), shape_of(part) or (1,)
        if len(one) != len(other) or any(map(differ, one, other)):
            raise ValueError(f"shapes {list(shape_of(first))} and {list(shape_of(part))} differ")
        total = total + part
    dtype = common_dtype(first._type, *[part._type for part in others])
    return finish(copy(first) if not others else as_type(total, dtype), name)


@public
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Add `value` to the only element of `x` in place, and return `x`."""
    if differ(x._type.size, 1):
        raise ValueError(f"x must have one element, not shape {list(shape_of(x))}")
    write(x, x + (value if x.dtype.inexact else int(value)))
    return finish(x, name)


scale_: Final = inplace(scale)
lerp_: Final = inplace(lerp)
