"""What the values of a running program hold, and how operators get at them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Final, TypeAlias

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import below
from yuloh._array.places import Place
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import FILL, as_type, constant
from yuloh._engine.modes import modes
from yuloh._engine.tensor import is_tensor, scalar, to_host
from yuloh._engine.views import reshaped
from yuloh._ops.growing_lists import TensorArray
from yuloh._ops.lengths import LENGTHS, numbers_of

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

SMALL: Final = 64  # the most elements of a shape, or of another list of options
_LONGEST_LIST: Final = 1 << 16


def bounded(count: int) -> int:
    """Return the length of a list that a file asks for, unless that would never finish."""
    if below(_LONGEST_LIST, count):
        raise ValueError(f"a list of {count:,} items is longer than the limit of {_LONGEST_LIST:,}")
    return count


class Known:
    """A tensor that depends only on shapes and constants, so that tracing can see its values."""

    __slots__ = ("array",)

    def __init__(self, array: HostArray) -> None:
        self.array: Final = array

    def tensor(self, place: Place) -> Tensor:
        """Return the values for reading, in a form that arithmetic on shapes sees through."""
        array, dtype = self.array, dtypes.FROM_NUMPY[self.array.dtype]
        if modes.tracer is not None and array.size == 1:
            return FILL(scalar(array.item()), shape=array.shape, dtype=dtype, place=place)
        if modes.tracer is not None and array.size <= SMALL and dtype.kind == "int":
            lengths = LENGTHS(lengths=tuple(array.ravel().tolist()), place=place)
            return as_type(reshaped(lengths, array.shape), dtype)
        return constant(array, place)


# A list is a fixed list of tensors or a tensor array. It is never changed once it is made.
Item: TypeAlias = "Tensor | Known | list[Item] | None"


def rows_of(item: Item) -> Tensor | None:
    """Return the rows of a tensor array whose length only a run of a graph will tell."""
    return item.stacked if isinstance(item, TensorArray) else None


def leaves(item: Item) -> Iterator[Item]:
    """Yield all that `item` holds, in order."""
    if isinstance(item, list) and rows_of(item) is None:
        for part in item:
            yield from leaves(part)
    else:
        yield item


def mapped(function: Callable[[Item], Item], item: Item) -> Item:
    """Return `item` with `function` applied to each of its leaves."""
    if isinstance(item, list) and rows_of(item) is None:
        return [mapped(function, part) for part in item]
    return function(item)


def as_tensors(item: Item, place: Place) -> Item:
    """Return `item` with tensors in place of its known values."""
    return mapped(lambda leaf: leaf.tensor(place) if isinstance(leaf, Known) else leaf, item)


def as_tensor(item: Item, place: Place) -> Tensor:
    """Return the one tensor that `item` is."""
    if isinstance(item, Known):
        return item.tensor(place)
    if item is None or isinstance(item, list):
        raise ValueError(f"expected a tensor, but got {'nothing' if item is None else 'a list'}")
    return item


def as_list(item: Item) -> list[Item]:
    """Return the list that `item` is."""
    if not isinstance(item, list):
        raise ValueError("expected a list of tensors")
    return item


def integers(item: Item) -> tuple[int, ...]:
    """Return all the numbers in `item`. Those that a graph has yet to compute are open lengths."""
    found: list[int] = []
    for leaf in leaves(item):
        if isinstance(leaf, Known):
            found += map(int, leaf.array.ravel().tolist())
        elif is_tensor(leaf):
            bounded(leaf._type.size)
            whole = leaf if leaf.dtype.kind == "int" else as_type(leaf, dtypes.int64)
            found += numbers_of(whole, "an operand")
    return tuple(found)


def values(item: Item) -> HostArray:
    """Return the values of a tensor, which a graph must not have yet to compute."""
    if isinstance(item, Known):
        return item.array
    if item is None or isinstance(item, list):
        raise ValueError("expected a tensor of numbers")
    return np.asarray(to_host(item))
