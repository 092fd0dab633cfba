"""Loops whose number of rounds only a run tells: lists that grow, recurrent cells, decoding."""

import numpy as np
import pytest

import yuloh
from yuloh import nn, static
from yuloh._engine.routines import Routine
from yuloh.static import InputSpec

RNG = np.random.default_rng(0)


def close(got, expected):
    np.testing.assert_allclose(got, expected, 1e-4, 1e-5)


def reloaded(target, spec, folder):
    yuloh.jit.save(target, folder / "model", spec)
    return yuloh.jit.load(folder / "model")


def appending(x, n):
    rows = [x]
    for i in range(n):
        rows.append(x * i)
    return yuloh.stack(rows)


def sometimes(x, n):
    rows = []
    for i in range(n):
        if i % 2 == 0:
            rows.append(x * i)
    return yuloh.stack(rows)


def nested(x, n):
    rows = []
    for i in range(n):
        for _ in range(i % 3):
            rows.append(x * i)
    return yuloh.stack(rows)


def measuring(x, n):
    rows = [x]
    for _ in range(n):
        rows.append(x * len(rows))
    return yuloh.stack(rows)


def reading(x, n):
    rows = [x]
    for _ in range(n):
        rows.append(rows[-1] + x)
    return yuloh.stack(rows)


FACTORS = {
    appending: lambda n: [1, *range(n)],
    sometimes: lambda n: range(0, n, 2),
    nested: lambda n: [i for i in range(n) for _ in range(i % 3)],
    measuring: lambda n: [1, *range(1, n + 1)],
    reading: lambda n: range(1, n + 2),
}


@pytest.mark.parametrize("function", FACTORS)
def test_growing_lists_and_their_gradients(function):
    x, factors = yuloh.to_tensor([1.0, -2.0], stop_gradient=False), np.array(FACTORS[function](6))
    rows = yuloh.jit.to_static(function, full_graph=True)(x, yuloh.to_tensor(6))
    close(rows.numpy(), np.outer(factors, [1, -2]))
    [slope] = yuloh.grad(rows.square().sum(), x, create_graph=True)
    close(slope.numpy(), 2 * (factors**2).sum() * np.array([1, -2]))
    close(yuloh.grad(slope.sum(), x)[0].numpy(), [2 * (factors**2).sum()] * 2)


@pytest.mark.parametrize("function", [appending, sometimes, nested])
def test_rounds_that_only_append_are_not_handed_the_earlier_rows(function, monkeypatch):
    compiled, call, handed = yuloh.jit.to_static(function, full_graph=True), Routine.__call__, []

    def counted(routine, args, **options):
        handed.append(max(np.prod(x.shape) for x in args))
        return call(routine, args, **options)

    monkeypatch.setattr(Routine, "__call__", counted)
    compiled(yuloh.ones([2], requires_grad=True), yuloh.to_tensor(20)).sum().backward()
    assert len(handed) > 20
    assert sum(size > 4 for size in handed) <= 3  # only calls of the whole function see them all


class Leaky(nn.RNNCellBase):
    state_shape = (3,)

    def forward(self, x, state):
        state = state / 2 + x
        return {"twice": 2 * state}, state


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cell_of_ones_own_runs_along_an_open_axis(reverse, tmp_path):
    layer = nn.RNN(Leaky(), is_reverse=reverse)
    spec = [InputSpec([None, None, 3]), InputSpec([None], "int64")]
    loaded = reloaded(lambda x, n: layer(x, sequence_length=n), spec, tmp_path)
    for steps in (1, 4):
        x, lengths = RNG.normal(size=(2, steps, 3)).astype("float32"), np.array([steps, 1])
        state, expected = np.zeros((2, 3)), np.zeros_like(x)
        for time in range(steps)[:: -1 if reverse else 1]:
            expected[:, time] = 2 * (state / 2 + x[:, time])
            state = np.where((time < lengths)[:, None], expected[:, time] / 2, state)
        outputs, last = loaded(x, lengths)
        close(outputs.numpy(), expected)
        close(last.numpy(), state)


def test_the_gradient_of_a_cell_along_an_open_axis():
    with static.program_guard(main := static.Program(), static.Program()):
        x = static.data("x", [None, None, 3])
        x.stop_gradient = False
        grads = static.gradients(nn.RNN(Leaky())(x)[1].sum(), x)
    [grad] = static.Executor().run(main, {"x": np.ones((2, 4, 3), "float32")}, grads)
    close(grad, np.broadcast_to([[1 / 8], [1 / 4], [1 / 2], [1]], (2, 4, 3)))


class Countdown(nn.RNNCellBase):
    """Makes likeliest the token that its state has, and counts that down."""

    def forward(self, _, state):
        return -10 * (yuloh.arange(6.0) - state).abs(), state - 1


def test_a_beam_search_compiles_and_exports(tmp_path):
    decoder = nn.BeamSearchDecoder(Countdown(), 5, 0, 2)

    def best(start):
        return nn.dynamic_decode(decoder, start, max_step_num=3)[0][..., 0]

    loaded = reloaded(best, [InputSpec([None, 1])], tmp_path)
    for form in (loaded, yuloh.jit.to_static(best, full_graph=True)):
        assert form(yuloh.to_tensor([[5.0], [2.0]])).tolist() == [[5, 4, 3, 2], [2, 1, 0, 0]]


def test_an_export_keeps_item_and_numpy_as_tensors(tmp_path):
    def scaled(x):
        if x.numpy().sum() > 0:
            return x * x.max().item()
        return x + x.item(1)

    loaded = reloaded(scaled, [InputSpec([None])], tmp_path)
    assert loaded(yuloh.to_tensor([1.0, 3.0])).tolist() == [3, 9]
    assert loaded(yuloh.to_tensor([1.0, -3.0, 0.0])).tolist() == [-2, -6, -3]


def test_one_counter_indexes_several_tensors(tmp_path):
    def dot(a, b):
        total = a[0] * 0
        for i in range(a.shape[0]):
            total = total + a[i] * b[i]
        return total

    a, b = RNG.normal(size=(2, 4, 3)).astype("float32")
    close(reloaded(dot, [InputSpec([None, 3])] * 2, tmp_path)(a, b).numpy(), (a * b).sum(0))
