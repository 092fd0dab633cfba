"""Helpers of training jobs."""

from yuloh.distributed.fleet.recompute import recompute
from yuloh.distributed.fleet.utils import (
    fs,
    hybrid_parallel_util,
    log_util,
    sequence_parallel_utils,
)
from yuloh.distributed.fleet.utils.fs import HDFSClient, LocalFS

__all__ = [
    "HDFSClient",
    "LocalFS",
    "fs",
    "hybrid_parallel_util",
    "log_util",
    "recompute",
    "sequence_parallel_utils",
]
