"""The primitives that work out structure. Coordinates are `[axes, entries]`, in int64."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, TypeAlias

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    ArrayType,
    HostArray,
    Primitive,
    Spec,
    derived,
    differ,
    frozen,
    open_dim,
)
from yuloh.sparse._ordering import (
    check_range,
    classes,
    keys_of,
    located,
    pointers_of,
    stable_order,
)

Shape: TypeAlias = tuple[int, ...]
_MOST_QUOTIENTS: Final = 1 << 24


def longs(*shape: int) -> Spec:
    """Return the description of an int64 result."""
    return Spec(shape, yuloh.int64)


def _check_fits(indices: HostArray, dtype: yuloh.dtype) -> None:
    if indices.max(initial=0) > np.iinfo(dtype.numpy).max:
        raise ValueError(f"the index {indices.max()} does not fit in {dtype.label}; use int64")


def _check_inside(coordinates: HostArray, shape: Shape) -> None:
    for axis, (row, length) in enumerate(zip(coordinates, shape, strict=True)):
        check_range(row, length, f"indices[{axis}, ")


def _checked_kernel(indices: HostArray, shape: Shape, dtype: yuloh.dtype) -> HostArray:
    _check_inside(indices, shape)
    _check_fits(indices, dtype)
    return indices


def _checked_rule(indices: ArrayType, shape: Shape, dtype: yuloh.dtype) -> Spec:  # noqa: ARG001
    return Spec(indices.shape, dtype)


_CHECKED: Final = Primitive("sparse_indices", infer=_checked_rule, kernel=_checked_kernel)


def checked(indices: Tensor, shape: Shape, dtype: yuloh.dtype) -> Tensor:
    """Return a copy in `dtype` of `indices`, which must be within `shape`."""
    return derived(_CHECKED, indices, shape=shape, dtype=dtype)[0]


def _row_sizes(crows: HostArray, cols: HostArray, shape: Shape) -> HostArray:
    """Check the parts of a CSR tensor, and return the number of entries in each row."""
    pointers = crows.reshape(-1, shape[-2] + 1).astype(np.int64, copy=False)
    if (starts := np.flatnonzero(pointers[:, 0])).size:
        at = starts[0] * (shape[-2] + 1)
        raise ValueError(f"crows[{at}] is {crows[at]}, but each matrix's pointers begin with 0")
    if (falls := pointers[:, 1:] < pointers[:, :-1]).any():
        matrix, row = np.argwhere(falls)[0]
        at = matrix * (shape[-2] + 1) + row + 1
        raise ValueError(f"crows[{at}] is {crows[at]}, which falls from the {crows[at - 1]} before")
    if (total := sum(pointers[:, -1].tolist())) != len(cols):
        raise ValueError(
            f"crows, which ends at crows[{len(crows) - 1}], counts {total} entries, but cols has "
            f"{len(cols)}"
        )
    check_range(cols, shape[-1], "cols[")
    return np.diff(pointers).ravel()


def _pointers_rule(
    crows: ArrayType, cols: ArrayType, shape: Shape, dtype: yuloh.dtype
) -> list[Spec]:
    if differ(crows.size, length := math.prod(shape[:-2]) * (shape[-2] + 1)):
        raise ValueError(f"crows must have {length} pointers for {list(shape)}, not {crows.size}")
    return [Spec(crows.shape, dtype), Spec(cols.shape, dtype)]


def _pointers_kernel(
    crows: HostArray, cols: HostArray, shape: Shape, dtype: yuloh.dtype
) -> list[HostArray]:
    _row_sizes(crows, cols, shape)
    _check_fits(crows, dtype)
    _check_fits(cols, dtype)
    return [crows, cols]


_POINTERS: Final = Primitive("sparse_pointers", infer=_pointers_rule, kernel=_pointers_kernel)


def checked_pointers(
    crows: Tensor, cols: Tensor, shape: Shape, dtype: yuloh.dtype
) -> Sequence[Tensor]:
    """Return copies in `dtype` of `crows` and `cols`, which must fit `shape`."""
    return derived(_POINTERS, crows, cols, shape=shape, dtype=dtype)


def _expand_kernel(crows: HostArray, cols: HostArray, shape: Shape) -> HostArray:
    sizes = _row_sizes(crows, cols, shape)
    filled, coordinates = np.flatnonzero(sizes), np.empty((len(shape), len(cols)), np.int64)
    for axis, row in enumerate(np.unravel_index(filled, shape[:-1]) if len(cols) else ()):
        coordinates[axis] = np.repeat(row, sizes[filled])
    coordinates[-1] = cols
    return coordinates


_EXPAND: Final = Primitive(
    "sparse_expand",
    infer=lambda crows, cols, shape: longs(len(shape), cols.size),
    kernel=_expand_kernel,
)


def expanded(crows: Tensor, cols: Tensor, shape: Shape) -> Tensor:
    """Return the coordinates of a CSR tensor's entries."""
    return derived(_EXPAND, crows, cols, shape=shape)[0]


