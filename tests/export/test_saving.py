"""`jit.save`, `save_inference_model` and `Model.save`: their files and their options."""

import json
import re

import numpy as np
import pytest

import yuloh
from export import models
from yuloh import extend, jit, nn, static
from yuloh.static import InputSpec

ROWS = [InputSpec([None, 2], "float32", "x")]
X = np.arange(6, dtype="float32").reshape(3, 2)


def operators(prefix):
    """Return the operators of a program's outer block, as the file has them."""
    file = json.loads(prefix.with_name(f"{prefix.name}.json").read_text())
    assert file["base_code"] == {"magic": "pir", "trainable": True, "version": 4}
    return file["program"]["regions"][0]["blocks"][0]["ops"]


def names(prefix):
    plumbing = ("p", "1.full", "1.full_int_array", "0.combine", "0.split")
    return [op["#"][2:] for op in operators(prefix) if op["#"] not in plumbing]


def affine(layer, x):
    return x @ layer.weight.numpy() + layer.bias.numpy()


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "m"


def files(prefix):
    return sorted(path.name for path in prefix.parent.iterdir())


def test_layers_stay_paddles_own_operators(prefix):
    layer, shape = models.convolutions()
    jit.save(layer, prefix, [InputSpec(shape)])
    assert " ".join(names(prefix)) == (
        "data conv2d reshape add batch_norm_ hardswish pool2d depthwise_conv2d reshape add relu6 "
        "pool2d pool2d reshape matmul add softmax fetch"
    )
    assert all(sublayer.training for sublayer in layer.sublayers(include_self=True))
    stored = {op["A"][3]: op["OA"] for op in operators(prefix) if op["#"] == "p"}
    assert stored.keys() == {x.name for x in layer.state_dict().values()}
    assert stored[layer[0].weight.name] == [1, 0, 1]
    assert stored[layer[1]._mean.name] == [1, 1, 0]


def test_sequence_layers_stay_paddles_own_operators(prefix):
    tokens, norm, gru = nn.Embedding(5, 4), nn.LayerNorm(4), nn.GRU(4, 3)
    jit.save(lambda ids: gru(norm(tokens(ids)))[0], prefix, [InputSpec([None, None], "int64")])
    assert [n for n in names(prefix) if n in ("embedding", "layer_norm", "rnn", "while")] == [
        "embedding", "layer_norm", "rnn",
    ]  # fmt: skip


def test_an_operator_as_paddle_writes_it(prefix):
    jit.save(lambda x: nn.functional.softmax(x, 1), prefix, ROWS)
    type = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [-1, 2], "NCHW", [], 0]}
    flags = {"#": "0.a_array", "D": [{"#": "0.a_bool", "D": False}]}
    assert operators(prefix)[1] == {
        "#": "1.softmax",
        "A": [{"AT": {"#": "0.a_i32", "D": 1}, "N": "axis"}],
        "I": [{"%": 1}],
        "O": [{"%": 2, "TT": type}],
        "OA": [{"AT": flags, "N": "stop_gradient"}],
    }
    assert files(prefix) == ["m.json"]


def test_files_repeat_byte_for_byte(tmp_path):
    function, shape = models.open_images()
    for name in "ab":
        jit.save(function, tmp_path / name, [InputSpec(shape)])
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def test_python_control_flow_and_the_spec_of_to_static(prefix):
    @jit.to_static(input_spec=ROWS)
    def shrink(x):
        while x.sum() > 2:
            x = x / 2
        return x if x.shape[0] > 1 else -x

    jit.save(shrink, prefix)
    assert {"while", "if"} <= set(names(prefix))
    np.testing.assert_allclose(jit.load(prefix)(X), X / 8)
    np.testing.assert_allclose(jit.load(prefix)(X[1:2]), -X[1:2] / 4)


def test_a_loaded_model_is_saved_again_after_training(tmp_path):
    layer = nn.Linear(2, 2)
    jit.save(layer, tmp_path / "first", ROWS)
    loaded = jit.load(tmp_path / "first").train()
    optimizer = yuloh.optimizer.SGD(0.5, parameters=loaded.parameters())
    loaded(X).sum().backward()
    optimizer.step()
    jit.save(loaded, tmp_path / "second")
    moved = 0.5 * (X @ X.sum(0) + 3)[:, None]
    np.testing.assert_allclose(jit.load(tmp_path / "second")(X), affine(layer, X) - moved, 1e-5)


