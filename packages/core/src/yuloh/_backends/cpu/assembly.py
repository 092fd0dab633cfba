"""Assemble a schedule into something that runs: native segments between host calls."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Final, TypeAlias, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from yuloh._array import dtypes
from yuloh._array.protocol import Array, HostArray, array_type
from yuloh._backends.cpu import pool_code
from yuloh._backends.cpu.buffers import allocator
from yuloh._backends.cpu.launches import WORTH_SHARING, Launch, NativeTemplate, item_bytes
from yuloh._backends.cpu.pool import pool
from yuloh._backends.cpu.threads import thread_count
from yuloh._backends.cpu.tiling import launches_of
from yuloh._backends.reference import reference_plan
from yuloh._compiler.arena import plan_arena
from yuloh._compiler.memory import Buffer, Ref
from yuloh._compiler.steps import HostCall, Loop, Schedule
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.graph import note_line
from yuloh._engine.kernels import registered_kernel

# Python gets a turn after about this many cycles, so that it can notice Ctrl-C.
_SEGMENT_WORK: Final = 2e8
_MOST_TURNS: Final = 256  # of a repeated plan, in one segment
_WORTH_ADOPTING: Final = 1 << 14  # elements

Arrays: TypeAlias = tuple[HostArray, ...]
Adopted: TypeAlias = dict[int, HostArray]  # by slot
Action: TypeAlias = Callable[[Arrays], Adopted | None]


@functools.cache
def _nothing() -> HostArray:
    return np.empty(0)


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


class Program:
    """Runs on a tuple of arrays: the inputs, the outputs, adopted results, and then the arena."""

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
        # A large result of a host call stays in the array that the call made.
        calls = (item for item in work if isinstance(item, HostCall) and not item.in_place)
        written = (ref.buffer for call in calls for ref in call.writes)
        self.adopted = dict.fromkeys(
            b for b in written if b.role in ("temporary", "output") and b.size >= _WORTH_ADOPTING
        )
        planned = [[buffer for buffer in step if buffer not in self.adopted] for step in uses]
        self._offsets, self.arena_bytes = plan_arena(planned)
        outside = [ref.buffer for ref in (*schedule.inputs, *schedule.outputs)]
        passing = [buffer for buffer in self.adopted if buffer.role == "temporary"]
        self._slots = {buffer: slot for slot, buffer in enumerate((*outside, *passing))}
        self._arena_slot = len(outside) + len(passing)
        self._constants = [b.contents for step in uses for b in step if b.contents is not None]
        self.results = tuple(
            array_type(r.shape, r.dtype, strides=r.strides) for r in schedule.outputs
        )
        self.allocators = [
            _nothing if ref.buffer in self.adopted else allocator(type)
            for ref, type in zip(schedule.outputs, self.results, strict=True)
        ]
        self.allocators += [_nothing] * len(passing)
        if self._offsets:
            self.allocators.append(allocator(array_type((self.arena_bytes,), dtypes.uint8)))
        self._outputs = schedule.outputs
        self.pieces = _segments(work)
        self.actions = [
            self._host(piece) if isinstance(piece, HostCall) else self._native(piece)
            for piece in self.pieces
        ]
        self._spent: list[list[int]] = [[] for _ in self.pieces]  # the slots that each frees
        counts = (len(piece) if isinstance(piece, list) else 1 for piece in self.pieces)
        piece_of = [index for index, count in enumerate(counts) for _ in range(count)]
        last_use = {buffer: index for index, step in enumerate(uses) for buffer in step}
        for buffer in passing:
            self._spent[piece_of[last_use[buffer]]].append(self._slots[buffer])

    @staticmethod
    def _expanded(schedule: Schedule) -> Iterator[Launch | HostCall]:
        for step in schedule.steps:
            if isinstance(step, Loop):
                yield from launches_of(step)
            else:
                yield step if isinstance(step, HostCall) else cast(NativeTemplate, step).launch()

    def _locate(self, buffer: Buffer) -> tuple[int, int]:
        """Return the array that holds `buffer` (-1 for none) and its offset or address."""
        if buffer in self._offsets:
            return self._arena_slot, self._offsets[buffer]
        return self._slots.get(
            buffer, -1
        ), 0 if buffer.contents is None else buffer.contents.ctypes.data

    def _segment(self, launches: Sequence[Launch]) -> tuple[HostArray, list[int]]:
        """Return the words for the pool, and where each operand's record begins among them."""
        words, records = [len(launches)], []
        for launch in launches:
            if (
                len(launch.grid) > pool_code.MOST_AXES
                or len(launch.operands) > pool_code.MOST_OPERANDS
            ):
                raise RuntimeError("a kernel has more axes or operands than the pool can pass")
            body = [*launch.grid]
            for ref, steps in launch.operands:
                (slot, start), size = self._locate(ref.buffer), item_bytes(ref)
                records.append(len(words) + pool_code.HEADER + len(body))
                body += [slot, start + ref.offset * size, *[step * size for step in steps]]
            body += launch.parameters
            counts = [
                math.prod(launch.grid),
                _shared(launch),
                len(launch.grid),
                len(launch.operands),
            ]
            words += [pool_code.HEADER + len(body), launch.kernel, *counts, *body]
        return np.array(words, np.int64), records

    def _native(self, launches: Sequence[Launch]) -> Action:
        return pool().runner(self._segment(launches)[0], shared=any(map(_shared, launches)))

    def repeater(self) -> Callable[[Sequence[Array], int, Sequence[int]], None] | None:
        """Return the `repeat` of a plan, if this has no results and needs no Python."""
        if self.results or len(self.pieces) != 1 or isinstance(self.pieces[0], HostCall):
            return None
        launches = self.pieces[0]
        segment, records = self._segment(launches)
        slots, offsets = segment[records], np.array(records) + 1
        shared, work = any(map(_shared, launches)), sum(launch.work for launch in launches)
        at_once = min(int(_SEGMENT_WORK / (work + 1)) + 1, _MOST_TURNS)

        def repeat(inputs: Sequence[Array], count: int, advances: Sequence[int]) -> None:
            arrays = (*cast(Arrays, inputs), *[allocate() for allocate in self.allocators])
            by_slot = np.zeros(len(arrays) + 1, np.int64)  # the last is for absolute addresses
            by_slot[: len(advances)] = advances
            moves = np.zeros_like(segment)
            moves[offsets] = by_slot[slots]
            for first in range(0, count, at_once):
                turns = np.arange(first, min(first + at_once, count))
                bodies = segment[1:] + turns[:, None] * moves[1:]
                pool().runner(np.append(len(turns) * segment[0], bodies), shared=shared)(arrays)

        return repeat

    def _view(self, ref: Ref, arrays: Arrays) -> HostArray:
        slot, start = self._locate(ref.buffer)
        size, dtype = ref.dtype.itemsize, ref.dtype.numpy
        if 0 in ref.shape:
            return np.empty(ref.shape, dtype)
        strides = tuple(stride * size for stride in ref.strides)
        if ref.buffer in self._offsets:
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

        def run(arrays: Arrays) -> Adopted:
            given = [self._view(ref, arrays) for ref in call.reads]
            try:
                if call.in_place and call.op.overwrite is not None:
                    call.op.overwrite(*given, **call.attrs)
                    return {}
                results = plan.run(*given)
            except BAD_INPUT as error:
                blame(error, call.op.name)
                note_line(error, call.line)
                raise
            adopted = {}
            for ref, result in zip(call.writes, cast("list[HostArray]", results), strict=True):
                if ref.buffer in self.adopted:  # its strides are row-major
                    adopted[self._slots[ref.buffer]] = np.ascontiguousarray(result)
                else:
                    np.copyto(self._view(ref, arrays), result)
            return adopted

        return run

    def run(self, *inputs: HostArray) -> list[HostArray]:
        made = [allocate() for allocate in self.allocators]
        arrays = (*inputs, *made)
        for action in self.actions:
            action(arrays)
        return made[: len(self.results)]

    def run_adopting(self, *inputs: HostArray) -> list[HostArray]:
        arrays = [*inputs, *[allocate() for allocate in self.allocators]]
        for action, spent in zip(self.actions, self._spent, strict=True):
            for slot, array in (action(tuple(arrays)) or {}).items():
                arrays[slot] = array
            for slot in spent:
                arrays[slot] = _nothing()
        found = tuple(arrays)
        return [
            self._view(ref, found) if ref.buffer in self.adopted else array
            for ref, array in zip(self._outputs, found[len(inputs) :], strict=False)
        ]

    def run_single(self, *inputs: HostArray) -> HostArray:
        result = self.allocators[0]()
        self.actions[0]((*inputs, result))
        return result
