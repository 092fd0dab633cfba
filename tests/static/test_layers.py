"""The layers of `static.nn`, against NumPy on the parameters that they made."""

import numpy as np
import pytest
from scipy.signal import convolve, correlate

import yuloh
from yuloh import static
from yuloh.static import nn


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def each(function, x, filters, mode):
    """Slide `filters`, which are [out, in, ...], over each sample."""
    return np.array(
        [[sum(function(c, k, mode) for c, k in zip(s, f, strict=True)) for f in filters] for s in x]
    )


def conv(x, w, b):
    return each(correlate, x, w, "valid") + b.reshape(-1, *[1] * (x.ndim - 2))


def transposed(x, w, b):
    return each(convolve, x, w.swapaxes(0, 1), "full") + b.reshape(-1, *[1] * (x.ndim - 2))


def deformed(x):
    return nn.deform_conv2d(x, yuloh.zeros([3, 8, 2, 2]), None, 2, 2)


def ids(x):
    return (x[:, :1] > 0).astype("int64")


def ahead(x, w):
    return x * w[0] + np.pad(x[:, 1:], [(0, 0), (0, 1), (0, 0)]) * w[1]


MATRIX, IMAGES, VOLUMES = (3, 4), (3, 4, 3, 3), (3, 2, 2, 3, 3)
CASES = {
    "fc": (IMAGES, lambda x: nn.fc(x, 2, activation="tanh"),
           lambda x, w, b: np.tanh(x.reshape(3, -1) @ w + b)),
    "weight_norm": (MATRIX, lambda x: nn.fc(x, 2, 1, static.WeightNormParamAttr(1), False),
                    lambda x, v, g: x @ (v * g / np.linalg.norm(v, axis=0))),
    "embedding": (MATRIX, lambda x: nn.embedding(ids(x), [2, 5]), lambda x, w: w[ids(x)]),
    "sparse_embedding": (MATRIX, lambda x: nn.sparse_embedding(ids(x), [2, 5]),
                         lambda x, w: w[ids(x)[:, 0]]),
    "bilinear": (MATRIX, lambda x: nn.bilinear_tensor_product(x, x[:, :2], 5),
                 lambda x, w, b: np.einsum("ni,kij,nj->nk", x, w, x[:, :2]) + b),
    "prelu": (IMAGES, lambda x: nn.prelu(x, "channel"),
              lambda x, a: np.where(x > 0, x, x * a[:, None, None])),
    "prelu_element": (MATRIX, lambda x: nn.prelu(x, "element"),
                      lambda x, a: np.where(x > 0, x, x * a)),
    "row_conv": ((3, 4, 2), lambda x: nn.row_conv(x, 1), ahead),
    "conv2d": (IMAGES, lambda x: nn.conv2d(x, 2, 2), conv),
    "conv3d": (VOLUMES, lambda x: nn.conv3d(x, 3, [1, 2, 2]), conv),
    "deform_conv2d": (IMAGES, deformed, conv),
    "conv2d_transpose": (IMAGES, lambda x: nn.conv2d_transpose(x, 2, [4, 5]), transposed),
    "conv3d_transpose": (VOLUMES, lambda x: nn.conv3d_transpose(x, 3, None, 2), transposed),
    "batch_norm": (MATRIX, nn.batch_norm, lambda x, w, b, *_: standard(x, 0) * w + b),
    "layer_norm": (MATRIX, lambda x: nn.layer_norm(x, shift=False),
                   lambda x, w: standard(x, 1) * w),
    "instance_norm": (IMAGES, nn.instance_norm,
                      lambda x, w, b: standard(x, (2, 3)) * w[:, None, None] + b[:, None, None]),
    "group_norm": (IMAGES, lambda x: nn.group_norm(x, 1, bias_attr=False),
                   lambda x, w: standard(x, (1, 2, 3)) * w[:, None, None]),
    "spectral_norm": (MATRIX, lambda x: nn.spectral_norm(x.reshape([3, 4]), power_iters=30),
                      lambda x, *_: x / np.linalg.norm(x, 2)),
    # With one class, the label and both of the drawn classes are that one.
    "nce": (MATRIX, lambda x: nn.nce(x, ids(x) * 0, 1, num_neg_samples=2),
            lambda x, w, b: (np.log1p(2 * np.exp(-x @ w.T - b))
                             + 2 * np.log1p(np.exp(x @ w.T + b) / 2)) / 3),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_layer_computes_its_formula(name):
    shape, layer, formula = CASES[name]
    random, main = np.random.default_rng(0), static.Program()
    with static.program_guard(main):
        y = layer(static.data("x", [None, *shape[1:]]))
    x, *params = (
        random.normal(size=size).astype("float32")
        for size in (shape, *(p.shape for p in main.all_parameters()))
    )
    main.set_state_dict(dict(zip(main.get_all_parameter_values(), params, strict=True)))
    [got], expected = static.Executor().run(main, {"x": x}, y), formula(x, *params)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, 1e-4, 1e-4)


def test_parameters_need_fixed_lengths():
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="fc: parameters"):
        nn.fc(static.data("x", [2, None]), 3)
