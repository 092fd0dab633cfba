"""Programs that turn raw lines into the text that the file-fed datasets read."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, TypeAlias

Sample: TypeAlias = Iterable[tuple[str, Sequence[object]]]
Samples: TypeAlias = Callable[[], Iterable[Sample | None]]


class DataGenerator:
    """The base of generators. One defines `generate_sample`, and runs as a `pipe_command`."""

    _takes: ClassVar[type] = object

    def __init__(self) -> None:
        self.batch_size_: int = 32
        self._names: list[str] | None = None

    def set_batch(self, batch_size: int) -> None:
        """Set how many samples `generate_batch` gets at a time."""
        if batch_size < 1:
            raise ValueError(f"set_batch: batch_size must be positive, not {batch_size}")
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Samples:
        """Return a function that yields the samples of `line`, each a list of (slot, values)."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample")

    def generate_batch(self, samples: Sequence[Sample]) -> Samples:
        """Return a function that yields `samples`. A subclass may change them together."""
        return lambda: iter(samples)

    def _line(self, sample: Sample) -> str:
        slots, words = list(sample), []
        names = [name for name, _ in slots]
        self._names = self._names or names
        if names != self._names:
            raise ValueError(f"a sample has the slots {names}, but the first had {self._names}")
        for name, values in slots:
            words.append(str(len(values)))
            for value in values:
                word = str(int(value) if isinstance(value, bool) else value)
                if not isinstance(value, self._takes) or word.split() != [word]:
                    raise ValueError(f"the slot {name!r} cannot hold {value!r}")
                words.append(word)
        return " ".join(words) + "\n"

    def _run(self, lines: Iterable[str | None]) -> None:
        found = (sample for line in lines for sample in self.generate_sample(line)())
        samples = (sample for sample in found if sample is not None)
        while batch := list(itertools.islice(samples, self.batch_size_)):
            made = self.generate_batch(batch)()
            sys.stdout.writelines(self._line(sample) for sample in made if sample is not None)

    def run_from_stdin(self) -> None:
        """Print the samples of each line of the standard input."""
        self._run(sys.stdin)

    def run_from_memory(self) -> None:
        """Print the samples of `generate_sample(None)`."""
        self._run([None])


class MultiSlotDataGenerator(DataGenerator):
    """A generator whose values are numbers."""

    _takes: ClassVar[type] = numbers.Real


class MultiSlotStringDataGenerator(DataGenerator):
    """A generator whose values are numbers that are written as strings already."""

    _takes: ClassVar[type] = str
