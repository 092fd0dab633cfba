"""Merge loops, so that memory is read once and temporaries are never written."""

from __future__ import annotations

import math
from collections import Counter
from typing import Final

from yuloh._array.dtypes import working
from yuloh._compiler.expressions import Expr, cast, load, make, rewritten
from yuloh._compiler.memory import Buffer
from yuloh._compiler.steps import Loop, Step, Store, Template

# A fold can feed later stores of its loop only if one thread takes the whole row, from its cache.
LONGEST_ROW: Final = 1 << 16
SHORT_ROW: Final = 4  # many rows as short as this are better folded side by side
_MANY_ROWS: Final = 256
_MOST_OPERANDS: Final = 48
_MOST_PARTS: Final = 400
_LOOK_BACK: Final = 16


def _must_follow(late: Step, early: Step) -> bool:
    written, before = late.written_buffers, early.written_buffers
    return (
        not (late.read_buffers.isdisjoint(before) and written.isdisjoint(early.read_buffers))
    ) or any(not buffer.in_pieces for buffer in written & before)


def _share_data(a: Loop, b: Loop) -> bool:
    """Return whether one pass for both would save a pass over something as large as `a`."""
    common = (a.read_buffers & b.read_buffers) | (a.read_buffers & b.written_buffers)
    return any(buffer.size >= min(math.prod(a.shape), 2) for buffer in common)


def _stretched(store: Store, loop: Loop) -> Store | None:
    """Return `store` in the shape of `loop`. It may be a store of one value for each row."""
    shape = store.target.shape
    if shape == loop.shape:
        return store
    rows = {s.still_axes for s in loop.stores}
    kept = {tuple(1 if a in axes else n for a, n in enumerate(loop.shape)) for axes in rows}
    if store.combine or shape not in kept:
        return None
    expr = rewritten(store.expr, lambda ref: load(ref.stretched(loop.shape)))
    return Store(store.target.stretched(loop.shape), expr)


def _value_of(store: Store) -> Expr:
    if store.combine is None:
        return store.expr
    fold = make("fold", working(store.target.dtype), store.expr, value=store.combine)
    return cast(fold, store.target.dtype)


def _joined(loop: Loop, original: Store) -> Loop | None:
    """Return `loop` with one more store, or None if one pass cannot do them all."""
    store = _stretched(original, loop)
    if store is None:
        return None
    single, written = Loop(loop.shape, [store]), loop.written_buffers
    producers = {earlier.target: earlier for earlier in loop.stores}
    target = store.target
    if target.buffer in written and not target.buffer.in_pieces:
        return None
    if any(r.buffer in written and r not in producers for r in single.reads):
        return None
    expr = rewritten(store.expr, lambda r: _value_of(producers[r]) if r in producers else load(r))
    joined = Loop(loop.shape, [*loop.stores, store._replace(expr=expr)])
    # Memory may be overwritten only where this very point of the loop reads it.
    if any(r.buffer is target.buffer and (r != target or store.still_axes) for r in joined.reads):
        return None
    parts = joined.parts
    if len(joined.reads) + len(joined.writes) > _MOST_OPERANDS or len(parts) > _MOST_PARTS:
        return None
    row_axes = {producers[r].still_axes for r in single.reads if r in producers} - {()}
    if store is not original:
        row_axes.add(store.still_axes)
    if loop.row:
        row_axes.add(tuple(sorted(loop.row)))
    if row_axes:
        joined.row = joined.merged_axes()[-1]
        length = math.prod(loop.shape[axis] for axis in joined.row)
        if row_axes != {tuple(sorted(joined.row))} or length > LONGEST_ROW:
            return None
        if length <= SHORT_ROW and math.prod(loop.shape) >= length * _MANY_ROWS:
            return None
        if loop.row not in ((), joined.row) or not any(part.op == "fold" for part in parts):
            return None
    return joined


def _place(steps: list[Step], single: Loop) -> None:
    """Put the only store of `single` into a recent loop, or else at the end."""
    first = max(0, len(steps) - _LOOK_BACK)
    blocking = [i for i in range(first, len(steps)) if _must_follow(single, steps[i])]
    for index in reversed(range(first, len(steps))):
        loop = steps[index]
        if not (isinstance(loop, Loop) and _share_data(single, loop)):
            continue
        # If the store needs something later than the loop, the loop has to wait for that too.
        sinks = bool(blocking) and blocking[-1] > index
        if sinks and any(_must_follow(later, loop) for later in steps[index + 1 :]):
            continue
        joined = _joined(loop, single.stores[0])
        if joined is not None:
            del steps[index]
            steps.insert(len(steps) if sinks else index, joined)
            return
    steps.append(single)


def _without_dead_stores(steps: list[Step]) -> list[Step]:
    kept: list[Step] = []
    read: set[Buffer] = set()
    for step in reversed(steps):
        live = [ref.buffer.role != "temporary" or ref.buffer in read for ref in step.writes]
        if any(live):
            if isinstance(step, Loop) and not all(live):
                stores = [store for store, on in zip(step.stores, live, strict=True) if on]
                step = Loop(step.shape, stores, step.row)
            kept.append(step)
            read |= step.read_buffers
    return kept[::-1]


def fuse(steps: list[Step]) -> list[Step]:
    """Return `steps`, whose loops have one store each, in as few passes as can be found."""
    merged: list[Step] = []
    for step in steps:
        if isinstance(step, Loop):
            _place(merged, step)
        else:
            merged.append(step)
    return _without_dead_stores(merged)


def with_epilogues(steps: list[Step]) -> list[Step]:
    """Return `steps`, in which each template does the first loop that reads its result."""
    readers = Counter(buffer for step in steps for buffer in step.read_buffers)
    writers = Counter(buffer for step in steps for buffer in step.written_buffers)
    merged: list[Step] = []
    for step in steps:
        joined = None
        for index in reversed(range(max(0, len(merged) - _LOOK_BACK), len(merged))):
            early = merged[index]
            if not (isinstance(step, Loop) and isinstance(early, Template) and early.writes):
                continue
            result = early.writes[0].buffer
            if result not in step.read_buffers or writers[result] > 1:
                continue
            # The template waits for the loop, whose other operands may be later than it.
            waits = not any(_must_follow(later, early) for later in merged[index + 1 :])
            if waits and not step.written_buffers & (early.read_buffers | early.written_buffers):
                sole = readers[result] == 1 and result.role == "temporary"
                joined = early.take_epilogue(step, sole_reader=sole)
            if joined is not None:
                del merged[index]
                break
        merged += joined or [step]
    return merged
