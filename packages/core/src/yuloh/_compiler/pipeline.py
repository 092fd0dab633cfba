"""From a graph of primitives with known shapes to a schedule: the compiler's passes, in order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias, cast

from yuloh._array.protocol import ArrayType, HostArray, array_type
from yuloh._compiler.builder import Builder, Lazy, constant, stored
from yuloh._compiler.expressions import loads
from yuloh._compiler.formulas import DTYPES
from yuloh._compiler.fusion import fuse, with_epilogues
from yuloh._compiler.hoisting import hoisted
from yuloh._compiler.lowering import Rule, lowered
from yuloh._compiler.memory import Buffer, Ref, temporary
from yuloh._compiler.patches import patch_sums, summed
from yuloh._compiler.steps import HostCall, Schedule, Step
from yuloh._engine.backend import Types
from yuloh._engine.basics import RELAY
from yuloh._engine.graph import Graph, Value
from yuloh._engine.op import Op
from yuloh._engine.views import View
from yuloh._ops.matmul import MATMUL

# Sees the name of a pass, the inputs, and the steps after it.
Watcher: TypeAlias = Callable[[str, Sequence[Ref], Sequence[Step]], None]


def _input(type: ArrayType) -> Ref:
    return Ref(Buffer(type.dtype, type.size, "input"), 0, type.shape, type.strides)


def _own(b: Builder, value: Lazy, taken: set[Buffer]) -> Ref:
    """Return `value` in a temporary buffer that it fills, and that holds no other result."""
    ref = b.in_memory(value)
    if ref.buffer.role != "temporary" or ref.buffer in taken or not ref.fills_buffer():
        ref = _copy(b, stored(ref), None)
    taken.add(ref.buffer)
    return ref


def _copy(b: Builder, value: Lazy, target: Ref | None) -> Ref:
    target = target or temporary(value.shape, value.dtype, value.order())
    if value.dtype in DTYPES:
        b.store(target, value.expr)
    else:
        order = {"order": tuple(range(len(value.shape)))}
        types = (array_type(value.shape, value.dtype),)
        b.steps.append(HostCall(RELAY, types, order, [b.in_memory(value)], [target], None))
    return target


def _write_back(b: Builder, news: Mapping[Ref, Lazy]) -> None:
    """Overwrite each input as soon as every new value that reads it is complete.

    Each copy then directly follows the loop that computes it, where fusion drops it.
    """
    news = {target: new for target, new in news.items() if new.expr.ref != target}
    readers: defaultdict[Buffer, list[Ref]] = defaultdict(list)
    targets = {target.buffer: target for target in news}
    order: dict[Ref, None] = {}
    # A weight goes with the slots that its update reads. Counters, which many read, come last.
    for target in sorted(news, key=lambda ref: -ref.buffer.size):
        order[target] = None
        for buffer in (ref.buffer for ref in loads(news[target].expr) if ref.buffer in targets):
            readers[buffer].append(target)
            if buffer.size == target.buffer.size:
                order[targets[buffer]] = None
    done: dict[Ref, Ref] = {}
    for target in order:
        for reader in (*readers[target.buffer], target):
            if reader not in done:
                done[reader] = _own(b, news[reader], set())
        _copy(b, stored(done[target]), target)


def _is_laid_out_as(ref: Ref, other: Ref) -> bool:
    return ref.fills_buffer() and (ref.dtype, *ref[1:]) == (other.dtype, *other[1:])


def _multiplied(graph: Graph) -> set[Value]:
    """Return the values that a matrix product reads, or reads a view of."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.op is MATMUL or (isinstance(node.op, View) and node.outputs[0] in found):
            found.update(node.inputs)
    return found


