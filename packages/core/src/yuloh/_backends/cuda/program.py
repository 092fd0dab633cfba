"""Assemble a schedule into something that runs: a list of launches and library calls."""

from __future__ import annotations

import abc
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple, TypeAlias, cast

from yuloh._array.protocol import HostArray, array_type
from yuloh._backends.cuda import driver, faults
from yuloh._backends.cuda.arrays import DeviceArray
from yuloh._backends.cuda.card import Block, Card
from yuloh._backends.cuda.libraries import driver_library
from yuloh._backends.cuda.queues import Queue
from yuloh._backends.cuda.replay import STREAM, Action, Bound, Replay, is_worth_replaying
from yuloh._backends.cuda.tiling import ALIGNMENT, Inputs, Launch, launches_of
from yuloh._compiler.arena import plan_arena
from yuloh._compiler.memory import Buffer, Ref
from yuloh._compiler.steps import Loop, Schedule, Template
from yuloh._engine.backend import Plan, Types

_WORKSPACE_ALIGNMENT: Final = 256
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # how the driver is told of parameters that are one block


class Location(NamedTuple):
    """A `Ref` is at the word numbered `slot` plus `offset`; or with `by_value` it is that sum."""

    slot: int
    offset: int
    by_value: bool


Locate: TypeAlias = Callable[[Ref], Location]


class Routine(Template, abc.ABC):
    """A step that is not a generated kernel."""

    captures: bool = False  # whether it only gives work to the stream, on the words' memory
    workspace: int = 0  # the bytes that it needs at the word `WORKSPACE`, once it is bound

    @abc.abstractmethod
    def bind(self, card: Card, locate: Locate) -> Action:
        """Return what performs the step."""


class Alone(Template):
    """A loop that reaches memory through indices, and so is not merged with others."""

    def __init__(self, loop: Loop) -> None:
        self.loop: Final = loop
        self.reads, self.writes = [*loop.reads, *loop.writes], loop.writes


def _bits(number: HostArray) -> int:
    return int.from_bytes(number.tobytes(), "little")


def inputs_of(schedule: Schedule, types: Types, *, aligned: bool) -> Inputs:
    """Return what kernels may assume. Whatever is not on a card is one number."""
    pairs = zip(schedule.inputs, types, strict=True)
    numbers = {ref.buffer for ref, type in pairs if not type.place.is_gpu_place()}
    return Inputs(lambda buffer: buffer in numbers or buffer.role == "constant", aligned)


def work_of(schedule: Schedule, inputs: Inputs) -> Iterator[Launch | Routine]:
    """Yield what has to be done, in order."""
    for step in schedule.steps:
        if isinstance(step, Loop | Alone):
            yield from launches_of(step if isinstance(step, Loop) else step.loop, inputs)
        else:
            yield cast(Routine, step)


def _buffers(item: Launch | Routine) -> list[Buffer]:
    used = item.kernel.parameters if isinstance(item, Launch) else (*item.reads, *item.writes)
    return [ref.buffer for ref in used if isinstance(ref, Ref)]


def _launcher(launch: Launch, card: Card, locate: Locate) -> Action:
    name, source, parameters = launch.kernel
    words = (ctypes.c_uint64 * len(parameters))()
    patches = []
    for index, parameter in enumerate(parameters):
        if isinstance(parameter, Ref):
            slot, words[index], _ = location = locate(parameter)
            if slot >= 0:
                patches.append((index, slot, location.offset))
        else:
            card.enter()
            words[index] = ctypes.addressof(faults.note()) if parameter == "note" else parameter
    size = ctypes.c_size_t(ctypes.sizeof(words))
    extra = (ctypes.c_void_p * 5)(
        _BUFFER_POINTER, ctypes.addressof(words), _BUFFER_SIZE, ctypes.addressof(size), None
    )
    settings = driver.LaunchConfig((*launch.grid, 1), (*launch.block, 1))
    config = ctypes.byref(settings)
    kernel, start = card.kernel(name, source), driver_library().cuLaunchKernelEx

    def run(addresses: Sequence[int], _kept_alive: object = size) -> None:
        for index, slot, offset in patches:
            words[index] = addresses[slot] + offset
        settings.stream = addresses[STREAM]
        if status := start(config, kernel, None, extra):
            raise driver.failure(status)

    return run


