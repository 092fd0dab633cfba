"""Loss scaling, eagerly and in a traced step."""

import numpy as np
import pytest

import yuloh
from support import leaf
from yuloh._engine.traced import trace
from yuloh.amp import GradScaler
from yuloh.optimizer import SGD, Momentum


@pytest.mark.parametrize("traced", [False, True])
def test_overflows_skip_the_step_and_the_scale_adapts(traced):
    a, b = leaf([0.0], "float32"), leaf([0.0], "float32")
    optimizer = Momentum(1.0, 0.5, [a, b])
    scaler = GradScaler(True, 8, 4, 0.5, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)

    def step(x):
        scaler.scale((a + b * x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return []

    run = trace(step, (a._type,)) if traced else lambda args: step(*args)
    seen = []
    for x in (1, np.inf, 1, 1, np.nan, 3e38, 1):
        run((yuloh.to_tensor([x], "float32"),))
        seen.append((a.item(), b.item(), scaler.state_dict()["scale"].item()))
    weights = [-1, -1, -2.5, -4.25, -4.25, -4.25, -6.125]
    assert seen == list(zip(weights, weights, [8, 8, 8, 32, 32, 16, 16], strict=True))


def test_a_gradient_too_small_for_float16_survives():
    for enable, expected in [(False, 0), (True, -(2**-30))]:
        weight, scaler = leaf([[0.0]], "float32"), GradScaler(enable)
        with yuloh.amp.auto_cast(dtype="float16"):
            loss = (yuloh.ones([1, 1]) @ weight).sum() * 2**-30
        scaled = scaler.scale(loss)
        scaled.backward()
        scaler.minimize(SGD(1.0, [weight]), scaled)
        assert weight.item() == expected


def test_stages_come_once_and_each_optimizer_is_judged_by_itself():
    good, bad, scaler = leaf([0.0]), leaf([0.0]), GradScaler()
    first, second = SGD(1.0, [good]), SGD(1.0, [bad])
    scaler.scale((3 * good + np.inf * bad).sum()).backward()
    scaler.unscale_(first)
    assert good.grad.item() == 3
    with pytest.raises(RuntimeError, match="unscale_ has been called"):
        scaler.unscale_(first)
    scaler.step(first)
    scaler.step(second)
    with pytest.raises(RuntimeError, match="step has been called"):
        scaler.step(first)
    scaler.update()
    assert (good.item(), bad.item(), scaler.state_dict()["scale"].item()) == (-3, 0, 32768)


def test_a_fixed_scale_needs_no_update():
    weight, scaler = leaf([0.0]), GradScaler(use_dynamic_loss_scaling=False)
    optimizer = SGD(1.0, [weight])
    for size in (1, np.inf, 1):
        scaler.scale(size * weight.sum()).backward()
        scaler.step(optimizer)
        optimizer.clear_grad()
    assert (weight.item(), scaler.scale(yuloh.ones([], "float16")).item()) == (-2, 65536)


def test_state_loads_and_the_scale_stays_finite():
    state = {
        "scale": np.array([2.0**127], "float32"), "incr_ratio": 3.0, "decr_ratio": 0.25,
        "incr_every_n_steps": 5, "decr_every_n_nan_or_inf": 2, "incr_count": 4, "decr_count": 0,
        "use_dynamic_loss_scaling": True,
    }  # fmt: skip
    weight, scaler = leaf([0.0]), GradScaler()
    scaler.load_state_dict(state)
    assert scaler.state_dict() == state
    scaler.scale(weight.sum()).backward()
    scaler.step(SGD(1.0, [weight]))
    scaler.update()
    assert scaler.state_dict() == state | {"incr_count": 0}
    with pytest.raises(RuntimeError, match="off saves nothing"):
        scaler.load_state_dict(GradScaler(False).state_dict())
    with pytest.raises(ValueError, match="incr_ratio must be above 1"):
        GradScaler(incr_ratio=0.5)
