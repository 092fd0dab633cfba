"""The CPU's answers to the engine: which kernel runs what."""

from __future__ import annotations

import functools
import importlib.util
import math
from collections.abc import Collection, Sequence
from typing import Final

import numpy as np

from yuloh._array.dims import is_open
from yuloh._array.dtypes import FROM_NUMPY, DType, bfloat16
from yuloh._array.places import CPU, Place
from yuloh._array.protocol import ArrayType, HostArray, Spec, array_type
from yuloh._backends.reference import reference_plan
from yuloh._engine.backend import Plan, PlanCache, Types, kernel_choice
from yuloh._engine.graph import Graph
from yuloh._engine.kernels import registered_kernel, repays_when_tiny
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive
from yuloh._engine.views import View

# Below this many elements NumPy is as fast as a generated kernel, and needs no compiling.
_TINY: Final = 2048


@functools.cache
def _has_llvm() -> bool:
    """llvmlite has no wheels for some platforms. The reference kernels serve there."""
    return importlib.util.find_spec("llvmlite") is not None


class CpuBackend:
    """Runs large work on generated kernels, and the rest on NumPy."""

    def __init__(self) -> None:
        self._types: PlanCache[ArrayType] = PlanCache()

    def describe(self, array: HostArray) -> ArrayType:
        key = array.shape, array.strides, array.dtype
        found = self._types.get(key)
        if found is None:
            strides = tuple(stride // array.itemsize for stride in array.strides)
            found = self._types.keep(
                key, array_type(array.shape, FROM_NUMPY[array.dtype], CPU, strides)
            )
        return found

    def from_host(self, array: HostArray, place: Place) -> HostArray:  # noqa: ARG002
        odd = any(stride % array.itemsize for stride in array.strides)
        return array.copy() if odd or not (array.flags.aligned and array.flags.writeable) else array

    def to_host(self, array: HostArray) -> HostArray:
        return array

    def assign(self, target: HostArray, source: HostArray) -> None:
        np.copyto(target, source)

    def plan(self, op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec]) -> Plan:
        sizes = [*(type.size for type in types), *(math.prod(spec.shape) for spec in specs)]
        known = not any(is_open(length) for spec in specs for length in spec.shape)
        if known and not isinstance(op, View) and self.compiles(worthwhile=max(sizes) >= _TINY):
            from yuloh._backends.cpu.program import compile_primitive

            plan = compile_primitive(op, types, attrs)
            if plan is not None:
                return plan
        large = max(n for n in (0, *sizes) if not is_open(n)) >= _TINY
        if self.compiles(worthwhile=large or repays_when_tiny(op)):
            return reference_plan(
                op, types, attrs, specs, registered_kernel(op, "cpu", types, attrs)
            )
        return reference_plan(op, types, attrs, specs)

    def compiles(self, *, worthwhile: bool) -> bool:
        choice = kernel_choice()
        return (choice == "generated" or (choice == "auto" and worthwhile)) and _has_llvm()

    def multiplies_in(self, dtype: DType) -> bool:
        if dtype is not bfloat16 or not _has_llvm():
            return False
        from yuloh._backends.cpu.target import target

        return target().dots_bfloat16

    def compile(self, graph: Graph, types: Types, steady: Collection[int]) -> Plan:
        from yuloh._backends.cpu.program import compile_graph

        return compile_graph(graph, types, steady)

    def explain(self, graph: Graph, types: Types, steady: Collection[int]) -> str:
        from yuloh._backends.cpu.program import explain_graph

        return explain_graph(graph, types, steady)


BACKEND: Final = CpuBackend()
