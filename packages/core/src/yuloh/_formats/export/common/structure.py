"""Rules that remove a call or merge it with the one before, and those for lengths and fills."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import deferred
from yuloh._array.dtypes import DType
from yuloh._array.places import CPU
from yuloh._array.shapes import Axes, Shape, replaced
from yuloh._engine.basics import as_type
from yuloh._engine.modes import Attrs, Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, reshaped, stretched
from yuloh._formats.export.lengths import steps_between
from yuloh._formats.export.rules import (
    PASS,
    Rules,
    as_vector,
    carried,
    full,
    known,
    lowering,
    origin,
    wanted,
)  # fmt: skip
from yuloh._ops import lengths as read
from yuloh._ops.arithmetic import MAXIMUM, MINIMUM
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import POSITIONS
from yuloh._ops.lookup import SCATTER_ADD
from yuloh._ops.reduction import ALL, ANY, MAX
from yuloh._ops.rounding import RINT
from yuloh._ops.shaping import TRANSPOSE
from yuloh._ops.slicing import CONCAT, Cut, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

SIMPLER: Final = Rules()
rule: Final = Rules()


def spread(args: Tensors, attrs: Attrs) -> tuple[list[Tensor | None], dict[str, object]]:
    """Return a call's arguments with None for each absent one, and its options."""
    options, found = dict(attrs), cast("list[Tensor | None]", list(args))
    for position in cast("tuple[int, ...]", options.pop("absent", ())):
        found.insert(position, None)
    return found, options


def counted(length: int) -> Tensor:
    """Return 0, 1 and so on, up to `length`."""
    return POSITIONS(length=length, place=CPU)


def as_length(x: Tensor) -> int:
    """Return the one integer in `x` as an open length."""
    return read.numbers_of(x, "a length")[0]


def largest(x: Tensor, least: int) -> Tensor:
    """Return the largest integer in `x`, which may be empty, or `least` if that is larger."""
    flat = as_vector(as_type(x, dtypes.int64))
    return MAX(CONCAT(flat, full(least, dtypes.int64, 1), axis=0), axes=(0,))


# Memory has no order in a file, and the checks of values are left out.
@SIMPLER("view", "relay", "divisor", "check_bounds", "check_interval", "check_ascending")
@SIMPLER("scale_gradient")
def _itself(x: Tensor, *_: Tensor, **__: object) -> Tensor:
    return x


@SIMPLER("check_range")
def _checked(x: Tensor, *, allowed: int | None, **_: object) -> Tensor:
    if allowed is None:
        lowering().natural.add(lowering().value_of(x))
    return x


@SIMPLER("cast")
def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else PASS


@SIMPLER("reshape")
def _reshape(x: Tensor, shape: Shape) -> Tensor:
    if shape_of(x) == shape:
        return x
    before = origin(x, "reshape")
    return PASS if before is None else reshaped(cast("Tensor", before.args[0]), shape)


@SIMPLER("broadcast")
def _broadcast(x: Tensor, shape: Shape) -> Tensor:
    return x if shape_of(x) == shape else PASS


@SIMPLER("transpose")
def _transpose(x: Tensor, order: Axes) -> Tensor:
    if list(order) == sorted(order):
        return x
    before = origin(x, "transpose")
    if before is None:
        return PASS
    first = cast(Axes, before.attrs["order"])
    return TRANSPOSE(cast("Tensor", before.args[0]), order=tuple(first[axis] for axis in order))


@SIMPLER("slice")
def _slice(x: Tensor, cuts: Sequence[Cut]) -> Tensor:
    if all(
        cut in ((0, n, 1), 0 if n == 1 else None) for cut, n in zip(cuts, shape_of(x), strict=True)
    ):
        return x
    fill = origin(x, "full")
    return PASS if fill is None else full(cast("Tensor", fill.args[0]), x.dtype, *wanted()[0].shape)


@SIMPLER("concat")
def _concat(*parts: Tensor, axis: int) -> Tensor:
    kept = [x for x in parts if shape_of(x)[axis] != 0] or parts[:1]
    if len(kept) == 1:
        return kept[0]
    return PASS if len(kept) == len(parts) else CONCAT(*kept, axis=axis)


@SIMPLER("sum", "max", "min", "prod", "any", "all")
def _reduction(x: Tensor, axes: Axes) -> Tensor:
    return x if all(shape_of(x)[axis] == 1 for axis in axes) else PASS


@SIMPLER("add")
def _add(x: Tensor, y: Tensor) -> Tensor:
    values = known(y)
    idle = values is not None and values.shape == () and x.dtype.kind == "int" and not values
    return x if idle else PASS


