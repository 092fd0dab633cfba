"""Metrics as steps of a program, whose counts are its state."""

from __future__ import annotations

from typing import Literal

from yuloh import metric
from yuloh._array.dtypes import DType, float32, float64, int64
from yuloh._array.shapes import Shape
from yuloh._engine.basics import as_type
from yuloh._engine.errors import check_choice
from yuloh._engine.modes import grad_mode
from yuloh._engine.mutation import write
from yuloh._engine.public import public
from yuloh._engine.tensor import shape_of
from yuloh._engine.views import reshaped
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import zeros
from yuloh._ops.lookup import SCATTER_ADD
from yuloh._ops.reduction import sum as total_of
from yuloh._ops.scans import cumsum
from yuloh._ops.slicing import concat
from yuloh._ops.value_checks import within
from yuloh._tensor import Tensor
from yuloh._tensor.gradients import open_ended
from yuloh.nn.functional import sigmoid
from yuloh.static._program import program_in_use
from yuloh.utils import unique_name


@public
def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
) -> Tensor:
    """Do `metric.accuracy`."""
    share = metric.accuracy(input, label, k, correct, total)
    return share if input.stop_gradient else open_ended(share)


def _counter(key: str, shape: Shape, dtype: DType) -> Tensor:
    return program_in_use()._add_state(unique_name.generate(key), shape, dtype, 0)


def _is_real(ins_tag_weight: Tensor | None) -> Tensor | bool:
    """Return whether the batch counts, which it does unless its first tag is 0."""
    return (
        True
        if ins_tag_weight is None
        else reshaped(ins_tag_weight, (ins_tag_weight._type.size,))[0] != 0
    )


def _area(positives: Tensor, negatives: Tensor, curve: str) -> Tensor:
    """Return the area under a curve, from rows of counts for each threshold."""
    hits, misses = (as_type(total_of(x, 0), float64)[::-1] for x in (positives, negatives))
    true, false = cumsum(hits), cumsum(misses)
    if curve == "ROC":
        area, whole = total_of(misses * (true - hits / 2)), true[-1] * false[-1]
    else:
        area, whole = total_of(hits * true / WHERE(hits > 0, true + false, 1)), true[-1]
    return area / WHERE(whole > 0, whole, 1)


@public
def auc(
    input: Tensor,
    label: Tensor,
    curve: Literal["ROC", "PR"] = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return the area under `curve` over all runs and over the last `slide_steps`, and the counts.

    The last column of `input` is the probability of label 1. The counts are those of the recent
    positives and negatives, and then of all. With `slide_steps=0` all runs are recent.
    """
    check_choice("curve", curve, ("ROC", "PR"))
    if topk != 1 or num_thresholds < 1 or slide_steps < 0 or input.ndim != 2:
        raise ValueError("it needs a matrix, topk=1, num_thresholds >= 1 and slide_steps >= 0")
    bins = num_thresholds + 1
    recent = [
        _counter(f"auc_batch_{k}", (max(slide_steps, 1), bins), int64) for k in ("pos", "neg")
    ]
    overall = [_counter(f"auc_{k}", (1, bins), int64) for k in ("pos", "neg")]
    with grad_mode(False):
        places = as_type(within(input[:, -1], 0, 1, "a probability") * num_thresholds, int64)
        positive, real = reshaped(label, shape_of(places)) != 0, _is_real(ins_tag_weight)
        for chosen, window, counts in zip((positive, ~positive), recent, overall, strict=True):
            empty = zeros([bins], int64, device=input.place)
            row = SCATTER_ADD(empty, as_type(chosen & real, int64), places, axis=0)[None]
            write(counts, counts + row)
            write(window, concat([window[1:], row]) if slide_steps else counts)
        areas = [_area(pair[0], pair[1], curve) for pair in (overall, recent)]
    return areas[0], areas[1], [*recent, *overall]


@public
def ctr_metric_bundle(
    input: Tensor, label: Tensor, ins_tag_weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    """Return six sums over all runs, for predicted click rates.

    They are of the squared errors, the absolute errors, the predictions, the sigmoids of those,
    the labels, and the number of samples.
    """
    with grad_mode(False):
        rate = as_type(input, float32)
        truth = reshaped(as_type(label, float32), shape_of(rate))
        error, real = rate - truth, _is_real(ins_tag_weight)
        terms = {
            "sqrerr": error * error, "abserr": abs(error), "prob": rate, "q": sigmoid(rate),
            "pos_num": truth, "ins_num": truth * 0 + 1,
        }  # fmt: skip
        sums = tuple(_counter(f"ctr_{key}", (1,), float32) for key in terms)
        for running, term in zip(sums, terms.values(), strict=True):
            write(running, running + total_of(term) * real)
    return sums
