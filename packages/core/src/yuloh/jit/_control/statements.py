"""An `if` and a loop on tensors, as nodes that carry whatever their blocks change."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Final, NamedTuple

from yuloh._engine.modes import modes
from yuloh._engine.storage import Storage, alias_of
from yuloh._ops.control import cond, while_loop
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.jit._control.exits import RESULT, RETURNED, SKIP
from yuloh.jit._control.scopes import (
    Grows,
    Leaf,
    ListPlace,
    Parts,
    Place,
    Scope,
    in_scope,
    outer_storage,
)
from yuloh.jit._tracing.effects import raise_if
from yuloh.jit._tracing.holders import ABSENT
from yuloh.jit._tracing.watch import Watch, unwatched

Block = Callable[[], object]


def _fail_if(scope: Scope, failed: Tensor, error: BaseException) -> None:
    """Have each run raise `error`. An export has no way to, and leaves the check out."""
    if scope.watch.handlers:
        raise scope.refuse("whether it raises an exception inside a try depends on a tensor")
    if scope.watch.effects is not None or (modes.tracer is not None and modes.tracer.hides_dims):
        error.add_note(f"It was raised at {scope.line}")
        raise_if(failed, error)


def _unshare(scope: Scope, result: Leaf, sources: Sequence[Storage | None]) -> None:
    shared = [storage for storage in sources if storage is not None]
    if shared and scope.watch.effects is not None and isinstance(result, Tensor):
        scope.watch.effects.unshare([alias_of(result).storage, *shared], scope.line)


def _named(scope: Scope, place: Place | None) -> str:
    return "the result" if place is None or scope.name_of(place) == RESULT else str(place)


class _Raises(BaseException):
    """Says that one branch ends in a `raise`."""

    def __init__(self, error: BaseException, side: int) -> None:
        super().__init__()
        self.error: Final = error
        self.side: Final = side


class _Path(NamedTuple):
    """What one branch has done."""

    changes: dict[Hashable, Parts]  # by the identity of the place; None is the branch's own value
    storages: dict[int, Storage | None]  # by the id of a leaf, the outer memory that it shares
    has_returned: bool
    has_left: bool  # by any jump


class _Branches:
    """Traces both blocks from the same state, and joins the states that they leave."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._paths: list[_Path] = []
        self._places: dict[Hashable, Place] = {}
        self._joined: list[tuple[Place | None, Parts, Parts]] = []
        self._lost: list[tuple[Place, str]] = []

    def _trace(self, block: Block) -> list[Leaf]:
        scope = self._scope
        with scope.path():
            try:
                value = block()
            except Exception as error:
                if error is scope.watch.raised:
                    raise _Raises(error, len(self._paths)) from None
                raise
            with unwatched():
                places = scope.changes()
                flags = [scope.name_of(place) or "" for place in places if place.get() is True]
                kept: dict[Hashable, Place] = {
                    p.identity: p for p in places if not scope.is_temporary(p)
                }
                self._places |= kept
                changes: dict[Hashable, Parts] = {None: scope.parts(value)}
                changes |= {key: scope.parts(place.get()) for key, place in kept.items()}
                leaves = [leaf for parts in changes.values() for leaf in parts.leaves]
                storages = {id(leaf): outer_storage(leaf) for leaf in leaves}
        has_left = any(flag.startswith((RETURNED, SKIP)) for flag in flags)
        self._paths.append(_Path(changes, storages, RETURNED in flags, has_left))
        return leaves

    def _matched(self, place: Place | None, sides: list[Parts]) -> list[Parts] | None:
        """Return the two values in a form that can be joined, if there is one."""
        scope = self._scope
        if sides[0].fits(sides[1]):
            return sides
        name = None if place is None else scope.name_of(place)
        for index, path in enumerate(self._paths):
            absent = sides[index].value is ABSENT
            if name == RESULT:
                unread = absent
            else:
                unread = name is not None and (path.has_returned or (absent and path.has_left))
            if unread and sides[1 - index].value is not ABSENT:
                return [sides[1 - index].blank() if i == index else sides[i] for i in (0, 1)]
        if all(side.is_list_of_tensors for side in sides):
            if isinstance(place, ListPlace):
                raise Grows(place)
            return [Parts(None, 0, [side.with_leaves(side.leaves)]) for side in sides]
        return None

    def _reconcile(self) -> tuple[list[Leaf], list[Leaf]]:
        scope, first, second = self._scope, list[Leaf](), list[Leaf]()
        for key, place in {None: None, **self._places}.items():
            old = scope.parts(None if place is None else place.get())
            sides = [path.changes.get(key, old) for path in self._paths]
            matched = self._matched(place, sides)
            if matched is not None:
                a, b = matched
                self._joined.append((place, a, b))
                first += a.widened_to(b)
                second += b.widened_to(a)
                continue
            reason = f"{_named(scope, place)} is {sides[0]} or {sides[1]}, as a tensor decides"
            if place is None or scope.name_of(place) == RESULT:
                raise scope.refuse(reason)
            self._lost.append((place, reason))
        return first, second

    def _storage(self, path: _Path, leaf: Leaf) -> Storage | None:
        if id(leaf) in path.storages or not isinstance(leaf, Tensor):
            return path.storages.get(id(leaf))
        return alias_of(leaf).storage

    def run(self, pred: Tensor, then: Block, otherwise: Block) -> object:
        """Add the node, and return the value of the block that it picks."""
        scope, value = self._scope, None
        blocks = lambda: self._trace(then), lambda: self._trace(otherwise)
        leaves = iter(cond(pred, *blocks, reconcile=self._reconcile))
        with unwatched():
            for place, a, b in self._joined:
                results = [next(leaves) for _ in a.leaves]
                for result, *sources in zip(results, a.leaves, b.leaves, strict=True):
                    if result is not sources[0]:
                        _unshare(scope, result, list(map(self._storage, self._paths, sources)))
                new = a.value if a.value is b.value is not None else a.with_leaves(results)
                if place is None:
                    value = new
                else:
                    place.set(new)
            for place, reason in self._lost:
                scope.undefine(place, reason)
        return value


