"""Groups of ranks."""

from yuloh.distributed._collectives import barrier, wait
from yuloh.distributed._group import (
    Group,
    destroy_process_group,
    get_backend,
    get_group,
    is_initialized,
)

__all__ = [
    "Group",
    "barrier",
    "destroy_process_group",
    "get_backend",
    "get_group",
    "is_initialized",
    "wait",
]
