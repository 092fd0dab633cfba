"""What an export starts from, and the program of a target's operators that it arrives at."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from yuloh._array.protocol import HostArray
from yuloh._engine.graph import Graph, Value

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Slot: TypeAlias = "Value | list[Value] | None"
# The names of the steps that every target knows. A step that is MISSING has a `reason`.
IF: Final = "if"
WHILE: Final = "while"
MISSING: Final = "missing"


class ExportError(NotImplementedError):
    """A model uses what the format has no way to say."""


class State(NamedTuple):
    """A tensor that a graph reads besides its arguments. One without a name is a constant."""

    tensor: Tensor
    name: str | None = None
    trainable: bool = False


def named(x: Tensor) -> State:
    """Return `x` as a parameter, under its own name."""
    return State(x, x.name, not x.stop_gradient)


def output_names(count: int) -> list[str]:
    """Return the names that Paddle gives to the outputs of a model."""
    return [f"fetch_name_{column}" for column in range(count)]


class Source(NamedTuple):
    """A graph whose inputs are the named arguments, and then the `state`."""

    graph: Graph
    inputs: Sequence[str]
    state: Sequence[State]
    outputs: Sequence[str]


@dataclass(eq=False)
class Step:
    """One operator of the target.

    IF takes a condition and has two blocks. WHILE takes the first condition and the first loop
    values; its block maps the loop values to the next condition and their next values.
    """

    name: str
    operands: list[Slot]
    results: list[Value | list[Value]]
    attrs: dict[str, object] = field(default_factory=dict)
    blocks: Sequence[Block] = ()
    line: str | None = None

    def reads(self) -> Iterator[Value]:
        """Yield the values that this step takes, apart from what its blocks use."""
        yield from flattened(self.operands)
        yield from (value for value in self.attrs.values() if isinstance(value, Value))


@dataclass(eq=False)
class Block:
    """Steps in order, which may use the values of the blocks around them."""

    arguments: list[Value]
    steps: list[Step]
    results: list[Value]

    def walk(self) -> Iterator[Step]:
        """Yield every step, each before those nested in it."""
        for step in self.steps:
            yield step
            for block in step.blocks:
                yield from block.walk()

    def prune(self, live: set[Value]) -> None:
        """Drop the steps that neither the results nor `live` need, and add what is read to that."""
        live.update(self.results)
        kept = []
        for step in reversed(self.steps):
            if not live.isdisjoint(flattened(step.results)):
                kept.append(step)
                live.update(step.reads())
                for block in step.blocks:
                    block.prune(live)
        self.steps = kept[::-1]


class Program(NamedTuple):
    """A lowered graph. `writes` has the new value of each part of the state that it changes."""

    body: Block
    inputs: Sequence[str]
    outputs: Sequence[str]
    state: Mapping[Value, State]
    constants: Mapping[Value, HostArray]
    writes: Mapping[Value, Value]


def flattened(slots: Sequence[Slot]) -> Iterator[Value]:
    """Yield the values in `slots`."""
    for slot in slots:
        if isinstance(slot, list):
            yield from slot
        elif slot is not None:
            yield slot


def refusal(format: str, problems: Sequence[tuple[str, str | None]]) -> ExportError:
    """Return the error that lists each problem once, with the user's lines that led to it."""
    lines: dict[str, dict[str, None]] = {}
    for reason, line in problems:
        lines.setdefault(reason, {}).update({line: None} if line else {})
    items = [f"{why} (at {', '.join(where)})" if where else why for why, where in lines.items()]
    return ExportError("\n  ".join([f"This model cannot be exported to {format}:", *items]))


def checked_prefix(path: str | os.PathLike[str]) -> str:
    """Return `path`, to which the suffixes of a model's files will be added."""
    prefix = os.fspath(path)
    if not os.path.basename(prefix):
        raise ValueError(f"the path must be a folder and the start of a name, not {prefix!r}")
    return prefix
