"""Helpers of training jobs."""

from yuloh.distributed.fleet.utils import fs
from yuloh.distributed.fleet.utils.fs import HDFSClient, LocalFS

__all__ = ["HDFSClient", "LocalFS", "fs"]
