"""`.safetensors` files: a table of named arrays."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Final

import numpy as np
from safetensors import (
    SafetensorError,
    TensorSpec,
    deserialize,
    safe_open,
    serialize,
    serialize_file,
)

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.protocol import HostArray
from yuloh._formats.files import FormatError, Source, raw_bytes

_DTYPES: Final = {
    "BOOL": dtypes.bool, "U8": dtypes.uint8, "U16": dtypes.uint16, "U32": dtypes.uint32,
    "U64": dtypes.uint64, "I8": dtypes.int8, "I16": dtypes.int16, "I32": dtypes.int32,
    "I64": dtypes.int64, "F8_E4M3": dtypes.float8_e4m3fn, "F8_E5M2": dtypes.float8_e5m2,
    "F16": dtypes.float16, "BF16": dtypes.bfloat16, "F32": dtypes.float32, "F64": dtypes.float64,
    "C64": dtypes.complex64,
}  # fmt: skip


def _dtype(key: str, code: str) -> DType:
    if code not in _DTYPES:
        raise FormatError(f"holds {key!r} as {code}, a dtype that yuloh does not have")
    return _DTYPES[code]


def is_safetensors(head: bytes) -> bool:
    """Return whether a file that begins with `head` has this format."""
    return head[4:9] == b"\0\0\0\0{" and any(head[:4])


def _truncated(error: SafetensorError) -> FormatError:
    return FormatError(f"is a truncated or damaged safetensors file: {error}")


def contents(path: Path) -> dict[str, tuple[tuple[int, ...], DType]]:
    """Return the shape and dtype of each array of a file, in the order of their bytes."""
    try:
        with safe_open(path, "numpy", backend="pread") as file:
            rows = {key: file.get_slice(key) for key in file.offset_keys()}
            return {k: (tuple(r.get_shape()), _dtype(k, r.get_dtype())) for k, r in rows.items()}
    except SafetensorError as error:
        raise _truncated(error) from None


def read_safetensors(source: Source, path: Path | None) -> dict[str, HostArray]:
    """Return the arrays in `source`, which is the file at `path` if it has one."""
    if path is not None and path.is_file():
        # The library checks that the arrays fill the file without gaps. Reading them here gives
        # every dtype, and no second copy.
        layout = contents(path)
        source.read(source.integer(8))
        return {key: source.array(shape, dtype) for key, (shape, dtype) in layout.items()}
    try:
        parsed = deserialize(source.read(source.left))  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise _truncated(error) from None
    return {
        key: np.frombuffer(row["data"], _dtype(key, row["dtype"]).numpy).reshape(row["shape"])
        for key, row in sorted(parsed)
    }


def write_safetensors(arrays: Mapping[str, HostArray], target: Path | IO[bytes]) -> None:
    """Write `arrays` to a file."""
    data, specs = {}, {}
    for key, array in arrays.items():
        dtype = dtypes.FROM_NUMPY.get(array.dtype)
        if dtype is None or dtype not in _DTYPES.values():
            raise ValueError(f"{key!r} is {array.dtype}, which safetensors cannot hold")
        if key == "__metadata__":
            raise ValueError(f"safetensors keeps the key {key!r} for itself")
        data[key] = raw = raw_bytes(array)  # a spec does not keep its memory alive
        specs[key] = TensorSpec(
            dtype=dtype.label, shape=array.shape, data_ptr=raw.ctypes.data, data_len=raw.size
        )
    if not isinstance(target, Path):
        target.write(serialize(specs))
    elif not target.is_file():  # the library would put a file in the place of a device
        target.write_bytes(serialize(specs))
    else:
        try:
            serialize_file(specs, target)
        except SafetensorError as error:
            raise OSError(str(error)) from None
