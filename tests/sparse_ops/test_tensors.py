"""Sparse tensors as tensors: their methods, bad input, files, SciPy, and great sizes."""

import copy
import io
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import yuloh
from support import assert_close, leaf
from yuloh import nn, sparse, static

T = yuloh.to_tensor
DENSE = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, -4, 0]], "float32")
each_layout = pytest.mark.parametrize("layout", ["coo", "csr"])


def made(layout, array=DENSE, dtype=None):
    x = T(array, dtype)
    return x.to_sparse_csr() if layout == "csr" else x.to_sparse_coo(x.ndim)


def test_repeated_sparse_coordinates_add_up():
    coo = sparse.sparse_coo_tensor([[0, 1, 1], [2, 0, 0]], [4.0, 1.5, 2.0], [2, 3])
    assert (coo.nnz(), coo.is_coalesced()) == (3, False)
    assert (coo.coalesce().nnz(), coo.coalesce().is_coalesced()) == (2, True)
    assert_close(sparse.coalesce(coo).to_dense(), [[0, 0, 4], [3.5, 0, 0]])
    assert_close(coo.to_dense(), [[0, 0, 4], [3.5, 0, 0]])
    assert_close(sparse.cast(coo * 3, value_dtype="int32"), [[0, 0, 12], [10, 0, 0]])
    assert_close(sparse.sparse_coo_tensor([[1, 1]], [True, True]).coalesce(), [False, True])


def test_sparse_matmul_on_the_cpu():
    left = np.array([[0, 2, 0], [1, 0, -3]], "float32")
    right = np.array([[1, 0], [0, 4], [5, 0]], "float32")
    assert_close(sparse.matmul(made("csr", left), made("csr", right)).to_dense(), left @ right)
    b = leaf(right, "float32")
    product = sparse.matmul(made("coo", left), b)
    assert_close(product, left @ right)
    product.sum().backward()
    assert_close(b.grad, left.T @ np.ones((2, 2)))


def test_parts_and_printing():
    batch = made("csr", np.stack([DENSE, DENSE[::-1]]))
    assert batch.crows().tolist() == [0, 2, 2, 4, 0, 2, 2, 4]
    assert batch.cols().tolist() == [1, 3, 0, 2, 0, 2, 1, 3]
    again = sparse.sparse_csr_tensor(batch.crows(), batch.cols(), batch.values())
    assert_close(again, [DENSE, DENSE[::-1]])
    assert (batch.sparse_dim(), batch.dense_dim(), T(DENSE).to_sparse_coo(1).dense_dim()) == (
        2,
        0,
        1,
    )
    assert str(made("coo")).splitlines()[1:] == [
        "       indices=[[0, 0, 2, 2],",
        "                [1, 3, 0, 2]],",
        "       values=[ 1.,  2.,  3., -4.])",
    ]
    with pytest.raises(TypeError, match="indices: this tensor has values and crows and cols"):
        batch.indices()
    with pytest.raises(TypeError, match="there is no cos of sparse tensors"):
        batch.cos()
    with pytest.raises(ValueError, match="would store all elements"):
        batch + 1


def test_sums_have_the_shapes_that_the_layout_can_hold():
    assert_close(sparse.sum(made("coo")), [2])
    assert_close(sparse.sum(made("csr")), [[2]])
    assert_close(sparse.sum(made("csr"), -1), [[3], [0], [-1]])
    assert_close(sparse.sum(T(DENSE).to_sparse_coo(1), 0), [DENSE.sum(0)])
    assert sparse.sum(made("coo", dtype="int32"), 0).dtype == yuloh.int64


@each_layout
def test_a_quotient_is_sparse_only_between_the_same_entries(layout):
    assert_close(made(layout) / made(layout, 2 * DENSE), (DENSE != 0) / 2)
    with np.errstate(all="ignore"):
        assert_close(made(layout) / made(layout, DENSE[::-1]), DENSE / DENSE[::-1])
    x, y = (sparse.sparse_coo_tensor([[i], [i]], [1.0], [10**7] * 2) for i in range(2))
    with pytest.raises(ValueError, match="different entries"):
        x / y


