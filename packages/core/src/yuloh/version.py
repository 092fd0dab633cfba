"""The version of yuloh, and of the libraries that it finds.

As in Paddle, a library that is absent has the version "False".
"""

from __future__ import annotations

from typing import Final

from yuloh._version import __version__

full_version: Final[str] = __version__
major: Final[str] = __version__.split(".")[0]
minor: Final[str] = __version__.split(".")[1]
patch: Final[str] = __version__.split(".")[2]
rc: Final = "0"
commit: Final = "Unknown"  # a release is known by its version
hip: Final[None] = None
api_version: Final = "3.3.1"  # the release of PaddlePaddle whose API yuloh has
_ABSENT: Final = "False"


def cuda() -> str:
    """Return the version of CUDA that compiles the GPU's kernels, such as "13.0"."""
    from yuloh._backends.cuda import libraries, nvrtc
    from yuloh.device import is_available

    try:
        return "{}.{}".format(*nvrtc.version()) if is_available() else _ABSENT
    except libraries.Missing:
        return _ABSENT


def cudnn() -> str:
    """Return the version of cuDNN, such as "9.19.0"."""
    from yuloh.device import get_cudnn_version

    number = get_cudnn_version()
    return _ABSENT if number is None else f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def cuda_archs() -> list[int]:
    """Return the compute capabilities that kernels are made for: those of the GPUs here."""
    from yuloh.device import cuda, device_count

    found = map(cuda.get_device_capability, range(device_count()))
    return sorted({10 * major + minor for major, minor in found})


def nccl() -> str:
    """Return the version of NCCL that yuloh was built with, which is "0" for none."""
    return "0"


def _never_used() -> str:
    """Return "False": yuloh does not use this library."""
    return _ABSENT


cinn: Final = _never_used
tensorrt: Final = _never_used
xpu: Final = _never_used
xpu_xccl: Final = _never_used
xpu_xhpc: Final = _never_used
xpu_xre: Final = _never_used


def show() -> None:
    """Print the versions."""
    print(f"full_version: {full_version}\napi_version: {api_version}")
    print(f"cuda: {cuda()}\ncudnn: {cudnn()}\ncuda_archs: {cuda_archs()}")
