"""What the layers that keep track of a tensor's range have in common."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from yuloh._array.dtypes import DTypeLike, as_dtype
from yuloh._engine.basics import copy
from yuloh._engine.errors import check_choice
from yuloh._engine.modes import grad_mode
from yuloh._engine.mutation import write
from yuloh._engine.programs import in_tests
from yuloh._ops.levels import abs_max
from yuloh._ops.reduction import widened
from yuloh.nn._layer import Layer
from yuloh.nn._param_attr import ParamAttr
from yuloh.nn.initializer import Constant
from yuloh.utils import unique_name

if TYPE_CHECKING:
    from yuloh._tensor import Tensor
    from yuloh.nn._parameter import Parameter

ReduceType: TypeAlias = Literal["max"] | None
FIRST_SCALE: Final = 0.001


class Ranged(Layer):
    """A layer that measures magnitudes. With `reduce_type="max"` all ranks agree on them."""

    def __init__(self, name: str | None, dtype: DTypeLike, reduce_type: ReduceType) -> None:
        super().__init__()
        self._dtype = dtype
        check_choice("reduce_type", reduce_type, (None, "max"))
        if as_dtype(dtype).kind != "float":
            raise TypeError(f"dtype must be a float, not {as_dtype(dtype).label}")
        self._name, self._reduce_type = name, reduce_type
        self._group: object = None

    def _kept(self, role: str, first: float, count: int = 1) -> Parameter:
        name = self._name and unique_name.generate(f"{self._name}.{role}")
        attr = ParamAttr(name, Constant(first), trainable=False)
        return self.create_parameter([count], attr, self._dtype)

    def _measured(self, x: Tensor, axis: int | None = None) -> Tensor:
        largest = abs_max(x, axis)
        if self._reduce_type is not None:
            ranks = importlib.import_module("yuloh.distributed")
            if ranks.get_world_size() > 1:
                ranks.all_reduce(largest, ranks.ReduceOp.MAX, self._group)
        return largest


class MovingRange(Ranged):
    """A layer whose scale is the mean of its inputs' largest magnitudes, with old ones fading."""

    def __init__(
        self, name: str | None, moving_rate: float, dtype: DTypeLike, reduce_type: ReduceType,
        weight: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(name, dtype, reduce_type)
        if not 0 <= moving_rate <= 1:
            raise ValueError(f"moving_rate must be from 0 to 1, not {moving_rate}")
        self._moving_rate = moving_rate
        self._scale = self._kept("scale", FIRST_SCALE * weight)
        self._state = self._kept("state", weight)
        self._accum = self._kept("accum", weight)

    def _followed(self, x: Tensor) -> Tensor:
        """Return the scale, which has taken in `x` if the layer is training."""
        return _followed(self, x, self._scale, self.training)


@in_tests(training=False)
def _followed(layer: MovingRange, x: Tensor, scale: Tensor, training: bool) -> Tensor:
    if not training or x._type.size == 0:
        return copy(scale)
    with grad_mode(False):
        state = widened(layer._state) * layer._moving_rate + 1
        total = widened(layer._accum) * layer._moving_rate + layer._measured(x)
        write(layer._state, state)
        write(layer._accum, total)
        write(scale, total / state)
        return copy(scale)
