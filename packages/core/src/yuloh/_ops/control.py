"""Branches and loops on the values of tensors, over nests of them.

On values that are known these are Python's `if` and `while`. In a graph each is one node, whose
functions may read and write anything from outside. Its results are new tensors, except for those
that every path hands on untouched or only writes in place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from yuloh._array import dtypes
from yuloh._array.dims import differ, open_dim
from yuloh._array.dtypes import DType, default_float
from yuloh._array.places import as_place
from yuloh._array.protocol import array_type
from yuloh._engine.basics import FILL, as_type
from yuloh._engine.elementwise import operand
from yuloh._engine.graph import Graph
from yuloh._engine.modes import modes, tracing
from yuloh._engine.promotion import common_dtype
from yuloh._engine.regions import Cell, Closure, Region
from yuloh._engine.routines import snapshot, source
from yuloh._engine.storage import Storage
from yuloh._engine.tensor import fresh, is_tensor, shape_of
from yuloh._engine.tracer import Tracer
from yuloh._engine.views import reshaped
from yuloh._nests import Nest
from yuloh._ops.control_nests import NUMBERS, apart, described, joined, mapped, same, together
from yuloh._ops.control_nodes import COND, WHILE, holds
from yuloh._ops.growing_lists import TensorArray

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class Mismatch(TypeError, ValueError):
    """The paths through a branch or a loop give what no one graph can hold."""


def _dtype_of(*leaves: Nest) -> DType:
    """Return the dtype that tensors and numbers have in common."""
    dtype = common_dtype(*(operand(leaf)._type for leaf in leaves))
    floats = any(is_tensor(leaf) and leaf.dtype.inexact for leaf in leaves)
    return default_float() if dtype.kind == "float" and not floats else dtype


def _as_tensor(leaf: Nest, dtype: DType, like: Nest = None) -> Tensor:
    """Return a number as a tensor, with the axes of `like` if that has only one element."""
    if is_tensor(leaf):
        return as_type(leaf, leaf.dtype)
    shape = shape_of(like) if is_tensor(like) and like._type.size == 1 else ()
    place = like.place if is_tensor(like) else as_place(None)
    return FILL(operand(leaf), shape=shape, dtype=dtype, place=place)


def truth(pred: Nest) -> Tensor:
    """Return a condition as a 0-d boolean tensor."""
    if not is_tensor(pred):
        return _as_tensor(bool(pred), dtypes.bool)
    if differ(pred._type.size, 1):
        raise ValueError(f"a condition must have one element, not shape {list(shape_of(pred))}")
    return reshaped(as_type(pred, dtypes.bool), ())


def _known(pred: Nest) -> bool | None:
    """Return the truth of `pred`, or None if only a run of the graph will tell."""
    if not is_tensor(pred):
        return bool(pred)
    return holds(pred) if modes.tracer is None else None


class _Branch:
    """One function of a `cond`, traced."""

    def __init__(self, parent: Tracer, function: Callable[[], Nest]) -> None:
        self.region = Region(parent)
        self.results: list[Tensor] = []
        self._kept: dict[int, Tensor] = {}
        with self.region.entered():
            self.nest: Nest = mapped(self._keep, apart(function()))

    def _keep(self, leaf: Nest) -> Nest:
        if is_tensor(leaf):
            self._kept[id(leaf)] = self.region.kept(leaf)
        return leaf

    def at_end(self, nest: Nest) -> Nest:
        """Return part of the result with its tensors as they were when the function returned."""
        return mapped(lambda leaf: self._kept.get(id(leaf), leaf), nest)


class _Later:
    """Stands in a nest for what `make` will turn a node's result into."""

    def __init__(self, index: int, make: Callable[[Tensor], Nest]) -> None:
        self.index, self.make = index, make


def _add_result(branches: Sequence[_Branch], makers: Sequence[Callable[[], Tensor]]) -> int:
    for branch, make in zip(branches, makers, strict=True):
        with tracing(branch.region):
            branch.results.append(branch.region.kept(make()))
    a, b = (branch.results[-1] for branch in branches)
    if a.dtype is not b.dtype or a.ndim != b.ndim:
        raise Mismatch(f"one branch gives {described(a)}, and the other {described(b)}")
    return len(branches[0].results) - 1


def _add_contents(branches: Sequence[_Branch], cell: Cell, a: Nest, b: Nest) -> int:
    return _add_result(
        branches,
        [
            lambda: a if is_tensor(a) else cell.blank(b),
            lambda: b if is_tensor(b) else cell.blank(a),
        ],
    )


def _join_branches(branches: Sequence[_Branch], first: Nest, second: Nest) -> Nest:
    if same(first, second):
        return first
    a, b = branches[0].at_end(first), branches[1].at_end(second)
    if all(is_tensor(x) or isinstance(x, NUMBERS) for x in (a, b)):
        with tracing(branches[0].region):
            dtype = _dtype_of(a, b)
        makers = [lambda: _as_tensor(a, dtype, b), lambda: _as_tensor(b, dtype, a)]
        return _Later(_add_result(branches, makers), lambda y: y)
    if not (TensorArray.fits(a) and TensorArray.fits(b)):
        raise Mismatch(f"one branch gives {described(a)}, and the other {described(b)}")
    contents = []
    for branch, items in zip(branches, (a, b), strict=True):
        with tracing(branch.region):
            contents.append(branch.region.contents.get(id(items), TensorArray.stack_of(items)))
    if not any(map(is_tensor, contents)):
        return TensorArray()
    return _Later(_add_contents(branches, TensorArray().cell, *contents), TensorArray.from_stack)


