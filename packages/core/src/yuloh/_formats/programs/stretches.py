"""Compiling the stretches of a program whose shapes follow from those that it is fed."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from yuloh._array.dims import is_open
from yuloh._array.places import Place
from yuloh._engine.backend import PlanCache
from yuloh._engine.modes import Attrs, Tensors, grad_mode, tracing
from yuloh._engine.op import Op
from yuloh._engine.tape import Call, Grads, record
from yuloh._engine.tensor import fresh, is_tensor
from yuloh._engine.traced import Traced
from yuloh._engine.tracer import Tracer
from yuloh._formats.programs.interpreter import Frame
from yuloh._formats.programs.items import SMALL, Item, Known, as_list, leaves, mapped
from yuloh._formats.programs.model import Value
from yuloh._formats.programs.steps import Routine, Step
from yuloh._ops.nn.loops import gradients

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

# Compiling costs as much as many runs. So after the first few shapes, only those that come back
# are compiled, and only so many of them.
_AT_ONCE: Final = 2
_SIGHTINGS: Final = 3
_MOST_VARIANTS: Final = 32
_MOST_COUNTED: Final = 1024


def _tensors(items: Item) -> list[Tensor]:
    return [leaf for leaf in leaves(items) if is_tensor(leaf)]


def _with_tensors(items: list[Item], tensors: Sequence[Tensor]) -> list[Item]:
    supply = iter(tensors)
    return as_list(mapped(lambda leaf: next(supply) if is_tensor(leaf) else leaf, items))


def _key(item: Item) -> Hashable:
    if isinstance(item, list):
        return tuple(map(_key, item))
    if isinstance(item, Known):
        return item.array.dtype, item.array.shape, item.array.tobytes()
    return None if item is None else fresh(item)._type


def _inputs(frame: Frame, wanted: Sequence[Value]) -> list[Item]:
    """Return what these values hold. Large tables become tensors, which keeps keys short."""

    def shortened(leaf: Item) -> Item:
        is_large = isinstance(leaf, Known) and leaf.array.size > SMALL
        return leaf.tensor(frame.place) if isinstance(leaf, Known) and is_large else leaf

    return [x if is_tensor(x) else mapped(shortened, x) for x in frame.read(wanted)]


def _can_be_traced(step: Step) -> bool:
    if step.definition is not None:
        return not step.definition.eager or bool(step.options.get("is_test"))
    inner = (inner for routine in step.routines for inner in routine.steps)
    return step.name != "while" and all(map(_can_be_traced, inner))


class _Trace(NamedTuple):
    tracer: Tracer
    before: Frame
    after: Frame
    length: int  # how many steps went into it


def _trace(steps: Sequence[Step], given: dict[Value, Item], place: Place) -> _Trace:
    """Trace `steps` up to the first one that needs values, or whose shapes depend on them."""
    tracer, count = Tracer(), 0
    symbols = {
        value: mapped(lambda x: tracer.input(fresh(x)._type) if is_tensor(x) else x, item)
        for value, item in given.items()
    }
    frame = Frame(dict(symbols), place)
    with tracing(tracer), grad_mode(False):
        for step in steps:
            mark, kept = len(tracer.nodes), frame.read(list(step.writes))
            try:
                fits = _can_be_traced(step)
                if fits:
                    frame.do(step)
            except (ValueError, TypeError, IndexError):  # it needs values, or will fail again
                fits = False
            if not fits or any(
                node.op.name == "cond" or any(is_open(n) for y in node.outputs for n in y.shape)
                for node in tracer.nodes[mark:]
            ):
                frame.items.update(zip(step.writes, kept, strict=True))
                break
            count += 1
    return _Trace(tracer, Frame(symbols, place), frame, count)


class _Variant(Op):
    """A stretch compiled for some shapes. Its backward pass does the steps again, one by one."""

    saves_inputs = True
    fills_grads = False

    def __init__(self, stretch: _Stretch, trace: _Trace) -> None:
        super().__init__("loaded_model")
        self._stretch, self._place = stretch, trace.after.place
        self._given = trace.before.read(stretch.reads)
        self._made = trace.after.read(stretch.writes)
        inputs, self._made_tensors = _tensors(self._given), _tensors(self._made)
        self._passed = {id(x): index for index, x in enumerate(inputs)}
        computed = [y for y in self._made_tensors if id(y) not in self._passed]
        with tracing(trace.tracer):
            sides = [list(map(trace.tracer.value_of, side)) for side in (inputs, computed)]
        self._traced = Traced(trace.tracer, sides[0], sides[1]) if computed else None

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        results = () if self._traced is None else self._traced(args)
        record(self, args, attrs, results)
        return results

    def results(self, given: list[Item]) -> list[Item]:
        args = tuple(_tensors(given))
        computed, passed = iter(self.apply(args, {})), self._passed
        made = [
            args[passed[id(y)]] if id(y) in passed else next(computed) for y in self._made_tensors
        ]
        return _with_tensors(self._made, made)

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        stretch = self._stretch

        def again(*args: Tensor) -> list[Tensor]:
            given = zip(stretch.reads, _with_tensors(self._given, args), strict=True)
            frame = Frame(dict(given), self._place)
            frame.walk(stretch.steps)
            pairs = zip(leaves(frame.read(stretch.writes)), leaves(self._made), strict=True)
            computed = [y for y, old in pairs if is_tensor(old) and id(old) not in self._passed]
            return _tensors([y for y, g in zip(computed, grads, strict=True) if g is not None])

        seeds = [g for g in grads if g is not None]
        found = iter(gradients(again, call.saved_inputs(), needs, seeds))
        return [next(found) if need else None for need in needs]


class _Stretch:
    """Consecutive steps, and the code that they have been compiled to."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps: Final = steps
        reads: dict[Value, None] = {}
        writes: dict[Value, None] = {}
        for step in steps:
            reads |= {value: None for value in step.reads if value not in writes}
            writes |= step.writes
        freed = {value for step in steps for value in step.frees}
        self.reads: Final = list(reads)
        self.writes: Final = [value for value in writes if value not in freed]
        self.variants: Final[PlanCache[_Variant | None]] = PlanCache()
        self._frees = [value for value in reads if value in freed]
        self._sightings: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def _variant(self, key: Hashable, given: list[Item], place: Place) -> _Variant | None:
        with self._lock:
            if key in self.variants or len(self.variants) >= _MOST_VARIANTS:
                return self.variants.get(key)
            if len(self._sightings) >= _MOST_COUNTED:
                self._sightings.clear()
            self._sightings[key] += 1
            if len(self.variants) >= _AT_ONCE and self._sightings[key] < _SIGHTINGS:
                return None
            trace = _trace(self.steps, dict(zip(self.reads, given, strict=True)), place)
            whole = trace.length == len(self.steps)
            return self.variants.keep(key, _Variant(self, trace) if whole else None)

    def run(self, frame: Frame) -> None:
        given = _inputs(frame, self.reads)
        key = _key(given)
        variant = self.variants.get(key) or self._variant(key, given, frame.place)
        if variant is None:
            frame.walk(self.steps)
            return
        frame.items.update(zip(self.writes, variant.results(given), strict=True))
        for value in self._frees:
            frame.items.pop(value, None)


