"""Running one operator that is spelled as in a protobuf program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from yuloh._array.dtypes import DType
from yuloh._array.places import as_place
from yuloh._formats.files import FormatError
from yuloh._formats.programs.interpreter import Frame
from yuloh._formats.programs.items import as_tensor
from yuloh._formats.programs.legacy import single_operator
from yuloh._formats.programs.legacy_operators import SPELLINGS
from yuloh._formats.programs.model import Attribute
from yuloh._formats.programs.steps import Plan
from yuloh._formats.records import DTYPES

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def _attribute(name: str, value: object) -> Attribute:
    match value:
        case np.ndarray() | np.generic():
            return _attribute(name, value.tolist())
        case DType():
            return Attribute("dtype", value)
        case bool():
            return Attribute("bool", value)
        case int() if name in ("dtype", "out_dtype"):
            return Attribute("dtype", DTYPES.get(value))
        case int():
            return Attribute("i64", value)
        case float():
            return Attribute("f64", value)
        case str():
            return Attribute("str", value)
        case list() | tuple():
            return Attribute("array", tuple(_attribute(name, item) for item in value))
    raise TypeError(f"the attribute {name!r} cannot be a {type(value).__name__}")


def run_operator(
    name: str,
    inputs: Mapping[str, Sequence[Tensor]],
    counts: Mapping[str, int],
    attrs: Mapping[str, object],
) -> dict[str, list[Tensor]]:
    """Return the results in those of the slots that `counts` names and the operator computes."""
    if name not in SPELLINGS:
        raise ValueError(f"the operator {name!r} is not supported")
    slots = {slot.rstrip("*") for slot in SPELLINGS[name].results}
    if not slots & counts.keys():
        raise ValueError(f"{name} has the outputs {sorted(slots - {'-'})}, not {list(counts)}")
    attributes = {key: _attribute(key, value) for key, value in attrs.items() if value is not None}
    wanted = {slot: count for slot, count in counts.items() if slot in slots}
    model = single_operator(name, {s: len(xs) for s, xs in inputs.items()}, wanted, attributes)
    try:
        plan = Plan(model)
    except FormatError as error:
        raise ValueError(f"the call of {name} {str(error).replace('damaged', 'wrong')}") from None
    tensors = [x for xs in inputs.values() for x in xs]
    place = tensors[0].place if tensors else as_place(None)
    # Only a norm that is asked for its running statistics updates them.
    learns = "MeanOut" in counts and not (attrs.get("is_test") or attrs.get("use_global_stats"))
    frame = Frame(
        {p.value: x for p, x in zip(model.parameters, tensors, strict=True)}, place, learns
    )
    results = (as_tensor(item, place) for item in frame.call(plan.main))
    return {slot: [next(results) for _ in range(count)] for slot, count in wanted.items()}
