"""The folder of a distributed checkpoint: files of blocks, and their index for each version."""

from __future__ import annotations

import contextlib
import math
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType
from typing import Any, Final, NamedTuple

import numpy as np

from yuloh._array.protocol import HostArray
from yuloh._array.shapes import Shape
from yuloh._formats.files import FormatError, Source, checked_shape, damaged, replacing
from yuloh._formats.pickles import Maker, from_pickled
from yuloh._formats.safetensors import contents, is_safetensors, read_safetensors
from yuloh._formats.unpickler import unpickle

_HOME: Final = "paddle.distributed.flex_checkpoint.dcp.metadata"
_CLASSES: Final = ("Metadata", "LocalTensorMetadata", "LocalTensorIndex")
_RECORDS: Final = [
    f"{module}.{name}"
    for module in (_HOME, "paddle.distributed.checkpoint.metadata")
    for name in _CLASSES
]


class Block(NamedTuple):
    """Part of a tensor: a box, or with `span` that stretch of the box's elements."""

    offset: Shape
    shape: Shape
    span: tuple[int, int] | None = None

    @property
    def stored_shape(self) -> Shape:
        """The shape of the array that holds it."""
        return self.shape if self.span is None else (self.span[1] - self.span[0],)

    def overlap(self, other: Block) -> tuple[tuple[slice, ...], tuple[slice, ...]] | None:
        """Return where the two boxes meet, in this one and in the other."""
        here, there = [], []
        for a, n, b, m in zip(self.offset, self.shape, other.offset, other.shape, strict=True):
            start, stop = max(a, b), min(a + n, b + m)
            if start >= stop:
                return None
            here.append(slice(start - a, stop - a))
            there.append(slice(start - b, stop - b))
        return tuple(here), tuple(there)


@dataclass
class Entry:
    """One tensor of a checkpoint, with the name of the file of each of its blocks."""

    shape: Shape
    dtype: str
    files: dict[Block, str] = field(default_factory=dict)


@dataclass
class Index:
    """One version of a checkpoint. Keys are nested ones joined with dots; `paths` has those."""

    entries: dict[str, Entry] = field(default_factory=dict)
    paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    plain: dict[str, object] = field(default_factory=dict)  # values that are no tensors


class Assembly:
    """A block that is being put together from others."""

    def __init__(self, key: str, block: Block) -> None:
        self._key, self._block = key, block
        self._values: HostArray | None = None
        self._known: HostArray | None = None  # None while nothing is known, and once all is

    def add(self, block: Block, values: HostArray) -> None:
        """Take what `values`, which are those of `block`, have of this one."""
        if block == self._block:
            self._values, self._known = values, None
            return
        if (where := self._block.overlap(block)) is None:
            return
        if self._values is None:
            self._values = np.empty(self._block.shape, values.dtype)
            self._known = np.zeros(self._block.shape, bool)
        if self._known is None:
            return
        here: tuple[slice | EllipsisType, ...] = (*where[0], ...)
        there: tuple[slice | EllipsisType, ...] = (*where[1], ...)
        given: HostArray = np.broadcast_to(True, block.shape)
        if block.span is not None:
            box, given = np.empty(block.shape, values.dtype), np.zeros(block.shape, bool)
            box.reshape(-1)[slice(*block.span)], given.reshape(-1)[slice(*block.span)] = (
                values,
                True,
            )
            values = box
        np.copyto(self._values[here], values[there], where=given[there])
        self._known[here] |= given[there]

    def result(self) -> HostArray | None:
        """Return the values, or None for a block without elements that none was given for."""
        values, known, span = self._values, self._known, self._block.span
        if not math.prod(self._block.stored_shape):
            return values if known is None else None
        if values is not None and known is not None and span is not None:
            values, known = values.reshape(-1)[slice(*span)], known.reshape(-1)[slice(*span)]
        if values is None or (known is not None and not known.all()):
            raise damaged(f"the shards of {self._key!r} do not cover its shape")
        return values


def _read(folder: Path, name: str) -> Any:  # nothing is known of it until it has been used
    if Path(name).name != name or not (folder / name).is_file():
        raise FormatError(f"lacks the file {name!r}")
    try:
        with (folder / name).open("rb") as file:
            source = Source(file)
            if is_safetensors(source.peek(32)):
                return read_safetensors(source, folder / name)
            pickled = unpickle(source, records=_RECORDS)
        return from_pickled(pickled, lambda array, _: array)
    except FormatError as error:
        raise FormatError(f"has a file {name!r} that {error}") from None


@contextlib.contextmanager
def _distrusting() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise damaged("its metadata does not match its shards") from error


def versions(folder: Path) -> list[int]:
    """Return the numbers of the complete checkpoints in `folder`, from the oldest on."""
    return sorted(int(path.stem) for path in folder.glob("*.metadata") if path.stem.isdecimal())


def _place(record: Any) -> tuple[Shape, tuple[int, int] | None]:
    span = None
    if getattr(record, "is_flattened", False):
        given = record.flattened_range
        start, stop = checked_shape((given.start, given.stop) if type(given) is slice else given)
        span = start, stop
    return checked_shape(record.global_offset), span


def _index_of_safetensors(files: list[Path]) -> Index:
    """Return an index of files that each hold whole tensors, as a model hub's do."""
    index = Index()
    for file in files:
        try:
            found = contents(file)
        except FormatError as error:
            raise FormatError(f"has a file {file.name!r} that {error}") from None
        for key, (shape, dtype) in found.items():
            if key in index.entries:
                raise FormatError(f"has {key!r} in more than one of its safetensors files")
            whole = Block((0,) * len(shape), shape)
            index.entries[key] = Entry(shape, dtype.label, {whole: file.name})
    return index


