"""Operations on a mesh give the values and the gradients that they give on plain tensors."""

import copy
import itertools

import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.mesh.model import grid, whole
from distributed.ranks import on_ranks
from yuloh.distributed import Partial, Replicate, Shard
from yuloh.nn import functional as F

VALUES = np.random.default_rng(0).normal(size=(3, 5, 4, 6))
X = VALUES[0]
CHOICES = [Replicate(), Shard(0), Shard(1), Shard(2), Partial()]


def written(x, y):
    x = x * 2
    x[1:3, 0] = y[0, :2]
    x.transpose([1, 0, 2])[2].add_(y[0, 0])
    return x.multiply_(y)


def dropped(x, y):
    yuloh.seed(3)
    return F.dropout(x, 0.5) + y


def attended(x, y, **options):
    return F.scaled_dot_product_attention(*(t.reshape([5, 4, 2, 3]) for t in (x, y, y)), **options)


IDS = np.array([[4, 0], [-1, 2]])
OPERATIONS = {
    "elementwise": lambda x, y: yuloh.tanh(x) * y[:, :1] + x - y,
    "sum": lambda x, y: x.sum(0) + y.mean([1, 2]).sum(),
    "max": lambda x, y: x.max(1) + y.detach().min(1) + (y > 1).any(1).astype(x.dtype),
    "matmul": lambda x, y: x @ y.mT,
    "linear": lambda x, y: F.linear(x, y[0].T, y[1, :, 0]),
    "reshape": lambda x, y: x.reshape([20, 6]) + y.reshape([5, 2, 2, 2, 3]).reshape([-1, 6]),
    "slices": lambda x, y: yuloh.concat([x[1:, ::2], *y[:4].split(2, 1)], 2),
    "gather": lambda x, y: x[IDS] + y[:, IDS[1]].sum(),
    "softmax": lambda x, y: F.softmax(x, 1) + F.layer_norm(y, [6], x[0, 0], x[0, 1]),
    "entropy": lambda x, y: F.cross_entropy(x, y.argmax(-1)),
    "attention": lambda x, y: attended(x, y) + attended(y, x, is_causal=True),
    "conv": lambda x, y: F.max_pool1d(F.conv1d(x, y[..., :3]), 2),
    "batch_norm": lambda x, y: (
        F.batch_norm(x, yuloh.zeros([4], x.dtype), yuloh.ones([4], x.dtype), training=True) * y
    ),
    "fallback": lambda x, y: yuloh.cumsum(x, 0).sort(1) + y[y > 0].sum(),
    "written": written,
    "dropout": dropped,
}


def derivatives(function, x, y):
    result = function(x, y)
    first = yuloh.grad(yuloh.sin(result).sum(), x, create_graph=True)[0]
    (first * first).sum().backward()
    return result, first, x.grad


def compare(mesh, pairs):
    for name, function in OPERATIONS.items():
        expected = derivatives(
            function, *(yuloh.to_tensor(v, stop_gradient=False) for v in VALUES[:2])
        )
        for placements in pairs:
            x, y = (
                dist.shard_tensor(v, mesh, p, stop_gradient=False)
                for v, p in zip(VALUES, placements, strict=False)
            )
            for got, wanted in zip(derivatives(function, x, y), expected, strict=True):
                np.testing.assert_allclose(
                    whole(got), wanted.numpy(), atol=1e-8, err_msg=f"{name} {placements}"
                )
            assert x.grad.placements == [Replicate() if p.is_partial() else p for p in x.placements]


@on_ranks(2)
def test_operations():
    pairs = [(1, 1), (2, 3), (3, 3), (4, 2)]
    compare(grid("x"), [([CHOICES[a]], [CHOICES[b]]) for a, b in pairs])


@on_ranks(4)
def test_operations_on_two_axes_with_an_empty_piece():
    compare(grid("x"), [([Shard(0)], [Shard(2)])])
    compare(grid("x", "y"), [([Shard(0), Shard(0)], [Shard(2), Partial()])])


