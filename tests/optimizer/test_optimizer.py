"""What all optimizers share: groups, rates, saving, programs and bad input."""

import copy
import pickle

import numpy as np
import pytest

import yuloh
from optimizer.scenarios import OPTIMIZERS, RECORDED
from support import assert_close, leaf
from yuloh import nn, static
from yuloh._engine.mutation import relay
from yuloh._engine.traced import trace
from yuloh.optimizer import LBFGS, SGD, Adam, AdamW, Momentum, RAdam, Rprop, lr
from yuloh.regularizer import L1Decay, WeightDecayRegularizer


def descend(optimizer, *params):
    """Take a step in which each gradient is 1."""
    sum(p.sum() for p in params).backward()
    optimizer.step()
    optimizer.clear_grad()


def stack(*widths):
    return nn.Sequential(*(nn.Linear(n, n) for n in widths))


def trained(model):
    """Return an optimizer whose velocity for the n-th trained parameter is n + 1."""
    optimizer = Momentum(0.1, parameters=model.parameters())
    params = [p for p in model.parameters() if not p.stop_gradient]
    sum((n + 1) * p.sum() for n, p in enumerate(params)).backward()
    optimizer.step()
    return optimizer


def velocities(optimizer):
    return {k: v.numpy().ravel()[0] for k, v in optimizer.state_dict().items()}


@pytest.mark.parametrize("name", ["adam", "momentum"])
def test_paddles_checkpoint_takes_its_next_step(name):
    with np.load(RECORDED / f"{name}.npz") as file:
        arrays, layer = dict(file), nn.Linear(3, 2)
    layer.set_state_dict({key: arrays[f"params/{key}"] for key in ("weight", "bias")})
    optimizer = Momentum(0.1, 0.9, layer.parameters())
    if name == "adam":
        optimizer = Adam(lr.StepDecay(0.1, 2, 0.5), parameters=layer.parameters())
    optimizer.set_state_dict(yuloh.load(str(RECORDED / f"{name}.pdopt")))
    (layer(yuloh.to_tensor(arrays["x"])) ** 2).mean().backward()
    optimizer.step()
    for key, param in layer.state_dict().items():
        assert_close(param, arrays[f"next/{key}"])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_adam_resumes_from_a_file_on_a_rebuilt_model(tmp_path, dtype):
    batches = np.array([[1, -2], [3, 1], [-1, 0.5], [0.25, 4]])
    state = None
    for half in (batches[:2], batches[2:]):
        layer = nn.Linear(2, 1, nn.initializer.Constant(0), False).astype(dtype)
        optimizer = Adam(0.1, parameters=layer.parameters(), multi_precision=True)
        if state is not None:
            layer.set_state_dict(state)
            optimizer.set_state_dict(yuloh.load(str(tmp_path / "run.pdopt")))
        for batch in half:
            descend(optimizer, layer(yuloh.to_tensor(batch[None]).astype(dtype)))
        state = layer.state_dict()
        yuloh.save(optimizer.state_dict(), str(tmp_path / "run.pdopt"))
    weight = mean = squares = 0
    for t, grad in enumerate(batches, 1):
        mean, squares = 0.9 * mean + 0.1 * grad, 0.999 * squares + 0.001 * grad**2
        weight -= 0.1 * mean / (1 - 0.9**t) / (np.sqrt(squares / (1 - 0.999**t)) + 1e-8)
    master = next(iter(optimizer._master_weights.values()), layer.weight)
    assert_close(master, weight[:, None])


def test_state_goes_by_order_where_old_names_have_moved_to_other_layers():
    with yuloh.utils.unique_name.guard():
        state = trained(stack(*[2] * 11)).state_dict()
    with yuloh.utils.unique_name.guard():
        nn.Linear(1, 1)
        model = stack(*[2] * 11)
    optimizer = Momentum(0.1, parameters=model.parameters()[::-1])
    optimizer.set_state_dict(dict(sorted(state.items())))  # as a .safetensors file orders it
    expected = {f"{p.name}_velocity_0": n + 1 for n, p in enumerate(model.parameters())}
    assert velocities(optimizer) == expected


def test_state_skips_frozen_layers_or_says_that_it_cannot_tell():
    old, new = stack(2, 2), stack(2, 2)
    old[0].requires_grad_(False)
    state, optimizer = trained(old).state_dict(), Momentum(0.1, parameters=new.parameters())
    with pytest.raises(ValueError, match="could belong to"):
        optimizer.set_state_dict(state)
    new[0].requires_grad_(False)
    optimizer.set_state_dict(state)
    assert velocities(optimizer) == {
        f"{new[1].weight.name}_velocity_0": 1,
        f"{new[1].bias.name}_velocity_0": 2,
    }


