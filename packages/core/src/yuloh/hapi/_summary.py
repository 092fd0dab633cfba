"""A table of a network's layers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

from yuloh._engine.programs import outside_programs
from yuloh._engine.public import public
from yuloh._tensor import Tensor
from yuloh.hapi._trial import (
    DTypes,
    InputSize,
    own_parameter_count,
    print_table,
    shapes,
    stand_ins,
    tensors_in,
    trial_run,
)
from yuloh.nn import Layer


class ParameterCounts(TypedDict):
    """How many numbers a network holds, and how many of them training changes."""

    total_params: int
    trainable_params: int


def _megabytes(tensors: Iterable[Tensor]) -> float:
    return sum(tensor._type.size * tensor.dtype.itemsize for tensor in tensors) / 2**20


@public
@outside_programs()
def summary(
    net: Layer,
    input_size: InputSize | None = None,
    dtypes: DTypes = None,
    input: Tensor | Sequence[Tensor] | Mapping[str, Tensor] | None = None,
) -> ParameterCounts:
    """Print the shapes and the parameters of each layer, and return the totals.

    Give the shape of each argument of `net`, or its one argument itself as `input`.

    Examples:
        >>> yuloh.summary(nn.Sequential(nn.Linear(4, 2), nn.ReLU()), (None, 4))
        Layer       Input shape  Output shape  Parameters
        -------------------------------------------------
        0 (Linear)  [1, 4]       [1, 2]                10
        1 (ReLU)    [1, 2]       [1, 2]                 0
        -------------------------------------------------
        Parameters: 10, of which 10 are trained
        Memory: 0.00 MiB of parameters, 0.00 MiB of layer outputs
        {'total_params': 10, 'trainable_params': 10}
    """
    if input is not None and input_size is None and dtypes is None:
        inputs: Sequence[object] = [input]
    elif input is None and input_size is not None:
        inputs = stand_ins(input_size, dtypes)
    else:
        raise ValueError("give either input_size, with any dtypes, or input")
    calls: list[tuple[Layer, str, str]] = []
    outputs: list[float] = []

    def watch(layer: Layer, args: tuple[object, ...], result: object) -> None:
        if own_parameter_count(layer) or not layer.sublayers():
            calls.append((layer, shapes(args), shapes(result)))
            outputs.append(_megabytes(tensors_in(result)))

    trial_run(net, inputs, watch)
    paths = {layer: path for path, layer in net.named_sublayers()}
    rows = [
        [f"{paths.get(part, '')} ({type(part).__name__})", *seen, own_parameter_count(part)]
        for part, *seen in calls
    ]
    print_table(["Layer", "Input shape", "Output shape", "Parameters"], rows)
    held = net.parameters()  # a shared one is listed once
    total = sum(parameter._type.size for parameter in held)
    trained = sum(parameter._type.size for parameter in held if not parameter.stop_gradient)
    print(f"Parameters: {total:,}, of which {trained:,} are trained")
    memory = f"{_megabytes(held):.2f} MiB of parameters, {sum(outputs):.2f} MiB of layer outputs"
    print(f"Memory: {memory}")
    return {"total_params": total, "trainable_params": trained}
