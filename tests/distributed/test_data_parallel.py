"""Data parallelism and sharding match one process."""

import copy
import gc
import tracemalloc

import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.ranks import on_ranks
from distributed.transformer import (
    STEPS,
    Transformer,
    assert_matches,
    batch,
    first_weights,
    loss_of,
    optimizer_of,
    started,
    train,
)
from support import assert_close, kernels, leaf
from yuloh import nn
from yuloh.distributed.sharding import group_sharded_parallel, save_group_sharded_model

RANK, SIZE = dist.get_rank(), dist.get_world_size()


def only_the_first_is_started():
    return Transformer() if RANK else started(Transformer())


@on_ranks(2, 4)
def test_data_parallel():
    model = yuloh.DataParallel(only_the_first_is_started(), None, 0.001, 0.0001)
    assert_matches(train(model, optimizer_of(model), RANK, SIZE), model.state_dict())


@on_ranks(2)
def test_no_sync_adds_up_and_a_copy_averages_too():
    model = copy.deepcopy(yuloh.DataParallel(started(Transformer())))
    optimizer, losses = optimizer_of(model), []
    for step in range(STEPS):
        first, second = (batch(step, 2 * RANK + half, 2 * SIZE) for half in range(2))
        with model.no_sync():
            loss = loss_of(model(first[0]), first[1]) / 2
            loss.backward()
        grads = []
        dist.all_gather(grads, model.parameters()[0].grad)
        assert not yuloh.allclose(*grads)
        rest = loss_of(model(second[0]), second[1]) / 2
        rest.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append((loss + rest).item())
    assert_matches(losses, model.state_dict())


