"""How an operator is defined.

A definition is a function. Its positional parameters are the operands, whose annotations say in
which form they arrive. An absent operand is taken from the attribute of the same name, as older
files have it. Its keyword-only parameters are the attributes that matter; `place` is where the
program runs. It returns a tensor or a list for one result, and a tuple for several. It never
changes its operands.
"""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias, TypeVar

from yuloh._array.places import Place
from yuloh._engine.views import reshaped
from yuloh._formats.programs.items import Item, Known, as_list, as_tensor, integers, values

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

F = TypeVar("F", bound=Callable[..., object])
Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Number: TypeAlias = "float | Tensor"  # a number if it is known, and else a tensor of one element
Converter: TypeAlias = Callable[[Item, Place], object]
REQUIRED: Final = inspect.Parameter.empty


def _integer(item: Item, _: Place) -> int:
    found = integers(item)
    if len(found) != 1:
        raise ValueError(f"expected one integer, but got {len(found)}")
    return found[0]


def _number(item: Item, place: Place) -> object:
    if isinstance(item, Known):
        return item.array.item()
    return reshaped(as_tensor(item, place), ())


_CONVERTERS: Final[dict[str, Converter]] = {
    "Item": lambda item, place: item,
    "Tensor": as_tensor,
    "list[Tensor]": lambda item, place: [as_tensor(part, place) for part in as_list(item)],
    "Ints": lambda item, place: integers(item),
    "Floats": lambda item, place: tuple(values(item).ravel().tolist()),
    "int": _integer,
    "float": lambda item, place: values(item).item(),
    "Number": _number,
}


class Operand(NamedTuple):
    """A positional input. `default` is `REQUIRED` unless the input is optional."""

    name: str
    form: str
    default: object = REQUIRED

    @property
    def convert(self) -> Converter:
        """The function that gives an item this operand's form."""
        return _CONVERTERS[self.form]

    @property
    def may_be_attribute(self) -> bool:
        """Whether the operand is made of plain numbers."""
        return self.form not in ("Item", "Tensor", "list[Tensor]")


class Option(NamedTuple):
    """An attribute, and the keyword that takes it."""

    keyword: str
    required: bool


class Definition(NamedTuple):
    """What an operator takes and does."""

    function: Callable[..., object]
    operands: Sequence[Operand]
    options: Mapping[str, Option]
    results: int  # how many of the leading results it computes
    eager: bool = False  # it is random or has an effect, unless its `is_test` is set
    package: str | None = None  # the module of another package that it needs

    @property
    def passes_items(self) -> bool:
        """Whether it only moves or measures its operands, so that it must not be folded."""
        return any(operand.form == "Item" for operand in self.operands)


TABLE: Final[dict[str, Definition]] = {}


def defines(
    *names: str, eager: bool = False, package: str | None = None, results: int | None = None
) -> Callable[[F], F]:
    """Enter a function under these names, or else under its own without the underscore."""

    def enter(function: F) -> F:
        operands, options = [], {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                options[name] = Option(name, parameter.default is REQUIRED)
            else:
                form = parameter.annotation.removesuffix(" | None")
                operands.append(Operand(name, form, parameter.default))
        returned = function.__annotations__["return"]
        count = results or (returned.count(",") + 1 if returned.startswith("tuple") else 1)
        for name in names or [function.__name__.removeprefix("_")]:
            TABLE[name] = Definition(function, operands, options, count, eager, package)
        return function

    return enter


_ENTRY: Final = re.compile(r"(?:(\w+)=)?(\w+)(?:\(([^;)]*);?([^)]*)\)(\d?))?")
_MARKS: Final = {"": "Tensor", "*": "list[Tensor]", "#": "Ints", "!": "int", "%": "Number"}


def forward(module: ModuleType, entries: str, *, eager: bool = False) -> None:
    """Enter operators that are functions of `module` as they stand.

    An entry is `operator=function(operands; attributes)results`, where the operator's name
    defaults to the function's, the operands to one tensor, and the count of results to 1. An
    operand ends in `*` for a list, `#` for integers, `!` for one integer, `%` for a number and `?`
    for an optional tensor. An attribute is `name`, or `name>keyword`.
    """
    for entry in _ENTRY.finditer(entries):
        name, target, inputs, attributes, count = entry.groups()
        function = getattr(module, target)
        parameters = inspect.signature(function).parameters
        operands = [
            Operand(word, "Tensor", None) if mark == "?" else Operand(word, _MARKS[mark])
            for word, mark in re.findall(r"(\w+)([*#!%?]?)", "x" if inputs is None else inputs)
        ]
        options = {
            word: Option(keyword or word, parameters[keyword or word].default is REQUIRED)
            for word, keyword in re.findall(r"(\w+)>?(\w*)", attributes or "")
        }
        TABLE[name or target] = Definition(function, operands, options, int(count or 1), eager)


def borrowed(package: str) -> ModuleType:
    """Return a module of a package that is built on this one, and so is found only when needed."""
    return importlib.import_module(package)
