"""Running an exported model on arrays."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from typing import Self, overload

import numpy as np

from yuloh import _tensor
from yuloh._array.places import Place
from yuloh._array.protocol import HostArray
from yuloh._engine.modes import grad_mode, intercepting, tracing
from yuloh._engine.public import public
from yuloh._engine.tensor import from_host, shape_of
from yuloh._formats.programs.items import as_tensor, leaves
from yuloh._formats.programs.model import TensorType, Type
from yuloh._formats.programs.running import Watchers
from yuloh._ops.creation import to_tensor
from yuloh.inference._config import Config
from yuloh.inference._kinds import DataType


class _Own(threading.local):
    """The inputs and outputs that one thread has set."""

    def __init__(self) -> None:
        self.inputs: dict[Tensor, _tensor.Tensor] = {}
        self.outputs: dict[Tensor, _tensor.Tensor] = {}


class Tensor:
    """The handle of one input or output of a predictor.

    A thread sees what it has put there itself, and otherwise what any thread put there last.
    """

    def __init__(self, name: str, declared: Type, place: Place, own: _Own) -> None:
        self._name, self._declared, self._place, self._own = name, declared, place, own
        self._latest: _tensor.Tensor | None = None
        self._shape: list[int] | None = None

    def _find(self) -> _tensor.Tensor | None:
        return self._own.inputs.get(self, self._own.outputs.get(self, self._latest))

    def _get(self) -> _tensor.Tensor:
        if (found := self._find()) is None:
            raise ValueError(f"{self._name!r} has no values yet: feed each input, and then run")
        return found

    def _feed(self, data: _tensor.Tensor) -> None:
        self._own.inputs[self] = self._latest = data
        self._own.outputs.clear()
        self._shape = None

    def name(self) -> str:
        """Return the name that the model has for it."""
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce a shape. This is never needed, as the data bring their own."""
        self._shape = list(shape)

    def shape(self) -> list[int]:
        """Return the shape. Before there are values it is the declared one, where -1 is open."""
        if self._shape is not None:
            return list(self._shape)
        if (found := self._find()) is not None:
            return list(shape_of(found))
        return list(self._declared.shape) if isinstance(self._declared, TensorType) else []

    def type(self) -> DataType:
        """Return the type of the elements."""
        known = self._declared if self._find() is None else None
        dtype = known.dtype if isinstance(known, TensorType) else self._get().dtype
        if dtype.name not in DataType.__members__:
            raise ValueError(f"{self._name!r} holds {dtype.label}, which DataType has no name for")
        return DataType[dtype.name]

    def copy_from_cpu(self, data: HostArray) -> None:
        """Feed a copy of an array."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: data must be an array, not {type(data).__name__}")
        with tracing(None):
            self._feed(to_tensor(data, place=self._place))

    def share_external_data(self, data: _tensor.Tensor) -> None:
        """Feed a tensor as it is, so that each run sees its present values."""
        if not isinstance(data, _tensor.Tensor):
            raise TypeError(
                f"share_external_data: data must be a Tensor, not {type(data).__name__}"
            )
        self._feed(data)

    def copy_to_cpu(self) -> HostArray:
        """Return a copy of the values."""
        with tracing(None):
            return np.array(self._get().numpy())

    def lod(self) -> list[list[int]]:
        """Return the offsets of sequences, of which there are none."""
        return []

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Refuse offsets of sequences."""
        if lod:
            raise ValueError(
                "set_lod: tensors with levels of detail do not exist here; pad instead"
            )


def _handle(handles: dict[str, Tensor], name: str, what: str) -> Tensor:
    if name not in handles:
        raise ValueError(f"the model has no {what} {name!r}; it has {list(handles)}")
    return handles[name]


class Predictor:
    """Runs the model that a `Config` names. Threads may share one, or each use a `clone`."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"Predictor: expected a Config, not {type(config).__name__}")
        self._place, self._compiled = config._place(), config.ir_optim()
        self._runner, weights = config._load()
        self._state = {name: from_host(array, self._place) for name, array in weights.items()}
        self._watchers = Watchers((), ())
        self._make_handles()

    def _make_handles(self) -> None:
        self._own = own = _Own()
        self._inputs, self._outputs = (
            {name: Tensor(name, declared, self._place, own) for name, declared in side}
            for side in (self._runner.inputs.items(), self._runner.outputs)
        )

    def get_input_names(self) -> list[str]:
        """Return the names of the inputs, in order."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """Return the names of the outputs, in order."""
        return [name for name, _ in self._runner.outputs]

    def get_input_handle(self, name: str) -> Tensor:
        """Return the handle that feeds an input."""
        return _handle(self._inputs, name, "input")

    def get_output_handle(self, name: str) -> Tensor:
        """Return the handle that holds an output after each run."""
        return _handle(self._outputs, name, "output")

    @overload
    def run(self, inputs: None = None) -> bool: ...
    @overload
    def run(self, inputs: Sequence[_tensor.Tensor | HostArray]) -> list[_tensor.Tensor]: ...
    def run(
        self, inputs: Sequence[_tensor.Tensor | HostArray] | None = None
    ) -> bool | list[_tensor.Tensor]:
        """Return the outputs for `inputs`; or run on what the handles hold, and return True."""
        if isinstance(inputs, _tensor.Tensor | np.ndarray):
            raise TypeError("run: inputs must be a list, with one tensor for each input")
        with tracing(None), intercepting(), grad_mode(False):
            given = (
                [handle._get() for handle in self._inputs.values()] if inputs is None else inputs
            )
            args = [
                x
                if isinstance(x, _tensor.Tensor) and x.place == self._place
                else to_tensor(x, place=self._place)
                for x in given
            ]
            watchers = self._watchers if any(self._watchers) else None
            results = self._runner(args, self._state, compiled=self._compiled, watchers=watchers)
        for (name, _), y in zip(self._runner.outputs, results, strict=True):
            if isinstance(y, _tensor.Tensor):
                self._own.outputs[self._outputs[name]] = self._outputs[name]._latest = y
        return True if inputs is None else [as_tensor(y, self._place) for y in leaves(results)]

    def clone(self) -> Self:
        """Return a predictor with handles of its own, which shares weights and compiled code."""
        twin = copy.copy(self)
        twin._make_handles()
        return twin

    def register_input_hook(self, hook: Callable[[str, str, _tensor.Tensor], object]) -> None:
        """Call `hook(operator, name, tensor)` for each operand. The model is then not compiled."""
        self._watchers = self._watchers._replace(before=(*self._watchers.before, hook))

    def register_output_hook(self, hook: Callable[[str, str, _tensor.Tensor], object]) -> None:
        """Call `hook(operator, name, tensor)` for each result. The model is then not compiled."""
        self._watchers = self._watchers._replace(after=(*self._watchers.after, hook))

    def clear_intermediate_tensor(self) -> None:
        """Has no effect: a run keeps no intermediate tensor."""

    def try_shrink_memory(self) -> int:
        """Has no effect, for the same reason. It returns the number of bytes freed, which is 0."""
        return 0


@public
def create_predictor(config: Config) -> Predictor:
    """Load the model that `config` names."""
    return Predictor(config)


class PredictorPool:
    """`size` predictors that share their weights and their compiled code."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"PredictorPool: size must be at least 1, not {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        """Return one of them."""
        if not 0 <= index < len(self._predictors):
            raise IndexError(f"the pool has {len(self._predictors)} predictors, and no {index}")
        return self._predictors[index]
