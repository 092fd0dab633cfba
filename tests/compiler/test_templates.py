"""Products, convolution, pooling and the fused layers: generated kernels against reference ones."""

import sys
from pathlib import Path

import numpy as np
import pytest

import yuloh
from support import TOLERANCE, kernels, values_of
from yuloh._backends.cpu import winograd
from yuloh._engine.mutation import relay
from yuloh._ops import scans
from yuloh._ops.lookup import GATHER
from yuloh._ops.nn import fused, windows


def results(function, arrays, dtype, channels_last):
    inputs = [yuloh.to_tensor(array, dtype, stop_gradient=False) for array in arrays]
    for x in inputs if channels_last else ():
        if x.ndim > 2:
            relay(x, (0, *range(2, x.ndim), 1))
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    seed = yuloh.to_tensor(np.random.default_rng(1).normal(size=outputs[0].shape), dtype)
    return [values_of(y) for y in (*outputs, *yuloh.grad([outputs[0]], inputs, [seed]))]


def compare(function, *shapes, dtype="float32", channels_last=False, draw=None):
    rng = np.random.default_rng(0)
    arrays = [draw(rng, shape) if draw else rng.normal(size=shape) for shape in shapes]
    actual = results(function, arrays, dtype, channels_last)
    with kernels("reference"):
        expected = results(function, arrays, dtype, channels_last)
    for got, wanted in zip(actual, expected, strict=True):
        scale = (
            np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if wanted.dtype.kind == "f" else 0
        )
        np.testing.assert_allclose(got, wanted, rtol=0, atol=TOLERANCE[dtype] * float(scale))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7, 5), (5, 3)),
        ((100, 700), (700, 203)),
        ((1700, 33), (33, 65)),
        ((5, 9000), (9000, 17)),
        ((3, 1, 20, 31), (4, 31, 50)),
        ((1, 300), (300, 130)),
        ((130, 300), (300, 1)),
        ((130, 1), (1, 70)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_matrix_products(level, left, right, dtype):
    compare(yuloh.matmul, left, right, dtype=dtype)


def test_products_of_strided_views(level):
    compare(lambda x, y: x[::-2, 1::3] @ y.transpose([1, 0])[::2], (61, 90), (45, 60))


@pytest.mark.parametrize(
    "shapes", [((70, 40), (40, 90), (90,)), ((3, 9, 40), (40, 9), (9,)), ((9, 40), (40, 9), (9, 1))]
)
def test_linear_adds_its_bias_along_the_right_axis(level, shapes):
    compare(fused.linear, *shapes)


CONVOLUTIONS = [
    ((2, 3, 33, 31), (20, 3, 7, 7), (2, 2), ((3, 3), (3, 3)), (1, 1), 1),
    ((3, 40, 14, 14), (70, 40, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 1),
    ((2, 24, 9, 9), (17, 24, 1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1), 1),
    ((2, 12, 15, 11), (18, 4, 3, 2), (3, 2), ((2, 0), (1, 4)), (2, 4), 3),
    ((2, 19, 12, 13), (19, 1, 3, 3), (2, 1), ((1, 1), (1, 1)), (1, 2), 19),
    ((1, 9, 12, 13), (9, 1, 7, 7), (1, 1), ((3, 3), (3, 3)), (1, 1), 9),
    ((2, 4, 9, 9), (8, 1, 3, 3), (1, 1), ((0, 0), (0, 0)), (1, 1), 4),
    ((4, 1, 28, 28), (32, 1, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 1),
    ((2, 10, 100), (11, 10, 5), (3,), ((2, 2),), (1,), 1),
    ((2, 5, 6, 7, 8), (9, 5, 2, 3, 2), (1, 2, 1), ((1, 0), (1, 1), (0, 0)), (2, 1, 1), 1),
    ((2, 9, 230), (9, 1, 201), (1,), ((0, 0),), (1,), 9),
]


@pytest.mark.parametrize(("x", "weight", "stride", "padding", "dilation", "groups"), CONVOLUTIONS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_convolution(level, x, weight, stride, padding, dilation, groups, channels_last):
    def conv(x, weight):
        return windows.CONV(
            x, weight, stride=stride, padding=padding, dilation=dilation, groups=groups
        )

    compare(conv, x, weight, channels_last=channels_last)


@pytest.mark.parametrize(("x", "weight", "stride", "padding", "dilation", "groups"), CONVOLUTIONS)
def test_convolution_in_bfloat16(x, weight, stride, padding, dilation, groups):
    def conv(x, weight):
        return windows.CONV(
            x, weight, stride=stride, padding=padding, dilation=dilation, groups=groups
        )

    with kernels("generated"):
        compare(conv, x, weight, dtype="bfloat16")


def small_integers(rng, *shape):
    """Sums of their products are exact even in bfloat16, so a misplaced term shows."""
    return rng.integers(-1, 2, shape).astype("float32")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("layout", ["rows", "columns", "spaced", "backwards", "one row"])
def test_bfloat16_products_pair_their_terms_in_any_layout(layout, compiled):
    def arranged(x):
        if layout == "columns":
            return x.t().contiguous().t()
        if layout == "spaced":
            return x.repeat_interleave(3, 1)[:, 1::3]
        if layout == "backwards":
            return x.flip([0, 1])[::-1, ::-1]
        return x[:1].expand(x.shape) if layout == "one row" else x

    rng = np.random.default_rng(0)
    with kernels("generated"), yuloh.no_grad():
        x, weight = (
            arranged(yuloh.to_tensor(small_integers(rng, *shape), "bfloat16"))
            for shape in ((53, 1410), (1410, 83))
        )
        layer = yuloh.nn.Linear(1410, 83, bias_attr=False).astype("bfloat16")
        layer.weight.set_value(weight)
        wanted = values_of(x) @ values_of(weight)
        for product in (layer, lambda x: x @ weight):
            got = (yuloh.jit.to_static(product) if compiled else product)(x)
            np.testing.assert_array_equal(values_of(got), wanted)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_bfloat16_is_supported_where_the_processor_multiplies_it(level):
    has_instruction = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
    assert yuloh.amp.is_bfloat16_supported("cpu") == (has_instruction and bool(level.features))
    assert not yuloh.amp.is_float16_supported("cpu")


def test_bfloat16_convolution_of_one_value_for_all_channels():
    def summed(x, weight):
        return yuloh.nn.functional.conv2d(x.expand([2, 6, 9, 9]), weight).sum()

    with kernels("generated"):
        compare(summed, (2, 1, 9, 9), (8, 6, 3, 3), dtype="bfloat16")


@pytest.mark.parametrize("shape", [(700,), (5, 1, 9), (40, 1100), (3, 19, 6, 7)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_scans(level, shape, dtype):
    values = np.random.default_rng(0).choice([-1, 1, 1, 2 if dtype[0] == "i" else 1.01], shape)
    values = values.astype(dtype).T
    x = yuloh.to_tensor(values.T).transpose(list(range(len(shape)))[::-1])
    for axis in range(len(shape)):
        for op, reference in ((scans.CUMSUM, np.cumsum), (scans.CUMPROD, np.cumprod)):
            forwards = reference(values, axis, dtype)
            backwards = np.flip(reference(np.flip(values, axis), axis, dtype), axis)
            for reverse, wanted in ((False, forwards), (True, backwards)):
                got = op(x, axis=axis, reverse=reverse).numpy()
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-3 * (dtype[0] == "f"))


@pytest.mark.parametrize(
    ("x", "weight", "stride", "padding", "axes"),
    [
        ((5, 33, 14, 9), (35, 33, 3, 3), (1, 1), ((1, 1), (1, 1)), 2),
        ((2, 32, 10, 6), (40, 32, 3, 3), (1, 1), ((0, 3), (2, 0)), 2),
        ((3, 32, 9, 11), (33, 32, 2, 3), (2, 1), ((1, 0), (1, 1)), 1),
        ((2, 37, 50), (32, 37, 3), (1,), ((1, 1),), 1),
        ((2, 32, 4, 5, 6), (32, 32, 3, 3, 3), (1, 1, 1), ((1, 1),) * 3, 2),
    ],
)
def test_winograd(monkeypatch, x, weight, stride, padding, axes):
    def conv(x, weight):
        ones = (1,) * len(stride)
        return windows.CONV(x, weight, stride=stride, padding=padding, dilation=ones, groups=1)

    def always(x, filters, counts, how, **_):
        return winograd.Method(axes, counts, how)

    monkeypatch.setattr(winograd, "method_for", always)
    with kernels("generated"):
        compare(conv, x, weight)


def test_winograd_on_a_batch_that_goes_in_parts():
    def conv(x, weight):
        return yuloh.nn.functional.conv2d(x, weight, padding=1)

    compare(conv, (5, 64, 48, 48), (64, 64, 3, 3))


def with_ties_and_extremes(rng, shape):
    return rng.choice([-np.inf, np.nan, 0, 1, 2, 3], shape, p=[0.5, 0.02, 0.12, 0.12, 0.12, 0.12])


@pytest.mark.parametrize(
    ("shape", "window", "stride", "padding"),
    [
        ((2, 19, 12, 13), (2, 2), (2, 2), ((0, 0), (0, 0))),
        ((2, 19, 12, 13), (3, 3), (2, 2), ((1, 1), (1, 1))),
        ((1, 9, 12, 13), (5, 5), (1, 2), ((2, 2), (2, 2))),
        ((3, 4, 40), (2,), (3,), ((1, 1),)),
    ],
)
def test_max_pooling(level, shape, window, stride, padding):
    def pool(x):
        return windows.MAX_POOL.many(x, window=window, stride=stride, padding=padding)

    compare(pool, shape, draw=with_ties_and_extremes)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(6, 19, 23, 21), (700, 19), (1, 19, 5)])
def test_batch_norm(level, shape, channels_last):
    def norm(x, weight, bias):
        return fused.batch_norm(x, weight, bias, axis=1, epsilon=1e-5)

    compare(norm, shape, (19,), (19,), channels_last=channels_last)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_layer_norm_and_gelu(level, dtype):
    def block(x, weight, bias):
        return fused.gelu(
            fused.layer_norm(x, weight, bias, axes=(2,), epsilon=1e-5), approximate=False
        )

    compare(block, (5, 130, 77), (77,), (77,), dtype=dtype)


@pytest.mark.parametrize(("shape", "axis"), [((40, 101), 1), ((3, 50, 21), 1), ((2, 70_001), 1)])
def test_softmax_and_cross_entropy(level, shape, axis):
    label_shape = tuple(1 if a == axis else n for a, n in enumerate(shape))
    label = yuloh.to_tensor(np.random.default_rng(0).integers(0, 5, label_shape))
    compare(lambda x: fused.softmax(x, axis=axis), shape)
    compare(lambda x: fused.softmax_cross_entropy(x, label, axis=axis, ignore_index=2), shape)


def test_causal_attention(level):
    def attend(*parts):
        heads = [part.transpose([0, 2, 1, 3]) for part in parts]
        return fused.attention(*heads, None, None, None, scale=0.2, causal=True, p=0.0)

    compare(attend, *[(2, 37, 3, 20)] * 3)


@pytest.mark.parametrize(("queries", "keys"), [(150, 150), (131, 200)])
def test_causal_attention_in_runs_of_queries(queries, keys):
    rng = np.random.default_rng(0)
    q, k, v = (rng.normal(size=(4, 3, n, 8)) for n in (queries, keys, keys))
    weights = np.tril(np.exp(0.3 * q @ k.swapaxes(2, 3)))
    expected = weights / weights.sum(3, keepdims=True) @ v

    def attend(*parts):
        return fused.attention(*parts, None, None, None, scale=0.3, causal=True, p=0.0)

    actual = attend(*(yuloh.to_tensor(x, "float32") for x in (q, k, v)))
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-5)
    compare(attend, q.shape, k.shape, v.shape)


def test_embedding_gradient(level):
    ids = yuloh.to_tensor(np.random.default_rng(0).integers(-30, 30, (9, 11)))
    compare(lambda table: GATHER(table, ids, axis=0), (30, 203))
    compare(lambda table: GATHER(table, ids, axis=1), (3, 30, 7))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("axis", "count"), [(0, 1), (1, 1), (2, 1), (3, 1), (1, 2), (2, 2)])
def test_lookups_along_any_axes(channels_last, axis, count):
    rng, shape = np.random.default_rng(0), (5, 37, 21, 30)
    sizes = [(2, 1), (33,)] if count > 1 else [(2, 33)]
    pairs = zip(shape[axis:], sizes, strict=False)
    ids = [yuloh.to_tensor(rng.integers(-n, n, size)) for n, size in pairs]
    with kernels("generated"):
        compare(lambda x: GATHER(x, *ids, axis=axis), shape, channels_last=channels_last)
        with pytest.raises(IndexError, match="index 99 is out of bounds"):
            GATHER(yuloh.ones(shape), *[i * 0 + 99 for i in ids], axis=axis)
