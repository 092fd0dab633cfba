"""Quantization of a model, after training (`PTQ`) or during it (`QAT`)."""

from yuloh.quantization import config, factory, observers, quanters, wrapper
from yuloh.quantization._base import BaseObserver, BaseQuanter
from yuloh.quantization._rewriting import PTQ, QAT
from yuloh.quantization.config import QuantConfig
from yuloh.quantization.factory import quanter

__all__ = [
    "PTQ", "QAT", "BaseObserver", "BaseQuanter", "QuantConfig", "config", "factory", "observers",
    "quanter", "quanters", "wrapper",
]  # fmt: skip
