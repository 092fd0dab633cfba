"""Transfers, errors, memory, events and exchange with other libraries."""

import concurrent.futures
import copy
import importlib
import pickle

import numpy as np
import pytest

import yuloh
from support import values_of
from yuloh._backends.cuda import fallbacks

pytestmark = pytest.mark.usefixtures("gpu")


def test_gradients_cross_devices():
    x = yuloh.to_tensor([1.0, 2.0], place="cpu", stop_gradient=False)
    (x.cuda() ** 2).cpu().sum().backward()
    assert (x.grad.tolist(), x.grad.place.is_cpu_place()) == ([2, 4], True)


@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "float8_e5m2", "complex128"])
def test_copies_keep_every_dtype(dtype):
    values = np.arange(24).reshape(2, 3, 4) % 2
    x = yuloh.to_tensor(values, dtype).transpose([2, 0, 1])[1:]
    for twin in (x.clone(), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert twin.tolist() == values.transpose(2, 0, 1)[1:].tolist()


def test_a_write_may_overlap_its_source():
    x = yuloh.arange(100_000)
    x[1:] = x[:-1]
    np.testing.assert_array_equal(x.numpy()[1:], np.arange(99_999))


def test_tensors_on_different_devices():
    with pytest.raises(ValueError, match="different devices: cpu and gpu:0"):
        yuloh.ones([2]) + yuloh.ones([2], device="cpu")


def test_a_card_that_is_not_there():
    with pytest.raises(ValueError, match="there is no gpu:99"):
        yuloh.set_device("gpu:99")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, i: x[i], IndexError, "index 1000000000 is out of range for an axis of length 3"),
        (lambda x, i: yuloh.index_add(x, i, 0, x[:2]), IndexError, "1000000000"),
        (lambda x, i: yuloh.nn.functional.embedding(i, x), ValueError, r"1000000000 .* \[0, 3\)"),
        (lambda x, i: i // (i - i), ValueError, "divided by zero"),
    ],
)
def test_a_fault_is_raised_once_and_leaves_the_card_usable(call, error, message):
    x = yuloh.ones([3, 4])
    result = call(x, yuloh.to_tensor([1, 10**9]))
    with pytest.raises(error, match=message):
        result.numpy()
    assert float(x.sum()) == 12


def test_running_out_of_memory_leaves_the_card_usable():
    with pytest.raises(MemoryError, match="gpu:0 is out of memory"):
        yuloh.zeros([2**40])
    assert float(yuloh.ones([3]).sum()) == 3


def test_the_host_is_used_with_one_warning(monkeypatch):
    monkeypatch.setattr(fallbacks, "_warned", set())
    with pytest.warns(RuntimeWarning, match="randperm has no GPU kernel") as caught:
        drawn = [yuloh.randperm(n) for n in (1234, 1235)]
    assert len(caught) == 1
    assert sorted(drawn[0].tolist()) == list(range(1234))


def test_memory_statistics():
    cuda, size = yuloh.cuda, 4 << 20
    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated()
    x = yuloh.ones([size // 4])
    assert cuda.memory_reserved() >= cuda.memory_allocated() == before + size
    del x
    reserved = cuda.memory_reserved()
    assert (cuda.memory_allocated(), cuda.max_memory_allocated()) == (before, before + size)
    cuda.empty_cache()
    assert cuda.memory_reserved() <= reserved <= cuda.max_memory_reserved()


def test_events_order_and_time_the_work():
    start, end = (yuloh.cuda.Event(enable_timing=True) for _ in range(2))
    stream = yuloh.cuda.Stream()
    with yuloh.cuda.stream(stream):
        start.record()
        x = yuloh.ones([512, 512]) @ yuloh.ones([512, 512])
        end.record()
    yuloh.cuda.current_stream().wait_event(end)
    assert start.elapsed_time(end) > 0
    assert end.query()
    assert float(x[0, 0]) == 512


def test_threads_share_plans():
    def total(n):
        x = yuloh.full([64, 64], float(n))
        return [float((x @ x + n).mean()) for _ in range(50)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(4))) == [[64 * n * n + n] * 50 for n in range(4)]


def test_cupy_shares_memory_both_ways():
    cupy = importlib.import_module("cupy")
    x = yuloh.zeros([2, 3])
    cupy.asarray(x)[0] = 1
    cupy.from_dlpack(x[1])[:] = 2
    assert x.tolist() == [[1] * 3, [2] * 3]
    array = cupy.zeros((2, 3)).T
    yuloh.from_dlpack(array)[1].fill_(7)
    assert array.tolist() == [[0, 0], [7, 7], [0, 0]]


def test_streams_of_other_libraries():
    cuda = importlib.import_module("cupy").cuda
    theirs = cuda.Stream(non_blocking=True)
    with yuloh.cuda.stream(yuloh.cuda.get_stream_from_external(theirs.ptr)):
        x = yuloh.arange(1 << 20).flip(0).sort()  # by CuPy
        assert x.__tvm_ffi_env_stream__() == theirs.ptr
        assert int(importlib.import_module("cupy").from_dlpack(x)[-1]) == (1 << 20) - 1
    assert x.__tvm_ffi_env_stream__() == cuda.Stream.null.ptr


def test_bfloat16_through_a_capsule():
    x = yuloh.to_tensor([1.5, -2], "bfloat16")
    twin = yuloh.from_dlpack(yuloh.to_dlpack(x))
    assert twin.data_ptr() == x.data_ptr()
    assert values_of(twin).tolist() == [1.5, -2]


def test_run_check_names_the_card(capsys):
    yuloh.utils.run_check()
    assert f"works on gpu:0, {yuloh.cuda.get_device_name()}" in capsys.readouterr().out
