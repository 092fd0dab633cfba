"""The proposals of a two-stage detector."""

from __future__ import annotations

import math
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
    suppresses,
    survivors,
)

_MOST_GROWTH: Final = math.log(1000 / 16)  # Faster R-CNN's bound on the logarithm of a box's growth


class _Choice(NamedTuple):
    before: int | None
    after: int | None
    threshold: float
    least: float
    eta: float
    offset: bool


def _infer_proposals(
    scores: ArrayType,
    deltas: ArrayType,
    sizes: ArrayType,
    anchors: ArrayType,
    variances: ArrayType,
    **_: object,
) -> list[Spec]:
    images, kinds, height, width = expect("scores", scores, "N", "A", "H", "W")
    expect("bbox_deltas", deltas, images, 4 * kinds, height, width)
    expect("img_size", sizes, images, 2, kind=None)
    for name, table in (("anchors", anchors), ("variances", variances)):
        expect(
            name,
            table,
            *((height * width * kinds,) if table.ndim == 2 else (height, width, kinds)),
            4,
        )
    kept = open_dim()
    return [
        Spec((kept, 4), deltas.dtype),
        Spec((kept, 1), scores.dtype),
        Spec((images,), yuloh.int32),
    ]


def _moved(anchors: HostArray, deltas: HostArray, limit: HostArray, offset: bool) -> HostArray:
    size = anchors[:, 2:] - anchors[:, :2] + offset
    centre = anchors[:, :2] + size / 2 + deltas[:, :2] * size
    half = np.exp(np.minimum(deltas[:, 2:], _MOST_GROWTH)) * size / 2
    boxes: HostArray = np.hstack([centre - half, centre + half - offset])
    return boxes.clip(0, np.tile(limit - offset, 2))


def _propose(
    scores: HostArray,
    deltas: HostArray,
    sizes: HostArray,
    anchors: HostArray,
    variances: HostArray,
    *,
    choice: _Choice,
    greedy: Greedy = survivors,
) -> list[HostArray]:
    anchors, variances = anchors.reshape(-1, 4), variances.reshape(-1, 4)
    rows = [np.empty((0, 5), deltas.dtype)]
    for marks, moves, size in zip(scores, deltas, sizes.astype(deltas.dtype), strict=True):
        marks, moves = marks.transpose(1, 2, 0).ravel(), moves.transpose(1, 2, 0).reshape(-1, 4)
        best = best_first(marks)[: choice.before]
        boxes = _moved(anchors[best], moves[best] * variances[best], size[::-1], choice.offset)
        edges = inclusive(boxes, choice.offset)
        large = (edges[:, 2:] - edges[:, :2] >= choice.least).all(1)
        found, edges = np.column_stack([boxes, marks[best]])[large], edges[large]
        if not len(found):
            found = np.zeros((1, 5), deltas.dtype)
        elif choice.threshold > 0 and choice.eta < 1:
            found = found[adaptive_survivors(edges, choice.threshold, choice.eta, choice.after)]
        elif choice.threshold > 0:
            found = found[greedy(edges, choice.threshold, choice.after)]
        rows.append(found[: choice.after])
    joined = np.concatenate(rows)
    return [joined[:, :4].copy(), joined[:, 4:].copy(), np.array([len(part) for part in rows[1:]])]


PROPOSE: Final = suppresses(
    Primitive("generate_proposals", infer=_infer_proposals, kernel=_propose)
)


