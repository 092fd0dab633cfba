"""Layers that round a tensor as quantization will, or only note its range."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from yuloh._array.dtypes import DTypeLike
from yuloh._engine.modes import grad_mode
from yuloh._engine.mutation import write_result
from yuloh._engine.tensor import is_tensor
from yuloh._ops.levels import aligned, fake_quantize, top_level
from yuloh._ops.nn.formulas import check_float
from yuloh.nn._layer import Layer
from yuloh.nn.quant._ranges import FIRST_SCALE, MovingRange, Ranged, ReduceType

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def rounded(x: Tensor, scale: Tensor, bits: int, axis: int = 0) -> Tensor:
    """Return `x` rounded to `bits` bits, with one scale or with those along `axis`."""
    check_float(x)
    return fake_quantize(x, aligned(scale, x, axis), bits=bits)


def refuse_unused(owner: Layer, **given: bool) -> None:
    """Raise if a setting was given that has no meaning for `owner`."""
    if names := [name for name, changed in given.items() if changed]:
        raise ValueError(f"{type(owner).__name__} has no use for {', '.join(names)}")


class _OwnRange(Ranged):
    _scale: Tensor | None

    def __init__(
        self, name: str | None, bits: int, axis: int | None, dtype: DTypeLike,
        reduce_type: ReduceType,
    ) -> None:  # fmt: skip
        super().__init__(name, dtype, reduce_type)
        top_level(bits, "quant_bits")
        self._quant_bits, self._quant_axis, self._scale = bits, axis, None

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` rounded. Its gradient passes straight through."""
        scale = self._measured(input, self._quant_axis)
        if self._scale is not None:
            with grad_mode(False):
                write_result(self._scale, scale)
        return rounded(input, scale, self._quant_bits, self._quant_axis or 0)


class FakeQuantAbsMax(_OwnRange):
    """Round to levels that reach the input's largest magnitude, kept if `quant_on_weight`.

    Examples:
        >>> layer = yuloh.nn.quant.quant_layers.FakeQuantAbsMax(quant_bits=3)
        >>> layer(yuloh.to_tensor([-3.0, 0.4, 1.7])).tolist()
        [-3.0, 0.0, 2.0]
    """

    def __init__(
        self,
        name: str | None = None,
        quant_bits: int = 8,
        dtype: DTypeLike = "float32",
        quant_on_weight: bool = False,
        reduce_type: ReduceType = None,
    ) -> None:
        super().__init__(name, quant_bits, None, dtype, reduce_type)
        if quant_on_weight:
            self._scale = self._kept("scale", FIRST_SCALE)


class FakeQuantChannelWiseAbsMax(_OwnRange):
    """Do `FakeQuantAbsMax` for each of the `channel_num` places along `quant_axis`."""

    def __init__(
        self,
        name: str | None = None,
        channel_num: int | None = None,
        quant_bits: int = 8,
        quant_axis: int = 0,
        dtype: DTypeLike = "float32",
        quant_on_weight: bool = False,
        reduce_type: ReduceType = None,
    ) -> None:
        super().__init__(name, quant_bits, quant_axis, dtype, reduce_type)
        if quant_on_weight:
            if channel_num is None:
                raise ValueError("quant_on_weight keeps the scales, so it needs channel_num")
            self._scale = self._kept("scale", 0.0, channel_num)


class FakeQuantMovingAverageAbsMax(MovingRange):
    """Round to levels that reach a moving average of the largest magnitudes seen in training."""

    def __init__(
        self,
        name: str | None = None,
        moving_rate: float = 0.9,
        quant_bits: int = 8,
        dtype: DTypeLike = "float32",
        reduce_type: ReduceType = None,
    ) -> None:
        super().__init__(name, moving_rate, dtype, reduce_type)
        top_level(quant_bits, "quant_bits")
        self._quant_bits = quant_bits

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` rounded. Its gradient passes straight through."""
        return rounded(input, self._followed(input), self._quant_bits)


class MovingAverageAbsMaxScale(MovingRange):
    """Keep a moving average of the largest magnitudes seen in training."""

    def __init__(
        self,
        name: str | None = None,
        moving_rate: float = 0.9,
        dtype: DTypeLike = "float32",
        reduce_type: ReduceType = None,
    ) -> None:
        super().__init__(name, moving_rate, dtype, reduce_type, weight=0.0)

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` as it is."""
        self._followed(input)
        return input


class MAOutputScaleLayer(Layer):
    """`layer`, with a `MovingAverageAbsMaxScale` on its result if that is one tensor."""

    def __init__(
        self,
        layer: Layer | None = None,
        moving_rate: float = 0.9,
        name: str | None = None,
        dtype: DTypeLike = "float32",
        reduce_type: ReduceType = None,
    ) -> None:
        super().__init__()
        if layer is None:
            raise ValueError("MAOutputScaleLayer needs the layer whose result it measures")
        self._layer = layer
        name = name or layer.full_name()
        self._ma_output_scale = MovingAverageAbsMaxScale(name, moving_rate, dtype, reduce_type)

    def forward(self, *inputs: object, **kwargs: object) -> Any:  # whatever the layer returns
        """Return the layer's result."""
        result = self._layer(*inputs, **kwargs)
        return self._ma_output_scale(result) if is_tensor(result) else result


class FakeQuantMAOutputScaleLayer(Layer):
    """`layer`, with a `FakeQuantMovingAverageAbsMax` on its result if that is one tensor."""

    def __init__(
        self,
        layer: Layer,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        name: str | None = None,
        reduce_type: ReduceType = None,
        *args: object,
        **kwargs: object,
    ) -> None:
        super().__init__()
        others = dict.fromkeys(kwargs, True)
        refuse_unused(self, weight_bits=weight_bits != 8, args=bool(args), **others)
        self._layer = layer
        self._fake_quant_output = FakeQuantMovingAverageAbsMax(
            name or layer.full_name(), moving_rate, activation_bits, reduce_type=reduce_type
        )

    def forward(self, *inputs: object, **kwargs: object) -> Any:  # whatever the layer returns
        """Return the layer's result, rounded."""
        result = self._layer(*inputs, **kwargs)
        return self._fake_quant_output(result) if is_tensor(result) else result
