"""The exports that `record.py` made with real Paddle, and ways to write small ones by hand."""

import functools
import io
import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import yuloh

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Case(NamedTuple):
    program: bytes
    weights: bytes
    inputs: dict
    outputs: list

    def written(self, folder):
        """Write the files, and return their prefix."""
        suffix = "json" if self.program.startswith(b"{") else "pdmodel"
        (folder / f"m.{suffix}").write_bytes(self.program)
        (folder / "m.pdiparams").write_bytes(self.weights)
        return folder / "m"

    def config(self):
        config = yuloh.inference.Config()
        config.set_model_buffer(self.program, len(self.program), self.weights, len(self.weights))
        return config


@functools.cache
def archive(form):
    with zipfile.ZipFile(Path(__file__).with_name(f"{form}.zip")) as files:
        return {name: files.read(name) for name in files.namelist()}


def names(form):
    return [f"{form}/{name[:-4]}" for name in archive(form) if name.endswith(".npz")]


def case(name):
    form, stem = name.split("/")
    files = archive(form)
    arrays = np.load(io.BytesIO(files[f"{stem}.npz"]))
    return Case(
        files.get(f"{stem}.json") or files[f"{stem}.pdmodel"],
        files.get(f"{stem}.pdiparams", b""),
        {key[6:]: arrays[key] for key in arrays if key.startswith("input/")},
        [arrays[key] for key in arrays if key.startswith("output/")],
    )


def assert_same(found, expected):
    assert len(found) == len(expected)
    for y, wanted in zip(found, expected, strict=True):
        y = y if isinstance(y, np.ndarray) else y.numpy()
        np.testing.assert_allclose(y, wanted, 1e-3, 1e-4, strict=True)


def tensor_type(shape, element="f32"):
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, shape, "NCHW", [], 0]}


def attribute(value):
    if isinstance(value, list):
        return {"#": "1.a_intarray", "D": value}
    if isinstance(value, str):
        return {
            "#": "1.a_dtype" if value in ("float32", "int64", "bool") else "0.a_str",
            "D": value,
        }
    return {"#": {bool: "0.a_bool", int: "0.a_i64", float: "0.a_f64"}[type(value)], "D": value}


def op(name, operands, results, *blocks, type=None, **attributes):
    return {
        "#": name if "." in name else f"1.{name}",
        "A": [{"N": key.rstrip("_"), "AT": attribute(x)} for key, x in attributes.items()],
        "I": [{"%": number} for number in operands],
        "O": [{"%": number, "TT": type or tensor_type([-1])} for number in results],
        "regions": [{"blocks": [block]} for block in blocks],
    }


def block(*ops, args=()):
    return {"args": [{"#": number, "TT": tensor_type([-1])} for number in args], "ops": list(ops)}


def program(*ops, output, version=4):
    """Return a program whose input `x`, a float32 vector, is the value 1."""
    body = block(
        op("data", [], [1], name_="x"), *ops, op("fetch", [output], [9999], name_="y", col=0)
    )
    header = {"magic": "pir", "version": version}
    return json.dumps({"base_code": header, "program": {"regions": [{"blocks": [body]}]}}).encode()


def predictor(data, weights=b""):
    return yuloh.inference.create_predictor(Case(data, weights, {}, []).config())
