"""One function checked against NumPy: its values, its gradients, and its graphs."""

import numpy as np

import yuloh
from support import assert_close, leaf
from yuloh import static

STEP = 1e-4


def tensors(arrays):
    return [yuloh.to_tensor(array) for array in arrays]


def derivatives(function, args, directions, weights):
    """Return the result, and the first two derivatives of a weighted sum of its squares."""
    result = function(*args)
    found, current = [result], (result * result * yuloh.to_tensor(weights)).sum()
    for _ in range(2):
        grads = yuloh.grad(current, args, create_graph=True, allow_unused=True)
        current = sum(
            (g * yuloh.to_tensor(d)).sum()
            for g, d in zip(grads, directions, strict=True)
            if g is not None
        )
        found.append(current)
    return found


def check(function, reference, floats, integers=(), modes=("eager", "program", "to_static")):
    """`function` takes tensors of the float64 arrays `floats`, and then of `integers`."""
    rng = np.random.default_rng(1)
    expected = np.asarray(reference(*floats))
    weights, directions = rng.random(expected.shape), [rng.random(x.shape) for x in floats]

    def along(t):
        moved = [x + t * d for x, d in zip(floats, directions, strict=True)]
        return (reference(*moved) ** 2 * weights).sum()

    low, middle, high = map(along, (-STEP, 0, STEP))
    slopes = [(high - low) / (2 * STEP), (high - 2 * middle + low) / STEP**2]

    def everything(*args):
        reals, rest = args[: len(floats)], args[len(floats) :]
        return derivatives(lambda *xs: function(*xs, *rest), reals, directions, weights)

    for mode in modes:
        if mode == "program":
            found = tensors(in_a_program(everything, floats, integers))
        else:
            run = everything if mode == "eager" else yuloh.jit.to_static(everything)
            found = run(*map(leaf, floats), *tensors(integers))
        assert_close(found[0], expected, note=mode)
        tolerance = 1e-5 * (1 + abs(middle))
        np.testing.assert_allclose(
            [float(x) for x in found[1:]], slopes, 1e-4, tolerance, err_msg=mode
        )


def in_a_program(function, floats, integers):
    """Run `function` as a program in which the lengths that are 7 or more are open."""
    feed = {f"x{i}": array for i, array in enumerate([*floats, *integers])}
    with static.program_guard(program := static.Program()):
        args = [
            static.data(name, [None if n >= 7 else n for n in x.shape], x.dtype)
            for name, x in feed.items()
        ]
        for x in args[: len(floats)]:
            x.stop_gradient = False
        results = function(*args)
    return static.Executor().run(program, feed, results)
