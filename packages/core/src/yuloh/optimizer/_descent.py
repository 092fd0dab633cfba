"""Optimizers that follow the gradient, a sum of gradients or its sign."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NotRequired

from typing_extensions import override

from yuloh._array import dtypes
from yuloh._engine.basics import as_type
from yuloh._engine.modes import Tensors, modes
from yuloh._engine.tensor import shape_of, to_host
from yuloh._engine.views import SUM, reshaped
from yuloh._ops.arithmetic import MAXIMUM, MINIMUM, SIGN
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import positions
from yuloh._ops.slicing import sliced
from yuloh._tensor import Tensor
from yuloh.nn._clip import ClipGradBase
from yuloh.optimizer._checks import Number, amount, count, real, require
from yuloh.optimizer._optimizer import Decay, Optimizer, ParameterGroup
from yuloh.optimizer._state import Slot, State
from yuloh.optimizer._update import Options, update_rule
from yuloh.optimizer.lr import LRScheduler


@update_rule
def _sgd(weight: Tensor, grad: Tensor, rate: Tensor) -> Tensors:
    return (weight - rate * grad,)


class SGDGroup(ParameterGroup):
    """A parameter group of `SGD`."""


class SGD(Optimizer[SGDGroup]):
    """Descend along the gradient.

    Examples:
        >>> weight = yuloh.to_tensor([3.0], stop_gradient=False)
        >>> sgd = yuloh.optimizer.SGD(0.25, parameters=[weight])
        >>> (weight * weight).sum().backward()
        >>> sgd.step()
        >>> sgd.clear_grad()
        >>> weight.tolist()
        [1.5]
    """

    _group_type, _rule, _takes_complex = SGDGroup, _sgd, True

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Iterable[Tensor | SGDGroup] | None = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    @override
    def _is_lazy(self, group: SGDGroup) -> bool:
        return True


@update_rule
def _momentum(
    weight: Tensor, grad: Tensor, rate: Tensor, velocity: Tensor, *, momentum: Number,
    nesterov: bool,
) -> Tensors:  # fmt: skip
    velocity = momentum * velocity + grad
    return weight - rate * (grad + momentum * velocity if nesterov else velocity), velocity


class MomentumGroup(ParameterGroup):
    """A parameter group of `Momentum`."""

    momentum: NotRequired[Number]
    use_nesterov: NotRequired[bool]
    rescale_grad: NotRequired[float]


class Momentum(Optimizer[MomentumGroup]):
    """Descend along a decaying sum of past gradients, each times `rescale_grad`.

    Give `momentum` as a tensor if it changes often. Updates are fused whatever `use_multi_tensor`.
    """

    _group_type, _rule, _takes_complex = MomentumGroup, _momentum, True

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: Number = 0.9,
        parameters: Iterable[Tensor | MomentumGroup] | None = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum, self._use_nesterov = momentum, use_nesterov
        self._rescale_grad, self._multi_precision = rescale_grad, multi_precision
        self._use_multi_tensor = use_multi_tensor
        self._check_options()

    @override
    def _options(self, group: MomentumGroup) -> Options:
        options = {
            "momentum": amount(self, "momentum", group.get("momentum", self._momentum)),
            "nesterov": bool(group.get("use_nesterov", self._use_nesterov)),
        }
        rescale = real(self, "rescale_grad", group.get("rescale_grad", self._rescale_grad))
        return options if rescale == 1 else options | {"rescale_grad": rescale}

    @override
    def _slots(self, param: Tensor, group: MomentumGroup) -> Sequence[Slot]:
        return [Slot("velocity")]


@update_rule
def _asgd(
    weight: Tensor, grad: Tensor, rate: Tensor, total: Tensor, recent: Tensor, steps: Tensor, *,
    batch_num: int,
) -> Tensors:  # fmt: skip
    rows = shape_of(recent)[0] if recent.ndim else 1
    if rows == 1:
        oldest, recent = reshaped(recent, shape_of(weight)), grad
    else:
        chosen = as_type(positions(recent, 0), steps.dtype) == steps % rows
        oldest = reshaped(SUM(WHERE(chosen, recent, 0), axes=(0,)), shape_of(weight))
        recent = WHERE(chosen, grad, recent)
    total, steps = total - oldest + grad, steps + 1
    share = rate / as_type(MINIMUM(steps, batch_num), rate.dtype)
    return weight - share * total, total, recent, steps


class ASGDGroup(ParameterGroup):
    """A parameter group of `ASGD`."""


class ASGD(Optimizer[ASGDGroup]):
    """Descend along the mean of the last `batch_num` gradients, all of which it keeps."""

    _group_type, _rule, _takes_complex = ASGDGroup, _asgd, True

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        batch_num: int = 1,
        parameters: Iterable[Tensor | ASGDGroup] | None = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._batch_num = count(self, "batch_num", batch_num)
        self._multi_precision = multi_precision

    @override
    def _options(self, group: ASGDGroup) -> Options:
        return {"batch_num": self._batch_num}

    @override
    def _slots(self, param: Tensor, group: ASGDGroup) -> Sequence[Slot]:
        history = (self._batch_num, *shape_of(param))
        return [Slot("d"), Slot("y", shape=history), Slot("m", 0, (1,), dtypes.int64)]

    @override
    def _operands(self, state: State) -> Tensors:
        total, recent, steps = state.tensors
        if modes.tracer is None:  # the row to replace is known, so the others need not be read
            row = int(to_host(steps)[0]) % self._batch_num
            recent = sliced(recent, 0, row, 1)
        return total, recent, steps


@update_rule
def _rprop(
    weight: Tensor, grad: Tensor, rate: Tensor, previous: Tensor, sizes: Tensor, *,  # noqa: ARG001
    smallest: float, largest: float, shrink: float, grow: float,
) -> Tensors:  # fmt: skip
    agreement = SIGN(grad) * SIGN(previous)
    sizes = WHERE(agreement > 0, sizes * grow, WHERE(agreement < 0, sizes * shrink, sizes))
    sizes = MINIMUM(MAXIMUM(sizes, smallest), largest)
    grad = WHERE(agreement < 0, 0, grad)
    return weight - SIGN(grad) * sizes, grad, sizes


class RpropGroup(ParameterGroup):
    """A parameter group of `Rprop`."""


class Rprop(Optimizer[RpropGroup]):
    """Move each element against the sign of its gradient, by a step of its own.

    Steps start at `learning_rate`. One is multiplied by `etas[0]` when its gradient changes sign
    and by `etas[1]` when it does not, within `learning_rate_range`. It suits full batches.
    """

    _group_type, _rule = RpropGroup, _rprop

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Iterable[Tensor | RpropGroup] | None = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        rate = real(self, "learning_rate", learning_rate)
        super().__init__(rate, parameters, None, grad_clip, name)
        low, high = map(float, learning_rate_range)
        shrink, grow = map(float, etas)
        require(
            self, 0 < low <= rate <= high, "learning_rate", rate, f"in [{low}, {high}], above 0"
        )
        require(self, 0 < shrink < 1 < grow, "etas", etas, "one in (0, 1) and one above 1")
        self._limits = {"smallest": low, "largest": high, "shrink": shrink, "grow": grow}
        self._multi_precision = multi_precision

    @override
    def _options(self, group: RpropGroup) -> Options:
        return self._limits

    @override
    def _slots(self, param: Tensor, group: RpropGroup) -> Sequence[Slot]:
        return [Slot("prevs"), Slot("learning_rates", self.get_lr() * self._factor(param, group))]
