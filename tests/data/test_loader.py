"""What a loader yields, with workers and without."""

import os
import random

import numpy as np
import pytest

import yuloh
from support import label
from yuloh._backends.cpu.threads import thread_count
from yuloh.io import DataLoader, Dataset, IterableDataset, get_worker_info

either = pytest.mark.parametrize("workers", [0, 2])
LARGE = 1 << 14  # float32 elements that make an array travel in shared memory


class Made(Dataset):
    def __init__(self, make, length):
        self.make, self.length = make, length

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.length


class Shares(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        return iter([range(7), range(100, 102)][info.id] if info else range(7))


@either
def test_collation(workers):
    def sample(i):
        return {"x": (np.full(2, i, "f4"), i, i / 2, i > 0), "name": f"n{i}", "t": yuloh.ones([1])}

    first, last = DataLoader(Made(sample, 3), batch_size=2, num_workers=workers)
    assert [label(field) for field in first["x"]] == ["float32", "int64", "float64", "bool"]
    assert [field.tolist() for field in first["x"]] == [
        [[0, 0], [1, 1]], [0, 1], [0, 0.5], [False, True],
    ]  # fmt: skip
    assert (first["name"], first["t"].shape, last["name"]) == (["n0", "n1"], [2, 1], ["n2"])


@either
@pytest.mark.parametrize("options", [{"batch_size": None}, {"collate_fn": lambda batch: batch[0]}])
def test_a_batch_is_never_the_memory_of_the_dataset(workers, options):
    rows = np.zeros((1, LARGE), "f4")
    [[one, two, text]] = DataLoader([(row := rows[0], row, "a")], num_workers=workers, **options)
    one.fill_(1)
    assert (rows.any(), two.numpy().any(), text) == (False, False, "a")


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"x": [np.ones(3), 1]}, r"\[2\], but dataset\[3\]\['x'\]\[0\] has shape \[3\]"),
        ({"x": [np.ones(2)]}, r"dataset\[3\]\['x'\] has length 1"),
        ({"x": [np.ones(2), "a"]}, r"dataset\[3\]\['x'\]\[1\] is text"),
        ({"y": 1}, r"dataset\[3\] has the keys \{'y'\}"),
        (None, r"dataset\[3\] is NoneType"),
    ],
)  # fmt: skip
def test_a_ragged_batch_names_the_sample(odd, message):
    with pytest.raises(ValueError, match=message):
        list(DataLoader([{"x": [np.ones(2), 1]}] * 3 + [odd], batch_size=2))


def test_a_sample_that_is_no_data():
    with pytest.raises(TypeError, match=r"dataset\[0\]\[1\] is NoneType"):
        list(DataLoader([(1, None)]))


@pytest.mark.parametrize(
    ("workers", "drop_last", "expected"),
    [
        (0, False, [[0, 1, 2], [3, 4, 5], [6]]),
        (0, True, [[0, 1, 2], [3, 4, 5]]),
        (2, False, [[0, 1, 2], [100, 101], [3, 4, 5], [6]]),
    ],
)
def test_streams(workers, drop_last, expected):
    loader = DataLoader(
        Shares(), batch_size=3, drop_last=drop_last, num_workers=workers, persistent_workers=True
    )
    for _ in range(2):
        assert [batch.tolist() for batch in loader()] == expected


def test_batches_as_feeds():
    with yuloh.static.program_guard(program := yuloh.static.Program()):
        x = yuloh.static.data("x", [None], "int64")
        total = x.sum()
    loader = DataLoader(range(4), [x], "cpu", return_list=False, batch_size=2)
    assert [yuloh.static.Executor().run(program, feed, total)[0] for feed in loader] == [1, 5]


def test_workers_do_not_change_the_shuffle():
    orders = []
    for workers in 0, 3:
        yuloh.seed(5)
        loader = DataLoader(range(40), batch_size=3, shuffle=True, num_workers=workers)
        orders.append([[i for batch in loader for i in batch.tolist()] for _ in range(2)])
    assert orders[0] == orders[1]
    assert sorted(orders[0][0]) == list(range(40)) != orders[0][0] != orders[0][1]


@pytest.mark.parametrize("persistent", [False, True])
def test_the_seed_fixes_the_workers_seeds(persistent):
    data = Made(lambda _: np.array([np.random.rand(), random.random(), yuloh.rand([]).item()]), 4)
    loader = DataLoader(data, num_workers=2, persistent_workers=persistent)

    def two_epochs(seed):
        yuloh.seed(seed)
        return [n for _ in range(2) for batch in loader for n in batch[0].tolist()]

    drawn = two_epochs(1)
    assert len(set(drawn)) == 24
    assert two_epochs(1) == drawn != two_epochs(2)


def test_persistent_workers_are_set_up_once():
    def count_call(_):
        get_worker_info().dataset.calls += 1

    data = Made(lambda _: np.array([os.getpid(), data.calls]), 2)
    data.calls = 0
    loader = DataLoader(data, num_workers=2, worker_init_fn=count_call, persistent_workers=True)
    first, second = ([batch[0].tolist() for batch in loader] for _ in range(2))
    assert first == second
    assert [calls for _, calls in first] == [1, 1]
    assert len({os.getpid(), *(pid for pid, _ in first)}) == 3


def test_passes_that_overlap_or_stop_early():
    loader = DataLoader(range(9), num_workers=2, persistent_workers=True)
    assert next(iter(loader)).item() == 0
    pairs = [(a.item(), b.item()) for a, b in zip(loader, loader, strict=True)]
    assert pairs == [(i, i) for i in range(9)]


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("kept_every", [1, 7])
def test_batches_that_are_kept_keep_their_values(shared, kept_every):
    data = Made(lambda i: np.full(LARGE * (1 + i // 20), i, "f4"), 90)
    loader = DataLoader(data, num_workers=2, use_shared_memory=shared)
    views = {i: batch[0, 1:] for i, batch in enumerate(loader) if i % kept_every == 0}
    for i, view in views.items():
        np.testing.assert_array_equal(view.numpy(), data[i][1:], strict=True)


def test_shared_memory_is_used_again():
    loader = DataLoader(Made(lambda i: np.full(LARGE, i, "f4"), 60), num_workers=1)
    assert len({batch.data_ptr() for batch in loader}) <= 8


def test_large_orders_and_large_answers_do_not_block_each_other():
    loader = DataLoader(
        range(400_000), batch_size=100_000, num_workers=1, use_shared_memory=False,
        collate_fn=np.array,
    )  # fmt: skip
    assert [batch[0].item() for batch in loader] == [0, 100_000, 200_000, 300_000]


def test_a_worker_computes_on_one_thread():
    def sample(_):
        return (yuloh.ones([256, 256]) @ yuloh.ones([256, 256])).mean(), thread_count()

    sample(0)  # the parent's own threads are running when it forks
    [[mean, threads]] = DataLoader(Made(sample, 1), num_workers=1)
    assert (mean.item(), threads.item()) == (256, 1)


def test_a_pass_has_the_length_of_its_loader():
    batches = DataLoader(range(5), batch_size=2)()
    assert (len(batches), next(batches).tolist(), len(batches)) == (3, [0, 1], 3)


def test_a_dataset_of_tensors_is_read_at_once_in_static_mode():
    loader = DataLoader(yuloh.io.TensorDataset([yuloh.arange(3)]), batch_size=3)
    with yuloh.static.program_guard(program := yuloh.static.Program()):
        [[batch]] = loader
    assert (batch.tolist(), program.num_ops()) == ([0, 1, 2], 0)
