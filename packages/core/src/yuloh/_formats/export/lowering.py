"""The walk from a graph to a target's operators, which is the same for every format.

The graph is replayed under a tracer that keeps no operation. It asks for a rule instead, and what
the rule calls comes back to it, until only the target's operators are left. A call is given to:

1. a rule that another package has added;
2. constant folding, and the rules that simplify;
3. the target's rules, and then those that both formats share;
4. the body of a composite or a `Loop`, or the formula of an elementwise operation.

What none of them takes becomes a MISSING step, which is an error only if the results need it.
"""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, cast

import numpy as np

from yuloh._array.dims import is_open
from yuloh._array.places import CPU, Place
from yuloh._array.protocol import HostArray, Spec, array_type
from yuloh._engine.basics import as_type
from yuloh._engine.composite import Composite
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.graph import Value, replay
from yuloh._engine.modes import Attrs, Tensors, grad_mode, intercepting, tracing
from yuloh._engine.op import Op, Primitive
from yuloh._engine.storage import Storage
from yuloh._engine.tensor import from_host, is_tensor, scalar, to_host, wrap
from yuloh._engine.tracer import Tracer
from yuloh._engine.views import reshaped
from yuloh._formats.export import common
from yuloh._formats.export.lengths import Lengths
from yuloh._formats.export.program import (
    MISSING,
    WHILE,
    Block,
    Program,
    Slot,
    Source,
    State,
    Step,
    flattened,
    refusal,
)  # fmt: skip
from yuloh._formats.export.rules import EXTENSIONS, Origin, Results, Rule, Target, fixed
from yuloh._ops.nn.loops import Loop
from yuloh._ops.random_bits import is_stream_state

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_MOST_FOLDED: Final = 4096  # elements that a folded constant may have beyond its inputs'
FORMAT_NAMES: Final = {"pir": "PIR", "onnx": "ONNX"}


class Call(NamedTuple):
    """An operation that is being exported."""

    op: Op
    specs: Sequence[Spec]


def _home(op: Op) -> str:
    """Return the module that defines `op`. Its name alone may also be a user's."""
    parts = (getattr(op, name, None) for name in ("scalar", "body", "infer"))
    return next(filter(None, parts), type(op)).__module__


def _stamped(value: Value, spec: Spec, weak: bool = False) -> Tensor:
    return wrap(value, array_type(*spec, CPU, kind="symbolic", weak=weak))


