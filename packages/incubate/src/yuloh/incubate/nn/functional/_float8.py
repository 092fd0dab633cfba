"""Matrices in float8, with a scale for each block of 128 columns or of 128 by 128 elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    DTypeLike,
    as_type,
    check_choice,
    differ,
    expect,
    finish,
    public,
    reshaped,
    shape_of,
)
from yuloh.nn import functional as F

Pair: TypeAlias = tuple[Tensor, Tensor]
_BLOCK: Final = 128
_LARGEST: Final = 448.0
_BIAS: Final = 127  # of a scale that is stored as its exponent


def _in_blocks(x: Tensor, height: int, width: int) -> Tensor:
    """Return a matrix, filled up with zeros, as `[blocks down, height, blocks across, width]`."""
    rows, columns = shape_of(x)
    down, across = -(-rows // height), -(-columns // width)
    x = F.pad(x, [0, down * height - rows, 0, across * width - columns])
    return reshaped(x, (down, height, across, width))


def _as_matrix(blocks: Tensor, like: Tensor) -> Tensor:
    rows, columns = shape_of(like)
    return yuloh.flatten(yuloh.flatten(blocks, 2), 0, 1)[:rows, :columns]


def quantized(x: Tensor, height: int, powers: bool, epsilon: float = 0.0) -> Pair:
    """Return the matrix `x` in float8, and what to multiply each block of `height` rows by."""
    blocks = _in_blocks(as_type(Tensor.detach(x), yuloh.float32), height, _BLOCK)
    largest = yuloh.clip(yuloh.amax(yuloh.abs(blocks), [1, 3], keepdim=True), min=epsilon)
    scales = yuloh.clip(yuloh.where(largest == 0, _LARGEST, largest) / _LARGEST, min=2.0**-126)
    if powers:
        fraction, _ = yuloh.frexp(scales)
        scales = yuloh.where(fraction == 0.5, scales, scales / fraction)
    values = _as_matrix(yuloh.clip(blocks / scales, -_LARGEST, _LARGEST), x)
    return as_type(values, yuloh.float8_e4m3fn), yuloh.squeeze(scales, [1, 3])


def _packed(scales: Tensor) -> Tensor:
    """Return powers of two as their exponents, four to an int32 with the first in the low byte."""
    exponents = as_type(yuloh.frexp(scales)[1] + (_BIAS - 1), yuloh.int32)
    fours = yuloh.squeeze(_in_blocks(exponents, 1, 4), 1)
    return fours[..., 0] | fours[..., 1] << 8 | fours[..., 2] << 16 | fours[..., 3] << 24


def _dequantized(name: str, x: Tensor, scales: Tensor, height: int) -> Tensor:
    expect(name, x, "rows", "columns")
    blocks = _in_blocks(as_type(x, yuloh.float32), height, _BLOCK)
    down, _, across, _ = shape_of(blocks)
    if scales.dtype is yuloh.int32:
        expect(f"the scales of {name}", scales, down, -(-across // 4), kind="int")
        exponents = yuloh.flatten(yuloh.stack([scales >> 8 * i & 255 for i in range(4)], 2), 1)
        scales = 2.0 ** (as_type(exponents[:, :across], yuloh.float64) - _BIAS)
    expect(f"the scales of {name}", scales, down, across)
    return _as_matrix(blocks * reshaped(as_type(scales, yuloh.float32), (down, 1, across, 1)), x)


@public
def fp8_quant_blockwise(
    x: Tensor,
    epsilon: float = 0.0,
    input_transpose: bool = False,
    output_scale_transpose: bool = True,
    return_transpose_only: bool = False,
    using_pow2_scale: bool = True,
    using_ue8m0_scale: bool = False,
    quant_method: Literal["1x128", "128x128"] = "1x128",
    output_type: Literal["e4m3"] = "e4m3",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return a matrix in float8 and its scales; with `input_transpose`, its transpose's too.

    A scale is its block's largest magnitude, at least `epsilon`, over 448. `using_pow2_scale`
    rounds it up to a power of two, and `using_ue8m0_scale` packs four exponents into each int32.
    """
    check_choice("quant_method", quant_method, ("1x128", "128x128"))
    check_choice("output_type", output_type, ("e4m3",))
    expect("x", x, "rows", "columns")
    if return_transpose_only and not input_transpose:
        raise ValueError("return_transpose_only needs input_transpose")
    results: list[Tensor] = []
    for matrix in [x] * (not return_transpose_only) + [yuloh.t(x)] * bool(input_transpose):
        height = 1 if quant_method == "1x128" else _BLOCK
        values, scales = quantized(matrix, height, using_pow2_scale or using_ue8m0_scale, epsilon)
        scales = _packed(scales) if using_ue8m0_scale else scales
        results += values, yuloh.t(scales) if output_scale_transpose else scales
    return finish(results[0], name), *results[1:]


