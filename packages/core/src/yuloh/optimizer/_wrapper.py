"""An optimizer around another, for training in which a process holds only a part of the model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, cast

from yuloh._formats.shards import ShardedWeight
from yuloh._tensor import Tensor
from yuloh.nn._clip import ClipGradBase, Pairs
from yuloh.optimizer._optimizer import Optimizer, ParameterGroup, StateDict, program_of
from yuloh.optimizer._update import updating


class SavedSlot(NamedTuple):
    """An entry of a state dict: whose it is, and whether it has a value for each element."""

    param: Tensor
    elementwise: bool


def trained_by(optimizer: Optimizer) -> list[Tensor]:
    """Return the parameters of all groups."""
    return list(optimizer._parameter_list)


def replace_parameters(optimizer: Optimizer, new: Callable[[Tensor], Tensor | None]) -> None:
    """Train `new(param)` in place of each parameter, or for None nothing. All slots are dropped."""
    groups = [
        {**group, "params": [p for p in map(new, group["params"]) if p is not None]}
        for group in optimizer._groups
    ]
    optimizer._groups, optimizer._states = groups, {}
    optimizer._parameter_list = [param for group in groups for param in group["params"]]


def twin_of(optimizer: Optimizer, new: Callable[[Tensor], Tensor | None]) -> Optimizer:
    """Return an optimizer with the same settings and schedule, after `replace_parameters`."""
    twin = copy.copy(optimizer)
    replace_parameters(twin, new)
    return twin


def replace_clips(optimizer: Optimizer, new: Callable[[ClipGradBase], ClipGradBase]) -> None:
    """Clip with `new(clip)` in place of each rule that the optimizer or a group has."""
    if optimizer._grad_clip is not None:
        optimizer._grad_clip = new(optimizer._grad_clip)
    for group in cast("list[ParameterGroup]", optimizer._groups):
        if (clip := group.get("grad_clip")) is not None:
            group["grad_clip"] = new(clip)


def saved_slots(optimizer: Optimizer) -> dict[str, SavedSlot]:
    """Return the keys that a state dict has once all have had a step, and those of its masters."""
    found = {}
    for name, (param, group) in optimizer._named().items():
        mastered = optimizer._multi_precision and param.dtype.itemsize < 4
        stem = f"{name}_fp32_master_0" if mastered else name
        if mastered:
            found[name] = SavedSlot(param, True)
        for slot in optimizer._slots(param, group):
            found[f"{stem}_{slot.name}_0"] = SavedSlot(param, slot.shape is None or slot.spread)
    return found


class OptimizerWrapper(Optimizer):
    """Stands in for `inner`, whose attributes it shares.

    A subclass defines what it needs of `collect`, `agree` and `update`. Loss scalers know of them.
    """

    def __init__(self, inner: Optimizer) -> None:
        if not isinstance(inner, Optimizer):
            raise TypeError(f"optimizer must be an Optimizer, not {type(inner).__name__}")
        vars(self).update(_inner_opt=inner, _collected=False)

    @property
    def inner(self) -> Optimizer:
        """The optimizer that does the updates."""
        return cast(Optimizer, vars(self)["_inner_opt"])

    def __getattr__(self, name: str) -> Any:  # whatever the inner one has
        if "_inner_opt" not in vars(self):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        shared = name not in vars(self) and name not in ("step", "clear_grad", "minimize")
        if shared and hasattr(self.inner, name):
            setattr(self.inner, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        return vars(self)

    def __setstate__(self, state: StateDict) -> None:
        vars(self).update(state)

    def collect(self) -> None:
        """Give the tensors that `inner` trains their final gradients. It is called once a step."""
        return None

    def agree(self, overflow: Tensor) -> Tensor:
        """Return whether any process has a gradient that overflowed, given whether this one has."""
        return overflow

    def update(self) -> None:
        """Take the step."""
        self.inner.step()

    def averaged(self, pairs: Pairs) -> Pairs:  # noqa: ARG002
        """Do the work of `collect` on gradients that no parameter stores, or refuse to."""
        raise TypeError(f"{type(self).__name__} needs the gradients that loss.backward() leaves")

    def _collect(self) -> None:
        with updating():
            self.collect()
        self._collected = True

    def step(self) -> None:
        if not self._collected:  # a scaler has to do it earlier
            self._collect()
        self._collected = False
        with updating():
            self.update()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        self._collected = False
        self.inner.clear_grad(set_to_zero)

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        return self.inner.apply_gradients(self.averaged(pairs))

    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> tuple[list[object], Pairs]:
        if program_of(loss) is not None or parameters is not None or no_grad_set:
            return super().minimize(loss, startup_program, parameters, no_grad_set)
        self.step()
        return [], self.inner.backward(loss)

    def state_dict(self) -> StateDict:
        return self.inner.state_dict()

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.inner.set_state_dict(state_dict)

    def sharded_state_dict(
        self, model_sharded_state_dict: Mapping[str, ShardedWeight]
    ) -> dict[str, ShardedWeight]:
        return self.inner.sharded_state_dict(model_sharded_state_dict)
