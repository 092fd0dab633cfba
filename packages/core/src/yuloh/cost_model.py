"""What operations and programs cost, measured on this machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Final, TypedDict

import numpy as np

import yuloh
from yuloh import static
from yuloh._array.dims import is_open
from yuloh._array.dtypes import DTypeName
from yuloh._array.places import Place, as_place
from yuloh._engine.modes import grad_mode, tracing
from yuloh._tensor import Tensor
from yuloh.nn import functional

__all__ = ["CostModel", "OperationCost", "OperationTime"]

_SIDE: Final = 256
_REPEATS: Final = 5
_ON_ONE: Final = "abs exp gelu log mean relu sigmoid softmax sqrt sum tanh"
_ON_TWO: Final = "add divide matmul maximum multiply subtract"
_INPUTS: Final = dict.fromkeys(_ON_ONE.split(), 1) | dict.fromkeys(_ON_TWO.split(), 2)


class OperationTime(TypedDict):
    """The milliseconds that one call takes, and the inputs that it had."""

    op_time: float
    config: str


class OperationCost(TypedDict):
    """The milliseconds of an operation's forward and backward passes."""

    op: str
    config: str
    time: float
    time_backward: float


def _milliseconds(work: Callable[[], object], place: Place) -> float:
    """Return the median time of a few runs, after one in which the work is compiled."""
    times = []
    for _ in range(_REPEATS + 1):
        start = time.perf_counter()
        work()
        if place.is_gpu_place():
            yuloh.device.synchronize(place)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


class CostModel:
    """Measures programs, and common operations on square matrices."""

    def __init__(self) -> None:
        self._times: dict[tuple[str, bool, str, Place], OperationTime] = {}

    def build_program(self) -> tuple[static.Program, static.Program]:
        """Return the startup and main programs of a small training step, to try measuring on."""
        startup, main = static.Program(), static.Program()
        with static.program_guard(main, startup):
            hidden = static.nn.fc(static.data("X", [None, 1], "float32"), 10)
            yuloh.optimizer.SGD(0.01).minimize(yuloh.mean(hidden))
        return startup, main

    def profile_measure(
        self,
        startup_program: static.Program,
        main_program: static.Program,
        device: str = "gpu",
        fetch_cost_list: Sequence[str] = ("time",),
    ) -> dict[str, float]:
        """Return, as "time", the milliseconds of a run that computes all of `main_program`.

        It is fed zeros, ten along each open axis. It really runs, six times, so one that trains
        changes its parameters.
        """
        if list(fetch_cost_list) != ["time"]:
            raise ValueError(f"the only cost is 'time', not {list(fetch_cost_list)}")
        place, feed = as_place(device), {}
        for name, value in main_program._feeds.items():
            shape = [10 if is_open(length) else length for length in value.shape]
            feed[name] = np.zeros(shape, value.type.dtype.numpy)
        tracer = main_program._tracer
        used = {value for node in tracer.nodes for value in node.inputs}
        made = (value for node in tracer.nodes for value in node.outputs)
        ends = [yuloh.extend.wrap(value, value.type) for value in made if value not in used]
        executor = static.Executor(place)
        executor.run(startup_program)
        return {"time": _milliseconds(lambda: executor.run(main_program, feed, ends), place)}

    def get_static_op_time(
        self, op_name: str, forward: bool = True, dtype: DTypeName = "float32"
    ) -> OperationTime:
        """Return the time of an operation, or of its gradient, on the current device."""
        if op_name not in _INPUTS:
            raise ValueError(f"op_name must be one of {', '.join(_INPUTS)}, not {op_name!r}")
        place = as_place(None)
        key = (op_name, forward, dtype, place)
        if key not in self._times:
            op: Callable[..., Tensor] = getattr(yuloh, op_name, None) or getattr(
                functional, op_name
            )
            with tracing(None), grad_mode(True):
                values = np.linspace(0.5, 1.5, _SIDE**2).reshape(_SIDE, _SIDE)
                xs = [
                    yuloh.to_tensor(values, dtype, place, forward) for _ in range(_INPUTS[op_name])
                ]
                y = op(*xs)
                taken = _milliseconds(
                    lambda: op(*xs) if forward else yuloh.grad(y, xs, retain_graph=True), place
                )
            config = ", ".join(f"{dtype}[{_SIDE}, {_SIDE}]" for _ in xs)
            self._times[key] = {"op_time": taken, "config": config}
        return self._times[key].copy()

    def static_cost_data(self) -> list[OperationCost]:
        """Return the float32 times of all the operations that `get_static_op_time` knows."""
        costs: list[OperationCost] = []
        for name in _INPUTS:
            ahead, back = self.get_static_op_time(name), self.get_static_op_time(name, False)
            costs.append(
                OperationCost(
                    op=name,
                    config=ahead["config"],
                    time=ahead["op_time"],
                    time_backward=back["op_time"],
                )
            )
        return costs