@public
def fused_act_dequant(x: Tensor, x_scale: Tensor) -> Tensor:
    """Return in bfloat16 a float8 matrix times its scales, `[rows, blocks]` or packed."""
    return as_type(_dequantized("x", x, x_scale, 1), yuloh.bfloat16)


@public
def fp8_gemm_blockwise(
    a: Tensor,
    a_decode_scale: Tensor,
    b: Tensor,
    b_decode_scale: Tensor,
    out_dtype: DTypeLike,
    out: Tensor | None = None,
    bias: Tensor | None = None,
    accumulate: bool = False,
    use_split_accumulator: bool = True,  # noqa: ARG001
    is_a_1d_scaled: bool = True,
    is_b_1d_scaled: bool = True,
) -> Tensor:
    """Return `a @ b.T + bias` for float8 matrices, plus `out` if `accumulate`.

    Scales of single rows are `[blocks across, rows]`, and others `[blocks down, blocks across]`.
    Sums are in float32 whatever `use_split_accumulator` is.
    """
    left, right = (
        _dequantized(name, x, yuloh.t(scales) if by_row else scales, 1 if by_row else _BLOCK)
        for name, x, scales, by_row in [
            ("a", a, a_decode_scale, is_a_1d_scaled),
            ("b", b, b_decode_scale, is_b_1d_scaled),
        ]
    )
    product = F.linear(left, yuloh.t(right), None if bias is None else as_type(bias, yuloh.float32))
    if accumulate:
        if out is None:
            raise ValueError("accumulate needs out")
        product = product + as_type(out, yuloh.float32)
    return finish(yuloh.cast(product, out_dtype), None, out)


@public
def fused_stack_transpose_quant(x: Sequence[Tensor], transpose: bool = True) -> Pair:
    """Return the matrices `x`, or their transposes, one below another in float8, and the scales.

    The scales are powers of two, one for each block of 128 by 128.
    """
    for matrix in x:
        rows, columns = expect("each of x", matrix, "rows", "columns")
        if differ(rows % _BLOCK, 0) or differ(columns % _BLOCK, 0):
            raise ValueError(f"a matrix of {rows} by {columns} is not made of blocks of {_BLOCK}")
    return quantized(yuloh.concat([yuloh.t(m) if transpose else m for m in x]), _BLOCK, True)


@public
def fused_transpose_split_quant(
    x: Tensor,
    input_scales: Tensor | None,
    tokens_per_expert: Sequence[int],
    pow_2_scales: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Split the rows of `x` among experts, and return each part's transpose in float8.

    The scales of a part are `[blocks of 128 tokens, features]`. A float8 `x` has `input_scales`.
    """
    tokens, _ = expect("x", x, "tokens", "features")
    x = x if input_scales is None else _dequantized("x", x, input_scales, 1)
    sizes = list(map(int, tokens_per_expert))
    if min(sizes, default=0) < 0 or differ(sum(sizes), tokens):
        raise ValueError(f"tokens_per_expert must be counts that add up to {tokens}, not {sizes}")
    parts = [quantized(yuloh.t(part), 1, pow_2_scales) for part in yuloh.split(x, sizes)]
    return [values for values, _ in parts], [yuloh.t(scales) for _, scales in parts]


@public
def fused_transpose_wlch_split_quant(
    x: Tensor, tokens_per_expert: Sequence[int], pow_2_scales: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Do `fused_transpose_split_quant` on tokens that are put in the order of their experts."""
    expect("x", x, "processes", "experts", "capacity", "features")
    rows = yuloh.flatten(yuloh.moveaxis(x, 0, 1), 0, 2)
    return fused_transpose_split_quant(rows, None, tokens_per_expert, pow_2_scales)


@public
def fused_weighted_swiglu_act_quant(
    x: Tensor, prob: Tensor | None = None, using_pow2_scaling: bool = False, name: str | None = None
) -> Pair:
    """Return `swiglu(x) * prob` in float8, and a scale for each 128 elements of its last axis."""
    y, outer = F.swiglu(as_type(x, yuloh.float32)), shape_of(x)[:-1]
    y = y if prob is None else y * as_type(reshaped(prob, (*outer, 1)), yuloh.float32)
    values, scales = quantized(yuloh.flatten(yuloh.unsqueeze(y, 0), 0, -2), 1, using_pow2_scaling)
    return finish(reshaped(values, shape_of(y)), name), reshaped(
        scales, (*outer, shape_of(scales)[1])
    )
