"""A lowered program as an ONNX graph, with each operator fitted to the schema of one opset."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import onnx
from onnx import defs, helper

from yuloh._array.dims import is_open
from yuloh._array.dtypes import DType
from yuloh._array.protocol import HostArray
from yuloh._engine.graph import Value
from yuloh._engine.tensor import to_host
from yuloh._formats.export.program import IF, WHILE, Block, Program, Step, flattened

_NAMES: Final = {IF: "If", WHILE: "Loop"}
_TYPE_NAMES: Final = {
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "float8e4m3fn",
    "float8_e5m2": "float8e5m2",
}


def _element(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


class _Signature(NamedTuple):
    inputs: Sequence[str]
    types: Sequence[frozenset[str]]  # of each input; the last goes for any further ones
    attributes: Mapping[str, bool]  # whether each is a list


@functools.cache
def _signature(name: str, opset: int) -> _Signature | None:
    try:
        schema = defs.get_schema(name, opset)
    except defs.SchemaError:
        return None
    inputs = schema.inputs
    lists = {key: str(item.type).endswith("S") for key, item in schema.attributes.items()}
    return _Signature([x.name for x in inputs], [frozenset(x.types) for x in inputs], lists)


class Fitted(NamedTuple):
    """The inputs and attributes of a node."""

    inputs: list[Value | None]
    attrs: dict[str, object]


def fitted(step: Step, opset: int, constants: Mapping[Value, HostArray]) -> Fitted | None:
    """Return `step` as `opset` has it, or None if that cannot say it."""
    inputs = [slot for x in step.operands for slot in (x if isinstance(x, list) else [x])]
    signature, options, attrs = (
        _signature(_NAMES.get(step.name, step.name), opset),
        dict(step.attrs),
        {},
    )
    if signature is None or opset < int(str(options.pop("opset", 0))):
        return None
    if step.blocks:
        return Fitted(inputs, {})
    for key, option in options.items():
        if isinstance(option, Value) and key in signature.inputs:
            position = signature.inputs.index(key)
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = option
        elif key not in signature.attributes or (
            isinstance(option, Value) and option not in constants
        ):
            return None
        elif isinstance(option, Value):
            values = constants[option]
            attrs[key] = values.tolist() if signature.attributes[key] else values.item()
        else:
            attrs[key] = _element(option) if isinstance(option, DType) else option
    for position, x in enumerate(inputs):
        label = "" if x is None else _TYPE_NAMES.get(x.type.dtype.label, x.type.dtype.label)
        if (
            label
            and f"tensor({label})" not in signature.types[min(position, len(signature.types) - 1)]
        ):
            return None
    return Fitted(inputs, attrs)


class Builder:
    """Gives `graph` without its initializers, and their values by name in `arrays`."""

    def __init__(self, program: Program, opset: int) -> None:
        self._program, self._opset = program, opset
        self._names = dict(zip(program.body.arguments, program.inputs, strict=True))
        self._taken = {*program.inputs}
        self._count = itertools.count()
        self._lengths: dict[int, str] = {}
        self.arrays: Final[dict[str, HostArray]] = {}
        outputs = [self._fresh(name) for name in program.outputs]
        for value, part in program.state.items():
            self._names[value] = self._fresh(part.name or "state")
            self.arrays[self._names[value]] = to_host(part.tensor)
        inputs = [self._declared(x, self._names[x], True) for x in program.body.arguments]
        self.graph: Final = self._graph(program.body, inputs, outputs, top=True)

    def _fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            name = f"{wish}_{next(self._count)}"
        self._taken.add(name)
        return name

    def _declared(self, value: Value, name: str, top: bool = False) -> onnx.ValueInfoProto:
        # Only the model's own inputs and outputs name their open lengths: a loop's may change.
        shape = [
            (self._lengths.setdefault(n, f"{name}_{axis}") if top else None) if is_open(n) else n
            for axis, n in enumerate(value.shape)
        ]
        return helper.make_tensor_value_info(name, _element(value.type.dtype), shape)

    def _read(self, value: Value | None) -> str:
        if value is None:
            return ""
        if value not in self._names:
            self._names[value] = self._fresh("constant")
            self.arrays[self._names[value]] = self._program.constants[value]
        return self._names[value]

    def _graph(
        self,
        block: Block,
        inputs: list[onnx.ValueInfoProto],
        outputs: Sequence[str],
        top: bool = False,
    ) -> onnx.GraphProto:
        nodes, declared = list(map(self._node, block.steps)), []
        for value, name in zip(block.results, outputs, strict=True):
            nodes.append(
                helper.make_node("Identity", [self._read(value)], [name], self._fresh("output"))
            )
            declared.append(self._declared(value, name, top))
        return helper.make_graph(nodes, self._fresh("model" if top else "block"), inputs, declared)

    def _block(self, block: Block, loops: bool = False) -> onnx.GraphProto:
        inputs = [
            helper.make_tensor_value_info(self._fresh(name), element, [])
            for name, element in (("turn", onnx.TensorProto.INT64), ("more", onnx.TensorProto.BOOL))
            if loops
        ]
        for value in block.arguments:
            self._names[value] = self._fresh("carried")
            inputs.append(self._declared(value, self._names[value]))
        return self._graph(block, inputs, [self._fresh("result") for _ in block.results])

    def _node(self, step: Step) -> onnx.NodeProto:
        name = _NAMES.get(step.name, step.name)
        found = fitted(step, self._opset, self._program.constants)
        if found is None:
            raise ValueError(f"opset {self._opset} has no such {name}")
        inputs, attrs = list(map(self._read, found.inputs)), found.attrs
        if step.name == IF:
            attrs["then_branch"], attrs["else_branch"] = map(self._block, step.blocks)
        elif step.name == WHILE:
            inputs, attrs["body"] = ["", *inputs], self._block(step.blocks[0], loops=True)
        results = list(flattened(step.results))
        self._names.update((value, self._fresh(name.lower())) for value in results)
        node = helper.make_node(name, inputs, [self._names[x] for x in results], self._fresh(name))
        node.attribute.extend(helper.make_attribute(*pair) for pair in attrs.items())
        return node
