"""A program as users look into it: blocks, operations and variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from yuloh._array.dtypes import DTypeLike, default_float
from yuloh._engine.graph import GraphNode, subgraphs
from yuloh._engine.modes import tracing
from yuloh._engine.public import finish
from yuloh._engine.routines import snapshot
from yuloh._tensor import Tensor
from yuloh._tensor.copying import take_over
from yuloh._tensor.memory import VarType
from yuloh.nn import Parameter
from yuloh.utils import unique_name

if TYPE_CHECKING:
    from yuloh.static._program import Program


class Operation:
    """One step of a program, for reading."""

    def __init__(self, block: Block, node: GraphNode) -> None:
        self.block: Final[Block] = block
        self._node = node

    @property
    def type(self) -> str:
        """The name of the operation, as the printed program shows it."""
        return self._node.op.name

    def name(self) -> str:
        """Return `type`."""
        return self.type

    def id(self) -> int:
        """Return a number that no other step of the program has."""
        return id(self._node.outputs[0])

    def attrs(self) -> dict[str, object]:
        """Return the options, and the labels that `name_scope` and `device_guard` gave it."""
        labels = self.block.program._tracer.labels.get(self._node.outputs[0], {})
        return {**self._node.attrs, **labels}

    def attr(self, name: str) -> object:
        """Return one of `attrs`."""
        if name not in (attrs := self.attrs()):
            raise ValueError(f"attr: {self.type} has no option {name!r}; it has {list(attrs)}")
        return attrs[name]

    def operands_source(self) -> list[Tensor]:
        """Return the inputs."""
        return list(map(snapshot, self._node.inputs))

    def results(self) -> list[Tensor]:
        """Return the results."""
        return list(map(snapshot, self._node.outputs))

    def result(self, index: int) -> Tensor:
        """Return one result."""
        return self.results()[index]

    def blocks(self) -> list[Block]:
        """Return the branches of a `cond`, or the test and the body of a `while_loop`."""
        program = self.block.program
        return [Block(program, graph.nodes, self.block) for graph in subgraphs(self._node)]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(str(v.type) for v in side) for side in self._node[1:4:2])
        return f"{outputs} = {self.type}({inputs})"


class Block:
    """The steps of a program, or of a branch or a loop in it."""

    def __init__(
        self, program: Program, nodes: Sequence[GraphNode], parent_block: Block | None = None
    ) -> None:
        self.program: Final[Program] = program
        self.parent_block: Final[Block | None] = parent_block
        self._nodes = nodes

    @property
    def ops(self) -> list[Operation]:
        """The steps in order."""
        return [Operation(self, node) for node in self._nodes]

    @property
    def vars(self) -> dict[str, Tensor]:
        """The program's variables that have names."""
        return self.program._named()

    def num_ops(self) -> int:
        """Return the number of steps."""
        return len(self._nodes)

    def all_parameters(self) -> list[Parameter]:
        """Return the program's parameters."""
        return self.program.all_parameters()

    def has_var(self, name: str) -> bool:
        """Return whether the program has a variable of this name."""
        return name in self.vars

    def var(self, name: str) -> Tensor:
        """Return the program's variable of this name."""
        return self.program.get_output_value_by_name(name)

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] = (),
        dtype: DTypeLike | None = None,
        persistable: bool = False,
        stop_gradient: bool = False,
    ) -> Tensor:
        """Return a variable to feed, or for `py_func` to fill. A persistable one starts as 0."""
        name, dtype = name or unique_name.generate("_generated_var"), dtype or default_float()
        with tracing(self.program._tracer):
            if persistable:
                variable = self.program._add_state(name, shape, dtype, 0)
            else:
                variable = self.program._add_feed(name, shape, dtype)
        variable.stop_gradient = stop_gradient
        return variable


class _EveryTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(Tensor, metaclass=_EveryTensor):
    """A tensor in a program. Every `Tensor` counts as one, as there is only one class of them.

    The constructor does `block.create_var`. Sequences with levels of detail, queues with a
    `capacity` and `error_clip` do not exist. The last three flags change nothing: a feed is always
    checked, and an optimizer knows its own state.
    """

    def __init__(
        self,
        block: Block,
        type: VarType = VarType.DENSE_TENSOR,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: DTypeLike | None = None,
        lod_level: int | None = None,
        capacity: int | None = None,
        persistable: bool | None = None,
        error_clip: None = None,
        stop_gradient: bool = False,
        is_data: bool = False,  # noqa: ARG002
        need_check_feed: bool = False,  # noqa: ARG002
        belong_to_optimizer: bool = False,  # noqa: ARG002
        **kwargs: object,
    ) -> None:
        if type is not VarType.DENSE_TENSOR or lod_level or capacity or error_clip or kwargs:
            raise ValueError(
                "Variable: only a dense tensor with a name, shape and dtype can be made"
            )
        made = block.create_var(name, shape or (), dtype, bool(persistable), stop_gradient=True)
        take_over(self, made)
        finish(self, made.name).stop_gradient = stop_gradient
        if persistable:
            self.persistable = True
            block.program._tracer.keep(self, Tensor.zero_)
