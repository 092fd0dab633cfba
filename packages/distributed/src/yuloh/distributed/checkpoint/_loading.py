"""Reading each rank's blocks from a checkpoint, however that was cut."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final

import yuloh
from yuloh import extend
from yuloh.distributed._group import Group, group_or_default
from yuloh.distributed._objects import broadcasted
from yuloh.distributed.auto_parallel._array import joined, layout_of
from yuloh.distributed.auto_parallel._moves import absent
from yuloh.distributed.checkpoint._saving import clear_async_save_task_queue, together
from yuloh.distributed.checkpoint._weights import Held, State, leaves
from yuloh.extend import HostArray, public
from yuloh.extend.sharded import (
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


def _refuse_renaming(aoa_config: object) -> None:
    if aoa_config is not None:
        raise NotImplementedError(
            "there is no aoa_config; rename what load_merged_state_dict gives"
        )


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
            for key, leaf in leaves(state).items():
                if leaf.is_tensor and (stored := _stored_key(key, index, old_masters)):
                    held[stored] = Held.of(leaf.value)
                elif leaf.is_tensor or key not in index.plain:
                    lacking.append(key)
            if lacking and strict:
                raise KeyError(f"{str(folder)!r} has nothing for {lacking[:8]}")
            for key, part in held.items():
                if part.shape != (saved := index.entries[key].shape):
                    raise ValueError(f"{key!r} was saved as {list(saved)}, not {list(part.shape)}")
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
    aoa_config: None = None,
    safetensors: bool = False,  # noqa: ARG001
    worker_groups: None = None,
    comm_method: str = "broadcast",
) -> None:
    """Fill `state_dict` in place from the version `unique_id` of a checkpoint, or else the newest.

    The mesh and the number of ranks may differ from those that saved it. If anything is missing or
    damaged, every rank raises and nothing is changed. No code from the files runs.

    Each rank reads its own blocks into main memory, and a file's contents tell its format. So
    `offload`, `safetensors` and `comm_method` make no difference.
    """
    _refuse_renaming(aoa_config)
    if worker_groups is not None or comm_method not in _METHODS:
        raise ValueError(f"there are no worker_groups, and comm_method is one of {_METHODS}")
    how = process_group, coordinator_rank, unique_id
    load_into(state_dict, Path(path), *how, old_masters=mw_name_compatibility)


@public
def load_merged_state_dict(
    path: str | os.PathLike[str],
    prefix: str | None = None,
    unique_id: int | None = None,
    offload: bool = False,
    aoa_config: None = None,
    safetensors: bool = False,  # noqa: ARG001  # a file's contents tell its format
) -> dict[str, Any]:  # tensors and plain values
    """Return a checkpoint's whole tensors by their dotted keys; any one process can do this.

    With a `prefix`, return only what is under that key. `offload` keeps them in main memory.
    """
    _refuse_renaming(aoa_config)
    start, place = f"{prefix}." if prefix else "", "cpu" if offload else None
    with _reading(folder := Path(path)):
        index = read_index(folder, unique_id)
        blocks = {key: block for key, block in whole_blocks(index).items() if key.startswith(start)}
        arrays = read_blocks(folder, index, blocks)
    state = {key: yuloh.to_tensor(arrays.pop(key), place=place) for key in blocks} | index.plain
    return {key.removeprefix(start): x for key, x in state.items() if key.startswith(start)}
