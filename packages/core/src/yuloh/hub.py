"""Models that a repository offers in its `hubconf.py`.

That file is Python code, and is run: use only repositories that you trust.
"""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib.util
import re
import shutil
import sys
import tempfile
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Final, Literal, TypeAlias

from yuloh._array.places import as_place
from yuloh._cache import cache_folder
from yuloh._nests import map_structure
from yuloh._tensor import Tensor
from yuloh.serialization import load as _load_file
from yuloh.utils.download import get_path_from_url, unpacked
from yuloh.utils.download._archives import StrPath

__all__ = ["help", "list", "load", "load_state_dict_from_url"]

Source: TypeAlias = Literal["github", "gitee", "local"]
# For each site, the address of a branch's archive, and the branch that is meant by default.
_SITES: Final = {
    "github": ("https://github.com/{}/archive/{}.zip", "main"),
    "gitee": ("https://gitee.com/{}/repository/archive/{}.zip", "master"),
}
_NAME: Final = r"(?!\.\.?(?:[/:]|$))[\w.-]+"
_imported: Final[dict[str, Path]] = {}  # the repository that each module came from


def _folder(repo_dir: StrPath, source: Source, force_reload: bool) -> Path:
    if source == "local":
        return Path(repo_dir).expanduser()
    if source not in _SITES:
        raise ValueError(f"source must be 'github', 'gitee' or 'local', not {source!r}")
    parts = re.fullmatch(rf"({_NAME}/{_NAME})(?::({_NAME}(?:/{_NAME})*))?", str(repo_dir))
    if parts is None:
        raise ValueError(
            f"a repository is 'owner/name' or 'owner/name:branch', not {str(repo_dir)!r}. "
            "For a folder, pass source='local'."
        )
    address, usual = _SITES[source]
    url = address.format(*map(urllib.parse.quote, (parts[1], parts[2] or usual)))
    home = cache_folder("hub") / source / parts[1]
    return unpacked(get_path_from_url(url, home, check_exist=not force_reload, decompress=False))


@contextlib.contextmanager
def _opened(repo_dir: StrPath, source: Source, force_reload: bool) -> Iterator[ModuleType]:
    """Run `hubconf.py`. Inside the block, the modules beside it can be imported."""
    path = _folder(repo_dir, source, force_reload).resolve() / "hubconf.py"
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} has no hubconf.py")
    module = ModuleType("hubconf")
    module.__file__ = str(path)
    _forget_others(path.parent)
    sys.path.insert(0, str(path.parent))
    before = set(sys.modules)
    sys.modules["hubconf"] = module
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        needed = getattr(module, "dependencies", ())
        if missing := [name for name in needed if not _is_installed(name)]:
            raise RuntimeError(f"{path} needs packages that are missing: {', '.join(missing)}")
        yield module
    finally:
        sys.path.remove(str(path.parent))
        new = sys.modules.keys() - before
        _imported.update({name: path.parent for name in new if _has_module(path.parent, name)})


def _has_module(folder: Path, name: str) -> bool:
    top = name.partition(".")[0]
    return (folder / top).is_dir() or (folder / f"{top}.py").is_file()


def _forget_others(folder: Path) -> None:
    """Unload other repositories' modules where `folder` has its own, such as `models`."""
    for name, origin in [*_imported.items()]:
        if origin != folder and _has_module(folder, name):
            del _imported[name]
            sys.modules.pop(name, None)


def _is_installed(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:  # the package above it is missing
        return False


def _entries(module: ModuleType) -> dict[str, Callable[..., object]]:
    return {k: v for k, v in sorted(vars(module).items()) if callable(v) and k[0] != "_"}


def _entry(module: ModuleType, model: str) -> Callable[..., object]:
    if model not in (entries := _entries(module)):
        raise RuntimeError(f"{module.__file__} has no model {model!r}; it has {[*entries]}")
    return entries[model]


def list(
    repo_dir: StrPath, source: Source = "github", force_reload: bool = False
) -> builtins.list[str]:
    """Return the names of the models in a folder, or in "owner/name[:branch]" on a site.

    A repository is downloaded once, or again with `force_reload`.
    """
    with _opened(repo_dir, source, force_reload) as module:
        return [*_entries(module)]


def help(
    repo_dir: StrPath, model: str, source: Source = "github", force_reload: bool = False
) -> str | None:
    """Return the docstring of `model`; see `list`."""
    with _opened(repo_dir, source, force_reload) as module:
        return _entry(module, model).__doc__


def load(
    repo_dir: StrPath,
    model: str,
    source: Source = "github",
    force_reload: bool = False,
    **kwargs: object,
) -> Any:  # whatever the repository's function returns
    """Return what the function `model` makes of `kwargs`; see `list`."""
    with _opened(repo_dir, source, force_reload) as module:
        return _entry(module, model)(**kwargs)


def _check_hash(path: Path, name: str) -> None:
    if (promised := re.search(r"-([0-9a-f]{8,64})\.", name)) is None:
        raise ValueError(f"check_hash needs a name such as model-<SHA-256>.ext, not {name!r}")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if not found.startswith(promised[1]):
        raise ValueError(f"{path} has the SHA-256 {found}, not {promised[1]}...; delete it")


def load_state_dict_from_url(
    url: str,
    model_dir: StrPath | None = None,
    check_hash: bool = False,
    file_name: str | None = None,
    map_location: str | None = None,
) -> Any:  # whatever was saved
    """Download a checkpoint into `model_dir` unless it is there, and return what it holds.

    `check_hash` compares its SHA-256 with the digits in a name such as "net-0a1b2c3d.pdparams".
    `file_name` renames it. `map_location` is a device, or "numpy" for arrays.
    """
    folder = cache_folder("hub") / "checkpoints" if model_dir is None else Path(model_dir)
    as_arrays = map_location in ("numpy", "np")
    place = None if map_location is None or as_arrays else as_place(map_location)

    def fetched(into: StrPath) -> Path:
        found = Path(get_path_from_url(url, into, decompress=False))
        if check_hash:
            _check_hash(found, found.name)
        return found

    if file_name is None:
        path = fetched(folder)
    elif not (path := folder.expanduser() / file_name).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as draft:
            shutil.move(fetched(draft), path)
    elif check_hash:
        _check_hash(path, Path(urllib.parse.urlsplit(url).path).name)
    if path.suffix == ".zip":
        files = [file for file in unpacked(path).rglob("*") if file.is_file()]
        if len(files) != 1:
            raise ValueError(f"{path} must hold one checkpoint, but holds {len(files)} files")
        [path] = files
    state = _load_file(path, return_numpy=as_arrays)
    if place is None:
        return state
    return map_structure(lambda x: x.to(place) if isinstance(x, Tensor) else x, state)
