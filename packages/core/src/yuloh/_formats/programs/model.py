"""An exported program as plain data. Readers make it, writers store it, and it can be run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._formats.files import FormatError, damaged

VERSION: Final = 4  # of the JSON form
DEEPEST: Final = 48  # how far blocks may be nested
# The tags of element types in the JSON form, after "0.t_".
ELEMENT_TAGS: Final = {
    dtypes.bool: "bool", dtypes.int8: "i8", dtypes.uint8: "ui8", dtypes.int16: "i16",
    dtypes.int32: "i32", dtypes.int64: "i64", dtypes.float16: "f16", dtypes.bfloat16: "bf16",
    dtypes.float32: "f32", dtypes.float64: "f64", dtypes.complex64: "c64",
    dtypes.complex128: "c128", dtypes.float8_e4m3fn: "f8e4m3fn", dtypes.float8_e5m2: "f8e5m2",
}  # fmt: skip


def too_deep() -> FormatError:
    """Return the error for a file that nests more than a program may."""
    return FormatError(f"is nested too deeply; a program may have {DEEPEST} levels of blocks")


def declared_shape(lengths: Sequence[object]) -> tuple[int, ...]:
    """Return a shape from a file, with -1 for each open length."""
    shape = tuple(max(n, -1) for n in lengths if isinstance(n, int) and n < 1 << 63)
    if not len(shape) == len(lengths) <= 64:
        raise damaged("a shape is not a list of lengths")
    return shape


class TensorType(NamedTuple):
    """One tensor. A length of -1 is open."""

    dtype: DType
    shape: tuple[int, ...]


@dataclass(frozen=True)
class VectorType:
    """A list of tensors whose length is fixed, which `builtin.combine` makes."""

    items: tuple[Type, ...]


@dataclass(frozen=True)
class GrowingType:
    """A tensor array: a list whose length changes as the program runs."""

    item: TensorType


# None is the type of a result that is never made, such as an optional one.
Type: TypeAlias = "TensorType | VectorType | GrowingType | None"
Kind: TypeAlias = Literal[
    "bool", "i32", "i64", "f32", "f64", "c64", "c128", "str", "array", "intarray", "dtype", "place"
]  # fmt: skip
Plain: TypeAlias = "bool | int | float | complex | str | DType | tuple[Plain, ...] | None"


class Attribute(NamedTuple):
    """An option of an operator, and the kind that it is stored as.

    An "array" holds a tuple of attributes and an "intarray" a tuple of integers. A "dtype" holds
    a `DType`, or None for none. A "place" holds `(kind, device, "")`, with kind 0 for any.
    """

    kind: Kind
    value: Plain | tuple[Attribute, ...]

    def plain(self) -> Plain:
        """Return the value without its kinds."""
        if isinstance(self.value, tuple):
            return tuple(x.plain() if isinstance(x, Attribute) else x for x in self.value)
        return self.value


@dataclass(eq=False)
class Value:
    """A result of an operator, an argument of a block, or a parameter."""

    type: Type
    stop_gradient: bool = True


@dataclass(eq=False)
class Operator:
    """One step of a program.

    Paddle's own operators go by their bare names (`matmul`, `if`, `data`, `fetch`). The others
    carry their dialect: `builtin.combine`, `builtin.split`, `builtin.slice` and `cf.yield`.
    """

    name: str
    operands: list[Value | None]  # None for an absent optional input
    results: list[Value]
    attributes: dict[str, Attribute] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)  # one for each region


@dataclass(eq=False)
class Block:
    """Operators in order. They may use the values of the blocks around this one."""

    arguments: list[Value]
    operators: list[Operator]

    def walk(self) -> Iterator[Operator]:
        """Yield every operator, each before those nested in it."""
        for operator in self.operators:
            yield operator
            for block in operator.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Parameter:
    """State that a program reads by name: a weight, a buffer or a captured constant."""

    name: str
    value: Value
    persistable: bool = True  # whether the file of parameters has a record of it
    trainable: bool = True


@dataclass(eq=False)
class Model:
    """A whole program. The `data` operators of its body are inputs, and the `fetch`es outputs."""

    parameters: list[Parameter]
    body: Block

    def stored(self) -> list[Parameter]:
        """Return the parameters that have a record, in the order of the records."""
        return sorted((p for p in self.parameters if p.persistable), key=lambda p: p.name)