def read_index(folder: Path, version: int | None = None) -> Index:
    """Return the index of a version, by default the newest. No code from the file runs."""
    if version is None:
        if not (known := versions(folder)):
            if shards := sorted(folder.glob("[!.]*.safetensors")):
                return _index_of_safetensors(shards)
            raise FormatError(
                "is a folder, and has no N.metadata as a distributed checkpoint would"
            )
        version = known[-1]
    metadata = _read(folder, f"{version}.metadata")
    with _distrusting():
        index = Index(plain=dict(getattr(metadata, "plain_values", {})))
        index.paths = {key: tuple(path) for key, path in (metadata.flat_mapping or {}).items()}
        names = {
            (at.tensor_key, *_place(at)): name for at, name in metadata.storage_metadata.items()
        }
        for key, parts in metadata.state_dict_metadata.items():
            files = {}
            for part in parts:
                offset, span = _place(part)
                files[Block(offset, checked_shape(part.local_shape), span)] = names[
                    key, offset, span
                ]
            ends = [map(sum, zip(block.offset, block.shape, strict=True)) for block in files]
            reach = tuple(map(max, zip(*ends, (0,) * len(offset), strict=True)))
            shape = checked_shape(getattr(parts[0], "global_shape", None) or reach)
            held = sum(math.prod(block.stored_shape) for block in files)
            if shape != reach or held < math.prod(shape):
                raise damaged(f"the shards of {key!r} do not cover its shape {list(shape)}")
            index.entries[key] = Entry(shape, str(parts[0].dtype), files)
    return index


def read_blocks(folder: Path, index: Index, wanted: Mapping[str, Block]) -> dict[str, HostArray]:
    """Return a block of each tensor that has elements in it. Only files that hold some are read."""
    sources: dict[str, list[tuple[str, Block]]] = defaultdict(list)
    for key, block in wanted.items():
        for stored, name in index.entries[key].files.items():
            if stored == block or block.overlap(stored):
                sources[name].append((key, stored))
    assemblies = {key: Assembly(key, block) for key, block in wanted.items()}
    with _distrusting():
        for name, blocks in sources.items():
            # A few bytes of metadata must not be able to ask for any amount of memory.
            sizes = [(folder / name).stat().st_size] if (folder / name).is_file() else []
            if any(math.prod(b.stored_shape) > size for _, b in blocks for size in sizes):
                raise damaged(f"its file {name!r} is too short for its shards")
        for name, blocks in sources.items():
            arrays = _read(folder, name)
            for key, stored in blocks:
                if (values := arrays.pop(key)).shape != stored.stored_shape:
                    raise damaged(f"a shard of {key!r} does not have the shape that is listed")
                assemblies[key].add(stored, values)
        return {key: x for key, part in assemblies.items() if (x := part.result()) is not None}


def whole_blocks(index: Index) -> dict[str, Block]:
    """Return, for each tensor, the block that is all of it."""
    return {key: Block((0,) * len(e.shape), e.shape) for key, e in index.entries.items()}


def read_sharded(folder: Path, make: Maker) -> dict[str, object]:
    """Return the newest version of the checkpoint in `folder`, nested as it was saved."""
    index = read_index(folder)
    arrays = read_blocks(folder, index, whole_blocks(index))
    state: dict[str, Any] = {}  # tensors, or dicts like itself
    with _distrusting():
        for key in (*index.entries, *index.plain):
            *parents, last = index.paths.get(key, (key,))
            level = state
            for parent in parents:
                level = level.setdefault(parent, {})
            level[last] = index.plain[key] if key in index.plain else make(arrays.pop(key), None)
    return state


class _Instance:
    """An instance of one of Paddle's classes, which need not be installed."""

    def __init__(self, kind: str, **fields: object) -> None:
        self.kind, self.fields = kind, fields


class _IndexPickler(pickle._Pickler):
    def save(self, obj: object, save_persistent_id: bool = True) -> None:
        if not isinstance(obj, _Instance):
            super().save(obj, save_persistent_id)  # type: ignore[misc]  # the stubs leave it out
            return
        write = self.write  # type: ignore[attr-defined]  # the stubs leave it out
        write(
            pickle.GLOBAL + f"{_HOME}\n{obj.kind}\n".encode() + pickle.EMPTY_TUPLE + pickle.NEWOBJ
        )
        self.save(obj.fields)
        write(pickle.BUILD)


def write_index(folder: Path, version: int, index: Index) -> None:
    """Write the index of a version, which then exists. It appears whole or not at all."""
    described: dict[str, list[_Instance]] = {key: [] for key in index.entries}
    stored = {}
    for key, entry in index.entries.items():
        for (offset, shape, span), name in entry.files.items():
            place = {
                "global_offset": offset, "local_shape": shape, "is_flattened": span is not None,
                "flattened_range": span,
            }  # fmt: skip
            whole = {"dtype": entry.dtype, "global_shape": entry.shape}
            described[key].append(_Instance("LocalTensorMetadata", **place, **whole))
            stored[_Instance("LocalTensorIndex", tensor_key=key, replica_id=None, **place)] = name
    metadata = _Instance(
        "Metadata",
        state_dict_metadata=described,
        storage_metadata=stored,
        flat_mapping=index.paths,
        plain_values=index.plain,
    )
    with replacing(folder / f"{version}.metadata") as draft, draft.open("wb") as file:
        _IndexPickler(file, 4).dump(metadata)
