"""Every collective on real ranks, against NumPy."""

import datetime
import os
import time

import ml_dtypes
import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.ranks import on_ranks
from support import assert_close, leaf, values_of
from yuloh._engine.traced import trace
from yuloh.distributed import _functional as functional
from yuloh.distributed import rpc

RANK, SIZE = dist.get_rank(), dist.get_world_size()
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
FOLDS = {0: np.sum, 1: np.max, 2: np.min, 3: np.prod, 4: np.mean}


def everyones(*shape):
    """Small whole numbers, which every dtype holds; entry `i` is that of rank `i`."""
    return np.random.default_rng(len(shape)).integers(0, 4, (SIZE, *shape))


def tensor(values, dtype="float32"):
    return yuloh.to_tensor(np.asarray(values)).astype(dtype)


@on_ranks(2, 4)
def test_reductions_of_every_dtype():
    for dtype in DTYPES.split():
        values = everyones(2, 3).astype(getattr(ml_dtypes, dtype, dtype))
        for op, fold in FOLDS.items():
            x = tensor(everyones(2, 3)[RANK], dtype)
            if (dtype == "bool" and op == 4) or ("complex" in dtype and op in (1, 2)):
                with pytest.raises(TypeError, match="there is no"):
                    dist.all_reduce(x, op)
                continue
            wide = values.astype(complex if "complex" in dtype else float)
            expected = fold(wide, axis=0).astype(values.dtype).astype(wide.dtype)
            y, z = x.clone(), x.clone()
            dist.all_reduce(x, op)
            np.testing.assert_array_equal(values_of(x), expected)
            dist.reduce(y, 1, op)
            np.testing.assert_array_equal(values_of(y), expected if RANK == 1 else wide[RANK])
            dist.reduce_scatter(z, [z.clone()] * SIZE, op)
            np.testing.assert_array_equal(values_of(z), expected)


@on_ranks(2, 4)
def test_extremes_keep_nan_and_narrow_floats_add_in_float32():
    for op, fold in [(1, np.max), (2, np.min)]:
        values = np.where(np.eye(SIZE, SIZE + 2), np.nan, everyones(SIZE + 2) - 2.5)
        x = tensor(values[RANK])
        dist.all_reduce(x, op)
        assert_close(x, fold(values, axis=0))
    x = tensor([60000.0], "float16")
    dist.all_reduce(x, dist.ReduceOp.AVG)
    assert x.item() == 60000


@on_ranks(2, 4)
def test_moving_every_dtype_and_shape():
    cases = [(d, (2, 3)) for d in DTYPES.split()] + [("float32", s) for s in [(), (0, 2), (2, 0)]]
    for dtype, shape in cases:
        values = everyones(SIZE, *shape) % 2
        mine = [tensor(v, dtype) for v in values[RANK]]
        x, found = mine[0].clone(), []
        dist.all_gather(found, x)
        assert_close(yuloh.stack(found), values[:, 0])
        found = []
        dist.gather(x, found, dst=1)
        assert len(found) == SIZE * (RANK == 1)
        if found:
            assert_close(yuloh.stack(found), values[:, 0])
        dist.broadcast(x, 1)
        assert_close(x, values[1, 0])
        dist.scatter(x, mine if RANK == 1 else None, 1)
        assert_close(x, values[1, RANK])
        found = []
        dist.alltoall(found, mine)
        assert_close(yuloh.stack(found), values[:, RANK])


@on_ranks(2, 4)
def test_views_parameters_and_stream_forms():
    values = everyones(SIZE, 3)
    x = tensor(values[RANK])
    dist.all_reduce(x[:, 1])
    expected = values[RANK].copy()
    expected[:, 1] = values[:, :, 1].sum(0)
    assert_close(x, expected)
    weight = leaf(values[RANK])
    dist.stream.broadcast(weight, 0, use_calc_stream=True)
    assert_close(weight, values[0])
    assert weight.is_leaf
    x, whole, row = tensor(values[RANK]), yuloh.empty([SIZE * SIZE, 3]), yuloh.empty([3])
    dist.stream.all_gather(whole, x)
    assert_close(whole, values.reshape(-1, 3))
    dist.stream.reduce_scatter(row, x)
    assert_close(row, values.sum(0)[RANK])
    dist.stream.scatter(row, x, src=1)
    assert_close(row, values[1, RANK])
    out = yuloh.empty_like(x)
    dist.stream.alltoall(out, x)
    assert_close(out, values[:, RANK])
    out = yuloh.empty([sum(range(SIZE)), 2])
    dist.alltoall_single(out, yuloh.full([RANK * SIZE, 2], RANK), [RANK] * SIZE, range(SIZE))
    assert_close(out[:, 0], np.repeat(range(SIZE), range(SIZE)))


