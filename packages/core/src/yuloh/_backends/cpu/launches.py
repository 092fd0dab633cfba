"""A kernel with its grid of tasks: the unit that the thread pool runs."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Final, NamedTuple

from yuloh._compiler.memory import Ref
from yuloh._compiler.steps import Template

# Work is counted in rough processor cycles. Below this, other threads cost more than they save.
WORTH_SHARING: Final = 12_000


class Operand(NamedTuple):
    """Where a task's pointer is: the first element of `ref`, moved by `steps` elements per axis."""

    ref: Ref
    steps: Sequence[int]


class Launch(NamedTuple):
    """One call of `kernel` for each position of `grid`, whose fastest axis comes first."""

    kernel: int
    grid: Sequence[int]
    operands: Sequence[Operand]
    parameters: Sequence[int]
    work: float
    calls: Sequence[int] = ()  # other kernels, whose addresses are among the parameters


def item_bytes(ref: Ref) -> int:
    """Return the distance between addresses of neighbouring elements. An index is its address."""
    return 1 if ref.buffer.role == "index" else ref.dtype.itemsize


def parts(length: int, block: int) -> int:
    """Return how many blocks cover `length`."""
    return -(-length // block)


def even_block(length: int, most: int, multiple: int = 1) -> int:
    """Return a block size near `most`, and a `multiple`, that cuts `length` into equal parts."""
    return parts(parts(length, parts(length, most)), multiple) * multiple


class NativeTemplate(Template, abc.ABC):
    """A template that is one launch."""

    @abc.abstractmethod
    def launch(self) -> Launch:
        """Return the launch."""