def _steps(b: Builder, graph: Graph, inputs: list[Ref], templates: Mapping[Op, Rule]) -> list[Ref]:
    """Add the steps of `graph`, and return its outputs."""
    values: dict[Value, Lazy] = dict(zip(graph.inputs, map(stored, inputs), strict=True))

    def lazy(value: Value) -> Lazy:
        if value not in values and value.constant is not None:
            values[value] = stored(
                constant(cast(HostArray, value.constant._data), value.type.dtype)
            )
        return values[value]

    written = set(graph.writes.values())
    uses = Counter([*graph.outputs, *graph.writes.values()])
    uses.update(value for node in graph.nodes for value in node.inputs)
    sums, multiplied = patch_sums(graph, uses), _multiplied(graph)
    for index in graph.writes:
        values[graph.inputs[index]].spare = uses[graph.inputs[index]] == 1
    for node in graph.nodes:
        made: Sequence[Lazy | Ref]
        if not node.outputs or node.outputs[0] not in sums:
            made = lowered(b, node, [lazy(value) for value in node.inputs], templates)
        elif (terms := sums[node.outputs[0]]) is not None:
            made = [summed(b, node, terms, lazy)]
        else:
            continue
        for value, result in zip(node.outputs, made, strict=True):
            if isinstance(result, Ref):
                held = (values[x].ref for x in node.inputs if x in values and not values[x].spare)
                own = all(ref is None or ref.buffer is not result.buffer for ref in held)
                own, result = own and result.buffer.role != "index", stored(result)
            else:
                own = isinstance(node.op, View) and lazy(node.inputs[0]).spare
            values[value], result.spare = result, own and uses[value] == 1
            if uses[value] > 1:
                result.template = None
                if value not in written:
                    b.share(result, stored_anyway=value in multiplied)
    taken: set[Buffer] = set()
    outputs = [_own(b, lazy(value), taken) for value in graph.outputs]
    can_fail = any(isinstance(step, HostCall) for step in b.steps)
    for index, value in () if can_fail else graph.writes.items():
        # What replaces an input that nothing reads is made in that input's memory.
        ref = lazy(value).expr.ref
        if ref is None or ref.buffer.role != "temporary" or ref.buffer in taken:
            continue
        if not uses[graph.inputs[index]] and _is_laid_out_as(ref, inputs[index]):
            inputs[index], ref.buffer.role = ref, "input"
    _write_back(b, {inputs[index]: lazy(value) for index, value in graph.writes.items()})
    for ref in outputs:
        ref.buffer.role = "output"
    return outputs


def lower(
    graph: Graph,
    types: Types,
    templates: Mapping[Op, Rule],
    steady: Collection[int] | None = None,
    watch: Watcher = lambda *_: None,
) -> Schedule:
    """Return the steps that compute `graph` on inputs of these `types`.

    If `steady` is given, what depends only on constants and on those inputs goes in a prologue.
    """
    inputs = [_input(type) for type in types]
    # Integer weights are narrow to save memory, which keeping them as floats would undo.
    fixed = {inputs[i].buffer for i in steady or () if types[i].dtype.inexact}
    b = Builder(fixed)
    outputs = _steps(b, graph, inputs, templates)
    watch("lowering", inputs, b.steps)
    early, late = ([], b.steps) if steady is None else hoisted(b.steps, fixed)
    late = fuse(late)
    made = {ref.buffer for step in early for ref in step.writes}
    kept = dict.fromkeys(ref.buffer for step in late for ref in step.reads if ref.buffer in made)
    for buffer in kept:
        buffer.role = "prepared"
    watch("fusion", inputs, late)
    late = with_epilogues(late)
    watch("fusion into epilogues", inputs, late)
    if not kept:
        return Schedule(inputs, late, outputs)
    prepared = [Ref(buffer, 0, (buffer.size,), (int(buffer.size > 1),)) for buffer in kept]
    prologue = Schedule(inputs, fuse(early), prepared)
    watch("folding: these steps run once, until a weight changes", inputs, prologue.steps)
    return Schedule([*inputs, *prepared], late, outputs, prologue)