def test_a_state_that_does_not_fit_is_named_and_changes_nothing():
    model = stack(2, 3)
    optimizer, name = trained(model), model[1].weight.name
    before = velocities(optimizer)
    zeros = {key: yuloh.zeros_like(x) for key, x in optimizer.state_dict().items()}
    for state, error, message in [
        (zeros | {f"{name}_velocity_0": yuloh.zeros([4])}, ValueError, rf"{name}.*\[4\]"),
        (zeros | {f"{name}_moment1_0": yuloh.zeros([3, 3])}, ValueError, "another optimizer"),
        (zeros | {f"{name}_velocity_0": "text"}, TypeError, f"{name}_velocity_0"),
        (trained(stack(2, 4)).state_dict(), ValueError, "fits no parameter"),
    ]:
        with pytest.raises(error, match=message):
            optimizer.set_state_dict(state)
        assert velocities(optimizer) == before
    adam = Adam(parameters=model.parameters())
    descend(adam, *model.parameters())
    with pytest.raises(ValueError, match="has no moment2_max"):
        Adam(parameters=model.parameters(), amsgrad=True).set_state_dict(adam.state_dict())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_by_itself(clone):
    weight = leaf([0.0])
    optimizer = Momentum(lr.ExponentialDecay(1.0, 0.5), 0.5, [weight])
    descend(optimizer, weight)
    other, copied = clone((weight, optimizer))
    copied._learning_rate.step()
    descend(copied, other)
    assert (weight.item(), other.item()) == (-1, -1 - 0.5 * 1.5)


def test_frozen_and_unreached_parameters_stay():
    moved, frozen, unreached = (leaf([1.0]) for _ in range(3))
    optimizer = AdamW(0.1, parameters=[moved, frozen, unreached, moved], weight_decay=1.0)
    (moved + frozen).sum().backward()
    frozen.stop_gradient = True
    optimizer.step()
    assert_close(yuloh.concat([moved, frozen, unreached]), [0.8, 1, 1], slack=100)
    optimizer.clear_grad()
    assert (moved.grad.tolist(), unreached.grad) == ([0], None)
    optimizer.zero_grad()
    assert moved.grad is None


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_no_axis_one_element_and_no_element(name):
    params = [leaf(np.full(shape, 2.0)) for shape in [(), (1,), (0, 2), (2,)]]
    options = {"batch_num": 2} if name == "ASGD" else {}
    optimizer = getattr(yuloh.optimizer, name)(0.1, parameters=params, **options)
    for _ in range(3):
        descend(optimizer, *params)
    optimizer.set_state_dict(optimizer.state_dict())
    assert params[0].item() < 2
    assert [params[0].item(), params[1].item()] == pytest.approx(params[3].tolist())


def test_slots_keep_the_memory_order_and_follow_a_conversion():
    layer = nn.Linear(2, 3, nn.initializer.Constant(0), False)
    relay(layer.weight, (1, 0))
    optimizer = Momentum(1.0, 0.5, layer.parameters())
    descend(optimizer, layer.weight)
    [velocity] = optimizer.state_dict().values()
    assert velocity._type.strides == layer.weight._type.strides == (1, 2)
    descend(optimizer, layer.astype("float64").weight)
    assert_close(layer.weight, np.full((2, 3), -2.5))
    assert [x.dtype for x in optimizer.state_dict().values()] == [yuloh.float64]


def test_a_trace_follows_the_rate_options_that_are_tensors_and_a_loaded_state():
    weight, momentum = leaf([0.0]), yuloh.to_tensor([0.5])
    optimizer = Momentum(1.0, momentum, [weight])

    def step():
        weight.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        return []

    traced, path = trace(step, ()), []
    for change in [
        lambda: None,
        lambda: optimizer.set_lr(2.0),
        lambda: momentum.fill_(2.0),
        lambda: optimizer.set_lr_scheduler(lr.StepDecay(10.0, 1)),
        lambda: optimizer.set_state_dict({"LR_Scheduler": {"last_epoch": 1, "last_lr": 1.0}}),
    ]:
        change()
        traced(())
        path.append(weight.item())
    assert path == list(-np.cumsum([1 * 1, 2 * 1.5, 2 * 4, 10 * 9, 1 * 1]))


def test_minimize_in_a_program_finds_the_parameters():
    main, schedule = static.Program(), lr.ExponentialDecay(1.0, 0.5)
    with static.program_guard(main):
        layer = nn.Linear(2, 1, nn.initializer.Constant(0))
        loss = layer(static.data("x", [None, 2])).sum()
        _, pairs = Momentum(schedule, 0.5).minimize(loss, no_grad_set={layer.bias.name})
    assert [param.name for param, _ in pairs] == [layer.weight.name]
    for _ in range(2):
        static.Executor().run(main, {"x": np.array([[1, 2]], "float32")}, [loss])
        schedule.step()
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([[-1.75], [-3.5]], [0])


def test_minimize_and_apply_gradients_eagerly():
    a, b = leaf([1.0]), leaf([1.0])
    optimizer = SGD(1.0, [a, {"params": [b], "learning_rate": 0.5}])
    loss = (2 * a + 4 * b).sum()
    loss.backward()
    optimizer.minimize(loss, parameters=[b])
    optimizer.apply_gradients([(a, yuloh.to_tensor([8.0], "float64")), (b, None)])
    assert (a.item(), b.item(), a.grad.item()) == (-7, -1, 2)
    with pytest.raises(ValueError, match=r"\[1\], but its gradient has \[2\]"):
        optimizer.apply_gradients([(a, yuloh.ones([2]))])


