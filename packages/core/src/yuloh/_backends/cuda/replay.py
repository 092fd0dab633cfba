"""Replaying a program's launches as CUDA graphs.

A graph holds addresses and numbers, so it takes only the actions whose words stay the same from
call to call: those on weights, state and temporaries. The few that touch a result, a batch or a
changing number are launched between the graphs, as are steps that need the host. So nothing is
copied, and no call can overwrite the results of another.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Final, NamedTuple, TypeAlias

from yuloh._backends.cuda import driver
from yuloh._backends.cuda.card import Card
from yuloh._backends.cuda.libraries import driver_library

# An action gets one word for each array of the run: its address, or its bits if it is a number.
Action: TypeAlias = Callable[[Sequence[int]], None]
# The last words of a run: the arena, the libraries' part of that, the stream, and a zero.
ARENA, WORKSPACE, STREAM = -4, -3, -2

_FEWEST_ACTIONS: Final = 16  # of a program, which leaves single operations alone
_SHORTEST_GRAPH: Final = 3
_CALM_CALLS: Final = 2  # that repeat the words of the one before, until it is worth capturing
_RESTLESS_CALLS: Final = 100  # a word that changes twice within so many is kept out of graphs
_RELAXED: Final = 2  # a capture that forbids nothing to other threads, nor to finalizers in this


class Bound(NamedTuple):
    """An action, the words that it reads, and whether it does nothing but launch kernels."""

    action: Action
    slots: frozenset[int]
    captures: bool


def is_worth_replaying(work: Sequence[Bound]) -> bool:
    """Return whether a program should be given a `Replay`."""
    wanted = os.environ.get("YULOH_CUDA_GRAPHS") != "0"
    return wanted and sum(item.captures for item in work) >= _FEWEST_ACTIONS


class _Graph:
    """An action that does what `actions` do with these `words`. Making it runs nothing."""

    def __init__(self, card: Card, actions: Sequence[Action], words: Sequence[int]) -> None:
        library, recorder, graph = driver_library(), card.recorder, ctypes.c_void_p()
        words = list(words)
        words[STREAM] = recorder.handle
        driver.call("cuStreamBeginCapture_v2", recorder.pointer, _RELAXED)
        try:
            try:
                for action in actions:
                    action(words)
            finally:
                status = library.cuStreamEndCapture(recorder.pointer, ctypes.byref(graph))
            if status:
                raise driver.failure(status)
            self._graph = driver.handle("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
        finally:
            if graph.value:
                library.cuGraphDestroy(graph)
        driver.destroy_with(self, library.cuGraphExecDestroy, self._graph)

    def __call__(self, words: Sequence[int]) -> None:
        driver.call("cuGraphLaunch", self._graph, ctypes.c_void_p(words[STREAM]))


class Replay:
    """Watches the calls of one program in one stream. Its first words are so many `inputs`."""

    def __init__(
        self, card: Card, work: Sequence[Bound], inputs: int, outputs: Collection[int]
    ) -> None:
        self._card, self._work = card, work
        self._plain = [item.action for item in work]
        self._chosen: list[Action] | None = None
        self._watched, self._loose = [*range(inputs), ARENA], set(outputs)
        self._seen: list[int] = []
        self._changed_at: dict[int, int] = {}
        self._calls = self._calm = 0
        self._refused = False

    def actions(self, words: Sequence[int]) -> Sequence[Action]:
        """Return what to do for a call with these `words`. The card is entered and locked."""
        if self._refused:
            return self._plain
        self._calls += 1
        if [words[slot] for slot in self._watched] != self._seen:
            self._note_changes(words)
        elif self._chosen is None:
            self._calm += 1
            if self._calm >= _CALM_CALLS:
                with self._card.capturing:
                    self._capture(words)
        return self._chosen or self._plain

    def _note_changes(self, words: Sequence[int]) -> None:
        for slot, before in zip(self._watched, self._seen, strict=False):
            if words[slot] != before and slot != ARENA:
                if self._calls - self._changed_at.get(slot, -_RESTLESS_CALLS) < _RESTLESS_CALLS:
                    self._loose.add(slot)
                self._changed_at[slot] = self._calls
        self._watched = [slot for slot in self._watched if slot not in self._loose]
        self._seen = [words[slot] for slot in self._watched]
        self._chosen, self._calm = None, 0

    def _is_steady(self, item: Bound) -> bool:
        return item.captures and self._loose.isdisjoint(item.slots)

    def _capture(self, words: Sequence[int]) -> None:
        chosen: list[Action] = []
        try:
            for steady, items in itertools.groupby(self._work, self._is_steady):
                actions = [item.action for item in items]
                whole = steady and len(actions) >= _SHORTEST_GRAPH
                chosen += [_Graph(self._card, actions, words)] if whole else actions
        except (RuntimeError, MemoryError) as error:
            self._refused = True
            warnings.warn(
                f"a compiled step could not become a CUDA graph ({error}), so its kernels are "
                "launched one by one",
                RuntimeWarning,
                stacklevel=1,
            )
        else:
            self._chosen = chosen
