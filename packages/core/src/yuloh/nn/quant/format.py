"""The layers of a converted model, whose scales are fixed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from yuloh._engine.modes import grad_mode, tracing
from yuloh._engine.mutation import write
from yuloh._engine.tensor import is_tensor, shape_of, to_host
from yuloh._engine.views import reshaped
from yuloh._ops import levels
from yuloh._ops.nn.formulas import check_float
from yuloh.nn._layer import Layer
from yuloh.nn._param_attr import ParamAttr
from yuloh.nn.initializer import Assign, Constant

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.quantization import BaseQuanter

__all__ = ["ConvertibleQuantedLayer", "LinearDequanter", "LinearQuanter", "LinearQuanterDequanter"]

Numbers: TypeAlias = "Tensor | ArrayLike"


class _FixedScales(Layer):
    def __init__(
        self,
        scales: Numbers,
        zero_point: Numbers | None = None,
        quant_axis: int | None = None,
        bit_length: int = 8,
        group_size: int = 128,
    ) -> None:
        super().__init__()
        levels.top_level(bit_length)
        values, zeros = (
            np.asarray(to_host(x) if is_tensor(x) else x, np.float32)
            for x in (scales, 0 if zero_point is None else zero_point)
        )
        if values.ndim > 2 or not np.all(np.isfinite(values) & (values >= 0)):
            raise ValueError(
                f"scales must be finite, not negative, and have two axes at most: {values}"
            )
        if zeros.any():
            raise ValueError(f"quantization is symmetric, so zero_point must be 0, not {zeros}")
        self._quant_axis = -1 if quant_axis is None else quant_axis
        self._bit_length, self._group_size = bit_length, group_size
        place = scales._type.place if is_tensor(scales) else None
        self._scales, self._zero_point = (
            self.create_parameter(
                x.shape, ParamAttr(None, Assign(x), trainable=False), "float32", device=place
            )
            for x in (values, np.zeros_like(values) if zero_point is None else zeros)
        )

    @classmethod
    def from_quanter(cls, quanter: BaseQuanter) -> Self:
        """Return a layer with the scales that `quanter` has now."""
        size = getattr(quanter, "group_size", 128)
        return cls(
            quanter.scales(),
            quanter.zero_points(),
            quanter.quant_axis(),
            quanter.bit_length(),
            size,
        )

    def _applied(self, op: Callable[..., Tensor], x: Tensor) -> Tensor:
        scales, bits = self._scales, self._bit_length
        if scales.ndim < 2:
            return op(x, levels.aligned(scales, x, self._quant_axis), bits=bits)
        runs = levels.grouped(x, self._group_size)
        groups, size, columns = shape_of(runs)
        if shape_of(scales) != (groups, columns):
            raise ValueError(
                f"with group_size {size}, the shape {list(shape_of(x))} needs scales of shape "
                f"{[groups, columns]}, not {list(shape_of(scales))}"
            )
        return reshaped(op(runs, reshaped(scales, (groups, 1, columns)), bits=bits), shape_of(x))


class LinearQuanter(_FixedScales):
    """Map values to signed levels, of which the top one stands for the scale.

    There is one scale, or a vector of them along `quant_axis`, or a matrix with a row for each
    `group_size` rows of the input.

    Examples:
        >>> yuloh.nn.quant.format.LinearQuanter(1.27)(yuloh.to_tensor([0.5, -9.0])).tolist()
        [50.0, -128.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        """Return the levels, as whole numbers in the input's dtype."""
        check_float(input)
        return self._applied(levels.quantize_linear, input)


class LinearDequanter(_FixedScales):
    """The way back from a `LinearQuanter` with the same arguments."""

    def forward(self, input: Tensor) -> Tensor:
        """Return the values that the whole numbers in `input` stand for."""
        return self._applied(levels.dequantize_linear, input)


class LinearQuanterDequanter(Layer):
    """A `LinearQuanter` and then a `LinearDequanter`. Either may be None."""

    def __init__(self, quanter: LinearQuanter | None, dequanter: LinearDequanter | None) -> None:
        super().__init__()
        self._quanter, self._dequanter = quanter, dequanter

    @classmethod
    def from_quanter(cls, quanter: BaseQuanter) -> Self:
        """Return the pair with the scales that `quanter` has now."""
        return cls(LinearQuanter.from_quanter(quanter), LinearDequanter.from_quanter(quanter))

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` after both layers."""
        x = input if self._quanter is None else self._quanter(input)
        return x if self._dequanter is None else self._dequanter(x)


class ConvertibleQuantedLayer(Layer, ABC):
    """The base of layers whose weights `convert` replaces by their levels."""

    converted: bool = False

    @abstractmethod
    def weights_to_quanters(self) -> Sequence[tuple[str, str]]:
        """Return the attribute names of each weight and of its quanter."""

    @abstractmethod
    def activation_quanters(self) -> Sequence[str]:
        """Return the attribute names of the other quanters."""

    def _store_levels(self) -> None:
        for name, holder in self.weights_to_quanters():
            pair, weight = getattr(self, holder, None), getattr(self, name)
            if isinstance(pair, LinearQuanterDequanter) and pair._quanter is not None:
                # A new parameter, since a layer that is tied to the old one needs its values.
                attr = ParamAttr(None, Constant(), trainable=not weight.stop_gradient)
                stored = self.create_parameter(
                    shape_of(weight), attr, weight.dtype, device=weight._type.place
                )
                with tracing(None), grad_mode(False):
                    write(stored, pair._quanter(weight))
                setattr(self, name, stored)
                pair._quanter = None
