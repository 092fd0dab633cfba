"""Quantization in NumPy."""

import numpy as np


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def levels(x, scale, bits=8):
    top = 2 ** (bits - 1) - 1
    return np.clip(np.rint(x.astype("d") / scale * top), -top - 1, top)


def converted(x, scale, bits=8):
    return (levels(x, scale, bits) * scale / (2 ** (bits - 1) - 1)).astype("f")


def faked(x, scale, bits=8):
    return converted(np.clip(x, -scale, scale), scale, bits)


def moving_scale(batches, rate=0.9, first=1.0):
    total = count = first
    for x in batches:
        total, count = total * rate + np.abs(x).max(), count * rate + 1
    return total / count
