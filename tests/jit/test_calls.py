"""Arguments, results, mutation, aliasing and gradients of static functions."""

import collections
import copy
import dataclasses
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import yuloh
from yuloh import nn
from yuloh.jit import to_static
from yuloh.static import InputSpec

X = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]], "float32")
Pair = collections.namedtuple("Pair", "low high")


def whole(function, **options):
    return to_static(function, full_graph=True, **options)


def tensor(values=X, grad=False):
    return yuloh.to_tensor(values, stop_gradient=not grad)


def check(actual, expected):
    assert_allclose(actual.numpy(), expected, rtol=1e-5, atol=1e-6)


@dataclasses.dataclass
class Batch:
    x: yuloh.Tensor
    scale: float


class Scaled(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(tensor([1.0, 2.0, 3.0]))

    def forward(self, x):
        return x * self.weight


class Decorated(Scaled):
    @to_static(full_graph=True)
    def forward(self, x):
        return super().forward(x) + 1


def test_in_place_updates_are_kept():
    @whole
    def accumulate(x):
        total = x * 2
        total.add_(x)
        return total

    check(accumulate(tensor([1.0, -4.0])), [3, -12])
    check(accumulate(tensor([0.5, 2.0])), [1.5, 6])
    assert accumulate.get_traced_count() == 1


def test_nests_of_arguments_and_results():
    @whole
    def f(batch, table, *, flag):
        y = batch.x * batch.scale + table["shift"][0]
        return {"pair": Pair(y.min(), y.max()), "rest": [flag, None, Batch(y, 2.0), y.shape]}

    for scale in (2.0, 2.0, -0.5):
        result = f(Batch(tensor(), scale), {"shift": [tensor(1.0)]}, flag="yes")
        y = X * scale + 1
        assert result["pair"].low.item() == y.min()
        assert result["rest"][:2] == ["yes", None]
        assert result["rest"][3] == [2, 3]
        check(result["rest"][2].x, y)
        result["rest"].clear()
    assert f.get_traced_count() == 2


def test_equal_numbers_of_other_kinds_are_other_calls():
    f = whole(lambda x, n: x * n)
    ones = yuloh.ones([1], "int64")
    assert [f(ones, n).dtype for n in (1, 1.0)] == [yuloh.int64, yuloh.float32]
    assert [np.signbit(f(tensor([1.0]), n).item()) for n in (0.0, -0.0)] == [False, True]


def test_arrays_become_tensors():
    f = whole(lambda x: yuloh.abs(x))
    check(f(X), abs(X))
    check(f(2 * X), 2 * abs(X))
    assert f.get_traced_count() == 1


def test_modes_are_part_of_the_key():
    layer = whole(nn.Sequential(Scaled(), nn.Dropout(0.5)))
    x = yuloh.ones([64, 3])
    assert (layer(x).numpy() == 0).any()
    layer.eval()
    check(layer(x), np.tile([1, 2, 3], (64, 1)))
    assert not layer(x).stop_gradient
    with yuloh.no_grad():
        assert layer(x).stop_gradient
    product = whole(lambda x: x @ x.T)
    assert product(x).dtype == yuloh.float32
    with yuloh.amp.auto_cast(dtype="bfloat16"):
        assert product(x).dtype == yuloh.bfloat16


def test_an_argument_is_written_and_returned():
    f = whole(lambda x: x.add_(tensor(1.0)))
    base = tensor()
    row = base[1]
    for step in (1, 2):
        assert f(row) is row
        check(base, X + np.array([[0], [step]]))


def test_returned_views_share_memory():
    state = yuloh.zeros([4])

    @whole
    def f(x):
        y = x * 2
        return x[0], y, y.T[1], y, x.detach(), state[1:3]

    for value in (7.0, 8.0):
        x = tensor()
        row, y, column, again, detached, middle = f(x)
        row[0], column[0], detached[1, 1], middle[0] = value, value, value, value
        assert again is y
        assert [x[0, 0].item(), y[0, 1].item(), x[1, 1].item(), state[1].item()] == [value] * 4


def test_arguments_that_share_memory():
    @whole
    def f(a, b):
        a.add_(tensor(1.0))
        return b * 1

    check(f(tensor([0.0, 0.0]), tensor([5.0, 5.0])), [5, 5])
    for _ in range(2):
        x = tensor([0.0, 0.0, 0.0])
        check(f(x[:2], x[1:]), [1, 0])
        check(f(x, x), [2, 2, 1])


def test_an_argument_that_is_also_state():
    state = tensor([1.0])

    @whole
    def f(x):
        state.scale_(2.0)
        return x + 0

    check(f(tensor([5.0])), [5])
    check(f(state), [4])
    check(f(state), [8])


def test_a_reshape_of_a_transposed_argument_is_a_copy():
    @whole
    def f(x):
        x.reshape([-1])[0] = 9.0

    plain, base = tensor(X.T.copy()), tensor()
    f(plain)
    f(base.T)
    assert (plain[0, 0].item(), base[0, 0].item()) == (9, 1)


def test_gradients_reach_parameters_and_arguments():
    layer = whole(Scaled())
    for step in (1, 2):
        x = tensor(grad=True)
        (layer(x * 2) ** 2).sum().backward()
        check(x.grad, 8 * X * [1, 4, 9])
        check(layer.weight.grad, step * 8 * (X**2).sum(0) * [1, 2, 3])
    assert layer.forward.get_traced_count() == 1


def test_higher_orders_respect_detach():
    w = tensor(2.0, grad=True)
    f = whole(lambda x: w * x**3 * x.detach())
    for _ in range(2):
        x = tensor(grad=True)
        y = f(x)
        for expected in (3 * X**3, 6 * X**2, 6 * X):
            [y] = yuloh.grad(y.sum(), x, create_graph=True)
            check(y, w.item() * expected)
        check(yuloh.grad(y.sum(), w)[0], 6 * X.sum())
        w.set_value(np.float32(5))


def test_a_gradient_that_depends_on_its_seed():
    f = whole(lambda x: x.exp())
    x = tensor(grad=True)
    [first] = yuloh.grad((f(x) ** 2).sum(), x, create_graph=True)
    check(yuloh.grad(first.sum(), x)[0], 4 * np.exp(2 * X))


def test_an_unused_result_leaves_its_parameters_without_gradients():
    a, b = tensor(2.0, grad=True), tensor(3.0, grad=True)
    first, _, count = whole(lambda x: (x * a, x * b, (x > 0).sum()))(tensor())
    first.sum().backward()
    assert (a.grad.item(), b.grad, count.stop_gradient) == (X.sum(), None, True)


def test_the_backward_pass_uses_the_mask_of_its_own_call():
    f = whole(lambda x: nn.functional.dropout(x, 0.5))
    x = yuloh.ones([200]).requires_grad_()
    first, second = f(x), f(x)
    yuloh.seed(5)
    first.sum().backward()
    assert_array_equal(x.grad.numpy(), first.numpy())
    assert (first.numpy() != second.numpy()).any()


def test_a_saved_argument_that_has_changed_is_an_error():
    w, x = tensor(2.0, grad=True), tensor()
    y = whole(lambda x: x * w)(x)
    x.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_written_argument_gets_its_history():
    w = tensor(2.0, grad=True)

    @whole
    def f(x):
        x.multiply_(w)

    leaf = tensor(grad=True)
    x = leaf * 3
    f(x)
    x.sum().backward()
    check(x, 6 * X)
    check(leaf.grad, np.full((2, 3), 6))
    check(w.grad, 3 * X.sum())


def test_backward_inside_reaches_leaf_arguments():
    @whole
    def f(x):
        x.stop_gradient = False
        loss = (x**2).sum()
        loss.backward()
        return loss

    x = tensor()
    for step in (1, 2, 3):
        loss = f(x)
        check(x.grad, 2 * step * X)
    assert not x.stop_gradient
    assert not loss.stop_gradient
    with pytest.raises(RuntimeError, match="has run before"):
        loss.backward()


def test_backward_into_the_callers_tape_runs_eagerly():
    f = to_static(lambda x, y: yuloh.grad(y.sum(), x)[0])
    x = tensor(grad=True)
    with pytest.warns(UserWarning, match="ran before the call"):
        check(f(x, x**2), 2 * X)


def test_hooks_run_once():
    layer = Scaled()
    layer.weight.register_hook(lambda g: g * 10)

    @whole
    def f(x):
        y = layer(x)
        y.register_hook(lambda g: g * 2)
        return y + 1

    f(tensor()).sum().backward()
    check(layer.weight.grad, 20 * X.sum(0))


def test_a_hook_that_is_added_later_is_seen():
    w = tensor(1.0, grad=True)
    step = whole(lambda x: (x * w).sum().backward())
    step(tensor())
    w.clear_grad()
    w.register_hook(lambda g: -g)
    step(tensor())
    check(w.grad, -X.sum())


def test_py_layer():
    class Cube(yuloh.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 5 * ctx.saved_tensor()[0] ** 2 * grad

    x = tensor(grad=True)
    [grad] = yuloh.grad(whole(lambda x: Cube.apply(x + 0))(x).sum(), x, create_graph=True)
    check(grad, 5 * X**2)
    check(yuloh.grad(grad.sum(), x)[0], 10 * X)


def test_shapes_that_depend_on_values():
    f = whole(lambda x: x[x > 0] * 2)
    for values in (X, -X - 2):
        x = tensor(values, grad=True)
        y = f(x)
        y.sum().backward()
        check(y, 2 * values[values > 0])
        check(x.grad, 2 * (values > 0))


def test_methods_belong_to_their_instances():
    first = Decorated()
    check(first(tensor()), X * [1, 2, 3] + 1)
    for second in (copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        second.weight.set_value(np.zeros(3, "float32"))
        check(second(tensor()), np.ones((2, 3)))
    check(first(tensor()), X * [1, 2, 3] + 1)
    assert first.forward.get_traced_count() == 1


def test_a_copy_of_a_static_layer_is_on_its_own():
    first = whole(Scaled())
    first(tensor())
    for second in (copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        second.weight.set_value(np.zeros(3, "float32"))
        check(second(tensor()), np.zeros((2, 3)))
        assert second.forward.get_traced_count() == 1


def test_static_functions_nest():
    inner = Decorated()
    outer = whole(lambda x: inner(x) * 2)
    for _ in range(3):
        check(outer(tensor()), 2 * (X * [1, 2, 3] + 1))
    assert (outer.get_traced_count(), inner.forward.get_traced_count()) == (1, 0)


def test_input_spec_checks_arguments():
    f = whole(lambda x, n: x * n, input_spec=[InputSpec([None, 3])])
    check(f(n=2, x=tensor()), 2 * X)
    with pytest.warns(UserWarning, match=r"'x' must have shape \[-1, 3\], not \[3, 2\]"):
        check(f(tensor(X.T), 2), 2 * X.T)
    with pytest.raises(ValueError, match=r"'x' must have shape \[-1, 3\], not \[3\]"):
        f(tensor(X[0]), 2)
    with pytest.raises(ValueError, match="must be float32, not float64"):
        f(tensor(X.astype("float64")), 2)


def test_the_functions_own_error_comes_through():
    def f(x):
        return x @ x

    for static in (to_static(f), whole(f)):
        with pytest.raises(ValueError, match="matmul") as caught:
            static(tensor())
        assert f.__code__.co_firstlineno in [entry.lineno for entry in caught.traceback]


def test_the_cache_is_bounded():
    f = whole(lambda x: x)
    for kept in (8, 64):  # few for shapes that have come once, and more once they come back
        for length in range(1, 80):
            f(yuloh.zeros([length]))
        assert len(f._cache.traces) == kept


def test_threads():
    layer, wrong = whole(Scaled()), []

    def work(number):
        for rows in range(1, 20):
            x = tensor(np.full((rows % 3 + 1, 3), number, "float32"), grad=True)
            y = layer(x)
            [grad] = yuloh.grad((y * y).sum(), x)
            if grad[0].tolist() != [2 * number, 8 * number, 18 * number]:
                wrong.append(number)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert (wrong, layer.forward.get_traced_count()) == ([], 3)


def test_switches_and_attributes(capsys):
    def f(x):
        return x + 1 if yuloh.in_dynamic_mode() else x - 1

    static = whole(f)
    yuloh.jit.enable_to_static(False)
    try:
        check(static(tensor()), X + 1)
    finally:
        yuloh.jit.enable_to_static(True)
    yuloh.jit.set_verbosity(1, also_to_stdout=True)
    try:
        check(static(tensor()), X - 1)
    finally:
        yuloh.jit.set_verbosity(0)
    assert "has been traced" in capsys.readouterr().out
    assert (static.__name__, static.dygraph_function, static.rollback()) == ("f", f, f)
    assert static.code.startswith("def f(x):")
    concrete = static.concrete_program
    [result] = yuloh.static.Executor().run(concrete.main_program, {"x0": X}, concrete.outputs)
    assert_allclose(result, X - 1)


def test_rollback_of_a_layer():
    for layer in (whole(Scaled()), Decorated()):
        layer.forward.rollback()
        assert not isinstance(layer.forward, yuloh.jit.StaticFunction)


def test_explain_runs_nothing():
    state, w = yuloh.zeros([4096]), tensor(1.0, grad=True)
    text = whole(lambda x: state.add_(x).tanh() * w).explain(yuloh.ones([4096]))
    assert "tanh" in text
    assert "The backward pass" in text
    assert not state.any()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"backend": "x"}, ValueError),
        ({"fullgraph": True}, TypeError),
        ({"input_spec": 3}, TypeError),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error, match="to_static"):
        to_static(abs, **options)
