"""The Jacobian and the Hessian of a function, whose rows are computed when they are read."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import TypeAlias

import yuloh
from yuloh import Tensor
from yuloh.extend import shape_of
from yuloh.incubate.autograd._products import Tensors, listed, pulled, separate

Index: TypeAlias = int | slice | EllipsisType


def _joined(parts: Tensors, batched: bool) -> Tensor:
    """Return the elements of `parts` side by side: in one row, or in one for each sample."""
    if batched and any(x.ndim == 0 for x in listed(parts)):
        raise ValueError("with is_batched, each input and output must begin with the batch")
    start = int(batched)
    return yuloh.concat(
        [yuloh.flatten(yuloh.unsqueeze(x, -1), start) for x in listed(parts)], start
    )


class Jacobian:
    """The derivative of each element of `func(*xs)` by each element of `xs`. Index it for values.

    With `is_batched` there is a matrix for each sample, and samples must not affect one another.

    Examples:
        >>> x, y = yuloh.to_tensor([1.0, 2.0]), yuloh.to_tensor(3.0)
        >>> yuloh.incubate.autograd.Jacobian(yuloh.multiply, [x, y])[:].tolist()
        [[3.0, 0.0, 1.0], [0.0, 3.0, 2.0]]
    """

    def __init__(self, func: Callable[..., Tensors], xs: Tensors, is_batched: bool = False) -> None:
        start = int(is_batched)
        with yuloh.enable_grad():
            [flat] = separate(_joined(xs, is_batched))
            sizes = [shape_of(_joined(x, is_batched))[start] for x in listed(xs)]
            parts = zip(yuloh.split(flat, sizes, start), listed(xs), strict=True)
            ys = func(*(yuloh.reshape(part, shape_of(x)) for part, x in parts))
            self._matrix = yuloh.autograd.jacobian(
                _joined(ys, is_batched), flat, 0 if is_batched else None
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of the batch, if there is one, and the numbers of outputs and of inputs."""
        return tuple(self._matrix.shape)

    def __getitem__(self, indexes: Index | tuple[Index, ...], /) -> Tensor:
        return self._matrix[indexes]


class Hessian(Jacobian):
    """The second derivatives of `func(*xs)`: one number or, with `is_batched`, one a sample."""

    def __init__(self, func: Callable[..., Tensor], xs: Tensors, is_batched: bool = False) -> None:
        def slopes(*inputs: Tensor) -> list[Tensor]:
            y = func(*inputs)
            if shape_of(_joined(y, is_batched))[-1] != 1:
                each = " for each sample" if is_batched else ""
                raise ValueError(f"Hessian: func must return one number{each}, not shape {y.shape}")
            return pulled([y], list(inputs), None)

        super().__init__(slopes, xs, is_batched)
