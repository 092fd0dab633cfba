"""The half of `check_exports.py` that runs in the real Paddle's Python.

For each prefix on the standard input it runs the model there on each list of arrays that is
pickled in `prefix`.in, and pickles the outputs or an error message to `prefix`.out.
"""

import faulthandler
import importlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any  # Paddle is not installed where types are checked

paddle: Any = importlib.import_module("paddle")
_PATIENCE = 300  # seconds


def by_loading(prefix: str) -> Callable[[list[Any]], Any]:
    layer = paddle.jit.load(prefix)
    return lambda tensors: layer(*tensors)


def by_predictor(prefix: str) -> Callable[[list[Any]], Any]:
    weights = Path(f"{prefix}.pdiparams")
    config = paddle.inference.Config(f"{prefix}.json", str(weights) if weights.exists() else "")
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    return lambda tensors: predictor.run(tensors)


def outputs(model: Callable[[list[Any]], Any], arrays: list[Any]) -> list[Any]:
    results = model(list(map(paddle.to_tensor, arrays)))
    return [y.numpy() for y in (results if isinstance(results, list | tuple) else [results])]


def main() -> None:
    paddle.disable_signal_handler()  # it hangs on a damaged heap
    paddle.set_flags({"FLAGS_new_executor_serial_run": True})  # or each model keeps some threads
    load = by_predictor if "--predictor" in sys.argv else by_loading
    for prefix in sys.stdin.read().splitlines():
        Path(f"{prefix}.begun").touch()
        faulthandler.dump_traceback_later(_PATIENCE, exit=True)  # a hang counts as a crash
        outcome: object
        try:
            model, runs = load(prefix), pickle.loads(Path(f"{prefix}.in").read_bytes())
            outcome = [outputs(model, arrays) for arrays in runs]
        except Exception as error:
            outcome = f"{type(error).__name__}: {str(error)[-600:]}"
        Path(f"{prefix}.out").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    main()
