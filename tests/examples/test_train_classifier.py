import gzip
import runpy
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import yuloh

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_classifier.py"


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def accuracy(output):
    return float([line for line in output.splitlines() if "accuracy" in line][-1].split()[-1])


@pytest.fixture
def folder(tmp_path):
    """Images of 5x7 whose bright row is their class, under each of the usual kinds of name."""
    labels = np.arange(192, dtype="u1") % 3
    images = np.zeros((192, 5, 7), "u1")
    images[range(192), labels] = 255
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(labels))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(images[:9]))
    (tmp_path / "t10k-labels.idx1-ubyte.gz").write_bytes(idx(labels[:9]))  # a browser unpacked it
    return tmp_path


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["train_classifier.py", *map(str, arguments)])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_digits_are_learned(run, tmp_path):
    assert accuracy(run()) >= 0.97
    assert yuloh.load(tmp_path / "classifier.pdparams")["5.weight"].shape == [128, 10]


def test_quantizing_costs_under_a_point(run, tmp_path):
    output = run("--epochs", 4, "--quantize", "--export", "digits")
    in_int8 = float(output.split("accuracy in int8: ")[1].split()[0])
    assert in_int8 > max(accuracy(output) - 0.01, 0.9)
    assert (tmp_path / "digits.json").read_text().count("quantize_linear") == 4


def test_the_compiled_network_learns(run, folder):
    assert accuracy(run("--data", folder, "--epochs", 10, "--compile")) == 1


def test_idx_files(run, folder):
    output = run("--data", folder, "--epochs", 10)
    assert accuracy(output) == 1
    assert "Predicted: [0, 1, 2, 0, 1, 2, 0, 1, 2]" in output


def test_the_model_is_exported(run, folder, tmp_path):
    output = run("--data", folder, "--epochs", 1, "--export", "out/model")
    assert "Exported the model to out/model.json" in output
    loaded, weights = yuloh.jit.load(tmp_path / "out/model"), yuloh.load("classifier.pdparams")
    assert sorted(x.shape for x in loaded.parameters()) == sorted(x.shape for x in weights.values())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train-labels-idx1-ubyte", None, "has no train-labels-idx1-ubyte"),
        ("train-images-idx3-ubyte.gz", lambda data: data[:-20], r"ubyte\.gz is truncated"),
        ("t10k-images.idx3-ubyte", lambda data: data[:-1], "has 330 bytes, not 331"),
        ("t10k-images.idx3-ubyte", lambda data: b"", "truncated"),
        ("t10k-images.idx3-ubyte", lambda data: data[:4] + b"\xff" * 12, "truncated"),
        ("t10k-images.idx3-ubyte", lambda data: b"<html>", "not an IDX file"),
        ("t10k-images.idx3-ubyte", lambda _: idx(np.zeros((8, 5, 7), "u1")), "8 images but 9"),
        ("t10k-images.idx3-ubyte", lambda _: idx(np.zeros((9, 7, 5), "u1")), r"and \(7, 5\)"),
        ("t10k-labels.idx1-ubyte.gz", lambda data: data[:-1] + b"\x09", "test label 9"),
    ],
)
def test_bad_idx_files(run, folder, name, change, message):
    if change is None:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(SystemExit, match=f"error: .*{message}"):
        run("--data", folder)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_training(folder):
    with subprocess.Popen(
        [sys.executable, EXAMPLE, "--data", folder, "--epochs", "1000000"], cwd=folder, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        try:
            next(line for line in process.stdout if line.startswith("Epoch 2"))
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == "Interrupted\n"
        finally:
            process.kill()
    assert process.returncode == 130


def pictures(root, count, classes=("red", "緑")):
    for channel, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        (root / name / "Thumbs.db").touch()
        for number in range(count):
            colour = tuple(250 - number if c == channel else 0 for c in range(3))
            Image.new("RGB", (9 + number, 40), colour).save(root / name / f"{number}.JPG")
    return root


def test_class_folders(run, tmp_path):
    output = run("--data", pictures(tmp_path / "data", 10))
    assert "Classes: 0 red, 1 緑\n16 training and 4 test images, 32x32, 2 classes" in output
    assert accuracy(output) == 1


def test_class_folders_that_are_already_divided(run, tmp_path):
    pictures(tmp_path / "data/Train", 3)
    pictures(tmp_path / "data/val", 2, ["緑"])
    assert "Labelled:  [1, 1]" in run("--data", tmp_path / "data", "--epochs", 1)
    pictures(tmp_path / "data/val", 1, ["new"])
    with pytest.raises(SystemExit, match="new is a class that train/ lacks"):
        run("--data", tmp_path / "data")
    pictures(tmp_path / "data/Train", 0, ["new"])
    with pytest.raises(SystemExit, match="new has no file"):
        run("--data", tmp_path / "data")