def cond(
    pred: Nest, true_fn: Callable[[], Nest], false_fn: Callable[[], Nest],
    reconcile: Callable[[], tuple[Nest, Nest]] | None = None,
) -> Nest:  # fmt: skip
    """Return `true_fn()` if `pred` holds, and else `false_fn()`.

    In a graph both are traced, and must give the same structure, dtypes and numbers of axes.
    Numbers that differ become tensors, and lists of tensors whose lengths differ tensor arrays.
    `reconcile` is called once both are traced, and gives the two nests to join in their place.
    """
    known, parent = _known(pred), modes.tracer
    if known is not None or parent is None:
        return true_fn() if known else false_fn()
    pred = snapshot(parent.value_of(truth(pred)))
    branches = [_Branch(parent, true_fn), _Branch(parent, false_fn)]
    regions = [branch.region for branch in branches]
    nests = reconcile() if reconcile else [branch.nest for branch in branches]
    nest = joined(lambda a, b: _join_branches(branches, a, b), *nests)
    changes: list[tuple[Cell, Nest]] = []
    for key, cell in (regions[0].cells | regions[1].cells).items():
        contents = []
        for region in regions:
            with tracing(region):
                contents.append(region.contents[key] if key in region.contents else cell.read())
        if any(map(is_tensor, contents)):
            changes.append((cell, _Later(_add_contents(branches, cell, *contents), lambda y: y)))
        else:
            changes.append((cell, contents[0] or contents[1]))
    closure = Closure(regions)
    graphs = tuple(closure.graph(branch.region, [], branch.results) for branch in branches)
    results = COND.many(pred, *closure.operands, branches=graphs) if graphs[0].outputs else ()
    closure.write_back(results)

    def filled_in(leaf: Nest) -> Nest:
        return leaf.make(results[leaf.index]) if isinstance(leaf, _Later) else leaf

    for cell, content in changes:
        cell.write(filled_in(content))
    return together(mapped(filled_in, nest))


class _Carried:
    """A value that one round hands to the next. It is given as a tensor or a number."""

    def __init__(self, origin: Nest) -> None:
        self.origin = origin
        self.start: Tensor = _as_tensor(origin, _dtype_of(origin))
        self.shape = shape_of(self.start)
        self.opened: set[int] = set()
        self.input: Tensor
        self.given: Tensor
        self.result: Tensor

    def enter(self, region: Region) -> None:
        """Make its input in a new trace of the body."""
        dtype = self.start.dtype
        value = region.value_of(region.input(array_type(self.shape, dtype, self.start.place)))
        history = source() if modes.grad and dtype.inexact else None
        self.input, self.given = snapshot(value, history), snapshot(value, history)

    def accepts(self, region: Region, new: Nest) -> bool:
        """Take the next round's value. Return False if the body has to be traced again for it."""
        if not (is_tensor(new) or isinstance(new, NUMBERS)):
            raise Mismatch(f"a round turns {described(self.start)} into {described(new)}")
        dtype = new.dtype if is_tensor(new) else _dtype_of(self.start, new)
        self.result = new = _as_tensor(new, dtype, self.start)
        if new.dtype is not self.start.dtype or new.ndim != self.start.ndim:
            if is_tensor(self.origin) or self.start.ndim or (new._type.size != 1 and new.ndim):
                raise Mismatch(f"a round turns {described(self.start)} into {described(new)}")
            if _dtype_of(new, self.origin, self.start) is not new.dtype and not new.ndim:
                self.result = as_type(new, self.start.dtype)
                return True
            with tracing(region.parent):
                self.start = _as_tensor(self.origin, _dtype_of(new, self.origin), new)
            self.shape = shape_of(self.start)
            return False
        changed = {axis for axis, n in enumerate(shape_of(new)) if n != self.shape[axis]}
        changed -= self.opened
        self.opened |= changed
        self.shape = tuple(open_dim() if a in changed else n for a, n in enumerate(self.shape))
        return not changed


