import pytest

from support import kernels
from yuloh._backends.cpu import target as targets
from yuloh._backends.cpu.target import Target, target


def as_wide_as_avx512(cpu, features, *_):
    """LLVM splits the vectors, so that any machine can run these schedules."""
    return Target(cpu, features, 64, 32, False)


@pytest.fixture(params=["host", "other width", "x86-64"])
def level(request, monkeypatch):
    """Generate every kernel: for the host, for AVX2 or AVX-512, and for plain x86-64."""
    target.cache_clear()
    if request.param == "x86-64":
        monkeypatch.setenv("YULOH_CPU", request.param)
    elif request.param == "other width" and target().vector_bytes == 64:
        monkeypatch.setenv("YULOH_CPU", "x86-64-v3")
    elif request.param == "other width":
        monkeypatch.setattr(targets, "Target", as_wide_as_avx512)
    target.cache_clear()
    try:
        try:
            chosen = target()
        except RuntimeError:
            pytest.skip(f"this machine cannot run {request.param}")
        with kernels("generated"):
            yield chosen
    finally:
        target.cache_clear()
