"""PTQ and QAT, from the configuration to exported files."""

import numpy as np
import onnx
import pytest

import yuloh
from export import runtime
from quantization.reference import converted, draw, faked, levels, moving_scale
from yuloh import nn, to_tensor
from yuloh.nn.quant.format import LinearQuanter
from yuloh.quantization import PTQ, QAT, BaseObserver, QuantConfig, quanter
from yuloh.quantization.observers import AbsmaxObserver, GroupWiseWeightObserver
from yuloh.quantization.quanters import FakeQuanterWithAbsMaxObserver

X, WEIGHT, BIAS = draw(6, 8), draw(8, 4, seed=1), draw(4, seed=2)
EIGHT = AbsmaxObserver()
SPEC = [yuloh.static.InputSpec([None, 8])]


@quanter("PerOutput")
class PerOutputLayer(BaseObserver):
    def __init__(self, layer, bits=8, zero=0):
        super().__init__()
        self.largest, self.bits, self.zero = abs(layer.weight.numpy()).max(0), bits, zero

    def forward(self, input):
        return input

    def cal_thresholds(self):
        self.found = self.largest.tolist()

    def scales(self):
        return self.found

    def zero_points(self):
        return self.zero

    def quant_axis(self):
        return 1

    def bit_length(self):
        return self.bits


PER_OUTPUT = globals()["PerOutput"]


def close(found, expected):
    found = found.numpy() if isinstance(found, yuloh.Tensor) else found
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def network(*more):
    linear = nn.Linear(8, 4)
    linear.set_state_dict({"weight": WEIGHT, "bias": BIAS})
    return nn.Sequential(linear, *more)


def calibrated(model, activation=EIGHT, weight=EIGHT, **how):
    ptq = PTQ(QuantConfig(activation, weight))
    observed = ptq.quantize(model)
    observed(to_tensor(X))
    return ptq.convert(observed, **how)


@pytest.mark.parametrize("compiled", [False, True])
def test_ptq_takes_the_range_of_all_batches(compiled):
    model, ptq = network(), PTQ(QuantConfig(EIGHT, AbsmaxObserver(4)))
    observed = ptq.quantize(model)
    run = yuloh.jit.to_static(observed) if compiled else observed
    for x in (X, 2 * X, X / 2):
        close(run(to_tensor(x)), x @ WEIGHT + BIAS)
    done, largest = ptq.convert(observed), abs(WEIGHT).max()
    close(done[0].weight, levels(WEIGHT, largest, 4))
    expected = converted(3 * X, 2 * abs(X).max()) @ converted(WEIGHT, largest, 4) + BIAS
    close(done(to_tensor(3 * X)), expected)
    close(ptq.convert(done)(to_tensor(3 * X)), expected)
    kept = ptq.convert(observed, remain_weight=True)
    close(kept[0].weight, WEIGHT)
    close(kept(to_tensor(3 * X)), expected)
    assert type(model[0]) is nn.Linear
    assert model.training
    assert not done.training


def test_state_has_paddles_keys_and_loads_into_an_uncalibrated_model():
    done = calibrated(network(nn.ReLU(), nn.quant.Stub()))
    owners = ["0.activation_quanter", "1._observer", "2._observer"]
    parts = [f"{x}.{part}" for x in owners for part in ("_quanter", "_dequanter")]
    parts.append("0.weight_quanter._dequanter")
    keys = {f"{part}.{name}" for part in parts for name in ("_scales", "_zero_point")}
    assert set(done.state_dict()) == {"0.weight", "0.bias", *keys}
    ptq = PTQ(QuantConfig(EIGHT, EIGHT))
    with pytest.warns(UserWarning, match="3 quanters, such as 0.activation_quanter, have seen no"):
        fresh = ptq.convert(
            ptq.quantize(nn.Sequential(nn.Linear(8, 4), nn.ReLU(), nn.quant.Stub()))
        )
    fresh.set_state_dict(done.state_dict())
    close(fresh(to_tensor(X)), done(to_tensor(X)).numpy())


