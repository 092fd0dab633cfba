"""Gradients that store only the rows that were looked up.

One stands for a dense tensor in every respect. What keeps its rows apart is quick, and any other
operation sees the dense tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.protocol import HostArray, Spec, array_type
from yuloh._array.shapes import Shape
from yuloh._engine.basics import ADD, CAST, RELAY, as_type, copy, filled
from yuloh._engine.compound import assemble, compound_of, parts_of
from yuloh._engine.modes import Attrs, Tensors, grad_mode, modes, tracing
from yuloh._engine.op import Op, Primitive
from yuloh._engine.storage import alias_of, tick
from yuloh._engine.tape import Call, Grads, Leaf, record
from yuloh._engine.tensor import fresh, to_host
from yuloh._engine.views import View, reshaped, stretched
from yuloh._ops.arithmetic import DIVIDE, MULTIPLY
from yuloh._ops.lookup import GATHER, SCATTER_ADD
from yuloh._ops.slicing import CONCAT

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _firsts_kernel(rows: HostArray) -> HostArray:
    _, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return firsts[inverse]


_FIRSTS: Final = Primitive(
    "first_occurrence", infer=lambda rows: Spec(rows.shape, dtypes.int64), kernel=_firsts_kernel
)


class Rows:
    """The values of some rows of a matrix, and their numbers. Rows that repeat add up."""

    format: Final = "rows"
    labels: Final = ("values", "rows")

    def __init__(self, shape: Shape, parts: Tensors) -> None:
        self.shape: Final = shape
        self.parts: Final = parts
        self.form: Final = Rows

    def _holding(self, values: Tensor) -> Tensor:
        return assemble(Rows, self.shape, (values, self.parts[1]))

    def merged(self) -> tuple[Tensor, Tensor]:
        """Return the values with each row's sum at its first place, and where that is for each.

        The number of values stays the same, so what is compiled for one batch serves the next.
        """
        values, firsts = self.parts[0], _FIRSTS(self.parts[1])
        return SCATTER_ADD(filled(values, 0), values, firsts, axis=0), firsts

    def _dense(self, values: Tensor) -> Tensor:
        zeros = filled(array_type(self.shape, values.dtype, values.place), 0)
        return SCATTER_ADD(zeros, values, self.parts[1], axis=0)

    def dispatch(self, op: Op, args: Tensors, attrs: Attrs) -> Tensors:
        arrays = [_as_rows(x) for x in args]
        values = [
            x if rows is None else parts_of(x)[0] for x, rows in zip(args, arrays, strict=True)
        ]
        same = len({x._type.spec for x in args}) == 1
        if op is ADD and same and None not in arrays:
            numbers = CONCAT(*(cast(Rows, rows).parts[1] for rows in arrays), axis=0)
            return (assemble(Rows, self.shape, (CONCAT(*values, axis=0), numbers)),)
        others = [x.ndim for x, rows in zip(args, arrays, strict=True) if rows is None]
        scales = others == [0] and (op is MULTIPLY or (op is DIVIDE and arrays[0] is self))
        if scales or (op is CAST and cast("dtypes.DType", attrs["dtype"]).inexact):
            return (self._holding(op.apply(tuple(values), attrs)[0]),)
        if isinstance(op, View) and self.expand(args[0]):  # a write through it must arrive
            return op.apply(args, attrs)
        dense = [x if r is None else r._dense(x) for x, r in zip(values, arrays, strict=True)]
        return op.apply(tuple(dense), attrs)

    def _changeable(self, x: Tensor) -> bool:
        return modes.tracer is None or modes.tracer.owns(x)

    def expand(self, x: Tensor) -> bool:
        """Store every element of `x`, which holds this array, unless `x` is outside the graph."""
        if not self._changeable(x):
            return False
        with grad_mode(False):
            dense = self._dense(self.parts[0])
        storage = alias_of(x).storage
        storage.data, storage.type, storage.epoch = dense._data, dense._type, tick()
        storage.compact = self
        fresh(x)
        return True

    def overwrite(self, x: Tensor, new: Tensor) -> None:
        """Give `x`, which holds this array, the values of `new`."""
        if not self._changeable(x):
            raise TypeError("a graph cannot write to a sparse gradient from outside it")
        new = copy(stretched(as_type(new, x.dtype), self.shape))
        storage = alias_of(x).storage
        storage.data, storage.type = new._data, new._type
        storage.mark_written()
        fresh(x)._node = new._node or x._node

    def to_host(self) -> HostArray:
        with tracing(None):
            return to_host(self._dense(self.parts[0]))

    def whole_gradient(self, grad: Tensor) -> Tensor:
        # Each repeat of a row has all of that row's gradient, so their sum would count it again.
        counts = self._dense(filled(grad, 1))
        return self._dense(grad / GATHER(counts, self.parts[1], axis=0))

    def part_gradient(self, grad: Tensor) -> Tensor:
        return GATHER(RELAY(grad, order=(0, 1)), self.parts[1], axis=0)


def _as_rows(x: Tensor) -> Rows | None:
    array = compound_of(x)
    return array if isinstance(array, Rows) else None


def rows_of(grad: Tensor) -> Rows | None:
    """Return the rows of `grad`, if it has such and has not been written since."""
    alias = grad._alias
    kept = None if alias is None or alias.path is not None else alias.storage.compact
    return _as_rows(grad) or (kept if isinstance(kept, Rows) else None)


def stored_values(grad: Tensor) -> Tensor:
    """Return a tensor that has the elements of `grad` that may not be zero, each once."""
    rows = rows_of(grad)
    return grad if rows is None else rows.merged()[0]


def on_stored(function: Callable[[Tensor], Tensor], grad: Tensor) -> Tensor:
    """Return the elementwise `function` of `grad`, with the same rows. It must keep zeros."""
    rows = rows_of(grad)
    return function(grad) if rows is None else rows._holding(function(rows.merged()[0]))


class _Lookup(Op):
    """Only the tape knows this operation. In a graph it is a plain `GATHER`."""

    saves_inputs = True

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        with grad_mode(False):
            results = (GATHER(*args, axis=0),)
        record(self, args, attrs, results)
        return results

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:  # noqa: ARG002
        table, ids = call.types
        numbers = CAST(reshaped(call.saved_inputs()[1], (ids.size,)), dtype=dtypes.int64)
        values = copy(reshaped(cast("Tensor", grads[0]), (ids.size, table.shape[1])))
        return [assemble(Rows, table.shape, (values, numbers)), None]


_LOOKUP: Final = _Lookup("embedding")


def looked_up(table: Tensor, ids: Tensor) -> Tensor:
    """Return the rows `ids` of a matrix. If that is a dense leaf, its gradient has only those."""
    if isinstance(fresh(table)._node, Leaf) and table._type.kind != "custom" != ids._type.kind:
        return _LOOKUP.apply((table, ids), {})[0]
    return GATHER(table, ids, axis=0)
