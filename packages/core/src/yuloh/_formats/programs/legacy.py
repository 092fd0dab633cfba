"""Reading the protobuf form of a program, whose variables may be assigned many times."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable
from typing import Final, NamedTuple

from yuloh._array import dtypes
from yuloh._formats.files import FormatError, damaged
from yuloh._formats.programs.legacy_operators import SPELLINGS, Spelling, modernise
from yuloh._formats.programs.model import (
    DEEPEST,
    Attribute,
    Block,
    GrowingType,
    Model,
    Operator,
    Parameter,
    TensorType,
    Type,
    Value,
    declared_shape,
    too_deep,
)
from yuloh._formats.programs.wire import Message
from yuloh._formats.records import DTYPES

_NEWEST: Final = 3_999_999  # versions are written as major, minor and patch, of three digits each
_TENSOR, _ARRAY = 7, 13
_VARIABLE, _VARIABLES = 13, 14  # the kinds of attributes that name variables
_EMPTY: Final = "@EMPTY@"
# Operators whose single numbers had the shape [1] before there were 0-d tensors.
_ONCE_VECTORS: Final = frozenset(
    [
        "slice",
        "strided_slice",
        "sum",
        "mean",
        "mean_all",
        "max",
        "min",
        "prod",
        "all",
        "any",
        "amax",
        "amin",
        "argmax",
        "argmin",
        "numel",
        "p_norm",
        "logsumexp",
        "frobenius_norm",
        "squeeze",
        "dot",
        "matmul",
        "legacy_matmul",
        "equal_all",
        "allclose",
    ]
)
# The operand that each attribute is today, for attributes that may name variables.
_OPERAND_OF: Final = {"axis": 1, "kernel_size": 1, "output_size": 2, "p": 2, "pad_value": 1}


def _scalar(message: Message) -> Attribute:
    parts = message.message(5)
    return {
        1: Attribute("bool", bool(message.integer(2))),
        2: Attribute("i64", message.integer(3)),
        4: Attribute("c128", complex(parts.real(1, "d"), parts.real(2, "d"))),
    }.get(message.integer(1), Attribute("f64", message.real(4, "d")))


_ATTRIBUTES: Final[dict[int, Callable[[Message], Attribute]]] = {
    0: lambda m: Attribute("i32", m.integer(3)),
    1: lambda m: Attribute("f32", m.real(4, "f")),
    2: lambda m: Attribute("str", m.text(5)),
    3: lambda m: Attribute("array", tuple(Attribute("i32", n) for n in m.integers(6))),
    4: lambda m: Attribute("array", tuple(Attribute("f32", n) for n in m.floats(7, "f"))),
    5: lambda m: Attribute("array", tuple(Attribute("str", text) for text in m.texts(8))),
    6: lambda m: Attribute("bool", bool(m.integer(10))),
    7: lambda m: Attribute("array", tuple(Attribute("bool", bool(n)) for n in m.integers(11))),
    8: lambda m: Attribute("i32", m.integer(12)),
    9: lambda m: Attribute("i64", m.integer(13)),
    10: lambda m: Attribute("intarray", tuple(m.integers(14))),
    11: lambda m: Attribute("array", tuple(Attribute("i64", n) for n in m.integers(15))),
    12: lambda m: Attribute("array", tuple(Attribute("f64", n) for n in m.floats(16, "d"))),
    15: lambda m: Attribute("f64", m.real(19, "d")),
    16: lambda m: _scalar(m.message(20)),
    17: lambda m: Attribute("array", tuple(map(_scalar, m.messages(21)))),
}


class _Old(NamedTuple):
    """An operator as the file has it. `linked` are the attributes that name variables."""

    name: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Attribute]
    linked: dict[str, list[str]]

    def number(self, key: str) -> int:
        found = self.attributes[key].value if key in self.attributes else None
        if not isinstance(found, int):
            raise damaged(f"the operator {self.name} lacks its attribute {key!r}")
        return found

    def only(self, slots: dict[str, list[str]], slot: str) -> str:
        if len(slots.get(slot, ())) != 1:
            raise damaged(f"the operator {self.name} does not have one {slot}")
        return slots[slot][0]


def _old(message: Message) -> _Old:
    inputs, outputs = (
        {slot.text(1): [x for x in slot.texts(2) if x != _EMPTY] for slot in message.messages(side)}
        for side in (1, 2)
    )
    attributes, linked = {}, {}
    for field in message.messages(4):
        name, kind = field.text(1), field.integer(2)
        if kind in (_VARIABLE, _VARIABLES):
            linked[name] = field.texts(17) + field.texts(18)
        elif kind not in _ATTRIBUTES:
            raise FormatError(f"has an attribute of the unknown kind {kind}")
        elif name in ("dtype", "out_dtype") and kind in (0, 9):
            attributes[name] = Attribute("dtype", DTYPES.get(field.integer(3 if kind == 0 else 13)))
        elif not name.startswith("op_"):
            attributes[name] = _ATTRIBUTES[kind](field)
    return _Old(message.text(3), inputs, outputs, attributes, linked)


def _type(message: Message) -> Type:
    kind = message.integer(1)
    if kind not in (_TENSOR, _ARRAY):
        return None
    description = message.message(3 if kind == _TENSOR else 4).message(1)
    dtype = DTYPES.get(description.integer(1))
    tensor = TensorType(dtype or dtypes.float32, declared_shape(description.integers(2)))
    return GrowingType(tensor) if kind == _ARRAY else tensor if dtype else None


class _Scope:
    """A block that is being translated, and the value that each variable has at this point."""

    def __init__(self, source: Message, parent: _Scope | None) -> None:
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.variables = source.messages(3)
        self.own = {variable.text(1): _type(variable.message(2)) for variable in self.variables}
        self.types: ChainMap[str, Type] = ChainMap(self.own, *(parent.types.maps if parent else ()))
        self.values: ChainMap[str, Value] = parent.values.new_child() if parent else ChainMap()
        self.block = Block([], [])
        for name, declared in self.own.items():
            if isinstance(declared, GrowingType):
                self.add("create_array", [], [self.assign(name)])

    def add(
        self, name: str, operands: list[Value | None], results: list[Value],
        attributes: dict[str, Attribute] | None = None, blocks: list[Block] | None = None,
    ) -> Value:  # fmt: skip
        """Append an operator, and return its first result."""
        operator = Operator(name, operands, results, attributes or {}, blocks or [])
        self.block.operators.append(operator)
        return results[0] if results else Value(None)

    def read(self, name: str) -> Value:
        if name not in self.values:
            raise damaged(f"the variable {name!r} is used before it has a value")
        return self.values[name]

    def assign(self, name: str) -> Value:
        self.values[name] = value = Value(self.types.get(name))
        return value

    def combined(self, names: list[str]) -> Value:
        return self.add("builtin.combine", [*map(self.read, names)], [Value(None)])

    def changed(self) -> list[str]:
        """Return the variables of outer blocks that this one has assigned."""
        return [name for name in self.values.maps[0] if name not in self.own]


class _Translator:
    def __init__(self, blocks: list[Message]) -> None:
        self._unread = dict(enumerate(blocks))
        self.parameters: list[Parameter] = []
        self.feeds: list[tuple[int, Operator]] = []

    def block(self, index: int, parent: _Scope | None, loops: bool = False) -> _Scope:
        """Translate a block. One that `loops` has an argument for each variable it changes."""
        if index not in self._unread:
            raise damaged(f"the block {index} is missing, or is used twice")
        source = self._unread.pop(index)
        scope = _Scope(source, parent)
        if scope.depth > DEEPEST:
            raise too_deep()
        for variable in scope.variables if parent is None else ():
            name = variable.text(1)
            if variable.integer(3) and isinstance(scope.own[name], TensorType):
                value = scope.assign(name)
                value.stop_gradient = bool(variable.integer(6))
                self.parameters.append(Parameter(name, value))
        operators = list(map(_old, source.messages(4)))
        if loops:
            names = self._assigned(operators, {index}, scope.depth)
            scope.block.arguments += [scope.assign(x) for x in names if x not in scope.own]
        for old in operators:
            self._operator(old, scope)
        return scope

    def _assigned(self, operators: list[_Old], seen: set[int], depth: int) -> dict[str, None]:
        """Return the variables that `operators` assign, there or in their blocks."""
        if depth > DEEPEST:
            raise too_deep()
        names: dict[str, None] = {}
        for old in operators:
            index = old.number("sub_block") if "sub_block" in old.attributes else None
            if index is None:
                names |= {name: None for slot in old.outputs.values() for name in slot}
            elif index in self._unread and index not in seen:
                seen.add(index)
                source = self._unread[index]
                own = {variable.text(1) for variable in source.messages(3)}
                inner = self._assigned(list(map(_old, source.messages(4))), seen, depth + 1)
                names |= {name: None for name in inner if name not in own}
        return names

    def _operator(self, old: _Old, scope: _Scope) -> None:
        if old.name == "feed":
            name = old.only(old.outputs, "Out")
            data = Operator("data", [], [scope.assign(name)], {"name": Attribute("str", name)})
            self.feeds.append((old.number("col"), data))
        elif old.name in ("fetch", "fetch_v2"):
            name = old.only(old.inputs, "X")
            named = {"name": Attribute("str", name), "col": Attribute("i32", old.number("col"))}
            scope.add("fetch", [scope.read(name)], [Value(scope.types.get(name))], named)
        elif old.name in ("conditional_block", "conditional_block_infer"):
            self._conditional(old, scope)
        elif old.name == "while":
            self._loop(old, scope)
        elif old.name == "select_input":
            _select(old, scope)
        elif old.name in SPELLINGS:
            _translate(old, SPELLINGS[old.name], scope)
        else:  # it is refused later, together with all the others
            results = [scope.assign(name) for slot in old.outputs.values() for name in slot]
            scope.add(f"{old.name} (of Paddle 2)", [], results)

    def _conditional(self, old: _Old, scope: _Scope) -> None:
        condition = scope.read(old.only(old.inputs, "Cond"))
        inner = self.block(old.number("sub_block"), scope)
        names = inner.changed()
        inner.add("cf.yield", [*map(inner.read, names)], [])
        otherwise = Block([], [Operator("cf.yield", [*map(scope.values.get, names)], [])])
        scope.add("if", [condition], [*map(scope.assign, names)], None, [inner.block, otherwise])

    def _loop(self, old: _Old, scope: _Scope) -> None:
        condition = old.only(old.inputs, "Condition")
        inner = self.block(old.number("sub_block"), scope, loops=True)
        names = inner.changed()
        inner.add("cf.yield", [*map(inner.read, [condition, *names])], [])
        first = [scope.read(condition), *map(scope.values.get, names)]
        scope.add("while", first, [*map(scope.assign, names)], None, [inner.block])


def _select(old: _Old, scope: _Scope) -> None:
    choices = old.inputs.get("X", [])
    if len(choices) != 2:
        raise damaged("a select_input does not have two choices")
    blocks = [Block([], [Operator("cf.yield", [scope.values.get(x)], [])]) for x in choices[::-1]]
    mask = scope.read(old.only(old.inputs, "Mask"))
    truth = scope.add("cast", [mask], [Value(None)], {"dtype": Attribute("dtype", dtypes.bool)})
    scope.add("if", [truth], [scope.assign(old.only(old.outputs, "Out"))], None, blocks)


def _operand(old: _Old, slots: list[str], scope: _Scope) -> Value | None:
    for slot in slots:
        if names := old.inputs.get(slot.rstrip("*")):
            return scope.combined(names) if slot.endswith("*") else scope.read(names[0])
    return None


def _adapted(old: _Old, name: str, operands: list[Value | None], scope: _Scope) -> str:
    """Mend the `operands` that differ by more than their names, and return the operator's name."""
    first = operands[0] if operands else None
    if name in ("split_with_num", "set_value"):
        del operands[1]
    elif name == "array_write":
        operands[0] = scope.read(old.only(old.outputs, "Out"))
    elif name == "slice" and first is not None and isinstance(first.type, GrowingType):
        if isinstance(scope.types.get(old.only(old.outputs, "Out")), GrowingType):
            return "slice_array"
        del operands[2]
        return "slice_array_dense"
    return name


