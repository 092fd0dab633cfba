"""Branches and loops, which are differentiable and work eagerly too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from yuloh._engine.modes import grad_mode, modes
from yuloh._engine.public import finish, public
from yuloh._nests import Nest
from yuloh._ops import control
from yuloh._ops.control_nests import mapped
from yuloh._ops.slicing import named
from yuloh._tensor import Tensor
from yuloh.autograd import PyLayer

T = TypeVar("T")
Branch: TypeAlias = Callable[[], T]


def _named(result: T, name: str | None) -> T:
    if isinstance(result, Tensor):
        finish(result, name)
    elif name is not None:
        found: list[Nest] = []
        mapped(found.append, result)
        named([x for x in found if isinstance(x, Tensor)], name)
    return result


def _check_callable(**functions: object) -> None:
    for what, function in functions.items():
        if not callable(function):
            raise TypeError(f"{what} must be a function, not {type(function).__name__}")


def _nothing() -> None:
    return None


@public
def cond(
    pred: Tensor | bool,
    true_fn: Branch[T] | None = None,
    false_fn: Branch[T] | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> T:
    """Return `true_fn()` if the one element of `pred` is true, and else `false_fn()`.

    In a program both must give the same structure, dtypes and numbers of axes; errors call the
    results `return_names`. They may use and write any tensor from outside. Only one of them runs.

    Examples:
        >>> x = yuloh.to_tensor(3.0)
        >>> yuloh.static.nn.cond(x > 0, lambda: x * 2, lambda: -x).item()
        6.0
    """
    if_true, if_false = true_fn or _nothing, false_fn or _nothing
    _check_callable(true_fn=if_true, false_fn=if_false)
    try:
        return cast(T, _named(control.cond(pred, if_true, if_false), name))
    except control.Mismatch as error:
        if return_names:
            error.add_note(f"The results are {', '.join(return_names)}.")
        raise


def _first_that_holds(
    pairs: Sequence[tuple[Tensor | bool, Branch[T]]], default: Branch[T] | None
) -> T:
    if not pairs:
        raise ValueError("there are no branches")
    for _, function in pairs:
        _check_callable(branch=function)
    if default is None:
        pairs, default = pairs[:-1], pairs[-1][1]
    _check_callable(default=default)
    tests, functions = [test for test, _ in pairs], [*(fn for _, fn in pairs), default]

    def choose(start: int, stop: int) -> T:
        """Pick among these functions by halves, so that many branches do not nest deeply."""
        if stop - start == 1:
            return functions[start]()
        middle = (start + stop) // 2
        earlier = functools.reduce(_either, tests[start:middle])
        halves = (lambda: choose(start, middle)), (lambda: choose(middle, stop))
        return cast(T, control.cond(earlier, *halves))

    return choose(0, len(functions))


def _either(a: Tensor | bool, b: Tensor | bool) -> Tensor | bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return control.truth(a) | control.truth(b)
    known, other = (b, a) if isinstance(a, Tensor) else (a, b)
    return known or other


@public
def case(
    pred_fn_pairs: Sequence[tuple[Tensor | bool, Branch[T]]],
    default: Branch[T] | None = None,
    name: str | None = None,
) -> T:
    """Call the function of the first condition that holds, or else `default`, or else the last."""
    return _named(_first_that_holds(pred_fn_pairs, default), name)


@public
def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, Branch[T]] | Sequence[tuple[int, Branch[T]] | Branch[T]],
    default: Branch[T] | None = None,
    name: str | None = None,
) -> T:
    """Call the function with the number `branch_index`, or else `default`, or else the highest."""
    if branch_index.dtype.kind != "int":
        raise TypeError(f"branch_index must be an integer, not {branch_index.dtype.label}")
    if isinstance(branch_fns, Mapping):
        numbered = list(branch_fns.items())
    else:
        numbered = [fn if isinstance(fn, tuple) else (i, fn) for i, fn in enumerate(branch_fns)]
    numbers = [number for number, _ in numbered]
    if len(set(numbers)) < len(numbers) or not all(isinstance(n, int) for n in numbers):
        raise ValueError(f"the branches need different integers, not {numbers}")
    numbered.sort(key=lambda pair: pair[0])
    pairs = [(branch_index == n, fn) for n, fn in numbered]
    return _named(_first_that_holds(pairs, default), name)


@public
def while_loop(
    cond: Callable[..., Tensor | bool],
    body: Callable[..., object],
    loop_vars: Sequence[Any],  # nests of tensors, whose structure is the user's
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """Replace `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds, and return them.

    In a program they keep their dtypes and numbers of axes, while lengths may change, and `body`
    may be called several times to find that out. With `is_test` no gradient passes.

    Examples:
        >>> start = yuloh.to_tensor(1)
        >>> yuloh.static.nn.while_loop(lambda n: n < 100, lambda n: [n * 2], [start])[0].item()
        128
    """
    _check_callable(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list, not {type(loop_vars).__name__}")
    if not loop_vars:
        raise ValueError("loop_vars is empty")
    with grad_mode(modes.grad and not is_test):
        return _named(control.while_loop(cond, body, loop_vars), name)


@public
def static_pylayer(
    forward_fn: Callable[..., T],
    inputs: Sequence[Tensor],
    backward_fn: Callable[..., object] | None = None,
    name: str | None = None,
) -> T:
    """Return `forward_fn(*inputs)`, with `backward_fn` as its gradient, or without any.

    `backward_fn` takes the gradient of each result, and returns one for each input.
    """
    _check_callable(forward_fn=forward_fn, backward_fn=backward_fn or _nothing)

    class StaticPyLayer(PyLayer):
        @staticmethod
        def forward(_: object, *args: Tensor) -> T:
            return forward_fn(*args)

        @staticmethod
        def backward(_: object, *grads: Tensor) -> object:
            return backward_fn and backward_fn(*grads)

    with grad_mode(modes.grad and backward_fn is not None):
        return _named(StaticPyLayer.apply(*inputs), name)
