"""Checks and conversions that many functions have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import as_type, shape_of

Ints: TypeAlias = "Sequence[int | Tensor] | Tensor"


def check_dense(what: str, x: Tensor) -> Tensor:
    """Refuse an `x` that is not a dense tensor."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{what} must be a Tensor, not {type(x).__name__}")
    if x.is_sparse():
        raise TypeError(f"{what} must be a dense tensor, but it is sparse")
    return x


def check_integers(what: str, x: Tensor, ndim: int = 1) -> None:
    """Refuse an `x` that is not a tensor of integers with `ndim` axes."""
    if check_dense(what, x).dtype.kind != "int":
        raise TypeError(f"{what} must hold integers, not {x.dtype.label}")
    if x.ndim != ndim:
        axes = "1 axis" if ndim == 1 else f"{ndim} axes"
        raise ValueError(f"{what} must have {axes}, but its shape is {list(shape_of(x))}")


def vector(what: str, x: Tensor) -> Tensor:
    """Return the integers `x`, which may be a column, with one axis."""
    if check_dense(what, x).ndim == 2 and shape_of(x)[1] == 1:
        x = yuloh.squeeze(x, 1)
    check_integers(what, x)
    return x


def promoted(*tensors: Tensor) -> list[Tensor]:
    """Return `tensors` in their common dtype."""
    dtype = extend.promote(*(extend.array_type((1,), x.dtype) for x in tensors)).result
    return [as_type(x, dtype) for x in tensors]


def integers(value: Ints | int, what: str) -> tuple[int, ...]:
    """Return one integer, or a list or a tensor of them, as a tuple. In a graph some are open."""
    if isinstance(value, Tensor):
        return extend.numbers_of(value, what)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(number for item in value for number in integers(item, what))
    if not (extend.is_open(value) or isinstance(value, Integral)):
        raise TypeError(f"{what} must be made of integers, not {type(value).__name__}")
    return (value if extend.is_open(value) else int(value),)


def axis_of(axis: int, ndim: int) -> int:
    """Return `axis` counted from the front."""
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for a tensor of {ndim} axes")
    return int(axis) % ndim


def broadcast(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape that both shapes broadcast to."""
    left, right = ((1,) * (max(len(a), len(b)) - len(shape)) + shape for shape in (a, b))
    if any(n != 1 and m != 1 and extend.differ(n, m) for n, m in zip(left, right, strict=True)):
        raise ValueError(f"the shapes {list(a)} and {list(b)} do not broadcast together")
    return tuple(m if n == 1 else n for n, m in zip(left, right, strict=True))
