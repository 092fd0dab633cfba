"""Protocol buffers' text format, as far as a strategy needs it: nested fields, numbers and text."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping
from typing import Final

_TOKEN: Final = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|[^\s:,;]""")


def lines_of(settings: Mapping[str, object], usual: Mapping[str, object]) -> Iterator[str]:
    """Yield the fields that differ from the `usual` ones."""
    for name, value in settings.items():
        if value == (default := usual[name]):
            continue
        if isinstance(value, Mapping) and isinstance(default, Mapping):
            yield from (f"{name} {{", *(f"  {line}" for line in lines_of(value, default)), "}")
        else:
            items = value if isinstance(value, list | tuple) else [value]
            yield from (f"{name}: {json.dumps(item, ensure_ascii=False)}" for item in items)


def _value(name: str, token: str) -> object:
    try:
        return ast.literal_eval(token.title() if token in ("true", "false") else token)
    except (SyntaxError, ValueError):
        raise ValueError(f"{name} has {token!r} where its value should be") from None


def _fields(tokens: Iterator[str], usual: Mapping[str, object], end: str) -> dict[str, object]:
    found: dict[str, object] = {}
    repeated: dict[str, list[object]] = {}
    while (name := next(tokens, "")) != end:
        if name not in usual:
            raise ValueError(f"there is no setting {name!r}" if name else "a } is missing")
        token, default = next(tokens, ""), usual[name]
        if isinstance(default, Mapping) and token == "{":
            found[name] = _fields(tokens, default, "}")
        elif isinstance(default, list):
            repeated.setdefault(name, []).append(_value(name, token))
        else:
            found[name] = _value(name, token)
    return found | repeated


def parsed(data: bytes, usual: Mapping[str, object]) -> dict[str, object]:
    """Return the fields in a file, which must be among the `usual` ones."""
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    tokens = _TOKEN.findall(text.replace("\r", "\n"))
    return _fields((token for token in tokens if token[0] != "#"), usual, "")
