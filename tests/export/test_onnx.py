"""`onnx.export`: opsets, names and large weights."""

import sys

import numpy as np
import onnx
import pytest

import yuloh
from export import models
from export.runtime import run
from yuloh import nn
from yuloh._formats.export.onnx import files
from yuloh.static import InputSpec

ROWS = [InputSpec([None, 40], "float32", "x")]
X = np.linspace(-1, 1, 120, dtype="float32").reshape(3, 40)


def opset_of(path):
    [found] = onnx.load(path, load_external_data=False).opset_import
    return found.version


def test_a_conv_net_gets_paddles_default_opset(tmp_path):
    layer, shape = models.convolutions()
    yuloh.onnx.export(layer, tmp_path / "m", [InputSpec(shape, name="image")])
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert opset_of(tmp_path / "m.onnx") == 9
    assert " ".join(node.op_type for node in graph.node) == (
        "Conv Reshape Add BatchNormalization HardSigmoid Mul MaxPool Conv Reshape Add Clip "
        "AveragePool GlobalAveragePool Reshape MatMul Add Softmax Identity"
    )
    [image], [result] = graph.input, graph.output
    lengths = [
        [n.dim_param or n.dim_value for n in x.type.tensor_type.shape.dim] for x in (image, result)
    ]
    assert lengths == [["image_0", 3, "image_2", "image_3"], ["image_0", 5]]


@pytest.mark.parametrize("opset", [11, 13, 18, 23])
@pytest.mark.parametrize("name", ["convolutions", "transformer", "control_flow"])
def test_an_opset_is_honoured(name, opset, tmp_path):
    trial = models.Trial(name, models.MODELS[name])
    yuloh.onnx.export(trial.model, tmp_path / "m", trial.specs, opset_version=opset)
    assert opset_of(tmp_path / "m.onnx") == opset
    trial.check(trial.run_onnx(tmp_path / "m"))


def test_an_opset_is_raised_only_if_none_was_given(tmp_path):
    def function(x):
        return x.cumsum(1)

    with pytest.raises(NotImplementedError, match=r"CumSum needs opset 11 \(at .*test_onnx.py"):
        yuloh.onnx.export(function, tmp_path / "m", ROWS, opset_version=9)
    for opset in (8, 99):
        with pytest.raises(ValueError, match="must be from 9 to"):
            yuloh.onnx.export(function, tmp_path / "m", ROWS, opset_version=opset)
    assert not any(tmp_path.iterdir())
    yuloh.onnx.export(function, tmp_path / "m", ROWS)
    assert opset_of(tmp_path / "m.onnx") == 11
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X)[0], X.cumsum(1), atol=1e-5)


def test_weights_past_the_limit_get_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_INSIDE", 4000)
    layers = nn.Sequential(nn.Linear(40, 30), nn.Linear(30, 20))
    yuloh.onnx.export(layers, tmp_path / "m", ROWS)
    assert (tmp_path / "m.onnx").stat().st_size < 4000 < (tmp_path / "m.onnx.data").stat().st_size
    onnx.checker.check_model(tmp_path / "m.onnx")
    expected = X
    for layer in layers:
        expected = expected @ layer.weight.numpy() + layer.bias.numpy()
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X)[0], expected, atol=1e-5)


def test_random_numbers(tmp_path):
    def function(x):
        return yuloh.rand(x.shape), yuloh.rand(x.shape), yuloh.randint(3, 6, x.shape)

    yuloh.onnx.export(function, tmp_path / "m", ROWS, output_spec=[2, 0, 1])
    whole, first, second = run(tmp_path / "m.onnx", np.ones((100, 40), "float32"))
    assert set(whole.flat) == {3, 4, 5}
    assert abs(first.mean() - 0.5) < 0.05
    assert not np.array_equal(first, second)


def test_without_the_library(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r"yuloh\[onnx\]"):
        yuloh.onnx.export(nn.ReLU(), tmp_path / "m", ROWS)
