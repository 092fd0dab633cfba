"""Open dimensions, state and randomness in graphs."""

import numpy as np
import pytest

import yuloh
from support import assert_close, leaf
from yuloh import extend, nn, static
from yuloh._array.dims import open_dim, resolve
from yuloh._engine.traced import trace
from yuloh.nn import functional as F


def types(*shapes, dtype=yuloh.float32):
    return tuple(extend.array_type(shape, dtype) for shape in shapes)


def test_open_lengths_simplify_and_evaluate():
    n, m = open_dim(), open_dim()
    assert n * 6 // 2 == 3 * n
    assert n * m * 4 // (2 * m) == n + n
    assert (2 * n + 1) // 2 == n
    assert n - n == 0
    assert n != m
    for function in (
        lambda a, b: (a - 3) // 2 + b % 4,
        lambda a, b: 0.5 * a / b,
        lambda a, b: a**-0.5,
    ):
        assert resolve(function(n, m), {n: 8, m: 7}) == function(8, 7)


@pytest.mark.parametrize("force", [int, float, bool, range, lambda n: n > 2])
def test_forcing_an_open_length_names_the_line(force):
    with pytest.raises(TypeError, match=r"test_tracing\.py:\d+ needs the number"):
        force(open_dim())


def test_one_trace_serves_every_batch_and_height():
    def halves(x):
        batch, height = x.shape[:2]
        return [x.reshape([batch, height // 2, -1])[:, -1] * (0.5 * height)]

    graph = trace(halves, types((open_dim(), open_dim(), 3)))
    for batch, height in (2, 4), (5, 6):
        x = np.random.default_rng(0).random((batch, height, 3), "float32")
        [y] = graph((yuloh.to_tensor(x),))
        assert_close(y, x.reshape(batch, height // 2, -1)[:, -1] * 0.5 * height)


def test_an_open_length_may_turn_out_to_broadcast():
    program = static.Program()
    with static.program_guard(program):
        x, y = static.data("x", [None, 2]), static.data("y", [-1, 2])
        x.stop_gradient = False
        assert x.shape == [-1, 2]
        [grad] = static.gradients((x * y).sum(), x)
    ys = np.arange(6, dtype="float32").reshape(3, 2)
    for rows, expected in (3, ys), (1, ys.sum(0, keepdims=True)):
        [found] = static.Executor().run(program, {"x": ys[:rows], "y": ys}, [grad])
        np.testing.assert_array_equal(found, expected)


def test_captured_tensors_are_inputs_with_write_backs():
    total, step = yuloh.zeros([3]), yuloh.ones([])
    tail = total[1:]

    def advance(x):
        tail.add_(x * step)
        scratch = yuloh.to_tensor([1.0])
        return [scratch.add_(total.sum())]

    graph = trace(advance, types((2,)))
    assert total.tolist() == [0, 0, 0]
    assert graph((yuloh.to_tensor([1.0, 2.0]),))[0].tolist() == [4]
    step.fill_(10)
    assert graph((yuloh.to_tensor([1.0, 2.0]),))[0].tolist() == [34]
    assert (total.tolist(), tail.tolist()) == ([0, 11, 22], [11, 22])
    step.data = yuloh.zeros([])
    assert graph((yuloh.to_tensor([1.0, 2.0]),))[0].tolist() == [34]


def test_a_graph_that_swaps_and_shifts_its_state_reads_the_old_values():
    a, b = yuloh.arange(5000.0), yuloh.zeros([5000])

    def swap():
        old = a.clone()
        a[...] = b
        b[...] = old[::-1]
        b[1:] = b[:-1]
        return []

    trace(swap, ())(())
    assert_close(a, np.zeros(5000))
    assert_close(b, np.r_[4999, np.arange(4999, 0, -1)])


def test_whether_a_gradient_exists_is_guarded():
    w = leaf([1.0, 2.0], "float32")

    def accumulate(x):
        (w * x).sum().backward()
        return []

    x = yuloh.to_tensor([3.0, 4.0])
    first = trace(accumulate, types((2,)))
    assert w.grad is None
    first((x,))
    assert not first.holds()
    later = trace(accumulate, types((2,)))
    later((x,))
    later((x,))
    assert_close(w.grad, [9, 12])


def test_a_traced_training_step_follows_its_schedule():
    rng = np.random.default_rng(0)
    data, weight = rng.normal(size=(4, 30, 20)).astype("float32"), np.ones((20, 1), "float32")
    layer = nn.Linear(20, 1, nn.initializer.Constant(1), bias_attr=False)
    schedule = yuloh.optimizer.lr.StepDecay(0.1, 1, 0.5)
    optimizer = yuloh.optimizer.Momentum(schedule, 0.9, layer.parameters())

    def step(x):
        (layer(x) ** 2).mean().backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return []

    graph, velocity = trace(step, types((open_dim(), 20))), 0
    for index, x in enumerate(data):
        graph((yuloh.to_tensor(x),))
        schedule.step()
        velocity = 0.9 * velocity + 2 * x.T @ (x @ weight) / len(x)
        weight = weight - 0.1 * 0.5**index * velocity
    assert_close(layer.weight, weight)


def test_a_graph_draws_the_numbers_that_eager_code_does():
    def noisy(x):
        return [F.dropout(x, 0.3) + yuloh.rand([x.shape[0], 1])]

    x = yuloh.ones([40, 100])
    yuloh.seed(5)
    eager = [noisy(x)[0].numpy() for _ in range(2)]
    yuloh.seed(5)
    graph = trace(noisy, types((open_dim(), 100)))
    for expected in eager:
        np.testing.assert_array_equal(graph((x,))[0].numpy(), expected)
    assert not np.array_equal(*eager)


def test_a_composite_is_one_named_node():
    program = static.Program()
    with static.program_guard(program):
        F.softmax(static.data("x", [None, 3]))
    assert [node.op.name for node in program._tracer.nodes] == ["softmax"]
    assert "float32[?, 3] = softmax(%x, axis=1)" in str(program)


@pytest.mark.parametrize("rows", [3, 3000])
def test_an_error_at_run_time_names_the_line_that_built_the_node(rows):
    program = static.Program()
    with static.program_guard(program):
        picked = yuloh.ones([rows, 2])[static.data("i", [None], "int64")]
    with pytest.raises(IndexError) as caught:
        static.Executor().run(program, {"i": np.array([rows])}, [picked])
    assert "test_tracing.py" in caught.value.__notes__[-1]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "the feed lacks 'x'"),
        ({"x": np.ones((2, 4), "float32")}, r"'x' must have shape \[-1, 3\], not \[2, 4\]"),
        ({"x": np.ones((2, 3))}, "'x' must be float32, not float64"),
    ],
)
def test_a_bad_feed_is_named(feed, message):
    program = static.Program()
    with static.program_guard(program):
        y = yuloh.cos(static.data("x", [None, 3]))
    with pytest.raises(ValueError, match=message):
        static.Executor().run(program, feed, [y])


def test_a_value_of_a_program_has_no_numbers_outside_it():
    with static.program_guard(static.Program()):
        x = static.data("x", [1])
    for use in (float, yuloh.cos, lambda x: x.zero_()):
        with pytest.raises(TypeError, match="part of a graph"):
            use(x)


def test_a_program_trains_the_parameters_that_fc_makes():
    program, x = static.Program(), np.arange(12, dtype="float32").reshape(2, 2, 3) / 10
    with static.program_guard(program):
        ones = nn.initializer.Constant(1)
        loss = static.nn.fc(static.data("x", [None, 2, 3]), 1, 1, ones, activation="relu").sum()
        yuloh.optimizer.SGD(0.01).minimize(loss)
    losses = [static.Executor().run(program, {"x": x}, [loss])[0] for _ in range(2)]
    np.testing.assert_allclose(
        losses, [x.sum(), x.sum() - 0.01 * ((x.sum(0) ** 2).sum() + 4)], 1e-6
    )
