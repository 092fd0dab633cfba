"""The boxes and the loss of a YOLOv3 head (Redmon and Farhadi, 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import ArrayType, HostArray, Primitive, Spec, finish, public, widened
from yuloh.nn import functional as F
from yuloh.vision.ops._checks import beside, expect
from yuloh.vision.ops._overlaps import iou


def _sizes(anchors: Sequence[float], class_num: int, downsample_ratio: float) -> HostArray:
    """Return the anchors' widths and heights in cells."""
    if not len(anchors) or len(anchors) % 2 or min(anchors) <= 0:
        raise ValueError(f"anchors must be pairs of a positive width and height, not {anchors}")
    if class_num < 1 or downsample_ratio <= 0:
        raise ValueError(
            f"class_num and downsample_ratio must be positive: {class_num}, {downsample_ratio}"
        )
    sizes: HostArray = np.reshape(anchors, (-1, 2)) / downsample_ratio
    return sizes


def _fields(x: Tensor, anchors: int, class_num: int) -> Tensor:
    """Return `[N, anchors, H, W, 5 + class_num]`."""
    images, _, height, width = expect("x", x, "N", anchors * (5 + class_num), "H", "W")
    split = yuloh.reshape(widened(x), [images, anchors, 5 + class_num, height, width])
    return yuloh.transpose(split, [0, 1, 3, 4, 2])


def _corners(fields: Tensor, sizes: HostArray, scale: float) -> list[Tensor]:
    """Return x1, y1, x2 and y2 of the predicted boxes, as fractions of the image."""
    _, _, height, width, _ = expect("x", fields, "N", "A", "H", "W", "F")
    lows, highs = [], []
    for i, length in enumerate((width, height)):
        cells = yuloh.arange(length, dtype=fields.dtype, device=fields.place)
        shift = F.sigmoid(fields[..., i]) * scale - (scale - 1) / 2
        centre = (cells[:, None] if i else cells) + shift
        half = yuloh.exp(fields[..., 2 + i]) * beside(fields, sizes[:, i, None, None] / 2)
        lows.append((centre - half) / length)
        highs.append((centre + half) / length)
    return lows + highs


