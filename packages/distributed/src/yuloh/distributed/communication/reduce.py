"""The ways to combine the values of ranks."""

from yuloh.distributed._collectives import reduce
from yuloh.distributed._wire import ReduceOp

__all__ = ["ReduceOp", "is_avg_reduce_op_supported", "reduce"]


def is_avg_reduce_op_supported() -> bool:
    """Return whether `ReduceOp.AVG` works, which it does on every device."""
    return True
