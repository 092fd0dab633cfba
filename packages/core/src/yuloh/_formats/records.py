"""Paddle's binary tensor records, alone or back to back in a `.pdiparams` file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO, Final

from yuloh._array import dtypes
from yuloh._array.protocol import HostArray
from yuloh._formats.files import Source, checked_shape, damaged, raw_bytes

DTYPES: Final = {
    0: dtypes.bool, 1: dtypes.int16, 2: dtypes.int32, 3: dtypes.int64, 4: dtypes.float16,
    5: dtypes.float32, 6: dtypes.float64, 20: dtypes.uint8, 21: dtypes.int8, 22: dtypes.bfloat16,
    23: dtypes.complex64, 24: dtypes.complex128, 32: dtypes.float8_e4m3fn, 33: dtypes.float8_e5m2,
    36: dtypes.uint16, 37: dtypes.uint32, 38: dtypes.uint64,
}  # fmt: skip
_CODES: Final = {dtype: code for code, dtype in DTYPES.items()}
# The description is a protobuf message of varints, each after the tag of its field.
_DTYPE_TAG, _LENGTH_TAG = 0x08, 0x10
_LONGEST_DESCRIPTION: Final = 1024


def _varints(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0
    if shift:
        raise damaged("the description of a tensor ends inside a number")


def varint(value: int) -> bytes:
    """Return a number as protocol buffers write it."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def read_record(source: Source) -> HostArray:
    """Return the next tensor's values."""
    outer_version = source.integer(4)
    for _ in range(source.integer(8)):  # offsets of sequences, which tensors no longer carry
        source.read(source.integer(8))
    if outer_version or source.integer(4):
        raise damaged("a tensor record has a version other than 0")
    size = source.integer(4)
    fields = list(_varints(source.read(size))) if size <= _LONGEST_DESCRIPTION else []
    tags, values = fields[::2], fields[1::2]
    if tags != [_DTYPE_TAG] + [_LENGTH_TAG] * (len(values) - 1) or not values:
        raise damaged("a tensor record has no description")
    if values[0] not in DTYPES:
        raise damaged(f"a tensor record has the unknown dtype code {values[0]}")
    return source.array(checked_shape(values[1:]), DTYPES[values[0]])


def write_record(array: HostArray, file: IO[bytes]) -> None:
    """Write one tensor's values."""
    fields = [
        (_DTYPE_TAG, _CODES[dtypes.FROM_NUMPY[array.dtype]]),
        *((_LENGTH_TAG, n) for n in array.shape),
    ]
    description = b"".join(bytes([tag]) + varint(value) for tag, value in fields)
    file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
    file.write(raw_bytes(array).data)
