"""Paddle's operators for shapes, indices, reductions and arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.places import CPU
from yuloh._array.protocol import Spec
from yuloh._array.shapes import Axes, Shape, replaced
from yuloh._engine.basics import as_type
from yuloh._engine.modes import Tensors
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import View, as_attrs, reshaped, stretched
from yuloh._formats.export.common.formulas import add_operators
from yuloh._formats.export.common.indexing import bounds, from_front, is_natural, placing
from yuloh._formats.export.common.ordering import comparable
from yuloh._formats.export.common.sampling import drawn_dtype
from yuloh._formats.export.rules import (
    PASS,
    Rule,
    Rules,
    as_vector,
    carried,
    fixed,
    foreign,
    full,
    ints,
    known,
    origin,
    shape_operand,
    single,
    wanted,
)  # fmt: skip
from yuloh._ops.slicing import SLICE, Cut, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()
formula: Final = Rules()


def longs(values: Sequence[int]) -> list[np.int64]:
    """Return an attribute of 64-bit integers."""
    return [np.int64(n) for n in values]


def scalar_operand(value: int) -> Tensor:
    """Return an axis or a count, which Paddle's operators take as an operand."""
    return full(value, dtypes.int32, 1)


@rule("shape_of")
def _shape(x: Tensor) -> Tensor:
    return single("shape64", carried(x) if x.dtype.itemsize == 2 else x)


@rule("reshape")
def _reshape(x: Tensor, shape: Shape) -> Tensor:
    return single("reshape", x, shape_operand(shape))


@rule("transpose")
def _transpose(x: Tensor, order: Axes) -> Tensor:
    return single("transpose", x, perm=order)


@rule("broadcast")
def _broadcast(x: Tensor, shape: Shape) -> Tensor:
    x = x if x.dtype is dtypes.bool else carried(x)
    return single("expand", x, ints(*shape), like=x)


@rule("full")
def _full(value: Tensor, shape: Shape, dtype: DType, **_: object) -> Tensor:
    if known(value) is None:  # it may have a gradient
        return PASS
    return single("full_with_tensor", full(value, dtype, 1), ints(*shape), dtype=dtype)


@rule("slice")
def _slice(x: Tensor, cuts: Sequence[Cut]) -> Tensor:
    if (cut := bounds(x, cuts)) is None:
        return PASS
    ends, like = (ints(*cut.starts), ints(*cut.ends)), Spec(cut.shape, x.dtype)
    if set(cut.steps) != {1}:
        return single("strided_slice", x, *ends, ints(*cut.steps), like=like, axes=cut.axes)
    flags = longs([1 if fixed(*pair) else -1 for pair in zip(cut.starts, cut.ends, strict=True)])
    return single(
        "slice", x, *ends, like=like, axes=longs(cut.axes), infer_flags=flags, decrease_axis=[]
    )


@rule("concat")
def _concat(*parts: Tensor, axis: int) -> Tensor:
    return single("concat", parts, scalar_operand(axis))


@rule("update")
def _update(base: Tensor, new: Tensor, view: View, options: object) -> Tensor:
    if view is not SLICE or base.ndim > 6:
        return PASS
    # Never "pad": in a predictor, oneDNN's kernel for it writes out of bounds.
    new = carried(new)
    cut = bounds(base, cast("Sequence[Cut]", as_attrs(options)["cuts"]))
    if cut is None or not cut.axes:
        return PASS
    base, ends = carried(base), (ints(*cut.starts), ints(*cut.ends), ints(*cut.steps))
    how = {"axes": longs(cut.axes), "decrease_axes": [], "none_axes": []}
    return single("set_value_with_tensor", base, reshaped(new, cut.shape), *ends, like=base, **how)


@rule("gather")
def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor:
    if len(indices) != 1:
        return PASS
    [index], shape = indices, shape_of(x)
    if x.ndim == 2 and axis == 0 and x.dtype.kind == "float" and index.ndim and is_natural(index):
        x = carried(x)
        return single(
            "embedding", carried(index), x, like=x, padding_idx=np.int64(-1), sparse=False
        )
    x, flat = carried(x), as_vector(from_front(index, shape[axis]))
    like = Spec(replaced(shape, axis, flat._type.size), x.dtype)
    return reshaped(single("index_select", x, flat, like=like, axis=axis), wanted()[0].shape)


def _scatter(fold: str) -> Rule:
    def export(
        base: Tensor, values: Tensor, *indices: Tensor, axis: int, largest: bool = False
    ) -> Tensor:
        operands, how = placing(base, values, indices, axis), "amax" if largest else fold
        like = operands[0]._type.spec
        if operands[0]._data in (operands[1]._data, operands[2]._data):  # Paddle writes in place
            operands = (single("assign", operands[0], like=like), *operands[1:])
        result = single(
            "put_along_axis", *operands, like=like, axis=axis, reduce=how, include_self=True
        )
        return reshaped(result, shape_of(base))

    return export


