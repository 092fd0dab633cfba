"""A loop that a product does on each finished block of its result, while that is in the cache.

The product's kernel calls the loop's ordinary tile kernel through a pointer, so one product kernel
serves every epilogue. The result is seen as a matrix; its rows stand for up to `AXES` axes, along
which the loop's other operands may have any strides.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from yuloh._array.dtypes import working
from yuloh._backends.cpu.elements import identity
from yuloh._backends.cpu.ir import I64, PTR, VOID, Function, Module, Variable
from yuloh._backends.cpu.launches import Operand, item_bytes
from yuloh._backends.cpu.product_packing import AXES
from yuloh._backends.cpu.tiling import access_of, kernel_for
from yuloh._compiler.expressions import Expr, cast, load, number, rewritten
from yuloh._compiler.memory import INDEX, Ref, temporary
from yuloh._compiler.steps import Loop, Store

_MOST_OPERANDS: Final = 48
_FEWEST_COLUMNS: Final = 16  # a loop by itself would join shorter rows into long ones


def write_epilogue(module: Module) -> None:
    """epilogue(pointers, parameters, first row, rows, first column, columns).

    The first pointer is the number of the batch's first row. The parameters are the tile kernel,
    the number of its operands, the lengths of the row axes from the innermost, and each operand's
    strides: between columns, and then along those axes.
    """
    f = Function(module, "epilogue", [PTR, PTR] + [I64] * 4, exported=False)
    pointers, parameters, first, rows, column, columns = f.args
    count, lengths = parameters.word(1), [parameters.word(2 + axis) for axis in range(AXES)]
    moved, position = f.allocate(f"[{_MOST_OPERANDS} x ptr]"), f.allocate("[2 x i64]")
    words = f.allocate(f"[{4 + 2 * _MOST_OPERANDS} x i64]")
    for axis in range(2):
        position.moved(axis, 8).store(rows.like(0))
    done = Variable(rows.like(0))
    with f.forever() as leave_if:
        leave_if(done.get() >= rows)
        rest, place = pointers.word(0) + first + done.get(), [column]
        for length in lengths:
            place.append(rest % length)
            rest //= length
        run = (lengths[0] - place[1]).at_most(rows - done.get())
        for index, word in enumerate((columns, columns, run, run)):
            words.moved(index, 8).store(word)
        with f.loop(0, count) as operand:
            strides = parameters.moved(2 + AXES + operand * (1 + AXES), 8)
            address = pointers.word(operand + 1, PTR)
            for axis, along in enumerate(place):
                address = address.moved(along * strides.word(axis))
            moved.moved(operand, 8).store(address)
            words.moved(4 + 2 * operand, 8).store(strides.word(1))
            words.moved(5 + 2 * operand, 8).store(strides.word(0))
        f.call(VOID, parameters.word(0, PTR), moved, words, position, f.constant(PTR, 0))
        done.set(done.get() + run)


class Epilogue:
    """A loop, laid over the rows and columns of a product's `result`."""

    def __init__(self, loop: Loop, result: Ref, axes: Sequence[tuple[int, int, int]]) -> None:
        self.loop, self.result = loop, result
        self._axes = axes  # from the columns outwards: a length, the loop's axis, and a multiple
        self.reads = [ref for ref in loop.reads if ref.buffer is not result.buffer]
        self.writes = list(loop.writes)
        self.before: list[Loop] = []
        self.after: list[Loop] = []

    def _strides(self, ref: Ref) -> list[int]:
        return [ref.strides[axis] * multiple for _, axis, multiple in self._axes]

    @classmethod
    def of(
        cls, loop: Loop, result: Ref, columns: int, tasks: Sequence[int], *, in_place: bool
    ) -> Epilogue | None:
        """Return `loop` as an epilogue, or None if it does not walk the result row by row.

        `tasks` counts those that share a column: along each batch axis, and then along the rows.
        """
        ours = [ref for ref in loop.reads if ref.buffer is result.buffer]
        if loop.row or len(ours) > 1 or not ours[0].fills_buffer() or columns < _FEWEST_COLUMNS:
            return None
        runs = sorted(loop.merged_axes(), key=lambda run: ours[0].strides[run[-1]])
        (inner, axis, _), *outer = [(math.prod(loop.shape[a] for a in r), r[-1], 1) for r in runs]
        rows = [(inner // columns, axis, columns)] * (inner > columns) + outer
        if inner % columns or len(rows) > AXES or not rows:
            return None
        if len(loop.reads) + len(loop.writes) > _MOST_OPERANDS:
            return None
        # The result needs no memory of its own if the loop replaces each element with another.
        same = [s.target for s in loop.stores if s.target[1:] == ours[0][1:] and not s.combine]
        heir = next((ref for ref in same if ref.dtype is result.dtype), None)
        if in_place and heir is not None and all(r.buffer is not heir.buffer for r in loop.reads):
            result, renamed = result._replace(buffer=heir.buffer), {ours[0]: heir}
            exprs = [rewritten(s.expr, lambda r: load(renamed.get(r, r))) for s in loop.stores]
            stores = [s._replace(expr=e) for s, e in zip(loop.stores, exprs, strict=True)]
            loop = Loop(loop.shape, stores)
        epilogue = cls(loop, result, [(columns, axis, 1), *rows])
        return epilogue if epilogue._place_stores(tasks) else None

    def _place_stores(self, tasks: Sequence[int]) -> bool:
        """Give each task totals of its own for what is summed over the rows."""
        if any(self._strides(ref)[0] not in (0, 1) for ref in self.loop.reads):
            return False
        for index, (target, expr, combine) in enumerate(self.loop.stores):
            across, *down = self._strides(target)
            if across != 1 or (any(down) if combine else not all(down)):
                return False
            if combine:
                shape = (*tasks, self._axes[0][0])
                totals = self.writes[index] = temporary(shape, working(expr.dtype))
                start = number(identity(combine, totals.dtype), totals.dtype)
                self.before.append(Loop(shape, [Store(totals, start)]))
                final = target.arranged(shape, (*[0] * len(tasks), 1))
                last = Store(final, load(totals), combine)
                if math.prod(tasks) == 1:
                    last = Store(final, cast(load(totals), target.dtype))
                self.after.append(Loop(shape, [last]))
        return True

    def operands(self, batch_rows: Sequence[int]) -> list[Operand]:
        """Return the operands for a grid of columns, rows, depth and then these batch axes."""
        still = [0] * (3 + len(batch_rows))
        found = [Operand(Ref(INDEX, 0, (), ()), [0, 0, 0, *batch_rows])]
        found += [Operand(ref, still) for ref in self.loop.reads]
        for store, ref in zip(self.loop.stores, self.writes, strict=True):
            own = [0, ref.strides[-2], 0, *ref.strides[-3::-1]] if store.combine else still
            found.append(Operand(ref, own))
        return found

    def parameters(self) -> list[int]:
        """Return the words that `write_epilogue` describes."""
        loop, padding = self.loop, AXES + 1 - len(self._axes)
        refs = [*loop.reads, *self.writes]
        strides = [self._strides(ref) for ref in (*loop.reads, *loop.writes)]
        accesses = [access_of(r, s[0], bool(s[1])) for r, s in zip(refs, strides, strict=True)]
        reads = {ref: index for index, ref in enumerate(loop.reads)}
        stores: list[tuple[int, Expr, str | None]]
        stores = [(i, s.expr, s.combine) for i, s in enumerate(loop.stores, len(reads))]
        words = [kernel_for(accesses, reads, stores, resumes=True), len(refs)]
        words += [*(length for length, _, _ in self._axes[1:]), *[1] * padding]
        for ref, steps in zip(refs, strides, strict=True):
            words += [*(step * item_bytes(ref) for step in steps), *[0] * padding]
        return words
