"""Layers and functions that compute with few bits."""

from yuloh.nn.quant._linear import WeightOnlyLinear, quantize_linears
from yuloh.nn.quant._weight_only import (
    apply_per_channel_scale,
    llm_int8_linear,
    weight_dequantize,
    weight_only_linear,
    weight_quantize,
)

__all__ = [
    "WeightOnlyLinear",
    "apply_per_channel_scale",
    "llm_int8_linear",
    "quantize_linears",
    "weight_dequantize",
    "weight_only_linear",
    "weight_quantize",
]
