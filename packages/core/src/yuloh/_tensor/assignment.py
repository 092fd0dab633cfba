"""Giving an existing tensor other contents."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from yuloh._array.dims import differ
from yuloh._array.dtypes import NumpyDType
from yuloh._array.places import PlaceLike
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import copy
from yuloh._engine.grads import grad_state, set_grad_state, set_wants_grad, wants_grad
from yuloh._engine.modes import grad_mode, modes, tracing
from yuloh._engine.mutation import rebind, write, write_result
from yuloh._engine.public import public
from yuloh._engine.storage import alias_of
from yuloh._engine.tape import Leaf
from yuloh._engine.tensor import fresh, is_tensor, shape_of
from yuloh._engine.views import detached
from yuloh._ops.creation import to_tensor
from yuloh._tensor.conversion import placed
from yuloh._tensor.values import numpy

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class Holder(Protocol):
    """A `static.Scope`."""

    def holder(self, tensor: Tensor) -> Tensor:
        """Return the tensor that has the values of `tensor` here."""


def is_same_shape(x: Tensor, y: Tensor, /) -> bool:
    """Return whether `x` and `y` have the same shape."""
    return x.ndim == y.ndim and not any(map(differ, shape_of(x), shape_of(y)))


def _at_once(*values: object) -> contextlib.AbstractContextManager[None]:
    """Under a `Program`, setting a parameter's numbers is not a step of each run."""
    tracer = modes.tracer
    building = tracer is not None and tracer.hides_dims
    symbolic = any(is_tensor(x) and x._type.kind == "symbolic" for x in values)
    return tracing(None) if building and not symbolic else contextlib.nullcontext()


def _check_same_dtype(x: Tensor, value: Tensor) -> None:
    if value.dtype is not x.dtype:
        raise TypeError(
            f"the tensor is {x.dtype.label} but the value is {value.dtype.label}; convert the "
            "value with astype"
        )


@public
def set_value(x: Tensor, value: Tensor | HostArray, scope: Holder | None = None) -> None:
    """Copy `value`, of the same shape and dtype, into `x`. Gradients do not see the write."""
    if not (is_tensor(value) or isinstance(value, np.ndarray | np.generic)):
        raise TypeError(f"value must be a Tensor or a NumPy array, not {type(value).__name__}")
    x = x if scope is None else scope.holder(x)
    with _at_once(x, value), grad_mode(False):
        new = placed(value, x.place) if is_tensor(value) else to_tensor(value, place=x.place)
        if not is_same_shape(x, new):
            raise ValueError(
                f"the tensor has shape {list(shape_of(x))} but the value has {list(shape_of(new))}"
            )
        _check_same_dtype(x, new)
        write(x, new)


def set_data(x: Tensor, value: Tensor) -> None:
    """Make `x` share the memory of `value`, whatever its shape and dtype."""
    if not is_tensor(value):
        raise TypeError(f"data must be a Tensor, not {type(value).__name__}")
    same = is_same_shape(x, value) and x.dtype is value.dtype
    with _at_once(x, value):
        if same and modes.tracer is not None and not modes.tracer.owns(x):
            set_value(x, value)  # a graph can change only the values of what is outside it
            return
        rebind(x, detached(value))
        if not same and grad_state(x) is not None:
            set_grad_state(x, None)


@public(aliases={"src": "other", "non_blocking": "blocking"})
def copy_(x: Tensor, other: Tensor, blocking: bool = True) -> Tensor:  # noqa: ARG001
    """Copy the values and the shape of `other` into `x`, and return `x`.

    No gradient flows to `other`. The copy is complete on return, whatever `blocking` says.
    """
    source = placed(detached(other), x.place)
    if x._type.size != 0:
        _check_same_dtype(x, source)
    if not is_same_shape(x, source) or x.dtype is not source.dtype:
        set_data(x, copy(source))
        return x
    base = alias_of(fresh(x)).base
    # A result must learn that it no longer depends on its inputs, while a leaf just takes values.
    with grad_mode(modes.grad and not isinstance((x if base is None else base)._node, Leaf)):
        write(x, source)
    return x


@public
def reconstruct_from_(x: Tensor, other: Tensor) -> None:
    """Make `x` share the memory of `other`, and want gradients if `other` does."""
    set_data(x, other)
    set_wants_grad(x, wants_grad(other))


def _applied(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    if wants_grad(x):
        raise RuntimeError("apply needs a tensor with stop_gradient=True; detach() it first")
    result = func(x)
    if not is_tensor(result):
        raise TypeError(f"func must return a Tensor, not {type(result).__name__}")
    return result


@public
def apply(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """Return `func(x)`, for an `x` that wants no gradient."""
    return _applied(x, func)


@public
def apply_(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """Write `func(x)` into `x`, which must want no gradient, and return `x`."""
    return write_result(x, _applied(x, func))


class DenseTensor:
    """A handle on a tensor's values, as in `x.value().get_tensor().set(array, place)`."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def set(self, array: HostArray, place: PlaceLike | None = None) -> None:
        """Give the tensor the values, the shape and the dtype of `array`."""
        x = self._tensor
        with _at_once(x):
            new = to_tensor(array, place=x.place if place is None else place)
        fits = is_same_shape(x, new) and (x.dtype, x.place) == (new.dtype, new.place)
        (set_value if fits else set_data)(x, new)

    def shape(self) -> list[int]:
        """Return the length of each axis."""
        return list(shape_of(self._tensor))

    def __array__(self, dtype: NumpyDType | None = None, copy: bool | None = None) -> HostArray:
        return np.asarray(numpy(self._tensor), dtype, copy=copy)


def get_tensor(x: Tensor) -> DenseTensor:
    """Return a handle through which the values of `x` can be read and replaced."""
    return DenseTensor(x)


def value(x: Tensor) -> Tensor:
    """Return `x` itself, which is its own variable."""
    return x


def set_tensor(x: Tensor, value: Tensor) -> None:
    """Make `x` share the memory of `value`, and take its shape and dtype."""
    set_data(x, value)