@on_ranks(4)
def test_every_move():
    mesh, rank = grid("x", "y"), dist.get_rank()
    layouts = list(itertools.product([Replicate(), Shard(0), Shard(2), Partial()], repeat=2))
    for have in layouts[1::2]:
        x = dist.shard_tensor(X, mesh, have)
        for want in layouts:
            y, piece = dist.reshard(x, mesh, want), X
            if Partial() in want:
                np.testing.assert_allclose(y.numpy(), X)
                continue
            for placement, index in zip(want, divmod(rank, 2), strict=True):
                if placement.is_shard():
                    piece = np.array_split(piece, 2, placement.dim)[index]
            np.testing.assert_allclose(y._local_value().numpy(), piece, strict=True)


@on_ranks(4)
def test_moves_between_meshes_have_gradients():
    meshes = [dist.ProcessMesh(ranks) for ranks in ([0, 1], [3, 2], [1, 2, 0], [[3], [0]])]
    x = y = dist.shard_tensor(X, meshes[0], [Shard(0)], stop_gradient=False)
    for axis, mesh in enumerate(meshes[1:]):
        y = 2 * dist.reshard(y, mesh, [Shard(axis)])
    plain = yuloh.to_tensor(3.0, "float64", stop_gradient=False)
    (y * y * plain).sum().backward()
    np.testing.assert_allclose(whole(x.grad), 384 * X)
    np.testing.assert_allclose(plain.grad.numpy(), 64 * np.sum(X * X))
    with pytest.raises(ValueError, match="different meshes"):
        x + y
    if dist.get_rank() == 1:
        with pytest.raises(ValueError, match="unshard_dtensor"):
            y.numpy()


@on_ranks(2)
def test_rules_keep_the_cuts():
    mesh = grid("x")
    rows, columns = (dist.shard_tensor(X, mesh, [Shard(axis)]) for axis in (0, 2))
    weight = dist.shard_tensor(X[0].T, mesh, [Shard(0)])
    for result, placement in [
        (F.gelu(rows) + 1, Shard(0)), (columns.sum(2), Partial()), (columns.sum(0), Shard(1)),
        (columns @ weight, Partial()), (F.linear(rows, weight), Shard(0)),
        (columns.reshape([20, 2, 3]), Shard(1)), (columns.transpose([2, 0, 1])[:, 1], Shard(0)),
        (F.embedding(yuloh.to_tensor([1, 5]), weight), Partial()), (rows.sum(), Replicate()),
        (F.softmax(columns), Shard(2)), (rows.reshape([-1]), Replicate()),
    ]:  # fmt: skip
        assert result.placements == [placement]
    assert (rows.is_dist(), rows.process_mesh, rows.num_shard, rows.shape) == (
        True,
        mesh,
        2,
        [5, 4, 6],
    )
    assert "Shard(dim=0)" in repr(rows)
    with pytest.raises(IndexError):
        rows[yuloh.to_tensor([5])]
    with pytest.raises(ValueError, match=r"\[5, 4, 6\]"):
        rows + weight


@on_ranks(2)
def test_writes_keep_the_layout_and_reach_views():
    x = dist.shard_tensor(X, grid("x"), [Shard(0)])
    row, twin, plain = x[4], copy.deepcopy(x), yuloh.zeros(X.shape, "float64")
    x.set_value(VALUES[1])
    plain.add_(x)
    row.scale_(2)
    assert x.placements == [Shard(0)]
    np.testing.assert_array_equal(row.numpy(), 2 * VALUES[1, 4])
    np.testing.assert_array_equal(x.numpy()[3:], VALUES[1, 3:] * [[[1]], [[2]]])
    np.testing.assert_array_equal(plain.numpy(), VALUES[1])
    np.testing.assert_array_equal(twin.numpy(), X)


