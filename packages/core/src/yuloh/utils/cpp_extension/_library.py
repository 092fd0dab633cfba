"""The C interface of a library that was built against `yuloh/extension.h`."""

from __future__ import annotations

import ctypes
import itertools
import numbers
import operator
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias, cast

from yuloh._array.dtypes import DType, as_dtype
from yuloh._array.shapes import Shape

KERNEL, SHAPES, DTYPES = range(3)
_DTYPES: Final = (
    "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64",
    "complex64", "complex128",
)  # fmt: skip
_SCALARS: Final[dict[str, type]] = {
    "bool": bool, "int": int, "int64_t": int, "float": float, "double": float, "std::string": str,
}  # fmt: skip
Scalar: TypeAlias = int | float | str


class Memory(NamedTuple):
    """A tensor as C++ sees it. `gpu` is -1 for the CPU, and `handle` for no memory."""

    shape: Shape
    dtype: DType
    address: int = 0
    gpu: int = -1
    handle: int = -1


class _Array(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p), ("shape", POINTER(c_int64)), ("ndim", c_int32), ("dtype", c_int32),
        ("gpu", c_int32), ("handle", c_int32),
    )  # fmt: skip

    def memory(self) -> Memory:
        shape = tuple(self.shape[axis] for axis in range(self.ndim))
        return Memory(shape, as_dtype(_DTYPES[self.dtype]), self.data or 0, self.gpu, self.handle)


class _Argument(ctypes.Structure):
    _fields_ = (
        ("count", c_int64), ("arrays", POINTER(_Array)), ("integers", POINTER(c_int64)),
        ("reals", POINTER(c_double)), ("texts", POINTER(c_char_p)),
    )  # fmt: skip


_ALLOCATE: Final = ctypes.CFUNCTYPE(c_int32, POINTER(_Array))
_GIVE: Final = ctypes.CFUNCTYPE(None, POINTER(_Array))
_SAY: Final = ctypes.CFUNCTYPE(None, c_char_p)


class _Host(ctypes.Structure):
    _fields_ = (("allocate", _ALLOCATE), ("give", _GIVE), ("say", _SAY))


class Attribute(NamedTuple):
    """An option of an operation: one `kind` of value, or a list of them if `many`."""

    name: str
    kind: type
    many: bool

    def checked(self, value: object) -> tuple[Scalar, ...]:
        """Return the items of `value`."""
        if self.many != isinstance(value, list | tuple):
            raise TypeError(f"{self.name} must be {'a list' if self.many else 'one value'}")
        items = tuple(value) if isinstance(value, list | tuple) else (value,)
        accepted = {str: str, float: numbers.Real}.get(self.kind, numbers.Integral)
        for item in items:
            if not isinstance(item, accepted):
                raise TypeError(
                    f"{self.name} takes {self.kind.__name__}, not {type(item).__name__}"
                )
            if (isinstance(item, str) and "\0" in item) or (
                self.kind is int and not -(2**63) <= operator.index(cast(int, item)) < 2**63
            ):
                raise ValueError(f"{self.name} cannot hold {item!r}")
        return tuple(map(self.kind, items))

    def packed(self, items: tuple[Scalar, ...]) -> _Argument:
        """Return checked `items` for C++."""
        count = len(items)
        if self.kind is str:
            return _Argument(count, texts=(c_char_p * count)(*(str(x).encode() for x in items)))
        if self.kind is float:
            return _Argument(count, reals=(c_double * count)(*map(float, items)))
        return _Argument(count, integers=(c_int64 * count)(*map(int, items)))


def _attribute(text: str) -> Attribute:
    name, _, written = (part.strip() for part in text.partition(":"))
    item = written.removeprefix("std::vector<").removesuffix(">").strip()
    if item not in _SCALARS:
        raise ValueError(
            f"the attribute {text!r} must be 'name: type', with one of {', '.join(_SCALARS)} or a "
            "std::vector of one"
        )
    return Attribute(name, _SCALARS[item], item != written)


