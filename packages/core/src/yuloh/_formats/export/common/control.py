"""Branches and loops, whose closed graphs become blocks."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Final

from yuloh._engine.graph import Graph, replay
from yuloh._engine.modes import Tensors
from yuloh._formats.export.program import IF
from yuloh._formats.export.rules import Rules, known, lowering, wanted

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def _results(graph: Graph, *args: Tensor) -> Tensors:
    return replay(graph, args)[0]


@rule("cond")
def _cond(pred: Tensor, *operands: Tensor, branches: tuple[Graph, Graph]) -> Tensors:
    if (answer := known(pred)) is not None:
        return _results(branches[0 if answer else 1], *operands)
    blocks = [lowering().block(functools.partial(_results, b, *operands)) for b in branches]
    return lowering().emit(IF, [pred], wanted(), {}, blocks)


@rule("while")
def _while(*args: Tensor, test: Graph, body: Graph, count: int) -> Tensors:
    def turn(*now: Tensor) -> Tensors:
        after = _results(body, *now, *args[count:])
        return *_results(test, *after, *args[count:]), *after

    return lowering().loop(_results(test, *args)[0], args[:count], turn, wanted())
