"""Generated elementwise and reduction kernels against NumPy and SciPy."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import yuloh
from support import values_of
from yuloh import extend
from yuloh._engine.basics import Reduction

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-40, 3e38, -3e38, 1, -1, 88.7, -103.5]


def float32_samples():
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 20_000) * 10 ** rng.uniform(-38, 38, 20_000)
    near = np.concatenate([rng.uniform(-n, n, 20_000) for n in (1, 10, 100, 10_000)])
    return np.concatenate([SPECIAL, spread, near]).astype("float32")


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "arctan"]
)
def test_float32_functions_are_good_to_four_units_in_the_last_place(level, name):
    op = extend.Elementwise(name, dtype=extend.promote, scalar=lambda m, x: getattr(m, name)(x))
    x = float32_samples()
    with np.errstate(all="ignore"):
        exact = (getattr(np, name, None) or getattr(special, name))(x.astype("float64"))
        expected = exact.astype("float32")
    actual, finite = op(yuloh.to_tensor(x)).numpy(), np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_array_equal(np.signbit(actual[finite]), np.signbit(expected[finite]))
    units = np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(expected[finite]))
    assert units.max() <= (6 if name == "erf" else 4), x[finite][units.argmax()]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_sixteen_bit_floats_convert_exactly(level, name):
    narrow = getattr(ml_dtypes, name, np.float16)
    with np.errstate(all="ignore"):
        every = np.arange(1 << 16, dtype="uint16").view(narrow).astype("float32")
        halfway = (every[:-1].astype("float64") + every[1:]) / 2
        wide = np.concatenate(
            [every, halfway.astype("float32"), float32_samples(), [65520, 65519]], dtype="float32"
        )
        expected = wide.astype(narrow).astype("float32")
    there = yuloh.to_tensor(wide).astype(name)
    np.testing.assert_array_equal(values_of(there).astype("float32"), expected)
    np.testing.assert_array_equal(there.astype("float32").numpy(), expected)


@pytest.mark.parametrize("source", ["bool", "uint8", "int16", "int64", "float32", "float64"])
def test_casts(level, source):
    x = np.random.default_rng(0).uniform(0 if source == "uint8" else -120, 120, 37).astype(source)
    for dtype in ["bool", "int8", "int32", "int64", "float16", "float64"]:
        np.testing.assert_array_equal(yuloh.to_tensor(x).astype(dtype).numpy(), x.astype(dtype))


def random_view(rng, shape, dtype):
    """Return equal NumPy and yuloh views of `shape`, with shuffled, stepped and reversed axes."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    steps = rng.choice([1, 1, 1, 2, -1], len(shape))
    array = rng.uniform(-3, 3, [shape[a] * abs(steps[a]) for a in order]).astype(dtype)
    back, key = np.argsort(order).tolist(), tuple(slice(None, None, int(s)) for s in steps)
    return array.transpose(back)[key], yuloh.to_tensor(array).transpose(back)[key]


def random_shape(rng):
    while True:
        shape = rng.choice([1, 2, 3, 8, 17, 64, 130, 2500], rng.integers(1, 5)).tolist()
        if np.prod(shape) < 400_000:
            return shape


def test_broadcasting_over_any_layout(level):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = random_shape(rng)
        (a, x), (b, y) = (
            random_view(rng, [n if rng.random() < 0.7 else 1 for n in shape], "float32")
            for _ in range(2)
        )
        np.testing.assert_array_equal((x - y).numpy(), a - b)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [(np.add, "float32"), (np.add, "int64"), (np.maximum, "float16"), (np.minimum, "bool")],
)
def test_reductions_over_any_axes_and_layout(level, ufunc, dtype):
    rng, op = np.random.default_rng(1), Reduction("fold", ufunc=ufunc, grads=[])
    for _ in range(40):
        shape = random_shape(rng)
        array, x = random_view(rng, shape, dtype)
        axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5)
        expected = ufunc.reduce(array.astype("float64"), axes, keepdims=True)
        np.testing.assert_allclose(op(x, axes=axes).numpy(), expected, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("width", [2, 3, 4, 5])
def test_many_short_rows(level, width):
    x = np.random.default_rng(0).normal(size=(1003, width)).astype("float32")
    actual = yuloh.nn.functional.softmax(yuloh.to_tensor(x)).numpy()
    np.testing.assert_allclose(actual, special.softmax(x, 1), 1e-5)


@pytest.mark.parametrize(("shape", "axis"), [((20_000_000,), 0), ((4_000_000, 4), 0)])
def test_long_sums_do_not_drift(shape, axis):
    total = yuloh.full(shape, 0.1).sum(axis).numpy()
    np.testing.assert_allclose(total, shape[axis] * np.float64(np.float32(0.1)), rtol=2e-5)
