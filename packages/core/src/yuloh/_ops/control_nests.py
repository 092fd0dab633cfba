"""The nests of tensors and other values that control flow hands on. Tensor arrays are leaves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final

from yuloh._array.dims import Dim
from yuloh._engine.compound import Outline, compound_of, flatten, unflatten
from yuloh._engine.tensor import is_tensor
from yuloh._nests import Nest
from yuloh._ops.growing_lists import TensorArray

NUMBERS: Final = (int, float, complex, Dim)


@dataclass(frozen=True)
class _Form:
    outlines: tuple[Outline, ...]


def joined(join: Callable[[Nest, Nest], Nest], first: Nest, second: Nest) -> Nest:
    """Return a nest of `join` of the leaves, and of the parts whose structures differ."""
    if isinstance(first, Mapping) and isinstance(second, Mapping) and first.keys() == second.keys():
        return {key: joined(join, first[key], second[key]) for key in first}
    plain = all(
        isinstance(x, list | tuple) and not isinstance(x, TensorArray) for x in (first, second)
    )
    if not plain or len(first) != len(second):
        return join(first, second)
    items = [joined(join, a, b) for a, b in zip(first, second, strict=True)]
    return first._make(items) if hasattr(first, "_make") else type(first)(items)


def mapped(function: Callable[[Nest], Nest], nest: Nest) -> Nest:
    """Return a nest of `function` of the leaves."""
    return joined(lambda leaf, _: function(leaf), nest, nest)


def described(leaf: Nest) -> str:
    """Return the words for part of a nest in an error."""
    if is_tensor(leaf):
        return f"a {leaf._type} tensor"
    if isinstance(leaf, TensorArray):
        return "a tensor array"
    if isinstance(leaf, Mapping):
        return f"the keys {list(leaf)}"
    return f"{len(leaf)} items" if isinstance(leaf, list | tuple) else repr(leaf)


def same(a: Nest, b: Nest) -> bool:
    """Return whether two leaves are one object, or equal plain values."""
    return a is b or (
        type(a) is type(b) and isinstance(a, (*NUMBERS, str, bytes, _Form)) and a == b
    )


def apart(nest: Nest) -> Nest:
    """Return `nest` with dense parts in place of each sparse or sharded tensor."""

    def parts(leaf: Nest) -> Nest:
        if not is_tensor(leaf) or compound_of(leaf) is None:
            return leaf
        dense, outlines = flatten([leaf])
        return _Form(outlines), *dense

    return mapped(parts, nest)


def together(nest: Nest) -> Nest:
    """Undo `apart`."""
    if isinstance(nest, Mapping):
        return {key: together(item) for key, item in nest.items()}
    if not isinstance(nest, list | tuple) or isinstance(nest, TensorArray):
        return nest
    if nest and isinstance(nest[0], _Form):
        return unflatten(nest[1:], nest[0].outlines)[0]
    items = list(map(together, nest))
    return nest._make(items) if hasattr(nest, "_make") else type(nest)(items)
