import copy
import pickle
import shutil

import numpy as np
import pytest

import yuloh
from inference.exports import FIXTURES, assert_same, case, op, program, tensor_type
from yuloh._formats.programs import stretches
from yuloh._formats.records import write_record

EXPORTS = ["pir_conv", "pir_control", "pir_mixed", "legacy_conv"]


def samples(stem):
    arrays = np.load(FIXTURES / f"{stem}.npz")
    for key in arrays:
        if key.startswith("input/"):
            yield (
                arrays[key],
                [arrays[k] for k in arrays if k.split("/")[:2] == ["output", key[6:]]],
            )


def listed(outputs):
    return outputs if isinstance(outputs, list) else [outputs]


@pytest.mark.parametrize("stem", EXPORTS)
def test_paddles_exports_run_as_layers_under_to_static_and_as_programs(stem):
    layer, executor = yuloh.jit.load(FIXTURES / stem), yuloh.static.Executor()
    compiled = yuloh.jit.to_static(lambda x: layer(x))
    loaded, [feed], fetches = yuloh.static.load_inference_model(FIXTURES / stem, executor)
    assert not layer.training
    for x, expected in samples(stem):
        assert_same(listed(layer(x)), expected)
        assert_same(listed(compiled(yuloh.to_tensor(x))), expected)
        assert_same(executor.run(loaded, {feed: x}, fetches), expected)


@pytest.fixture
def tunable(tmp_path):
    """Linear, batch norm, tanh, dropout and Linear, with its input and its weights by name."""
    recorded = case("pir/own.Tunable")
    layer = yuloh.jit.load(recorded.written(tmp_path))
    named = {p.name.rpartition("_")[0]: p for p in layer.parameters()}
    return layer, recorded.inputs["x"], named


def formula(x, w):
    hidden = x @ w["linear_0.w_0"] + w["linear_0.b_0"]
    scale, shift, mean, variance = (w[f"batch_norm1d_0.{k}"] for k in ("w_0", "b_0", "w_1", "w_2"))
    hidden = np.tanh((hidden - mean) / np.sqrt(variance + 1e-5) * scale + shift)
    return hidden @ w["linear_1.w_0"] + w["linear_1.b_0"]


def test_gradients_pass_through_compiled_code(tunable):
    layer, x, named = tunable
    weights = {name: p.numpy().astype("float64") for name, p in named.items()}
    given = yuloh.to_tensor(x, stop_gradient=False)
    (layer(given) ** 2).sum().backward()
    direction = np.random.default_rng(0).normal(size=(4, 6))
    losses = [
        (formula(x, weights | {"linear_0.w_0": weights["linear_0.w_0"] + h * direction}) ** 2).sum()
        for h in (1e-6, -1e-6)
    ]
    slope = (named["linear_0.w_0"].grad.numpy() * direction).sum()
    assert slope == pytest.approx((losses[0] - losses[1]) / 2e-6, 1e-3)
    assert given.grad is not None
    assert named["batch_norm1d_0.w_1"].grad is None


def test_training_drops_and_follows_statistics_and_evaluation_sees_new_weights(tunable):
    layer, x, named = tunable
    outer = yuloh.nn.Sequential(layer, yuloh.nn.Identity())
    layer(x)
    outer.train()
    hidden = x @ named["linear_0.w_0"].numpy() + named["linear_0.b_0"].numpy()
    first = outer(x)
    np.testing.assert_allclose(named["batch_norm1d_0.w_1"].numpy(), 0.1 * hidden.mean(0), 1e-4)
    assert not all(np.allclose(first.numpy(), outer(x).numpy()) for _ in range(3))
    before = named["linear_1.b_0"].numpy().copy()
    optimizer = yuloh.optimizer.SGD(0.1, outer.parameters())
    outer(x).sum().backward()
    optimizer.step()
    np.testing.assert_allclose(named["linear_1.b_0"].numpy(), before - 0.3, 1e-5)
    outer.eval()
    weights = {name: p.numpy() for name, p in named.items()}
    np.testing.assert_allclose(outer(x).numpy(), formula(x, weights), 1e-4, 1e-5)


def test_a_layer_is_copied_and_pickled_with_weights_of_its_own(tunable):
    layer, x, named = tunable
    expected = formula(x, {name: p.numpy() for name, p in named.items()})
    twins = copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))
    named["linear_1.b_0"].set_value(np.ones(2, "float32"))
    for twin in twins:
        np.testing.assert_allclose(twin(x=x).numpy(), expected, 1e-4, 1e-5)
    assert "matmul" in str(layer.program())


