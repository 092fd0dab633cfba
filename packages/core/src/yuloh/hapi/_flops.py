"""How much arithmetic a network does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from yuloh import nn
from yuloh._engine.programs import outside_programs
from yuloh._engine.public import public
from yuloh._engine.tensor import shape_of
from yuloh._tensor import Tensor
from yuloh.hapi._trial import (
    InputSize,
    own_parameter_count,
    print_table,
    shapes,
    stand_ins,
    tensors_in,
    trial_run,
)
from yuloh.nn._batch_norm import _BatchNormBase
from yuloh.nn._convolution import _Conv, _ConvTranspose
from yuloh.nn._pooling import _AdaptiveAvgPool, _AvgPool

Counter: TypeAlias = Callable[[Any, Any, Any], object]  # a layer of its class, inputs and result


def _count(layer: nn.Layer, x: Tensor, y: Tensor) -> int:
    read, written = x._type.size, y._type.size
    match layer:
        case _Conv() | _ConvTranspose():
            # One slice of the weight goes with each output, or when transposed with each input.
            taps = layer.weight._type.size // shape_of(layer.weight)[0]
            products = taps * (written if isinstance(layer, _Conv) else read)
            return products + (0 if layer.bias is None else written)
        case nn.Linear():
            return shape_of(layer.weight)[0] * written
        case _BatchNormBase():
            return 2 * read
        case nn.LeakyReLU() | _AvgPool():
            return written
        case _AdaptiveAvgPool():
            return read + written
    return 0


def _custom_count(layer: nn.Layer, counter: Counter, args: object, result: object) -> int:
    vars(layer)["total_ops"] = 0
    try:
        counter(layer, args, result)
        return int(getattr(layer, "total_ops", 0))  # a tensor may have become a buffer
    finally:
        delattr(layer, "total_ops")


@public
@outside_programs()
def flops(
    net: nn.Layer,
    input_size: InputSize,
    custom_ops: Mapping[type[nn.Layer], Counter] | None = None,
    print_detail: bool = False,
) -> int:
    """Return the multiply-adds of one forward pass, counted by layer as in Paddle.

    Convolutions, `Linear`, batch norms, average pooling and `LeakyReLU` count. For another class,
    `custom_ops` gives a `function(layer, inputs, output)` that adds to `layer.total_ops`.

    Examples:
        >>> yuloh.flops(nn.Linear(4, 2), [3, 4])
        24
    """
    counts: list[int] = []
    rows: list[list[object]] = []

    def watch(layer: nn.Layer, args: tuple[object, ...], result: object) -> None:
        x, y = (next(tensors_in(value), None) for value in (args, result))
        if counter := (custom_ops or {}).get(type(layer)):
            counts.append(_custom_count(layer, counter, args, result))
        elif x is not None and y is not None:
            counts.append(_count(layer, x, y))
        else:
            counts.append(0)
        if counts[-1] or not layer.sublayers():
            held = own_parameter_count(layer)
            rows.append([type(layer).__name__, shapes(args), shapes(result), held, counts[-1]])

    trial_run(net, stand_ins(input_size), watch)
    if print_detail:
        print_table(["Layer", "Input shape", "Output shape", "Parameters", "Flops"], rows)
        print(f"Total flops: {sum(counts):,}")
    return sum(counts)
