"""Checks of the shapes and values that operations for detection take."""

from __future__ import annotations

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import HostArray
from yuloh.extend import expect as expect


def owners(name: str, counts: HostArray, total: int) -> HostArray:
    """Return the image of each of `total` boxes, given how many each image has."""
    if (counts < 0).any() or counts.sum() != total:
        raise ValueError(f"{name} must be counts that add up to the {total} boxes, not {counts}")
    return np.repeat(np.arange(len(counts)), counts)


def beside(x: Tensor, values: object) -> Tensor:
    """Return a table of `values` with the dtype and on the device of `x`."""
    return yuloh.to_tensor(np.asarray(values, np.float64), x.dtype, x.place)
