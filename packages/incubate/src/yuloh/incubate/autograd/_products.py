"""Products of a Jacobian with a vector, from either side."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar, overload

import yuloh
from yuloh import Tensor
from yuloh.extend import differ, public, shape_of

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Y = TypeVar("Y", bound=Tensors)
_primitive = False


def listed(xs: Tensors) -> list[Tensor]:
    """Return one tensor, or several, as a list."""
    return [xs] if isinstance(xs, Tensor) else list(xs)


def _like(pattern: Tensors, items: list[Tensor]) -> Tensor | tuple[Tensor, ...]:
    return items[0] if isinstance(pattern, Tensor) else tuple(items)


def separate(xs: Tensors) -> list[Tensor]:
    """Return copies that record gradients, and that keep the history of `xs`."""
    copies = [yuloh.clone(x) for x in listed(xs)]
    for x in copies:
        if x.stop_gradient:
            x.stop_gradient = False
    return copies


def pulled(ys: list[Tensor], xs: list[Tensor], seeds: Sequence[Tensor] | None) -> list[Tensor]:
    """Return gradients that can be differentiated, and are zero where there is no dependence."""
    grads = yuloh.grad(ys, xs, seeds, create_graph=True, allow_unused=True)
    return [yuloh.zeros_like(x) if g is None else g for x, g in zip(xs, grads, strict=True)]


def _pushed(ys: list[Tensor], xs: list[Tensor], v: Tensors | None) -> list[Tensor]:
    """A gradient is linear in its seed, so its own gradient by that seed is the forward one."""
    if v is not None:
        given, wanted = ([list(shape_of(x)) for x in each] for each in (listed(v), xs))
        if list(map(len, given)) != list(map(len, wanted)) or any(
            map(differ, itertools.chain(*given), itertools.chain(*wanted))
        ):
            raise ValueError(f"the directions must have the inputs' shapes {wanted}, not {given}")
    seeds = separate([yuloh.zeros_like(y) for y in ys])
    return pulled(pulled(ys, xs, seeds), seeds, None if v is None else listed(v))


@overload
def vjp(func: Callable[..., Y], xs: Tensor, v: Tensors | None = ...) -> tuple[Y, Tensor]: ...
@overload
def vjp(
    func: Callable[..., Y], xs: Sequence[Tensor], v: Tensors | None = ...
) -> tuple[Y, tuple[Tensor, ...]]: ...
@public
def vjp(
    func: Callable[..., Y], xs: Tensors, v: Tensors | None = None
) -> tuple[Y, Tensor | tuple[Tensor, ...]]:
    """Return `func(*xs)`, and `v` times its Jacobian. `v` is like the result; None means ones."""
    with yuloh.enable_grad():
        inputs = separate(xs)
        ys = func(*inputs)
        return ys, _like(xs, pulled(listed(ys), inputs, None if v is None else listed(v)))


@overload
def jvp(
    func: Callable[..., Tensor], xs: Tensors, v: Tensors | None = ...
) -> tuple[Tensor, Tensor]: ...
@overload
def jvp(
    func: Callable[..., Sequence[Tensor]], xs: Tensors, v: Tensors | None = ...
) -> tuple[Sequence[Tensor], tuple[Tensor, ...]]: ...
@public
def jvp(
    func: Callable[..., Tensors], xs: Tensors, v: Tensors | None = None
) -> tuple[Tensors, Tensor | tuple[Tensor, ...]]:
    """Return `func(*xs)`, and its Jacobian times `v`. `v` is like `xs`, and ones by default.

    Examples:
        >>> x, v = yuloh.to_tensor([1.0, 3.0]), yuloh.to_tensor([1.0, 0.5])
        >>> yuloh.incubate.autograd.jvp(lambda x: (x * x).sum(), x, v)[1].item()
        5.0
    """
    with yuloh.enable_grad():
        inputs = separate(xs)
        ys = func(*inputs)
        return ys, _like(ys, _pushed(listed(ys), inputs, v))


def _tracked(inputs: Tensors) -> list[Tensor]:
    for index, x in enumerate(xs := listed(inputs)):
        if x.stop_gradient:
            raise ValueError(
                f"input {index} has stop_gradient=True, so nothing was recorded for it"
            )
    return xs


@overload
def forward_grad(outputs: Tensor, inputs: Tensors, grad_inputs: Tensors | None = ...) -> Tensor: ...
@overload
def forward_grad(
    outputs: Sequence[Tensor], inputs: Tensors, grad_inputs: Tensors | None = ...
) -> list[Tensor]: ...
@public
def forward_grad(
    outputs: Tensors, inputs: Tensors, grad_inputs: Tensors | None = None
) -> Tensor | list[Tensor]:
    """Return how fast `outputs` change when `inputs` move along `grad_inputs`, or along ones."""
    with yuloh.enable_grad():
        found = _pushed(listed(outputs), _tracked(inputs), grad_inputs)
    return found[0] if isinstance(outputs, Tensor) else found


@overload
def grad(outputs: Tensors, inputs: Tensor, grad_outputs: Tensors | None = ...) -> Tensor: ...
@overload
def grad(
    outputs: Tensors, inputs: Sequence[Tensor], grad_outputs: Tensors | None = ...
) -> list[Tensor]: ...
@public
def grad(
    outputs: Tensors, inputs: Tensors, grad_outputs: Tensors | None = None
) -> Tensor | list[Tensor]:
    """Return the gradient of each of `inputs`, which can be differentiated again."""
    seeds = None if grad_outputs is None else listed(grad_outputs)
    found = pulled(listed(outputs), _tracked(inputs), seeds)
    return found[0] if isinstance(inputs, Tensor) else found


def enable_prim() -> None:
    """Make `prim_enabled` true. This changes no result: gradients are always made of primitives."""
    global _primitive
    _primitive = True


def disable_prim() -> None:
    """Undo `enable_prim`."""
    global _primitive
    _primitive = False


def prim_enabled() -> bool:
    """Tell whether `enable_prim` has been called."""
    return _primitive
