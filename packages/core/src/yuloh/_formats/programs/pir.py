"""Reading the JSON form of a program."""

from __future__ import annotations

import json
import math
from typing import Final, TypeVar

from yuloh._array import dtypes
from yuloh._formats.files import FormatError, damaged
from yuloh._formats.programs.model import (
    DEEPEST,
    ELEMENT_TAGS,
    VERSION,
    Attribute,
    Block,
    GrowingType,
    Kind,
    Model,
    Operator,
    Parameter,
    TensorType,
    Type,
    Value,
    VectorType,
    declared_shape,
    too_deep,
)

T = TypeVar("T")
_ELEMENTS: Final = {f"0.t_{tag}": dtype for dtype, tag in ELEMENT_TAGS.items()} | {
    "0.t_index": dtypes.int64
}
_DTYPES: Final[dict[str, dtypes.DType]] = {dtype.label: dtype for dtype in dtypes.DType}
_DIALECTS: Final = {"0": "builtin.", "1": "", "2": "cf.", "pd_op": ""}
_NOT_FINITE: Final = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_KINDS: Final[dict[str, Kind]] = {
    "0.a_bool": "bool", "0.a_i32": "i32", "0.a_i64": "i64", "0.a_index": "i64", "0.a_f32": "f32",
    "0.a_f64": "f64", "0.a_c64": "c64", "0.a_c128": "c128", "0.a_str": "str", "0.a_array": "array",
    "0.a_tensorname": "str", "1.a_layout": "str", "1.a_intarray": "intarray", "1.a_dtype": "dtype",
    "1.a_place": "place",
}  # fmt: skip
_WORDS: Final = {dict: "an object", list: "a list", str: "text", int: "an integer", bool: "a flag"}


def _expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind) or (kind is int and not -(1 << 63) <= value < 1 << 64):  # type: ignore[operator]  # an int
        raise damaged(f"{what} is not {_WORDS[kind]}")
    return value


def _get(node: object, key: str, kind: type[T], what: str) -> T:
    return _expect(_expect(node, dict, what).get(key), kind, f'the "{key}" of {what}')


def _float(number: object) -> float:
    if isinstance(number, str) and number in _NOT_FINITE:
        return _NOT_FINITE[number]
    return number if isinstance(number, float) else float(_expect(number, int, "a number"))


def _attribute(node: object, nested: bool = False) -> Attribute:
    tag, fields = _get(node, "#", str, "an attribute"), _expect(node, dict, "an attribute")
    data, what = fields.get("D", fields.get("VD")), f"an attribute of the kind {tag}"
    if tag == "1.a_scalar":
        name, *parts = _expect(data, list, what) or [None]
        if name in ("complex64", "complex128"):
            return _attribute({"#": "0.a_c128", "D": parts})
        stored = "0.a_bool" if name == "bool" else "0.a_i64" if "int" in str(name) else "0.a_f64"
        return _attribute({"#": stored, "D": parts[0] if parts else None})
    if tag not in _KINDS:
        raise FormatError(f"has an attribute of the unknown kind {tag!r}")
    match kind := _KINDS[tag]:
        case "bool":
            return Attribute(kind, _expect(data, bool, what))
        case "i32" | "i64":
            return Attribute(kind, _expect(data, int, what))
        case "f32" | "f64":
            return Attribute(kind, _float(data))
        case "c64" | "c128":
            if len(parts := _expect(data, list, what)) != 2:
                raise damaged(f"{what} does not have two parts")
            return Attribute(kind, complex(*map(_float, parts)))
        case "str":
            return Attribute(kind, _expect(data, str, what))
        case "array":
            if nested:
                raise too_deep()
            return Attribute(kind, tuple(_attribute(x, True) for x in _expect(data, list, what)))
        case "intarray":
            return Attribute(kind, tuple(_expect(n, int, what) for n in _expect(data, list, what)))
        case "dtype":
            if (name := _expect(data, str, what)) not in _DTYPES and "Undefined" not in name:
                raise FormatError(f"uses the unknown dtype {name!r}")
            return Attribute(kind, _DTYPES.get(name))
        case "place":
            return Attribute(kind, (0, 0, ""))  # a program runs wherever its tensors are


def _attributes(nodes: object) -> dict[str, Attribute]:
    return {
        _get(node, "N", str, "an attribute"): _attribute(_get(node, "AT", dict, "an attribute"))
        for node in _expect(nodes, list, "a list of attributes")
    }


