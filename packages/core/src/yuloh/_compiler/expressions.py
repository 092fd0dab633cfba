"""Expressions for one element of a loop. Equal expressions are one object."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Final, Literal, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, working
from yuloh._compiler.memory import Ref

Combine: TypeAlias = Literal["add", "multiply", "maximum", "minimum"]


class Expr:
    """A function of `args`, named as in NumPy, or one of four others.

    "load" reads `ref`, "number" is `value`, "cast" converts to `dtype`, and "fold" combines its
    argument over the loop's innermost axis with the function `value`.
    """

    __slots__ = ("__weakref__", "args", "dtype", "op", "ref", "value")

    def __init__(
        self, op: str, dtype: DType, args: tuple[Expr, ...], ref: Ref | None, value: float | Combine
    ) -> None:
        self.op: Final = op
        self.dtype: Final = dtype
        self.args: Final = args
        self.ref: Final = ref
        self.value: Final = value


_known: Final[weakref.WeakValueDictionary[object, Expr]] = weakref.WeakValueDictionary()


def make(
    op: str, dtype: DType, *args: Expr, ref: Ref | None = None, value: float | Combine = 0
) -> Expr:
    """Return the expression with these parts."""
    # By repr, 0.0 is not -0.0 and NaN is NaN.
    key = (op, dtype, args, ref, repr(value) if op == "number" else value)
    found = _known.get(key)
    if found is None:
        found = _known[key] = Expr(op, dtype, args, ref, value)
    return found


def load(ref: Ref) -> Expr:
    """Return the expression that reads `ref`."""
    return make("load", ref.dtype, ref=ref)


def number(value: float, dtype: DType) -> Expr:
    """Return a constant that is part of the kernel's code."""
    wide = working(dtype)
    exact: float = wide.numpy.type(value).item()
    return cast(make("number", wide, value=exact), dtype)


def cast(expr: Expr, dtype: DType) -> Expr:
    """Return `expr` as `dtype`. Narrow floats convert only to and from float32."""
    if expr.dtype is dtype:
        return expr
    narrow = working(dtype) is not dtype or working(expr.dtype) is not expr.dtype
    if narrow and dtypes.float32 not in (expr.dtype, dtype):
        expr = cast(expr, dtypes.float32)
    return make("cast", dtype, expr)


def _visit(expr: Expr, seen: dict[Expr, None]) -> None:
    for arg in expr.args:
        if arg not in seen:
            if arg.args:
                _visit(arg, seen)
            else:
                seen[arg] = None
    seen[expr] = None


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Return each part of `roots` once, after its arguments."""
    seen: dict[Expr, None] = {}
    for root in roots:
        _visit(root, seen)
    return list(seen)


def loads(*roots: Expr) -> list[Ref]:
    """Return what `roots` read."""
    return [expr.ref for expr in walk(roots) if expr.ref is not None]


def rewritten(root: Expr, replace: Callable[[Ref], Expr]) -> Expr:
    """Return `root` with `replace(ref)` for each load."""
    new: dict[Expr, Expr] = {}
    for expr in walk([root]):
        if expr.ref is not None:
            new[expr] = replace(expr.ref)
        else:
            args = tuple([new[arg] for arg in expr.args])
            same = args == expr.args
            new[expr] = expr if same else make(expr.op, expr.dtype, *args, value=expr.value)
    return new[root]
