"""Layers and functions that compute with few bits."""

from yuloh.nn.quant import format, qat, quant_layers, stub
from yuloh.nn.quant._linear import WeightOnlyLinear, quantize_linears
from yuloh.nn.quant._weight_only import (
    apply_per_channel_scale,
    llm_int8_linear,
    weight_dequantize,
    weight_only_linear,
    weight_quantize,
)
from yuloh.nn.quant.quant_layers import QuantStub
from yuloh.nn.quant.stub import Stub

__all__ = [
    "QuantStub",
    "Stub",
    "WeightOnlyLinear",
    "apply_per_channel_scale",
    "format",
    "llm_int8_linear",
    "qat",
    "quant_layers",
    "quantize_linears",
    "stub",
    "weight_dequantize",
    "weight_only_linear",
    "weight_quantize",
]
