"""Message passing and segments against loops over the edges; sampling against its law."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import yuloh
from sparse_ops.checks import check, tensors
from support import assert_close, leaf
from yuloh import geometric

RNG = np.random.default_rng(0)
SRC, DST = np.array([0, 3, 2, 0, 1, 2, 3, 0]), np.array([2, 0, 0, 2, 4, 2, 0, 4])
COMBINE = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
REDUCTIONS = ["sum", "mean", "max", "min"]
T = yuloh.to_tensor


def reduced(messages, ids, count, how):
    result = np.zeros((count, *messages.shape[1:]), messages.dtype)
    for row in np.unique(ids):
        result[row] = getattr(np, how)(messages[ids == row], axis=0)
    return result


def combined(op, a, b):
    ndim = max(a.ndim, b.ndim, 2)
    a, b = (t.reshape(len(t), *[1] * (ndim - t.ndim), *t.shape[1:]) for t in (a, b))
    return COMBINE[op](a, b)


@pytest.mark.parametrize("how", REDUCTIONS)
def test_segments_and_sending_in_every_mode(how):
    check(
        getattr(geometric, f"segment_{how}"),
        lambda x: reduced(x, DST, 5, how),
        [RNG.normal(size=(8, 2))],
        [DST.astype("int32")],
        modes=["eager"],
    )
    check(
        lambda x, src, dst: geometric.send_u_recv(x, src, dst, how, 6),
        lambda x: reduced(x[SRC], DST, 6, how),
        [RNG.normal(size=(4, 3))],
        [SRC, DST],
    )


@pytest.mark.parametrize(("op", "how"), list(itertools.product(COMBINE, REDUCTIONS)))
def test_sending_with_edges(op, how):
    for left, right in [((2, 3), (2, 1)), ((2, 1), (3,)), ((3,), ()), ((), ()), ((2,), (2,))]:
        check(
            lambda x, y, src, dst: geometric.send_ue_recv(x, y, src, dst, op, how),
            lambda x, y: reduced(combined(op, x[SRC], y), DST, 5, how),
            [RNG.normal(size=(5, *left)), 1 + RNG.random((8, *right))],
            [SRC.astype("int32"), DST.astype("int32")],
            modes=["eager", "program"] if (op, left) == ("mul", (2, 3)) else ["eager"],
        )


@pytest.mark.parametrize("op", COMBINE)
def test_messages_for_each_edge(op):
    check(
        lambda x, y, src, dst: geometric.send_uv(x, y, src, dst, op),
        lambda x, y: combined(op, x[SRC], y[DST]),
        [RNG.normal(size=(4, 2, 1)), 1 + RNG.random((5, 3))],
        [SRC, DST],
        modes=["eager", "to_static"],
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("heads", "width"), [(1, 1), (1, 64), (3, 5), (70, 1), (2, 83)])
def test_the_kernels_at_any_width(kernel, dtype, heads, width):
    src, dst = RNG.integers(30, size=700), np.minimum(RNG.integers(60, size=700), 27)
    x, y = RNG.normal(size=(30, heads, width)), RNG.normal(size=(700, heads, 1))
    x, y = (t.astype(dtype).astype("float64") for t in (x, y))
    a, b = leaf(x, dtype), leaf(y, dtype)
    total = geometric.send_ue_recv(a, b, T(src), T(dst), "mul")
    assert_close(total, reduced(x[src] * y, dst, 30, "sum"), slack=5)
    by_x, by_y = yuloh.grad(total, [a, b], a.detach())
    assert_close(by_x, reduced(x[dst] * y, src, 30, "sum"), slack=5)
    assert_close(by_y, (x[dst] * x[src]).sum(2, keepdims=True), slack=5)
    most = geometric.send_ue_recv(a, b, T(src), T(dst), "sub", "max")
    assert_close(most, reduced(x[src] - y, dst, 30, "max"))


def test_extremes_keep_nan_and_infinity_and_pick_the_first(kernel):
    x = leaf([[1, -np.inf, 2], [np.nan, -np.inf, 2], [5, -np.inf, 1]])
    most = geometric.segment_max(x, T([1, 1, 1]))
    assert_close(most, [[0, 0, 0], [np.nan, -np.inf, 2]])
    assert_close(yuloh.grad(most, x)[0], [[0, 1, 1], [1, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("how", REDUCTIONS)
def test_other_dtypes_and_no_edges(kernel, how):
    x, none = RNG.integers(-9, 9, size=(5, 2)), yuloh.zeros([0], "int64")
    for dtype in ("int32", "float16"):
        found = geometric.send_u_recv(T(x, dtype), T(SRC), T(DST), how)
        assert found.dtype == getattr(yuloh, dtype)
        assert_close(found, reduced(x[SRC].astype(dtype), DST, 5, how))
    assert_close(geometric.send_u_recv(T(x, "float32"), none, none, how), np.zeros((5, 2)))
    assert getattr(geometric, f"segment_{how}")(yuloh.ones([0, 2]), none).shape == [0, 2]


def test_a_long_float32_mean_does_not_drift():
    data = yuloh.full([1_000_000], 0.1)
    assert_close(geometric.segment_mean(data, yuloh.zeros([1_000_000], "int32")), [0.1], slack=2)


def test_open_sizes_in_graphs():
    def pool(x, ids, size):
        return geometric.segment_sum(x, ids), geometric.send_u_recv(x, ids, ids, "max", size)

    compiled, x = yuloh.jit.to_static(pool), T([1.0, 2, 4])
    assert [t.tolist() for t in compiled(x, T([0, 0, 1]), T(2))] == [[3, 4], [1, 2]]
    assert [t.tolist() for t in compiled(x, T([2, 0, 2]), T(0))] == [[2, 0, 5], [1, 0, 4]]


@pytest.mark.parametrize("how", ["mean", "max"])
def test_no_array_has_a_row_of_features_for_each_edge(how):
    nodes, edges, width = 200, 100_000, 256
    x, y = leaf(RNG.normal(size=(nodes, width)), "float32"), leaf(np.ones(edges), "float32")
    src, dst = tensors(RNG.integers(nodes, size=(2, edges)))
    geometric.send_ue_recv(x, y[:20], src[:20], dst[:20], "mul", how).sum().backward()
    tracemalloc.start()
    try:
        geometric.send_ue_recv(x, y, src, dst, "mul", how).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < edges * width * 4 / 3


def test_bad_edges_are_refused_with_their_position(kernel):
    x, src, dst = yuloh.ones([5, 2]), T(SRC), T(DST)
    geometric.send_u_recv(x, src, dst)
    src[3] = 5
    with pytest.raises(ValueError, match=r"send_u_recv: src_index\[3\] is 5, .* \[0, 5\)"):
        geometric.send_u_recv(x, src, dst)
    with pytest.raises(ValueError, match=r"dst_index\[4\] is 4"):
        geometric.send_u_recv(x, T(SRC), dst, out_size=3)
    with pytest.raises(ValueError, match="8 edges, but dst_index has 2"):
        geometric.send_uv(x, x, T(SRC), dst[:2])
    with pytest.raises(ValueError, match="8 edges, but y has 5 rows"):
        geometric.send_ue_recv(x, x, T(SRC), dst)
    with pytest.raises(ValueError, match=r"segment_ids\[1\] is -1"):
        geometric.segment_sum(x, T([0, -1, 0, 0, 0]))
    with pytest.raises(ValueError, match="reduce_op must be one of"):
        geometric.send_u_recv(x, dst, dst, "prod")


def test_reindexing():
    x = T([5, 1, 2], "int32")
    first, second = T([8, 9, 5, 4, 7, 8, 1]), T([3, 2, 9])
    found = geometric.reindex_heter_graph(x, [first, second], [T([2, 3, 2]), T([1, 0, 2])])
    assert [t.tolist() for t in found] == [
        [3, 4, 0, 5, 6, 3, 1, 7, 2, 4],
        [0, 0, 1, 1, 1, 2, 2, 0, 2, 2],
        [5, 1, 2, 8, 9, 4, 7, 3],
    ]
    assert {t.dtype for t in found} == {yuloh.int32}
    with pytest.raises(ValueError, match="count adds up to 4, not to 3"):
        geometric.reindex_graph(x, second, T([1, 1, 2]))


@pytest.mark.parametrize("degree", [4, 9])
def test_each_subset_of_neighbours_is_as_likely(degree):
    yuloh.seed(0)
    row, colptr = yuloh.arange(degree + 1) + 10, T([0, degree, degree + 1, degree + 1])
    found, counts, eids = geometric.sample_neighbors(
        row, colptr, T([0] * 3000 + [1, 2]), 2, row - 10, True
    )
    assert counts.tolist() == [2] * 3000 + [1, 0]
    assert_close(found, eids.numpy() + 10)
    pairs, seen = np.unique(np.sort(eids.numpy()[:-1].reshape(-1, 2)), axis=0, return_counts=True)
    assert list(map(tuple, pairs)) == list(itertools.combinations(range(degree), 2))
    assert stats.chisquare(seen).pvalue > 1e-3


def test_weighted_sampling_follows_the_weights_and_the_seed():
    args = T([0, 1, 2, 3]), T([0, 4]), T([1.0, 0, 2, 5]), yuloh.zeros([4000], "int64"), 1
    yuloh.seed(3)
    found = geometric.weighted_sample_neighbors(*args)[0].numpy()
    yuloh.seed(3)
    assert_close(geometric.weighted_sample_neighbors(*args)[0], found)
    seen = np.bincount(found)
    assert seen[1] == 0
    assert stats.chisquare(seen[[0, 2, 3]], [500, 1000, 2500]).pvalue > 1e-3
    with pytest.raises(ValueError, match=r"colptr\[0\] and the next are 0 and 9"):
        geometric.sample_neighbors(args[0], T([0, 9]), T([0]))
    with pytest.raises(ValueError, match=r"input_nodes\[1\] is 1"):
        geometric.sample_neighbors(args[0], args[1], T([0, 1]))
