"""Optimizers that add to the steps of another, and the tensors that they keep."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from typing_extensions import override

import yuloh
from yuloh import Tensor
from yuloh.extend import eagerly, shape_of, widened, write
from yuloh.extend.training import StateDict, graph_of
from yuloh.optimizer import Optimizer
from yuloh.optimizer.lr import LRScheduler

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]


class Keeper:
    """Tensors for each parameter, and counters, which a state dict has under `prefix`.

    A parameter goes by its place in the list, so the state loads into a rebuilt model.
    """

    def __init__(self, prefix: str, parameters: Callable[[], list[Tensor]]) -> None:
        self._prefix, self._parameters = prefix + ".", parameters
        self._kept: dict[str, Tensor] = {}

    def counter(self, name: str) -> Tensor:
        """Return a 0-d integer that starts at zero."""
        if name not in self._kept:
            with eagerly():
                self._kept[name] = yuloh.zeros([], "int64", device="cpu")
        return self._kept[name]

    def places(self, params: Iterable[Tensor]) -> list[int]:
        """Return where each of `params` is in the list."""
        places = {id(param): index for index, param in enumerate(self._parameters())}
        return [places[id(param)] for param in params]

    def slots(self, name: str, params: list[Tensor]) -> list[Tensor]:
        """Return for each of `params` a tensor like it, in at least float32, at first zero."""
        found = []
        for param, place in zip(params, self.places(params), strict=True):
            if (key := f"{name}.{place}") not in self._kept:
                with eagerly(), yuloh.no_grad():
                    self._kept[key] = widened(yuloh.zeros_like(param))
            found.append(self._kept[key])
        return found

    def state_dict(self) -> dict[str, Tensor]:
        """Return the live tensors."""
        return {self._prefix + key: x for key, x in self._kept.items()}

    def load(self, state: Mapping[str, Any], others: Callable[[StateDict], None]) -> None:
        """Take what is ours from `state`, and give the rest to `others`."""
        own = {
            k.removeprefix(self._prefix): v for k, v in state.items() if k.startswith(self._prefix)
        }
        params = self._parameters()
        for key, value in own.items():
            name, _, place = key.partition(".")
            fitting = [params[int(place)]] if place.isdigit() and int(place) < len(params) else []
            targets = self.slots(name, fitting) if place else [self.counter(name)]
            if not targets or shape_of(targets[0]) != tuple(value.shape):
                raise ValueError(f"set_state_dict: {self._prefix}{key} fits no parameter")
        others({k: v for k, v in state.items() if not k.startswith(self._prefix)})
        with eagerly(), yuloh.no_grad():
            for key, x in self._kept.items():
                write(
                    x,
                    yuloh.to_tensor(own[key], x.dtype, x.place)
                    if key in own
                    else yuloh.zeros_like(x),
                )


class Wrapper(Optimizer):
    """An optimizer that has the parameters, the rate and the attributes of `inner_optimizer`."""

    def __init__(self, inner_optimizer: Optimizer, prefix: str) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            kind = type(inner_optimizer).__name__
            raise TypeError(f"{type(self).__name__}: expected an optimizer, not {kind}")
        self.inner_optimizer: Optimizer = inner_optimizer
        self._keeper = Keeper(prefix, self._trained)

    def __getattr__(self, name: str) -> Any:  # whatever the inner one has
        if name == "inner_optimizer":  # a copy that is not filled in yet
            raise AttributeError(name)
        return getattr(self.inner_optimizer, name)

    @override
    def __getstate__(self) -> dict[str, object]:
        return vars(self)

    @override
    def __setstate__(self, state: StateDict) -> None:
        vars(self).update(state)

    def _trained(self) -> list[Tensor]:
        return self._parameter_list

    def _after(self, params: list[Tensor]) -> None:
        """Do what follows the inner optimizer's update of `params`."""

    def _pending(self) -> Pairs:
        trained = (p for p in self._parameter_list if not p.stop_gradient)
        return [(p, grad) for p in trained if (grad := p.grad) is not None]

    @override
    def step(self) -> None:
        """Update each parameter that is not frozen and has a gradient."""
        self.inner_optimizer.step()
        self._after([param for param, _ in self._pending()])

    @override
    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        """Update parameters with the given gradients."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        done = self.inner_optimizer.apply_gradients(pairs)
        with graph_of(grad for _, grad in pairs):
            self._after([param for param, _ in pairs])
        return done

    @override
    def set_lr(self, value: float) -> None:
        """Set the learning rate of the inner optimizer."""
        self.inner_optimizer.set_lr(value)

    @override
    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Set the schedule of the inner optimizer."""
        self.inner_optimizer.set_lr_scheduler(scheduler)

    @override
    def state_dict(self) -> StateDict:
        """Return the state of the inner optimizer, with this one's."""
        return self.inner_optimizer.state_dict() | self._keeper.state_dict()

    @override
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state."""
        self._keeper.load(state_dict, self.inner_optimizer.set_state_dict)


class ProgramWrapper(Wrapper):
    """A `Wrapper` whose methods call their list of parameters `parameter_list`."""

    @override
    def backward(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameter_list: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
        callbacks: None = None,
    ) -> Pairs:
        """Return (parameter, gradient) pairs, as the inner optimizer does."""
        return self.inner_optimizer.backward(
            loss, startup_program, parameter_list, no_grad_set, callbacks
        )

    def apply_optimize(
        self,
        loss: Tensor,  # noqa: ARG002  # the gradients tell which program is meant
        startup_program: object,  # noqa: ARG002  # state gets its values when it is made
        params_grads: Iterable[tuple[Tensor, Tensor | None]],
    ) -> list[object]:
        """Do `apply_gradients`."""
        return self.apply_gradients(params_grads)

    @override
    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameter_list: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> tuple[list[object], Pairs]:
        """Do `backward` and then `apply_gradients`, and return the results of both."""
        return super().minimize(loss, startup_program, parameter_list, no_grad_set)
