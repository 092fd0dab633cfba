"""A lowered program as the model of a PIR file, with the values of its parameters."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Container, Iterable, Sequence
from typing import Final, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import is_open
from yuloh._array.dtypes import DType
from yuloh._array.places import Place
from yuloh._array.protocol import HostArray
from yuloh._engine import graph
from yuloh._engine.tensor import to_host
from yuloh._formats.export import program as lowered
from yuloh._formats.programs.model import (
    ELEMENT_TAGS,
    Attribute,
    Block,
    Model,
    Operator,
    Parameter,
    TensorType,
    Value,
    VectorType,
)  # fmt: skip

_MOST_INLINE: Final = 1024  # elements of a constant that the program itself holds
_ANYWHERE: Final = Attribute("place", (0, 0, ""))
_ON_CPU: Final = Attribute("place", (1, 0, ""))
_ZERO: Final = np.float64(0)
_INLINE_DTYPES: Final = (dtypes.bool, dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)


# Paddle's predictor merges one of the first into one of the second whatever their dtype, but can
# run the result only in float32: otherwise it fails, or leaves the second out.
_MERGED: Final = frozenset({"add", "subtract", "multiply", "matmul", "transpose", "softplus"})
_MERGING: Final = frozenset({
    "abs", "clip", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "mish", "relu", "relu6",
    "sigmoid", "sqrt", "swish", "tanh",
})  # fmt: skip


def attribute(value: object) -> Attribute:
    """Return an option of a `foreign` operator with the kind that its Python type stands for."""
    match value:
        case Attribute():
            return value
        case bool() | np.bool_():
            return Attribute("bool", bool(value))
        case np.integer():
            return Attribute("i64", int(value))
        case np.float64():
            return Attribute("f64", float(value))
        case int() if -(1 << 31) <= value < 1 << 31:
            return Attribute("i32", value)
        case float():
            return Attribute("f32", float(np.float32(value)))
        case str():
            return Attribute("str", value)
        case DType():
            return Attribute("dtype", value)
        case Place():
            return _ANYWHERE
        case np.ndarray():
            return Attribute("intarray", tuple(value.tolist()))
        case list() | tuple():
            return Attribute("array", tuple(map(attribute, value)))
    raise lowered.refusal("PIR", [(f"the option {value!r}, which no attribute can hold", None)])


def _type(value: graph.Value) -> TensorType:
    dtype = value.type.dtype
    if dtype not in ELEMENT_TAGS:
        raise lowered.refusal("PIR", [(f"a tensor of {dtype.label}", None)])
    return TensorType(dtype, tuple(-1 if is_open(n) else n for n in value.shape))


class Builder:
    """Gives `model`, and in `arrays` its parameters' values. Constants are named after `label`."""

    def __init__(self, program: lowered.Program, label: str) -> None:
        self._program, self._label = program, label
        self._values: ChainMap[graph.Value, Value] = ChainMap()
        self._copies: dict[graph.Value, Value] = {}  # the latest of each in this block
        self._operators: list[Operator] = []
        self._makers: dict[graph.Value, str] = {}
        self.arrays: Final[dict[str, HostArray]] = {}
        self.model: Final = Model([], Block([], self._operators))
        self._taken = {*program.inputs, *(part.name for part in program.state.values())}
        for value, part in program.state.items():
            self._parameter(value, to_host(part.tensor), part.name, part.trainable)
        for value, name in zip(program.body.arguments, program.inputs, strict=True):
            type = _type(value)
            shape, made = np.array(type.shape, np.int64), Value(type, not type.dtype.inexact)
            self._add("data", [], [made], name=name, shape=shape, dtype=type.dtype, place=_ANYWHERE)
            self._values[value] = made
        outputs = self._run(program.body)
        news = self._own(program.writes.values(), program.state)
        for old, new in zip(program.writes, news, strict=True):
            self._add("assign_out_", [new, self._read(old)], [Value(new.type)])
        for column, (y, name) in enumerate(zip(outputs, program.outputs, strict=True)):
            self._add("fetch", [y], [Value(y.type)], name=name, col=column)

    def declare(self, name: str, array: HostArray) -> None:
        """Add a parameter that the program does not read, unless it has one of that name."""
        if name not in self.arrays:
            type = TensorType(dtypes.FROM_NUMPY[array.dtype], array.shape)
            self.model.parameters.append(Parameter(name, Value(type), trainable=False))
            self.arrays[name] = array

    def _add(
        self, operator: str, operands: Sequence[Value | None], results: Sequence[Value], /,
        **attrs: object,
    ) -> Operator:  # fmt: skip
        options = {name: attribute(value) for name, value in attrs.items()}
        self._operators.append(Operator(operator, list(operands), list(results), options))
        return self._operators[-1]

    def _parameter(
        self, value: graph.Value, array: HostArray, name: str | None, trains: bool
    ) -> None:
        if name is None or name in self.arrays:
            names = (
                f"{name or self._label}_{count}" for count in itertools.count(len(self.arrays))
            )
            name = next(new for new in names if new not in self._taken and new not in self.arrays)
        made = self._values.maps[-1][value] = Value(_type(value), not trains)
        self.model.parameters.append(Parameter(name, made, trainable=trains))
        self.arrays[name] = array

    def _constant(self, value: graph.Value, array: HostArray) -> None:
        """Make a constant by an operator if it is small and plain, and else as a parameter."""
        dtype, made = value.type.dtype, Value(_type(value))
        shape = np.array(array.shape, np.int64)
        if dtype is dtypes.int64 and array.ndim == 1 and array.size <= _MOST_INLINE:
            self._add("full_int_array", [], [made], value=list(array), dtype=dtype, place=_ON_CPU)
            self._values[value] = made
            return
        numbers = array.real.astype(np.float64)
        # Paddle cannot read a NaN back, and keeps each number as a float64.
        with np.errstate(invalid="ignore"):
            plain = bool((numbers.astype(array.dtype) == array).all())
        bits = numbers.view(np.int64)
        if plain and (not array.size or (bits == bits.flat[0]).all()):
            fill = numbers.flat[0] if array.size else _ZERO
            place = _ON_CPU if array.size == 1 else _ANYWHERE
            self._add("full", [], [made], shape=shape, value=fill, dtype=dtype, place=place)
        elif plain and dtype in _INLINE_DTYPES and array.size <= _MOST_INLINE:
            blank, how = Value(made.type), {"dtype": dtype, "place": _ANYWHERE}
            self._add("full", [], [blank], shape=shape, value=_ZERO, **how)
            self._add(
                "assign_value_",
                [blank],
                [made],
                shape=array.shape,
                values=list(numbers.flat),
                **how,
            )
        else:
            self._parameter(value, array, None, False)
            return
        self._values[value] = made

    def _read(self, value: graph.Value) -> Value:
        if value not in self._values:
            self._constant(value, self._program.constants[value])
        return self._values[value]

    def _copy(self, value: Value) -> Value:
        return self._add("assign", [value], [Value(value.type, value.stop_gradient)]).results[0]

    def _own(self, values: Iterable[graph.Value], shared: Container[graph.Value]) -> list[Value]:
        """Return `values`, with copies of those that are `shared` or repeated."""
        found, seen = [], set()
        for value in values:
            # Each copy is of the one before, since Paddle merges equal operators.
            own = self._read(value)
            if value in seen or value in shared:
                own = self._copies[value] = self._copy(self._copies.get(value, own))
            found.append(own)
            seen.add(value)
        return found

    def _run(self, block: lowered.Block) -> list[Value]:
        for step in block.steps:
            self._step(step)
        made = {value for step in block.steps for value in lowered.flattened(step.results)}
        return self._own(block.results, set(block.results) - made)

    def _block(self, block: lowered.Block) -> Block:
        arguments = [Value(_type(x), not x.type.dtype.inexact) for x in block.arguments]
        outer = self._values, self._operators, self._copies
        self._copies = {}
        self._values = self._values.new_child(dict(zip(block.arguments, arguments, strict=True)))
        self._operators = operators = list[Operator]()
        self._add("cf.yield", self._run(block), [])
        self._values, self._operators, self._copies = outer
        return Block(arguments, operators)

    def _operand(self, slot: lowered.Slot) -> Value | None:
        if not isinstance(slot, list):
            return None if slot is None else self._read(slot)
        items = self._own(slot, ())
        type = VectorType(tuple(item.type for item in items))
        packed = Value(type, all(item.stop_gradient for item in items))
        return self._add("builtin.combine", items, [packed]).results[0]

    def _would_merge(self, step: lowered.Step) -> bool:
        x = next(lowered.flattened(step.operands), None)
        if x is None or x.type.dtype is dtypes.float32 or self._makers.get(x) not in _MERGED:
            return False
        return step.name in _MERGING or (self._makers[x], step.name) == ("transpose", "reshape")

    def _step(self, step: lowered.Step) -> None:
        operands = list(map(self._operand, step.operands))
        if step.name == lowered.WHILE:  # Paddle's loop uses up what it starts from
            operands = [self._copy(x) for x in self._own(lowered.flattened(step.operands), ())]
        elif self._would_merge(step):
            operands[0] = self._copy(cast(Value, operands[0]))
        self._makers.update(dict.fromkeys(lowered.flattened(step.results), step.name))
        stops = not step.blocks and all(x is None or x.stop_gradient for x in operands)
        for value in lowered.flattened(step.results):
            self._values[value] = Value(_type(value), stops or not value.type.dtype.inexact)
        results = [
            Value(VectorType(tuple(map(_type, slot))), stops)
            if isinstance(slot, list)
            else self._values[slot]
            for slot in step.results
        ]
        blocks = list(map(self._block, step.blocks))
        self._add(step.name, operands, results, **step.attrs).blocks = blocks
        for slot, result in zip(step.results, results, strict=True):
            if isinstance(slot, list):
                self._add("builtin.split", [result], [self._values[value] for value in slot])