def test_qat_trains_and_converts():
    rounding = FakeQuanterWithAbsMaxObserver(moving_rate=0.5)
    qat = QAT(QuantConfig(rounding, rounding))
    model = qat.quantize(network())
    optimizer = yuloh.optimizer.SGD(0.01, parameters=model.parameters())
    y = model(to_tensor(X))
    y.sum().backward()
    optimizer.step()
    scale, weight_scale = moving_scale([X], 0.5), moving_scale([WEIGHT], 0.5)
    close(y, faked(X, scale) @ faked(WEIGHT, weight_scale) + BIAS)
    weight = WEIGHT - 0.01 * faked(X, scale).sum(0)[:, None]
    close(model[0].weight, weight)
    expected = converted(X, scale) @ converted(weight, weight_scale) + BIAS - 0.06
    close(qat.convert(model)(to_tensor(X)), expected)


def test_the_nearest_setting_wins():
    inner = nn.Sequential(*(nn.Linear(2, 2) for _ in range(3)), nn.Conv2D(1, 1, 1))
    model = nn.Sequential(inner, nn.Conv2D(1, 1, 1), nn.Linear(2, 2))
    config = QuantConfig(None, AbsmaxObserver(2))
    config.add_layer_config(inner, weight=AbsmaxObserver(3))
    config.add_type_config(nn.Linear, weight=AbsmaxObserver(4))
    config.add_layer_config([inner[0]], weight=AbsmaxObserver(5))
    config.add_name_config("0.1", weight=AbsmaxObserver(6))
    config.add_name_config(model[2].full_name())
    done = PTQ(config).quantize(model)
    assert [x.weight_quanter.bit_length() for x in (*done[0], done[1])] == [5, 6, 4, 3, 2]
    assert type(done[2]) is nn.Linear
    config.add_name_config("typo")
    with pytest.warns(UserWarning, match="no layer typo"):
        PTQ(config).quantize(model)


def test_leaves_mappings_and_stubs():
    class Dense(nn.Linear):
        pass

    class Block(nn.Sequential):
        pass

    config = QuantConfig(None, None)
    config.add_type_config([Dense, Block], EIGHT)
    config.add_qat_layer_mapping(Dense, nn.quant.qat.QuantedLinear)
    config.add_customized_leaf(Block)
    model = nn.Sequential(Dense(8, 8), Block(nn.ReLU()), nn.quant.Stub(AbsmaxObserver(3)))
    done = PTQ(config).quantize(model)
    assert done[0].weight_quanter is None
    assert type(done[1]._observed[0]) is nn.ReLU
    assert done[2]._observer.bit_length() == 3


def test_shared_layers_tied_weights_and_hooks_survive():
    linear, table = nn.Linear(8, 8), nn.Embedding(8, 8)
    linear.weight = table.weight
    linear.register_forward_post_hook(lambda _, __, y: 2 * y)
    weight = table.weight.numpy().copy()
    ptq = PTQ(QuantConfig(None, EIGHT))
    done = ptq.convert(ptq.quantize(nn.Sequential(table, linear, linear)))
    rounded = 2 * converted(weight, abs(weight).max())
    assert done[1] is done[2]
    close(done(to_tensor([1, 5])), weight[[1, 5]] @ rounded @ rounded)


def test_recurrent_layers_and_attributes_of_observed_layers():
    class Tied(nn.Layer):
        def __init__(self):
            super().__init__()
            self.table, self.lstm = nn.Embedding(5, 8), nn.LSTM(8, 8)

        def forward(self, words):
            return self.lstm(self.table(words))[0] @ self.table.weight.T

    model, words, ptq = Tied(), to_tensor([[0, 3, 4]]), PTQ(QuantConfig(EIGHT, EIGHT))
    observed = ptq.quantize(model)
    observed(words)
    vectors, table = model.table.weight.numpy()[[[0, 3, 4]]], model.table.weight.numpy()
    hidden = model.lstm(to_tensor(converted(vectors, abs(vectors).max())))[0].numpy()
    close(ptq.convert(observed)(words), hidden @ table.T)


