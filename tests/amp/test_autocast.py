"""Which dtype each operation gets under `auto_cast`, and what `decorate` prepares."""

import threading

import numpy as np
import pytest

import yuloh
from support import assert_close, label, leaf
from yuloh import amp, nn
from yuloh._engine.composite import fused_update
from yuloh._engine.mutation import write
from yuloh._engine.traced import trace
from yuloh.nn import functional as F

H, W = "bfloat16", "float32"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [H, H, W, W, H, W, W]),
        ({"level": "O2"}, [H, H, H, H, H, W, W]),
        ({"level": "O2", "use_promote": False}, [H, H, H, H, H, H, H]),
        ({"level": "OD"}, [H, H, W, W, W, W, W]),
        ({"custom_black_list": ["matmul_v2", "relu"]}, [W, W, W, W, W, W, W]),
        ({"custom_white_list": {"elementwise_add", "exp"}}, [H, H, H, W, H, H, W]),
        ({"level": "O0"}, [W, W, H, H, H, W]),
    ],
)
def test_dtypes(options, expected):
    wide, half = yuloh.ones([2, 2]), yuloh.ones([2, 2], H)
    with amp.auto_cast(dtype=H, **options):
        results = [wide @ wide, F.linear(wide, wide, wide[0]), half.exp(), F.softmax(half)]
        results += [F.relu(half), half + wide]
        if yuloh.is_autocast_enabled():
            results.append(yuloh.concat([half, wide]))
    assert list(map(label, results)) == expected


def test_other_dtypes_views_and_writes_are_left_alone():
    @fused_update
    def add_to(x, y) -> None:
        write(x, x + y)

    double, half = yuloh.ones([1, 1], "float64"), yuloh.zeros([2], H)
    with amp.auto_cast(level="OD"):
        assert label(double @ double) == "float64"
        half[:1].add_(yuloh.ones([1], H))
        add_to(half, yuloh.ones([2]))
    assert (label(half), half.tolist()) == (H, [2, 1])


def test_scopes_nest_decorate_and_belong_to_one_thread():
    x, seen = yuloh.ones([1, 1]), []

    @amp.auto_cast(False)
    def exact():
        return x @ x

    with yuloh.autocast("cpu", H):
        assert (yuloh.get_autocast_cpu_dtype(), yuloh.is_autocast_enabled("cuda")) == (H, False)
        assert [label(exact()), label(x @ x), label(exact())] == [W, H, W]
        thread = threading.Thread(target=lambda: seen.append(label(x @ x)))
        thread.start()
        thread.join()
    with yuloh.autocast("cuda"):
        seen.append(label(x @ x))
    assert seen == [W, W]
    assert not yuloh.is_autocast_enabled()


@pytest.mark.parametrize("traced", [False, True])
def test_a_whole_step_inside_the_scope_keeps_float32_weights(traced):
    weight = leaf([[1 + 2**-12]], W)
    optimizer = yuloh.optimizer.SGD(2**-16, [weight])

    def step(x):
        with amp.auto_cast(dtype=H, level="O2", use_promote=False):
            y = x @ weight
            y.sum().backward()
            optimizer.step()
        return [y]

    x = yuloh.to_tensor([[3.0]])
    [y] = trace(step, (x._type,))((x,)) if traced else step(x)
    assert (label(y), y.item(), label(weight.grad)) == (H, 3, W)
    assert weight.item() == 1 + 2**-12 - 3 * 2**-16


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("dtype", ["float16", H])
def test_a_network_gives_nearly_its_float32_loss_and_gradients(level, dtype):
    yuloh.seed(0)
    model = nn.Sequential(
        nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.GELU(), nn.AvgPool2D(2), nn.Flatten(2),
        nn.TransformerEncoderLayer(4, 2, 8, 0.0, "gelu"), nn.LSTMCell(16, 3),
    )  # fmt: skip
    x, labels = yuloh.randn([4, 2, 6, 6]), yuloh.to_tensor([0, 1, 2, 0])

    def run():
        loss = F.cross_entropy(model[-1](model[:-1](x).flatten(1))[0], labels)
        return loss, yuloh.grad(loss, model[0].weight)[0]

    expected = [y.numpy() for y in run()]
    amp.decorate(model, level=level, dtype=dtype)
    with amp.auto_cast(level=level, dtype=dtype):
        loss, grad = run()
    assert level == "O2" or label(loss) == W
    for actual, wanted in zip((loss, grad), expected, strict=True):
        error = np.abs(actual.astype(W).numpy() - wanted).max() / np.abs(wanted).max()
        assert 0 < error < 0.1


@pytest.mark.parametrize(("dtype", "layer_norm"), [("float16", W), (H, H)])
def test_decorate_converts_all_but_norms_and_excluded_layers(dtype, layer_norm):
    kept = nn.Sequential(nn.Linear(2, 2))
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2), nn.LayerNorm(2), nn.PReLU(), kept)
    assert amp.decorate([model]) == [model]
    amp.decorate(model, None, "O2", dtype, save_dtype=W, excluded_layers=[nn.PReLU, kept])
    assert [label(layer.parameters()[0]) for layer in model] == [dtype, W, layer_norm, W, W]
    assert set(map(label, model.state_dict().values())) == {W}
    model.set_state_dict(model.state_dict(use_hook=False) | {"0.bias": yuloh.ones([2], dtype)})
    assert model[0].bias.tolist() == [1, 1]


def test_master_weights_and_gradients_keep_what_bfloat16_would_drop():
    layer = nn.Linear(1, 1, nn.initializer.Constant(1), False)
    optimizer = yuloh.optimizer.Adagrad(2**-12, 0.0, layer.parameters())
    assert amp.decorate(layer, optimizer, "O2", H, master_grad=True) == (layer, optimizer)
    for size in (1, 2**-10):
        (layer.weight * size).sum().backward()
    assert (label(layer.weight.grad), layer.weight.grad.item()) == (W, 1 + 2**-10)
    optimizer.step()
    assert layer.weight.item() == 1
    assert_close(optimizer.state_dict()["master_weights"][layer.weight.name], [[1 - 2**-12]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: amp.auto_cast(level="O3"), ValueError, "auto_cast: level must be one of"),
        (lambda: amp.auto_cast(dtype="int8"), ValueError, "'float16', 'bfloat16'"),
        (lambda: amp.auto_cast(True, ["exp"], ["exp"]), ValueError, "both of the custom lists"),
        (lambda: amp.decorate([3]), TypeError, "models must be Layers, not int"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_float16_on_the_cpu_is_used_only_if_it_is_named_or_the_weights_have_it():
    x = yuloh.ones([2, 2])
    with amp.auto_cast():
        assert (label(x @ x), label(x @ x.astype("float16"))) == (W, "float16")
    with amp.auto_cast(dtype="float16"):
        assert label(x @ x) == "float16"
        assert label(F.cross_entropy(x @ x, yuloh.to_tensor([0, 1]))) == W