class Port(NamedTuple):
    """An input or an output: a tensor or, if `many`, a list of them."""

    name: str
    many: bool
    optional: bool


def _port(text: str) -> Port:
    name = text.replace("@VECTOR", "").replace("@OPTIONAL", "")
    return Port(name, "@VECTOR" in text, "@OPTIONAL" in text)


def _packed(group: Sequence[Memory]) -> _Argument:
    arrays = (_Array * len(group))()
    for index, (shape, dtype, address, gpu, handle) in enumerate(group):
        if dtype.label not in _DTYPES:
            raise TypeError(f"a C++ operation cannot take {dtype.label}")
        lengths, code = (c_int64 * len(shape))(*shape), _DTYPES.index(dtype.label)
        arrays[index] = _Array(address, lengths, len(shape), code, gpu, handle)
    return _Argument(len(group), arrays)


class Declaration(NamedTuple):
    """One operation of a library. `has` tells which of KERNEL, SHAPES and DTYPES it defines."""

    library: ctypes.CDLL
    number: int
    name: str
    has: tuple[bool, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Attribute, ...]

    def names(self) -> list[list[str]]:
        """Return the names of the inputs, of the outputs and of the attributes."""
        ports = [[port.name for port in ports] for ports in (self.inputs, self.outputs)]
        return [*ports, [attribute.name for attribute in self.attributes]]

    def call(
        self,
        function: int,
        inputs: Sequence[Sequence[Memory]],
        options: Sequence[tuple[Scalar, ...]],
        allocate: Callable[[Memory], Memory] | None = None,
    ) -> list[Memory]:
        """Run one of the functions. What it throws is raised as `ValueError`."""
        results: list[Memory] = []
        errors: list[BaseException] = []

        def provide(array: ctypes._Pointer[_Array]) -> int:
            try:
                if allocate is None:
                    raise ValueError("a rule for shapes or dtypes cannot make tensors")
                made = allocate(array[0].memory())
            except BaseException as error:  # it cannot cross the C++ frames
                errors.append(error)
                return 0
            array[0].data, array[0].handle = made.address, made.handle
            array[0].dtype = _DTYPES.index(made.dtype.label)
            return 1

        host = _Host(
            _ALLOCATE(provide),
            _GIVE(lambda array: results.append(array[0].memory())),
            _SAY(lambda text: errors.append(ValueError(text.decode(errors="replace")))),
        )
        given = [*map(_packed, inputs), *map(Attribute.packed, self.attributes, options)]
        arguments = (_Argument * len(given))(*given)
        self.library.yuloh_call_1(self.number, function, arguments, len(given), ctypes.byref(host))
        if errors:
            raise errors[0]
        return results


def declarations(path: Path) -> dict[str, Declaration]:
    """Load a library, and return its operations by name."""
    library = ctypes.CDLL(str(path.absolute()))
    if not hasattr(library, "yuloh_describe_1"):
        raise ImportError(f"{path} was not built against this version of yuloh/extension.h")
    said: list[str] = []
    library.yuloh_describe_1(_SAY(lambda text: said.append(text.decode())))
    found: dict[str, Declaration] = {}
    texts = iter(said)
    for number, name in enumerate(texts):
        has = tuple(flag == "1" for flag in next(texts))
        inputs, outputs, attributes = (list(itertools.takewhile(bool, texts)) for _ in range(3))
        if name in found:
            raise ValueError(f"{path} declares the operation {name} twice")
        if not (has[KERNEL] and inputs and outputs):
            raise ValueError(f"the operation {name} needs Inputs, Outputs and SetKernelFn")
        found[name] = Declaration(
            library, number, name, has, tuple(map(_port, inputs)), tuple(map(_port, outputs)),
            tuple(map(_attribute, attributes)),
        )  # fmt: skip
    return found