@each_layout
def test_a_sparse_leaf_gets_a_sparse_gradient(layout):
    x, seen = made(layout), []
    x.stop_gradient = False
    x.register_hook(seen.append)
    for _ in range(2):
        (x.to_dense() * T(DENSE + 1)).sum().backward()
    assert (x.grad.type, x.grad.nnz(), len(seen)) == (x.type, 4, 2)
    assert_close(x.grad, 2 * (DENSE + 1) * (DENSE != 0))
    x.clear_gradient()
    sparse.square(x).backward()
    assert_close(x.grad, 2 * DENSE)
    for seed in (T(DENSE[::-1]), made("coo", DENSE[::-1] + np.eye(3, 4, 1, "float32"))):
        assert_close(yuloh.grad(-x, x, seed)[0], -seed.numpy() * (DENSE != 0))


def test_each_repeat_has_a_gradient_of_its_own():
    x = sparse.sparse_coo_tensor([[1, 0, 1]], [1.0, 2.0, 4.0], stop_gradient=False)
    (x.to_dense().square().sum() + (x.values() * T([1.0, 0, 0])).sum()).backward()
    assert_close(x.grad.values(), [11, 4, 10])


def test_complex_products_and_their_gradients():
    rng = np.random.default_rng(0)
    a, b, g = rng.normal(size=(3, 4, 4)) + 1j * rng.normal(size=(3, 4, 4))
    a[0] = b[:, 1] = 0
    for right_is_sparse in (False, True):
        x, y = leaf(a, "complex128"), leaf(b, "complex128")
        product = sparse.matmul(x.to_sparse_csr(), y.to_sparse_coo(2) if right_is_sparse else y)
        assert_close(product, a @ b)
        by_x, by_y = yuloh.grad(product.to_dense(), [x, y], T(g))
        assert_close(by_x, (g @ b.conj().T) * (a != 0))
        assert_close(by_y, (a.conj().T @ g) * ((b != 0) | (not right_is_sparse)))


@each_layout
def test_sparse_arguments_results_and_state_of_to_static(layout):
    adjacency = made(layout, DENSE.T)

    def step(x):
        return sparse.matmul(sparse.tanh(x), adjacency), x.nnz()

    compiled = yuloh.jit.to_static(step)
    for array in (DENSE, DENSE[::-1] * 2, np.ones_like(DENSE)):
        x = made(layout, array)
        x.stop_gradient = False
        y, count = compiled(x)
        assert (y.type, count) == (x.type, np.count_nonzero(array))
        assert_close(y, np.tanh(array) @ DENSE.T)
        y.to_dense().sum().backward()
        assert_close(x.grad, DENSE.sum(0) / np.cosh(array) ** 2 * (array != 0))


@pytest.mark.parametrize("inside", [False, True])
def test_to_static_trains_a_sparse_tensor_that_it_finds(inside):
    matrix = sparse.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1.0, 2, 4], stop_gradient=False)

    def loss_of(x):
        loss = sparse.mv(matrix, x).square().sum() / 2
        if inside:
            loss.backward()
        return loss

    compiled = yuloh.jit.to_static(loss_of)
    for step in (1, 2, 3):
        loss = compiled(T([1.0, 3]))
        if not inside:
            loss.backward()
        assert_close(matrix.grad.values(), step * np.array([5, 18, 5]))


def test_to_static_passes_gradients_to_what_made_a_sparse_tensor():
    values, holder = leaf([1.0, 2, 4]), nn.Layer()
    compiled = yuloh.jit.to_static(lambda: holder.matrix.to_dense().square().sum() / 2)
    for _ in range(2):
        holder.matrix = sparse.sparse_coo_tensor([[1, 0, 1]], values, stop_gradient=False)
        assert_close(yuloh.grad(compiled(), values)[0], [5, 2, 5])