def _linear_kernel(coordinates: HostArray, axes: Shape, lengths: Shape) -> HostArray:
    if math.prod(lengths) >= 1 << 63:
        raise ValueError(f"the elements of shape {list(lengths)} are too many to number")
    linear = np.zeros(coordinates.shape[1], np.int64)
    for axis, length in zip(axes, lengths, strict=True):
        if length != 1:
            check_range(coordinates[axis], length, f"indices[{axis}, ")
            linear *= length
            linear += coordinates[axis]
    return linear


_LINEAR: Final = Primitive(
    "sparse_linear",
    infer=lambda coordinates, **_: longs(coordinates.shape[1]),
    kernel=_linear_kernel,
)


def linear(coordinates: Tensor, axes: Sequence[int], lengths: Sequence[int]) -> Tensor:
    """Return each entry's place in a dense tensor of `lengths`, which broadcasts along `axes`."""
    return derived(_LINEAR, coordinates, axes=tuple(axes), lengths=tuple(lengths))[0]


def _compress_rule(coordinates: ArrayType, shape: Shape, dtype: yuloh.dtype) -> list[Spec]:
    count, pointers = coordinates.shape[1], math.prod(shape[:-2]) * (shape[-2] + 1)
    return [Spec((pointers,), dtype), Spec((count,), dtype), longs(count)]


def _compress_kernel(coordinates: HostArray, shape: Shape, dtype: yuloh.dtype) -> list[HostArray]:
    rows = _linear_kernel(coordinates, tuple(range(len(shape) - 1)), shape[:-1])
    order, pointers = stable_order(rows), pointers_of(rows, math.prod(shape[:-1]))
    crows = np.zeros((math.prod(shape[:-2]), shape[-2] + 1), np.int64)
    np.cumsum(np.diff(pointers).reshape(len(crows), shape[-2]), axis=1, out=crows[:, 1:])
    _check_fits(crows, dtype)
    _check_fits(coordinates[-1], dtype)
    return [crows.ravel(), coordinates[-1][order], order]


_COMPRESS: Final = Primitive("sparse_compress", infer=_compress_rule, kernel=_compress_kernel)


def compressed(coordinates: Tensor, shape: Shape, dtype: yuloh.dtype) -> Sequence[Tensor]:
    """Return `crows`, `cols`, and the order in which those list the entries."""
    return derived(_COMPRESS, coordinates, shape=shape, dtype=dtype)


def _merge_kernel(*several: HostArray, sort: bool) -> list[HostArray]:
    coordinates = np.concatenate(several, axis=1) if len(several) > 1 else several[0]
    firsts, numbers = classes(keys_of(coordinates), sort=sort)
    ends = np.cumsum([some.shape[1] for some in several])
    return [coordinates.take(firsts, axis=1), *np.split(numbers, ends[:-1])]


_MERGE: Final = Primitive(
    "sparse_merge",
    infer=lambda *several, sort: [
        longs(several[0].shape[0], open_dim()),
        *(longs(some.shape[1]) for some in several),
    ],
    kernel=_merge_kernel,
)


def merged(*several: Tensor, sort: bool) -> Sequence[Tensor]:
    """Return the distinct coordinates, and for each tensor where its entries are among them.

    They are sorted, or else in the order of their first appearance.
    """
    return derived(_MERGE, *several, sort=sort)


def _quotient_kernel(a: HostArray, b: HostArray, shape: Shape) -> list[HostArray]:
    union, *places = _merge_kernel(a, b, sort=True)
    count, axes = union.shape[1], len(union)
    if all(np.bincount(some, minlength=count).all() for some in places):
        return [union, *places]
    if math.prod(shape) > _MOST_QUOTIENTS:
        raise ValueError(
            f"x and y have different entries, so all elements of {list(shape)} would be stored, as "
            f"0 / 0 is NaN; the limit is {_MOST_QUOTIENTS:,}. Multiply by sparse.pow(y, -1) to "
            "divide only where y has entries."
        )
    every = np.indices(shape[:axes]).reshape(axes, -1)
    return [every, *(_linear_kernel(some, tuple(range(axes)), shape[:axes]) for some in (a, b))]


_QUOTIENT: Final = Primitive(
    "sparse_quotient",
    infer=lambda a, b, shape: _MERGE.infer(a, b, sort=True),
    kernel=_quotient_kernel,
)


def quotient_entries(a: Tensor, b: Tensor, shape: Shape) -> Sequence[Tensor]:
    """As `merged`, but with every coordinate of `shape` unless both have the same ones."""
    return derived(_QUOTIENT, a, b, shape=shape)


