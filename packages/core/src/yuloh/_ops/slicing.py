"""Evenly spaced parts of a tensor, and tensors joined from parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import (
    TYPE_CHECKING,
    Final,
    TypeAlias,
)

import numpy as np

from yuloh._array.dims import below, deferred, differ, is_open
from yuloh._array.protocol import ArrayType, HostArray, Spec
from yuloh._array.shapes import (
    Shape,
    Strides,
    normal_axis,
    replaced,
)
from yuloh._engine.op import Primitive
from yuloh._engine.public import finish, public
from yuloh._engine.tape import Grads
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import View, reshaped
from yuloh._ops.arguments import IntLike, as_axis, as_number

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = ["cat", "concat", "concatenate", "stack"]

# For one axis: a position, which drops the axis, or (start, length, step).
Cut: TypeAlias = int | tuple[int, int, int]


def _slice_rule(x: ArrayType, cuts: tuple[Cut, ...]) -> Spec:
    for axis, (cut, size) in enumerate(zip(cuts, x.shape, strict=True)):
        start, length, step = cut if isinstance(cut, tuple) else (cut, 1, 1)
        for end in (start, start + (length - 1) * step) if differ(length, 0) else ():
            if below(end, 0) or below(size - 1, end):
                index = end - size if below(end, 0) else end
                raise IndexError(
                    f"index {index} is out of range for axis {axis} of shape {list(x.shape)}"
                )
    return Spec(tuple(cut[1] for cut in cuts if isinstance(cut, tuple)), x.dtype)


def _slice_kernel(x: HostArray, cuts: tuple[Cut, ...]) -> HostArray:
    def index(cut: Cut) -> int | slice:
        if not isinstance(cut, tuple):
            return cut
        start, length, step = cut
        stop = start + length * step
        return slice(start, None if stop < 0 else stop, step) if length else slice(0, 0)

    part: HostArray = x[(*map(index, cuts), ...)]
    return part


def slice_strides(_: Shape, strides: Strides, cuts: tuple[Cut, ...]) -> tuple[Strides, int]:
    """Return the strides and the offset of a slice."""
    pairs = list(zip(cuts, strides, strict=True))
    offset = sum((cut[0] if isinstance(cut, tuple) else cut) * stride for cut, stride in pairs)
    return tuple(cut[2] * stride for cut, stride in pairs if isinstance(cut, tuple)), offset


SLICE: Final = View("slice", infer=_slice_rule, kernel=_slice_kernel, restride=slice_strides)


def _from_front(position: int, size: int) -> int:
    return position + size if position < 0 else position


def position_cut(position: int, size: int) -> int:
    """Return the cut for `[position]` of an axis of length `size`."""
    return (
        deferred(_from_front, position, size) if is_open(position) else _from_front(position, size)
    )


def _range_start(size: int, *bounds: int | None) -> int:
    return slice(*bounds).indices(size)[0]


def _range_length(size: int, *bounds: int | None) -> int:
    return len(range(*slice(*bounds).indices(size)))


def range_cut(
    start: int | None, stop: int | None, step: int | None, size: int
) -> tuple[int, int, int]:
    """Return the cut for `[start:stop:step]` of an axis of length `size`."""
    step = 1 if step is None else step
    if step == 0:
        raise ValueError("the step of a slice cannot be zero")
    if not (is_open(size) or is_open(start) or is_open(stop) or is_open(step)):
        taken = range(size)[start:stop:step]
        # The step of a lone element means nothing, and may be too large for a stride.
        return (taken.start, len(taken), step if len(taken) > 1 else 1) if taken else (0, 0, 1)
    if start in (None, 0) and stop in (None, size) and step == 1:
        return 0, size, 1
    bounds = size, start, stop, step
    return deferred(_range_start, *bounds), deferred(_range_length, *bounds), step


def cuts_along(shape: Shape, axis: int, cut: Cut) -> tuple[Cut, ...]:
    """Return the cuts that take `cut` of one axis and all of the others."""
    return tuple(cut if a == axis else (0, n, 1) for a, n in enumerate(shape))


def sliced(x: Tensor, axis: int, start: int, length: int, step: int = 1) -> Tensor:
    """Return a view of `length` elements along `axis`, which is counted from the front."""
    return SLICE(x, cuts=cuts_along(shape_of(x), axis, (start, length, step)))


def _concat_rule(*parts: ArrayType, axis: int) -> Spec:
    first = parts[0]
    for part in parts:
        rest = zip(replaced(part.shape, axis), replaced(first.shape, axis), strict=False)
        if part.ndim != first.ndim or any(differ(n, m) for n, m in rest):
            raise ValueError(
                f"shapes {list(first.shape)} and {list(part.shape)} differ beyond axis {axis}"
            )
        if part.dtype is not first.dtype:
            raise ValueError(f"the dtypes {first.dtype.label} and {part.dtype.label} differ")
    if not first.ndim:
        raise ValueError("0-d tensors have no axis to join along; use stack")
    return Spec(replaced(first.shape, axis, sum(part.shape[axis] for part in parts)), first.dtype)


def _concat_grads(g: Tensor, needs: Sequence[bool], *parts: ArrayType, axis: int) -> Grads:
    grads, start = [], 0
    for part, need in zip(parts, needs, strict=True):
        grads.append(sliced(g, axis, start, part.shape[axis]) if need else None)
        start += part.shape[axis]
    return grads


CONCAT: Final = Primitive(
    "concat",
    infer=_concat_rule,
    kernel=lambda *parts, axis: np.concatenate(parts, axis),
    widens=False,
    saves="types",
    vjp=_concat_grads,
)


class JoinsItself(list["Tensor"]):
    """A list of tensors that may hold them in another form."""

    def joined(self, axis: int, *, new_axis: bool) -> Tensor | None:  # noqa: ARG002
        """Return the items stacked or concatenated, or None if it is an ordinary list."""
        return None


def as_tensors(x: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Return a list of tensors as a tuple, and refuse an empty one or anything else."""
    parts = tuple(x)
    if not parts:
        raise ValueError("the list of tensors is empty")
    for index, part in enumerate(parts):
        if not is_tensor(part):
            raise TypeError(f"item {index} must be a Tensor, not {type(part).__name__}")
    return parts


