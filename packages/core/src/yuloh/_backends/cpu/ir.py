"""A small writer of LLVM's textual IR, with operators and structured control flow."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple, TypeAlias

import numpy as np


class Type(NamedTuple):
    """A scalar type, or a vector of `lanes` of them."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def is_float(self) -> bool:
        """Whether the elements are floating-point numbers."""
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        """The width of an element."""
        return _FLOAT_BITS.get(self.element) or (
            64 if self.element == "ptr" else int(self.element[1:])
        )

    @property
    def suffix(self) -> str:
        """This type as it appears in the name of an intrinsic."""
        element = f"f{self.bits}" if self.is_float else self.element
        return f"v{self.lanes}{element}" if self.lanes else element

    def of(self, element: str) -> Type:
        """Return the type with as many lanes of `element`."""
        return Type(element, self.lanes)


_FLOAT_BITS: Final = {"half": 16, "float": 32, "double": 64}
I1: Final = Type("i1")
I32: Final = Type("i32")
I64: Final = Type("i64")
PTR: Final = Type("ptr")
VOID: Final = Type("void")
Operand: TypeAlias = "Value | float"
_Binary: TypeAlias = "Callable[[Value, Operand], Value]"


def _arithmetic(on_ints: str, on_floats: str = "", *, swapped: bool = False) -> _Binary:
    def apply(x: Value, other: Operand) -> Value:
        name, y = on_floats if x.type.is_float else on_ints, x.like(other)
        return y.binary(name, x) if swapped else x.binary(name, y)

    return apply


def _comparison(on_ints: str, on_floats: str) -> _Binary:
    return lambda x, other: x.compare(on_floats if x.type.is_float else on_ints, other)


