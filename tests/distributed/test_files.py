"""File systems, and the datasets that are fed from text."""

import gzip
import io
import os
import shlex
import sys

import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from yuloh import static
from yuloh.distributed.fleet import MultiSlotDataGenerator
from yuloh.distributed.fleet.utils import fs

# Stands in for the `hadoop` command, on local files.
HADOOP = r"""#!/bin/sh
shift
while case $1 in -D*) true;; *) false;; esac; do
    case $1 in
        -Dslow=*) exec sleep 5;;
        -Ddown=*) echo "test: Call to the namenode failed" >&2; exit 1;;
    esac
    shift
done
local_path() { printf "%b" "$(echo "${1#file://}" | sed 's/%20/ /g')"; }
verb=$1; shift
case $verb in
    -test) test "$1" "$2";;
    -ls) echo "Found some items"; find "$@" -mindepth 1 -maxdepth 1 \
        -printf "%M   3 me us %10s 2026-01-01 00:00 %p\n" | sort -k8;;
    -mkdir) mkdir "$@";;
    -rm) rm "$@";;
    -touchz) touch "$1";;
    -mv) mv "$1" "$2";;
    -cat) cat "${1#hdfs:}";;
    -put) [ "$1" = -f ] && shift; cp -r "$(local_path "$1")" "$2";;
    -get) cp -r "$1" "$(local_path "$2")";;
esac
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (script := tmp_path / "hadoop home" / "bin" / "hadoop").parent.mkdir(parents=True)
    script.write_text(HADOOP)
    script.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    return script.parents[1]


@pytest.mark.parametrize("remote", [False, True])
def test_file_systems(home, tmp_path, remote):
    system = fs.HDFSClient(home, {"fs.default.name": "a b"}) if remote else fs.LocalFS()
    odd = "-a b; $(touch hit)"
    system.mkdirs("root/sub")
    system.touch(odd)
    system.mv(odd, f"root/{odd}")
    (tmp_path / "my file").write_text("one\ntwo\n")
    system.upload("my file", "root")
    assert system.ls_dir("root") == (["sub"], [odd, "my file"])
    assert (system.is_file("root"), system.is_dir("root"), system.is_exist(odd)) == (0, 1, 0)
    assert (system.ls_dir("absent"), system.cat("absent")) == (([], []), "")
    with pytest.raises(fs.FSFileExistsError):
        system.rename("root/my file", f"root/{odd}")
    with pytest.raises(fs.FSFileNotExistsError):
        system.mv("absent", f"root/{odd}", overwrite=True)
    with pytest.raises(OSError, match="exist|No such|ended with"):  # noqa: RUF043
        system.mv("root/my file", "root/my file", overwrite=True)
    system.mv("root/my file", f"root/{odd}", overwrite=True)
    system.touch(f"root/{odd}")
    assert system.cat(f"root/{odd}") == "one\ntwo"
    if remote:
        assert system.list_files_info(["root"]) == [{"path": f"root/{odd}", "size": 8}]
    system.download("root", "copy")
    system.delete("root")
    assert sorted(os.listdir("copy")) == [odd, "sub"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "hadoop home", "my file"]


def test_a_cluster_that_does_not_answer_is_an_error(home):
    with pytest.raises(fs.ExecuteError, match="namenode") as caught:
        fs.HDFSClient(home, {"down": "secret"}, sleep_inter=0).is_exist("x")
    assert "secret" not in str(caught.value)
    with pytest.raises(fs.FSTimeOut):
        fs.HDFSClient(home, {"slow": 1}, time_out=50).mkdirs("x")


def dataset_of(files, kind=dist.QueueDataset, **settings):
    with static.program_guard(static.Program()):
        slots = [static.data("ids", [-1, -1], "int64"), static.data("x", [-1, 2], "float32")]
    dataset = kind()
    dataset.init(**{"batch_size": 2, "use_var": slots} | settings)
    dataset.set_filelist(files)
    return dataset


def listed(dataset):
    return [{name: x.tolist() for name, x in feed.items()} for feed in dataset]


TEXT = f"2 7 8 2 0.5 1e1\n1 {2**64 - 1} 2 -1 2\n0 2 3 4\n"
FEEDS = [{"ids": [[7, 8], [-1, 0]], "x": [[0.5, 10], [-1, 2]]}, {"ids": [[]], "x": [[3, 4]]}]


@pytest.mark.parametrize("command", ["cat", "tr , ' '"])
def test_a_damaged_archive_is_named(tmp_path, command):
    packed = gzip.compress(TEXT.encode())
    (file := tmp_path / "part.GZ").write_bytes(packed)
    assert listed(dataset_of([file], pipe_command=command)) == FEEDS
    for data in (packed[:-9], TEXT.encode()):
        file.write_bytes(data)
        with pytest.raises(ValueError, match=r"part\.GZ' is truncated or damaged"):
            listed(dataset_of([file], pipe_command=command))


def test_forms_of_a_file(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "a; b").write_text(TEXT)
    (tmp_path / "a.gz").write_bytes(gzip.compress(TEXT.encode()))
    windows = "\n" + TEXT.replace(" ", "\t").replace("\n", " \r\n").rstrip()
    (tmp_path / "windows").write_bytes(windows.encode("utf-8-sig"))
    for name in "a; b", "a.gz", "windows", "hdfs:a.gz":
        for command in "cat", "cat | cat":
            assert listed(dataset_of([name], pipe_command=command)) == FEEDS
    with pytest.raises(RuntimeError, match="status 3"):
        listed(dataset_of(["a; b"], pipe_command="head -n 1; exit 3"))
    with pytest.raises(RuntimeError, match="hadoop"):
        listed(dataset_of(["hdfs:absent"]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 1 2 1", "'x': its count is 2, but 1"),
        (b"1 1 1 1", "'x': it has 1 values"),
        (b"1 1.5 2 1 1", "'ids'.*1.5"),
        (b"1 1 2 1e99 1", "'x'.*overflow"),
        (b"1 1 2 1 1 9", "1 values follow the last"),
        (b"ids x", "count should come next"),
        ("1 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (file := tmp_path / "part").write_bytes(b"0 2 1 1\n" + line)
    with pytest.raises(ValueError, match=f"part', line 2: .*{message}"):
        dataset_of([file], dist.InMemoryDataset).load_into_memory()


def test_shuffles_keep_the_samples(tmp_path):
    (file := tmp_path / "part").write_text("".join(f"1 {i} 2 {i} 0\n" for i in range(20)))
    dataset = dataset_of([file, file], dist.InMemoryDataset, thread_num=2)
    dataset.update_settings(batch_size=40)
    yuloh.seed(0)
    dataset.load_into_memory(is_shuffle=True)
    [feed] = dataset
    assert feed["ids"][:, 0].tolist() == feed["x"][:, 0].tolist() != [*range(20)] * 2
    dataset.slots_shuffle(["x"])
    [other] = dataset
    assert other["ids"].tolist() == feed["ids"].tolist() != other["x"][:, :1].tolist()
    assert sorted(other["x"][:, 0]) == sorted([*range(20)] * 2)
    dataset.release_memory()
    with pytest.raises(RuntimeError, match="load_into_memory"):
        list(dataset)


def test_a_generator_writes_what_the_datasets_read(monkeypatch, capsys):
    class Words(MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: [None, [("ids", list(map(len, line.split()))), ("x", [0.5, True])]]

    monkeypatch.setattr(sys, "stdin", io.StringIO("a bcd\nef\n"))
    Words().run_from_stdin()
    assert capsys.readouterr().out == "2 1 3 2 0.5 1\n1 2 2 0.5 1\n"


def test_training_from_a_dataset(tmp_path, capsys):
    (file := tmp_path / "part").write_text("1,2\n3,4\n")
    with static.program_guard(program := static.Program()):
        x = static.data("x", [-1, 2])
        weight = static.create_parameter(
            [2], "float32", default_initializer=yuloh.nn.initializer.Constant(0)
        )
        loss = (x * weight).sum()
        yuloh.optimizer.Momentum(1.0, 0.5).minimize(loss)
    command = f"sed {shlex.quote('s/^/2 /; s/,/ /')}"
    dataset, executor = (
        dataset_of([file], use_var=[x], batch_size=1, pipe_command=command),
        static.Executor(),
    )
    executor.train_from_dataset(
        program, dataset, fetch_list=[loss], fetch_info=["loss"], print_period=2
    )
    executor.infer_from_dataset(
        program, dataset, fetch_list=[loss], fetch_info=["loss"], print_period=2
    )
    assert capsys.readouterr().out == "batch: 2, loss: -11.0\nbatch: 2, loss: -41.5\n"
    dist.io.save_persistables(executor, tmp_path / "state", program)
    for _ in range(2):
        dist.io.load_persistables(executor, tmp_path / "state", program)
        executor.run(program, {"x": np.zeros([1, 2], "float32")})
        assert weight.tolist() == [-6.25, -9.5]
