"""Operators that older code calls by name."""

import numpy as np
import pytest

import yuloh
from yuloh.base.layer_helper import LayerHelper

DATA = np.arange(6, dtype="float32").reshape(2, 3)


def call(name, inputs, attrs=None, slot="Out", stop_gradient=False):
    helper = LayerHelper(name)
    out = helper.create_variable_for_type_inference("float32", stop_gradient)
    helper.append_op(type=name, inputs=inputs, outputs={slot: out}, attrs=attrs)
    return out


def row_means(x):
    return call("reduce_mean", {"X": [x * x]}, {"dim": [1], "keep_dim": False, "reduce_all": False})


def test_an_operator_has_values_and_gradients():
    x = yuloh.to_tensor(DATA, stop_gradient=False)
    y = row_means(x)
    np.testing.assert_allclose(y.numpy(), (DATA**2).mean(1), rtol=1e-6)
    np.testing.assert_allclose(yuloh.grad(y.sum(), x)[0].numpy(), 2 * DATA / 3, rtol=1e-6)
    assert call("relu", {"X": x}, stop_gradient=True).stop_gradient


def test_an_operator_goes_into_graphs():
    compiled = yuloh.jit.to_static(row_means, full_graph=True)
    np.testing.assert_allclose(compiled(yuloh.to_tensor(DATA)).numpy(), (DATA**2).mean(1), 1e-6)
    with yuloh.static.program_guard(program := yuloh.static.Program()):
        y = row_means(yuloh.static.data("x", [None, 3]))
        assert y.shape == [-1]
        assert y.block.program is program
    [found] = yuloh.static.Executor().run(program, {"x": DATA}, [y])
    np.testing.assert_allclose(found, (DATA**2).mean(1), rtol=1e-6)


def test_lists_of_results_dtypes_and_existing_outputs():
    helper, x = LayerHelper("parts"), yuloh.to_tensor(DATA)
    parts = [helper.create_variable_for_type_inference(x.dtype) for _ in range(3)]
    helper.append_op("split", {"X": x}, {"Out": parts}, {"num": 3, "axis": 1})
    assert [part.tolist() for part in parts] == [[[0], [3]], [[1], [4]], [[2], [5]]]
    assert call("cast", {"X": x}, {"out_dtype": yuloh.int32}).dtype == yuloh.int32
    row = x[1]
    helper.append_op("square", {"X": x}, {"Out": x})
    assert row.tolist() == [9, 16, 25]


def test_a_batch_norm_updates_its_statistics():
    helper, mean, variance = LayerHelper("norm"), yuloh.zeros([3]), yuloh.ones([3])
    y, saved = (helper.create_variable_for_type_inference("float32") for _ in range(2))
    helper.append_op(
        "batch_norm",
        {"X": yuloh.to_tensor(DATA), "Mean": mean, "Variance": variance},
        {"Y": y, "MeanOut": mean, "VarianceOut": variance, "SavedMean": saved},
        {"is_test": False, "momentum": 0.5, "epsilon": 0.0},
    )
    np.testing.assert_allclose(y.numpy(), [[-1] * 3, [1] * 3], rtol=1e-6)
    np.testing.assert_allclose(mean.numpy(), DATA.mean(0) / 2)


@pytest.mark.parametrize(
    ("name", "inputs", "slot", "message"),
    [
        ("absent", "X", "Out", "'absent' is not supported"),
        ("relu", "X", "Y", r"relu has the outputs \['Out'\]"),
        ("relu", "Input", "Out", "lacks its operand 'x'"),
    ],
)
def test_a_wrong_call_is_refused(name, inputs, slot, message):
    with pytest.raises(ValueError, match=message):
        call(name, {inputs: yuloh.ones([1])}, slot=slot)


def test_names_dtypes_and_parameters():
    helper = LayerHelper("scale", name="mine", x=[yuloh.ones([1], "float64")])
    assert (helper.name, helper.input_dtype("x")) == ("mine", yuloh.float64)
    bias = helper.create_parameter(None, [2], "float64", is_bias=True, stop_gradient=True)
    assert (bias.tolist(), bias.stop_gradient) == ([0, 0], True)
    assert yuloh.to_tensor([2, 3]).create_parameter("float32").shape == [2, 3]


def test_a_layer_has_a_helper():
    helper = yuloh.nn.Layer()._helper
    out = helper.create_variable_for_type_inference(helper.get_default_dtype())
    helper.append_op(type="relu", inputs={"X": yuloh.to_tensor([-1.0, 2])}, outputs={"Out": out})
    assert out.tolist() == [0, 2]
