"""One interface to local folders and to HDFS."""

from __future__ import annotations

import abc
import os
import shutil
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


class ExecuteError(OSError):
    """A command of a file system has failed."""


class FSFileExistsError(FileExistsError):
    """Something is at a path that has to be free."""


class FSFileNotExistsError(FileNotFoundError):
    """Nothing is at a path."""


class FSTimeOut(TimeoutError):
    """A command of a file system has taken too long."""


class FS(abc.ABC):
    """The base of file systems."""

    @abc.abstractmethod
    def ls_dir(self, fs_path: PathLike) -> tuple[list[str], list[str]]:
        """Return the names of the folders and of the files in a folder; none if it is absent."""

    @abc.abstractmethod
    def is_file(self, fs_path: PathLike) -> bool:
        """Return whether there is a file at a path."""

    @abc.abstractmethod
    def is_dir(self, fs_path: PathLike) -> bool:
        """Return whether there is a folder at a path."""

    @abc.abstractmethod
    def is_exist(self, fs_path: PathLike) -> bool:
        """Return whether there is anything at a path."""

    @abc.abstractmethod
    def mkdirs(self, fs_path: PathLike) -> None:
        """Make a folder, and those above it, unless they are there."""

    @abc.abstractmethod
    def delete(self, fs_path: PathLike) -> None:
        """Remove a file or a whole folder, if it is there."""

    @abc.abstractmethod
    def need_upload_download(self) -> bool:
        """Return whether files have to be copied here before they can be opened."""

    @abc.abstractmethod
    def _create(self, path: PathLike) -> None:
        """Make an empty file."""

    @abc.abstractmethod
    def _move(self, source: PathLike, target: PathLike) -> None:
        """Give `source` the name `target`, which is free."""

    def list_dirs(self, fs_path: PathLike) -> list[str]:
        """Return the names of the folders in a folder."""
        return self.ls_dir(fs_path)[0]

    def touch(self, fs_path: PathLike, exist_ok: bool = True) -> None:
        """Make an empty file. One that is there stays as it is."""
        if not self.is_exist(fs_path):
            self._create(fs_path)
        elif not exist_ok:
            raise FSFileExistsError(f"{os.fspath(fs_path)!r} exists")

    def rename(self, fs_src_path: PathLike, fs_dst_path: PathLike) -> None:
        """Give a file or a folder another name, which has to be free."""
        self._replace(fs_src_path, fs_dst_path, overwrite=False, check=True)

    def _replace(self, source: PathLike, target: PathLike, overwrite: bool, check: bool) -> None:
        if (check or overwrite) and not self.is_exist(source):
            raise FSFileNotExistsError(f"{os.fspath(source)!r} does not exist")
        if not ((check or overwrite) and self.is_exist(target)):
            self._move(source, target)
            return
        if not overwrite:
            raise FSFileExistsError(f"{os.fspath(target)!r} exists")
        # The old one is removed only once the new one has taken its place.
        aside = f"{os.fspath(target).rstrip('/')}.{os.urandom(4).hex()}.old"
        self._move(target, aside)
        try:
            self._move(source, target)
        except OSError:
            self._move(aside, target)
            raise
        self.delete(aside)


class LocalFS(FS):
    """The files of this machine.

    Examples:
        >>> fs = yuloh.distributed.fleet.utils.LocalFS()
        >>> fs.mkdirs("run/logs")
        >>> fs.touch("run/done")
        >>> fs.ls_dir("run")
        (['logs'], ['done'])
    """

    def ls_dir(self, fs_path: PathLike) -> tuple[list[str], list[str]]:
        """Return the names of the folders and of the files in a folder; none if it is absent."""
        items = sorted(Path(fs_path).iterdir()) if self.is_exist(fs_path) else []
        return [p.name for p in items if p.is_dir()], [p.name for p in items if not p.is_dir()]

    def is_file(self, fs_path: PathLike) -> bool:
        """Return whether there is a file at a path."""
        return self.is_exist(fs_path) and Path(fs_path).is_file()

    def is_dir(self, fs_path: PathLike) -> bool:
        """Return whether there is a folder at a path."""
        return self.is_exist(fs_path) and Path(fs_path).is_dir()

    def is_exist(self, fs_path: PathLike) -> bool:
        """Return whether there is anything at a path."""
        return os.path.lexists(fs_path)  # unlike `Path`, it does not read "" as this folder

    def mkdirs(self, fs_path: PathLike) -> None:
        """Make a folder, and those above it, unless they are there."""
        Path(fs_path).mkdir(parents=True, exist_ok=True)

    def delete(self, fs_path: PathLike) -> None:
        """Remove a file, a link or a whole folder, if it is there."""
        if self.is_dir(fs_path) and not Path(fs_path).is_symlink():
            shutil.rmtree(fs_path)
        elif self.is_exist(fs_path):
            Path(fs_path).unlink()

    def need_upload_download(self) -> bool:
        """Return False: the files can be opened where they are."""
        return False

    def _create(self, path: PathLike) -> None:
        Path(path).touch()

    def _move(self, source: PathLike, target: PathLike) -> None:
        shutil.move(source, target)

    def mv(
        self,
        src_path: PathLike,
        dst_path: PathLike,
        overwrite: bool = False,
        test_exists: bool = False,  # noqa: ARG002
    ) -> None:
        """Move a file or a folder. Both paths are checked, whatever `test_exists` says."""
        self._replace(src_path, dst_path, overwrite, check=True)

    def cat(self, fs_path: PathLike | None = None) -> str:
        """Return the text of a file without its last line ends, or "" if there is no file."""
        if fs_path is None or not self.is_file(fs_path):
            return ""
        return Path(fs_path).read_text(encoding="utf-8-sig").rstrip("\n")

    def upload(self, local_path: PathLike, fs_path: PathLike) -> None:
        """Copy a file or a folder to `fs_path`, or into it if that is a folder."""
        source, target = Path(local_path), Path(fs_path)
        if not self.is_exist(local_path):
            raise FSFileNotExistsError(f"{os.fspath(local_path)!r} does not exist")
        target = target / source.name if target.is_dir() else target
        if self.is_exist(target):
            raise FSFileExistsError(f"{str(target)!r} exists")
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)

    def download(self, fs_path: PathLike, local_path: PathLike) -> None:
        """Copy as `upload` does."""
        self.upload(fs_path, local_path)

    def upload_dir(self, local_dir: PathLike, dest_dir: PathLike) -> None:
        """Copy a folder into `dest_dir`, which is made if it is absent."""
        self.mkdirs(dest_dir)
        self.upload(local_dir, dest_dir)
