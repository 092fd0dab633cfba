"""The record that tensors with common memory share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from yuloh._array.protocol import Array, ArrayType
from yuloh._array.shapes import Strides, packed_strides
from yuloh._engine.modes import Attrs, grad_mode, modes, tracing
from yuloh._engine.tensor import fresh, wrap

if TYPE_CHECKING:
    from yuloh._engine.tape import Node
    from yuloh._engine.views import View
    from yuloh._tensor import Tensor

# One clock orders the tape and dates writes, so saving a tensor for backward costs no bookkeeping.
tick: Final[Callable[[], int]] = itertools.count(1).__next__


class Storage:
    """The current value of a tensor that others are views of."""

    __slots__ = (
        "beneath", "compact", "data", "epoch", "pinned", "prepared", "type", "version", "written",
    )  # fmt: skip

    def __init__(self, data: Array, type: ArrayType) -> None:
        self.data: Array = data
        self.type: ArrayType = type
        self.version: int = 0  # the number of writes
        self.written: int = 0  # the time of the last one
        self.epoch: int = tick()  # new with each write, and when the memory moves
        self.pinned: bool = False  # another library shares the memory, so it must not move
        self.beneath: Storage | None = None  # a temporary that this is part of; see `stand_alone`
        # What a prologue made of this and other weights, and from which of their values.
        self.prepared: tuple[object, Sequence[Array]] | None = None
        self.compact: Array | None = None  # the same values in less room, until they are written

    def mark_written(self) -> None:
        """Note that the values have changed."""
        self.version += 1
        self.compact = None
        self.written = self.epoch = tick()
        hidden = self.beneath
        while hidden is not None:  # a gradient may have saved it
            hidden.written, hidden = self.written, hidden.beneath

    def root(self) -> Tensor:
        """Return the whole storage as a tensor without history."""
        tensor = wrap(self.data, self.type)
        tensor._alias = Alias(self, None, whole(self.type))
        return tensor


class Step(NamedTuple):
    """How a view was taken, after the steps that took its parent."""

    parent: Step | None
    op: View
    attrs: Attrs


class Layout(NamedTuple):
    """Where a tensor's elements would be if its storage were in row-major order."""

    strides: Strides
    offset: int


@functools.lru_cache(maxsize=4096)
def whole(type: ArrayType) -> Layout:
    """Return the layout of a tensor that is no view."""
    return Layout(packed_strides(type.shape), 0)


class Alias:
    """One tensor's place in a storage.

    Values come from the storage by `path`. History comes from `base`, which is None for a tensor
    with a history of its own: one that is no view, was detached, or was taken under `no_grad`.
    """

    __slots__ = (
        "_base", "_via", "bound", "direct", "heir", "layout", "origin", "path", "seen", "storage",
    )  # fmt: skip

    def __init__(
        self,
        storage: Storage,
        path: Step | None,
        layout: Layout,
        direct: bool = True,
        base: Tensor | None = None,
    ) -> None:
        self.storage: Final = storage
        self.path: Final = path
        self.layout: Layout = layout
        self.direct: bool = direct  # False if strides cannot express the view, so it is a copy
        self._base, self._via = base, None if base is None else base._alias
        self.heir: Tensor | None = None  # stands in for the tensor once that has other memory
        self.origin: Node | None = None if base is None else base._node
        self.seen: int = storage.epoch
        self.bound: int = 0  # when the tensor was given this storage in place of another

    @property
    def base(self) -> Tensor | None:
        """The tensor whose history this view follows."""
        via = self._via
        return self._base if via is None or via.heir is None else via.heir

    @base.setter
    def base(self, base: Tensor | None) -> None:
        self._base, self._via = base, None if base is None else base._alias

    def retake(self, tensor: Tensor) -> None:
        """Take the view `tensor` again, from what its storage and its base are now."""
        storage, base = self.storage, self.base
        self.seen = storage.epoch
        if self.path is None and base is None:
            tensor._data, tensor._type = storage.data, storage.type
            return
        # A custom array's parts may be values of the graph that is being built.
        tracer = modes.tracer if storage.type.kind == "custom" else None
        with tracing(getattr(storage.data, "tracer", tracer)):
            if base is not None and fresh(base)._node is not self.origin:
                with grad_mode(True):
                    taken = follow(base, steps_between(alias_of(base).path, self.path))
                tensor._node, self.origin = taken._node, base._node
            else:
                taken = follow(storage.root(), steps_between(None, self.path))
        tensor._data, tensor._type = taken._data, taken._type
        self.direct = alias_of(taken).direct


def alias_of(tensor: Tensor) -> Alias:
    """Return the tensor's place in its storage, making the record on first use."""
    alias = tensor._alias
    if alias is None:
        storage = Storage(tensor._data, tensor._type)
        alias = tensor._alias = Alias(storage, None, whole(tensor._type))
        if tensor._node is not None:
            tensor._node.watch(0, storage)
    return alias


def stand_alone(view: Tensor) -> None:
    """Make a view of a temporary that nobody else can reach into a tensor that is no view."""
    storage = Storage(view._data, view._type)
    storage.beneath = alias_of(view).storage
    view._alias = Alias(storage, None, whole(view._type))


def live(storage: Storage) -> Storage:
    """Return `storage`, or the stand-in that the current trace reads and writes for it."""
    tracer = modes.tracer
    return storage if tracer is None else tracer.stand_in(storage)


def steps_between(start: Step | None, end: Step | None) -> list[Step]:
    """Return the steps that lead from the view at `start` to the one at `end`."""
    steps = []
    while end is not start and end is not None:
        steps.append(end)
        end = end.parent
    return steps[::-1]


def follow(tensor: Tensor, steps: list[Step]) -> Tensor:
    """Return the view of `tensor` that `steps` take."""
    for step in steps:
        [tensor] = step.op.apply((tensor,), step.attrs)
    return tensor
