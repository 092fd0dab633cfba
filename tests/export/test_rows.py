"""Each row of the op table, and each whole model, gives its results after an export.

Here PIR runs in `jit.load`; `tools/check_exports.py` runs the same in Paddle, with every sample.
"""

import zlib

import pytest

import yuloh
from export.rows import NAMES, NOT_IN_ONNX, NOT_IN_PADDLE, trials
from ops.test_table import listed
from support import kernels

SMALL = [name for name in NAMES if not name.startswith("zoo.")]
# The formats share most rules, so the second gets the models and a fixed quarter of the rows.
SOME = [name for name in SMALL if name.startswith("models.") or not zlib.crc32(name.encode()) % 4]


def test_the_lists_of_exceptions_name_real_rows():
    assert {*NOT_IN_ONNX, *NOT_IN_PADDLE} <= set(NAMES)


@pytest.mark.parametrize("name", [name for name in SMALL if name not in NOT_IN_PADDLE])
def test_pir(name, tmp_path):
    trial = trials(name)[-1]
    with kernels("reference"):
        trial.export(tmp_path / "m", "pir")
        loaded = yuloh.jit.load(tmp_path / "m")
        trial.check([[y.numpy() for y in listed(loaded(*arrays))] for arrays in trial.runs])


@pytest.mark.parametrize("name", [name for name in SOME if name not in NOT_IN_ONNX])
def test_onnx(name, tmp_path):
    trial = trials(name)[-1]
    with kernels("reference"):
        trial.export(tmp_path / "m", "onnx")
        trial.check(trial.run_onnx(tmp_path / "m"))


@pytest.mark.parametrize("name", NOT_IN_ONNX)
def test_what_onnx_lacks_is_refused(name, tmp_path):
    with pytest.raises(NotImplementedError, match="cannot be exported to ONNX"):
        trials(name)[0].export(tmp_path / "m", "onnx")
    assert not any(tmp_path.iterdir())