def branch(
    watch: Watch, pred: Tensor, blocks: tuple[Block, Block], temporaries: Sequence[str] = (),
    roots: Sequence[object] = (),
) -> object:  # fmt: skip
    """Do the first of `blocks` if `pred` holds, and else the second. Return its value."""

    def trace(scope: Scope) -> object:
        try:
            return _Branches(scope).run(pred, *blocks)
        except _Raises as raises:
            side = raises.side
            _fail_if(scope, ~pred if side else pred, raises.error)
        return blocks[1 - side]()

    return in_scope(watch, (*blocks, *roots), temporaries, trace)


class _Again(BaseException):
    """Says that a round changes more than the loop carries. `mends` see to that."""

    def __init__(self, mends: list[Callable[[], None]]) -> None:
        super().__init__()
        self.mends: Final = mends


class _Loop:
    """Traces a round until the loop carries all that a round changes."""

    def __init__(self, pred: Tensor, round: Callable[[], Tensor]) -> None:
        self._pred, self._round = pred, round
        self._carried: dict[Hashable, Place] = {}
        self._lost: set[Hashable] = set()

    def _mend(
        self, scope: Scope, place: Place, old: Parts, new: Parts
    ) -> Callable[[], None] | None:
        """Return what to do before the loop so that it can carry `place`, if anything."""
        key = place.identity

        def carry(start: Callable[[], object]) -> Callable[[], None]:
            def mend() -> None:
                place.set(start())
                self._carried[key] = place

            return mend

        def lose() -> None:
            reason = (
                f"a round of a loop on a tensor turns {_named(scope, place)} from {old} to {new}"
            )
            self._carried.pop(key, None)
            self._lost.add(key)
            scope.undefine(place, reason)
            if scope.name_of(place) == RESULT:
                raise scope.refuse(reason)

        if old.value is ABSENT and scope.name_of(place):
            unread = scope.is_temporary(place) or key in self._lost
            return None if unread else carry(lambda: new.with_leaves(new.blank().leaves))
        if old.fits(new):
            spread = any(
                not isinstance(a, Tensor) and isinstance(b, Tensor) and b.ndim
                for a, b in zip(old.leaves, new.leaves, strict=True)
            )
            if spread:
                return carry(lambda: old.with_leaves(old.widened_to(new)))
            return None if key in self._carried else carry(place.get)
        if old.is_list_of_tensors and new.is_list_of_tensors:
            if isinstance(place, ListPlace):
                raise Grows(place)
            return carry(lambda: TensorArray(place.get()))
        return lose

    def _trace(self, scope: Scope, starts: dict[Hashable, Parts], leaves: list[Leaf]) -> list[Leaf]:
        stream = iter(leaves)
        with scope.path():
            with unwatched():
                for key, start in starts.items():
                    self._carried[key].set(start.with_leaves([next(stream) for _ in start.leaves]))
            try:
                pred = self._round()
            except Exception as error:
                if error is scope.watch.raised:
                    raise scope.refuse(f"every round of this loop raises {error!r}") from None
                raise
            with unwatched():
                places = {place.identity: place for place in scope.changes()} | self._carried
                for key, start in starts.items():
                    new = places[key].get()
                    remade = isinstance(start.value, TensorArray) and type(new) is list
                    if remade and TensorArray.fits(new):
                        places[key].set(TensorArray(new))
                news = {key: scope.parts(place.get()) for key, place in places.items()}
        with unwatched():
            olds = {key: scope.parts(place.get()) for key, place in places.items()}
            mends = [
                self._mend(scope, place, olds[key], news[key]) for key, place in places.items()
            ]
        if any(mends):
            raise _Again([mend for mend in mends if mend is not None])
        results = [leaf for key in starts for leaf in news[key].leaves]
        for given, result in zip(leaves, results, strict=True):
            written = isinstance(given, Tensor) and given._alias and given._alias.storage.version
            if written and result is not given and scope.watch.effects is not None:
                raise scope.refuse("this loop both changes a tensor in place and replaces it")
        return [pred, *results]

    def run(self, scope: Scope) -> bool:
        """Try to add the node. Return False if more has to be carried."""
        starts = {key: scope.parts(place.get()) for key, place in self._carried.items()}
        leaves = [leaf for start in starts.values() for leaf in start.leaves]
        try:
            _, *results = while_loop(
                lambda pred, *_: pred,
                lambda _, *given: self._trace(scope, starts, list(given)),
                [self._pred, *leaves],
            )
        except _Again as again:
            for mend in again.mends:
                mend()
            return False
        for start, result in zip(leaves, results, strict=True):
            if isinstance(start, Tensor) and result is not start:
                _unshare(scope, result, [alias_of(start).storage])
        stream = iter(results)
        for key, start in starts.items():
            self._carried[key].set(start.with_leaves([next(stream) for _ in start.leaves]))
        return True

    def forget_lists(self) -> None:
        """Stop carrying the contents of lists, one of which has become a tensor array."""
        self._carried = {k: p for k, p in self._carried.items() if not isinstance(p, ListPlace)}


def loop(
    watch: Watch, pred: Tensor, round: Callable[[], Tensor], temporaries: Sequence[str],
    roots: Sequence[object],
) -> None:  # fmt: skip
    """Do `round`, which returns the next `pred`, for as long as `pred` holds."""
    tracing = _Loop(pred, round)

    def attempt(scope: Scope) -> bool:
        try:
            return tracing.run(scope)
        except Grows:
            tracing.forget_lists()
            raise

    while not in_scope(watch, roots, temporaries, attempt):
        pass