def test_penalties_of_ones_own_and_ratios():
    class Cubic(WeightDecayRegularizer):
        def __call__(self, param, grad, block):
            return grad + param * param

    a, b = leaf([3.0]), leaf([3.0])
    b.regularizer = L1Decay(0.5)
    descend(SGD(1.0, [a, b], Cubic()), a, b)
    assert (a.item(), b.item()) == (-7, 1.5)
    ratios = AdamW(1.0, parameters=[a], weight_decay=0.5, lr_ratio=lambda param: 0.25)
    descend(ratios, a)
    assert a.item() == pytest.approx(-7 * (1 - 0.125) - 0.25)


def test_narrow_parameters_have_float32_moments_unless_asked():
    for narrow, dtype in [(False, yuloh.float32), (True, yuloh.bfloat16)]:
        weight = leaf([1.0], "float32").astype("bfloat16").detach()
        weight.stop_gradient = False
        optimizer = AdamW(0.5, parameters=[weight], use_lowprecision_moment=narrow)
        descend(optimizer, weight)
        assert optimizer.state_dict()[f"{weight.name}_moment2_0"].dtype == dtype
        assert_close(weight, [0.495])


def test_radam_rectifies_by_the_exact_length_in_float32():
    weight, expected, limit = leaf([0.0], "float32"), 0, 1999
    optimizer = RAdam(1.0, parameters=[weight])
    for t in range(1, 11):
        descend(optimizer, weight)
        n = limit - 2 * t * 0.999**t / (1 - 0.999**t)
        expected -= np.sqrt((n - 4) * (n - 2) * limit / (1995 * 1997 * n)) if n > 5 else 1
    assert_close(weight, [expected])


def test_lbfgs_minimises_the_penalised_loss():
    x = leaf([0.0, 0.0])
    optimizer = LBFGS(line_search_fn="strong_wolfe", parameters=[x], weight_decay=2.0)

    def closure():
        optimizer.clear_grad()
        loss = ((x - yuloh.to_tensor([2.0, -6.0])) ** 2).sum()
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == 40
    assert_close(x, [1, -3], slack=1e4)


def test_schedules_start_anywhere_and_never_go_negative():
    assert lr.LinearLR(1.0, 10, 0.5, last_epoch=4)() == 0.75
    assert lr.CosineAnnealingDecay(1.0, 10, last_epoch=4)() == pytest.approx(0.5)
    restarts = lr.CosineAnnealingWarmRestarts(1.0, 1, 3)
    restarts.step(2.5)
    assert restarts() == pytest.approx(0.5)
    cycle = lr.OneCycleLR(1.0, 10, anneal_strategy="linear")
    cycle.step(10)
    with pytest.raises(ValueError, match="beyond total_steps"):
        cycle.step()
    assert (cycle.last_epoch, cycle()) == (10, 0.0001)
    plateau = lr.ReduceOnPlateau(1.0, patience=0)
    for metric in (np.nan, yuloh.to_tensor(-1.0), np.array([-1.0])):
        assert plateau() == 1
        plateau.step(metric)
    assert plateau() == 0.1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: SGD(0.1), AttributeError, "parameters="),
        (lambda p: SGD([p], [p]), TypeError, "learning_rate must be a number, not list"),
        (lambda p: SGD(0.1, p), TypeError, "not one Tensor"),
        (lambda p: SGD(0.1, [("w", p)]), TypeError, "must be Tensors, not tuple"),
        (lambda p: SGD(0.1, [{"params": [p]}, {"params": [p]}]), ValueError, "more than one group"),
        (lambda p: SGD(0.1, [{"params": [p], "lr": 2}]), UserWarning, "no use for.*'lr'"),
        (lambda p: SGD(0.1, [p], grad_clip=1.0), TypeError, "grad_clip must be a rule"),
        (lambda p: SGD(lr.StepDecay(1, 1), [p]).set_lr(0.1), RuntimeError, "a schedule sets"),
        (lambda p: Adam(parameters=[{"params": [p], "beta2": 1}]), ValueError, r"beta2.*\[0, 1\)"),
        (lambda p: Adam(epsilon=-1, parameters=[p]), ValueError, "Adam: epsilon"),
        (lambda p: Rprop(parameters=[p], etas=(2, 1)), ValueError, "etas"),
        (lambda p: lr.StepDecay(0.1, 1.5), TypeError, "step_size must be an int"),
        (lambda p: lr.MultiStepDecay(0.1, [3, 2]), ValueError, "increasing"),
        (lambda p: lr.PiecewiseDecay([1], [0.1]), ValueError, "more than the 1 boundaries"),
        (lambda p: lr.StepDecay(0.1, 1).set_state_dict({}), RuntimeError, "last_epoch"),
        (lambda p: lr.ReduceOnPlateau(0.1).step(np.ones(2)), ValueError, "one element"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf([1.0]))
