"""Quanters, which round tensors during `QAT` while they find their scales."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from yuloh._array.dtypes import DTypeLike
from yuloh._engine.tensor import to_host
from yuloh._ops.levels import top_level
from yuloh.nn.quant._fakes import rounded
from yuloh.nn.quant._ranges import FIRST_SCALE, MovingRange
from yuloh.quantization._base import BaseQuanter
from yuloh.quantization.factory import QuanterFactory

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.nn import Layer

__all__ = ["FakeQuanterWithAbsMaxObserver", "FakeQuanterWithAbsMaxObserverLayer"]


class FakeQuanterWithAbsMaxObserverLayer(MovingRange, BaseQuanter):
    """What `FakeQuanterWithAbsMaxObserver` makes for each tensor."""

    def __init__(
        self,
        layer: Layer | None,  # noqa: ARG002
        name: str | None = None,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(name, moving_rate, dtype, None)
        top_level(bit_length)
        self._bit_length = bit_length

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` rounded. Its gradient passes straight through."""
        return rounded(input, self._followed(input), self._bit_length)

    def scales(self) -> Tensor:
        """Return the moving average."""
        return self._scale

    def zero_points(self) -> None:
        """Return None, since the levels are symmetric."""
        return None

    def quant_axis(self) -> int:
        """Return -1."""
        return -1

    def bit_length(self) -> int:
        """Return the number of bits of a level."""
        return self._bit_length

    def _is_blank(self) -> bool:
        scale = to_host(self._scale)
        return bool(scale == np.asarray(FIRST_SCALE, scale.dtype) and to_host(self._accum) == 1)


class FakeQuanterWithAbsMaxObserver(QuanterFactory):
    """Rounding by one scale: a moving average of the largest magnitudes seen in training.

    A batch counts `moving_rate` times as much as the one after it.
    """

    def __init__(
        self,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
        name: str | None = None,
    ) -> None:
        top_level(bit_length)
        super().__init__(name=name, moving_rate=moving_rate, bit_length=bit_length, dtype=dtype)

    def _get_class(self) -> type[FakeQuanterWithAbsMaxObserverLayer]:
        return FakeQuanterWithAbsMaxObserverLayer