class _Loop:
    """Traces a loop's body until what it starts from covers what it ends with."""

    def __init__(self, parent: Tracer, pred: Tensor, variables: Nest) -> None:
        self._parent = parent
        self._flag = _Carried(truth(pred))
        self._nest: Nest = mapped(
            lambda x: _Carried(x) if is_tensor(x) or isinstance(x, NUMBERS) else x, apart(variables)
        )
        self._cells: dict[int, tuple[Cell, _Carried]] = {}
        self._bases: dict[Storage, Tensor] = {}
        self._settled = False
        self.writes_start = False  # whether only the first round writes a tensor of the caller's

    def _carried(self) -> list[_Carried]:
        leaves: list[Nest] = []
        mapped(leaves.append, self._nest)
        variables = [leaf for leaf in leaves if isinstance(leaf, _Carried)]
        return [self._flag, *variables, *(carried for _, carried in self._cells.values())]

    def _variables(self, which: str) -> Nest:
        return together(
            mapped(lambda x: getattr(x, which) if isinstance(x, _Carried) else x, self._nest)
        )

    def _join(self, region: Region, old: Nest, new: Nest) -> Nest:
        if isinstance(old, _Carried):
            alias = old.given._alias
            if is_tensor(old.origin) and alias and alias.storage.version:
                if new is old.given:
                    self._settled = False
                    return old.origin  # every round writes the caller's own tensor
                self.writes_start = True
            self._settled &= old.accepts(region, new)
            return old
        if same(old, new):
            return old
        if isinstance(old, TensorArray) and TensorArray.fits(new):
            old.cell.write(TensorArray.stack_of(new))
            return old
        items = mapped(lambda x: x.origin if isinstance(x, _Carried) else x, old)
        if not (TensorArray.fits(items) and TensorArray.fits(new)):
            raise Mismatch(f"a round turns {described(items)} into {described(new)}")
        self._settled = False
        return TensorArray(items)

    def _take_cells(self, region: Region) -> None:
        for key, cell in region.cells.items():
            new = region.contents[key]
            if key in self._cells:
                carried = self._cells[key][1]
                with tracing(region):
                    last = new if is_tensor(new) else cell.blank(carried.input)
                    self._settled &= carried.accepts(region, last)
            elif (old := cell.read()) is not new:
                start = old if is_tensor(old) else cell.blank(new)
                self._cells[key], self._settled = (cell, _Carried(start)), False

    def _trace(self, test: Callable[..., Nest], body: Callable[..., Nest]) -> Region:
        region, self._settled = Region(self._parent), True
        with region.entered():
            for carried in self._carried():
                carried.enter(region)
            for base in self._bases.values():
                region.carry(base)
            for cell, carried in self._cells.values():
                cell.write(carried.given)
            new = apart(_next_round(body, self._variables("given")))
            self._nest = joined(lambda a, b: self._join(region, a, b), self._nest, new)
            if self._settled:
                self._flag.result = truth(test(*self._variables("result")))
                for carried in self._carried()[: -len(self._cells) or None]:
                    carried.result = region.kept(carried.result)
        self._take_cells(region)
        self._settled &= region.bases.keys() <= self._bases.keys()
        self._bases |= region.bases
        return region

    def traced(self, test: Callable[..., Nest], body: Callable[..., Nest]) -> Region:
        """Return the trace of a round that fits every round."""
        region = self._trace(test, body)
        while not self._settled:
            region = self._trace(test, body)
        return region

    def append(self, region: Region) -> list[Nest]:
        """Add the loop to the graph, and return its variables."""
        carried, closure = self._carried(), Closure([region])
        graph = closure.graph(region, [c.input for c in carried], [c.result for c in carried])
        starts = [snapshot(self._parent.value_of(c.start), fresh(c.start)._node) for c in carried]
        # The body ends with the test, which may write state too. So the first value is its answer.
        answer = Graph(graph.inputs, [], graph.inputs[:1])
        count = len(graph.outputs)
        results = WHILE.many(*starts, *closure.operands, test=answer, body=graph, count=count)
        closure.write_back(results)
        for item, result in zip(carried, results, strict=False):
            item.result = result
        for cell, item in self._cells.values():
            cell.write(item.result)
        return list(self._variables("result"))


def _next_round(body: Callable[..., Nest], variables: Sequence[Nest]) -> list[Nest]:
    new = body(*variables)
    items = list(new) if type(new) in (list, tuple) else [new]
    if len(items) != len(variables):
        raise Mismatch(f"the body takes {len(variables)} variables, but returns {len(items)}")
    return items


def while_loop(
    test: Callable[..., Nest], body: Callable[..., Nest], loop_vars: Sequence[Nest]
) -> list[Nest]:
    """Replace `loop_vars` by `body(*loop_vars)` while `test(*loop_vars)` holds, and return them.

    In a graph they must keep their structure, dtypes and numbers of axes. Numbers become tensors,
    and lists that change in length tensor arrays. The body is traced again whenever it proves to
    change more than was assumed: a length, a list, a `.grad`, or the history of a written tensor.
    """
    return _looped(test, body, list(loop_vars), callers=True)


def _looped(
    test: Callable[..., Nest], body: Callable[..., Nest], variables: list[Nest], *, callers: bool
) -> list[Nest]:
    while known := _known(pred := test(*variables)):
        variables = _next_round(body, variables)
    if known is not None or modes.tracer is None:
        return variables
    loop = _Loop(modes.tracer, pred, variables)
    region = loop.traced(test, body)
    if not (callers and loop.writes_start):
        return loop.append(region)

    def rounds() -> list[Nest]:
        first = _next_round(body, mapped(lambda leaf: leaf, variables))
        return _looped(test, body, first, callers=False)

    return list(cond(pred, rounds, lambda: variables))
