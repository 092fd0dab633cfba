"""Passing messages along edges. What is reduced at once is never stored for each edge."""

from __future__ import annotations

import math
import operator
from typing import Literal, TypeAlias, get_args

import yuloh
from yuloh import Tensor, extend
from yuloh.extend import (
    as_type,
    check_choice,
    deferred,
    differ,
    finish,
    public,
    reshaped,
    shape_of,
    stretched,
    widened,
)
from yuloh.geometric._segments import averaged, check_rows, tallied
from yuloh.sparse._arguments import broadcast, promoted
from yuloh.sparse._links import MESSAGES, extreme, gathered, sampled, segmented, take

Message: TypeAlias = Literal["add", "sub", "mul", "div"]
Reduction: TypeAlias = Literal["sum", "mean", "max", "min"]


def _positive_or(size: int, usual: int) -> int:
    return size if size > 0 else usual


def _rows_of_result(out_size: int | Tensor | None, usual: int) -> int:
    if isinstance(out_size, Tensor):
        numbers = extend.numbers_of(out_size, "out_size")
        if len(numbers) != 1:
            raise ValueError(f"out_size must be one number, not {len(numbers)}")
        out_size = numbers[0]
    if out_size is None:
        return usual
    if extend.is_open(out_size):
        return deferred(_positive_or, out_size, usual)
    return _positive_or(operator.index(out_size), usual)


def _edges(
    src_index: Tensor, dst_index: Tensor, senders: int, receivers: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the checked sources and targets, and the number of edges that reach each node."""
    sources, _ = tallied("src_index", src_index, senders)
    targets, degrees = tallied("dst_index", dst_index, receivers)
    if differ(shape_of(sources)[0], shape_of(targets)[0]):
        raise ValueError(f"src_index has {len(sources)} edges, but dst_index has {len(targets)}")
    return sources, targets, degrees


def _operands(x: Tensor, y: Tensor, message: str) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """Return both in one dtype and with as many axes, and the shape of a message."""
    check_choice("message_op", message, get_args(Message))
    check_rows("x", x)
    check_rows("y", y)
    x, y = promoted(x, y)
    if message == "div" and not x.dtype.inexact:
        x, y = as_type(x, yuloh.float32), as_type(y, yuloh.float32)
    features = broadcast(shape_of(x)[1:], shape_of(y)[1:]) or (1,)
    x, y = (
        reshaped(t, (shape_of(t)[0], *[1] * (len(features) + 1 - t.ndim), *shape_of(t)[1:]))
        for t in (x, y)
    )
    return x, y, features


def _reduced(
    x: Tensor, y: list[Tensor], sources: Tensor, targets: Tensor, count: int, message: str,
    how: str,
) -> Tensor:  # fmt: skip
    """Reduce the messages, for an `x` that has every axis of a message at its full length."""
    nodes, *features = shape_of(x)
    if y and how == "sum" and message in ("add", "sub"):
        sent = _reduced(x, [], sources, targets, count, message, how)
        total: Tensor = MESSAGES[message](sent, segmented(y[0], targets, count))
        return total
    # The axes along which `y` varies become the heads, so that it is never broadcast.
    varying = [a for a in range(1, x.ndim) if y and shape_of(y[0])[a] != 1]
    order = [0, *varying, *(a for a in range(1, x.ndim) if a not in varying)]
    moved = [features[a - 1] for a in order[1:]]
    heads, width = math.prod(moved[: len(varying)]), math.prod(moved[len(varying) :])
    rows = reshaped(yuloh.transpose(x, order), (nodes, heads, width))
    y = [reshaped(t, (shape_of(t)[0], heads)) for t in y]
    if how == "sum":
        result = gathered(
            rows, targets, sources, count, *[1 / t if message == "div" else t for t in y]
        )
    else:
        result = extreme(rows, targets, sources, count, *y, largest=how == "max", message=message)
    return yuloh.transpose(
        reshaped(result, (count, *moved)), [order.index(a) for a in range(x.ndim)]
    )


def _passed(
    x: Tensor, y: list[Tensor], src_index: Tensor, dst_index: Tensor, message: str, how: str,
    out_size: int | Tensor | None,
) -> Tensor:  # fmt: skip
    check_choice("reduce_op", how, get_args(Reduction))
    dtype, count = x.dtype, _rows_of_result(out_size, shape_of(x)[0])
    sources, targets, degrees = _edges(src_index, dst_index, shape_of(x)[0], count)
    if y and differ(shape_of(y[0])[0], shape_of(sources)[0]):
        raise ValueError(f"there are {len(sources)} edges, but y has {len(y[0])} rows")
    x, *y = map(widened, (x, *y))
    result = _reduced(x, y, sources, targets, count, message, "sum" if how == "mean" else how)
    return as_type(averaged(result, degrees) if how == "mean" else result, dtype)


@public
def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: Reduction = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Send each edge's source row of `x` to its destination, and reduce what arrives there.

    The result has `out_size` rows if that is positive, and else as many as `x`. A node that no
    edge reaches gets zeros. Of equal extremes, the first edge's gets the gradient.

    Examples:
        >>> x = yuloh.to_tensor([[1.0], [2.0], [4.0]])
        >>> src, dst = yuloh.to_tensor([0, 1, 2]), yuloh.to_tensor([1, 0, 0])
        >>> yuloh.geometric.send_u_recv(x, src, dst, "mean").tolist()
        [[3.0], [1.0], [0.0]]
    """
    check_rows("x", x)
    return finish(_passed(x, [], src_index, dst_index, "add", reduce_op, out_size), name)


@public
def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: Message = "add",
    reduce_op: Reduction = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """As `send_u_recv`, but a message is the source's row of `x` and the edge's row of `y`.

    `message_op` combines the two, which broadcast together. A message has at least one axis.
    """
    x, y, features = _operands(x, y, message_op)
    x = stretched(x, (shape_of(x)[0], *features))
    return finish(_passed(x, [y], src_index, dst_index, message_op, reduce_op, out_size), name)


@public
def send_uv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: Message = "add",
    name: str | None = None,
) -> Tensor:
    """Return for each edge its source's row of `x` combined with its destination's row of `y`."""
    x, y, features = _operands(x, y, message_op)
    sources, targets, _ = _edges(src_index, dst_index, shape_of(x)[0], shape_of(y)[0])
    if message_op != "mul":
        return finish(MESSAGES[message_op](take(x, sources), take(y, targets)), name)
    # This way the gradient needs no copy of each edge's two rows.
    a, b = (
        reshaped(
            stretched(t, (shape_of(t)[0], *features)), (shape_of(t)[0], math.prod(features), 1)
        )
        for t in (x, y)
    )
    return finish(
        reshaped(sampled(a, b, sources, targets), (shape_of(sources)[0], *features)), name
    )
