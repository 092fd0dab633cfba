"""What an optimizer remembers about each parameter, and how that is saved and found again."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Final, NamedTuple, TypeAlias

import numpy as np

from yuloh._array.dtypes import DType, working
from yuloh._array.protocol import ArrayType, array_type
from yuloh._array.shapes import Shape
from yuloh._engine.basics import as_type, copy, filled
from yuloh._engine.elementwise import operand
from yuloh._engine.grads import wants_grad
from yuloh._engine.modes import Tensors, grad_mode, intercepting, tracing
from yuloh._engine.mutation import write
from yuloh._engine.tensor import fresh, from_host, shape_of, to_host
from yuloh._engine.tracer import unwatched
from yuloh._engine.views import detached, stretched
from yuloh._formats.shards import ShardedWeight
from yuloh._tensor import Tensor
from yuloh.optimizer._checks import Number
from yuloh.optimizer._update import Options

MASTER: Final = "master"
Saved: TypeAlias = dict[str, Tensor]  # one parameter's slots, and its master weight, by name
# Given a slot's name, the parameter and the slot, returns the slot as it is to be kept.
SlotLayout: TypeAlias = Callable[[str, Tensor, Tensor], Tensor]


class Slot(NamedTuple):
    """One tensor that an optimizer keeps for each parameter."""

    name: str
    start: Number = 0.0
    shape: Shape | None = None  # None for the parameter's shape and memory order
    dtype: DType | None = None  # None for the parameter's, but at least float32
    spread: bool = False  # one number, which Paddle's files repeat in the parameter's shape

    def saved_shape(self, param: Tensor) -> Shape:
        """Return the shape in a state dict."""
        return shape_of(param) if self.shape is None or self.spread else self.shape


def _moved(x: Tensor, like: Tensor) -> Tensor:
    return x if x.place == like.place else from_host(to_host(x).copy(), like.place)


def _started(slot: Slot, param: Tensor) -> Tensor:
    """Return a new tensor for `slot`, at its starting value."""
    dtype, type = slot.dtype or working(param.dtype), param._type
    if slot.shape is None and type is not array_type(type.shape, type.dtype, type.place):
        tensor = copy(as_type(detached(param), dtype))  # in its memory order, or sharded like it
    else:
        shape = type.shape if slot.shape is None else slot.shape
        tensor = filled(array_type(shape, dtype, param.place), 0)
        if not isinstance(slot.start, Tensor) and slot.start == 0:
            return tensor
    _restart(slot, tensor)
    return tensor


def _restart(slot: Slot, tensor: Tensor) -> None:
    start = operand(slot.start)
    write(tensor, start if start._type.weak else _moved(start[(0,) * start.ndim], tensor))


class State:
    """The slots and the master weight of one parameter. They are made outside any trace."""

    __slots__ = ("by_rows", "factor", "master", "options", "param", "slots", "tensors", "type")

    def __init__(
        self, param: Tensor, slots: Sequence[Slot], mastered: bool, old: State | None = None,
        layout: SlotLayout | None = None,
    ) -> None:  # fmt: skip
        self.param: Final = param
        self.type: ArrayType = fresh(param)._type
        self.by_rows: bool = False  # whether the last update was of only some rows
        self.factor: float = 1.0  # of the rate
        self.options: Options = {}  # those in which the parameter differs from its group
        self.slots: Final = slots
        dtype, kept = working(param.dtype), layout or (lambda name, param, tensor: tensor)
        with unwatched(), tracing(None), intercepting(), grad_mode(False):
            self.master: Final = (
                kept(MASTER, param, as_type(param, dtype))
                if mastered and dtype is not param.dtype
                else None
            )
            self.tensors: Final[Tensors] = tuple(
                kept(slot.name, param, _started(slot, param)) for slot in slots
            )
        if old is not None and old.type.shape == self.type.shape:
            self.load(old.saved(spread=False))

    def saved(self, spread: bool = True) -> Saved:
        """Return the live tensors. With `spread`, they have the shapes that files have."""
        with tracing(None), intercepting():
            found = {
                slot.name: copy(stretched(x[0], self.type.shape)) if spread and slot.spread else x
                for slot, x in zip(self.slots, self.tensors, strict=True)
            }
        return found if self.master is None else found | {MASTER: self.master}

    def load(self, saved: Saved) -> None:
        """Write in place, so that compiled steps see it. What `saved` lacks starts afresh."""
        with tracing(None), intercepting(), grad_mode(False):
            for slot, tensor in zip(self.slots, self.tensors, strict=True):
                value = saved.get(slot.name)
                if value is None or not value._type.size:
                    _restart(slot, tensor)
                else:
                    value = value[(0,) * value.ndim] if slot.spread else value
                    write(tensor, _moved(value, tensor))
            if self.master is not None:
                write(self.master, _moved(saved.get(MASTER, self.param), self.master))


def names_of(params: Iterable[Tensor]) -> list[str]:
    """Return the parameters' names, numbered where they would clash."""
    names, seen = [], Counter[str]()
    for param in params:
        name = param.name or "param"
        names.append(f"{name}@{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def flattened(states: Mapping[str, State]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return all slots under Paddle's keys, and the master weights by their parameters' names."""
    slots, masters = {}, {}
    for name, state in states.items():
        saved, stem = state.saved(), name
        if MASTER in saved:
            masters[name] = saved.pop(MASTER)
            stem = masters[name].name = f"{name}_fp32_master_0"
        for slot, tensor in saved.items():
            tensor.name = f"{stem}_{slot}_0"
            slots[tensor.name] = tensor
    return slots, masters


def sharded_slots(
    states: Iterable[State], weights: Mapping[str, ShardedWeight]
) -> dict[str, ShardedWeight]:
    """Return the slots of `states`, each placed in a whole as its parameter is in `weights`."""
    owners = {id(weight.local_tensor): weight for weight in reversed(list(weights.values()))}
    found = {}
    for state in states:
        if (owner := owners.get(id(state.param))) is None:
            raise ValueError(f"sharded_state_dict: the model's has no {state.param.name!r}")
        for slot, tensor in state.saved(spread=False).items():
            key = f"{owner.key}.{'w' if slot == MASTER else slot}_0"
            counts = any(s.name == slot and s.shape is not None for s in state.slots)
            found[key] = ShardedWeight.whole(key, tensor) if counts else owner.like(key, tensor)
    return found


def _as_tensor(key: str, value: object) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, np.ndarray):
        raise TypeError(f"the entry {key!r} must be a tensor, not {type(value).__name__}")
    return operand(value)


