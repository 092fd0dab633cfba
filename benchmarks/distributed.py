"""Two one-thread ranks against one, all-reduce against PyTorch's Gloo, and a model of more hosts.

It needs two idle cores. Each time is a median, and for several ranks that of the slowest. One rank
and two take turns, and the best round counts for each. On a shared host two ranks wait for
whichever core a neighbour slows, so the quickest single step is given too.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

SIZES = [1 << n for n in range(12, 27, 2)]  # bytes: 4 KiB to 64 MiB
BATCH, LENGTH, WIDTH, DEPTH, WORDS = 16, 64, 256, 4, 1000
NETWORKS = {"10 Gb/s": (50e-6, 1.25e9), "100 Gb/s": (5e-6, 12.5e9)}  # assumed seconds and bytes/s


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work, seconds, slowest):
    """Time `work` for about `seconds`. `slowest` gives the largest of the ranks' numbers."""
    work(), work()
    rounds = min(max(round(seconds / slowest(timed(work))), 7), 500)
    return slowest(statistics.median(timed(work) for _ in range(rounds)))


def yuloh_rank():
    import yuloh
    import yuloh.distributed as dist
    from yuloh import nn

    def slowest(seconds):
        found = []
        dist.all_gather_object(found, seconds)
        return max(found)

    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0)
    parts = nn.Embedding(WORDS, WIDTH), nn.TransformerEncoder(layer, DEPTH), nn.Linear(WIDTH, WORDS)
    model = yuloh.DataParallel(nn.Sequential(*parts))
    optimizer = yuloh.optimizer.AdamW(parameters=model.parameters())
    words = yuloh.randint(0, WORDS, [BATCH, LENGTH])

    def step():
        nn.functional.cross_entropy(model(words), words).backward()
        optimizer.step()
        optimizer.clear_grad()

    found = {
        "step": median_seconds(step, 4, slowest),
        "quickest": min(slowest(timed(step)) for _ in range(20)),
        "bytes": 4 * sum(math.prod(p.shape) for p in model.parameters()),
    }
    for size in SIZES if dist.get_world_size() > 1 else ():
        x = yuloh.zeros([size // 4])
        found[size] = median_seconds(lambda x=x: dist.all_reduce(x), 0.25, slowest)
    return found


def gloo_rank(rank, store):
    import torch
    import torch.distributed as dist

    def slowest(seconds):
        x = torch.tensor([seconds], dtype=torch.float64)
        dist.all_reduce(x, dist.ReduceOp.MAX)
        return x.item()

    dist.init_process_group("gloo", f"file://{store}", rank=int(rank), world_size=2)
    tensors = (torch.zeros(size // 4) for size in SIZES)
    print(
        json.dumps([median_seconds(lambda x=x: dist.all_reduce(x), 0.25, slowest) for x in tensors])
    )
    dist.destroy_process_group()


def gloo_times(python):
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            subprocess.Popen(
                [python, "-P", __file__, "--gloo", str(rank), os.path.join(folder, "store")],
                stdout=subprocess.PIPE, env=variables,
            )
            for rank in range(2)
        ]  # fmt: skip
        outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode for rank in ranks):
        sys.exit(f"error: PyTorch's Gloo did not run under {python}")
    return json.loads(outputs[0].splitlines()[-1])


def print_model(step, size, pair):
    """Halving and doubling: 2 log2(n) latencies, and 2 (n - 1) / n of the bytes through each."""
    latency = pair[SIZES[0]] / 2
    per_byte = (pair[SIZES[-1]] - pair[SIZES[0]]) / (SIZES[-1] - SIZES[0])
    print("\nA model, not a measurement: one rank a host, the same batch on each, no overlap.")
    print(f"Measured: {1e6 * latency:.0f} us a message, {1e9 * per_byte:.2f} ns a byte.")
    print("hosts", *(f"{name:>16}" for name in NETWORKS))
    for hosts in 2 ** np.arange(1, 7):
        speedups = []
        for delay, bandwidth in NETWORKS.values():
            cost = 2 * math.log2(hosts) * (latency + delay)
            cost += 2 * (hosts - 1) / hosts * size * (per_byte + 1 / bandwidth)
            speedups.append(hosts * step / (step + cost))
        print(f"{hosts:5}", *(f"{speedup:15.1f}x" for speedup in speedups))


def compare(python, rounds):
    import yuloh.distributed as dist

    os.environ["OMP_NUM_THREADS"] = "1"
    runs = [dist.spawn(yuloh_rank, nprocs=n).return_queues[0].get() for n in (1, 2) * rounds]
    one, two = (min(runs[first::2], key=lambda run: run["step"]) for first in (0, 1))
    print(f"A transformer of {one['bytes'] / 4e6:.1f} M parameters, {BATCH} sequences on each rank")
    for label, key in (("median", "step"), ("quickest", "quickest")):
        alone, pair = (1e3 * min(run[key] for run in runs[first::2]) for first in (0, 1))
        print(f"{label} step: one rank {alone:.0f} ms, two {pair:.0f} ms,", end=" ")
        print(f"{2 * alone / pair:.2f} times the samples a second")
    peer = gloo_times(python) if python else [math.nan] * len(SIZES)
    print(f"\n{'all-reduce':>10} {'yuloh us':>10} {'Gloo us':>10} {'ratio':>6}")
    for size, theirs in zip(SIZES, peer, strict=True):
        ours = two[size]
        print(f"{size >> 10:6} KiB {1e6 * ours:10.0f} {1e6 * theirs:10.0f} {theirs / ours:6.2f}")
    print_model(one["step"], one["bytes"], two)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", help="a Python with PyTorch, for the times of Gloo")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="N")
    parser.add_argument("--gloo", nargs=2, help=argparse.SUPPRESS)  # run as one of its ranks
    args = parser.parse_args()
    if args.python and not shutil.which(args.python):
        parser.error(f"there is no program {args.python}")
    if args.gloo:
        gloo_rank(*args.gloo)
    else:
        compare(args.python, args.rounds)


if __name__ == "__main__":
    main()
