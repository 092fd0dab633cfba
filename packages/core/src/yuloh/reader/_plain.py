"""Readers that rearrange the samples of others."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from yuloh._array.shapes import as_int

T = TypeVar("T")
Reader: TypeAlias = Callable[[], Iterable[T]]
Made: TypeAlias = Callable[[], Iterator[T]]


class ComposeNotAligned(ValueError):
    """The readers given to `compose` have different lengths."""


def positive(value: int, name: str) -> int:
    """Return `value`, an integer of at least 1."""
    if (number := as_int(value, name)) < 1:
        raise ValueError(f"{name} must be positive, not {value}")
    return number


def batch(reader: Reader[T], batch_size: int, drop_last: bool = False) -> Made[list[T]]:
    """Return a reader of lists of `batch_size` samples. `drop_last` leaves out a short one.

    Examples:
        >>> list(yuloh.batch(lambda: range(5), 2)())
        [[0, 1], [2, 3], [4]]
    """
    size = positive(batch_size, "batch_size")

    def read() -> Iterator[list[T]]:
        samples = iter(reader())
        while group := list(itertools.islice(samples, size)):
            if len(group) == size or not drop_last:
                yield group

    return read


def cache(reader: Reader[T]) -> Made[T]:
    """Read all the samples now, and return a reader of them from memory."""
    return tuple(reader()).__iter__


def chain(*readers: Reader[T]) -> Made[T]:
    """Return a reader of the samples of each of `readers` in turn."""
    return lambda: (sample for reader in readers for sample in reader())


def compose(*readers: Reader[object], check_alignment: bool = True) -> Made[tuple[Any, ...]]:
    """Return a reader of flat tuples, each with the next sample of every one of `readers`.

    Readers of different lengths raise `ComposeNotAligned`, or without the check stop at the end
    of the shortest.
    """

    def read() -> Iterator[tuple[object, ...]]:
        end = object()
        for row in itertools.zip_longest(*(reader() for reader in readers), fillvalue=end):
            if ended := [index for index, sample in enumerate(row) if sample is end]:
                if check_alignment:
                    raise ComposeNotAligned(f"reader {ended[0]} has fewer samples than another")
                return
            yield tuple(x for part in row for x in (part if isinstance(part, tuple) else (part,)))

    return read


def firstn(reader: Reader[T], n: int) -> Made[T]:
    """Return a reader of the first `n` samples."""
    return lambda: itertools.islice(reader(), n)


def map_readers(func: Callable[..., T], *readers: Reader[object]) -> Made[T]:
    """Return a reader of what `func` makes of one sample from each of `readers`."""
    return lambda: itertools.starmap(func, zip(*(reader() for reader in readers), strict=False))


def shuffle(reader: Reader[T], buf_size: int) -> Made[T]:
    """Return a reader that shuffles each run of `buf_size` samples, with Python's `random`."""
    runs = batch(reader, positive(buf_size, "buf_size"))

    def read() -> Iterator[T]:
        for run in runs():
            random.shuffle(run)
            yield from run

    return read
