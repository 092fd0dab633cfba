"""Drawing neighbours without replacement from a graph in compressed columns."""

from __future__ import annotations

import operator
from typing import Final, Literal, TypeAlias, overload

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import (
    ArrayType,
    HostArray,
    Primitive,
    Spec,
    below,
    differ,
    finish,
    open_dim,
    public,
    shape_of,
)
from yuloh.sparse._arguments import check_dense, vector
from yuloh.sparse._links import take
from yuloh.sparse._ordering import check_range, ranges

_Pair: TypeAlias = "tuple[Tensor, Tensor]"
_Triple: TypeAlias = "tuple[Tensor, Tensor, Tensor]"
_PLENTY: Final = 4  # with this many times the neighbours wanted, few draws repeat


def _by_keys(
    rng: np.random.Generator, starts: HostArray, sizes: HostArray, wanted: int,
    weights: HostArray | None,
) -> HostArray:  # fmt: skip
    """Give each edge an exponential waiting time, at the rate of its weight, and take the first."""
    edges = ranges(starts, sizes)
    times = np.log(rng.standard_exponential(len(edges)))
    if weights is not None:
        rates = weights[edges].astype(np.float64)
        if not (valid := (rates >= 0) & (rates < np.inf)).all():
            edge = edges[np.argmin(valid)]
            raise ValueError(
                f"edge_weight[{edge}] is {weights[edge]}; it must be finite and not negative"
            )
        times -= np.log(np.maximum(rates, 1e-300))  # an edge of no weight comes last
    order = np.lexsort((times, np.repeat(np.arange(len(sizes)), sizes)))
    first: HostArray = edges[order[(np.cumsum(sizes) - sizes)[:, None] + np.arange(wanted)]]
    return first


def _by_redrawing(rng: np.random.Generator, sizes: HostArray, wanted: int) -> HostArray:
    """Draw with replacement, and draw again what repeats. A hub costs no more than other nodes."""
    picks = rng.integers(sizes[:, None], size=(len(sizes), wanted))
    pending = np.arange(len(sizes))
    while len(pending):
        some = picks[pending] = np.sort(picks[pending])
        rows, columns = np.nonzero(some[:, 1:] == some[:, :-1])
        picks[pending[rows], columns] = rng.integers(sizes[pending[rows]])
        pending = pending[np.unique(rows)]
    return picks


def _kernel(
    seed: HostArray, colptr: HostArray, nodes: HostArray, weights: HostArray | None = None, *,
    wanted: int, edges: int,
) -> list[HostArray]:  # fmt: skip
    check_range(nodes, max(0, len(colptr) - 1), "input_nodes[")
    starts, stops = (colptr[nodes.astype(np.int64) + end].astype(np.int64) for end in (0, 1))
    if (wrong := (starts < 0) | (stops < starts) | (stops > edges)).any():
        at = np.argmax(wrong)
        raise ValueError(
            f"colptr[{nodes[at]}] and the next are {starts[at]} and {stops[at]}, which is no "
            f"range within the {edges} edges"
        )
    sizes, rng = stops - starts, np.random.default_rng(int(seed))
    counts = sizes if wanted < 0 else np.minimum(sizes, wanted)
    chosen, places = ranges(starts, counts), np.cumsum(counts) - counts
    if (over := counts < sizes).any():
        hubs = over & (sizes >= _PLENTY * wanted) & (weights is None)
        others, slots = over & ~hubs, np.arange(wanted)
        picks = starts[hubs, None] + _by_redrawing(rng, sizes[hubs], wanted)
        chosen[places[hubs, None] + slots] = picks
        picks = _by_keys(rng, starts[others], sizes[others], wanted, weights)
        chosen[places[others, None] + slots] = picks
    return [chosen, counts]


def _rule(
    _seed: ArrayType,
    _colptr: ArrayType,
    nodes: ArrayType,
    *weights: ArrayType,
    edges: int,
    **_: int,
) -> list[Spec]:
    if weights and (weights[0].ndim != 1 or below(weights[0].size, edges)):
        raise ValueError(
            f"row has {edges} edges, but edge_weight has shape {list(weights[0].shape)}"
        )
    return [Spec((open_dim(),), yuloh.int64), Spec(nodes.shape, yuloh.int32)]


