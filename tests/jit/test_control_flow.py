"""Python's control flow on tensors, against the same functions on NumPy's numbers."""

import re
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import yuloh
from yuloh import nn
from yuloh._engine.execution import Executable
from yuloh._nests import leaves
from yuloh.jit import to_static
from yuloh.jit._capture import capture
from yuloh.static import InputSpec

INPUTS = [np.array(row) for row in ([1.0, 2.0, 3.0], [-1.0, 0.5, -4.0], [0.1, -0.3, 9.0])]
CASES = []


def case(function):
    CASES.append(function)
    return function


def stack(items):
    return np.stack(items) if isinstance(items[0], np.ndarray | float) else yuloh.stack(items)


@case
def branches(x):
    if x.sum() > 6:
        y = x * 2
    elif x.sum() > 0:
        temporary = x + 1
        y = temporary**2
    else:
        y = -x
    return y


@case
def one_sided(x):
    scale = 1.0
    if x[0] > 0:
        x, scale = x * x, 0.5
    return x * scale


@case
def early_returns(x):
    if x[0] > 0:
        if x[1] > 0:
            return x, x * 2
        y = x + 1
    else:
        y = x - 1
    if y.sum() > 100:
        return y, y
    return y * y, x


@case
def boolean_operators(x):
    y = x * 3 if x[0] > 0 and not x[1] < 0 else x * x
    if x[0] < 0 or (x.ndim == 1 and 4 < x[2] < 10):
        y = y + 1
    return y * (x[0] and x[1]) + ((x[0] - 1) or x[2])


@case
def loop(x):
    rounds = 0
    while abs(x).sum() < 50:
        x = x * 1.5 + 0.25
        rounds += 1
    return x * rounds


@case
def jumps(x):
    total, step = 0, 0
    while True:
        step += 1
        x = x * 1.25
        if step % 2 == 0:
            continue
        total = total + x
        if abs(total).max() > 30:
            break
    return total


@case
def returns_from_a_loop(x):
    for k in range(40):
        x = x * 1.1 + k / 64
        if x[0] > 3:
            return x * 2
    else:
        x = x + 1
    return x


@case
def unrolled_with_else(x):
    for weight in [2.0, 3.0]:
        x = x * weight
        if x[0] > 1:
            break
    else:
        x = -x
    return x


@case
def range_of_a_tensor(x):
    for i in range(1, (x > 0).sum() * 2, 2):
        last = x * i
        x = last + 1
    return x + last


@case
def nested_loops(x):
    for i in range((x > 0).sum()):
        for j in range(i + 1):
            if x[j] > 1:
                x = x * 0.5
    return x


@case
def appends(x):
    rows = [x]
    while abs(x).sum() < 40:
        x = x * 2
        if x[0] > 0:
            rows.append(x * x)
    return stack(rows).sum(0) * len(rows) + rows[-1]


@case
def containers(x):
    table, record, pair = {"y": x}, types.SimpleNamespace(z=x), [x, x]
    if x[1] > 0:
        table["y"], record.z, pair[1] = x * 2, x * 3, x * 4
        pair.append(x)
    else:
        pair.append(x * x)
    return table["y"] + record.z + pair[1] + pair[2]


@case
def in_place(x):
    y = x * 1
    while y[0] < 5:
        y[0] = y[0] + 2
        if y[1] > 0:
            y[2] = y[2] * 0.5
    return y


def sign(x):
    return 1.0 if x > 0 else -1.0


@case
def callees(x):
    def count():
        nonlocal x
        while x.max() < 20:
            x = abs(x) * 3

    signs = [sign(item) for item in x]
    count()
    return x * signs[1] * max(x[0], x[1], 7.0)


@case
def value_dependent_length(x):
    picked = x[x > 0.7]
    if picked.shape[0] == 0:
        return x * 0
    for index, item in enumerate(picked):
        x = x + item * (index + 1)
    return x


@pytest.mark.parametrize("function", CASES, ids=lambda f: f.__name__)
def test_values_and_gradients(function):
    static = to_static(function, full_graph=True)
    for values in INPUTS:
        x = yuloh.to_tensor(values, stop_gradient=False)
        results = leaves(static(x))
        for result, expected in zip(results, leaves(function(values)), strict=True):
            assert_allclose(result.numpy(), expected, rtol=1e-6)
        [grad] = yuloh.grad(sum(y.sum() for y in results), x)
        moved = [values + 1e-7 * step for step in np.eye(3)]
        totals = [sum(y.sum() for y in leaves(function(v))) for v in (values, *moved)]
        slopes = (np.array(totals[1:]) - totals[0]) / 1e-7
        smooth = abs(slopes) < 1e5  # a step may cross a condition
        assert_allclose(grad.numpy()[smooth], slopes[smooth], rtol=1e-3, atol=1e-3)
    assert static.get_traced_count() == 1


@pytest.mark.parametrize("function", CASES, ids=lambda f: f.__name__)
def test_captured_with_an_open_length(function):
    spec = InputSpec([3] if function is callees else [None], "float64")
    found = capture(function, [spec])
    for values in INPUTS:
        results = Executable(found.graph)((yuloh.to_tensor(values), *found.state))
        for result, expected in zip(results, leaves(function(values)), strict=True):
            assert_allclose(result.numpy(), expected, rtol=1e-6)


class Gate(nn.Layer):
    def __init__(self):
        super().__init__()
        self.__factor = 2.0
        self.weight = nn.Parameter(yuloh.full([1], 3.0))

    def forward(self, x):
        return x * self.__factor if x.sum() > 0 else x * self.weight


class Outer(Gate):
    def forward(self, x):
        if x.shape[0] > 2:
            return super().forward(x[:2])
        return super().forward(x)


