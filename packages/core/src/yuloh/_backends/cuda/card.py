"""One card: its context, its streams, its memory and its loaded kernels.

The pool gives memory that was freed in a stream only to that stream, so one stream needs no care.
Once there are several, any of them may still be using what is freed. It is then held back, and
returned to the pool in batches, after its own stream has been told to wait for the others.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import threading
import warnings
from collections.abc import Iterator
from typing import Final, Literal, NamedTuple, Protocol, TypeAlias

from yuloh._array.places import CUDAPlace, Place, as_place
from yuloh._backends.cuda import driver, faults, nvrtc
from yuloh._backends.cuda.libraries import INSTALL, Missing, driver_library, module
from yuloh._backends.cuda.queues import LEGACY, Mark, Queue

Measure: TypeAlias = Literal["allocated", "reserved"]
_PROCESSORS, _MAJOR, _MINOR = 16, 75, 76  # attributes of a device
_MOST_QUEUES: Final = 32  # of each priority; further streams share these
_HELD_BYTES, _HELD_BLOCKS = 256 << 20, 1024  # the size of a batch


class CardProperties(NamedTuple):
    """What a card is. `major` and `minor` are its compute capability."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


class Block:
    """Memory of a card. If it is `counted`, it is allocated for as long as this object lives."""

    __slots__ = ("_card", "_counted", "_memory", "_queue", "address", "size")

    def __init__(
        self, card: Card, memory: object, address: int, size: int, counted: bool = True
    ) -> None:
        self._card, self._memory, self._counted = card, memory, size * counted
        self._queue = card.current.queue
        self.address: Final = address
        self.size: Final = size
        card.allocated = allocated = card.allocated + self._counted
        if allocated > card.most_allocated:
            card.most_allocated = allocated

    def __del__(self) -> None:
        card = self._card
        card.allocated -= self._counted
        if card.overlaps:
            self._queue.retired.append(self._memory)
            self._queue.retired_bytes += self.size


class _Current(threading.local):
    def __init__(self, queue: Queue) -> None:
        self.queue = queue


class _Spare(Protocol):
    def clear(self) -> None: ...