class Lowering(Tracer):
    """Collects the steps of one export."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target: Final = target
        self.known: Final[dict[Value, HostArray]] = {}
        self.origins: Final[dict[Value, Origin]] = {}
        self.natural: Final[set[Value]] = set()  # indices that are never negative
        self.parts: Final[dict[Value, Tensors]] = {}  # of complex tensors, where there are none
        self.calls: Final[list[Call]] = []
        self.steps: list[Step] = []
        self.lengths = Lengths()
        self._done: ChainMap[Hashable, list[Value]] = ChainMap()
        self._small: dict[Hashable, Value] = {}

    def new(self, spec: Spec) -> Tensor:
        """Return a tensor that no step makes yet."""
        return _stamped(Value(array_type(*spec, CPU, kind="symbolic"), self), spec)

    def constant(self, array: HostArray) -> Tensor:
        """Return a tensor whose values are known."""
        spec = from_host(array, CPU)._type.spec
        key = (spec, array.tobytes()) if array.size <= _MOST_FOLDED else object()
        if key not in self._small:
            self._small[key] = self.value_of(self.new(spec))
            self.known[self._small[key]] = array
        return _stamped(self._small[key], spec)

    def stand_in(self, storage: Storage) -> Storage:
        """Take a tensor from outside, such as a table that a body makes, as a constant."""
        found = super().stand_in(storage)
        if storage in self.captured:
            self.known[self.captured[storage][0]] = to_host(storage.root())
        return found

    def value_of(self, tensor: Tensor) -> Value:
        """Return the value that `tensor` has at this point of the program."""
        value = super().value_of(tensor)
        if value.constant is None:
            return value
        return cast(Value, self.constant(to_host(value.constant))._data)

    def emit(
        self,
        name: str,
        operands: Sequence[Tensor | Sequence[Tensor] | None],
        specs: Sequence[Spec | list[Spec]],
        attrs: Mapping[str, object],
        blocks: Sequence[Block] = (),
    ) -> Tensors:
        """Add an operator of the target, and return its results with any lists flattened."""

        def slot(x: Tensor | Sequence[Tensor] | None) -> Slot:
            if isinstance(x, Sequence):
                return list(map(self.value_of, x))
            return None if x is None else self.value_of(x)

        def made(spec: Spec) -> Value:
            return self.value_of(self.new(spec))

        results = [list(map(made, s)) if isinstance(s, list) else made(s) for s in specs]
        options = {k: self.value_of(v) if is_tensor(v) else v for k, v in attrs.items()}
        self.steps.append(
            Step(name, list(map(slot, operands)), results, options, blocks, self.line)
        )
        return tuple(wrap(value, value.type) for value in flattened(results))

    def missing(self, specs: Sequence[Spec], why: str) -> Tensors:
        """Return results that cannot be exported."""
        names = (call.op.name for call in self.calls)
        outer = next((name for name in names if name not in ("cond", "while")), why)
        reason = why if why.startswith(outer) else f"{why}, which {outer} needs"
        return self.emit(MISSING, (), specs, {"reason": reason})

    def block(self, body: Callable[..., Sequence[Tensor]], specs: Sequence[Spec] = ()) -> Block:
        """Return `body` as a block. What it computes cannot be used outside."""
        outer = self.steps, self._done, self.lengths
        self.steps, self._done, self.lengths = [], self._done.new_child(), self.lengths.inner()
        try:
            args = [self.lengths.noted(self.new(spec)) for spec in specs]
            arguments = list(map(self.value_of, args))
            results = list(map(self.value_of, body(*args)))
            return Block(arguments, self.steps, results)
        finally:
            self.steps, self._done, self.lengths = outer

    def loop(
        self,
        first: Tensor,
        values: Sequence[Tensor],
        body: Callable[..., Sequence[Tensor]],
        specs: Sequence[Spec],
    ) -> Tensors:
        """Add a loop, whose `body` returns the next condition and then the next `values`."""

        def turn(*now: Tensor) -> Tensors:
            more, *after = body(*now)
            return reshaped(more, ()), *after

        blocks = [self.block(turn, specs)]
        return self.emit(WHILE, (reshaped(first, ()), *values), specs, {}, blocks)

    def append(
        self, op: Op, args: Tensors, attrs: Attrs, specs: Sequence[Spec], place: Place,  # noqa: ARG002
        weak: bool = False,
    ) -> Tensors:  # fmt: skip
        """Export one call, and return its results."""
        args = tuple(_stamped(self.value_of(x), x._type.spec, x._type.weak) for x in args)
        attrs = {k: CPU if isinstance(v, Place) else v for k, v in attrs.items()}
        key = (op, *((x._data, x._type) for x in args), *attrs.items())
        # Each reading of a tensor as lengths has unknowns of its own, which its rule must bind.
        values = None if op.name == "read_lengths" else self._done.get(key)
        if values is None:
            recursive = isinstance(op, Elementwise) and [c.op for c in self.calls].count(op) > 3
            self.calls.append(Call(op, specs))
            try:
                found = None if recursive else self._lowered(op, args, attrs, specs)
                if found is None:
                    kinds = ", ".join(dict.fromkeys(x.dtype.label for x in args))
                    found = self.missing(specs, f"{op.name} of {kinds}" if kinds else op.name)
                values = self._done[key] = list(map(self._fitted, found, specs))
            finally:
                self.calls.pop()
            if _home(op).startswith("yuloh._") and all(x._data is not values[0] for x in args):
                self._note_origin(values[0], Origin(op.name, *common.spread(args, attrs)))
        return tuple(self.lengths.noted(_stamped(*pair, weak)) for pair in zip(values, specs))  # noqa: B905

    def _note_origin(self, value: Value, origin: Origin) -> None:
        # An older value that a rule has handed back was not made by this call, and may belong to
        # a block around the one that has this call's arguments.
        if self.steps and value in flattened(self.steps[-1].results):
            self.origins[value] = origin

    def _fitted(self, result: Tensor, spec: Spec) -> Value:
        if result.dtype is not spec.dtype:
            result = as_type(result, spec.dtype)
        if result.ndim != len(spec.shape):
            result = reshaped(result, spec.shape)
        return self.value_of(result)

    def _lowered(
        self, op: Op, args: Tensors, attrs: Attrs, specs: Sequence[Spec]
    ) -> Sequence[Tensor] | None:
        sizes = [math.prod(spec.shape) for spec in specs]
        if fixed(*(spec.shape for spec in specs)) and not any(sizes):
            return [self.constant(np.empty(shape, dtype.numpy)) for shape, dtype in specs]
        arrays = [self._array(x) for x in args]
        foldable = all(a is not None for a in arrays) and fixed(*attrs.values())
        room = _MOST_FOLDED + sum(a.size for a in arrays if a is not None)
        if foldable and isinstance(op, Primitive) and all(is_open(n) or n <= room for n in sizes):
            return self._folded(op, args, attrs)
        spread, options = common.spread(args, attrs)
        for rule in self._rules(op, args, specs, foldable):
            results: Results = rule(*spread, **options)
            if results is not NotImplemented:
                return results if isinstance(results, Sequence) else [results]
        if isinstance(op, Composite):
            return op.body(args, attrs)
        if foldable and isinstance(op, Primitive):
            return self._folded(op, args, attrs)
        if isinstance(op, Loop):
            with contextlib.suppress(TypeError):  # it needs values, or a length that is open
                return op.expand(*args, **attrs)
        return None

    def _rules(
        self, op: Op, args: Tensors, specs: Sequence[Spec], foldable: bool
    ) -> Iterator[Rule]:
        home, target = _home(op), self.target
        for format in (target.format, None):
            for key in (op, (home, op.name)):
                if (key, format) in EXTENSIONS:
                    yield EXTENSIONS[key, format]
        if foldable and isinstance(op, Composite):
            return
        name = op.name if home.startswith("yuloh._") else ""
        is_complex = any(s.dtype.kind == "complex" for s in (*(x._type.spec for x in args), *specs))
        tables = [common.SIMPLER, *([target.complex_rules] if is_complex else [])]
        native = target.has_complex or not is_complex
        if not isinstance(op, Elementwise):
            tables += [*(target.rules if native else ()), *common.RULES]
        yield from (table[name] for table in tables if name in table)
        if isinstance(op, Elementwise):
            formulas = [target.formulas, common.FORMULAS] if native else []
            yield common.elementwise(op, [table[name] for table in formulas if name in table])

    def _array(self, x: Tensor) -> HostArray | None:
        if fixed(x._type.shape) and not x._type.size:
            return np.empty(x._type.shape, x.dtype.numpy)
        return self.known.get(self.value_of(x))

    def _folded(self, op: Op, args: Tensors, attrs: Attrs) -> list[Tensor]:
        arrays = [cast(HostArray, self._array(x)) for x in args]
        with tracing(None):
            dense = [
                scalar(array.item()) if x._type.weak else from_host(array, CPU)
                for x, array in zip(args, arrays, strict=True)
            ]
            results = [to_host(y) for y in op.apply(tuple(dense), attrs)]
        return list(map(self.constant, results))


def lower(source: Source, target: Target) -> Program:
    """Return `source` in the operators of `target`, or raise an error that lists what has none."""
    graph, count = source.graph, len(source.inputs)
    walk = Lowering(target)
    state: dict[Value, State] = {}
    hidden: dict[Value, HostArray] = {}
    with tracing(walk), intercepting(), grad_mode(False):
        given = [_input(walk, value.type.spec) for value in graph.inputs[:count]]
        args = [tensor for _, tensor in given]
        for index, part in enumerate(source.state, count):
            spec = graph.inputs[index].type.spec
            if is_stream_state(part.tensor):
                # The runtime draws numbers of its own, so these must not look like a fixed seed.
                args.append(walk.new(spec))
                hidden[walk.value_of(args[-1])] = np.zeros((), np.int64)
            elif index not in graph.writes and (part.name is None or _is_paired(walk, spec)):
                args.append(walk.constant(to_host(part.tensor)))
            else:
                args.append(walk.new(spec))
                state[walk.value_of(args[-1])] = part
        outputs, written = replay(graph, tuple(args))
        if not target.has_complex:
            outputs = tuple(common.as_pairs(y) for y in outputs)
        body = Block([value for value, _ in given], [], list(map(walk.value_of, outputs)))
        changes = {walk.value_of(args[i]): walk.value_of(new) for i, new in written.items()}
    # A write counts only if a later run's results depend on it.
    writes: dict[Value, Value] = {}
    while True:
        body.steps, live = walk.steps, set(writes.values())
        body.prune(live)
        needed = {old: new for old, new in changes.items() if old in live and old in state}
        if len(needed) == len(writes):
            break
        writes = needed
    problems = [(str(s.attrs["reason"]), s.line) for s in body.walk() if s.name == MISSING]
    if problems:
        raise refusal(FORMAT_NAMES[target.format], problems)
    kept = {value: part for value, part in state.items() if value in live}
    return Program(body, source.inputs, source.outputs, kept, walk.known | hidden, writes)


def _is_paired(walk: Lowering, spec: Spec) -> bool:
    return spec.dtype.kind == "complex" and not walk.target.has_complex


def _input(walk: Lowering, spec: Spec) -> tuple[Value, Tensor]:
    """Return an input as the file declares it, and as the graph takes it."""
    paired = _is_paired(walk, spec)
    declared = walk.lengths.noted(walk.new(common.pairs_spec(spec) if paired else spec))
    return walk.value_of(declared), common.from_pairs(declared) if paired else declared
