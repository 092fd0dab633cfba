"""Sequences whose number of steps a tensor or an open length decides."""

from __future__ import annotations

from collections.abc import Callable

from yuloh._nests import Nest, leaves, map_structure
from yuloh._ops.control import while_loop
from yuloh._ops.growing_lists import TensorArray
from yuloh._ops.slicing import stack
from yuloh._tensor import Tensor

__all__: list[str] = []


def stepped(
    step: Callable[..., tuple[Nest, list[Nest]]], goes_on: Callable[..., Tensor], *carried: Nest
) -> tuple[Nest, list[Nest]]:
    """Do `outputs, carried = step(*carried)` once, and again while `goes_on(*carried)` holds.

    Return the outputs, stacked along a new first axis, and what was carried last.
    """
    first, variables = step(*carried)  # this tells the structure of the outputs
    arrays = [TensorArray([output]) for output in leaves(first)]

    def body(*given: Nest) -> list[Nest]:
        outputs, after = step(*given)
        for array, output in zip(arrays, leaves(outputs), strict=True):
            array.append(output)
        return after

    variables = while_loop(goes_on, body, variables)
    stacks = map(stack, arrays)
    return map_structure(lambda _: next(stacks), first), variables
