"""Operations for detection. A box is `[x1, y1, x2, y2]` unless a function says otherwise."""

from yuloh.vision.ops import _exporting  # noqa: F401  # it adds the rules of export
from yuloh.vision.ops._anchors import box_coder, prior_box
from yuloh.vision.ops._blocks import ConvNormActivation
from yuloh.vision.ops._deformable import DeformConv2D, deform_conv2d
from yuloh.vision.ops._jpeg import decode_jpeg, read_file
from yuloh.vision.ops._proposals import distribute_fpn_proposals, generate_proposals
from yuloh.vision.ops._regions import PSRoIPool, RoIAlign, RoIPool, psroi_pool, roi_align, roi_pool
from yuloh.vision.ops._suppression import matrix_nms, nms
from yuloh.vision.ops._yolo import yolo_box, yolo_loss

__all__ = [
    "ConvNormActivation",
    "DeformConv2D",
    "PSRoIPool",
    "RoIAlign",
    "RoIPool",
    "box_coder",
    "decode_jpeg",
    "deform_conv2d",
    "distribute_fpn_proposals",
    "generate_proposals",
    "matrix_nms",
    "nms",
    "prior_box",
    "psroi_pool",
    "read_file",
    "roi_align",
    "roi_pool",
    "yolo_box",
    "yolo_loss",
]
