"""What the engine asks of a device, and the switch between its two kinds of kernels."""

from __future__ import annotations

import importlib
import os
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import (
    TYPE_CHECKING,
    Final,
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypeVar,
    get_args,
)

from yuloh._array.dtypes import DType
from yuloh._array.places import Place
from yuloh._array.protocol import Array, ArrayType, HostArray, Spec

if TYPE_CHECKING:
    from yuloh._engine.graph import Graph
    from yuloh._engine.modes import Attrs
    from yuloh._engine.op import Primitive

T = TypeVar("T")
Types: TypeAlias = tuple[ArrayType, ...]
KernelChoice: TypeAlias = Literal["auto", "reference", "generated"]


class Prologue(NamedTuple):
    """Work on weights that a plan needs done first. Its results follow the plan's other inputs."""

    run: Callable[..., Sequence[Array]]  # takes all those other inputs
    reads: tuple[int, ...]  # the ones that its results depend on
    key: Hashable  # equal for prologues that do the same, such as those of two batch sizes


class Plan:
    """How to run one operation on arrays of known types, with every check already made.

    `run` returns the arrays of the results. Their types are `results`, or None where they have to
    be read from the arrays. `single` is a cheaper `run` that returns the only result itself.

    A plan whose only results are writes may offer `repeat(arrays, count, advances)`. That runs it
    `count` times, and after each moves the first arrays on by `advances` bytes.
    """

    __slots__ = (
        "differentiable", "inputs", "place", "prologue", "repeat", "results", "run", "single",
    )  # fmt: skip

    def __init__(
        self,
        run: Callable[..., Sequence[Array]],
        results: Types | None = None,
        single: Callable[..., Array] | None = None,
    ) -> None:
        self.run: Final = run
        self.results: Final = results
        self.single: Final = single
        self.prologue: Prologue | None = None
        self.repeat: Callable[[Sequence[Array], int, Sequence[int]], None] | None = None
        # The dispatcher fills these in.
        self.inputs: Types = ()
        self.differentiable: bool = False
        self.place: Place


class Backend(Protocol):
    """The memory and the kernels of one kind of device."""

    def describe(self, array: Array) -> ArrayType:
        """Return the type of one of this backend's arrays."""

    def from_host(self, array: HostArray, place: Place) -> Array:
        """Return `array` on the device, sharing its memory if that is possible."""

    def to_host(self, array: Array) -> HostArray:
        """Return `array` in main memory, sharing its memory if that is possible."""

    def assign(self, target: Array, source: Array) -> None:
        """Copy `source`, which may overlap `target`, into it."""

    def plan(self, op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec]) -> Plan:
        """Return the way to run `op`, whose rule has given `specs`."""

    def compiles(self, *, worthwhile: bool) -> bool:
        """Return whether to compile some work, given whether it is large enough to repay that."""

    def multiplies_in(self, dtype: DType) -> bool:
        """Return whether products of this 16-bit float have instructions of their own."""

    def compile(self, graph: Graph, types: Types, steady: Collection[int]) -> Plan:
        """Return the way to run a graph of primitives with known shapes, writes included.

        The inputs at the positions in `steady` seldom change, so they may repay a `Prologue`.
        """

    def explain(self, graph: Graph, types: Types, steady: Collection[int]) -> str:
        """Return, as text, what `compile` makes of the same arguments."""


_MODULES: Final = {"cpu": "yuloh._backends.cpu", "gpu": "yuloh._backends.cuda.backend"}
_backends: Final[dict[str, Backend]] = {}


def backend_of(place: Place) -> Backend:
    """Return the backend of `place`, which loads on first use."""
    backend = _backends.get(place.kind)
    if backend is None:
        if place.kind not in _MODULES:
            raise ValueError(f"yuloh has no backend for {place}; the devices are cpu and gpu")
        backend = _backends[place.kind] = importlib.import_module(_MODULES[place.kind]).BACKEND
    return backend


class PlanCache(dict[Hashable, T], Generic[T]):
    """What was worked out for earlier calls. It is bounded, and empties when a setting changes.

    It makes more room only for keys that come back, so shapes that never repeat do not fill it.
    """

    _LEAST, _MOST = 32, 1024

    def __init__(self) -> None:
        super().__init__()
        self._room = self._LEAST
        self._dropped: set[int] = set()  # hashes
        _caches[id(self)] = self

    def keep(self, key: Hashable, value: T) -> T:
        """Store `value` and return it."""
        if self._dropped and hash(key) in self._dropped:
            self._room = min(self._room + 1, self._MOST)
        for oldest in list(self)[: max(0, len(self) + 1 - self._room)]:
            if len(self._dropped) >= self._MOST:
                self._dropped.clear()
            self._dropped.add(hash(oldest))
            self.pop(oldest, None)
        self[key] = value
        return value


class _Clearable(Protocol):
    def clear(self) -> None: ...


_caches: Final[weakref.WeakValueDictionary[int, _Clearable]] = weakref.WeakValueDictionary()
_choice: KernelChoice | None = None


def forget_plans() -> None:
    """Drop every plan, because a setting that they depend on has changed."""
    for cache in list(_caches.values()):
        cache.clear()


def _checked(choice: str, what: str) -> KernelChoice:
    known: tuple[KernelChoice, ...] = get_args(KernelChoice)
    for candidate in known:
        if choice == candidate:
            return candidate
    raise ValueError(f"{what} must be one of {', '.join(known)}, not {choice!r}")


def kernel_choice() -> KernelChoice:
    """Return which kernels run: as last set, or else as `YULOH_KERNELS` says."""
    global _choice
    if _choice is None:
        _choice = _checked(os.environ.get("YULOH_KERNELS") or "auto", "YULOH_KERNELS")
    return _choice


def set_kernel_choice(choice: KernelChoice) -> None:
    """Choose which kernels run, in every thread."""
    global _choice
    _choice = _checked(choice, "the choice of kernels")
    forget_plans()
