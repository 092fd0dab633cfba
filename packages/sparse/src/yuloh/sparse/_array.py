"""What a sparse tensor holds, and its entries as operations see them."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal, NamedTuple, TypeAlias

import numpy as np

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import HostArray, Op, as_type, reshaped, shape_of, to_host
from yuloh.sparse import _coordinates
from yuloh.sparse._coordinates import Shape
from yuloh.sparse._links import segmented, take

Layout: TypeAlias = Literal["coo", "csr"]


class Order(enum.IntEnum):
    """What is known about the coordinates."""

    ANY = 0
    DISTINCT = 1
    SORTED = 2  # and distinct


@dataclass(frozen=True)
class Form:
    """All about a sparse array but its shape and its parts.

    A `gradient` has one value for each entry of another tensor, even where coordinates repeat.
    """

    layout: Layout
    order: Order = Order.ANY
    gradient: bool = False

    def __call__(self, shape: Shape, parts: tuple[Tensor, ...]) -> SparseArray:
        return SparseArray(self, shape, parts)


class SparseArray:
    """Values with their `indices`, or with their `crows` and `cols`. No user can write to those."""

    def __init__(self, form: Form, shape: Shape, parts: tuple[Tensor, ...]) -> None:
        self.form: Final[Form] = form
        self.shape: Final[Shape] = shape
        self.parts: Final[tuple[Tensor, ...]] = (parts[0], *map(extend.frozen, parts[1:]))
        self.format: Final[Layout] = form.layout
        self.dense_dim: Final[int] = parts[0].ndim - 1
        self.axes: Final[int] = len(shape) - self.dense_dim  # those that have coordinates
        self.sparse_dim: Final[int] = self.axes if form.layout == "coo" else 2
        self.labels: Final[tuple[str, ...]] = (
            ("values", "indices") if form.layout == "coo" else ("values", "crows", "cols")
        )

    def __reduce__(self) -> tuple[Callable[..., SparseArray], tuple[object, ...]]:
        return _unpickled, (self.format, int(self.form.order), self.shape, self.parts)

    def coordinates(self) -> Tensor:
        """Return the coordinates of the entries."""
        shape, indices = self.shape[: self.axes], self.parts[1]
        if self.format == "csr":
            return _coordinates.expanded(indices, self.parts[2], shape)
        wide = indices.dtype is yuloh.int64
        return indices if wide else _coordinates.checked(indices, shape, yuloh.int64)

    def shares_indices(self, other: SparseArray) -> bool:
        """Return whether both are known to have the same entries in the same order."""
        if self.format != other.format:
            return False
        pairs = list(zip(self.parts[1:], other.parts[1:], strict=True))
        if all(a is b for a, b in pairs):
            return True
        symbolic = any(
            t.kind != "dense" for t in extend.types_of((*self.parts[1:], *other.parts[1:]))
        )
        return not symbolic and all(np.array_equal(to_host(a), to_host(b)) for a, b in pairs)

    def dispatch(
        self, op: Op, args: tuple[Tensor, ...], attrs: Mapping[str, object]
    ) -> tuple[Tensor, ...]:
        """Answer an operation of yuloh's own."""
        from yuloh.sparse._dispatch import dispatch

        return dispatch(op, args, attrs)

    def to_host(self) -> HostArray:
        """Return every element."""
        with yuloh.no_grad():
            return to_host(Entries(self.parts[0], self).dense())

    def overwrite(self, x: Tensor, new: Tensor) -> None:
        """Write the values of `new`, which must have the same entries, into `x`."""
        if yuloh.is_grad_enabled() and not (x.stop_gradient and new.stop_gradient):
            raise ValueError("a sparse tensor is changed in place only where no gradient flows")
        if not is_sparse(new):
            raise TypeError(
                "a dense tensor cannot be written to a sparse one. To train the values, make them "
                "a parameter, and build the sparse tensor from that in each step."
            )
        other = entries_of(new)
        if other.shape != self.shape or not self.shares_indices(other.array):
            raise ValueError(
                "only the values of a sparse tensor can change in place, but the new one has "
                "other indices. Use it in place of the old one."
            )
        extend.write(self.parts[0], other.values)

    def whole_gradient(self, grad: Tensor) -> Tensor:
        """Return the gradient of the values as a sparse tensor."""
        return extend.assemble(
            replace(self.form, gradient=True), self.shape, (grad, *self.parts[1:])
        )

    def part_gradient(self, grad: Tensor) -> Tensor:
        """Return what `grad` has for each entry."""
        given = entries_of(grad) if is_sparse(grad) else None
        if given is not None and given.array.form.gradient and given.array.shares_indices(self):
            return given.values
        return self.read(grad)

    def read(self, x: Tensor) -> Tensor:
        """Return the elements of `x` at these entries. A dense `x` broadcasts."""
        if is_sparse(x):
            other = entries_of(x).with_axes(self.axes).sorted()
            spare = yuloh.zeros([1, *other.block], x.dtype, device=x.place)
            rows = _coordinates.found(other.coordinates(), self.coordinates())
            return take(yuloh.concat([other.values, spare]), rows)
        shape = (1,) * (len(self.shape) - x.ndim) + shape_of(x)
        lengths, block = shape[: self.axes], shape[self.axes :]
        rows = _coordinates.linear(self.coordinates(), range(self.axes), lengths)
        return take(reshaped(x, (math.prod(lengths), *block)), rows)


def _unpickled(layout: Layout, order: int, shape: Shape, parts: tuple[Tensor, ...]) -> SparseArray:
    """Stored pickles name this function, so it keeps its name and its arguments."""
    return SparseArray(Form(layout, Order(order)), shape, parts)


