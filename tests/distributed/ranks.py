"""Run checks on real ranks. Starting them is the cost, so one start serves many tests.

    @on_ranks(2, 4)
    def test_something():
        ...  # runs on every rank, and fails if it raises on any

All such tests of a module that want the same number of ranks share one start, made when the first
of them runs. A test that takes `tmp_path` gets a folder that its ranks share.
"""

import fcntl
import importlib.util
import inspect
import json
import os
import subprocess
import sys
import traceback
import warnings
import zlib
from pathlib import Path

TESTS = Path(__file__).parents[1]


def environment(**more):
    paths = [str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"OMP_NUM_THREADS": "1", "YULOH_DISTRIBUTED_TIMEOUT": "120"}
    if sys.dont_write_bytecode:  # compiling the sources would be most of each rank's work
        cache = TESTS.parent / ".pytest_cache" / "bytecode"
        settings |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    return os.environ | settings | {"PYTHONPATH": os.pathsep.join(paths)} | more


def run_script(count, *arguments, cwd=None, timeout=900, **variables):
    """Run `python *arguments` on `count` ranks, and return the finished process."""
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")
    return subprocess.run(
        [mpiexec, "-n", str(count), sys.executable, *map(str, arguments)],
        env=environment(UCX_TLS="self,sm", **variables),
        cwd=cwd, capture_output=True, text=True, timeout=timeout, check=False,
    )  # fmt: skip


def _outcomes(base, file, count, names):
    """Return, for each test that ran, its tracebacks by rank; and the output of the job.

    They are kept under `base`, where all workers of pytest-xdist find them.
    """
    folder = base / f"ranks-{zlib.crc32(repr((file, count, names)).encode())}"
    folder.mkdir(exist_ok=True)
    with (folder / "output").open("a+") as output:
        fcntl.flock(output, fcntl.LOCK_EX)
        if not output.seek(0, os.SEEK_END):
            done = run_script(count, __file__, file, folder, *names)
            print(done.stdout, done.stderr, file=output)
    found = {}
    for record in sorted(folder.glob("*.json")):
        name, rank, failure = json.loads(record.read_text())
        found.setdefault(name, {})[rank] = failure
    return found, (folder / "output").read_text()


def on_ranks(*counts):
    def decorate(check):
        if "RANKS_UNDER_TEST" in os.environ:
            return check
        import pytest

        @pytest.mark.parametrize("ranks", counts)
        def test(ranks, request, tmp_path_factory):
            base = tmp_path_factory.getbasetemp()
            base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
            chosen = [
                item.originalname
                for item in request.session.items
                if item.path == request.path and hasattr(item.function, "on_ranks")
                if item.callspec.params.get("ranks") == ranks
            ]
            name, file = check.__name__, str(request.path)
            found, output = _outcomes(base, file, ranks, tuple(chosen))
            while name not in found and any(test in found for test in chosen):
                # An earlier test failed and ended the job.
                chosen = [test for test in chosen if test not in found]
                found, output = _outcomes(base, file, ranks, tuple(chosen))
            results = found.get(name, {})
            failures = [f"rank {rank}: {text}" for rank, text in results.items() if text]
            if failures or len(results) < ranks:
                pytest.fail("\n".join(failures[:1] or [output[-4000:]]), pytrace=False)

        test.on_ranks = True
        return test

    return decorate


def _main(file, folder, *names):
    os.environ["RANKS_UNDER_TEST"] = "1"
    sys.path.remove(str(Path(__file__).parent))
    warnings.simplefilter("error")
    import yuloh.distributed as dist

    spec = importlib.util.spec_from_file_location("checks", file)
    module = sys.modules["checks"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    rank = dist.get_rank()
    for name in names:
        check, shared, failure = getattr(module, name), Path(folder, name), ""
        shared.mkdir(exist_ok=True)
        try:
            dist.barrier()
            check(*[shared for _ in inspect.signature(check).parameters])
        except BaseException:
            failure = traceback.format_exc()
            raise AssertionError(name) from None
        finally:
            Path(folder, f"{name}.{rank}.json").write_text(json.dumps([name, rank, failure]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
