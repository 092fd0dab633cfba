"""Kernels of CUDA C on the CPU. The threads of a block take turns from one barrier to the next."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from yuloh._backends.cuda.elements import PRELUDE

MATH = "fabs floor ceil trunc rint sqrt exp expm1 log log1p log2 log10 tanh erf erfc sin cos tan"
MATH += " sinh cosh asin acos atan asinh acosh atanh pow atan2 copysign hypot"
RUNTIME = r"""
#include <string.h>
#include <ucontext.h>
#define __global__
#define __launch_bounds__(n)
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
typedef unsigned long long word;
static struct { unsigned x, y; } threadIdx, blockIdx, blockDim;
static ucontext_t home, fibers[256];
static char stacks[256][1 << 17], over[256];
static word passed[256], *given;
static unsigned me;
static void (*body)(word*);
static void __syncthreads() { swapcontext(&fibers[me], &home); }
template <class T> T read_from(T x, unsigned other) {
  memcpy(&passed[me], &x, sizeof x); __syncthreads();
  memcpy(&x, &passed[other], sizeof x); __syncthreads();
  return x;
}
template <class T> T __shfl_xor_sync(unsigned, T x, int step) { return read_from(x, me ^ step); }
template <class T> T __shfl_sync(unsigned, T x, int lane, int width) {
  return read_from(x, me / width * width + lane);
}
template <class T, class U> T min(T a, U b) { return a < T(b) ? a : b; }
template <class T> void atomicAdd(T* at, T x) { *at += x; }
template <class T> void atomicMax(T* at, T x) { if (x > *at) *at = x; }
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, double(x))
static void fiber() { body(given); over[me] = 1; }
static void launch(void (*kernel)(word*), word* words, unsigned* sizes, bool meets) {
  body = kernel; given = words; blockDim = {sizes[2], sizes[3]};
  unsigned count = blockDim.x * blockDim.y;
  for (unsigned block = 0; block < sizes[0] * sizes[1]; ++block) {
    blockIdx = {block % sizes[0], block / sizes[0]};
    memset(over, 0, sizeof over);
    for (unsigned i = 0; meets && i < count; ++i) {
      getcontext(&fibers[i]);
      fibers[i].uc_stack.ss_sp = stacks[i]; fibers[i].uc_stack.ss_size = sizeof stacks[i];
      fibers[i].uc_link = &home;
      makecontext(&fibers[i], fiber, 0);
    }
    while (memchr(over, 0, count))
      for (me = 0; me < count; ++me) {
        threadIdx = {me % blockDim.x, me / blockDim.x};
        if (!meets) fiber(); else if (!over[me]) swapcontext(&home, &fibers[me]);
      }
  }
}
"""
WITHOUT_ASSEMBLY = {
    r'asm\("cvt.f32.f16.*?\);': "y = __builtin_bit_cast(_Float16, x);",
    r'asm\("cvt.rn.f16.*?\);': "y = __builtin_bit_cast(uint16, _Float16(x));",
    r"asm volatile\(.*\);": "note[0] = code; note[1] = bits;",
}
waiting = {}  # the sources of kernels, which are built together when the first of them runs
built = {}


def build():
    text = PRELUDE
    for pattern, plain in WITHOUT_ASSEMBLY.items():
        text = re.sub(pattern, plain, text)
    names = [name + suffix for name in MATH.split() for suffix in ("", "f")]
    text = RUNTIME + "".join(f"#define {name} __builtin_{name}\n" for name in names) + text
    for name, source in waiting.items():
        count = source.partition(f"{name}(")[2].partition(")")[0].count(",") + 1
        space = f"{name}_::" if source.startswith("namespace") else ""
        function = f"((void (*)({', '.join(['word'] * count)})){space}{name})"
        call = f"{function}({', '.join(f'w[{i}]' for i in range(count))})"
        meets = int("__shared__" in source or "__shfl" in source)
        text += f'{source}\nextern "C" void run_{name}(word* words, unsigned* sizes) {{'
        text += f" launch([](word* w) {{ {call}; }}, words, sizes, {meets}); }}\n"
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / f"kernels{len(built)}.so")
        options = ["-xc++", "-std=c++17", "-w", "-shared", "-fPIC", "-fno-gnu-unique", "-pipe"]
        subprocess.run(["g++", *options, "-", "-o", path], input=text.encode(), check=True)
        library = ctypes.PyDLL(path)
    built.update({name: getattr(library, f"run_{name}") for name in waiting})
    waiting.clear()


def run(name, words, grid, block):
    if name not in built:
        build()
    built[name](words, (ctypes.c_uint * 4)(*grid[:2], *block[:2]))


class RawKernel:
    """CuPy's, but at once and on NumPy's arrays."""

    def __init__(self, source, name):
        self.name, waiting[name] = name, source

    def __call__(self, grid, block, args):
        words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in args]
        run(self.name, np.array(words, np.uint64).tobytes(), (*grid, 1), (*block, 1))
