"""ONNX's operators for shapes, indices, reductions and arithmetic.

A rule writes an operator as the latest opset has it. `building` fits it to an earlier one, or says
which opset it needs. A rule asks for the opset only to choose among operators.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.protocol import Spec
from yuloh._array.shapes import Axes, Shape
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import View, reshaped
from yuloh._formats.export.common.formulas import add_operators
from yuloh._formats.export.common.indexing import bounds, from_front, margins, placing
from yuloh._formats.export.common.sampling import drawn_dtype
from yuloh._formats.export.rules import (
    PASS,
    Rule,
    Rules,
    as_vector,
    carried,
    foreign,
    full,
    ints,
    known,
    lowering,
    shape_operand,
    single,
    wanted,
)  # fmt: skip
from yuloh._ops.comparison import WHERE
from yuloh._ops.predicates import ISNAN
from yuloh._ops.rounding import FLOOR, RINT
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import Cut, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()
formula: Final = Rules()


def since(opset: int) -> bool:
    """Return whether the model is written for `opset` or a later one."""
    return lowering().target.version >= opset


rule.update(
    shape_of=lambda x: single("Shape", x),
    transpose=lambda x, order: single("Transpose", x, perm=order),
    concat=lambda *parts, axis: single("Concat", *parts, axis=axis),
    matmul=lambda x, y: single("MatMul", carried(x), carried(y), like=carried(x)),
    det=lambda x: single("Det", x) if x.dtype is dtypes.float32 else PASS,
)


@rule("reshape")
def _reshape(x: Tensor, shape: Shape) -> Tensor:
    lengths = shape_operand(shape)
    # Unless told otherwise, it takes a length of 0 for "as it was".
    zeros = 0 in shape or (since(14) and known(lengths) is None)
    return single("Reshape", x, lengths, allowzero=1) if zeros else single("Reshape", x, lengths)


@rule("broadcast")
def _broadcast(x: Tensor, shape: Shape) -> Tensor:
    return single("Expand", x, ints(*shape))


@rule("slice")
def _slice(x: Tensor, cuts: Sequence[Cut]) -> Tensor:
    if (cut := bounds(x, cuts)) is None:
        return PASS
    steps = {} if set(cut.steps) == {1} else {"steps": ints(*cut.steps)}
    ends = {"starts": ints(*cut.starts), "ends": ints(*cut.ends), "axes": ints(*cut.axes)}
    return single("Slice", x, like=Spec(cut.shape, x.dtype), **ends, **steps)


@rule("update")
def _pad(base: Tensor, new: Tensor, view: View, options: object) -> Tensor:
    found = margins(base, view, options)
    if found is None or base.dtype.kind != "float":
        return PASS
    (value, sizes), new = found, carried(new)
    fill = {} if known(value) == 0 else {"constant_value": as_type(value, new.dtype)}
    if fill and not since(11):
        return PASS
    return single("Pad", new, like=new, pads=ints(*sizes[::2], *sizes[1::2]), **fill)


@rule("gather")
def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor:
    if len(indices) != 1:
        return PASS
    index = carried(indices[0]) if since(11) else from_front(indices[0], shape_of(x)[axis])
    return single("Gather", x, index, axis=axis)


def _scatter(fold: str | None) -> Rule:
    def export(
        base: Tensor, values: Tensor, *indices: Tensor, axis: int, largest: bool = False
    ) -> Tensor:
        operands = placing(base, values, indices, axis)
        how = {} if fold is None else {"reduction": "max" if largest else fold}
        # The schema of opset 16 does not tell that it knows only sums and products.
        needs = {"opset": 18} if fold == "min" else {}
        result = single(
            "ScatterElements", *operands, like=operands[0]._type.spec, axis=axis, **how, **needs
        )
        return reshaped(result, shape_of(base))

    return export


rule.update(scatter=_scatter(None), scatter_add=_scatter("add"), scatter_extreme=_scatter("min"))


@rule("arange")
def _arange(length: int, **_: object) -> Tensor:
    return single("Range", *(full(n, dtypes.int64) for n in (0, length, 1)))


@rule("nonzero")
def _nonzero(x: Tensor) -> Tensor:
    mask = as_type(x if x.ndim else as_vector(x), dtypes.bool)
    found = single("NonZero", mask, like=Spec((mask.ndim, wanted()[0].shape[0]), dtypes.int64))
    return sliced(swapped(found), 1, 0, x.ndim)


def _reduction(name: str) -> Rule:
    return lambda x, axes: single(name, carried(x), like=carried(x), axes=ints(*axes), keepdims=1)


rule.update({name: _reduction(f"Reduce{name.title()}") for name in ("sum", "max", "min", "prod")})


@rule("mean")
def _mean(x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    if not axes or x.dtype.kind != "float":
        return PASS
    return single(
        "ReduceMean", carried(x), like=carried(x), axes=ints(*axes), keepdims=int(keepdim)
    )


rule.update(
    argmax=lambda x, axis: single("ArgMax", carried(x), axis=axis, keepdims=1),
    argmin=lambda x, axis: single("ArgMin", carried(x), axis=axis, keepdims=1),
)


@rule("argsort")
def _argsort(x: Tensor, axis: int, count: int, descending: bool) -> Tensor:
    x, order = carried(x), {} if descending else {"largest": 0}
    specs = [Spec(wanted()[0].shape, dtype) for dtype in (x.dtype, dtypes.int64)]
    return foreign("TopK", x, results=specs, K=ints(count), axis=axis, **order)[1]


@rule("cumsum")
def _cumsum(x: Tensor, axis: int, reverse: bool) -> Tensor:
    x = carried(x)
    return single("CumSum", x, full(axis, dtypes.int64), like=x, reverse=int(reverse))


def _draw(name: str) -> Rule:
    def export(key: Tensor, start: Tensor, dtype: DType) -> Tensor:
        if drawn_dtype(key, dtype) is None:
            return PASS
        return single(name, full(0, dtype, *shape_of(start)))

    return export


rule.update(unit_uniform=_draw("RandomUniformLike"), unit_normal=_draw("RandomNormalLike"))


_RENAMED: Final = {
    "subtract": "Sub", "multiply": "Mul", "divide": "Div", "remainder": "Mod", "maximum": "Max",
    "minimum": "Min", "less_than": "Less", "greater_than": "Greater", "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual", "isnan": "IsNaN",
}  # fmt: skip


def _operators(kinds: str, names: str, result: DType | None = None, opset: int = 0) -> None:
    theirs = {name: _RENAMED.get(name) or name.title().replace("_", "") for name in names.split()}
    add_operators(formula, theirs, kinds, result, opset)


@formula("remainder")
def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = single("Mod", x, y, like=x, fmod=1)
    return WHERE((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


formula.update(maximum=lambda x, y: WHERE(x > y, x, y), minimum=lambda x, y: WHERE(x < y, x, y))
_ALL = "bool int float"
_operators(_ALL, "add subtract multiply divide pow abs sign neg")
_operators(_ALL, "equal less_than greater_than", dtypes.bool)
_operators(_ALL, "less_equal greater_equal", dtypes.bool, opset=12)
_operators("float", "maximum minimum exp log sqrt reciprocal erf relu sigmoid floor ceil round")
_operators("float", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
_operators("float", "isnan", dtypes.bool)
_operators("int", "maximum minimum", opset=12)
_operators("int", "remainder bitwise_and bitwise_or bitwise_xor bitwise_not")
add_operators(formula, {f"bitwise_{n}": n.title() for n in ("and", "or", "xor", "not")}, "bool")


@formula("floor_divide")
def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "float":
        exact = RINT((x - x % y) / y)
        return WHERE(ISNAN(exact), FLOOR(x / y), exact)
    return single("Div", x - x % y, y, like=x)


@formula("cast")
def _cast(x: Tensor, dtype: DType) -> Tensor:
    return single("Cast", x, to=dtype)


@formula("where")
def _where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return single("Where", condition, carried(x), carried(y), like=carried(x))
