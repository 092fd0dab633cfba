"""A graph as an `.onnx` file, with a second file for weights that are too large for it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Final

import onnx
from onnx import helper, numpy_helper

from yuloh._array.protocol import HostArray
from yuloh._formats.export.lowering import lower
from yuloh._formats.export.onnx import complex_parts, doubles, networks, quantized, tensors
from yuloh._formats.export.onnx.building import Builder, fitted
from yuloh._formats.export.program import Program, Source, Step, refusal
from yuloh._formats.export.rules import Target
from yuloh._formats.files import raw_bytes, replacing
from yuloh._version import __version__

FIRST_OPSET: Final = 9
_LAST_OPSET: Final = min(23, onnx.defs.onnx_opset_version())
MOST_INSIDE = (1 << 31) - (1 << 26)  # bytes of weights in a protobuf message, which ends at 2 GiB
_LEAST_OUTSIDE: Final = 1024  # smaller tensors may be shapes, which checkers must be able to read
_PAGE: Final = 1 << 12


def _lowered(source: Source, opset: int, raises_opset: bool) -> tuple[Program, int]:
    rules = [tensors.rule, networks.rule, quantized.rule]
    program = lower(
        source, Target("onnx", rules, doubles.formula, complex_parts.rule, False, opset)
    )

    def earliest(step: Step) -> int | None:
        later = range(opset, _LAST_OPSET + 1)
        return next((n for n in later if fitted(step, n, program.constants) is not None), None)

    needs = [(step, earliest(step)) for step in program.body.walk()]
    problems = [
        (f"the operator {step.name} as it is used here, which no opset has", step.line)
        for step, need in needs
        if need is None
    ]
    problems += [
        (f"a write to {program.state[old].name or 'a tensor'} that the next call would read", None)
        for old in program.writes
    ]
    if problems:
        raise refusal("ONNX", problems)
    least = max((need or 0 for _, need in needs), default=opset)
    if least == opset:
        return program, opset
    if raises_opset:
        return _lowered(source, least, raises_opset)
    late = [(f"{step.name} needs opset {need}", step.line) for step, need in needs if need != opset]
    raise refusal(f"ONNX opset {opset}; give opset_version={least} or more, or leave it out", late)


def _outside(name: str, array: HostArray, file: IO[bytes], location: str) -> onnx.TensorProto:
    """Write `array` to `file`, where a runtime can map it, and return the pointer to it."""
    file.write(bytes(-file.tell() % _PAGE))
    tensor = onnx.TensorProto(
        name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        data_location=onnx.TensorProto.EXTERNAL,
    )  # fmt: skip
    for key, value in {"location": location, "offset": file.tell(), "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    file.write(raw_bytes(array).data)
    return tensor


def _check(model: onnx.ModelProto, outside: Mapping[str, HostArray]) -> None:
    """Check the graph, taking for inputs the weights that are not in it."""
    count = len(model.graph.input)
    model.graph.input.extend(
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in outside.items()
    )
    onnx.checker.check_model(model, full_check=True)
    del model.graph.input[count:]


def save(source: Source, path: Path, opset: int, raises_opset: bool) -> None:
    """Write `source` for `opset`, or with `raises_opset` for the first from there that fits."""
    if not FIRST_OPSET <= opset <= _LAST_OPSET:
        raise ValueError(f"opset_version must be from {FIRST_OPSET} to {_LAST_OPSET}, not {opset}")
    program, opset = _lowered(source, opset, raises_opset)
    builder, opsets = Builder(program, opset), [helper.make_opsetid("", opset)]
    model = helper.make_model(
        builder.graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="yuloh", producer_version=__version__,
    )  # fmt: skip
    large = {
        name: array for name, array in builder.arrays.items() if array.nbytes >= _LEAST_OUTSIDE
    }
    weights = model.graph.initializer
    weights.extend(
        numpy_helper.from_array(a, name) for name, a in builder.arrays.items() if name not in large
    )
    _check(model, large)
    with contextlib.ExitStack() as stack:
        draft = stack.enter_context(replacing(path))
        if sum(array.nbytes for array in large.values()) + model.ByteSize() <= MOST_INSIDE:
            weights.extend(numpy_helper.from_array(array, name) for name, array in large.items())
        else:
            data = path.with_name(f"{path.name}.data")
            with stack.enter_context(replacing(data)).open("wb") as file:
                weights.extend(_outside(*pair, file, data.name) for pair in large.items())
        draft.write_bytes(model.SerializeToString())
