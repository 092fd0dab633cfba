"""Tensors as text."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Final

import numpy as np

from yuloh._array.protocol import HostArray
from yuloh._array.shapes import as_int
from yuloh._engine.grads import wants_grad
from yuloh._engine.public import public
from yuloh._engine.tensor import to_host
from yuloh._tensor.sparsity import labelled_parts

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

_INDENT: Final = len("Tensor(")
_GAP: Final = "..."


@dataclasses.dataclass(frozen=True)
class _Options:
    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool = False


_options = _Options()


@public
def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Change how tensors print. An option that is None stays as it is.

    Floats show `precision` decimals (8), with an exponent under `sci_mode`. A tensor of more than
    `threshold` elements (1000) shows `edgeitems` (3) at each end of each axis. Lines have up to
    `linewidth` characters (80).
    """
    global _options

    def count(name: str, value: int | None, current: int) -> int:
        number = current if value is None else as_int(value, name)
        if number < 0:
            raise ValueError(f"{name} cannot be negative, but it is {number}")
        return number

    _options = _Options(
        count("precision", precision, _options.precision),
        count("threshold", threshold, _options.threshold),
        count("edgeitems", edgeitems, _options.edgeitems),
        count("linewidth", linewidth, _options.linewidth),
        _options.sci_mode if sci_mode is None else bool(sci_mode),
    )


def _number(value: complex) -> str:
    form = f".{_options.precision}{'e' if _options.sci_mode else 'f'}"
    if isinstance(value, complex):
        return f"({value.real:{form}}{value.imag:+{form}}j)"
    if not isinstance(value, float):
        return str(value)
    whole = math.isinf(value) or value.is_integer()
    return f"{value:.0f}." if whole and not _options.sci_mode else format(value, form)


def _nested(cells: HostArray, cut: list[bool], width: int, indent: int) -> str:
    """Lay out the texts in `cells`, with a gap in the middle of each axis that is `cut`."""
    if cells.ndim > 1:
        parts = [_nested(row, cut[1:], width, indent + 1) for row in cells]
    else:
        parts = [cell.ljust(width) for cell in cells]
    if cut[0]:
        parts.insert(len(parts) // 2, _GAP)
    if cells.ndim == 1:
        fit = max(1, (_options.linewidth - indent) // (width + 2))
        parts = [", ".join(parts[start : start + fit]) for start in range(0, len(parts), fit)]
    separator = "," + "\n" * max(1, cells.ndim - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def _body(array: HostArray, indent: int = _INDENT) -> str:
    if not array.ndim:
        return _number(array.item())
    edge = _options.edgeitems
    # An empty tensor prints a bracket for each row, so long axes count for it too.
    long = math.prod(length or 1 for length in array.shape) > _options.threshold
    cut = [long and length > 2 * edge for length in array.shape]
    for axis, length in enumerate(array.shape):
        if cut[axis]:
            array = array[(slice(None),) * axis + (np.r_[:edge, length - edge : length],)]
    values = array.ravel().tolist()
    texts = list(map(_number, values))
    width = max(map(len, texts), default=0)
    if any(value.real < 0 for value in values):  # leave a column for the sign where there is room
        texts = [t if t.startswith("-") or len(t) == width else f" {t}" for t in texts]
    return _nested(np.array(texts, object).reshape(array.shape), cut, width, indent)


def to_string(x: Tensor) -> str:
    """Return the type of `x` and, unless it belongs to a graph, its values."""
    head = (
        f"Tensor(shape={list(x.shape)}, dtype={x.dtype.label}, place={x.place}, "
        f"stop_gradient={not wants_grad(x)}"
    )
    if (mesh := getattr(x._data, "process_mesh", None)) is not None:  # other ranks are not asked
        piece = _body(to_host(x._local_value()))
        return f"{head}, process_mesh={mesh!r}, placements={x.placements},\n{' ' * _INDENT}{piece})"
    parts = labelled_parts(x)
    if any(part._type.kind == "symbolic" for part in (x, *parts.values())):
        return f"{head})"
    if parts:
        parts["values"] = parts.pop("values")
        shown = (f"{k}={_body(to_host(v), _INDENT + len(k) + 1)}" for k, v in parts.items())
        return f",\n{' ' * _INDENT}".join((head, *shown)) + ")"
    return f"{head},\n{' ' * _INDENT}{_body(to_host(x))})"
