"""The two sparse kernels of CUDA C. The table in tests/sparse_ops reaches them through tensors."""

import importlib

import numpy as np
import pytest

from yuloh.sparse._kernels import cupy as kernels

pytestmark = pytest.mark.usefixtures("gpu")


def computed(kernel, *arrays, **options):
    cupy = importlib.import_module("cupy")
    result = kernel(*map(getattr(cupy, "asarray", np.asarray), arrays), **options)
    return getattr(cupy, "asnumpy", np.asarray)(result)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("links", "width"), [(0, 4), (900, 1), (30, 5), (30, 70)])
def test_products(dtype, links, width):
    rng = np.random.default_rng(0)
    x, y, weights = (rng.normal(size=s).astype(dtype) for s in [(6, 2, width)] * 2 + [(links, 2)])
    targets, sources = rng.integers(3, size=links), rng.integers(6, size=links)
    order = np.argsort(targets, kind="stable")
    groups = np.searchsorted(targets[order], np.arange(5)), order, sources[order]
    for given in [], [weights]:
        expected = np.zeros((4, 2, width))
        np.add.at(expected, targets, x[sources] * (weights[..., None] if given else 1))
        found = computed(kernels.product, x, *groups, targets, sources, *given, count=4)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4)
    found = computed(kernels.sampled, x, np.asfortranarray(y), targets, sources)
    np.testing.assert_allclose(found, (x[targets] * y[sources]).sum(-1), 1e-4, 1e-4)
