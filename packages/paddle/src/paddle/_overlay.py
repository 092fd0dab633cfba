"""Lay the table in `_paths` over yuloh's modules, and make the modules that only Paddle has."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Final

from paddle._paths import MIRRORS, NAMES, PACKAGES
from paddle._refused import REFUSED

_SOURCES: Final = {path: source for source, paths in MIRRORS.items() for path in paths.split()}
# Every path in the table, and every package on the way to one.
PATHS: Final = frozenset(
    path.rsplit(".", cut)[0]
    for path in (*_SOURCES, *NAMES, *REFUSED)
    for cut in range(path.count(".") + 1)
)
_HOSTS: Final = frozenset(
    {*NAMES, *PACKAGES, *REFUSED, *(path.rpartition(".")[0] for path in PATHS)}
)


def path_of(name: str) -> str:
    """Return a module's name without `paddle` or `yuloh`."""
    return name.partition(".")[2]


def _module(path: str) -> ModuleType:
    whole = path.partition(".")[0] == "paddle"
    return importlib.import_module(path if whole else f"yuloh.{path}".rstrip("."))


def _extend(module: ModuleType, path: str) -> None:
    own: Callable[[str], object] | None = vars(module).get("__getattr__")

    def get(name: str) -> object:
        child = f"{path}.{name}".lstrip(".")
        target = NAMES.get(path, {}).get(name)
        refused = REFUSED.get(path, {}).get(name)
        if own is not None:
            try:
                return own(name)
            except AttributeError:
                if not (target or refused or child in PATHS or path in PACKAGES):
                    raise
        if refused is not None:
            return refused
        if target is not None:
            home, _, original = target.partition(":")
            return getattr(_module(home), original) if original else _module(home)
        if path in PACKAGES and name[0].isupper():
            return getattr(_module(PACKAGES[path]), name)
        if child in PATHS:
            try:
                return importlib.import_module(f"paddle.{child}")
            except ModuleNotFoundError as error:
                raise AttributeError(f"paddle.{child} is not installed") from error
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = get


def extend(module: ModuleType) -> None:
    """Give one of yuloh's modules the names that the table has for it."""
    if (path := path_of(module.__name__)) in _HOSTS:
        _extend(module, path)


def is_host(name: str) -> bool:
    """Return whether the table adds to the module of yuloh that has this name."""
    return name.startswith("yuloh.") and path_of(name) in _HOSTS


def is_made(name: str) -> bool:
    """Return whether the table has a module of this name, for want of one in yuloh."""
    path = path_of(name)
    return path in PATHS and path not in ("distributed", "incubate")  # installed on their own


@functools.cache
def made(path: str) -> ModuleType:
    """Return the module at a path that yuloh does not have."""
    module = ModuleType(f"paddle.{path}")
    module.__path__ = []
    module.__spec__ = spec_for(module.__name__)
    if path in _SOURCES:
        source = _module(_SOURCES[path])
        # Copied as well as forwarded, since libraries list the names in a module's `__dict__`.
        vars(module).update(
            (name, value)
            for name, value in vars(source).items()
            if name[0] != "_" and not isinstance(value, ModuleType)
        )

        def forward(name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return getattr(source, name)

        vars(module)["__getattr__"] = forward
    _extend(module, path)
    return module


def register_hidden_children(module: ModuleType) -> None:
    """Enter now the made modules that an import cannot reach, or that would replace a function."""
    parent = path_of(module.__name__)
    for path in PATHS:
        above, _, child = path.rpartition(".")
        if path and above == parent:
            taken = not isinstance(vars(module).get(child, module), ModuleType)
            if taken or "__path__" not in vars(module):
                sys.modules.setdefault(f"paddle.{path}", made(path))


class _Maker(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = made(path_of(module.__name__))


def spec_for(name: str) -> ModuleSpec:
    """Return how to import a made module."""
    return ModuleSpec(name, _Maker(), is_package=True)


class Extender(Loader):
    """Loads a module of yuloh as `inner` does, and then extends it."""

    def __init__(self, inner: Loader) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> object:
        return getattr(self._inner, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._inner
        if module.__spec__ is not None:
            module.__spec__.loader = self._inner
        self._inner.exec_module(module)
        extend(module)
