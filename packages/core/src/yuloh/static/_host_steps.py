"""Steps that call Python each time that a program runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Final, Literal, TypeAlias

import numpy as np

from yuloh._array.dims import differ, is_open, open_dim
from yuloh._array.places import CPU, Place
from yuloh._array.protocol import ArrayType, HostArray, Spec
from yuloh._engine.basics import copy
from yuloh._engine.errors import check_choice
from yuloh._engine.modes import grad_mode, intercepting
from yuloh._engine.mutation import rebind, write
from yuloh._engine.op import Primitive
from yuloh._engine.public import public
from yuloh._engine.tape import Grads
from yuloh._engine.tensor import from_host, shape_of, to_host
from yuloh._tensor import Tensor
from yuloh.static._gradients import listed
from yuloh.static._scopes import at_once

Function: TypeAlias = Callable[..., Any]  # the user's, from tensors to arrays
Tensors: TypeAlias = Tensor | Sequence[Tensor]


def _effect_kernel(runs: HostArray, *arrays: HostArray, action: Function) -> HostArray:
    action(int(runs), *arrays)
    return runs + 1


# A graph keeps what leads to a write, so a step without a result counts its own runs.
_EFFECT: Final = Primitive(
    "effect", infer=lambda runs, *_, action: runs.spec, kernel=_effect_kernel, widens=False
)


def _on_each_run(action: Function, args: Sequence[Tensor], place: Place) -> None:
    runs = from_host(np.zeros((), np.int64), place)
    with grad_mode(False), intercepting():
        write(runs, _EFFECT(runs, *args, action=action))


@public
def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: Literal["forward", "backward", "both"] = "both",
) -> Tensor:
    """Return a copy of `input`, and print it, its gradient or both on the `first_n` runs.

    `summarize` is how many elements to show. For both, -1 means all.
    """
    check_choice("print_phase", print_phase.lower(), ("forward", "backward", "both"))

    def show(x: Tensor, name: str) -> None:
        dtype, place = x.dtype, x.place

        def action(runs: int, array: HostArray) -> None:
            if first_n < 0 or runs < first_n:
                shown = array.ravel()[: None if summarize < 0 else summarize]
                lines = [
                    (print_tensor_name, f"Variable: {name}"),
                    (message, f"  - message: {message}"),
                    (print_tensor_lod, "  - lod: {}"),
                    (True, f"  - place: {place}"),
                    (print_tensor_shape, f"  - shape: {list(array.shape)}"),
                    (print_tensor_layout, "  - layout: NCHW"),
                    (print_tensor_type, f"  - dtype: {dtype.label}"),
                    (True, f"  - data: [{' '.join(map(str, shown))}]"),
                ]
                sys.stdout.write("".join(f"{line}\n" for wanted, line in lines if wanted))

        _on_each_run(action, [x], place)

    result, name = copy(input), input.grad_name
    if print_phase.lower() != "backward":
        show(input, input.name)
    if print_phase.lower() != "forward" and not result.stop_gradient:
        result.register_hook(lambda grad: show(grad, name))
    return result


def _called(function: Function, arrays: Sequence[HostArray]) -> list[object]:
    with at_once():
        returned = function(*(from_host(np.array(array), CPU) for array in arrays))
    return list(returned) if isinstance(returned, list | tuple) else [returned]


def _call_kernel(
    *arrays: HostArray, function: Function, results: tuple[Spec, ...], **_: object
) -> list[HostArray]:
    returned = _called(function, arrays)
    name = getattr(function, "__name__", "the function")
    if len(returned) != len(results):
        raise ValueError(f"{name} returned {len(returned)} values, not {len(results)}")
    found = []
    for value, (shape, dtype) in zip(returned, results, strict=True):
        if value is None and -1 not in shape:
            value = np.zeros(shape, dtype.numpy)
        array = np.asarray(to_host(value) if isinstance(value, Tensor) else value)
        wrong = (n != -1 and differ(n, m) for n, m in zip(shape, array.shape, strict=False))
        if array.ndim != len(shape) or any(wrong):
            raise ValueError(f"{name} returned shape {list(array.shape)}, not {list(shape)}")
        found.append(array)
    return found


def _call_rule(*_: ArrayType, results: tuple[Spec, ...], **__: object) -> list[Spec]:
    return [Spec(tuple(open_dim() if n == -1 else n for n in s), dtype) for s, dtype in results]


def _call_grads(
    g: Tensor | tuple[Tensor | None, ...], needs: Sequence[bool], *saved: Tensor,
    backward: Function | None = None, skipped: tuple[int, ...] = (), **_: object,
) -> Grads:  # fmt: skip
    if backward is None:
        return [None] * len(needs)
    seeds = [seed for seed in (g if isinstance(g, tuple) else (g,)) if seed is not None]
    given = [x for index, x in enumerate(saved) if index not in skipped]
    results = tuple(x._type.spec for x in saved[: len(needs)])
    return _CALL.many(*given, *seeds, function=backward, results=results)


_CALL: Final[Primitive] = Primitive(
    "py_func", infer=_call_rule, kernel=_call_kernel, vjp=_call_grads, saves="all", widens=False
)


@public
def py_func(
    func: Function,
    x: Tensors | None,
    out: Tensors | None,
    backward_func: Function | None = None,
    skip_vars_in_backward_input: Tensors | None = None,
) -> Tensors | None:
    """Call `func(*x)` on each run, give its results to the variables `out`, and return those.

    `backward_func` gets `x` and `out`, but for those to skip, and then the gradients of `out`. It
    returns one gradient, or None, for each of `x`. Without it no gradient passes.
    """
    inputs, outputs, skip = (
        [] if given is None else listed(given) for given in (x, out, skip_vars_in_backward_input)
    )
    if not outputs:
        place = inputs[0].place if inputs else CPU
        _on_each_run(lambda _, *arrays: _called(func, arrays), inputs, place)
        return out
    known = list(map(id, (*inputs, *outputs)))
    if not set(known).issuperset(map(id, skip)):
        raise ValueError("skip_vars_in_backward_input must be among x and out")
    skipped = tuple(index for index, key in enumerate(known) if key in map(id, skip))
    specs = tuple(
        Spec(tuple(-1 if is_open(n) else n for n in shape_of(y)), y.dtype) for y in outputs
    )
    results = _CALL.many(
        *inputs, function=func, results=specs, backward=backward_func, skipped=skipped
    )
    for target, result in zip(outputs, results, strict=True):
        target.stop_gradient = True
        rebind(target, copy(result))
        target.stop_gradient = backward_func is None or result.stop_gradient
    return out