def test_nests_go_by_key_and_plain_values_are_baked_in(prefix):
    def function(pair, factor):
        return {"z": pair["b"] * factor, "y": pair["a"] - pair["b"]}

    jit.save(function, prefix, [{"b": InputSpec([2], name="b"), "a": InputSpec([2], name="a")}, 3])
    y, z = jit.load(prefix)({"a": X[0], "b": X[2]})
    assert (y.tolist(), z.tolist()) == ([-4, -4], [12, 15])


def test_results_and_inputs_are_pruned(prefix):
    def function(x, label):
        return (x - label).sum(), x * 2

    specs = [*ROWS, InputSpec([None, 2], name="label")]
    jit.save(function, prefix, specs, output_spec=[1], input_names_after_prune=["x"])
    np.testing.assert_array_equal(jit.load(prefix)(X), X * 2)
    with pytest.raises(ValueError, match="need the input 'label'"):
        jit.save(function, prefix, specs, input_names_after_prune=["x"])


class TwoWays(nn.Layer):
    def __init__(self):
        super().__init__()
        self.there, self.back = nn.Linear(2, 2), nn.Linear(2, 2)

    def forward(self, x):
        return self.there(x)

    @jit.to_static(input_spec=ROWS)
    def decode(self, x):
        return nn.functional.dropout(self.back(x), training=self.training)


@pytest.mark.parametrize("combined", [False, True])
def test_other_methods(prefix, combined):
    jit.save(layer := TwoWays(), prefix, ROWS, combine_params=combined)
    assert files(prefix) == ["m.decode.json", "m.decode.pdiparams", "m.json", "m.pdiparams"]
    assert len(yuloh.load(f"{prefix}.pdiparams")) == (4 if combined else 2)
    jit.save(jit.load(prefix), again := prefix.with_name("again"))
    np.testing.assert_allclose(jit.load(again)(X), affine(layer.there, X), 1e-5)
    np.testing.assert_allclose(jit.load(again).decode(X), affine(layer.back, X), 1e-5)


def test_skip_forward(prefix):
    jit.save(TwoWays(), prefix, skip_forward=True)
    assert files(prefix) == ["m.decode.json", "m.decode.pdiparams"]


def test_separate_parameters(prefix):
    jit.save(layer := nn.Linear(2, 2), prefix, ROWS, separate_parameters=True)
    assert files(prefix) == [layer.bias.name, layer.weight.name, "m.json"]
    np.testing.assert_allclose(jit.load(prefix)(X), affine(layer, X), 1e-5)
    layer.bias.name = "../outside"
    with pytest.raises(ValueError, match="cannot have a file of that name"):
        jit.save(layer, prefix, ROWS, separate_parameters=True)