@SIMPLER("number")
def _number(value: int) -> Tensor:
    return lowering().lengths.tensor(value)


@SIMPLER("lengths")
def _lengths(lengths: Shape, **_: object) -> Tensor:
    return CONCAT(*map(lowering().lengths.tensor, lengths), axis=0)


@SIMPLER("read_lengths")
def _read_lengths(x: Tensor) -> Tensors:
    numbers = as_vector(as_type(x, dtypes.int64))
    for index, spec in enumerate(wanted()):
        length = deferred(read._unbiased, spec.shape[0])
        lowering().lengths.bind(length, sliced(numbers, 0, index, 1))
    return lowering().missing(wanted(), "the tensor that stands for a length")


@rule("full")
def _full(value: Tensor, shape: Shape, dtype: DType, **_: object) -> Tensor:
    return stretched(as_type(value, dtype), shape)


@rule("unstack")
def _unstack(x: Tensor) -> list[Tensor]:
    return [sliced(x, 0, index, 1) for index in range(shape_of(x)[0])]


@rule("any")
def _any(x: Tensor, axes: Axes) -> Tensor:
    return SUM(as_type(as_type(x, dtypes.bool), dtypes.int64), axes=axes) > 0


@rule("all")
def _all(x: Tensor, axes: Axes) -> Tensor:
    return ~ANY(~as_type(x, dtypes.bool), axes=axes)


@rule("sum_to")
def _sum_to(x: Tensor, shape: Shape) -> Tensor:
    for axis, length in enumerate((1,) * (x.ndim - len(shape)) + shape):
        have = shape_of(x)[axis]
        if length == 1:
            x = SUM(x, axes=(axis,))
        elif length != have:  # everything goes to place 0 if the length turns out to be 1
            zeros = full(0, x.dtype, *replaced(shape_of(x), axis, length))
            x = SCATTER_ADD(zeros, x, MINIMUM(counted(have), length - 1), axis=axis)
    return x


@rule("arange_steps")
def _arange_steps(*bounds: Tensor, closed: bool, **_: object) -> Tensor:
    floats = [b.dtype.numpy if b.dtype.kind == "float" else np.float64 for b in bounds]
    epsilon = max(float(np.finfo(dtype).eps) for dtype in floats)
    start, end, step = map(as_vector, bounds)
    return counted(as_length(steps_between(start, end, step, closed, epsilon)))


@rule("arange_to_largest")
def _arange_to_largest(lengths: Tensor) -> Tensor:
    return counted(as_length(largest(lengths, 0)))


@rule("equal_all")
def _equal_all(x: Tensor, y: Tensor) -> Tensor:
    same = full(x.ndim == y.ndim, dtypes.bool)
    if x.ndim != y.ndim:
        return same
    for n, m in zip(shape_of(x), shape_of(y), strict=True):
        same = same & (full(n, dtypes.int64) == m)
    size = deferred(min, x._type.size, y._type.size)
    x, y = (sliced(as_vector(z), 0, 0, size) for z in (x, y))
    return same & ALL(x == y, axes=(0,))


@rule("round_to")
def _round_to(x: Tensor, decimals: int) -> Tensor:
    if x.dtype.kind == "int":
        unit: int = 10 ** min(-decimals, 18)
        wide = as_type(x, dtypes.int64)
        count, rest = wide // unit, wide % unit
        up = (rest > unit // 2) | ((rest == unit // 2) & (count % 2 == 1))
        return WHERE(up, count + 1, count) * unit
    wide, factor = as_type(x, dtypes.float64), 10.0 ** min(abs(decimals), 308)
    scaled = wide * factor if decimals > 0 else wide / factor
    result = RINT(scaled) / factor if decimals > 0 else RINT(scaled) * factor
    return WHERE(abs(scaled) < 2.0**52, result, wide)


@SIMPLER("logical_right_shift")
def _logical_right_shift(x: Tensor, y: Tensor) -> Tensor:
    # Runtimes lack most unsigned dtypes, so the copies of the sign bit are masked instead.
    dtype = wanted()[0].dtype
    bits, x, y = 8 * dtype.itemsize, as_type(x, dtype), carried(as_type(y, dtype))
    if dtype.numpy.kind == "u":
        return carried(x) >> y
    x, highest = carried(x), (1 << bits - 1) - 1
    kept = full(highest, x.dtype) >> MAXIMUM(y - 1, 0)
    return WHERE(y == 0, x, WHERE((y < 0) | (y >= bits), 0, (x >> y) & kept))
