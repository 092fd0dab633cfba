"""A static function never gives a stale answer, and never drops or doubles a side effect."""

import argparse
import collections
import functools
import itertools
import os
import random
import threading
import time
import types
import warnings

import numpy as np
import pytest

import yuloh
from yuloh import nn
from yuloh.jit import to_static

SCALE = 1.0
CALLS = 0


def one():
    return yuloh.ones([])


def whole(function):
    return to_static(function, full_graph=True)


class Settings:
    shared = 1.0

    def __init__(self):
        self.own = 1.0

    @property
    def doubled(self):
        return self.own * 2 - 1

    def __getitem__(self, _):
        return self.own


class Slotted:
    __slots__ = ("own",)


def by_global(monkeypatch):
    return lambda: SCALE, lambda v: monkeypatch.setitem(globals(), "SCALE", v)


def by_cell(_):
    value = 1.0

    def change(new):
        nonlocal value
        value = new

    return lambda: value, change


def attribute_of(owner):
    owner.own = 1.0
    return lambda _: (lambda: owner.own, functools.partial(setattr, owner, "own"))


def by_property(_):
    owner = Settings()
    return lambda: owner.doubled, lambda v: setattr(owner, "own", (v + 1) / 2)


def by_operator(_):
    owner = Settings()
    return lambda: owner[0], functools.partial(setattr, owner, "own")


def by_class(monkeypatch):
    owner = Settings()
    return lambda: owner.shared, functools.partial(monkeypatch.setattr, Settings, "shared")


def by_shadowing(_):
    owner = Settings()
    return lambda: owner.shared, functools.partial(setattr, owner, "shared")


def by_computed_name(_):
    owner = types.SimpleNamespace(inner=types.SimpleNamespace(n7=1.0))
    return lambda: getattr(owner.inner, f"n{3 + 4}"), functools.partial(setattr, owner.inner, "n7")


def by_default(_):
    owner = Settings()
    return lambda: getattr(owner, "extra", 1.0), functools.partial(setattr, owner, "extra")


def item_of(container):
    container[0] = 1.0
    return lambda _: (lambda: float(container[0]), functools.partial(container.__setitem__, 0))


def by_length(_):
    nest = {"items": ([1.0],)}
    return lambda: sum(nest["items"][0]), lambda _: nest["items"][0].append(1.0)


def by_method(_):
    owner = Settings()
    owner.get = lambda: 1.0
    return lambda: owner.get(), lambda v: setattr(owner, "get", lambda: v)


def by_environment(monkeypatch):
    name = "YULOH_TEST_SCALE"
    return lambda: float(os.environ.get(name, "1")), lambda v: monkeypatch.setenv(name, str(v))


def by_tensor(_):
    owner = types.SimpleNamespace(x=one())
    return lambda: owner.x, lambda v: setattr(owner, "x", one() * v)


def by_shape(_):
    x = yuloh.ones([1])
    return lambda: x.shape[0], lambda v: setattr(x, "data", yuloh.ones([int(v)]))


STATES = {
    **{name: f for name, f in list(globals().items()) if name.startswith("by_")},
    **{
        type(owner).__name__: attribute_of(owner)
        for owner in (
            Settings(), Slotted(), nn.Layer(), argparse.Namespace(), threading.local(),
            types.ModuleType("settings"), one(),
        )
    },
    **{
        type(container).__name__: item_of(container)
        for container in ([0], {}, collections.UserDict(), collections.deque([0]), np.zeros(1))
    },
}  # fmt: skip


@pytest.mark.parametrize("name", STATES)
def test_what_is_read_is_guarded(name, monkeypatch):
    read, change = STATES[name](monkeypatch)
    f = whole(lambda x: x * read())
    assert [f(one()).item(), f(one()).item(), f.get_traced_count()] == [1, 1, 1]
    for value in (2.0, 3.0):
        change(value)
        assert f(one()).item() == value


def test_what_is_not_read_is_not_guarded():
    owner = Settings()
    f = whole(lambda x: x * owner.own)
    for step in range(5):
        owner.unrelated, owner.own = step, float("1")
        setattr(owner, f"new{step}", step)
        f(one())
    assert f.get_traced_count() == 1


def test_a_tensor_that_is_replaced_is_fed():
    owner = types.SimpleNamespace()
    f = whole(lambda: owner.x * 2)
    for step in range(20):
        owner.x = one() * step
        assert f().item() == 2 * step
    assert f.get_traced_count() == 2


