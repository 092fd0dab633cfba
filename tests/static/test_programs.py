"""Programs: training, clones, names, scopes and the steps that call Python."""

import pickle

import numpy as np
import pytest

import yuloh
from yuloh import base, nn, static
from yuloh.nn.initializer import Assign, Constant

X = np.array([[1, 2], [3, 6], [-1, 1], [5, -1]], "float32")
W = np.array([[0.5], [-0.25]], "float32")


@pytest.fixture
def main():
    program = static.Program()
    with static.program_guard(program, static.Program()), yuloh.utils.unique_name.guard():
        yield program


def run(program, fetch=(), scope=None, **feed):
    return static.Executor().run(program, feed, fetch, scope=scope)


def close(got, expected, tolerance=1e-5):
    np.testing.assert_allclose(got, expected, tolerance, tolerance)


def regression():
    """Return the loss of a linear map from `W`, whose gradient is `gradient`."""
    y = static.nn.fc(static.data("x", [None, 2]), 1, 1, yuloh.ParamAttr("w", Assign(W)), False)
    return (y * y).mean()


def gradient(w):
    return 2 * X.T @ X @ w / len(X)


def test_minimize_follows_a_schedule(main):
    schedule = yuloh.optimizer.lr.ExponentialDecay(0.01, 0.5)
    yuloh.optimizer.SGD(schedule).minimize(regression())
    w = W
    for rate in (0.01, 0.005, 0.0025):
        grad, new = run(main, ["w@GRAD", "w"], x=X)
        schedule.step()
        close(grad, gradient(w))
        close(new, w := w - rate * gradient(w))


def test_append_backward_leaves_out_what_is_barred(main):
    bias = static.create_parameter([1], "float32", "b", is_bias=True)
    loss = regression() + bias.sum()
    [(param, grad)] = static.append_backward(loss, no_grad_set={"b"})
    assert param.name == "w"
    close(run(main, grad, x=X)[0], gradient(W))
    assert [p.name for p, _ in static.append_backward(loss, ["b"])] == ["b"]


@pytest.mark.parametrize("in_branch", [False, True])
def test_a_clone_for_testing_switches_modes_and_learns_nothing(main, in_branch):
    x, norm = static.data("x", [None, 2]), nn.BatchNorm1D(2, momentum=0.5, epsilon=0.0)
    steps = static.create_global_var([], 0, "int64", persistable=True)
    steps.add_(1)

    def forward():
        return nn.functional.dropout(norm(x), 0.5, mode="downscale_in_infer")

    y = static.nn.cond(x.sum() > 0, forward, lambda: x) if in_branch else forward()
    yuloh.optimizer.SGD(0.0).minimize(y.sum())
    yuloh.optimizer.SGD(0.25).minimize(norm.bias.sum() + x.sum())
    test = main.clone(for_test=True)
    assert test.num_ops() < main.num_ops()
    assert "dropout" in str(main)
    assert "dropout" not in str(test)
    run(main, x=X)
    mean, variance, random = X.mean(0) / 2, (1 + X.var(0)) / 2, yuloh.get_rng_state()
    for _ in range(2):
        close(run(test, [y], x=X)[0], ((X - mean) / np.sqrt(variance) - 0.25) / 2)
    assert yuloh.get_rng_state() == random
    assert steps.item() == 3
    assert (run(main, [y], x=np.tile(X, (20, 1)))[0] == 0).any()


def test_a_clone_for_testing_switches_the_dropout_of_attention(main):
    x = static.data("x", [1, 4, 1, 2])
    y = nn.functional.scaled_dot_product_attention(x * 0, x, x, dropout_p=0.5)
    [got] = run(main.clone(for_test=True), y, x=X.reshape(1, 4, 1, 2))
    close(got.reshape(4, 2), np.tile(X.mean(0), (4, 1)))


