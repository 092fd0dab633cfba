"""Flattening nests of lists, tuples and dicts. A dict's leaves go in the order of its keys."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from yuloh._nests import Nest, map_structure


def is_sequence(seq: object) -> bool:
    """Tell whether `seq` is a list, a tuple or a dict, and so no leaf."""
    return isinstance(seq, list | tuple | Mapping)


def flatten(nest: Nest) -> list[Nest]:
    """Return the leaves of `nest`.

    Examples:
        >>> yuloh.utils.flatten({"b": [2, (3,)], "a": 1})
        [1, 2, 3]
    """
    if not is_sequence(nest):
        return [nest]
    parts = [nest[key] for key in sorted(nest)] if isinstance(nest, Mapping) else nest
    return [leaf for part in parts for leaf in flatten(part)]


def to_sequence(nest: Nest) -> Nest:
    """Return `nest`, in a list if it is a leaf."""
    return nest if is_sequence(nest) else [nest]


def _filled(nest: Nest, leaves: Iterator[object]) -> Nest:
    if isinstance(nest, Mapping):
        values = {key: _filled(nest[key], leaves) for key in sorted(nest)}
        return {key: values[key] for key in nest}
    if not is_sequence(nest):
        return next(leaves)
    items = [_filled(part, leaves) for part in nest]
    return nest._make(items) if hasattr(nest, "_make") else type(nest)(items)


def pack_sequence_as(structure: Nest, flat_sequence: Iterable[object]) -> Nest:
    """Undo `flatten`: return a nest like `structure` with these leaves."""
    leaves, wanted = list(flat_sequence), len(flatten(structure))
    if len(leaves) != wanted:
        raise ValueError(f"the structure has {wanted} leaves, but {len(leaves)} were given")
    return _filled(structure, iter(leaves))


def assert_same_structure(nest1: Nest, nest2: Nest, check_types: bool = True) -> None:
    """Raise unless the nests have one shape and, with `check_types`, the same containers."""
    outlines = [map_structure(lambda _: None, nest) for nest in (nest1, nest2)]
    for pair in (outlines, outlines[::-1]):  # each way, since a leaf of the first matches anything
        map_structure(lambda *_: None, *pair)
    if check_types and outlines[0] != outlines[1]:
        raise TypeError("one nest has a list where the other has a tuple")
