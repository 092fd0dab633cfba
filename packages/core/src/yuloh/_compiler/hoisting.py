"""Find the steps whose results are the same from run to run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Final

from yuloh._compiler.memory import Buffer
from yuloh._compiler.steps import HostCall, Step

# Each plan keeps its own folded constants, so larger ones are computed again.
_LARGEST_CONSTANT: Final = 1 << 14


def _varying(steps: Sequence[Step], steady: Collection[Buffer]) -> set[Buffer]:
    touched = [[ref.buffer for ref in (*step.reads, *step.writes)] for step in steps]
    varying = {
        buffer
        for buffers in touched
        for buffer in buffers
        if buffer.role in ("input", "output") and buffer not in steady
    }
    weighted = set(steady)
    for step, buffers in zip(steps, touched, strict=True):
        if not weighted.isdisjoint(buffers):
            weighted.update(ref.buffer for ref in step.writes)
    for step in steps:
        for buffer in (ref.buffer for ref in step.writes):
            large = buffer not in weighted and buffer.size > _LARGEST_CONSTANT
            if large or isinstance(step, HostCall):  # a host call may have effects
                varying.add(buffer)
    # A buffer may be written in several steps, so a late one can spoil an earlier one.
    count = -1
    while count != len(varying):
        count = len(varying)
        for step, buffers in zip(steps, touched, strict=True):
            if not varying.isdisjoint(buffers):
                varying.update(ref.buffer for ref in step.writes)
    return varying


def hoisted(steps: Sequence[Step], steady: Collection[Buffer]) -> tuple[list[Step], list[Step]]:
    """Return the steps that depend only on constants and the `steady` inputs, and the others."""
    varying = _varying(steps, steady)
    early: list[Step] = []
    late: list[Step] = []
    for step in steps:
        fixed = bool(step.writes) and step.writes[0].buffer not in varying
        (early if fixed else late).append(step)
    return early, late
