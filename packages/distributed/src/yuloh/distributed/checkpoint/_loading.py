"""Reading each rank's blocks from a checkpoint, however that was cut."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import yuloh
from yuloh import extend
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._objects import broadcasted
from yuloh.distributed.auto_parallel._array import joined, layout_of
from yuloh.distributed.auto_parallel._moves import absent
from yuloh.distributed.checkpoint._renaming import Config, Renamed
from yuloh.distributed.checkpoint._saving import clear_async_save_task_queue, together
from yuloh.distributed.checkpoint._weights import Held, State, leaves
from yuloh.extend import HostArray, public
from yuloh.extend.sharded import (
    Assembly,
    Block,
    FormatError,
    Index,
    read_blocks,
    read_index,
    versions,
    whole_blocks,
)

_METHODS: Final = ("broadcast", "send_recv", "grouped_send_recv", "parallel_broadcast")
_OLD_MASTER: Final = re.compile(r"_fp32_master_\d+$")


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {str(folder)!r}")
    try:
        yield
    except FormatError as error:
        raise ValueError(f"{str(folder)!r} {error}") from error.__cause__


def _renamed(folder: Path, index: Index, config: Config, *, is_cut: bool) -> Renamed:
    arrays = read_blocks(folder, index, whole_blocks(index))
    getters = {key: functools.partial(yuloh.to_tensor, x, place="cpu") for key, x in arrays.items()}
    return Renamed(config, getters, is_cut=is_cut)


def _check_shape(key: str, saved: Sequence[int], part: Held) -> None:
    if part.shape != tuple(saved):
        raise ValueError(f"{key!r} was saved as {list(saved)}, not {list(part.shape)}")


def _read_renamed(
    state: State, folder: Path, index: Index, config: Config
) -> tuple[dict[str, Held], dict[str, HostArray]]:
    held = {key: Held.of(leaf.value) for key, leaf in leaves(state).items() if leaf.is_tensor}
    is_cut = any(part.block and part.block.shape != part.shape for part in held.values())
    renamed, arrays = _renamed(folder, index, config, is_cut=is_cut), {}
    held = {key: part for key, part in held.items() if key not in renamed.fresh}
    if lacking := [key for key in held if key not in renamed.tensors]:
        raise KeyError(f"{str(folder)!r} and aoa_config have nothing for {lacking[:8]}")
    for key, part in held.items():
        values = extend.to_host(renamed.tensors[key]())
        _check_shape(key, values.shape, part)
        if part.block:
            mine = Assembly(key, part.block)
            mine.add(Block((0,) * values.ndim, values.shape), values)
            if (found := mine.result()) is not None:
                arrays[key] = found
    return held, arrays


def _stored_key(key: str, index: Index, old_masters: bool) -> str | None:
    if key in index.entries or not old_masters or "master_weights." not in key:
        return key if key in index.entries else None
    name = key.rpartition("master_weights.")[2]
    return next((k for k in index.entries if k != name == _OLD_MASTER.sub("", k)), None)


def _put(held: Held, values: HostArray | None) -> None:
    x, layout = held.tensor, layout_of(held.tensor)
    if values is not None:
        piece = yuloh.to_tensor(values, x.dtype, x.place)
    elif held.block is not None:
        piece = yuloh.zeros(held.block.stored_shape, x.dtype, device=x.place)
    else:
        piece = absent(x)
    if layout is None and not x._is_initialized():
        x.data = piece
    else:
        extend.write(x, piece if layout is None else joined(piece, held.shape, layout.boxed()))


def load_into(
    state: State,
    folder: Path,
    group: Group | None = None,
    coordinator: int = 0,
    version: int | None = None,
    *,
    strict: bool = True,
    old_masters: bool = False,
    renaming: Config | None = None,
) -> None:
    """Fill `state`. Unless `strict`, entries that the checkpoint lacks stay as they are."""
    group = group_or_default(group)
    if not group.is_member():
        return
    clear_async_save_task_queue()
    if version is None:
        version = broadcasted(max(versions(folder), default=None), group, coordinator)

    def read() -> tuple[Index, dict[str, Held], Mapping[str, HostArray]]:
        with _reading(folder):
            index, held, lacking = read_index(folder, version), {}, []
            if renaming is not None:
                return index, *_read_renamed(state, folder, index, renaming)
            for key, leaf in leaves(state).items():
                if leaf.is_tensor and (stored := _stored_key(key, index, old_masters)):
                    held[stored] = Held.of(leaf.value)
                elif leaf.is_tensor or key not in index.plain:
                    lacking.append(key)
            if lacking and strict:
                raise KeyError(f"{str(folder)!r} has nothing for {lacking[:8]}")
            for key, part in held.items():
                _check_shape(key, index.entries[key].shape, part)
            blocks = {key: part.block for key, part in held.items() if part.block}
            return index, held, read_blocks(folder, index, blocks)

    index, held, arrays = together(read, group)
    with yuloh.no_grad():
        for key, part in held.items():
            _put(part, arrays.get(key))
    for key, leaf in leaves(state).items():
        if not leaf.is_tensor and key in index.plain:
            leaf.holder[leaf.path[-1]] = index.plain[key]


@public
def load_state_dict(
    state_dict: State,
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    offload: bool = False,  # noqa: ARG001
    mw_name_compatibility: bool = True,
    aoa_config: Config | None = None,
    safetensors: bool = False,  # noqa: ARG001
    worker_groups: None = None,
    comm_method: str = "broadcast",
) -> None:
    """Fill `state_dict` in place from the version `unique_id` of a checkpoint, or else the newest.

    The mesh and the number of ranks may differ from those that saved it. If anything is missing or
    damaged, every rank raises and nothing is changed. No code from the files runs.

    Each rank reads its own blocks into main memory, and a file's contents tell its format. So
    `offload`, `safetensors` and `comm_method` make no difference. A folder of `.safetensors`
    files with whole tensors is a checkpoint too.

    `aoa_config` is `{"aoa_statements": ["a.weight^T -> b.weight", ...]}`, which say how the saved
    tensors become those of `state_dict`. With it, each rank reads all of them.
    """
    if worker_groups is not None or comm_method not in _METHODS:
        raise ValueError(f"there are no worker_groups, and comm_method is one of {_METHODS}")
    how = process_group, coordinator_rank, unique_id
    load_into(state_dict, Path(path), *how, old_masters=mw_name_compatibility, renaming=aoa_config)


@public
def load_merged_state_dict(
    path: str | os.PathLike[str],
    prefix: str | None = None,
    unique_id: int | None = None,
    offload: bool = False,
    aoa_config: Config | None = None,
    safetensors: bool = False,  # noqa: ARG001  # a file's contents tell its format
) -> dict[str, Any]:  # tensors and plain values
    """Return a checkpoint's whole tensors by their dotted keys; any one process can do this.

    With a `prefix`, return only what is under that key. `offload` keeps them in main memory.
    """
    start, place = f"{prefix}." if prefix else "", "cpu" if offload else None
    with _reading(folder := Path(path)):
        index = read_index(folder, unique_id)
        if aoa_config is None:
            blocks = {key: b for key, b in whole_blocks(index).items() if key.startswith(start)}
            arrays = read_blocks(folder, index, blocks)
        else:
            made = _renamed(folder, index, aoa_config, is_cut=False).results
            arrays = {k: extend.to_host(get()) for k, get in made.items() if k.startswith(start)}
    state = {key: yuloh.to_tensor(arrays.pop(key), place=place) for key in [*arrays]} | index.plain
    return {key.removeprefix(start): x for key, x in state.items() if key.startswith(start)}
