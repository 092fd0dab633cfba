"""Lists, tuples and dicts of any depth, such as a batch or what a layer returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar, cast

from yuloh import Tensor

T = TypeVar("T")


def mapped(change: Callable[[T], object], kind: type[T], value: object) -> object:
    """Return `value` with `change` applied to each item of this `kind`."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, Mapping):
        return {key: mapped(change, kind, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([mapped(change, kind, x) for x in value])
    return value


def items_in(kind: type[T], value: object) -> list[T]:
    """Return the items of this `kind`, in their order."""
    found: list[T] = []
    mapped(found.append, kind, value)
    return found


def each_tensor(function: Callable[[Tensor], Tensor], value: T) -> T:
    """Return `value` with `function` applied to each tensor."""
    return cast(T, mapped(function, Tensor, value))  # it has the same structure