@on_ranks(2)
def test_data_parallel_under_to_static():
    model = yuloh.jit.to_static(yuloh.DataParallel(started(Transformer())), full_graph=True)
    assert_matches(train(model, optimizer_of(model), RANK, SIZE), model.state_dict())
    model = yuloh.DataParallel(started(Transformer()), comm_buffer_size=0.002)
    optimizer = optimizer_of(model)

    @yuloh.jit.to_static(full_graph=True)
    def step(words, labels):
        loss = loss_of(model(words), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(False)
        return loss

    assert_matches([step(*batch(i, RANK, SIZE)).item() for i in range(STEPS)], model.state_dict())


@on_ranks(2)
def test_unused_frozen_and_sparse_parameters():
    layers = nn.LayerList([nn.Linear(1, 1, bias_attr=False) for _ in range(4)])
    table = nn.Embedding(3, 1, sparse=True)
    layers[3].weight.stop_gradient = True
    model = yuloh.DataParallel(nn.LayerList([layers, table]), comm_buffer_size=0)
    x = yuloh.to_tensor([2.0 + RANK])
    (layers[RANK](x) + table(yuloh.to_tensor(RANK))).backward()
    grads = [None if each.weight.grad is None else each.weight.grad.item() for each in layers]
    assert grads == [1, 1.5, None, None]
    assert table.weight.grad.flatten().tolist() == [0.5, 0.5, 0]
    layers[3].weight.stop_gradient = False
    layers[3](x).backward()
    assert layers[3].weight.grad.item() == 2.5
    del model
    with pytest.raises(ValueError, match="models of ranks"):
        yuloh.DataParallel(nn.Linear(1, 1 + RANK))


@on_ranks(2)
def test_ranks_with_different_branches_share_a_sync_batch_norm():
    ones = nn.initializer.Constant(1)
    first, norm, head = nn.Linear(1, 1), nn.SyncBatchNorm(1), nn.Linear(1, 1, ones, False)
    model = yuloh.DataParallel(nn.LayerList([first, norm, head]), None, 0, 0)
    y = norm(first(yuloh.to_tensor([[1.0], [2.0]])))
    (head(y + 3) if RANK else y).sum().backward()
    assert head.weight.grad.item() == pytest.approx(3, abs=1e-4)
    assert norm.bias.grad.item() == 2
    del model


@on_ranks(2, 4)
def test_sync_batch_norm_takes_uneven_batches():
    values = np.random.default_rng(0).normal(100, 2, (2 * SIZE, 3, 2))
    weights = np.random.default_rng(1).normal(size=values.shape)
    mine = np.split(np.arange(2 * SIZE), [0, 1, 4][: SIZE - 1] if SIZE > 2 else [1])[RANK]
    layer, x = nn.SyncBatchNorm(3, data_format="NCL").astype("float64"), leaf(values[mine])
    y = layer(x)
    (y * yuloh.to_tensor(weights[mine])).sum().backward()
    mean, variance = values.mean((0, 2), keepdims=True), values.var((0, 2), keepdims=True)
    scaled = (values - mean) / np.sqrt(variance + 1e-5)
    grad = weights - weights.mean((0, 2), keepdims=True)
    grad -= scaled * (weights * scaled).mean((0, 2), keepdims=True)
    assert_close(y, scaled[mine])
    assert_close(x.grad, (grad / np.sqrt(variance + 1e-5))[mine])
    assert_close(layer._variance, 0.9 + 0.1 * variance.ravel())


@on_ranks(2)
def test_model_shares_out_a_dataset(tmp_path):
    x = np.random.default_rng(0).normal(size=(8, 2)).astype("float32")
    data = yuloh.io.TensorDataset([yuloh.to_tensor(x), yuloh.ones([8, 1])])
    model = yuloh.Model(nn.Linear(2, 1, nn.initializer.Constant(RANK), False))
    model.prepare(yuloh.optimizer.SGD(0.1, parameters=model.parameters()), nn.MSELoss())
    model.fit(data, batch_size=2, shuffle=False, verbose=0, save_dir=tmp_path)
    weight = np.zeros((2, 1))
    for rows in np.split(x, 2):
        weight -= 0.1 * 2 * rows.T @ (rows @ weight - 1) / 4
    assert_close(yuloh.load(tmp_path / "final.pdparams")["weight"], weight)
    share = yuloh.io.DataLoader(data, batch_sampler=yuloh.io.DistributedBatchSampler(data, 3))
    assert model.evaluate(share, verbose=0)["loss"] == pytest.approx(
        [np.mean((x @ weight - 1) ** 2)]
    )


def sharded(level, kind="AdamW", model=None, **options):
    model = model or only_the_first_is_started()
    return group_sharded_parallel(
        model, optimizer_of(model, kind), level, segment_size=20, buffer_max_size=1000, **options
    )


@on_ranks(2, 4)
def test_each_stage_of_sharding():
    for level in ("os", "os_g", "p_g_os"):
        model, optimizer, _ = sharded(level)
        assert_matches(train(model, optimizer, RANK, SIZE), model.state_dict())


@on_ranks(4)
def test_sharding_within_replicas_and_with_norms_of_whole_tensors():
    group, across = (
        [dist.new_group(ranks) for ranks in pairs][index]
        for pairs, index in [([[0, 1], [2, 3]], RANK // 2), ([[0, 2], [1, 3]], RANK % 2)]
    )
    for kind in ("Lamb", "Adamax"):
        model, optimizer, _ = sharded("p_g_os", kind, group=group, dp_group=across)
        assert_matches(train(model, optimizer, RANK, SIZE), model.state_dict(), kind)


@on_ranks(2)
def test_sharded_training_resumes(tmp_path):
    for kind in ("AdamW", "Lamb"):
        model, optimizer, _ = sharded("p_g_os", kind)
        losses = train(model, optimizer, RANK, SIZE, range(4))
        save_group_sharded_model(model, tmp_path, optimizer)
        own = copy.deepcopy(optimizer.state_dict())
        for state in (own, yuloh.load(tmp_path / "model.pdopt")):
            model, optimizer, _ = sharded("p_g_os" if state is own else "os", kind, Transformer())
            model.set_state_dict(yuloh.load(tmp_path / "model.pdmodel"))
            optimizer.set_state_dict(state)
            rest = train(model, optimizer, RANK, SIZE, range(4, STEPS))
            assert_matches(losses + rest, model.state_dict(), kind)


@on_ranks(2)
def test_a_sharded_optimizer_shows_its_functions_whole_parameters():
    for level in ("os", "p_g_os"):
        layer = nn.Linear(2, 2, nn.initializer.Constant(0))
        adam = yuloh.optimizer.AdamW(1.0, parameters=layer.parameters(), lr_ratio=lambda p: p.ndim)
        model, adam, _ = group_sharded_parallel(layer, adam, level, segment_size=1)
        model(yuloh.ones([2])).sum().backward()
        adam.step()  # Adam's first step is as long as its rate
        assert_close(layer.weight, np.full((2, 2), -2))
        assert_close(layer.bias, [-1, -1])


@on_ranks(2)
def test_shares_keep_their_digits_when_the_model_is_narrowed_later():
    layer = nn.Linear(2, 1, nn.initializer.Constant(1), False)
    sgd = yuloh.optimizer.SGD(2**-11, parameters=layer.parameters())
    model, sgd, _ = group_sharded_parallel(layer, sgd, "os")
    model, sgd = yuloh.amp.decorate(model, sgd, "O2", "bfloat16")
    for _ in range(8):  # each step is an eighth of the last digit
        model(yuloh.ones([2], "bfloat16")).backward()
        sgd.step()
        sgd.clear_grad()
    assert layer.weight.astype("float32").tolist() == [[1 - 2**-8]] * 2


@on_ranks(2)
def test_stage_three_takes_a_state_dict_by_either_name():
    for method in ("set_state_dict", "load_state_dict"):
        model, _, _ = sharded("p_g_os", model=Transformer())
        getattr(model, method)(first_weights())
        for name, values in first_weights().items():
            assert_close(model.state_dict()[name], values)


@on_ranks(2)
def test_an_overflow_in_one_share_skips_the_step_everywhere():
    layer = nn.Linear(2, 1, nn.initializer.Constant(1), False)
    sgd = yuloh.optimizer.SGD(1.0, parameters=layer.parameters())
    model, sgd, scaler = group_sharded_parallel(layer, sgd, "os", yuloh.amp.GradScaler(True, 4))
    for x, expected in [([1.0, np.inf], [1, 1]), ([1.0, 2.0 * RANK], [0, 0])]:
        scaler.scale(model(yuloh.to_tensor(x))).backward()
        scaler.step(sgd)
        scaler.update()
        sgd.clear_grad()
        assert layer.weight.flatten().tolist() == expected
    assert scaler.state_dict()["scale"] == 2


@on_ranks(2, 4)
def test_stage_three_divides_the_memory():
    @kernels("reference")  # generated kernels keep a pool of buffers
    def measure(shards):
        tracemalloc.start()
        model = nn.Sequential(*[nn.Linear(128, 128) for _ in range(16)])
        adam = yuloh.optimizer.Adam(parameters=model.parameters())
        if shards:
            model, adam, _ = group_sharded_parallel(model, adam, "p_g_os", segment_size=1000)
            assert model.resident_bytes() == 16 * 4 * (128 * 129 // SIZE + 128)
        sizes = []
        for _ in range(2):
            loss = model(yuloh.ones([1, 128])).sum()
            gc.collect()
            arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
            traces = tracemalloc.take_snapshot().filter_traces([arrays]).traces
            sizes.append(sum(trace.size for trace in traces))
            loss.backward()
            adam.step()
            adam.clear_grad(False)
        tracemalloc.stop()
        return np.array(sizes)  # parameters while the tape lives, and then with the slots too

    weights = 16 * 128 * 128 * 4
    assert (measure(False) > [weights, 3 * weights]).all()
    assert (measure(True) < 1.25 * np.array([weights, 3 * weights]) / SIZE).all()
