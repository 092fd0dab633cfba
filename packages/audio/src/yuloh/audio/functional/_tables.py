"""Tables are worked out in double precision and rounded once."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

import yuloh
from yuloh import Tensor
from yuloh.extend import DTypeName


def table(values: ArrayLike, dtype: DTypeName) -> Tensor:
    """Return `values` as a tensor of a float dtype."""
    result = yuloh.to_tensor(np.asarray(values, np.float64), dtype)
    if not result.is_floating_point():
        raise TypeError(f"dtype must be a float dtype, not {dtype!r}")
    return result


def check_positive(**numbers: float) -> None:
    """Refuse any of the named numbers that is not above zero."""
    for name, number in numbers.items():
        if not number > 0:
            raise ValueError(f"{name} must be above 0, but it is {number}")
