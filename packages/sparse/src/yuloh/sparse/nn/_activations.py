"""Layers that apply an activation to the stored values."""

from __future__ import annotations

from yuloh import Tensor, nn
from yuloh.sparse.nn import functional


class _Activation(nn.Layer):
    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def extra_repr(self) -> str:
        return "" if self._name is None else f"name={self._name}"


class ReLU(_Activation):
    """Apply `functional.relu`."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x, self._name)


class ReLU6(_Activation):
    """Apply `functional.relu6`."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu6(x, self._name)


class LeakyReLU(_Activation):
    """Apply `functional.leaky_relu`."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self._negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(x, self._negative_slope, self._name)


class Softmax(_Activation):
    """Apply `functional.softmax`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return functional.softmax(x, self._axis, self._name)