def test_a_clone_goes_on_separately(main):
    loss = regression()
    twin = main.clone()
    with static.program_guard(twin):
        yuloh.optimizer.SGD(0.01).minimize(loss)
    later = loss * 2
    close(run(main, ["w", later], x=X)[0], W)
    close(run(twin, "w", x=X)[0], W - 0.01 * gradient(W))
    with pytest.raises(ValueError, match="not part of this program"):
        run(twin, later, x=X)


def test_pruning_steps_only_if_the_optimizer_is_fetched(main):
    loss = regression()
    ops, _ = yuloh.optimizer.SGD(0.01).minimize(loss)
    executor, [w] = static.Executor(), main.all_parameters()
    executor.run(
        static.CompiledProgram(main, static.BuildStrategy()), {"x": X}, loss, use_prune=True
    )
    close(w.numpy(), W)
    executor.run(main, {"x": X}, [loss, ops], use_prune=True)
    close(w.numpy(), W - 0.01 * gradient(W))


def test_scopes_keep_their_own_state(main):
    yuloh.optimizer.Momentum(0.01, 0.5).minimize(regression())
    first, second = static.Scope(), static.Scope()
    first.var("w").get_tensor().set(2 * W)
    second.var("w").get_tensor().set(W)
    second.find_var("w_velocity_0").get_tensor().set(0 * W)
    close(run(main, "w", first, x=X)[0], 2 * W - 0.02 * gradient(W))
    with static.scope_guard(second):
        assert static.global_scope() is second
        close(main.state_dict()["w"].numpy(), W)
        close(main.state_dict("opt")["w_velocity_0"].numpy(), 0 * W)
        close(run(main, "w", x=X)[0], W - 0.01 * gradient(W))
    close(main.all_parameters()[0].get_value(first).numpy(), 2 * W - 0.02 * gradient(W))
    with pytest.raises(ValueError, match=r"float32\[2, 1\], but the array is float32\[4, 2\]"):
        first.var("w").get_tensor().set(X)


def test_programs_with_one_startup_program_share_parameters_by_name():
    startup, programs = static.Program(), [static.Program(), static.Program()]
    for program in programs:
        with static.program_guard(program, startup), yuloh.utils.unique_name.guard():
            static.nn.fc(static.data("x", [None, 2]), 3)
    assert all(a is b for a, b in zip(*(p.all_parameters() for p in programs), strict=True))
    with static.program_guard(programs[0]), pytest.raises(ValueError, match=r"'fc_0.w_0' is"):
        static.create_parameter([5], "float32", "fc_0.w_0")


def test_a_program_can_be_looked_into(main):
    x = static.data("x", [None, 2])
    with static.name_scope("outer"), static.name_scope("inner"), static.device_guard("cpu"):
        y = yuloh.exp(x, name="y")
    static.nn.cond(y.sum() > 0, x.sin, x.cos)
    block = main.global_block()
    first = block.ops[0]
    assert (first.type, first.attr("op_namescope"), first.attr("op_device")) == (
        "exp", "/outer/inner/", "cpu",
    )  # fmt: skip
    assert [[op.type for op in b.ops] for b in main.blocks[1:]] == [["sin"], ["cos"]]
    assert "%y: float32[?, 2] = exp(%x)" in str(main)
    assert __file__ in main.to_string(True, with_details=True)
    assert block.var("y") is y
    assert isinstance(y, static.Variable)
    assert main.list_vars()[0] is x
    close(run(main, main.get_value_by_op_id(first.id()), x=X)[0], np.exp(X))
    with static.program_guard(other := static.Program()):
        mapping = {"x": static.Variable(other.global_block(), name="z", shape=[4, 2]) * 2}
        main.copy_to_block(mapping, other.global_block())
    close(run(other, mapping["y"], z=X / 2)[0], np.exp(X))


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "the feed lacks 'x'"),
        ({"x": X.T}, r"the feed 'x' must have shape \[-1, 2\], not \[2, 4\]"),
        ({"x": X.astype("int64")}, "the feed 'x' must be float32, not int64"),
        ({"x": [[1, 2], [3]]}, "the feed 'x' is not an array"),
        ({"x": None}, "the feed 'x' is not an array"),
    ],
)
def test_a_bad_feed_is_named(main, feed, message):
    with pytest.raises(ValueError, match=message):
        run(main, regression(), **feed)


