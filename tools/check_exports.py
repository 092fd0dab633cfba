"""Export every row of the op table, and run the exports in Paddle or in ONNX Runtime.

    python tools/check_exports.py --peer PYTHON [--only PATTERN] [--predictor]
    python tools/check_exports.py --onnx [--only PATTERN]

PYTHON has the real Paddle. Each row is exported twice: with all its samples at fixed shapes, and
with its last sample and an open first axis. The results are held to the row's own reference.
The whole models that follow (`models.*`, and `zoo.*` from `yuloh.vision`) are held to eager runs.
"""

import argparse
import fnmatch
import importlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any  # the table of the tests has no annotations

ROOT = Path(__file__).resolve().parent.parent
PEER = Path(__file__).with_name("run_in_paddle.py")


def run_in_paddle(peer: str, prefixes: Sequence[str], predictor: bool) -> None:
    """Leave each export's outputs, or an error, in `prefix`.out. A crash costs only its own."""
    waiting = list(prefixes)
    while waiting:
        command = [peer, str(PEER), *(["--predictor"] if predictor else [])]
        done = subprocess.run(command, input="\n".join(waiting), text=True, capture_output=True)
        waiting = [prefix for prefix in waiting if not Path(f"{prefix}.out").exists()]
        if waiting:
            if not Path(f"{waiting[0]}.begun").exists():
                sys.exit(f"{peer} cannot run Paddle:\n{done.stderr[-2000:]}")
            error = f"Paddle crashed with status {done.returncode}: {done.stderr[-600:]}"
            Path(f"{waiting.pop(0)}.out").write_bytes(pickle.dumps(error))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    runtime = parser.add_mutually_exclusive_group(required=True)
    runtime.add_argument("--peer", help="a Python that has the real Paddle")
    runtime.add_argument("--onnx", action="store_true", help="use ONNX Runtime instead")
    parser.add_argument("--predictor", action="store_true", help="in place of paddle.jit.load")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns such as 'linalg.*'")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "tests"))
    table: Any = importlib.import_module("export.rows")
    known = table.NOT_IN_ONNX if options.onnx else table.NOT_IN_PADDLE
    names = [n for n in table.NAMES if any(fnmatch.fnmatch(n, p) for p in options.only)]
    errors: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        trials: dict[str, Any] = {}
        for name in names:
            for trial in table.trials(name):
                prefix = f"{folder}/{len(trials)}"
                try:
                    trial.export(prefix, "onnx" if options.onnx else "pir")
                except Exception as error:
                    errors.setdefault(name, f"{trial}: {type(error).__name__}: {error}")
                    continue
                trials[prefix] = trial
                Path(f"{prefix}.in").write_bytes(pickle.dumps(trial.runs))
        if not options.onnx:
            run_in_paddle(options.peer, list(trials), options.predictor)
        for prefix, trial in trials.items():
            try:
                if options.onnx:
                    outputs = trial.run_onnx(prefix)
                elif isinstance(outputs := pickle.loads(Path(f"{prefix}.out").read_bytes()), str):
                    raise RuntimeError(outputs)
                trial.check(outputs)
            except Exception as error:
                errors.setdefault(trial.name, f"{trial}: {type(error).__name__}: {error}")
    failed = [name for name in errors if name not in known]
    stale = [name for name in names if name in known and name not in errors]
    for name in names:
        if name in failed:
            print(f"FAIL    {name}, {' '.join(errors[name].split())[:600]}")
        elif name in stale:
            print(f"STALE   {name} passes, but is listed as one that cannot")
        else:
            print(f"absent  {name}: {known[name]}" if name in errors else f"pass    {name}")
    absent = len(errors) - len(failed)
    print(f"{len(names) - len(errors)} of {len(names)} pass, {len(failed)} fail, {absent} absent")
    return 1 if failed or stale else 0


if __name__ == "__main__":
    sys.exit(main())
