"""Protocol buffers, as far as reading a program needs them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Final

from yuloh._formats.files import FormatError, damaged

_FIXED_WIDTHS: Final = {1: 8, 5: 4}  # by wire type


def _truncated() -> FormatError:
    return FormatError("is truncated or damaged: a field runs past the end of its message")


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """Return the signed number at `start`, and where it ends."""
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return (value + (1 << 63)) % (1 << 64) - (1 << 63), start + index + 1
    raise _truncated()


class Message:
    """The fields of one message, by number. Inner messages are read when they are asked for."""

    def __init__(self, data: memoryview) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        position = 0
        while position < len(data):
            tag, position = _varint(data, position)
            value: int | memoryview
            if tag & 7 == 0:
                value, position = _varint(data, position)
            else:
                if tag & 7 == 2:
                    size, position = _varint(data, position)
                elif (size := _FIXED_WIDTHS.get(tag & 7, 0)) == 0:
                    raise damaged("it is neither JSON nor a protocol buffer")
                if not 0 <= size <= len(data) - position:
                    raise _truncated()
                value, position = data[position : position + size], position + size
            self._fields.setdefault(tag >> 3, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def _chunks(self, number: int) -> Iterator[memoryview]:
        for value in self._fields.get(number, ()):
            if isinstance(value, int):
                raise damaged(f"a field {number} is a number where it must not be")
            yield value

    def messages(self, number: int) -> list[Message]:
        """Return a repeated field of messages."""
        return list(map(Message, self._chunks(number)))

    def message(self, number: int) -> Message:
        """Return an inner message, which is empty if it is absent."""
        return Message([memoryview(b""), *self._chunks(number)][-1])

    def texts(self, number: int) -> list[str]:
        """Return a repeated field of strings."""
        return [str(chunk, "utf-8", "replace") for chunk in self._chunks(number)]

    def text(self, number: int) -> str:
        """Return a string, which is empty if it is absent."""
        return ["", *self.texts(number)][-1]

    def integers(self, number: int) -> list[int]:
        """Return a repeated field of integers, packed or not."""
        found = []
        for value in self._fields.get(number, ()):
            if isinstance(value, int):
                found.append(value)
                continue
            position = 0
            while position < len(value):
                item, position = _varint(value, position)
                found.append(item)
        return found

    def integer(self, number: int) -> int:
        """Return an integer, which is 0 if it is absent."""
        return [0, *self.integers(number)][-1]

    def floats(self, number: int, code: str) -> list[float]:
        """Return a repeated field of floats (`code` is "f") or doubles ("d"), packed or not."""
        data = b"".join(self._chunks(number))
        if len(data) % struct.calcsize(code):
            raise _truncated()
        return [value for (value,) in struct.iter_unpack(f"<{code}", data)]

    def real(self, number: int, code: str) -> float:
        """Return a float or a double, which is 0 if it is absent."""
        return [0.0, *self.floats(number, code)][-1]
