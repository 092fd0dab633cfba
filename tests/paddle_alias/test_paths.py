"""The undocumented paths of Paddle that libraries import."""

import hashlib
import importlib
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import paddle
from paddle._paths import MIRRORS, NAMES


def test_every_name_in_the_table_resolves():
    for path, names in NAMES.items():
        module = importlib.import_module(f"paddle.{path}".rstrip("."))
        assert [name for name in names if not hasattr(module, name)] == [], path


def test_a_mirror_has_the_names_of_its_source():
    for source, paths in MIRRORS.items():
        real = importlib.import_module(f"yuloh.{source}")
        names = getattr(real, "__all__", None) or [
            n for n in vars(real) if n[0].isupper() or n == "relu"
        ]
        assert names, source
        for path in paths.split():
            mirror = importlib.import_module(f"paddle.{path}")
            if mirror.__name__.startswith("paddle."):  # else yuloh has a module of its own there
                assert all(getattr(mirror, name) is getattr(real, name) for name in names), path


def test_any_order_of_imports_works_and_replaces_no_function():
    code = """if True:
        import yuloh.base.core, paddle
        assert paddle.base.core.eager.Tensor is yuloh.Tensor
        assert paddle.framework._current_expected_place() == yuloh.CPUPlace()
        from paddle.framework import core
        assert core.VarDesc.VarType.FP32 is yuloh.float32 and core.eager.Tensor is yuloh.Tensor
        from paddle.amp.auto_cast import amp_state
        assert not amp_state()
        with paddle.amp.auto_cast(dtype="bfloat16"):
            assert amp_state()
        from paddle.distributed.fleet.recompute.recompute import recompute
        assert recompute is paddle.distributed.fleet.utils.recompute
        assert "ReLU" in paddle.nn.layer.activation.__dict__
    """
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_what_is_not_in_the_table_is_missing():
    for module in (paddle.framework, paddle.framework.core, paddle.dataset, paddle._C_ops):
        assert not hasattr(module, "absent")
    with pytest.raises(ModuleNotFoundError, match=r"paddle\.dataset\.absent"):
        importlib.import_module("paddle.dataset.absent")


def test_files(tmp_path):
    archive = tmp_path / "data.zip"
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("corpus/a.txt", "text")
    assert paddle.dataset.common.md5file(archive) == hashlib.md5(archive.read_bytes()).hexdigest()
    assert paddle.utils.download._decompress(str(archive)) == str(tmp_path / "corpus")
    assert (tmp_path / "corpus/a.txt").read_text() == "text"


def test_one_endpoint_of_each_host():
    found = paddle.utils.download._get_unique_endpoints(["b:2", "a:7", "b:1", "a:8"])
    assert found == {"a:7", "b:1"}


def test_frombuffer_reads_any_dtype():
    data = np.array([1.5, -2, 3], "float32").tobytes()
    assert paddle.base.core.frombuffer(data, paddle.float32).tolist() == [1.5, -2, 3]
    assert paddle.base.core.frombuffer(data, paddle.float32, 1, 4).tolist() == [-2]
    assert paddle.base.core.frombuffer(data, paddle.bfloat16).tolist() == [0, 1.5, 0, -2, 0, 3]


def test_the_default_generator_is_the_one_that_operations_use():
    state = paddle.framework.core.default_cpu_generator().get_state()
    first = paddle.rand([3]).tolist()
    assert paddle.rand([3]).tolist() != first
    paddle.framework.core.default_cpu_generator().set_state(state)
    assert paddle.rand([3]).tolist() == first


def test_declarative_mode_is_tracing():
    from paddle.nn.layer.layers import in_declarative_mode

    def step(x):
        with paddle.framework._no_check_dy2st_diff():
            return x + int(in_declarative_mode())

    assert step(paddle.zeros([])).item() == 0
    assert paddle.jit.to_static(step, full_graph=True)(paddle.zeros([])).item() == 1


def test_multiclass_nms3():
    boxes = paddle.to_tensor([[[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]]])
    scores = paddle.to_tensor([[[0.25, 0.75, 0.5]]])
    found = paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.1, -1, -1, 0.5, True, 1.0, -1)
    rows = [[0, 0.75, 0, 0, 4, 5], [0, 0.5, 6, 6, 9, 9]]
    assert [x.tolist() for x in found] == [rows, [[1], [2]], [2]]


def test_an_initializer_takes_the_block_of_its_parameter():
    bias = paddle.nn.Linear(1, 2).bias
    paddle.nn.initializer.Constant(3.0)(bias, bias.block)
    assert bias.tolist() == [3, 3]
