"""Text with one sample on each line: for every slot, a count and then that many numbers."""

from __future__ import annotations

import contextlib
import gzip
import io
import math
import shutil
import subprocess
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias, cast

import numpy as np

from yuloh import Tensor
from yuloh.extend import HostArray

Sample: TypeAlias = list[HostArray]


class Slot(NamedTuple):
    """One input of a program. The first -1 in its shape is a length that varies by sample."""

    name: str
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]  # of one sample

    @classmethod
    def of(cls, variable: Tensor) -> Slot:
        """Return the slot that feeds `variable`."""
        if not isinstance(variable, Tensor):
            raise TypeError(f"use_var takes what static.data gives, not {type(variable).__name__}")
        shape = tuple(variable.shape[1:])
        if variable.dtype.numpy.kind not in "fiu" or shape.count(-1) > 1:
            raise ValueError(
                f"the slot {variable.name!r} must hold integers or floats, and have one open "
                "length at most beside the batch"
            )
        return cls(variable.name, variable.dtype.numpy, shape)

    def parsed(self, words: Sequence[str]) -> HostArray:
        """Return one sample's values."""
        size = abs(math.prod(self.shape))
        if len(words) % size if -1 in self.shape else len(words) != size:
            raise ValueError(
                f"it has {len(words)} values, but a sample has the shape {list(self.shape)}. "
                "For a number that varies, give static.data a shape such as [-1, -1]"
            )
        if self.dtype.kind == "f":
            with np.errstate(over="raise"):
                return np.array(list(map(float, words))).astype(self.dtype).reshape(self.shape)
        numbers = list(map(int, words))
        if self.dtype == np.int64:  # hashed ids use all 64 bits
            numbers = [n - (1 << 64) if 1 << 63 <= n < 1 << 64 else n for n in numbers]
        return np.array(numbers, self.dtype).reshape(self.shape)

    def stacked(self, samples: Sequence[HostArray]) -> HostArray:
        """Return a batch, in which zeros fill up the shorter samples."""
        if -1 not in self.shape:
            return np.stack(samples)
        batch = np.zeros((len(samples), *np.max([x.shape for x in samples], 0)), self.dtype)
        for row, sample in zip(batch, samples, strict=True):
            row[tuple(map(slice, sample.shape))] = sample
        return batch


def _sample(words: Sequence[str], slots: Sequence[Slot]) -> Sample:
    sample, at = [], 0
    for slot in slots:
        try:
            if at == len(words) or not words[at].isdecimal():
                found = repr(words[at][:40]) if at < len(words) else "the end of the line"
                raise ValueError(f"its count should come next, but there is {found}")
            start, at = at + 1, at + 1 + int(words[at])
            if at > len(words):
                raise ValueError(
                    f"its count is {at - start}, but {len(words) - start} values follow"
                )
            sample.append(slot.parsed(words[start:at]))
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"slot {slot.name!r}: {error}") from None
    if at < len(words):
        raise ValueError(f"{len(words) - at} values follow the last slot")
    return sample


def _parse(lines: Iterable[str], slots: Sequence[Slot], origin: str) -> Iterator[Sample]:
    """Yield the samples in `lines`. Empty lines are skipped."""
    for number, line in enumerate(lines, 1):
        try:
            if "\0" in line or "\N{REPLACEMENT CHARACTER}" in line:
                raise ValueError("this is not UTF-8 text; save the file as that")
            if words := line.split():
                yield _sample(words, slots)
        except ValueError as error:
            raise ValueError(f"{origin}, line {number}: {error}") from None


def _feed(source: IO[bytes], sink: IO[bytes], outcome: Future[None]) -> None:
    try:
        with contextlib.suppress(BrokenPipeError), sink:  # a command need not read to the end
            shutil.copyfileobj(source, sink)
        outcome.set_result(None)
    except Exception as error:
        outcome.set_exception(error)


@contextlib.contextmanager
def output_of(command: str | Sequence[str], source: IO[bytes] | None) -> Iterator[IO[bytes]]:
    """Give what a command prints. A string is the user's own line for the shell."""
    shell, fed = isinstance(command, str), Future[None]()
    stdin = subprocess.DEVNULL if source is None else subprocess.PIPE
    with subprocess.Popen(command, shell=shell, stdin=stdin, stdout=subprocess.PIPE) as process:
        if source is None:
            fed.set_result(None)
        else:
            sink, process.stdin = process.stdin, None  # the thread closes it
            threading.Thread(target=_feed, args=(source, sink, fed), daemon=True).start()
        try:
            yield cast("IO[bytes]", process.stdout)
        except BaseException:
            process.kill()
            raise
    fed.result()
    if process.returncode:
        name = command if shell else command[0]
        raise RuntimeError(f"the command {name!r} ended with the status {process.returncode}")


@contextlib.contextmanager
def _unpacking(path: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path!r} is truncated or damaged: {error}") from error


def read_samples(
    path: str, slots: Sequence[Slot], pipe_command: str, fetch: Iterable[str]
) -> Iterator[Sample]:
    """Yield the samples of a file. `fetch` is the command that prints one on HDFS."""
    remote, origin = path.startswith(("hdfs:", "afs:")), repr(path)
    with _unpacking(path), contextlib.ExitStack() as stack:
        if remote:
            stream = stack.enter_context(output_of([*fetch, path], None))
        else:
            stream = stack.enter_context(Path(path).open("rb"))
        if path.lower().endswith(".gz"):
            stream = cast("IO[bytes]", stack.enter_context(gzip.open(stream)))
        if pipe_command.strip() != "cat":
            stream = stack.enter_context(output_of(pipe_command, stream))
            origin = f"what {pipe_command!r} makes of {origin}"
        lines = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        stack.callback(lines.detach)
        yield from _parse(lines, slots, origin)
