"""Run the GPU's tests, then race PyTorch on the card: python benchmarks/check_gpu.py [RACE OPTIONS]

It needs the `test` extra, one of the CUDA extras, and PyTorch in the same environment. It ends
within ten minutes: a part that uses up its share of them is stopped, and counts as failed.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import yuloh

ROOT = Path(__file__).resolve().parent.parent
SECONDS = 570
COMPILED_JOBS = "mlp convnet resnet50 gpt pinn"  # torch.compile takes long over each


def outcome(command: list[str], seconds: float) -> str:
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "ran out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # its workers too


def main() -> int:
    end = time.monotonic() + SECONDS
    yuloh.utils.run_check()
    if not yuloh.cuda.is_available():
        return 1
    python = sys.executable
    tests = [python, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "16", "tests/gpu"]
    tests += ["tests/sparse_ops/test_table.py::test_on_a_card", "-k", "not test_without_a_card"]
    race = [python, "benchmarks/race", "--device", "gpu", "--peer", "torch", "--rounds", "1"]
    race += ["--seconds", "1", "--peers", python, "--subject", python]
    compiled = [*race, "--mode", "compiled", "--jobs", *COMPILED_JOBS.split()]
    parts = {
        "the tables and tests": tests,
        "the eager race": [*race, "--min", "0.8", *sys.argv[1:]],
        "the compiled race": [*compiled, "--min", "1.5", *sys.argv[1:]],
    }
    outcomes: dict[str, str] = {}
    for name, command in parts.items():
        share = (end - time.monotonic()) / (len(parts) - len(outcomes))
        outcomes[name] = outcome(command, share)
    for name, result in outcomes.items():
        print(f"{name}: {result}")
    return int(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
