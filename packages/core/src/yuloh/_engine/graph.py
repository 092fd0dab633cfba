"""Graphs: straight-line programs of operations on values."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final, NamedTuple, NoReturn

from yuloh._array.callers import user_line
from yuloh._array.dims import Dim, differ, resolve
from yuloh._array.protocol import ArrayType
from yuloh._array.shapes import Shape
from yuloh._engine.modes import Attrs, Tensors, modes

if TYPE_CHECKING:
    from yuloh._engine.op import Op
    from yuloh._engine.routines import Routine
    from yuloh._engine.tracer import Tracer
    from yuloh._tensor import Tensor


class Value:
    """What a tensor holds while a graph is built: an input, a constant or a node's result."""

    __slots__ = ("constant", "node", "tracer", "type")

    def __init__(self, type: ArrayType, tracer: Tracer, constant: Tensor | None = None) -> None:
        self.type: Final = type
        self.tracer: Final = tracer
        self.constant: Final = constant
        self.node: GraphNode | None = None

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self.type.shape

    def to_host(self) -> NoReturn:
        """Fail, since there are no numbers yet."""
        raise TypeError(
            f"{user_line()} needs the numbers of a {self.type} tensor that is part of a graph. "
            "Use it only while its graph is being built, and fetch it to see its values."
        )


class GraphNode(NamedTuple):
    """One operation in a graph, and the user's line that made it."""

    op: Op
    inputs: tuple[Value, ...]
    attrs: Attrs
    outputs: tuple[Value, ...]
    line: str | None
    measured: tuple[Value, ...] = ()  # the values whose lengths are in `attrs`


@dataclass(eq=False)
class Graph:
    """A function of `inputs`. `writes` gives the new value of each input that it changes."""

    inputs: list[Value]
    nodes: list[GraphNode]
    outputs: list[Value]
    writes: dict[int, Value] = field(default_factory=dict)
    routine: Routine | None = field(default=None, init=False, repr=False)  # see `Routine.of`

    def __str__(self) -> str:
        return self.listing({})

    def listing(self, known: Mapping[Value, str]) -> str:
        """Return the graph as text, in which the `known` values have names and others numbers."""
        names = {value: f"%{name}" for value, name in known.items()}

        def name(value: Value) -> str:
            if value.constant is not None:
                return str(value.constant._data)
            return names.setdefault(value, f"%{len(names)}")

        def typed(values: Iterable[Value]) -> str:
            return ", ".join(f"{name(value)}: {value.type}" for value in values)

        lines = [f"graph({typed(self.inputs)}):"]
        for node in self.nodes:
            inner = list(subgraphs(node))
            options = (f"{k}={v!r}" for k, v in node.attrs.items() if not any(_graphs_in(v)))
            arguments = [*map(name, node.inputs), *options]
            lines.append(f"  {typed(node.outputs)} = {node.op.name}({', '.join(arguments)})")
            lines += [textwrap.indent(str(graph), "    ") for graph in inner]
        lines += [f"  {name(self.inputs[i])} <- {name(v)}" for i, v in self.writes.items()]
        return "\n".join([*lines, f"  return {', '.join(map(name, self.outputs))}"])


def _graphs_in(option: object) -> Iterator[Graph]:
    if isinstance(option, Graph):
        yield option
    elif isinstance(option, tuple):
        for item in option:
            yield from _graphs_in(item)


def subgraphs(node: GraphNode) -> Iterator[Graph]:
    """Yield the graphs among the options of `node`: its branches, or a loop's test and body."""
    return _graphs_in(tuple(node.attrs.values()))


def needed(
    nodes: Sequence[GraphNode], roots: Iterable[Value], given: Callable[[Value], bool]
) -> tuple[list[GraphNode], list[Value]]:
    """Return the nodes that `roots` depend on, and the values that those start from."""
    wanted = dict.fromkeys(roots)
    kept = []
    for node in reversed(nodes):
        made = [value for value in node.outputs if value in wanted and not given(value)]
        if made:
            kept.append(node)
            for value in made:
                del wanted[value]
            wanted.update(dict.fromkeys((*node.inputs, *node.measured)))
    return kept[::-1], [value for value in wanted if value.constant is None]


def note_line(error: Exception, line: str | None) -> None:
    """Tell the user which of their lines a failed node came from."""
    if line is not None:
        error.add_note(f"The operation was recorded at {line}")


def _bind(known: dict[Dim, int], value: Value, tensor: Tensor) -> None:
    lengths: Collection[object] = value.shape
    for declared, length in zip(lengths, tensor._type.shape, strict=True):
        if isinstance(declared, Dim) and differ(known.setdefault(declared, length), length):
            raise ValueError(f"one open dimension is both {known[declared]} and {length}")


def replay(
    graph: Graph, args: Tensors, apply: Callable[[Op, Tensors, Attrs], Tensors] | None = None
) -> tuple[Tensors, dict[int, Tensor]]:
    """Do the graph's operations on `args`, in the current mode. Return outputs and writes.

    Under a tracer this copies the graph, with whatever `args` tell about its open dimensions.
    """
    tensors = dict(zip(graph.inputs, args, strict=True))
    known: dict[Dim, int] = {}
    for value, tensor in tensors.items():
        _bind(known, value, tensor)

    def read(value: Value) -> Tensor:
        return tensors[value] if value.constant is None else value.constant

    last_use = {value: node for node in graph.nodes for value in node.inputs}
    for value in (*graph.outputs, *graph.writes.values()):
        last_use.pop(value, None)
    tracer = modes.tracer
    outer_line = None if tracer is None else tracer.line
    try:
        for node in graph.nodes:
            if tracer is not None:
                tracer.line = node.line or outer_line
            attrs = {k: resolve(v, known) for k, v in node.attrs.items()} if known else node.attrs
            try:
                given = tuple(map(read, node.inputs))
                results = apply(node.op, given, attrs) if apply else node.op.apply(given, attrs)
                del given
            except Exception as error:
                note_line(error, node.line)
                raise
            for value, tensor in zip(node.outputs, results, strict=True):
                tensors[value] = tensor
                _bind(known, value, tensor)
            for value in node.inputs:
                if last_use.get(value) is node:
                    tensors.pop(value, None)
    finally:
        if tracer is not None:
            tracer.line = outer_line
    return tuple(map(read, graph.outputs)), {i: read(v) for i, v in graph.writes.items()}
