"""What a quanter and an observer must tell."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from yuloh.nn._layer import Layer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.nn.quant.format import Numbers


class BaseQuanter(Layer, ABC):
    """A layer that finds the scales of a tensor, and may round it on the way."""

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, input: Tensor) -> Tensor:
        """Return what the model goes on with in place of `input`."""

    @abstractmethod
    def scales(self) -> Numbers:
        """Return the magnitudes that the top level stands for."""

    @abstractmethod
    def zero_points(self) -> Numbers | None:
        """Return the levels that stand for zero. `convert` takes only zeros, or None."""

    @abstractmethod
    def quant_axis(self) -> int | None:
        """Return the axis along which the scales lie, or -1 if there is one scale."""

    @abstractmethod
    def bit_length(self) -> int:
        """Return the number of bits of a level."""

    def _is_blank(self) -> bool:
        """Return whether the layer is known to have seen no data."""
        return False


class BaseObserver(BaseQuanter):
    """A quanter that only gathers statistics, and returns its input as it is."""

    @abstractmethod
    def cal_thresholds(self) -> None:
        """Work out the scales from what has been gathered. `convert` calls this first."""
