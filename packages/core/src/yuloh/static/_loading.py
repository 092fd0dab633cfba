"""Exported models as programs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from yuloh._array.dims import open_dim
from yuloh._array.places import Place
from yuloh._array.protocol import HostArray, Spec
from yuloh._engine.errors import check_options
from yuloh._engine.modes import tracing
from yuloh._engine.public import public
from yuloh._engine.tensor import from_host
from yuloh._formats.programs.loading import (
    blaming,
    find_files,
    read_export,
    read_program,
    read_weights,
)
from yuloh._formats.programs.model import TensorType
from yuloh._formats.programs.running import Runner
from yuloh._ops.nn.loops import Loop
from yuloh._tensor import Tensor
from yuloh.nn import Parameter
from yuloh.static._program import Program, data, program_guard

if TYPE_CHECKING:
    from yuloh.static._executor import Executor


class Sources(TypedDict, total=False):
    """The names of an export's files inside its folder, or without a path their contents."""

    model_filename: str | bytes | None
    params_filename: str | bytes | None


def _as_one_node(runner: Runner, inputs: list[Tensor], state: Mapping[str, Tensor]) -> list[Tensor]:
    """Append a call of the whole model, whose rules then see only real shapes and values."""
    types = [t for _, t in runner.outputs if isinstance(t, TensorType)]
    count, names = len(inputs), list(state)

    def body(*args: Tensor) -> list[Tensor]:
        return runner.tensors(args[:count], dict(zip(names, args[count:], strict=True)))

    def infer(*_: object) -> list[Spec]:
        return [Spec(tuple(open_dim() for _ in t.shape), t.dtype) for t in types]

    return list(Loop("loaded_model", infer=infer, body=body).results(*inputs, *state.values()))


def as_program(runner: Runner, state: Mapping[str, Tensor]) -> tuple[Program, list[Tensor]]:
    """Return an exported model as a program, and its outputs."""

    def built(whole: bool) -> tuple[Program, list[Tensor]]:
        with program_guard(program := Program(), Program()):
            inputs = [data(name, t.shape, t.dtype) for name, t in runner.inputs.items()]
            outputs = (_as_one_node if whole else Runner.tensors)(runner, inputs, state)
            for (name, _), y in zip(runner.outputs, outputs, strict=False):
                y.name = name
        return program, outputs

    try:
        return built(whole=False)
    except (TypeError, ValueError, IndexError):  # some operator needs more than open lengths tell
        if not all(isinstance(declared, TensorType) for _, declared in runner.outputs):
            raise
    return built(whole=True)


def as_parameters(
    runner: Runner, weights: Mapping[str, HostArray], place: Place
) -> dict[str, Tensor]:
    """Return the weights of an exported model as parameters, under their own names."""
    with tracing(None):
        return {
            p.name: Parameter(
                tensor := from_host(weights[p.name], place),
                name=p.name,
                trainable=p.trainable and not p.value.stop_gradient and tensor.dtype.inexact,
            )
            for p in runner.model.stored()
        }


def _read(
    path_prefix: str | os.PathLike[str] | None, program: str | bytes | None,
    weights: str | bytes | None,
) -> tuple[Runner, dict[str, HostArray]]:  # fmt: skip
    if path_prefix is not None:
        if isinstance(program, bytes) or isinstance(weights, bytes):
            raise TypeError("with a path, model_filename and params_filename are names, not bytes")
        return read_export(find_files(path_prefix, program, weights))
    if not isinstance(program, bytes) or isinstance(weights, str):
        raise ValueError("without a path, model_filename and params_filename must be the bytes")
    with blaming("the program"):
        runner = read_program(program)
    with blaming("the buffer of weights"):
        return runner, read_weights(runner.model, weights or b"")


@public
def load_inference_model(
    path_prefix: str | os.PathLike[str] | None, executor: Executor, **kwargs: Unpack[Sources]
) -> list[Any]:  # Paddle's users unpack and index a list of three different things
    """Return an exported model as `[program, feed names, fetch targets]`.

    `path_prefix` is what its files start with, or their folder, in which `model_filename` and
    `params_filename` name them. Without a path those two are the files' contents.
    """
    check_options(kwargs, Sources)
    runner, weights = _read(
        path_prefix, kwargs.get("model_filename"), kwargs.get("params_filename")
    )
    program, outputs = as_program(runner, as_parameters(runner, weights, executor.place))
    return [program, list(runner.inputs), outputs]