_SAMPLE: Final = Primitive("sample_neighbors", infer=_rule, kernel=_kernel)


def _sampled(
    row: Tensor, colptr: Tensor, weights: list[Tensor], nodes: Tensor, size: int,
    eids: Tensor | None, return_eids: bool, name: str | None,
) -> _Pair | _Triple:  # fmt: skip
    row, colptr, nodes = vector("row", row), vector("colptr", colptr), vector("input_nodes", nodes)
    [edges] = shape_of(row)
    if return_eids:
        if eids is None:
            raise ValueError("return_eids needs eids, the id of each edge")
        eids = vector("eids", eids)
        if differ(shape_of(eids)[0], edges):
            raise ValueError(f"row has {edges} edges, but eids has {len(eids)}")
    seed = yuloh.randint(0, 1 << 62, [])
    wanted = operator.index(size)
    chosen, counts = _SAMPLE.many(seed, colptr, nodes, *weights, wanted=wanted, edges=edges)
    found = finish(take(row, chosen), name), counts
    return (*found, take(eids, chosen)) if return_eids and eids is not None else found


@overload
def sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_size: int = ...,
    eids: Tensor | None = ..., return_eids: Literal[False] = ...,
    perm_buffer: Tensor | None = ..., name: str | None = ...,
) -> _Pair: ...  # fmt: skip
@overload
def sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_size: int = ...,
    eids: Tensor | None = ..., *, return_eids: Literal[True], perm_buffer: Tensor | None = ...,
    name: str | None = ...,
) -> _Triple: ...  # fmt: skip
@overload
def sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_size: int = ...,
    eids: Tensor | None = ..., return_eids: bool = ..., perm_buffer: Tensor | None = ...,
    name: str | None = ...,
) -> _Pair | _Triple: ...  # fmt: skip
@public
def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,  # noqa: ARG001
    name: str | None = None,
) -> _Pair | _Triple:
    """Draw up to `sample_size` of each input node's edges, all equally likely; -1 takes them all.

    The neighbours of node `n` are `row[colptr[n]:colptr[n + 1]]`. Return those drawn, their number
    for each node and, under `return_eids`, the `eids` of their edges. `perm_buffer` is working
    memory, which is not needed.

    Examples:
        >>> row, colptr, nodes = map(yuloh.to_tensor, ([1, 2, 0, 0], [0, 2, 3, 4], [0, 2]))
        >>> [t.tolist() for t in yuloh.geometric.sample_neighbors(row, colptr, nodes)]
        [[1, 2, 0], [2, 1]]
    """
    return _sampled(row, colptr, [], input_nodes, sample_size, eids, return_eids, name)


@overload
def weighted_sample_neighbors(
    row: Tensor, colptr: Tensor, edge_weight: Tensor, input_nodes: Tensor, sample_size: int = ...,
    eids: Tensor | None = ..., return_eids: Literal[False] = ..., name: str | None = ...,
) -> _Pair: ...  # fmt: skip
@overload
def weighted_sample_neighbors(
    row: Tensor, colptr: Tensor, edge_weight: Tensor, input_nodes: Tensor, sample_size: int = ...,
    eids: Tensor | None = ..., *, return_eids: Literal[True], name: str | None = ...,
) -> _Triple: ...  # fmt: skip
@overload
def weighted_sample_neighbors(
    row: Tensor, colptr: Tensor, edge_weight: Tensor, input_nodes: Tensor, sample_size: int = ...,
    eids: Tensor | None = ..., return_eids: bool = ..., name: str | None = ...,
) -> _Pair | _Triple: ...  # fmt: skip
@public
def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> _Pair | _Triple:
    """As `sample_neighbors`, but each draw picks a remaining edge in proportion to its weight."""
    if check_dense("edge_weight", edge_weight).ndim == 2 and shape_of(edge_weight)[1] == 1:
        edge_weight = yuloh.squeeze(edge_weight, 1)
    return _sampled(row, colptr, [edge_weight], input_nodes, sample_size, eids, return_eids, name)
