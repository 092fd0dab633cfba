"""Derivatives, optimizers and pruning."""

import itertools

import numpy as np
import pytest
import scipy.optimize

import yuloh
from incubate.formulas import T, close, normal
from yuloh import incubate, static
from yuloh.incubate import asp, autograd, optimizer


def test_derivatives_of_functions():
    a, x, v = normal(3, 3), normal(3), normal(3)
    slopes = np.cos(a @ x)[:, None] * a

    def f(x):
        return yuloh.sin(T(a) @ x)

    close(autograd.jvp(f, T(x), T(v))[1], slopes @ v)
    close(autograd.vjp(f, T(x), T(v))[1], v @ slopes)
    close(autograd.Jacobian(f, T(x))[1:, :2], slopes[1:, :2])
    close(autograd.Hessian(lambda x: f(x).sum(), T(x))[:], -a.T @ (np.sin(a @ x)[:, None] * a))
    batched = autograd.Hessian(lambda x, y: (x * y * y).sum(1), [T(a[:, :1]), T(a[:, 1:2])], True)
    close(batched[:, 1], 2 * a[:, [1, 0]])
    same = yuloh.to_tensor(x, stop_gradient=False)
    _, (first, unused) = autograd.vjp(lambda p, q: p * p, [same, same])
    close(unused, np.zeros(3))
    close(autograd.grad(first, same), np.full(3, 2))
    with static.program_guard(main := static.Program()):
        fed = static.data("x", [3], "float64")
        fed.stop_gradient = False
        pushed = autograd.forward_grad(f(fed), fed, T(v))
    close(static.Executor().run(main, {"x": x}, [pushed])[0], slopes @ v)


def descend(make, steps, mode):
    """Return the path of a weight under the loss `|w|**2 / 2`, and the optimizer."""
    w, path = yuloh.nn.Parameter(T([1.0, -2.0])), []
    opt = make([w])

    def step():
        (w * w / 2).sum().backward()
        opt.step()
        opt.clear_grad()

    if mode == "program":
        with static.program_guard(main := static.Program()):
            opt.minimize((w * w / 2).sum())
    run = {
        "eager": step,
        "traced": yuloh.jit.to_static(step),
        "program": lambda: static.Executor().run(main),
    }[mode]
    for _ in range(steps):
        run()
        path.append(w.numpy())
    return np.array(path), opt


@pytest.mark.parametrize("mode", ["eager", "traced", "program"])
def test_optimizers_follow_their_formulas(mode):
    def check(make, factors):
        close(descend(make, len(factors), mode)[0], np.outer(factors, [1, -2]), 1e-6)

    sgd = yuloh.optimizer.SGD
    check(lambda p: incubate.LookAhead(sgd(0.5, p), 0.25, 3), [0.5, 0.25, 0.40625, 0.203125])
    check(
        lambda p: optimizer.GradientMergeOptimizer(yuloh.optimizer.Momentum(0.1, 0.5, p), 2, False),
        [1, 0.8, 0.8, 0.8 - 0.1 * (1 + 1.6)],
    )
    check(lambda p: optimizer.LarsMomentumOptimizer(2.0, 0.5, 0.1, 0.25, p), [0.8, 0.54])
    check(
        lambda p: optimizer.LarsMomentumOptimizer(
            0.5, 0.0, 0.1, 0.25, p, exclude_from_weight_decay=[""]
        ),
        [0.5],
    )
    path, _ = descend(
        lambda p: incubate.DistributedFusedLamb(
            0.1, 0, parameters=p, gradient_accumulation_steps=2
        ),
        2,
        mode,
    )
    close(path, [[1, -2], [0.9, -1.9]], 1e-5)


def test_a_wrapper_resumes_and_shares_the_rate():
    def make(params):
        return incubate.LookAhead(yuloh.optimizer.Adam(0.1, parameters=params), 0.5, 3)

    expected, _ = descend(make, 3, "eager")
    path, old = descend(make, 2, "eager")
    w = yuloh.nn.Parameter(T(path[-1]))
    new = make([w])
    new.set_state_dict(old.state_dict())
    (w * w / 2).sum().backward()
    new.step()
    close(w, expected[-1])
    new.set_lr(0.5)
    assert new.inner_optimizer.get_lr() == new.get_lr() == 0.5
    with pytest.raises(ValueError, match="fits no parameter"):
        make([yuloh.nn.Parameter(T([1.0]))]).set_state_dict(old.state_dict())


def test_model_average():
    w = yuloh.nn.Parameter(T([0.0]))
    average = incubate.ModelAverage(0.5, [w], 2, 3)
    for value, window in enumerate(
        [[1], [1, 2], [1, 2, 3], [3, 4], [3, 4, 5], [3, 4, 5, 6], [5, 6, 7]], 1
    ):
        w.set_value(T([float(value)]))
        average.step()
        with average.apply():
            close(w, [np.mean(window)])
        close(w, [value])


@pytest.mark.parametrize(
    "minimize", [optimizer.functional.minimize_bfgs, optimizer.functional.minimize_lbfgs]
)
def test_minimisers(minimize):
    def valley(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    done, _, x, value, grad, *_ = minimize(valley, T([-1.2, 1.0]), max_iters=200, dtype="float64")
    assert done.item()
    close(x, [1, 1], 1e-6)
    done, _, x, value, grad, *_ = minimize(valley, T([-1.2, 1.0]), max_iters=2, dtype="float64")
    assert not done.item()
    close(value, scipy.optimize.rosen(x.numpy()))
    close(grad, scipy.optimize.rosen_der(x.numpy()))
    with pytest.raises(ValueError, match="positive definite"):
        minimize(valley, yuloh.ones([2]), initial_inverse_hessian_estimate=-yuloh.eye(2))


def test_masks():
    w = normal(9, 10)
    for algo in asp.MaskAlgo:
        mask = asp.create_mask(w, algo)
        assert asp.check_sparsity(w * mask, asp.CheckMethod.get_checking_method(algo))
        assert mask.mean() > 0.45
    assert not asp.check_mask_2d(asp.get_mask_1d(np.ones((4, 4)), 2, 4), 2, 4)
    tile = abs(w[:4, :4])
    best = max(tile[range(4), order].sum() for order in itertools.permutations(range(4)))
    assert (asp.get_mask_2d_best(tile, 3, 4) * tile).sum() == pytest.approx(best)


def test_pruned_weights_stay_zero():
    net = yuloh.nn.Sequential(
        yuloh.nn.Conv2D(4, 4, 1), yuloh.nn.Flatten(), yuloh.nn.Linear(16, 8), yuloh.nn.Linear(8, 1)
    )
    adam = asp.decorate(yuloh.optimizer.Adam(0.1, parameters=net.parameters()))
    asp.set_excluded_layers([net[3].full_name()])
    try:
        assert list(asp.prune_model(net)) == [net[0].weight.name, net[2].weight.name]
        before = net[2].weight.numpy()
        net(yuloh.randn([5, 4, 2, 2])).square().sum().backward()
        adam.step()
        adam.set_state_dict(adam.state_dict())
    finally:
        asp.reset_excluded_layers()
    assert ((net[0].weight.numpy() != 0).sum(1) == 2).all()
    assert ((net[2].weight.numpy().reshape(4, 4, 8) != 0).sum(1) == 2).all()
    assert ((net[2].weight.numpy() != before) == (before != 0)).all()
    assert asp.calculate_density(net[3].weight) == 1
