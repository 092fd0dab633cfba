"""What yuloh's own operations, and so the operators, do with a sparse tensor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Final

from yuloh import Tensor, extend
from yuloh.extend import Op
from yuloh.sparse import _binary, _products, _shaping, _unary
from yuloh.sparse._array import entries_of

# Each takes the tensors and the options of the primitive of that name.
_ANSWERS: Final[dict[str, Callable[..., Tensor]]] = {
    "add": _binary.add,
    "subtract": _binary.subtract,
    "multiply": _binary.multiply,
    "divide": _binary.divide,
    "neg": _unary.neg,
    "matmul": _products.matmul,
    "cast": lambda x, dtype: _unary.cast(x, value_dtype=dtype),
    "relay": lambda x, order: entries_of(x).dense(),
    "reshape": _shaping.with_shape,
    "transpose": lambda x, order: _shaping.transpose(x, order),
}
_KEEP_ZERO: Final = frozenset({
    "abs", "asin", "asinh", "atan", "atanh", "ceil", "conj", "erf", "expm1", "floor", "imag",
    "isinf", "isnan", "log1p", "real", "relu", "round", "sign", "sin", "sinh", "sqrt", "square",
    "tan", "tanh", "trunc",
})  # fmt: skip


def dispatch(op: Op, args: tuple[Tensor, ...], attrs: Mapping[str, object]) -> tuple[Tensor, ...]:
    """Return the results of `op`, or refuse where they would have to be dense."""
    if isinstance(op, extend.Composite):
        return op.inlined(args, attrs)
    if op.name in _ANSWERS:
        return (_ANSWERS[op.name](*args, **attrs),)
    if op.name in _KEEP_ZERO:
        return (_unary.mapped(lambda values: op.apply((values,), attrs)[0], args[0]),)
    if op.name in ("slice", "sum"):  # these keep axes that those of dense tensors drop
        raise TypeError(f"a sparse tensor needs yuloh.sparse.{op.name} for this, or to_dense()")
    raise TypeError(
        f"there is no {op.name} of sparse tensors. Use a function of yuloh.sparse, or to_dense()."
    )
