"""A function that runs as a compiled graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from yuloh._engine.modes import modes, tracing
from yuloh._engine.tensor import types_of
from yuloh.jit._gradients import CallTracer
from yuloh.jit._outlines import Outline, Outliner, ResultOutliner, build
from yuloh.jit._program import Program, StandIns, traits

P = ParamSpec("P")
R = TypeVar("R")


class StaticFunction(Generic[P, R]):
    """A function that is traced and compiled for each kind of call."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._programs: dict[object, list[tuple[Program, Outline]]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if modes.tracer is not None:
            return self._function(*args, **kwargs)
        given = Outliner()
        outline = given.outline((args, kwargs))
        tensors = tuple(given.tensors)
        types = types_of(tensors)
        key = (outline, types, *map(traits, tensors), modes.grad, modes.interceptors)
        known = self._programs.setdefault(key, [])
        entry = next((entry for entry in known if entry[0].traced.holds()), None)
        if entry is None:
            tracer = CallTracer()
            stand_ins = StandIns(tracer, tensors)
            try:
                with tracing(tracer):
                    positional, keywords = build(outline, stand_ins.tensors)
                    results = ResultOutliner(lambda _: False)
                    shape = results.outline(self._function(*positional, **keywords))
                    entry = Program("to_static", tracer, stand_ins, results.tensors), shape
            finally:
                tracer.restore()
            known.insert(0, entry)
        result: R = build(entry[1], entry[0](tensors, types))
        return result


def to_static(function: Any) -> Any:
    """Return `function` compiled."""
    if hasattr(function, "forward"):
        function.forward = StaticFunction(function.forward)
        return function
    return StaticFunction(function)
