"""The operators that a loaded program may use. Each module adds a family to the table."""

from yuloh._formats.programs.operators import (
    creation,
    detection,
    indexing,
    layers,
    lists,
    mathematics,
    quantized,
    sequences,
    shaping,
    windows,
)
from yuloh._formats.programs.operators.table import TABLE, Definition

__all__ = [
    "TABLE",
    "Definition",
    "creation",
    "detection",
    "indexing",
    "layers",
    "lists",
    "mathematics",
    "quantized",
    "sequences",
    "shaping",
    "windows",
]
