"""Epilogues, kept weights and writes in place: compiled graphs against the reference kernels."""

import numpy as np
import pytest

import yuloh
from support import kernels
from yuloh import nn
from yuloh._backends.cpu import program
from yuloh._compiler.steps import Loop, Template
from yuloh._engine.tensor import types_of
from yuloh._engine.traced import trace
from yuloh.nn import functional as F


@pytest.fixture
def schedules(monkeypatch):
    """Collect every schedule that is compiled."""
    found, planned = [], program._planned
    monkeypatch.setattr(program, "_planned", lambda s: found.append(s) or planned(s))
    return found


def random(*shapes):
    rng = np.random.default_rng(0)
    return tuple(yuloh.to_tensor(rng.normal(size=shape), "float32") for shape in shapes)


def assert_same(traced, function, args):
    actual = traced(args)
    with kernels("reference"), yuloh.no_grad():
        expected = function(*args)
    for got, wanted in zip(actual, expected, strict=True):
        wanted = wanted.numpy()
        np.testing.assert_allclose(got.numpy(), wanted, 0, 3e-5 * np.abs(wanted).max())


def convolved_twice(x, first, second):
    return [F.conv2d(F.relu(F.conv2d(x, first)), second, stride=2, padding=1)]


EPILOGUES = {
    "in place": (lambda x, w, y: [F.gelu(x @ w) + y], [(200, 40), (40, 203), (200, 203)]),
    "by row": (lambda x, w, y: [(x @ w) * y], [(200, 40), (40, 50), (200, 1)]),
    "read again": (lambda x, w: [(y := x @ w), F.relu(y)], [(77, 40), (40, 50)]),
    "other dtype": (lambda x, w: [(x @ w).astype("float64")], [(77, 40), (40, 50)]),
    "sums": (lambda x, w: [(y := F.relu(x @ w)), y.sum(0), y.max(0)], [(2000, 9), (9, 300)]),
    "batch": (
        lambda x, w, y: [(z := x @ w + y), z.sum([0, 1, 2])],
        [(3, 2, 55, 20), (2, 20, 33), (3, 1, 55, 33)],
    ),
    "into a border": (convolved_twice, [(3, 5, 11, 13), (24, 5, 1, 1), (7, 24, 3, 3)]),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_a_product_does_the_loop_after_it(level, schedules, name):
    function, shapes = EPILOGUES[name]
    args = random(*shapes)
    assert_same(trace(function, types_of(args)), function, args)
    assert any(isinstance(step, Template) and step.epilogue for step in schedules[-1].steps)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: [(y := x @ w) + y.T],
        lambda x, w: [(x @ w)[::2] + 1],
        lambda x, w: [F.softmax(x @ w)],
        lambda x, w: [(x @ w).sum(1)],
        lambda x, w: [F.relu(x @ w) + x.T],
    ],
)
def test_loops_that_cannot_be_epilogues(function):
    args = random((60, 60), (60, 60))
    with kernels("generated"):
        assert_same(trace(function, types_of(args)), function, args)


def network():
    yuloh.seed(0)
    layers = nn.Conv2D(40, 50, 3, padding=1), nn.BatchNorm2D(50), nn.ReLU(), nn.Conv2D(50, 21, 1)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(21 * 144, 35))
    model.eval()
    return model


def inference(model, x):
    with yuloh.no_grad():
        return trace(lambda x: [model(x)], types_of((x,)))


def test_weights_are_packed_once_and_again_after_each_change(level, schedules):
    model, [x] = network(), random((3, 40, 12, 12))
    traced = inference(model, x)
    for tensor in model.state_dict().values():
        assert_same(traced, lambda x: [model(x)], (x,))
        tensor.set_value(tensor.numpy() * 0.5 + 0.1)
    assert_same(traced, lambda x: [model(x)], (x,))
    schedule = next(s for s in schedules if s.prologue is not None)
    weights = {ref.buffer for ref in schedule.inputs[1:] if len(ref.shape) > 1}
    assert weights.isdisjoint(ref.buffer for step in schedule.steps for ref in step.reads)


def test_batch_sizes_share_their_packed_weights():
    layer, (x, y) = nn.Linear(100, 90), random((5, 100), (33, 100))
    inference(layer, x)((x,))
    storages = [p._alias.storage for p in layer.parameters()]
    [before] = [storage.prepared for storage in storages if storage.prepared]
    inference(layer, y)((y,))
    assert any(storage.prepared is before for storage in storages)


