"""Rewriting a program so that its products and convolutions use 16-bit floats."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Final

from yuloh._array.dtypes import DType, float32
from yuloh._array.protocol import HostArray
from yuloh._formats.programs.model import Attribute, Block, Model, Operator, TensorType, Value

# Operators whose operands all have one dtype, and whose sums are kept in float32 anyway.
_NARROWED: Final = frozenset(
    [
        "matmul",
        "legacy_matmul",
        "matmul_with_flatten",
        "bmm",
        "mv",
        "addmm",
        "baddbmm",
        "linear_v2",
        "fc",
        "conv2d",
        "conv3d",
        "depthwise_conv2d",
        "conv2d_transpose",
        "depthwise_conv2d_transpose",
        "conv3d_transpose",
        "embedding",
    ]
)


def _is_wide(value: Value | None) -> bool:
    return value is not None and isinstance(value.type, TensorType) and value.type.dtype is float32


def _like(value: Value, dtype: DType) -> Value:
    kept = value.type._replace(dtype=dtype) if isinstance(value.type, TensorType) else value.type
    return Value(kept, value.stop_gradient)


def _cast(source: Value | None, target: Value, dtype: DType) -> Operator:
    return Operator("cast", [source], [target], {"dtype": Attribute("dtype", dtype)})


def narrowed(
    model: Model, weights: Mapping[str, HostArray], dtype: DType, *, excluded: Collection[str] = (),
    included: Collection[str] = (), borders: bool = False,
) -> tuple[Model, dict[str, HostArray]]:  # fmt: skip
    """Return `model` and its weights in mixed precision. With `borders`, so are inputs and outputs.

    A weight is stored as `dtype` if only operators that compute in `dtype` read it.
    """
    chosen = (_NARROWED | set(included)) - set(excluded)

    def is_chosen(operator: Operator) -> bool:
        plain = not operator.blocks and len(operator.results) == 1
        return operator.name in chosen and plain and _is_wide(operator.results[0])

    wide = {
        x for operator in model.body.walk() if not is_chosen(operator) for x in operator.operands
    }
    stored = {
        p.value: _like(p.value, dtype)
        for p in model.stored()
        if _is_wide(p.value) and p.value not in wide
    }

    def rewritten(block: Block) -> Block:
        operators = []
        for old in block.operators:
            new = replace(old, operands=list(old.operands), blocks=list(map(rewritten, old.blocks)))
            at_border = borders and old.name in ("data", "fetch") and _is_wide(old.results[0])
            if not (is_chosen(old) or at_border):
                operators.append(new)
                continue
            for index, x in enumerate(old.operands):
                if x is not None and _is_wide(x):
                    new.operands[index] = narrow = stored.get(x) or _like(x, dtype)
                    operators += [] if x in stored else [_cast(x, narrow, dtype)]
            new.results = [_like(old.results[0], dtype)]
            if "dtype" in old.attributes:
                new.attributes = old.attributes | {"dtype": Attribute("dtype", dtype)}
            operators.append(new)
            if old.name != "fetch":
                operators.append(_cast(new.results[0], old.results[0], float32))
        return Block(block.arguments, operators)

    parameters = [replace(p, value=stored.get(p.value, p.value)) for p in model.parameters]
    changed = {
        p.name: weights[p.name].astype(dtype.numpy) for p in model.stored() if p.value in stored
    }
    return Model(parameters, rewritten(model.body)), {**weights, **changed}