@on_ranks(2, 4)
def test_background_work_keeps_its_order():
    x, found = tensor([RANK + 1.0]), []
    if RANK:
        dist.recv(yuloh.empty([1]), 0)
    tasks = [dist.all_reduce(x, sync_op=False), dist.all_gather(found, x, sync_op=False)]
    if not RANK:  # the others have not begun, so the calls have not waited for them
        assert not tasks[0].is_completed()
        for rank in range(1, SIZE):
            dist.isend(yuloh.ones([1]), rank)
    dist.all_reduce(x)
    total = SIZE * (SIZE + 1) / 2
    assert all(task.is_completed() for task in tasks)
    assert [y.item() for y in found] == [total] * SIZE
    assert x.item() == total * SIZE


@on_ranks(2, 4)
def test_sends_and_receives():
    after, before = (RANK + 1) % SIZE, (RANK - 1) % SIZE
    mine, got = yuloh.full([300_000], RANK), yuloh.empty([300_000])
    ops = [dist.P2POp(dist.irecv, got, before), dist.P2POp(dist.isend, mine, after)]
    for task in dist.batch_isend_irecv(ops):
        task.wait()
    assert_close(got, np.full(300_000, before))
    dist.irecv(got, after)
    dist.send(mine + 10, before)
    dist.wait(got)
    assert_close(got, np.full(300_000, after + 10))
    objects = [None]
    dist.send_object_list([{"from": RANK}, mine[:1]], after)
    dist.recv_object_list(objects, before)
    assert objects[0] == {"from": before}
    assert objects[1].item() == before


@on_ranks(2, 4)
def test_objects():
    found, shared, mine = [], [RANK, "x" * RANK], []
    dist.all_gather_object(found, {"rank": RANK})
    assert found == [{"rank": rank} for rank in range(SIZE)]
    dist.broadcast_object_list(shared, 1)
    assert shared == [1, "x"]
    dist.scatter_object_list(mine, [[rank] for rank in range(SIZE)] if RANK == 1 else None, 1)
    assert mine == [[RANK]]


@on_ranks(4)
def test_groups_use_global_ranks():
    group = dist.new_group([3, 1], timeout=datetime.timedelta(minutes=2))
    assert (group.ranks, dist.get_group(group.id)) == ([1, 3], group)
    assert (group.rank, group.nranks) == {1: (0, 2), 3: (1, 2)}.get(RANK, (-1, -1))
    x = tensor([RANK])
    if not group.is_member():
        with pytest.warns(UserWarning, match="not in Group"):
            dist.broadcast(x, 3, group)
        return
    dist.broadcast(x, 3, group)
    assert x.item() == 3
    with pytest.raises(ValueError, match=r"src must be one of the group's ranks \[1, 3\], not 0"):
        dist.broadcast(x, 0, group)
    dist.shutdown_process_group(group)
    dist.restart_process_group(group)
    dist.all_reduce(x, group=group)
    assert x.item() == 6
    dist.destroy_process_group(group)
    with pytest.raises(RuntimeError, match="destroyed"):
        dist.barrier(group)


@on_ranks(2)
def test_calls_that_differ_fail_on_every_rank_and_change_nothing():
    x = yuloh.ones([2 + RANK])
    with pytest.raises(ValueError, match=r"rank 0 called all_reduce\(float32\[2\].*rank 1.*\[3\]"):
        dist.all_reduce(x)
    with pytest.raises(ValueError, match=r"rank 0 called barrier.*rank 1 called broadcast"):
        dist.broadcast(x, 0) if RANK else dist.barrier()
    with pytest.raises(ValueError, match="rank 0 sends 2 elements to rank 1, which expects 3"):
        dist.scatter(x, [x, x], 0)
    with pytest.raises(ValueError, match="same call"):
        dist.all_reduce(x, sync_op=False).wait()
    assert_close(x, np.ones(2 + RANK))


@on_ranks(2)
def test_a_waiting_rank_leaves_its_core_to_others():
    if RANK:
        time.sleep(1)
    before = time.process_time()
    dist.barrier()
    assert time.process_time() - before < 0.5


@on_ranks(2, 4)
def test_gradients_are_those_of_the_total_loss():
    group, rng = dist.get_group(), np.random.default_rng(0)
    values, even = rng.normal(size=(SIZE, SIZE, SIZE)), [1] * SIZE
    cases = [
        *[
            (lambda x, n=name: functional.all_reduce(x, group, n), lambda v, _, f=fold: f(v, 0))
            for name, fold in zip(["sum", "max", "min", "prod", "avg"], FOLDS.values(), strict=True)
        ],
        (lambda x: functional.all_gather(x, group, 1), lambda v, _: np.concatenate(v, 1)),
        (lambda x: functional.reduce_scatter(x, group, -1), lambda v, r: v.sum(0)[:, r : r + 1]),
        (lambda x: functional.broadcast(x, group, 1), lambda v, _: v[1]),
        (lambda x: functional.all_to_all(x, group, even, even), lambda v, r: v[:, r]),
    ]
    direction, step = rng.normal(size=values.shape), 1e-4
    for collective, reference in cases:
        x = leaf(values[RANK])
        y = collective(x)
        assert_close(y, reference(values, RANK))
        below, at, above = (
            sum(np.sin((r + 1) * reference(values + t * direction, r)).sum() for r in range(SIZE))
            for t in (-step, 0, step)
        )
        derivative = yuloh.sin((RANK + 1) * y).sum()
        for expected in [(above - below) / 2 / step, (above - 2 * at + below) / step**2]:
            [grad] = yuloh.grad(derivative, x, create_graph=True)
            derivative = (grad * yuloh.to_tensor(direction[RANK])).sum()
            total = functional.all_reduce(derivative.detach(), group)
            np.testing.assert_allclose(total.item(), expected, 1e-3, 1e-4)