def test_layers_inside_the_librarys_containers():
    model = to_static(nn.Sequential(nn.Identity(), Outer()), full_graph=True)
    assert model(yuloh.ones([3])).tolist() == [2, 2]
    model(-yuloh.ones([3])).sum().backward()
    assert model[1].weight.grad.item() == -2


def test_capture_of_a_layer():
    layer = to_static(Outer(), [InputSpec([None], name="row")])
    found = capture(layer)
    assert (found.input_names, found.state_names) == (["row"], ["weight"])
    run = Executable(found.graph)
    assert run((-yuloh.ones([5]), *found.state))[0].tolist() == [-3, -3]
    assert run((yuloh.ones([1]), *found.state))[0].tolist() == [2]


def test_capture_from_the_last_call():
    f = to_static(lambda x, *, y: {"sum": nn.functional.softmax(x + y)})
    with pytest.raises(ValueError, match="give input_spec"):
        capture(f)
    f(yuloh.ones([2]), y=yuloh.ones([1]))
    found = capture(f)
    assert (found.input_names, found.structured("a")) == (["x", "y"], {"sum": "a"})
    assert [node.op.name for node in found.graph.nodes] == ["add", "softmax"]


def test_capture_keeps_writes_to_state():
    count = yuloh.zeros([1])
    found = capture(lambda x: x * count.add_(x), [InputSpec([1])])
    run = Executable(found.graph)
    assert [run((yuloh.ones([1]), *found.state))[0].item() for _ in range(2)] == [1, 2]


def test_a_function_without_source_says_so():
    f = eval("lambda x: x if x > 0 else -x")
    with pytest.warns(UserWarning, match="source is in a file"):
        assert to_static(f)(-yuloh.ones([])).item() == 1


def test_the_manual_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "to_static.md").read_text()
    (tmp_path / "page.py").write_text("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    assert runpy.run_path(str(tmp_path / "page.py"))["loss"].item() < 0.1


def test_in_a_program():
    main = yuloh.static.Program()
    with yuloh.static.program_guard(main):
        y = to_static(loop)(yuloh.static.data("x", [3], "float64"))
    [result] = yuloh.static.Executor().run(main, {"x": INPUTS[0]}, [y])
    assert_allclose(result, loop(INPUTS[0]))


def test_an_attribute_set_in_a_branch():
    state = types.SimpleNamespace(best=yuloh.zeros([]))

    def note(x):
        state.best = x * 1

    @to_static(full_graph=True)
    def f(x):
        if x > state.best:
            note(x)

    bests = [(f(yuloh.to_tensor(n)), state.best.item())[1] for n in (2.0, 1.0, 5.0)]
    assert bests == [2, 2, 5]


def test_raising_depends_on_the_run():
    @to_static(full_graph=True)
    def f(x):
        assert x.min() >= 0, "negative"
        if x.max() > 10:
            raise KeyError("large")
        return x.sqrt()

    assert f(yuloh.to_tensor([4.0])).tolist() == [2]
    with pytest.raises(AssertionError, match="negative"):
        f(yuloh.to_tensor([-1.0]))
    with pytest.raises(KeyError, match="large"):
        f(yuloh.to_tensor([11.0]))
    assert f.get_traced_count() == 1


def other_ranks(x):
    y = x
    if x.sum() > 0:
        y = x.sum()
    return y


def handled(x):
    try:
        if x.sum() > 0:
            raise KeyError
    except KeyError:
        return x * 2
    return x


def writes_its_choice(x):
    y = x if x.sum() > 0 else x * 2
    y[0] = 0
    return x * 1


def indexes_a_list(x):
    return x * [2.0, 3.0, 4.0, 5.0][(x > 0).sum()]


@yuloh.jit.not_to_static
def left_alone(x):
    return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (other_ranks, r"y is a float64\[\] tensor or a float64\[3\] tensor"),
        (handled, "inside a try"),
        (writes_its_choice, "later changed in place"),
        (indexes_a_list, "needs the numbers"),
        (left_alone, "needs the numbers"),
    ],
)
def test_what_has_no_graph_runs_eagerly(function, reason):
    static = to_static(function)
    with pytest.warns(UserWarning, match=rf"test_control_flow.py:\d+, .*{reason}") as caught:
        results = [static(yuloh.to_tensor(values)).numpy() for values in INPUTS]
    for result, values in zip(results, INPUTS, strict=True):
        assert_allclose(result, function(values.copy()))
    assert len(caught) == 1
    with pytest.raises(RuntimeError, match=reason):
        to_static(function, full_graph=True)(yuloh.to_tensor(INPUTS[0]))


def test_ignored_modules_are_not_rewritten(monkeypatch):
    monkeypatch.setattr(yuloh.jit._settings.settings, "ignored", set())
    yuloh.jit.ignore_module([sys.modules[__name__]])
    with pytest.raises(RuntimeError, match="needs the numbers"):
        to_static(branches, full_graph=True)(yuloh.ones([3]))


def test_tracebacks_name_the_users_line():
    def f(x):
        while x.sum() < 9:
            x = x + yuloh.ones([2])
        return x

    with pytest.raises(ValueError, match="broadcast") as caught:
        to_static(f, full_graph=True)(yuloh.ones([3]))
    ours = [entry for entry in caught.traceback if str(entry.path) == __file__]
    assert str(ours[-1].statement).strip() == "x = x + yuloh.ones([2])"


def test_the_rewritten_text_can_be_shown(capsys):
    def f(x):
        return x if x > 0 else -x

    yuloh.jit.set_code_level(also_to_stdout=True)
    try:
        assert to_static(f)(-yuloh.ones([])).item() == 1
    finally:
        yuloh.jit.set_code_level(0)
    assert capsys.readouterr().out == to_static(f).code + "\n"
