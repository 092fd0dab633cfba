"""Seeded random programs give what NumPy does, compiled and on the reference kernels.

One function is run on arrays and on a program's variables. Its gradient is checked by a complex
step, which is exact for the analytic operations that it is made of.
"""

import os
import random

import numpy as np
import pytest

import yuloh
from support import kernels
from yuloh import static

VIEWS = [
    lambda x: x,
    lambda x: x[1:],
    lambda x: x[:, ::2],
    lambda x: x[:1, ::-1],
    lambda x: x[:, 1:2],
    lambda x: x[:, :2][::-1],
]


class Arrays:
    tanh, sin, concat, ones = map(staticmethod, (np.tanh, np.sin, np.concatenate, np.ones_like))

    def cond(self, x, true_fn, false_fn):
        return true_fn() if x.real > 0 else false_fn()

    def repeat(self, x, body, value):
        for _ in range(2 if x.real > 0 else 1):
            value = body(value)
        return value


class Variables:
    tanh, sin, concat, ones = map(
        staticmethod, (yuloh.tanh, yuloh.sin, yuloh.concat, yuloh.ones_like)
    )

    def cond(self, x, true_fn, false_fn):
        return static.nn.cond(x > 0, true_fn, false_fn)

    def repeat(self, x, body, value):
        rounds = (x > 0).astype("int64") + 1
        return static.nn.while_loop(
            lambda i, _: i < rounds, lambda i, v: (i + 1, body(v)), [0, value]
        )[1]


def steps(m, seed, outer, views, depth):
    """Change the [rows, 4] tensors of `outer` at random, and return one more."""
    rng, pool, views = random.Random(seed), list(outer), list(views)

    def inner(seed, *extra):
        return steps(m, seed, [*pool, *extra], views, depth - 1)

    for _ in range(5 if depth == 2 else 3):
        # Gradients save their operands, so those are copies that no later write reaches.
        a, b = rng.choice(pool) + 0, rng.choice(pool) + 0
        kind, view, s, t = (
            rng.randrange(9 if depth else 6),
            rng.choice(VIEWS),
            *rng.sample(range(999), 2),
        )
        if kind == 0:
            pool.append(m.tanh(a * b[:1]) + 0)
        elif kind == 1:
            pool.append(a - m.sin(b).mean(0) * b.mean(1)[:, None])
        elif kind == 2:
            view(rng.choice(pool))[...] = m.sin(view(a)) + b.mean()
        elif kind == 3:
            views.append(view(rng.choice(pool)))
        elif kind == 4:
            rng.choice(views)[...] = (a * b).mean()
        elif kind == 5:
            pool.append(a + m.concat([rng.choice(views) + 0] * 2).mean() + (b.T @ a)[0] / 8)
        elif kind in (6, 7):
            pool.append(m.cond(a[0, 1] - 0.05, lambda s=s: inner(s), lambda t=t: inner(t)))
        else:
            pool.append(m.repeat(a[1, 0] - 0.05, lambda v, s=s: inner(s, v + 0), b) + 0)
    return rng.choice(pool) + pool[-1] / 2


def function(m, seed, x):
    pool = [x + 0, m.sin(x) + 0, m.ones(x) / 4]
    result = steps(m, seed, pool, [pool[0][1:], pool[1].T], 2)
    return m.concat([result, *pool])


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", "8"))))
def test_values_and_gradients(seed):
    main, rng = static.Program(), np.random.default_rng(seed)
    with static.program_guard(main):
        x = static.data("x", [None if seed % 2 else 3, 4], "float64")
        x.stop_gradient = False
        y = function(Variables(), seed, x)
        [grad] = static.gradients(y.sin(), x)
    point, direction = rng.normal(size=(2, 3, 4))
    expected = function(Arrays(), seed, point + 1e-30j * direction)
    for choice in ("reference", "generated"):
        with kernels(choice):
            values, slopes = static.Executor().run(main, {"x": point}, [y, grad])
        np.testing.assert_allclose(values, expected.real, 1e-9, 1e-9, err_msg=choice)
        np.testing.assert_allclose(
            (slopes * direction).sum(), np.sin(expected).sum().imag * 1e30, 1e-8, err_msg=choice
        )
