"""Plain NumPy versions of what the fused operations compute."""

import numpy as np
from scipy.special import erf, expit, softmax

import yuloh

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


def T(x, dtype=None):
    return None if x is None else yuloh.to_tensor(np.asarray(x), dtype)


def close(found, expected, tolerance=1e-9):
    assert list(found.shape) == list(np.shape(expected))
    values = found.astype("float64").numpy() if isinstance(found, yuloh.Tensor) else found
    np.testing.assert_allclose(values, expected, tolerance, tolerance)


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def swiglu(x):
    gate, value = np.split(x, 2, -1)
    return gate * expit(gate) * value


def norm(x, centred=True):
    x = x - centred * x.mean(-1, keepdims=True)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def attention(q, k, v, bias=0.0, causal=False, scale=None):
    """For one sequence, `[positions, heads, width]`. The queries are the last of the positions."""
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.einsum("qhw,khw->hqk", q, k) * (scale or q.shape[-1] ** -0.5) + bias
    if causal:
        scores = np.where(np.tri(len(q), len(k), len(k) - len(q), bool), scores, -np.inf)
    return np.einsum("hqk,khw->qhw", softmax(scores, -1), v)


def angles(length, width):
    return np.outer(np.arange(length), 10000.0 ** (-np.arange(0, width, 2) / width))


def table(length, width, halves):
    """Return cosines and sines, `[2, length, width]`."""
    a = angles(length, width)
    a = np.tile(a, 2) if halves else np.repeat(a, 2, -1)
    return np.stack([np.cos(a), np.sin(a)])


def rotate(x, halves):
    """Turn `[..., positions, heads, width]` as complex numbers."""
    width, out = x.shape[-1], np.empty_like(x)
    first, second = np.s_[: width // 2, width // 2 :] if halves else np.s_[::2, 1::2]
    z = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles(x.shape[-3], width))[:, None]
    out[..., first], out[..., second] = z.real, z.imag
    return out