def test_a_model_keeps_what_it_writes_to_a_buffer(tmp_path):
    seen = {"#": "p", "A": ["seen"], "O": {"%": 2, "TT": tensor_type([2])}, "OA": [1, 1, 0]}
    (tmp_path / "m.json").write_bytes(program(seen, op("add_", [2, 1], [3]), output=2))
    with (tmp_path / "m.pdiparams").open("wb") as file:
        write_record(np.zeros(2, "float32"), file)
    layer = yuloh.jit.load(tmp_path / "m")
    assert [layer(yuloh.ones([2])).tolist() for _ in range(3)] == [[1, 1], [2, 2], [3, 3]]


def test_shape_arithmetic_leaves_one_executable_for_each_shape(tmp_path, monkeypatch):
    recorded, made, traced = case("pir/own.by_shape"), [], stretches.Traced
    monkeypatch.setattr(stretches, "Traced", lambda *args: made.append(traced(*args)) or made[-1])
    layer, x = yuloh.jit.load(recorded.written(tmp_path)), recorded.inputs["x"]
    for _ in range(2):
        assert_same([layer(x)], recorded.outputs)
        assert_same([layer(x[:2])], [np.tanh(x[:2] * 3) + np.arange(4, dtype="float32")])
    assert len(made) == 2
    assert not any("cond" in str(one.graph) or "lengths" in str(one.graph) for one in made)


def test_outputs_share_no_memory_with_inputs(tmp_path):
    (tmp_path / "m.json").write_bytes(program(op("assign", [1], [2]), output=2))
    x = yuloh.ones([2])
    yuloh.jit.load(tmp_path / "m")(x).zero_()
    assert x.tolist() == [1, 1]


def test_files_are_found_by_folder_by_name_and_beside_each_other(tmp_path):
    (x, expected), *_ = samples("pir_conv")
    for suffix in ("json", "pdiparams"):
        shutil.copy(FIXTURES / f"pir_conv.{suffix}", tmp_path / f"inference.{suffix}")
    assert_same([yuloh.jit.load(tmp_path)(x)], expected)
    (tmp_path / "inference.twice.json").write_bytes(program(op("add", [1, 1], [2]), output=2))
    (tmp_path / "inference.notes.json").write_text("{}")
    assert yuloh.jit.load(tmp_path / "inference").twice(yuloh.ones([1])).tolist() == [2]
    (tmp_path / "inference.pdiparams").rename(tmp_path / "w")
    named = yuloh.jit.load(tmp_path, model_filename="inference.json", params_filename="w")
    assert_same([named(x)], expected)
    with pytest.raises(FileNotFoundError, match=r"weights of the model.*inference\.pdiparams"):
        yuloh.jit.load(tmp_path / "inference")
    with pytest.raises(FileNotFoundError, match=r"no exported model, such as other\.json"):
        yuloh.jit.load(tmp_path / "other")


def test_old_folders_have_a_file_for_each_weight(tmp_path):
    shutil.copy(FIXTURES / "legacy_conv.pdmodel", tmp_path / "__model__")
    for weight in yuloh.load(str(FIXTURES / "legacy_conv.pdiparams")).values():
        with (tmp_path / weight.name).open("wb") as file:
            write_record(weight.numpy(), file)
    (x, expected), *_ = samples("legacy_conv")
    layer = yuloh.jit.load(tmp_path)
    assert_same([layer(x)], expected)
    assert sum(p.stop_gradient for p in layer.parameters()) == 2  # the running statistics


def test_a_wrong_input_is_named(tunable):
    layer, x, _ = tunable
    with pytest.raises(ValueError, match=r"'x' must have shape \[-1, 4\], not \[3, 3\]"):
        layer(x[:, :3])
    with pytest.raises(ValueError, match="'x' must be float32, not float64"):
        layer(x.astype("float64"))
    with pytest.raises(ValueError, match=r"takes 1 inputs, \['x'\], but was given 0"):
        layer()
    with pytest.raises(TypeError, match="no further input 'y'"):
        layer(y=x)


@pytest.mark.parametrize("stem", EXPORTS)
@pytest.mark.parametrize("separately", [False, True])
def test_a_loaded_layer_is_saved_again(tmp_path, stem, separately):
    yuloh.jit.save(yuloh.jit.load(FIXTURES / stem), tmp_path / "m", separate_parameters=separately)
    again = yuloh.jit.load(tmp_path / "m")
    for x, expected in samples(stem):
        assert_same(listed(again(x)), expected)
