"""What it takes to put an optimizer to work on parts of a model, in several processes."""

from yuloh.nn._clip import ClipGradBase, Pairs, rescaled, sum_of_squares
from yuloh.optimizer._wrapper import (
    OptimizerWrapper,
    SavedSlot,
    replace_clips,
    replace_parameters,
    saved_slots,
    trained_by,
    twin_of,
)

__all__ = [
    "ClipGradBase", "OptimizerWrapper", "Pairs", "SavedSlot", "replace_clips", "replace_parameters",
    "rescaled", "saved_slots", "sum_of_squares", "trained_by", "twin_of",
]  # fmt: skip
