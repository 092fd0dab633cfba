"""Every row of the table, in each layout and mode, with unsorted coordinates that repeat."""

import math

import numpy as np
import pytest

import yuloh
from sparse_ops.checks import check, tensors
from sparse_ops.table import ROWS, Stored
from support import assert_close, kernels, values_of
from yuloh import sparse

each_row = pytest.mark.parametrize(
    "row", ROWS, ids=lambda row: f"{row.name}-{'x'.join(map(str, first_of(row).shape))}"
)
each_layout = pytest.mark.parametrize("layout", ["coo", "csr"])


def first_of(row):
    return next(x for x in row.operands if isinstance(x, Stored))


def indices_of(coordinates, lengths, layout):
    if layout == "coo":
        return [coordinates]
    sizes = np.zeros((*lengths[:-2], lengths[-2] + 1), int)
    np.add.at(sizes, (*coordinates[:-2], coordinates[-2] + 1), 1)
    return [sizes.cumsum(-1).ravel(), coordinates[-1]]


class Problem:
    """A row as functions of dense arrays alone: the values, and then the indices."""

    def __init__(self, row, layout, index_dtype, empty=False):
        rng = np.random.default_rng(2)
        self.row, self.layout = row, layout
        self.floats, self.integers, self.coordinates = [], [], []
        for x in row.operands:
            if not isinstance(x, Stored):
                self.floats.append(rng.normal(size=x))
                self.coordinates.append(None)
                continue
            lengths = x.shape[: x.axes]
            count = 0 if empty else 12 if math.prod(lengths) < 30 else 24
            coordinates = rng.integers(lengths, size=(count, x.axes)).T
            coordinates[:, -1:] = coordinates[:, :1]
            if layout == "csr":
                coordinates = coordinates[:, np.lexsort(coordinates[-2::-1])]
            self.floats.append(rng.uniform(-0.2, 0.3, (count, *x.shape[x.axes :])))
            self.coordinates.append(tuple(coordinates))
            self.integers += [
                i.astype(index_dtype) for i in indices_of(coordinates, lengths, layout)
            ]

    def result(self, *args):
        indices, operands = list(args[len(self.floats) :]), []
        make = getattr(sparse, f"sparse_{self.layout}_tensor")
        for x, values in zip(self.row.operands, args, strict=False):
            if isinstance(x, Stored):
                own = [indices.pop(0) for _ in range(1 + (self.layout == "csr"))]
                values = make(*own, values, x.shape, stop_gradient=False)
            operands.append(values)
        return self.row.op(*operands)

    def function(self, *args):
        result = self.result(*args)
        layout = self.layout if self.row.result == "same" else self.row.result
        assert (result.is_sparse_coo(), result.is_sparse_csr()) == (
            layout == "coo",
            layout == "csr",
        )
        return result.to_dense()

    def reference(self, *floats):
        dense, masks = [], []
        for x, at, values in zip(self.row.operands, self.coordinates, floats, strict=True):
            if at is not None:
                entries, values = values, np.zeros(x.shape)
                np.add.at(values, at, entries)
                masks.append(np.zeros(x.shape, bool))
                masks[-1][at] = True
            dense.append(values)
        return self.row.reference(*masks[: self.row.masks], *dense)

    def check(self, *modes):
        check(self.function, self.reference, self.floats, self.integers, modes)


@each_row
@each_layout
def test_values_and_gradients(row, layout):
    for index_dtype in ("int32", "int64"):
        Problem(row, layout, index_dtype).check("eager")


@each_row
@each_layout
def test_in_graphs(row, layout):
    with kernels("reference"):  # compiling hundreds of graphs would take minutes
        Problem(row, layout, "int32").check("program" if layout == "coo" else "to_static")
        Problem(row, layout, "int64").check("program" if layout == "csr" else "to_static")


@each_row
@each_layout
def test_no_entries(row, layout):
    problem = Problem(row, layout, "int64", empty=True)
    result = problem.function(*tensors(problem.floats), *tensors(problem.integers))
    assert_close(result, problem.reference(*problem.floats))


@each_row
def test_float16_values_and_int32_indices_stay(row):
    problem = Problem(row, "csr", "int32")
    floats = [x.astype("float16") for x in problem.floats]
    result = problem.result(*tensors(floats), *tensors(problem.integers))
    assert result.dtype == (yuloh.float64 if row.name in ("cast", "isnan") else yuloh.float16)
    if result.is_sparse() and row.name != "round-trip":
        assert (result.cols() if result.is_sparse_csr() else result.indices()).dtype == yuloh.int32
    expected = problem.reference(*[x.astype("float64") for x in floats])
    np.testing.assert_allclose(values_of(result), expected, 2e-2, 2e-2)


HOT = ("matmul", "masked_matmul", "mv", "attention", "conv", "subm", "max_pool", "softmax0")


@pytest.mark.parametrize(
    "row",
    [r for r in ROWS if r.name.startswith(HOT) and len(first_of(r).shape) != 3],
    ids=lambda r: r.name,
)
def test_generated_kernels(row):
    with kernels("generated"):
        Problem(row, "csr", "int32").check("eager")


@each_row
@each_layout
def test_on_a_card(gpu, row, layout):
    Problem(row, layout, "int32").check("eager", "to_static")
