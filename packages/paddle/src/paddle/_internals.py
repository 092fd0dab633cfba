"""Small internals of Paddle that libraries call, and for which yuloh has no use of its own."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Final

import numpy as np

import yuloh
from yuloh import Tensor, extend
from yuloh.base.layer_helper import LayerHelper

if TYPE_CHECKING:
    from typing_extensions import Buffer

CUDA_HOME: Final[str | None] = os.environ.get("CUDA_HOME")
# The operators that passes over a `Program` can quantize. yuloh has no such passes.
QUANTIZED_BY_PASSES: Final[Mapping[str, object]] = MappingProxyType({})


def always() -> bool:
    """Answer whether Paddle's newer interfaces apply, as opposed to those of its older graphs."""
    return True


def never() -> bool:
    """Answer whether a mode that yuloh does not have is on."""
    return False


def architecture() -> int:
    """Return the compute capability of the current GPU as one number, such as 90."""
    major, minor = yuloh.device.cuda.get_device_capability()
    return 10 * major + minor


def no_check_dy2st_diff() -> contextlib.AbstractContextManager[None]:
    """Allow what may differ between eager and static code. yuloh forbids none of it."""
    return contextlib.nullcontext()


def set_prim_enabled(_enabled: bool, /) -> None:
    """Take the hint to make gradients of primitives, of which they are always made."""


def create_tensor(
    type: object = None,
    name: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: extend.DTypeLike | None = None,
    persistable: bool | None = None,
) -> Tensor:
    """Return an empty dense tensor for an operator to fill, which decides its shape and dtype."""
    tensor = LayerHelper("tensor").create_variable_for_type_inference(dtype, shape=shape)
    if type not in (None, tensor.type):
        raise ValueError(f"_create_tensor: only dense tensors can be made, not {type}")
    tensor.persistable = bool(persistable)
    return extend.finish(tensor, name)


def md5file(fname: str | os.PathLike[str]) -> str:
    """Return the MD5 sum of a file, in hexadecimal."""
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """Return the first "host:port" of each host, in the order of the text."""
    backwards = sorted(trainer_endpoints, reverse=True)
    return set({endpoint.rpartition(":")[0]: endpoint for endpoint in backwards}.values())


def default_cpu_generator() -> yuloh.Generator:
    """Return the generator that operations on the CPU draw from."""
    return yuloh.Generator("cpu")


def default_cuda_generator(index: int) -> yuloh.Generator:
    """Return the generator that operations on one GPU draw from."""
    return yuloh.Generator(f"gpu:{index}")


def size_of_dtype(dtype: extend.DTypeLike) -> int:
    """Return the bytes in one element."""
    return yuloh.empty([0], dtype, device="cpu").element_size()


def frombuffer(buffer: Buffer, dtype: extend.DTypeLike, count: int = -1, offset: int = 0) -> Tensor:
    """Return a copy of `count` elements, or all, that start `offset` bytes into `buffer`."""
    size = size_of_dtype(dtype)
    octets = np.frombuffer(memoryview(buffer), np.uint8, max(count * size, -1), offset)
    return yuloh.to_tensor(octets, place="cpu").view(extend.as_dtype(dtype))


class DataType:
    """The dtypes, by the names of Paddle's native module."""

    BOOL: Final = yuloh.bool
    UINT8: Final = yuloh.uint8
    INT8: Final = yuloh.int8
    INT16: Final = yuloh.int16
    INT32: Final = yuloh.int32
    INT64: Final = yuloh.int64
    FLOAT16: Final = yuloh.float16
    BFLOAT16: Final = yuloh.bfloat16
    FLOAT32: Final = yuloh.float32
    FLOAT64: Final = yuloh.float64
    COMPLEX64: Final = yuloh.complex64
    COMPLEX128: Final = yuloh.complex128
