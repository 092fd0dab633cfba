"""The mel scale, its filters, decibels and the cosine transform."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Final, Literal, TypeAlias, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

import yuloh
from yuloh import Tensor, extend
from yuloh.audio.functional._tables import check_positive, table
from yuloh.extend import DTypeName

MelNorm: TypeAlias = Literal["slaney"] | float | None
_Doubles: TypeAlias = NDArray[np.float64]
V = TypeVar("V", Tensor, _Doubles)

# Slaney's scale is linear up to the knee, and from there 27 mels make a factor of 6.4.
_KNEE_HZ: Final = 1000.0
_KNEE_MEL: Final = 15.0
_MELS_PER_LOG: Final = 27 / math.log(6.4)
_HTK_MELS_PER_LOG: Final = 2595 / math.log(10)


def _to_mel(m: ModuleType, hz: V, htk: bool) -> V:  # m is yuloh or NumPy, hence the casts
    if htk:
        mel = _HTK_MELS_PER_LOG * m.log1p(hz / 700)
    else:
        ratio = hz / _KNEE_HZ
        # The logarithm never sees 0, whose gradient would spoil that of the other branch.
        bent = _KNEE_MEL + _MELS_PER_LOG * m.log(m.clip(ratio, 1.0, None))
        mel = m.where(ratio > 1, bent, _KNEE_MEL * ratio)
    return cast("V", mel)


def _to_hz(m: ModuleType, mel: V, htk: bool) -> V:
    if htk:
        hz = 700 * m.expm1(mel / _HTK_MELS_PER_LOG)
    else:
        bent = m.exp((mel - _KNEE_MEL) / _MELS_PER_LOG)
        hz = _KNEE_HZ * m.where(mel > _KNEE_MEL, bent, mel / _KNEE_MEL)
    return cast("V", hz)


@overload
def hz_to_mel(freq: Tensor, htk: bool = ...) -> Tensor: ...
@overload
def hz_to_mel(freq: float, htk: bool = ...) -> float: ...
def hz_to_mel(freq: Tensor | float, htk: bool = False) -> Tensor | float:
    """Return a frequency in mels, on Slaney's scale or on HTK's.

    Examples:
        >>> yuloh.audio.functional.hz_to_mel(1000.0)
        15.0
    """
    if isinstance(freq, Tensor):
        return _to_mel(yuloh, freq, htk)
    return float(_to_mel(np, np.array(float(freq)), htk))


@overload
def mel_to_hz(mel: Tensor, htk: bool = ...) -> Tensor: ...
@overload
def mel_to_hz(mel: float, htk: bool = ...) -> float: ...
def mel_to_hz(mel: Tensor | float, htk: bool = False) -> Tensor | float:
    """Undo `hz_to_mel`."""
    if isinstance(mel, Tensor):
        return _to_hz(yuloh, mel, htk)
    return float(_to_hz(np, np.array(float(mel)), htk))


def _mel_steps(count: int, f_min: float, f_max: float, htk: bool) -> _Doubles:
    return _to_hz(np, np.linspace(hz_to_mel(f_min, htk), hz_to_mel(f_max, htk), count), htk)


def _bins(sr: float, n_fft: int) -> _Doubles:
    check_positive(sr=sr, n_fft=n_fft)
    return np.arange(n_fft // 2 + 1, dtype=np.float64) * (sr / n_fft)


@extend.public
def mel_frequencies(
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float = 11025.0,
    htk: bool = False,
    dtype: DTypeName = "float32",
) -> Tensor:
    """Return `n_mels` frequencies in hertz that are evenly spaced in mels, with both ends."""
    check_positive(n_mels=n_mels)
    return table(_mel_steps(n_mels, f_min, f_max, htk), dtype)


@extend.public
def fft_frequencies(sr: int, n_fft: int, dtype: DTypeName = "float32") -> Tensor:
    """Return the frequency in hertz of each row of a spectrogram.

    Examples:
        >>> yuloh.audio.functional.fft_frequencies(8000, 4).tolist()
        [0.0, 2000.0, 4000.0]
    """
    return table(_bins(sr, n_fft), dtype)


@extend.public
def compute_fbank_matrix(
    sr: int,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: MelNorm = "slaney",
    dtype: DTypeName = "float32",
) -> Tensor:
    """Return triangular mel filters, `[n_mels, n_fft // 2 + 1]`, up to `f_max` or `sr / 2`.

    Each has an area of 1 with "slaney", a p-norm of 1 with a number p, and a peak of 1 with None.
    """
    check_positive(n_mels=n_mels)
    hz, top = _bins(sr, n_fft), sr / 2 if f_max is None else f_max
    if not 0 <= f_min < top:
        raise ValueError(f"f_min must be from 0 to below f_max, but they are {f_min} and {top}")
    corners = _mel_steps(n_mels + 2, f_min, top, htk)
    filters = np.array([np.interp(hz, corners[i : i + 3], [0, 1, 0]) for i in range(n_mels)])
    if norm == "slaney":
        filters /= (corners[2:] - corners[:-2])[:, None] / 2
    elif isinstance(norm, str):
        raise ValueError(f"norm must be 'slaney', a number or None, not {norm!r}")
    elif norm is not None:
        check_positive(norm=norm)
        lengths = np.linalg.norm(filters, norm, axis=1, keepdims=True)
        filters /= np.where(lengths > 0, lengths, 1)
    return table(filters, dtype)


def check_decibels(ref_value: float, amin: float, top_db: float | None) -> None:
    """Refuse options that `power_to_db` cannot use."""
    check_positive(ref_value=ref_value, amin=amin)
    if top_db is not None and not top_db >= 0:
        raise ValueError(f"top_db must not be negative, but it is {top_db}")


@extend.public
def power_to_db(
    spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> Tensor:
    """Return `10 * log10(spect / ref_value)`, where both count as at least `amin`.

    No result is more than `top_db` below the largest of the whole tensor.

    Examples:
        >>> yuloh.audio.functional.power_to_db(yuloh.to_tensor([100.0, 0.0])).round().tolist()
        [20.0, -60.0]
    """
    check_decibels(ref_value, amin, top_db)
    # The default `amin` is below the range of float16.
    power = spect if spect.dtype == yuloh.float64 else yuloh.cast(spect, "float32")
    level = 10 * (yuloh.log10(yuloh.clip(power, amin)) - math.log10(max(ref_value, amin)))
    if top_db is not None and all(extend.is_open(n) or n for n in extend.shape_of(level)):
        level = yuloh.maximum(level, yuloh.max(level) - top_db)
    return yuloh.cast(level, spect.dtype) if yuloh.is_floating_point(spect) else level


@extend.public
def create_dct(
    n_mfcc: int, n_mels: int, norm: Literal["ortho"] | None = "ortho", dtype: DTypeName = "float32"
) -> Tensor:
    """Return `[n_mels, n_mfcc]`: a row times this is the start of its cosine transform (type 2)."""
    import scipy.fft

    check_positive(n_mfcc=n_mfcc)
    if n_mfcc > n_mels:
        raise ValueError(f"n_mfcc cannot exceed n_mels, but they are {n_mfcc} and {n_mels}")
    if norm not in ("ortho", None):
        raise ValueError(f"norm must be 'ortho' or None, not {norm!r}")
    return table(scipy.fft.dct(np.eye(n_mels), norm=norm)[:, :n_mfcc], dtype)
