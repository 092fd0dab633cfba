"""The disk cache, the thread pool and the reuse of buffers, mostly in processes of their own."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import yuloh
from yuloh._array.protocol import array_type
from yuloh._backends.cpu import tile_kernel
from yuloh._backends.cpu.buffers import RECYCLER, Recycler
from yuloh.nn import functional as F

WORK = """
import os, sys, threading, yuloh
from pathlib import Path
def work():
    x = yuloh.ones([300, 300])
    assert float((x @ x + 1).sum()) == 300 * 300 * 301
"""


def start(script, cache=None, **settings):
    env = {**os.environ, "OMP_NUM_THREADS": "3", **settings}
    if cache:
        env["YULOH_CACHE_DIR"] = str(cache)
    command = [sys.executable, "-W", "error", "-c", WORK + script]
    return subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    out, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    return out.strip()


def test_racing_processes_fill_the_cache_and_damage_is_repaired(tmp_path):
    for process in [start("work()", tmp_path) for _ in range(3)]:
        finish(process)
    files = {path: path.read_bytes() for path in sorted((tmp_path / "kernels").iterdir())}
    assert len(files) >= 4
    assert not any(path.suffix for path in files)
    finish(start("from yuloh._backends.cpu import jit; jit.object_code = None; work()", tmp_path))
    (a, first), (b, second), (c, _), (d, _) = list(files.items())[:4]
    a.write_bytes(first[:200] + bytes(byte ^ 0xFF for byte in first[200:]))
    b.write_bytes(second[:100])
    c.write_bytes(b"")
    d.write_bytes(first)
    finish(start("work()", tmp_path))
    assert {path: path.read_bytes() for path in files} == files


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()  # nobody, not even root, can make a folder inside a file
    finish(start("work()", tmp_path / "file"))


def test_the_switch_keeps_llvm_out():
    finish(start("work(); assert 'llvmlite' not in sys.modules", YULOH_KERNELS="reference"))


@pytest.mark.parametrize("threads", ["1", "3"])
def test_the_pool_obeys_omp_num_threads(threads):
    assert (
        finish(start("work(); print(threading.active_count())", OMP_NUM_THREADS=threads)) == threads
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_idle_workers_sleep_and_wake_again():
    script = """
import time
work()
def states():
    tasks = [t.native_id for t in threading.enumerate() if t.name.startswith("yuloh")]
    stats = [Path(f"/proc/self/task/{task}/stat").read_text() for task in tasks]
    return {stat.rpartition(")")[2].split()[0] for stat in stats}
while states() != {"S"}:
    time.sleep(0.05)
work()
"""
    finish(start(script))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_pool_survives_a_fork():
    script = """
work()
child = os.fork()
work()
assert threading.active_count() == 3
if child:
    assert os.waitpid(child, 0)[1] == 0
"""
    finish(start(script, OPENBLAS_NUM_THREADS="1"))


def test_ctrl_c_stops_a_long_graph():
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it
program = yuloh.static.Program()
with yuloh.static.program_guard(program):
    x = y = yuloh.ones([1500, 1500])
    for _ in range(400):
        y = y @ x
from yuloh._backends.cpu.assembly import Program
run = Program.run
Program.run = lambda *args: print("running", flush=True) or run(*args) or print("finished")
yuloh.static.Executor().run(program, {}, [y])
print("finished")
"""
    process = start(script)
    assert process.stdout.readline() == "running\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    out, errors = process.communicate(timeout=120)
    assert "KeyboardInterrupt" in errors
    assert "in run\n    action(arrays)" in errors
    assert not out


def test_python_threads_may_compute_at_once():
    rng, found = np.random.default_rng(0), {}
    arrays = [rng.normal(size=(200, 200)) for _ in range(4)]

    def compute(index):
        x = yuloh.to_tensor(arrays[index])
        found[index] = [(x @ x * 2).numpy() for _ in range(30)]

    threads = [threading.Thread(target=compute, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index, array in enumerate(arrays):
        np.testing.assert_allclose(found[index], [2 * array @ array] * 30, atol=1e-10)


def test_a_new_batch_size_compiles_nothing():
    def step(rows):
        x = yuloh.ones([rows, 300], requires_grad=True)
        F.softmax(F.gelu(x * 2)).backward()

    step(20)
    before = tile_kernel.tile_kernel.cache_info().misses
    for rows in 21, 64, 1000:
        step(rows)
    assert tile_kernel.tile_kernel.cache_info().misses == before


def test_a_buffer_is_reused_only_when_its_last_view_is_gone():
    x = yuloh.ones([123_456])
    y = x + 1
    address, tail = y._data.ctypes.data, np.from_dlpack(y[5:])
    del y
    assert (x + 2)._data.ctypes.data != address
    assert (tail == 2).all()
    del tail
    assert address in [(x + 3)._data.ctypes.data, *(z._data.ctypes.data for z in [x + 4, x + 5])]


def test_idle_memory_stays_bounded_over_many_sizes():
    RECYCLER.release()
    before = RECYCLER.held
    for rows in range(100, 1100, 10):
        yuloh.ones([rows, 10_000])
    assert RECYCLER.held - before <= 2 * 1100 * 10_000 * 4


def test_blocks_never_overlap_even_after_an_interruption(monkeypatch):
    recycler, rng, live = Recycler(), np.random.default_rng(0), {}
    add_gap = recycler._add_gap

    def interrupted(size, start):
        if rng.random() < 0.02:
            raise KeyboardInterrupt
        add_gap(size, start)

    monkeypatch.setattr(recycler, "_add_gap", interrupted)
    for turn in range(1500):
        size = 64 * int(rng.integers(1, 2000))
        with contextlib.suppress(KeyboardInterrupt):
            slot = int(rng.integers(30))
            live[slot] = turn, recycler.empty(array_type((size // 4,), yuloh.int32), (4,), size)
            live[slot][1][:] = turn
    assert all((array == turn).all() for turn, array in live.values())
    assert recycler.held < 30 * 128_000 * 1.5


def test_a_tensor_beyond_all_memory_is_refused_by_its_shape():
    with pytest.raises(MemoryError, match=r"float32\[10000000, 10000000\]"):
        yuloh.zeros([10**7, 10**7])
