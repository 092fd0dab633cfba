"""Readers: functions that take no argument and return samples one by one."""

from yuloh.reader._concurrent import buffered, multiprocess_reader, xmap_readers
from yuloh.reader._plain import (
    ComposeNotAligned,
    Reader,
    batch,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    shuffle,
)

__all__ = [
    "ComposeNotAligned",
    "Reader",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "firstn",
    "map_readers",
    "multiprocess_reader",
    "shuffle",
    "xmap_readers",
]
