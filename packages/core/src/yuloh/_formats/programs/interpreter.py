"""Doing the steps of a program one by one, at once or into a graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, cast

import numpy as np

from yuloh._array.dims import below
from yuloh._array.places import CPU, Place
from yuloh._engine.basics import filled
from yuloh._engine.modes import grad_mode, intercepting, modes, tracing
from yuloh._engine.tensor import is_tensor, to_host
from yuloh._engine.tracer import Tracer
from yuloh._formats.programs.items import (
    SMALL,
    Item,
    Known,
    as_list,
    as_tensors,
    leaves,
    mapped,
    values,
)
from yuloh._formats.programs.model import Value
from yuloh._formats.programs.operators import Definition
from yuloh._formats.programs.steps import Routine, Step
from yuloh._ops import control

_LARGEST_TABLE: Final = 1 << 16  # elements of a constant that a graph holds rather than computes
_MOST_UNROLLED: Final = 64  # rounds of loops with known conditions that go into a graph as such


def _largest(items: list[Item]) -> int:
    return max((x.array.size for x in leaves(items) if isinstance(x, Known)), default=0)


def _truth(condition: Item) -> bool | None:
    """Return whether `condition` holds, or None if only a run of the graph will tell."""
    if modes.tracer is not None and is_tensor(condition):
        return None
    return bool(values(condition).item())


@dataclass
class Frame:
    """The values of one run. `runs` does a block, in whatever way it sees fit."""

    items: dict[Value, Item]
    place: Place
    training: bool = False
    runs: Callable[[Routine, Frame], None] | None = None
    exports: bool = False  # whether the steps go into the graph of some caller
    unrolled: Iterator[int] = field(default_factory=itertools.count)  # counts rounds of loops

    def read(self, wanted: Sequence[Value | None]) -> list[Item]:
        """Return what these values hold."""
        return [None if value is None else self.items.get(value) for value in wanted]

    def call(self, routine: Routine, arguments: Sequence[Item] = ()) -> list[Item]:
        """Do a block, and return its results."""
        self.items.update(zip(routine.arguments, arguments, strict=True))
        if self.runs is None:
            self.walk(routine.steps)
        else:
            self.runs(routine, self)
        return self.read(routine.results)

    def walk(self, steps: Sequence[Step]) -> None:
        """Do `steps`, and let go of each value after its last use."""
        for step in steps:
            self.do(step)
            for value in step.frees:
                self.items.pop(value, None)

    def do(self, step: Step) -> None:
        """Do one step."""
        operands = self.read(step.operands)
        if step.constants is not None:
            results = step.constants
        elif step.definition is not None:
            results = self._evaluate(step, step.definition, operands)
        elif step.name == "builtin.combine":
            if any(isinstance(item, list) for item in operands):
                raise ValueError("the model puts a list inside a list")
            results = [operands]
        elif step.name == "builtin.split":
            results = as_list(operands[0])
        elif step.name == "if":
            results = self._branch(step, operands[0])
        elif step.name == "while":
            results = self._loop(step.routines[0], operands[0], operands[1:])
        else:
            results = self.call(step.routines[0])
        self.items.update(zip(step.results, results, strict=False))

    def _evaluate(self, step: Step, definition: Definition, operands: list[Item]) -> list[Item]:
        constant = not any(is_tensor(x) or isinstance(x, list) for x in leaves(operands))
        folds = constant and not (definition.eager or (operands and definition.passes_items))
        if not folds or (self.exports and not self._stays_small(step, definition, operands)):
            return self._apply(step, definition, operands, self.place)
        with tracing(None), intercepting(), grad_mode(False):
            made = self._apply(step, definition, operands, CPU)
            results = as_list(
                mapped(lambda y: Known(np.asarray(to_host(y))) if is_tensor(y) else y, made)
            )
        size = _largest(results)
        if size <= SMALL and not any(step.operands):
            step.constants = results
        if size > _LARGEST_TABLE and modes.tracer is not None:
            return self._apply(step, definition, operands, self.place)
        return results

    def _stays_small(self, step: Step, definition: Definition, operands: list[Item]) -> bool:
        """Find out without computing anything, since programs are built as files are loaded."""
        with tracing(scratch := Tracer()):
            try:
                self._apply(step, definition, operands, CPU)
            except TypeError:  # it needs the values of its operands
                return False
        sizes = (y.type.size for node in scratch.nodes for y in node.outputs)
        return all(below(size, SMALL + 1) for size in sizes)

    def _apply(
        self, step: Step, definition: Definition, operands: list[Item], place: Place
    ) -> list[Item]:
        options = dict(step.options)
        if "place" in definition.options:
            options["place"] = place
        if "training" in definition.options:
            options["training"] = self.training
        if self.training and "is_test" in options:
            options["is_test"] = False
        given = zip(definition.operands, step.operands, operands, step.defaults, strict=True)
        try:
            arguments = [
                default
                if value is None or (item is None and operand.default is None)
                else operand.convert(item, place)
                for operand, value, item, default in given
            ]
            made = definition.function(*arguments, **options)
        except (AttributeError, KeyError, ZeroDivisionError) as error:
            raise ValueError(f"the model's operator {step.name} is malformed: {error}") from error
        except Exception as error:
            error.add_note(f"This was the model's operator {step.name}")
            raise
        return cast("list[Item]", list(made) if isinstance(made, tuple) else [made])  # as defined

    def _traced_call(
        self, routine: Routine, arguments: Sequence[Item], changed: dict[Value, Item]
    ) -> list[Item]:
        """Do a block without touching this frame. The `changed` values follow its results."""
        inner = replace(self, items=self.items | changed, runs=None)
        results = [*inner.call(routine, arguments), *inner.read(list(changed))]
        return as_list(as_tensors(results, self.place))

    def _branch(self, step: Step, condition: Item) -> list[Item]:
        if (truth := _truth(condition)) is not None:
            return self.call(step.routines[not truth])
        changed = {v: self.items.get(v) for routine in step.routines for v in routine.writes}
        first: list[Item] = []

        def if_true() -> list[Item]:
            first[:] = self._traced_call(step.routines[0], (), changed)
            return first

        def if_false() -> list[Item]:
            # Older programs leave undefined what only the other branch makes.
            results = self._traced_call(step.routines[1], (), changed)
            return [
                filled(other._type, 0) if y is None and is_tensor(other) else y
                for y, other in zip(results, first, strict=True)
            ]

        results = as_list(control.cond(condition, if_true, if_false))
        self.items.update(zip(changed, results[len(step.results) :], strict=True))
        return results

    def _loop(self, body: Routine, condition: Item, carried: list[Item]) -> list[Item]:
        while truth := _truth(condition):
            if modes.tracer is None:  # a counter that stayed known would make each round differ
                carried = as_list(as_tensors(carried, self.place))
            elif next(self.unrolled) >= _MOST_UNROLLED:
                break
            condition, *carried = self.call(body, carried)
        if truth is False:
            return carried
        count, changed = len(carried), list(body.writes)

        def next_round(*state: Item) -> list[Item]:
            outer = dict(zip(changed, state[1 + count :], strict=True))
            after = self._traced_call(body, state[1 : 1 + count], outer)
            return [None if old is None else new for old, new in zip(state, after, strict=True)]

        start = as_list(as_tensors([condition, *carried, *self.read(changed)], self.place))
        results = control.while_loop(lambda flag, *_: flag, next_round, start)
        self.items.update(zip(changed, results[1 + count :], strict=True))
        return results[1 : 1 + count]
