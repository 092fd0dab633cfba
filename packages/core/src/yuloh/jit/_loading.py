"""Exported models as layers."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np

from yuloh._array.places import as_place
from yuloh._engine.errors import check_choice, check_options
from yuloh._engine.public import public
from yuloh._formats.programs.loading import find_files, read_export
from yuloh._formats.programs.running import Runner
from yuloh._ops.creation import to_tensor
from yuloh._tensor import Tensor
from yuloh.nn import Layer, Parameter
from yuloh.static import Program
from yuloh.static._loading import as_parameters, as_program
from yuloh.utils import unique_name


class FileNames(TypedDict, total=False):
    """The names of an export's files inside its folder."""

    model_filename: str | None
    params_filename: str | None


class TranslatedLayer(Layer):
    """An exported model, which `jit.load` makes. It runs, trains and nests as any layer does.

    It starts in evaluation mode, where it is compiled for the shapes that it is given. Its weights
    are `param_0`, `param_1` and so on, in the order of their names in the export. A function that
    was exported beside `forward` is a method too.
    """

    def __init__(
        self, programs: Mapping[str, Runner], persistable_vars: Mapping[str, Tensor]
    ) -> None:
        super().__init__()
        self._programs = dict(programs)
        self._keys = {name: f"param_{i}" for i, name in enumerate(sorted(persistable_vars))}
        for name, key in self._keys.items():
            tensor = persistable_vars[name]
            self.add_parameter(key, tensor if isinstance(tensor, Parameter) else Parameter(tensor))
        self.training = False

    def _state(self) -> dict[str, Tensor]:
        held = self._parameters
        return {name: x for name, key in self._keys.items() if (x := held[key]) is not None}

    def _runner(self, method_name: str) -> Runner:
        check_choice("the exported method", method_name, self._programs)
        return self._programs[method_name]

    def _call(self, method_name: str, inputs: tuple[object, ...], named: dict[str, object]) -> Any:
        runner = self._runner(method_name)
        rest = list(runner.inputs)[len(given := _flattened(inputs)) :]
        if unknown := [name for name in named if name not in rest]:
            raise TypeError(f"the model has no further input {unknown[0]!r}; it has {rest}")
        given += _flattened(tuple(named[name] for name in rest if name in named))
        outputs = runner(given, self._state(), training=self.training)
        return outputs[0] if len(outputs) == 1 else outputs

    def forward(self, *inputs: object, **named: object) -> Any:  # as the export has it
        """Return the output, or a list of the outputs. Inputs are tensors or arrays."""
        return self._call("forward", inputs, named)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., object] | object:
            if name in vars(self).get("_programs", ()):
                return lambda *inputs, **named: self._call(name, inputs, named)
            return super().__getattr__(name)

    def train(self, mode: bool = True) -> Self:
        """Make dropout drop, and batch normalisation use and follow each batch's statistics."""
        return super().train(mode)

    def program(self, method_name: str = "forward") -> Program:
        """Return an exported method as a `Program`, which shares this layer's weights."""
        return as_program(self._runner(method_name), self._state())[0]


def _flattened(inputs: tuple[object, ...]) -> list[Tensor]:
    found: list[Tensor] = []
    for item in inputs:
        if isinstance(item, Mapping):  # an export lists them by key
            found += _flattened(tuple(item[key] for key in sorted(item)))
        elif isinstance(item, list | tuple):
            found += _flattened(tuple(item))
        elif isinstance(item, Tensor | np.ndarray):
            found.append(item if isinstance(item, Tensor) else to_tensor(item))
        else:
            raise TypeError(f"the inputs of a loaded model are tensors, not {type(item).__name__}")
    return found


def _methods(path: str) -> dict[str, str]:
    """Return the prefixes of the functions that were exported beside the model at `path`."""
    found = {}
    for file in sorted(glob.glob(f"{glob.escape(path)}.*.*")):
        name, _, suffix = file[len(path) + 1 :].partition(".")
        if suffix in ("json", "pdmodel") and name.isidentifier() and not hasattr(Layer, name):
            with open(file, "rb") as stream:  # other JSON files may lie there too
                if suffix == "pdmodel" or b'"base_code"' in stream.read(256):
                    found[name] = f"{path}.{name}"
    return found


@public
def load(path: str | os.PathLike[str], **configs: Unpack[FileNames]) -> TranslatedLayer:
    """Return the model that was exported with the prefix `path`, or into the folder `path`.

    It reads `.json` and `.pdmodel` programs, from yuloh or from Paddle, and runs no code from
    them. `model_filename` and `params_filename` name the files of a folder.
    """
    check_options(configs, FileNames)
    names = configs.get("model_filename"), configs.get("params_filename")
    files = {name: find_files(prefix) for name, prefix in _methods(os.fspath(path)).items()}
    try:
        files = {"forward": find_files(path, *names), **files}
    except FileNotFoundError:
        if not files:
            raise
    programs: dict[str, Runner] = {}
    state: dict[str, Tensor] = {}
    for name, where in files.items():
        programs[name], weights = read_export(where)
        state = as_parameters(programs[name], weights, as_place(None)) | state
    for parameter in state.values():  # optimizers tell parameters apart by name
        parameter.name = unique_name.generate(parameter.name)
    return TranslatedLayer(programs, state)
