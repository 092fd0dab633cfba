"""Kernels for a GPU, on CuPy's arrays."""

from __future__ import annotations

import importlib

from yuloh.extend import HostArray
from yuloh.sparse._links import product_by, sampled_kernel


def product(*arrays: HostArray, count: int) -> HostArray:
    """The kernel of `sparse_product`, by cuSPARSE."""
    return product_by(importlib.import_module("cupyx.scipy.sparse").csr_matrix, arrays, count)


def sampled(a: HostArray, b: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
    """The kernel of `sparse_sampled_product`. NumPy hands CuPy's arrays on to CuPy."""
    return sampled_kernel(a, b, rows, columns, batch=1 << 25)
