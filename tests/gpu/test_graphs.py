"""Compiled steps on a card: CUDA graphs, steps that need the host, and transfers."""

import numpy as np
import pytest

import yuloh
from gpu.simulator.libraries import BY_NAME
from yuloh import nn, static
from yuloh.jit import to_static

pytestmark = pytest.mark.usefixtures("gpu")
CAPTURE, REPLAY = "cuGraphInstantiateWithFlags", "cuGraphLaunch"
RNG = np.random.default_rng(0)
BATCHES = RNG.normal(size=(10, 8, 8)).astype("float32")
TURN = np.linalg.qr(RNG.normal(size=(8, 8)))[0].astype("float32")


def chain(x, weight, count=20):
    for _ in range(count):
        x = x @ weight
    return x


def turned(x, count=20, weight=TURN):
    return x @ np.linalg.matrix_power(weight.astype("float64"), count)


def check(found, expected):
    np.testing.assert_allclose([y.numpy() for y in found], expected, rtol=1e-4, atol=1e-4)


def fed(function, *rest):
    """Call `function` on batches that are all alive, and so all lie at different addresses."""
    return [function(x, *rest) for x in list(map(yuloh.to_tensor, BATCHES))]


def test_it_is_captured_once_and_no_result_is_overwritten(calls):
    check(fed(to_static(chain), yuloh.to_tensor(TURN)), turned(BATCHES))
    assert (calls[CAPTURE], calls[REPLAY]) == (1, 6)


def test_a_weight_is_followed_when_it_is_written_and_when_it_moves(calls):
    step, x = to_static(lambda x, w: chain(x, w, 21)), yuloh.to_tensor(BATCHES[0])
    first, second = yuloh.to_tensor(TURN), yuloh.to_tensor(TURN.T.copy())
    check([step(x, first) for _ in range(4)], [turned(BATCHES[0], 21)] * 4)
    first.scale_(-1)
    check([step(x, first)], [-turned(BATCHES[0], 21)])
    assert (calls[CAPTURE], calls[REPLAY]) == (1, 3)
    check([step(x, second) for _ in range(4)], [turned(BATCHES[0], 21, TURN.T)] * 4)
    assert (calls[CAPTURE], calls[REPLAY]) == (2, 5)


def test_a_number_from_the_host_is_not_baked_in(calls):
    weight, x = yuloh.to_tensor(TURN), yuloh.to_tensor(BATCHES[0])
    step = to_static(lambda factor: chain(chain(x, weight, 10) * factor, weight, 10))
    factors = [1.0] * 4 + [2.0, 3.0, 4.0, 5.0, 6.0, 7.0]
    found = [step(yuloh.to_tensor(factor, place="cpu")) for factor in factors]
    check(found, [factor * turned(BATCHES[0]) for factor in factors])
    assert calls[CAPTURE] == 1 + 2


def trained(device, compile):
    with yuloh.device.device_guard("cpu"):
        yuloh.seed(0)
        layers = [part for _ in range(3) for part in (nn.Linear(8, 8), nn.Tanh(), nn.Dropout(0.2))]
        model = nn.Sequential(*layers)
    model.to(device)
    schedule = yuloh.optimizer.lr.ExponentialDecay(0.05, 0.7)
    optimizer = yuloh.optimizer.AdamW(schedule, parameters=model.parameters())

    @compile
    def step(x):
        loss = (model(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    with yuloh.device.device_guard(device):
        yuloh.seed(1)
        losses = fed(lambda x: [step(x), schedule.step()][0])
    return losses, model[0].weight


@pytest.mark.parametrize("compiled", [False, True])
def test_training_follows_the_cpu_with_a_schedule_and_dropout(calls, compiled):
    losses, weight = trained("gpu", to_static if compiled else lambda step: step)
    assert (calls[REPLAY] > 0) == compiled
    expected, wanted = trained("cpu", lambda step: step)
    check(losses, [loss.numpy() for loss in expected])
    check([weight], [wanted.numpy()])


def test_an_executor_replays(calls):
    weight, program = yuloh.to_tensor(TURN), static.Program()
    with static.program_guard(program):
        y = chain(static.data("x", [None, 8]), weight)
    executor = static.Executor("gpu")
    found = [executor.run(program, {"x": x}, [y], return_numpy=False)[0] for x in BATCHES]
    check(found, turned(BATCHES))
    assert calls[REPLAY]


def test_a_step_on_the_host_splits_the_graph(calls):
    weight = yuloh.to_tensor(TURN)
    step = to_static(lambda x: chain(yuloh.cummax(chain(x, weight, 10), 0)[0], weight, 10))
    check(fed(step), turned(np.maximum.accumulate(turned(BATCHES, 10), 1), 10))
    assert calls[CAPTURE] == 2


def test_a_branch_keeps_the_temporaries_of_the_step_around_it(calls):
    weight = yuloh.to_tensor(TURN)

    @to_static
    def step(x):
        y = chain(x, weight)
        return y + static.nn.cond(x[0, 0] > 0, lambda: chain(y, weight), lambda: -y)

    check(fed(step), [turned(x) + turned(x, 40) if x[0, 0] > 0 else 0 * x for x in BATCHES])
    assert calls[REPLAY]


def test_a_loop_and_a_write_in_place():
    @to_static
    def step(x):
        start = [yuloh.zeros([], "int64"), x]
        _, y = static.nn.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, y * 2], start)
        x[0] = y[1]
        return y

    x = yuloh.to_tensor(BATCHES[0])
    check([step(x), x], [8 * BATCHES[0], [8 * BATCHES[0, 1], *BATCHES[0, 1:]]])


