import numpy as np
import pytest

import yuloh
from support import assert_close, kernels
from yuloh import nn
from yuloh.nn import quant


def rounded(weight, bits, group_size):
    """Return the weight as its nearest integers times their scales."""
    grouped = weight.reshape(-1, len(weight) if group_size < 0 else group_size, weight.shape[1])
    scale = np.abs(grouped).max(1, keepdims=True) / np.float32(2 ** (bits - 1) - 1)
    return (np.rint(grouped / np.where(scale == 0, 1, scale)) * scale).reshape(weight.shape)


@pytest.mark.parametrize("choice", ["reference", "generated"])
@pytest.mark.parametrize("batch", [(1,), (), (3, 1), (2, 9), (0,)])
@pytest.mark.parametrize(("bits", "group_size"), [(8, -1), (8, 64), (4, -1), (4, 64)])
def test_products_and_their_gradients(monkeypatch, choice, batch, bits, group_size):
    monkeypatch.setattr(quant._weight_only, "_BLOCK", 1)
    rng = np.random.default_rng(0)
    weight, bias, x = (rng.normal(size=s).astype("f") for s in ((128, 150), 150, (*batch, 128)))
    weight[:, 3] = 0
    expected, algo = rounded(weight, bits, group_size), f"weight_only_int{bits}"
    with kernels(choice):
        packed, scale = quant.weight_quantize(yuloh.to_tensor(weight), algo, group_size=group_size)
        assert (packed.dtype, packed.shape) == (yuloh.int8, [150 * bits // 8, 128])
        assert_close(quant.weight_dequantize(packed, scale, algo, "float32", group_size), expected)
        given = yuloh.to_tensor(x, stop_gradient=False)
        args = yuloh.to_tensor(bias), scale, f"int{bits}", None, group_size
        result = quant.weight_only_linear(given, packed, *args)
        assert_close(result, x @ expected + bias, slack=3)
        assert_close(yuloh.grad(result, given)[0], np.ones((*batch, 150)) @ expected.T, slack=3)


def test_outliers_keep_their_precision():
    x = np.array([[0.3, 100.001, -1.27], [0.004, 0.123, 2.54]], "f")
    packed, scale = quant.weight_quantize(yuloh.eye(3), "llm.int8")
    result = quant.llm_int8_linear(yuloh.to_tensor(x), packed, None, scale)
    assert_close(result, [[0.3, 100.001, -1.27], [0, 0.123, 2.54]])


def test_a_model_keeps_only_the_packed_weights(tmp_path):
    def make(seed):
        yuloh.seed(seed)
        return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 6, bias_attr=False))

    model, other, x = make(0), make(1), np.random.default_rng(0).normal(size=(5, 64)).astype("f")
    first, bias, second = (p.numpy() for p in model.parameters())
    expected = np.maximum(x @ rounded(first, 4, 32) + bias, 0) @ rounded(second, 4, 32)
    for each in (model, other):
        quant.quantize_linears(each, "int4", 32)
    assert [p.shape for p in model.parameters()] == [[32]]
    yuloh.save(model.state_dict(), tmp_path / "packed.pdparams")
    other.set_state_dict(yuloh.load(tmp_path / "packed.pdparams"))
    assert_close(yuloh.jit.to_static(other)(yuloh.to_tensor(x)), expected)


def test_nothing_is_replaced_if_one_layer_does_not_fit():
    model = nn.Sequential(nn.Linear(64, 32), nn.Linear(32, 5))
    with pytest.raises(ValueError, match=r"\[32, 5\] does not fill bytes"):
        quant.quantize_linears(model, "int4")
    assert isinstance(model[0], nn.Linear)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_dtype": "int2"}, "weight_dtype must be"),
        ({"weight_dtype": "int4"}, r"scale of a 4-bit weight must have shape"),
        ({"group_size": 48}, "divide the 64 inputs"),
        ({"weight_scale": None}, "weight_scale is needed"),
        ({"arch": 7}, "compute capability"),
    ],
)
def test_settings_that_do_not_fit(options, message):
    packed, scale = quant.weight_quantize(yuloh.ones([64, 8]))
    with pytest.raises(ValueError, match=message):
        quant.weight_only_linear(yuloh.ones([2, 64]), packed, **{"weight_scale": scale, **options})


def test_a_bare_linear_is_not_passed_over_in_silence():
    with pytest.raises(ValueError, match="use WeightOnlyLinear"):
        yuloh.nn.quant.quantize_linears(yuloh.nn.Linear(4, 4))
