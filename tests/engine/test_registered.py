"""Kernels that a package registers, and tables that it derives from index tensors."""

import gc
import weakref

import numpy as np
import pytest

import yuloh
from support import kernels
from yuloh import extend
from yuloh._engine.traced import trace
from yuloh.extend import cpu


def lookup(calls):
    def reference(table, indices):
        calls.append("reference")
        return table[indices]

    def write(task):
        result, table, indices = task.arrays(3)
        index = task.checked(indices.word(task.index), *task.numbers(1))
        result.moved(task.index, 8).store(table.word(index))

    def generated(table, indices):
        calls.append("generated")
        result = cpu.empty(indices.shape, table.dtype)
        cpu.Kernel(write).launch(
            [result, table, indices], [len(table)], tasks=len(indices), work=1e6
        )
        return result

    op = extend.Primitive("lookup", infer=lambda table, indices: indices.spec, kernel=reference)
    extend.register_kernel(op, "cpu", lambda table, indices: generated)
    return op


@pytest.mark.parametrize("choice", ["reference", "generated"])
def test_a_registered_kernel_runs_eagerly_and_in_graphs(choice):
    calls = []
    op, table, indices = lookup(calls), yuloh.to_tensor([5, 6, 7]), yuloh.to_tensor([2, 0])
    with kernels(choice):
        assert op(table, indices).tolist() == [7, 5]
        traced = trace(lambda *args: [op(*args) + 1], (table._type, indices._type))
        assert traced((table, indices))[0].tolist() == [8, 6]
        with pytest.raises(IndexError, match=r"lookup: .*out of"):
            op(table, yuloh.to_tensor([3, 0]))
    assert calls == [choice] * 3


def test_a_derived_table_follows_writes_and_dies_with_its_sources():
    calls = []
    op, table, indices = lookup(calls), yuloh.to_tensor([5, 6, 7]), yuloh.to_tensor([2, 0])
    [first] = extend.derived(op, table, indices)
    assert extend.derived(op, table, indices)[0] is first
    indices[1:].fill_(1)
    assert extend.derived(op, table, indices)[0].tolist() == [7, 6]
    indices.data = yuloh.to_tensor([0])
    assert extend.derived(op, table, indices)[0].tolist() == [5]
    np.asarray(indices, copy=False)[0] = 2
    assert extend.derived(op, table, indices)[0].tolist() == [7]
    gc.disable()
    try:
        kept = weakref.ref(first)
        del first, indices
        assert kept() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("freezes", [False, True])
def test_only_frozen_sources_are_left_out_of_graphs(freezes):
    op, sources = lookup([]), [yuloh.to_tensor([5, 6, 7]), yuloh.to_tensor([2, 0])]
    sources = list(map(extend.frozen, sources)) if freezes else sources
    traced = trace(lambda: extend.derived(op, *sources), ())
    assert traced(())[0].tolist() == [7, 5]
    assert ("lookup" in str(traced.graph)) is not freezes
