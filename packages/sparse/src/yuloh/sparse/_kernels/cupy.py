"""Kernels for a GPU. NumPy's functions in them hand CuPy's arrays on to CuPy."""

from __future__ import annotations

import functools
import importlib
from typing import Final

from yuloh.extend import HostArray
from yuloh.sparse._links import product_by, sampled_kernel
from yuloh.sparse._taps import convolution_kernel, outer_kernel


def product(*arrays: HostArray, count: int) -> HostArray:
    """The kernel of `sparse_product`, by cuSPARSE."""
    return product_by(importlib.import_module("cupyx.scipy.sparse").csr_matrix, arrays, count)


sampled: Final = functools.partial(sampled_kernel, batch=1 << 25)
convolution: Final = convolution_kernel
outer: Final = outer_kernel
