"""How the primitives of detection are exported."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import Spec, export_rule, foreign, open_dim, shape_of
from yuloh.vision.ops._anchors import PRIORS
from yuloh.vision.ops._bins import Bins
from yuloh.vision.ops._proposals import LEVELS, PROPOSE, _Choice
from yuloh.vision.ops._regions import POOL, region_maxima
from yuloh.vision.ops._suppression import MATRIX_NMS, NMS, _Decay
from yuloh.vision.ops._yolo import ASSIGN, _Head


def _images(counts: Tensor) -> Tensor:
    """Return the image that each box belongs to."""
    return yuloh.repeat_interleave(yuloh.arange(shape_of(counts)[0]), yuloh.cast(counts, "int64"))


def _in_paddle(
    name: str, x: Tensor, boxes: Tensor, counts: Tensor, bins: Bins, specs: list[Spec] | None,
    **attrs: object,
) -> Sequence[Tensor]:  # fmt: skip
    return foreign(
        name, x, yuloh.cast(boxes, x.dtype), yuloh.cast(counts, "int32"), results=specs,
        pooled_height=bins.size[0], pooled_width=bins.size[1], spatial_scale=float(bins.scale),
        **attrs,
    )  # fmt: skip


@export_rule(POOL, "pir")
def _pool_in_paddle(x: Tensor, boxes: Tensor, counts: Tensor, bins: Bins) -> Sequence[Tensor]:
    if bins.kind == "align":
        how = {"sampling_ratio": bins.samples, "aligned": bins.aligned}
        return _in_paddle("roi_align", x, boxes, counts, bins, None, **how)
    channels = shape_of(x)[1] // (bins.size[0] * bins.size[1])
    if channels > 1:
        return _in_paddle("psroi_pool", x, boxes, counts, bins, None, output_channels=channels)
    return [POOL(yuloh.concat([x, x], 1), boxes, counts, bins=bins)[:, :1]]  # Paddle wants two


@export_rule(POOL, "onnx")
def _pool_in_onnx(x: Tensor, boxes: Tensor, counts: Tensor, bins: Bins) -> object:
    if bins.kind != "align":
        return NotImplemented
    return foreign(
        "RoiAlign", x, yuloh.cast(boxes, x.dtype), _images(counts), output_height=bins.size[0],
        output_width=bins.size[1], sampling_ratio=max(bins.samples, 0),
        spatial_scale=float(bins.scale),
        coordinate_transformation_mode="half_pixel" if bins.aligned else "output_half_pixel",
    )  # fmt: skip


@export_rule(region_maxima, "pir")
def _maxima_in_paddle(x: Tensor, boxes: Tensor, counts: Tensor, bins: Bins) -> Tensor:
    shape = (shape_of(boxes)[0], shape_of(x)[1], *bins.size)
    specs = [Spec(shape, x.dtype), Spec(shape, yuloh.int64)]
    return _in_paddle("roi_pool", x, boxes, counts, bins, specs)[0]


def _suppressing(survivors: Callable[[Tensor, float], Tensor]) -> Callable[..., Tensor]:
    """Return the rule for NMS, given the format's way to thin out boxes that are in order."""

    def export(
        boxes: Tensor, scores: Tensor | None = None, groups: Tensor | None = None, *,
        threshold: float, categories: Sequence[int] | None, top_k: int | None,
    ) -> Tensor:  # fmt: skip
        order = yuloh.arange(shape_of(boxes)[0])
        if scores is not None:
            order = yuloh.argsort(scores, descending=True, stable=True)
        if groups is None:
            return order[survivors(boxes[order], threshold)][:top_k]
        kept = [order[:0]]
        for category in dict.fromkeys(categories or ()):
            ranks = yuloh.flatten(yuloh.nonzero(groups[order] == category))
            kept.append(ranks[survivors(boxes[order[ranks]], threshold)])
        return order[yuloh.sort(yuloh.concat(kept))][:top_k]

    return export


