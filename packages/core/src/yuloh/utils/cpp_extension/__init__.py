"""Operations written in C++ or CUDA. See docs/extending.md."""

from typing import TYPE_CHECKING

from yuloh._lazy import lazy_attributes
from yuloh.utils.cpp_extension._building import BuildError, get_build_directory
from yuloh.utils.cpp_extension._modules import (
    load,
    load_library,
    load_op_meta_info_and_register_op,
    parse_op_info,
)

__all__ = [
    "BuildError",
    "BuildExtension",
    "CUDAExtension",
    "CppExtension",
    "get_build_directory",
    "load",
    "load_library",
    "load_op_meta_info_and_register_op",
    "parse_op_info",
    "setup",
]

if TYPE_CHECKING:
    from yuloh.utils.cpp_extension._setup import BuildExtension, CppExtension, CUDAExtension, setup
else:  # only these need setuptools
    __getattr__, __dir__ = lazy_attributes(
        __name__,
        dict.fromkeys(
            ["BuildExtension", "CUDAExtension", "CppExtension", "setup"], f"{__name__}._setup"
        ),
    )
