"""Operators as Paddle 2 called them: tensors first, then each attribute's name and value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from yuloh import Tensor
from yuloh.base.layer_helper import LayerHelper


def _operator(name: str, inputs: str, outputs: str) -> Callable[..., object]:
    """Return an operator with these slots.

    After the inputs comes the length of each `*` output, and the tensor to fill for each `=` one.
    """
    reads, writes = inputs.split(), outputs.split()

    def call(*args: Any) -> object:  # tensors, counts, names and values
        helper, rest = LayerHelper(name), iter(args[len(reads) :])

        def new() -> Tensor:
            return helper.create_variable_for_type_inference(None)

        def target(slot: str) -> Tensor | list[Tensor]:
            if "*" in slot:
                return [new() for _ in range(next(rest))]
            return next(rest) if "=" in slot else new()

        results = {slot.rstrip("*="): target(slot) for slot in writes}
        attrs = dict(zip(rest, rest, strict=True))
        helper.append_op(name, dict(zip(reads, args, strict=False)), results, attrs)
        first, *others = results.values()
        return (first, *others) if others else first

    return call


argsort: Final = _operator("argsort", "X", "Out Indices")
box_coder: Final = _operator("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox")
distribute_fpn_proposals: Final = _operator(
    "distribute_fpn_proposals", "FpnRois RoisNum", "MultiFpnRois* RestoreIndex MultiLevelRoIsNum*"
)
fake_channel_wise_quantize_dequantize_abs_max: Final = _operator(
    "fake_channel_wise_quantize_dequantize_abs_max", "X", "Out= OutScale="
)
generate_proposals_v2: Final = _operator(
    "generate_proposals_v2",
    "Scores BboxDeltas ImShape Anchors Variances",
    "RpnRois RpnRoiProbs RpnRoisNum",
)
matrix_nms: Final = _operator("matrix_nms", "BBoxes Scores", "Out Index RoisNum")
multiclass_nms3: Final = _operator(
    "multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"
)
prior_box: Final = _operator("prior_box", "Input Image", "Boxes Variances")
squared_l2_norm: Final = _operator("squared_l2_norm", "X", "Out")
