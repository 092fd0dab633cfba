"""How a tensor's elements lie in memory, as users see it: as if storage were row-major."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, overload

from yuloh._array.shapes import Strides, packed_strides
from yuloh._engine.basics import RELAY
from yuloh._engine.mutation import relay
from yuloh._engine.storage import alias_of
from yuloh._engine.tensor import fresh, shape_of, spread_of, to_host
from yuloh._ops.row_gradients import rows_of
from yuloh._tensor.size import item_for_axis

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class VarType(enum.Enum):
    """The kinds of tensor."""

    DENSE_TENSOR = 7
    SPARSE_COO = 30
    SPARSE_CSR = 31


def _strides(x: Tensor) -> Strides:
    alias = fresh(x)._alias
    if alias is None:
        return packed_strides(shape_of(x))
    # Another library's memory keeps the order that it came in.
    return x._type.strides if alias.storage.pinned and alias.direct else alias.layout.strides


def get_strides(x: Tensor) -> list[int]:
    """Return how many elements apart the neighbours along each axis are."""
    strides, span = list(_strides(x)), 1
    for axis, length in reversed(list(enumerate(shape_of(x)))):
        if length == 1:  # any stride would do, so show that of packed memory
            strides[axis] = span
        span = strides[axis] * length
    return strides


@overload
def stride(x: Tensor, dim: None = ...) -> list[int]: ...
@overload
def stride(x: Tensor, dim: int) -> int: ...
def stride(x: Tensor, dim: int | None = None) -> list[int] | int:
    """Return the strides, counted in elements, or that of the axis `dim`."""
    return get_strides(x) if dim is None else item_for_axis(get_strides(x), dim)


def is_contiguous(x: Tensor) -> bool:
    """Return whether the elements follow one another in row-major order, with no gaps."""
    shape = shape_of(x)
    triples = zip(shape, _strides(x), packed_strides(shape), strict=True)
    return 0 in shape or all(length == 1 or have == packed for length, have, packed in triples)


def contiguous(x: Tensor) -> Tensor:
    """Return `x` itself if it is contiguous, and otherwise a copy that is."""
    return x if is_contiguous(x) else RELAY(x, order=tuple(range(x.ndim)))


def pin(x: Tensor) -> None:
    """Put the memory of `x` in the order that `strides` tells, and keep it there for good."""
    if (rows := rows_of(x)) is not None and rows is x._data:
        rows.expand(x)
    if x._type.kind != "dense":
        if not is_sparse(x):
            to_host(x)  # says why a graph's value has no memory
        raise TypeError("only a dense tensor has memory to share")
    relay(x)
    storage = alias_of(x).storage
    storage.pinned, storage.compact = True, None  # writes from outside go unseen


def data_ptr(x: Tensor) -> int:
    """Return the address of the first element. From now on the memory does not move."""
    pin(x)
    kind = "__array_interface__" if x.place.is_cpu_place() else "__cuda_array_interface__"
    address: int = getattr(x._data, kind)["data"][0]
    return address


def shares_storage(x: Tensor, other: Tensor) -> bool:
    """Return whether `x` and `other` are views of the same memory."""
    return alias_of(x).storage is alias_of(other).storage


def element_size(x: Tensor) -> int:
    """Return the number of bytes in one element."""
    return x.dtype.itemsize


def dim(x: Tensor) -> int:
    """Return the number of axes."""
    return x._type.ndim


def var_type(x: Tensor) -> VarType:
    """Return the kind of `x`. A sparse array names its `format`, as SciPy's do."""
    formats = {"coo": VarType.SPARSE_COO, "csr": VarType.SPARSE_CSR}
    return formats.get(getattr(x._data, "format", ""), VarType.DENSE_TENSOR)


def is_sparse(x: Tensor) -> bool:
    """Return whether `x` stores only some of its elements."""
    return var_type(x) is not VarType.DENSE_TENSOR


def is_sparse_coo(x: Tensor) -> bool:
    """Return whether `x` is sparse and lists the coordinates of its elements."""
    return var_type(x) is VarType.SPARSE_COO


def is_sparse_csr(x: Tensor) -> bool:
    """Return whether `x` is sparse and stored row by row."""
    return var_type(x) is VarType.SPARSE_CSR


def is_selected_rows(x: Tensor) -> bool:
    """Return whether `x` stores only some of its rows."""
    return getattr(fresh(x)._data, "format", "") == "rows"


def is_dist(x: Tensor) -> bool:
    """Return whether `x` is spread over a mesh of processes."""
    return spread_of(x) is not None


def is_dense(x: Tensor) -> bool:
    """Return whether `x` stores every element, in this process."""
    return x._type.kind != "custom"


def sparse_dim(x: Tensor) -> int:
    """Return how many leading axes are stored by their coordinates: none, if `x` is dense."""
    return int(getattr(x._data, "sparse_dim", 0))


def dense_dim(x: Tensor) -> int:
    """Return how many trailing axes are stored whole."""
    return int(getattr(x._data, "dense_dim", x.ndim))


def to_dense(x: Tensor) -> Tensor:
    """Return `x` with every element stored, which is `x` itself if it is dense."""
    return x if is_dense(x) else RELAY(x, order=tuple(range(x.ndim)))
