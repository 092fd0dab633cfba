"""How few passes over memory the important operations take, and random graphs against NumPy."""

import numpy as np
import pytest

import yuloh
from support import kernels
from yuloh import extend, nn
from yuloh._backends.cpu import program
from yuloh._compiler.steps import HostCall, Loop
from yuloh._engine.traced import trace
from yuloh.nn import functional as F


@pytest.fixture
def passes(monkeypatch):
    """Return a function that runs its argument, and counts the passes over `size` items."""
    schedules, planned = [], program._planned
    monkeypatch.setattr(program, "_planned", lambda s: schedules.append(s) or planned(s))

    def count(function, size):
        with kernels("auto"):  # forgets all plans
            schedules.clear()
            function()
        steps = [step for schedule in schedules for step in schedule.steps]
        assert not any(isinstance(step, HostCall) for step in steps)
        return sum(not isinstance(step, Loop) or np.prod(step.shape) == size for step in steps)

    return count


@pytest.mark.parametrize(
    ("make", "shape", "forward", "backward"),
    [
        (lambda: nn.LayerNorm(64), (8, 50, 64), 1, 1),
        (nn.Softmax, (400, 64), 1, 1),
        (nn.GELU, (400, 64), 1, 1),
        (nn.Dropout, (400, 64), 1, 1),
        (lambda: nn.BatchNorm2D(16), (8, 16, 10, 20), 2, 2),
        (lambda: nn.Linear(64, 64), (8, 50, 64), 1, 3),
    ],
)
def test_passes_of_a_layer(passes, make, shape, forward, backward):
    layer, x = make(), yuloh.rand(shape, requires_grad=True)
    size = np.prod(shape)
    assert passes(lambda: layer(x), size) == forward
    # Seeding the backward pass is one more.
    assert passes(lambda: layer(x).backward(), size) <= forward + backward + 1


def test_an_adam_update_is_one_pass_in_place(passes):
    layer = nn.Linear(100, 100, bias_attr=False)
    optimizer = yuloh.optimizer.AdamW(parameters=layer.parameters())
    layer.weight.grad = yuloh.ones([100, 100])
    optimizer.step()
    assert passes(optimizer.step, 10_000) == 1


@pytest.mark.parametrize("shape", [(2, 5), (3, 2), (300, 4, 10)])
def test_a_fused_fold_keeps_to_its_row(shape):
    x = np.random.default_rng(0).random(shape)
    with kernels("generated"):
        found = F.softmax(yuloh.to_tensor(x)).numpy()
    np.testing.assert_allclose(found, np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def random_program(seed, lib, x, y):
    """Do the same seeded mixture of maps, folds, views and writes with NumPy or yuloh."""
    rng, values = np.random.default_rng(seed), [x, y]
    keep = {"keepdims" if lib is np else "keepdim": True}
    for _ in range(14):
        a, b = (values[i] for i in rng.integers(len(values), size=2))
        axes = tuple(a for a in range(3) if rng.random() < 0.4) or (2,)
        kind = rng.integers(8)
        if kind < 2:
            values.append(lib.sin(a) * b if kind else a - b)
        elif kind < 4:
            folded = a.mean(axes, **keep) if kind == 2 else a.max(axes, **keep)
            values.append(folded if rng.random() < 0.5 else a - folded)
        elif kind == 4:
            values.append(a[:, ::-1] + 0 if rng.random() < 0.5 else a[::-1])
        elif kind == 5:
            values.append(a.transpose([2, 1, 0]).reshape(list(a.shape)) * 0.5)
        elif kind == 6:
            x[...] = lib.cos(a)
        else:
            x[1:, :, :3] = (b + x)[:-1, :, -3:]
    # Few results, so that most values never reach memory.
    return values[2:] if seed % 4 == 0 else values[-2:]


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    rng = np.random.default_rng(seed)
    shape = [(3, 5, 7), (4, 70, 130), (2, 3, 9000)][seed % 3]
    arrays = [rng.normal(size=shape), rng.normal(size=(shape[1], 1))[None]]
    inputs = tuple(map(yuloh.to_tensor, arrays))
    types = tuple(extend.array_type(array.shape, yuloh.float64) for array in arrays)
    with kernels("generated"):
        results = trace(lambda x, y: random_program(seed, yuloh, x, y), types)(inputs)
    expected = random_program(seed, np, *arrays)
    for actual, wanted in zip((*results, *inputs), (*expected, *arrays), strict=True):
        np.testing.assert_allclose(actual.numpy(), wanted, atol=1e-10)