@on_ranks(2)
def test_pieces():
    mesh, rank = grid("x"), dist.get_rank()
    own = yuloh.to_tensor(VALUES[rank], stop_gradient=False)
    kinds = dist.ReduceType
    for kind, fold in [
        (kinds.kRedMax, np.max),
        (kinds.kRedProd, np.prod),
        (kinds.kRedAvg, np.mean),
    ]:
        x = dist.dtensor_from_local(own, mesh, [Partial(kind)])
        np.testing.assert_allclose(x.numpy(), fold(VALUES[:2], 0))
    dist.reshard(x * 1, mesh, x.placements).sum().backward()
    np.testing.assert_array_equal(own.grad.numpy(), np.full(X.shape, 0.5))
    assert dist.dtensor_from_local(own[: 3 - rank], mesh, [Shard(0)]).shape == [5, 4, 6]
    with pytest.raises(ValueError, match="pieces have the shapes"):
        dist.dtensor_from_local(own[: 1 + rank], mesh, [Shard(0)])
    assert dist.dtensor_from_fn(yuloh.ones, mesh, [Shard(0)], [4])._local_shape == [2]
    cut = dist.shard_op(yuloh.add, mesh, [["x", None, None], None], [[None, None, "x"]])
    assert cut(own, own).placements == [Shard(2)]


@on_ranks(2)
def test_a_split_factor_gives_a_stretch_of_each_block(tmp_path):
    rank, fused = dist.get_rank(), Shard(2, split_factor=3)
    x = dist.shard_tensor(X, grid("x"), [fused], stop_gradient=False)
    fused.set_split_factor(1)
    (x * x).sum().backward()
    np.testing.assert_array_equal(x.grad._local_value().numpy(), 2 * X[..., rank::2])
    dist.save_state_dict({"x": x.grad}, tmp_path)
    np.testing.assert_array_equal(yuloh.load(tmp_path)["x"].numpy(), 2 * X)
    dist.load_state_dict({"x": x}, tmp_path)
    np.testing.assert_array_equal(x._local_value().numpy(), 2 * X[..., rank::2])


@on_ranks(2)
def test_local_code():
    mesh = grid("x")

    class Scaled(dist.LocalLayer):
        def forward(self, x, factor):
            assert not x.is_dist()
            return (x * factor).sum()

    layer = Scaled([(mesh, [Partial()])], [None, (mesh, [Partial()])])
    mapped = dist.local_map(layer.forward, [[Partial()]], [[Shard(0)], None], mesh, True)
    for function in layer, mapped:
        x = dist.shard_tensor(X, mesh, [Shard(1)], stop_gradient=False)
        factor = dist.shard_tensor(np.array(3.0), mesh, [], stop_gradient=False)
        total = function(x, factor)
        total.backward()
        assert (float(total), float(factor.grad)) == pytest.approx((3 * X.sum(), X.sum()))
        np.testing.assert_array_equal(x.grad.numpy(), np.full(X.shape, 3))
    with pytest.raises(ValueError, match="reshard_inputs"):
        dist.local_map(abs, [[Shard(0)]], [[Shard(0)]])(x)


def test_meshes():
    mesh = dist.ProcessMesh([[0, 1, 2], [3, 4, 5]], ["x", "y"])
    assert str(mesh[:, 1]) == "shape [2], process_ids [1, 4], dim_names ['x']"
    assert str(mesh[0, 1]) == "shape [1], process_ids [1], dim_names ['d0']"
    assert mesh.get_mesh_with_dim("y").process_ids == [0, 3, 1, 4, 2, 5]
    assert mesh["y"] == mesh[0] == dist.ProcessMesh(shape=[3], process_ids=[0, 1, 2])
    assert [mesh.get_rank_by_dim_and_process_id("y", rank) for rank in (4, 9)] == [1, -1]
    attr, twin = dist.DistAttr(mesh, ["y", None]), dist.DistAttr(mesh[0], [None])
    twin.parse_from_string(attr.serialize_to_string())
    assert (twin, twin.dims_mapping, twin.verify()) == (attr, [1, -1], True)
    assert not dist.DistAttr(mesh, ["y", "y"]).verify()
    for call, message in [
        (lambda: dist.ProcessMesh([0, 0]), "twice"),
        (lambda: mesh.get_dim_size("z"), "no axis 'z'"),
        (lambda: dist.shard_tensor(X, mesh, []), "the job has 1"),
        (lambda: dist.shard_tensor(X, mesh[0, 0], [Shard(3)]), "3 axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