def _survivors_in_paddle(boxes: Tensor, threshold: float) -> Tensor:
    return foreign(
        "nms", boxes, results=[Spec((open_dim(),), yuloh.int64)], threshold=float(threshold)
    )[0]


def _survivors_in_onnx(boxes: Tensor, threshold: float) -> Tensor:
    scores = -yuloh.arange(shape_of(boxes)[0], dtype="float32")
    limits = yuloh.full([1], 1 << 30, "int64"), yuloh.full([1], threshold, "float32")
    operands = yuloh.cast(boxes, "float32")[None], scores[None, None], *limits
    return foreign("NonMaxSuppression", *operands, results=[Spec((open_dim(), 3), yuloh.int64)])[0][
        :, 2
    ]


export_rule(NMS, "pir")(_suppressing(_survivors_in_paddle))
export_rule(NMS, "onnx")(_suppressing(_survivors_in_onnx))


def _limit(count: int | None) -> int:
    return -1 if count is None else count


@export_rule(MATRIX_NMS, "pir")
def _matrix_nms(boxes: Tensor, scores: Tensor, decay: _Decay) -> Sequence[Tensor]:
    kept = open_dim()
    specs = [
        Spec((kept, 6), boxes.dtype),
        Spec((kept, 1), yuloh.int32),
        Spec(shape_of(boxes)[:1], yuloh.int32),
    ]
    rows, index, counts = foreign(
        "matrix_nms", boxes, scores, results=specs, score_threshold=float(decay.before),
        nms_top_k=_limit(decay.candidates), keep_top_k=_limit(decay.most),
        post_threshold=float(decay.after), use_gaussian=decay.sigma is not None,
        gaussian_sigma=float(decay.sigma or 0), background_label=decay.background,
        normalized=decay.normalized,
    )  # fmt: skip
    return rows, counts, index


@export_rule(PROPOSE, "pir")
def _proposals(
    scores: Tensor, deltas: Tensor, sizes: Tensor, *tables: Tensor, choice: _Choice
) -> Sequence[Tensor]:
    return foreign(
        "generate_proposals", scores, deltas, yuloh.cast(sizes, deltas.dtype), *tables,
        pre_nms_top_n=_limit(choice.before), post_nms_top_n=_limit(choice.after),
        nms_thresh=float(choice.threshold), min_size=float(choice.least), eta=float(choice.eta),
        pixel_offset=choice.offset,
    )  # fmt: skip


@export_rule(LEVELS)
def _levels(
    boxes: Tensor,
    counts: Tensor | None = None,
    *,
    levels: int,
    home: int,
    scale: float,
    offset: bool,
) -> list[Tensor]:
    sides = boxes[:, 2:] - boxes[:, :2]
    area = yuloh.prod(sides + int(offset), 1) * yuloh.cast(yuloh.all(sides >= 0, 1), sides.dtype)
    steps = yuloh.log2(yuloh.cast(yuloh.sqrt(area) / scale + 1e-6, "float64"))
    level = yuloh.cast(yuloh.clip(yuloh.floor(steps + home), 0, levels - 1), "int64")
    members = level == yuloh.arange(levels)[:, None]
    owned = members[:, None]
    if counts is not None:
        owned = owned & (_images(counts) == yuloh.arange(shape_of(counts)[0])[:, None])
    places = yuloh.argsort(yuloh.argsort(level, stable=True))[:, None]
    return [places, yuloh.sum(owned, 2), *(yuloh.nonzero(members[n])[:, 0] for n in range(levels))]


