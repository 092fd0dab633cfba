"""Features, against what librosa 0.11 gave for the same options (librosa.npz) and SciPy."""

from pathlib import Path

import numpy as np
import pytest
import scipy.fft

import yuloh
from yuloh.audio import features, functional
from yuloh.audio.functional import window

with np.load(Path(__file__).with_name("librosa.npz")) as file:
    LIBROSA = dict(file)
FRAMES = {"n_fft": 64, "hop_length": 48}
MELS = FRAMES | {"sr": 8000, "n_mels": 8}
SHORT = {"pad_mode": "constant", "win_length": 40, "window": ("kaiser", 6.0), "power": 3}
HTK = {"htk": True, "norm": None, "f_max": 3000.0, "center": False}
LAYERS = {
    "spectrogram": (features.Spectrogram, FRAMES),
    "short_window": (features.Spectrogram, FRAMES | SHORT),
    "mel": (features.MelSpectrogram, MELS),
    "htk": (features.MelSpectrogram, MELS | HTK),
    "unit_norm": (features.MelSpectrogram, MELS | {"norm": 2}),
    "odd": (features.MelSpectrogram, MELS | {"n_fft": 63}),
    "log_mel": (features.LogMelSpectrogram, MELS | {"ref_value": 2.0, "top_db": 40.0}),
    "mfcc": (features.MFCC, MELS | {"n_mfcc": 5}),
}
each_kind = pytest.mark.parametrize("name", ["spectrogram", "mel", "log_mel", "mfcc"])


def layer(name, dtype="float64"):
    kind, options = LAYERS[name]
    return kind(**options, dtype=dtype)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-11)])
def test_values_are_librosas(name, dtype, tolerance):
    found = layer(name, dtype)(yuloh.to_tensor(LIBROSA["x"], dtype)).numpy()
    expected = LIBROSA[name].astype(dtype)
    np.testing.assert_allclose(found, expected, 0, tolerance * abs(expected).max(), strict=True)


@each_kind
def test_gradients(name):
    values, step = LIBROSA["x"][:, -150:], np.random.default_rng(1).normal(0, 1e-7, (2, 150))
    feature, x = layer(name), yuloh.to_tensor(values, stop_gradient=False)
    (grad,) = yuloh.grad(feature(x).sum(), x)
    up, down = (float(feature(yuloh.to_tensor(values + s)).sum()) for s in (step, -step))
    np.testing.assert_allclose((grad.numpy() * step).sum(), (up - down) / 2, rtol=1e-5)
    silence = yuloh.zeros([150], "float64")
    silence.stop_gradient = False
    assert yuloh.grad(feature(silence).sum(), silence)[0].tolist() == [0] * 150


@each_kind
def test_programs_keep_batch_and_time_open(name):
    feature, program = layer(name), yuloh.static.Program()
    with yuloh.static.program_guard(program):
        result = feature(yuloh.static.data("x", [None, None], "float64"))
    (found,) = yuloh.static.Executor().run(program, {"x": LIBROSA["x"]}, [result])
    np.testing.assert_allclose(found, LIBROSA[name], atol=1e-9)


def test_state_has_paddles_keys():
    assert list(features.MFCC().state_dict()) == [
        "dct_matrix",
        "_log_melspectrogram._melspectrogram.fbank_matrix",
        "_log_melspectrogram._melspectrogram._spectrogram.fft_window",
    ]


def test_tables():
    found = functional.mel_frequencies(9, 20, 8000, dtype="float64")
    np.testing.assert_allclose(found, LIBROSA["mel_frequencies"])
    np.testing.assert_allclose(functional.fft_frequencies(100, 9), np.fft.rfftfreq(9, 0.01), 1e-6)
    row = LIBROSA["x"][0, -6:]
    for norm in "ortho", None:
        matrix = functional.create_dct(4, 6, norm, "float64").numpy()
        np.testing.assert_allclose(row @ matrix, scipy.fft.dct(row, norm=norm)[:4])
    assert functional.hz_to_mel(6300, htk=True) == pytest.approx(2595)
    assert functional.mel_to_hz(42) == pytest.approx(6400)


def test_windows(monkeypatch):
    np.testing.assert_allclose(functional.get_window("hamming", 7, False), np.hamming(7))
    np.testing.assert_allclose(functional.get_window(("kaiser", 5), 6), np.kaiser(7, 5)[:6])
    assert functional.get_window("hann", 0).shape == [0]
    monkeypatch.setattr(window, "window_function_register", window.WindowFunctionRegister())

    @window.window_function_register.register()
    def _flat(length, height, sym, dtype):
        return yuloh.full([length], height + sym, dtype)

    assert functional.get_window(("flat", 2), 3, fftbins=False).tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"power": 0}, "power must be above 0"),
        ({"window": "nonesuch"}, "(?i)window"),
        ({"window": "kaiser"}, "parameter"),
        ({"n_mfcc": 65}, "n_mfcc cannot exceed n_mels"),
        ({"f_max": 10}, "f_min must be"),
        ({"norm": "ortho"}, "norm must be"),
        ({"amin": 0}, "amin must be above 0"),
        ({"top_db": -1}, "top_db must not be negative"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        features.MFCC(**options)


@each_kind
@pytest.mark.parametrize("form", ["pir", "onnx"])
def test_exports_give_librosas_values(tmp_path, name, form):
    x, spec = LIBROSA["x"].astype("float32"), [yuloh.static.InputSpec([None, None])]
    if form == "pir":
        yuloh.jit.save(layer(name, "float32"), tmp_path / "m", spec)
        found = yuloh.jit.load(tmp_path / "m")(x).numpy()
    else:
        from export import runtime

        yuloh.onnx.export(layer(name, "float32"), tmp_path / "m", spec)
        [found] = runtime.run(tmp_path / "m.onnx", x)
    np.testing.assert_allclose(found, LIBROSA[name], 0, 1e-4 * abs(LIBROSA[name]).max())
