"""ONNX models: the rules that give its operators, and the files that hold them."""

from yuloh._formats.export.onnx.files import FIRST_OPSET, save

__all__ = ["FIRST_OPSET", "save"]
