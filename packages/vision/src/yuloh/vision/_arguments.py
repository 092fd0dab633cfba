"""Checks of arguments that transforms and operations share."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TypeAlias

Pair: TypeAlias = int | Sequence[int]


def pair(name: str, value: Pair, least: int = 1) -> tuple[int, int]:
    """Return one integer or two as (height, width)."""
    items = list(value) if hasattr(value, "__iter__") else [value, value]
    whole = [int(item) for item in items if isinstance(item, numbers.Integral)]
    if len(whole) != 2 or len(items) != 2:
        raise TypeError(f"{name} must be an integer or two, not {value!r}")
    if min(whole) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return whole[0], whole[1]
