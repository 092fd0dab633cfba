"""Generate the stubs that show type checkers each public module of yuloh under `paddle`."""

import ast
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StubHook(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source archive has its stubs already. In an editable install they would form a second
        # folder named `paddle`.
        if version == "editable":  # the `.pth` file may be read before the source is on the path
            guard = "_yuloh_paddle_guard.py"
            build_data["force_include"][str(root / "src" / guard)] = guard
        if version == "editable" or (root / "PKG-INFO").exists():
            return
        self._folder = tempfile.TemporaryDirectory()
        destination = "paddle" if self.target_name == "wheel" else "src/paddle"
        for name, text in stubs(root.parent).items():
            file = Path(self._folder.name, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        build_data["force_include"][self._folder.name] = destination


def stubs(packages: Path) -> dict[Path, str]:
    """Return the text of each generated file, by its path under `paddle`."""
    sources = {
        file.relative_to(folder): file
        for folder in sorted(packages.glob("*/src/yuloh"))
        for file in sorted(folder.rglob("*.py"))
    }
    if not sources:
        raise FileNotFoundError(f"the stubs are made from yuloh's source, but {packages} has none")
    modules = {
        parts: path
        for path in sources
        for parts in [(path.parent if path.stem == "__init__" else path.with_suffix("")).parts]
        if not any(part.startswith("_") for part in parts) and parts[:1] != ("version",)
    }
    files: dict[Path, str] = {}
    for parts, path in modules.items():
        real = ".".join(["yuloh", *parts])
        names = {child[-1] for child in modules if child and child[:-1] == parts}
        names.update(_bound_names(ast.parse(sources[path].read_bytes()).body))
        lines = [f"from {real} import *"]
        if parts:
            files[path] = ""  # pyright warns of a stub with no source
        else:
            names.discard("version")
            lines += ["from . import version as version", "__version__: str"]
        # A star alone would miss submodules and whatever `__all__` leaves out.
        lines += [f"from {real} import {n} as {n}" for n in sorted(names) if not n.startswith("_")]
        files[path.with_suffix(".pyi")] = "\n".join(lines) + "\n"
    return files


def _bound_names(body: list[ast.stmt]) -> Iterator[str]:
    """Yield the names that a module defines or re-exports with `X as X`."""
    for node in body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name
            case ast.ImportFrom(names=aliases):
                yield from (alias.name for alias in aliases if alias.asname == alias.name)
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                yield from _bound_names(node.body)
