"""The files of distributed checkpoints, for packages that write and read them from many ranks."""

from yuloh._formats.files import FormatError
from yuloh._formats.sharded import (
    Assembly,
    Block,
    Entry,
    Index,
    read_blocks,
    read_index,
    versions,
    whole_blocks,
    write_index,
)
from yuloh._formats.shards import ShardedWeight

__all__ = [
    "Assembly", "Block", "Entry", "FormatError", "Index", "ShardedWeight", "read_blocks",
    "read_index", "versions", "whole_blocks", "write_index",
]  # fmt: skip