def _type(node: object, nested: bool = False) -> Type:
    tag = _get(node, "#", str, "a type")
    if tag == "NULL":
        return None
    if tag == "0.t_vec":
        if nested:
            raise too_deep()
        return VectorType(tuple(_type(item, True) for item in _get(node, "D", list, "a type")))
    if tag not in ("0.t_dtensor", "1.t_dense_tensor_array"):
        raise FormatError(f"has a value of the unknown type {tag!r}")
    element, lengths, *_ = *_get(node, "D", list, "a type"), None, None
    name = _get(element, "#", str, "an element type")
    if name == "NULL":  # an array that was made before anything was put in it
        name = "0.t_f32"
    if name not in _ELEMENTS:
        raise FormatError(f"has a tensor of the unknown element type {name!r}")
    tensor = TensorType(_ELEMENTS[name], declared_shape(_expect(lengths, list, "a shape")))
    return tensor if tag == "0.t_dtensor" else GrowingType(tensor)


def _flags(attributes: dict[str, Attribute], name: str) -> tuple[object, ...]:
    found = attributes[name].plain() if name in attributes else ()
    return found if isinstance(found, tuple) else ()


class _Reader:
    def __init__(self) -> None:
        self.parameters: list[Parameter] = []
        self._visible: dict[int, Value] = {}

    def _define(self, node: object, key: str, own: list[int]) -> Value:
        number = _get(node, key, int, "a value")
        value = Value(_type(_get(node, "TT", dict, "a value")))
        if number in self._visible:
            raise damaged(f"the value {number} is defined twice")
        if number:
            self._visible[number] = value
            own.append(number)
        return value

    def _operand(self, node: object) -> Value | None:
        number = _get(node, "%", int, "an operand")
        if number and number not in self._visible:
            raise damaged(f"the value {number} is used where it is not defined")
        return self._visible.get(number)

    def _parameter(self, node: dict[str, object], own: list[int]) -> None:
        name = _expect([None, *_get(node, "A", list, "a parameter")][-1], str, "a parameter's name")
        flags = [*_expect(node.get("OA", []), list, "a parameter's flags"), 1, 1, 1]
        if isinstance(flags[0], dict):  # the first version names them
            named = _attributes(node["OA"])
            flags = [all(_flags(named, k)) for k in ("persistable", "stop_gradient", "trainable")]
        value = self._define(node.get("O"), "%", own)
        value.stop_gradient = bool(flags[1])
        self.parameters.append(Parameter(name, value, bool(flags[0]), bool(flags[2])))

    def _operator(self, node: dict[str, object], depth: int, own: list[int]) -> Operator:
        dialect, _, bare = _get(node, "#", str, "an operator").partition(".")
        name = _DIALECTS.get(dialect, f"{dialect}.") + bare
        what = f"the operator {name}"
        operands = [self._operand(item) for item in _get(node, "I", list, what)]
        regions = _expect(node.get("regions", []), list, f"the regions of {what}")
        blocks = [self.region(region, depth + 1) for region in regions]
        results = [self._define(item, "%", own) for item in _get(node, "O", list, what)]
        stops = _flags(_attributes(node.get("OA", [])), "stop_gradient")
        for value, flag in zip(results, stops, strict=False):
            value.stop_gradient = bool(flag)
        return Operator(name, operands, results, _attributes(node.get("A", [])), blocks)

    def region(self, region: object, depth: int) -> Block:
        if depth > DEEPEST:
            raise too_deep()
        blocks = _get(region, "blocks", list, "a region")
        if len(blocks) > 1:
            raise damaged("a region has several blocks")
        own: list[int] = []
        block = Block([], [])
        for node in blocks:
            block.arguments += [
                self._define(x, "#", own) for x in _get(node, "args", list, "a block")
            ]
            for item in _get(node, "ops", list, "a block"):
                if _get(item, "#", str, "an operator") == "p":
                    self._parameter(item, own)
                else:
                    block.operators.append(self._operator(item, depth, own))
        for number in own:
            del self._visible[number]
        return block


def _parsed(data: bytes) -> object:
    try:
        return json.loads(data)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        ends = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = "is truncated" if ends else "is truncated or damaged"
        raise FormatError(
            f"{cause}: its JSON fails at character {error.pos:,} ({error.msg})"
        ) from None
    except UnicodeDecodeError as error:
        raise FormatError(f"is not text in UTF-8: see byte {error.start:,}") from None
    except ValueError:
        raise damaged("it has a number with too many digits") from None


def read_pir(data: bytes) -> Model:
    """Return the program that the text of a `.json` file describes."""
    document = _parsed(data)
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise FormatError("is JSON, but not an exported program")
    version = header.get("version")
    if version not in range(1, VERSION + 1):
        raise FormatError(f"has the unknown version {version!r}; versions 1 to {VERSION} are read")
    regions = _get(_get(document, "program", dict, "the file"), "regions", list, "the program")
    if len(regions) != 1:
        raise damaged("the program does not have exactly one region")
    reader = _Reader()
    body = reader.region(regions[0], 0)
    return Model(reader.parameters, body)
