"""The tape: what each operation leaves behind so that it can be differentiated."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from yuloh._array.protocol import ArrayType, array_type
from yuloh._engine.modes import Attrs, Tensors, modes
from yuloh._engine.storage import Alias, Storage, tick, whole
from yuloh._engine.tensor import wrap

if TYPE_CHECKING:
    from yuloh._engine.backend import Types
    from yuloh._engine.op import Op
    from yuloh._tensor import Tensor

Hook: TypeAlias = "Callable[[Tensor], Tensor | None]"
Edges: TypeAlias = "tuple[Node | None, ...]"
Grads: TypeAlias = "Sequence[Tensor | None]"


def _written_since(storage: Storage, time: int) -> bool:
    tracer = modes.tracer
    return (storage if tracer is None else tracer.latest(storage)).written > time


def changed_since(tensor: Tensor, time: int) -> bool:
    """Return whether `tensor` has been written, or given other memory, after `time`."""
    alias = tensor._alias
    return alias is not None and (alias.bound > time or _written_since(alias.storage, time))


class Node:
    """A point on the tape. Gradients reach it from later nodes and leave along `edges`."""

    __slots__ = ("__weakref__", "edges", "hooks", "time")

    def __init__(self, edges: Edges) -> None:
        self.edges: Edges = edges
        self.hooks: list[Hook] | None = None
        self.time: int = tick()

    def watch(self, index: int, storage: Storage) -> None:
        """Learn that result `index` can from now on be written, through `storage`."""


class Leaf(Node):
    """Where the gradient of a tensor without history arrives."""

    __slots__ = ("listeners", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(())
        self.tensor: weakref.ref[Tensor] = weakref.ref(tensor)
        self.listeners: tuple[Callable[[], None], ...] = ()  # called once `.grad` has been added to


class Port(Node):
    """One result of a call that has several."""

    __slots__ = ("call", "index")

    def __init__(self, call: Call, index: int) -> None:
        super().__init__((call,))
        self.call: Call = call
        self.index: int = index

    def watch(self, index: int, storage: Storage) -> None:
        self.call.watch(self.index + index, storage)


class Kept:
    """A result that its own gradient needs. Holding the tensor itself would make a cycle."""

    __slots__ = ("data", "storage", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        self.data = tensor._data
        self.tensor = weakref.ref(tensor)
        self.storage: Storage | None = None


class Call(Node):
    """One recorded operation. What it saved is dropped as the backward pass goes by."""

    __slots__ = ("attrs", "extra", "inputs", "kept", "op", "ports", "results", "types")

    def __init__(
        self, op: Op, args: Tensors, attrs: Attrs, edges: Edges, types: Types, results: Types
    ) -> None:
        self.edges = edges
        self.hooks: list[Hook] | None = None
        self.time: int = tick()
        self.op: Op = op
        self.attrs: Attrs = attrs
        self.types: Types = types
        self.results: Types = results
        self.inputs: Tensors | None = args if op.saves_inputs else ()  # None once released
        self.kept: list[Kept] | None = None
        self.ports: list[weakref.ref[Port] | None] | None = None
        self.extra: object = None  # whatever else the operation wants for its gradient

    def attach(self, results: Tensors, differentiable: Sequence[bool]) -> None:
        """Become the history of the `results` that are `differentiable`."""
        if self.op.saves_results:
            self.kept = [Kept(result) for result in results]
        if len(results) == 1:
            results[0]._node = self
            return
        self.ports = [None] * len(results)
        for index, result in enumerate(results):
            if differentiable[index]:
                result._node = self._port(index)

    def _port(self, index: int) -> Node:
        if self.ports is None:
            return self
        known = self.ports[index]
        port = None if known is None else known()
        if port is None:
            port = Port(self, index)
            self.ports[index] = weakref.ref(port)
        return port

    def watch(self, index: int, storage: Storage) -> None:
        if self.kept is not None:
            self.kept[index].storage = storage

    def release(self) -> None:
        """Drop what was saved."""
        self.inputs = self.kept = self.extra = None

    def saved_inputs(self) -> Tensors:
        """Return the inputs. One that has been written since fails if a gradient reads it."""
        inputs = self.inputs or ()
        for tensor in inputs:
            if tensor._alias is not None:
                return tuple(
                    self._lost(type) if changed_since(x, self.time) else x
                    for x, type in zip(inputs, self.types, strict=True)
                )
        return inputs

    def saved_results(self) -> list[Tensor]:
        """Return the results, with this call as their history."""
        results = []
        for index, kept in enumerate(self.kept or ()):
            type = self.results[index]
            result = kept.tensor()
            if kept.storage is not None and _written_since(kept.storage, self.time):
                result = self._lost(type)
            elif (
                result is None
                or (result._node is None and type.dtype.inexact)
                or (result._alias is not None and result._alias.bound > self.time)
            ):
                result = wrap(kept.data, type)
                if modes.grad and type.dtype.inexact:
                    result._node = self._port(index)
                if kept.storage is not None:
                    result._alias = Alias(kept.storage, None, whole(type))
                    result._alias.seen = -1  # the memory may have moved
            results.append(result)
        return results

    def _lost(self, type: ArrayType) -> Tensor:
        described = array_type(type.shape, type.dtype, type.place, kind="custom")
        return wrap(_Overwritten(self.op.name, type), described)


class _Overwritten:
    """Stands for saved values that are gone, so that only a gradient that needs them fails."""

    def __init__(self, call: str, type: ArrayType) -> None:
        self.shape = type.shape
        self._message = (
            f"the gradient of {call} needs a {type} tensor that was changed in place after "
            f"{call} ran. Change a clone() of it, or use the operation's plain form."
        )

    def dispatch(self, *_: object) -> NoReturn:
        raise RuntimeError(self._message)

    to_host = dispatch


def record(op: Op, args: Tensors, attrs: Attrs, results: Tensors) -> None:
    """Put a call on the tape if gradients are on and an input wants one."""
    if not modes.grad:
        return
    edges = tuple([x._node for x in args])
    differentiable = [result._type.dtype.inexact for result in results]
    if any(edges) and any(differentiable):
        types = tuple([x._type for x in args])
        call = Call(op, args, attrs, edges, types, tuple([y._type for y in results]))
        call.attach(results, differentiable)
