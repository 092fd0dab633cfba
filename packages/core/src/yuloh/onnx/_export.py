"""Saving layers and functions as ONNX models."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Final, TypedDict, Unpack

from yuloh._array.shapes import as_int
from yuloh._engine.errors import check_options
from yuloh._engine.public import public
from yuloh._formats.export.program import checked_prefix
from yuloh.jit._saving import source_of


class ExportConfigs(TypedDict, total=False):
    """The further options of `export`."""

    output_spec: Sequence[int] | None


class _AtLeast(int):
    """An opset that nobody asked for, which may be raised."""


_USUAL_OPSET: Final = _AtLeast(9)


@public
def export(
    layer: Callable[..., object],
    path: str | os.PathLike[str],
    input_spec: Sequence[object] | None = None,
    opset_version: int = _USUAL_OPSET,
    **configs: Unpack[ExportConfigs],
) -> None:
    """Write a layer or a function, in evaluation mode, to `path`.onnx.

    `input_spec` and `output_spec` are as for `jit.save`. The model is written for `opset_version`,
    from 9 to 23, or refused with the opset that it needs. Without one it gets the first that can
    express it. Weights beyond 2 GiB go to `path`.onnx.data. A complex input or output has a last
    axis of length 2.

    Examples:
        >>> import os, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     spec = yuloh.static.InputSpec([None, 4], "float32", "x")
        ...     yuloh.onnx.export(yuloh.nn.Linear(4, 2), f"{folder}/linear", [spec])
        ...     os.listdir(folder)
        ['linear.onnx']
    """
    prefix = checked_prefix(path)
    check_options(configs, ExportConfigs)
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError(
            'exporting to ONNX needs the onnx library: pip install "yuloh[onnx]"', name="onnx"
        )
    from yuloh._formats.export import onnx

    opset, raises = as_int(opset_version, "opset_version"), opset_version is _USUAL_OPSET
    source = source_of(layer, input_spec, configs.get("output_spec"))
    onnx.save(source, Path(f"{prefix}.onnx"), int(opset), raises)
