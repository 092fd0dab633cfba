"""Non-maximum suppression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, overload

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import ArrayType, HostArray, Primitive, Spec, finish, open_dim, public
from yuloh.vision.ops._checks import expect, owners
from yuloh.vision.ops._overlaps import (
    Greedy,
    adaptive_survivors,
    best_first,
    inclusive,
    iou,
    suppresses,
    survivors,
)


def _infer_nms(boxes: ArrayType, *more: ArrayType, **_: object) -> Spec:
    count, _corners = expect("boxes", boxes, "N", 4)
    for name, given in zip(("scores", "category_idxs"), more, strict=False):
        expect(name, given, count, kind=None)
    return Spec((open_dim(),), yuloh.int64)


def _nms(
    boxes: HostArray, scores: HostArray | None = None, groups: HostArray | None = None, *,
    threshold: float, categories: tuple[int, ...] | None, top_k: int | None,
    greedy: Greedy = survivors,
) -> HostArray:  # fmt: skip
    if scores is not None and scores.dtype.kind != "f":
        scores = scores.astype(np.float64)
    order = np.arange(len(boxes)) if scores is None else best_first(scores)
    if groups is None:
        return order.take(greedy(boxes.take(order, 0), threshold, top_k))
    order = order[np.isin(groups[order], categories or ())]
    ranks = np.argsort(groups[order], kind="stable")
    parts = np.split(ranks, np.unique(groups[order[ranks]], return_index=True)[1][1:])
    kept = [part[greedy(boxes.take(order[part], 0), threshold, top_k)] for part in parts]
    return order.take(np.sort(np.concatenate(kept))[:top_k])


NMS: Final = suppresses(Primitive("nms", infer=_infer_nms, kernel=_nms))


@public
def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """Return the indices of the boxes that no better kept box overlaps by over `iou_threshold`.

    The best comes first; without `scores`, earlier is better. With `category_idxs`, boxes compete
    only within a category, and those outside `categories` are dropped.

    Examples:
        >>> boxes = yuloh.to_tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]])
        >>> yuloh.vision.ops.nms(boxes, 0.5, yuloh.to_tensor([0.2, 0.9, 0.5])).tolist()
        [1, 2]
    """
    if top_k is not None and top_k < 0:
        raise ValueError(f"top_k must not be negative, but is {top_k}")
    if category_idxs is not None and (categories is None or scores is None):
        raise ValueError("category_idxs needs scores, and the list of categories")
    given = [x for x in (scores, category_idxs) if x is not None]
    wanted = None if categories is None else tuple(map(int, categories))
    return NMS(boxes, *given, threshold=float(iou_threshold), categories=wanted, top_k=top_k)


class _Decay(NamedTuple):
    before: float
    after: float
    candidates: int | None
    most: int | None
    sigma: float | None
    background: int
    normalized: bool


def _infer_matrix(boxes: ArrayType, scores: ArrayType, **_: object) -> list[Spec]:
    images, count, _corners = expect("bboxes", boxes, "N", "M", 4)
    expect("scores", scores, images, "C", count)
    kept = open_dim()
    return [
        Spec((kept, 6), boxes.dtype),
        Spec((images,), yuloh.int32),
        Spec((kept, 1), yuloh.int32),
    ]


def _decayed(boxes: HostArray, decay: _Decay) -> HostArray:
    """Return the factor on the score of each box, for boxes of one class with the best first."""
    factors, worst = np.ones(len(boxes), boxes.dtype), np.zeros(len(boxes), boxes.dtype)
    for start in range(0, len(boxes), 256):  # a few rows at a time bound the memory
        part = slice(start, start + 256)
        overlap = np.tril(
            iou(boxes[part, None], boxes[: part.stop], not decay.normalized), start - 1
        )
        worst[part] = overlap.max(1)
        earlier = worst[: part.stop]
        if decay.sigma is None:
            ratio = np.divide(1 - overlap, 1 - earlier, np.ones_like(overlap), where=earlier < 1)
        else:
            ratio = np.exp((earlier**2 - overlap**2) * decay.sigma)
        factors[part] = ratio.min(1, initial=1)
    return factors


def _matrix_nms(boxes: HostArray, scores: HostArray, *, decay: _Decay) -> list[HostArray]:
    rows = [np.empty((0, 7))]
    for image, (own, table) in enumerate(zip(boxes, scores, strict=True)):
        found, edges = [rows[0]], inclusive(own, not decay.normalized)
        for label, marks in enumerate(table):
            chosen = np.flatnonzero(marks > decay.before)
            if label != decay.background and len(chosen):
                chosen = chosen[best_first(marks[chosen])[: decay.candidates]]
                lowered = marks[chosen] * _decayed(edges[chosen], decay)
                columns = [
                    np.full(len(chosen), label),
                    lowered,
                    own[chosen],
                    image * len(own) + chosen,
                ]
                found.append(np.column_stack(columns)[lowered > decay.after])
        joined = np.concatenate(found)
        rows.append(joined[best_first(joined[:, 1])[: decay.most]])
    joined = np.concatenate(rows)
    return [joined[:, :6], np.array([len(part) for part in rows[1:]]), joined[:, 6:]]


MATRIX_NMS: Final = Primitive("matrix_nms", infer=_infer_matrix, kernel=_matrix_nms)


@overload
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int,
    keep_top_k: int, use_gaussian: bool = ..., gaussian_sigma: float = ...,
    background_label: int = ..., normalized: bool = ..., return_index: Literal[False] = ...,
    return_rois_num: Literal[True] = ..., name: str | None = ...,
) -> tuple[Tensor, Tensor, None]: ...  # fmt: skip
@overload
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int,
    keep_top_k: int, use_gaussian: bool = ..., gaussian_sigma: float = ...,
    background_label: int = ..., normalized: bool = ..., return_index: bool = ...,
    return_rois_num: bool = ..., name: str | None = ...,
) -> tuple[Tensor, Tensor | None, Tensor | None]: ...  # fmt: skip
@public
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int,
    keep_top_k: int, use_gaussian: bool = False, gaussian_sigma: float = 2.0,
    background_label: int = 0, normalized: bool = True, return_index: bool = False,
    return_rois_num: bool = True, name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    """Lower the scores `[N, C, M]` of boxes `[N, M, 4]` by their overlap with better ones.

    Of each class, the best `nms_top_k` above `score_threshold` take part; of each image, the best
    `keep_top_k` above `post_threshold` stay. -1 sets no limit. It returns rows of class, score and
    box; each image's count; and each row's index among all boxes. Those not asked for are None.
    """
    decay = _Decay(
        float(score_threshold),
        float(post_threshold),
        None if nms_top_k < 0 else nms_top_k,
        None if keep_top_k < 0 else keep_top_k,
        float(gaussian_sigma) if use_gaussian else None,
        background_label,
        normalized,
    )
    rows, counts, index = MATRIX_NMS.many(bboxes, scores, decay=decay)
    return finish(rows, name), counts if return_rois_num else None, index if return_index else None


class _Classes(NamedTuple):
    least: float
    candidates: int | None
    most: int | None
    threshold: float
    normalized: bool
    eta: float
    background: int


def _infer_classes(
    boxes: ArrayType, scores: ArrayType, *counts: ArrayType, **_: object
) -> list[Spec]:
    if counts:
        expect("scores", scores, *expect("bboxes", boxes, "M", "C", 4)[:2])
        [images] = expect("rois_num", counts[0], "N", kind="int")
    else:
        images, count, _corners = expect("bboxes", boxes, "N", "M", 4)
        expect("scores", scores, images, "C", count)
    kept = open_dim()
    return [
        Spec((kept, 6), boxes.dtype),
        Spec((kept, 1), yuloh.int32),
        Spec((images,), yuloh.int32),
    ]


def _best_of_image(
    boxes: HostArray, scores: HostArray, how: _Classes, greedy: Greedy
) -> tuple[HostArray, HostArray]:
    """Take boxes `[C, M, 4]` and scores `[C, M]`. Return the class and the row of each survivor."""
    labels, rows = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for label in np.flatnonzero((scores > how.least).any(1)):
        if label != how.background:
            chosen = np.flatnonzero(scores[label] > how.least)
            chosen = chosen[best_first(scores[label, chosen])[: how.candidates]]
            edges = inclusive(boxes[label, chosen], not how.normalized)
            if how.eta < 1:
                chosen = chosen[adaptive_survivors(edges, how.threshold, how.eta, how.most)]
            else:
                chosen = chosen[greedy(edges, how.threshold, how.most)]
            labels.append(np.full(len(chosen), label))
            rows.append(chosen)
    label_of, row_of = np.concatenate(labels), np.concatenate(rows)
    best = np.sort(best_first(scores[label_of, row_of])[: how.most])
    return label_of[best], row_of[best]


def _multiclass_nms(
    boxes: HostArray, scores: HostArray, counts: HostArray | None = None, *, how: _Classes,
    greedy: Greedy = survivors,
) -> list[HostArray]:  # fmt: skip
    tables = [np.empty((0, 7))]
    owner = None if counts is None else owners("rois_num", counts, len(boxes))
    for image in range(len(boxes if counts is None else counts)):
        if owner is None:
            marks = scores[image]
            own = np.broadcast_to(boxes[image], (len(marks), *boxes.shape[1:]))
            labels, rows = _best_of_image(own, marks, how, greedy)
            index = image * marks.shape[1] + rows
        else:
            members = np.flatnonzero(owner == image)
            own, marks = boxes[members].swapaxes(0, 1), scores[members].T
            labels, rows = _best_of_image(own, marks, how, greedy)
            order = np.lexsort((rows, labels))
            labels, rows = labels[order], rows[order]
            index = members[rows] * len(marks) + labels
        tables.append(np.column_stack([labels, marks[labels, rows], own[labels, rows], index]))
    joined = np.concatenate(tables)
    return [joined[:, :6], joined[:, 6:], np.array([len(table) for table in tables[1:]])]


MULTICLASS_NMS: Final = suppresses(
    Primitive("multiclass_nms", infer=_infer_classes, kernel=_multiclass_nms)
)


def multiclass_nms(
    bboxes: Tensor, scores: Tensor, rois_num: Tensor | None, score_threshold: float, nms_top_k: int,
    keep_top_k: int, nms_threshold: float, normalized: bool, nms_eta: float, background_label: int,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Do the suppression that ends exported detectors, which has no public function.

    It takes boxes `[N, M, 4]` and scores `[N, C, M]`, or with `rois_num` boxes `[M, C, 4]` and
    scores `[M, C]`. It returns rows of class, score and box, their indices, and each image's count.
    """
    before, after = (None if most < 0 else most for most in (nms_top_k, keep_top_k))
    how = _Classes(
        score_threshold, before, after, nms_threshold, normalized, nms_eta, background_label
    )
    return MULTICLASS_NMS.many(bboxes, scores, *([] if rois_num is None else [rois_num]), how=how)
