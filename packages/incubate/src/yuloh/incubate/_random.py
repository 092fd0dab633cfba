"""Several random states for one device, which a program switches between by number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, Literal, TypeAlias, overload

import yuloh
from yuloh.extend import PlaceLike, as_place, public

State: TypeAlias = Sequence[int]


@dataclass
class _Register:
    """The generator itself holds the state that is `current`."""

    states: list[State] = field(default_factory=lambda: [()])
    current: int = 0


_registers: Final[dict[object, _Register]] = {}


def _register(device: PlaceLike | None) -> _Register:
    return _registers.setdefault(as_place(device), _Register())


def _switch(index: int, device: PlaceLike | None) -> None:
    register = _register(device)
    if not isinstance(index, int) or not 0 <= index < len(register.states):
        raise ValueError(f"{index!r} is not the index of one of the {len(register.states)} states")
    [register.states[register.current]] = yuloh.get_rng_state(device)
    yuloh.set_rng_state([register.states[index]], device)
    register.current = index


@overload
def get_rng_state(
    device: PlaceLike | None = ..., use_index: Literal[False] = ...
) -> list[State]: ...
@overload
def get_rng_state(device: PlaceLike | None = ..., *, use_index: Literal[True]) -> list[int]: ...
@overload
def get_rng_state(device: PlaceLike | None, use_index: Literal[True]) -> list[int]: ...
def get_rng_state(
    device: PlaceLike | None = None, use_index: bool = False
) -> list[State] | list[int]:
    """Return a list with the random state of `device`, or with the index of the one in use."""
    return [_register(device).current] if use_index else list[State](yuloh.get_rng_state(device))


@public
def set_rng_state(
    state_list: Sequence[State] | Sequence[int],
    device: PlaceLike | None = None,
    use_index: bool = False,
) -> None:
    """Go on from what `get_rng_state` returned. A state that is left by index keeps its place."""
    if len(state_list) != 1 or isinstance(state_list[0], int) != use_index:
        raise ValueError(f"state_list must hold one {'index' if use_index else 'state'}")
    if isinstance(chosen := state_list[0], int):
        _switch(chosen, device)
    else:
        yuloh.set_rng_state([chosen], device)


@public
def register_rng_state_as_index(
    state_list: Sequence[State] | None = None, device: PlaceLike | None = None
) -> list[int]:
    """Keep a state, by default the present one, under a new index. Switch to it and return it."""
    register = _register(device)
    register.states += yuloh.get_rng_state(device)
    _switch(len(register.states) - 1, device)
    if state_list is not None:
        yuloh.set_rng_state(state_list, device)
    return [register.current]