def test_graphs_outlast_emptying_the_cache_and_a_change_of_stream(calls):
    step, weight = to_static(chain), yuloh.to_tensor(TURN)
    check(fed(step, weight), turned(BATCHES))
    yuloh.cuda.empty_cache()
    check(fed(step, weight), turned(BATCHES))
    before = calls[REPLAY]
    with yuloh.cuda.stream(yuloh.cuda.Stream()):
        check(fed(step, weight), turned(BATCHES))
    assert calls[REPLAY] > before


def test_graphs_can_be_turned_off(calls, monkeypatch):
    monkeypatch.setenv("YULOH_CUDA_GRAPHS", "0")
    check(fed(to_static(lambda x, w: chain(x, w)), yuloh.to_tensor(TURN)), turned(BATCHES))
    assert not calls[CAPTURE]


@pytest.mark.parametrize("function", ["StreamBeginCapture", "GraphInstantiateWithFlags"])
def test_a_refused_capture_warns_once_and_loses_no_step(fake, function):
    fake.refused.add(function)
    with pytest.warns(RuntimeWarning, match="could not become a CUDA graph") as caught:
        found = fed(to_static(lambda x, w: chain(x, w)), yuloh.to_tensor(TURN))
    assert len(caught) == 1
    check(found, turned(BATCHES))


def test_convolutions_are_captured_with_a_lasting_workspace(fake, calls):
    @to_static
    def step(x, weight):
        for _ in range(20):
            x = nn.functional.conv2d(x, weight, padding=1)
        return x

    x, weight = yuloh.ones([1, 4, 5, 5]), yuloh.ones([4, 4, 3, 3])
    for _ in range(5):
        step(x, weight)
    yuloh.device.synchronize()
    ran = BY_NAME["cudnn"].ran
    [(address, size)] = set(ran)
    assert (len(ran), address % 256, size, calls[REPLAY]) == (100, 0, 1000, 3)


def test_a_transfer_inside_to_static_has_a_gradient():
    x = yuloh.to_tensor([1.0, 2.0], place="cpu", stop_gradient=False)
    weight = yuloh.to_tensor([3.0, 4.0])
    y = to_static(lambda x: ((x * x).cuda() * weight).cpu(), full_graph=True)(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([3, 16], [6, 16])
    assert y.place == x.grad.place == yuloh.CPUPlace()


def test_a_transfer_inside_a_program():
    program = static.Program()
    with static.program_guard(program):
        y = (static.data("x", [None]) + 1).cpu() * 2
    [found] = static.Executor("gpu").run(program, {"x": [1.0, 2.0]}, [y], return_numpy=False)
    assert (found.tolist(), found.place) == ([4, 6], yuloh.CPUPlace())


def test_a_graph_without_inputs_makes_its_results_on_the_card():
    y = to_static(lambda: yuloh.ones([3]) * 2, full_graph=True)()
    assert (y.tolist(), y.is_cuda) == ([2, 2, 2], True)


def by_arrays(x):
    array = yuloh.tensor.create_array("float32")
    for index in range(2):
        yuloh.tensor.array_write(x * index, yuloh.full([1], index, "int64"), array)
    return yuloh.tensor.array_read(array, yuloh.ones([1], "int64"))


def by_narrow_weights(x):
    weight, scale = nn.quant.weight_quantize(yuloh.to_tensor(np.tile(TURN, (8, 8))))
    return nn.quant.weight_only_linear(x.reshape([-1, 64]), weight, weight_scale=scale)


def by_blocks(x):
    with nn.functional.sdp_kernel(enable_math=False):
        return nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)


def written_twice(x):
    y = x * 2
    y[:, 1:] = y[:, :-1]
    y[0] += 1
    return y


LOWERED = {
    "group_norm": lambda x: nn.functional.group_norm(x, 2),
    "patches": lambda x: x[:, :2] * x[:, 2:] + x[:, 1:3],
    "spare_memory": written_twice,
    "arrays": by_arrays,
    "narrow_weights": by_narrow_weights,
    "attention": by_blocks,
}


@pytest.mark.parametrize("name", LOWERED)
def test_compiled_results_and_gradients_are_those_of_the_cpu(name):
    def step(x):
        y = LOWERED[name](x)
        return [y, *yuloh.grad(y.sin().sum(), x)]

    values = BATCHES[:8].reshape(2, 4, 8, 8)
    with yuloh.device.device_guard("cpu"):
        expected = step(yuloh.to_tensor(values, stop_gradient=False))
    found = to_static(step)(yuloh.to_tensor(values, stop_gradient=False))
    assert all(y.is_cuda for y in found)
    for y, wanted in zip(found, expected, strict=True):
        check([y], [wanted.numpy()])
