"""Arithmetic of a sparse tensor with another, with a dense one or with a number."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeAlias

from yuloh import Tensor
from yuloh.extend import differ, finish, public, shape_of
from yuloh.sparse import _coordinates
from yuloh.sparse._arguments import broadcast, check_dense
from yuloh.sparse._array import Entries, Order, added_up, entries_of, is_sparse, placed

Operation: TypeAlias = Callable[[Tensor, Tensor], Tensor]


@public
def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Return whether `x` and `y`, which may be dense or sparse, have the same shape."""
    return x.ndim == y.ndim and not any(map(differ, shape_of(x), shape_of(y)))


def check_same_shape(x: Tensor, y: Tensor) -> None:
    """Refuse two tensors of different shapes."""
    if not is_same_shape(x, y):
        raise ValueError(f"the shapes {list(shape_of(x))} and {list(shape_of(y))} must be the same")


def _on_union(operation: Operation, x: Tensor, y: Tensor) -> Tensor:
    first, second = entries_of(x), entries_of(y)
    check_same_shape(x, y)
    gradients = first.array.form.gradient and second.array.form.gradient
    if gradients and operation is operator.add and first.array.shares_indices(second.array):
        return first.holding(first.values + second.values).tensor()
    both = [entries.with_axes(max(first.axes, second.axes)) for entries in (first, second)]
    if min(first.order, second.order) is Order.SORTED and first.array.shares_indices(second.array):
        return first.holding(operation(first.values, second.values)).tensor()
    left, right = (entries.coordinates() for entries in both)
    if operation is operator.truediv:
        union, *places = _coordinates.quotient_entries(left, right, first.shape)
    else:
        union, *places = _coordinates.merged(left, right, sort=True)
    a, b = (added_up(e.values, at, shape_of(union)[1]) for e, at in zip(both, places, strict=True))
    result = placed(operation(a, b), union, first.shape[: both[0].axes], Order.SORTED)
    return result.like(first).tensor()


def _check_covers(entries: Entries, other: Tensor) -> None:
    shape = broadcast(entries.shape, shape_of(other))
    if len(shape) != len(entries.shape) or any(map(differ, shape, entries.shape)):
        raise ValueError(
            f"a sparse tensor of shape {list(entries.shape)} does not broadcast to {list(shape)}"
        )


def scaled(operation: Operation, x: Tensor, y: Tensor | float) -> Tensor:
    """Return the product or the quotient of a sparse `x` and `y`."""
    if isinstance(y, Tensor) and is_sparse(y):
        return _on_union(operation, x, y)
    entries = entries_of(x)
    if isinstance(y, Tensor):
        _check_covers(entries, y)
        y = entries.array.read(y) if y.ndim > len(entries.block) else y
    return entries.holding(operation(entries.values, y)).tensor()  # type: ignore[arg-type]  # operators take numbers


def shifted(operation: Operation, x: Tensor, y: Tensor) -> Tensor:
    """Return the sum or the difference of two tensors, of which one or both are sparse."""
    if is_sparse(x) and is_sparse(y):
        return _on_union(operation, x, y)
    leads = is_sparse(x)
    entries, other = (entries_of(x), y) if leads else (entries_of(y, "x or y"), x)
    if isinstance(other, Tensor) and 0 < other.ndim <= len(entries.block):
        _check_covers(entries, other)
        entries = entries.distinct()
        operands = (entries.values, other) if leads else (other, entries.values)
        return entries.holding(operation(*operands)).tensor()
    shape = shape_of(other) if isinstance(other, Tensor) else ()
    whole = broadcast(shape, entries.shape)
    if len(whole) != len(shape) or any(map(differ, whole, shape)):
        raise ValueError(
            f"with a dense operand of shape {list(shape)}, the result would store all elements of "
            f"{list(whole)}. Call to_dense() on the sparse tensor if that is meant."
        )
    return operation(entries.dense(), other) if leads else operation(other, entries.dense())


@public
def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return `x + y`. Of two sparse tensors it has the entries of both, and the layout of `x`.

    With a dense tensor of the whole shape the result is dense. One that has only the shape of a
    value is a bias: it is added to the stored values alone.

    Examples:
        >>> x, y = (yuloh.to_tensor(v).to_sparse_coo(1) for v in ([1.0, 0, 0], [2.0, 0, 4]))
        >>> yuloh.sparse.add(x, y).values().tolist()
        [3.0, 4.0]
    """
    return finish(shifted(operator.add, x, y), name)


@public
def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return `x - y`, in the way of `add`."""
    return finish(shifted(operator.sub, x, y), name)


@public
def multiply(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """Return `x * y` as a sparse tensor. One of the two may be dense, and then broadcasts."""
    if isinstance(y, Tensor) and not is_sparse(x):
        x, y = y, x
    return finish(scaled(operator.mul, x, y), name)


@public
def divide(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """Return the values of `x` divided by a number, a dense tensor or one with the same entries.

    Sparse tensors with different entries give every element, with NaN where neither has one.
    That is refused above 2**24 elements.
    """
    return finish(scaled(operator.truediv, x, y), name)


@public
def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """Return the elements of the dense `x` where the sparse `mask` has entries, in its layout."""
    entries = entries_of(mask, "mask").distinct()
    check_same_shape(check_dense("x", x), mask)
    return finish(entries.holding(entries.array.read(x)).tensor(), name)
