"""ONNX's pair of operators for 8 bits, which runtimes turn into integer kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.protocol import Spec
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._formats.export.rules import PASS, Rules, full, origin, single
from yuloh._ops.levels import top_level, usable

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def _linear(name: str, x: Tensor, scale: Tensor, dtype: dtypes.DType) -> Tensor:
    count = scale._type.size
    shape, axis = ((), {}) if count == 1 else ((count,), {"axis": x.ndim - scale.ndim})
    step = reshaped(usable(scale) / top_level(8), shape)
    like = Spec(shape_of(x), dtype)
    return single(name, x, step, full(0, dtypes.int8, *shape), like=like, opset=13, **axis)


def _fits(x: Tensor, scale: Tensor, bits: object, away: object = False) -> bool:
    along_one = all(length == 1 for length in shape_of(scale)[1:])
    return bits == 8 and not away and along_one and x.dtype is scale.dtype is dtypes.float32


@rule("quantize_linear")
def _quantize(x: Tensor, scale: Tensor, bits: int, away: bool = False) -> Tensor:
    return _linear("QuantizeLinear", x, scale, dtypes.int8) if _fits(x, scale, bits, away) else PASS


@rule("dequantize_linear")
def _dequantize(x: Tensor, scale: Tensor, bits: int) -> Tensor:
    if not _fits(x, scale, bits):
        return PASS
    levels = as_type(x, dtypes.int8)
    # Runtimes look for the pair with no casts in between.
    if made := origin(x, "quantize_linear"):
        values, first = made.args
        if values is None or first is None or not _fits(values, first, **made.attrs):
            return PASS
        levels = _linear("QuantizeLinear", values, first, dtypes.int8)
    return _linear("DequantizeLinear", levels, scale, dtypes.float32)
