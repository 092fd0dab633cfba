"""HDFS, through the `hadoop` command. No shell sees its arguments."""

from __future__ import annotations

import os
import posixpath
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final, TypedDict

from yuloh.distributed._files.systems import (
    FS,
    ExecuteError,
    FSFileExistsError,
    FSFileNotExistsError,
    FSTimeOut,
    LocalFS,
    PathLike,
)

# Permissions, replicas, owner, group, size, date, time and path.
_LISTED: Final = re.compile(r"([-dl])[-rwxtT]{9}\+? +\S+ +\S+ +\S+ +(\d+) \S+ \S+ (.+)")
_TRIES: Final = 3


class FileInfo(TypedDict):
    """A path and its size in bytes."""

    path: str
    size: int


def _operand(path: PathLike) -> str:
    if not (text := os.fspath(path)):
        raise ValueError("the path is empty")
    return f"./{text}" if text.startswith("-") else text  # or it would be read as an option


def fs_command(program: str, configs: Mapping[str, object]) -> list[str]:
    """Return the start of a command of Hadoop's file system shell."""
    return [program, "fs", *(f"-D{key}={value}" for key, value in configs.items())]


class HDFSClient(FS):
    """The file system that `hadoop_home`/bin/hadoop reaches with the settings `configs`.

    A command may take `time_out` milliseconds. One that changes nothing is tried three times,
    `sleep_inter` milliseconds apart. Hadoop itself reads `*` and `?` in a path as patterns.
    """

    def __init__(
        self,
        hadoop_home: PathLike,
        configs: Mapping[str, object] | None,
        time_out: float = 300000,
        sleep_inter: float = 1000,
    ) -> None:
        self._command = fs_command(str(Path(hadoop_home, "bin", "hadoop")), configs or {})
        self._seconds, self._pause = time_out / 1000, sleep_inter / 1000

    def _run(
        self, words: str, *paths: PathLike, tries: int = 1, answers: bool = False
    ) -> subprocess.CompletedProcess[str]:
        arguments = [*words.split(), *map(_operand, paths)]
        shown = f"hadoop fs {' '.join(arguments)}"  # the settings may hold a password
        for attempt in range(tries):
            time.sleep(self._pause if attempt else 0)
            try:
                done = subprocess.run(
                    [*self._command, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                    encoding="utf-8", errors="surrogateescape", timeout=self._seconds, check=False,
                )  # fmt: skip
            except subprocess.TimeoutExpired:
                raise FSTimeOut(f"{shown} took more than {self._seconds:g} s") from None
            # `-test` exits with 1 for "no", and also when it cannot reach the cluster.
            complains = re.search(r"^-?test: |Exception", done.stderr, re.MULTILINE)
            if done.returncode == 0 or (answers and done.returncode == 1 and not complains):
                return done
        raise ExecuteError(f"{shown} ended with {done.returncode}: {done.stderr.strip()[-2000:]}")

    def _test(self, flag: str, path: PathLike) -> bool:
        return self._run(f"-test {flag}", path, tries=_TRIES, answers=True).returncode == 0

    def _listed(self, *paths: PathLike) -> list[re.Match[str]]:
        lines = self._run("-ls", *paths, tries=_TRIES).stdout.split("\n")
        return [match for line in lines if (match := _LISTED.fullmatch(line))]

    def ls_dir(self, fs_path: PathLike) -> tuple[list[str], list[str]]:
        """Return the names of the folders and of the files in a folder; none if it is absent."""
        items = self._listed(fs_path) if self.is_exist(fs_path) else []
        names = [(item[1] == "d", posixpath.basename(item[3])) for item in items]
        return [name for is_dir, name in names if is_dir], [n for is_dir, n in names if not is_dir]

    def list_files_info(self, path_list: Sequence[PathLike]) -> list[FileInfo]:
        """Return the path and the size of each of these files, and of those in these folders."""
        items = self._listed(*path_list) if path_list else []
        return [{"path": item[3], "size": int(item[2])} for item in items if item[1] != "d"]

    def is_file(self, fs_path: PathLike) -> bool:
        """Return whether there is a file at a path."""
        return self._test("-f", fs_path)

    def is_dir(self, fs_path: PathLike) -> bool:
        """Return whether there is a folder at a path."""
        return self._test("-d", fs_path)

    def is_exist(self, fs_path: PathLike) -> bool:
        """Return whether there is anything at a path."""
        return self._test("-e", fs_path)

    def mkdirs(self, fs_path: PathLike) -> None:
        """Make a folder, and those above it, unless they are there."""
        self._run("-mkdir -p", fs_path, tries=_TRIES)

    def delete(self, fs_path: PathLike) -> None:
        """Remove a file or a whole folder, if it is there."""
        self._run("-rm -r -f", fs_path, tries=_TRIES)

    def need_upload_download(self) -> bool:
        """Return True: files have to be downloaded before they can be opened."""
        return True

    def _create(self, path: PathLike) -> None:
        self._run("-touchz", path)

    def _move(self, source: PathLike, target: PathLike) -> None:
        self._run("-mv", source, target)

    def mv(
        self,
        fs_src_path: PathLike,
        fs_dst_path: PathLike,
        overwrite: bool = False,
        test_exists: bool = True,
    ) -> None:
        """Move a file or a folder. Without `test_exists`, only Hadoop checks the paths."""
        self._replace(fs_src_path, fs_dst_path, overwrite, test_exists)

    def cat(self, fs_path: PathLike | None = None) -> str:
        """Return the text of a file without its last line ends, or "" if there is no file."""
        if fs_path is None or not self.is_file(fs_path):
            return ""
        return self._run("-cat", fs_path, tries=_TRIES).stdout.rstrip("\n")

    def _put(self, source: Path, target: PathLike, overwrite: bool) -> None:
        self._run("-put -f" if overwrite else "-put", source.absolute().as_uri(), target)

    def upload(
        self,
        local_path: PathLike,
        fs_path: PathLike,
        multi_processes: int = 5,
        overwrite: bool = False,
    ) -> None:
        """Copy a file, or what a folder holds, to `fs_path`, with that many commands at a time."""
        if not LocalFS().is_exist(local_path):
            raise FSFileNotExistsError(f"{os.fspath(local_path)!r} does not exist")
        if (source := Path(local_path)).is_dir():
            self.mkdirs(fs_path)
        items = sorted(source.iterdir()) if source.is_dir() else [source]
        _each(lambda item: self._put(item, fs_path, overwrite), items, multi_processes)

    def upload_dir(self, local_dir: PathLike, dest_dir: PathLike, overwrite: bool = False) -> None:
        """Copy a folder into `dest_dir`, which is made if it is absent."""
        self.mkdirs(dest_dir)
        self._put(Path(local_dir), dest_dir, overwrite)

    def download(
        self,
        fs_path: PathLike,
        local_path: PathLike,
        multi_processes: int = 5,
        overwrite: bool = False,
    ) -> None:
        """Copy a file, or what a folder holds, to `local_path`, that many items at a time."""
        remote, target = os.fspath(fs_path), Path(local_path).absolute()
        if self.is_dir(remote):
            target.mkdir(parents=True, exist_ok=True)
            names = [name for names in self.ls_dir(remote) for name in names]
            sources = {target / name: posixpath.join(remote, name) for name in names}
        elif self.is_exist(remote):
            sources = {target / posixpath.basename(remote) if target.is_dir() else target: remote}
        else:
            raise FSFileNotExistsError(f"{remote!r} does not exist")
        if not overwrite and (taken := [str(path) for path in sources if path.exists()]):
            raise FSFileExistsError(f"{taken} would be overwritten")

        def get(path: Path) -> None:
            draft, local = path.with_name(f".{os.urandom(4).hex()}.part"), LocalFS()
            try:
                self._run("-get", sources[path], draft.as_uri())
                local.mv(draft, path, overwrite)
            finally:
                local.delete(draft)

        _each(get, list(sources), multi_processes)


def _each(work: Callable[[Path], None], paths: Sequence[Path], count: int) -> None:
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, paths))
