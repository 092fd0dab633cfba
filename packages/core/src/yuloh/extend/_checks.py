"""Checks of an operation's arguments."""

from __future__ import annotations

from typing import Literal

from yuloh._array.dims import differ
from yuloh._array.protocol import ArrayType
from yuloh._engine.tensor import shape_of
from yuloh._tensor import Tensor


def expect(
    name: str,
    x: Tensor | ArrayType,
    *wanted: int | str,
    kind: Literal["float", "int"] | None = "float",
) -> tuple[int, ...]:
    """Return the shape of `x`, which must be `wanted`; a letter there stands for any length."""
    shape = x.shape if isinstance(x, ArrayType) else shape_of(x)
    if len(shape) != len(wanted) or any(
        not isinstance(want, str) and differ(length, want)
        for length, want in zip(shape, wanted, strict=True)
    ):
        raise ValueError(
            f"{name} must have shape [{', '.join(map(str, wanted))}], not {list(shape)}"
        )
    if kind is not None and x.dtype.kind != kind:
        raise TypeError(f"{name} must hold {kind}s, not {x.dtype.label}")
    return shape
