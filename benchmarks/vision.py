"""Race yuloh and Paddle on image decoding with ImageNet's augmentation, on NMS and on RoIAlign.

The libraries take turns, in five rounds of 0.15 s after a first call. Each figure is the median of
the rounds' medians. Both get the same inputs and seeds, and their results are compared.
"""

import argparse
import contextlib
import functools
import importlib
import json
import random
import statistics
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np

PHOTOGRAPH = str(Path(__file__).parents[1] / "tests" / "vision" / "cat.jpg")
ROUNDS, SECONDS = 5, 0.15


def boxes(count, extent, longest):
    draws = np.random.default_rng(0).random((count, 4), np.float32)
    corner = draws[:, :2] * (extent - longest)
    return np.hstack([corner, corner + 16 + draws[:, 2:] * (longest - 16)])


def jobs(library):
    vision, tensor = library.vision, library.to_tensor
    T, ops, rng = vision.transforms, vision.ops, np.random.default_rng(0)
    normalize = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    augment = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), normalize]
    )

    on_arrays = T.Compose(
        [*augment.transforms[:2], T.Transpose(), T.Normalize([124, 116, 104], [58, 57, 57])]
    )

    def sample(transform):
        return transform(vision.image_load(PHOTOGRAPH).convert("RGB"))

    yield "decode, 1 to a tensor", functools.partial(sample, augment)
    yield "decode, 1 to an array", functools.partial(sample, on_arrays)
    yield "decode, 32 stacked", lambda: library.stack([sample(augment) for _ in range(32)])
    for count in (100, 1000, 6000):
        scores = tensor(rng.permutation(count).astype(np.float32))
        yield (
            f"nms, {count} boxes",
            functools.partial(ops.nms, tensor(boxes(count, 800, 300)), 0.5, scores),
        )
    x, regions = tensor(rng.random((2, 256, 50, 50), np.float32)), tensor(boxes(512, 800, 400))
    counts = tensor([256, 256], "int32")
    yield "roi_align, 512 boxes", lambda: ops.roi_align(x, regions, counts, 7, 1 / 16)


def measure(job):
    """Return the median seconds of a call in one round, and the size of the first result."""
    random.seed(0)
    np.random.seed(0)
    result, times = np.asarray(job()), []
    end = time.perf_counter() + SECONDS
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times), float(np.abs(result).sum(dtype=np.float64))


def race(name, job, peer):
    """Return a line of the table. `peer` is a process that times the jobs that it is sent."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        seconds, total = measure(job)
        ours.append(seconds)
        if peer:
            print(name, file=peer.stdin, flush=True)
            seconds, expected = json.loads(peer.stdout.readline())
            theirs.append(seconds)
            if not np.isclose(total, expected, rtol=1e-4):
                sys.exit(f"{name}: the results differ, summing to {total} and {expected}")
    mine = statistics.median(ours)
    line = f"{name:22} yuloh {mine * 1e3:8.3f} ms"
    if peer:
        other = statistics.median(theirs)
        line += f"   paddle {other * 1e3:8.3f} ms   ratio {other / mine:.2f}"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter with Paddle")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    known = dict(jobs(importlib.import_module("paddle" if args.serve else "yuloh")))
    if args.serve:
        print("ready", flush=True)
        for name in sys.stdin:
            print(json.dumps(measure(known[name.strip()])), flush=True)
        return
    with contextlib.ExitStack() as stack:
        peer = None
        if args.peers:
            command = [args.peers, __file__, "--serve"]
            peer = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, text=True))
            if not peer.stdout.readline():
                sys.exit("Paddle did not start")
        for name, job in known.items():
            print(race(name, job, peer), flush=True)


if __name__ == "__main__":
    main()
