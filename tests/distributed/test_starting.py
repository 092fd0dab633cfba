"""Starting jobs, and how they end when a rank fails."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest

import yuloh
from distributed.ranks import environment
from yuloh.distributed._launch.options import parse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these look into /proc")
EXAMPLE = Path(__file__).parents[2] / "examples" / "train_classifier.py"
START = """
import json, os, resource, signal, subprocess, sys, time
import yuloh, yuloh.distributed as dist
rank = dist.get_rank()
"""


class Job:
    """A script in a folder, and the means to find every process that came of it."""

    def __init__(self, folder):
        self.folder, self.mark = folder, uuid.uuid4().hex

    def start(self, code, *command, prefix=(), **variables):
        (self.folder / "job.py").write_text(START + textwrap.dedent(code))
        return subprocess.Popen(
            [*prefix, sys.executable, *command], cwd=self.folder, text=True,
            env=environment(JOB_MARK=self.mark, **variables),
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip

    def launch(self, code, *flags, module="yuloh", script=("job.py",), **options):
        command = ["-m", f"{module}.distributed.launch", "--nproc_per_node=2", *flags, *script]
        return self.start(code, *command, **options)

    def processes(self):
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(file.parent.name)] * (self.mark.encode() in file.read_bytes())
        return found

    def finish(self, process):
        output = process.communicate(timeout=300)[0]
        wait_for(lambda: not self.processes())
        return process.returncode, output

    def log(self, rank):
        return (self.folder / "log" / f"workerlog.{rank}").read_text()


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def job(tmp_path):
    made = Job(tmp_path)
    yield made
    for pid in made.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def listening(pid):
    """Return the TCP and UDP ports that a process has bound."""
    own = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(os.readlink(link))
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6", "udp", "udp6")]
    rows = [row.split() for t in tables if t.exists() for row in t.read_text().splitlines()[1:]]
    return [row[1] for row in rows if f"socket:[{row[9]}]" in own]


def test_a_running_job_listens_nowhere_and_dies_with_its_launcher(job):
    code = """
    x = yuloh.to_tensor([rank + 1])
    dist.all_reduce(x)
    names = {k: v for k, v in os.environ.items() if k.startswith(("PADDLE", "FLAGS"))}
    print(json.dumps(names | {"sum": x.item(), "argv": sys.argv, "pid": os.getpid()}))
    dist.barrier()
    open(f"ready.{rank}", "w").close()
    time.sleep(600)
    """
    script = ("job.py", "--gpus", "a b")
    launcher = job.launch(code, "--gpus=3,5", module="paddle", script=script)
    wait_for(lambda: len(list(job.folder.glob("ready.*"))) == 2 or launcher.poll() is not None)
    seen = json.loads(job.log(1))
    assert (seen["sum"], seen["argv"], seen["FLAGS_selected_gpus"]) == (3, list(script), "5")
    assert (seen["PADDLE_TRAINER_ID"], seen["PADDLE_TRAINERS_NUM"]) == ("1", "2")
    assert seen["PADDLE_CURRENT_ENDPOINT"] == seen["PADDLE_TRAINER_ENDPOINTS"].split(",")[1]
    assert [port for pid in job.processes() for port in listening(pid)] == []
    maps = Path(f"/proc/{seen['pid']}/maps").read_text().splitlines()
    shared = [line for line in maps if "/dev/shm/" in line]
    assert shared
    assert all(line.endswith("(deleted)") for line in shared)
    launcher.kill()
    job.finish(launcher)


def test_each_kind_of_failure_ends_the_job_and_restarts_resume(job):
    code = """
    attempt = int(os.environ["YULOH_RESTART_COUNT"])
    done = yuloh.load("steps") if os.path.exists("steps") else 0
    dist.barrier()
    if rank == 0:
        yuloh.save(done + 1, "steps")
        subprocess.Popen(["sleep", "600"])
        print("a progress bar", end="")
    dist.barrier()
    if rank == 1:
        print("failing at", time.time())
        if attempt == 0:
            raise KeyError("the cause")
        if attempt == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if attempt == 2:
            dist.barrier(dist.new_group(timeout=1))
        if attempt == 3:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(signal.SIGSEGV)
        sys.exit(7)
    time.sleep(600)
    """
    status, output = job.finish(job.launch(code, "--max_restart=4"))
    assert time.time() - float(job.log(1).split()[-1]) < 15
    assert status == 7
    assert "rank 1 exited with status 1" in output
    assert "KeyError: 'the cause'" in output
    assert "rank 1 was killed by SIGKILL" in output
    assert "barrier in [0, 1] timed out after 1 s, waiting for rank 0" in output
    assert "rank 1 was killed by SIGSEGV" in output
    assert 'job.py", line' in output.partition("Segmentation fault")[2]
    assert "a progress bar\nLAUNCH ERROR" in output
    assert yuloh.load(job.folder / "steps") == 5


def test_ranks_that_end_early_do_not_leave_others_waiting(job):
    code = """
    if os.environ["YULOH_RESTART_COUNT"] == "1":
        dist.init_parallel_env()
    if rank:
        dist.all_reduce(yuloh.ones([3]))
    """
    status, output = job.finish(job.launch(code, "--max_restart=1"))
    assert status == 1
    assert "rank 0 exited while the others were counting on it" in output
    assert "all_reduce(float32[3], sum) in [0, 1] cannot finish: rank 0 ended without it" in output


def test_spawn_returns_results_and_raises_a_ranks_error(job):
    code = """
    def work(fails):
        x = yuloh.full([100_000], rank + 1)
        dist.all_reduce(x)
        if fails:
            time.sleep(600) if rank == 0 else 1 / 0
        return rank, x

    if __name__ == "__main__":
        context = dist.spawn(work, args=(False,), nprocs=2)
        print([(r, x[-1].item()) for r, x in (queue.get() for queue in context.return_queues)])
        dist.spawn(work, args=(True,), nprocs=2, join=False).join()
    """
    status, output = job.finish(job.start(code, "job.py"))
    assert status == 1
    assert "[(0, 3.0), (1, 3.0)]" in output
    assert "spawn: rank 1 exited with status 1" in output
    assert "ZeroDivisionError" in output


def test_an_exception_ends_a_job_under_plain_mpiexec(job):
    code = """
    dist.barrier()
    time.sleep(600) if rank == 0 else 1 / 0
    """
    mpiexec = [Path(sys.executable).with_name("mpiexec.gforker"), "-n", "2"]
    status, output = job.finish(job.start(code, "job.py", prefix=mpiexec, UCX_TLS="self,sm"))
    assert status != 0
    assert "ZeroDivisionError" in output


def test_the_classifier_trains_under_launch(job):
    status, output = job.finish(job.launch("", script=(EXAMPLE, "--epochs=3")))
    assert status == 0, output
    first, second = (job.log(rank).splitlines()[-1] for rank in range(2))
    assert first == second
    assert first in output
    assert float(first.removeprefix("Test accuracy:")) > 0.9


@pytest.fixture
def two_hosts():
    """Give the command prefixes of two network namespaces, joined by a link and to nothing else."""
    with contextlib.ExitStack() as stack:
        try:
            # MPI looks for network devices in /sys, so each host gets one of its own.
            alone = ["unshare", "--net", "--mount", "sh", "-ec"]
            mounting = "mount -t sysfs sysfs /sys"
            subprocess.run([*alone, mounting], check=True, capture_output=True)
            holders = []
            for _ in range(2):
                command = [*alone, f"{mounting}; echo; exec cat"]
                holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                holders.append(stack.enter_context(holder))
                holder.stdout.readline()
            hosts = [["nsenter", "-t", str(holder.pid), "-n", "-m", "--wd=."] for holder in holders]
            steps = [(hosts[0], f"link add wire0 type veth peer name wire1 netns {holders[1].pid}")]
            for i, host in enumerate(hosts):
                setup = [f"addr add 10.77.0.{i + 1}/24 dev wire{i}", f"link set wire{i} up"]
                steps += [(host, step) for step in (*setup, "link set lo up")]
            for host, step in steps:
                subprocess.run([*host, "ip", *step.split()], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made here: {error}")
        yield hosts


def test_training_across_two_hosts_survives_a_restart(job, two_hosts):
    code = """
    import numpy as np
    dist.init_parallel_env()
    if rank == 2 and os.environ["YULOH_RESTART_COUNT"] == "0":
        raise KeyError("the cause")
    x = np.random.default_rng(0).normal(size=(3, 4, 300)).astype("float32")
    layer = yuloh.nn.Linear(300, 300, yuloh.nn.initializer.Constant(0.01), False)
    model, weight = yuloh.DataParallel(layer), np.full((300, 300), 0.01)
    optimizer = yuloh.optimizer.SGD(0.5, parameters=model.parameters())
    for _ in range(10):
        (model(yuloh.to_tensor(x[rank])) ** 2).mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        rows = x.reshape(12, 300)
        weight -= 0.5 * 2 * rows.T @ (rows @ weight) / (12 * 300)
    np.testing.assert_allclose(layer.weight.numpy(), weight, atol=1e-6)
    print("matched on", dist.ParallelEnv().current_endpoint)
    """
    flags = ["--nnodes=2", "--master=10.77.0.1:7000", "--max_restart=1"]
    launchers = [
        job.launch(
            code, *flags, f"--nproc_per_node={2 - i}", prefix=two_hosts[i], UCX_TLS="tcp,self"
        )
        for i in (1, 0)
    ]
    outputs = [launcher.communicate(timeout=300)[0] for launcher in launchers]
    assert [launcher.returncode for launcher in launchers] == [0, 0], outputs
    assert all("the cause" in output for output in outputs)
    assert "matched on 10.77.0.2" in outputs[0]
    assert "matched on 10.77.0.1" in outputs[1]
    devices = subprocess.check_output([*two_hosts[1], "cat", "/proc/net/dev"], text=True)
    assert int(devices.partition("wire1:")[2].split()[0]) > 10 * 300 * 300 * 4
    wait_for(lambda: not job.processes())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nproc_per_node=0", "no whole number from 1"),
        ("--nnodes=2", "need --master"),
        ("--nnodes=2:4", "fixed number of hosts"),
        ("--master=nowhere", "not HOST:PORT"),
        ("--rank=1", "not below --nnodes"),
        ("--run_mode=ps", "invalid choice"),
        ("--devices=a", "not a list of device numbers"),
        ("", "there is no file"),
    ],
)
def test_bad_flags(flags, message, capsys):
    with pytest.raises(SystemExit):
        parse([*flags.split(), "missing.py"])
    assert message in capsys.readouterr().err


def test_flags_come_from_the_environment_too(monkeypatch):
    monkeypatch.setenv("PADDLE_NPROC_PER_NODE", "3")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    options = parse(["--ips=127.0.0.1,127.0.0.2", "--host=127.0.0.2", "--gpus=6", "program"])
    assert (options.nproc_per_node, options.devices) == (3, ["1"])
    assert (options.nnodes, options.rank, options.master) == (2, 1, ("127.0.0.1", 6070))