rule.update(
    scatter=_scatter("assign"), scatter_add=_scatter("add"), scatter_extreme=_scatter("amin")
)


@rule("arange")
def _arange(length: int, **_: object) -> Tensor:
    return single("arange", ints(0), ints(length), ints(1), dtype=dtypes.int64, place=CPU)


@rule("nonzero")
def _nonzero(x: Tensor) -> Tensor:
    if not x.ndim:
        return sliced(_nonzero_of(as_vector(x)), 1, 0, 0)
    return _nonzero_of(x)


def _nonzero_of(x: Tensor) -> Tensor:
    like = Spec((wanted()[0].shape[0], x.ndim), dtypes.int64)
    return single("nonzero", as_type(x, dtypes.bool), like=like)


def _reduction(name: str, **attrs: object) -> Rule:
    def export(x: Tensor, axes: Axes) -> Tensor:
        x = carried(x)
        own = {"dtype": x.dtype} if name == "sum" else attrs
        return single(name, x, ints(*axes), like=x, keepdim=True, **own)

    return export


rule.update({name: _reduction(name) for name in ("sum", "max", "min")})
rule.update(
    prod=_reduction("prod", reduce_all=False),
    any=lambda x, axes: single("any", as_type(x, dtypes.bool), axis=longs(axes), keepdim=True),
    all=lambda x, axes: single("all", as_type(x, dtypes.bool), axis=longs(axes), keepdim=True),
)


