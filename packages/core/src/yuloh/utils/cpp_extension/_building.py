"""Compiling sources into a shared library. Commands are lists of words, and meet no shell."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, TypeAlias

from yuloh import sysconfig, version
from yuloh._cache import cache_folder

StrPath: TypeAlias = str | os.PathLike[str]
_SUFFIXES: Final = (".cc", ".cpp", ".cxx", ".cu")


class BuildError(RuntimeError):
    """A compiler is missing or has failed. The message has its words."""


def get_build_directory(verbose: bool = False) -> str:
    """Return where libraries are built: `PADDLE_EXTENSION_DIR`, or a folder of yuloh's cache."""
    folder = Path(os.environ.get("PADDLE_EXTENSION_DIR") or cache_folder("extensions"))
    folder.mkdir(parents=True, exist_ok=True)
    if verbose:
        print(f"Extensions are built in {folder}")
    return str(folder)


def words(items: Iterable[StrPath] | None, name: str) -> list[str]:
    """Return a list of flags or paths as strings."""
    if isinstance(items, str | os.PathLike):
        raise TypeError(f"{name} must be a list, such as [{os.fspath(items)!r}]")
    return [os.fspath(item) for item in items or ()]


def _cxx() -> list[str]:
    chosen = os.environ.get("CXX") or "c++"
    command = [chosen] if shutil.which(chosen) else shlex.split(chosen)  # as in "ccache g++"
    if not shutil.which(command[0]):
        raise BuildError(f"there is no C++ compiler {chosen!r}: install one, or set CXX")
    return command


def _nvcc() -> str:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    choices = [f"{home}/bin/nvcc"] if home else ["nvcc", "/usr/local/cuda/bin/nvcc"]
    if (found := next(filter(None, map(shutil.which, choices)), None)) is None:
        raise BuildError(f"a .cu source needs {choices[0]}: install CUDA, or set CUDA_HOME")
    return found


def _check_for_nvcc(paths: Sequence[str], flags: Sequence[str]) -> None:
    """Refuse what a shell would act on: nvcc runs its own steps through one."""
    for texts, special in ((paths, r'[$`"\\\n]'), (flags, r"""[$`"\\\n;&|<>()'*?]""")):
        for text in texts:
            if found := re.search(special, text):
                raise ValueError(f"nvcc would hand the {found[0]!r} in {text!r} to a shell")


@dataclass
class Recipe:
    """What goes into one library."""

    sources: list[str]
    cxx_flags: list[str]
    cuda_flags: list[str]
    link_flags: list[str]
    include_paths: list[str]
    library_paths: list[str]
    verbose: bool = False

    def __post_init__(self) -> None:
        if not self.sources:
            raise ValueError("an extension needs at least one source")
        # An absolute path cannot be taken for a flag.
        self.sources, self.include_paths, self.library_paths = (
            [os.path.abspath(os.path.expanduser(path)) for path in paths]
            for paths in (self.sources, self.include_paths, self.library_paths)
        )
        for source in self.sources:
            if not source.endswith(_SUFFIXES):
                raise ValueError(f"the source {source} must end in one of {', '.join(_SUFFIXES)}")
            if not os.path.isfile(source):
                raise FileNotFoundError(f"the source {source} does not exist")
        self._cuda = any(source.endswith(".cu") for source in self.sources)

    def _run(self, command: list[str]) -> bytes:
        if self.verbose:
            print(shlex.join(command))
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        said = done.stderr.decode(errors="replace")
        if done.returncode:
            raise BuildError(
                f"{shlex.join(command)}\nfailed with status {done.returncode}:\n{said}"
            )
        if self.verbose and said:
            print(said)
        return done.stdout

    def _compiler(self, source: str) -> list[str]:
        includes = [f"-I{path}" for path in (*self.include_paths, sysconfig.get_include())]
        common = ["-std=c++17", "-O3", *includes, *["-DPADDLE_WITH_CUDA"] * self._cuda]
        if not source.endswith(".cu"):
            return [*_cxx(), "-fPIC", *common, *self.cxx_flags, source]
        _check_for_nvcc([source, *includes, tempfile.gettempdir()], self.cuda_flags)
        chosen = any(
            re.match(r"--?(arch|gencode|gpu-arch|generate-code)", f) for f in self.cuda_flags
        )
        cards = [] if chosen else version.cuda_archs()
        targets = [f"-gencode=arch=compute_{card},code=sm_{card}" for card in cards]
        return [_nvcc(), "-Xcompiler=-fPIC", *common, *targets, *self.cuda_flags, source]

    def _linker_flags(self) -> list[str]:
        flags = []
        for path in self.library_paths:
            flags += [f"-L{path}", "-Xlinker", "-rpath", "-Xlinker", path]
        return flags + self.link_flags

    def fingerprint(self) -> str:
        """Return a digest of the commands and of the sources, with all that they include."""
        digest = hashlib.sha256(repr(self._linker_flags()).encode())
        for source in self.sources:
            command = self._compiler(source)
            digest.update(repr(command).encode() + self._run([*command, "-E"]))
        return digest.hexdigest()[:16]

    def _cuda_runtime(self) -> list[str]:
        """Return the flags that link CUDA's runtime, from where nvcc says that it lies."""
        plan = subprocess.run([_nvcc(), "--dryrun", "a.o"], capture_output=True, check=False)
        folders = dict.fromkeys(re.findall(r'"(-L[^"]+)"', os.fsdecode(plan.stderr)))
        return [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]

    def build(self, target: Path) -> None:
        """Make the library `target`, which appears whole or not at all."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory() as scratch,
            tempfile.TemporaryDirectory(dir=target.parent.absolute()) as draft,
        ):
            objects = [os.path.join(scratch, f"{index}.o") for index in range(len(self.sources))]
            for source, made in zip(self.sources, objects, strict=True):
                self._run([*self._compiler(source), "-c", "-o", made])
            flags = self._linker_flags() + (self._cuda_runtime() if self._cuda else [])
            library = Path(draft, "library.so")
            self._run([*_cxx(), "-shared", *objects, "-o", str(library), *flags])
            library.replace(target)
