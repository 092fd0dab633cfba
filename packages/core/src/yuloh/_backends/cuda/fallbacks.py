"""What the compiler leaves alone runs by copies, by other operations, on CuPy or on the host."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Final, cast

import numpy as np

from yuloh._array.dims import is_open
from yuloh._array.places import CPU
from yuloh._array.protocol import Array, HostArray, Spec, array_type
from yuloh._array.shapes import Axes
from yuloh._backends.cpu.backend import BACKEND as CPU_BACKEND
from yuloh._backends.cuda.arrays import DeviceArray, empty
from yuloh._backends.cuda.attention import attention_plan
from yuloh._backends.cuda.card import Card
from yuloh._backends.cuda.copies import copied, copy_into, download, upload, viewed
from yuloh._backends.cuda.cupy_kernels import cupy_plan
from yuloh._backends.cuda.program import Locate, Routine
from yuloh._backends.cuda.replay import Action
from yuloh._backends.foreign import Foreign
from yuloh._backends.reference import reference_plan
from yuloh._compiler.steps import HostCall
from yuloh._engine.backend import Plan, Types
from yuloh._engine.basics import CAST, RELAY
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.graph import note_line
from yuloh._engine.kernels import registered_kernel
from yuloh._engine.modes import Attrs, grad_mode, intercepting, tracing
from yuloh._engine.op import Op, Primitive
from yuloh._engine.tensor import fresh, wrap
from yuloh._engine.views import UPDATE, View, as_attrs
from yuloh._ops import creation, lengths
from yuloh._ops.lookup import SCATTER_ADD
from yuloh._ops.nn import loops
from yuloh._ops.placing import SCATTER_SET
from yuloh._ops.slicing import CONCAT

# These turn numbers into shapes or shapes into numbers, which is the host's work on any device.
_ABOUT_SHAPES: Final = (creation._STEPS, creation.POSITIONS, lengths.LENGTHS, lengths._MEASURE)
_warned: Final[set[str]] = set()


def _relay(x: DeviceArray, order: Axes) -> list[DeviceArray]:
    return [copied(x, order)]


def _update(base: DeviceArray, new: DeviceArray, view: View, options: object) -> list[DeviceArray]:
    result = copied(base)
    copy_into(viewed(result, view, as_attrs(options), new.type.spec), new)
    return [result]


def _concat(*parts: DeviceArray, axis: int) -> list[DeviceArray]:
    [spec] = CONCAT.specs(tuple(part.type for part in parts), {"axis": axis})
    result, start = empty(array_type(*spec, parts[0].type.place)), 0
    strides = result.type.strides
    for part in parts:
        copy_into(result.arranged(part.shape, strides, start * strides[axis]), part)
        start += part.shape[axis]
    return [result]


def _unstack(x: DeviceArray) -> list[DeviceArray]:
    whole, size = copied(x), math.prod(x.shape[1:])
    return [whole.arranged(x.shape[1:], None, index * size) for index in range(x.shape[0])]


_COPIES: Final[dict[Op, Callable[..., list[DeviceArray]]]] = {
    RELAY: _relay,
    UPDATE: _update,
    CONCAT: _concat,
    loops._UNSTACK: _unstack,
}


def _on_card(array: DeviceArray | HostArray, card: Card) -> DeviceArray:
    return array if isinstance(array, DeviceArray) else upload(array, card.place)


def _by_operations(
    op: loops.Loop, types: Types, attrs: Attrs, specs: Sequence[Spec], card: Card
) -> Plan:
    def run(*arrays: Array) -> list[DeviceArray]:
        with tracing(None), intercepting(), grad_mode(False):
            tensors = op.run(*map(wrap, arrays, types), **attrs)
            results = [
                _on_card(cast("DeviceArray | HostArray", fresh(y)._data), card) for y in tensors
            ]
        owners = [id(x.owner) for x in (*arrays, *results) if isinstance(x, DeviceArray)]
        return [
            copied(y, None, spec.dtype)
            if owners.count(id(y.owner)) > 1 or y.type.dtype is not spec.dtype
            else y
            for y, spec in zip(results, specs, strict=True)
        ]

    return Plan(run)


def _foreign(op: Foreign, attrs: Attrs, specs: Sequence[Spec], card: Card) -> Plan:
    def run(*arrays: DeviceArray | HostArray) -> Sequence[Array]:
        with card.in_default_queue():  # its kernels know of no other
            return op.run_on_card([_on_card(x, card) for x in arrays], attrs, specs)

    return Plan(run)


def _on_host(op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec], card: Card) -> Plan:
    if op not in _ABOUT_SHAPES and op.name not in _warned:
        _warned.add(op.name)
        warnings.warn(
            f"{op.name} has no GPU kernel for {', '.join(map(repr, types)) or 'this call'}, so its "
            "data is copied to the CPU and back",
            RuntimeWarning,
            stacklevel=1,
        )
    compiles = CPU_BACKEND.compiles(worthwhile=True)
    kernel = registered_kernel(op, "cpu", types, attrs) if compiles else None
    plan = reference_plan(op, types, attrs, specs, kernel)

    def run(*arrays: DeviceArray | HostArray) -> list[DeviceArray]:
        results = plan.run(*[download(x) if isinstance(x, DeviceArray) else x for x in arrays])
        return [upload(cast(HostArray, y), card.place) for y in results]

    return Plan(run)


def fallback_plan(
    op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec], card: Card
) -> Plan:
    """Return the best way to run `op` without a generated kernel of its own."""
    if isinstance(op, View):
        return Plan(lambda x: (viewed(_on_card(x, card), op, attrs, specs[0]),))
    if all(0 in spec.shape and not any(map(is_open, spec.shape)) for spec in specs):
        return Plan(lambda *_: [empty(array_type(*spec, card.place)) for spec in specs])
    if op in _COPIES:
        return Plan(lambda *arrays: _COPIES[op](*[_on_card(x, card) for x in arrays], **attrs))
    if (op is CAST and types[0].dtype is specs[0].dtype) or (
        op in (SCATTER_ADD, SCATTER_SET) and not types[1].size
    ):
        return Plan(lambda x, *_: (copied(_on_card(x, card)),))
    if isinstance(op, Foreign):
        return _foreign(op, attrs, specs, card)
    if isinstance(op, loops.Loop):
        return attention_plan(op, types, attrs, card) or _by_operations(
            op, types, attrs, specs, card
        )
    return cupy_plan(op, types, attrs, specs, card) or _on_host(op, types, attrs, specs, card)


class Delegated(Routine):
    """A step of a compiled graph that runs its `fallback_plan`."""

    def __init__(self, call: HostCall) -> None:
        self._call, self.reads, self.writes = call, call.reads, call.writes

    def bind(self, card: Card, locate: Locate) -> Action:
        call, count = self._call, len(self.reads)
        locations = list(map(locate, (*self.reads, *self.writes)))
        weak = [*(type.weak for type in call.types), *[False] * len(self.writes)]
        types = [
            array_type(
                ref.shape, ref.dtype, CPU if at.by_value else card.place, ref.strides, weak=is_weak
            )
            for ref, at, is_weak in zip((*self.reads, *self.writes), locations, weak, strict=True)
        ]
        inputs = tuple(types[:count])
        plan = fallback_plan(call.op, inputs, call.attrs, call.op.specs(inputs, call.attrs), card)

        def run(words: Sequence[int]) -> None:
            arrays: list[Array] = []
            for type, (slot, offset, by_value) in zip(types, locations, strict=True):
                word = words[slot] + offset
                if by_value:
                    number = np.frombuffer(
                        word.to_bytes(type.dtype.itemsize, "little"), type.dtype.numpy
                    )
                    arrays.append(np.full(type.shape, number[0]))
                else:
                    arrays.append(DeviceArray(type, word, self))
            try:
                results = plan.run(*arrays[:count])
            except BAD_INPUT as error:
                blame(error, call.op.name)
                note_line(error, call.line)
                raise
            for target, result in zip(arrays[count:], results, strict=True):
                copy_into(cast(DeviceArray, target), cast(DeviceArray, result))

        return run
