"""The methods of sparse tensors. Those that compute load `yuloh.sparse`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from yuloh._engine.basics import copy
from yuloh._engine.compound import compound_of, parts_of
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import shape_of, to_host

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def labelled_parts(x: Tensor) -> dict[str, Tensor]:
    """Return the parts of a sparse tensor by their names, or nothing for any other."""
    labels: tuple[str, ...] = getattr(compound_of(x), "labels", ())
    return dict(zip(labels, parts_of(x), strict=True)) if labels else {}


def _part(x: Tensor, label: str) -> Tensor:
    parts = labelled_parts(x)
    if label not in parts:
        has = f"has {' and '.join(parts)}" if parts else "is dense"
        raise TypeError(f"this tensor {has}, so it has no {label}")
    return parts[label]


def _in_package(name: str, x: Tensor, *args: object) -> Tensor:
    try:
        methods = importlib.import_module("yuloh.sparse._methods")
    except ModuleNotFoundError as error:
        if error.name != "yuloh.sparse":
            raise
        raise ModuleNotFoundError(
            'yuloh.sparse is not installed. In a checkout of yuloh, run: pip install ".[sparse]"',
            name=error.name,
        ) from None
    result: Tensor = getattr(methods, name)(x, *args)
    return result


@public
def values(x: Tensor) -> Tensor:
    """Return the stored values of a sparse tensor, which share its memory and its history."""
    return _part(x, "values")


@public
def indices(x: Tensor) -> Tensor:
    """Return a copy of a COO tensor's coordinates, with one column for each value."""
    return copy(_part(x, "indices"))


@public
def crows(x: Tensor) -> Tensor:
    """Return a copy of the positions at which the rows of a CSR tensor begin."""
    return copy(_part(x, "crows"))


@public
def cols(x: Tensor) -> Tensor:
    """Return a copy of the column of each value of a CSR tensor."""
    return copy(_part(x, "cols"))


@public
def rows(x: Tensor) -> list[int]:
    """Return the row of each value of a sparse embedding's gradient."""
    numbers: list[int] = to_host(_part(x, "rows")).tolist()
    return numbers


@public
def nnz(x: Tensor) -> int:
    """Return the number of entries that a sparse tensor stores."""
    return shape_of(_part(x, "values"))[0]


@public
def to_sparse_coo(x: Tensor, sparse_dim: int) -> Tensor:
    """Return `x` as a COO tensor, with coordinates along its first `sparse_dim` axes."""
    return _in_package("to_sparse_coo", x, sparse_dim)


@public
def to_sparse_csr(x: Tensor) -> Tensor:
    """Return the matrix, or the batch of matrices, `x` as a CSR tensor."""
    return _in_package("to_sparse_csr", x)


@public
def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """Return the sparse `x` with its entries in row-major order, and repeats added up."""
    return finish(_in_package("coalesce", x), name)


@public
def is_coalesced(x: Tensor) -> bool:
    """Return whether the entries of a sparse tensor are known to be as `coalesce` leaves them."""
    return bool(_in_package("is_coalesced", x))
