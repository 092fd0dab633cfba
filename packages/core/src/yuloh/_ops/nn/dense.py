"""Products with a weight, and rows looked up in one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from yuloh._array import dtypes
from yuloh._array.dims import below, differ
from yuloh._array.shapes import as_int
from yuloh._engine.basics import FILL, as_type, filled
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.modes import grad_mode
from yuloh._engine.mutation import write
from yuloh._engine.promotion import promote
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import scalar, shape_of, to_host
from yuloh._engine.views import reshaped
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import POSITIONS
from yuloh._ops.lookup import GATHER, SCATTER_ADD, in_range
from yuloh._ops.matmul import product
from yuloh._ops.nn import fused
from yuloh._ops.nn.distances import p_norm
from yuloh._ops.row_gradients import looked_up
from yuloh._ops.shaping import moved

if TYPE_CHECKING:
    from yuloh._ops.arguments import IntLike
    from yuloh._tensor import Tensor

__all__ = ["bilinear", "embedding", "embedding_renorm_", "linear", "one_hot"]


@public
def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Return `x @ weight + bias`, for a `weight` of shape [in, out].

    Examples:
        >>> yuloh.nn.functional.linear(yuloh.ones([1, 3]), yuloh.ones([3, 2])).tolist()
        [[3.0, 3.0]]
    """
    result = fused.linear(x, weight, bias)
    return result if name is None else finish(result, name)


@public(aliases={"input1": "x1", "input2": "x2"})
def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Return `x1[n] @ weight[k] @ x2[n] + bias[k]` at [n, k]. `weight` is [out, in1, in2]."""
    left, right, forms = shape_of(x1), shape_of(x2), shape_of(weight)
    if (len(left), len(right), len(forms)) != (2, 2, 3) or any(
        map(differ, (left[0], left[1], right[1]), (right[0], *forms[1:]))
    ):
        raise ValueError(
            f"the shapes must be [n, a], [n, b] and [out, a, b], not {[*left]}, {[*right]} and "
            f"{[*forms]}"
        )
    halves = product(x1, reshaped(moved(weight, 1, 0), (forms[1], forms[0] * forms[2])))
    result = product(reshaped(halves, (left[0], forms[0], forms[2])), reshaped(x2, (*right, 1)))
    result = reshaped(result, (left[0], forms[0]))
    return finish(result if bias is None else result + bias, name)


def _checked_ids(x: Tensor, weight: Tensor) -> Tensor:
    if weight.ndim != 2:
        raise ValueError(f"weight must be a matrix, not of shape {list(shape_of(weight))}")
    return in_range(x, shape_of(weight)[0], "id")


def _uses(ids: Tensor, rows: int) -> Tensor:
    """Return how often each row is looked up, as a column."""
    none = FILL(scalar(0), shape=(rows,), dtype=ids.dtype, place=ids.place)
    return reshaped(SCATTER_ADD(none, filled(ids, 1), ids, axis=0), (rows, 1))


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """Return `padding_idx` counted from the front."""
    if padding_idx is None:
        return None
    index = as_int(padding_idx, "padding_idx")
    if below(index, -rows) or below(rows - 1, index):
        raise ValueError(f"padding_idx {padding_idx} is not in the range [{-rows}, {rows})")
    return index + rows if index < 0 else index


@public
def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Shrink to `max_norm` each longer row of `weight` that `x` names, and return `weight`."""
    with grad_mode(False):
        ids = as_type(_checked_ids(x, weight), dtypes.int64)
        norms = p_norm(weight, norm_type, (1,))
        too_long = (_uses(ids, shape_of(weight)[0]) > 0) & (norms > max_norm)
        write(weight, WHERE(too_long, weight * (max_norm / (norms + 1e-7)), weight))
    return weight


# The identity, with its gradient multiplied by the second operand.
_SCALE_GRADIENT: Final = Elementwise(
    "scale_gradient",
    dtype=promote,
    scalar=lambda m, x, factor: m.where(factor > 0, x, x),
    grads=[lambda g, x, factor: g * factor, None],
)


@public
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the rows of `weight` that the integers `x` name, and zeros for `padding_idx`.

    `max_norm` first does `embedding_renorm_`. `scale_grad_by_freq` divides a row's gradient by
    the number of its uses. With `sparse` the gradient stores only the rows that were used.

    Examples:
        >>> table = yuloh.to_tensor([[1.0], [2.0], [3.0]])
        >>> yuloh.nn.functional.embedding(yuloh.to_tensor([2, 0]), table, padding_idx=0).tolist()
        [[3.0], [0.0]]
    """
    ids = _checked_ids(x, weight)
    rows = shape_of(weight)[0]
    blank = padding_row(padding_idx, rows)
    if max_norm is not None:
        embedding_renorm_(ids, weight, max_norm, norm_type)
    result = looked_up(weight, ids) if sparse else GATHER(weight, ids, axis=0)
    if scale_grad_by_freq:
        uses = GATHER(_uses(as_type(ids, dtypes.int64), rows), ids, axis=0)
        result = _SCALE_GRADIENT(result, 1 / as_type(uses, result.dtype))
    if blank is not None:
        column = reshaped(as_type(ids, dtypes.int64), (*shape_of(ids), 1))
        result = WHERE(column == blank, 0, result)
    return finish(result, name)


@public
def one_hot(x: Tensor, num_classes: IntLike = -1, name: str | None = None) -> Tensor:
    """Return float32 rows with a 1 at each of the integers `x`. -1 classes means `max(x) + 1`.

    Examples:
        >>> yuloh.nn.functional.one_hot(yuloh.to_tensor([2, 0]), 3).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    count = as_int(num_classes, "num_classes")
    if count == -1:
        count = int(to_host(x).max(initial=-1)) + 1
    labels = as_type(in_range(x, count, "label"), dtypes.int64)
    chosen = reshaped(labels, (*shape_of(x), 1)) == POSITIONS(length=count, place=x.place)
    return finish(as_type(chosen, dtypes.float32), name)