def test_a_buffer_that_forward_changes(prefix):
    class Running(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", yuloh.zeros([2]))

        def forward(self, x):
            self.total.add_(x.sum(0))
            return self.total * 1

    jit.save(layer := Running(), prefix, ROWS)
    loaded = jit.load(prefix)
    assert [loaded(X).tolist() for _ in range(2)] == [[6, 9], [12, 18]]
    assert layer.total.tolist() == [0, 0]
    with pytest.raises(NotImplementedError, match="that the next call would read"):
        yuloh.onnx.export(layer, prefix, ROWS)


def test_random_numbers_are_drawn_on_each_run_unless_seeded(prefix):
    def seeded():
        return yuloh.uniform([3], seed=7)

    def function(x):
        noise = yuloh.randn(x.shape), yuloh.randint(3, 9, x.shape), yuloh.randperm(50)
        return *noise, nn.functional.dropout(x, 0.25), seeded()

    jit.save(function, prefix, [InputSpec([None])])
    loaded, ones = jit.load(prefix).train(), np.ones(4000, "float32")
    (normal, whole, order, dropped, same), other = ([y.numpy() for y in loaded(ones)] for _ in "12")
    assert (abs(normal.mean()) < 0.1, abs(normal.std() - 1) < 0.1) == (True, True)
    assert (set(whole), sorted(order)) == (set(range(3, 9)), list(range(50)))
    assert abs((dropped == 0).mean() - 0.25) < 0.05
    assert not np.array_equal(normal, other[0])
    assert same.tolist() == other[4].tolist() == seeded().tolist()


def primitive(name):
    return extend.Primitive(name, infer=lambda x: x.spec, kernel=lambda x: x[::-1])


def test_all_that_cannot_be_exported_is_listed_and_old_files_stay(prefix):
    first, second, unused = map(primitive, ["first", "transpose", "unused"])

    def function(x):
        unused(x)
        y = first(x)
        return static.nn.cond(y.sum() > 0, lambda: second(y), lambda: y + 1)

    jit.save(nn.Linear(2, 2), prefix, ROWS)
    before = {path: path.read_bytes() for path in prefix.parent.iterdir()}
    with pytest.raises(NotImplementedError) as caught:
        jit.save(function, prefix, ROWS)
    line = function.__code__.co_firstlineno
    assert re.findall(r"(\w+) of float32 \(at .*test_saving.py:(\d+)\)", str(caught.value)) == [
        ("first", str(line + 2)), ("transpose", str(line + 3)),
    ]  # fmt: skip
    assert {path: path.read_bytes() for path in prefix.parent.iterdir()} == before


def test_operations_of_ones_own(prefix):
    by_operations, by_operator = primitive("one"), primitive("two")
    cube = extend.Elementwise("relu", dtype=extend.promote, scalar=lambda m, x: m.abs(x) * x * x)
    extend.export_rule(by_operations)(lambda x: yuloh.flip(x, 0))
    extend.export_rule(by_operator, "pir")(lambda x: extend.foreign("flip", x, axis=[0]))

    @extend.composite
    def softmax(x):  # the name of one of yuloh's
        return x + 1

    jit.save(lambda x: [by_operations(x), by_operator(x), cube(-x), softmax(x)], prefix, ROWS)
    np.testing.assert_array_equal(jit.load(prefix)(X), [X[::-1], X[::-1], X**3, X + 1])
    with pytest.raises(RuntimeError, match="only by an export rule"):
        extend.foreign("flip", yuloh.ones([1]))


def test_a_deferred_length_with_branches(prefix):
    def even(n):
        return n if n % 2 == 0 else max(n - 3, 1)

    jit.save(lambda x: yuloh.ones([extend.deferred(even, x.shape[0])]), prefix, ROWS)
    lengths = [len(jit.load(prefix)(np.ones((n, 2), "float32"))) for n in (4, 9, 3)]
    assert lengths == [4, 6, 1]


def test_a_program(prefix):
    with static.program_guard(program := static.Program()):
        x, label = static.data("x", [None, 2]), static.data("label", [None, 2])
        layer = nn.Linear(2, 2)
        y = nn.functional.dropout(layer(x))
        yuloh.optimizer.SGD(0.1).minimize((y - label).square().mean())
    executor = static.Executor()
    static.save_inference_model(prefix, [x], [y], executor, program=program)
    assert names(prefix) == ["data", "matmul", "add", "fetch"]
    loaded, feeds, fetches = static.load_inference_model(prefix, executor)
    np.testing.assert_allclose(
        executor.run(loaded, {feeds[0]: X}, fetches)[0], affine(layer, X), 1e-5
    )
    assert (
        static.serialize_program(x, y, program=program) == prefix.with_suffix(".json").read_bytes()
    )
    weights = static.serialize_persistables(x, y, executor, program=program)
    assert weights == prefix.with_suffix(".pdiparams").read_bytes()
    with pytest.raises(ValueError, match="lacks 'x'"):
        static.save_inference_model(prefix, [label], [y], executor, program=program)
    with pytest.raises(ValueError, match="cannot write"):
        static.serialize_program(x, y, program=program, legacy_format=True)


def test_model_save(prefix):
    model = yuloh.Model(layer := nn.Linear(2, 2))
    with pytest.raises(RuntimeError, match="run it on a batch"):
        model.save(prefix, training=False)
    model.predict_batch([X[:1]])
    for ready in (model, yuloh.Model(layer, ROWS[0])):
        ready.save(prefix, training=False)
        np.testing.assert_allclose(jit.load(prefix)(X), affine(layer, X), 1e-5)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((nn.ReLU(), "folder/", ROWS), {}, ValueError, "start of a name"),
        (("text", "m", ROWS), {}, TypeError, "Layer or a function"),
        ((nn.ReLU(), "m", ROWS[0]), {}, TypeError, "list or a tuple"),
        ((nn.ReLU(), "m"), {}, ValueError, "input_spec"),
        ((nn.ReLU(), "m", ROWS), {"fast": True}, ValueError, "'fast'"),
        ((nn.ReLU(), "m", ROWS), {"output_spec": [1]}, ValueError, "there are 1 results"),
        ((nn.ReLU(), "m", ROWS), {"skip_forward": True}, ValueError, "nothing to save"),
        ((lambda x: None, "m", ROWS), {}, ValueError, "nothing to export"),
    ],
)
def test_mistakes(arguments, options, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        jit.save(*arguments, **options)
    assert not any(tmp_path.iterdir())
