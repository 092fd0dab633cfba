"""A tensor's `.grad` and `stop_gradient`."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from yuloh._engine.basics import ADD, copy
from yuloh._engine.compound import even_gradient
from yuloh._engine.modes import modes
from yuloh._engine.storage import alias_of
from yuloh._engine.tape import Leaf
from yuloh._engine.tensor import fresh

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class _Cleared(enum.Enum):
    ZEROS = enum.auto()


# A cleared gradient reads as zeros, but nothing is filled and the next one is not added to it.
ZEROS: Final = _Cleared.ZEROS
GradState: TypeAlias = "Tensor | Literal[_Cleared.ZEROS] | None"


def grad_state(tensor: Tensor, *, adding: bool = False) -> GradState:
    """Return the gradient as it is stored. It may be shared, so it is only for reading."""
    tracer = modes.tracer
    if tracer is None or tracer.owns(tensor):
        return tensor._grad
    return tracer.grad_slot(tensor).read(adding=adding)


def set_grad_state(tensor: Tensor, state: GradState, *, private: bool = False) -> None:
    """Store a gradient. A `private` one shares its memory with nothing that is not meant to."""
    tracer = modes.tracer
    if tracer is None or tracer.owns(tensor):
        tensor._grad, tensor._grad_is_private = state, private
    else:
        tracer.grad_slot(tensor).write(state, private)


def read_grad(tensor: Tensor) -> Tensor | None:
    """Return the gradient for reading only, or None if there is none."""
    state = grad_state(tensor)
    return even_gradient(tensor, 0) if state is ZEROS else state


def own_grad(tensor: Tensor) -> Tensor | None:
    """Return the gradient in memory of its own, so that a user may write to it."""
    state, tracer = grad_state(tensor), modes.tracer
    if state is None:
        return None
    inside = tracer is None or tracer.owns(tensor)
    private = (
        tensor._grad_is_private if tracer is None or inside else tracer.grad_slot(tensor).private
    )
    if state is ZEROS or not private:
        state = even_gradient(tensor, 0) if state is ZEROS else copy(state)
        set_grad_state(tensor, state, private=True)
    return state


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add `grad` to the gradient of `tensor`."""
    state = grad_state(tensor, adding=True)
    set_grad_state(tensor, grad if state is None or state is ZEROS else ADD.binary(state, grad))


def wants_grad(tensor: Tensor) -> bool:
    """Return whether gradients flow to `tensor`."""
    return fresh(tensor)._node is not None


def set_wants_grad(tensor: Tensor, wanted: bool) -> None:
    """Let gradients flow to `tensor`, or cut its history off from later operations."""
    if wanted == wants_grad(tensor):
        return
    if not wanted or tensor._alias is not None:
        alias_of(tensor).base = None  # its history no longer follows the tensor that it views
    if wanted:
        tensor._node, tensor._parked = tensor._parked or Leaf(tensor), None
    else:
        tensor._node, tensor._parked = None, tensor._node
