"""A quantized model keeps its type."""

from typing import assert_type

from yuloh import nn
from yuloh.quantization import PTQ, QAT, QuantConfig


def models(model: nn.Sequential, config: QuantConfig) -> None:
    assert_type(PTQ(config).quantize(model), nn.Sequential)
    assert_type(QAT(config).convert(model), nn.Sequential)
