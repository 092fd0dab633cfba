"""Turning the formula of an optimizer into one pass over the memory of a parameter."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from typing import Final, TypeAlias

from yuloh._array.dtypes import DType, real_part
from yuloh._engine.basics import as_type
from yuloh._engine.composite import fused_update
from yuloh._engine.modes import Tensors, grad_mode, intercepting, modes
from yuloh._engine.mutation import write
from yuloh._engine.programs import training_only
from yuloh._engine.spans import span
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.arithmetic import SIGN
from yuloh._ops.comparison import WHERE
from yuloh._ops.reduction import widened
from yuloh._tensor import Tensor
from yuloh.optimizer._checks import Number

Options: TypeAlias = Mapping[str, object]
Update: TypeAlias = Callable[..., None]

# While a step is traced under a loss scaler: the 0-d flag that says to leave everything as it is.
skip_flag: Final[contextvars.ContextVar[Tensor | None]] = contextvars.ContextVar(
    "skip_flag", default=None
)


@contextlib.contextmanager
def updating() -> Iterator[None]:
    """Run without recording and, as a backward pass does, out of the sight of autocast."""
    watchers = [i for i in modes.interceptors if getattr(i, "backward", False)]
    steps = contextlib.nullcontext() if modes.tracer is None else training_only()
    with grad_mode(False), intercepting(*watchers), span("optimizer", "Optimization"), steps:
        yield


@contextlib.contextmanager
def skipping(flag: Tensor) -> Iterator[None]:
    """Make the updates inside a `with` block change nothing if the 0-d `flag` is true."""
    outer = skip_flag.get()
    token = skip_flag.set(flag if outer is None else flag | outer)
    try:
        yield
    finally:
        skip_flag.reset(token)


def blend(beta: Number, old: Tensor, new: Tensor) -> Tensor:
    """Return the next value of a moving average that keeps `beta` of the `old` one."""
    return beta * old + (1 - beta) * new


def _number(x: Tensor, dtype: DType) -> Tensor:
    return as_type(reshaped(x, ()), dtype)


def update_rule(formula: Callable[..., Tensors]) -> Update:
    """Return the in-place update for `formula(weight, grad, rate, *slots, **options)`.

    The formula returns the new weight and the new slots, and sees no float narrower than float32.
    The update takes `(param, grad, rate, *slots, *extras)`. The keyword `named` names the extras:
    "master", "skip" and the options that are tensors. It also takes the options `rescale_grad`,
    `l1` and `l2`, which change the gradient before the formula sees it.
    """

    def update(
        param: Tensor, grad: Tensor, rate: Tensor, *rest: Tensor, named: tuple[str, ...] = (),
        **options: object,
    ) -> None:  # fmt: skip
        slots = rest[: len(rest) - len(named)]
        extras = dict(zip(named, rest[len(slots) :], strict=True))
        master, skip = extras.pop("master", None), extras.pop("skip", None)
        weight = widened(param if master is None else master)
        dtype = real_part(weight.dtype)
        # With beta rounded first, `1 - beta` here agrees with the stored powers of beta.
        settings = {k: dtype.numpy.type(v).item() for k, v in options.items() if type(v) is float}
        settings |= {name: _number(value, dtype) for name, value in extras.items()}
        grad = as_type(grad, weight.dtype)
        if "rescale_grad" in settings:
            grad = grad * settings.pop("rescale_grad")
        if "l1" in settings:
            grad = grad + settings.pop("l1") * SIGN(weight)
        if "l2" in settings:
            grad = grad + settings.pop("l2") * weight
        settings |= {k: v for k, v in options.items() if type(v) is not float}
        # A slot that counts for the whole parameter has shape [1], even if that has no axis.
        olds = [reshaped(x, ()) if shape_of(x) == (1,) else x for x in slots]
        olds = list(map(widened, olds))
        weight, *news = formula(weight, grad, _number(rate, dtype), *olds, **settings)
        changes = [(param, weight), *zip(slots, news, strict=True)]
        if master is not None:
            changes.append((master, weight))
        if skip is not None:
            changes = [(x, WHERE(skip, x, as_type(new, x.dtype))) for x, new in changes]
        for target, new in changes:
            if new is not target:
                write(target, new)

    update.__name__ = formula.__name__
    return fused_update(update)
