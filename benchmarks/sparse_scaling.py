"""Time sparse work at one size and at ten times that, and print how much longer it takes.

The jobs give their smaller size. Each time is the least of several runs, after two that warm up.
A run includes the backward pass. It exits with 1 if a ratio is above `--most`.
"""

import argparse
import math
import sys
import time

import numpy as np

import yuloh
from yuloh import geometric, nn, sparse

RNG = np.random.default_rng(0)


def floats(*shape):
    return yuloh.to_tensor(RNG.standard_normal(shape, np.float32), stop_gradient=False)


def spmm(scale):
    """A CSR matrix of 100,000 rows with 16 values each, times 64 columns."""
    n = 100_000 * scale
    columns = np.sort(RNG.integers(n - 16, size=(n, 16))) + np.arange(16)
    parts = np.arange(0, 16 * n + 1, 16), columns.ravel(), RNG.random(16 * n, np.float32)
    matrix, x = sparse.sparse_csr_tensor(*parts, [n, n]), floats(n, 64)
    return lambda: yuloh.grad(sparse.matmul(matrix, x).square().mean(), x)


def subm_conv3d(scale):
    """Two convolutions of 32 channels over 10,000 voxels, whose neighbours are found anew."""
    side = round(100 * math.sqrt(scale))
    rows, columns = np.unravel_index(np.arange(side * side), (side, side))
    heights = 20 + 15 * np.sin(rows / 20) * np.cos(columns / 30)
    cells, x = np.stack([0 * rows, rows, columns, heights.astype(int)]), floats(side * side, 32)
    first, second = (sparse.nn.SubmConv3D(32, 32, 3) for _ in range(2))
    model = nn.Sequential(first, sparse.nn.ReLU(), second)

    def run():
        cloud = sparse.sparse_coo_tensor(cells, x, [1, side, side, 40, 32], stop_gradient=False)
        yuloh.grad(model(cloud).values().square().mean(), [x, *model.parameters()])

    return run


def messages(scale):
    """Weighted means of 64 features along 400,000 edges of 100,000 nodes."""
    n = 100_000 * scale
    src, dst = map(yuloh.to_tensor, RNG.integers(n, size=(2, 4 * n)))
    x, y = floats(n, 64), floats(4 * n)
    return lambda: yuloh.grad(geometric.send_ue_recv(x, y, src, dst, "mul", "mean").sum(), [x, y])


def embedding(scale):
    """A step of lazy Adam on 4,096 rows of a table of 100,000 by 32. Only the table grows."""
    table = nn.Embedding(100_000 * scale, 32, sparse=True)
    adam = yuloh.optimizer.Adam(parameters=table.parameters(), lazy_mode=True)

    def run():
        table(yuloh.randint(0, 100_000 * scale, [4096])).square().mean().backward()
        adam.step()
        adam.clear_grad()

    return run


def seconds(run, repeats):
    times = []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times[2:])


def main():
    jobs = {job.__name__: job for job in (spmm, subm_conv3d, messages, embedding)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--most", type=float, default=15.0)
    options, worst = parser.parse_args(), 0.0
    for name in options.jobs:
        small, large = (seconds(jobs[name](n), options.repeats) for n in (1, 10))
        print(f"{name:12} {1e3 * small:8.2f} ms {1e3 * large:8.2f} ms {large / small:6.1f} times")
        worst = max(worst, large / small)
    sys.exit(worst > options.most)


if __name__ == "__main__":
    main()
