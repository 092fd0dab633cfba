"""Local files and HDFS behind one interface."""

from yuloh.distributed._files.systems import FS, ExecuteError, FSFileExistsError, FSFileNotExistsError, FSTimeOut, LocalFS
from yuloh.distributed._files.hadoop import HDFSClient

__all__ = ['ExecuteError', 'FS', 'FSFileExistsError', 'FSFileNotExistsError', 'FSTimeOut', 'HDFSClient', 'LocalFS']
