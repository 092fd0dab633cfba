"""A loop that applies one small linear map along the last axes of a tensor.

It is a tile kernel with an operand for each place in those axes. Its formula has hundreds of
parts, so it is built once for all shapes, and not for each as a `Loop` would be.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from yuloh._array import dtypes
from yuloh._array.shapes import Shape, replaced
from yuloh._backends.cpu.launches import Launch, NativeTemplate, Operand
from yuloh._backends.cpu.target import Target, target
from yuloh._backends.cpu.tile_kernel import Access
from yuloh._backends.cpu.tiling import Tiling, kernel_for
from yuloh._compiler.builder import read
from yuloh._compiler.expressions import load
from yuloh._compiler.formulas import Element
from yuloh._compiler.memory import Ref, temporary
from yuloh._compiler.steps import Loop, Store

Line: TypeAlias = Sequence[Element]
Turn: TypeAlias = Callable[[Line], Line]


def _places(shape: Shape) -> list[Shape]:
    return list(itertools.product(*map(range, shape)))


@functools.cache
def _kernel(turn: Turn, shape: Shape, source: Access, result: Access, _: Target) -> int:
    refs = {place: temporary((), dtypes.float32) for place in _places(shape)}
    values = {place: read(ref) for place, ref in refs.items()}
    for axis, size in enumerate(shape):
        values = {
            replaced(first, axis, index): value
            for first in values
            if first[axis] == 0
            for index, value in enumerate(
                turn([values[replaced(first, axis, i)] for i in range(size)])
            )
        }
    reads = {ref: index for index, ref in enumerate(refs.values())}
    stores = [(i, values[place].expr, None) for i, place in enumerate(sorted(values), len(reads))]
    return kernel_for([source] * len(reads) + [result] * len(stores), reads, stores)


class Stencil(NativeTemplate):
    """Write the float32 `source` to `result`, with `turn` applied along each of the last `axes`."""

    def __init__(self, source: Ref, result: Ref, axes: int, turn: Turn) -> None:
        self.reads, self.writes, self._axes, self._turn = [source], [result], axes, turn

    def __str__(self) -> str:
        return f"stencil<{self._turn.__name__.lstrip('_')}, {self._axes}>"

    def launch(self) -> Launch:
        cut, wholes = -self._axes, (*self.reads, *self.writes)
        source, result = (ref.arranged(ref.shape[:cut], ref.strides[:cut]) for ref in wholes)
        places = [_places(ref.shape[cut:]) for ref in wholes]
        loop = Loop(result.shape, [Store(result, load(source))])
        tiling = Tiling(loop, cycles=sum(map(len, places)) / 4)
        operands, parameters = [], list(tiling.parameters)
        for whole, first, own in zip(wholes, (source, result), places, strict=True):
            operand = tiling.operands[tiling.add(first)]
            buffer, start, shape, strides = first
            for moved in np.dot(own, whole.strides[cut:]).tolist():
                operands.append(Operand(Ref(buffer, start + moved, shape, strides), operand.steps))
            parameters += tiling.parameters[-2:] * len(own)
        kernel = _kernel(self._turn, wholes[0].shape[cut:], *tiling.accesses, target())
        return Launch(kernel, tiling.grid, operands, parameters, tiling.work)
