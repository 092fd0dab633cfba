"""Along which axes an operation can be done piece by piece.

A rule labels the axes of the inputs and the results, as a formula of `einsum` does. Axes with one
label are cut alike, and an axis labelled None stays whole. A primitive without a rule runs on
whole tensors, and a composite without one runs as its body does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple, TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.distributed.auto_parallel._placements import ReduceType, Shape
from yuloh.extend import Composite, Elementwise, Op, Reduction, shape_of

Labels: TypeAlias = Sequence[Hashable]
Options: TypeAlias = Mapping[str, Any]  # each operation has its own


class Site(NamedTuple):
    """What a rule knows of a call."""

    inputs: Sequence[Shape]
    outputs: Sequence[Shape]
    options: Options
    cut_axes: Sequence[set[int]]  # of each input
    inexact: bool  # whether the first input holds floats
    tracked: bool  # whether a gradient is wanted


class Pieces(NamedTuple):
    """The part of a call that falls to this rank."""

    op: Op
    args: tuple[Tensor, ...]
    options: Options
    offset: Shape  # of the first input
    shape: Shape  # of the first result


def _as_it_is(work: Pieces) -> tuple[Tensor, ...]:
    return work.op.apply(work.args, work.options)


@dataclass(frozen=True)
class Rule:
    """The labels of a call, and what follows from cutting each."""

    inputs: Sequence[Labels]
    outputs: Sequence[Labels]
    folded: Labels = ()  # cutting these leaves each rank with a part of a reduction
    fold: ReduceType = ReduceType.kRedSum
    addends: Sequence[int] = ()  # inputs that are added to such a sum, so only once
    linear: bool = False  # parts of sums may go in, and then come out
    order: Sequence[int] = ()  # whose cuts count first, if not the inputs' in turn
    divides: Mapping[Hashable, int] = field(default_factory=dict)  # only equal pieces of these
    run: Callable[[Pieces], tuple[Tensor, ...]] = _as_it_is


def _aligned(shape: Shape, beyond: int = 0) -> list[Hashable]:
    """Label all but the last `beyond` axes from the right, as broadcasting pairs them."""
    kept = shape[: len(shape) - beyond]
    return [None if length == 1 else axis - len(kept) for axis, length in enumerate(kept)]


def _except(shape: Shape, axes: Sequence[int]) -> list[Hashable]:
    return [None if axis in axes else label for axis, label in enumerate(_aligned(shape))]


def whole(site: Site) -> Rule:
    """Return the rule that is right for every operation."""
    inputs, outputs = ([[None] * len(s) for s in shapes] for shapes in site[:2])
    return Rule(inputs, outputs)


def pointwise(site: Site, linear: bool = False) -> Rule:
    """Return the rule for work on each element. The largest input stays where it is."""
    order = sorted(range(len(site.inputs)), key=lambda i: -math.prod(site.inputs[i]))
    inputs, outputs = list(map(_aligned, site.inputs)), list(map(_aligned, site.outputs))
    return Rule(inputs, outputs, linear=linear, order=order)


def _along(site: Site) -> Rule:
    axes = site.options.get("axes") or [site.options["axis"]]
    ndim = len(site.inputs[0])
    inputs = [_except(shape, [a - ndim + len(shape) for a in axes]) for shape in site.inputs]
    return Rule(inputs, [_except(shape, axes) for shape in site.outputs])


def _along_unless_cut(site: Site) -> Rule | None:
    # Its body reduces each piece, which moves far less than gathering the axis would.
    return None if site.options["axis"] in site.cut_axes[0] else _along(site)


_FOLDS: Final = {
    "sum": ReduceType.kRedSum, "max": ReduceType.kRedMax, "min": ReduceType.kRedMin,
    "any": ReduceType.kRedAny, "all": ReduceType.kRedAll,
}  # fmt: skip


def _reduction(site: Site, name: str) -> Rule:
    [shape], axes = site.inputs, site.options["axes"]
    labels, result = _aligned(shape), _except(shape, axes)
    folded = [labels[axis] for axis in axes]
    if name == "sum":
        return Rule([labels], [result], folded, linear=True)
    if name not in _FOLDS or site.tracked:  # the gradient has to know where the extreme was
        return Rule([result], [result])
    no_empty_piece = {labels[axis]: shape[axis] for axis in axes}
    return Rule([labels], [result], folded, _FOLDS[name], divides=no_empty_piece)


def _matmul(site: Site) -> Rule:
    x, y, result = (_aligned(shape, 2) for shape in (*site.inputs, *site.outputs))
    return Rule([[*x, "m", "k"], [*y, "k", "n"]], [[*result, "m", "n"]], ["k"])


def _linear(site: Site) -> Rule | None:
    x, weight, *bias = site.inputs
    if len(weight) != 2 or bias not in ([], [weight[1:]]):
        return None
    rows = _aligned(x, 1)
    inputs: list[Labels] = [[*rows, "k"], ["k", "n"], ["n"]]
    return Rule(inputs[: len(site.inputs)], [[*rows, "n"]], ["k"], addends=[2])


def _attention(site: Site) -> Rule | None:
    if 4 not in site.options.get("absent", ()) or min(map(len, site.inputs)) < 2:
        return None  # dropout numbers the elements of the whole
    queries = None if site.options["causal"] or site.inputs[0][-2] == 1 else "q"
    inputs = [[*_aligned(shape, 2), None, None] for shape in site.inputs]
    for index in (0, 3)[: len(inputs) - 2]:
        inputs[index][-2] = None if site.inputs[index][-2] == 1 else queries
    return Rule(inputs, [[*_aligned(site.outputs[0], 2), queries, None]])


def _convolution(site: Site) -> Rule:
    space = [None] * (len(site.inputs[0]) - 2)
    given, made = ("c", "o") if site.options["groups"] == 1 else (None, None)
    return Rule([["n", given, *space], [made, given, *space]], [["n", made, *space]], ["c"])


def _by_sample(site: Site) -> Rule:
    inputs, outputs = ([["n", *[None] * (len(s) - 1)] for s in shapes] for shapes in site[:2])
    return Rule([inputs[0], *whole(site).inputs[1:]], outputs)


def _transpose(site: Site) -> Rule:
    return Rule([range(len(site.inputs[0]))], [site.options["order"]], linear=True)


def _to_own_shape(work: Pieces) -> tuple[Tensor, ...]:
    return work.op.apply(work.args, {"shape": work.shape})


def _broadcast(site: Site) -> Rule:
    return Rule([_aligned(site.inputs[0])], [_aligned(site.outputs[0])], run=_to_own_shape)


def _reshape(site: Site) -> Rule:
    """An axis stays cut if it is the outermost of those that are merged or split."""
    [old], [new] = site.inputs, site.outputs
    if 0 in old:
        return whole(site)
    before, after = _runs(old), _runs(new)
    shared, divides = set(before) & set(after) - {None}, {}
    for label in shared:
        lengths = old[before.index(label)], new[after.index(label)]
        if lengths[0] != lengths[1]:
            divides[label] = math.gcd(*lengths)
    inputs, outputs = ([x if x in shared else None for x in side] for side in (before, after))
    return Rule([inputs], [outputs], linear=True, divides=divides, run=_to_own_shape)


def _runs(shape: Shape) -> list[Hashable]:
    """Label each axis by the number of elements that the axes before it span."""
    return [None if n == 1 else math.prod(shape[:axis]) for axis, n in enumerate(shape)]


def _slice(site: Site) -> Rule:
    cuts = site.options["cuts"]
    labels = [a if cuts[a] == (0, n, 1) else None for a, n in enumerate(site.inputs[0])]

    def run(work: Pieces) -> tuple[Tensor, ...]:
        lengths = zip(cuts, labels, shape_of(work.args[0]), strict=True)
        own = tuple(cut if label is None else (0, n, 1) for cut, label, n in lengths)
        return work.op.apply(work.args, {"cuts": own})

    kept = [label for label, cut in zip(labels, cuts, strict=True) if isinstance(cut, tuple)]
    return Rule([labels], [kept], linear=True, run=run)


def _gather(site: Site) -> Rule:
    shape, *indices = site.inputs
    axis, ndim = site.options["axis"], len(site.outputs[0])
    front, back = range(axis), range(axis + len(indices), len(shape))
    rows = ["rows"] if len(indices) == 1 and site.inexact else [None] * len(indices)
    picked = _aligned(site.outputs[0][axis : ndim - len(back)])

    def run(work: Pieces) -> tuple[Tensor, ...]:
        x, index = work.args[:2]
        own = shape_of(x)[axis]
        if own == shape[axis]:
            return _as_it_is(work)
        # Looking the indices up checks their range, and counts negative ones from the end.
        index = yuloh.arange(shape[axis], device=x.place)[index] - work.offset[axis]
        [found] = work.op.apply((x, yuloh.clip(index, 0, own - 1)), work.options)
        here = yuloh.reshape((index >= 0) & (index < own), [*shape_of(index), *[1] * len(back)])
        return (yuloh.where(here, found, yuloh.zeros([], x.dtype, device=x.place)),)

    return Rule(
        [[*front, *rows, *back], *map(_aligned, indices)],
        [[*front, *picked, *back]],
        ["rows"],
        order=[*range(1, len(site.inputs)), 0],
        divides={"rows": shape[axis]},
        run=run,
    )


_PRIMITIVES: Final[dict[str, Callable[[Site], Rule | None]]] = {
    "matmul": _matmul, "conv": _convolution, "conv_transpose": _by_sample, "max_pool": _by_sample,
    "transpose": _transpose, "reshape": _reshape, "broadcast": _broadcast, "slice": _slice,
    "gather": _gather, "concat": _along, "sort": _along, "argsort": _along,
    "view": lambda site: pointwise(site, linear=True),
    **dict.fromkeys(["relay", "check_range", "check_bounds", "divisor"], pointwise),
}  # fmt: skip
_COMPOSITES: Final[dict[str, Callable[[Site], Rule | None]]] = {
    "linear": _linear, "attention": _attention, "layer_norm": _along,
    **dict.fromkeys(["softmax", "log_softmax", "softmax_cross_entropy"], _along_unless_cut),
}  # fmt: skip


def rule_for(op: Op, site: Site) -> Rule | None:
    """Return the rule of a call, if its family has one."""
    if isinstance(op, Elementwise):
        return pointwise(site, linear=op.name in ("add", "subtract") and site.inexact)
    if isinstance(op, Reduction):
        return _reduction(site, op.name)
    family = (_COMPOSITES if isinstance(op, Composite) else _PRIMITIVES).get(op.name)
    return family(site) if family else None
