"""Exchanging matrices with `scipy.sparse` and `cupyx.scipy.sparse`."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import HostArray, public
from yuloh.sparse import _coordinates
from yuloh.sparse._array import Form, Order, entries_of
from yuloh.sparse._ordering import keys_of, rises


def _shared(array: HostArray) -> Tensor:
    return yuloh.from_numpy(array) if isinstance(array, np.ndarray) else yuloh.from_dlpack(array)


@public
def from_scipy(matrix: Any) -> Tensor:  # SciPy and CuPy have many classes for this
    """Return one of SciPy's or CuPy's sparse matrices as a tensor: CSR if it is, and else COO.

    A COO or CSR matrix whose entries are sorted and distinct shares its values with the tensor,
    and a CSR one its indices too, which must then not be changed. Others are copied, since SciPy
    would sort them in place. uint16 becomes int32.

    Examples:
        >>> import scipy.sparse
        >>> yuloh.sparse.from_scipy(scipy.sparse.eye_array(2, format="csr")).values().tolist()
        [1.0, 1.0]
    """
    if not hasattr(matrix, "tocoo"):
        raise TypeError(f"matrix must be a sparse matrix, not {type(matrix).__name__}")
    shape = tuple(map(int, matrix.shape))
    if matrix.dtype == np.uint16:  # these are counts, but such an array is read as bfloat16
        matrix = matrix.astype(np.int32)
    if matrix.format == "csr" and len(shape) == 2:
        values, crows, cols = map(_shared, (matrix.data, matrix.indptr, matrix.indices))
        form, indices = Form("csr"), [crows, cols]
        copies = _coordinates.checked_pointers(crows, cols, shape, cols.dtype)
        coordinates = _coordinates.expanded(copies[0], copies[1], shape)
    else:
        matrix = matrix.tocoo()
        rows = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
        values, stacked = _shared(matrix.data), yuloh.stack(list(map(_shared, rows)))
        coordinates = _coordinates.checked(stacked, shape, stacked.dtype)
        form, copies = Form("coo"), [coordinates]
        indices = [coordinates]
    if extend.differ(len(values), extend.shape_of(coordinates)[1]):
        raise ValueError(f"the matrix has {len(values)} values for {coordinates.shape[1]} entries")
    if not rises(keys_of(extend.to_host(coordinates)), strictly=True):
        return extend.assemble(form, shape, (yuloh.clone(values), *copies))
    indices = indices if indices[0].dtype is indices[-1].dtype else list(copies)
    return extend.assemble(Form(form.layout, Order.SORTED), shape, (values, *indices))


def _lent(x: Tensor, *, writable: bool) -> HostArray:
    if x.place.is_gpu_place():  # CuPy has no arrays that are only for reading
        lent: HostArray = importlib.import_module("cupy").from_dlpack(x if writable else x.clone())
        return lent
    array = np.asarray(x, copy=False).view() if writable else extend.to_host(x).view()
    array.flags.writeable = writable
    return array


@public
def to_scipy(x: Tensor) -> Any:  # the class depends on the layout and the device
    """Return the sparse matrix `x` as SciPy's `coo_array` or `csr_array`, or on a GPU as CuPy's.

    The entries are coalesced. If they were already, the result shares the memory of `x`, and its
    indices are only for reading.
    """
    if x.ndim != 2 or x.dtype.label not in np.sctypeDict or x.dtype is yuloh.float16:
        raise ValueError(f"SciPy has no sparse matrix for {x.dtype.label}{list(x.shape)}")
    entries = entries_of(x.detach())
    entries = entries.with_axes(2).sorted().like(entries)
    values = _lent(entries.values, writable=True)
    indices = [_lent(part, writable=False) for part in entries.array.parts[1:]]
    on_card, layout = x.place.is_gpu_place(), entries.array.format
    home = importlib.import_module("cupyx.scipy.sparse" if on_card else "scipy.sparse")
    parts = (values, *indices[::-1]) if layout == "csr" else (values, tuple(indices[0]))
    matrix = getattr(home, f"{layout}_{'matrix' if on_card else 'array'}")(parts, entries.shape)
    matrix.has_canonical_format = True
    return matrix
