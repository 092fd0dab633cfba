"""Saving and loading checkpoints."""

from __future__ import annotations

import atexit
import contextlib
import functools
import io
import os
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, Final, TypeAlias

import numpy as np

from yuloh._array.places import as_place
from yuloh._array.protocol import HostArray
from yuloh._engine.public import public
from yuloh._engine.tensor import from_host, is_tensor, to_host
from yuloh._formats.checkpoints import read_checkpoint
from yuloh._formats.files import FormatError, replacing
from yuloh._formats.pickles import true_values, write_pickle
from yuloh._formats.records import write_record
from yuloh._formats.safetensors import write_safetensors
from yuloh._tensor import Tensor
from yuloh.nn import Layer
from yuloh.static import Program, deserialize_program
from yuloh.static._serialized import program_bytes

__all__ = ["async_save", "clear_async_save_task_queue", "load", "save"]

FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes] | io.BufferedIOBase

_NOT_SAVED: Final[Mapping[type, str]] = {
    Layer: "Save its state_dict()",
    Program: "Save it in a file of its own, or its state_dict()",
}


def _file(path: FileLike, method: str) -> Path | IO[bytes]:
    if isinstance(path, str | os.PathLike):
        if not os.fspath(path):
            raise ValueError("the path is empty")
        return Path(path)
    if isinstance(path, io.TextIOBase) or not hasattr(path, method):
        raise ValueError(f"path must be a path or a binary file, not {type(path).__name__}")
    return path  # type: ignore[return-value]  # the io classes are not declared as IO[bytes]


def _named_arrays(obj: object) -> dict[str, HostArray]:
    if not isinstance(obj, Mapping):
        raise ValueError(f"safetensors holds a dict of tensors, not a {type(obj).__name__}")
    for key, value in obj.items():
        if not (isinstance(key, str) and isinstance(value, Tensor | np.ndarray)):
            raise ValueError(
                f"safetensors holds only tensors under string keys, but {key!r} is a "
                f"{type(value).__name__}"
            )
        if is_tensor(value) and value.is_sparse():
            raise ValueError(f"safetensors holds only dense tensors, but {key!r} is sparse")
    return {k: to_host(v) if is_tensor(v) else true_values(v) for k, v in obj.items()}


def _writer(
    obj: object, path: FileLike, protocol: int, as_record: bool, as_safetensors: bool | None
) -> Callable[[Path | IO[bytes]], None]:
    """Check the arguments of `save`, and return the function that writes `obj`."""
    if protocol not in (2, 3, 4):
        raise ValueError(f"protocol must be 2, 3 or 4, not {protocol!r}")
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if name.endswith(("/", os.sep)):
        raise ValueError(f"{name!r} is a folder; name a file in it")
    if name.lower().endswith(".safetensors") if as_safetensors is None else as_safetensors:
        if as_record:
            raise ValueError("a file is either in the binary format or safetensors, not both")
        return functools.partial(write_safetensors, _named_arrays(obj))
    if as_record and not is_tensor(obj):
        raise ValueError(f"the binary format holds one Tensor, not a {type(obj).__name__}")
    if as_record and is_tensor(obj) and obj.is_sparse():
        raise ValueError("the binary format holds a dense tensor, not a sparse one")

    program = program_bytes(obj) if isinstance(obj, Program) else None

    def write(target: Path | IO[bytes]) -> None:
        opened = target.open("wb") if isinstance(target, Path) else contextlib.nullcontext(target)
        with opened as file:
            if program is not None:
                file.write(program)
            elif as_record and is_tensor(obj):
                write_record(to_host(obj), file)
            else:
                write_pickle(obj, file, protocol, _NOT_SAVED)

    return write


def _store(write: Callable[[Path | IO[bytes]], None], target: Path | IO[bytes]) -> None:
    with replacing(target) if isinstance(target, Path) else contextlib.nullcontext(target) as draft:
        write(draft)


@public
def save(
    obj: object,
    path: FileLike,
    protocol: int = 4,
    *,
    use_binary_format: bool = False,
    safetensors: bool | None = None,
) -> None:
    """Write a state dict, a tensor, or containers of those and plain data, as Paddle reads them.

    An old file stays whole until the new one is. Missing folders are made. A name that ends in
    `.safetensors` picks that format, and `use_binary_format` Paddle's record of one tensor. A
    `static.Program` is written as it is for inference, without its parameters.

    Examples:
        >>> yuloh.save({"model": nn.Linear(2, 3).state_dict(), "epoch": 7}, "run/last.pdparams")
        >>> yuloh.load("run/last.pdparams")["epoch"]
        7
    """
    target = _file(path, "write")
    write = _writer(obj, path, protocol, use_binary_format, safetensors)
    _wait_for(target)
    _store(write, target)


