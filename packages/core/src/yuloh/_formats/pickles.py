"""The two forms in which Paddle pickles tensors: as a state dict, or as pairs inside any object."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, Final, TypeAlias, TypeGuard

import numpy as np

from yuloh._array import dtypes
from yuloh._array.protocol import HostArray
from yuloh._engine.tensor import is_tensor, to_host
from yuloh._formats.files import FormatError, checked_shape, damaged
from yuloh._formats.sparse_records import as_record, from_record
from yuloh._ops.generators import GeneratorState
from yuloh._tensor import Tensor
from yuloh._tensor.size import Size

NAME_TABLE: Final = "StructuredToParameterName@@"
_PIECES_TABLE: Final = "UnpackBigParamInfor@@"
_PIECE_BYTES: Final = 2**30 - 1  # the most that Paddle puts in one array under protocols 2 and 3

# Paddle stores bits for the dtypes that NumPy lacks, and reads any uint16 as bfloat16. A note on
# the stored dtype, which Paddle ignores, keeps what it would lose.
_STORED_AS: Final[dict[dtypes.DType, dtypes.NumpyDType]] = {
    dtypes.bfloat16: np.dtype(np.uint16),
    dtypes.uint16: np.dtype(np.uint16, metadata={"dtype": "uint16"}),
    dtypes.float8_e4m3fn: np.dtype(np.int8, metadata={"dtype": "float8_e4m3fn"}),
    dtypes.float8_e5m2: np.dtype(np.int8, metadata={"dtype": "float8_e5m2"}),
}

# Turns the values of a stored tensor, in their true dtype, and its name into what the caller gets.
Maker: TypeAlias = Callable[[HostArray, str | None], object]


def _stored(tensor: Tensor) -> HostArray:
    array = np.asarray(to_host(tensor), order="C")
    return array.view(_STORED_AS.get(tensor.dtype, array.dtype))


def true_values(array: HostArray) -> HostArray:
    """Return a stored array in the dtype that its tensor had."""
    note = dict(array.dtype.metadata or {}).get("dtype")
    note = note if isinstance(note, str) else None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    for dtype, stored in _STORED_AS.items():
        if array.dtype == stored and note == dict(stored.metadata or {}).get("dtype"):
            return array.view(dtype.numpy)
    return array


def _inside(root: object) -> Iterator[object]:
    """Yield `root` and all that its containers hold, each container once."""
    seen, waiting = set(), [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict | list | tuple):
            if id(item) in seen:
                continue
            seen.add(id(item))
            waiting += item.values() if isinstance(item, dict) else item
        yield item


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], protocol: int, refused: Mapping[type, str]) -> None:
        super().__init__(file, protocol)
        self._refused = refused

    def reducer_override(self, obj: object) -> Any:  # what `__reduce__` returns, or NotImplemented
        if is_tensor(obj) and obj.is_sparse():
            return as_record(obj).__reduce__()
        if is_tensor(obj):
            return tuple, ((obj.name, _stored(obj)),)
        if isinstance(obj, GeneratorState | Size):  # so that the file names no class of ours
            return tuple, (tuple(obj),)
        for kind, advice in self._refused.items():
            if isinstance(obj, kind):
                raise ValueError(f"a {type(obj).__name__} cannot be saved. {advice}")
        return NotImplemented


def _split_big_arrays(state: dict[object, object]) -> None:
    table = {}
    for key, array in list(state.items()):
        if isinstance(array, np.ndarray) and array.nbytes > _PIECE_BYTES:
            flat, count = array.reshape(-1), _PIECE_BYTES // array.itemsize
            starts = enumerate(range(0, flat.size, count))
            pieces = {f"{key}@@.{i}": flat[start : start + count] for i, start in starts}
            del state[key]
            state.update(pieces.items())
            table[key] = {"OriginShape": array.shape, "slices": list(pieces)}
    if table:
        state[_PIECES_TABLE] = table


def write_pickle(obj: object, file: IO[bytes], protocol: int, refused: Mapping[type, str]) -> None:
    """Write `obj` as `paddle.save` would. `refused` has advice for each class that is not saved."""
    pickler = _Pickler(file, protocol, refused)
    if isinstance(obj, dict) and all(
        (is_tensor(value) and not value.is_sparse())
        or (isinstance(value, dict) and not any(map(is_tensor, _inside(value))))
        for value in obj.values()
    ):
        names = {key: value.name for key, value in obj.items() if is_tensor(value)}
        # The memo would hold a copy of every array until the end.
        pickler.fast = len(names) == len(obj)
        obj = {key: _stored(value) if key in names else value for key, value in obj.items()}
        obj[NAME_TABLE] = names
        if protocol < 4:
            _split_big_arrays(obj)
    pickler.dump(obj)


def _is_numeric(value: object) -> TypeGuard[HostArray]:
    return isinstance(value, np.ndarray) and value.dtype.newbyteorder("=") in dtypes.FROM_NUMPY


def _is_pair(value: object) -> TypeGuard[tuple[str, HostArray]]:
    if type(value) is not tuple or len(value) != 2:
        return False
    return isinstance(value[0], str) and _is_numeric(value[1])


def _join_big_arrays(state: dict[object, object]) -> None:
    table = state.pop(_PIECES_TABLE)
    # One array under many names would be copied once for each.
    unused = {id(value) for value in state.values()}
    if not (isinstance(table, dict) and all(isinstance(row, dict) for row in table.values())):
        raise damaged("its table of large arrays is no table")
    joined = {}
    for key, row in table.items():
        shape, names = checked_shape(row.get("OriginShape")), row.get("slices")
        if not (isinstance(names, list) and names and all(isinstance(n, str) for n in names)):
            raise damaged(f"the pieces of {key!r} have no names")
        pieces = []
        for name in names:
            if not _is_numeric(piece := state.pop(name, None)) or id(piece) not in unused:
                raise damaged(f"the piece {name!r} is missing")
            unused.remove(id(piece))
            pieces.append(piece.reshape(-1))
        if sum(p.size for p in pieces) != math.prod(shape) or len({p.dtype for p in pieces}) > 1:
            raise damaged(f"the pieces of {key!r} do not add up to the shape {list(shape)}")
        whole, end = np.empty(math.prod(shape), pieces[0].dtype), math.prod(shape)
        while pieces:  # each is freed as soon as it is copied
            piece = pieces.pop()
            whole[end - piece.size : end] = piece
            end -= piece.size
        joined[key] = whole.reshape(shape)
    state.update(joined)


def _with_tensors(root: object, make: Maker) -> object:
    """Return `root` with tensors for its pairs or, if it has none, for its arrays."""
    paired = any(map(_is_pair, _inside(root)))
    done: dict[int, tuple[object, object]] = {}  # holds the original, so that its id stays its own

    def visit(item: object) -> object:
        if id(item) in done:
            return done[id(item)][1]
        result = item
        if _is_pair(item):
            result = make(true_values(item[1]), item[0])
        elif _is_numeric(item) and not paired:
            result = make(true_values(item), None)
        elif isinstance(item, tuple):
            parts = [visit(part) for part in item]
            if any(new is not old for new, old in zip(parts, item, strict=True)):
                result = getattr(type(item), "_make", tuple)(parts)
        elif isinstance(item, dict):
            done[id(item)] = item, item  # it may hold itself
            item.update([(key, visit(value)) for key, value in item.items()])
            result = from_record(item)
        elif isinstance(item, list):
            done[id(item)] = item, item
            item[:] = [visit(part) for part in item]
        else:
            return item
        done[id(item)] = item, result
        return result

    try:
        return visit(root)
    except RecursionError:
        raise FormatError("nests its containers too deeply") from None


def from_pickled(obj: object, make: Maker, *, keep_name_table: bool = False) -> object:
    """Return an unpickled object, which is used up, with its tensors restored."""
    if isinstance(obj, dict) and _PIECES_TABLE in obj:
        _join_big_arrays(obj)
    if not (isinstance(obj, dict) and NAME_TABLE in obj):
        return _with_tensors(obj, make)
    names = obj[NAME_TABLE] if keep_name_table else obj.pop(NAME_TABLE)
    if not (isinstance(names, dict) and all(isinstance(name, str) for name in names.values())):
        raise damaged("its table of names is no table")
    made: dict[int, tuple[object, object]] = {}
    for key, name in list(names.items()):
        if _is_numeric(array := obj.get(key)):
            if id(array) not in made:
                made[id(array)] = array, make(true_values(array), name)
            obj[key] = made[id(array)][1]
    return obj
