"""Kernels for a GPU: two in CUDA C, and two whose NumPy functions hand CuPy's arrays on to CuPy."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Final

import numpy as np

from yuloh.extend import HostArray
from yuloh.sparse._taps import convolution_kernel, outer_kernel

_THREADS: Final = 256
_WARP: Final = 32
# A thread sums one element of a row, so a warp reads neighbours and the order of sums is fixed.
# Runs of links are added up by themselves, which keeps long float32 sums accurate.
_PRODUCT: Final = """
extern "C" __global__ void NAME(
    T* result, const T* x, const I* pointers, const I* order, const I* sources, const T* weights,
    I size, I heads, I width, I weighted) {
  I at = I(blockIdx.x) * blockDim.x + threadIdx.x, span = heads * width;
  if (at >= size) return;
  I row = at / span, column = at % span, head = column / width, end = pointers[row + 1];
  T total = 0;
  for (I link = pointers[row]; link < end;) {
    T run = 0;
    for (I stop = min(link + 256, end); link < stop; ++link) {
      T term = x[sources[link] * span + column];
      run += weighted ? term * weights[order[link] * heads + head] : term;
    }
    total += run;
  }
  result[at] = total;
}
"""
# So many `lanes` of a warp share one dot product. Spare threads take part in the shuffles.
_SAMPLED: Final = """
extern "C" __global__ void NAME(
    T* result, const T* a, const T* b, const I* rows, const I* columns,
    I size, I heads, I width, I lanes) {
  I at = (I(blockIdx.x) * blockDim.x + threadIdx.x) / lanes, lane = threadIdx.x % lanes;
  T total = 0;
  if (at < size) {
    a += (rows[at / heads] * heads + at % heads) * width;
    b += (columns[at / heads] * heads + at % heads) * width;
    for (I i = lane; i < width; i += lanes) total += a[i] * b[i];
  }
  for (int step = lanes / 2; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  if (at < size && !lane) result[at] = total;
}
"""
_TEXTS: Final = {"product": _PRODUCT, "sampled": _SAMPLED}


@functools.cache
def _kernel(job: str, number: str) -> Callable[..., None]:
    name = f"sparse_{job}_{number}"
    text = _TEXTS[job].replace("NAME", name)
    source = f"namespace {name}_ {{ typedef {number} T; typedef long long I; {text}}}"
    kernel: Callable[..., None] = importlib.import_module("cupy").RawKernel(source, name)
    return kernel


def _run(
    job: str, shape: tuple[int, ...], arrays: list[HostArray], numbers: list[int], lanes: int = 1
) -> HostArray:
    """Return the result of a kernel that gives each of its elements so many threads."""
    cupy = importlib.import_module("cupy")
    result: HostArray = cupy.empty(shape, arrays[0].dtype)
    if result.size:
        kernel = _kernel(job, "double" if result.itemsize == 8 else "float")
        packed = [
            cupy.ascontiguousarray(x, None if x.dtype.kind == "f" else np.int64) for x in arrays
        ]
        blocks = -(-result.size * lanes // _THREADS)
        kernel((blocks,), (_THREADS,), (result, *packed, *map(np.int64, (result.size, *numbers))))
    return result


def product(*arrays: HostArray, count: int) -> HostArray:
    """The kernel of `sparse_product`."""
    x, pointers, order, sources, _, _, *weights = arrays
    _, heads, width = x.shape
    operands = [x, pointers, order, sources, weights[0] if weights else x[:0]]
    return _run("product", (count, heads, width), operands, [heads, width, len(weights)])


def sampled(a: HostArray, b: HostArray, rows: HostArray, columns: HostArray) -> HostArray:
    """The kernel of `sparse_sampled_product`."""
    _, heads, width = a.shape
    lanes = min(1 << max(width - 1, 0).bit_length(), _WARP)
    return _run("sampled", (len(rows), heads), [a, b, rows, columns], [heads, width, lanes], lanes)


convolution: Final = convolution_kernel
outer: Final = outer_kernel