class Card:
    """A GPU. Asking for its properties costs none of its memory; the first work does."""

    def __init__(self, index: int) -> None:
        self.place: Final = as_place(CUDAPlace(index))
        self._device = device = driver.integer("cuDeviceGet", index)
        name, total = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.call("cuDeviceGetName", name, len(name), device)
        driver.call("cuDeviceTotalMem_v2", ctypes.byref(total), device)
        major, minor, processors = (
            driver.integer("cuDeviceGetAttribute", attribute, device)
            for attribute in (_MAJOR, _MINOR, _PROCESSORS)
        )
        self.properties: Final = CardProperties(
            name.value.decode(), major, minor, total.value, processors
        )
        # Launches patch shared parameters, and the libraries' handles serve one thread at a time.
        self.lock: Final = threading.RLock()
        self.capturing: Final = threading.Lock()  # CUDA cannot wait for a whole card meanwhile
        self.pool: Final = module("cupy").cuda.MemoryPool()
        self.default_queue: Final = Queue(self.enter)
        self.current: Final = _Current(self.default_queue)
        self.overlaps = False  # whether any other queue has been current
        self._queues = {0: self.default_queue}
        self._own_queues = {urgent: collections.deque[Queue]() for urgent in (False, True)}
        # The memory of temporaries that graphs have the addresses of, while no program uses it.
        self.arenas: Final = collections.defaultdict[Queue, list[Block]](list)
        self.spares: list[_Spare] = [self.arenas]  # what can go once the card is idle
        self.pinned_pool: Final = module("cupy").cuda.PinnedMemoryPool()
        self.allocated = self.most_allocated = self._most_reserved = 0
        self._set_context = driver_library().cuCtxSetCurrent
        self._kernels: dict[str, ctypes.c_void_p] = {}

    @functools.cached_property
    def _context(self) -> ctypes.c_void_p:
        return driver.handle("cuDevicePrimaryCtxRetain", self._device)

    def enter(self) -> None:
        """Make this the card that the calling thread talks to, through CuPy too."""
        if status := self._set_context(self._context):
            raise driver.failure(status)

    @functools.cached_property
    def recorder(self) -> Queue:
        """The stream in which graphs are captured, which the default one cannot be."""
        return Queue.new(self.enter)

    def queue_of(self, handle: int) -> Queue:
        """Return the queue for a `cudaStream_t`, which may be another library's."""
        handle = 0 if handle == LEGACY else handle
        return self._queues.setdefault(handle, Queue(self.enter, handle))

    def new_queue(self, *, urgent: bool) -> Queue:
        """Return a queue that runs beside the default one."""
        with self.lock:
            own = self._own_queues[urgent]
            if len(own) == _MOST_QUEUES:
                own.rotate(-1)
                return own[-1]
            try:
                own.append(self.queue_of(Queue.new(self.enter, urgent=urgent).handle))
            except (RuntimeError, MemoryError) as error:
                message = f"there is no new stream ({error}), so its work goes to the default one"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
                return self.default_queue
            return own[-1]

    def switch(self, queue: Queue) -> None:
        """Give the calling thread's work to `queue` from now on."""
        with self.lock:
            before = self.current.queue
            if queue is not before:
                if before.handle:
                    before.leave()
                queue.users += bool(queue.handle)
                self.current.queue, self.overlaps = queue, True

    @contextlib.contextmanager
    def in_default_queue(self) -> Iterator[None]:
        """Do some work in the default stream, at this point of the current one."""
        queue, default = self.current.queue, self.default_queue
        if queue is default:
            yield
            return
        default.follow(Mark(queue))
        self.switch(default)
        try:
            yield
        finally:
            self.switch(queue)
            queue.follow(Mark(default))

    def _recycle(self, queue: Queue) -> None:
        with self.lock:
            held, queue.retired, queue.retired_bytes = queue.retired, [], 0
            for other in list(self._queues.values()):
                if other is not queue and (mark := other.last_use()) is not None:
                    queue.follow(mark)
            held.clear()

    def _from_pool(self, size: int, counted: bool) -> Block:
        if self.overlaps:
            queue = self.current.queue
            if queue.retired_bytes > _HELD_BYTES or len(queue.retired) > _HELD_BLOCKS:
                self._recycle(queue)
            with queue.for_cupy:
                memory = self.pool.malloc(size)
        else:
            memory = self.pool.malloc(size)
        return Block(self, memory, memory.ptr, size, counted)

    def _drop_spares(self) -> None:
        """Return to the pool all that is kept for later or held back. That waits for the card."""
        with self.lock:
            self.enter()
            driver.call("cuCtxSynchronize")
            for spare in self.spares:
                spare.clear()
            for queue in list(self._queues.values()):
                queue.retired, queue.retired_bytes = [], 0

    def allocate(self, size: int, counted: bool = True) -> Block:
        """Return `size` bytes for use in the current stream. The card must have been entered."""
        try:
            return self._from_pool(size, counted)
        except MemoryError:
            self._drop_spares()
        try:
            return self._from_pool(size, counted)
        except MemoryError:
            raise MemoryError(
                f"{self.place.label} is out of memory: {size:,} bytes were asked for, tensors "
                f"hold {self.allocated:,}, and {self.free():,} of "
                f"{self.properties.total_memory:,} are free"
            ) from None

    def kernel(self, name: str, source: str) -> ctypes.c_void_p:
        """Return the kernel of that `name`, which stands for its `source`."""
        if name not in self._kernels:
            code = nvrtc.cached(source, (self.properties.major, self.properties.minor))
            self.enter()
            loaded = driver.handle("cuModuleLoadData", code)
            self._kernels[name] = driver.handle("cuModuleGetFunction", loaded, name.encode())
        return self._kernels[name]

    def synchronize(self) -> None:
        """Wait for all work, and raise what it has found wrong."""
        self.enter()
        with self.capturing:
            driver.call("cuCtxSynchronize")
        faults.raise_pending()

    def used(self, measure: Measure) -> int:
        """Return the bytes that tensors hold, or that the pool does."""
        if measure == "allocated":
            return self.allocated
        self.enter()
        return int(self.pool.total_bytes())

    def peak(self, measure: Measure) -> int:
        """Return the most that `used` has been."""
        most = self.most_allocated if measure == "allocated" else self._most_reserved
        return max(most, self.used(measure))

    def reset_peak(self, measure: Measure) -> None:
        """Start `peak` again from now."""
        if measure == "allocated":
            self.most_allocated = 0
        else:
            self._most_reserved = 0

    def free(self) -> int:
        """Return the bytes that no process holds."""
        self.enter()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        driver.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def empty_cache(self) -> None:
        """Give the pool's spare memory back to the driver."""
        if "_context" in vars(self):
            self._most_reserved = self.peak("reserved")
            self._drop_spares()
            self.pool.free_all_blocks()
            self.pinned_pool.free_all_blocks()


def driver_version() -> tuple[int, int]:
    """Return the latest version of CUDA that the driver runs."""
    major, rest = divmod(driver.integer("cuDriverGetVersion"), 1000)
    return major, rest // 10


@functools.cache
def all_cards() -> list[Card]:
    """Return the cards, or raise `Missing` with the reason why none can be used."""
    if status := driver_library().cuInit(0):
        raise Missing(f"there is no gpu to use: the NVIDIA driver says {driver.failure(status)}")
    module("cupy")
    if nvrtc.version()[0] > driver_version()[0]:
        raise Missing(
            f"the CUDA libraries are of version {nvrtc.version()[0]}, but the driver runs at most "
            f"{driver_version()[0]}. Update the driver, or remove them and {INSTALL}"
        )
    return [Card(index) for index in range(driver.integer("cuDeviceGetCount"))]


def card_at(place: Place) -> Card:
    """Return the card of `place`."""
    cards = all_cards()
    if not 0 <= place.index < len(cards):
        raise ValueError(f"there is no {place.label}: yuloh can use {len(cards)} GPUs here")
    return cards[place.index]
