"""Tell from its first bytes what a checkpoint is, and read it."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import IO, Final

from yuloh._formats.exports import WEIGHTS_SUFFIX, read_exported_weights
from yuloh._formats.files import BAD_DOWNLOADS, FormatError, Source, damaged
from yuloh._formats.pickles import Maker, from_pickled
from yuloh._formats.records import read_record
from yuloh._formats.safetensors import is_safetensors, read_safetensors
from yuloh._formats.sharded import read_sharded
from yuloh._formats.unpickler import unpickle

_PYTORCH: Final = "Save its tensors as .safetensors"
_FOREIGN: Final = {
    b"PK": f"a zip archive, such as a PyTorch checkpoint or a NumPy .npz file. {_PYTORCH}",
    b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": f"an old PyTorch checkpoint. {_PYTORCH}",
    b"\x93NUMPY": "a NumPy array. Read it with numpy.load",
    b"\x89HDF": "an HDF5 file",
    **BAD_DOWNLOADS,
    b"{": "JSON, such as the program of an exported model",
}


class MissingFileError(FileNotFoundError, ValueError):
    """There is nothing at a path. Paddle raises ValueError for this, and Python an OSError."""


def read_checkpoint(
    origin: Path | IO[bytes], make: Maker, *, trusted: bool, keep_name_table: bool,
    only_safetensors: bool,
) -> object:  # fmt: skip
    """Return what `origin` holds, with the result of `make` for each tensor."""
    path = origin if isinstance(origin, Path) else None
    if path is not None and not only_safetensors:
        if path.is_dir():
            return read_sharded(path, make)
        weights = path if path.exists() else Path(f"{path}{WEIGHTS_SUFFIX}")
        if weights.suffix == WEIGHTS_SUFFIX and weights.is_file():
            return read_exported_weights(weights, make)
    if path is not None and not path.exists():
        raise MissingFileError(f"{str(path)!r} does not exist")

    with origin.open("rb") if isinstance(origin, Path) else nullcontext(origin) as file:
        source = Source(file)
        if not (head := source.peek(32)):
            raise FormatError("is empty")
        # This comes first, since the length of the header can look like any other beginning.
        if only_safetensors or is_safetensors(head):
            return {key: make(array, None) for key, array in read_safetensors(source, path).items()}
        if not any(head[:4]):
            array = read_record(source)
            if path is not None and source.left:
                raise damaged(f"{source.left:,} bytes follow its tensor")
            return make(array, None)
        for start, what in _FOREIGN.items():
            if head.startswith(start):
                raise FormatError(f"is not a checkpoint that yuloh reads: it is {what}")
        if head[0] != 0x80 and not trusted:
            raise FormatError(f"is not a checkpoint, or is truncated: it begins with {head[:16]!r}")
        pickled = unpickle(source, trusted=trusted)
    return from_pickled(pickled, make, keep_name_table=keep_name_table)
