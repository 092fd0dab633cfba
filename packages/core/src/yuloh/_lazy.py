"""Load a package's submodules, and some names from them, on first use."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Final

_EXTRAS: Final = {"geometric": "sparse"}  # a subpackage that is installed with another


def lazy_attributes(
    package: str, elsewhere: Mapping[str, str], separate: Collection[str] = ()
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return `__getattr__` and `__dir__` for `package`.

    `elsewhere` maps a name to the module that has it, or to "module:its name there". The
    subpackages in `separate` are installed on their own.
    """
    module = sys.modules[package]
    # Separately installed packages add subpackages from their own folders.
    module.__path__ = pkgutil.extend_path(module.__path__, package)

    def get(name: str) -> object:
        if name in elsewhere:
            home, _, original = elsewhere[name].partition(":")
            value: object = getattr(importlib.import_module(home), original or name)
        elif (
            name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"{package}.{name}")
        ):
            value = importlib.import_module(f"{package}.{name}")
        elif name in separate:
            raise AttributeError(
                f"{package}.{name} is not installed. In a checkout of {package}, run: "
                f'pip install ".[{_EXTRAS.get(name, name)}]"'
            )
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(module, name, value)
        return value

    def names() -> list[str]:
        inside = (found.name for found in pkgutil.iter_modules(module.__path__))
        return sorted({*vars(module), *elsewhere, *inside})

    return get, names
