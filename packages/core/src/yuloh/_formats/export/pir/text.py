"""The JSON form of a PIR program."""

from __future__ import annotations

import itertools
import json
import math
from typing import Final, TypeAlias, cast

from yuloh._array.dtypes import DType
from yuloh._formats.programs.model import (
    ELEMENT_TAGS,
    VERSION,
    Attribute,
    Block,
    Model,
    Operator,
    Parameter,
    TensorType,
    Type,
    Value,
    VectorType,
)  # fmt: skip

Json: TypeAlias = dict[str, object]
_DIALECTS: Final = {"builtin": 0, "": 1, "cf": 2}


def _type(type: Type) -> Json:
    if isinstance(type, VectorType):
        return {"#": "0.t_vec", "D": list(map(_type, type.items))}
    dtype, shape = cast(TensorType, type)  # exports have no other kind
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{ELEMENT_TAGS[dtype]}"}, shape, "NCHW", [], 0]}


def _attribute(attribute: Attribute) -> Json:
    kind, value = attribute
    tag = f"{int(kind in ('intarray', 'dtype', 'place'))}.a_{kind}"
    if kind == "array":
        return {"#": tag, "D": list(map(_attribute, cast("tuple[Attribute, ...]", value)))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"#": tag, "VD": "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"}
    return {"#": tag, "D": value.label if isinstance(value, DType) else value}


def _flags(name: str, flags: list[bool]) -> Json:
    array = Attribute("array", tuple(Attribute("bool", flag) for flag in flags))
    return {"AT": _attribute(array), "N": name}


class _Writer:
    def __init__(self) -> None:
        self._numbers: dict[Value | None, int] = {None: 0}
        self._results, self._arguments = itertools.count(1), itertools.count(-1, -1)
        self._regions = itertools.count()

    def _result(self, value: Value) -> Json:
        self._numbers[value] = next(self._results)
        return {"%": self._numbers[value], "TT": _type(value.type)}

    def _parameter(self, parameter: Parameter) -> Json:
        flags = (parameter.persistable, parameter.value.stop_gradient, parameter.trainable)
        return {
            "#": "p", "A": [0, 1, 1, parameter.name], "DA": [], "O": self._result(parameter.value),
            "OA": list(map(int, flags)), "QA": [],
        }  # fmt: skip

    def _operator(self, operator: Operator) -> Json:
        dialect, _, name = operator.name.rpartition(".")
        stops = [value.stop_gradient for value in operator.results]
        flags = [_flags("stop_gradient", stops)] if stops else []
        found: Json = {
            "#": f"{_DIALECTS[dialect]}.{name}",
            "A": [
                {"AT": _attribute(value), "N": key} for key, value in operator.attributes.items()
            ],
            "I": [{"%": self._numbers[value]} for value in operator.operands],
            "O": list(map(self._result, operator.results)),
            "OA": [_flags("persistable", [True]), *flags] if name == "fetch" else flags,
        }
        if operator.blocks:
            found["regions"] = [self.region(block, []) for block in operator.blocks]
        return found

    def region(self, block: Block, parameters: list[Parameter]) -> Json:
        number = next(self._regions)
        self._numbers.update(zip(block.arguments, self._arguments, strict=False))
        arguments = [{"#": self._numbers[x], "TT": _type(x.type)} for x in block.arguments]
        operators = [*map(self._parameter, parameters), *map(self._operator, block.operators)]
        inner = {"#": f"block_{number}", "args": arguments, "ops": operators}
        return {"#": f"region_{number}", "blocks": [inner]}


def program_text(model: Model) -> bytes:
    """Return the contents of the `.json` file of `model`."""
    file = {
        "base_code": {"magic": "pir", "trainable": True, "version": VERSION},
        "program": {"regions": [_Writer().region(model.body, model.parameters)]},
    }
    return json.dumps(file, separators=(",", ":"), allow_nan=False).encode()