GROUPS = abs(WEIGHT).reshape(2, 4, 4).max(1).repeat(4, 0)


@pytest.mark.parametrize("remain_weight", [False, True])
@pytest.mark.parametrize(
    ("observer", "weight", "pairs"),
    [
        (EIGHT, converted(WEIGHT, abs(WEIGHT).max()), 2),
        (PER_OUTPUT(), converted(WEIGHT, abs(WEIGHT).max(0)), 2),
        (GroupWiseWeightObserver(4, 4), converted(WEIGHT, GROUPS, 4), 1),
    ],
)
def test_exports(tmp_path, observer, weight, pairs, remain_weight):
    done = calibrated(network(), weight=observer, remain_weight=remain_weight)
    x = 2 * X[:5]
    expected = converted(x, abs(X).max()) @ weight + BIAS
    close(done(to_tensor(x)), expected)
    yuloh.jit.save(done, tmp_path / "model", SPEC)
    assert "1.quantize_linear" in (tmp_path / "model.json").read_text()
    close(yuloh.jit.load(tmp_path / "model")(to_tensor(x)), expected)
    yuloh.onnx.export(done, tmp_path / "model", SPEC)
    names = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert names.count("DequantizeLinear") == pairs
    close(runtime.run(tmp_path / "model.onnx", x)[0], expected)


@pytest.mark.parametrize("bits", [8, 4])
def test_weight_only_layers_export_packed(tmp_path, bits):
    model = network()
    nn.quant.quantize_linears(model, f"int{bits}", 4)
    expected = X @ converted(WEIGHT, GROUPS, bits) + BIAS
    yuloh.jit.save(model, tmp_path / "model", SPEC)
    loaded = yuloh.jit.load(tmp_path / "model")
    close(loaded(to_tensor(X)), expected)
    assert yuloh.int8 in [x.dtype for x in loaded.state_dict().values()]
    yuloh.onnx.export(model, tmp_path / "model", SPEC)
    close(runtime.run(tmp_path / "model.onnx", X)[0], expected)


def test_a_refused_model_stays_as_it_was():
    model = network(nn.Linear(4, 3))
    with pytest.raises(ValueError, match=r"group_size 8 must divide .* \[4, 3\]"):
        PTQ(QuantConfig(None, GroupWiseWeightObserver(8, 8))).quantize(model, inplace=True)
    assert type(model[0]) is nn.Linear
    ptq = PTQ(QuantConfig(EIGHT, EIGHT))
    ptq.quantize(model, inplace=True)(to_tensor(X))
    model[1](to_tensor([[np.nan] * 4]))
    with pytest.raises(ValueError, match=r"1\.activation_quanter: .* NaN"):
        ptq.convert(model, inplace=True)
    close(model(to_tensor(X)), (X @ WEIGHT + BIAS) @ model[1].weight.numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AbsmaxObserver((4, 3)), r"quant_bits .* \(4, 3\)"),
        (lambda: QuantConfig(AbsmaxObserver, None), "activation must be a factory"),
        (lambda: QuantConfig(None, None).add_type_config(int), "subclass of Layer"),
        (lambda: calibrated(network(), weight=PER_OUTPUT(zero=3)), "zero_point must be 0"),
        (lambda: calibrated(calibrated(network())), "has quanters already"),
        (lambda: QAT(QuantConfig(None, None)).quantize(network().eval()), "training mode"),
        (lambda: LinearQuanter([1, 2], quant_axis=0)(to_tensor(X)), "2 scales do not fit axis 0"),
        (lambda: LinearQuanter([[1, 2]], group_size=2)(to_tensor(X)), r"shape \[3, 8\]"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
