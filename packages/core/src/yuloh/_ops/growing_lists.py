"""Lists of tensors whose length only a run of the graph will tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from yuloh._array.dims import is_open, unknowns
from yuloh._array.shapes import normal_axis, replaced
from yuloh._engine.basics import FILL, copy
from yuloh._engine.elementwise import operand
from yuloh._engine.grads import GradState
from yuloh._engine.modes import modes, tracing
from yuloh._engine.regions import Cell, Region
from yuloh._engine.storage import tick
from yuloh._engine.tensor import is_tensor, scalar, shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arguments import IntLike, as_number
from yuloh._ops.lookup import GATHER, in_range
from yuloh._ops.repeating import flip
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
        array._check_even()
        array._was_stacked |= is_tensor(content)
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


class _Ragged(NamedTuple):
    """Items whose first axes differ in length, kept as all their rows and a mark for each item."""

    rows: TensorArray
    marks: TensorArray

    def append(self, item: Tensor) -> None:
        self.rows.extend(TensorArray.from_stack(item))
        self.marks.append(_no_rows((), item))


class TensorArray(JoinsItself):
    """A list of tensors that a branch or a loop of a graph may add to.

    Once one has, or once a position in it is computed by the graph, its items are the rows of
    `stacked`, whose first axis is open. They then have one shape, and cannot be iterated over.
    If the first item that a branch or a loop adds has a first length that is found in there, the
    array is ragged instead: it can only be appended to, measured and concatenated along that axis.
    """

    def __init__(self, items: Iterable[Tensor] = ()) -> None:
        super().__init__(items)
        self.stacked: Tensor | None = None
        self.born: int = tick()
        self._was_stacked = False  # on any path that has been traced
        self._ragged: _Ragged | None = None

    @property
    def cell(self) -> Cell:
        """The way that control flow reads and replaces the items."""
        return _Items(self)

    @classmethod
    def from_stack(cls, stacked: Tensor | None) -> TensorArray:
        """Return the array whose items are the rows of `stacked`."""
        array = cls()
        array.stacked, array._was_stacked = stacked, stacked is not None
        return array

    @staticmethod
    def fits(items: object) -> bool:
        """Return whether `items` is a list of tensors."""
        if isinstance(items, TensorArray):
            items._check_even()
        return isinstance(items, list) and all(map(is_tensor, list.copy(items)))

    @staticmethod
    def stack_of(items: list[Tensor]) -> Tensor | None:
        """Return a list of tensors as rows, or None if it is known to be empty."""
        if isinstance(items, TensorArray):
            items._check_even()
            if items.stacked is not None:
                return items.stacked
        return stack(list.copy(items)) if list.__len__(items) else None

    def _is_plain(self, index: object = 0) -> bool:
        """Return whether a change at `index` may be made as to any list."""
        tracer = modes.tracer
        outside = isinstance(tracer, Region) and self.born < tracer.start
        return self.stacked is None and not (outside or self._ragged or is_open(index))

    def _check_even(self) -> None:
        if self._ragged:
            raise TypeError(
                "the items of this list differ in length, so a graph can only append to it, "
                "measure it and concatenate it along axis 0"
            )

    def _turn_ragged_for(self, item: Tensor) -> None:
        """Become ragged if the array's own graph does not know the first length of `item`."""
        home = modes.tracer
        while isinstance(home, Region) and self.born < home.start:
            home = home.parent
        if self._was_stacked or not home or all(map(home.carrier, unknowns(shape_of(item)[:1]))):
            return
        ragged = _Ragged(TensorArray(), TensorArray())
        with tracing(home):
            for earlier in list.copy(self):
                ragged.append(earlier)
        ragged.rows.born = ragged.marks.born = self.born
        self._ragged = ragged

    def _as_rows(self) -> Tensor:
        rows = self.stack_of(self)
        if rows is None:
            raise IndexError("the tensor array is empty")
        return rows

    def length(self) -> int:
        """Return the number of items, which may be an open length."""
        if self._ragged:
            return self._ragged.marks.length()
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
        if position == length and not self._ragged:
            self._turn_ragged_for(item)
        if position == length and self._ragged:
            self._ragged.append(item)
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
        if isinstance(items, TensorArray) and items.stacked is not None:
            mine = self.stack_of(self)
            self.cell.write(items.stacked if mine is None else CONCAT(mine, items.stacked, axis=0))
            return
        for item in list(items):
            self.append(item)

    def insert(self, index: SupportsIndex, item: Tensor) -> None:
        """Put `item` before position `index`."""
        if self._is_plain(position := as_number(index, "the index")):
            super().insert(position, item)
        elif (rows := self.stack_of(self)) is None:
            self.append(item)
        else:
            parts = _rows(rows, None, position), stack([item]), _rows(rows, position, None)
            self.cell.write(CONCAT(*parts, axis=0))

    def reverse(self) -> None:
        """Turn the order of the items round."""
        if self._is_plain():
            super().reverse()
        elif (rows := self.stack_of(self)) is not None:
            self.cell.write(flip(rows, 0))

    def clear(self) -> None:
        """Remove all items."""
        self.cell.write(None)

    def copy(self) -> TensorArray:
        """Return another array with the same items."""
        return self + []  # noqa: RUF005  # there may be no way to iterate over them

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
        if self._ragged and not new_axis:
            rows = self._ragged.rows._as_rows()
            if normal_axis(axis, rows.ndim) == 0:
                return copy(rows)
        self._check_even()
        if self.stacked is None:
            return None
        axis = normal_axis(axis, self.stacked.ndim - (not new_axis))
        rows = moveaxis(self.stacked, 0, axis)
        shape = shape_of(rows)
        if not new_axis and self.stacked.ndim > 1:
            shape = replaced(replaced(shape, axis), axis, shape[axis] * shape[axis + 1])
        return reshaped(copy(rows), shape)

    def _check_plain(self, what: str, *, changes: bool = False) -> None:
        if self.stacked is not None or self._ragged or (changes and not self._is_plain()):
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
        self._check_even()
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
        self._check_even()
        total = (
            TensorArray(list.copy(self)) if self.stacked is None else self.from_stack(self.stacked)
        )
        total.extend(items)
        return total

    def __radd__(self, items: list[Tensor]) -> TensorArray:
        return TensorArray(items) + self

    def __delitem__(self, index: SupportsIndex | slice) -> None:
        if isinstance(index, slice):
            self._check_plain("deleting a slice of", changes=True)
            super().__delitem__(index)
        else:
            self.pop(index)

    def __iadd__(self, items: Iterable[Tensor]) -> TensorArray:  # type: ignore[override]
        self.extend(items)
        return self

    def __repr__(self) -> str:
        return super().__repr__() if self.stacked is None else f"TensorArray({self.stacked._type})"


def _for_plain_lists(name: str, *, changes: bool) -> None:
    """Have a method of lists refuse an array whose items are not in the list."""

    def method(array: TensorArray, *args: object, **kwargs: object) -> object:
        array._check_plain(f"{name.strip('_')} of", changes=changes)
        return getattr(list, name)(array, *args, **kwargs)

    setattr(TensorArray, name, method)


for _name in ("sort", "remove", "__imul__"):
    _for_plain_lists(_name, changes=True)
for _name in (
    "count",
    "index",
    "__contains__",
    "__reversed__",
    "__mul__",
    "__rmul__",
    "__eq__",
    "__ne__",
):
    _for_plain_lists(_name, changes=False)
