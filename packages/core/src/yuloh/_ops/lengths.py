"""Integer tensors as lengths and positions, also in a graph, where they have no values yet."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import Dim, deferred, is_open, open_dim
from yuloh._array.protocol import HostArray, Spec
from yuloh._engine.graph import Value
from yuloh._engine.modes import modes
from yuloh._engine.op import Primitive
from yuloh._engine.tensor import shape_of, to_host
from yuloh._engine.views import View

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

# The tuple `lengths` as a vector.
LENGTHS: Final = Primitive(
    "lengths",
    infer=lambda lengths, place: Spec((len(lengths),), dtypes.int64),
    kernel=lambda lengths, place: np.array(lengths, np.int64),
)

_ARITHMETIC: Final[dict[str, Callable[..., object]]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "neg": operator.neg,
    "cast": lambda x: x,
}
_LONGEST: Final = 64  # no shape has more lengths, or takes more operations to work out


def _folded(value: Value, known: dict[Value, HostArray | None]) -> HostArray | None:
    """Return `value` as an array of lengths, if it is only arithmetic on shapes and constants."""
    if value in known or len(known) > _LONGEST:
        return known.get(value)
    known[value] = None
    size, dtype, node = value.type.size, value.type.dtype, value.node
    if dtype not in (dtypes.int32, dtypes.int64) or is_open(size) or size > _LONGEST:
        return None
    if node is None:
        if value.constant is not None:
            known[value] = to_host(value.constant).astype(object)
        return known[value]
    op, attrs = node.op, node.attrs
    operands = [_folded(source, known) for source in node.inputs]
    if any(operand is None for operand in operands):
        return None
    result: object
    if op is LENGTHS or op.name == "number":
        [result] = (given for name, given in attrs.items() if name != "place")
    elif op.name in _ARITHMETIC:
        result = _ARITHMETIC[op.name](*operands)
    elif op.name == "full":
        result = operands[0]
    elif op.name == "concat" or (isinstance(op, View) and op.restride is not None):
        try:
            result = cast(Primitive, op).kernel(*operands, **attrs)
        except TypeError:  # an option is itself open
            return None
    else:
        return None
    known[value] = np.broadcast_to(np.array(result, object), value.shape)
    return known[value]


# A graph learns an open length from the shape of a result. So each number becomes the length of an
# array without elements, raised by this much so that it may be negative.
_BIAS: Final = 1 << 60


def _measure_kernel(x: HostArray) -> list[HostArray]:
    numbers = x.ravel().tolist()
    return [np.empty((min(max(n, -_BIAS), _BIAS) + _BIAS, 0), bool) for n in numbers]


_MEASURE: Final = Primitive(
    "read_lengths",
    infer=lambda x: [Spec((open_dim(), 0), dtypes.bool) for _ in range(x.size)],
    kernel=_measure_kernel,
)


def _unbiased(length: int) -> int:
    return length - _BIAS


def is_read(length: object) -> bool:
    """Return whether `length` waits for a tensor's value, and so may prove to be 0 or negative."""
    terms = length.terms if isinstance(length, Dim) else ()
    return any(factor.function is _unbiased for monomial, _ in terms for factor, _ in monomial)


def numbers_of(x: Tensor, what: str) -> tuple[int, ...]:
    """Return the integers in `x`. Those that a graph has yet to compute are open lengths."""
    if x.dtype.kind != "int":
        raise TypeError(f"{what} must be made of integers, not {x.dtype.label}")
    if modes.tracer is None:
        return tuple(to_host(x).ravel().tolist())
    folded = _folded(modes.tracer.value_of(x), {})
    if folded is not None:
        return tuple(folded.ravel().tolist())
    return tuple(deferred(_unbiased, shape_of(read)[0]) for read in _MEASURE.many(x))


def _or_else(length: int, usual: int) -> int:
    return usual if length == -1 else length


def or_else(length: int, usual: int) -> int:
    """Return `length`, or `usual` if it is -1."""
    return deferred(_or_else, length, usual) if is_read(length) else _or_else(length, usual)
