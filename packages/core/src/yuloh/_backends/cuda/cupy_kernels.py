"""Primitives that have no generated kernel for some call, and that CuPy computes just as NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Final, TypeAlias, cast

import numpy as np

from yuloh._array.dtypes import FROM_NUMPY, DType, working
from yuloh._array.protocol import HostArray, Spec
from yuloh._array.shapes import Axes
from yuloh._backends.cuda.arrays import CupyArray, DeviceArray, from_cupy, to_cupy, using_cupy
from yuloh._backends.cuda.card import Block, Card
from yuloh._backends.cuda.copies import copied, upload
from yuloh._backends.cuda.libraries import module
from yuloh._engine.backend import Plan, Types
from yuloh._engine.basics import FILL
from yuloh._engine.elementwise import Elementwise, converted
from yuloh._engine.kernels import registered_kernel
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Op, Primitive
from yuloh._engine.views import SUM
from yuloh._ops import (
    complex_parts,
    masking,
    matmul,
    predicates,
    scans,
    scatter_folds,
    searching,
    sorting,
)
from yuloh._ops.spectral import transforms

Kernel: TypeAlias = Callable[..., CupyArray]

# A formula that calls anything else runs on the host.
_NUMPY_FUNCTIONS: Final = frozenset({
    "abs", "absolute", "angle", "arctan2", "ceil", "conj", "copysign", "cos", "cosh", "exp",
    "floor", "floor_divide", "fmax", "fmin", "gcd", "hypot", "imag", "isfinite", "isinf", "isnan",
    "isreal", "lcm", "log", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum",
    "minimum", "real", "remainder", "rint", "signbit", "sin", "sinc", "sinh", "sqrt", "square",
    "tan", "tanh", "trunc", "where",
})  # fmt: skip
_SPECIAL_FUNCTIONS: Final = frozenset({"erfinv", "gammaln"})


class _CupyMath:
    def __getattr__(self, name: str) -> Kernel:
        if name not in _NUMPY_FUNCTIONS | _SPECIAL_FUNCTIONS:
            raise AttributeError(name)
        home = module("cupy" if name in _NUMPY_FUNCTIONS else "cupyx.scipy.special")
        return cast(Kernel, getattr(home, name))


# NumPy's functions below hand CuPy's arrays on to CuPy.


def _in_double(x: HostArray) -> HostArray:
    return x.astype({"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype))


def _scan(accumulate: Kernel) -> Kernel:
    def kernel(x: HostArray, axis: int, reverse: bool) -> CupyArray:
        x = _in_double(x)
        return np.flip(accumulate(np.flip(x, axis), axis), axis) if reverse else accumulate(x, axis)

    return kernel


def _order(x: HostArray, axis: int, count: int, descending: bool) -> HostArray:
    """Sorting backwards and turning the result round keeps equal elements in their order."""
    x = x.swapaxes(axis, -1)
    order = x.shape[-1] - 1 - x[..., ::-1].argsort()[..., ::-1] if descending else x.argsort()
    return order[..., :count].swapaxes(axis, -1)


def _sort(x: HostArray, axis: int, descending: bool) -> HostArray:
    return np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis)


def _sum(x: HostArray, axes: Axes) -> CupyArray:
    return _in_double(x).sum(axes, keepdims=True)


def _complex(real: HostArray, imag: HostArray) -> CupyArray:
    dtype = np.result_type(real.dtype, imag.dtype, np.complex64)
    result = module("cupy").empty(np.broadcast_shapes(real.shape, imag.shape), dtype)
    result.real, result.imag = real, imag
    return result


def _transform(x: HostArray, axes: Axes, inverse: bool, norm: str) -> CupyArray:
    fft = module("cupy").fft
    return (fft.ifftn if inverse else fft.fftn)(x, axes=axes, norm=norm)


def _to_real(x: HostArray, axes: Axes, length: int, norm: str) -> CupyArray:
    """cuFFT's result is undefined unless the frequencies without a mirror image are real."""
    x = _transform(x, axes[:-1], True, norm) if axes[:-1] else x.copy()
    last = np.moveaxis(x, axes[-1], 0)
    unpaired = last[: length // 2 + 1 : length if length % 2 else length // 2]
    unpaired.imag = 0
    return module("cupy").fft.irfft(x, length, axes[-1], norm)


def _filled(types: Types) -> bool:
    return types[0].size > 0 and types[0].dtype.inexact


def _always(*_: object) -> bool:
    return True


def _real(types: Types) -> bool:
    return all(type.dtype.kind in ("int", "float") and type.size for type in types)


_KERNELS: Final[dict[Op, tuple[Kernel, Callable[[Types], bool]]]] = {
    FILL: (lambda value, **_: value, _always),
    SUM: (_sum, _always),
    matmul.MATMUL: (np.matmul, lambda types: types[0].dtype.kind != "bool"),
    complex_parts.COMPLEX: (_complex, _always),
    masking.NONZERO: (np.argwhere, lambda types: types[0].ndim > 0),
    predicates._EQUAL_ALL: (np.array_equal, _always),
    scans.CUMSUM: (_scan(np.cumsum), _always),
    scans.CUMPROD: (_scan(np.cumprod), _always),
    scatter_folds._ORDER: (lambda index, axis: index.argsort(axis), _real),
    searching.SEARCH: (
        lambda sequence, values, right: np.searchsorted(
            sequence.copy(), values, "right" if right else "left"
        ),
        lambda types: _real(types) and types[0].ndim == 1 and types[0].dtype is types[1].dtype,
    ),
    sorting.ORDER: (_order, _real),
    sorting.SORT: (_sort, _real),
    transforms._COMPLEX: (_transform, _filled),
    transforms._FROM_REAL: (lambda x, **how: module("cupy").fft.rfftn(x, **how), _filled),
    transforms._TO_REAL: (_to_real, _filled),
}


def _formula(op: Elementwise, dtypes: Sequence[DType], attrs: Attrs) -> Kernel | None:
    kernel = functools.partial(op.scalar, _CupyMath())
    try:
        result = kernel(*(module("cupy").ones(1, dtype.numpy) for dtype in dtypes), **attrs)
    except (AttributeError, TypeError, NotImplementedError):  # it needs more than CuPy has
        return None
    return kernel if isinstance(result, module("cupy").ndarray) else None


def _operand(array: DeviceArray | HostArray, dtype: DType, card: Card) -> CupyArray:
    if not isinstance(array, DeviceArray):
        return to_cupy(upload(converted(array, dtype), card.place))
    own = array.type.dtype
    return converted(
        to_cupy(array if working(own) is own else copied(array, None, working(own))), dtype
    )


def _settled(result: CupyArray, spec: Spec, card: Card, *, broadcasts: bool) -> DeviceArray:
    """Return a kernel's `result` as what the rule promised, in memory of its own."""
    result = converted(result, working(spec.dtype))
    if broadcasts and result.shape != spec.shape:
        result = np.broadcast_to(result, spec.shape)
    shared = isinstance(result.data.mem, module("cupy").cuda.UnownedMemory)
    if shared or not result.flags.c_contiguous or FROM_NUMPY[result.dtype] is not spec.dtype:
        return copied(from_cupy(result, card), None, spec.dtype)
    return from_cupy(result, card, Block(card, result, result.data.ptr, result.nbytes))


def _own_plan(kernel: Kernel, attrs: Attrs, specs: Sequence[Spec], card: Card) -> Plan:
    def run(*arrays: DeviceArray | HostArray) -> list[DeviceArray]:
        with using_cupy(card):
            on_card = [x if isinstance(x, DeviceArray) else upload(x, card.place) for x in arrays]
            found = kernel(*map(to_cupy, on_card), **attrs)
            results = found if isinstance(found, tuple | list) else [found]
            pairs = zip(results, specs, strict=True)
            return [_settled(y, spec, card, broadcasts=False) for y, spec in pairs]

    return Plan(run)


def cupy_plan(
    op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec], card: Card
) -> Plan | None:
    """Return a plan that runs on CuPy, or None if CuPy is not known to agree with NumPy."""
    if op.gpu_kernel is not None:
        return _own_plan(op.gpu_kernel, attrs, specs, card)
    if any(dtype.label.startswith("float8") for _, dtype in (*specs, *(t.spec for t in types))):
        return None
    if isinstance(op, Elementwise):
        dtypes = [working(dtype) for dtype in op.signature(*types, **attrs).operands]
        with using_cupy(card):
            kernel = _formula(op, dtypes, attrs)
    else:
        dtypes = [working(type.dtype) for type in types]
        kernel = _KERNELS[op][0] if op in _KERNELS and _KERNELS[op][1](types) else None
        kernel = cast("Kernel | None", registered_kernel(op, "gpu", types, attrs)) or kernel
    if kernel is None:
        return None
    broadcasts = op is FILL or isinstance(op, Elementwise)

    def run(*arrays: DeviceArray | HostArray) -> list[DeviceArray]:
        with using_cupy(card):
            operands = [_operand(x, dtype, card) for x, dtype in zip(arrays, dtypes, strict=True)]
            found = kernel(*operands, **attrs)
            results = zip(found if isinstance(found, tuple | list) else [found], specs, strict=True)
            return [_settled(y, spec, card, broadcasts=broadcasts) for y, spec in results]

    return Plan(run)