class Value:
    """A register or a constant. Integers count as signed, and `>>` shifts zeros in."""

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.f: Final = function
        self.type: Final = type
        self.name: Final = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Operand) -> Value:
        """Return `other`, as a constant of this type if it is a Python number."""
        return other if isinstance(other, Value) else self.f.constant(self.type, other)

    def binary(self, instruction: str, other: Operand) -> Value:
        """Return `instruction` applied to this and `other`."""
        return self.f.emit(self.type, f"{instruction} {self}, {self.like(other).name}")

    def compare(self, condition: str, other: Operand) -> Value:
        """Return whether LLVM's `condition` holds between this and `other`."""
        kind = "fcmp" if self.type.is_float else "icmp"
        return self.f.emit(
            self.type.of("i1"), f"{kind} {condition} {self}, {self.like(other).name}"
        )

    __add__: Final = _arithmetic("add", "fadd")
    __radd__: Final = _arithmetic("add", "fadd")
    __mul__: Final = _arithmetic("mul", "fmul")
    __rmul__: Final = _arithmetic("mul", "fmul")
    __sub__: Final = _arithmetic("sub", "fsub")
    __rsub__: Final = _arithmetic("sub", "fsub", swapped=True)
    __truediv__: Final = _arithmetic("", "fdiv")
    __rtruediv__: Final = _arithmetic("", "fdiv", swapped=True)
    __floordiv__: Final = _arithmetic("udiv")  # of what is not negative
    __mod__: Final = _arithmetic("urem")
    __and__: Final = _arithmetic("and")
    __or__: Final = _arithmetic("or")
    __xor__: Final = _arithmetic("xor")
    __lshift__: Final = _arithmetic("shl")
    __rshift__: Final = _arithmetic("lshr")
    __lt__: Final = _comparison("slt", "olt")
    __le__: Final = _comparison("sle", "ole")
    __gt__: Final = _comparison("sgt", "ogt")
    __ge__: Final = _comparison("sge", "oge")
    equals: Final = _comparison("eq", "oeq")
    differs: Final = _comparison("ne", "une")

    def __neg__(self) -> Value:
        return self.f.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def convert(self, instruction: str, element: str) -> Value:
        """Return this converted, lane by lane, with one of LLVM's cast instructions."""
        type = self.type.of(element)
        return self.f.emit(type, f"{instruction} {self} to {type}")

    def select(self, yes: Operand, no: Operand) -> Value:
        """Return `yes` where this is true, and `no` elsewhere. Two numbers count as i64."""
        model = next((v for v in (yes, no) if isinstance(v, Value)), self.f.constant(I64, 0))
        return self.f.emit(model.type, f"select {self}, {model.like(yes)}, {model.like(no)}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """Return the intrinsic `name`, whose operands and result all have this type."""
        return self.f.call(
            self.type, f"llvm.{name}.{self.type.suffix}", self, *map(self.like, others)
        )

    def at_most(self, other: Operand) -> Value:
        """Return the smaller of the two. A NaN here stays."""
        return (self > other).select(self.like(other), self)

    def at_least(self, other: Operand) -> Value:
        """Return the larger of the two. A NaN here stays."""
        return (self < other).select(self.like(other), self)

    def lane(self, index: int) -> Value:
        """Return one element of a vector."""
        return self.f.emit(Type(self.type.element), f"extractelement {self}, i32 {index}")

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """Return the chosen `lanes` of this vector followed by `other`."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.f.emit(
            Type(self.type.element, len(lanes)), f"shufflevector {self}, {other}, {mask}"
        )

    def splat(self, lanes: int) -> Value:
        """Return a vector with this scalar in each lane."""
        first = self.f.vector([self])
        return first.shuffle(first, [0] * lanes)

    def any(self) -> Value:
        """Return whether a lane of this vector of flags is true."""
        return self.f.call(I1, f"llvm.vector.reduce.or.{self.type.suffix}", self)

    def moved(self, offset: Operand, scale: int = 1) -> Value:
        """Return this pointer plus `offset` times `scale` bytes."""
        index = offset if isinstance(offset, Value) else self.f.constant(I64, offset)
        return self.f.emit(
            Type("ptr", index.type.lanes), f"getelementptr [{scale} x i8], {self}, {index}"
        )

    def load(self, type: Type, mask: Value | None = None, *, align: int = 0) -> Value:
        """Read from this pointer. Lanes outside `mask` are not touched, and read as zeros.

        The pointer is a multiple of `align`, which by default is the size of an element.
        """
        if mask is None:
            return self.f.emit(type, f"load {type}, {self}, align {align or type.bits // 8}")
        return self.f.call(
            type, f"llvm.masked.load.{type.suffix}.p0", self, mask, self.f.constant(type, 0)
        )

    def store(self, value: Value, mask: Value | None = None) -> None:
        """Write to this pointer, or these pointers. Lanes outside `mask` are not touched."""
        if mask is None:
            self.f.line(f"store {value}, {self}, align {value.type.bits // 8}")
        elif self.type.lanes:
            self.f.call(
                VOID,
                f"llvm.masked.scatter.{value.type.suffix}.v{self.type.lanes}p0",
                value,
                self,
                mask,
            )
        else:
            self.f.call(VOID, f"llvm.masked.store.{value.type.suffix}.p0", value, self, mask)

    def word(self, index: Operand, type: Type = I64) -> Value:
        """Read item `index` of the array of 64-bit words that this points to."""
        return self.moved(index, 8).load(type)

    def prefetch(self) -> None:
        """Ask for the cache line at this pointer, which need not be valid."""
        self.f.call(VOID, "llvm.prefetch.p0", self, *(self.f.constant(I32, n) for n in (0, 3, 1)))


class Variable:
    """A value that a loop or a branch changes."""

    def __init__(self, first: Value) -> None:
        self._type = first.type
        self._slot = first.f.allocate(str(first.type))
        self.set(first)

    def get(self) -> Value:
        """Return the current value."""
        return self._slot.f.emit(self._type, f"load {self._type}, {self._slot}")

    def set(self, value: Value) -> None:
        """Replace the value."""
        self._slot.f.line(f"store {value}, {self._slot}")


class Module:
    """Functions that are compiled together."""

    def __init__(self) -> None:
        self.functions: Final[dict[str, Function]] = {}
        self.declarations: Final[dict[str, str]] = {}

    def __str__(self) -> str:
        outside = [text for name, text in self.declarations.items() if name not in self.functions]
        return "\n".join([*outside, *map(str, self.functions.values())])


