"""Collectives as primitives: a rule, a kernel on arrays of either device, and a gradient.

Each takes a token as its last input and gives one as its last result. In a graph the token is
state, handed from each collective to the next, so that none is dropped, merged or moved.
"""

from __future__ import annotations

import contextlib
import contextvars
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Final, TypeAlias

import numpy as np

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed._group import Group
from yuloh.distributed._wire import Fold, Wire
from yuloh.extend import ArrayType, HostArray, Spec

Counts: TypeAlias = tuple[int, ...]
Grads: TypeAlias = "tuple[Tensor | None, ...]"
_tokens: Final[dict[object, Tensor]] = {}
# A traced backward pass may change no state. It needs no token, as it reads all that it computes.
_in_gradient: Final = contextvars.ContextVar("in_gradient", default=False)


def token_at(place: extend.Place) -> Tensor:
    """Return the token of a device."""
    if place not in _tokens:
        with extend.eagerly():
            _tokens[place] = yuloh.to_tensor(0, "int32", place)
    return _tokens[place]


class Collective(extend.Primitive):
    """A primitive in which other ranks take part. Its parts are written without the token."""

    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., list[Spec]],
        kernel: Callable[..., list[HostArray]],
        grad: Callable[..., Tensor] | None = None,
        overwrite: Callable[..., None] | None = None,
        saves_values: bool = False,
    ) -> None:
        def with_token(*arrays: HostArray, **attrs: object) -> list[HostArray]:
            return [*kernel(*arrays, **attrs), arrays[-1]]

        def vjp(g: Grads, _needs: object, *saved: object, **attrs: object) -> Grads:
            x_and_y = saved[::2] if saves_values else ()
            before = _in_gradient.set(True)
            try:
                return (None if grad is None else grad(g[0], *x_and_y, **attrs)), None
            finally:
                _in_gradient.reset(before)

        super().__init__(
            name,
            infer=lambda *types, **attrs: [*infer(*types[:-1], **attrs), types[-1].spec],
            kernel=with_token,
            gpu_kernel=with_token,
            vjp=vjp if grad else None,
            saves="all" if saves_values else "types",
            widens=False,
            overwrite=overwrite,
        )

    def run(self, *args: Tensor, at: extend.Place | None = None, **attrs: object) -> list[Tensor]:
        """Return the results. `at` is the device, for a call without tensors."""
        token = token_at(at or args[0].place)
        *results, after = self.many(*args, token, **attrs)
        if extend.is_tracing() and not _in_gradient.get():
            extend.write(token, after)
        return results

    def run_in(self, target: Tensor, **attrs: object) -> None:
        """Overwrite `target` with the result. It keeps its history, as Paddle has it."""
        with yuloh.no_grad():
            if extend.is_tracing():
                extend.write(target, self.run(target, at=None, **attrs)[0])
            else:
                extend.write_by(target, self, token_at(target.place), **attrs)


def _empty(like: HostArray, shape: Sequence[int], dtype: object = None) -> HostArray:
    library = np if isinstance(like, np.ndarray) else importlib.import_module("cupy")
    made: HostArray = library.empty(tuple(shape), dtype or like.dtype)
    return made


def _wire(group: Group, x: HostArray) -> Wire:
    return group.process_group if isinstance(x, np.ndarray) else group._gpu_wire()


def _met(group: Group, name: str, x: HostArray, details: str = "") -> Wire:
    """Return the wire for `x`, once all ranks have come with the same shape and dtype."""
    group.process_group.meet(name, f"({_described(x)}{details}) in {group.ranks}")
    return _wire(group, x)


def _described(x: HostArray) -> str:
    return f"{'' if isinstance(x, np.ndarray) else 'GPU '}{_name(x.dtype)}{list(x.shape)}"


_names: Final[dict[object, str]] = {}


def _name(dtype: np.dtype[np.generic]) -> str:
    return _names.get(dtype) or _names.setdefault(dtype, dtype.name)  # NumPy's own is slow


@contextlib.contextmanager
def _flat(x: HostArray) -> Iterator[HostArray]:
    """Give the elements of `x` in a row, for writing."""
    row = x.ravel()
    yield row
    if not x.flags.c_contiguous:
        x[...] = row.reshape(x.shape)


