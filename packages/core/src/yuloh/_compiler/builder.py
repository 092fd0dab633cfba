"""The state of a lowering: values that are still expressions, and the steps so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Final

from yuloh._array.dtypes import DType, working
from yuloh._array.protocol import HostArray
from yuloh._array.shapes import Axes, Shape, Strides, packed_strides
from yuloh._compiler.expressions import Combine, Expr, cast, load, loads, rewritten, walk
from yuloh._compiler.formulas import REAL_FUNCTIONS, Element, Unsupported
from yuloh._compiler.memory import Buffer, Ref, temporary
from yuloh._compiler.steps import HostCall, Loop, Step, Store, Template, order_of

# An expression is computed again by each loop that uses it, until it grows beyond these.
_MOST_PARTS: Final = 160
_MOST_LOADS: Final = 28
# With several users, it is stored once it costs as much as this many passes over memory.
_MOST_PASSES: Final = 3
_FEW_PARTS: Final = 12
_SLOW: Final = REAL_FUNCTIONS - {"divide", "floor", "ceil", "rint", "trunc", "copysign"}


class Lazy:
    """A tensor as an expression, all of whose loads have the tensor's shape."""

    def __init__(self, shape: Shape, expr: Expr) -> None:
        self.shape: Final = shape
        self.expr: Expr = expr
        # For a rearrangement of another tensor: that one, and how to find this in its memory.
        self.source: tuple[Lazy, Callable[[Ref], Ref | None]] | None = None
        self.copy: Ref | None = None  # memory that holds it, though computing it again is cheaper
        self.padded: dict[object, Ref] = {}  # copies with borders, by what those are
        self.spare = False  # whether its one user may overwrite its memory
        self.template: Template | None = None  # what computes it, if nothing else reads that

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.expr.dtype

    @property
    def ref(self) -> Ref | None:
        """The memory that holds the elements, if there is any."""
        ref = self.expr.ref
        return self.copy if ref is None or ref.buffer.role == "index" else ref

    def order(self) -> Axes:
        """Return the memory order that is cheapest to compute it in."""
        return order_of(self.shape, loads(self.expr))

    def mapped(self, shape: Shape, move: Callable[[Ref], Ref | None]) -> Lazy | None:
        """Return the tensor that `move` makes of each operand, or None if it fails for one."""
        moved = {ref: new for ref in loads(self.expr) if (new := move(ref)) is not None}
        if len(moved) < len(loads(self.expr)):
            return None
        return Lazy(shape, rewritten(self.expr, lambda ref: load(moved[ref])))


def _costly_parts(value: Lazy) -> list[Expr]:
    """Return the parts of `value` that each cost about as much as a pass over memory."""
    size = math.prod(value.shape)
    return [
        part
        for part in walk([value.expr])
        if (part.op in _SLOW if part.ref is None else part.ref.buffer.size >= size)
    ]


def stored(ref: Ref) -> Lazy:
    """Return the tensor that is in `ref`."""
    return Lazy(ref.shape, load(ref))


def spare_memory(value: Lazy) -> Ref | None:
    """Return the memory of `value` if its user may overwrite that, as a step of decoding does."""
    ref = value.expr.ref
    if not value.spare or ref is None or ref.buffer.in_pieces or not ref.fills_buffer():
        return None
    return ref


def read(ref: Ref) -> Element:
    """Return an element of `ref`, in the dtype that arithmetic on it is done in."""
    return Element(cast(load(ref), working(ref.dtype)))


def constant(array: HostArray, dtype: DType) -> Ref:
    """Return memory that holds `array` in every run."""
    buffer = Buffer(dtype, array.size, "constant", array.astype(dtype.numpy, order="C"))
    return Ref(buffer, 0, array.shape, packed_strides(array.shape))


