"""Assemble a schedule into something that runs: native segments between host calls."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Final, TypeAlias, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from yuloh._array import dtypes
from yuloh._array.places import CPU
from yuloh._array.protocol import HostArray, array_type
from yuloh._backends.cpu import jit, pool_code, products, scatter
from yuloh._backends.cpu.buffers import allocator
from yuloh._backends.cpu.launches import WORTH_SHARING, Launch, NativeTemplate, item_bytes
from yuloh._backends.cpu.pool import pool
from yuloh._backends.cpu.threads import thread_count
from yuloh._backends.cpu.tiling import launches_of
from yuloh._backends.reference import reference_plan
from yuloh._compiler.arena import plan_arena
from yuloh._compiler.listing import Listing
from yuloh._compiler.lowering import Rule, rules_for
from yuloh._compiler.memory import Buffer, Ref
from yuloh._compiler.pipeline import lower
from yuloh._compiler.steps import HostCall, Loop, Schedule, Step
from yuloh._engine.backend import Plan, Prologue, Types
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.graph import Graph, note_line
from yuloh._engine.kernels import registered_kernel
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Op, Primitive
from yuloh._engine.tracer import Tracer
from yuloh._ops.lookup import SCATTER_ADD
from yuloh._ops.matmul import MATMUL
from yuloh._ops.nn.windows import CONV, CONV_INPUT, CONV_WEIGHT

_TEMPLATES: Final[dict[Op, Rule]] = {
    MATMUL: products.matmul,
    CONV: products.conv,
    CONV_INPUT: products.conv_input,
    CONV_WEIGHT: products.conv_weight,
    SCATTER_ADD: scatter.scatter_add,
}
# Python gets a turn after about this many cycles, so that it can notice Ctrl-C.
_SEGMENT_WORK: Final = 2e8

Arrays: TypeAlias = tuple[HostArray, ...]
Action: TypeAlias = Callable[[Arrays], None]


def _shared(launch: Launch) -> bool:
    return launch.work >= WORTH_SHARING and math.prod(launch.grid) > 1 and thread_count() > 1


def _segments(work: Sequence[Launch | HostCall]) -> list[list[Launch] | HostCall]:
    pieces: list[list[Launch] | HostCall] = []
    so_far = 0.0
    for item in work:
        if isinstance(item, HostCall):
            pieces.append(item)
        elif pieces and isinstance(pieces[-1], list) and so_far < _SEGMENT_WORK:
            pieces[-1].append(item)
            so_far += item.work
        else:
            pieces.append([item])
            so_far = item.work
    return pieces


class _Program:
    """Runs on a tuple of arrays: the inputs, the outputs, and then the arena if there is one."""

    def __init__(self, schedule: Schedule) -> None:
        work = list(self._expanded(schedule))
        uses = [
            [
                ref.buffer
                for ref in (
                    (o.ref for o in item.operands)
                    if isinstance(item, Launch)
                    else (*item.reads, *item.writes)
                )
            ]
            for item in work
        ]
        self._offsets, self.arena_bytes = plan_arena(uses)
        outside = [*schedule.inputs, *schedule.outputs]
        self._slots = {ref.buffer: slot for slot, ref in enumerate(outside)}
        self._arena_slot = len(outside)
        self._constants = [b.contents for step in uses for b in step if b.contents is not None]
        self.results = tuple(
            array_type(r.shape, r.dtype, strides=r.strides) for r in schedule.outputs
        )
        arena = [array_type((self.arena_bytes,), dtypes.uint8)] if self._offsets else []
        self.allocators = [allocator(type) for type in (*self.results, *arena)]
        self.pieces = _segments(work)
        self.actions = [
            self._host(piece) if isinstance(piece, HostCall) else self._native(piece)
            for piece in self.pieces
        ]

    @staticmethod
    def _expanded(schedule: Schedule) -> Iterator[Launch | HostCall]:
        for step in schedule.steps:
            if isinstance(step, Loop):
                yield from launches_of(step)
            else:
                yield step if isinstance(step, HostCall) else cast(NativeTemplate, step).launch()

    def _locate(self, buffer: Buffer) -> tuple[int, int]:
        """Return the array that holds `buffer` (-1 for none) and its offset or address."""
        if buffer.role == "temporary":
            return self._arena_slot, self._offsets[buffer]
        return self._slots.get(
            buffer, -1
        ), 0 if buffer.contents is None else buffer.contents.ctypes.data

    def _native(self, launches: Sequence[Launch]) -> Action:
        words = [len(launches)]
        for launch in launches:
            if (
                len(launch.grid) > pool_code.MOST_AXES
                or len(launch.operands) > pool_code.MOST_OPERANDS
            ):
                raise RuntimeError("a kernel has more axes or operands than the pool can pass")
            body = [*launch.grid]
            for ref, steps in launch.operands:
                slot, start = self._locate(ref.buffer)
                body += [
                    slot,
                    start + ref.offset * item_bytes(ref),
                    *(s * item_bytes(ref) for s in steps),
                ]
            body += launch.parameters
            counts = [
                math.prod(launch.grid),
                _shared(launch),
                len(launch.grid),
                len(launch.operands),
            ]
            words += [pool_code.HEADER + len(body), launch.kernel, *counts, *body]
        return pool().runner(np.array(words, np.int64), shared=any(map(_shared, launches)))

    def _view(self, ref: Ref, arrays: Arrays) -> HostArray:
        slot, start = self._locate(ref.buffer)
        size, dtype = ref.dtype.itemsize, ref.dtype.numpy
        if 0 in ref.shape:
            return np.empty(ref.shape, dtype)
        strides = tuple(stride * size for stride in ref.strides)
        if ref.buffer.role == "temporary":
            return np.ndarray(ref.shape, dtype, arrays[slot], start + ref.offset * size, strides)
        whole = arrays[slot] if ref.buffer.contents is None else ref.buffer.contents
        if not ref.offset and (whole.shape, whole.strides) == (ref.shape, strides):
            return whole
        first = as_strided(whole.view(f"V{size}"), (2,), (ref.offset * size,))[1:]
        return as_strided(first, ref.shape, strides).view(dtype)

    def _host(self, call: HostCall) -> Action:
        kernel = registered_kernel(call.op, "cpu", call.types, call.attrs)
        plan = reference_plan(
            call.op, call.types, call.attrs, call.op.specs(call.types, call.attrs), kernel
        )

        def run(arrays: Arrays) -> None:
            try:
                results = plan.run(*[self._view(ref, arrays) for ref in call.reads])
            except BAD_INPUT as error:
                blame(error, call.op.name)
                note_line(error, call.line)
                raise
            for ref, result in zip(call.writes, results, strict=True):
                np.copyto(self._view(ref, arrays), cast(HostArray, result))

        return run

    def run(self, *inputs: HostArray) -> list[HostArray]:
        made = [allocate() for allocate in self.allocators]
        arrays = (*inputs, *made)
        for action in self.actions:
            action(arrays)
        return made[: len(self.results)]

    def run_single(self, *inputs: HostArray) -> HostArray:
        result = self.allocators[0]()
        self.actions[0]((*inputs, result))
        return result


def _planned(schedule: Schedule) -> Plan:
    program = _Program(schedule)
    simple = len(program.results) == len(program.allocators) == len(program.actions) == 1
    return Plan(program.run, program.results, program.run_single if simple else None)


def compile_graph(graph: Graph, types: Types, steady: Collection[int]) -> Plan:
    """Return a plan that runs `graph` on generated kernels, where there are any."""
    schedule = lower(graph, types, _TEMPLATES, steady)
    plan, early = _planned(schedule), schedule.prologue
    if early is None:
        return plan
    read = {ref.buffer for step in early.steps for ref in step.reads}
    reads = tuple(index for index, ref in enumerate(early.inputs) if ref.buffer in read)
    if not reads:
        constants = _Program(early._replace(inputs=[])).run()
        return Plan(lambda *arrays: plan.run(*arrays, *constants), plan.results)
    listing = Listing(early.inputs[index] for index in reads)
    text = listing.text(early.steps) + listing.described(early.outputs)
    plan.prologue = Prologue(_Program(early).run, reads, hashlib.sha256(text.encode()).digest())
    return plan


def explain_graph(graph: Graph, types: Types, steady: Collection[int]) -> str:
    """Return the steps after each pass, and the LLVM source of each kernel."""
    parts: list[str] = []
    listing = Listing()

    def watch(name: str, inputs: Sequence[Ref], steps: Sequence[Step]) -> None:
        listing.described(inputs)  # numbers them in their order
        parts.append(f"# After {name}\n{listing.text(steps)}")

    schedule = lower(graph, types, _TEMPLATES, steady, watch)
    program = _Program(schedule)
    native = sum(isinstance(piece, list) for piece in program.pieces)
    parts.append(
        f"# After planning memory\n{program.arena_bytes} bytes of temporaries, "
        f"{native} native call(s) and {len(program.pieces) - native} host call(s)"
    )
    launches = (launch for piece in program.pieces if isinstance(piece, list) for launch in piece)
    kernels = dict.fromkeys(k for launch in launches for k in (launch.kernel, *launch.calls))
    parts += [f"# Kernel {n}\n{jit.source_at(kernel)}" for n, kernel in enumerate(kernels)]
    return "\n\n".join(parts)


def compile_primitive(op: Primitive, types: Types, attrs: Attrs) -> Plan | None:
    """Return a plan for one operation, or None if only its reference kernel can do it."""
    if not rules_for(op, _TEMPLATES):
        return None
    tracer = Tracer(inlines=True)
    args = tuple(map(tracer.input, types))
    results = tracer.append(op, args, attrs, op.specs(types, attrs), CPU)
    graph, _ = tracer.extract(
        list(map(tracer.value_of, args)), list(map(tracer.value_of, results)), {}
    )
    schedule = lower(graph, types, _TEMPLATES)
    declined = any(isinstance(step, HostCall) and step.op is op for step in schedule.steps)
    return None if declined else _planned(schedule)
