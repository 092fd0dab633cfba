"""Mixed precision for programs."""

from yuloh.static.amp._decorator import (
    AutoMixedPrecisionLists,
    CustomOpLists,
    OptimizerWithMixedPrecision,
    cast_model_to_fp16,
    decorate,
    fp16_guard,
)

__all__ = [
    "AutoMixedPrecisionLists",
    "CustomOpLists",
    "OptimizerWithMixedPrecision",
    "cast_model_to_fp16",
    "decorate",
    "fp16_guard",
]
