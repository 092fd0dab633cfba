"""The version of PaddlePaddle whose API yuloh has. Libraries read it to choose what to call."""

from typing import Final

from yuloh.version import (
    api_version,
    cinn,
    commit,
    cuda,
    cuda_archs,
    cudnn,
    hip,
    nccl,
    show,
    tensorrt,
    xpu,
    xpu_xccl,
    xpu_xhpc,
    xpu_xre,
)

__all__ = [
    "cinn", "commit", "cuda", "cuda_archs", "cudnn", "full_version", "hip", "major", "minor",
    "nccl", "patch", "rc", "show", "tensorrt", "xpu", "xpu_xccl", "xpu_xhpc", "xpu_xre",
]  # fmt: skip

full_version: Final[str] = api_version
major: Final[str] = full_version.split(".")[0]
minor: Final[str] = full_version.split(".")[1]
patch: Final[str] = full_version.split(".")[2]
rc: Final = "0"