class Entries(NamedTuple):
    """A sparse tensor taken apart: its values, with their history, and where they are."""

    values: Tensor
    array: SparseArray

    @property
    def shape(self) -> Shape:
        """The shape of the tensor."""
        return self.array.shape

    @property
    def axes(self) -> int:
        """The number of leading axes that have coordinates."""
        return self.array.axes

    @property
    def block(self) -> Shape:
        """The shape of one entry's values."""
        return self.shape[self.axes :]

    @property
    def order(self) -> Order:
        """What is known about the coordinates."""
        return self.array.form.order

    @property
    def length(self) -> int:
        """The number of entries."""
        return shape_of(self.values)[0]

    def coordinates(self) -> Tensor:
        """Return the coordinates of the entries."""
        return self.array.coordinates()

    def tensor(self) -> Tensor:
        """Return the sparse tensor."""
        return extend.assemble(self.array.form, self.shape, (self.values, *self.array.parts[1:]))

    def holding(self, values: Tensor, order: Order | None = None) -> Entries:
        """Return the same entries with other `values`, whose blocks may have another shape."""
        form = self.array.form if order is None else replace(self.array.form, order=order)
        shape = self.shape[: self.axes] + shape_of(values)[1:]
        return Entries(values, form(shape, (values, *self.array.parts[1:])))

    def like(self, model: Entries) -> Entries:
        """Return these entries with the layout, if it can hold them, and the indices of `model`."""
        layout = model.array.format if self.axes > 1 else "coo"
        return self.laid_out(layout, model.array.parts[1].dtype)

    def laid_out(self, layout: Layout, dtype: yuloh.dtype) -> Entries:
        """Return these entries in `layout`, with indices of `dtype`."""
        array, values, lengths = self.array, self.values, self.shape[: self.axes]
        if (layout, dtype) == (array.format, array.parts[1].dtype):
            return self
        indices: Sequence[Tensor] = [self.coordinates()]
        if layout == "csr":
            *indices, order = _coordinates.compressed(indices[0], lengths, dtype)
            in_rows = self.order is Order.SORTED or array.format == "csr"
            values = values if in_rows else take(values, order)
        elif dtype is not yuloh.int64:
            indices = [_coordinates.checked(indices[0], lengths, dtype)]
        return Entries(values, Form(layout, self.order)(self.shape, (values, *indices)))

    def _merged(self, order: Order) -> Entries:
        if self.order >= order:
            return self
        distinct, places = _coordinates.merged(self.coordinates(), sort=order is Order.SORTED)
        count = shape_of(distinct)[1]
        if order is Order.DISTINCT and count == self.length:
            return self.holding(self.values, order)
        values = added_up(self.values, places, count)
        return placed(values, distinct, self.shape[: self.axes], order).like(self)

    def distinct(self) -> Entries:
        """Return the entries in their order, with those that repeat added up."""
        return self._merged(Order.DISTINCT)

    def sorted(self) -> Entries:
        """Return the entries in row-major order, with those that repeat added up."""
        return self._merged(Order.SORTED)

    def with_axes(self, axes: int) -> Entries:
        """Return the same tensor with coordinates along `axes` axes, as COO if that changes it."""
        if axes == self.axes:
            return self
        lengths, between = (
            self.shape[:axes],
            self.shape[min(axes, self.axes) : max(axes, self.axes)],
        )
        size = math.prod(between)
        if axes > self.axes:
            values = reshaped(self.values, (self.length * size, *self.shape[axes:]))
            return placed(
                values, _coordinates.spread(self.coordinates(), between), lengths, self.order
            )
        outer = _coordinates.picked(self.coordinates(), range(axes))
        distinct, blocks = _coordinates.merged(outer, sort=True)
        inner = _coordinates.linear(self.coordinates(), range(axes, self.axes), between)
        count = shape_of(distinct)[1]
        values = added_up(self.values, blocks * size + inner, count * size)
        return placed(
            reshaped(values, (count, *self.shape[axes:])), distinct, lengths, Order.SORTED
        )

    def dense(self) -> Tensor:
        """Return the tensor with every element stored."""
        lengths = self.shape[: self.axes]
        rows = _coordinates.linear(self.coordinates(), range(self.axes), lengths)
        zeros = yuloh.zeros([math.prod(lengths), *self.block], self.values.dtype, device=rows.place)
        return reshaped(yuloh.index_add(zeros, rows, 0, self.values), self.shape)


def added_up(values: Tensor, places: Tensor, count: int) -> Tensor:
    """Return `count` rows, each the sum of the `values` that have its place."""
    if values.dtype is yuloh.bool:
        return segmented(as_type(values, yuloh.int64), places, count) != 0
    return segmented(values, places, count)


def placed(values: Tensor, coordinates: Tensor, lengths: Shape, order: Order) -> Entries:
    """Return COO entries at `coordinates`, which lie within `lengths` and no user can reach."""
    shape = (*lengths, *shape_of(values)[1:])
    return Entries(values, Form("coo", order)(shape, (values, coordinates)))


def is_sparse(x: object) -> bool:
    """Return whether `x` is a COO or a CSR tensor."""
    return isinstance(x, Tensor) and isinstance(extend.compound_of(x), SparseArray)


def entries_of(x: Tensor, what: str = "x") -> Entries:
    """Return the entries of `x`, which must be sparse."""
    array = extend.compound_of(x) if isinstance(x, Tensor) else None
    if not isinstance(array, SparseArray):
        kind = "dense; see to_sparse_coo" if isinstance(x, Tensor) else f"a {type(x).__name__}"
        raise TypeError(f"{what} must be a sparse tensor, but it is {kind}")
    return Entries(extend.parts_of(x)[0], array)
