"""The fields of a tensor that the engine works with."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final, Protocol, TypeGuard, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.places import CPU, Place
from yuloh._array.protocol import Array, ArrayType, HostArray, array_type
from yuloh._array.shapes import Shape
from yuloh._engine.backend import Types, backend_of

if TYPE_CHECKING:
    from yuloh._engine.derived import Table
    from yuloh._engine.grads import GradState
    from yuloh._engine.modes import Attrs, Tensors
    from yuloh._engine.op import Op
    from yuloh._engine.storage import Alias
    from yuloh._engine.tape import Node
    from yuloh._tensor import Tensor


class TensorBase:
    """An array, its type, its history and the memory that it shares."""

    __slots__ = ("__dict__", "__weakref__", "_alias", "_data", "_node", "_type")

    _data: Array
    _type: ArrayType
    _node: Node | None  # None exactly when no gradient is wanted
    _alias: Alias | None  # None until the tensor is viewed or written
    # Few tensors have these, so they cost nothing until they are set.
    _grad: GradState = None
    _grad_is_private: bool = False
    _parked: Node | None = None  # the history that `stop_gradient = True` has set aside
    _name: str | None = None
    _derived: Table | None = None  # set if the values never change; see `derived`

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._type.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._type.ndim

    @property
    def place(self) -> Place:
        """The device that holds the elements."""
        return self._type.place


class CustomArray(Array, Protocol):
    """An array that no backend owns. It answers operations itself, in terms of other tensors."""

    def dispatch(self, op: Op, args: Tensors, attrs: Attrs) -> Tensors:
        """Return the results of `op`, one of whose `args` holds this array."""

    def to_host(self) -> HostArray:
        """Return the values as a dense array in main memory."""


class SpreadArray(CustomArray, Protocol):
    """A custom array of which each process holds a piece. It can be viewed and written."""

    @property
    def process_mesh(self) -> object:
        """The processes."""

    def assign(self, new: Tensor) -> None:
        """Take the values of `new`, which has this shape and dtype, without recording."""

    def whole(self, x: Tensor) -> Tensor:
        """Return `x`, which holds this array, as a dense tensor with its history."""


def spread_of(x: Tensor) -> SpreadArray | None:
    """Return the array of `x` if it is spread over processes."""
    spread = x._type.kind == "custom" and hasattr(x._data, "process_mesh")
    return cast(SpreadArray, x._data) if spread else None


_tensor_class: type[Tensor]
_new: Final = object.__new__


def set_tensor_class(cls: type[Tensor]) -> None:
    """Name the class of all results. It is defined above the engine, with the operations bound."""
    global _tensor_class
    _tensor_class = cls


def wrap(data: Array, type: ArrayType) -> Tensor:
    """Return a tensor without history that holds `data`."""
    tensor = _new(_tensor_class)
    tensor._data = data
    tensor._type = type
    tensor._node = tensor._alias = None
    return tensor


def is_tensor(value: object) -> TypeGuard[Tensor]:
    """Return whether `value` is a tensor."""
    return isinstance(value, TensorBase)


def fresh(tensor: Tensor) -> Tensor:
    """Bring `tensor` up to date with writes to the memory that it shares, and return it."""
    alias = tensor._alias
    if alias is not None and alias.seen != alias.storage.epoch:
        alias.retake(tensor)
    return tensor


def types_of(tensors: Tensors) -> Types:
    """Bring `tensors` up to date, and return their types."""
    return tuple(
        [
            x._type
            if (alias := x._alias) is None or alias.seen == alias.storage.epoch
            else fresh(x)._type
            for x in tensors
        ]
    )


def shape_of(x: Tensor | ArrayType) -> Shape:
    """Return the shape as a tuple, in which open dimensions stay symbolic."""
    return x.shape if isinstance(x, ArrayType) else x._type.shape


def from_host(array: HostArray, place: Place) -> Tensor:
    """Return a tensor at `place` that takes over `array`."""
    backend = backend_of(place)
    data = backend.from_host(array, place)
    return wrap(data, backend.describe(data))


def to_host(tensor: Tensor) -> HostArray:
    """Return the values in main memory, for reading only: the memory may be the tensor's own."""
    type = fresh(tensor)._type
    if type.kind == "dense":
        return backend_of(type.place).to_host(tensor._data)
    return cast(CustomArray, tensor._data).to_host()  # a graph's value raises here


_WEAK: Final = {
    python: array_type((), dtype, CPU, weak=True)
    for python, dtype in [
        (bool, dtypes.bool), (int, dtypes.int64), (float, dtypes.float64),
        (complex, dtypes.complex128),
    ]
}  # fmt: skip
_SCALARS_KEPT: Final = 4096
_scalars: Final[dict[object, Tensor]] = {}


def scalar(value: complex) -> Tensor:
    """Return a Python number as an operand. It is shared, so it must never reach a user."""
    kind = type(value)
    # Zeros of both signs are equal as keys.
    key = (kind, value) if value or kind is int else (kind, math.copysign(1, value.real), value)
    found = _scalars.get(key)
    if found is None:
        weak = _WEAK.get(kind) or next(t for k, t in _WEAK.items() if isinstance(value, k))
        try:
            array = np.array(value, weak.dtype.numpy)
        except OverflowError:
            raise ValueError(f"the integer {value} does not fit in int64") from None
        if len(_scalars) >= _SCALARS_KEPT:
            _scalars.clear()
        found = _scalars[key] = wrap(array, weak)
    return found
