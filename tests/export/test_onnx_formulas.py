"""What ONNX gets as series and loops is right to float64's precision, over the whole range."""

import numpy as np
import pytest
from scipy import special

import yuloh
from export.runtime import run
from support import kernels
from yuloh import linalg
from yuloh.static import InputSpec

SIZES = np.concatenate([np.geomspace(1e-200, 1e200, 21), np.linspace(0, 1, 9), np.r_[1:40:0.7]])
EDGES = [1 - 2.0**-53, 1 - 1e-9, 1 + 1e-9, 20, 705, 710.2, np.inf, np.nan]
WIDE = np.concatenate([SIZES, EDGES, -SIZES, np.negative(EDGES)])


@pytest.fixture
def exported(tmp_path):
    def call(function, *arrays, opened=False):
        specs = [InputSpec([None] * x.ndim if opened else x.shape, x.dtype) for x in arrays]
        with kernels("reference"):
            yuloh.onnx.export(function, tmp_path / "m", specs)
        return run(tmp_path / "m.onnx", *arrays)

    return call


FUNCTIONS = {
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "erf": special.erf,
    "erfinv": special.erfinv, "i0e": special.i0e, "i1e": special.i1e,
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_one_number(name, exported):
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](WIDE)
    np.testing.assert_allclose(exported(getattr(yuloh, name), WIDE)[0], expected, rtol=1e-13)


@pytest.mark.parametrize("name", ["sin", "cos", "sinh", "cosh", "acosh"])
def test_complex_functions(name, exported):
    pairs = np.random.default_rng(0).normal(size=(50, 2)) * np.geomspace(1e-6, 20, 50)[:, None]
    [found] = exported(lambda x: getattr(yuloh, name)(yuloh.as_complex(x)), pairs)
    expected = getattr(np, name)(pairs @ [1, 1j])
    np.testing.assert_allclose(found @ [1, 1j], expected, rtol=1e-13)


@pytest.mark.parametrize("n", [1, 4, 30])
def test_polygamma(n, exported):
    x = np.concatenate([np.geomspace(1e-3, 1e6, 60), [-7.3, -0.4, np.inf]])
    [found] = exported(lambda x: yuloh.polygamma(x, n), x)
    np.testing.assert_allclose(found, special.polygamma(n, x), rtol=1e-10)


def test_incomplete_gamma(exported):
    a = np.array([-1, 0, 1e-3, 0.5, 1, 7.5, 100, 1e4, np.inf, np.nan])[:, None]
    y = np.array([-1, 0, 1e-30, 0.3, 1.6, 8, 40, 101, 500, 9900, 10100, np.inf, np.nan])
    lower, upper = exported(lambda a, y: (yuloh.gammainc(a, y), yuloh.gammaincc(a, y)), a, y)
    np.testing.assert_allclose(lower, special.gammainc(a, y), rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(upper[2:], special.gammaincc(a, y)[2:], rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nextafter(dtype, exported):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.3, 1, 2 - limits.eps, limits.max, np.inf]
    x = np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    with np.errstate(all="ignore"):
        expected = np.nextafter(x[:, None], x)
    np.testing.assert_array_equal(exported(yuloh.nextafter, x[:, None], x)[0], expected)


def hard_matrices(rows, columns):
    """Return a plain one, a huge one, one of rank 2, one with equal singular values, and zeros."""
    x = np.random.default_rng(0).normal(size=(rows, columns))
    return np.stack([x, x * 1e200, x[:, :2] @ x[:2], np.eye(rows, columns) * 3, x * 0])


def assert_factors(x, product, *bases):
    scale = np.abs(x).max((1, 2), keepdims=True).clip(1)
    np.testing.assert_allclose(product / scale, x / scale, atol=1e-13)
    for basis in bases:
        assert np.abs(basis.mT @ basis - np.eye(basis.shape[-1])).max() < 1e-13


@pytest.mark.parametrize(
    ("shape", "whole", "opened"),
    [((21, 12), False, False), ((5, 9), True, False), ((5, 9), False, True), ((9, 5), True, True)],
)
def test_svd_and_qr(shape, whole, opened, exported):
    def function(x):
        return *linalg.svd(x, whole), *linalg.qr(x, "complete" if whole else "reduced")

    x, count = hard_matrices(*shape), min(shape)
    u, s, vh, q, r = exported(function, x, opened=opened)
    assert [y.shape for y in (u, s, vh)] == [y.shape for y in np.linalg.svd(x, whole)]
    assert_factors(x, u[..., :count] * s[:, None] @ vh[:, :count], u, vh.mT)
    np.testing.assert_allclose(s, np.linalg.svdvals(x), rtol=1e-12, atol=1e-13)
    assert_factors(x, q @ r, q)
    expected = np.linalg.qr(x[0], "complete" if whole else "reduced").R
    np.testing.assert_allclose(r[0], expected, atol=1e-13)


@pytest.mark.parametrize("size", [2, 7, 24])
def test_eigh_reads_one_triangle(size, exported):
    x = hard_matrices(size, size)
    values, vectors = exported(linalg.eigh, x)
    symmetric = np.tril(x) + np.tril(x, -1).mT
    assert_factors(symmetric, vectors * values[:, None] @ vectors.mT, vectors)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(x), rtol=1e-11, atol=1e-13)


def test_a_matrix_with_nan_ends_the_loops_and_spares_the_others(exported):
    x = hard_matrices(4, 4)[:2]
    x[1, 2, 1] = np.nan
    singular, eigen = exported(lambda x: (linalg.svdvals(x), linalg.eigvalsh(x)), x)
    np.testing.assert_allclose(singular, [np.linalg.svdvals(x[0]), [np.nan] * 4])
    np.testing.assert_allclose(eigen, [np.linalg.eigvalsh(x[0]), [np.nan] * 4])


def test_det_in_float64(exported):
    x = np.random.default_rng(0).normal(size=(6, 5, 5))
    np.testing.assert_allclose(exported(linalg.det, x)[0], np.linalg.det(x), rtol=1e-12)
