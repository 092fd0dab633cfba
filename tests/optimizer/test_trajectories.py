"""Optimizers and schedules follow the runs that were recorded from PaddlePaddle 3.3.1."""

import numpy as np
import pytest

import yuloh
from optimizer import scenarios as s
from support import kernels, rounded
from yuloh._engine.traced import trace

with np.load(s.RECORDED / "paddle.npz") as file:
    PADDLE = dict(file)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("variant", s.VARIANTS[:-1])
@pytest.mark.parametrize("name", s.OPTIMIZERS)
def test_fifty_steps(name, variant):
    # Compiling every combination would take minutes; two of them cover the generated kernels.
    with kernels("auto" if variant in ("plain", "options") else "reference"):
        path = s.train(yuloh, *s.build(yuloh, name, variant), variant, range(s.STEPS))
    close(path, PADDLE[f"{name}/{variant}"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", s.WITH_MASTERS)
def test_master_weights_follow_the_float32_run(name, dtype):
    params, optimizer, rate = s.build(yuloh, name, "fixed", dtype, multi_precision=True)
    s.train(yuloh, params, optimizer, rate, "fixed", range(s.STEPS))
    masters = s.flat(optimizer.state_dict()["master_weights"].values())
    close(masters, PADDLE[f"{name}/fixed"][-1])
    np.testing.assert_array_equal(s.flat(params), rounded(masters, dtype))


@pytest.mark.parametrize("name", s.OPTIMIZERS)
def test_a_traced_step_follows_the_schedule(name):
    params, optimizer, rate = s.build(yuloh, name, "options")
    start = s.flat(params)

    def step(*goals):
        loss = s.loss_of(params, goals, "options")
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return [loss]

    traced = trace(step, tuple(p._type for p in params))
    np.testing.assert_array_equal(s.flat(params), start)
    for index in range(s.STEPS):
        traced(tuple(map(yuloh.to_tensor, s.targets(index))))
        if name != "Rprop":
            rate.step()
    close(s.flat(params), PADDLE[f"{name}/options"][-1])


def paddles_state(name):
    prefix = f"{name}/state/"
    return {key.removeprefix(prefix): PADDLE[key] for key in PADDLE if key.startswith(prefix)}


@pytest.mark.parametrize("name", s.OPTIMIZERS)
def test_the_state_is_paddles(name):
    params, optimizer, rate = s.build(yuloh, name, "plain")
    s.train(yuloh, params, optimizer, rate, "plain", range(20))
    state = {k: v for k, v in optimizer.state_dict().items() if not k.endswith("_step_0")}
    expected = paddles_state(name)
    assert state.keys() == expected.keys()
    for key, value in expected.items():
        assert state[key].numpy().dtype == value.dtype
        assert state[key].shape == list(value.shape)
        close(state[key].numpy(), value)


@pytest.mark.parametrize("name", s.OPTIMIZERS)
def test_paddles_run_resumes_under_other_names(name):
    params, optimizer, rate = s.build(yuloh, name, "plain", prefix="other")
    weights = np.split(PADDLE[f"{name}/plain"][1], np.cumsum([np.prod(x) for x in s.SHAPES]))
    for param, values in zip(params, weights, strict=False):
        param.set_value(values.reshape(param.shape))
    optimizer.set_state_dict(paddles_state(name))
    path = s.train(yuloh, params, optimizer, rate, "plain", range(20, s.STEPS))
    close(path, PADDLE[f"{name}/plain"][2:])


@pytest.mark.parametrize("name", s.OPTIMIZERS)
def test_our_run_resumes_bit_for_bit(name):
    first = s.build(yuloh, name, "options")
    s.train(yuloh, *first, "options", range(7))
    second = s.build(yuloh, name, "options", prefix="other")
    for old, new in zip(first[0], second[0], strict=True):
        new.set_value(old.numpy())
    second[1].set_state_dict(first[1].state_dict())
    paths = [s.train(yuloh, *run, "options", range(7, 20)) for run in (first, second)]
    np.testing.assert_array_equal(*paths)


@pytest.mark.parametrize("name", s.schedules(yuloh.optimizer.lr))
def test_a_schedule_and_its_resumed_copy(name):
    first, second = (s.schedules(yuloh.optimizer.lr)[name] for _ in range(2))
    early = s.rates(first, range(17))
    second.set_state_dict(first.state_dict())
    for schedule in (first, second):
        found = [*early, *s.rates(schedule, range(17, s.STEPS))]
        np.testing.assert_allclose(found, PADDLE[f"lr/{name}"], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs(search):
    optimizer, step = s.rosenbrock(yuloh, search)
    path = [step() for _ in range(5)]
    state = optimizer.state_dict()
    optimizer.set_state_dict({})
    optimizer.set_state_dict(state)
    path += [step() for _ in range(5, s.STEPS)]
    close(path, PADDLE[f"LBFGS/{search}"])
