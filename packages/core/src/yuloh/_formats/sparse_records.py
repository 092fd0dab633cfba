"""A sparse tensor in a pickle, for which Paddle has no form: a dict of its dense parts."""

from __future__ import annotations

import importlib
from collections import OrderedDict
from typing import Final

from yuloh._engine.errors import BAD_INPUT
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._formats.files import damaged
from yuloh._tensor import Tensor
from yuloh._tensor.sparsity import labelled_parts

_LAYOUT: Final = "SparseTensor@@"


def as_record(x: Tensor) -> OrderedDict[str, object]:
    """Return what stands for the sparse `x` in a file."""
    layout = "coo" if x.is_sparse_coo() else "csr"
    return OrderedDict({_LAYOUT: layout, "shape": list(shape_of(x)), **labelled_parts(x)})


def from_record(item: dict[object, object]) -> object:
    """Return the sparse tensor that `item` stands for, or else `item`. Its indices are checked."""
    if _LAYOUT not in item or not is_tensor(item.get("values")):
        return item
    layout, parts = item[_LAYOUT], {str(k): v for k, v in item.items() if k != _LAYOUT}
    if layout not in ("coo", "csr") or "shape" not in parts:
        raise damaged("a sparse tensor has no known layout and shape")
    make = getattr(importlib.import_module("yuloh").sparse, f"sparse_{layout}_tensor")
    try:
        return make(**parts)
    except BAD_INPUT as error:
        raise damaged(f"a sparse tensor is wrong ({error})") from None