@export_rule(PRIORS)
def _priors(
    features: Tensor, image: Tensor, sizes: Sequence[Sequence[float]], variance: Sequence[float],
    clip: bool, steps: Sequence[float], offset: float,
) -> list[Tensor]:  # fmt: skip
    shape = [*shape_of(features)[2:], len(sizes)]
    halves, lows, highs = yuloh.to_tensor(np.array(sizes) / 2), [], []
    for side in range(2):  # across, and then down
        cells, extent = shape_of(features)[3 - side], shape_of(image)[3 - side]
        step = steps[side] if all(steps) else extent / cells
        centres = (yuloh.arange(cells, dtype="float64") + offset) * step
        centres = centres[:, None, None] if side else centres[:, None]
        lows.append(yuloh.expand((centres - halves[:, side]) / extent, shape))
        highs.append(yuloh.expand((centres + halves[:, side]) / extent, shape))
    boxes = yuloh.stack(lows + highs, -1)
    return [
        yuloh.clip(boxes, 0, 1) if clip else boxes,
        yuloh.expand(yuloh.to_tensor(np.array(variance)), [*shape, 4]),
    ]


def _iou(a: Tensor, b: Tensor) -> Tensor:
    sides = yuloh.minimum(a[..., 2:], b[..., 2:]) - yuloh.maximum(a[..., :2], b[..., :2])
    shared = yuloh.prod(yuloh.clip(sides, 0), -1)
    first, second = (yuloh.prod(x[..., 2:] - x[..., :2], -1) for x in (a, b))
    return shared / (first + second - shared)


@export_rule(ASSIGN)
def _assign(
    boxes: Tensor, truth: Tensor, labels: Tensor, scores: Tensor, head: _Head
) -> list[Tensor]:
    images, anchors, height, width, _ = shape_of(boxes)
    dtype, cells = boxes.dtype, anchors * height * width
    truth, scores = yuloh.cast(truth, dtype), yuloh.cast(scores, dtype)
    grid = yuloh.stack([yuloh.full([], n, dtype) for n in (width, height)])
    sizes = yuloh.to_tensor(head.sizes, dtype)
    real = yuloh.min(truth[..., 2:], -1) >= 1e-6
    truth = yuloh.where(real[..., None], truth, 0.5)
    centre, size = truth[..., :2], truth[..., 2:]
    shapes = yuloh.concat([-size * grid, size * grid], -1)[:, :, None]
    best = yuloh.argmax(_iou(shapes, yuloh.concat([-sizes, sizes], -1)), -1)
    matches = best[..., None] == yuloh.to_tensor(head.own, "int64")
    mine = real & yuloh.any(matches, -1)
    at = yuloh.minimum(yuloh.floor(centre * grid), grid - 1)
    column, row = yuloh.unbind(yuloh.cast(at, "int64"), -1)
    cell = (yuloh.argmax(yuloh.cast(matches, "int32"), -1) * height + row) * width + column
    chosen = yuloh.cast(labels, "int64")[..., None] == yuloh.arange(head.classes)
    classes = yuloh.cast(chosen, dtype) * (1 - 2 * head.smoothing) + head.smoothing
    targets = yuloh.concat([centre * grid - at, yuloh.log(size * grid / sizes[best]), classes], -1)
    small = yuloh.where(yuloh.arange(4 + head.classes) < 4, 2 - yuloh.prod(size, -1, True), 1.0)
    weights = yuloh.where(mine, scores, 0.0)[..., None] * small
    edges = yuloh.concat([centre - size / 2, centre + size / 2], -1)
    overlaps = _iou(yuloh.reshape(boxes, [images, cells, 1, 4]), edges[:, None])
    counted = yuloh.cast(~yuloh.any((overlaps > head.ignore) & real[:, None], -1), dtype)

    def marked(base: Tensor, values: Tensor) -> Tensor:
        spare = yuloh.concat([base, base[:, :1]], 1)  # for the boxes of other heads
        placed = yuloh.put_along_axis(
            spare, yuloh.where(mine, cell, cells), values, 1, broadcast=False
        )
        return yuloh.reshape(placed[:, :cells], [images, anchors, height, width])

    found = scores > 1e-5
    present = marked(yuloh.zeros_like(counted), yuloh.cast(found, dtype))
    return [
        cell[..., None],
        targets,
        weights,
        present,
        marked(counted, yuloh.where(found, scores, 1.0)),
    ]
