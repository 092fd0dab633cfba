"""Random numbers. An exported model draws them from its runtime, unless their seed is fixed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.shapes import Shape
from yuloh._engine.basics import as_type
from yuloh._engine.views import stretched
from yuloh._formats.export.common.structure import SIMPLER
from yuloh._formats.export.rules import PASS, Rules, known
from yuloh._ops.arithmetic import MINIMUM
from yuloh._ops.random_bits import unit_uniform
from yuloh._ops.reduction import MAX
from yuloh._ops.rounding import FLOOR
from yuloh._ops.sorting import ordering

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()


def drawn_dtype(key: Tensor, dtype: DType) -> DType | None:
    """Return the dtype in which a runtime draws for `dtype`, or None if the draw is to be ours."""
    return dtype if known(key) is None and dtype in (dtypes.float32, dtypes.float64) else None


def _uniform(key: Tensor, start: Tensor, shape: Shape) -> Tensor:
    return unit_uniform(key, stretched(start, shape), dtype=dtypes.float64)


@SIMPLER("philox")
def _bits(key: Tensor, counter: Tensor) -> Tensor:
    if known(key) is not None:
        return PASS
    high, low = (
        as_type(unit_uniform(key, counter + turn, dtype=dtypes.float64) * 2.0**32, dtypes.int64)
        for turn in (1, 2)
    )
    return (high - (1 << 31)) * (1 << 32) + low


@rule("randint")
def _randint(
    key: Tensor, start: Tensor, low: Tensor, last: Tensor, shape: Shape, **_: object
) -> Tensor:
    first, count = as_type(low, dtypes.int64), as_type(last, dtypes.float64) - low + 1
    steps = FLOOR(_uniform(key, start, shape) * count)
    # In two halves, since the widest range has more numbers than an int64 can count.
    half = FLOOR(steps / 2)
    return MINIMUM(first + as_type(half, dtypes.int64) + as_type(steps - half, dtypes.int64), last)


@rule("randperm")
def _randperm(key: Tensor, start: Tensor, shape: Shape, **_: object) -> Tensor:
    return ordering(_uniform(key, start, shape), 0)


@rule("check_weights")
def _shares(weights: Tensor, **_: object) -> Tensor:
    wide = as_type(weights, dtypes.float64)
    return wide / MAX(wide, axes=(weights.ndim - 1,))
