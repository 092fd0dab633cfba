"""One attempt to trace a call. If it fails, Python's state is as it was before."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from yuloh._array import dtypes
from yuloh._array.places import as_place, set_default_place
from yuloh._engine import compound
from yuloh._engine.modes import grad_mode, intercepting, modes, tracing
from yuloh._tensor import Tensor
from yuloh.jit._tracing.arguments import Arguments, active_interceptors
from yuloh.jit._tracing.effects import Effects, order_holds
from yuloh.jit._tracing.gradients import CallTracer
from yuloh.jit._tracing.holders import ABSENT, CELL, Variable, same
from yuloh.jit._tracing.outlines import Outliner, ResultOutliner, build, is_constant
from yuloh.jit._tracing.program import Program, StandIns
from yuloh.jit._tracing.refusal import Refusal
from yuloh.jit._tracing.survey import is_symbolic
from yuloh.jit._tracing.watch import Watch, unwatched
from yuloh.nn._members import Members


class SetsVariables(BaseException):
    """Says that the call can be traced once these are passed in and handed back."""

    def __init__(self, variables: list[Variable]) -> None:
        super().__init__()
        self.variables: Final = variables


def is_plain(value: object) -> bool:
    """Return whether `value` is only constants and ordinary tensors, in plain containers."""
    if type(value) is dict:
        return is_plain(list(value.items()))
    if type(value) is list or type(value) is tuple:
        return all(map(is_plain, value))
    return value is ABSENT or is_constant(value) or type(value) is Tensor


def can_pass(variable: Variable) -> bool:
    """Return whether the value of `variable` may be an argument and a result of a graph."""
    owner = variable.table.owner
    return isinstance(variable.key, str) and not isinstance(owner, Members | Tensor)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Number) and not isinstance(value, bool)


def _settings() -> tuple[Any, ...]:
    return dtypes.default_float(), as_place(None), modes.grad, modes.interceptors


def _fingerprint(value: object) -> tuple[object, list[int]]:
    parts = Outliner()
    return parts.outline(value), list(map(id, parts.tensors))


@contextlib.contextmanager
def _substituted(variables: Sequence[Variable], values: Sequence[object]) -> Iterator[None]:
    olds = [variable.get() for variable in variables]
    try:
        for variable, value in zip(variables, values, strict=True):
            variable.set(value)
        yield
    finally:
        for variable, old in zip(variables, olds, strict=True):
            variable.set(old)


class Trace:
    """A call as a program, the guards under which that is right, and what Python does around it.

    `made` is set if the call has made state that it will find next time, such as a parameter or an
    entry of a cache. That has happened for good, so the trace is right for this one call.
    """

    def __init__(
        self, name: str, function: Callable[..., object], given: Arguments,
        rewrite: Callable[[Any], Any] | None, *, may_make: bool,
    ) -> None:  # fmt: skip
        self.hits: int = 0
        self.used: int = 0  # when it last ran
        self.made: Refusal | None = None
        self._variables = given.variables
        effects = Effects(tracer := CallTracer())
        watch = Watch(rewrites=rewrite is not None, effects=effects)
        stand_ins = StandIns(tracer, given.dense)
        with tracing(tracer), intercepting(*active_interceptors()), grad_mode(modes.grad):
            settings = _settings()
            tensors: Sequence[Tensor] = stand_ins.tensors
            if given.forms is not None:
                tensors = compound.unflatten(tensors, given.forms)
            args, kwargs, values = (part and build(part, tensors) for part in given.shape)
            with _substituted(self._variables, values or ()):
                try:
                    watch.survey.reach(function, name)
                    for value in given.objects:
                        watch.survey.reach(value, "an argument")
                    with watch.active():
                        call = function if rewrite is None else rewrite(function)
                        results = self._record(call, args, kwargs or {}, watch, effects)
                        if _settings() != settings:
                            raise Refusal("it leaves a mode or a default changed")
                        self.program: Final = Program(name, tracer, stand_ins, results)
                    for variable, value in zip(self._variables, values or (), strict=True):
                        variable.set(value)
                    self._check(
                        watch, effects, may_make and not self.program.entangled(given.dense)
                    )
                    self.guards: Final = watch.survey.guards(self._variables)
                except BaseException:
                    tracer.restore()
                    watch.survey.restore()
                    dtypes.set_default_float(settings[0])
                    set_default_place(settings[1])
                    raise
        self._before, self._order = effects.before, effects.order()

    def _record(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object],
        watch: Watch, effects: Effects,
    ) -> list[Tensor]:  # fmt: skip
        """Call `function`, and return the tensors that each run must give."""
        before, olds = _fingerprint((args, kwargs)), [v.get() for v in self._variables]
        returned = function(*args, **kwargs)
        with unwatched():
            if _fingerprint((args, kwargs)) != before:
                raise Refusal("it changes a list, a dict or a record among its arguments")
            news = [
                (i, v.get()) for i, v in enumerate(self._variables) if not same(v.get(), olds[i])
            ]
            found = watch.survey.found
            parts = ResultOutliner(lambda x: x is ABSENT or (id(x) in found and not is_symbolic(x)))
            self._outline = parts.outline(returned)
            self._news = [(self._variables[i], parts.outline(new)) for i, new in news]
            self._after = [(call.function, parts.outline(call[1:])) for call in effects.after]
            dense, forms = compound.flatten(parts.tensors)
            self._forms = forms if any(form.form for form in forms) else None
        return dense

    def _check(self, watch: Watch, effects: Effects, may_make: bool) -> None:
        """Refuse the side effects that a run would not repeat."""
        survey = watch.survey
        changed = survey.changed_variables()
        if passed := [variable for variable in changed if _is_result(variable, watch)]:
            raise SetsVariables(passed)
        for name, owner in survey.changed_contents():
            raise Refusal(f"it changes {name}", watch.line_for(name, owner))
        for name, _ in survey.drawn():
            raise Refusal("it draws random numbers from NumPy", watch.line_for(name))
        for name, _ in survey.filled_caches():
            raise Refusal(f"it keeps a tensor in the cache of {name}", watch.line_for(name))
        for schedule, line in effects.schedules:
            if survey.has_read(schedule, "last_lr") or survey.has_read(schedule, "last_epoch"):
                raise Refusal("it both steps a schedule and reads it", line)
        effects.check_unshared()
        if watch.made_parameter:
            self.made = Refusal("it makes new parameters", watch.made_parameter)
        for variable in changed:
            line = watch.line_for(variable, variable.table.owner)
            self.made = Refusal(f"it sets {variable}", line)
            is_new = variable.before is ABSENT or variable.before is None
            if not is_new or _holds_symbolic(variable.get()):
                raise self.made
        if self.made is not None and not may_make:
            raise self.made

    def holds(self) -> bool:
        """Return whether this trace is right for a call with its key, as things are now."""
        if self._order and not order_holds(self._order):
            return False
        return self.guards.hold() and self.program.traced.holds()

    def __call__(self, given: Arguments) -> Any:
        """Do all that the function would, and return what it would."""
        for prepare in self._before:
            prepare()
        tensors = self.program(given.dense, given.types)
        if self._forms is not None:
            tensors = compound.unflatten(tensors, self._forms)
        for variable, outline in self._news:
            variable.set(build(outline, tensors))
        for function, outline in self._after:
            args, kwargs = build(outline, tensors)
            function(*args, **kwargs)
        return build(self._outline, tensors)


def _holds_symbolic(value: object) -> bool:
    """Return whether a tensor of the graph is in `value`, which may be any object."""
    parts = ResultOutliner(callable)
    try:
        parts.outline(value)
    except Refusal:
        return True
    return is_symbolic(parts.tensors) or any(
        is_symbolic(getattr(part, "__dict__", None)) for part in parts.objects
    )


def _is_result(variable: Variable, watch: Watch) -> bool:
    """Return whether the new value of `variable` can be handed back from each run."""
    old, new, table = variable.before, variable.get(), variable.table
    if not (can_pass(variable) and is_plain(old) and is_plain(new)):
        return False
    is_item = not table.is_attributes and bool(table.label)
    if _is_number(old) and _is_number(new):  # a counter would need a new graph for each call
        name = table.label if variable.key == CELL else variable.key
        return not is_item and name not in watch.loaded and watch.line_for(name) is not None
    return not (is_item and old is ABSENT) or is_symbolic(new)