@each_layout
def test_a_program_fetches_sparse_tensors_with_an_open_batch(layout):
    with static.program_guard(program := static.Program()):
        x = static.data("x", [None, 4])
        y = x.to_sparse_csr() if layout == "csr" else x.to_sparse_coo(2)
        y = sparse.slice(sparse.reshape(sparse.transpose(y, [1, 0]), [2, -1]), [1], [1], [-1])
        assert y.shape == [2, -1]
    for rows in (2, 3):
        [found] = static.Executor().run(program, {"x": DENSE[:rows]}, [y], return_numpy=False)
        assert found.type == y.type
        assert_close(found, DENSE[:rows].T.reshape(2, -1)[:, 1:-1])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([[0, 1], [1, 3]], [1.0, 2], [2, 3]), r"indices\[1, 1\] is 3, .* \[0, 3\)"),
        (([[0, -1]], [1.0, 2]), r"indices\[0, 1\] is -1"),
        (([[0, 1]], [1.0]), "indices has 2 entries, but values has 1"),
        (([[0]], [1.0], [2, 3]), "indices address 1 axes and a value has 0, but shape has 2"),
        (([[0]], [[1.0]], [2, 3]), r"must end with that of one value, \[1\]"),
        (([[0]], [1.0], [-1]), "must be from 0"),
        (([0, 1], [1.0, 2]), "indices must have 2 axes"),
        (([0, 2, 1], [0], [1.0], [2, 2]), r"crows\[2\] is 1, which falls from the 2"),
        (([0, 1, 1, 1], [0], [1.0], [2, 1, 2]), r"crows\[2\] is 1, but each matrix"),
        (([0, 1, 3], [0, 1], [1.0, 2], [2, 2]), r"crows\[2\], counts 3 entries, but cols has 2"),
        (([0, 1, 2], [0, 2], [1.0, 2], [2, 2]), r"cols\[1\] is 2"),
        (([0, 1], [0], [1.0], [2, 2]), "crows must have 3 pointers"),
        (([0, 1], [0], [1.0, 2], [1, 2]), "cols has 1 entries, but values has 2"),
    ],
)
def test_bad_parts_are_refused_with_their_position(args, message):
    make = sparse.sparse_csr_tensor if len(args) == 4 else sparse.sparse_coo_tensor
    with pytest.raises(ValueError, match=f"{make.__name__}: .*{message}"):
        make(*args)


def test_a_graph_checks_what_it_is_fed():
    compiled = yuloh.jit.to_static(
        lambda i: sparse.sparse_coo_tensor(i, yuloh.ones([2]), [3]).to_dense()
    )
    assert_close(compiled(T([[2, 2]])), [0, 0, 2])
    with pytest.raises(ValueError, match=r"indices\[0, 1\] is 3"):
        compiled(T([[2, 3]]))


def test_writing_to_indices_reaches_no_kernel(kernel):
    crows, cols = T([0, 2, 2, 4]), T([1, 3, 0, 2])
    x = sparse.sparse_csr_tensor(crows, cols, T([1.0, 2, 3, -4]), [3, 4])
    for indices in (crows, cols, x.crows(), x.cols()):
        indices.fill_(10**9)
    assert_close(sparse.mv(x, yuloh.ones([4])), DENSE.sum(1))
    with pytest.raises(ValueError, match=r"crows\[0\] is 1000000000"):
        sparse.sparse_csr_tensor(crows, cols, x.values(), [3, 4])
    lender = scipy.sparse.csr_array(DENSE)
    borrower = sparse.from_scipy(lender)
    lender.indices[1] = 10**9
    with pytest.raises(ValueError, match=r"cols\[1\] is 1000000000"):
        sparse.mv(borrower, yuloh.ones([4]))


@each_layout
def test_scipy_shares_what_it_can(layout):
    matrix = getattr(scipy.sparse, f"{layout}_array")(DENSE)
    x = sparse.from_scipy(matrix)
    assert_close(x, DENSE)
    back = sparse.to_scipy(x)
    assert back.format == layout
    np.testing.assert_array_equal(back @ np.eye(4), DENSE)
    assert np.shares_memory(back.data, matrix.data)
    assert layout == "coo" or np.shares_memory(back.indices, matrix.indices)
    unsorted = scipy.sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), (1, 3))
    x = sparse.from_scipy(unsorted.asformat(layout))
    unsorted.sum_duplicates()
    np.testing.assert_array_equal(sparse.to_scipy(x).toarray(), [[2, 0, 5]])


