"""The version of PaddlePaddle whose API yuloh has. Libraries read it to choose what to call."""

import importlib
from typing import Any, Final

full_version: Final = "3.3.1"
major: Final[str] = full_version.split(".")[0]
minor: Final[str] = full_version.split(".")[1]
patch: Final[str] = full_version.split(".")[2]
rc: Final = "0"


def __getattr__(name: str) -> Any:  # `cuda`, `show` and the rest are yuloh's
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(importlib.import_module("yuloh.version"), name)
