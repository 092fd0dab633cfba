"""Updating only the rows that a sparse gradient has."""

from __future__ import annotations

from yuloh._engine.modes import Tensors
from yuloh._engine.mutation import write_by
from yuloh._engine.tensor import shape_of
from yuloh._ops.lookup import GATHER
from yuloh._ops.placing import SCATTER_SET
from yuloh._ops.row_gradients import Rows
from yuloh._tensor import Tensor
from yuloh.optimizer._update import Options, Update


def update_rows(rule: Update, param: Tensor, grad: Rows, rest: Tensors, keywords: Options) -> None:
    """Do `rule(param, grad, *rest, **keywords)` on the rows of `grad`, and put those back."""
    numbers, (sums, firsts) = grad.parts[1], grad.merged()
    wholes = (param, *rest)
    # A row that repeats is updated in the same way each time, so it does not matter which is kept.
    some = [GATHER(x, numbers, axis=0) if shape_of(x) == grad.shape else x for x in wholes]
    rule(some[0], GATHER(sums, firsts, axis=0), *some[1:], **keywords)
    for whole, rows in zip(wholes, some, strict=True):
        if rows is not whole:
            write_by(whole, SCATTER_SET, rows, numbers, axis=0)
