"""Plans that run a primitive's reference kernel: the test oracle, and the path for tiny arrays."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Final, cast

import numpy as np

from yuloh._array.dims import is_open
from yuloh._array.dtypes import DType, working
from yuloh._array.protocol import HostArray, Spec, array_type
from yuloh._array.shapes import packed_strides
from yuloh._engine.backend import Plan, Types
from yuloh._engine.elementwise import NUMPY, Elementwise, converted
from yuloh._engine.kernels import Kernel
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive
from yuloh._engine.views import View

# Overflow and 0/0 give infinities and NaN without a warning. NumPy keeps that setting in a context
# variable, and running in a copy of this context is twenty times cheaper than `np.errstate`.
_QUIET: Final = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def _settled(
    op: Primitive, result: HostArray, spec: Spec, inputs: Sequence[HostArray]
) -> HostArray:
    """Return a kernel's `result` as what the rule promised, in memory of its own."""
    array = converted(np.asarray(result), spec.dtype)
    if array.shape != spec.shape:
        if isinstance(op, Elementwise):
            array = np.broadcast_to(array, spec.shape)
        elif array.ndim != len(spec.shape) or any(
            not is_open(n) and n != m for n, m in zip(spec.shape, array.shape, strict=True)
        ):
            raise RuntimeError(f"{op.name}: the kernel gave shape {array.shape}, not {spec.shape}")
    if array.base is None:
        shared = any(array is given for given in inputs)
    else:
        shared = any(np.may_share_memory(array, given) for given in inputs)
        shared = shared or any(stride % array.itemsize for stride in array.strides)
    if shared or not array.flags.writeable:
        # NumPy would make a broadcast axis the innermost one.
        repeats = any(
            n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)
        )
        return array.copy("C" if repeats else "K")
    return array


def _general(
    op: Primitive, attrs: Attrs, specs: Sequence[Spec], conversions: Sequence[Sequence[DType]],
    kernel: Kernel | None = None,
) -> Plan:  # fmt: skip
    def compute(arrays: tuple[HostArray, ...]) -> list[HostArray]:
        operands = []
        for array, steps in zip(arrays, conversions, strict=True):
            for dtype in steps:
                array = converted(array, dtype)
            operands.append(array)
        found = (kernel or op.kernel)(*operands, **attrs)
        results = found if isinstance(found, tuple | list) else [cast(HostArray, found)]
        return [_settled(op, y, spec, arrays) for y, spec in zip(results, specs, strict=True)]

    return Plan(lambda *arrays: _QUIET.copy().run(compute, arrays))


def _bare_formula(op: Elementwise, types: Types, spec: Spec) -> Callable[..., HostArray] | None:
    """Return the formula itself, if its result is sure to need no conversion and no copy."""
    dtypes = op.signature(*types).operands
    packed = packed_strides(spec.shape)
    for type, dtype in zip(types, dtypes, strict=True):
        if working(dtype) is not dtype or not (type.weak or type.dtype is dtype):
            return None
        if type.ndim and (type.shape, type.strides) != (spec.shape, packed):
            return None
        if type.weak and type.dtype.kind == "complex" and dtype.kind != "complex":
            return None
    probes = [np.ones((2,) * min(t.ndim, 1), d.numpy) for t, d in zip(types, dtypes, strict=True)]
    result = _QUIET.copy().run(op.scalar, NUMPY, *probes)
    if not spec.shape or np.shape(result) != (2,) or result.dtype != spec.dtype.numpy:
        return None
    if result.base is not None or any(result is probe for probe in probes):
        return None
    formula, context = op.scalar, _QUIET.copy
    if not any(type.weak for type in types):
        return lambda *arrays: context().run(formula, NUMPY, *arrays)
    targets = [dtype.numpy for dtype in dtypes]

    def with_numbers(arrays: tuple[HostArray, ...]) -> HostArray:
        return formula(NUMPY, *map(np.asarray, arrays, targets))

    return lambda *arrays: context().run(with_numbers, arrays)


def reference_plan(
    op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec], kernel: Kernel | None = None
) -> Plan:
    """Return a plan that runs the NumPy kernel of `op`, or `kernel` in its place."""
    if isinstance(op, View):
        return Plan(lambda array: (cast(HostArray, op.kernel(array, **attrs)),))
    if not isinstance(op, Elementwise):
        widened = [[working(t.dtype)] if op.widens else [] for t in types]
        return _general(op, attrs, specs, widened, kernel)
    single = None if attrs else _bare_formula(op, types, specs[0])
    if single is not None:
        return Plan(lambda *arrays: (single(*arrays),), (array_type(*specs[0]),), single)
    return _general(op, attrs, specs, op.conversions(types, attrs))
