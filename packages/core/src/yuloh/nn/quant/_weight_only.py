"""Linear maps whose weights are stored as 8-bit or 4-bit integers.

A packed weight is int8 and has a row for each output. With four bits, row `i` holds output `2 * i`
in the low half of each byte and output `2 * i + 1` in the high half. Scales are `[outputs]`, or
`[groups, outputs]` where each run of `group_size` inputs has its own.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from yuloh._array import dtypes
from yuloh._array.dims import differ, is_open
from yuloh._array.dtypes import DType, DTypeLike, as_dtype, working
from yuloh._engine.basics import RELAY, as_type
from yuloh._engine.composite import fused
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.errors import check_choice
from yuloh._engine.promotion import promote
from yuloh._engine.public import public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import SUM, detached, reshaped
from yuloh._ops.bounds import clip
from yuloh._ops.comparison import WHERE
from yuloh._ops.matmul import product
from yuloh._ops.nn.formulas import check_axes, check_float, check_shape
from yuloh._ops.reduction import MAX, widened
from yuloh._ops.rounding import RINT
from yuloh._ops.shaping import swapped
from yuloh._ops.slicing import CONCAT, sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Algorithm: TypeAlias = Literal["weight_only_int8", "weight_only_int4", "llm.int8"]
WeightDType: TypeAlias = Literal["int8", "int4"]
_BITS: Final = {"weight_only_int8": 8, "weight_only_int4": 4, "llm.int8": 8, "int8": 8, "int4": 4}
_ALGORITHMS: Final = ("weight_only_int8", "weight_only_int4", "llm.int8")
_FEW_ROWS: Final = 4  # these are multiplied straight from the integers
_BLOCK: Final = 1 << 21  # more rows meet this many weights at a time, as floats
_MOST_BLOCKS: Final = 16

# The signed number in four bits of a byte, which a shift by `up` makes the top of an int32.
_NIBBLE: Final = Elementwise("nibble", dtype=promote, scalar=lambda m, x, up: (x << up) >> 28)


def _group_count(inputs: int, group_size: int) -> int:
    if group_size != -1 and (group_size < 1 or inputs % group_size):
        raise ValueError(f"group_size must be -1 or divide the {inputs} inputs, not {group_size}")
    return 1 if group_size == -1 else inputs // group_size


def _check_arch(arch: int | None) -> None:
    if arch is not None and not (isinstance(arch, int) and arch >= 70):
        raise ValueError(f"arch must be None or a compute capability such as 80, not {arch!r}")


def _checked(weight: Tensor, scale: Tensor | None, bits: int, group_size: int) -> Tensor:
    """Return the scales as `[groups, outputs]`."""
    rows, inputs = check_axes("the weight", weight, "outputs", "inputs")
    if weight.dtype is not dtypes.int8:
        raise TypeError(f"the weight must be int8, from weight_quantize, not {weight.dtype.label}")
    if scale is None:
        raise ValueError("weight_scale is needed; weight_quantize returns it")
    check_float(scale)
    shape = _group_count(inputs, group_size), rows * 8 // bits
    check_shape(f"the scale of a {bits}-bit weight", scale, shape, *[shape[1:]] * (shape[0] == 1))
    return reshaped(scale, shape)


def _levels(weight: Tensor, bits: int, dtype: DType) -> list[Tensor]:
    """Return the integers as `dtype`: those of all outputs, or of the even and the odd ones."""
    if bits == 8:
        return [as_type(weight, dtype)]
    return [as_type(_NIBBLE(as_type(weight, dtypes.int32), up), dtype) for up in (28, 24)]


def _unpacked(weight: Tensor, scale: Tensor, bits: int, dtype: DType) -> Tensor:
    """Return the weight as `[outputs, inputs]` floats."""
    (groups, outputs), inputs = shape_of(scale), shape_of(weight)[1]
    parts = _levels(reshaped(weight, (shape_of(weight)[0], groups, inputs // groups)), bits, dtype)
    scales = reshaped(
        swapped(as_type(scale, dtype)), (outputs // len(parts), len(parts), groups, 1)
    )
    scaled = [reshaped(x, (*shape_of(x)[:1], 1, *shape_of(x)[1:])) for x in parts]
    scaled = [x * sliced(scales, 1, index, 1) for index, x in enumerate(scaled)]
    return reshaped(scaled[0] if bits == 8 else CONCAT(*scaled, axis=1), (outputs, inputs))


def _times_row(row: Tensor, weight: Tensor, scale: Tensor, bits: int) -> Tensor:
    (groups, outputs), (rows, inputs) = shape_of(scale), shape_of(weight)
    grouped = (groups, inputs // groups)
    parts = _levels(reshaped(weight, (rows, *grouped)), bits, row.dtype)
    sums = [reshaped(SUM(x * reshaped(row, grouped), axes=(2,)), (rows, 1, groups)) for x in parts]
    by_group = reshaped(sums[0] if bits == 8 else CONCAT(*sums, axis=1), (outputs, groups))
    return swapped(SUM(by_group * swapped(as_type(scale, row.dtype)), axes=(1,)))


@fused
def _weight_only_linear(
    x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor | None, *, bits: int
) -> Tensor:
    (*batch, inputs), outputs = shape_of(x), shape_of(scale)[1]
    count = math.prod(batch)
    rows = reshaped(widened(x), (count, inputs))
    if not is_open(count) and 0 < count <= _FEW_ROWS:
        parts = [_times_row(sliced(rows, 0, i, 1), weight, scale, bits) for i in range(count)]
    else:
        each, parts = 8 // bits, []
        step = -(-max(_BLOCK // inputs, outputs // _MOST_BLOCKS) // 64) * 64
        for first in range(0, outputs, step):
            width = min(step, outputs - first)
            block = sliced(weight, 0, first // each, width // each), sliced(scale, 1, first, width)
            parts.append(product(rows, swapped(_unpacked(*block, bits, rows.dtype))))
        parts = [CONCAT(*parts, axis=1)] if len(parts) > 1 else parts
    result = parts[0] if len(parts) == 1 else CONCAT(*parts, axis=0)
    result = result if bias is None else result + widened(bias)
    return as_type(reshaped(result, (*batch, outputs)), x.dtype)


@public
def weight_quantize(
    x: Tensor, algo: Algorithm = "weight_only_int8", arch: int | None = None, group_size: int = -1
) -> tuple[Tensor, Tensor]:
    """Return the `[inputs, outputs]` weight `x` packed, and its scales.

    The layout is the same on every device, so `arch` cannot change the result.

    Examples:
        >>> weight = yuloh.to_tensor([[0.5, -2.54], [1.27, 1.0]])
        >>> yuloh.nn.quant.weight_quantize(weight)[0].tolist()
        [[50, 127], [-127, 50]]
    """
    check_choice("algo", algo, _ALGORITHMS)
    _check_arch(arch)
    check_float(x)
    inputs, outputs = check_axes("x", x, "inputs", "outputs")
    bits, groups = _BITS[algo], _group_count(inputs, group_size)
    if not inputs or not outputs or outputs * bits % 8:
        raise ValueError(
            f"the shape {[inputs, outputs]} does not fill bytes with {bits}-bit weights"
        )
    grouped = reshaped(widened(detached(x)), (groups, inputs // groups, outputs))
    # The scales are rounded to their dtype first, since the integers are multiplied by those.
    top = 2 ** (bits - 1) - 1
    scale = as_type(MAX(abs(grouped), axes=(1,)) / top, x.dtype)
    levels = RINT(grouped / WHERE(scale == 0, 1, widened(scale)))
    levels = swapped(reshaped(clip(levels, -top, top), (inputs, outputs)))
    if bits == 4:
        low, high = (sliced(reshaped(levels, (outputs // 2, 2, inputs)), 1, i, 1) for i in (0, 1))
        levels = reshaped(16 * high + WHERE(low < 0, low + 16, low), (outputs // 2, inputs))
    shape = (outputs,) if group_size == -1 else (groups, outputs)
    return RELAY(as_type(levels, dtypes.int8), order=(0, 1)), reshaped(scale, shape)


@public
def weight_dequantize(
    x: Tensor,
    scale: Tensor,
    algo: Algorithm = "weight_only_int8",
    out_dtype: DTypeLike = "float16",
    group_size: int = -1,
) -> Tensor:
    """Return the `[inputs, outputs]` weight that the results of `weight_quantize` stand for."""
    check_choice("algo", algo, _ALGORITHMS)
    bits, dtype = _BITS[algo], as_dtype(out_dtype)
    if dtype.kind != "float":
        raise TypeError(f"out_dtype must be a float, not {dtype.label}")
    floats = _unpacked(x, _checked(x, scale, bits, group_size), bits, working(dtype))
    return RELAY(swapped(as_type(floats, dtype)), order=(0, 1))


@public
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    weight_dtype: WeightDType = "int8",
    arch: int | None = None,
    group_size: int = -1,
) -> Tensor:
    """Return `x` times the weight that `weight_quantize` has packed, plus `bias`."""
    check_choice("weight_dtype", weight_dtype, ("int8", "int4"))
    _check_arch(arch)
    check_float(x)
    scale = _checked(weight, weight_scale, _BITS[weight_dtype], group_size)
    if not x.ndim or differ(shape_of(x)[-1], shape_of(weight)[1]):
        raise ValueError(
            f"x has shape {list(shape_of(x))}, but the weight takes {shape_of(weight)[1]} inputs"
        )
    if bias is not None:
        check_shape("bias", bias, shape_of(scale)[1:])
    return _weight_only_linear(x, weight, scale, bias, bits=_BITS[weight_dtype])


@public
def llm_int8_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    threshold: float = 6.0,
) -> Tensor:
    """Do `weight_only_linear` on rows of `x` that are rounded to 8 bits too (LLM.int8).

    A feature that exceeds `threshold` in any row keeps its precision.
    """
    check_float(x)
    if x.ndim and x._type.size != 0:
        wide = widened(detached(x))
        outlier = MAX(abs(wide), axes=tuple(range(x.ndim - 1))) > threshold
        step = MAX(WHERE(outlier, 0, abs(wide)), axes=(x.ndim - 1,)) / 127
        error = RINT(wide / WHERE(step == 0, 1, step)) * step - wide
        x = as_type(widened(x) + WHERE(outlier, 0, error), x.dtype)
    return weight_only_linear(x, weight, bias, weight_scale)


@public
def apply_per_channel_scale(x: Tensor, scales: Tensor) -> Tensor:
    """Return `x` with each feature, along its last axis, multiplied by its scale."""
    check_shape("scales", scales, shape_of(x)[-1:])
    return x * scales
