"""The operators of detection models, which `yuloh.vision` computes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._engine.tensor import shape_of
from yuloh._formats.programs.operators.table import Floats, Ints, borrowed, defines
from yuloh._ops import creation

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_OPS: Final = "yuloh.vision.ops"
_SUPPRESSION: Final = f"{_OPS}._suppression"


def _counts(boxes: Tensor, given: Tensor | None) -> Tensor:
    """Without counts, all boxes are of one image."""
    if given is not None:
        return given
    return creation.full((1,), shape_of(boxes)[0], dtypes.int32, device=boxes.place)


@defines(package=_OPS)
def _roi_align(
    x: Tensor, boxes: Tensor, counts: Tensor | None = None, *, pooled_height: int,
    pooled_width: int, spatial_scale: float, sampling_ratio: int, aligned: bool = False,
) -> Tensor:  # fmt: skip
    size = pooled_height, pooled_width
    pooled: Tensor = borrowed(_OPS).roi_align(
        x, boxes, _counts(boxes, counts), size, spatial_scale, sampling_ratio, aligned
    )
    return pooled


def _pools_regions(name: str) -> None:
    @defines(name, package=_OPS)
    def _(
        x: Tensor, boxes: Tensor, counts: Tensor | None = None, *, pooled_height: int,
        pooled_width: int, spatial_scale: float,
    ) -> Tensor:  # fmt: skip
        pooled: Tensor = getattr(borrowed(_OPS), name)(
            x, boxes, _counts(boxes, counts), (pooled_height, pooled_width), spatial_scale
        )
        return pooled


_pools_regions("roi_pool")
_pools_regions("psroi_pool")


@defines(package=_OPS)
def _deformable_conv(
    x: Tensor, offset: Tensor, filter: Tensor, mask: Tensor | None = None, *, strides: Ints,
    paddings: Ints, dilations: Ints, deformable_groups: int, groups: int,
) -> Tensor:  # fmt: skip
    y: Tensor = borrowed(_OPS).deform_conv2d(
        x, offset, filter, None, strides, paddings, dilations, deformable_groups, groups, mask
    )
    return y


@defines(package=_OPS)
def _prior_box(
    x: Tensor, image: Tensor, *, min_sizes: Floats, max_sizes: Floats = (), aspect_ratios: Floats,
    variances: Floats, flip: bool, clip: bool, step_w: float, step_h: float, offset: float,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    boxes, spreads = borrowed(_OPS).prior_box(
        x, image, min_sizes, max_sizes or None, aspect_ratios, variances, flip, clip,
        (step_w, step_h), offset, min_max_aspect_ratios_order,
    )  # fmt: skip
    return boxes, spreads


@defines(package=_OPS)
def _box_coder(
    priors: Tensor, spreads: Tensor | None = None, targets: Tensor | None = None, *, code_type: str,
    box_normalized: bool, axis: int = 0, variance: Floats = (),
) -> Tensor:  # fmt: skip
    given = (list(variance) or None) if spreads is None else spreads
    coded: Tensor = borrowed(_OPS).box_coder(
        priors, given, targets, code_type, box_normalized, axis
    )
    return coded


@defines(package=_OPS)
def _yolo_box(
    x: Tensor, img_size: Tensor, *, anchors: Ints, class_num: int, conf_thresh: float,
    downsample_ratio: int, clip_bbox: bool = True, scale_x_y: float = 1.0, iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    boxes, scores = borrowed(_OPS).yolo_box(
        x, img_size, anchors, class_num, conf_thresh, downsample_ratio, clip_bbox,
        scale_x_y=scale_x_y, iou_aware=iou_aware, iou_aware_factor=iou_aware_factor,
    )  # fmt: skip
    return boxes, scores


@defines(package=_OPS)
def _yolo_loss(
    x: Tensor, boxes: Tensor, labels: Tensor, scores: Tensor | None = None, *, anchors: Ints,
    anchor_mask: Ints, class_num: int, ignore_thresh: float, downsample_ratio: int,
    use_label_smooth: bool, scale_x_y: float = 1.0,
) -> Tensor:  # fmt: skip
    loss: Tensor = borrowed(_OPS).yolo_loss(
        x, boxes, labels, anchors, anchor_mask, class_num, ignore_thresh, downsample_ratio, scores,
        use_label_smooth, scale_x_y=scale_x_y,
    )  # fmt: skip
    return loss


@defines(package=_OPS)
def _nms(boxes: Tensor, *, threshold: float) -> Tensor:
    kept: Tensor = borrowed(_OPS).nms(boxes, threshold)
    return kept


@defines(package=_OPS)
def _matrix_nms(
    boxes: Tensor, scores: Tensor, *, score_threshold: float, nms_top_k: int, keep_top_k: int,
    post_threshold: float, use_gaussian: bool, gaussian_sigma: float, background_label: int,
    normalized: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    rows, counts, index = borrowed(_OPS).matrix_nms(
        boxes, scores, score_threshold, post_threshold, nms_top_k, keep_top_k, use_gaussian,
        gaussian_sigma, background_label, normalized, return_index=True,
    )  # fmt: skip
    return rows, index, counts


@defines(package=_OPS)
def _multiclass_nms3(
    boxes: Tensor, scores: Tensor, counts: Tensor | None = None, *, score_threshold: float,
    nms_top_k: int, keep_top_k: int, nms_threshold: float, normalized: bool, nms_eta: float,
    background_label: int,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    rows, index, kept = borrowed(_SUPPRESSION).multiclass_nms(
        boxes, scores, _counts(boxes, counts) if scores.ndim == 2 else None, score_threshold,
        nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta, background_label,
    )  # fmt: skip
    return rows, index, kept


@defines(package=_OPS)
def _generate_proposals(
    scores: Tensor, deltas: Tensor, sizes: Tensor, anchors: Tensor, variances: Tensor, *,
    pre_nms_top_n: int, post_nms_top_n: int, nms_thresh: float, min_size: float, eta: float,
    pixel_offset: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    grid = (*shape_of(scores)[2:], shape_of(scores)[1], 4)  # models also pass them as rows
    boxes, marks, counts = borrowed(_OPS).generate_proposals(
        scores, deltas, sizes, anchors.reshape(grid), variances.reshape(grid), pre_nms_top_n,
        post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, True,
    )  # fmt: skip
    return boxes, marks, counts


@defines(package=_OPS)
def _distribute_fpn_proposals(
    boxes: Tensor, counts: Tensor | None = None, *, min_level: int, max_level: int,
    refer_level: int, refer_scale: int, pixel_offset: bool = True,
) -> tuple[list[Tensor], list[Tensor], Tensor]:  # fmt: skip
    levels, rows, counted = borrowed(_OPS).distribute_fpn_proposals(
        boxes, min_level, max_level, refer_level, refer_scale, pixel_offset, _counts(boxes, counts)
    )
    return levels, counted, as_type(rows, dtypes.int32)
