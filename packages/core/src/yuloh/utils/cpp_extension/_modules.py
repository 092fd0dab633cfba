"""Libraries as Python modules, with a function for each operation."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Final

from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._tensor import Tensor
from yuloh.utils.cpp_extension._building import Recipe, StrPath, get_build_directory, words
from yuloh.utils.cpp_extension._library import Declaration, Port, declarations
from yuloh.utils.cpp_extension._operations import Operation

_loaded: Final[dict[str, Declaration]] = {}
_functions: Final[dict[str, Callable[..., Tensor | list[Tensor]]]] = {}


def _tensors(port: Port, value: object) -> list[Tensor]:
    if value is None and port.optional:
        return []
    items = list(value) if port.many and isinstance(value, list | tuple) else [value]
    tensors = [item for item in items if isinstance(item, Tensor)]
    if len(tensors) < len(items) or (port.many and isinstance(value, Tensor)):
        wanted = "a list of Tensors" if port.many else "a Tensor"
        raise TypeError(f"{port.name.lower()} must be {wanted}, not {type(value).__name__}")
    return tensors


def _function(op: Operation) -> Callable[..., Tensor | list[Tensor]]:
    declared = op.declared
    if any(port.many or port.optional for port in declared.outputs):
        raise ValueError(f"{op.name}: only a gradient can have Vec or Optional among its Outputs")
    names = [port.name.lower() for port in declared.inputs] + [a.name for a in declared.attributes]
    # As in Paddle, a parameter is its input's name in lower case, made fit for Python.
    names = [re.sub(r"\W", "_", name) + "_" * keyword.iskeyword(name) for name in names]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def call(*args: object, **kwargs: object) -> Tensor | list[Tensor]:
        try:
            values = signature.bind(*args, **kwargs).args
            groups = list(map(_tensors, declared.inputs, values))
            rest = zip(declared.attributes, values[len(groups) :], strict=True)
            options = tuple(attribute.checked(value) for attribute, value in rest)
            if not (tensors := [x for group in groups for x in group]):
                raise ValueError("it needs at least one tensor")
        except BAD_INPUT as error:
            blame(error, op.name)
            raise
        results = op.many(*tensors, counts=tuple(map(len, groups)), options=options)
        return results[0] if len(results) == 1 else list(results)

    vars(call)["__signature__"] = signature
    call.__name__ = call.__qualname__ = op.name
    return call


def load_library(path: StrPath, name: str | None = None) -> ModuleType:
    """Return a module with the operations of a library that has been built."""
    found = declarations(Path(path))
    module = ModuleType(name or Path(path).stem)
    module.__file__ = str(path)
    forward = [key for key in found if not (key.endswith("_grad") and key[:-5] in found)]
    functions = {key: _function(Operation(found[key], found)) for key in forward}
    vars(module).update(functions, __all__=forward)
    _functions.update(functions)
    _loaded.update(found)
    return module


def load(
    name: str,
    sources: Sequence[StrPath],
    extra_cxx_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[StrPath] | None = None,
    extra_library_paths: Sequence[StrPath] | None = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
) -> ModuleType:
    """Compile C++ and CUDA sources, and return a module with a function for each operation.

    The library is built again only when a source, a header or a flag has changed.
    """
    if not name.isidentifier():
        raise ValueError(f"load: name must be a Python name such as 'my_ops', not {name!r}")
    recipe = Recipe(
        words(sources, "sources"),
        words(extra_cxx_cflags, "extra_cxx_cflags"),
        words(extra_cuda_cflags, "extra_cuda_cflags"),
        words(extra_ldflags, "extra_ldflags"),
        words(extra_include_paths, "extra_include_paths"),
        words(extra_library_paths, "extra_library_paths"),
        verbose,
    )
    folder = Path(build_directory or get_build_directory(verbose)).expanduser()
    library = folder / name / f"{name}-{recipe.fingerprint()}.so"
    if not library.exists():
        recipe.build(library)
    return load_library(library, name)


def load_op_meta_info_and_register_op(lib_filename: StrPath) -> list[str]:
    """Load a library, and return the names of its operations."""
    return list(load_library(lib_filename).__all__)


def run_operation(op_name: str, /, *args: object) -> list[Tensor]:
    """Call a loaded operation by its name, and return all of its outputs."""
    parse_op_info(op_name)  # says so if it is not loaded
    results = _functions[op_name](*args)
    return results if isinstance(results, list) else [results]


def parse_op_info(op_name: str) -> tuple[list[str], list[str], list[str]]:
    """Return the names of the inputs, the attributes and the outputs of a loaded operation."""
    if (found := _loaded.get(op_name)) is None:
        raise ValueError(f"no library with the operation {op_name!r} has been loaded")
    inputs, outputs, attributes = found.names()
    return inputs, attributes, outputs
