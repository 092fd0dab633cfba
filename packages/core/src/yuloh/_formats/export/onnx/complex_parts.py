"""ONNX has no arithmetic on complex tensors, so each is kept as its two parts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.shapes import Axes
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped, stretched
from yuloh._formats.export.common import complex_parts
from yuloh._formats.export.common.complex_parts import as_pairs, from_pairs
from yuloh._formats.export.lengths import SHAPE
from yuloh._formats.export.rules import Rule, Rules, full, known, lowering, single, wanted
from yuloh._ops.complex_parts import REAL
from yuloh._ops.shaping import moved

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules(complex_parts.rule)
rule["shape_of"] = lambda x: SHAPE(REAL(x))


@rule("complex")
def _complex(real: Tensor, imag: Tensor) -> Tensor:
    shape, dtype = wanted()[0]
    [whole] = lowering().missing(wanted(), "a complex tensor in a branch or a loop")
    parts = (stretched(as_type(x, dtypes.real_part(dtype)), shape) for x in (real, imag))
    lowering().parts[lowering().value_of(whole)] = tuple(parts)
    return whole


def _part(side: int) -> Rule:
    def export(x: Tensor) -> Tensor:
        if (values := known(x)) is not None:
            return lowering().constant((values.imag if side else values.real).copy())
        parts = lowering().parts.get(lowering().value_of(x))
        if parts is None:  # what made `x` is reported, since this reads it
            return single("Identity", x)
        return parts[side]

    return export


rule.update(real=_part(0), imag=_part(1))


@rule("fft_c2c")
def _transform(x: Tensor, axes: Axes, inverse: bool, norm: str) -> Tensor:
    pairs, count = as_pairs(as_type(x, wanted()[0].dtype)), 1
    for axis in axes:
        lanes = moved(pairs, axis, -2)
        *batch, length, _ = shape_of(lanes)
        flat = reshaped(lanes, (math.prod(batch), length, 2))  # it wants a batch axis first
        how = {"axis": full(1, dtypes.int64), "inverse": int(inverse)}
        flat = single("DFT", flat, like=flat._type.spec, **how)
        pairs, count = moved(reshaped(flat, shape_of(lanes)), -2, axis), count * length
    # The operator divides by the count on the way back, and only then.
    power = {"backward": 0, "ortho": 0.5, "forward": 1}[norm] * (1 if inverse else -1)
    return from_pairs(pairs * count**power if power else pairs)