def test_changes_to_a_model():
    model = nn.Sequential(nn.Linear(1, 1, bias_attr=False), nn.Identity())
    model[0].weight.set_value(np.full((1, 1), 2, "float32"))
    f, x = whole(lambda x: model(x)), yuloh.ones([1])
    assert f(x).item() == 2
    model[0].weight = nn.Parameter(yuloh.full([1, 1], -3.0))
    assert f(x).item() == -3
    model[1] = nn.LeakyReLU(0.5)
    assert f(x).item() == -1.5
    handle = model[0].register_forward_post_hook(lambda layer, inputs, y: y * 2)
    assert f(x).item() == -3
    handle.remove()
    model.append(nn.ReLU())
    assert f(x).item() == 0
    assert not f(x).stop_gradient
    model[0].weight.stop_gradient = True
    assert f(x).stop_gradient


def test_state_that_always_changes_runs_eagerly():
    owner = Settings()
    f = to_static(lambda x: x * owner.own)
    with pytest.warns(UserWarning, match=r"owner\.own has changed") as caught:
        results = [(setattr(owner, "own", n), f(one()).item())[1] for n in range(30)]
    assert (results, len(caught), f.get_traced_count()) == (list(range(30)), 1, 12)


def test_attributes_that_are_set_are_results():
    class Running(nn.Layer):
        def __init__(self):
            super().__init__()
            self.total, self.seen, self.kept = None, False, {}

        def forward(self, x):
            self.total = x if self.total is None else self.total + x
            self.seen, self.rank, self.kept["last"] = True, x.ndim, x * 2
            return self.total * 1

    layer, w = whole(Running()), one().requires_grad_()
    for step in range(1, 8):
        assert layer(w * step).item() == layer.total.item() == step * (step + 1) / 2
        assert (layer.seen, layer.rank, layer.kept["last"].item()) == (True, 0, 2 * step)
    layer.total.backward()
    assert (w.grad.item(), layer.forward.get_traced_count()) == (28, 2)


def test_weight_norm_compiles():
    layer = nn.utils.weight_norm(nn.Linear(2, 1, bias_attr=False), dim=1)
    f = whole(lambda x: layer(x))
    layer.weight_v.set_value(np.array([[3], [4]], "float32"))
    for size in (5, 10, 15):
        layer.weight_g.set_value(np.array([size], "float32"))
        assert f(yuloh.ones([2])).item() == pytest.approx(size * 7 / 5)


def test_state_made_on_first_use():
    class Lazy(nn.Layer):
        inner = None

        def forward(self, x):
            if self.inner is None:
                self.inner = nn.Linear(1, 1, nn.initializer.Constant(2.0))
                x = x + 10
            return self.inner(x)

    layer = whole(Lazy())
    assert [layer(yuloh.ones([1])).item() for _ in range(3)] == [22, 2, 2]
    assert layer.forward.get_traced_count() == 2


def test_print_happens_once_a_call(capsys):
    @whole
    def f(x):
        y = x + 1
        print("y is", y, end="|")
        return y.add_(x)

    for n in (1.0, 2.0):
        f(one() * n)
        assert capsys.readouterr().out == f"y is {one() * (n + 1)!r}|"


