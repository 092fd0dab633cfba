"""Building operations into a package with setuptools."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import setuptools
from setuptools.command.build_ext import build_ext
from typing_extensions import override

from yuloh.utils.cpp_extension._building import Recipe, StrPath, words

_SUFFIX: Final = ".yuloh.so"  # Python must not take the library for a module
_LOADER: Final = f'''"""Operations for yuloh, from the library beside this file."""

from yuloh.utils.cpp_extension import load_library as _load

_library = _load(__file__.removesuffix(".py") + "{_SUFFIX}", __name__)
__all__ = _library.__all__
globals().update({{name: getattr(_library, name) for name in __all__}})
'''


_LOADER_TITLE: Final = _LOADER.encode().splitlines()[0]


class _Extension(setuptools.Extension):
    cuda_flags: list[str]


def CppExtension(sources: Sequence[StrPath], *args: Any, **kwargs: Any) -> setuptools.Extension:
    """Describe a module of operations for `setup`, with the options of `setuptools.Extension`.

    `extra_compile_args` is a list for the C++ compiler, or a dict with "cxx" and "nvcc".
    """
    flags = kwargs.pop("extra_compile_args", [])
    flags = flags if isinstance(flags, Mapping) else {"cxx": flags}
    if unknown := set(flags) - {"cxx", "nvcc"}:
        raise ValueError(f"extra_compile_args takes 'cxx' and 'nvcc', not {sorted(unknown)}")
    extension = _Extension(kwargs.pop("name", ""), words(sources, "sources"), *args, **kwargs)
    extension.extra_compile_args = words(flags.get("cxx"), "extra_compile_args")
    extension.cuda_flags = words(flags.get("nvcc"), "extra_compile_args")
    return extension


def CUDAExtension(sources: Sequence[StrPath], *args: Any, **kwargs: Any) -> setuptools.Extension:
    """Do `CppExtension`, which compiles any `.cu` source with nvcc."""
    return CppExtension(sources, *args, **kwargs)


class BuildExtension(build_ext):
    """The command that builds each `CppExtension`, with a Python module that loads it."""

    def _ours(self) -> list[_Extension]:
        return [item for item in self.extensions or () if isinstance(item, _Extension)]

    @override
    def get_ext_filename(self, fullname: str) -> str:
        if any(fullname in (item.name, item.name.rpartition(".")[2]) for item in self._ours()):
            return os.path.join(*fullname.split(".")) + _SUFFIX
        return str(super().get_ext_filename(fullname))  # type: ignore[no-untyped-call]

    @override
    def build_extension(self, ext: setuptools.Extension) -> None:
        if not isinstance(ext, _Extension):
            super().build_extension(ext)
            return
        macros = [f"-D{k}" if v is None else f"-D{k}={v}" for k, v in ext.define_macros]
        macros += [f"-U{name}" for name in ext.undef_macros]
        libraries = [f"-l{name}" for name in ext.libraries]
        Recipe(
            words(ext.sources, "sources"),
            macros + ext.extra_compile_args,
            macros + ext.cuda_flags,
            [*ext.extra_objects, *libraries, *ext.extra_link_args],
            words(ext.include_dirs, "include_dirs"),
            [*ext.library_dirs, *ext.runtime_library_dirs],
        ).build(Path(self.get_ext_fullpath(ext.name)))

    @override
    def run(self) -> None:
        super().run()
        for extension in self._ours():
            loader = Path(self.get_ext_fullpath(extension.name).removesuffix(_SUFFIX) + ".py")
            if loader.exists() and loader.read_bytes().splitlines()[:1] != [_LOADER_TITLE]:
                raise FileExistsError(f"{loader} is in the way; give the extension another name")
            loader.write_text(_LOADER)


def setup(**attr: Any) -> None:
    """Do `setuptools.setup`. An extension without a name is imported under the package's."""
    given = attr.get("ext_modules", [])
    extensions = list(given) if isinstance(given, list | tuple) else [given]
    unnamed = [extension for extension in extensions if not extension.name]
    if len(unnamed) > 1 or (unnamed and "name" not in attr):
        raise ValueError("setup: give a name to the package, and to each extension but one")
    for extension in unnamed:
        extension.name = attr["name"].replace("-", "_")
    commands = {"build_ext": BuildExtension, **attr.get("cmdclass", {})}
    attr.update(ext_modules=extensions, cmdclass=commands)
    setuptools.setup(**attr)
