"""Gradients that store only the rows of an embedding that were used."""

import tracemalloc

import numpy as np
import pytest

import yuloh
from support import assert_close
from yuloh import nn, optimizer, static
from yuloh._backends.cpu.buffers import RECYCLER

START = np.random.default_rng(0).normal(size=(6, 3))
BATCHES = [[[1, 4], [1, 0]], [[2, 2], [4, 2]], [[0, 1], [1, 1]]]


def table(sparse=True, dtype="float64", **options):
    layer = nn.Embedding(6, 3, sparse=sparse, **options)
    layer.weight.data = yuloh.to_tensor(START, dtype)
    return layer


def loss_of(layer, ids):
    return (layer(yuloh.to_tensor(ids)) ** 2).sum() / 2


def gradient(weight, ids):
    return np.bincount(np.ravel(ids), minlength=6)[:, None] * weight


def test_the_gradient_has_rows_and_reads_as_a_dense_one():
    layer = table(padding_idx=0)
    for ids in BATCHES[:2]:
        loss_of(layer, ids).backward()
    grad, expected = layer.weight.grad, gradient(START, BATCHES[:2]) * np.c_[[0, 1, 1, 1, 1, 1]]
    assert grad.rows() == [1, 4, 1, 0, 2, 2, 4, 2]
    assert "rows=[1, 4, 1" in str(grad)
    assert_close(grad, expected)
    assert_close(grad * grad + 1, expected**2 + 1)
    assert grad.is_selected_rows()
    grad.data.scale_(2)
    grad[1] = 7
    expected[1] = 3.5
    assert_close(layer.weight.grad, 2 * expected)


def test_a_tied_weight_and_second_order():
    layer = table()
    loss = loss_of(layer, BATCHES[0]) + loss_of(layer, BATCHES[1])
    [first] = yuloh.grad(loss, layer.weight, create_graph=True)
    [second] = yuloh.grad((first * first).sum() / 2 + layer.weight.sum(), layer.weight)
    assert_close(second, gradient(gradient(START, BATCHES[:2]), BATCHES[:2]) + 1)


def lazy_adam(clip=np.inf):
    weight, mean, squares = START.copy(), 0 * START, 0 * START
    for step, ids in enumerate(BATCHES, 1):
        grad, used = gradient(weight, ids), np.unique(ids)
        grad *= min(1, clip / np.linalg.norm(grad))
        mean[used] = 0.9 * mean[used] + 0.1 * grad[used]
        squares[used] = 0.999 * squares[used] + 0.001 * grad[used] ** 2
        size = np.sqrt(squares[used] / (1 - 0.999**step)) + 1e-8
        weight[used] -= 0.1 * mean[used] / (1 - 0.9**step) / size
    return weight


@pytest.mark.parametrize("mode", ["eager", "whole step", "layer", "scaled", "inspected"])
def test_lazy_adam_leaves_other_rows_alone(mode):
    layer = table()
    adam = optimizer.Adam(
        0.1,
        parameters=layer.parameters(),
        lazy_mode=True,
        grad_clip=nn.ClipGradByGlobalNorm(2.0),
    )
    scaler = yuloh.amp.GradScaler(mode == "scaled", 1024.0)
    forward = yuloh.jit.to_static(layer) if mode == "layer" else layer

    def step(ids):
        scaler.scale((forward(ids) ** 2).sum() / 2).backward()
        if mode == "inspected":
            layer.weight.grad.reshape([-1])
        scaler.step(adam)
        scaler.update()
        adam.clear_grad()

    run = yuloh.jit.to_static(step) if mode == "whole step" else step
    for ids in BATCHES:
        run(yuloh.to_tensor(ids))
    adam.step()  # no row has been used since
    np.testing.assert_allclose(layer.weight.numpy(), lazy_adam(2.0), 1e-6)


def test_a_program_trains_and_fetches():
    layer = table()
    with static.program_guard(program := static.Program()):
        loss = (layer(static.data("ids", [None, 2], "int64")) ** 2).sum() / 2
        [grad] = static.gradients(loss, layer.weight)
        optimizer.Adam(0.1, lazy_mode=True).minimize(loss)
    found = [static.Executor().run(program, {"ids": np.array(ids)}, [grad]) for ids in BATCHES]
    np.testing.assert_allclose(found[0][0], gradient(START, BATCHES[0]))
    np.testing.assert_allclose(layer.weight.numpy(), lazy_adam(), 1e-6)


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({}, lambda g, w: g),
        ({"weight_decay": 0.5}, lambda g, w: g + w / 2),
        ({"grad_clip": nn.ClipGradByValue(0.3)}, lambda g, w: g.clip(-0.3, 0.3)),
        ({"grad_clip": nn.ClipGradByValue(0.3, 0.1)}, lambda g, w: g.clip(0.1, 0.3)),
        ({"grad_clip": nn.ClipGradByNorm(0.3)}, lambda g, w: 0.3 * g / np.linalg.norm(g)),
    ],
)
def test_sgd(options, change):
    layer = table()
    loss_of(layer, BATCHES[0]).backward()
    optimizer.SGD(0.1, layer.parameters(), **options).step()
    assert_close(layer.weight, START - 0.1 * change(gradient(START, BATCHES[0]), START))


def test_clipping_in_place_keeps_the_rows():
    layer, expected = table(), gradient(START, BATCHES[0])
    loss_of(layer, BATCHES[0]).backward()
    assert_close(nn.utils.clip_grad_norm_(layer.parameters(), 1.0, 1), abs(expected).sum())
    assert layer.weight.grad.is_selected_rows()
    np.testing.assert_allclose(layer.weight.grad.numpy(), expected / abs(expected).sum(), 1e-5)


@pytest.mark.parametrize("name", ["Momentum", "Adam", "AdamW", "Adagrad", "RMSProp", "Lamb"])
def test_other_optimizers_see_the_dense_gradient(name):
    layers = table(), table(sparse=False)
    for layer in layers:
        rule = getattr(optimizer, name)(0.1, parameters=layer.parameters())
        for ids in BATCHES:
            loss_of(layer, ids).backward()
            rule.step()
            rule.clear_grad()
    assert_close(layers[0].weight, layers[1].weight.numpy())


def test_master_weights():
    layer = table(dtype="bfloat16")
    adam = optimizer.Adam(0.1, parameters=layer.parameters(), lazy_mode=True, multi_precision=True)
    for ids in BATCHES:
        loss_of(layer, ids).backward()
        adam.step()
        adam.clear_grad()
    assert_close(layer.weight, lazy_adam())


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_step_allocates_nothing_of_the_size_of_the_table(name):
    layer = nn.Embedding(200_003, 9, sparse=True)
    options = {"lazy_mode": True} if name == "Adam" else {}
    clip = nn.ClipGradByGlobalNorm(1.0)
    rule = getattr(optimizer, name)(0.1, parameters=layer.parameters(), grad_clip=clip, **options)
    for ids in BATCHES[:2]:
        loss_of(layer, ids).backward()
        rule.step()
        rule.clear_grad()
    RECYCLER.release()  # a block that is reused would not be seen
    tracemalloc.start()
    try:
        loss_of(layer, BATCHES[2]).backward()
        rule.step()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200_003
