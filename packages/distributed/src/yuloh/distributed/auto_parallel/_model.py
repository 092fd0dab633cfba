"""A model on a mesh whose whole training step is compiled."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import yuloh
from yuloh import Tensor, amp, jit, metric, nn, static
from yuloh.distributed._nests import each_tensor
from yuloh.distributed.auto_parallel._array import joined, layout_of, resharded
from yuloh.distributed.auto_parallel._mesh import get_mesh, world_mesh
from yuloh.distributed.auto_parallel._strategy import Strategy
from yuloh.distributed.auto_parallel._tensors import unshard_dtensor
from yuloh.distributed.auto_parallel._training import shard_optimizer, stage
from yuloh.extend import shape_of
from yuloh.optimizer import Optimizer

Mode: TypeAlias = Literal["train", "eval", "predict"]


def as_tuple(value: object) -> tuple[Any, ...]:
    """Return the items of a list or a tuple, or else `value` alone."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _part(x: Tensor, index: int, count: int) -> Tensor:
    if not x.ndim:
        return x
    if (rows := shape_of(x)[0]) % count:
        raise ValueError(f"a batch of {rows} samples does not make {count} equal micro-batches")
    part, layout = x[index * rows // count : (index + 1) * rows // count], layout_of(x)
    return part if layout is None else resharded(part, layout)


class DistModel:
    """A layer, its loss and its optimizer as one callable. `to_static` makes one.

    In training and evaluation the last argument of a call is the label or the list of them, unless
    `input_spec` counts the inputs. `metrics` are updated by those calls.
    """

    def __init__(
        self,
        layer: nn.Layer,
        loader: Iterable[object] | None,  # noqa: ARG002  # shapes are read from each call
        loss: Callable[..., Tensor] | None = None,
        optimizer: Optimizer | None = None,
        strategy: Strategy | None = None,
        metrics: metric.Metric | Sequence[metric.Metric] | None = None,
        input_spec: Sequence[Sequence[object]] | None = None,
    ) -> None:
        if not isinstance(layer, nn.Layer):
            raise TypeError(f"to_static: layer must be a Layer, not {type(layer).__name__}")
        self._layer, self._loss, self._optimizer = layer, loss, optimizer
        self._strategy = strategy = strategy or Strategy()
        self._metrics: tuple[metric.Metric, ...] = as_tuple(metrics or ())
        self._input_count = None if input_spec is None else len(as_tuple(input_spec[0]))
        self._calls = 0
        self._examples: dict[str, tuple[tuple[object, ...], tuple[object, ...]]] = {}
        self._scaler = self._prepare_precision()
        merge, sharding = strategy.gradient_merge, strategy.sharding
        self._period = merge.k_steps if merge.enable else 1
        if optimizer is not None and sharding.enable:
            meshes = [layout.mesh for p in layer.parameters() if (layout := layout_of(p))]
            cutter = stage(sharding.stage, mesh := next(iter(meshes), get_mesh() or world_mesh()))
            if sharding.degree not in (None, count := mesh.shape[cutter._axis(mesh)]):
                raise ValueError(f"sharding.degree is {sharding.degree}, but the mesh has {count}")
            shard_optimizer(optimizer, cutter, self._period)
        elif optimizer is not None and optimizer._slot_layout is None:
            shard_optimizer(optimizer, None, self._period)
        self._step = jit.to_static(self._run, full_graph=strategy.full_graph)
        self._mode: Mode = "predict"
        (self.predict if loss is None else self.eval if optimizer is None else self.train)()

    def _prepare_precision(self) -> amp.GradScaler:
        config = self._strategy.amp
        if config.enable and config.level.upper() == "O2":
            amp.decorate(
                self._layer, self._optimizer, "O2", config.dtype, master_grad=config.use_master_grad
            )
        return amp.GradScaler(
            config.enable and config.dtype == "float16",
            config.init_loss_scaling,
            config.incr_ratio,
            config.decr_ratio,
            config.incr_every_n_steps,
            config.decr_every_n_nan_or_inf,
            config.use_dynamic_loss_scaling,
        )

    def _precision(self) -> contextlib.AbstractContextManager[object]:
        config = self._strategy.amp
        if not config.enable:
            return contextlib.nullcontext()
        lists = config.custom_white_list, config.custom_black_list
        return amp.auto_cast(True, *lists, config.level, config.dtype, config.use_promote)

    def train(self) -> None:
        """Make each call a training step, which returns the loss."""
        if self._loss is None or self._optimizer is None:
            raise RuntimeError("train: to_static was given no loss or no optimizer")
        self._mode = "train"
        self._layer.train()

    def eval(self) -> None:
        """Make each call return the loss, and change nothing."""
        if self._loss is None:
            raise RuntimeError("eval: to_static was given no loss")
        self._mode = "eval"
        self._layer.eval()

    def predict(self) -> None:
        """Make each call take only the inputs, and return a list of the outputs."""
        self._mode = "predict"
        self._layer.eval()

    def _micro_batches(self, batch: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        config = self._strategy.pipeline
        count = config.accumulate_steps if config.enable else 1
        if config.enable and count == 1 and config.micro_batch_size:
            count = max(shape_of(batch[0][0])[0] // config.micro_batch_size, 1)
        if count == 1:
            return [batch]
        parts = [functools.partial(_part, index=index, count=count) for index in range(count)]
        return [each_tensor(part, batch) for part in parts]

    def _under_way(self) -> int:
        """Return how many micro-batches go forward before their backward passes.

        All ranks make the same calls in one order, so a pipeline fills and drains in each round.
        At this length a stage is idle for less than a fifth of it.
        """
        if self._strategy.pipeline.schedule_mode == "FThenB":
            return sys.maxsize
        stages = {layout.mesh for p in self._layer.parameters() if (layout := layout_of(p))}
        return max(4 * (len(stages) - 1) + 1, 1)

    def _run(
        self, inputs: tuple[object, ...], labels: tuple[object, ...], mode: Mode, updates: bool
    ) -> tuple[Any, list[tuple[Any, Any]]]:
        """Return the result of a call, and the outputs and labels that the metrics need."""
        if mode == "predict" or self._loss is None:
            with self._precision(), yuloh.no_grad():
                return list(as_tuple(self._layer(*inputs))), []
        batches, size = self._micro_batches((inputs, labels)), self._under_way()
        share = len(batches) * (self._period if self._strategy.gradient_merge.avg else 1)
        totals, seen = [], []
        for start in range(0, len(batches), size):
            with yuloh.set_grad_enabled(mode == "train"):
                losses = []
                for some, their_labels in batches[start : start + size]:
                    with self._precision():
                        outputs = as_tuple(self._layer(*some))
                        losses.append(self._loss(*outputs, *their_labels))
                    if self._metrics:
                        seen.append((each_tensor(Tensor.detach, outputs), their_labels))
                total = functools.reduce(operator.add, losses)
                if mode == "train":
                    self._scaler.scale(total / share).backward()
            totals.append(total.detach())
        if updates and self._optimizer is not None:
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._optimizer.clear_grad(set_to_zero=False)
        return functools.reduce(operator.add, totals) / len(batches), seen

    def _split(self, args: tuple[object, ...]) -> tuple[tuple[object, ...], tuple[object, ...]]:
        flat = tuple(item for arg in args for item in as_tuple(arg))
        if self._mode == "predict":
            return flat, ()
        count = self._input_count
        if count is None:
            count = len(flat) - len(as_tuple(args[-1])) if len(args) > 1 else len(flat)
        return flat[:count], flat[count:]

    def __call__(self, *args: object) -> Any:  # the loss, or a list of the outputs
        """Run one batch in the present mode."""
        return self._call(*self._split(args))

    def _call(self, inputs: tuple[object, ...], labels: tuple[object, ...]) -> Any:
        training = self._mode == "train"
        self._examples[self._mode] = inputs, labels
        updates = training and (self._calls + 1) % self._period == 0
        result, seen = self._step(inputs, labels, self._mode, updates)
        self._calls += training
        for outputs, wanted in each_tensor(plain, seen):
            for each in self._metrics:
                each.update(*as_tuple(each.compute(*outputs, *wanted)))
        return result

    def dist_main_program(self, mode: Mode | None = None) -> static.Program:
        """Return this rank's program of the forward pass and the loss, collectives included.

        Its inputs, "input0" and so on, are the rank's pieces of the last batch in that mode.
        """
        mode = mode or self._mode
        if mode not in self._examples:
            raise RuntimeError(f"dist_main_program: run a batch in the mode {mode!r} first")
        program, numbers, before = static.Program(), itertools.count(), self._mode

        def fed(x: Tensor) -> Tensor:
            piece = static.data(f"input{next(numbers)}", x._local_shape, x.dtype)
            return piece if (layout := layout_of(x)) is None else joined(piece, shape_of(x), layout)

        getattr(self, mode)()
        try:
            with static.program_guard(program):
                forward: Mode = "predict" if mode == "predict" else "eval"
                self._run(*each_tensor(fed, self._examples[mode]), forward, updates=False)
        finally:
            getattr(self, before)()
        return program

    def state_dict(self, mode: str = "all", split_fusion: bool = True) -> dict[str, Any]:  # noqa: ARG002
        """Return the live state of the layer ("param"), of the optimizer ("opt"), or "all".

        No parameters are fused, so `split_fusion` has nothing to split.
        """
        if mode not in ("all", "param", "opt"):
            raise ValueError(f"state_dict: mode must be 'all', 'param' or 'opt', not {mode!r}")
        state: dict[str, Any] = {} if mode == "opt" else dict(self._layer.state_dict())
        if mode != "param" and self._optimizer is not None:
            state |= self._optimizer.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in what `state_dict` has given, in any of its modes."""
        own = self._layer.state_dict()
        if rest := {key: value for key, value in state_dict.items() if key not in own}:
            if self._optimizer is None:
                raise ValueError(f"set_state_dict: the layer has no {sorted(rest)}")
            self._optimizer.set_state_dict(rest)
        if len(rest) < len(state_dict):
            self._layer.set_state_dict({key: state_dict[key] for key in own if key in state_dict})


def plain(x: Tensor) -> Tensor:
    """Return `x` as a tensor that every rank has whole."""
    return unshard_dtensor(x.detach()) if x.is_dist() else x


def to_static(
    layer: nn.Layer,
    loader: Iterable[object] | None = None,
    loss: Callable[..., Tensor] | None = None,
    optimizer: Optimizer | None = None,
    strategy: Strategy | None = None,
    input_spec: Sequence[Sequence[object]] | None = None,
) -> DistModel:
    """Return a model that compiles each step, with its collectives, for the batches that it gets.

    `input_spec` is [the inputs' specs, the labels' specs]. Shapes are read from each call, so no
    batch is drawn from `loader`.
    """
    return DistModel(layer, loader, loss, optimizer, strategy, None, input_spec)
