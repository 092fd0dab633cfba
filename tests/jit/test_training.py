"""Compiled training against the same steps run eagerly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import yuloh
from yuloh import nn, optimizer
from yuloh._backends.cpu import jit
from yuloh.jit import to_static
from yuloh.nn import functional as F


def network():
    yuloh.seed(1)
    return nn.Sequential(
        nn.Linear(6, 8, bias_attr=False), nn.BatchNorm1D(8), nn.Tanh(), nn.Dropout(0.25),
        nn.Linear(8, 3),
    )  # fmt: skip


def batches(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        x = random.standard_normal((16, 6), np.float32)
        yield yuloh.to_tensor(x), yuloh.to_tensor(x[:, :3].argmax(1))


def assert_same_runs(run):
    """`run(wrap)` trains with its functions wrapped, and returns what to compare."""
    statics = []

    def compiled(function):
        static = to_static(function, full_graph=True)
        statics.append(static.forward if isinstance(static, nn.Layer) else static)
        return static

    for got, expected in zip(run(compiled), run(lambda f: f), strict=True):
        assert_allclose(got, expected, rtol=1e-3, atol=2e-5)
    return [static.get_traced_count() for static in statics]


def weights(model):
    return [x.numpy() for x in model.state_dict().values()]


@pytest.mark.parametrize("inside", [False, True], ids=["schedule outside", "schedule inside"])
def test_twenty_steps_with_everything(inside):
    def run(wrap):
        model = network()
        schedule = optimizer.lr.CosineAnnealingDecay(0.05, 10)
        clip = nn.ClipGradByGlobalNorm(0.5)
        adam = optimizer.AdamW(schedule, parameters=model.parameters(), grad_clip=clip)
        scaler = yuloh.amp.GradScaler(init_loss_scaling=1024.0, incr_every_n_steps=2)

        @wrap
        def step(x, y, update):
            loss = F.cross_entropy(model(x), y) / 2
            scaler.scale(loss * x[0, 0].abs().clip(1, None)).backward()
            if update:
                scaler.step(adam)
                scaler.update()
                adam.clear_grad()
                if inside:
                    schedule.step()
            return loss

        @wrap
        @yuloh.no_grad()
        def evaluate(x):
            return model(x)

        seen = []
        for index, (x, y) in enumerate(batches(20)):
            if index == 8:
                x[0, 0] = 3e38  # the gradients overflow, so this update is skipped
                kept = [x.clone() for x in model.buffers()]
            seen.append(step(x, y, index % 2 == 1).numpy())
            if index == 8:
                [x.set_value(old) for x, old in zip(model.buffers(), kept, strict=True)]
            if index % 2 and not inside:
                schedule.step()
            if index == 5:
                saved = [
                    {
                        k: v.clone() if yuloh.is_tensor(v) else v
                        for k, v in part.state_dict().items()
                    }
                    for part in (model, adam)
                ]
            if index == 13:
                model.set_state_dict(saved[0])
                adam.set_state_dict(saved[1])
            if index % 6 == 5:
                model.eval()
                seen.append(evaluate(x).numpy())
                model.train()
        del seen[9]  # the loss of the step that overflowed
        assert scaler.state_dict()["scale"] == 1024 * 2**2 / 2 * 2**2
        return [*seen, *weights(model), adam.get_lr()]

    assert assert_same_runs(run) == [2, 1]


OPTIMIZERS = [
    name
    for name in optimizer.__all__
    if isinstance(kind := getattr(optimizer, name), type) and name not in ("Optimizer", "LBFGS")
    if issubclass(kind, optimizer.Optimizer)
]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer(name):
    def run(wrap):
        yuloh.seed(1)
        model = nn.Linear(6, 3)
        method = getattr(optimizer, name)(learning_rate=0.01, parameters=model.parameters())

        @wrap
        def step(x, y):
            method.clear_grad()
            F.cross_entropy(model(x), y).backward()
            method.step()

        for index, batch in enumerate(batches(7)):
            step(*batch)
            method.set_lr(0.01 * (index + 2))
        return [*weights(model), model.weight.grad.numpy()]

    assert assert_same_runs(run) == [2]  # with and without a gradient to clear


def test_lbfgs_runs_eagerly():
    w = yuloh.to_tensor([3.0], stop_gradient=False)
    method = optimizer.LBFGS(parameters=[w])

    def closure():
        method.clear_grad()
        loss = ((w - 1) ** 2).sum()
        loss.backward()
        return loss

    with pytest.warns(UserWarning, match="eagerly"):
        to_static(lambda: method.step(closure))()
    assert w.item() == pytest.approx(1)


def test_a_static_layer_in_an_eager_loop():
    def run(wrap):
        model = wrap(network())
        sgd = optimizer.Momentum(0.1, parameters=model.parameters())
        for x, y in batches(20):
            F.cross_entropy(model(x), y).backward()
            sgd.step()
            sgd.clear_grad()
        return weights(model)

    assert assert_same_runs(run) == [1]


def test_settings_that_change_between_steps():
    def run(wrap):
        model, schedule = network(), optimizer.lr.StepDecay(0.1, 1, 0.7)
        sgd = optimizer.Momentum(0.1, parameters=[{"params": model.parameters()}])

        @wrap
        def step(x, y):
            schedule.step()
            F.cross_entropy(model(x), y).backward()
            sgd.step()
            sgd.clear_grad()

        changes = [
            lambda: setattr(sgd, "_learning_rate", 0.3),
            lambda: sgd._param_groups[0].update(learning_rate=0.5),
            lambda: sgd._param_groups[0].update(weight_decay=0.2),
            lambda: setattr(model[3], "p", 0.5),
            lambda: setattr(model[0].weight, "stop_gradient", True),
            lambda: sgd.set_lr_scheduler(schedule),
            lambda: None,
            lambda: None,
        ]
        for change, batch in zip(changes, batches(8), strict=True):
            step(*batch)
            change()
        return weights(model)

    assert_same_runs(run)


def test_an_update_that_a_tensor_decides():
    def run(wrap):
        model, steps = network(), yuloh.zeros([], "int64")
        sgd = optimizer.Adam(0.01, parameters=model.parameters())

        @wrap
        def step(x, y):
            F.cross_entropy(model(x), y).backward()
            steps.add_(yuloh.ones_like(steps))
            if steps % 3 == 0:
                sgd.step()
                sgd.clear_grad()

        for batch in batches(7):
            step(*batch)
        return weights(model)

    assert assert_same_runs(run) == [2]


def test_new_shapes_compile_no_new_kernels():
    model = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32))
    sgd = optimizer.SGD(parameters=model.parameters())

    @to_static(full_graph=True)
    def step(x):
        model(x).square().mean().backward()
        sgd.step()
        sgd.clear_grad()

    step(yuloh.randn([96, 32]))
    x = [yuloh.randn([rows, 32]) for rows in (120, 144)]
    before = len(jit._loader()._libraries)
    step(x[0])
    step(x[1])
    assert (step.get_traced_count(), len(jit._loader()._libraries)) == (3, before)
