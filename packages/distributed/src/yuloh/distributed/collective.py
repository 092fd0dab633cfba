"""Groups, and the steps of tensor parallelism, where libraries look for them."""

from yuloh.distributed._group import Group, get_group, is_initialized, new_group
from yuloh.distributed.fleet.layers.mpu.mp_ops import (
    _c_concat,
    _c_identity,
    _c_split,
    _mp_allreduce,
)

__all__ = [
    "Group",
    "_c_concat",
    "_c_identity",
    "_c_split",
    "_mp_allreduce",
    "get_group",
    "is_initialized",
    "new_group",
]
