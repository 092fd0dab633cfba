"""The names that the inference interface has for dtypes, devices and precisions."""

from __future__ import annotations

import enum
from typing import Final

from yuloh._array import dtypes
from yuloh._array.dtypes import DType


class DataType(enum.IntEnum):
    """The type of the elements of an input or an output."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


class PlaceType(enum.IntEnum):
    """A kind of device."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


class PrecisionType(enum.IntEnum):
    """The dtype that products and convolutions are done in."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


SIXTEEN_BITS: Final[dict[PrecisionType, DType]] = {
    PrecisionType.Half: dtypes.float16,
    PrecisionType.Bfloat16: dtypes.bfloat16,
}


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """Return the size of one element.

    Examples:
        >>> yuloh.inference.get_num_bytes_of_data_type(yuloh.inference.DataType.FLOAT16)
        2
    """
    return DType[DataType(dtype).name].itemsize