@rule("mean")
def _mean(x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    if not (axes and x.dtype.inexact):
        return PASS
    return single("mean", carried(x), ints(*axes), like=carried(x), keepdim=keepdim)


def _chooser(name: str) -> Rule:
    return lambda x, axis: single(
        name, carried(x), scalar_operand(axis), keepdims=True, flatten=False, dtype=dtypes.int64
    )


rule.update(argmax=_chooser("argmax"), argmin=_chooser("argmin"))


@rule("argsort")
def _argsort(x: Tensor, axis: int, count: int, descending: bool) -> Tensor:
    x = carried(x)
    # Paddle's top-k is quicker than its sort, but leaves the order of equal elements open.
    if count != shape_of(x)[axis] and x.dtype.kind == "float":
        specs = [Spec(wanted()[0].shape, dtype) for dtype in (x.dtype, dtypes.int64)]
        how = {"axis": axis, "largest": descending, "sorted": True}
        return foreign("topk", x, scalar_operand(count), results=specs, **how)[1]
    specs = [Spec(shape_of(x), dtype) for dtype in (x.dtype, dtypes.int64)]
    order = foreign("argsort", x, results=specs, axis=axis, descending=descending, stable=True)[1]
    return sliced(order, axis, 0, count)


@rule("searchsorted")
def _search(sequence: Tensor, values: Tensor, right: bool) -> Tensor:
    if shape_of(sequence)[-1] == 0:
        return PASS
    sequence, values = comparable(sequence, values if values.ndim else as_vector(values))
    like = Spec(shape_of(values), dtypes.int64)
    return single("searchsorted", sequence, values, like=like, out_int32=False, right=right)


@rule("cumsum")
def _cumsum(x: Tensor, axis: int, reverse: bool) -> Tensor:
    x, how = carried(x), {"flatten": False, "exclusive": False, "reverse": reverse}
    return single("cumsum", x, scalar_operand(axis), like=x, **how)


@rule("cumprod")
def _cumprod(x: Tensor, axis: int, reverse: bool) -> Tensor:
    x = carried(x)
    return single("cumprod", x, like=x, dim=axis, exclusive=False, reverse=reverse)


@rule("logcumsumexp")
def _logcumsumexp(x: Tensor, axis: int, reverse: bool) -> Tensor:
    x = carried(x)
    return single(
        "logcumsumexp", x, like=x, axis=axis, flatten=False, exclusive=False, reverse=reverse
    )


def _record_holder(name: str) -> Rule:
    def export(x: Tensor, axis: int) -> Tensor:
        specs = [carried(x)._type.spec, *wanted()]
        return foreign(name, carried(x), results=specs, axis=axis, dtype=dtypes.int64)[1]

    return export


rule.update(cumulative_argmax=_record_holder("cummax"), cumulative_argmin=_record_holder("cummin"))


@rule("matmul")
def product(x: Tensor, y: Tensor) -> Tensor:
    """Return Paddle's `matmul`, which takes over a transposition of either operand."""
    operands, flags = [], []
    for z in (x, y):
        before = origin(z, "transpose")
        swapped = before and before.attrs["order"] == (*range(z.ndim - 2), z.ndim - 1, z.ndim - 2)
        operands.append(carried(cast("Tensor", before.args[0]) if before and swapped else z))
        flags.append(bool(swapped))
    return single("matmul", *operands, like=operands[0], transpose_x=flags[0], transpose_y=flags[1])


@rule("unit_uniform")
def _uniform(key: Tensor, start: Tensor, dtype: DType) -> Tensor:
    if drawn_dtype(key, dtype) is None:
        return PASS
    ends = (full(end, dtypes.float32, 1) for end in (0, 1))
    return single("uniform", ints(*shape_of(start)), *ends, dtype=dtype, seed=0, place=CPU)


@rule("unit_normal")
def _normal(key: Tensor, start: Tensor, dtype: DType) -> Tensor:
    if drawn_dtype(key, dtype) is None:
        return PASS
    return single(
        "gaussian", ints(*shape_of(start)), mean=0.0, std=1.0, seed=0, dtype=dtype, place=CPU
    )


def _sampler(name: str, result: DType) -> Rule:
    def export(
        _key: Tensor, _start: Tensor, *parameters: Tensor, shape: Shape, **_: object
    ) -> Tensor:
        operands = (stretched(as_type(x, dtypes.float64), shape) for x in parameters)
        return single(name, *operands, like=Spec(shape, result))

    return export


rule.update(
    poisson=_sampler("poisson", dtypes.float64),
    gamma=_sampler("standard_gamma", dtypes.float64),
    binomial=_sampler("binomial", dtypes.int64),
    as_real=lambda x: single("as_real", x),
    as_complex=lambda x: single("as_complex", x),
)


@rule("complex")
def _complex(real: Tensor, imag: Tensor) -> Tensor:
    dtype = dtypes.real_part(wanted()[0].dtype)
    return single("complex", as_type(real, dtype), as_type(imag, dtype))


def _alike(*operands: Tensor) -> Tensors:
    """Return operands for an operator that does not broadcast."""
    return tuple(stretched(x, wanted()[0].shape) for x in operands)


@rule("nextafter")
def _nextafter(x: Tensor, y: Tensor) -> Tensor:
    return single("nextafter", x, as_type(y, x.dtype)) if x.dtype.itemsize >= 4 else PASS


def _operators(kinds: str, names: str, result: DType | None = None) -> None:
    add_operators(
        formula, {name: _RENAMED.get(name, name) for name in names.split()}, kinds, result
    )


_RENAMED: Final = {"pow": "elementwise_pow", "round": "rint"}
_ALL, _REAL, _INEXACT = "bool int float complex", "bool int float", "float complex"
_operators(_ALL, "add subtract multiply divide abs sign pow")
_operators(_REAL, "maximum minimum floor_divide remainder")
_operators(_ALL, "equal not_equal", dtypes.bool)
_operators(_REAL, "less_than less_equal greater_than greater_equal", dtypes.bool)
_operators("float", "isnan isinf isfinite", dtypes.bool)
_operators(_INEXACT, "exp expm1 log log1p log2 log10 sqrt square reciprocal")
_operators(_INEXACT, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
_operators("float", "rsqrt sigmoid relu erf erfinv lgamma floor ceil trunc round copysign")
_operators("complex", "real imag conj")
_operators("int", "bitwise_and bitwise_or bitwise_xor bitwise_not")
add_operators(
    formula, {f"bitwise_{n}": f"logical_{n}" for n in ("and", "or", "xor", "not")}, "bool"
)
formula.update(
    atan2=lambda y, x: single("atan2", *_alike(y, x), like=y),
    gammaincc=lambda a, y: single("gammaincc", *_alike(a, y), like=a),
    gammainc=lambda a, y: 1 - single("gammaincc", *_alike(a, y), like=a),
)


@formula("cast")
def _cast(x: Tensor, dtype: DType) -> Tensor:
    return single("cast", x, dtype=dtype)


@formula("where")
def _where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return single("where", *_alike(condition, x, y), like=x)


@formula("clip")
def _clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    least, most = known(low), known(high)
    if least is None or most is None or least.ndim or most.ndim or not least <= most:
        return PASS
    return single("clip", x, as_vector(low), as_vector(high), like=x)


@formula("polygamma")
def _polygamma(x: Tensor, n: int) -> Tensor:
    return single("polygamma", x, like=x, n=n) if n else single("digamma", x, like=x)


@formula("scaled_bessel_i")
def _bessel(x: Tensor, order: int) -> Tensor:
    return single(f"i{order}e", x, like=x) if order < 2 else PASS
