"""Sorting and checking arrays of indices, for the kernels that work out structure."""

from __future__ import annotations

from typing import Final

import numpy as np

from yuloh.extend import HostArray

_ROOM: Final = 1 << 63


def check_range(indices: HostArray, limit: int, what: str) -> None:
    """Refuse `indices` unless each is in `[0, limit)`. `what` is their name, up to the position."""
    if indices.size and (indices.min() < 0 or indices.max() >= limit):
        position = int(np.argmax((indices < 0) | (indices >= limit)))
        raise ValueError(
            f"{what}{position}] is {indices[position]}, which is not in the range [0, {limit})"
        )


def rises(keys: HostArray, *, strictly: bool = False) -> bool:
    """Return whether `keys` are in order."""
    return bool((keys[1:] > keys[:-1] if strictly else keys[1:] >= keys[:-1]).all())


def stable_order(keys: HostArray) -> HostArray:
    """Return the positions that sort `keys`, which are not negative. Equal ones stay in order."""
    positions = np.arange(len(keys), dtype=np.int64)
    if rises(keys):
        return positions
    bits = len(keys).bit_length()
    if (int(keys.max()) + 1) << bits > _ROOM:
        return np.argsort(keys, kind="stable").astype(np.int64, copy=False)
    # A plain sort is vectorised, and so is several times faster than one that tracks positions.
    positions |= keys.astype(np.int64, copy=False) << bits
    positions.sort()
    positions &= (1 << bits) - 1
    return positions


def classes(keys: HostArray, *, sort: bool) -> tuple[HostArray, HostArray]:
    """Return where each distinct key first is, and for each key the number of its class.

    Classes are numbered in the order of their keys, or else in that of their first appearance.
    """
    if rises(keys, strictly=True):
        return np.arange(len(keys), dtype=np.int64), np.arange(len(keys), dtype=np.int64)
    order = stable_order(keys)
    ordered, begins = keys[order], np.ones(len(keys), bool)
    begins[1:] = ordered[1:] != ordered[:-1]
    firsts, numbers = order[begins], np.empty(len(keys), np.int64)
    numbers[order] = np.cumsum(begins) - 1
    if sort:
        return firsts, numbers
    is_first = np.zeros(len(keys), bool)
    is_first[firsts] = True
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts][numbers]


def keys_of(coordinates: HostArray) -> HostArray:
    """Return one integer for each column, in the columns' order, however long the axes are."""
    keys, span = np.zeros(coordinates.shape[1], np.int64), 1
    for axis in coordinates:
        extent = int(axis.max(initial=0)) + 1
        if span * extent >= _ROOM:  # ranks sort as the numbers do
            keys, axis = (classes(numbers, sort=True)[1] for numbers in (keys, axis))
            span = extent = len(keys)
        keys *= extent
        keys += axis
        span *= extent
    return keys


def pointers_of(groups: HostArray, count: int) -> HostArray:
    """Return where each of `count` groups begins once its members are sorted, and the last ends."""
    pointers = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(groups, minlength=count), out=pointers[1:])
    return pointers


def located(table: HostArray, keys: HostArray, absent: int) -> HostArray:
    """Return where each of `keys` is in the sorted `table`, or else `absent`."""
    if not len(table):
        return np.full(keys.shape, absent, np.int64)
    places = np.minimum(np.searchsorted(table, keys), len(table) - 1)
    return np.where(table[places] == keys, places, absent)


def ranges(starts: HostArray, sizes: HostArray) -> HostArray:
    """Return the integers from each start on, one range after another."""
    found: HostArray = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
    return found
