"""The cache of downloads. Each file has a lock, and appears whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import re
import shutil
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Final, Literal

from filelock import FileLock

from yuloh._cache import cache_folder
from yuloh.utils.download._archives import StrPath, extract
from yuloh.utils.download._transfer import beside, fetch, md5_of, unavailable

_MAX_BYTES: Final = 64 << 30
# The name decides, since .npz files and many checkpoints are zip archives too.
_ARCHIVE: Final = re.compile(r"(.+?)\.(zip|tgz|tbz2?|txz|tar(\.(gz|bz2|xz))?)", re.IGNORECASE)


def is_url(path: StrPath) -> bool:
    """Tell whether `path` is an HTTP or HTTPS address."""
    return isinstance(path, str) and path.lower().startswith(("http://", "https://"))


def check_and_create_dir(path: StrPath | None) -> None:
    """Make the folder `path`, with its parents, unless it exists or is None."""
    if path is not None:
        Path(path).mkdir(parents=True, exist_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _fact(path: Path, ending: str) -> str:
    note = beside(path, ending)
    return os.fsdecode(note.read_bytes()) if note.exists() else ""


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(beside(path, "lock")):
        yield


def _cached(
    url: str, folder: Path, md5sum: str | None, *, reuse: bool = True, download: bool = True
) -> Path:
    if not is_url(url):
        raise ValueError(f"{url!r} is not a URL: it must begin with http:// or https://")
    if md5sum and not re.fullmatch("[0-9a-fA-F]{32}", md5sum):
        raise ValueError(f"md5sum must be 32 hexadecimal digits, not {md5sum!r}")
    md5sum = md5sum.lower() if md5sum else None
    name = re.split(r"[/\\:]", urllib.parse.unquote(urllib.parse.urlsplit(url).path))[-1]
    if not name.strip("."):
        raise ValueError(f"{url} does not end in the name of a file")
    path, origin = folder / name, _digest(url)

    def taken() -> bool:
        return _fact(path, "origin") not in ("", origin)

    def ready() -> bool:
        return reuse and path.is_file() and (md5_of(path) == md5sum if md5sum else not taken())

    if ready():  # without the lock, so that a read-only cache serves
        return path
    if not taken():
        if not download:
            raise unavailable(url, path, md5sum, "download is False")
        if os.environ.get("YULOH_OFFLINE", "") not in ("", "0"):
            raise unavailable(url, path, md5sum, "YULOH_OFFLINE is set")
        with _locked(path):
            if ready():
                return path
            if not taken():
                beside(path, "origin").write_text(origin)
                try:
                    fetch(url, path, md5sum)
                except BaseException:
                    if not path.exists():
                        beside(path, "origin").unlink()
                    raise
                return path
    # Another address has a file of this name, such as model.pdparams.
    return _cached(url, folder / origin, md5sum, reuse=reuse, download=download)


def _merge(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        if target.is_symlink():
            raise ValueError(f"{target} is a link, and an archive is not unpacked through one")
        for child in source.iterdir():
            _merge(child, target / child.name)
    else:
        source.replace(target)


def _unpack(archive: Path, folder: Path, max_bytes: int) -> Path:
    status, place = archive.stat(), folder / archive.name
    version = f"{status.st_size} {status.st_mtime_ns}/"

    def done() -> Path | None:
        fact = _fact(place, "unpacked")
        name = fact.removeprefix(version)
        return folder / name if name and name != fact and (folder / name).exists() else None

    if result := done():
        return result
    with _locked(place):
        if result := done():
            return result
        draft = beside(place, "draft")
        shutil.rmtree(draft, ignore_errors=True)  # a killed process may have left one
        draft.mkdir()
        try:
            extract(archive, draft, max_bytes)
            tops = list(draft.iterdir())
            if len(tops) == 1 and tops[0].name != archive.name and tops[0].name[0] != ".":
                source, name = tops[0], tops[0].name
            else:
                stem = _ARCHIVE.fullmatch(archive.name)
                source, name = draft, stem[1] if stem and stem[1].strip(".") else "files"
            _merge(source, folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        beside(place, "unpacked").write_bytes(os.fsencode(version + name))
        return folder / name


def unpack_beside(path: StrPath) -> str:
    """Unpack an archive beside itself, and return what `get_path_from_url` would."""
    return str(_unpack(Path(path), Path(path).parent, _MAX_BYTES))


def get_path_from_url(
    url: str,
    root_dir: StrPath,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: Literal["get"] = "get",
    *,
    max_bytes: int = _MAX_BYTES,
) -> str:
    """Return the path of `url`'s file in `root_dir`, which is downloaded unless it is there.

    `check_exist=False` downloads it again. With `decompress`, a tar or zip archive of up to
    `max_bytes` is unpacked beside it, and the result is the one file or folder that it holds, or
    else a folder with the archive's name.
    """
    if method != "get":
        raise ValueError(f"get_path_from_url: method must be 'get', not {method!r}")
    path = _cached(url, Path(root_dir).expanduser(), md5sum, reuse=check_exist)
    if decompress and _ARCHIVE.fullmatch(path.name):
        path = _unpack(path, path.parent, max_bytes)
    return str(path)


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """Return the path of `url`'s file in the cache of weights; see `get_path_from_url`."""
    return get_path_from_url(url, cache_folder("weights"), md5sum)


def dataset_file(
    given: StrPath | None, url: str, md5sum: str | None, name: str, download: bool = True
) -> str:
    """Return the path `given`, or without one that of `url`'s file in the data set's cache."""
    if given is None:
        return str(_cached(url, cache_folder("datasets") / name, md5sum, download=download))
    if not (path := Path(given).expanduser()).exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return str(path)


def unpacked(path: StrPath, *, max_bytes: int = _MAX_BYTES) -> Path:
    """Return a folder in the cache with an archive's files. A folder is returned as it is."""
    if (path := Path(path).expanduser()).is_dir():
        return path
    status = path.stat()
    key = _digest(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}")
    result = _unpack(path, cache_folder("unpacked") / key, max_bytes)
    return result if result.is_dir() else result.parent
