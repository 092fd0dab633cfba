"""Minimising a function of one vector by BFGS (Nocedal and Wright, algorithms 6.1 and 7.5)."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import check_choice, expect, finish, public
from yuloh.extend.training import Point, strong_wolfe

Objective: TypeAlias = Callable[[Tensor], Tensor]
Outcome: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]


class _Estimate(Protocol):
    """An estimate of the inverse Hessian."""

    def times(self, grad: Tensor) -> Tensor: ...
    def learn(self, step: Tensor, change: Tensor, rho: float) -> None: ...


class _Dense:
    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def times(self, grad: Tensor) -> Tensor:
        return self.matrix @ grad

    def learn(self, step: Tensor, change: Tensor, rho: float) -> None:
        image = self.matrix @ change
        cross, weight = yuloh.outer(step, image), rho * (1 + rho * yuloh.dot(change, image))
        self.matrix = (
            self.matrix - rho * (cross + yuloh.t(cross)) + weight * yuloh.outer(step, step)
        )


class _Limited:
    def __init__(self, first: Tensor | None, size: int) -> None:
        self._first = first
        self._history: collections.deque[tuple[Tensor, Tensor, float]] = collections.deque(
            maxlen=size
        )

    def times(self, grad: Tensor) -> Tensor:
        weights = []
        for step, change, rho in reversed(self._history):
            weights.append(rho * yuloh.dot(step, grad))
            grad = grad - weights[-1] * change
        grad = grad if self._first is None else self._first @ grad
        for step, change, rho in self._history:
            grad = grad + (weights.pop() - rho * yuloh.dot(change, grad)) * step
        return grad

    def learn(self, step: Tensor, change: Tensor, rho: float) -> None:
        self._history.append((step, change, rho))


def _first_estimate(
    position: Tensor, given: Tensor | None, dtype: str, search: str
) -> Tensor | None:
    check_choice("dtype", dtype, ("float32", "float64"))
    check_choice("line_search_fn", search, ("strong_wolfe",))
    [size] = expect("initial_position", position, "length")
    if position.dtype.label != dtype:
        raise TypeError(f"initial_position is {position.dtype.label}, but dtype is {dtype!r}")
    if given is None:
        return None
    expect("initial_inverse_hessian_estimate", given, size, size)
    if not yuloh.allclose(given, yuloh.t(given)) or yuloh.min(yuloh.linalg.eigvalsh(given)) <= 0:
        raise ValueError("initial_inverse_hessian_estimate must be symmetric and positive definite")
    return yuloh.cast(Tensor.detach(given), position.dtype)


def _minimize(
    objective: Objective, position: Tensor, estimate: _Estimate, iterations: int,
    tolerances: tuple[float, float], probes: int, size: float, name: str | None,
) -> Outcome:  # fmt: skip
    calls, x = 0, yuloh.clone(Tensor.detach(position))
    flat, still = tolerances

    def probe(origin: Tensor, direction: Tensor, size: float) -> Point:
        nonlocal calls
        calls += 1
        at = origin + size * direction
        at.stop_gradient = False
        with yuloh.enable_grad():
            value = objective(at)
            [grad] = yuloh.grad(value, at)
        return Point(size, float(value), float(yuloh.dot(grad, direction)), grad)

    def largest(vector: Tensor) -> float:
        return float(yuloh.max(yuloh.abs(vector)))

    here = probe(x, yuloh.zeros_like(x), 0.0)
    converged = largest(here.grad) < flat
    for _ in range(iterations):
        direction = -estimate.times(here.grad)
        start = here._replace(size=0.0, slope=float(yuloh.dot(here.grad, direction)))
        if converged or not start.slope < 0:  # it is NaN too where the objective is
            break
        along = functools.partial(probe, x, direction)
        found = strong_wolfe(along, start, size, still / largest(direction), probes)
        step, change = found.size * direction, found.grad - here.grad
        if (curvature := float(yuloh.dot(step, change))) > 0:
            estimate.learn(step, change, 1 / curvature)
        x, here = x + step, found
        converged = largest(here.grad) < flat or largest(direction) < still
        if found.size == 0:
            break
    return (
        yuloh.to_tensor([converged], place=x.place),
        yuloh.to_tensor([calls], place=x.place),
        finish(x, name),
        yuloh.to_tensor(here.value, x.dtype, x.place),
        here.grad,
    )


@public
def minimize_bfgs(
    objective_func: Objective,
    initial_position: Tensor,
    max_iters: int = 50,
    tolerance_grad: float = 1e-7,
    tolerance_change: float = 1e-9,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: Literal["strong_wolfe"] = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: Literal["float32", "float64"] = "float32",
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Minimise a function of a vector.

    Return whether it converged, the number of calls, the position, the value, the gradient and
    the estimate of the inverse Hessian. It has converged when no element of the gradient reaches
    `tolerance_grad`, or none of the proposed step `tolerance_change`.

    Examples:
        >>> bowl = lambda x: ((x - 3) ** 2).sum()
        >>> yuloh.incubate.optimizer.functional.minimize_bfgs(bowl, yuloh.zeros([2]))[2].tolist()
        [3.0, 3.0]
    """
    x = initial_position
    first = _first_estimate(x, initial_inverse_hessian_estimate, dtype, line_search_fn)
    estimate = _Dense(yuloh.diag(yuloh.ones_like(x)) if first is None else yuloh.clone(first))
    outcome = _minimize(
        objective_func, x, estimate, max_iters, (tolerance_grad, tolerance_change),
        max_line_search_iters, initial_step_length, name,
    )  # fmt: skip
    return *outcome, estimate.matrix


@public
def minimize_lbfgs(
    objective_func: Objective,
    initial_position: Tensor,
    history_size: int = 100,
    max_iters: int = 50,
    tolerance_grad: float = 1e-8,
    tolerance_change: float = 1e-8,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: Literal["strong_wolfe"] = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: Literal["float32", "float64"] = "float32",
    name: str | None = None,
) -> Outcome:
    """Do `minimize_bfgs` from the latest `history_size` steps, and return no matrix."""
    if history_size < 0:
        raise ValueError(f"history_size must not be negative, not {history_size}")
    first = _first_estimate(
        initial_position, initial_inverse_hessian_estimate, dtype, line_search_fn
    )
    return _minimize(
        objective_func, initial_position, _Limited(first, history_size), max_iters,
        (tolerance_grad, tolerance_change), max_line_search_iters, initial_step_length, name,
    )  # fmt: skip