def falls_back(function, match, line, calls=3):
    """Return the results of some calls, which must warn once, of the function's `line`."""
    static = to_static(function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [static(one()).item() for _ in range(calls)]
    [message] = [str(warning.message) for warning in caught]
    assert match in message
    assert f"{__file__}:{function.__code__.co_firstlineno + line}," in message
    return results


def test_appending():
    log = []

    def f(x):
        log.append(x + len(log))
        return x

    falls_back(f, "changes log", 1)
    assert [x.item() for x in log] == [1, 2, 3]
    with pytest.raises(RuntimeError, match="changes log"):
        whole(f)(one())
    assert len(log) == 3


def test_appending_to_an_argument():
    log = []
    with pytest.warns(UserWarning, match="among its arguments"):
        to_static(lambda x, out: out.append(x))(one(), log)
    assert len(log) == 1


def test_counters(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)
    owner, table, count = types.SimpleNamespace(n=0), {"n": 0}, 0

    def attribute(x):
        owner.n += 1
        return x * owner.n

    def item(x):
        table["n"] += 1
        return x * table["n"]

    def cell(x):
        nonlocal count
        count += 1
        return x * count

    def global_(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    assert falls_back(attribute, "sets owner.n", 1) == [1, 2, 3]
    assert falls_back(item, "sets table['n']", 1) == [1, 2, 3]
    assert falls_back(cell, "sets count", 2) == [1, 2, 3]
    assert falls_back(global_, "sets CALLS", 2) == [1, 2, 3]


def test_iterators():
    numbers = itertools.count(1)
    assert falls_back(lambda x: x * next(numbers), "iterator numbers", 0) == [1, 2, 3]


def test_random_numbers_and_time():
    for seeded, draw in [
        (lambda: np.random.seed(3), lambda x: x * np.random.rand()),
        (lambda: random.seed(3), lambda x: x * random.random()),
    ]:
        seeded()
        expected = [draw(1.0) for _ in range(3)]
        seeded()
        assert falls_back(draw, "random", 0) == pytest.approx(expected)
    generator = np.random.default_rng(1)
    drawn = falls_back(lambda x: x * generator.random(), "random numbers", 0)
    assert drawn == pytest.approx(np.random.default_rng(1).random(3))
    assert len(set(falls_back(lambda x: x * np.random.default_rng().random(), "calls", 0))) == 3
    falls_back(lambda x: x * (time.time() > 0), "calls time", 0)


def test_reading_values(capsys):
    def swallowed(x):
        try:
            return x + x.item()
        except:  # noqa: E722
            return x

    def formatted(x):
        print(f"{x}")
        return x

    assert falls_back(lambda x: x * x.numpy(), "needs the numbers", 0) == [1, 1, 1]
    assert falls_back(swallowed, "needs the numbers", 2) == [2, 2, 2]
    falls_back(formatted, "text of a tensor", 1)
    assert capsys.readouterr().out == "1.0\n" * 3


@pytest.mark.parametrize("read", [float, yuloh.Tensor.tolist, lambda x: x.detach().numpy()])
def test_reading_the_values_of_state(read):
    scale = one()
    f = to_static(lambda x: x * read(scale))
    with pytest.warns(UserWarning, match="needs the numbers"):
        f(one())
    scale.add_(one())
    assert f(one()).item() == 2


def test_branching_on_state():
    flag = one()
    f = whole(lambda x: x * 2 if flag else x)
    assert f(one()).item() == 2
    flag.zero_()
    assert (f(one()).item(), f.get_traced_count()) == (1, 1)


def test_loading_a_state_dict():
    teacher, student = (nn.Linear(1, 1, nn.initializer.Constant(n)) for n in (0.0, 1.0))

    def f(x):
        y = teacher(x.reshape([1]))
        teacher.set_state_dict(student.state_dict())
        student.weight.set_value(student.weight * 2)
        return y

    static = whole(f)
    assert [static(one()).item() for _ in range(3)] == [0, 1, 2]


def test_converting_parameters():
    layer = nn.Linear(1, 1, nn.initializer.Constant(2.0))

    def f(x):
        return layer.double()(x.astype("float64").reshape([1]))

    assert falls_back(f, "loads or converts", 1) == [2, 2, 2]


def test_new_parameters_on_each_call():
    def f(x):
        return nn.Linear(1, 1)(x.reshape([1]))

    assert len(set(falls_back(f, "new parameters", 1))) == 3


def test_a_cache_keeps_no_symbolic_tensor():
    @functools.cache
    def table():
        return yuloh.full([], 4.0)

    assert falls_back(lambda x: x * table(), "cache of table", 0) == [4, 4, 4]


def test_freezing_inside():
    w = one().requires_grad_()

    def f(x):
        w.stop_gradient = not w.stop_gradient
        return x * w.stop_gradient

    assert falls_back(f, "changes w", 1) == [1, 0, 1]


def test_many_other_shapes_in_the_process_cause_no_new_trace():
    double = whole(lambda x: x * 2)
    double(yuloh.to_tensor(np.ones((3, 11))))
    for length in range(5000):
        yuloh.to_tensor(np.ones((0, length)))
    assert double(yuloh.to_tensor(np.ones((3, 11)))).sum().item() == 66
    assert double.get_traced_count() == 1


def test_graphs_are_kept_for_shapes_that_come_back():
    double, counts = whole(lambda x: x * 2), []
    for _ in range(3):
        for length in range(1, 21):
            assert double(yuloh.ones([length])).sum().item() == 2 * length
        counts.append(double.get_traced_count())
    assert counts == [20, 32, 32]  # the first round keeps its last eight