def test_case_and_switch_case(main):
    i, x = static.data("i", [1], "int32"), static.data("x", [])
    x.stop_gradient = False
    first = static.nn.case([(i < 2, lambda: x * 2), (i < 4, lambda: x**2)], lambda: -x)
    second = static.nn.switch_case(i, {5: lambda: x**3, 1: lambda: x + 1})
    fetches = [first, second, *static.gradients([first, second], x)]
    for index, expected in [(1, [6, 4, 3]), (3, [9, 27, 33]), (5, [-3, 27, 26])]:
        close(run(main, fetches, i=[index], x=3.0), expected)
    with pytest.raises(ValueError, match="different integers"):
        static.nn.switch_case(i, [(1, list), (1, list)])


def test_print_runs_unfetched_and_in_loops(main, capsys):
    x = static.data("x", [2])
    x.stop_gradient = False
    static.gradients(static.Print(x, message="m", summarize=1) * 3, x)

    def body(i):
        static.Print(i, first_n=4, print_tensor_name=False)
        return i + 1

    static.nn.while_loop(lambda i: i < 3, body, [yuloh.zeros([], "int64")])
    run(main, x=X[0])
    run(main, x=X[1])
    shown = [line[10:] for line in capsys.readouterr().out.splitlines() if "data" in line]
    assert sorted(shown) == ["[0]", "[0]", "[1.0]", "[1]", "[2]", "[3.0]", "[3.0]", "[3.0]"]


def test_py_func_has_the_users_gradient(main):
    x, seen = static.data("x", [None, 2]), []
    x.stop_gradient = False
    y = main.current_block().create_var("y", [-1, 2], "float32")
    static.py_func(np.tanh, x, y, lambda y, g: np.array(g) * (1 - np.array(y) ** 2), x)
    static.py_func(lambda x: seen.append(x.shape), x, None)
    value, grad = run(main, ["y", *static.gradients(y * 2, x)], x=X)
    close(value, np.tanh(X))
    close(grad, 2 / np.cosh(X) ** 2)
    assert seen == [[4, 2]]
    wrong = static.py_func(np.sum, x, main.current_block().create_var(shape=[2]))
    with pytest.raises(ValueError, match=r"sum returned shape \[\], not \[2\]"):
        run(main, wrong, x=X)


def test_moving_averages_are_applied_and_restored(main):
    yuloh.optimizer.SGD(0.01).minimize(regression())
    average = static.ExponentialMovingAverage(0.5)
    average.update()
    first, second = (run(main, "w", x=X)[0] for _ in range(2))
    run(main.clone(for_test=True), x=X)
    with average.apply(static.Executor()):
        close(main.all_parameters()[0].numpy(), (first + 2 * second) / 3)
    close(main.all_parameters()[0].numpy(), second)


def test_mixed_precision_rounds_products_and_skips_overflows(main):
    optimizer = static.amp.decorate(
        yuloh.optimizer.SGD(0.01), init_loss_scaling=2.0**17, decr_every_n_nan_or_inf=1,
        decr_ratio=2.0**-10,
    )  # fmt: skip
    loss = regression()
    optimizer.minimize(loss)
    x = X + np.float32(2**-13)  # float16 rounds this away
    value, w, scale = run(main, [loss, "w", optimizer.get_loss_scaling()], x=x)
    assert value == np.mean((X @ W) ** 2) != np.mean((x @ W) ** 2)
    assert (w == W).all()
    assert scale == 128
    close(run(main, "w", x=x)[0], W - 0.01 * gradient(W))
    assert run(main.clone(for_test=True), optimizer.get_loss_scaling())[0] == 128


def test_fp16_guard_limits_what_is_narrowed(main):
    x = static.data("x", [])
    with static.amp.fp16_guard():
        inside = x * 3
    outside = x * 3
    static.amp.cast_model_to_fp16(main)
    assert run(main, [inside, outside], x=1 + 2**-13) == [3, 3 + 3 * 2**-13]


