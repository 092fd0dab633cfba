"""Graphs as other runtimes' programs. `lowering` walks a graph; `pir` and `onnx` are targets."""
