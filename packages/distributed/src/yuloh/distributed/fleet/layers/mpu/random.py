"""Named generators, so that the ranks with pieces of one tensor draw different numbers for them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, TypeAlias

import yuloh
from yuloh.distributed._group import default_group
from yuloh.distributed._objects import broadcasted
from yuloh.distributed.fleet.base import topology

__all__ = [
    "MODEL_PARALLEL_RNG", "RNGStatesTracker", "get_rng_state_tracker", "model_parallel_random_seed",
]  # fmt: skip

MODEL_PARALLEL_RNG: Final = "model_parallel_rng"
State: TypeAlias = Sequence[Sequence[int]]


def _own_seed(seed: int) -> int:
    """Return a seed that differs from `seed`, and between the ranks of one copy of the model."""
    groups = topology.current()
    return (seed + 1 + (groups.get_pp_mp_parallel_group().rank if groups else 0)) % (1 << 64)


class RNGStatesTracker:
    """Generators by name. The usual one starts, unless it is added, from `yuloh.seed` and the rank.

    Examples:
        >>> tracker = yuloh.distributed.fleet.meta_parallel.RNGStatesTracker()
        >>> tracker.add("dropout", 7)
        >>> with tracker.rng_state("dropout"):
        ...     noise = yuloh.rand([2])
        >>> _ = yuloh.seed(7)
        >>> noise.tolist() == yuloh.rand([2]).tolist()
        True
    """

    def __init__(self) -> None:
        self.states_: dict[str, State] = {}
        self.seeds_: set[int] = set()

    def reset(self) -> None:
        """Forget all generators."""
        self.states_, self.seeds_ = {}, set()

    def _started(self, seed: int) -> State:
        outer = yuloh.get_rng_state()
        yuloh.Generator().manual_seed(seed)
        state = yuloh.get_rng_state()
        yuloh.set_rng_state(outer)
        return state

    def add(self, name: str, seed: int) -> None:
        """Add a generator, with a name and a seed that no other has."""
        if seed in self.seeds_ or name in self.states_:
            raise ValueError(f"a generator has the name {name!r} or the seed {seed} already")
        self.states_[name] = self._started(seed)
        self.seeds_.add(seed)

    def get_states_tracker(self) -> dict[str, State]:
        """Return the state of each generator."""
        return dict(self.states_)

    def set_states_tracker(self, states: Mapping[str, State]) -> None:
        """Go on from what `get_states_tracker` returned."""
        self.states_ = dict(states)

    @contextlib.contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        """Draw from the generator `name` inside the block."""
        if name not in self.states_:
            if name != MODEL_PARALLEL_RNG:
                raise ValueError(f"no generator is named {name!r}; there are {list(self.states_)}")
            self.states_[name] = self._started(_own_seed(yuloh.Generator().initial_seed()))
        outer = yuloh.get_rng_state()
        yuloh.set_rng_state(self.states_[name])
        try:
            yield
        finally:
            self.states_[name] = yuloh.get_rng_state()
            yuloh.set_rng_state(outer)


_TRACKER: Final = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """Return the tracker that tensor-parallel layers and `recompute` use."""
    return _TRACKER


def model_parallel_random_seed(seed: int | None = None) -> None:
    """Seed the main generator alike on all ranks, and the tracker's differently on each piece."""
    if seed is None:
        seed = broadcasted(yuloh.Generator().seed(), default_group(), 0)
    _TRACKER.reset()
    _TRACKER.add(MODEL_PARALLEL_RNG, _own_seed(seed))
    yuloh.seed(seed)
