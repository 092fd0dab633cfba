"""Lists and lengths in exports, against what plain Python gives for the same NumPy arrays."""

import math

import numpy as np
import pytest

import yuloh
from yuloh.static import InputSpec

X = np.array([[1, -2, 3], [-4, -5, -6], [7, 8, -9], [1, 1, 1]], "float32")


def rows_of(x):
    rows = []
    for row in x:
        rows.append(row)
    return rows


def reversing(m, x):
    rows = rows_of(x)
    rows.reverse()
    return m.stack(rows)


def inserting(m, x):
    rows = [x[0]]
    for row in x:
        rows.insert(-1, 2 * row)
    return m.stack(rows)


def prepending(m, x):
    rows = []
    for row in x:
        rows = [row] + rows  # noqa: RUF005
    return m.stack(rows)


def replacing(m, x):
    rows = []
    for row in x:
        rows = [row, -row]
    return m.stack(rows)


def copying(m, x):
    rows = rows_of(x)
    kept = rows.copy()
    rows.clear()
    rows.append(-x[0])
    del kept[0]
    return m.stack(rows + kept)


def asking(m, x):
    rows = []
    for row in x:
        if row.sum() > 2:
            rows.append(row)
    return m.stack(rows) if rows else -x


def comprehending(m, x):
    return m.stack([x[i] * i for i in range(x.shape[0])]) + sum(2 * row for row in x)


def ragged(m, x):
    kept = [x[0, :1]]
    for row in x:
        if row.sum() < 5:
            kept.append(row[row > 0])
    return m.concatenate(kept) * len(kept)


def measuring(m, x):
    n = x.shape[0]
    return x[: math.ceil(n / 3)] * abs(n - 3) + math.floor(math.sqrt(n)) + divmod(n, 3)[1]


def exported(function, folder):
    yuloh.jit.save(lambda x: function(yuloh, x), folder / "model", [InputSpec([None, 3])])
    return yuloh.jit.load(folder / "model")


@pytest.mark.parametrize(
    "function",
    [
        reversing,
        inserting,
        prepending,
        replacing,
        copying,
        asking,
        comprehending,
        ragged,
        measuring,
    ],
)
def test_an_export_does_what_python_does(function, tmp_path):
    loaded = exported(function, tmp_path)
    for x in (X, X[:2]):
        assert loaded(x).tolist() == function(np, x).tolist()


def test_the_gradient_of_a_ragged_list():
    x = yuloh.to_tensor(X, stop_gradient=False)

    @yuloh.jit.to_static(full_graph=True)
    def positives(x, count):
        return yuloh.concat([x[i][x[i] > 0] * i for i in range(count)])

    positives(x, yuloh.to_tensor(4)).sum().backward()
    assert x.grad.tolist() == ((X > 0) * np.arange(4)[:, None]).tolist()


def unpacking(m, x):
    rows = []
    for row in x:
        rows = [row, *rows]
    return m.stack(rows)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unpacking, "only a run of the graph will tell"),
        (lambda m, x: m.stack(2 * rows_of(x)), "only a run of the graph will tell"),
        (lambda m, x: x if rows_of(x) == [] else -x, "only a run of the graph will tell"),
        (lambda m, x: m.stack([row[row > 0] for row in x]), "differ in length"),
        (lambda m, x: [row[row > 0] for row in x][0], "differ in length"),  # noqa: RUF015
    ],
)
def test_what_no_graph_can_do_with_a_list_is_refused(function, message, tmp_path):
    with pytest.raises(TypeError, match=message):
        exported(function, tmp_path)