class Stretches:
    """Does blocks by compiled stretches. The steps between those run one by one."""

    def __init__(self) -> None:
        self._from: dict[Step, _Stretch | None] = {}  # None for a step that runs by itself

    def _explore(self, steps: Sequence[Step], frame: Frame) -> _Stretch | None:
        if not _can_be_traced(steps[0]):
            return None
        present = list(frame.items)
        given = dict(zip(present, _inputs(frame, present), strict=True))
        trace = _trace(steps, given, frame.place)
        if not trace.length:
            return None
        stretch = _Stretch(steps[: trace.length])
        key = _key([given.get(value) for value in stretch.reads])
        stretch.variants.keep(key, _Variant(stretch, trace))
        return stretch

    def __call__(self, routine: Routine, frame: Frame) -> None:
        """Do `routine` in `frame`."""
        steps, start, explored = routine.steps, 0, []
        try:
            while start < len(steps):
                first = steps[start]
                if first not in self._from:
                    self._from[first] = self._explore(steps[start:], frame)
                    explored.append(first)
                stretch = self._from.get(first)
                if stretch is None:
                    frame.walk([first])
                else:
                    stretch.run(frame)
                start += 1 if stretch is None else len(stretch.steps)
        except Exception:
            for first in explored:  # a bad input may have cut these short
                self._from.pop(first, None)
            raise
