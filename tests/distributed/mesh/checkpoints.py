"""Sharded checkpoints: other meshes, Paddle's files, failures and kills."""

import os
import pickle
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.mesh.model import (
    Transformer,
    check,
    grid,
    loader,
    megatron,
    optimizer_of,
    train,
    whole,
)
from distributed.ranks import on_ranks, run_script
from yuloh.distributed import Partial, Replicate, Shard

X = np.arange(35, dtype="float32").reshape(5, 7)


def run(config, axis):
    model = Transformer()
    model, optimizer = dist.parallelize(model, optimizer_of(model), grid(axis), config)
    weights = model.sharded_state_dict()
    return model, optimizer, {"model": weights, "adam": optimizer.sharded_state_dict(weights)}


@on_ranks(2)
def test_training_resumes_under_another_strategy(tmp_path):
    data = list(loader())
    model, optimizer, state = run({"mp_config": {"parallelize_plan": megatron()}}, "mp")
    losses = train(model, optimizer, data[:5])
    dist.save_state_dict(state, tmp_path, async_save=True)
    train(model, optimizer, data[:1])  # this must not reach the files
    model, optimizer, state = run({"pp_config": {"split_spec": "blocks"}}, "pp")
    dist.load_state_dict(state, tmp_path)
    check(model, losses + train(model, optimizer, data[5:]))
    for key, weight in model.full():
        np.testing.assert_array_equal(weight.numpy(), whole(model.state_dict()[key]))


@on_ranks(4)
def test_other_meshes_and_numbers_of_ranks(tmp_path):
    square, line, rank = grid("x", "y"), grid("x"), dist.get_rank()
    span = slice(9 * rank, min(9 * rank + 9, 35))

    def state(x, *layouts):
        flat = yuloh.to_tensor(x.ravel()[span])
        return {
            "cut": {str(i): dist.shard_tensor(x, *layout) for i, layout in enumerate(layouts)},
            "flat": dist.ShardedWeight("flat", flat, (5, 7), (5, 7), (0, 0), True, span),
            "half": yuloh.to_tensor(x, "bfloat16"),
            "none": yuloh.zeros([0, 2]),
            "number": yuloh.to_tensor(x[1, 1]),
            "step": int(x.sum()),
        }

    layouts = [
        (square, [Shard(0), Shard(1)]), (line, [Shard(0)]), (square, [Partial(), Shard(1)]),
        (dist.ProcessMesh([3, 1, 2]), [Shard(1)]), (square, [Replicate()]),
    ]  # fmt: skip
    for safetensors in False, True:
        dist.save_state_dict(state(X, *layouts), tmp_path, safetensors=safetensors)
        loaded = state(0 * X, *layouts[1:], layouts[0])
        dist.load_state_dict(loaded, tmp_path)
        for x in *loaded["cut"].values(), loaded["half"].astype("float32"):
            np.testing.assert_array_equal(whole(x), X)
        np.testing.assert_array_equal(loaded["flat"].local_tensor.numpy(), X.ravel()[span])
        assert (loaded["step"], float(loaded["number"])) == (595, 8)
    merged = dist.load_merged_state_dict(tmp_path)
    np.testing.assert_array_equal([merged["flat"].numpy(), merged["cut.3"].numpy()], [X, X])
    assert list(dist.load_merged_state_dict(tmp_path, "cut")) == list("01234")
    assert yuloh.load(tmp_path)["none"].shape == [0, 2]
    files = [yuloh.load(file) for file in tmp_path.glob("*.distcp")]
    assert sum(int(x.size) for file in files for x in file.values()) == 7 * 35 + 1
    pair = dist.new_group([0, 1] if rank < 2 else [2, 3])
    piece = dist.shard_weight("flat", yuloh.zeros([5, 7]), 0, pair)
    with pytest.raises(ValueError, match=r"saved as \[5, 7\], not \[10, 7\]"):
        dist.load_state_dict({"flat": piece}, tmp_path, pair, pair.ranks[0])


