"""Paddle's operator that quantizes.

The way back is left to a product, since Paddle runs `dequantize_linear` in these programs with the
kernel of `quantize_linear`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._formats.export.rules import PASS, Rules, as_vector, foreign, full, wanted
from yuloh._ops.levels import top_level

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


@rule("quantize_linear")
def _quantize(x: Tensor, scale: Tensor, bits: int, away: bool = False) -> Tensor:
    if not x.dtype is scale.dtype is dtypes.float32 or scale._type.size != 1:
        return PASS
    zero, top = full(0, dtypes.float32, 1), top_level(bits)
    return foreign(
        "quantize_linear", x, as_vector(scale), zero, zero, zero,
        results=[wanted()[0], *[zero._type.spec] * 3], quant_axis=-1, bit_length=bits,
        qmin=-top - 1, qmax=top, round_type=int(away), is_test=True, only_observer=False,
    )[0]  # fmt: skip