class Function:
    """A function that returns nothing. One that is not `exported` is private to its module."""

    def __init__(
        self, module: Module, name: str, parameters: Sequence[Type], *, exported: bool = True
    ) -> None:
        self.module: Final = module
        self.name: Final = name
        self.args: Final = [
            Value(self, type, f"%a{index}") for index, type in enumerate(parameters)
        ]
        self._exported = exported
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        module.functions[name] = self

    def __str__(self) -> str:
        # Without these two widths LLVM splits 512-bit vectors on Intel's processors.
        traits = 'noinline nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
        head = f"define {'' if self._exported else 'internal '}void @{self.name}"
        body = "\n".join([*self._slots, *self._lines])
        return f"{head}({', '.join(map(str, self.args))}) {traits} {{\n{body}\n  ret void\n}}"

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def line(self, instruction: str) -> None:
        """Append an instruction that has no result."""
        self._lines.append(f"  {instruction}")

    def emit(self, type: Type, instruction: str) -> Value:
        """Append an instruction, and return its result."""
        name = self._fresh("%v")
        self._lines.append(f"  {name} = {instruction}")
        return Value(self, type, name)

    def allocate(self, type: str) -> Value:
        """Return a pointer to room on the stack for one `type`."""
        name = self._fresh("%s")
        self._slots.append(f"  {name} = alloca {type}")
        return Value(self, PTR, name)

    def constant(self, type: Type, number: float) -> Value:
        """Return `number`, in every lane."""
        if type.is_float:
            exact = float(np.dtype(f"f{type.bits // 8}").type(number))
            text = f"0x{struct.pack('>d', exact).hex()}"
        elif type.element == "ptr":
            text = "null"
        else:
            half = 1 << type.bits - 1
            text = str((int(number) + half) % (2 * half) - half)
        return Value(self, type, f"splat ({type.element} {text})" if type.lanes else text)

    def counting(self, type: Type) -> Value:
        """Return the vector 0, 1, 2, ..."""
        return Value(self, type, f"<{', '.join(f'{type.element} {n}' for n in range(type.lanes))}>")

    def vector(self, lanes: Sequence[Value]) -> Value:
        """Return the vector of these scalars."""
        result = Value(self, Type(lanes[0].type.element, len(lanes)), "poison")
        for index, lane in enumerate(lanes):
            result = self.emit(result.type, f"insertelement {result}, {lane}, i32 {index}")
        return result

    def call(self, result: Type, callee: str | Value, *args: Value) -> Value:
        """Call a function by its name or through a pointer."""
        if isinstance(callee, str):
            listed = ", ".join(str(arg.type) for arg in args)
            self.module.declarations[callee] = f"declare {result} @{callee}({listed})"
        target = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {result} {target}({', '.join(map(str, args))})"
        if result != VOID:
            return self.emit(result, instruction)
        self.line(instruction)
        return Value(self, VOID, "")

    def _enter(self, label: str, leaving: str) -> None:
        self._lines += [f"  {leaving}", f"{label}:"]

    @contextlib.contextmanager
    def when(self, condition: Value) -> Iterator[Callable[[], None]]:
        """Do the block if `condition` holds. Calling what this yields begins the other branch."""
        yes, no, end = self._fresh("b"), self._fresh("b"), self._fresh("b")
        pending = [no]

        def otherwise() -> None:
            self._enter(pending.pop(), f"br label %{end}")

        self._enter(yes, f"br {condition}, label %{yes}, label %{no}")
        yield otherwise
        if pending:
            otherwise()
        self._enter(end, f"br label %{end}")

    @contextlib.contextmanager
    def forever(self) -> Iterator[Callable[[Value], None]]:
        """Repeat the block. Calling what this yields leaves it if the given condition holds."""
        top, end = self._fresh("b"), self._fresh("b")

        def leave_if(condition: Value) -> None:
            rest = self._fresh("b")
            self._enter(rest, f"br {condition}, label %{end}, label %{rest}")

        self._enter(top, f"br label %{top}")
        yield leave_if
        self._enter(end, f"br label %{top}")

    @contextlib.contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Repeat the block for each i64 of the range, which runs upwards."""
        counter = Variable(self.constant(I64, 0).like(start))
        with self.forever() as leave_if:
            index = counter.get()
            leave_if(index >= stop)
            yield index
            counter.set(index + step)


def kernel_function() -> Function:
    """Return a new module's entry point, as the thread pool calls it.

    It gets the operands' pointers, the parameters, the task's position in the grid (the fastest
    axis first) and the thread's scratch memory.
    """
    return Function(Module(), "kernel", [PTR] * 4)