def named(parts: Sequence[Tensor], name: str | None) -> list[Tensor]:
    """Return `parts` as a list, called `name_0`, `name_1` and so on if `name` is given."""
    if name is None:
        return list(parts)
    return [finish(part, name + f"_{index}") for index, part in enumerate(parts)]


@public
def concat(
    x: Sequence[Tensor], axis: IntLike = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one dtype along an axis that they have."""
    if isinstance(x, JoinsItself):
        joined = x.joined(as_number(axis, "axis"), new_axis=False)
        if joined is not None:
            return finish(joined, name, out)
    parts = as_tensors(x)
    return finish(CONCAT(*parts, axis=as_axis(axis, parts[0].ndim)), name, out)


cat: Final = concat
concatenate: Final = concat


@public
def stack(
    x: Sequence[Tensor], axis: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one shape and dtype along a new axis."""
    if isinstance(x, JoinsItself) and (joined := x.joined(axis, new_axis=True)) is not None:
        return finish(joined, name, out)
    parts = as_tensors(x)
    axis = normal_axis(axis, parts[0].ndim + 1)
    first = shape_of(parts[0])
    for shape in map(shape_of, parts):
        if shape != first and (len(shape) != len(first) or any(map(differ, shape, first))):
            raise ValueError(f"the shapes {list(first)} and {list(shape)} differ")
    layers = [reshaped(part, (*shape_of(part)[:axis], 1, *shape_of(part)[axis:])) for part in parts]
    return finish(CONCAT(*layers, axis=axis), name, out)