@each_layout
def test_files_and_copies(layout, tmp_path):
    x, path = made(layout, dtype="bfloat16"), tmp_path / "x.pdparams"
    for obj, pick in [(x, lambda o: o), ({"a": x, "b": T(1)}, lambda o: o["a"])]:
        yuloh.save(obj, path)
        for found in (yuloh.load(path), pickle.loads(pickle.dumps(obj)), copy.deepcopy(obj)):
            assert (pick(found).type, pick(found).dtype) == (x.type, x.dtype)
            assert_close(pick(found), DENSE)
    record = yuloh.load(path, return_numpy=True)["a"]
    record["indices" if layout == "coo" else "cols"] += 2
    with pytest.raises(ValueError, match="a sparse tensor is wrong"):
        yuloh.load(io.BytesIO(pickle.dumps(record)))
    with pytest.raises(ValueError, match="'a' is sparse"):
        yuloh.save({"a": x}, tmp_path / "x.safetensors")


def test_a_sparse_buffer_is_part_of_the_state(tmp_path):
    layers = [nn.Layer() for _ in range(3)]
    for layer, array in zip(layers, (DENSE, 2 * DENSE, DENSE + 1), strict=True):
        layer.register_buffer("links", made("csr", array))
    yuloh.save(layers[0].state_dict(), tmp_path / "w.pdparams")
    layers[1].set_state_dict(yuloh.load(tmp_path / "w.pdparams"))
    assert_close(layers[1].to(dtype="float64").links, DENSE)
    with pytest.raises(ValueError, match="other indices"):
        layers[2].set_state_dict(layers[0].state_dict())


