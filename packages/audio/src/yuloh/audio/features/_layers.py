"""Each layer builds on the one before. Their members have the names in Paddle's checkpoints."""

from __future__ import annotations

from typing import Literal, TypeAlias

import yuloh
from yuloh import Tensor, extend
from yuloh.audio.functional import compute_fbank_matrix, create_dct, get_window, power_to_db
from yuloh.audio.functional._scales import MelNorm, check_decibels
from yuloh.audio.functional._tables import check_positive
from yuloh.audio.functional.window import Window
from yuloh.extend import DTypeName
from yuloh.nn import Layer

PadMode: TypeAlias = Literal["reflect", "constant"]


@extend.fused
def _squared_length(real: Tensor, imag: Tensor) -> Tensor:
    return real * real + imag * imag


def _mixed(matrix: Tensor, rows: Tensor) -> Tensor:
    return yuloh.matmul(yuloh.cast(matrix, rows.dtype), rows)


class Spectrogram(Layer):
    """Map `[..., time]` to `abs(stft) ** power`, as `[..., n_fft // 2 + 1, frames]`.

    The default is the magnitude, not the power. See `signal.stft` for the frames.

    Examples:
        >>> yuloh.audio.features.Spectrogram(n_fft=256, hop_length=100)(yuloh.ones([2, 800])).shape
        paddle.Size([2, 129, 9])
    """

    power: float
    fft_window: Tensor

    def __init__(
        self,
        n_fft: int = 512,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 1.0,
        center: bool = True,
        pad_mode: PadMode = "reflect",
        dtype: DTypeName = "float32",
    ) -> None:
        super().__init__()
        check_positive(n_fft=n_fft, power=power)
        self.power = power
        self._n_fft, self._hop_length, self._center = n_fft, hop_length, center
        self._win_length = n_fft if win_length is None else win_length
        self._pad_mode: PadMode = pad_mode
        self.register_buffer("fft_window", get_window(window, self._win_length, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        """Return the spectrogram of the last axis."""
        spectra = yuloh.signal.stft(
            x, self._n_fft, self._hop_length, self._win_length, self.fft_window, self._center,
            self._pad_mode,
        )  # fmt: skip
        if self.power == 2:  # without the root, which is slow and has no second derivative at 0
            return _squared_length(yuloh.real(spectra), yuloh.imag(spectra))
        return yuloh.abs(spectra) if self.power == 1 else yuloh.abs(spectra) ** self.power


class MelSpectrogram(Layer):
    """Map `[..., time]` to `[..., n_mels, frames]`: a `Spectrogram` through mel filters.

    See `functional.compute_fbank_matrix` for the filters.
    """

    n_mels: int
    f_min: float
    f_max: float | None
    htk: bool
    norm: MelNorm
    fbank_matrix: Tensor

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 2048,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: PadMode = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: MelNorm = "slaney",
        dtype: DTypeName = "float32",
    ) -> None:
        super().__init__()
        self.n_mels, self.f_min, self.f_max, self.htk, self.norm = n_mels, f_min, f_max, htk, norm
        self._spectrogram = Spectrogram(
            n_fft, hop_length, win_length, window, power, center, pad_mode, dtype
        )
        filters = compute_fbank_matrix(sr, n_fft, n_mels, f_min, f_max, htk, norm, dtype)
        self.register_buffer("fbank_matrix", filters)

    def forward(self, x: Tensor) -> Tensor:
        """Return the mel spectrogram of the last axis."""
        return _mixed(self.fbank_matrix, self._spectrogram(x))


class LogMelSpectrogram(Layer):
    """A `MelSpectrogram` in decibels. `top_db` counts from the loudest of the whole batch."""

    ref_value: float
    amin: float
    top_db: float | None

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: PadMode = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: MelNorm = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: DTypeName = "float32",
    ) -> None:
        super().__init__()
        check_decibels(ref_value, amin, top_db)
        self.ref_value, self.amin, self.top_db = ref_value, amin, top_db
        self._melspectrogram = MelSpectrogram(
            sr, n_fft, hop_length, win_length, window, power, center, pad_mode, n_mels, f_min,
            f_max, htk, norm, dtype,
        )  # fmt: skip

    def forward(self, x: Tensor) -> Tensor:
        """Return the mel spectrogram of the last axis, in decibels."""
        return power_to_db(self._melspectrogram(x), self.ref_value, self.amin, self.top_db)


class MFCC(Layer):
    """Map `[..., time]` to `[..., n_mfcc, frames]`, the cosine transform of `LogMelSpectrogram`.

    Examples:
        >>> yuloh.audio.features.MFCC(sr=16000, n_mfcc=13)(yuloh.ones([1, 1600])).shape
        paddle.Size([1, 13, 13])
    """

    dct_matrix: Tensor

    def __init__(
        self,
        sr: int = 22050,
        n_mfcc: int = 40,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: PadMode = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: MelNorm = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: DTypeName = "float32",
    ) -> None:
        super().__init__()
        self._log_melspectrogram = LogMelSpectrogram(
            sr, n_fft, hop_length, win_length, window, power, center, pad_mode, n_mels, f_min,
            f_max, htk, norm, ref_value, amin, top_db, dtype,
        )  # fmt: skip
        self.register_buffer("dct_matrix", create_dct(n_mfcc, n_mels, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        """Return the mel-frequency cepstral coefficients of the last axis."""
        return _mixed(yuloh.t(self.dct_matrix), self._log_melspectrogram(x))
