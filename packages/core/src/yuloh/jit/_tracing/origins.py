"""Whose code a function is, and what its bytecode says that it may read."""

from __future__ import annotations

import dis
import enum
import functools
import os
import re
import sys
from types import CodeType
from typing import Final, NamedTuple

_YULOH: Final = os.sep + "yuloh" + os.sep
_PRIVATE: Final = ("_", *(os.path.join("jit", n) for n in ("_tracing", "_control", "_function")))
_STANDARD: Final = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
# An object, a constant, perhaps a simple default, and the call.
_LITERAL_NAME: Final = re.compile(
    r"LOAD_\w+ (LOAD_ATTR )*LOAD_CONST ((LOAD|BUILD)_(CONST|FAST|LIST|MAP) )?(PRE)?CALL"
)
_NUMERIC: Final = (
    "numpy", "scipy", "ml_dtypes", "llvmlite", "cupy", "cuda", "cudnn", "typing_extensions",
)  # fmt: skip


class Origin(enum.Enum):
    """The kinds of code, which a trace trusts to different degrees."""

    ENGINE = enum.auto()  # yuloh's private layers, which keep all their state in tensors
    LIBRARY = enum.auto()  # yuloh's layers, optimizers and so on
    STANDARD = enum.auto()  # Python's own library, NumPy and their like
    USER = enum.auto()


def _roots() -> list[str]:
    return [os.path.join(path, "") for path in sys.modules["yuloh"].__path__]


@functools.lru_cache(4096)
def origin_of_file(path: str) -> Origin:
    """Return whose code the file at `path` holds."""
    for root in _roots() if _YULOH in path else ():
        if path.startswith(root):
            return Origin.ENGINE if path.startswith(_PRIVATE, len(root)) else Origin.LIBRARY
    _, found, package = path.rpartition("-packages" + os.sep)
    if found:
        return Origin.STANDARD if package.startswith(_NUMERIC) else Origin.USER
    return Origin.STANDARD if path.startswith(_STANDARD) else Origin.USER


def origin_of_module(name: object) -> Origin:
    """Return whose code the module `name` is."""
    path = getattr(sys.modules.get(str(name)), "__file__", None)
    if isinstance(path, str):
        return origin_of_file(path)
    return Origin.STANDARD if name in sys.stdlib_module_names else Origin.USER


class Mentions(NamedTuple):
    """The names in one function."""

    names: frozenset[str]  # of attributes and globals, and strings that could be such names
    globals: frozenset[str]
    loaded: frozenset[str]  # those that it reads, and does not merely set
    imports: frozenset[str]
    lines: dict[str, int]  # where each is set, or else first read
    computes_names: bool  # whether it looks attributes up by names that are not in its text


def _has_constant_name(following: list[dis.Instruction]) -> bool:
    """Return whether a call of `getattr` that goes on like this has a literal name."""
    return _LITERAL_NAME.match(" ".join(i.opname for i in following)) is not None


@functools.lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    """Return the names in `code`."""
    instructions = list(dis.get_instructions(code))
    strings = {c for c in code.co_consts if isinstance(c, str) and c.isidentifier()}
    global_names, loaded, lines = set(), set(strings), dict[str, int]()
    computes = not {"__dict__", "vars", "attrgetter", "__getattribute__"}.isdisjoint(code.co_names)
    for index, instruction in enumerate(instructions):
        kind, name = instruction.opname, instruction.argval
        if not isinstance(name, str):
            continue
        line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        if kind.startswith(("STORE", "DELETE")):
            lines[name] = line
        else:
            lines.setdefault(name, line)
        if kind.startswith("LOAD"):
            loaded.add(name)
        if kind.endswith(("_GLOBAL", "_NAME")):
            global_names.add(name)
            if name in ("getattr", "hasattr"):
                computes |= not _has_constant_name(instructions[index + 1 : index + 10])
    imports = frozenset(i.argval for i in instructions if i.opname == "IMPORT_NAME")
    names = frozenset({*code.co_names, *strings, code.co_name})
    return Mentions(names, frozenset(global_names), frozenset(loaded), imports, lines, computes)
