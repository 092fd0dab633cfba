"""From a list of samples to one batch, and from its arrays to tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from yuloh._array.dtypes import NumpyDType, as_dtype
from yuloh._array.places import Place
from yuloh._array.protocol import HostArray
from yuloh._engine.tensor import from_host, is_tensor, shape_of
from yuloh._engine.transfers import sent
from yuloh._ops.creation import to_tensor
from yuloh._ops.slicing import stack
from yuloh._tensor import Tensor

Allocate: TypeAlias = Callable[[tuple[int, ...], NumpyDType], HostArray]


def _kind(value: object) -> str:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, np.ndarray | np.generic | numbers.Number):
        return "numbers"
    if isinstance(value, Tensor):
        return "a Tensor"
    if isinstance(value, Mapping):
        return "a dict"
    return "a sequence" if isinstance(value, Sequence) else type(value).__name__


class Collation:
    """Stacks samples field by field. `indices` name them in errors; `empty` gives the memory."""

    def __init__(self, indices: Sequence[object] | None = None, empty: Allocate = np.empty) -> None:
        self._indices, self._empty = indices, empty

    def _agree(self, field: str, what: str, values: Sequence[object]) -> None:
        if values.count(values[0]) != len(values):
            odd = next(i for i, value in enumerate(values) if value != values[0])
            first, other = (self._name(i, field) for i in (0, odd))
            shown = [list(v) if isinstance(v, tuple) else v for v in (values[0], values[odd])]
            raise ValueError(
                f"DataLoader: the batch is ragged: {first} {what} {shown[0]}, but {other} {what} "
                f"{shown[1]}. Make the samples alike, or pass a collate_fn."
            )

    def _name(self, position: int, field: str) -> str:
        if self._indices is None:
            return f"batch[{position}]{field}"
        return f"dataset[{self._indices[position]!r}]{field}"

    def _stacked(self, values: Sequence[Any], field: str) -> HostArray:
        if not any(isinstance(value, np.ndarray) for value in values):
            return np.array(values)
        arrays = [np.asarray(value) for value in values]
        self._agree(field, "has shape", [array.shape for array in arrays])
        dtype = np.result_type(*{array.dtype for array in arrays})
        batch = self._empty((len(arrays), *arrays[0].shape), dtype)
        for position, array in enumerate(arrays):
            batch[position] = array
        return batch

    def __call__(self, values: Sequence[Any], field: str = "") -> object:  # samples hold anything
        if not len(values):
            raise ValueError("DataLoader: a batch has no samples")
        if len(set(map(type, values))) > 1:
            self._agree(field, "is", [_kind(value) for value in values])
        first = values[0]
        match _kind(first):
            case "numbers":
                return self._stacked(values, field)
            case "text":
                return list(values)
            case "a Tensor":
                self._agree(field, "has shape", [shape_of(value) for value in values])
                self._agree(field, "is", [value.dtype.label for value in values])
                return stack(values)
            case "a dict":
                self._agree(field, "has the keys", [set(value) for value in values])
                return {k: self([value[k] for value in values], f"{field}[{k!r}]") for k in first}
            case "a sequence":
                self._agree(field, "has length", [len(value) for value in values])
                columns = enumerate(zip(*values, strict=True))
                return [self(column, f"{field}[{i}]") for i, column in columns]
        raise TypeError(
            f"DataLoader: {self._name(0, field)} is {_kind(first)}, but a batch is made of arrays, "
            "tensors, numbers and text, in lists and dicts. Convert it, or pass a collate_fn."
        )


def default_collate_fn(batch: Sequence[object]) -> Any:  # shaped like one sample
    """Stack each field of the samples along a new first axis, as a loader does by default.

    Numbers and arrays give an array, tensors a tensor, and text a list.

    Examples:
        >>> yuloh.io.default_collate_fn([(1, "a"), (2, "b")])
        [array([1, 2]), ['a', 'b']]
    """
    return Collation()(batch)


def as_tensors(batch: object, place: Place, *, owned: bool) -> object:
    """Return `batch` with tensors for its arrays. They take over the memory if it is `owned`."""
    if isinstance(batch, np.ndarray) and batch.dtype.kind not in "OSUMm":
        if (owned or place.is_gpu_place()) and batch.dtype.isnative:
            take = sent if place.is_gpu_place() else from_host
            return take(batch.view(as_dtype(batch.dtype).numpy), place)
        return to_tensor(batch, place=place)
    if is_tensor(batch):
        return batch if batch.place == place else to_tensor(batch, place=place)
    if isinstance(batch, Mapping):
        return {key: as_tensors(value, place, owned=owned) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return [as_tensors(value, place, owned=owned) for value in batch]
    return batch
