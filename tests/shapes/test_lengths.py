"""Shapes, positions and axes that are given as tensors, eagerly and in a program."""

import numpy as np
import pytest

import yuloh
from support import assert_close
from yuloh import static
from yuloh.tensor import array_length, array_read, array_write, create_array, manipulation


def assigned_through_a_view(x, n):
    x = x.clone()
    x[n - 3][0] = -1
    return x


# Each is a function of an [open, 6] tensor and a 0-d tensor that holds 2, and NumPy's answer.
CASES = {
    "shape": (lambda x, n: x.flatten().reshape(yuloh.shape(x)), lambda a: a),
    "item of a shape": (
        lambda x, n: x.reshape([yuloh.shape(x)[0] * 2, -1]), lambda a: a.reshape(-1, 3),
    ),
    "joined shape": (
        lambda x, n: x.reshape(yuloh.concat([yuloh.shape(x)[:1], yuloh.to_tensor([-1, 2])])),
        lambda a: a.reshape(-1, 3, 2),
    ),
    "only a shape": (lambda x, n: yuloh.ones([x.numel() // 2]), lambda a: np.ones(a.size // 2)),
    "fed length": (lambda x, n: x.reshape([n - 3, n]), lambda a: a.reshape(-1, 2)),
    "expand": (
        lambda x, n: x.expand([n, n - 3, 6]), lambda a: np.broadcast_to(a, (2, *a.shape)),
    ),
    "tile": (lambda x, n: x.tile([n, 1]), lambda a: np.tile(a, (2, 1))),
    "position": (lambda x, n: x[-n], lambda a: a[-2]),
    "bounds": (lambda x, n: x[: yuloh.shape(x)[0] - 1, n::n], lambda a: a[:-1, 2::2]),
    "slice": (lambda x, n: x.slice([1], [n], [-n]), lambda a: a[:, 2:-2]),
    "split": (lambda x, n: x.split([n, -1], 1)[1], lambda a: a[:, 2:]),
    "roll": (lambda x, n: x.roll(n, 0), lambda a: np.roll(a, 2, 0)),
    "axis": (
        lambda x, n: yuloh.concat([x, x], yuloh.full([1], 1, "int32")), lambda a: np.hstack([a, a]),
    ),
    "count of a mask": (
        lambda x, n: yuloh.ones(yuloh.shape(x[x > 3])), lambda a: np.ones((a > 3).sum()),
    ),
    "view": (assigned_through_a_view, lambda a: np.where(a == a[-1, 0], -1, a)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_program_follows_what_is_fed(name):
    function, reference = CASES[name]
    program, executor = static.Program(), static.Executor()
    with static.program_guard(program):
        result = function(static.data("x", [None, 6]), static.data("n", [], "int64"))
    for rows in (3, 4):
        data = np.arange(rows * 6, dtype="float32").reshape(rows, 6)
        assert_close(function(yuloh.to_tensor(data), yuloh.to_tensor(2)), reference(data))
        [fetched] = executor.run(program, {"x": data, "n": 2}, [result], return_numpy=False)
        assert_close(fetched, reference(data))


def test_lengths_from_a_shape_stay_known_while_a_program_is_built():
    with static.program_guard(static.Program()):
        x = static.data("x", [None, 6])
        lengths = yuloh.shape(x)
        assert x.reshape([lengths[0], lengths[1] // 2, -1]).shape == [-1, 3, 2]


def test_a_program_refuses_an_uneven_split_when_it_runs():
    program = static.Program()
    with static.program_guard(program):
        first, _ = static.data("x", [None]).split(2)
    with pytest.raises(ValueError, match=r"\[5\]"):
        static.Executor().run(program, {"x": np.ones(5, "float32")}, [first])


def test_unknown_lengths_broadcast():
    assert yuloh.broadcast_shape([-1, 1, -1], [2, -1, 1]) == [2, -1, -1]
    assert yuloh.broadcast_shapes() == []
    with pytest.raises(ValueError, match="negative"):
        yuloh.broadcast_shape([-2], [1])


def test_tensor_arrays():
    array = create_array("float32", [yuloh.zeros([1, 2])])
    for position, value in [(1, 5), (1, 1)]:
        assert array_write(yuloh.full([1, 3], value), yuloh.to_tensor([position]), array) is array
    assert array_length(array) == 2
    assert_close(array_read(array, 1), [[1, 1, 1]])
    joined, lengths = manipulation.tensor_array_to_tensor(array)
    assert_close(joined, [[0, 0, 1, 1, 1]])
    assert lengths.tolist() == [2, 3]
    with pytest.raises(IndexError, match="array_write: position 3"):
        array_write(joined, 3, array)
    with pytest.raises(IndexError, match="array_read: position -1"):
        array_read(array, -1)
    with pytest.raises(TypeError, match="int64 cannot start with float32"):
        create_array("int64", array)


def test_a_constant_may_appear_twice_in_a_computed_shape():
    with yuloh.static.program_guard(yuloh.static.Program()):
        x = yuloh.static.data("x", [None, 4])
        twos = [yuloh.full([], 2, "int64") for _ in range(2)]
        assert yuloh.reshape(x, yuloh.stack([yuloh.shape(x)[0], *twos])).shape == [-1, 2, 2]


def test_lengths_that_share_their_parts_are_visited_once():
    with yuloh.static.program_guard(program := yuloh.static.Program()):
        y, shape = yuloh.static.data("x", [None, 4]), yuloh.static.data("shape", [3], "int64")
        for _ in range(14):  # each length depends on all those before it
            y = yuloh.reshape(y, shape)
    feed = {"x": np.arange(8, dtype="float32").reshape(2, 4), "shape": np.array([2, -1, 2])}
    [found] = yuloh.static.Executor().run(program, feed, [y])
    np.testing.assert_array_equal(found, feed["x"].reshape(2, 2, 2))
