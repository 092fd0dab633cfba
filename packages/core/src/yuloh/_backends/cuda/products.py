"""Matrix products, by cuBLASLt. Sums are kept in float32 or wider, and never in TF32."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from yuloh._array import dtypes
from yuloh._array.dtypes import working
from yuloh._array.shapes import Shape, reshaped_strides
from yuloh._backends.cuda.card import Block, Card
from yuloh._backends.cuda.driver import destroy_with
from yuloh._backends.cuda.libraries import library
from yuloh._backends.cuda.program import Locate, Routine
from yuloh._backends.cuda.queues import Queue
from yuloh._backends.cuda.replay import STREAM, Action
from yuloh._backends.cuda.tiling import ALIGNMENT
from yuloh._compiler.builder import Builder, Lazy, stored
from yuloh._compiler.formulas import Unsupported
from yuloh._compiler.memory import Ref, temporary
from yuloh._engine.graph import GraphNode

_DATA_TYPES: Final = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
_COMPUTE_TYPES: Final = {dtypes.float32: 68, dtypes.float64: 70}
_WORKSPACE: Final = 32 << 20
_TRANSPOSE_A, _TRANSPOSE_B, _EPILOGUE, _BIAS_POINTER = 3, 4, 7, 8  # of a product
_ADD_BIAS: Final = 4
_BATCH_COUNT, _BATCH_STRIDE = 5, 6  # of a layout
_MOST_WORKSPACE, _REDUCTIONS, _ALIGNMENT_A = 1, 3, 5  # of a preference; B, C and D follow A
_IN_COMPUTE_TYPE: Final = 2
_HEURISTIC_BYTES: Final = 96


def _check(status: int) -> None:
    if status:
        describe = library("cublasLt").cublasLtGetStatusString
        describe.restype = ctypes.c_char_p
        raise RuntimeError(f"cuBLAS error {status}: {describe(status).decode()}")


class _Descriptor:
    def __init__(self, kind: str, *args: object) -> None:
        blas = library("cublasLt")
        self._as_parameter_ = self.pointer = ctypes.c_void_p()
        _check(getattr(blas, f"cublasLt{kind}Create")(ctypes.byref(self.pointer), *args))
        destroy_with(self, getattr(blas, f"cublasLt{kind}Destroy"), self.pointer)
        self._set = getattr(blas, f"cublasLt{kind}SetAttribute")

    def set(self, attribute: int, value: ctypes.c_int32 | ctypes.c_int64) -> None:
        size = ctypes.c_size_t(ctypes.sizeof(value))
        _check(self._set(self.pointer, attribute, ctypes.byref(value), size))


@functools.cache
def _handle(_: Card) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _check(library("cublasLt").cublasLtCreate(ctypes.byref(handle)))
    return handle


@functools.cache
def _workspace(card: Card, _: Queue) -> Block:
    """Return the memory that the products of the current stream share. It never moves."""
    return card.allocate(_WORKSPACE, counted=False)


def starts_aligned(ref: Ref, *, aligned: bool) -> bool:
    """Return whether a library can be handed `ref`, given whether the inputs are `aligned`."""
    known = ref.buffer.size > 1 and (aligned or ref.buffer.role != "input")
    return known and ref.offset * ref.dtype.itemsize % ALIGNMENT == 0


class _Matrices(NamedTuple):
    """A batch of matrices, each with unit steps along its rows, or else along its columns."""

    ref: Ref
    transposed: bool
    leading: int
    batch_stride: int

    def layout(self) -> _Descriptor:
        *batch, rows, columns = self.ref.shape
        inner, outer = (rows, columns) if self.transposed else (columns, rows)
        sizes = map(ctypes.c_int64, (inner, outer, self.leading))
        layout = _Descriptor("MatrixLayout", _DATA_TYPES[self.ref.dtype], *sizes)
        if math.prod(batch) > 1:
            layout.set(_BATCH_COUNT, ctypes.c_int32(math.prod(batch)))
            layout.set(_BATCH_STRIDE, ctypes.c_int64(self.batch_stride))
        return layout

    def alignment(self) -> int:
        size = self.ref.dtype.itemsize
        return math.gcd(ALIGNMENT, self.leading * size, self.batch_stride * size)


def _as_matrices(ref: Ref, batch: Shape) -> _Matrices | None:
    ref = ref.stretched((*batch, *ref.shape[-2:]))
    (rows, columns), (down, across) = ref.shape[-2:], ref.strides[-2:]
    merged = reshaped_strides(batch, ref.strides[:-2], (math.prod(batch),))
    if merged is None or merged[0] < 0:
        return None
    if across == 1 and down >= columns:
        return _Matrices(ref, False, down, merged[0])
    return _Matrices(ref, True, across, merged[0]) if down == 1 and across >= rows else None


def _operand(b: Builder, x: Lazy, batch: Shape, *, aligned: bool) -> _Matrices:
    ref = b.in_memory(x)
    found = _as_matrices(ref, batch) if starts_aligned(ref, aligned=aligned) else None
    if found is None:
        shape = (*batch, *x.shape[-2:]) if math.prod(x.shape[:-2]) > 1 else x.shape
        found = _as_matrices(b.copied(stored(ref.stretched(shape)), range(len(shape))), batch)
    if found is None:
        raise Unsupported
    return found


class _Product(Routine):
    captures = True

    def __init__(self, x: _Matrices, y: _Matrices, result: _Matrices, *, aligned: bool) -> None:
        # cuBLAS thinks in columns, so it computes the transposed result from `y` and `x`.
        self._operands, self._aligned = (y, x, result, result), aligned
        self.reads, self.writes = [y.ref, x.ref], [result.ref]

    def take_bias(self, bias: Ref) -> bool:
        result = self.writes[0]
        fits = len(self.reads) == len(result.shape) == 2 and bias.shape == result.shape[1:]
        if fits and starts_aligned(bias, aligned=self._aligned) and bias.dtype.itemsize < 8:
            self.reads.append(bias)
            return True
        return False

    def bind(self, card: Card, locate: Locate) -> Action:
        blas, handle = library("cublasLt"), _handle(card)
        wide = working(self.writes[0].dtype)
        product = _Descriptor("MatmulDesc", _COMPUTE_TYPES[wide], _DATA_TYPES[wide])
        product.set(_TRANSPOSE_A, ctypes.c_int32(self._operands[0].transposed))
        product.set(_TRANSPOSE_B, ctypes.c_int32(self._operands[1].transposed))
        a, b, *biases = map(locate, self.reads)
        c = locate(self.writes[0])
        if biases:
            product.set(_EPILOGUE, ctypes.c_int32(_ADD_BIAS))
        preference = _Descriptor("MatmulPreference")
        preference.set(_MOST_WORKSPACE, ctypes.c_int64(_WORKSPACE))
        preference.set(_REDUCTIONS, ctypes.c_int32(_IN_COMPUTE_TYPE))
        for attribute, operand in enumerate(self._operands, _ALIGNMENT_A):
            preference.set(attribute, ctypes.c_int32(operand.alignment()))
        layouts = [operand.layout() for operand in self._operands]
        algorithm, count = (ctypes.c_uint64 * (_HEURISTIC_BYTES // 8))(), ctypes.c_int()
        _check(
            blas.cublasLtMatmulAlgoGetHeuristic(
                handle, product, *layouts, preference, 1, algorithm, ctypes.byref(count)
            )
        )
        number = ctypes.c_double if wide is dtypes.float64 else ctypes.c_float
        at_a, at_b, at_c, workspace, stream = (ctypes.c_void_p() for _ in range(5))
        of_a, of_b, of_c, of_d = (layout.pointer for layout in layouts)
        args = (
            handle, product.pointer, ctypes.byref(number(1)), at_a, of_a, at_b, of_b,
            ctypes.byref(number(0)), at_c, of_c, at_c, of_d, algorithm if count.value else None,
            workspace, ctypes.c_size_t(_WORKSPACE), stream,
        )  # fmt: skip
        multiply = blas.cublasLtMatmul

        def run(words: Sequence[int], _kept_alive: object = layouts) -> None:
            at_a.value, at_b.value = words[a.slot] + a.offset, words[b.slot] + b.offset
            at_c.value = words[c.slot] + c.offset
            workspace.value = _workspace(card, card.current.queue).address
            stream.value = words[STREAM]
            for bias in biases:
                product.set(_BIAS_POINTER, ctypes.c_int64(words[bias.slot] + bias.offset))
            _check(multiply(*args))

        return run


def matmul(b: Builder, node: GraphNode, args: Sequence[Lazy], *, aligned: bool) -> list[Lazy]:
    """Lower a batch of matrix products."""
    shape, dtype = node.outputs[0].type.spec
    if dtype not in _DATA_TYPES:
        raise Unsupported
    x, y = (_operand(b, arg, shape[:-2], aligned=aligned) for arg in args)
    out = temporary(shape, dtype)
    product = _Product(
        x, y, _Matrices(out, False, shape[-1], shape[-2] * shape[-1]), aligned=aligned
    )
    b.steps.append(product)
    result = stored(out)
    result.template = product
    return [result]
