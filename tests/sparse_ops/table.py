"""Each sparse operation with the dense one that it must agree with, and the layouts to try.

A reference takes dense NumPy arrays. One that `masks` first takes where the operand has entries.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import yuloh
from yuloh import sparse
from yuloh.sparse.nn import functional as F


class Stored(NamedTuple):
    """A sparse operand: its shape, and how many of its axes have coordinates."""

    shape: tuple
    axes: int


class Row(NamedTuple):
    name: str
    op: Callable
    reference: Callable
    operands: list  # a `Stored`, or the shape of a dense one
    masks: bool = False
    result: str = "same"  # the layout: that of the first sparse operand, "coo" or "dense"


MATRIX, BATCH, BLOCKS = Stored((4, 5), 2), Stored((2, 4, 5), 3), Stored((4, 5, 2), 2)
IMAGE, VOLUME = Stored((2, 5, 6, 2), 3), Stored((2, 3, 4, 5, 2), 4)
KINDS = [MATRIX, BATCH, BLOCKS]
UNARY = {
    "sin": np.sin, "tan": np.tan, "asin": np.arcsin, "atan": np.arctan, "sinh": np.sinh,
    "asinh": np.arcsinh, "atanh": np.arctanh, "tanh": np.tanh, "square": np.square,
    "log1p": np.log1p, "expm1": np.expm1, "abs": np.abs, "neg": np.negative,
    "rad2deg": np.rad2deg, "deg2rad": np.deg2rad, "coalesce": lambda x: x,
}  # fmt: skip


def softmax(stored, x, axis):
    powers = np.where(stored, np.exp(x), 0)
    return powers / np.maximum(powers.sum(axis, keepdims=True), 1e-300)


def windows(x, size, stride, pads, dilation, fill):
    """Return `[batch, *space, channels, *size]`."""
    rank = len(size)
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    spans = [(n - 1) * dilation + 1 for n in size]
    found = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(1, rank + 1)))
    steps = [slice(None, None, stride)] * rank
    return found[:, *steps, :, *[slice(None, None, dilation)] * rank]


def conv(stored, x, weight, bias=0, stride=1, padding=0, dilation=1, groups=1):
    """A `padding` of None is that of a submanifold convolution."""
    size = weight.shape[:-2]
    centred = [(n // 2 * dilation, (n - 1) // 2 * dilation) for n in size]
    how = size, stride, centred if padding is None else [padding] * len(size), dilation, 0
    taps = tuple(range(-len(size), 0))
    parts = zip(np.split(x, groups, -1), np.split(weight, groups, -1), strict=True)
    axes = [-len(size) - 1, *taps], [-2, *range(len(size))]
    result = np.concatenate([np.tensordot(windows(a, *how), w, axes) for a, w in parts], -1)
    sites = stored if padding is None else windows(stored, *how).any(taps)
    return (result + bias) * sites.any(-1, keepdims=True)


def pool(stored, x, size, stride, pads):
    most = windows(np.where(stored, x, -np.inf), size, stride, pads, 1, -np.inf).max((-3, -2, -1))
    return np.where(np.isinf(most), 0, most)


PADDING, CAUSAL = np.array([[1.0, 0, 1, 1, 1]]), np.tri(4, 5, 1)


def attention(stored, _, q, k, v, hides=False):
    seen = stored[None] & ((PADDING * CAUSAL > 0) if hides else True)
    return softmax(seen, q @ k.swapaxes(-1, -2) / np.sqrt(3), -1) @ v


def singular_values(x, center):
    return np.linalg.svd(x - center * x.mean(-2, keepdims=True), compute_uv=False)[..., :3]


def _each_kind(x):
    shape, ndim = x.shape, len(x.shape)
    for name, reference in UNARY.items():
        if x is MATRIX or name in ("sin", "neg", "coalesce"):
            yield Row(name, getattr(sparse, name), reference, [x])
    yield Row("sqrt", lambda a: sparse.sqrt(sparse.abs(a)), lambda a: abs(a) ** 0.5, [x])
    yield Row("pow", lambda a: sparse.pow(a, 3), lambda a: a**3, [x])
    yield Row("cast", lambda a: sparse.cast(a, "int32", "float64"), lambda a: a, [x])
    yield Row(
        "isnan", lambda a: a * sparse.cast(sparse.isnan(a), None, "float64") + a, lambda a: a, [x]
    )
    yield Row("relu", F.relu, lambda a: np.maximum(a, 0), [x])
    yield Row("relu6", lambda a: F.relu6(a * 40), lambda a: np.clip(a * 40, 0, 6), [x])
    yield Row("leaky_relu", lambda a: F.leaky_relu(a, 0.2), lambda a: np.maximum(a, a / 5), [x])
    for name in ("add", "subtract", "multiply"):
        op, reference = getattr(sparse, name), getattr(np, name)
        yield Row(name, op, reference, [x, x])
        layout = "same" if name == "multiply" else "dense"
        yield Row(f"{name}-dense", op, reference, [x, shape], result=layout)
    yield Row(
        "divide",
        lambda a, b: sparse.divide(b, sparse.mask_as(a * a + 1, b)),
        lambda a, b: b / (a * a + 1),
        [shape, x],
    )
    yield Row("divide-dense", lambda a, b: a / (b + 2), lambda a, b: a / (b + 2), [x, shape[1:]])
    yield Row("mask_as", lambda a, b: sparse.mask_as(b, a), lambda s, a, b: s * b, [x, shape], True)
    for perm in ([*range(ndim)][::-1], [1, 0, *range(2, ndim)], [*range(1, ndim), 0])[
        : ndim * 2 - 3
    ]:
        yield Row(
            f"transpose{perm}",
            lambda a, p=perm: sparse.transpose(a, p),
            lambda a, p=perm: a.transpose(p),
            [x],
        )
    for new in ([2, -1], [5, 2, -1], [-1]):
        layout = "coo" if new == [-1] else "same"
        yield Row(
            f"reshape{new}",
            lambda a, n=new: sparse.reshape(a, n),
            lambda a, n=new: a.reshape(n),
            [x],
            result=layout,
        )
    yield Row(
        "slice",
        lambda a: sparse.slice(a, [0, -1], [1, -4], [9, -1]),
        lambda a: a[1:9, ..., -4:-1],
        [x],
    )
    for axis in (None, 0, -1):
        yield Row(
            f"sum{axis}",
            lambda a, k=axis: sparse.sum(a, k, keepdim=True),
            lambda a, k=axis: a.sum(k, keepdims=True),
            [x],
        )
    for axis in (0, -1):
        yield Row(
            f"softmax{axis}",
            lambda a, k=axis: F.softmax(a, k),
            lambda s, a, k=axis: softmax(s, a, k),
            [x],
            True,
        )
    rows, depth = shape[-2:]
    for name, other in [("matmul", (depth, 3)), ("matmul-batch", (3, *shape[:-2], depth, 2))]:
        yield Row(name, sparse.matmul, np.matmul, [x, other], result="dense")
    yield Row("matmul-right", sparse.matmul, np.matmul, [(3, rows), x], result="dense")
    yield Row("matmul-both", sparse.matmul, np.matmul, [x, Stored((*shape[:-2], depth, 3), ndim)])
    yield Row("mv", sparse.mv, np.matmul, [x, (depth,)], result="dense")
    yield Row(
        "masked_matmul",
        lambda m, a, b: sparse.masked_matmul(a, b, m),
        lambda s, m, a, b: s * (a @ b),
        [x, (*shape[:-1], 3), (3, depth)],
        True,
    )
    yield Row("to_sparse_coo", lambda a: a.to_sparse_coo(1), lambda a: a, [x], result="coo")
    yield Row(
        "round-trip",
        lambda a: a.to_sparse_csr().to_dense().to_sparse_coo(ndim),
        lambda a: a,
        [x],
        result="coo",
    )


def _addmm(c, a, b):
    return 0.5 * c - 2 * a @ b


QKV = [BATCH, (1, 2, 4, 3), (1, 2, 5, 3), (1, 2, 5, 2)]
ROWS = [
    *(row for x in KINDS for row in _each_kind(x)),
    Row("sum-drops", lambda a: sparse.sum(a, 1), lambda a: a.sum(1), [BATCH]),
    Row("sum-blocks", lambda a: sparse.sum(a, [0, 3]), lambda a: a.sum((0, 3)), [IMAGE]),
    Row("bias", sparse.add, lambda s, a, b: s * (a + b), [BLOCKS, (2,)], True),
    Row("mixed-axes", sparse.add, np.add, [BLOCKS, Stored(BLOCKS.shape, 3)]),
    Row(
        "operators",
        lambda a, b: -(2 * a - a * a).T @ b,
        lambda a, b: -(2 * a - a * a).T @ b,
        [MATRIX, (4,)],
        result="dense",
    ),
    Row(
        "linear",
        yuloh.nn.functional.linear,
        lambda a, w, b: a @ w + b,
        [BATCH, (5, 2), (2,)],
        result="dense",
    ),
    Row("matmul-shared", sparse.matmul, np.matmul, [BATCH, Stored((5, 3), 2)]),
    Row(
        "addmm",
        lambda a, c, b: sparse.addmm(c, a, b, 0.5, -2),
        lambda a, c, b: _addmm(c, a, b),
        [MATRIX, (4, 3), (5, 3)],
        result="dense",
    ),
    Row(
        "addmm-sparse",
        lambda *args: sparse.addmm(*args, 0.5, -2),
        _addmm,
        [Stored((4, 4), 2), MATRIX, Stored((5, 4), 2)],
    ),
    Row(
        "pca_lowrank",
        lambda a: sparse.pca_lowrank(a, 3)[1],
        lambda a: singular_values(a, 1),
        [Stored((6, 3), 2)],
        result="dense",
    ),
    Row(
        "pca_lowrank-batch",
        lambda a: sparse.pca_lowrank(a, center=False)[1],
        lambda a: singular_values(a, 0),
        [Stored((2, 6, 3), 3)],
        result="dense",
    ),
    Row("attention", lambda m, *qkv: F.attention(*qkv, m), attention, QKV, True, "dense"),
    Row(
        "attention-hides",
        lambda m, *qkv: F.attention(*qkv, m, *map(yuloh.to_tensor, (PADDING, CAUSAL))),
        lambda *args: attention(*args, True),
        QKV,
        True,
        "dense",
    ),
    Row(
        "conv2d",
        lambda *args: F.conv2d(*args, 2, [1, 2, 1, 2]),
        lambda *args: conv(*args, 2, (1, 2)),
        [IMAGE, (3, 2, 2, 3), (3,)],
        True,
    ),
    Row(
        "conv2d-groups",
        lambda *args: F.conv2d(*args, dilation=2, groups=2),
        lambda *args: conv(*args, 0, 1, (0, 0), 2, 2),
        [IMAGE, (2, 2, 1, 4)],
        True,
    ),
    Row(
        "conv3d",
        lambda *args: F.conv3d(*args, padding="SAME"),
        lambda *args: conv(*args, 0, 1, (1, 1)),
        [VOLUME, (3, 3, 3, 2, 1)],
        True,
    ),
    Row(
        "subm_conv2d",
        lambda *args: F.subm_conv2d(*args, dilation=2),
        lambda *args: conv(*args, 1, None, 2),
        [IMAGE, (3, 2, 2, 3), (3,)],
        True,
    ),
    Row(
        "subm_conv3d",
        F.subm_conv3d,
        lambda *args: conv(*args, padding=None),
        [VOLUME, (3, 3, 3, 2, 2)],
        True,
    ),
    Row(
        "max_pool3d",
        lambda a: F.max_pool3d(a, 3, 2, 1),
        lambda s, a: pool(s, a, (3, 3, 3), 2, [(1, 1)] * 3),
        [VOLUME],
        True,
    ),
    Row(
        "max_pool3d-ceil",
        lambda a: F.max_pool3d(a, 2, ceil_mode=True),
        lambda s, a: pool(s, a, (2, 2, 2), 2, [(0, 1)] * 3),
        [VOLUME],
        True,
    ),
]
