"""Trading time for memory: the backward pass computes again what the forward pass would save."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed._saved_tensors import Getter, saving
from yuloh.distributed.fleet.layers.mpu.random import get_rng_state_tracker

__all__ = ["recompute", "recompute_sequential"]

T = TypeVar("T")


class _Randomness:
    """The state of all generators at one moment."""

    def __init__(self) -> None:
        self._main = yuloh.get_rng_state()
        self._tracked = get_rng_state_tracker().get_states_tracker()

    def restore(self) -> None:
        yuloh.set_rng_state(self._main)
        get_rng_state_tracker().set_states_tracker(self._tracked)


class _Segment:
    """One call, and the tensors that it has saved when it was run again."""

    def __init__(self, call: Callable[[], object], inputs: list[Tensor], repeats: bool) -> None:
        self._call, self._modes = call, extend.interception()
        self._inputs = [(x, x.inplace_version) for x in inputs]
        self._randomness = _Randomness() if repeats else None
        self._count = 0
        self._saved: dict[int, Tensor] = {}

    def save(self, _: Tensor) -> Getter:
        self._count += 1
        return functools.partial(self._get, self._count - 1)

    def _get(self, index: int) -> Tensor:
        if index not in self._saved:
            self._run_again()
        return self._saved.pop(index)

    def _run_again(self) -> None:
        if any(x.inplace_version != version for x, version in self._inputs):
            raise RuntimeError("recompute: an argument has been changed in place since the call")
        saved: list[Tensor] = []

        def keep(x: Tensor) -> Getter:
            saved.append(x)
            return lambda: x

        now = _Randomness()
        try:
            (self._randomness or now).restore()
            with self._modes(), yuloh.enable_grad(), saving(keep):
                self._call()
        finally:
            if self._randomness is not None:
                now.restore()
        if len(saved) != self._count:
            raise RuntimeError("recompute: the function did other operations the second time")
        self._saved = dict(enumerate(saved))


def recompute(function: Callable[..., T], *args: object, **kwargs: object) -> T:
    """Return `function(*args, **kwargs)`, keeping only its arguments for the backward pass.

    The second run draws the same random numbers, unless `preserve_rng_state=False`. Either value
    of `use_reentrant` gives the same gradients. A graph plans its own memory, and just calls.

    Examples:
        >>> x = yuloh.to_tensor([0.0], stop_gradient=False)
        >>> yuloh.grad(yuloh.distributed.fleet.utils.recompute(yuloh.sin, x), x)[0].tolist()
        [1.0]
    """
    repeats = bool(kwargs.pop("preserve_rng_state", True))
    kwargs.pop("use_reentrant", None)
    call = functools.partial(function, *args, **kwargs)
    if extend.is_tracing() or not yuloh.is_grad_enabled():
        return call()
    inputs = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
    with saving(_Segment(call, inputs, repeats).save):
        return call()


def _in_turn(functions: Iterable[Callable[..., object]], *args: object) -> Any:  # as the last gives
    """Call each function on what the one before has returned."""
    result: object = args
    for function in functions:
        result = function(*result) if isinstance(result, tuple) else function(result)
    return result


def recompute_sequential(
    ctx: Mapping[str, int], functions: Iterable[Callable[..., object]], *args: object
) -> Any:  # as the last function gives
    """Call `functions` in turn, in `ctx["segments"]` runs of which all but the last `recompute`."""
    steps, count = list(functions), ctx.get("segments", 1)
    if not 1 <= count <= len(steps):
        raise ValueError(f"recompute_sequential: {len(steps)} functions make no {count} segments")
    *runs, (last, _) = itertools.pairwise(len(steps) * i // count for i in range(count + 1))
    repeats = ctx.get("preserve_rng_state", True)
    segments = [
        functools.partial(recompute, _in_turn, steps[start:end], preserve_rng_state=repeats)
        for start, end in runs
    ]
    return _in_turn([*segments, *steps[last:]], *args)
