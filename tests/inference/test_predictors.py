from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import yuloh
from inference.exports import FIXTURES, assert_same, op, predictor, program
from yuloh import inference

ARRAYS = dict(np.load(FIXTURES / "pir_conv.npz"))
X, Y = ARRAYS["input/0"], ARRAYS["output/0"]
FILES = FIXTURES / "pir_conv.json", FIXTURES / "pir_conv.pdiparams"


def through_handles(model, x):
    model.get_input_handle(model.get_input_names()[0]).copy_from_cpu(x)
    assert model.run() is True
    return model.get_output_handle(model.get_output_names()[0]).copy_to_cpu()


@pytest.mark.parametrize(
    "arguments",
    [
        FILES,
        (FIXTURES, "pir_conv"),
        (FIXTURES / "pir_conv",),
        (FIXTURES / "pir_conv.pdmodel", FILES[1]),  # as programs for Paddle 2 name it
        (FIXTURES / "legacy_conv.pdmodel", FIXTURES / "legacy_conv.pdiparams"),
    ],
)
def test_a_config_finds_the_model(arguments):
    config = inference.Config(inference.Config(*map(str, arguments)))
    assert_same([through_handles(inference.create_predictor(config), X)], [Y])


def test_handles_describe_what_they_hold():
    model = inference.create_predictor(inference.Config(*FILES))
    source, result = model.get_input_handle("x"), model.get_output_handle("fetch_name_0")
    assert (source.shape()[0], source.type()) == (-1, inference.DataType.FLOAT32)
    with pytest.raises(ValueError, match="'x' has no values yet"):
        model.run()
    with pytest.raises(ValueError, match=r"no input 'y'; it has \['x'\]"):
        model.get_input_handle("y")
    source.share_external_data(shared := yuloh.zeros(X.shape))
    shared[...] = yuloh.to_tensor(X)
    model.run()
    result.copy_to_cpu().fill(0)
    assert_same([result.copy_to_cpu()], [Y])
    assert result.shape() == list(Y.shape)
    source.copy_from_cpu(X[0])
    with pytest.raises(ValueError, match="'x' must have shape"):
        model.run()


def test_switches_change_no_result_and_missing_hardware_is_named():
    config = inference.Config(*FILES)
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(3)
    config.delete_pass("conv_bn_fuse_pass")
    config.switch_ir_optim(False)
    assert (config.onednn_enabled(), config.cpu_math_library_num_threads()) == (True, 3)
    assert "3 (no effect)" in config.summary()
    for switch, name in [(config.enable_tensorrt_engine, "TensorRT"), (config.enable_xpu, "XPU")]:
        with pytest.raises(RuntimeError, match=name):
            switch()
    with pytest.raises(RuntimeError, match="no GPU 99"):
        config.enable_use_gpu(100, 99)
    with yuloh.static.program_guard(yuloh.static.Program()):  # a predictor ignores static mode
        found = through_handles(inference.create_predictor(config), X)
    assert_same([found], [Y])


@pytest.mark.parametrize("shared", [True, False])
def test_threads_do_not_see_each_others_data(shared):
    config = inference.Config(FIXTURES / "pir_control")
    pool, arrays = inference.PredictorPool(config, 4), dict(np.load(FIXTURES / "pir_control.npz"))

    def serve(index):
        for _ in range(15):
            found = through_handles(
                pool.retrieve(0 if shared else index), arrays[f"input/{index % 3}"]
            )
            assert_same([found], [arrays[f"output/{index % 3}/0"]])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(serve, range(4)))


def test_one_thread_may_feed_what_another_runs():
    model = predictor(program(op("add", [1, 1], [2]), output=2))
    through_handles(model, np.zeros(1, "float32"))
    model.get_input_handle("x").copy_from_cpu(np.ones(1, "float32"))
    with ThreadPoolExecutor(1) as threads:
        threads.submit(model.run).result()
    assert model.get_output_handle("y").copy_to_cpu().tolist() == [2]


def test_hooks_see_each_operator():
    model, seen = predictor(program(op("square", [1], [2]), output=2)), []
    for register in (model.register_input_hook, model.register_output_hook):
        register(lambda operator, name, tensor: seen.append((operator, tensor.item())))
    model.run([np.array([3], "float32")])
    assert seen[:2] == [("pd_op.square", 3), ("pd_op.square", 9)]


@pytest.mark.parametrize("stem", ["pir_conv.json", "legacy_conv.pdmodel"])
@pytest.mark.parametrize("keep", [True, False])
def test_a_model_is_converted_to_mixed_precision(tmp_path, stem, keep):
    files = tmp_path / "m.json", tmp_path / "m.pdiparams"
    inference.convert_to_mixed_precision(
        FIXTURES / stem, (FIXTURES / stem).with_suffix(".pdiparams"), *files,
        inference.PrecisionType.Half, inference.PlaceType.GPU, keep, {"matmul"},
    )  # fmt: skip
    halves = [p for p in yuloh.jit.load(tmp_path / "m").parameters() if p.dtype is yuloh.float16]
    assert [p.ndim for p in halves] == [4]  # the convolution's weight alone
    dtype = "float32" if keep else "float16"
    found = through_handles(inference.create_predictor(inference.Config(*files)), X.astype(dtype))
    np.testing.assert_allclose(found, Y.astype(dtype), 2e-2, 5e-3, strict=True)


@pytest.mark.parametrize("compiled", [True, False])
def test_lengths_may_differ_from_the_declared_ones(tmp_path, compiled):
    layer = yuloh.nn.Conv2D(2, 1, (1, 2), bias_attr=False)
    layer.weight.set_value(np.ones((1, 2, 1, 2), "float32"))
    yuloh.jit.save(layer, tmp_path / "m", [yuloh.static.InputSpec([1, 2, 1, 8], name="x")])
    config = inference.Config(tmp_path / "m")
    config.switch_ir_optim(compiled)
    model = inference.create_predictor(config)
    for run in (lambda x: model.run([x])[0], yuloh.jit.load(tmp_path / "m")):
        for shape in ((1, 2, 1, 8), (3, 2, 2, 13)):
            x = np.arange(np.prod(shape), dtype="float32").reshape(shape)
            assert_same([run(x).numpy()], [(x[..., 1:] + x[..., :-1]).sum(1, keepdims=True)])
        with pytest.raises(ValueError, match=r"'x' must have shape \[1, 2, 1, 8\], not \[1, 3,"):
            run(np.ones((1, 3, 1, 8), "float32"))