def test_a_weight_that_numpy_can_write_is_not_kept():
    layer, [x] = nn.Linear(100, 90), random((5, 100))
    traced = inference(layer, x)
    traced((x,))
    shared = np.from_dlpack(layer.weight.detach())
    traced((x,))
    if not shared.flags.writeable:
        pytest.skip("this NumPy takes DLPack memory as read-only")
    shared[:] = 1
    expected = x.numpy().sum(1, keepdims=True) + layer.bias.numpy()
    np.testing.assert_allclose(traced((x,))[0].numpy(), expected, 1e-4, 1e-4)


def test_each_weight_of_a_deep_network_is_updated_in_one_pass(schedules):
    model = nn.Sequential(*[nn.Linear(30, 30, bias_attr=False) for _ in range(25)])
    optimizer, args = yuloh.optimizer.AdamW(parameters=model.parameters()), random((8, 30))

    def step(x):
        model(x).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return []

    traced = trace(step, types_of(args))
    traced(args)
    assert traced.holds()  # adding to no gradient is adding to a cleared one
    loops = [s if isinstance(s, Loop) else s.epilogue for s in schedules[-1].steps]
    updates = [loop for loop in loops if loop and loop.shape == (30, 30)]
    assert [len(loop.stores) for loop in updates] == [3] * 25


def test_inputs_that_are_overwritten_with_each_other():
    def swap(x, y, z):
        old = x.clone()
        x[:] = y + z
        y[:] = z.T
        z[:] = old * 2
        return []

    args = random((50, 50), (50, 50), (50, 50))
    x, y, z = (arg.numpy().copy() for arg in args)
    trace(swap, types_of(args))(args)
    for got, wanted in zip(args, (y + z, z.T, x * 2), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted)


def test_a_state_that_is_only_written_is_made_in_place(schedules):
    def function(x, w, state, twin):
        state[:] = twin[:] = product = x @ w
        return [product @ w.T]

    x, w, state, twin = random((40, 30), (30, 50), (40, 50), (40, 50))
    product = x.numpy() @ w.numpy()
    [result] = trace(function, types_of((x, w, state, twin)))((x, w, state, twin))
    for got, wanted in (state, product), (twin, product), (result, product @ w.numpy().T):
        np.testing.assert_allclose(got.numpy(), wanted, 1e-4, 1e-4)
    assert sum(isinstance(step, Loop) for step in schedules[-1].steps) <= 1  # the twin's copy


def test_the_listing_shows_each_pass_and_the_source():
    model, [x] = network(), random((3, 40, 12, 12))
    executable = inference(model, x)._executable
    state = [source.current() for source in inference(model, x)._state]
    text = executable.explain(types_of((x, *state)))
    for part in ("inlining", "lowering", "epilogues", "folding", "planning memory", "@kernel"):
        assert part in text


@pytest.mark.parametrize(
    "pieces",
    [
        lambda x: [x[:, 0], x[:, 1], x[:, 2]],
        lambda x: [x[:, 0], x[:, 2]],
        lambda x: [x[:20], x[:30], x[10:, :, ::-2]],
        lambda x: [x[5:], x, x[::2], x[1::2]],
    ],
)
def test_gradients_of_slices_are_added_where_they_lie(pieces):
    def gradient(x):
        with yuloh.enable_grad():
            x = x.detach()
            x.stop_gradient = False
            total = sum((n * piece * piece).sum() for n, piece in enumerate(pieces(x), 1))
            return yuloh.grad(total, x)

    args = random((40, 3, 50))
    assert_same(trace(gradient, types_of(args)), gradient, args)


def test_large_results_of_host_calls_are_used_where_they_lie():
    def function(x):
        ordered = yuloh.sort(x * 2, axis=1)
        return [yuloh.cumsum(ordered.T + 1, axis=1).T, ordered[3:5] * 2, yuloh.cumsum(x, axis=0)]

    args = random((150, 170))
    traced = trace(function, types_of(args))
    first = traced(args)[0]
    assert_same(traced, function, random((150, 170)))
    assert not np.shares_memory(np.from_dlpack(first), np.from_dlpack(traced(args)[0]))


def test_a_cache_is_written_where_it_lies(schedules):
    def decode(cache, new, at):
        cache[2] = new
        cache.reshape([-1, 60])[at] = new[:2] * 2
        return [cache[1:4].sum(0)]

    (cache, new), at = random((50, 8, 60), (8, 60)), yuloh.to_tensor([9, 399])
    expected = cache.numpy().copy()
    expected[2] = new.numpy()
    expected.reshape(-1, 60)[[9, 399]] = new.numpy()[:2] * 2
    [total] = trace(decode, types_of((cache, new, at)))((cache, new, at))
    np.testing.assert_array_equal(cache.numpy(), expected)
    np.testing.assert_allclose(total.numpy(), expected[1:4].sum(0), 1e-5, 1e-5)
    loops = [step for step in schedules[-1].steps if isinstance(step, Loop)]
    assert max(np.prod(loop.shape) for loop in loops) < expected.size
