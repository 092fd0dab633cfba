"""Custom arrays that are made of dense tensors, as sparse and sharded ones are.

Graphs hold only the parts. On the tape, putting a tensor together and taking it apart are two
operations, so it has a history, hooks and a `.grad` of its own, as any other tensor does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, Protocol, TypeAlias, cast

from yuloh._array import dtypes
from yuloh._array.dims import is_open
from yuloh._array.protocol import array_type
from yuloh._array.shapes import Shape
from yuloh._engine.basics import filled
from yuloh._engine.modes import Attrs, Tensors
from yuloh._engine.op import Op
from yuloh._engine.tape import Call, Grads, record
from yuloh._engine.tensor import CustomArray, fresh, shape_of, spread_of, wrap
from yuloh._engine.views import detached

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

# Makes an array from its shape and its parts. It is hashable, and holds no tensor.
Form: TypeAlias = "Callable[[Shape, Tensors], CompoundArray]"


class CompoundArray(CustomArray, Protocol):
    """A custom array whose numbers are all in dense tensors, its `parts`, which have no history.

    The first part holds the values: it gives the dtype and the place, and it alone has a gradient.
    `dispatch` must answer "add" and "cast", with which the tape sums and copies gradients.
    If it has a method `overwrite(x, new)`, that does each write to a tensor `x` that holds it.
    """

    @property
    def parts(self) -> Tensors:
        """The dense tensors. Operations take them from `parts_of`, which adds the history."""

    @property
    def form(self) -> Form:
        """What makes such an array of other parts. Arrays that differ only in those have one."""

    def whole_gradient(self, grad: Tensor) -> Tensor:
        """Return the gradient of the whole, given that of the first part."""

    def part_gradient(self, grad: Tensor) -> Tensor:
        """Return the gradient of the first part, given that of the whole, which may be dense."""


def compound_of(x: Tensor) -> CompoundArray | None:
    """Return the array of `x` if it is made of parts."""
    made_of_parts = x._type.kind == "custom" and hasattr(fresh(x)._data, "parts")
    return cast(CompoundArray, x._data) if made_of_parts else None


class _Crossing(Op):
    """The step between a compound tensor and its first part, in either direction."""

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        array, whole = cast(CompoundArray, attrs["array"]), self is _ASSEMBLE
        first = array.parts[0]
        if whole:
            result = wrap(array, array_type(array.shape, first.dtype, first.place, kind="custom"))
        else:
            result = detached(first)
        record(self, (fresh(args[0]),), {}, (result,))
        if isinstance(result._node, Call):
            result._node.extra = array
        return (result,)

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:  # noqa: ARG002
        array = cast(CompoundArray, call.extra)
        rule = array.part_gradient if self is _ASSEMBLE else array.whole_gradient
        return [None if g is None else rule(g) for g in grads]


_ASSEMBLE: Final = _Crossing("assemble")
FIRST_PART: Final = _Crossing("values")


def assemble(form: Form, shape: Shape, parts: Sequence[Tensor]) -> Tensor:
    """Return the tensor that shares the memory of `parts`. Its gradient goes to the first."""
    first, *rest = parts
    return _ASSEMBLE.apply((first,), {"array": form(shape, (detached(first), *rest))})[0]


def parts_of(x: Tensor) -> Tensors:
    """Return the parts of a compound tensor, which share its memory. The first has its history."""
    array = compound_of(x)
    if array is None:
        raise TypeError(f"a dense {x._type} tensor has no parts")
    return *FIRST_PART.apply((x,), {"array": array}), *array.parts[1:]


def even_gradient(x: Tensor, value: float) -> Tensor:
    """Return a gradient for `x` that is `value` for each number that it stores."""
    # The pieces of a spread tensor may be terms of a mean, whose ones are not the tensor's.
    array = None if value and spread_of(x) else compound_of(x)
    return array.whole_gradient(filled(array.parts[0], value)) if array else filled(x, value)


class Outline(NamedTuple):
    """What `flatten` leaves of one tensor. It is hashable, so it can be part of a trace's key."""

    form: Form | None  # None for a dense tensor
    shape: tuple[int | None, ...] = ()  # an open length is None, and is a tensor after the parts
    count_of_parts: int = 1


def flatten(tensors: Iterable[Tensor]) -> tuple[list[Tensor], tuple[Outline, ...]]:
    """Return dense tensors that stand for `tensors`, with their histories, and the way back."""
    dense: list[Tensor] = []
    outlines = []
    for x in tensors:
        array = compound_of(x)
        if array is None:
            dense.append(x)
            outlines.append(Outline(None))
            continue
        shape = shape_of(x)
        dense += parts_of(x)
        dense += [filled(array_type((0, n), dtypes.bool, x.place), 0) for n in shape if is_open(n)]
        known = tuple(None if is_open(n) else n for n in shape)
        outlines.append(Outline(array.form, known, len(array.parts)))
    return dense, tuple(outlines)


def unflatten(dense: Iterable[Tensor], outlines: Iterable[Outline]) -> list[Tensor]:
    """Undo `flatten`, on other dense tensors: a graph's stand-ins for them, or its results."""
    stream, tensors = iter(dense), []
    for form, known, count in outlines:
        parts = [next(stream) for _ in range(count)]
        shape = tuple(shape_of(next(stream))[1] if n is None else n for n in known)
        tensors.append(parts[0] if form is None else assemble(form, shape, parts))
    return tensors
