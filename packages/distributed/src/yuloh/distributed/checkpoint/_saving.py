"""Writing a checkpoint from many ranks, so that it appears whole or not at all.

Each rank writes its blocks to a hidden file. When all are on the disk, the coordinator gives them
their names and then writes the index, which is what makes a version exist.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import io
import math
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Final, NamedTuple, TypeVar

import yuloh
from yuloh import Tensor
from yuloh.distributed import _job
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._nests import items_in
from yuloh.distributed._objects import broadcasted, gathered
from yuloh.distributed.checkpoint._weights import Held, State, leaves
from yuloh.extend import public
from yuloh.extend.sharded import Block, Entry, Index, ShardedWeight, versions, write_index

T = TypeVar("T")
_pending: Final[list[tuple[Future[None], Group]]] = []
_POLL_SECONDS: Final = 0.02


def together(work: Callable[[], T], group: Group) -> T:
    """Return `work()`. If it raises on any rank, raise on all, so that none is left waiting."""
    try:
        result = work()
    except Exception as error:
        gathered(f"{type(error).__name__}: {error}", group, "checkpoint")
        raise
    failures: Sequence[str | None] = gathered(None, group, "checkpoint")
    for rank, failure in zip(group.ranks, failures, strict=True):
        if failure is not None:
            raise RuntimeError(f"the checkpoint failed on rank {rank}, with {failure}")
    return result


class _Offer(NamedTuple):
    """What one rank could write."""

    tensors: dict[str, tuple[tuple[int, ...], str, Block | None]]
    paths: dict[str, tuple[str, ...]]
    plain: dict[str, object]


def _offer(state: State) -> tuple[_Offer, dict[str, Held]]:
    found = leaves(state)
    held = {key: Held.of(leaf.value) for key, leaf in found.items() if leaf.is_tensor}
    plain = {key: leaf.value for key, leaf in found.items() if not leaf.is_tensor}
    for key, value in plain.items():
        if any(items_in(kind, value) for kind in (Tensor, ShardedWeight)):
            raise TypeError(f"{key!r} is a {type(value).__name__} of tensors; put them in a dict")
    if plain:  # only what has been through the safe reader is sure to pass it again
        yuloh.save(list(plain.values()), trial := io.BytesIO())
        trial.seek(0)
        plain = dict(zip(plain, yuloh.load(trial, return_numpy=True), strict=True))
    tensors = {key: (x.shape, x.tensor.dtype.name.lower(), x.block) for key, x in held.items()}
    return _Offer(tensors, {key: leaf.path for key, leaf in found.items()}, plain), held


def _shared_out(offers: Mapping[str, _Offer]) -> Index:
    """Give each block to the file, among those that could hold it, that has the least so far."""
    index, holders = Index(), dict[tuple[str, Block], list[str]]()
    for name, offer in offers.items():
        index.paths |= offer.paths
        index.plain = offer.plain | index.plain
        for key, (shape, dtype, block) in offer.tensors.items():
            entry = index.entries.setdefault(key, Entry(shape, dtype))
            if (entry.shape, entry.dtype) != (shape, dtype):
                raise ValueError(
                    f"{key!r} is {entry.dtype}{list(entry.shape)} on one rank and "
                    f"{dtype}{list(shape)} on another. Use sharded_state_dict() for pieces."
                )
            if block is not None and (0 not in block.stored_shape or 0 in shape):
                holders.setdefault((key, block), []).append(name)
    load = dict.fromkeys(offers, 0)
    for (key, block), names in holders.items():
        index.entries[key].files[block] = name = min(names, key=load.__getitem__)
        load[name] += math.prod(block.stored_shape)
    for key, entry in index.entries.items():
        if sum(math.prod(block.stored_shape) for block in entry.files) != math.prod(entry.shape):
            raise ValueError(f"the ranks' pieces of {key!r} do not make up {list(entry.shape)}")
    return index


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can open a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


class _Draft(NamedTuple):
    """One save that is under way."""

    folder: Path
    version: int
    token: str

    def hidden(self, name: str) -> Path:
        return self.folder / f".{name}.{self.token}.part"

    def missing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self.hidden(name).exists()]

    def publish(self, index: Index, names: Sequence[str]) -> None:
        if missing := self.missing(names):
            raise FileNotFoundError(
                f"{missing} did not arrive in {self.folder}, which all ranks must share"
            )
        replaces = self.version in versions(self.folder)
        if replaces:  # the old files go only once no index names them
            entries = {
                key: Entry(e.shape, e.dtype, {b: self.hidden(n).name for b, n in e.files.items()})
                for key, e in index.entries.items()
            }
            write_index(self.folder, self.version, Index(entries, index.paths, index.plain))
            _sync(self.folder)
        for stale in self.folder.glob(f"*_{self.version}.distcp"):
            stale.unlink()
        for name in names:
            if not replaces:
                self.hidden(name).replace(self.folder / name)
                continue
            try:
                (self.folder / name).hardlink_to(self.hidden(name))
            except OSError:  # a file system without links
                shutil.copyfile(self.hidden(name), self.folder / name)
        _sync(self.folder)
        write_index(self.folder, self.version, index)
        _sync(self.folder)
        for leftover in self.folder.glob(f".*_{self.version}.distcp.*"):  # of killed saves too
            leftover.unlink(missing_ok=True)


@functools.cache
def _background() -> ThreadPoolExecutor:
    atexit.register(lambda: [future.result() for future, _ in _pending])  # so a failure is printed
    return ThreadPoolExecutor(1, "yuloh-checkpoint")


def clear_async_save_task_queue() -> None:
    """Wait until the last `async_save` is complete on every rank, and raise if it has failed."""
    while _pending:
        future, group = _pending.pop()
        together(future.result, group)


@public
def save_state_dict(
    state_dict: State,
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    async_save: bool = False,
    safetensors: bool = False,
    save_replicas: bool = False,
) -> None:
    """Write a dict of tensors on meshes, `ShardedWeight`s, plain tensors and numbers to a folder.

    Every rank calls this, with a folder that they share. It replaces the version `unique_id`, by
    default the newest, or adds that version. If the job is killed, the old one can still be loaded.
    What several ranks hold is written once; with `save_replicas` each file has all its rank's.
    With `async_save` the values are copied, and written while the program goes on.

    Examples:
        >>> dist = yuloh.distributed
        >>> dist.save_state_dict({"w": yuloh.ones([2]), "step": 7}, "last")
        >>> weight = yuloh.zeros([2])
        >>> state = {"w": weight, "step": 0}
        >>> dist.load_state_dict(state, "last")
        >>> weight.tolist(), state["step"]
        ([1.0, 1.0], 7)
    """
    group, folder = group_or_default(process_group), Path(path).absolute()
    if not group.is_member():
        return
    if unique_id is not None and not (isinstance(unique_id, int) and unique_id >= 0):
        raise ValueError(f"unique_id must be a whole number from 0 on, not {unique_id!r}")
    if folder.is_file():
        raise NotADirectoryError(f"{str(folder)!r} is a file, but a checkpoint is a folder")
    clear_async_save_task_queue()
    offer, held = together(lambda: _offer(state_dict), group)
    version = max(versions(folder), default=0) if unique_id is None else unique_id
    draft = _Draft(folder, *broadcasted((version, secrets.token_hex(4)), group, coordinator_rank))
    names = [f"{rank}_{draft.version}.distcp" for rank in group.ranks]
    index = _shared_out(dict(zip(names, gathered(offer, group, "save_state_dict"), strict=True)))
    own, coordinates = names[group.rank], group.ranks[group.rank] == coordinator_rank
    blocks: dict[str, Tensor] = {}
    for key, part in held.items():
        values = part.values()
        if part.block and (save_replicas or index.entries[key].files.get(part.block) == own):
            blocks[key] = yuloh.clone(values) if async_save else values
            blocks[key].name = key

    def write() -> None:
        yuloh.save(blocks, draft.hidden(own), safetensors=safetensors)

    def publish() -> None:
        if coordinates:
            draft.publish(index, names)

    def in_background() -> None:  # the ranks' threads meet on the disk, and leave MPI alone
        with _marking_failure(draft.hidden(f"{own}.failed")):
            write()
        deadline = time.monotonic() + _job.default_timeout()
        while coordinates and draft.missing(names) and time.monotonic() < deadline:
            if len(draft.missing([f"{name}.failed" for name in names])) < len(names):
                break
            time.sleep(_POLL_SECONDS)
        publish()

    if async_save:
        _pending.append((_background().submit(in_background), group))
    else:
        together(write, group)
        together(publish, group)


@contextlib.contextmanager
def _marking_failure(mark: Path) -> Iterator[None]:
    try:
        yield
    except Exception:
        with contextlib.suppress(OSError):
            mark.touch()
        raise
