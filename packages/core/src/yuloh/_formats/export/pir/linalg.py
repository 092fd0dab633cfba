"""Paddle's operators for linear algebra and Fourier transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

import numpy as np

from yuloh._array import dtypes
from yuloh._array.protocol import Spec
from yuloh._array.shapes import Axes
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import stretched
from yuloh._formats.export.pir.tensors import longs
from yuloh._formats.export.rules import PASS, Results, Rules, fixed, foreign, single, wanted
from yuloh._ops.slicing import sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

rule: Final = Rules()
rule.update(
    inverse=lambda x: single("inverse", x),
    det=lambda x: single("det", x),
    eig=lambda x: foreign("eig", x),
    eigh=lambda x: foreign("eigh", x, UPLO="L"),
    qr=lambda x, mode: foreign("qr", x, mode=mode),
    svd=lambda x, full_matrices: foreign("svd", x, full_matrices=full_matrices),
    lu=lambda x, pivot: foreign("lu", x, pivot=True) if pivot else PASS,
)


@rule("cholesky")
def _cholesky(x: Tensor) -> Tensor:
    return single("cholesky", x, upper=False) if x.dtype.kind == "float" else PASS


@rule("slogdet")
def _slogdet(x: Tensor) -> Results:
    both = single("slogdet", x, like=Spec((2, *shape_of(x)[:-2]), x.dtype))
    return sliced(both, 0, 0, 1), sliced(both, 0, 1, 1)


def _system(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return both sides with one batch, so that `b` is never taken for a batch of vectors."""
    shape = wanted()[0].shape
    return stretched(a, (*shape[:-2], *shape_of(a)[-2:])), stretched(b, shape)


@rule("solve")
def _solve(a: Tensor, b: Tensor) -> Tensor:
    return single("solve", *_system(a, b)) if a.dtype.kind == "float" else PASS


@rule("triangular_solve")
def _triangular_solve(a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    return single(
        "triangular_solve", *_system(a, b), upper=upper, transpose=False, unitriangular=unit
    )


@rule("fft_c2c")
def _complex_transform(x: Tensor, axes: Axes, inverse: bool, norm: str) -> Tensor:
    x = as_type(x, wanted()[0].dtype)
    return single("fft_c2c", x, axes=longs(axes), normalization=norm, forward=not inverse)


@rule("fft_r2c")
def _from_real(x: Tensor, axes: Axes, norm: str) -> Tensor:
    return single("fft_r2c", x, axes=longs(axes), normalization=norm, forward=True, onesided=True)


@rule("fft_c2r")
def _to_real(x: Tensor, axes: Axes, length: int, norm: str) -> Tensor:
    if not fixed(length):
        return PASS
    x, size = as_type(x, dtypes.complex_for(x.dtype)), np.int64(length)
    return single(
        "fft_c2r", x, axes=longs(axes), normalization=norm, forward=False, last_dim_size=size
    )
