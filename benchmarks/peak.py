"""Print the float32 multiply-adds that the pool's threads can do from registers, in GFLOP/s."""

from __future__ import annotations

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from yuloh._backends.cpu import jit
from yuloh._backends.cpu.ir import PTR, Function, Module, Type, Variable
from yuloh._backends.cpu.target import target
from yuloh._backends.cpu.threads import thread_count

CHAINS, ROUNDS = 12, 20_000_000


def main() -> None:
    vector = Type("float", target().vector_bytes // 4)
    f = Function(Module(), "spin", [PTR])
    places = [f.args[0].moved(index * vector.lanes, 4) for index in range(CHAINS + 1)]
    factor, sums = places[0].load(vector), [Variable(place.load(vector)) for place in places[1:]]
    with f.loop(0, ROUNDS):
        for total in sums:
            total.set(factor.intrinsic("fmuladd", factor, total.get()))
    for place, total in zip(places[1:], sums, strict=True):
        place.store(total.get())
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(jit.addresses(f.module, "spin")[0])
    memory = np.ones((thread_count(), CHAINS + 1, vector.lanes), np.float32)
    speeds = []
    with ThreadPoolExecutor(len(memory)) as threads:
        for _ in range(25):
            start = time.perf_counter()
            list(threads.map(spin, [row.ctypes.data for row in memory]))
            work = 2e-9 * len(memory) * CHAINS * ROUNDS * vector.lanes
            speeds.append(work / (time.perf_counter() - start))
    print(f"{len(memory)} threads: best {max(speeds):.0f}, median {np.median(speeds):.0f} GFLOP/s")


if __name__ == "__main__":
    main()
