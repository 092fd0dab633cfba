"""Adam, and Adam with decoupled decay."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Final, NotRequired, TypeVar

from typing_extensions import override

from yuloh._engine.modes import Tensors
from yuloh._ops.arithmetic import MAXIMUM, SQRT
from yuloh._tensor import Tensor
from yuloh.nn._clip import ClipGradBase
from yuloh.optimizer._checks import Number, amount, fraction, real
from yuloh.optimizer._optimizer import Decay, Optimizer, ParameterGroup
from yuloh.optimizer._state import Slot
from yuloh.optimizer._update import Options, blend, update_rule
from yuloh.optimizer.lr import LRScheduler
from yuloh.regularizer import L2Decay, WeightDecayRegularizer

NO_DECAY: Final[Options] = {"decay": None}


class MomentsGroup(ParameterGroup):
    """A parameter group of an optimizer that averages the gradient and its square."""

    beta1: NotRequired[Number]
    beta2: NotRequired[Number]
    epsilon: NotRequired[Number]


M = TypeVar("M", bound=MomentsGroup)


class MomentsOptimizer(Optimizer[M]):
    """The base of the Adam family. `beta1` and `beta2` are what the two averages keep."""

    _beta1: Number
    _beta2: Number
    _epsilon: Number

    def _betas(self, group: MomentsGroup) -> tuple[Number, Number]:
        return (
            fraction(self, "beta1", group.get("beta1", self._beta1)),
            fraction(self, "beta2", group.get("beta2", self._beta2)),
        )

    def _epsilon_of(self, group: MomentsGroup) -> Number:
        return amount(self, "epsilon", group.get("epsilon", self._epsilon))

    @override
    def _options(self, group: M) -> Options:
        beta1, beta2 = self._betas(group)
        return {"beta1": beta1, "beta2": beta2, "epsilon": self._epsilon_of(group)}

    @override
    def _slots(self, param: Tensor, group: M) -> Sequence[Slot]:
        beta1, beta2 = self._betas(group)  # the powers run one step ahead, as in Paddle's files
        powers = Slot("beta1_pow_acc", beta1, (1,)), Slot("beta2_pow_acc", beta2, (1,))
        return [Slot("moment1"), Slot("moment2"), *powers]


@update_rule
def _adam(
    weight: Tensor, grad: Tensor, rate: Tensor, mean: Tensor, squares: Tensor, power1: Tensor,
    power2: Tensor, *peak: Tensor, beta1: Number, beta2: Number, epsilon: Number,
    decay: Number | None = None,
) -> Tensors:  # fmt: skip
    mean, squares = blend(beta1, mean, grad), blend(beta2, squares, grad * grad)
    peak = tuple(MAXIMUM(old, squares) for old in peak)
    if decay is not None:
        weight = weight * (1 - rate * decay)
    # Both corrections of bias are folded into 0-d factors, which leaves one division an element.
    root = SQRT(1 - power2)
    move = (
        (rate * root / (1 - power1)) * mean / (SQRT(peak[0] if peak else squares) + epsilon * root)
    )
    return weight - move, mean, squares, power1 * beta1, power2 * beta2, *peak


class AdamGroup(MomentsGroup):
    """A parameter group of `Adam`."""

    lazy_mode: NotRequired[bool]


class AdamWGroup(AdamGroup):
    """A parameter group of `AdamW`. Its `weight_decay` is the decoupled one."""


class _AdamBase(MomentsOptimizer[M]):
    _rule = _adam
    _amsgrad: bool
    _lazy_mode: bool

    @override
    def _is_lazy(self, group: M) -> bool:
        return bool(group.get("lazy_mode", self._lazy_mode))

    @override
    def _slots(self, param: Tensor, group: M) -> Sequence[Slot]:
        slots = super()._slots(param, group)
        return [*slots, Slot("moment2_max")] if self._amsgrad else slots


class Adam(_AdamBase[AdamGroup]):
    """Descend along the recent mean of the gradient, divided by its root mean square.

    `amsgrad` divides by the largest root mean square so far. With `lazy_mode`, a sparse embedding
    changes only in the rows that were used. Updates are fused whatever `use_multi_tensor` is.

    Examples:
        >>> weight = yuloh.to_tensor([3.0, -3.0], stop_gradient=False)
        >>> adam = yuloh.optimizer.Adam(0.5, parameters=[weight])
        >>> (weight * weight).sum().backward()
        >>> adam.step()
        >>> [round(x, 4) for x in weight.tolist()]
        [2.5, -2.5]
    """

    _group_type = AdamGroup

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: Number = 0.9,
        beta2: Number = 0.999,
        epsilon: Number = 1e-8,
        parameters: Iterable[Tensor | AdamGroup] | None = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._multi_precision, self._amsgrad = multi_precision, amsgrad
        self._lazy_mode, self._use_multi_tensor = lazy_mode, use_multi_tensor
        self._check_options()


class AdamW(_AdamBase[AdamWGroup]):
    """`Adam`, but each step first shrinks a parameter by the rate times `weight_decay`.

    `apply_decay_param_fun(name)` says whether a parameter decays, and `lr_ratio(param)` multiplies
    its rate; each is asked once. `use_lowprecision_moment` keeps the moments of a 16-bit parameter
    in its own dtype.
    """

    _group_type = AdamWGroup

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: Number = 0.9,
        beta2: Number = 0.999,
        epsilon: Number = 1e-8,
        parameters: Iterable[Tensor | AdamWGroup] | None = None,
        weight_decay: Number = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._multi_precision, self._amsgrad, self._lazy_mode = multi_precision, amsgrad, lazy_mode
        self._weight_decay = amount(self, "weight_decay", weight_decay)
        self._use_lowprecision_moment = use_lowprecision_moment
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun
        self._check_options()

    @override
    def _group_decay(self, group: ParameterGroup) -> Decay:
        return None

    @override
    def _options(self, group: AdamWGroup) -> Options:
        decay = group.get("weight_decay", self._weight_decay)
        if isinstance(decay, L2Decay):
            decay = decay._coeff
        elif isinstance(decay, WeightDecayRegularizer):
            raise TypeError(f"AdamW: a group's weight_decay must be a number, not {decay}")
        decay = None if decay is None else amount(self, "weight_decay", decay)
        return {**super()._options(group), "decay": decay}

    @override
    def _slots(self, param: Tensor, group: AdamWGroup) -> Sequence[Slot]:
        slots = super()._slots(param, group)
        if self._use_lowprecision_moment:
            return [s._replace(dtype=param.dtype) if s.shape is None else s for s in slots]
        return slots

    @override
    def _own_settings(self, param: Tensor, group: AdamWGroup) -> tuple[float, Options]:
        ratio = 1.0 if self._lr_ratio is None else real(self, "lr_ratio", self._lr_ratio(param))
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(param.name)
        return ratio, {} if decays else NO_DECAY
