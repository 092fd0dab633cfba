"""Scaling the loss, so that small gradients survive float16."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar

import numpy as np

from yuloh._array.places import as_place
from yuloh._engine.basics import ADD, as_type
from yuloh._engine.composite import fused_update
from yuloh._engine.grads import grad_state, set_grad_state
from yuloh._engine.modes import modes, tracing
from yuloh._engine.mutation import write
from yuloh._engine.tensor import from_host, is_tensor, to_host
from yuloh._engine.views import reshaped
from yuloh._ops.comparison import WHERE
from yuloh._ops.reduction import widened
from yuloh._tensor import Tensor
from yuloh.nn._clip import Pairs, rescaled, sum_of_squares
from yuloh.optimizer._checks import count, real, require
from yuloh.optimizer._optimizer import Optimizer, program_of
from yuloh.optimizer._update import skipping, updating
from yuloh.optimizer._wrapper import OptimizerWrapper

T = TypeVar("T")
_FLOAT32: Final = np.finfo(np.float32)


class OptimizerState(enum.Enum):
    """How far a scaler has come with an optimizer since its last `update`."""

    INIT = 0
    UNSCALED = 1
    STEPPED = 2


@fused_update
def _update_loss_scale(
    scale: Tensor, good: Tensor, bad: Tensor, overflow: Tensor, *, up: float, down: float,
    good_run: int, bad_run: int,
) -> None:  # fmt: skip
    goods, bads = WHERE(overflow, 0, good + 1), WHERE(overflow, bad + 1, 0)
    rises, falls = goods >= good_run, bads >= bad_run
    new = WHERE(rises, scale * up, WHERE(falls, scale * down, scale))
    usable = (new >= float(_FLOAT32.tiny)) & (new <= float(_FLOAT32.max))
    write(scale, WHERE(usable, new, scale))  # from zero or infinity there is no way back
    write(good, WHERE(rises, 0, goods))
    write(bad, WHERE(falls, 0, bads))


class AmpScaler:
    """Multiply the loss by a large number, and divide the gradients by it before each step.

    A step whose gradients are not finite is skipped. With `use_dynamic_loss_scaling`, the number
    is multiplied by `decr_ratio` after `decr_every_n_nan_or_inf` such steps running, and by
    `incr_ratio` after `incr_every_n_steps` good ones. All of this works in a traced step too.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 32768.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 1000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = bool(enable)
        self._use_dynamic_loss_scaling = self._enable and bool(use_dynamic_loss_scaling)
        self._scale, self._incr_count, self._decr_count = (
            from_host(np.zeros(1, dtype), as_place(None)) for dtype in ("float32", "int64", "int64")
        )
        self.set_init_loss_scaling(init_loss_scaling if enable else 1.0)
        self.set_incr_ratio(incr_ratio)
        self.set_decr_ratio(decr_ratio)
        self.set_incr_every_n_steps(incr_every_n_steps)
        self.set_decr_every_n_nan_or_inf(decr_every_n_nan_or_inf)
        self._stages: dict[int, OptimizerState] = {}
        self._overflows: dict[int, Tensor] = {}  # by optimizer, for those that had gradients

    def scale(self, var: Tensor) -> Tensor:
        """Return `var` times the scale, in float32 at least."""
        if not isinstance(var, Tensor):
            raise TypeError(f"scale: var must be a Tensor, not {type(var).__name__}")
        if not self._enable:
            return var
        var = widened(var)
        return var * as_type(reshaped(self._scale, ()), var.dtype)

    def _unscale(self, optimizer: Optimizer) -> None:
        if not self._enable:
            return
        stage = self._stages.get(id(optimizer), OptimizerState.INIT)
        if stage is not OptimizerState.INIT:
            done = "step" if stage is OptimizerState.STEPPED else "unscale_"
            raise RuntimeError(f"{done} has been called for this optimizer since the last update")
        wrapper = optimizer if isinstance(optimizer, OptimizerWrapper) else None
        if wrapper is not None:
            wrapper._collect()
        with updating():
            inverse, sizes = 1 / reshaped(self._scale, ()), []
            for param in optimizer._parameter_list:
                if is_tensor(grad := grad_state(param)):
                    grad = rescaled(grad, inverse)
                    set_grad_state(param, grad)
                    sizes.append(sum_of_squares(grad))
            if sizes or wrapper is not None:  # other processes may have gradients
                overflow = ~(functools.reduce(ADD.binary, sizes or [inverse]) < np.inf)
                self._overflows[id(optimizer)] = wrapper.agree(overflow) if wrapper else overflow
        self._stages[id(optimizer)] = OptimizerState.UNSCALED

    def _unless_overflow(self, optimizer: Optimizer, step: Callable[[], T]) -> T | None:
        if not self._enable:
            return step()
        if self._stages.get(id(optimizer)) is not OptimizerState.UNSCALED:
            self._unscale(optimizer)
        overflow = self._overflows.get(id(optimizer))
        self._stages[id(optimizer)] = OptimizerState.STEPPED
        if not self._use_dynamic_loss_scaling:  # there is no need to call `update`
            del self._stages[id(optimizer)]
            self._overflows.pop(id(optimizer), None)
        if overflow is None or modes.tracer is None:
            return None if overflow is not None and to_host(overflow) else step()
        with skipping(overflow):  # a graph cannot branch here, so each update selects
            return step()

    def _update(self) -> None:
        if self._use_dynamic_loss_scaling and self._overflows:
            with updating():
                _update_loss_scale(
                    self._scale,
                    self._incr_count,
                    self._decr_count,
                    functools.reduce(Tensor.__or__, self._overflows.values()),
                    up=self._incr_ratio,
                    down=self._decr_ratio,
                    good_run=self._incr_every_n_steps,
                    bad_run=self._decr_every_n_nan_or_inf,
                )
        self._stages.clear()
        self._overflows.clear()

    def minimize(
        self,
        optimizer: Optimizer,
        *args: Any,
        **kwargs: Any,  # as `optimizer.minimize` takes them
    ) -> tuple[list[object] | None, Pairs | None]:
        """Unscale, call `optimizer.minimize` unless a gradient overflowed, and adjust the scale."""
        if self._enable and any(is_tensor(x) and program_of(x) for x in (*args, *kwargs.values())):
            raise TypeError("minimize: a scaler needs the gradients that loss.backward() leaves")
        result = self._unless_overflow(optimizer, lambda: optimizer.minimize(*args, **kwargs))
        self._update()
        return result or (None, None)

    def is_enable(self) -> bool:
        """Return whether losses are scaled."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Return whether the scale adapts."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """Return the scale that was last set, before any adapting."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Set the scale."""
        value = real(self, "the scale", new_init_loss_scaling)
        require(self, 0 < value <= float(_FLOAT32.max), "the scale", value, "a positive float32")
        self._init_loss_scaling = value
        _store(self._scale, value)

    def get_incr_ratio(self) -> float:
        """Return the factor by which the scale rises."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Set the factor by which the scale rises."""
        require(self, new_incr_ratio > 1, "incr_ratio", new_incr_ratio, "above 1")
        self._incr_ratio = float(new_incr_ratio)

    def get_decr_ratio(self) -> float:
        """Return the factor by which the scale falls."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Set the factor by which the scale falls."""
        require(self, 0 < new_decr_ratio < 1, "decr_ratio", new_decr_ratio, "in (0, 1)")
        self._decr_ratio = float(new_decr_ratio)

    def get_incr_every_n_steps(self) -> int:
        """Return after how many good steps the scale rises."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Set after how many good steps the scale rises."""
        self._incr_every_n_steps = count(self, "incr_every_n_steps", new_incr_every_n_steps)

    def get_decr_every_n_nan_or_inf(self) -> int:
        """Return after how many skipped steps the scale falls."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Set after how many skipped steps the scale falls."""
        run = count(self, "decr_every_n_nan_or_inf", new_decr_every_n_nan_or_inf)
        self._decr_every_n_nan_or_inf = run

    def state_dict(self) -> dict[str, Any]:  # an array, numbers and a flag
        """Return the scale, the counts and the settings; nothing if the scaler is off."""
        if not self._enable:
            return {}
        return {
            "scale": to_host(self._scale).copy(),
            "incr_ratio": self._incr_ratio,
            "decr_ratio": self._decr_ratio,
            "incr_every_n_steps": self._incr_every_n_steps,
            "decr_every_n_nan_or_inf": self._decr_every_n_nan_or_inf,
            "incr_count": to_host(self._incr_count).item(),
            "decr_count": to_host(self._decr_count).item(),
            "use_dynamic_loss_scaling": self._use_dynamic_loss_scaling,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state, if the scaler is on."""
        if not self._enable:
            return
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise RuntimeError(
                f"load_state_dict: the state has no {missing}. A scaler that is off saves nothing."
            )
        self.set_init_loss_scaling(np.asarray(state_dict["scale"]).item())
        self.set_incr_ratio(state_dict["incr_ratio"])
        self.set_decr_ratio(state_dict["decr_ratio"])
        self.set_incr_every_n_steps(state_dict["incr_every_n_steps"])
        self.set_decr_every_n_nan_or_inf(state_dict["decr_every_n_nan_or_inf"])
        _store(self._incr_count, int(state_dict["incr_count"]))
        _store(self._decr_count, int(state_dict["decr_count"]))
        self._use_dynamic_loss_scaling = bool(state_dict["use_dynamic_loss_scaling"])


def _store(state: Tensor, value: float) -> None:
    with tracing(None), updating():
        write(state, from_host(np.array(value, state.dtype.numpy), state.place))


class GradScaler(AmpScaler):
    """An `AmpScaler` whose stages can be called one by one.

    Examples:
        >>> weight = yuloh.to_tensor([3.0], stop_gradient=False)
        >>> sgd = yuloh.optimizer.SGD(0.25, parameters=[weight])
        >>> scaler = yuloh.amp.GradScaler()
        >>> scaler.scale((weight * weight).sum()).backward()
        >>> scaler.step(sgd)
        >>> scaler.update()
        >>> weight.tolist()
        [1.5]
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 65536.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        super().__init__(
            enable, init_loss_scaling, incr_ratio, decr_ratio, incr_every_n_steps,
            decr_every_n_nan_or_inf, use_dynamic_loss_scaling,
        )  # fmt: skip

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale now, to clip or read them before `step`."""
        self._unscale(optimizer)

    def step(self, optimizer: Optimizer) -> None:
        """Unscale if that is not done, and call `optimizer.step` unless a gradient overflowed."""
        self._unless_overflow(optimizer, optimizer.step)

    def update(self) -> None:
        """Adjust the scale. Call it once, after the steps of all optimizers."""
        self._update()
