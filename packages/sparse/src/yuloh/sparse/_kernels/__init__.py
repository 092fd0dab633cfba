"""Kernels that are faster than the reference ones. Each module is loaded when first needed."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Literal

from yuloh import extend
from yuloh.extend import ArrayType, HostArray, Primitive


def register(op: Primitive, device: Literal["cpu", "gpu"], home: str, kind: str = "float") -> None:
    """Run `op` by the function `home` ("module.name") if its first input has this kind of dtype."""

    def choose(first: ArrayType, *_: ArrayType, **__: object) -> Callable[..., HostArray] | None:
        if first.dtype.kind != kind:
            return None
        module, name = home.split(".")
        kernel: Callable[..., HostArray] = getattr(
            importlib.import_module(f"{__name__}.{module}"), name
        )
        return kernel

    extend.register_kernel(op, device, choose)
