"""What `shape` and `size` return."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Final, SupportsIndex, cast, overload

from yuloh._array.dims import Dim
from yuloh._array.shapes import as_int

_item: Final = list.__getitem__


class Size(list[int]):
    """The lengths of a tensor's axes: a list that also equals, and joins with, a tuple.

    Examples:
        >>> shape = yuloh.ones([2, 3, 4]).shape
        >>> shape == (2, 3, 4), shape[1:].numel()
        (True, 12)
    """

    __slots__ = ()

    def numel(self) -> int:
        """Return the product of the lengths."""
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex, /) -> int: ...
    @overload
    def __getitem__(self, key: slice, /) -> Size: ...
    def __getitem__(self, key: SupportsIndex | slice, /) -> int | Size:
        return Size(_item(self, key)) if type(key) is slice else _item(self, key)

    def __add__(self, value: Iterable[int], /) -> Size:  # type: ignore[override]  # lengths only
        return Size([*self, *value]) if isinstance(value, list | tuple) else NotImplemented

    def __radd__(self, value: Iterable[int], /) -> Size:
        return Size([*value, *self]) if isinstance(value, list | tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex, /) -> Size:
        return Size(list(self) * count)

    def __rmul__(self, count: SupportsIndex, /) -> Size:
        return self * count

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __repr__(self) -> str:
        # Like a dtype's, this is text that programs written for Paddle compare.
        return f"paddle.Size({list(self)})"


def item_for_axis(items: list[int], dim: SupportsIndex) -> int:
    """Return what `items` holds for the axis `dim`."""
    axis, rank = as_int(dim, "dim"), len(items)
    if not -rank <= axis < rank:
        raise IndexError(f"dim {axis} is out of range for a tensor of {rank} dimensions")
    return items[axis]


class _GivesShape:
    _shape: Size

    @overload
    def __call__(self, dim: None = ...) -> Size: ...
    @overload
    def __call__(self, dim: int) -> int: ...
    def __call__(self, dim: int | None = None) -> Size | int:
        """Return the shape, or the length of the axis `dim`."""
        return self._shape if dim is None else item_for_axis(self._shape, dim)


class ElementCount(_GivesShape, int):
    """A number of elements. Called, as PyTorch's `size` is, it gives the shape."""

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)  # so that a reader of the file needs no yuloh


class _OpenCount(_GivesShape, Dim):
    pass


def element_count(count: int | Dim, shape: Size) -> ElementCount:
    """Return `count` in the form that can be called for `shape`."""
    found = _OpenCount(dict(count.terms)) if isinstance(count, Dim) else ElementCount(count)
    found._shape = shape
    return cast(ElementCount, found)  # an open length stands in for an int
