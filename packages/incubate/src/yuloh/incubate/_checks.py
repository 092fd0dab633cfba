"""Checks of counts that live in tensors, which a graph repeats on each run."""

from __future__ import annotations

from typing import Final

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray, Primitive, as_type, differ, export_rule, reshaped, shape_of


def _kernel(values: HostArray, low: int, high: int, complaint: str) -> HostArray:
    if (wrong := values[(values < low) | (values > high)]).size:
        raise ValueError(complaint.format(value=wrong[0], high=high))
    return values


_BOUNDED: Final = Primitive("check_counts", infer=lambda values, **_: values.spec, kernel=_kernel)


@export_rule(_BOUNDED)
def _unchecked(values: Tensor, **_: object) -> Tensor:
    return values


def bounded(values: Tensor, high: int, complaint: str, low: int = 0) -> Tensor:
    """Return integers that lie from `low` to `high`. `complaint` may use {value} and {high}."""
    return _BOUNDED(values, low=low, high=high, complaint=complaint)


def counts(name: str, x: Tensor, length: int) -> Tensor:
    """Return `x`, which has one integer for each of `length` sequences, as a flat int64 tensor."""
    if x.dtype.kind != "int":
        raise TypeError(f"{name} must hold integers, not {x.dtype.label}")
    if shape_of(x)[1:] not in ((), (1,)) or differ(shape_of(x)[0] if x.ndim else 1, length):
        raise ValueError(f"{name} must have shape [{length}] or [{length}, 1], not {x.shape}")
    return reshaped(as_type(x, yuloh.int64), (length,))


def numbers(length: int, like: Tensor) -> Tensor:
    """Return 0, 1 and so on below `length`, on the device of `like`."""
    return yuloh.arange(length, dtype="int64", device=like.place)


def single_process(ring_id: int, nranks: int = 1) -> None:
    """Refuse tensor parallelism, which the fused layers lack."""
    if ring_id != -1 or nranks != 1:
        raise ValueError(
            "ring_id and nranks are not supported; split a model with fleet's parallel layers"
        )