class _Program:
    """Its words are those of the inputs, the outputs, and the four that `replay` names."""

    def __init__(
        self, card: Card, types: Types, lowered: Callable[[bool], Schedule], *, aligned: bool
    ) -> None:
        self._card, self._types, self._lowered = card, types, lowered
        schedule = lowered(aligned)
        self._inputs = inputs_of(schedule, types, aligned=aligned)
        work = list(work_of(schedule, self._inputs))
        self._offsets, arena_bytes = plan_arena(list(map(_buffers, work)))
        outside = [*schedule.inputs, *schedule.outputs]
        self._slots = {ref.buffer: slot for slot, ref in enumerate(outside)}
        self.results = tuple(
            array_type(r.shape, r.dtype, card.place, r.strides) for r in schedule.outputs
        )
        self._sizes = [(type, type.size * type.dtype.itemsize) for type in self.results]
        self._wide_inputs = [i for i, type in enumerate(types) if aligned and type.size > 1]
        self._unaligned: _Program | None = None
        with card.lock:
            card.enter()
            self._work = [self._bound(item) for item in work]
        self._actions: Sequence[Action] = [item.action for item in self._work]
        workspace = max((item.workspace for item in work if isinstance(item, Routine)), default=0)
        self._workspace_at = -(-arena_bytes // _WORKSPACE_ALIGNMENT) * _WORKSPACE_ALIGNMENT
        self._arena_bytes = self._workspace_at + workspace if workspace else arena_bytes
        self._replays: dict[Queue, Replay] | None = {} if is_worth_replaying(self._work) else None

    def _bound(self, item: Launch | Routine) -> Bound:
        slots = frozenset(self._slots[b] for b in _buffers(item) if b in self._slots)
        if isinstance(item, Launch):
            return Bound(_launcher(item, self._card, self._locate), slots, True)
        return Bound(item.bind(self._card, self._locate), slots, item.captures)

    def _locate(self, ref: Ref) -> Location:
        buffer, offset = ref.buffer, ref.offset * ref.dtype.itemsize
        if buffer.role == "temporary":
            return Location(len(self._slots), self._offsets[buffer] + offset, False)
        if buffer.role == "index":
            return Location(-1, ref.offset, True)
        if buffer.contents is not None:
            return Location(-1, _bits(buffer.contents), True)
        return Location(self._slots[buffer], offset, self._inputs.by_value(buffer))

    def run(self, *inputs: DeviceArray | HostArray) -> list[DeviceArray]:
        words = [x.address if type(x) is DeviceArray else _bits(x) for x in inputs]  # type: ignore[arg-type]  # `isinstance` is slower
        for index in self._wide_inputs:
            if words[index] % ALIGNMENT:
                return self._run_unaligned(inputs)
        card, results = self._card, []
        with card.lock:
            card.enter()
            for result, size in self._sizes:
                block = card.allocate(size)
                words.append(block.address)
                results.append(DeviceArray(result, block.address, block))
            queue = card.current.queue
            if self._replays is not None:
                self._replay(self._replays, queue, words)
                return results
            start = 0
            if self._arena_bytes:
                arena = card.allocate(self._arena_bytes)
                start = arena.address
            words += (start, start + self._workspace_at, queue.handle, 0)
            for action in self._actions:
                action(words)
        return results

    def _lasting_arena(self, queue: Queue) -> Block:
        """Take the arena that programs share in `queue`. One inside another finds a second."""
        spare = self._card.arenas[queue]
        if spare and spare[-1].size >= self._arena_bytes:
            return spare.pop()
        del spare[-1:]
        return self._card.allocate(self._arena_bytes, counted=False)

    def _replay(self, replays: dict[Queue, Replay], queue: Queue, words: list[int]) -> None:
        if queue not in replays:
            inputs = len(self._types)
            replays[queue] = Replay(self._card, self._work, inputs, range(inputs, len(words)))
        arena = self._lasting_arena(queue)
        words += (arena.address, arena.address + self._workspace_at, queue.handle, 0)
        try:
            for action in replays[queue].actions(words):
                action(words)
        finally:
            self._card.arenas[queue].append(arena)

    def _run_unaligned(self, inputs: Sequence[DeviceArray | HostArray]) -> list[DeviceArray]:
        if self._unaligned is None:
            self._unaligned = _Program(self._card, self._types, self._lowered, aligned=False)
        return self._unaligned.run(*inputs)


def planned(card: Card, types: Types, lowered: Callable[[bool], Schedule]) -> Plan:
    """Return the plan for `lowered(aligned)`, which says if every input starts at a whole load."""
    program = _Program(card, types, lowered, aligned=True)
    run = program.run
    single = (lambda *arrays: run(*arrays)[0]) if len(program.results) == 1 else None
    return Plan(run, program.results, single)