def _foldable(x: ArrayType, fold: Fold) -> None:
    kind = x.dtype.kind
    if (kind == "complex" and fold in ("max", "min")) or (kind == "bool" and fold == "avg"):
        raise TypeError(f"there is no {fold} of {x.dtype.label} tensors")


def _reduce_rule(x: ArrayType, *, fold: Fold, **_: object) -> list[Spec]:
    _foldable(x, fold)
    return [x.spec]


def _reduce_into(
    x: HostArray, out: HostArray, group: Group, fold: Fold, root: int | None = None
) -> None:
    name, to = ("all_reduce", "") if root is None else ("reduce", f", to {group.ranks[root]}")
    wire = _met(group, name, x, f", {fold}{to}")
    with _flat(out) as row:
        wire.reduce(row if x is out else x.ravel(), row, fold, root)


def _reduced(
    x: HostArray, _token: object, *, group: Group, fold: Fold, **_: object
) -> list[HostArray]:
    out = _empty(x, x.shape)
    _reduce_into(x, out, group, fold)
    return [out]


def _reduced_at(
    x: HostArray, _token: object, *, group: Group, fold: Fold, root: int
) -> list[HostArray]:
    out = x.copy()
    _reduce_into(out, out, group, fold, root)
    return [out]


def _total(g: Tensor, group: Group, fold: Fold = "sum") -> Tensor:
    return ALL_REDUCE.run(g, group=group, fold=fold, replicated=False)[0]


def _sum_grad(g: Tensor, *, group: Group, fold: Fold, replicated: bool) -> Tensor:
    if replicated:
        g = SHARE.run(g, group=group)[0]
        return g / group.nranks if fold == "avg" else g
    return _total(g, group, fold)


def _extreme_grad(
    g: Tensor, x: Tensor, y: Tensor, *, group: Group, replicated: bool, **_: object
) -> Tensor:
    won = yuloh.cast(x == y, g.dtype)
    return (g if replicated else _total(g, group)) * won / _total(won, group)


ALL_REDUCE: Final[Collective] = Collective(
    "all_reduce",
    infer=_reduce_rule,
    kernel=_reduced,
    grad=_sum_grad,
    overwrite=lambda x, _, group, fold, replicated: _reduce_into(x, x, group, fold),
)
ALL_EXTREME: Final = Collective(
    "all_reduce", infer=_reduce_rule, kernel=_reduced, grad=_extreme_grad, saves_values=True
)
REDUCE: Final = Collective(
    "reduce",
    infer=_reduce_rule,
    kernel=_reduced_at,
    overwrite=lambda x, _, group, fold, root: _reduce_into(x, x, group, fold, root),
)
SHARE: Final[Collective] = Collective(
    "share",
    infer=lambda x, group: [x.spec],
    kernel=lambda x, _, group: [x.copy()],
    grad=lambda g, group: ALL_REDUCE.run(g, group=group, fold="sum", replicated=True)[0],
)


def _broadcast_in(x: HostArray, _token: object, *, group: Group, root: int) -> None:
    wire = _met(group, "broadcast", x, f", from {group.ranks[root]}")
    with _flat(x) as row:
        wire.broadcast(row, root)


def _broadcast(x: HostArray, token: object, *, group: Group, root: int) -> list[HostArray]:
    out = x.copy() if group.rank == root else _empty(x, x.shape)
    _broadcast_in(out, token, group=group, root=root)
    return [out]


def _broadcast_grad(g: Tensor, *, group: Group, root: int) -> Tensor:
    total = _total(g, group)
    # Every rank keeps `total` in its history, so that all take part in a second derivative.
    return yuloh.where(yuloh.full([], group.rank == root, "bool"), total, yuloh.zeros_like(total))


BROADCAST: Final = Collective(
    "broadcast",
    infer=lambda x, **_: [x.spec],
    kernel=_broadcast,
    grad=_broadcast_grad,
    overwrite=_broadcast_in,
)


def _all_gather(x: HostArray, _token: object, *, group: Group, **_: object) -> list[HostArray]:
    out = _empty(x, (group.nranks, *x.shape))
    _met(group, "all_gather", x).all_gather(x.ravel(), out.ravel())
    return [out]


def _all_gather_grad(g: Tensor, *, group: Group, replicated: bool) -> Tensor:
    if replicated:
        return TAKE_PART.run(g, group=group)[0]
    return REDUCE_SCATTER.run(g, group=group, fold="sum")[0]