def test_metrics_count_over_runs(main):
    p, label = static.data("p", [None, 2]), static.data("label", [None, 1], "int64")
    overall, recent, _ = static.auc(p, label)
    fetches = [
        overall,
        recent,
        static.accuracy(p, label),
        *static.ctr_metric_bundle(p[:, 1:], label),
    ]
    for scores, labels in [([0.1, 0.7, 0.4], [0, 1, 1]), ([0.8, 0.55], [1, 0])]:
        rates = np.array(scores, "float32")
        got = run(main, fetches, p=np.stack([1 - rates, rates], 1), label=np.array(labels)[:, None])
    sigmoids = (1 / (1 + np.exp(-np.array([0.1, 0.7, 0.4, 0.8, 0.55])))).sum()
    close(np.hstack(got), [5 / 6, 1, 0.5, 0.8025, 1.75, 2.55, sigmoids, 3, 5])


def test_saved_state_resumes_training(main, tmp_path):
    optimizer = yuloh.optimizer.Adam(0.125)
    optimizer.minimize(regression())
    run(main, x=X)
    static.save(main, tmp_path / "model")
    saved = static.load_program_state(tmp_path / "model.pdparams")
    close(saved["w_moment1_0"], 0.1 * gradient(W))
    close(saved["w"], W - 0.125 * np.sign(gradient(W)))
    [expected] = run(main, "w", x=X)
    optimizer.set_lr(1.0)
    static.load(main, tmp_path / "model")
    assert (run(main, "w", x=X)[0] == expected).all()
    with pytest.raises(ValueError, match=r"'w_moment1_0' is float32\[2, 1\], but"):
        static.set_program_state(main, {"w": W, "w_moment1_0": X})
    assert (main.state_dict()["w"].numpy() == expected).all()
    static.create_parameter([1], "float32", "new")
    with pytest.raises(ValueError, match="has no value for 'new'"):
        static.load(main, tmp_path / "model")


@pytest.mark.parametrize("filename", [None, "all"])
def test_variables_are_saved_as_records(main, tmp_path, filename):
    params = [
        static.create_parameter([2], "float32", n, None, False, Constant(ord(n))) for n in "ba"
    ]
    static.save_vars(static.Executor(), tmp_path, filename=filename)
    main.set_state_dict(dict.fromkeys("ab", X[0]))
    static.load_vars(static.Executor(), tmp_path, filename=filename)
    assert [p.tolist() for p in params] == [[98, 98], [97, 97]]


def test_base_has_the_older_names(main):
    assert base.framework.in_pir_mode()
    assert base.default_main_program() is main
    with base.dygraph.guard("cpu"):
        x = yuloh.ones([1]) + 1
        assert x.item() == 2
    assert x.dtype == base.core.VarDesc.VarType.FP32
    with pytest.raises(RuntimeError, match="len works only outside a Program"):
        base.framework.dygraph_only(len)([])
    with pytest.raises(TypeError, match=r"op: x must be one of \['int64'\], not float32"):
        base.data_feeder.check_variable_and_dtype(x, "x", ["int64"], "op")


def test_a_normalized_program_needs_only_its_feeds(main):
    x, label = static.data("x", [None, 2]), static.data("label", [None, 1])
    y = static.nn.fc(nn.functional.dropout(x), 1, 1, yuloh.ParamAttr("w", Assign(W)), False)
    yuloh.optimizer.Adam().minimize(static.nn.fc(y - label, 1).mean())
    pruned = static.normalize_program(main, x, y)
    assert list(pruned.state_dict()) == ["w"]
    close(run(pruned, y, x=X)[0], X @ W)
    with pytest.raises(ValueError, match="lacks 'x'"):
        static.normalize_program(main, label, y)