@on_ranks(2)
def test_a_graph_keeps_every_collective_in_its_order():
    def step(x):
        dist.all_reduce(x * 1)  # nothing reads this or the next
        dist.all_reduce(x * 1)
        dist.barrier()
        y = x * 2
        dist.broadcast(y, 0)
        got = yuloh.empty_like(x)
        task = dist.irecv(got, 1 - RANK)
        dist.isend(x, 1 - RANK)
        task.wait()
        return [y + got]

    x = yuloh.full([5000], RANK + 1.0)
    graph = trace(step, (x._type,))
    for _ in range(2):  # only one rank runs the graph, so the other would notice any change
        [y] = step(x) if RANK else graph((x,))
        assert_close(y, np.full(5000, 4.0 - RANK))


def test_a_lone_process_is_a_world_of_one():
    x, found = tensor([1.0, 2.0]), []
    assert dist.init_parallel_env().ranks == [0]
    assert dist.all_reduce(x, sync_op=False).wait()
    dist.all_gather(found, x)
    dist.scatter(x, [x * 2])
    dist.barrier()
    assert (found[0].tolist(), x.tolist()) == ([1, 2], [2, 4])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.all_reduce([1]), TypeError, "all_reduce: tensor must be a Tensor"),
        (lambda x: dist.all_reduce(x, 7), ValueError, "op must be"),
        (lambda x: dist.all_reduce(x, group=0), TypeError, "group must be"),
        (lambda x: dist.send(x, 1), ValueError, "dst must be one of"),
        (lambda x: dist.all_gather([x, x], x), ValueError, "must have 1 tensors"),
        (lambda x: dist.scatter(x, [x[:1]]), ValueError, "must hold 2 elements"),
        (lambda x: dist.alltoall_single(x, x, [3]), ValueError, "do not divide"),
        (lambda x: dist.new_group([0, 0]), ValueError, "different ranks"),
        (lambda x: dist.stream.all_reduce(x, 0, None, False, True), RuntimeError, "sync_op"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(yuloh.ones([2]))


def relayed(name, x):
    return rpc.rpc_sync(name, yuloh.add, args=(x, x))


@on_ranks(2)
def test_remote_calls():
    rpc.init_rpc(f"worker{RANK}", RANK, 2, "127.0.0.1:8001")
    me, other = f"worker{RANK}", f"worker{1 - RANK}"
    assert [worker.name for worker in rpc.get_all_worker_infos()] == ["worker0", "worker1"]
    assert rpc.rpc_sync(other, rpc.get_current_worker_info) == rpc.get_worker_info(other)
    futures = [rpc.rpc_async(other, relayed, (me, yuloh.full([50_000], i))) for i in range(5)]
    assert [future.wait()[-1].item() for future in futures] == [0, 2, 4, 6, 8]
    with pytest.raises(ZeroDivisionError, match=f"raised on {other}"):
        rpc.rpc_sync(other, divmod, (1, 0))
    with pytest.raises(TimeoutError, match=other):
        rpc.rpc_sync(other, time.sleep, (0.5,), timeout=0.05)
    with pytest.raises(ValueError, match="no worker is named"):
        rpc.rpc_sync("nobody", print)
    rpc.shutdown()
    dist.gloo_init_parallel_env(RANK, 2, "127.0.0.1:8001")
    dist.gloo_barrier()
    dist.gloo_release()


# It needs 12 GiB of memory, so it has ranks only on request.
@on_ranks(*[2] * ("YULOH_TEST_LARGE" in os.environ))
def test_buffers_over_two_gibibytes():
    x = yuloh.full([(1 << 31) + 8], RANK + 1, "int8")
    dist.all_reduce(x)
    assert (x[0].item(), x[-1].item()) == (3, 3)
    x[-1] = 5 + RANK
    dist.broadcast(x, 1)
    assert x[-1].item() == 6
    x[-1] = 7 + RANK
    dist.recv(x, 0) if RANK else dist.send(x, 1)
    assert x[-1].item() == 7
    x[-1] = 9 + RANK
    sizes = [[0, len(x)], [len(x), 0]][RANK]
    dist.alltoall_single(x, x, sizes, sizes)
    assert x[-1].item() == 10 - RANK