@public
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[float],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: float,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Return a head's boxes `[N, A * H * W, 4]` in pixels, and their scores for each class.

    `x` is `[N, A * (5 + class_num), H, W]`, after `A` channels of predicted overlap if `iou_aware`.
    `img_size` holds heights and widths. A box less sure than `conf_thresh` gives zeros.
    """
    sizes = _sizes(anchors, class_num, downsample_ratio)
    count = len(sizes)
    images, _, height, width = expect("x", x, "N", count * (5 + class_num + iou_aware), "H", "W")
    expect("img_size", img_size, images, 2, kind=None)
    fields = _fields(x[:, count:] if iou_aware else x, count, class_num)
    sure = F.sigmoid(fields[..., 4])
    if iou_aware:
        sure = sure ** (1 - iou_aware_factor) * F.sigmoid(x[:, :count]) ** iou_aware_factor
    extent = yuloh.flip(yuloh.cast(img_size, fields.dtype), 1)[:, None, None, None]
    corners = yuloh.stack(_corners(fields, sizes, scale_x_y), -1)
    low, high = corners[..., :2] * extent, corners[..., 2:] * extent
    if clip_bbox:
        low, high = yuloh.clip(low, 0), yuloh.minimum(high, extent - 1)
    boxes, scores = (
        yuloh.reshape(
            yuloh.cast(yuloh.where((sure < conf_thresh)[..., None], 0.0, part), x.dtype),
            [images, count * height * width, last],
        )
        for part, last in (
            (yuloh.concat([low, high], -1), 4),
            (F.sigmoid(fields[..., 5:]) * sure[..., None], class_num),
        )
    )
    return finish(boxes, name), scores


class _Head(NamedTuple):
    sizes: tuple[tuple[float, ...], ...]
    own: tuple[int, ...]
    classes: int
    ignore: float
    smoothing: float


def _infer(
    boxes: ArrayType, truth: ArrayType, labels: ArrayType, scores: ArrayType, *, head: _Head
) -> list[Spec]:
    slots = expect("gt_box", truth, boxes.shape[0], "B", 4)[:2]
    expect("gt_label", labels, *slots, kind="int")
    expect("gt_score", scores, *slots)
    shapes = [(*slots, 4 + head.classes)] * 2 + [boxes.shape[:4]] * 2
    return [Spec((*slots, 1), yuloh.int64), *(Spec(shape, boxes.dtype) for shape in shapes)]


def _assign(
    boxes: HostArray, truth: HostArray, labels: HostArray, scores: HostArray, *, head: _Head
) -> list[HostArray]:
    """Return each true box's cell, targets and weights, then targets and weights of objectness."""
    _, _, height, width, _ = boxes.shape
    grid, sizes = np.array([width, height], truth.dtype), np.array(head.sizes)
    centre, size = truth[..., :2], truth[..., 2:]
    real = size.min(-1) >= 1e-6
    if ((labels < 0) | (labels >= head.classes))[real].any():
        raise ValueError(f"gt_label must be below {head.classes} and not negative: {labels[real]}")
    if not ((centre >= 0) & (centre <= 1))[real].all():
        raise ValueError(
            "gt_box must hold centres and sizes as fractions of the image, from 0 to 1"
        )
    centre, size = (np.where(real[..., None], part, 0.5) for part in (centre, size))
    edges = np.concatenate([centre - size / 2, centre + size / 2], -1)
    shapes = np.concatenate([-size * grid, size * grid], -1)[:, :, None]
    best = iou(shapes, np.hstack([-sizes, sizes])).argmax(-1)
    matches = best[..., None] == np.array(head.own)
    mine = real & matches.any(-1)
    at = np.minimum((centre * grid).astype(np.intp), [width - 1, height - 1])
    cell = (matches.argmax(-1) * height + at[..., 1]) * width + at[..., 0]

    classes = np.where(
        labels[..., None] == np.arange(head.classes), 1 - head.smoothing, head.smoothing
    )
    targets = np.concatenate([centre * grid - at, np.log(size * grid / sizes[best]), classes], -1)
    weights = np.where(mine, scores, 0)[..., None].repeat(4 + head.classes, -1)
    weights[..., :4] *= 2 - size.prod(-1, keepdims=True)

    present, counted = np.zeros(boxes.shape[:4]), np.ones(boxes.shape[:4])
    for image, slot in np.argwhere(real):
        counted[image][iou(boxes[image], edges[image, slot]) > head.ignore] = 0
    for image, slot in np.argwhere(mine):  # the last box in a cell wins
        found = scores[image, slot] > 1e-5
        present[image].flat[cell[image, slot]] = found
        counted[image].flat[cell[image, slot]] = scores[image, slot] if found else 1
    return [cell[..., None], targets, weights, present, counted]


ASSIGN: Final = Primitive("yolo_targets", infer=_infer, kernel=_assign)


def _entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


@public
def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[float],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: float,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """Return each image's loss for the head `x`, which predicts the anchors in `anchor_mask`.

    `gt_box` is `[N, B, 4]`: centres and sizes as fractions of the image, padded with zeros. Each
    trains the anchor that fits it best, with the weight `gt_score`. A prediction that overlaps a
    true box by over `ignore_thresh` is not trained as background. Gradients reach only `x`.
    """
    sizes, own = _sizes(anchors, class_num, downsample_ratio), list(anchor_mask)
    if not own or not all(0 <= index < len(sizes) for index in own):
        raise ValueError(f"anchor_mask must choose among {len(sizes)} anchors, not be {own}")
    fields = _fields(x, len(own), class_num)
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0.0
    head = _Head(tuple(map(tuple, sizes.tolist())), tuple(own), class_num, ignore_thresh, smoothing)
    cell, targets, weights, present, counted = ASSIGN.many(
        yuloh.stack(_corners(fields, sizes[own], scale_x_y), -1),
        gt_box,
        gt_label,
        yuloh.ones_like(gt_label, fields.dtype) if gt_score is None else gt_score,
        head=head,
    )
    chosen = yuloh.take_along_axis(yuloh.flatten(fields, 1, 3), cell, 1)
    errors = [
        _entropy(chosen[..., :2], targets[..., :2]),
        abs(chosen[..., 2:4] - targets[..., 2:4]),
        _entropy(chosen[..., 5:], targets[..., 4:]),
    ]
    loss = yuloh.sum(yuloh.concat(errors, -1) * weights, [1, 2])
    loss = loss + yuloh.sum(_entropy(fields[..., 4], present) * counted, [1, 2, 3])
    return finish(yuloh.cast(loss, x.dtype), name)
