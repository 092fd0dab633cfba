"""The instruction set that kernels are generated for."""

from __future__ import annotations

import functools
import os
from typing import Final, NamedTuple

from llvmlite import binding as llvm

# The levels that `YULOH_CPU` may name, with a feature that the host must have for each.
_LEVELS: Final = {
    "x86-64": "sse2",
    "x86-64-v2": "sse4.2",
    "x86-64-v3": "avx2",
    "x86-64-v4": "avx512bw",
}


class Target(NamedTuple):
    """A processor, as LLVM names it and as the schedules need to know it."""

    cpu: str
    features: str
    vector_bytes: int
    registers: int
    converts_half: bool  # whether one instruction converts between float16 and float32
    dots_bfloat16: bool = False  # whether one adds the products of two pairs of bfloat16


@functools.cache
def target() -> Target:
    """Return the host's processor, or the level that `YULOH_CPU` holds it to."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    found = llvm.get_host_cpu_features()
    has = {name for name, present in found.items() if present}
    cpu, features = llvm.get_host_cpu_name(), found.flatten()
    if level := os.environ.get("YULOH_CPU"):
        usable = [name for name, feature in _LEVELS.items() if feature in has]
        if level not in usable:
            raise RuntimeError(f"YULOH_CPU is {level!r}, but this machine can run only {usable}")
        has = {_LEVELS[name] for name in usable[: usable.index(level) + 1]}
        cpu, features = level, ""
    if "sse2" not in has:
        return Target(
            cpu, features, 16, 32, llvm.get_process_triple().startswith(("aarch64", "arm64"))
        )
    if "avx512bw" in has:
        return Target(cpu, features, 64, 32, True, "avx512bf16" in has)
    return (
        Target(cpu, features, 32, 16, True)
        if "avx2" in has
        else Target(cpu, features, 16, 16, False)
    )
