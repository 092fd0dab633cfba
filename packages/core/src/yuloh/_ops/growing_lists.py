"""Lists of tensors whose length only a run of the graph will tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final, SupportsIndex

from yuloh._array.dims import is_open, unknowns
from yuloh._array.shapes import normal_axis, replaced
from yuloh._engine.basics import FILL, copy
from yuloh._engine.elementwise import operand
from yuloh._engine.grads import GradState
from yuloh._engine.modes import modes
from yuloh._engine.regions import Cell, Region
from yuloh._engine.storage import tick
from yuloh._engine.tensor import is_tensor, scalar, shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arguments import IntLike, as_number
from yuloh._ops.lookup import GATHER, in_range
from yuloh._ops.shaping import moveaxis
from yuloh._ops.slicing import CONCAT, SLICE, JoinsItself, as_tensors, cuts_along, range_cut, stack

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _no_rows(shape: Sequence[int], like: Tensor) -> Tensor:
    return FILL(scalar(0), shape=(0, *shape), dtype=like.dtype, place=like.place)


def _rows(stacked: Tensor, start: int | None, stop: int | None) -> Tensor:
    shape = shape_of(stacked)
    return SLICE(stacked, cuts=cuts_along(shape, 0, range_cut(start, stop, 1, shape[0])))


def _position(index: IntLike) -> Tensor:
    return reshaped(index, ()) if is_tensor(index) else copy(operand(as_number(index, "i")))


class _Items(Cell):
    def __init__(self, array: TensorArray) -> None:
        self._array = array

    def read(self) -> GradState:
        return TensorArray.stack_of(self._array)

    def write(self, content: GradState) -> None:
        array, tracer = self._array, modes.tracer
        items, stacked = list.copy(array), array.stacked

        def put(items: list[Tensor], stacked: Tensor | None) -> None:
            list.__setitem__(array, slice(None), items)
            array.stacked = stacked

        if isinstance(tracer, Region) and array.born < tracer.start:
            tracer.will_change(id(array), self, lambda: put(items, stacked))
        put([], content if is_tensor(content) else None)

    def blank(self, like: GradState) -> Tensor:
        tracer = modes.tracer
        shape = shape_of(like)[1:] if is_tensor(like) else ()
        if not is_tensor(like) or not (tracer and all(map(tracer.carrier, unknowns(shape)))):
            raise ValueError("the items of a tensor array that grows in a graph need one shape")
        return _no_rows(shape, like)


class TensorArray(JoinsItself):
    """A list of tensors that a branch or a loop of a graph may add to.

    Once one has, or once a position in it is computed by the graph, its items are the rows of
    `stacked`, whose first axis is open. They then have one shape, and cannot be iterated over.
    """

    def __init__(self, items: Iterable[Tensor] = ()) -> None:
        super().__init__(items)
        self.stacked: Tensor | None = None
        self.born: Final[int] = tick()

    @property
    def cell(self) -> Cell:
        """The way that control flow reads and replaces the items."""
        return _Items(self)

    @classmethod
    def from_stack(cls, stacked: Tensor | None) -> TensorArray:
        """Return the array whose items are the rows of `stacked`."""
        array = cls()
        array.stacked = stacked
        return array

    @staticmethod
    def fits(items: object) -> bool:
        """Return whether `items` is a list of tensors."""
        return isinstance(items, list) and all(map(is_tensor, list.copy(items)))

    @staticmethod
    def stack_of(items: list[Tensor]) -> Tensor | None:
        """Return a list of tensors as rows, or None if it is known to be empty."""
        if isinstance(items, TensorArray) and items.stacked is not None:
            return items.stacked
        return stack(list.copy(items)) if list.__len__(items) else None

    def _is_plain(self, index: object = 0) -> bool:
        """Return whether a change at `index` may be made as to any list."""
        tracer = modes.tracer
        outside = isinstance(tracer, Region) and self.born < tracer.start
        return self.stacked is None and not outside and not is_open(index)

    def _as_rows(self) -> Tensor:
        rows = self.stack_of(self)
        if rows is None:
            raise IndexError("the tensor array is empty")
        return rows

    def length(self) -> int:
        """Return the number of items, which may be an open length."""
        return super().__len__() if self.stacked is None else shape_of(self.stacked)[0]

    def read(self, index: IntLike) -> Tensor:
        """Return the item at `index`, which the graph may compute, counted from the front."""
        rows = self._as_rows()
        return GATHER(rows, in_range(_position(index), shape_of(rows)[0], "position"), axis=0)

    def write(self, index: IntLike, item: Tensor) -> None:
        """Put `item` at `index`, which may be just past the end."""
        [item], length = as_tensors([item]), self.length()
        position = as_number(index, "i")
        if self._is_plain(position):
            if not 0 <= position <= length:
                raise IndexError(f"position {position} is not in the range [0, {length + 1})")
            super().__setitem__(slice(position, position + 1), [item])
            return
        rows = self.stack_of(self)
        rows = _no_rows(shape_of(item), item) if rows is None else rows
        parts = [rows, reshaped(item, (1, *shape_of(item)))]
        if position != length:
            position = as_number(in_range(_position(index), length + 1, "position"), "i")
            parts = [_rows(rows, None, position), parts[1], _rows(rows, position + 1, None)]
        self.cell.write(CONCAT(*parts, axis=0))

    def append(self, item: Tensor) -> None:
        """Add `item` at the end."""
        self.write(self.length(), item)

    def extend(self, items: Iterable[Tensor]) -> None:
        """Add `items` at the end."""
        for item in list(items):
            self.append(item)

    def pop(self, index: SupportsIndex = -1) -> Tensor:
        """Remove the item at `index`, and return it."""
        if self._is_plain():
            return super().pop(index)
        rows, position = self._as_rows(), as_number(index, "the index")
        item = GATHER(rows, _position(position), axis=0)
        rest = [] if position == -1 else [_rows(rows, position + 1, None)]
        self.cell.write(CONCAT(_rows(rows, None, position), *rest, axis=0))
        return item

    def joined(self, axis: int, *, new_axis: bool) -> Tensor | None:
        if self.stacked is None:
            return None
        axis = normal_axis(axis, self.stacked.ndim - (not new_axis))
        rows = moveaxis(self.stacked, 0, axis)
        shape = shape_of(rows)
        if not new_axis and self.stacked.ndim > 1:
            shape = replaced(replaced(shape, axis), axis, shape[axis] * shape[axis + 1])
        return reshaped(copy(rows), shape)

    def _check_plain(self, what: str) -> None:
        if self.stacked is not None:
            raise TypeError(
                f"{what} a list whose length only a run of the graph will tell is not possible; "
                "use array_length, array_read, stack or concat"
            )

    def __len__(self) -> int:
        self._check_plain("measuring")
        return super().__len__()

    def __iter__(self) -> Iterator[Tensor]:
        self._check_plain("iterating over")
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:  # an item or a list, as for any list
        symbolic = is_open(index) or (is_tensor(index) and index._type.kind == "symbolic")
        if self.stacked is None and not symbolic:
            return super().__getitem__(index)
        if isinstance(index, slice):
            rows = self._as_rows()
            cut = range_cut(index.start, index.stop, index.step, self.length())
            return self.from_stack(SLICE(rows, cuts=cuts_along(shape_of(rows), 0, cut)))
        return GATHER(self._as_rows(), _position(index), axis=0)

    def __setitem__(self, index: Any, item: Any) -> None:  # an item or a list, as for any list
        if self._is_plain(index) and not (is_tensor(index) and index._type.kind == "symbolic"):
            super().__setitem__(index, item)
        else:
            from_end = isinstance(index, int) and index < 0
            self.write(self.length() + index if from_end else index, item)

    # A list may take on items of any type, but this holds only tensors.
    def __add__(self, items: list[Tensor]) -> TensorArray:  # type: ignore[override]
        total = TensorArray(list.copy(self))
        total.stacked = self.stacked
        total.extend(items)
        return total

    def __iadd__(self, items: Iterable[Tensor]) -> TensorArray:  # type: ignore[override]
        self.extend(items)
        return self

    def __repr__(self) -> str:
        return super().__repr__() if self.stacked is None else f"TensorArray({self.stacked._type})"
