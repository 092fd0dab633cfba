"""Files that Paddle wrote load, and ours are laid out as Paddle's are."""

import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import yuloh
from support import label, values_of
from yuloh import nn

FIXTURES = Path(__file__).parent.parent / "fixtures"


def leaves(obj, path=""):
    if isinstance(obj, dict | list | tuple):
        items = obj.items() if isinstance(obj, dict) else enumerate(obj)
        return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}
    return {} if obj is None else {path[1:] or "value": obj}


def assert_holds(loaded, stem, prefix=""):
    with np.load(FIXTURES / f"{stem}.npz") as file:
        expected = {k.removeprefix(prefix): v for k, v in file.items() if k.startswith(prefix)}
    found = leaves(loaded)
    assert list(found) == list(expected)
    for key, value in found.items():
        assert not isinstance(value, np.ndarray), key
        value = values_of(value) if isinstance(value, yuloh.Tensor) else np.array(value)
        np.testing.assert_array_equal(value, expected[key], key, strict=True)


@pytest.mark.parametrize(
    "name",
    [
        "float32.pdparams", "float16.pdparams", "bfloat16.pdparams", "protocol2.pdparams",
        "nested.pdparams", "tensor.pdtensor", "binary.pdtensor", "checkpoint",
    ],
)  # fmt: skip
def test_fixture(name):
    assert_holds(yuloh.load(FIXTURES / name), Path(name).stem)


def test_dtypes_and_names_come_back():
    state = yuloh.load(FIXTURES / "bfloat16.pdparams", keep_name_table=True)
    assert (label(state["0.weight"]), label(state["ids"])) == ("bfloat16", "int64")
    assert state["0.weight"].name == state["StructuredToParameterName@@"]["0.weight"]
    assert state["0.weight"].stop_gradient
    arrays = yuloh.load(FIXTURES / "bfloat16.pdparams", return_numpy=True)
    assert arrays["0.weight"].dtype == np.uint16


@pytest.mark.parametrize("stem", ["adam", "momentum"])
def test_training_goes_on_from_paddles_state(stem):
    layer = nn.Linear(3, 2)
    if stem == "adam":
        schedule = yuloh.optimizer.lr.StepDecay(0.1, 2, 0.5)
        optimizer = yuloh.optimizer.Adam(schedule, parameters=layer.parameters())
    else:
        optimizer = yuloh.optimizer.Momentum(0.1, 0.9, parameters=layer.parameters())
    assert_holds(state := yuloh.load(FIXTURES / f"{stem}.pdopt"), stem, "opt/")
    optimizer.set_state_dict(state)
    layer.set_state_dict(yuloh.load(FIXTURES / f"{stem}.pdparams"))
    with np.load(FIXTURES / f"{stem}.npz") as expected:
        (layer(yuloh.to_tensor(expected["x"])) ** 2).mean().backward()
        optimizer.step()
        for key, value in layer.state_dict().items():
            np.testing.assert_allclose(value.numpy(), expected[f"next/{key}"], atol=1e-6)


def test_both_exports_of_a_model_have_the_same_weights():
    new, old = yuloh.load(FIXTURES / "pir_conv"), yuloh.load(FIXTURES / "legacy_conv.pdiparams")
    assert len(new) == len(old) > 2
    assert all(key == tensor.name for key, tensor in new.items())
    assert "0.weight" in old
    assert [t.shape for t in new.values()] == [t.shape for t in old.values()]
    weight = next(iter(new.values())).numpy()
    assert weight.tobytes() in (FIXTURES / "pir_conv.pdiparams").read_bytes()


def test_exports_with_control_flow_and_unstored_parameters():
    assert sorted(t.shape for t in yuloh.load(FIXTURES / "pir_control").values()) == [[4], [4, 4]]
    shapes = sorted(t.shape for t in yuloh.load(FIXTURES / "pir_mixed").values())
    assert shapes == [[16], [16], [16, 4], [16, 4]]


def test_exported_weights_need_their_names(tmp_path):
    shutil.copy(FIXTURES / "pir_conv.pdiparams", tmp_path)
    with pytest.raises(ValueError, match=r"pir_conv\.json"):
        yuloh.load(tmp_path / "pir_conv.pdiparams")


def test_a_record_is_written_byte_for_byte():
    yuloh.save(
        yuloh.load(FIXTURES / "binary.pdtensor"), file := io.BytesIO(), use_binary_format=True
    )
    assert file.getvalue() == (FIXTURES / "binary.pdtensor").read_bytes()


@pytest.mark.parametrize("name", ["bfloat16.pdparams", "adam.pdopt", "nested.pdparams"])
@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_a_plain_unpickler_sees_in_ours_what_it_sees_in_paddles(name, protocol):
    yuloh.save(yuloh.load(FIXTURES / name), file := io.BytesIO(), protocol)
    ours, theirs = (
        leaves(pickle.loads(data)) for data in (file.getvalue(), (FIXTURES / name).read_bytes())
    )
    assert list(ours) == list(theirs)
    for key, value in ours.items():
        np.testing.assert_array_equal(value, theirs[key], key, strict=True)


def write_shards(folder, starts):
    """Lay out a [4, 3] tensor as two processes would, from the fixture's own records."""
    module = "paddle.distributed.flex_checkpoint.dcp.metadata"

    def record(name, **fields):
        state = pickle.dumps(fields, 2)[2:-1]
        return f"c{module}\n{name}\n)".encode() + b"\x81" + state + b"b"

    def text(value):
        return b"X" + len(value).to_bytes(4, "little") + value.encode()

    whole, parts, storage = np.arange(12.0).reshape(4, 3), b"", b""
    for rank, start in enumerate(starts):
        yuloh.save({"w": yuloh.to_tensor(whole[start : start + 2])}, folder / f"{rank}_0.distcp")
        parts += record(
            "LocalTensorMetadata",
            global_shape=(4, 3),
            global_offset=(start, 0),
            local_shape=(2, 3),
            dtype="float64",
        )
        storage += record("LocalTensorIndex", tensor_key="w", global_offset=(start, 0))
        storage += text(f"{rank}_0.distcp")
    fields = text("state_dict_metadata") + b"(" + text("w") + b"(" + parts + b"ld"
    fields += text("storage_metadata") + b"(" + storage + b"d" + text("flat_mapping") + b"N"
    (folder / "0.metadata").write_bytes(
        f"\x80\x02c{module}\nMetadata\n)\x81(".encode("latin1") + fields + b"db."
    )
    return whole


def test_shards_are_joined(tmp_path):
    whole = write_shards(tmp_path, [2, 0])
    np.testing.assert_array_equal(yuloh.load(tmp_path)["w"].numpy(), whole)
    (tmp_path / "1_0.distcp").unlink()
    with pytest.raises(ValueError, match=r"lacks the file '1_0\.distcp'"):
        yuloh.load(tmp_path)


def test_shards_that_leave_a_gap_are_refused(tmp_path):
    write_shards(tmp_path, [0, 1])
    with pytest.raises(ValueError, match="shards of 'w' do not cover"):
        yuloh.load(tmp_path)
