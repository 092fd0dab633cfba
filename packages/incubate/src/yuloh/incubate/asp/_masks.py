"""Masks that leave `n` zeros in each `m` weights, as NumPy arrays."""

from __future__ import annotations

import enum
import functools
import itertools
from typing import Final

import numpy as np

from yuloh import Tensor
from yuloh.extend import HostArray

_MOST_SCORES: Final = 1 << 22


class MaskAlgo(enum.Enum):
    """Whether rows are thinned, or rows and columns of square tiles, quickly or best."""

    MASK_1D = "get_mask_1d"
    MASK_2D_GREEDY = "get_mask_2d_greedy"
    MASK_2D_BEST = "get_mask_2d_best"


class CheckMethod(enum.Enum):
    """Whether rows are checked, or rows and columns."""

    CHECK_1D = "check_mask_1d"
    CHECK_2D = "check_mask_2d"

    @staticmethod
    def get_checking_method(mask_algo: MaskAlgo) -> CheckMethod:
        """Return the check that the masks of `mask_algo` pass."""
        return (
            CheckMethod.CHECK_1D
            if MaskAlgo(mask_algo) is MaskAlgo.MASK_1D
            else CheckMethod.CHECK_2D
        )


def calculate_density(x: HostArray | Tensor) -> float:
    """Return the share of the elements that are not zero."""
    array = np.asarray(x)
    return float(np.count_nonzero(array) / array.size) if array.size else 0.0


def _tiles(mat: HostArray, n: int, m: int, height: int) -> HostArray:
    """Return the magnitudes, filled up with zeros, as `[tiles down, tiles across, height, m]`."""
    if not 0 <= n <= m or m < 1:
        raise ValueError(f"n must be from 0 to m, and m positive, not {n} and {m}")
    if (mat := np.atleast_2d(mat)).ndim != 2:
        raise ValueError(f"expected a matrix, not shape {list(mat.shape)}")
    whole = np.pad(np.abs(mat.astype(float)), [(0, -len(mat) % height), (0, -mat.shape[1] % m)])
    return whole.reshape(len(whole) // height, height, whole.shape[1] // m, m).swapaxes(1, 2)


def _untiled(mask: HostArray, mat: HostArray) -> HostArray:
    down, across, height, width = mask.shape
    rows, columns = np.atleast_2d(mat).shape
    whole = mask.swapaxes(1, 2).reshape(down * height, across * width)
    return whole[:rows, :columns].reshape(mat.shape).astype(float)


def get_mask_1d(mat: HostArray, n: int, m: int) -> HostArray:
    """Return ones, but for zeros at the `n` smallest of each `m` neighbours in a row.

    Examples:
        >>> import numpy as np
        >>> yuloh.incubate.asp.get_mask_1d(np.array([[1, -5, 2, 7]]), 2, 4).tolist()
        [[0.0, 1.0, 0.0, 1.0]]
    """
    return _untiled(_tiles(mat, n, m, 1).argsort(kind="stable").argsort() >= n, mat)


def get_mask_2d_greedy(mat: HostArray, n: int, m: int) -> HostArray:
    """Return a mask that keeps weights, largest first, while a tile's row and column have room."""
    tiles = _tiles(mat, n, m, m)
    flat = tiles.reshape(-1, m * m)
    every, mask = np.arange(len(flat)), np.zeros((len(flat), m, m), bool)
    for place in np.argsort(-flat, kind="stable").T:
        row, column = np.divmod(place, m)
        kept = np.maximum(mask[every, row].sum(1), mask[every, :, column].sum(1))
        mask[every, row, column] = kept < m - n
    return _untiled(mask.reshape(tiles.shape), mat)


@functools.cache
def _patterns(n: int, m: int) -> HostArray:
    """Return every flat tile whose rows and columns each have `n` zeros."""
    rows = np.array([row for row in itertools.product((0, 1), repeat=m) if sum(row) == m - n], "i1")
    tiles = rows[:, None]
    for done in range(2, m + 1):
        sums = tiles.sum(1)[:, None] + rows
        old, new = np.nonzero(((sums <= m - n) & (done - sums <= n)).all(-1))
        tiles = np.concatenate([tiles[old], rows[new, None]], 1)
    return tiles.reshape(-1, m * m).astype(float)


def get_mask_2d_best(mat: HostArray, n: int, m: int) -> HostArray:
    """Return the mask that keeps the most magnitude with `n` zeros in a tile's rows and columns."""
    tiles = _tiles(mat, n, m, m)
    if m > 6:
        raise ValueError(f"tiles of {m} have too many patterns to try; use the greedy mask")
    flat, patterns = tiles.reshape(-1, m * m), _patterns(n, m)
    parts = np.array_split(flat, len(flat) * len(patterns) // _MOST_SCORES + 1)
    best = np.concatenate([(part @ patterns.T).argmax(1) for part in parts])
    return _untiled(patterns[best].reshape(tiles.shape), mat)


def check_mask_1d(mat: HostArray, n: int, m: int) -> bool:
    """Tell whether each `m` neighbours in a row have at least `n` zeros."""
    return bool(((_tiles(mat, n, m, 1) == 0).sum(-1) >= n).all())


def check_mask_2d(mat: HostArray, n: int, m: int) -> bool:
    """Tell whether each row and each column of each `m` by `m` tile has at least `n` zeros."""
    return check_mask_1d(mat, n, m) and check_mask_1d(np.atleast_2d(mat).T, n, m)


def _along_last(tensor: HostArray) -> HostArray:
    """Return a view whose last axis is the one to thin: the third of four, or else the last."""
    if not 1 <= tensor.ndim <= 4:
        raise ValueError(f"expected from one to four axes, not shape {list(tensor.shape)}")
    return tensor.swapaxes(2, 3) if tensor.ndim == 4 else tensor


def create_mask(
    tensor: HostArray, func_name: MaskAlgo = MaskAlgo.MASK_1D, n: int = 2, m: int = 4
) -> HostArray:
    """Return a mask like `tensor` that thins its last axis, or the third of four."""
    make = {
        MaskAlgo.MASK_1D: get_mask_1d,
        MaskAlgo.MASK_2D_GREEDY: get_mask_2d_greedy,
        MaskAlgo.MASK_2D_BEST: get_mask_2d_best,
    }[MaskAlgo(func_name)]
    view = _along_last(tensor)
    mask = make(view.reshape(-1, view.shape[-1]), n, m)
    return _along_last(mask.reshape(view.shape)).astype(tensor.dtype)


def check_sparsity(
    tensor: HostArray, func_name: CheckMethod = CheckMethod.CHECK_1D, n: int = 2, m: int = 4
) -> bool:
    """Tell whether `tensor` is as thin as a mask from `create_mask` would make it."""
    check = check_mask_1d if CheckMethod(func_name) is CheckMethod.CHECK_1D else check_mask_2d
    view = _along_last(tensor)
    return check(view.reshape(-1, view.shape[-1]), n, m)
