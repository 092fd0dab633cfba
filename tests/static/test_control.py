"""Branches and loops in a graph, against formulas."""

import _thread
import signal
import threading

import numpy as np
import pytest

import yuloh
from yuloh import static
from yuloh._ops.control import cond, while_loop
from yuloh.tensor import array_length, array_read, array_write, create_array

X = np.array([0.5, -1.5, 2.0])


def built(function, **shapes):
    """Return `function` as a program that takes its float64 inputs by name."""
    main = static.Program()
    with static.program_guard(main):
        inputs = [static.data(name, shape, "float64") for name, shape in shapes.items()]
        for x in inputs:
            x.stop_gradient = False
        outputs = function(*inputs)
    executor = static.Executor()
    return lambda **feed: executor.run(main, {k: np.float64(v) for k, v in feed.items()}, outputs)


def derivatives(y, x, orders=3):
    found = [y]
    for _ in range(orders):
        [grad] = static.gradients(found[-1].sum(), x)
        found.append(grad)
    return found


def check(got, *expected):
    assert len(got) == len(expected)
    for a, b in zip(got, expected, strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=1e-6)


def test_known_conditions_are_plain_python():
    x = yuloh.to_tensor([1.0])
    assert cond(x > 0, lambda: "yes", lambda: 1 / 0) == "yes"
    assert while_loop(lambda i: i < 3, lambda i: i + 1, [0]) == [3]
    with pytest.raises(ValueError, match="one element"):
        cond(yuloh.ones([2]), list, list)


def test_a_branch_has_gradients_of_every_order():
    run = built(lambda x, p: derivatives(cond(p > 0, lambda: x**4, x.sin), x), x=[None], p=[])
    check(run(x=X, p=1), X**4, 4 * X**3, 12 * X**2, 24 * X)
    check(run(x=X, p=-1), np.sin(X), np.cos(X), -np.sin(X), -np.cos(X))


def test_a_loop_has_gradients_of_every_order():
    def power(x, n):
        _, y = while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * x), [0, yuloh.ones_like(x)])
        return derivatives(y, x)

    run = built(power, x=[None], n=[])
    check(run(x=X, n=4), X**4, 4 * X**3, 12 * X**2, 24 * X)
    check(run(x=X[:2], n=0), [1, 1], [0, 0], [0, 0], [0, 0])


