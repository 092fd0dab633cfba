"""Graphs whose lengths depend on values: what is compiled, how often, and what it gives."""

import numpy as np
import pytest

import yuloh
from support import kernels
from yuloh import extend, nn
from yuloh._backends.cpu import program
from yuloh.jit import to_static


@pytest.fixture
def compiled(monkeypatch):
    """Collect the graphs that are compiled."""
    found, compile_graph = [], program.compile_graph
    monkeypatch.setattr(
        program, "compile_graph", lambda g, *rest: found.append(g) or compile_graph(g, *rest)
    )
    return found


def with_positives(count, seed):
    rng = np.random.default_rng(seed)
    x = -rng.uniform(0.1, 1, 60)
    x[rng.permutation(60)[:count]] *= -1
    return x.astype("float32").reshape(6, 10)


def test_only_lengths_that_come_back_are_compiled(compiled):
    @to_static(full_graph=True)
    def function(x):
        chosen = (x * 2)[x > 0]
        return chosen.exp(), (x + chosen.mean()).tanh(), x.T

    counts = []
    for seed, count in enumerate([5, 7, 9, 7, 7]):
        x = with_positives(count, seed)
        chosen = 2 * x[x > 0]
        expected = np.exp(chosen), np.tanh(x + chosen.mean()), x.T
        for got, wanted in zip(function(yuloh.to_tensor(x)), expected, strict=True):
            np.testing.assert_allclose(got.numpy(), wanted, 1e-5, 1e-6)
        counts.append(len(compiled))
    assert counts == [2, 2, 2, 3, 3]
    assert "Stage 4" in function.explain(yuloh.to_tensor(x))


def test_lengths_that_depend_on_such_lengths():
    @to_static(full_graph=True)
    def function(x):
        first = x[x > 0]
        second = first[first > first.mean()]
        where = yuloh.nonzero(x < -second.min())
        return where, where, second.sum() / where.shape[0]

    for seed in 0, 1, 0, 0:
        x = with_positives(20, seed)
        second = x[x > x[x > 0].mean()]
        where, again, ratio = function(yuloh.to_tensor(x))
        np.testing.assert_array_equal(where.numpy(), np.argwhere(x < -second.min()))
        assert again is where
        assert ratio.item() == pytest.approx(second.sum() / len(where), 1e-5)


def test_a_step_with_a_masked_loss():
    def train(wrap):
        yuloh.seed(0)
        net = nn.Sequential(nn.Linear(10, 10), nn.BatchNorm1D(10))
        optimizer = yuloh.optimizer.Momentum(0.1, parameters=net.parameters())

        @wrap
        def step(x):
            errors = (net(x) - 1)[x > 0] ** 2
            errors.mean().backward()
            optimizer.step()
            optimizer.clear_grad()
            return errors.detach()

        batches = [with_positives(count, seed) for seed, count in enumerate([9, 4, 9, 9, 0, 4])]
        results = [step(yuloh.to_tensor(x)) for x in batches]
        return [x.numpy() for x in (*results, *net.state_dict().values())]

    with kernels("reference"):
        expected = train(lambda step: step)
    for got, wanted in zip(train(to_static(full_graph=True)), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-5)


def test_a_table_is_kept_until_its_source_is_written():
    calls = []
    order = extend.Primitive(
        "order",
        infer=lambda keys: keys.spec,
        kernel=lambda keys: calls.append(1) or np.argsort(keys),
    )

    @to_static(full_graph=True)
    def function(keys, x):
        [table] = extend.derived(order, keys)
        return table, x[table] * 2

    keys, x = yuloh.to_tensor([2, 0, 1]), yuloh.to_tensor([1.0, 2.0, 3.0])
    for _ in range(3):
        table, y = function(keys, x)
        assert (table.tolist(), y.tolist(), len(calls)) == ([1, 2, 0], [4, 6, 2], 1)
        table[:] = 0
    keys[0] = -1
    assert (function(keys, x)[1].tolist(), len(calls)) == ([2, 4, 6], 2)
