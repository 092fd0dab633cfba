"""The two nodes of control flow. Their options are closed graphs, which write nothing.

`COND(pred, *operands, branches=(if_true, if_false))` gives what one branch makes of the operands.
`WHILE(*carried, *constants, test=, body=, count=)` has `count` carried values. Both graphs take
all the arguments; `test` gives one boolean, and `body` the next carried values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, cast

from yuloh._array.dims import Dim, open_dim, resolve, unknowns
from yuloh._array.protocol import ArrayType, Spec
from yuloh._array.shapes import Shape
from yuloh._engine.basics import CAST, copy
from yuloh._engine.graph import Graph, GraphNode, Value
from yuloh._engine.modes import Attrs, Tensors, grad_mode, intercepting, modes
from yuloh._engine.op import Primitive
from yuloh._engine.routines import Needs, Routine
from yuloh._engine.tape import Call, Grads
from yuloh._engine.tensor import shape_of, to_host, types_of
from yuloh._engine.views import as_attrs, detached
from yuloh._ops.nn.loops import Loop, gradients
from yuloh._ops.slicing import CONCAT, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def holds(pred: Tensor) -> bool:
    """Return whether the only element of `pred` is true."""
    values = to_host(pred)
    if values.size != 1:
        raise ValueError(f"a condition must have one element, not shape {list(values.shape)}")
    return bool(values.item())


def _result_shapes(graph: Graph, shapes: Sequence[Shape]) -> list[Shape]:
    known: dict[Dim, int] = {}
    for value, shape in zip(graph.inputs, shapes, strict=True):
        pairs: list[tuple[object, int]] = list(zip(value.shape, shape, strict=True))
        known |= {declared: n for declared, n in pairs if isinstance(declared, Dim)}
    return [resolve(value.shape, known) for value in graph.outputs]


class _Control(Loop):
    """A `Loop` over graphs. `live(needs, **attrs)` says which results have gradients."""

    fills_grads = False

    def __init__(
        self, name: str, infer: Callable[..., list[Spec]], body: Callable[..., Sequence[Tensor]],
        live: Callable[..., Sequence[bool]],
    ) -> None:  # fmt: skip
        super().__init__(name, infer=infer, body=body)
        self._live = live

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        # No interceptor sees the call, as each has seen the operations of its graphs.
        types = types_of(args)
        with intercepting(), grad_mode(False):
            if modes.tracer is None:  # without a plan, whose key would keep the graphs alive
                given = set(map(id, args))
                results = tuple(copy(y) if id(y) in given else y for y in self.run(*args, **attrs))
            else:
                results = Primitive.apply(self, args, attrs)
        edges = tuple([x._node for x in args])
        if modes.grad and any(edges):
            live = self._live(tuple([edge is not None for edge in edges]), **attrs)
            if any(live):
                call = Call(self, args, attrs, edges, types, types_of(results))
                call.attach(results, live)
        return results

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        seeded, options = tuple([g is not None for g in grads]), tuple(call.attrs.items())
        args = (*call.saved_inputs(), *(g for g in grads if g is not None))
        attrs = {"needs": tuple(needs), "seeded": seeded, "options": options}
        found = iter(self._gradient.apply(args, attrs))
        return [next(found) if need else None for need in needs]

    @functools.cached_property
    def _gradient(self) -> Loop:
        def infer(*types: ArrayType, needs: Needs, **_: object) -> list[Spec]:
            return [type.spec for type, need in zip(types, needs, strict=False) if need]

        def body(*args: Tensor, needs: Needs, seeded: Needs, options: object) -> list[Tensor]:
            def again(*inputs: Tensor) -> list[Tensor]:
                results = self.expand(*inputs, **as_attrs(options))
                return [y for y, given in zip(results, seeded, strict=True) if given]

            return gradients(again, args[: len(needs)], needs, args[len(needs) :])

        def live(_: Needs, needs: Needs, **__: object) -> Needs:
            return (True,) * sum(needs)

        return _Control(f"{self.name}_grad", infer, body, live)


def _cond_rule(_: ArrayType, *operands: ArrayType, branches: tuple[Graph, Graph]) -> list[Spec]:
    shapes = [type.shape for type in operands]
    outer = set(unknowns(tuple(shapes)))
    first, second = (_result_shapes(branch, shapes) for branch in branches)
    return [
        Spec(
            tuple(
                n if n == m and outer.issuperset(unknowns(n)) else open_dim()
                for n, m in zip(a, b, strict=True)
            ),
            value.type.dtype,
        )
        for a, b, value in zip(first, second, branches[0].outputs, strict=True)
    ]


def _cond(pred: Tensor, *operands: Tensor, branches: tuple[Graph, Graph]) -> Tensors:
    return Routine.of(branches[0 if holds(pred) else 1])(operands)


def _cond_live(needs: Needs, branches: tuple[Graph, Graph]) -> list[bool]:
    first, second = (Routine.of(branch).live(needs[1:]) for branch in branches)
    return [a or b for a, b in zip(first, second, strict=True)]


COND: Final = _Control("cond", _cond_rule, _cond, _cond_live)


def _while_rule(*types: ArrayType, body: Graph, count: int, **_: object) -> list[Spec]:
    shapes = [type.shape for type in types]
    opened: dict[tuple[int, int], int] = {}
    while changing := [
        (index, axis)
        for index, after in enumerate(_result_shapes(body, shapes))
        for axis, length in enumerate(after)
        if length != shapes[index][axis] and (index, axis) not in opened
    ]:
        opened |= {position: open_dim() for position in changing}
        shapes = [
            tuple(opened.get((index, axis), n) for axis, n in enumerate(shape))
            for index, shape in enumerate(shapes)
        ]
    return [Spec(shape, type.dtype) for shape, type in zip(shapes[:count], types, strict=False)]


def _passed_through(node: GraphNode, value: Value) -> Value | None:
    """Return the result of `node` that is `value` with rows added, if it has no other use."""
    position = node.inputs.index(value)
    if node.op is COND and position:
        branches = cast("tuple[Graph, ...]", node.attrs["branches"])
        ends = {_extended_to(branch, position - 1) for branch in branches}
    elif node.op is WHILE and _is_log(position, **node.attrs):  # type: ignore[arg-type]  # its own
        ends = {position}
    else:
        appends = node.op is CONCAT and node.attrs["axis"] == position == 0
        copies = node.op is CAST and node.attrs["dtype"] is value.type.dtype
        ends = {0 if appends or copies else None}
    end = ends.pop()
    return None if ends or end is None else node.outputs[end]


def _extended_to(graph: Graph, position: int) -> int | None:
    """Return which output is an input with rows added, if nothing else depends on that input."""
    chain = [graph.inputs[position]]
    for node in graph.nodes:
        if uses := sum(value in chain for value in node.inputs):
            follows = uses == 1 and chain[-1] in node.inputs
            if not follows or (result := _passed_through(node, chain[-1])) is None:
                return None
            chain.append(result)
    if [value for value in graph.outputs if value in chain] != chain[-1:]:
        return None
    lengths = set(unknowns(chain[0].shape[:1]))
    if not lengths:
        return None
    others = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
    lengths |= {n for value in chain for n in unknowns(value.shape[:1])}
    mentions: list[object] = [value.shape[value in chain :] for value in others]
    mentions += [tuple(node.attrs.values()) for node in graph.nodes]
    return graph.outputs.index(chain[-1]) if lengths.isdisjoint(unknowns(tuple(mentions))) else None


def _is_log(position: int, test: Graph, body: Graph, count: int) -> bool:
    """Return whether a loop only adds rows to a carried value, and never looks at it."""
    value = test.inputs[position]
    unread = not test.nodes and value not in test.outputs
    return position < count and unread and _extended_to(body, position) == position


def _while(*args: Tensor, test: Graph, body: Graph, count: int) -> Tensors:
    # The rounds get no rows of a log, and what they add is joined once. Carrying all of it would
    # take time, and for gradients memory, that grows with the square of the number of rounds.
    logs = {at: [args[at]] for at in range(count) if _is_log(at, test, body, count)}
    blanks = {at: detached(sliced(args[at], 0, 0, 0)) for at in logs}
    carried = tuple(blanks.get(at, x) for at, x in enumerate(args[:count]))
    constants, step = args[count:], Routine.of(body)
    flag = test.inputs.index(test.outputs[0]) if test.outputs[0] in test.inputs else None
    steady = True
    while True:
        given = (*carried, *constants)
        with grad_mode(False):
            pred = Routine.of(test)(given, compiled=steady)[0] if flag is None else given[flag]
        if not holds(pred):
            return tuple(
                CONCAT(*logs[at], axis=0) if at in logs else x for at, x in enumerate(carried)
            )
        results = step(given, compiled=steady)
        for at, parts in logs.items():
            parts.append(results[at])
        before, carried = carried, tuple(blanks.get(at, y) for at, y in enumerate(results))
        steady = all(shape_of(x) == shape_of(y) for x, y in zip(before, carried, strict=True))


def _while_live(needs: Needs, body: Graph, count: int, **_: object) -> Needs:
    while True:
        live = Routine.of(body).live(needs)
        grown = (*(a or b for a, b in zip(needs, live, strict=False)), *needs[count:])
        if grown == needs:
            return needs[:count]
        needs = grown


WHILE: Final = _Control("while", _while_rule, _while, _while_live)
