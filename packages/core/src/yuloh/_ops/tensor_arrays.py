"""Tensor arrays, which are Python lists that can also grow in a graph. See `yuloh.tensor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from yuloh._array.dims import is_open
from yuloh._array.dtypes import DTypeLike, as_dtype, int64
from yuloh._engine.basics import FILL
from yuloh._engine.elementwise import operand
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import shape_of
from yuloh._ops.arguments import IntLike, as_number
from yuloh._ops.growing_lists import TensorArray
from yuloh._ops.lengths import LENGTHS
from yuloh._ops.slicing import as_tensors, concat, stack

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _checked(array: list[Tensor]) -> list[Tensor]:
    if not isinstance(array, list):
        raise TypeError(f"a tensor array is a list, not {type(array).__name__}")
    return array


def _is_open(array: list[Tensor], i: IntLike) -> bool:
    """Return whether only a run of the graph will tell what is at position `i`."""
    stacked = isinstance(array, TensorArray) and array.stacked is not None
    return stacked or is_open(as_number(i, "i"))


def _position(i: IntLike, limit: int) -> int:
    position = as_number(i, "i")
    if is_open(position):
        raise TypeError("a plain list takes no position that the graph computes; use create_array")
    if not 0 <= position < limit:
        raise IndexError(f"position {position} is not in the range [0, {limit})")
    return position


@public
def create_array(
    dtype: DTypeLike, initialized_list: Sequence[Tensor] | None = None
) -> list[Tensor]:
    """Return a tensor array that starts with `initialized_list`, whose tensors have `dtype`."""
    wanted = as_dtype(dtype)
    items = list(as_tensors(initialized_list)) if initialized_list else []
    for item in items:
        if item.dtype is not wanted:
            raise TypeError(f"an array of {wanted.label} cannot start with {item.dtype.label}")
    return TensorArray(items)


@public
def array_length(array: list[Tensor]) -> int:
    """Return how many tensors `array` holds. In a graph that may be an open length."""
    return array.length() if isinstance(array, TensorArray) else len(_checked(array))


@public
def array_read(array: list[Tensor], i: IntLike) -> Tensor:
    """Return the tensor at position `i`."""
    if _is_open(_checked(array), i):
        return (array if isinstance(array, TensorArray) else TensorArray(array)).read(i)
    return array[_position(i, array_length(array))]


@public
def array_write(x: Tensor, i: IntLike, array: list[Tensor] | None = None) -> list[Tensor]:
    """Put `x` at position `i` of `array`, or just past its end, and return the array.

    Examples:
        >>> array = yuloh.tensor.array_write(yuloh.ones([2]), 0)
        >>> yuloh.tensor.array_read(array, 0).tolist()
        [1.0, 1.0]
    """
    array = TensorArray() if array is None else _checked(array)
    if isinstance(array, TensorArray):
        array.write(i, x)
    else:
        position = _position(i, len(array) + 1)
        array[position : position + 1] = as_tensors([x])
    return array


@public
def tensor_array_to_tensor(
    input: list[Tensor], axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Return the tensors concatenated or stacked along `axis`, and the length of each along it."""
    joined = (stack if use_stack else concat)(_checked(input), axis)
    if isinstance(input, TensorArray) and input.stacked is not None:
        count, *shape = shape_of(input.stacked)
        each = operand(shape[axis] if -len(shape) <= axis < len(shape) else 1)
        return finish(joined, name), FILL(each, shape=(count,), dtype=int64, place=joined.place)
    lengths = tuple(shape_of(x)[axis] if -x.ndim <= axis < x.ndim else 1 for x in input)
    return finish(joined, name), LENGTHS(lengths=lengths, place=joined.place)
