"""Observers, which find scales for `PTQ` from the data that passes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh._array.shapes import Shape
from yuloh._engine.basics import copy, filled
from yuloh._engine.modes import grad_mode, tracing
from yuloh._engine.mutation import write, write_result
from yuloh._engine.tensor import is_tensor, shape_of, to_host
from yuloh._engine.views import detached, reshaped
from yuloh._ops.arithmetic import maximum
from yuloh._ops.creation import zeros
from yuloh._ops.levels import abs_max, grouped, top_level
from yuloh._ops.reduction import MAX
from yuloh.quantization._base import BaseObserver
from yuloh.quantization.factory import ObserverFactory

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.nn import Layer

__all__ = [
    "AbsmaxObserver", "AbsmaxObserverLayer", "GroupWiseWeightObserver",
    "GroupWiseWeightObserverLayer",
]  # fmt: skip


class _Largest(BaseObserver):
    def __init__(self, quant_bits: int, shape: Shape) -> None:
        super().__init__()
        top_level(quant_bits, "quant_bits")
        self._quant_bits = quant_bits
        with tracing(None):  # buffers that are written, so that a graph can calibrate too
            self._max, self._seen = zeros(shape, "float32"), zeros([], "bool")

    def _note(self, largest: Tensor) -> None:
        with grad_mode(False):
            write_result(self._max, largest)
            write(self._seen, filled(self._seen, True))

    def _is_blank(self) -> bool:
        return not to_host(self._seen)

    def cal_thresholds(self) -> None:
        """Check that what has passed was finite."""
        if not to_host(abs_max(self._max)) < float("inf"):
            raise ValueError("the calibration data led to NaN or an infinity")

    def scales(self) -> Tensor:
        """Return the largest magnitudes."""
        return copy(self._max)

    def zero_points(self) -> Tensor:
        """Return a zero for each scale."""
        return copy(filled(self._max, 0))

    def quant_axis(self) -> int:
        """Return -1."""
        return -1

    def bit_length(self) -> int:
        """Return `quant_bits`."""
        return self._quant_bits


class AbsmaxObserverLayer(_Largest):
    """What `AbsmaxObserver` makes for each tensor."""

    def __init__(self, layer: Layer | None, quant_bits: int = 8) -> None:  # noqa: ARG002
        super().__init__(quant_bits, ())

    def forward(self, input: Tensor) -> Tensor:
        """Note the largest magnitude so far, and return `input`."""
        self._note(maximum(self._max, reshaped(abs_max(input), ())))
        return input


class GroupWiseWeightObserverLayer(_Largest):
    """What `GroupWiseWeightObserver` makes for each weight."""

    def __init__(self, layer: Layer, quant_bits: int = 8, group_size: int = 128) -> None:
        weight = getattr(layer, "weight", None)
        if not is_tensor(weight):
            raise ValueError(f"GroupWiseWeightObserver: a {type(layer).__name__} has no weight")
        with tracing(None):
            groups, _, columns = shape_of(grouped(weight, group_size))
        super().__init__(quant_bits, (groups, columns))
        self.group_size: int = group_size

    def forward(self, input: Tensor) -> Tensor:
        """Note the largest magnitude in each group of the weight `input`, and return that."""
        runs = grouped(detached(input), self.group_size)
        self._note(reshaped(MAX(abs(runs), axes=(1,)), shape_of(runs)[::2]))
        return input


class AbsmaxObserver(ObserverFactory):
    """One scale for a tensor: the largest magnitude that it has had."""

    def __init__(self, quant_bits: int = 8) -> None:
        top_level(quant_bits, "quant_bits")
        super().__init__(quant_bits=quant_bits)

    def _get_class(self) -> type[AbsmaxObserverLayer]:
        return AbsmaxObserverLayer


class GroupWiseWeightObserver(ObserverFactory):
    """A scale for each output of a `Linear` and each run of `group_size` of its inputs."""

    def __init__(self, quant_bits: int = 8, group_size: int = 128) -> None:
        top_level(quant_bits, "quant_bits")
        super().__init__(quant_bits=quant_bits, group_size=group_size)

    def _get_class(self) -> type[GroupWiseWeightObserverLayer]:
        return GroupWiseWeightObserverLayer
