"""The older names of operations of `yuloh.geometric`, and sampling over several hops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import yuloh
from yuloh import Tensor, geometric
from yuloh.extend import finish, public, shape_of


@public
def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: Literal["sum", "mean", "max", "min"] = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Do `geometric.send_u_recv`."""
    return geometric.send_u_recv(x, src_index, dst_index, pool_type, out_size, name)


@public
def graph_reindex(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    flag_buffer_hashtable: bool = False,  # noqa: ARG001
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Do `geometric.reindex_graph`. The flag is a hint that changes no result.

    `neighbors` and `count` may be those of several kinds of edges, one after another.
    """
    kinds = shape_of(count)[0] // max(shape_of(x)[0], 1)
    if kinds < 2:
        return geometric.reindex_graph(x, neighbors, count, value_buffer, index_buffer, name)
    counts = yuloh.split(count, kinds)
    parts = yuloh.split(neighbors, [int(yuloh.sum(part)) for part in counts])
    return geometric.reindex_heter_graph(x, parts, counts, value_buffer, index_buffer, name)


@public
def graph_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    eids: Tensor | None = None,
    perm_buffer: Tensor | None = None,
    sample_size: int = -1,
    return_eids: bool = False,
    flag_perm_buffer: bool = False,  # noqa: ARG001
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Do `geometric.sample_neighbors`. The flag is a hint that changes no result."""
    return geometric.sample_neighbors(
        row, colptr, input_nodes, sample_size, eids, return_eids, perm_buffer, name
    )


def _numbered(nodes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct nodes in the order of their first appearance, and each one's place."""
    distinct, first, inverse = yuloh.unique(nodes, return_index=True, return_inverse=True)
    order = yuloh.argsort(first)
    return distinct[order], yuloh.cast(yuloh.argsort(order)[inverse], nodes.dtype)


@public
def graph_khop_sampler(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_sizes: Sequence[int],
    sorted_eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Sample the neighbours of `input_nodes`, then theirs, with one of `sample_sizes` each time.

    The nodes that are met get new numbers, the inputs first. Return by those the edges' sources
    and destinations, `[edges, 1]`; each number's old id; the inputs' numbers; and with
    `return_eids` the edges' ids.
    """
    if not sample_sizes:
        raise ValueError("sample_sizes is empty")
    frontier, sources, targets, edges = input_nodes, [], [], []
    for size in sample_sizes:
        nodes, _ = _numbered(frontier)
        frontier, count, *ids = geometric.sample_neighbors(
            row, colptr, nodes, size, sorted_eids, return_eids
        )
        sources.append(frontier)
        targets.append(yuloh.repeat_interleave(nodes, count))
        edges += ids
    groups = [input_nodes, yuloh.concat(sources), yuloh.concat(targets)]
    met, places = _numbered(yuloh.concat(groups))
    inputs, source, target = yuloh.split(places, [shape_of(group)[0] for group in groups])
    found = finish(yuloh.unsqueeze(source, 1), name), yuloh.unsqueeze(target, 1), met, inputs
    return (*found, yuloh.concat(edges)) if return_eids else found