@overload
def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, img_size: Tensor, anchors: Tensor, variances: Tensor,
    pre_nms_top_n: int = ..., post_nms_top_n: int = ..., nms_thresh: float = ...,
    min_size: float = ..., eta: float = ..., pixel_offset: bool = ..., *,
    return_rois_num: Literal[True], name: str | None = ...,
) -> tuple[Tensor, Tensor, Tensor]: ...  # fmt: skip
@overload
def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, img_size: Tensor, anchors: Tensor, variances: Tensor,
    pre_nms_top_n: int = ..., post_nms_top_n: int = ..., nms_thresh: float = ...,
    min_size: float = ..., eta: float = ..., pixel_offset: bool = ...,
    return_rois_num: bool = ..., name: str | None = ...,
) -> tuple[Tensor, Tensor, Tensor | None]: ...  # fmt: skip
@public
def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, img_size: Tensor, anchors: Tensor, variances: Tensor,
    pre_nms_top_n: int = 6000, post_nms_top_n: int = 1000, nms_thresh: float = 0.5,
    min_size: float = 0.1, eta: float = 1.0, pixel_offset: bool = False,
    return_rois_num: bool = False, name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:  # fmt: skip
    """Move the best anchors `[H, W, A, 4]` by their deltas, clip them, and suppress overlaps.

    `scores` is `[N, A, H, W]`, `bbox_deltas` `[N, 4A, H, W]`, and `img_size` holds heights and
    widths. Boxes with a side below `min_size`, or below 1, are dropped; an image left with none
    gets one box of zeros. It returns the boxes, their scores and, if asked, each image's count.
    """
    before, after = (most if most > 0 else None for most in (pre_nms_top_n, post_nms_top_n))
    choice = _Choice(before, after, float(nms_thresh), max(min_size, 1), eta, bool(pixel_offset))
    boxes, marks, counts = PROPOSE.many(
        scores, bbox_deltas, img_size, anchors, variances, choice=choice
    )
    return finish(boxes, name), marks, counts if return_rois_num else None


def _infer_levels(boxes: ArrayType, *counts: ArrayType, levels: int, **_: object) -> list[Spec]:
    total, _corners = expect("fpn_rois", boxes, "N", 4)
    images = expect("rois_num", counts[0], "B", kind="int")[0] if counts else 1
    members = [Spec((open_dim(),), yuloh.int64) for _level in range(levels)]
    return [Spec((total, 1), yuloh.int32), Spec((levels, images), yuloh.int32), *members]


def _levels(
    boxes: HostArray,
    counts: HostArray | None = None,
    *,
    levels: int,
    home: int,
    scale: float,
    offset: bool,
) -> list[HostArray]:
    counts = np.array([len(boxes)]) if counts is None else counts
    sides = boxes[:, 2:] - boxes[:, :2]
    area = np.where((sides >= 0).all(1), (sides + offset).prod(1), 0)
    steps = np.log2(np.sqrt(area) / scale + 1e-6, dtype=np.float64)
    level = np.floor(steps + home).clip(0, levels - 1).astype(np.intp)
    table = np.zeros((levels, len(counts)), np.int32)
    np.add.at(table, (level, owners("rois_num", counts, len(boxes))), 1)
    members = [np.flatnonzero(level == index) for index in range(levels)]
    return [np.argsort(np.concatenate(members))[:, None], table, *members]


LEVELS: Final = Primitive("fpn_levels", infer=_infer_levels, kernel=_levels)


@overload
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: float,
    pixel_offset: bool = ..., *, rois_num: Tensor, name: str | None = ...,
) -> tuple[list[Tensor], Tensor, list[Tensor]]: ...  # fmt: skip
@overload
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: float,
    pixel_offset: bool = ..., rois_num: Tensor | None = ..., name: str | None = ...,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]: ...  # fmt: skip
@public
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: float,
    pixel_offset: bool = False, rois_num: Tensor | None = None, name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:  # fmt: skip
    """Sort boxes into a pyramid's levels: `refer_level + floor(log2(sqrt(area) / refer_scale))`.

    It returns each level's boxes; each box's row among those joined; and, given each image's count
    in `rois_num`, those counts for each level.
    """
    if not 0 <= min_level <= max_level < 100:
        raise ValueError(f"the levels must rise within 0 to 99, not run {min_level} to {max_level}")
    if refer_scale <= 0:
        raise ValueError(f"refer_scale must be positive, not {refer_scale}")
    rows, table, *members = LEVELS.many(
        fpn_rois, *([] if rois_num is None else [rois_num]), levels=max_level - min_level + 1,
        home=refer_level - min_level, scale=refer_scale, offset=bool(pixel_offset),
    )  # fmt: skip
    boxes = [yuloh.index_select(fpn_rois, indices) for indices in members]
    return boxes, finish(rows, name), None if rois_num is None else list(yuloh.unbind(table))
