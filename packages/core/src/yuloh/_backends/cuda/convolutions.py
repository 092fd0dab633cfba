"""Dense convolutions and both of their gradients, by cuDNN."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Final, NamedTuple, cast

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, working
from yuloh._array.shapes import Axes, Shape, packed_strides
from yuloh._backends.cuda.card import Card
from yuloh._backends.cuda.driver import destroy_with
from yuloh._backends.cuda.libraries import library
from yuloh._backends.cuda.products import starts_aligned
from yuloh._backends.cuda.program import Locate, Routine
from yuloh._backends.cuda.replay import STREAM, WORKSPACE, Action
from yuloh._compiler.builder import Builder, Lazy, stored
from yuloh._compiler.formulas import Unsupported
from yuloh._compiler.lowering import sliding
from yuloh._compiler.memory import Ref, channels_last, temporary
from yuloh._compiler.windows import Sliding, padded
from yuloh._engine.graph import GraphNode

_DATA_TYPES: Final = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 9}
_CROSS_CORRELATION: Final = 1
_TENSOR_CORES, _NO_TF32 = 1, 3


class _Direction(NamedTuple):
    name: str
    filters: int  # which of the two operands and the result the filters are
    # Only those that add up plain products, unlike FFT and Winograd. The first ones repeat exactly.
    algorithms: tuple[int, ...]


_FORWARD: Final = _Direction("Forward", 1, (1, 0))
_TO_INPUT: Final = _Direction("BackwardData", 0, (1, 0))
_TO_FILTERS: Final = _Direction("BackwardFilter", 2, (1, 0, 3))


def _check(status: int) -> None:
    if status:
        describe = library("cudnn").cudnnGetErrorString
        describe.restype = ctypes.c_char_p
        raise RuntimeError(f"cuDNN error {status}: {describe(status).decode()}")


def cudnn_version() -> int:
    """Return the version of cuDNN, such as 91900."""
    return int(library("cudnn").cudnnGetVersion())


@functools.cache
def cudnn_handle(card: Card) -> ctypes.c_void_p:
    """Return the handle for a card that has been entered."""
    del card  # it is the key of the cache
    handle = ctypes.c_void_p()
    _check(library("cudnn").cudnnCreate(ctypes.byref(handle)))
    return handle


def _integers(items: Sequence[int]) -> ctypes.Array[ctypes.c_int]:
    if max(items) >= 2**31:
        raise ValueError("cuDNN takes fewer than 2**31 elements in one sample")
    return (ctypes.c_int * len(items))(*items)


def _order(rank: int, dtype: DType) -> Axes:
    """Return channels-last where cuDNN has kernels for that."""
    fits = dtype.itemsize == 2 or (dtype is dtypes.float32 and rank < 5)
    return channels_last(rank) if fits else tuple(range(rank))


class _Convolution(Routine):
    captures = True

    def __init__(
        self, direction: _Direction, refs: Sequence[Ref], how: Sliding, groups: int
    ) -> None:
        self.reads, self.writes = list(refs[:2]), [refs[2]]
        self._direction, self._how, self._groups = direction, how, groups

    def _descriptor(self, kind: str, *args: object) -> ctypes.c_void_p:
        cudnn, pointer = library("cudnn"), ctypes.c_void_p()
        _check(getattr(cudnn, f"cudnnCreate{kind}Descriptor")(ctypes.byref(pointer)))
        destroy_with(self, getattr(cudnn, f"cudnnDestroy{kind}Descriptor"), pointer)
        _check(getattr(cudnn, f"cudnnSet{kind}NdDescriptor")(pointer, *args))
        return pointer

    def _described(self, ref: Ref, *, filters: bool) -> ctypes.c_void_p:
        shape = ref.shape if len(ref.shape) > 3 else (*ref.shape[:2], 1, ref.shape[2])
        order, type = _order(len(shape), ref.dtype), _DATA_TYPES[ref.dtype]
        if filters:
            return self._descriptor(
                "Filter", type, int(order[-1] == 1), len(shape), _integers(shape)
            )
        strides, step = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis], step = step, step * shape[axis]
        return self._descriptor("Tensor", type, len(shape), _integers(shape), _integers(strides))

    def _geometry(self) -> ctypes.c_void_p:
        cudnn, how, dtype = library("cudnn"), self._how, self.writes[0].dtype
        added = len(how.window) == 1  # cuDNN wants two axes of space at least
        geometry = self._descriptor(
            "Convolution",
            len(how.window) + added,
            _integers([0] * added + [before for before, _ in how.padding]),
            _integers([*[1] * added, *how.stride]),
            _integers([*[1] * added, *how.dilation]),
            _CROSS_CORRELATION,
            _DATA_TYPES[working(dtype)],
        )
        _check(cudnn.cudnnSetConvolutionGroupCount(geometry, self._groups))
        math_type = _TENSOR_CORES if dtype.itemsize == 2 else _NO_TF32
        _check(cudnn.cudnnSetConvolutionMathType(geometry, math_type))
        return geometry

    def bind(self, card: Card, locate: Locate) -> Action:
        cudnn, handle, direction = library("cudnn"), cudnn_handle(card), self._direction
        refs, geometry = [*self.reads, *self.writes], self._geometry()
        of_a, of_b, of_c = (
            self._described(ref, filters=index == direction.filters)
            for index, ref in enumerate(refs)
        )
        measure = getattr(cudnn, f"cudnnGetConvolution{direction.name}WorkspaceSize")
        size = ctypes.c_size_t()
        for algorithm in direction.algorithms:
            status = measure(handle, of_a, of_b, geometry, of_c, algorithm, ctypes.byref(size))
            if not status:
                break
        _check(status)
        self.workspace = size.value
        number = ctypes.c_double if refs[0].dtype is dtypes.float64 else ctypes.c_float
        at_a, at_b, at_c, workspace = (ctypes.c_void_p() for _ in range(4))
        args = (
            handle, ctypes.byref(number(1)), of_a, at_a, of_b, at_b, geometry, algorithm,
            workspace, size, ctypes.byref(number(0)), of_c, at_c,
        )  # fmt: skip
        convolve = getattr(cudnn, f"cudnnConvolution{direction.name}")
        a, b, c = map(locate, refs)

        def run(words: Sequence[int], _kept_alive: object = self) -> None:
            at_a.value, at_b.value = words[a.slot] + a.offset, words[b.slot] + b.offset
            at_c.value = words[c.slot] + c.offset
            workspace.value = words[WORKSPACE] if size.value else None
            _check(cudnn.cudnnSetStream(handle, ctypes.c_void_p(words[STREAM])))
            _check(convolve(*args))

        return run


def _packed(b: Builder, x: Lazy, *, aligned: bool) -> Ref:
    ref, order = x.ref, _order(len(x.shape), x.dtype)
    if ref is None or ref.strides != packed_strides(x.shape, order):
        return b.copied(x, order)
    return ref if starts_aligned(ref, aligned=aligned) else b.copied(x, order)


def _even(node: GraphNode, window: Shape | None) -> tuple[Sliding, list[tuple[int, int]]]:
    """Return a geometry with equal padding on both sides, and the padding that is left over."""
    how = sliding(node, window)
    if len(how.window) > 3:
        raise Unsupported
    rest = [
        (before - min(before, after), after - min(before, after)) for before, after in how.padding
    ]
    return how._replace(padding=tuple((min(pair), min(pair)) for pair in how.padding)), rest


def _extended(b: Builder, x: Lazy, padding: Sequence[tuple[int, int]]) -> Lazy:
    return stored(padded(b, x, tuple(padding))) if any(map(any, padding)) else x


def _convolved(
    b: Builder, node: GraphNode, direction: _Direction, operands: Sequence[Lazy], shape: Shape,
    how: Sliding, *, aligned: bool,
) -> Ref:  # fmt: skip
    result = temporary(shape, operands[0].dtype, _order(len(shape), operands[0].dtype))
    refs = [*(_packed(b, x, aligned=aligned) for x in operands), result]
    b.steps.append(_Convolution(direction, refs, how, cast(int, node.attrs["groups"])))
    return result


def conv(b: Builder, node: GraphNode, args: Sequence[Lazy], *, aligned: bool) -> list[Ref]:
    """Lower a convolution."""
    how, rest = _even(node, args[1].shape[2:])
    operands = _extended(b, args[0], rest), args[1]
    return [_convolved(b, node, _FORWARD, operands, node.outputs[0].shape, how, aligned=aligned)]


def conv_input(b: Builder, node: GraphNode, args: Sequence[Lazy], *, aligned: bool) -> list[Ref]:
    """Lower a transposed convolution."""
    (how, rest), shape = _even(node, args[1].shape[2:]), node.outputs[0].shape
    outer = (*shape[:2], *(n + sum(pair) for n, pair in zip(shape[2:], rest, strict=True)))
    whole = _convolved(b, node, _TO_INPUT, args[::-1], outer, how, aligned=aligned)
    return [whole.part([before for before, _ in rest], shape[2:])]


def conv_weight(b: Builder, node: GraphNode, args: Sequence[Lazy], *, aligned: bool) -> list[Ref]:
    """Lower the gradient of the filters."""
    how, rest = _even(node, None)
    operands = _extended(b, args[0], rest), args[1]
    return [_convolved(b, node, _TO_FILTERS, operands, node.outputs[0].shape, how, aligned=aligned)]
