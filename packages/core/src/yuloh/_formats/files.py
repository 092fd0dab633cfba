"""Reading that trusts no length in a file, and writing that leaves no half of one."""

from __future__ import annotations

import contextlib
import errno
import io
import math
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Final

import numpy as np

from yuloh._array.dtypes import DType
from yuloh._array.protocol import HostArray

CHUNK: Final = 1 << 18  # bytes that are converted or copied at a time
# What lies where a model's file should, by its first bytes.
BAD_DOWNLOADS: Final = {
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the file itself with `git lfs pull`",
    b"<": "a web page, as a failed download leaves",
}


class FormatError(ValueError):
    """A file is not what it should be. The message completes the sentence "<the file> ..."."""


def damaged(why: str) -> FormatError:
    """Return the error for a file that contradicts its format."""
    return FormatError(f"is damaged: {why}")


def checked_shape(shape: object) -> tuple[int, ...]:
    """Return `shape`, which came from a file, if it is one."""
    if isinstance(shape, tuple | list) and len(shape) <= 64:
        lengths = tuple(n for n in shape if isinstance(n, int) and 0 <= n < 1 << 63)
        if len(lengths) == len(shape):
            return lengths
    raise damaged("a shape is not a list of lengths")


class Source:
    """The rest of an open file. It sets no memory aside for bytes that the file does not have."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file if file.seekable() else io.BytesIO(file.read())
        start = self._file.tell()
        self._file.seek(0, os.SEEK_END)
        self.size: Final = self._file.tell() - start
        self.left: int = self.size
        self._file.seek(start)

    def require(self, count: int) -> None:
        """Refuse the file unless it has `count` more bytes."""
        if not 0 <= count <= self.left:
            raise FormatError(
                f"is truncated or damaged: at byte {self.size - self.left:,} it needs "
                f"{count:,} more, but has {self.left:,}"
            )

    def peek(self, count: int) -> bytes:
        """Return up to `count` bytes, which stay unread."""
        position = self._file.tell()
        data = self._file.read(count)
        self._file.seek(position)
        return data

    def read(self, count: int, /) -> bytes:
        """Return exactly `count` bytes."""
        self.require(count)
        data = self._file.read(count)
        while len(data) < count:  # an unbuffered file may answer in parts
            if not (more := self._file.read(count - len(data))):
                raise FormatError("was cut short while it was being read")
            data += more
        self.left -= count
        return data

    def readline(self) -> bytes:
        """Return the bytes up to and with the next line feed."""
        line = self._file.readline()
        self.left -= len(line)
        if not line.endswith(b"\n"):
            self.require(1)
        return line

    def integer(self, width: int) -> int:
        """Return an unsigned little-endian number of `width` bytes."""
        return int.from_bytes(self.read(width), "little")

    def array(self, shape: tuple[int, ...], dtype: DType) -> HostArray:
        """Return an array whose elements come next, in row-major order."""
        self.require(size := math.prod(shape) * dtype.itemsize)
        data = np.empty(size, np.uint8)
        for start in range(0, size, CHUNK):
            data.data[start : start + CHUNK] = self.read(min(CHUNK, size - start))
        return data.view(dtype.numpy).reshape(shape)


def raw_bytes(array: HostArray) -> HostArray:
    """Return the elements of `array` in row-major order, as bytes."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which becomes `path` once it is whole and on the disk."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder; name a file in it", str(path))
    if path.exists() and not path.is_file():
        yield path  # a device or a pipe has no old contents, and must stay what it is
        return
    path = path.resolve()  # a link goes on pointing to the file
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:48]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        mode = stat.S_IMODE((path if path.exists() else draft).stat().st_mode)
        draft.chmod(0o600)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno:
            error.filename = str(path)
        raise