def _find_kernel(table: HostArray, wanted: HostArray) -> HostArray:
    keys = keys_of(np.concatenate([table, wanted], axis=1))
    return located(keys[: table.shape[1]], keys[table.shape[1] :], table.shape[1])


_FIND: Final = Primitive(
    "sparse_find", infer=lambda table, wanted: longs(wanted.shape[1]), kernel=_find_kernel
)


def found(table: Tensor, wanted: Tensor) -> Tensor:
    """Return where each of `wanted` is in the sorted `table`, or else the table's length."""
    return derived(_FIND, table, wanted)[0]


def _pick_kernel(coordinates: HostArray, axes: tuple[int | None, ...]) -> HostArray:
    result = np.zeros((len(axes), coordinates.shape[1]), np.int64)
    for row, axis in zip(result, axes, strict=True):
        if axis is not None:
            row[:] = coordinates[axis]
    return result


_PICK: Final = Primitive(
    "sparse_pick",
    infer=lambda coordinates, axes: longs(len(axes), coordinates.shape[1]),
    kernel=_pick_kernel,
)


def picked(coordinates: Tensor, axes: Sequence[int | None]) -> Tensor:
    """Return the coordinates along `axes`, and zeros for None."""
    return derived(_PICK, coordinates, axes=tuple(axes))[0]


def _regroup_kernel(coordinates: HostArray, old: Shape, new: Shape) -> HostArray:
    kept = [axis for axis, length in enumerate(old) if length != 1]
    if [old[axis] for axis in kept] == [length for length in new if length != 1]:
        return _pick_kernel(coordinates, tuple(None if n == 1 else kept.pop(0) for n in new))
    rest = _linear_kernel(coordinates, tuple(range(len(old))), old)
    result = np.empty((len(new), len(rest)), np.int64)
    for axis in reversed(range(len(new))):
        rest, result[axis] = np.divmod(rest, new[axis])
    return result


def _regroup_rule(coordinates: ArrayType, old: Shape, new: Shape) -> Spec:
    if differ(math.prod(old), math.prod(new)):
        raise ValueError(f"shape {list(old)} does not have as many elements as {list(new)}")
    return longs(len(new), coordinates.shape[1])


_REGROUP: Final = Primitive("sparse_reshape", infer=_regroup_rule, kernel=_regroup_kernel)


def regrouped(coordinates: Tensor, old: Shape, new: Shape) -> Tensor:
    """Return the coordinates that the same elements have in the shape `new`."""
    return derived(_REGROUP, coordinates, old=old, new=new)[0]


def _spread_kernel(coordinates: HostArray, lengths: Shape) -> HostArray:
    inner = np.indices(lengths).reshape(len(lengths), math.prod(lengths))
    outer = np.repeat(coordinates, inner.shape[1], axis=1)
    return np.concatenate([outer, np.tile(inner, coordinates.shape[1])])


_SPREAD: Final = Primitive(
    "sparse_spread",
    infer=lambda coordinates, lengths: longs(
        coordinates.shape[0] + len(lengths), coordinates.shape[1] * math.prod(lengths)
    ),
    kernel=_spread_kernel,
)


def spread(coordinates: Tensor, lengths: Shape) -> Tensor:
    """Return a coordinate for each element of each entry's block of `lengths`."""
    return derived(_SPREAD, coordinates, lengths=lengths)[0]


def _window_kernel(coordinates: HostArray, starts: Shape, stops: Shape) -> list[HostArray]:
    inside = np.ones(coordinates.shape[1], bool)
    for row, start, stop in zip(coordinates, starts, stops, strict=True):
        inside &= (row >= start) & (row < stop)
    kept = np.flatnonzero(inside)
    return [coordinates.take(kept, axis=1) - np.array(starts)[:, None], kept]


def _window_rule(coordinates: ArrayType, **_: Shape) -> list[Spec]:
    count = open_dim()
    return [longs(coordinates.shape[0], count), longs(count)]


_WINDOW: Final = Primitive("sparse_slice", infer=_window_rule, kernel=_window_kernel)


def windowed(coordinates: Tensor, starts: Shape, stops: Shape) -> list[Tensor]:
    """Return the coordinates within a box, counted from its corner, and which entries have them."""
    # It is not `derived`, since a loop over the batches of a large matrix would keep every slice.
    return list(map(frozen, _WINDOW.many(coordinates, starts=starts, stops=stops)))


_NONZERO: Final = Primitive(
    "sparse_nonzero",
    infer=lambda x, axes: longs(axes, open_dim()),
    kernel=lambda x, axes: np.array(np.nonzero((x != 0).any(tuple(range(axes, x.ndim))))),
)


def nonzero(x: Tensor, axes: int) -> Tensor:
    """Return the coordinates, along its first `axes` axes, of the blocks of `x` that are not 0."""
    return frozen(_NONZERO(x, axes=axes))
