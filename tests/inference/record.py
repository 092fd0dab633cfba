"""Record exports and their results. Run this with a Python that has real Paddle.

    python record.py pir.zip
    python record.py legacy.zip --legacy

It exports the rows of the op table and the functions in `programs.py`, and runs each export with
Paddle. A case that Paddle cannot export or run is left out.
"""

import argparse
import fnmatch
import importlib
import os
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

TESTS = Path(__file__).resolve().parents[1]


def leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value] if hasattr(value, "stop_gradient") else []


class Lenient:
    """Paddle under our name. What it lacks is a mock, which gives no results."""

    def __init__(self, module):
        self._module, self.__path__, self.__spec__ = module, [], None

    def __getattr__(self, name):
        found = getattr(self._module, name, None)
        if isinstance(found, type(os)):
            return Lenient(found)
        return mock.MagicMock(__name__=name) if found is None else found


def table_cases(paddle, samples):
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "paddle":
            sys.modules[name.replace("paddle", "yuloh", 1)] = Lenient(module)
    sys.modules["yuloh._ops"] = sys.modules["yuloh._ops.nn"] = mock.MagicMock()
    for path in sorted((TESTS / "ops" / "rows").glob("*.py")):
        try:
            rows = importlib.import_module(f"ops.rows.{path.stem}").ROWS
        except (ImportError, AttributeError) as error:
            print(f"no rows from {path.name}: {error}")
            continue
        for row in rows:
            dtype = "float32" if "float32" in row.dtypes else list(row.dtypes)[-1]
            for index, sample in enumerate(row.samples[:samples]):
                rng = np.random.default_rng(index)
                arrays = [
                    x.draw(rng, "complex" in (x.dtype or dtype)).astype(x.dtype or dtype)
                    for x in sample.inputs()
                ]
                yield (
                    f"{path.stem}.{row.name}.{index}",
                    lambda *xs, row=row, sample=sample: sample.call(row.op, xs),
                    arrays,
                )


def export(paddle, function, arrays, stem, open_batch):
    """Write the export, and return what Paddle computes with it."""
    shapes = [[None, *a.shape[1:]] if open_batch and a.ndim else a.shape for a in arrays]
    if hasattr(function, "from_source"):
        specs = [paddle.static.InputSpec(s, a.dtype) for s, a in zip(shapes, arrays, strict=True)]
        target = function() if isinstance(function, type) else function
        paddle.jit.save(paddle.jit.to_static(target, input_spec=specs, full_graph=True), stem)
        paddle.enable_static()
        executor = paddle.static.Executor()
    else:
        paddle.enable_static()
        inputs = [paddle.static.data(f"x{i}", shapes[i], a.dtype) for i, a in enumerate(arrays)]
        outputs = leaves(function(*inputs))
        assert outputs
        executor = paddle.static.Executor()
        executor.run(paddle.static.default_startup_program())
        paddle.static.save_inference_model(stem, inputs, outputs, executor)
    program, names, fetches = paddle.static.load_inference_model(stem, executor)
    feed = {f"x{i}": a for i, a in enumerate(arrays)}
    if hasattr(function, "from_source"):
        feed = dict(zip(names, arrays, strict=True))
    feed = {name: feed[name] for name in names}
    results = executor.run(program, feed, fetches, return_numpy=False)
    named = {f"input/{name}": array for name, array in feed.items()}
    return named | {f"output/{i}": np.array(y) for i, y in enumerate(results)}


def recorded(paddle, function, arrays, open_batch):
    """Return the files of one case. It runs in a process of its own, since Paddle may crash."""
    with tempfile.TemporaryDirectory() as folder:
        if not os.fork():
            try:
                signal.alarm(60)
                paddle.seed(0)
                os.dup2(os.open(f"{folder}/log", os.O_WRONLY | os.O_CREAT), 2)
                values = export(paddle, function, arrays, f"{folder}/m", open_batch)
                np.savez(f"{folder}/m.npz", **values)
            except BaseException as error:
                Path(folder, "log").write_text(repr(error))
            os._exit(0)
        os.wait()
        if not Path(folder, "m.npz").exists():
            return Path(folder, "log").read_text(errors="replace")[-300:]
        return {path.name[1:]: path.read_bytes() for path in Path(folder).glob("m.*")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--legacy", action="store_true", help="write protobuf programs")
    parser.add_argument("--samples", type=int, default=1, help="how many of each row")
    parser.add_argument("--only", default="*")
    args = parser.parse_args()
    os.environ["FLAGS_enable_pir_api"] = str(int(not args.legacy))  # noqa: SIM112
    warnings.simplefilter("ignore")
    traceback.extract_stack = lambda *_: []  # or each old operator stores the paths of this machine
    sys.path.insert(0, str(TESTS))
    paddle = importlib.import_module("paddle")
    own = importlib.import_module("inference.programs").cases(paddle, args.legacy)
    with zipfile.ZipFile(args.out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, function, arrays in [*own, *table_cases(paddle, args.samples)]:
            if fnmatch.fnmatch(name, args.only):
                is_own = name.startswith("own.")
                files = recorded(paddle, function, arrays, open_batch=is_own)
                if isinstance(files, str) and is_own:
                    files = recorded(paddle, function, arrays, open_batch=False)
                if isinstance(files, str):
                    print(f"left out {name}: {files if is_own else files[:80]}", flush=True)
                    continue
                for suffix, data in files.items():
                    archive.writestr(name + suffix, data)


if __name__ == "__main__":
    main()