def test_a_program_comes_back_from_bytes_with_the_values_of_its_scope(main):
    x = static.data("x", [None, 2])
    y = static.nn.fc(x, 1, 1, yuloh.ParamAttr("w", Assign(W)), False)
    run(main, y, x=X)
    with static.scope_guard(static.Scope()):
        main.set_state_dict({"w": 2 * W})
        weights = static.serialize_persistables(x, y, static.Executor())
    again = static.deserialize_program(static.serialize_program(x, y))
    assert np.isnan(run(again, "fetch_name_0", x=X)[0]).all()
    with pytest.raises(ValueError, match="deserialize_persistables: the data"):
        static.deserialize_persistables(again, weights[:-1], static.Executor())
    static.deserialize_persistables(again, weights, static.Executor())
    close(run(again, "fetch_name_0", x=X)[0], 2 * X @ W)


def test_save_and_load_take_a_program(main, tmp_path):
    yuloh.optimizer.SGD().minimize(regression())
    yuloh.save(main, tmp_path / "main.pdmodel")
    again = yuloh.load(tmp_path / "main.pdmodel")
    again.set_state_dict(main.state_dict("param"))
    close(run(again, "fetch_name_0", x=X)[0], np.mean((X @ W) ** 2))


def test_the_size_of_a_variable_pickles_as_a_plain_integer(main):
    assert type(pickle.loads(pickle.dumps(static.data("x", [3, 2]).size))) is int


def test_minimize_lists_the_parameters_that_it_finds_as_paddle_does():
    with static.program_guard(static.Program(), static.Program()):
        m, z, a, q = (static.create_parameter([4], "float32") for _ in range(4))
        loss = (static.data("x", [None, 4]) * a + m * q + z).mean()
        found = yuloh.optimizer.SGD().backward(loss)
        given = yuloh.optimizer.SGD(parameters=[m, z, a, q]).minimize(loss)[1]
    assert [p.name for p, _ in found] == [q.name, a.name, z.name, m.name]
    assert [p.name for p, _ in given] == [m.name, z.name, a.name, q.name]


def test_a_feed_may_have_more_names_or_come_in_a_list(main):
    total = static.data("x", [None, 2]).sum()
    with pytest.warns(UserWarning, match="no input 'label'") as caught:
        close(run(main, [total], x=X, label=X), [X.sum()])
    assert caught[0].filename == __file__
    close(static.Executor().run(main, [{"x": X}], [total]), [X.sum()])


def test_an_input_may_be_declared_again_as_it_was(main):
    total = static.data("x", [None, 2]) + static.data("x", [-1, 2], "float32")
    close(run(main, [total], x=X)[0], 2 * X)
    with pytest.raises(ValueError, match="'x' already"):
        static.data("x", [None, 3])


@pytest.mark.parametrize("own_scopes", [False, True])
def test_the_startup_program_starts_each_fold_afresh(main, own_scopes):
    runs = static.create_global_var([1], 5, "float32", persistable=True)
    yuloh.increment(runs)
    yuloh.optimizer.Momentum(0.01, 0.5).minimize(regression())
    second = W - 0.01 * gradient(W)
    expected = second - 0.01 * (0.5 * gradient(W) + gradient(second))
    for scope in [static.Scope() if own_scopes else None for _ in range(3)]:
        run(static.default_startup_program(), scope=scope)
        for _ in range(2):
            run(main, scope=scope, x=X)
        state = main.state_dict(scope=scope)
        close(state["w"].numpy(), expected)
        assert state[runs.name].tolist() == [7]


def test_the_startup_program_keeps_what_was_loaded_before_any_training(main):
    loss = regression()
    main.set_state_dict({"w": 2 * W})
    run(static.default_startup_program())
    close(run(main, [loss], x=X), [np.mean((X @ (2 * W)) ** 2)])
    values = static.global_scope().find_var("w").get_tensor()
    assert values.shape() == values.shape == [2, 1]


def test_hundreds_of_branches(main):
    branches = [lambda n=n: n * n for n in range(300)]
    chosen = static.nn.switch_case(static.data("k", [], "int64"), branches, lambda: -1)
    for index, expected in {0: 0, 149: 149**2, 299: 299**2, 300: -1}.items():
        assert run(main, [chosen], k=index) == [expected]