def _translate(old: _Old, spelling: Spelling, scope: _Scope) -> None:
    operands = [_operand(old, list(slots), scope) for slots in spelling.operands]
    attributes = {spelling.renamed.get(key, key): value for key, value in old.attributes.items()}
    name = modernise(old.name, spelling.name, [x is not None for x in operands], attributes)
    name = _adapted(old, name, operands, scope)
    for key, names in old.linked.items():
        position = _OPERAND_OF.get(spelling.renamed.get(key, key))
        if position is None:
            name = f"{old.name} with a tensor for {key} (of Paddle 2)"
        else:
            operands += [None] * (position + 1 - len(operands))
            operands[position] = scope.read(names[0]) if len(names) == 1 else scope.combined(names)
    first = scope.types.get(["", *old.outputs.get(spelling.results[0], ())][-1])
    if isinstance(first, TensorType) and name in ("arange", "sum"):
        attributes["dtype"] = Attribute("dtype", first.dtype)
    results = [Value(first if index == 0 else None) for index in range(len(spelling.results))]
    scope.add(name, operands, results, attributes)
    for slot, value in zip(spelling.results, results, strict=True):
        names = old.outputs.get(slot.rstrip("*"), [])
        if slot.endswith("*"):
            scope.add("builtin.split", [value], [*map(scope.assign, names)])
        elif (
            names
            and name in _ONCE_VECTORS
            and isinstance(first, TensorType)
            and first.shape == (1,)
        ):
            scope.add("at_least_vector", [value], [scope.assign(names[0])])
        elif names:
            value.type = scope.types.get(names[0])
            scope.values[names[0]] = value