def test_gradients_in_a_branch_respect_detach_and_py_layers():
    class Tripled(yuloh.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x + 0

        @staticmethod
        def backward(ctx, g):
            return 3 * g

    def function(x, p):
        return derivatives(cond(p > 0, lambda: x * x.detach(), lambda: Tripled.apply(x)), x, 1)

    run = built(function, x=[3], p=[])
    check(run(x=X, p=1), X * X, X)
    check(run(x=X, p=0), X, [3, 3, 3])


def test_writes_through_views_reach_outside_with_their_gradients():
    def function(x, p):
        y = x * 1
        tail = y[1:]

        def change():
            y[2:].multiply_(x[:1])
            return tail * 2

        z = cond(p > 0, change, lambda: tail + 0)
        return [y, z, *static.gradients([tail.sum(), z.sum()], x)]

    run = built(function, x=[3], p=[])
    check(run(x=X, p=1), [0.5, -1.5, 1], [-3, 2], [6, 3, 1.5])
    check(run(x=X, p=0), X, X[1:], [0, 2, 2])


def test_a_loop_fills_a_buffer_from_outside():
    def function(x):
        sums = yuloh.zeros([4], "float64")

        def body(i):
            sums[i + 1] = sums[i] + x[i] ** 2
            return i + 1

        while_loop(lambda i: i < 3, body, [yuloh.zeros([], "int64")])
        return derivatives(sums, x, 2)

    check(built(function, x=[3])(x=X), [0, *np.cumsum(X**2)], 2 * X * [3, 2, 1], [6, 4, 2])


def test_a_variable_that_is_written_in_place_is_the_callers_own():
    def function(n):
        i = yuloh.zeros([1], "float64")
        [same] = while_loop(lambda i: i < n, lambda i: [yuloh.increment(i)], [i])
        assert same is i
        return [i]

    check(built(function, n=[])(n=2.5), [3])


def test_lengths_that_differ_become_open():
    def function(x, n):
        chosen = cond(n > 1, lambda: x[:1], lambda: x * 2)
        _, doubled = while_loop(
            lambda i, y: i < n, lambda i, y: (i + 1, yuloh.concat([y, y * 2])), [0, x]
        )
        assert chosen.shape == doubled.shape == [-1]
        return [chosen, *derivatives(doubled, x, 1)]

    run = built(function, x=[3], n=[])
    check(run(x=X, n=2), X[:1], np.concatenate([X, 2 * X, 2 * X, 4 * X]), [9, 9, 9])
    check(run(x=X, n=0), 2 * X, X, [1, 1, 1])


def test_open_lengths_from_outside_resolve_inside():
    def function(x, p):
        twice = yuloh.concat([x, x])
        y = cond(p > 0, lambda: twice.reshape([2, -1]).mean(0), lambda: yuloh.zeros_like(x))
        return derivatives(y, x, 1)

    run = built(function, x=[None], p=[])
    check(run(x=X, p=1), X, [1, 1, 1])
    check(run(x=X[:2], p=0), [0, 0], [0, 0])


def test_nested_control_flow_counts_collatz_steps():
    def function(n):
        def body(n, steps):
            return cond(n % 2 == 0, lambda: n / 2, lambda: 3 * n + 1), steps + 1

        return while_loop(lambda n, _: n > 1, body, [n, 0])[1:]

    check(built(function, n=[])(n=27), 111)


@pytest.mark.parametrize("form", ["array", "list"])
def test_lists_grow_in_a_loop(form):
    def function(x, n):
        array = create_array("float64")

        def body(i, items):
            if form == "array":
                array_write(x * (i + 1), i, array)
            else:
                items.append(x * (i + 1))
            return i + 1, items

        _, items = while_loop(lambda i, _: i < n, body, [0, []])
        items = array if form == "array" else items
        length = yuloh.to_tensor(array_length(items))
        joined = yuloh.concat(items)
        return [
            length,
            array_read(items, 1),
            items[-1],
            yuloh.stack(items, 1),
            *derivatives(joined, x, 1),
        ]

    rows = np.outer([1, 2, 3], X)
    run = built(function, x=[None], n=[])
    check(run(x=X, n=3), 3, 2 * X, 3 * X, rows.T, rows.ravel(), [6, 6, 6])
    with pytest.raises(ValueError, match="position 1 is not in the range"):
        run(x=X, n=1)


@pytest.mark.parametrize("loops", [False, True])
def test_an_optimizer_steps_inside(loops):
    w = yuloh.create_parameter([3], "float64", default_initializer=yuloh.nn.initializer.Constant(1))
    optimizer = yuloh.optimizer.Momentum(0.125, 0.5, parameters=[w])

    def step(i=0):
        (w * w).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return i + 1

    def function(n):
        if loops:
            return while_loop(lambda i: i < n, step, [0])
        return [cond(n > 0, step, lambda: 0)]

    run = built(function, n=[])
    check(run(n=0), 0)
    check([w.numpy()], [1, 1, 1])
    w.clear_gradient(False)
    check(run(n=2), 2 if loops else 1)
    check([w.numpy()], [0.4375 if loops else 0.75] * 3)


def test_random_numbers_advance_as_they_do_eagerly():
    def function(n):
        def body(i, total):
            return i + 1, total + yuloh.rand([2])

        _, total = while_loop(lambda i, _: i < n, body, [0, yuloh.zeros([2])])
        return [total, yuloh.rand([2])]

    run = built(function, n=[])
    yuloh.seed(3)
    draws = yuloh.rand([4, 2]).numpy()
    yuloh.seed(3)
    check(run(n=3), draws[:3].sum(0), draws[3])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: cond(x[0] > 0, lambda: x, x.sum), r"float64\[3\] tensor, and the other a"),
        (lambda x: cond(x[0] > 0, lambda: x, lambda: None), "and the other None"),
        (lambda x: cond(x > 0, list, list), "one element"),
        (lambda x: while_loop(lambda y: y[0] > 0, lambda y: y > 0, [x]), "into a bool"),
        (lambda x: while_loop(lambda y: y[0] > 0, lambda y: (y, y), [x]), "returns 2"),
    ],
)
def test_paths_that_disagree_are_refused(function, message):
    with pytest.raises(ValueError, match=message):
        built(function, x=[3])


def test_only_the_first_round_writes_a_variable_that_is_then_replaced():
    def function(x, n):
        start = x + 0
        _, y = while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y.add_(1) * 2), [0, start])
        return [start, *derivatives(y, x, 1)]

    run = built(function, x=[3], n=[])
    check(run(x=X, n=3), X + 1, 8 * X + 14, [8, 8, 8])
    check(run(x=X, n=0), X, X, [1, 1, 1])


def test_row_sparse_gradients_add_up_in_a_loop():
    table = yuloh.nn.Embedding(3, 1, sparse=True)

    def body(i):
        table(i.reshape([1])).sum().backward()
        return i + 1

    built(lambda n: while_loop(lambda i: i < n, body, [0]), n=[])(n=2)
    check([table.weight.grad.numpy()], [[1], [1], [0]])


def test_control_flow_works_inside_a_fused_operation():
    @yuloh.extend.fused
    def halved(x):
        [y] = while_loop(
            lambda y: y.max() > 1, lambda y: cond(y[0] > 2, lambda: y / 4, lambda: y / 2), [x]
        )
        return y

    x = yuloh.to_tensor(np.full(300, 7.0), stop_gradient=False)
    y = halved(x)
    check([y.numpy(), yuloh.grad(y, x)[0].numpy()], np.full(300, 7 / 8), np.full(300, 1 / 8))


def test_an_endless_loop_can_be_interrupted(request):
    # A job in the background starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    run = built(lambda x: while_loop(lambda y: y > 0, lambda y: y * 1, [x]), x=[])
    run(x=0)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.5, _thread.interrupt_main).start()
        run(x=1)
