"""Export to ONNX, which needs the `onnx` extra."""

from yuloh.onnx._export import export

__all__ = ["export"]