def regrouped(
    entries: Mapping[str, object], masters: Mapping[str, object], slots: Collection[str]
) -> dict[str, Saved]:
    """Undo `flattened`: return what was saved for each parameter, by the name it had then."""
    pattern = re.compile(rf"(.+?)(?:_fp32_master_\d+)?_({'|'.join(slots)})_\d+", re.DOTALL)
    found: dict[str, Saved] = defaultdict(dict)
    for key, value in entries.items():
        match = pattern.fullmatch(key) if slots else None
        if match is None:
            kept = ", ".join(slots) or "nothing"
            raise ValueError(f"the entry {key!r} is from another optimizer; this one keeps {kept}")
        found[match[1]][match[2]] = _as_tensor(key, value)
    for name, value in masters.items():
        found[name][MASTER] = _as_tensor(name, value)
    return dict(found)


_Shapes: TypeAlias = Mapping[str, Shape]


def _misfit(saved: Saved, shapes: _Shapes) -> str | None:
    """Return the first of the `saved` tensors that has the wrong shape."""
    return next((k for k, x in saved.items() if k in shapes and shape_of(x) != shapes[k]), None)


def _kind(name: str) -> str:
    """Return a generated name without its counter: "linear_.w_0" for "linear_7.w_0"."""
    layer, dot, rest = re.sub(r"_deepcopy_\d+|@\d+$", "", name).partition(".")
    return layer.rstrip("0123456789") + dot + rest


def _age(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d{1,18}", name)]


def _first_fit(
    old: Sequence[str], new: Sequence[str], saved: Mapping[str, Saved],
    shapes: Mapping[str, _Shapes],
) -> dict[str, str]:  # fmt: skip
    """Give each of `old` in turn the next of `new` that it fits."""
    rest, pairs = iter(new), {}
    for name in old:
        match = next((n for n in rest if _misfit(saved[name], shapes[n]) is None), None)
        if match is None:
            held = ", ".join(f"{k} {list(shape_of(x))}" for k, x in saved[name].items())
            raise ValueError(f"the state saved for {name!r} ({held}) fits no parameter")
        pairs[name] = match
    return pairs


def matched(
    saved: Mapping[str, Saved], params: Mapping[str, Tensor], shapes: Mapping[str, _Shapes]
) -> dict[str, str]:
    """Return the present name of each saved parameter.

    Generated names count layers from the start of the process, so a rebuilt model has other names,
    and may even have one layer's old name on another. The order of the counters stays the same.
    """
    trained = {name for name, param in params.items() if wants_grad(param)}
    if saved.keys() <= params.keys() or (trained and trained <= saved.keys()):
        for name in saved.keys() & params.keys():
            if (slot := _misfit(saved[name], shapes[name])) is not None:
                have, want = list(shape_of(saved[name][slot])), list(shapes[name][slot])
                raise ValueError(f"the saved {slot} of {name!r} has shape {have}, not {want}")
        if extra := [name for name in saved if name not in params]:
            warnings.warn(f"the optimizer has no parameters for the state of {extra}", stacklevel=3)
        return {name: name for name in saved if name in params}
    by_kind = set(map(_kind, saved)) <= set(map(_kind, params))
    buckets: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((saved, params)):
        for name in sorted(names, key=_age) if by_kind else names:
            buckets[_kind(name) if by_kind else ""][side].append(name)
    pairs: dict[str, str] = {}
    for old, new in buckets.values():
        if len(unfrozen := [name for name in new if name in trained]) >= len(old):
            new = unfrozen
        found = _first_fit(old, new, saved, shapes)
        backwards = _first_fit(old[::-1], new[::-1], saved, shapes)
        for name in old:
            if found[name] != backwards[name]:
                raise ValueError(
                    f"the state saved for {name!r} could belong to {found[name]!r} or to "
                    f"{backwards[name]!r}. Give the parameters their old names, or freeze those "
                    "that were not trained."
                )
        pairs |= found
    return pairs
