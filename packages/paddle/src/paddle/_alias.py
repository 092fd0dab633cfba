"""Make the import system, and the module `paddle` itself, answer with yuloh's objects."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.abc import InspectLoader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, cast

import yuloh
from _yuloh_paddle_guard import fault
from paddle import _overlay
from paddle.version import full_version

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.metadata import Distribution, DistributionFinder

_SITE = Path(__file__).parents[1]
_LAZY = ("_internals", "_legacy_C_ops", "_training")  # loaded from this folder on first use
# What `paddle` keeps for itself. Every other attribute is read from and written to `yuloh`.
_OWN = frozenset(
    {"__cached__", "__file__", "__loader__", "__package__", "__path__", "__spec__"}
    | {"__name__", "__version__", "_alias", "_internals", "_overlay", "_paths", "_refused"}
    | {"_training", "version"}
    | set(dir(ModuleType)) - {"__dict__"}
)


def install() -> None:
    """Turn the module `paddle`, which is being imported, into the alias."""
    if message := fault(str(_SITE)):  # in case Python has read no `.pth` file there
        raise ImportError(message)
    paddle = sys.modules["paddle"]
    # The folder of `paddle` holds empty modules for type checkers, which must never be imported.
    paddle.__path__ = yuloh.__path__
    paddle.__class__ = _ForwardingModule
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        for name, module in list(sys.modules.items()):
            if name == "yuloh" or _overlay.is_host(name):
                _overlay.extend(module)
    _alias_shadowed_children(yuloh)


def _real_name(name: str) -> str:
    return "yuloh" + name.removeprefix("paddle")


def _alias_shadowed_children(package: ModuleType) -> None:
    """Alias now each submodule whose name the package has rebound, say to a function from it.

    A first import under the alias would bind that name to the submodule again.
    """
    for child, value in list(vars(package).items()):
        name = f"{package.__name__}.{child}"
        module = sys.modules.get(name)
        if module is not None and module is not value:
            sys.modules.setdefault("paddle" + name.removeprefix("yuloh"), module)


class _ForwardingModule(ModuleType):
    # Not __getattr__, which would build an AttributeError before every `paddle.X`.
    def __getattribute__(self, name: str) -> object:
        if name in _OWN:
            return super().__getattribute__(name)
        if name == "__dict__":
            namespace: dict[str, object] = super().__getattribute__(name)
            namespace.update({key: value for key, value in vars(yuloh).items() if key not in _OWN})
            namespace.pop("__getattr__", None)
            return namespace
        return getattr(yuloh, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN:
            super().__setattr__(name, value)
        else:
            setattr(yuloh, name, value)

    def __delattr__(self, name: str) -> None:
        if name in _OWN:
            super().__delattr__(name)
        else:
            delattr(yuloh, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(yuloh), "__version__", "version"})


class _Loader(InspectLoader):
    def __init__(self, real: ModuleSpec) -> None:
        self._real = real

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever stands in sys.modules once this is done.
        real = sys.modules[module.__name__] = importlib.import_module(self._real.name)
        _alias_shadowed_children(real)
        _overlay.register_hidden_children(real)

    def get_code(self, fullname: str) -> CodeType | None:
        """Give `python -m` the code to run."""
        return cast(InspectLoader, self._real.loader).get_code(_real_name(fullname))

    def get_source(self, fullname: str) -> str | None:
        return cast(InspectLoader, self._real.loader).get_source(_real_name(fullname))


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: object = None, /
    ) -> ModuleSpec | None:
        if _overlay.is_host(name):
            spec = PathFinder.find_spec(name, path)
            if spec is not None and spec.loader is not None:
                spec.loader = _overlay.Extender(spec.loader)
            return spec
        if not name.startswith("paddle."):
            return None
        if name.removeprefix("paddle.") in _LAZY:  # the path of `paddle` is yuloh's
            return PathFinder.find_spec(name, [str(Path(__file__).parent)])
        parent = sys.modules.get(name.rpartition(".")[0])
        is_made = parent is not None and parent.__name__.startswith("paddle.")
        real = None if is_made else importlib.util.find_spec(_real_name(name))
        if real is None:
            return _overlay.spec_for(name) if _overlay.is_made(name) else None
        spec = ModuleSpec(name, _Loader(real), origin=real.origin)
        spec.submodule_search_locations = real.submodule_search_locations
        spec.has_location = real.has_location
        return spec

    def find_distributions(
        self, context: DistributionFinder.Context | None = None
    ) -> Iterator[Distribution]:
        """Answer a search for `paddlepaddle` by name. Lists of what is installed stay true."""
        if context is None or (context.name or "").lower() != "paddlepaddle":
            return
        from importlib.metadata import Distribution  # slow to import, and rarely needed

        class Alias(Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: paddlepaddle\nVersion: {full_version}\n"
                return text if filename == "METADATA" else None

            def locate_file(self, path: str | os.PathLike[str]) -> Path:
                return _SITE / path

        yield Alias()