def single_operator(
    name: str, inputs: dict[str, int], outputs: dict[str, int], attributes: dict[str, Attribute]
) -> Model:
    """Return a program of one operator, whose slots have these numbers of tensors.

    Its parameters are the inputs and its results the outputs, each in order.
    """
    given, made = (
        {slot: [f"{side}.{slot}.{i}" for i in range(count)] for slot, count in slots.items()}
        for side, slots in (("in", inputs), ("out", outputs))
    )
    scope = _Scope(Message(memoryview(b"")), None)
    parameters = [Parameter(x, scope.assign(x)) for names in given.values() for x in names]
    _translate(_Old(name, given, made, attributes, {}), SPELLINGS[name], scope)
    for x in (x for names in made.values() for x in names):
        scope.add("fetch", [scope.read(x)], [Value(None)], {"name": Attribute("str", x)})
    return Model(parameters, scope.block)


def read_legacy(data: bytes) -> Model:
    """Return the program that the bytes of a `.pdmodel` file describe."""
    program = Message(memoryview(data))
    if 1 not in program:
        raise FormatError("is not an exported program" if data else "is empty")
    version = program.message(4).integer(1)
    if not 0 <= version <= _NEWEST:
        raise FormatError(f"has the unknown version {version}; those of Paddle 1 to 3 are read")
    translator = _Translator(program.messages(1))
    scope = translator.block(0, None)
    for parameter in translator.parameters:
        if (last := scope.read(parameter.name)) is not parameter.value:
            scope.add("assign_out_", [last, parameter.value], [Value(last.type)])
    body = scope.block
    # These files do not say that running statistics take no gradient.
    norms = (operator for operator in body.walk() if operator.name.endswith("batch_norm"))
    for statistic in filter(None, (x for operator in norms for x in operator.operands[1:3])):
        statistic.stop_gradient = True
    body.operators[:0] = [data for _, data in sorted(translator.feeds, key=lambda feed: feed[0])]
    return Model(translator.parameters, body)
