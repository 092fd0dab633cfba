"""A custom array that is made of dense parts, on the tape and in graphs."""

import numpy as np
import pytest

import yuloh
from support import assert_close, leaf
from yuloh import extend
from yuloh._engine.compound import flatten, unflatten
from yuloh._engine.traced import trace


class Diagonal:
    def __init__(self, shape, parts):
        self.shape, self.parts, self.form = shape, parts, Diagonal

    def dispatch(self, op, args, attrs):
        assert op.name in ("add", "cast")
        return (diagonal(op.apply(tuple(map(values, args)), attrs)[0]),)

    def to_host(self):
        return np.diag(self.parts[0].numpy())

    def whole_gradient(self, grad):
        return diagonal(grad)

    def part_gradient(self, grad):
        return yuloh.diagonal(grad) if grad.is_dense() else values(grad)


def diagonal(x):
    return extend.assemble(Diagonal, extend.shape_of(x) * 2, [x])


def values(x):
    return extend.parts_of(x)[0]


def test_a_compound_leaf_gets_a_gradient_of_its_kind():
    x = diagonal(yuloh.to_tensor([1.0, 2.0]))
    x.stop_gradient = False
    (values(x) * values(x)).sum().backward()
    assert_close(x.grad, np.diag([2, 4]))
    x.clear_gradient()
    assert_close(values(x.grad), [0, 0])


def test_gradients_pass_through_to_any_order():
    v = leaf(np.array([1.0, 2.0]))
    [first] = yuloh.grad(diagonal(values(diagonal(v)) ** 3), v, create_graph=True)
    assert_close(first, [3, 12])
    assert_close(yuloh.grad(first, v)[0], [6, 12])
    [seeded] = yuloh.grad(diagonal(v), v, yuloh.to_tensor([[5.0, 6], [7, 8]], "float64"))
    assert_close(seeded, [5, 8])


def test_a_write_that_the_history_would_miss_is_refused():
    with pytest.raises(ValueError, match="cannot be changed in place"):
        values(diagonal(leaf(np.ones(2)))).scale_(2)


def test_a_graph_returns_parts_and_open_lengths():
    outlines = []

    def body(v):
        dense, found = flatten([diagonal(2 * v), v])
        outlines.extend(found)
        return dense

    traced = trace(body, (extend.array_type((extend.open_dim(),), yuloh.float32),))
    twice, same = unflatten(traced((yuloh.to_tensor([1.0, 2, 3]),)), outlines)
    assert twice.shape == [3, 3]
    assert_close(values(twice), [2, 4, 6])
    assert_close(same, [1, 2, 3])


def test_a_graph_reads_and_writes_a_compound_gradient():
    x = diagonal(yuloh.to_tensor([1.0, 2.0]))
    x.stop_gradient = False

    def step():
        (values(x) ** 2).sum().backward()
        return []

    first = trace(step, ())
    first(())
    assert not first.holds()
    trace(step, ())(())
    assert_close(values(x.grad), [4, 8])