@on_ranks(2)
def test_a_failure_on_one_rank_reaches_all_and_changes_nothing(tmp_path):
    rank = dist.get_rank()
    dist.save_state_dict({"x": dist.shard_tensor(X, grid("x"), [Shard(0)])}, tmp_path)
    with pytest.raises((ValueError, RuntimeError), match="not plain data"):
        dist.save_state_dict({"x": Path() if rank else 1}, tmp_path)
    with pytest.raises(ValueError, match="on one rank"):
        dist.save_state_dict({"x": yuloh.ones([1 + rank])}, tmp_path)
    x = dist.shard_tensor(0 * X, grid("x"), [Shard(0)])
    with pytest.raises(KeyError, match="nothing for"):
        dist.load_state_dict({"x": x, "y": x}, tmp_path)
    if rank:
        os.truncate(tmp_path / "1_0.distcp", 100)
    dist.barrier()
    with pytest.raises((ValueError, RuntimeError), match=r"1_0\.distcp"):
        dist.load_state_dict({"x": x}, tmp_path)
    assert not whole(x).any()


@pytest.mark.parametrize("version", [None, 1])
def test_a_save_that_stops_at_any_point_leaves_a_whole_checkpoint(tmp_path, monkeypatch, version):
    """Look at the folder as it is before each change to it."""
    folder, seen = tmp_path / "run", []
    dist.save_state_dict({"x": yuloh.to_tensor(X), "step": 0}, folder)

    def watched(change):
        def call(*args, **kwargs):
            state = yuloh.load(shutil.copytree(folder, tmp_path / str(len(seen))))
            np.testing.assert_array_equal(state["x"].numpy(), X + state["step"])
            seen.append(state["step"])
            return change(*args, **kwargs)

        return call

    for name in "replace", "unlink", "link", "fsync":
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    dist.save_state_dict({"x": yuloh.to_tensor(X + 1), "step": 1}, folder, unique_id=version)
    assert seen == sorted(seen)
    assert set(seen) == {0, 1}
    assert len(list(folder.iterdir())) == (4 if version else 2)


KILLED = f"""
import os, sys, yuloh, yuloh.distributed as dist
def save(value):
    x = dist.shard_tensor(yuloh.full([4], value), dist.ProcessMesh([0, 1]), [dist.Shard(0)])
    dist.save_state_dict({{"x": x}}, sys.argv[1])
save(1.0)
if dist.get_rank():
    os.fsync = lambda _: os.kill(os.getpid(), {int(signal.SIGKILL)})
save(2.0)
"""


def test_a_killed_rank_leaves_the_last_checkpoint(tmp_path):
    (script := tmp_path / "job.py").write_text(KILLED)
    run_script(2, script, tmp_path / "run", YULOH_DISTRIBUTED_TIMEOUT="20")
    assert list((tmp_path / "run").glob(".*.tmp"))
    state = {"x": yuloh.zeros([4])}
    dist.load_state_dict(state, tmp_path / "run")
    assert state["x"].tolist() == [1] * 4
    dist.save_state_dict(state, tmp_path / "run")
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == [
        "0.metadata",
        "0_0.distcp",
    ]


def test_paddles_files_load_and_ours_have_their_form(tmp_path):
    [theirs] = Path(__file__).parents[2].rglob("0.metadata")
    stored = pickle.loads((theirs.parent / "0_0.distcp").read_bytes())
    state = yuloh.load(theirs.parent)
    dist.save_state_dict(state, tmp_path)
    for key, value in dist.load_merged_state_dict(tmp_path).items():
        np.testing.assert_array_equal(value.numpy(), stored[key])

    class Fields(pickle.Unpickler):
        def find_class(self, module, name):
            return type(f"{module}.{name}", (), {})

    def described(file):
        with file.open("rb") as stream:
            index = Fields(stream).load()
        parts = [part for parts in index.state_dict_metadata.values() for part in parts]
        records = [(type(r).__name__, vars(r)) for r in (*parts, *index.storage_metadata)]
        return records, list(index.storage_metadata.values()), index.flat_mapping

    assert described(tmp_path / "0.metadata") == described(theirs)


