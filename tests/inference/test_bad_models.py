import contextlib
import json
import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import yuloh
from inference.exports import (
    FIXTURES,
    archive,
    block,
    case,
    names,
    op,
    predictor,
    program,
    tensor_type,
)
from support import kernels

CONV, OLD = ((FIXTURES / name).read_bytes() for name in ("pir_conv.json", "legacy_conv.pdmodel"))
WEIGHTS = (FIXTURES / "pir_conv.pdiparams").read_bytes()
FUZZ = settings(
    max_examples=int(os.environ.get("YULOH_FUZZ_EXAMPLES", "300")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def nested(name, depth):
    inner = []
    for _ in range(depth):
        if name == "if":
            inner = [op("if", [1], [], block(*inner), block())]
        else:
            inner = [op("while", [1], [], block(*inner, op("2.yield", [1], [])))]
    return program(*inner, output=1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (CONV[:900], "is truncated"),
        (OLD[:900], "is truncated"),
        (b'{"a": 1}', "is JSON, but not an exported program"),
        (b"version 3", "neither JSON nor a protocol buffer"),
        (b"[" * 100_000, "nested too deeply"),
        (nested("if", 60), "nested too deeply"),
        (nested("while", 9), "nested too deeply"),
        (program(output=1, version=5), "unknown version 5"),
        (OLD + b"\x22\x05\x08\x80\x80\x80\x04", "unknown version 8388608"),
        (program(op("b", [1], [2], block(op("a", [], []))), output=2), "not supported: a, b$"),
        (OLD.replace(b"\x04relu", b"\x04rulu").replace(b"\x06pool", b"\x06fool"), "fool2d.*, rulu"),
        (program(op("layer_norm", [1], [2, 3]), output=3), "result 1 of layer_norm"),
        (program(op("exp", [7], [2]), output=2), "value 7 is used where it is not defined"),
        (program(op("exp", [1], [1]), output=1), "value 1 is defined twice"),
        (program(op("add", [1], [2]), output=2), "add lacks its operand 'y'"),
        (program(op("transpose", [1], [2]), output=2), "transpose lacks its attribute 'perm'"),
        (program(op("if", [1], [2], block(), block()), output=2), "results of a if do not match"),
        (CONV.replace(b"0.a_i32", b"0.a_new"), "unknown kind '0.a_new'"),
        (CONV.replace(b"0.t_f32", b"0.t_new"), "unknown element type '0.t_new'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_bad_program_is_refused_at_load(tmp_path, data, message):
    (tmp_path / "m.json").write_bytes(data)
    with pytest.raises(ValueError, match=rf"^load: '.*m\.json' .*{message}"):
        yuloh.jit.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS[:-1], "is truncated"),
        (WEIGHTS * 2, "holds more than the 8 tensors"),
        ((FIXTURES / "pir_control.pdiparams").read_bytes(), "does not belong to its program"),
    ],
    ids=["short", "long", "foreign"],
)
def test_bad_weights_are_refused_at_load(weights, message):
    with pytest.raises(ValueError, match=message):
        predictor(CONV, weights)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_program_that_an_editor_saved_is_read(encoding):
    text = "\r\n" + json.dumps(json.loads(program(op("add", [1, 1], [2]), output=2)), indent=2)
    assert predictor(text.encode(encoding)).run([yuloh.ones([1])])[0].tolist() == [2]


def test_the_name_of_a_weight_cannot_leave_its_folder(tmp_path):
    (tmp_path / "__model__").write_bytes(OLD.replace(b"batch_norm2d_0.b_0", b"../../../../../../"))
    with pytest.raises(ValueError, match="cannot hold a parameter that is called"):
        yuloh.jit.load(tmp_path)


def test_loading_sets_no_memory_aside_for_what_a_file_declares():
    huge = [1 << 14, 1 << 14]
    unstored = {"#": "p", "A": ["state"], "O": {"%": 3, "TT": tensor_type(huge)}, "OA": [0, 1, 0]}
    data = program(unstored, op("full", [], [2], shape=huge, value=1.0, dtype="float32"), output=2)
    predictor(program(output=1))
    tracemalloc.start()
    try:
        predictor(data)
        yuloh.static.load_inference_model(None, yuloh.static.Executor(), model_filename=data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "reader",
    [
        op("gather", [1, 2], [3]),
        op("index_select", [1, 2], [3], axis=0),
        op("take_along_axis", [1, 2], [3], axis=0),
        op("as_strided", [1], [3], dims=[4000], stride=[1 << 20]),
        op("slice", [1, 2, 2], [3], axes=[0], decrease_axis=[0]),
    ],
    ids=lambda reader: reader["#"],
)
def test_no_kernel_reads_out_of_bounds(reader):
    far = op("full_int_array", [], [2], value=[1 << 30])
    with kernels("generated"), pytest.raises((IndexError, ValueError)):
        predictor(program(far, reader, output=3)).run([yuloh.ones([4000])])


def places(node):
    """Yield each container of a JSON document with each of its keys."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def survives(data, recorded):
    """Loading may only refuse with a ValueError, and running with an error about bad input."""
    try:
        model = predictor(data, recorded.weights)
    except ValueError:
        return
    if b"while" not in data:  # a loop may well never end
        inputs = [recorded.inputs.get(name, np.zeros(1)) for name in model.get_input_names()]
        errors = ValueError, TypeError, IndexError, OverflowError, MemoryError
        with kernels(os.environ.get("YULOH_KERNELS", "reference")), contextlib.suppress(*errors):
            model.run(inputs)


ODD = [None, True, 0, 1, -1, 2, 3, -7, 1 << 62, 0.5, float("nan"), "", "NHWC", [], [0], [-1, 5], {}]


@FUZZ
@given(st.sampled_from(names("pir")), st.randoms(use_true_random=False))
def test_a_changed_json_program_never_crashes(name, random):
    recorded = case(name)
    document = json.loads(recorded.program)
    for _ in range(random.randint(1, 2)):
        spots = list(places(document))
        meaningful = [(n, k) for n, k in spots if k in ("D", "%") and not isinstance(n[k], list)]
        node, key = random.choice(meaningful if meaningful and random.random() < 0.7 else spots)
        if random.random() < 0.1:
            del node[key]
        else:
            node[key] = json.loads(json.dumps(random.choice(ODD)))
    survives(json.dumps(document).encode(), recorded)


@FUZZ
@given(st.sampled_from(names("legacy")), st.randoms(use_true_random=False))
def test_a_changed_protobuf_program_never_crashes(name, random):
    recorded = case(name)
    data = bytearray(recorded.program)
    for _ in range(random.randint(1, 2)):
        data[random.randrange(len(data))] = random.choice([0, 1, 2, 3, 7, 13, 0x7F, 0xFF])
    survives(
        bytes(data[: None if random.random() < 0.9 else random.randrange(len(data))]), recorded
    )


def test_the_recordings_hold_no_paths():
    assert not any(b".py" in data for data in archive("legacy").values())


@pytest.mark.parametrize("suffix", [".json", ".pdiparams"])
@pytest.mark.parametrize(
    ("contents", "cause"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"), (b"<html>", "a web page")],
)
def test_a_failed_download_is_named(tmp_path, suffix, contents, cause):
    for ending, data in ({".json": CONV, ".pdiparams": WEIGHTS} | {suffix: contents}).items():
        (tmp_path / f"model{ending}").write_bytes(data)
    with pytest.raises(ValueError, match=f"model{suffix}' is .*{cause}"):
        yuloh.jit.load(tmp_path / "model")
