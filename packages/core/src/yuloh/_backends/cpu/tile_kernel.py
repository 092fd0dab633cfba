"""The code of a fused loop: one tile of rows, each a run of vectors.

A `Tile` holds no size and no stride other than 0 and 1, so new shapes reuse the code. The
parameters are the length and block size of the inner axis, the same for the rows, and then each
operand's stride between rows and along the inner axis, in bytes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Final, Literal, NamedTuple, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._backends.cpu import elements, jit
from yuloh._backends.cpu.ir import I64, PTR, Module, Type, Value, Variable, kernel_function
from yuloh._backends.cpu.target import Target

Pace: TypeAlias = Literal["still", "unit", "strided"]


class Access(NamedTuple):
    """How a tile walks one operand."""

    dtype: DType
    pace: Pace  # along the inner axis
    by_row: bool  # whether it moves from row to row
    is_index: bool = False


class Instruction(NamedTuple):
    """An `Expr` whose arguments are positions in a list. A load's `value` is its operand."""

    op: str
    dtype: DType
    args: tuple[int, ...]
    value: str


class Output(NamedTuple):
    """Write an instruction's result to an operand, or `combine` it there from row to row."""

    operand: int
    result: int
    combine: str | None


class Tile(NamedTuple):
    """All that a kernel's code depends on."""

    operands: tuple[Access, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[Output, ...]
    lanes: int
    cpu: Target
    resumes: bool = False  # whether outputs that combine hold totals already
    kept: tuple[int, ...] = ()  # results that later passes over a row find in the scratch memory


_TILE: Final = 0
_ROW: Final = 1
_LANE: Final = 2


class _Writer:
    def __init__(self, tile: Tile) -> None:
        self.tile, self.lanes = tile, tile.lanes
        self.f = kernel_function()
        pointers, parameters, position, self.scratch = self.f.args
        self.length, self.rows = (
            (
                parameters.word(2 * axis) - position.word(axis) * parameters.word(2 * axis + 1)
            ).at_most(parameters.word(2 * axis + 1))
            for axis in (0, 1)
        )
        count = range(len(tile.operands))
        self.starts = [pointers.word(index, PTR) for index in count]
        self.row_strides = [parameters.word(4 + 2 * index) for index in count]
        self.strides = [parameters.word(5 + 2 * index) for index in count]
        # How often each result changes, and how many passes over a row come before it is known.
        self.levels: list[int] = []
        self.stages: list[int] = []
        for step in tile.instructions:
            level = max((self.levels[arg] for arg in step.args), default=_TILE)
            if step.op == "load":
                access = tile.operands[int(step.value)]
                level = _LANE if access.pace != "still" else _ROW if access.by_row else _TILE
            self.levels.append(_ROW if step.op == "fold" else level)
            self.stages.append(
                max((self.stages[arg] for arg in step.args), default=0) + (step.op == "fold")
            )
        self.known: dict[int, Value] = {}
        self.stashed: set[int] = set()  # by earlier passes
        self.stashing: set[int] = set()
        self.column: Value = self.f.constant(I64, 0)
        self.mask: Value | None = None

    def _type(self, dtype: DType) -> Type:
        return Type("i1" if dtype is dtypes.bool else elements.element_of(dtype), self.lanes)

    def _address(self, operand: int) -> Value:
        access, start = self.tile.operands[operand], self.starts[operand]
        if access.pace == "strided":
            return start.moved(self.column * self.strides[operand])
        return (
            start
            if access.pace == "still"
            else start.moved(self.column, 1 if access.is_index else access.dtype.itemsize)
        )

    def _read(self, operand: int) -> Value:
        access, address = self.tile.operands[operand], self._address(operand)
        item = Type(elements.element_of(access.dtype))
        if access.is_index:
            first = address.convert("ptrtoint", "i64").splat(self.lanes)
            if access.pace == "still":
                return first
            steps = self.f.counting(first.type)
            return first + (
                steps if access.pace == "unit" else steps * self.strides[operand].splat(self.lanes)
            )
        if access.pace == "still":
            value = address.load(item).splat(self.lanes)
        elif access.pace == "unit":
            value = address.load(Type(item.element, self.lanes), self.mask)
        else:
            last = self.length - self.column - 1
            lanes = [
                last.like(i) if self.mask is None else last.at_most(i) for i in range(self.lanes)
            ]
            value = self.f.vector(
                [address.moved(i * self.strides[operand]).load(item) for i in lanes]
            )
        return value.differs(0) if access.dtype is dtypes.bool else value

    def _write(self, operand: int, value: Value) -> None:
        access, address = self.tile.operands[operand], self._address(operand)
        if access.dtype is dtypes.bool:
            value = value.convert("zext", "i8")
        if access.pace == "still":
            address.store(value.lane(0))
        elif access.pace == "unit":
            address.store(value, self.mask)
        elif self.mask is None:
            for lane in range(self.lanes):
                address.moved(lane * self.strides[operand]).store(value.lane(lane))
        else:
            offsets = self.f.counting(Type("i64", self.lanes)) * self.strides[operand].splat(
                self.lanes
            )
            address.moved(offsets).store(value, self.mask)

    def _stash(self, index: int) -> Value:
        slot = self.column * len(self.tile.kept) + self.tile.kept.index(index) * self.lanes
        return self.scratch.moved(slot, 4)

    def _value(self, index: int) -> Value:
        if index in self.stashed and index not in self.known:
            dtype = self.tile.instructions[index].dtype
            self.known[index] = self._stash(index).load(self._type(dtype))
        if index not in self.known:
            step = self.tile.instructions[index]
            args = [self._value(arg) for arg in step.args]
            source = self.tile.instructions[step.args[-1]].dtype if args else step.dtype
            if step.op == "load":
                value = self._read(int(step.value))
            elif step.op == "number":
                number = float(step.value) if step.dtype.inexact else int(step.value)
                value = self.f.constant(self._type(step.dtype), number)
            elif step.op == "cast":
                value = elements.converted(args[0], source, step.dtype)
            else:
                value = elements.apply(step.op, source, args)
            self.known[index] = value
            if index in self.tile.kept and self.levels[index] == _LANE:
                self._stash(index).store(value)
                self.stashing.add(index)
        return self.known[index]

    def _compute(self, level: int, stage: int) -> None:
        """Emit, outside the loops that they do not depend on, the results that are known by now."""
        for index in range(len(self.tile.instructions)):
            if self.levels[index] == level and self.stages[index] == stage:
                self._value(index)

    def _along_row(self, body: Callable[[], None]) -> None:
        """Emit `body` for the whole vectors of a row, and again with a mask for the rest."""
        outer, whole = self.known, self.length & -self.lanes
        with self.f.loop(0, whole, self.lanes) as self.column:
            self.known = dict(outer)
            body()
        with self.f.when(whole < self.length):
            self.known, self.column = dict(outer), whole
            left = (self.length - whole).convert("trunc", "i32").splat(self.lanes)
            self.mask = self.f.counting(left.type) < left
            body()
        self.known, self.mask = outer, None
        self.stashed |= self.stashing

    def _identity(self, combine: str, dtype: DType) -> Value:
        return self.f.constant(self._type(dtype), elements.identity(combine, dtype))

    def _start_columns(self) -> None:
        for operand, _, combine in self.tile.outputs:
            if combine:
                self._write(operand, self._identity(combine, self.tile.operands[operand].dtype))

    def _pass(self, folds: dict[int, Variable], outputs: list[Output]) -> None:
        for index, total in folds.items():
            step, before = self.tile.instructions[index], total.get()
            after = elements.apply(step.value, step.dtype, [before, self._value(step.args[0])])
            total.set(after if self.mask is None else self.mask.select(after, before))
        # An output may overwrite an input, so everything is read before anything is written.
        values = [self._value(output.result) for output in outputs]
        for (operand, _, combine), value in zip(outputs, values, strict=True):
            if combine:
                value = elements.apply(
                    combine, self.tile.operands[operand].dtype, [self._read(operand), value]
                )
            self._write(operand, value)

    def _row(self) -> None:
        steps, last = self.tile.instructions, max(self.stages)
        wide = [out for out in self.tile.outputs if self.tile.operands[out.operand].pace != "still"]
        for stage in range(last + 1):
            self._compute(_ROW, stage)
            folds = {
                index: Variable(self._identity(step.value, step.dtype))
                for index, step in enumerate(steps)
                if step.op == "fold" and self.stages[index] == stage + 1
            }
            outputs = wide if stage == last else []
            if folds or outputs:
                self._along_row(functools.partial(self._pass, folds, outputs))
            for index, variable in folds.items():
                total, distance = variable.get(), self.lanes // 2
                while distance:
                    partner = total.shuffle(total, [lane ^ distance for lane in range(self.lanes)])
                    total = elements.apply(steps[index].value, steps[index].dtype, [total, partner])
                    distance //= 2
                self.known[index] = total
        for output in self.tile.outputs:
            if output not in wide:
                self._write(output.operand, self._value(output.result))

    def write(self) -> None:
        self._compute(_TILE, 0)
        if not self.tile.resumes and any(output.combine for output in self.tile.outputs):
            self._along_row(self._start_columns)
        corners = self.starts
        with self.f.loop(0, self.rows) as row:
            self.starts = [
                corner.moved(row * stride) if access.by_row else corner
                for corner, stride, access in zip(
                    corners, self.row_strides, self.tile.operands, strict=True
                )
            ]
            self._row()


@jit.kernel
def tile_kernel(tile: Tile) -> Module:
    """Return the code for `tile`."""
    writer = _Writer(tile)
    writer.write()
    return writer.f.module