def _tensor(array: HostArray, name: str | None) -> Tensor:
    tensor = from_host(array, as_place(None))
    if name is not None:
        tensor.name = name
    return tensor


def _program_in(origin: Path | IO[bytes]) -> bytes | None:
    """Return the contents of `origin` if it holds a program in PIR."""
    if not (origin.is_file() if isinstance(origin, Path) else _can_seek(origin)):
        return None
    with origin.open("rb") if isinstance(origin, Path) else contextlib.nullcontext(origin) as file:
        start, head = file.tell(), file.read(32)
        file.seek(start)
        return file.read() if b"".join(head.split()).startswith(b'{"base_code"') else None


def _can_seek(file: IO[bytes]) -> bool:
    return hasattr(file, "seekable") and file.seekable()


def _array(array: HostArray, _: str | None) -> HostArray:
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


@public
def load(
    path: FileLike,
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    safetensors: bool = False,
    trusted: bool = False,
) -> Any:  # whatever was saved
    """Return what `save`, here or in Paddle, wrote. The contents tell the format, not the name.

    No code from the file runs: anything but tensors, arrays and plain data is refused by name.
    `trusted=True` lifts that, and is as dangerous as running the file. `safetensors=True` refuses
    a path that has another format. `return_numpy` gives arrays in place of tensors.

    Examples:
        >>> yuloh.save({"w": yuloh.ones([2])}, "w.safetensors")
        >>> yuloh.load("w.safetensors")["w"].tolist()
        [1.0, 1.0]
    """
    origin = _file(path, "read")
    _wait_for(origin)
    if not safetensors and (program := _program_in(origin)) is not None:
        return deserialize_program(program)
    try:
        return read_checkpoint(
            origin,
            _array if return_numpy else _tensor,
            trusted=trusted,
            keep_name_table=keep_name_table,
            only_safetensors=safetensors,
        )
    except FormatError as error:
        what = repr(str(origin)) if isinstance(origin, Path) else "the stream"
        raise ValueError(f"{what} {error}") from error.__cause__


_pending: Final[deque[tuple[Path | IO[bytes], Future[None]]]] = deque()


@functools.cache
def _background() -> ThreadPoolExecutor:
    atexit.register(clear_async_save_task_queue)  # so that a failure is at least printed
    if hasattr(os, "register_at_fork"):  # a child has neither the thread nor the duty
        os.register_at_fork(after_in_child=_pending.clear)
        os.register_at_fork(after_in_child=_background.cache_clear)
    return ThreadPoolExecutor(1, "yuloh-save")  # one thread keeps the saves in order


def _wait_for(file: Path | IO[bytes]) -> None:
    if any(
        target == (file.resolve() if isinstance(file, Path) else file) for target, _ in _pending
    ):
        clear_async_save_task_queue()


@public
def async_save(
    obj: object,
    path: FileLike,
    protocol: int = 4,
    sync_other_task: bool = False,
    *,
    use_binary_format: bool = False,
    safetensors: bool | None = None,
) -> None:
    """Copy `obj` now and `save` it in the background; with `sync_other_task`, after earlier saves.

    A failure is raised by the next `async_save` or by `clear_async_save_task_queue`.

    Examples:
        >>> weight = yuloh.ones([2])
        >>> yuloh.async_save(weight, "weight.pdtensor")
        >>> _ = weight.zero_()
        >>> yuloh.load("weight.pdtensor").tolist()
        [1.0, 1.0]
    """
    target, snapshot = _file(path, "write"), io.BytesIO()
    while _pending and (sync_other_task or _pending[0][1].done()):
        _pending.popleft()[1].result()
    _writer(obj, path, protocol, use_binary_format, safetensors)(snapshot)

    def write(draft: Path | IO[bytes]) -> None:
        (draft.write_bytes if isinstance(draft, Path) else draft.write)(snapshot.getbuffer())

    target = target.resolve() if isinstance(target, Path) else target  # the folder may change
    _pending.append((target, _background().submit(_store, write, target)))


def clear_async_save_task_queue() -> None:
    """Wait until every `async_save` is on the disk, and raise the first one's failure."""
    futures = [future for _, future in _pending]
    failures = [error for future in futures if (error := future.exception())]
    for _ in futures:
        _pending.popleft()
    if failures:
        raise failures[0]
