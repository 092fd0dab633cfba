"""Primitives whose result shares its input's memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, TypeAlias

import numpy as np

from yuloh._array.dims import differ, is_open
from yuloh._array.protocol import ArrayType, HostArray, Spec
from yuloh._array.shapes import Shape, Strides, packed_strides, reshaped_strides
from yuloh._engine.backend import PlanCache
from yuloh._engine.basics import RELAY, Reduction, check_broadcasts_to, copy, filled
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.modes import Attrs, Tensors, modes
from yuloh._engine.op import Primitive, Rule
from yuloh._engine.storage import Alias, Layout, Step, alias_of, live, whole
from yuloh._engine.tape import Grads
from yuloh._engine.tensor import fresh, shape_of, spread_of, wrap

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Restride: TypeAlias = Callable[..., tuple[Strides, int] | None]


class View(Primitive):
    """A primitive that shows some of its input's elements, each at most once.

    `restride(shape, strides, **attrs)` returns the strides of the result and how far its first
    element moves, or None where strides cannot express it. An operation that changes the dtype has
    no `restride`. Given row-major memory, `kernel` must return a NumPy view. The gradient, unless
    `grad(g, type, **attrs)` has a cheaper way, puts `g` into zeros through the same view.
    """

    cheap = True

    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., Spec],
        kernel: Callable[..., HostArray],
        restride: Restride | None,
        grad: Rule | None = None,
    ) -> None:
        grads = [grad or (lambda g, x, **attrs: update(filled(x, 0), self, attrs, g))]
        super().__init__(name, infer=infer, kernel=kernel, grads=grads, saves="types", widens=False)
        self.restride: Final = restride
        self._layouts: Final[PlanCache[tuple[Layout | None, bool]]] = PlanCache()

    def _lay_out(
        self, type: ArrayType, strides: Strides, attrs: Attrs
    ) -> tuple[Layout | None, bool]:
        """Return the view's layout as users see it, and whether real strides can express it."""
        if self.restride is None:
            return Layout(packed_strides(self.specs((type,), attrs)[0].shape), 0), False
        logical = self.restride(type.shape, strides, **attrs)
        direct = self.restride(type.shape, type.strides, **attrs) is not None
        return logical and Layout(*logical), direct

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        [x] = args
        type = fresh(x)._type
        if (modes.interceptors or type.kind == "custom") and (taken := self.diverted(args, attrs)):
            if not modes.interceptors and spread_of(x) is not None:
                # The pieces may be copies, so writes go back by the path.
                parent, layout = alias_of(x), whole(taken[0]._type)
                step = Step(parent.path, self, attrs)
                taken[0]._alias = Alias(parent.storage, step, layout, False, _followed(x))
            return taken
        parent = alias_of(x)
        key = (type, parent.layout.strides, *attrs.items())
        known = self._layouts.get(key)
        if known is None:
            try:
                self.specs((type,), attrs)
            except BAD_INPUT as error:
                blame(error, self.name)
                raise
            known = self._layouts.keep(key, self._lay_out(type, parent.layout.strides, attrs))
        found, direct = known
        if type.kind == "dense" and not direct:
            args = (RELAY(x, order=tuple(range(type.ndim))),)
        [view] = super().apply(args, attrs)
        if found is None:  # a copy as users see it, whatever the memory order happens to allow
            return (copy(view) if direct else view,)
        view._alias = Alias(
            live(parent.storage),
            Step(parent.path, self, attrs),
            Layout(found.strides, parent.layout.offset + found.offset),
            direct and parent.direct,
            _followed(x),
        )
        return (view,)


def _followed(x: Tensor) -> Tensor | None:
    """Return the tensor whose history a view of `x` follows."""
    base = alias_of(x).base
    return None if not modes.grad else x if base is None else base


def _same_as_input(x: ArrayType) -> Spec:
    return x.spec


# The same values with a node of their own on the tape.
SAME: Final = View(
    "view",
    infer=_same_as_input,
    kernel=lambda x: x,
    restride=lambda shape, strides: (strides, 0),
    grad=lambda g, x: g,
)


def detached(x: Tensor) -> Tensor:
    """Return a tensor that shares the memory of `x` and has no history."""
    alias = alias_of(fresh(x))
    result = wrap(x._data, x._type)
    result._alias = Alias(alias.storage, alias.path, alias.layout, alias.direct)
    return result


