"""Numbering the nodes of a sampled subgraph from zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

import numpy as np

from yuloh import Tensor
from yuloh.extend import (
    ArrayType,
    HostArray,
    Primitive,
    Spec,
    differ,
    finish,
    open_dim,
    public,
)
from yuloh.sparse._arguments import vector
from yuloh.sparse._ordering import classes


def _rule(x: ArrayType, *rest: ArrayType) -> list[Spec]:
    for count in rest[1::2]:
        if differ(count.size, x.size):
            raise ValueError(f"x has {x.size} nodes, but count has {count.size}")
    edges = Spec((sum(neighbors.size for neighbors in rest[::2]),), x.dtype)
    return [edges, edges, Spec((open_dim(),), x.dtype)]


def _kernel(x: HostArray, *rest: HostArray) -> list[HostArray]:
    for neighbors, count in zip(rest[::2], rest[1::2], strict=True):
        if count.min(initial=0) < 0:
            raise ValueError(f"count[{np.argmax(count < 0)}] is negative")
        if count.max(initial=0) > len(neighbors) or count.sum() != len(neighbors):
            raise ValueError(f"count adds up to {count.sum()}, not to {len(neighbors)} neighbors")
    nodes = np.concatenate([x, *rest[::2]], dtype=np.int64)
    if nodes.min(initial=0) < 0:
        raise ValueError(f"a node's id cannot be negative, but one is {nodes.min()}")
    if nodes.max(initial=0) > np.iinfo(x.dtype).max:
        raise ValueError(f"the node {nodes.max()} does not fit in {x.dtype}, the dtype of x")
    firsts, numbers = classes(nodes, sort=False)
    targets = np.concatenate([np.repeat(numbers[: len(x)], count) for count in rest[1::2]])
    return [numbers[len(x) :], targets, nodes[firsts]]


_REINDEX: Final = Primitive("reindex_graph", infer=_rule, kernel=_kernel)


@public
def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,  # noqa: ARG001
    index_buffer: Tensor | None = None,  # noqa: ARG001
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """As `reindex_graph`, with `neighbors` and `count` for each kind of edge, in turn."""
    if isinstance(neighbors, Tensor) or isinstance(count, Tensor):
        raise TypeError("neighbors and count must be lists of tensors, one for each kind of edge")
    if len(neighbors) != len(count) or not neighbors:
        raise ValueError(
            f"neighbors and count need one tensor for each kind of edge, but they have "
            f"{len(neighbors)} and {len(count)}"
        )
    pairs = zip(neighbors, count, strict=True)
    rest = [t for some, sizes in pairs for t in (vector("neighbors", some), vector("count", sizes))]
    sources, targets, nodes = _REINDEX.many(vector("x", x), *rest)
    return finish(sources, name), targets, nodes


@public
def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Number the nodes `x` and then their `neighbors`, of which each node has `count`.

    Return the edges' sources and destinations by the new numbers, and each number's old id. The
    buffers are working memory, which is not needed.

    Examples:
        >>> x, neighbors, count = map(yuloh.to_tensor, ([7, 3], [3, 9, 9], [2, 1]))
        >>> [t.tolist() for t in yuloh.geometric.reindex_graph(x, neighbors, count)]
        [[1, 2, 2], [0, 0, 1], [7, 3, 9]]
    """
    return reindex_heter_graph(x, [neighbors], [count], value_buffer, index_buffer, name)
