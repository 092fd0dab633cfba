"""What can be checked anywhere: that kernels compile, and what a user without a card is told."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import yuloh
from gpu.jobs import JOBS
from support import kernels
from yuloh._array import dtypes
from yuloh._array.places import CPU, CUDAPlace
from yuloh._array.protocol import array_type
from yuloh._backends.cpu import BACKEND
from yuloh._backends.cuda import nvrtc
from yuloh._backends.cuda.libraries import Missing
from yuloh._backends.cuda.program import inputs_of, work_of
from yuloh._backends.cuda.schedules import graph_of, schedule_of
from yuloh._backends.cuda.tiling import Inputs, Launch, launches_of
from yuloh._backends.reference import reference_plan
from yuloh._compiler import formulas
from yuloh._compiler.expressions import cast, load
from yuloh._compiler.memory import temporary
from yuloh._compiler.steps import Loop, Store
from yuloh._engine.backend import Plan
from yuloh._engine.views import View
from yuloh.sparse._kernels import cupy as sparse_kernels

without_gpu = pytest.mark.skipif(yuloh.cuda.is_available(), reason="there is a GPU")
IN_MEMORY = Inputs(lambda buffer: False, aligned=True)


def assert_compiles(launches, capability=(9, 0)):
    try:
        nvrtc.version()
    except Missing as missing:
        pytest.skip(str(missing))
    sources = {launch.kernel.name: launch.kernel.source for launch in launches}
    code = nvrtc.compiled("".join(sources.values()), capability)
    assert sources
    assert all(name.encode() in code for name in sources)


@pytest.fixture
def launches(monkeypatch):
    """Collect the launches that a card would need. Results are zeros of the right types."""
    found = []

    def collect(graph, types, steady=()):
        types = tuple(
            array_type(t.shape, t.dtype, CPU if t.weak else CUDAPlace(0), t.strides, weak=t.weak)
            for t in types
        )
        schedule = schedule_of(graph, types, True)
        work = work_of(schedule, inputs_of(schedule, types, aligned=True))
        found.extend(item for item in work if isinstance(item, Launch))
        results = tuple(array_type(ref.shape, ref.dtype) for ref in schedule.outputs)
        return Plan(lambda *_: [np.zeros(t.shape, t.dtype.numpy) for t in results], results)

    def plan(op, types, attrs, specs):
        graph = None if isinstance(op, View) else graph_of(op, types, attrs, CPU)
        return reference_plan(op, types, attrs, specs) if graph is None else collect(graph, types)

    monkeypatch.setattr(BACKEND, "compile", collect)
    monkeypatch.setattr(BACKEND, "plan", plan)
    with kernels("generated"):
        yield found


def test_the_kernels_of_the_jobs_compile(launches):
    for name, job in JOBS.items():
        if "attention" not in name:  # it reads values
            job.run("bfloat16")
    yuloh.rand([64]).argmax()
    assert_compiles(launches)


def test_a_new_size_needs_no_new_kernel(launches):
    names = []
    for rows in (40, 56):
        x = yuloh.ones([rows, 64])
        yuloh.nn.functional.softmax(x * rows).sum(0)
        names.append([launch.kernel.name for launch in launches])
        launches.clear()
    assert names[0] == names[1] != []


def every_formula(dtype):
    """Yield each function of the compiler that takes `dtype`, and each conversion of it."""
    stored = load(temporary((3,), dtype))
    x = formulas.Element(cast(stored, dtypes.working(dtype)))
    yield from (cast(stored, other) for other in formulas.DTYPES)
    names = (
        formulas.COMPARISONS | formulas.REAL_FUNCTIONS | formulas._ARITHMETIC | formulas._BITWISE
    )
    binary = {*formulas.COMPARISONS, *formulas._ARITHMETIC, *formulas._BITWISE}
    binary |= {"arctan2", "copysign", "divide", "hypot", "power"}
    for name in sorted(names) if dtypes.working(dtype) is dtype else ():
        count = 1 + (name in binary - {"negative", "abs", "invert"})
        try:
            yield formulas.call(name, *[x] * count).expr
        except formulas.Unsupported:
            continue
    yield formulas.where(x, x, math.nan).expr


def test_every_function_and_fold_compiles_for_every_dtype():
    found = []
    for dtype in formulas.DTYPES:
        stores = [Store(temporary((3,), expr.dtype), expr) for expr in every_formula(dtype)]
        found += launches_of(Loop((3,), stores), IN_MEMORY)
        x = cast(load(temporary((3, 3), dtype)), dtypes.working(dtype))
        for kept in (3, 1), (1, 3):
            stores = [
                Store(temporary(kept, dtype).stretched((3, 3)), x, combine)
                for combine in ("add", "multiply", "maximum", "minimum")
            ]
            found += launches_of(Loop((3, 3), stores), IN_MEMORY)
    assert_compiles(found, (7, 5))  # the oldest, which converts to bfloat16 by hand


def test_the_sparse_kernels_compile(monkeypatch):
    cupy = SimpleNamespace(RawKernel=lambda source, name: SimpleNamespace(source=source, name=name))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert_compiles(
        SimpleNamespace(kernel=sparse_kernels._kernel.__wrapped__(job, number))
        for job in ("product", "sampled")
        for number in ("float", "double")
    )


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="it needs g++")
def test_on_the_simulator():
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("graphs", "streams", "links")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files],
        env=os.environ | {"YULOH_TEST_SIMULATOR": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@without_gpu
def test_asking_for_a_gpu_says_what_to_install():
    with pytest.raises(ValueError, match=r'pip install "yuloh\[cuda13\]"'):
        yuloh.set_device("gpu")


@without_gpu
def test_run_check_names_what_is_missing(capsys):
    yuloh.utils.run_check()
    works, missing = capsys.readouterr().out.splitlines()
    assert "works on the CPU" in works
    assert "yuloh[cuda13]" in missing