def test_layers():
    sites = T(np.arange(24, dtype="float32").reshape(1, 2, 2, 3, 2) % 12 // 4).to_sparse_coo(4)
    values = sites.values().numpy()
    norm = sparse.nn.BatchNorm(2)
    expected = (values - values.mean(0)) / np.sqrt(values.var(0) + 1e-5)
    assert_close(norm(sites).values(), expected)
    assert_close(norm._mean, 0.1 * values.mean(0))
    model = nn.Sequential(
        sparse.nn.SubmConv3D(2, 4, 3), sparse.nn.BatchNorm(4), sparse.nn.LeakyReLU(),
        sparse.nn.Conv3D(4, 6, 1, groups=2), sparse.nn.MaxPool3D(2), sparse.nn.Softmax(),
    )  # fmt: skip
    before = model(sites).numpy()
    model = sparse.nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert type(model[1]) is sparse.nn.SyncBatchNorm
    assert_close(model(sites), before)
    assert (before.shape, before.sum()) == ((1, 1, 1, 1, 6), pytest.approx(1))
    with pytest.raises(ValueError, match="stride must be 1"):
        sparse.nn.SubmConv3D(2, 2, 3, 2)(sites)


@pytest.mark.parametrize(("depth", "width"), [(32, 32), (5, 70), (9, 1)])
def test_convolution_kernels_over_many_blocks(kernel, depth, width):
    rng = np.random.default_rng(0)
    cells = np.array(np.unravel_index(rng.permutation(6400)[:5000], (1, 80, 80)))
    x, w, g = (rng.normal(size=s) for s in [(5000, depth), (3, 3, depth, width), (5000, width)])
    grid, back = np.zeros((2, 82, 82, depth))
    grid[cells[1] + 1, cells[2] + 1] = x
    y, by_w = 0, np.zeros_like(w)
    for i, j in np.ndindex(3, 3):
        near = grid[cells[1] + i, cells[2] + j]
        y, by_w[i, j] = y + near @ w[i, j], near.T @ g
        back[cells[1] + i, cells[2] + j] += g @ w[i, j].T
    a, b = leaf(x, "float32"), leaf(w, "float32")
    cloud = sparse.sparse_coo_tensor(cells, a, [1, 80, 80, depth], stop_gradient=False)
    found = sparse.nn.functional.subm_conv2d(cloud, b).values()
    grads = yuloh.grad(found, [a, b], T(g, "float32"))
    for tensor, expected in zip(
        (found, *grads), (y, back[cells[1] + 1, cells[2] + 1], by_w), strict=True
    ):
        assert_close(tensor, expected, slack=20)


def run(script, **variables):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


THREADS = """
import hashlib, numpy as np, yuloh
rng = np.random.default_rng(0)
v, w, x = (yuloh.to_tensor(rng.normal(size=s), "float32", stop_gradient=False)
           for s in [(9000, 16), (3, 3, 16, 16), (99, 40)])
cells = rng.integers([1, 99, 99], size=(9000, 3)).T
cloud = yuloh.sparse.sparse_coo_tensor(cells, v, stop_gradient=False)
y = yuloh.sparse.nn.functional.subm_conv2d(cloud, w)
z = yuloh.sparse.matmul(yuloh.sparse.transpose(y, [0, 3, 1, 2]), x)
print(hashlib.sha1(b"".join(t.numpy().tobytes() for t in (z, *yuloh.grad(z, [v, w, x])))).digest())
"""


def test_the_number_of_threads_changes_no_bit():
    assert run(THREADS, OMP_NUM_THREADS="1") == run(THREADS, OMP_NUM_THREADS="3")


GREAT = """
import io, resource, numpy as np, scipy.sparse, yuloh
from yuloh import sparse
from yuloh.sparse.nn import functional as F
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
n, rng = 10**7, np.random.default_rng(0)
at, v = rng.integers(n // 1000, size=(2, 20000)) * 1000, rng.normal(size=20000).astype("float32")
x = sparse.sparse_coo_tensor(at, v, [n, n], stop_gradient=False)
y = sparse.matmul(sparse.add(F.softmax(x), sparse.transpose(x, [1, 0])), sparse.sin(x) * x)
y = sparse.slice(sparse.reshape(y, [n * 10, -1]), [0], [5], [-5])
sparse.sum(sparse.sum(y, 0)).backward()
assert x.grad.nnz() == 20000 and "indices" in str(x.grad)
yuloh.save(x, io.BytesIO())
found = sparse.mv(x.to_sparse_csr(), yuloh.ones([n])).numpy()
assert np.allclose(found, np.bincount(at[0], v, n), atol=1e-5)
cube = sparse.sparse_coo_tensor(np.vstack([at, at[:1]]), v, [n] * 3)
assert sparse.sum(cube + cube, 2).nnz() == x.coalesce().nnz()
cloud = sparse.sparse_coo_tensor(np.vstack([0 * at[:1], at]), v[:, None], [1, n, n, 1])
assert F.conv2d(cloud, yuloh.ones([3, 3, 1, 1]), padding=1).nnz() > 8 * x.coalesce().nnz()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_ten_million_squared_under_a_memory_cap():
    run(GREAT, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def test_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "sparse.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    np.testing.assert_array_equal(names["theirs"].toarray(), [[0, 0, 2], [5, 0, 0]])


@each_layout
def test_uint16_counts_and_indices_are_numbers(layout):
    counts = scipy.sparse.coo_array(np.abs(DENSE).astype("uint16")).asformat(layout)
    x = sparse.from_scipy(counts)
    assert (x.dtype, x.to_dense().tolist()) == (yuloh.int32, np.abs(DENSE).tolist())
    indices = np.array([0, 2], "uint16")
    if layout == "coo":
        x = sparse.sparse_coo_tensor(np.stack([0 * indices, indices]), [1, 5])
    else:
        x = sparse.sparse_csr_tensor(indices, indices, [1, 5])
    assert x.to_dense().tolist() == [[1, 0, 5]]


@each_layout
def test_a_beta_of_zero_drops_the_input(layout):
    x, nans = made(layout), leaf(np.full((3, 3), np.nan), "float32")
    result = sparse.addmm(nans, x, T(DENSE.T), beta=0)
    assert_close(result, DENSE @ DENSE.T)
    assert_close(yuloh.grad(result.sum(), nans)[0], np.zeros((3, 3)))
    result = sparse.addmm(made(layout, nans.numpy()), x, made(layout, DENSE.T), beta=0)
    assert_close(result.to_dense(), DENSE @ DENSE.T)


def test_a_refusal_names_the_function_that_does_it():
    with pytest.raises(TypeError, match=r"yuloh\.sparse\.sum"):
        made("coo").sum()
    with pytest.raises(TypeError, match=r"yuloh\.sparse\.slice"):
        made("csr")[1:]


def test_a_zero_in_the_new_shape_of_an_empty_tensor_is_zero():
    empty = sparse.sparse_coo_tensor([[], []], [], [0, 3])
    assert sparse.reshape(empty, [3, 0]).shape == [3, 0]
    assert sparse.reshape(empty, [0, 0, 2]).shape == [0, 0, 2]