def _reshape_rule(x: ArrayType, shape: Shape) -> Spec:
    if differ(math.prod(shape), x.size):
        raise ValueError(f"shape {list(x.shape)} does not have as many elements as {list(shape)}")
    return Spec(shape, x.dtype)


def _reshape_strides(old: Shape, strides: Strides, shape: Shape) -> tuple[Strides, int] | None:
    found = reshaped_strides(old, strides, shape)
    return None if found is None else (found, 0)


RESHAPE: Final[View] = View(
    "reshape",
    infer=_reshape_rule,
    kernel=lambda x, shape: x.reshape(shape),
    restride=_reshape_strides,
    grad=lambda g, x, shape: RESHAPE(g, shape=x.shape),
)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """Return `x` in `shape`, which is `x` itself if it has that shape."""
    return x if x._type.shape == shape else RESHAPE(x, shape=shape)


def _broadcast_rule(x: ArrayType, shape: Shape) -> Spec:
    check_broadcasts_to(x.shape, shape)
    return Spec(shape, x.dtype)


def _broadcast_strides(old: Shape, strides: Strides, shape: Shape) -> tuple[Strides, int]:
    kept = tuple(0 if n == 1 else stride for n, stride in zip(old, strides, strict=True))
    return (0,) * (len(shape) - len(old)) + kept, 0


# It repeats elements, unlike other views, so its result is copied before a user gets it.
BROADCAST: Final = View(
    "broadcast",
    infer=_broadcast_rule,
    kernel=lambda x, shape: np.broadcast_to(x, shape),
    restride=_broadcast_strides,
    grad=lambda g, x, shape: g,
)


def stretched(x: Tensor, shape: Shape) -> Tensor:
    """Return `x` broadcast to `shape` without a copy, for reading only."""
    return x if x._type.shape == shape else BROADCAST(x, shape=shape)


SUM: Final = Reduction(
    "sum", ufunc=np.add, saves="types", grads=[lambda g, x, axes: stretched(g, x.shape)]
)


def _update_kernel(base: HostArray, new: HostArray, view: View, options: object) -> HostArray:
    result = np.array(base, order="C")
    np.copyto(view.kernel(result, **as_attrs(options)), new)  # type: ignore[arg-type]  # one array
    return result


def _update_grads(
    g: Tensor, needs: tuple[bool, bool], _: ArrayType, new: ArrayType, view: View, options: object
) -> Grads:
    attrs = as_attrs(options)
    rest = update(g, view, attrs, filled(new, 0)) if needs[0] else None
    return rest, view.apply((g,), attrs)[0] if needs[1] else None


# A copy of `base` in which the elements that a view shows are replaced.
UPDATE: Final = Primitive(
    "update",
    infer=lambda base, new, view, options: base.spec,
    kernel=_update_kernel,
    widens=False,
    saves="types",
    vjp=_update_grads,
)


def as_attrs(options: object) -> Attrs:
    """Return the options of one operation, which another one carries as a tuple of pairs."""
    return dict(options)  # type: ignore[call-overload, no-any-return]


def update(base: Tensor, view: View, attrs: Attrs, new: Tensor) -> Tensor:
    """Return `base` with `new` in place of what `view` shows of it."""
    if view is SAME or view is RESHAPE:
        return reshaped(new, shape_of(base))
    return UPDATE(base, new, view=view, options=tuple(attrs.items()))


def summed_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting: add up `x` until it has `shape`."""
    have = shape_of(x)
    aligned = (1,) * (len(have) - len(shape)) + shape
    if any(is_open(n) and n != m for n, m in zip(aligned, have, strict=True)):
        return _SUM_TO(x, shape=shape)
    axes = tuple(axis for axis, n in enumerate(aligned) if n == 1 and have[axis] != 1)
    return reshaped(SUM(x, axes=axes) if axes else x, shape)


def _sum_to_kernel(x: HostArray, shape: Shape) -> HostArray:
    aligned = (1,) * (x.ndim - len(shape)) + shape
    return np.reshape(x.sum(tuple(axis for axis, n in enumerate(aligned) if n == 1)), shape)


# For an open length, which shows only at run time whether it was 1 and so was broadcast.
_SUM_TO: Final = Primitive(
    "sum_to",
    infer=lambda x, shape: Spec(shape, x.dtype),
    kernel=_sum_to_kernel,
    saves="types",
    grads=[lambda g, x, shape: stretched(g, x.shape)],
)