class Builder:
    """Collects steps, in an order in which they can run."""

    def __init__(self, steady: Collection[Buffer] = ()) -> None:
        self.steps: Final[list[Step]] = []
        self.rearranged: Final[dict[Ref, Ref]] = {}  # packed copies, for their later users
        self._shared: set[Buffer] = set()
        self._steady, self._seen = set(steady), 0

    def is_steady(self, ref: Ref) -> bool:
        """Return whether `ref` is made from weights that seldom change, and from nothing else."""
        steady = self._steady
        for step in self.steps[self._seen :] if steady else ():
            sources = {r.buffer for r in step.reads if r.buffer.role not in ("constant", "index")}
            fixed = sources and sources <= steady and not isinstance(step, HostCall)
            (steady.update if fixed else steady.difference_update)(r.buffer for r in step.writes)
        self._seen = len(self.steps)
        return ref.buffer in steady

    def store(self, target: Ref, expr: Expr) -> None:
        """Write `expr`, whose loads have the shape of `target`."""
        if 0 not in target.shape:
            self.steps.append(Loop(target.shape, [Store(target, cast(expr, target.dtype))]))

    def fold(self, target: Ref, value: Lazy, combine: Combine) -> None:
        """Combine `value` over the axes where `target` has length 1."""
        if target.shape == value.shape:
            self.store(target, value.expr)
        else:
            expr = cast(value.expr, working(target.dtype))
            self.steps.append(
                Loop(value.shape, [Store(target.stretched(value.shape), expr, combine)])
            )

    def folded(self, value: Lazy, axes: Axes, combine: Combine) -> Ref:
        """Return `value` combined over `axes`, which keep length 1."""
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(value.shape))
        target = temporary(shape, value.dtype, value.order())
        self.fold(target, value, combine)
        return target

    def copied(
        self, value: Lazy, order: Sequence[int] | None = None, dtype: DType | None = None
    ) -> Ref:
        """Return `value` in new memory, in `order` or else in the order that suits it."""
        target = temporary(
            value.shape, dtype or value.dtype, value.order() if order is None else order
        )
        self.store(target, value.expr)
        return target

    def in_memory(self, value: Lazy) -> Ref:
        """Return memory that holds `value`, and let later users read it there."""
        ref = value.ref
        if ref is None:
            if value.source is not None:
                whole, find = value.source
                ref = find(self.in_memory(whole))
            ref = ref or self.copied(value)
            self.remember(value, ref)
        return ref

    def remember(self, value: Lazy, ref: Ref) -> None:
        """Let later users of `value` read it from `ref`.

        A little arithmetic on a tensor that has other users is done again, since a loop that needs
        the one, such as a gradient's, mostly reads the other as well.
        """
        sources = _costly_parts(value)
        only = sources[0].ref if len(sources) == 1 else None
        if (
            only is not None
            and only.buffer in self._shared
            and len(walk([value.expr])) <= _FEW_PARTS
        ):
            value.copy = ref
        else:
            value.expr = load(ref)

    def share(self, value: Lazy, *, stored_anyway: bool) -> None:
        """Store `value`, which has several users, if that is cheaper than each computing it."""
        most = _MOST_PASSES - stored_anyway
        if value.expr.ref is not None:
            self._shared.add(value.expr.ref.buffer)
        elif math.prod(value.shape) > 1 and len(_costly_parts(value)) >= most:
            self.in_memory(value)

    def _settle(self, value: Lazy, shape: Shape) -> None:
        """Store `value` if that is cheaper than computing it at each point of `shape`."""
        parts = walk([value.expr])
        computes = any(part.args and part.op != "cast" for part in parts)
        repeats = computes and 1 < math.prod(value.shape) < math.prod(shape)
        operands = sum(part.ref is not None for part in parts)
        if repeats or len(parts) > _MOST_PARTS or operands > _MOST_LOADS:
            self.in_memory(value)

    def spread(self, value: Lazy, shape: Shape) -> Expr:
        """Return `value` broadcast to `shape`, as part of a larger expression."""
        self._settle(value, shape)
        if value.shape == shape:
            return value.expr
        return rewritten(value.expr, lambda ref: load(ref.stretched(shape)))

    def viewed(
        self,
        value: Lazy,
        shape: Shape,
        restride: Callable[[Shape, Strides], tuple[Strides, int] | None],
    ) -> Lazy:
        """Return the view of `value` that `restride` describes."""

        def move(ref: Ref) -> Ref | None:
            found = restride(ref.shape, ref.strides)
            return found and ref.arranged(shape, *found)

        self._settle(value, shape)
        view = value.mapped(shape, move)
        if view is None:
            view = stored(self.copied(value, range(len(value.shape)))).mapped(shape, move)
            if view is None:
                raise Unsupported
        elif math.prod(shape) >= math.prod(value.shape):
            view.source = value, move
        return view
