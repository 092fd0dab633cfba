"""Local files and HDFS behind one interface."""

from yuloh.distributed._files.hadoop import HDFSClient
from yuloh.distributed._files.systems import (
    FS,
    ExecuteError,
    FSFileExistsError,
    FSFileNotExistsError,
    FSTimeOut,
    LocalFS,
)

__all__ = [
    "FS",
    "ExecuteError",
    "FSFileExistsError",
    "FSFileNotExistsError",
    "FSTimeOut",
    "HDFSClient",
    "LocalFS",
]