def _reduce_scatter_rule(x: ArrayType, *, fold: Fold, **_: object) -> list[Spec]:
    _foldable(x, fold)
    return [Spec(x.shape[1:], x.dtype)]


def _reduce_scatter(x: HostArray, _token: object, *, group: Group, fold: Fold) -> list[HostArray]:
    out = _empty(x, x.shape[1:])
    _met(group, "reduce_scatter", x, f", {fold}").reduce_scatter(x.ravel(), out.ravel(), fold)
    return [out]


def _reduce_scatter_grad(g: Tensor, *, group: Group, fold: Fold) -> Tensor:
    if fold not in ("sum", "avg"):
        raise RuntimeError(f"reduce_scatter has no gradient for {fold}")
    whole = ALL_GATHER.run(g, group=group, replicated=False)[0]
    return whole / group.nranks if fold == "avg" else whole


# These three gain or lose a first axis, with one entry for each rank.
ALL_GATHER: Final[Collective] = Collective(
    "all_gather",
    infer=lambda x, group, replicated: [Spec((group.nranks, *x.shape), x.dtype)],
    kernel=_all_gather,
    grad=_all_gather_grad,
)
REDUCE_SCATTER: Final[Collective] = Collective(
    "reduce_scatter", infer=_reduce_scatter_rule, kernel=_reduce_scatter, grad=_reduce_scatter_grad
)
TAKE_PART: Final[Collective] = Collective(
    "take_part",
    infer=lambda x, group: [Spec(x.shape[1:], x.dtype)],
    kernel=lambda x, _, group: [x[group.rank, ...].copy()],
    grad=lambda g, group: ALL_GATHER.run(g, group=group, replicated=True)[0],
)


def _all_to_all_rule(x: ArrayType, *, sent: Counts, received: Counts, **_: object) -> list[Spec]:
    if not x.ndim or extend.differ(sum(sent), x.shape[0]):
        raise ValueError(f"the sizes {list(sent)} do not add up to the rows of a {x} tensor")
    return [Spec((sum(received), *x.shape[1:]), x.dtype)]


def _all_to_all(
    x: HostArray, _token: object, *, group: Group, sent: Counts, received: Counts, name: str
) -> list[HostArray]:
    out, row = _empty(x, (sum(received), *x.shape[1:])), math.prod(x.shape[1:])
    comm = group.process_group.meet(name, f"({_name(x.dtype)}) in {group.ranks}")
    mine = np.array([sent, received], np.int64) * row
    counts = np.empty((group.nranks, *mine.shape), np.int64)
    comm.Allgather(mine, counts)
    for source, target in np.argwhere(counts[:, 0] != counts[:, 1].T)[:1]:
        raise ValueError(
            f"rank {group.ranks[source]} sends {counts[source, 0, target]} elements to rank "
            f"{group.ranks[target]}, which expects {counts[target, 1, source]}"
        )
    _wire(group, x).all_to_all(x.ravel(), mine[0].tolist(), out.ravel(), mine[1].tolist())
    return [out]


ALL_TO_ALL: Final[Collective] = Collective(
    "alltoall",
    infer=_all_to_all_rule,
    kernel=_all_to_all,
    grad=lambda g, group, sent, received, name: ALL_TO_ALL.run(
        g, group=group, sent=received, received=sent, name=name
    )[0],
)


def _exchange(
    *arrays: HostArray, group: Group, targets: Counts, sources: tuple[tuple[int, Spec], ...],
    waits: bool,
) -> list[HostArray]:  # fmt: skip
    *sent, token = arrays
    results = [_empty(token, spec.shape, spec.dtype.numpy) for _, spec in sources]
    _wire(group, token).exchange(
        [(x.ravel(), rank) for x, rank in zip(sent, targets, strict=True)],
        [(y.ravel(), rank) for y, (rank, _) in zip(results, sources, strict=True)],
        waits,
    )
    return results


EXCHANGE: Final = Collective(
    "send_recv",
    infer=lambda *_, sources, **attrs: [Spec(*spec) for _, spec in sources],
    kernel=_exchange,
)


def _barrier(_token: object, *, group: Group) -> list[HostArray]:
    group.process_group.meet("barrier", f" in {group.ranks}")
    return []


BARRIER: Final = Collective("barrier", infer=lambda group: [], kernel=_barrier)