def test_an_index_cannot_run_code(tmp_path):
    (tmp_path / "0.metadata").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(ValueError, match="not plain data"):
        dist.load_state_dict({}, tmp_path)


@on_ranks(2)
def test_files_and_samples_are_shared_out(tmp_path):
    rank, util = dist.get_rank(), dist.fleet.UtilBase()
    assert util.get_file_shard(list("abc")) == [["a", "b"], ["c"]][rank]
    assert util.all_reduce([rank, 5], "sum").tolist() == [1, 10]
    (file := tmp_path / str(rank)).write_text("".join(f"1 {i}\n" for i in [range(9), [9]][rank]))
    with yuloh.static.program_guard(yuloh.static.Program()):
        slot = yuloh.static.data("x", [-1], "int64")
    dataset = dist.InMemoryDataset()
    dataset.init(batch_size=10, use_var=[slot])
    dataset.set_filelist([file])
    dataset.load_into_memory()
    dataset.global_shuffle(dist.fleet)
    assert (dataset.get_shuffle_data_size(), dataset.get_memory_data_size(dist.fleet)) == (5, 10)
    assert sorted(np.concatenate(util.all_gather(next(iter(dataset))["x"]))) == list(range(10))


@on_ranks(2)
def test_fleets_layers_and_sharding_stages_share_the_format(tmp_path):
    layers, everyone = dist.fleet.meta_parallel, dist.get_group()
    cut = layers.ColumnParallelLinear(5, 6, has_bias=False, mp_group=everyone)
    dist.save_state_dict({"weight": yuloh.to_tensor(X[:, :6])}, tmp_path)
    dist.load_state_dict(cut.sharded_state_dict(), tmp_path)
    np.testing.assert_array_equal(cut.weight.numpy(), np.hsplit(X[:, :6], 2)[dist.get_rank()])
    np.testing.assert_array_equal(dict(cut.full())["weight"].numpy(), X[:, :6])
    with pytest.raises(ValueError, match="sharded_state_dict"):
        dist.save_state_dict(cut.state_dict(), tmp_path)

    def staged(level):
        model = Transformer()
        wrapped = dist.sharding.group_sharded_parallel(
            model, optimizer_of(model), level, segment_size=0
        )
        return wrapped[:2]

    def state_of(model, optimizer):
        weights = model.sharded_state_dict()
        return {"model": weights, "adam": optimizer.sharded_state_dict(weights)}

    data, losses = list(loader()), []
    for start, stop, level in (0, 2, "os_g"), (2, 4, "p_g_os"), (4, 6, "os"), (6, 10, None):
        model, optimizer = staged(level) if level else run({}, "dp")[:2]
        if start:
            dist.load_state_dict(state_of(model, optimizer), tmp_path)
        losses += train(model, optimizer, data[start:stop])
        dist.save_state_dict(state_of(model, optimizer), tmp_path)
    check(model, losses)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    dist.save_state_dict({"step": 1, "order": np.arange(3), "rng": yuloh.get_rng_state()}, tmp_path)
    with pytest.raises(TypeError, match=r"'ema\.all' is a list of tensors"):
        dist.save_state_dict({"step": 2, "ema": {"all": [yuloh.ones([2])]}}, tmp_path)
    with pytest.raises(NotADirectoryError, match=r"0\.metadata' is a file"):
        dist.save_state_dict({"step": 2}, tmp_path / "0.metadata")
    saved = dist.load_merged_state_dict(tmp_path)
    assert (saved["step"], saved["order"].tolist()) == (1, [0, 1, 2])
    drawn = yuloh.rand([3]).tolist()
    yuloh.set_rng_state(saved["rng"])
    assert yuloh.rand([3]).tolist() == drawn
