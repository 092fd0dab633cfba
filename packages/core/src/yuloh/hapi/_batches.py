"""How `Model` reads its data: into a loader, and each batch into inputs and labels."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import TypeAlias, TypeVar

import numpy as np

from yuloh._ops.creation import to_tensor
from yuloh._tensor import Tensor
from yuloh.io import DataLoader, Dataset, IterableDataset
from yuloh.nn import Layer

T = TypeVar("T")
Data: TypeAlias = Dataset[object] | Iterable[object]  # samples in a dataset, or else batches


def batches_of(
    data: Data | None, size: int, workers: int, shuffle: bool = False, drop_last: bool = False
) -> Iterable[object]:
    """Return a loader for a dataset. Anything else that can be iterated gives batches already."""
    if isinstance(data, Dataset):
        shuffle = shuffle and not isinstance(data, IterableDataset)
        return DataLoader(
            data, batch_size=size, shuffle=shuffle, drop_last=drop_last, num_workers=workers
        )
    if not isinstance(data, Iterable) or isinstance(data, Tensor | np.ndarray | str):
        raise TypeError(
            f"the data must be a Dataset, a DataLoader or batches, not {type(data).__name__}"
        )
    return data


def step_count(batches: Iterable[object], limit: int | None = None) -> int | None:
    """Return how many of `batches` will be read, if that is known."""
    try:
        known = len(batches) if isinstance(batches, Sized) else None
    except TypeError:
        known = None
    return min((count for count in (known, limit) if count is not None), default=None)


def listed(value: object) -> list[object]:
    """Return the items of a list or a tuple, none for None, and else the value alone."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def fields_of(batch: object) -> list[object]:
    """Return the fields of a batch in their order, flat, with tensors for arrays."""
    if isinstance(batch, Mapping | list | tuple):
        parts = list(batch.values() if isinstance(batch, Mapping) else batch)
        if not all(isinstance(part, str | bytes) for part in parts):  # text is one field
            return [field for part in parts for field in fields_of(part)]
    return arguments([batch])


def arguments(values: object) -> list[object]:
    """Return one value or several as a list, with tensors for arrays."""
    return [to_tensor(v) if isinstance(v, np.ndarray | np.generic) else v for v in listed(values)]


def sample_count(fields: Sequence[object]) -> int:
    """Return the length of the first field that has one."""
    return next((len(field) for field in fields if isinstance(field, Tensor) and field.ndim), 1)


def input_range(network: Layer) -> tuple[int, int]:
    """Return the fewest and the most arguments that `network` takes by position."""
    parameters = inspect.signature(network.forward).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    any_number = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    fewest = max(sum(p.default is p.empty for p in named), 1)
    return fewest, sys.maxsize if any_number else len(named)


def in_order_of_arguments(network: Layer, by_name: Mapping[str, T]) -> list[T]:
    """Return what is given for each of the first arguments of `network`."""
    names = list(inspect.signature(network.forward).parameters)[: len(by_name)]
    if set(names) != set(by_name):
        raise ValueError(f"Model: inputs has {list(by_name)}, but forward begins with {names}")
    return [by_name[name] for name in names]
