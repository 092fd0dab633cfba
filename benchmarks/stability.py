"""Check that speed comes without leaks, spinning or noise. Linux only; run it on an idle machine.

It trains a small network of convolutions, norms and attention, and prints: the growth of resident
memory over 10,000 steps and over 200 input shapes, the processor time of an idle second, the speed
that each of two processes keeps when they share the cores, and whether two runs agree bit for bit.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import yuloh
from yuloh import Tensor, nn
from yuloh.nn import functional as F


class Network(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = nn.Conv2D(3, width, 3, 2, 1), nn.Conv2D(width, width, 3, 1, 1)
        self.stem = nn.Sequential(first, nn.BatchNorm2D(width), nn.ReLU(), second, nn.MaxPool2D(2))
        self.mix, self.out = nn.TransformerEncoderLayer(width, 2, 2 * width), nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.mix(self.stem(x).flatten(2).transpose([0, 2, 1])).mean(1))


def trainer(width: int, compiled: bool) -> tuple[Callable[[int, int], float], Network]:
    """Return a function that trains on a random batch of the given size and side."""
    yuloh.seed(0)
    model = Network(width)
    optimizer = yuloh.optimizer.AdamW(parameters=model.parameters())

    def step(x: Tensor, label: Tensor) -> Tensor:
        loss = F.cross_entropy(model(x), label)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.detach()

    run = yuloh.jit.to_static(step) if compiled else step

    def train(batch: int, side: int) -> float:
        return float(run(yuloh.randn([batch, 3, side, side]), yuloh.randint(0, 10, [batch])))

    return train, model


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def memory(compiled: bool) -> None:
    train, _ = trainer(16, compiled)
    marks = []
    for step in range(10_000):
        train(4, 16)
        if step in (199, 9999):
            marks.append(resident_mb())
    print(f"steps 200 and 10,000: {marks[0]:.0f} and {marks[1]:.0f} MB")
    marks = []
    shapes = itertools.product(range(36, 16, -1), range(10, 0, -1))  # the largest comes first
    for count, (side, batch) in enumerate(shapes, 1):
        train(batch, side)
        if count % 50 == 0:
            marks.append(f"{count}: {resident_mb():.0f} MB")
    print("shapes", ", ".join(marks))
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(1)
    print(f"an idle second: {1e3 * (time.process_time() - start):.1f} ms of processor time")


def child(compiled: bool) -> None:
    """Print a digest of the weights after ten steps and then, when told to, the steps a second."""
    train, model = trainer(64, compiled)
    for _ in range(10):
        train(32, 32)
    weights = b"".join(p.numpy().tobytes() for p in model.parameters())
    print(hashlib.sha256(weights).hexdigest(), flush=True)
    input()
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < 4:
        train(32, 32)
        steps += 1
    print(steps / (time.perf_counter() - start))


def together(count: int) -> tuple[list[str], list[float]]:
    command = [sys.executable, *sys.argv, "--child"]
    children = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(count)
    ]
    digests = [process.stdout.readline() for process in children if process.stdout]
    for process in children:
        print(file=process.stdin, flush=True)
    return digests, [float(process.communicate()[0]) for process in children]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="run the step under jit.to_static")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        child(args.compile)
        return
    (first, [alone]), (others, shared) = together(1), together(2)
    print("two processes keep", " and ".join(f"{speed / alone:.0%}" for speed in shared))
    print("three runs agree bit for bit:", len({*first, *others}) == 1)
    memory(args.compile)


if __name__ == "__main__":
    main()
