"""A network together with its loss, its optimizer and its metrics."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from yuloh._array.protocol import HostArray
from yuloh._engine.modes import grad_mode
from yuloh._engine.programs import outside_programs
from yuloh._engine.public import public
from yuloh._engine.tensor import is_tensor, to_host
from yuloh._ops.reduction import sum as sum_of
from yuloh._tensor import Tensor
from yuloh.callbacks import Callback, LRScheduler, ModelCheckpoint, ProgBarLogger
from yuloh.callbacks._callback import Logs
from yuloh.hapi._batches import (
    Data,
    arguments,
    batches_of,
    fields_of,
    in_order_of_arguments,
    input_range,
    listed,
    sample_count,
    step_count,
)
from yuloh.hapi._precision import AmpConfigs, Precision
from yuloh.hapi._replicas import Replicas, replicas_of, shared_out, undivided
from yuloh.hapi._summary import ParameterCounts, summary
from yuloh.hapi._trial import Described, DTypes, InputSize, tensors_in
from yuloh.io._common import count
from yuloh.metric import Metric
from yuloh.nn import Layer, Parameter
from yuloh.nn._loading import load as load_matched
from yuloh.nn._loading import match
from yuloh.optimizer import Optimizer
from yuloh.serialization import load, save
from yuloh.static import InputSpec

Fields: TypeAlias = Tensor | HostArray | Sequence[Tensor | HostArray]
Callbacks: TypeAlias = Callback | Sequence[Callback] | None
# The losses and the metrics of a batch as a pair, or whichever of the two the model has.
BatchResult: TypeAlias = Any


def _host(value: object) -> object:
    if not is_tensor(value):
        return value
    # `numpy()` would give the bits of bfloat16, which no metric expects.
    return to_host(value).astype(np.float32) if value.dtype.label == "bfloat16" else value.numpy()


def _tell(callbacks: Sequence[Callback], moment: str, *args: object) -> None:
    for callback in callbacks:
        getattr(callback, f"on_{moment}")(*args)


class Model:
    """Trains, evaluates and runs `network`.

    The first fields of a batch are the network's arguments, and the rest are labels. `forward`
    tells how many it takes, unless `inputs` or `labels` describe each with an `InputSpec`.
    It runs at once in static mode too.

    Examples:
        >>> x = yuloh.linspace(-1, 1, 16).reshape([16, 1])
        >>> data = yuloh.io.TensorDataset([x, 3 * x])
        >>> model = yuloh.Model(nn.Linear(1, 1))
        >>> model.prepare(yuloh.optimizer.SGD(0.5, parameters=model.parameters()), nn.MSELoss())
        >>> model.fit(data, batch_size=16, epochs=30, verbose=0)
        >>> model.evaluate(data, batch_size=16, verbose=0)["loss"][0] < 1e-6
        True
    """

    def __init__(
        self,
        network: Layer,
        inputs: Described | Sequence[Described] | Mapping[str, Described] | None = None,
        labels: Described | Sequence[Described] | None = None,
    ) -> None:
        if not isinstance(network, Layer):
            raise TypeError(f"Model: network must be a Layer, not {type(network).__name__}")
        self.network: Layer = network
        self.stop_training: bool = False
        self.mode: Literal["train", "eval", "test"] = "train"  # of the latest batch
        if isinstance(inputs, Mapping):
            inputs = in_order_of_arguments(network, inputs)
        self._inputs, self._labels = inputs, labels
        self._last_inputs: list[object] = []
        described = len(listed(inputs))
        self._input_range = (described, described) if described else input_range(network)
        self._accumulate = 1
        self.prepare()

    @public
    @outside_programs()
    def prepare(
        self,
        optimizer: Optimizer[Any] | None = None,  # with groups of any kind
        loss: Callable[..., Tensor | Sequence[Tensor]] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: AmpConfigs = None,
    ) -> None:
        """Set what training needs. `loss` and the metrics get the outputs, then the labels.

        `amp_configs` is a level of `amp.auto_cast`, or keywords for it and for `amp.GradScaler`.
        """
        chosen = [metric for metric in listed(metrics) if isinstance(metric, Metric)]
        if len(chosen) != len(listed(metrics)):
            raise TypeError(f"metrics must be instances of Metric, not {metrics!r}")
        if loss is not None and (not callable(loss) or isinstance(loss, type)):
            raise TypeError(f"loss must be a function or an instance of a Layer, not {loss!r}")
        self._precision = Precision(amp_configs, self.network, optimizer)
        self._optimizer, self._loss, self._metrics = optimizer, loss, chosen
        self._replicas: Replicas | None = None  # or the old ones would go on averaging
        self._replicas = replicas_of(self.network, optimizer)

    def parameters(self, *args: bool, **kwargs: bool) -> list[Parameter]:
        """Return the parameters of the network."""
        return self.network.parameters(*args, **kwargs)

    @public
    def summary(self, input_size: InputSize | None = None, dtype: DTypes = None) -> ParameterCounts:
        """Do `yuloh.summary` for the network, by default with the model's `inputs`."""
        return summary(self.network, self._inputs if input_size is None else input_size, dtype)

    # One batch

    def _call(self, inputs: object) -> Any:  # whatever the network returns
        args = arguments(inputs)
        self._last_inputs = [
            InputSpec([None, *x.shape[1:]][: x.ndim], x.dtype) if isinstance(x, Tensor) else x
            for x in args
        ]
        return self.network(*args)

    def _forward(
        self, inputs: object, labels: object, *, training: bool
    ) -> tuple[list[Tensor], list[object]]:
        """Return the losses, and all that a metric is given."""
        self.mode = "train" if training else "eval"
        if training:
            self.network.train()
        else:
            self.network.eval()
        with self._precision.casting():
            seen = [*listed(self._call(inputs)), *arguments(labels)]
            return list(tensors_in(self._loss(*seen))) if self._loss else [], seen

    def _measure(self, losses: list[Tensor], seen: list[object]) -> BatchResult:
        values = [_host(loss) for loss in losses]
        with grad_mode(False):
            scores = [m.update(*map(_host, listed(m.compute(*seen)))) for m in self._metrics]
        return (values, scores) if values and scores else values or scores

    def _update(self, optimizer: Optimizer[Any]) -> None:
        if (scaler := self._precision.scaler) is None:
            optimizer.step()
        else:
            scaler.step(optimizer)
            scaler.update()
        optimizer.clear_grad()

    def _prepared_optimizer(self) -> Optimizer[Any]:
        if self._optimizer is None or self._loss is None:
            raise RuntimeError("Model: training needs prepare(optimizer, loss) first")
        return self._optimizer

    @outside_programs()
    def train_batch(
        self, inputs: Fields, labels: Fields | None = None, update: bool = True
    ) -> BatchResult:
        """Take one step, or without `update` only add to the gradients.

        Return the list of losses or, if there are metrics, the pair of that and their list.
        """
        optimizer, scaler = self._prepared_optimizer(), self._precision.scaler
        with grad_mode(True):
            losses, seen = self._forward(inputs, labels, training=True)
            if not losses:
                raise TypeError("Model: the loss returned no Tensor")
            total = functools.reduce(operator.add, [sum_of(x) if x.ndim else x for x in losses])
            total = total if self._accumulate == 1 else total / self._accumulate
            (total if scaler is None else scaler.scale(total)).backward()
        result = self._measure(losses, seen)
        if update:
            self._update(optimizer)
        return result

    @outside_programs()
    def eval_batch(self, inputs: Fields, labels: Fields | None = None) -> BatchResult:
        """Return what `train_batch` would, in evaluation mode, and learn nothing."""
        with grad_mode(False):
            return self._measure(*self._forward(inputs, labels, training=False))

    @outside_programs()
    def predict_batch(self, inputs: Fields) -> list[HostArray]:
        """Return each output of the network in evaluation mode."""
        self.mode = "test"
        self.network.eval()
        with grad_mode(False), self._precision.casting():
            outputs = self._call(inputs)
        return [np.asarray(_host(output)) for output in tensors_in(outputs)]

    # One pass

    def _split(self, batch: object, *, labelled: bool) -> tuple[Any, Any]:  # fields may be text
        fields = fields_of(batch)
        fewest, most = self._input_range
        if len(fields) < fewest:
            raise ValueError(f"Model: a batch has {len(fields)} fields for {fewest} inputs")
        labels = (len(listed(self._labels)) or 1) if labelled else 0
        taken = max(fewest, min(most, len(fields) - labels))
        return fields[:taken], fields[taken:]

    def _metric_names(self) -> list[str]:
        return [str(name) for metric in self._metrics for name in listed(metric.name())]

    def _logs(self, losses: HostArray) -> Logs:
        values = [value for metric in self._metrics for value in listed(metric.accumulate())]
        logs: Logs = {"loss": losses.tolist()} if self._loss else {}
        return logs | dict(zip(self._metric_names(), values, strict=True))

    def _losses(self, result: BatchResult) -> HostArray:
        losses = () if self._loss is None else result[0] if self._metrics else result
        return np.array([np.mean(loss) for loss in losses], np.float64)

    def _stops(self) -> bool:
        if self._replicas is not None:
            self.stop_training = self._replicas.any(self.stop_training)
        return self.stop_training

    def _train_pass(
        self, batches: Iterable[object], steps: int | None, told: list[Callback]
    ) -> Logs:
        logs: Logs = {}
        for metric in self._metrics:
            metric.reset()
        pending = False
        for step, batch in enumerate(batches):
            _tell(told, "train_batch_begin", step, logs)
            inputs, labels = self._split(batch, labelled=True)
            pending = (step + 1) % self._accumulate != 0 and step + 1 != steps
            losses = self._losses(self.train_batch(inputs, labels, not pending))
            logs = self._logs(losses) | {"step": step, "batch_size": sample_count(inputs)}
            _tell(told, "train_batch_end", step, logs)
            if self._stops():
                break
        if pending:
            self._update(self._prepared_optimizer())
        if self._replicas is not None:
            self._replicas.share_statistics()
        if not logs:
            raise ValueError(
                "Model: the training data gave no batch. It is empty, is smaller than a batch that "
                "drop_last drops, or is an iterator that an earlier epoch has used up."
            )
        return logs

    def _eval_pass(
        self, batches: Iterable[object], limit: int | None, told: list[Callback]
    ) -> Logs:
        for metric in self._metrics:
            metric.reset()
        logs: Logs = {}
        sums, samples, batches = np.zeros(1), 0, undivided(batches)
        _tell(told, "eval_begin", {"steps": step_count(batches, limit), "metrics": self._names()})
        for step, batch in enumerate(itertools.islice(batches, limit)):
            _tell(told, "eval_batch_begin", step, logs)
            inputs, labels = self._split(batch, labelled=True)
            size = sample_count(inputs)
            sums = sums + size * self._losses(self.eval_batch(inputs, labels))
            samples += size
            logs = self._logs(sums / max(samples, 1)) | {"step": step, "batch_size": size}
            _tell(told, "eval_batch_end", step, logs)
        if not logs:
            raise ValueError("Model: the evaluation data gave no batch")
        _tell(told, "eval_end", logs)
        return logs

    def _names(self) -> list[str]:
        return ["loss"] * (self._loss is not None) + self._metric_names()

    @contextlib.contextmanager
    def _running(
        self, given: Callbacks, defaults: Sequence[Callback], **params: object
    ) -> Iterator[list[Callback]]:
        """Yield the callbacks of a run: the given ones, and each default whose kind they lack."""
        own = [callback for callback in listed(given) if isinstance(callback, Callback)]
        if len(own) != len(listed(given)):
            raise TypeError(f"Model: callbacks must be instances of Callback, not {given!r}")
        added = [d for d in defaults if not any(isinstance(callback, type(d)) for callback in own)]
        # Progress comes first, so that its bar is closed before any other callback prints.
        told = sorted(own + added, key=lambda callback: not isinstance(callback, ProgBarLogger))
        with contextlib.ExitStack() as stack:
            for callback in told:
                callback.set_model(self)
                callback.set_params({"epochs": None, "metrics": self._names(), **params})
                stack.callback(callback._release)
            yield told

    # Whole runs

    @outside_programs()
    def fit(
        self,
        train_data: Data | None = None,
        eval_data: Data | None = None,
        batch_size: int = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | os.PathLike[str] | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train for `epochs`, or for `num_iters` batches if that is given.

        A `Dataset` is batched as the arguments say; a `DataLoader` brings its own settings. The
        model is evaluated after epoch 0 and each `eval_freq` more. A schedule advances with every
        batch, unless `callbacks` has a `LRScheduler` that says otherwise. The ranks of a job
        share out a `Dataset`, each taking batches of `batch_size`, and average their gradients.
        """
        self._prepared_optimizer()
        count(self, "epochs", epochs, 0)
        count(self, "eval_freq", eval_freq)
        left = None if num_iters is None else count(self, "num_iters", num_iters)
        training = batches_of(train_data, batch_size, num_workers, shuffle, drop_last)
        if self._replicas is not None and training is not train_data:
            training = shared_out(training, shuffle)
        held_out = None if eval_data is None else batches_of(eval_data, batch_size, num_workers)
        steps = step_count(training)
        if left is not None:
            epochs = -(-left // steps) if steps else left  # for a stream, the most it can take
        defaults = ProgBarLogger(log_freq, verbose), ModelCheckpoint(save_freq, save_dir)
        with self._running(
            callbacks, [*defaults, LRScheduler()], epochs=epochs, steps=step_count(training, left),
            batch_size=batch_size, verbose=verbose, save_dir=save_dir,
        ) as told:  # fmt: skip
            self._accumulate = count(self, "accumulate_grad_batches", accumulate_grad_batches)
            self.stop_training = False
            logs: Logs = {}
            try:
                _tell(told, "train_begin", logs)
                for epoch in range(epochs):
                    _tell(told, "epoch_begin", epoch, {})
                    batches = itertools.islice(training, left)
                    logs = self._train_pass(batches, step_count(training, left), told)
                    left = None if left is None else left - logs["step"] - 1
                    _tell(told, "epoch_end", epoch, logs)
                    if held_out is not None and epoch % eval_freq == 0:
                        logs = self._eval_pass(held_out, None, told)
                    if self._stops() or left == 0:
                        break
                _tell(told, "train_end", logs)
                self._stops()  # every rank may then read what the first has saved
            finally:
                self._accumulate = 1

    @outside_programs()
    def evaluate(
        self,
        eval_data: Data,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        num_iters: int | None = None,
    ) -> Logs:
        """Return each metric by name, and under "loss" the list of the mean of each loss."""
        limit = None if num_iters is None else count(self, "num_iters", num_iters)
        batches = batches_of(eval_data, batch_size, num_workers)
        with self._running(
            callbacks, [ProgBarLogger(log_freq, verbose)], steps=step_count(batches, limit),
            batch_size=batch_size, verbose=verbose,
        ) as told:  # fmt: skip
            logs = self._eval_pass(batches, limit, told)
        return {name: logs[name] for name in self._names()}

    @overload
    def predict(
        self, test_data: Data, batch_size: int = ..., num_workers: int = ...,
        stack_outputs: Literal[False] = ..., verbose: int = ..., callbacks: Callbacks = ...,
    ) -> list[tuple[HostArray, ...]]: ...  # fmt: skip
    @overload
    def predict(
        self, test_data: Data, batch_size: int = ..., num_workers: int = ..., *,
        stack_outputs: Literal[True], verbose: int = ..., callbacks: Callbacks = ...,
    ) -> list[HostArray]: ...  # fmt: skip
    @overload
    def predict(
        self, test_data: Data, batch_size: int = ..., num_workers: int = ...,
        stack_outputs: bool = ..., verbose: int = ..., callbacks: Callbacks = ...,
    ) -> list[tuple[HostArray, ...]] | list[HostArray]: ...  # fmt: skip
    @outside_programs()
    def predict(
        self,
        test_data: Data,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callbacks = None,
    ) -> list[tuple[HostArray, ...]] | list[HostArray]:
        """Return the batches of each output, or with `stack_outputs` one array for each."""
        batches, outputs = batches_of(test_data, batch_size, num_workers), []
        steps = step_count(batches)
        logs: Logs = {}
        with self._running(
            callbacks, [ProgBarLogger(1, verbose)], steps=steps, batch_size=batch_size,
            verbose=verbose,
        ) as told:  # fmt: skip
            _tell(told, "predict_begin", {"steps": steps})
            for step, batch in enumerate(batches):
                _tell(told, "predict_batch_begin", step, logs)
                inputs, _ = self._split(batch, labelled=False)
                outputs.append(self.predict_batch(inputs))
                logs = {"step": step, "batch_size": sample_count(inputs)}
                _tell(told, "predict_batch_end", step, logs)
            _tell(told, "predict_end", logs)
        columns = list(zip(*outputs, strict=True))
        if stack_outputs:
            return [np.concatenate([np.atleast_1d(part) for part in c]) for c in columns]
        return columns

    # Files

    @public
    @outside_programs()
    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write `path`.pdparams, and .pdopt for an optimizer, and .pdscaler for a loss scale.

        With `training=False` do `jit.save` instead: for the model's `inputs`, or else for inputs
        like those of the last batch, with the first axis open.
        """
        if not training:
            from yuloh import jit

            if not (specs := listed(self._inputs) or self._last_inputs):
                raise RuntimeError("to export a model, give it inputs, or run it on a batch first")
            jit.save(self.network, path, specs)
            return
        if not os.path.basename(prefix := os.fspath(path)):
            raise ValueError(f"path must be a folder and the start of a name, not {prefix!r}")
        save(self.network.state_dict(), f"{prefix}.pdparams")
        for suffix, holder in (".pdopt", self._optimizer), (".pdscaler", self._precision.scaler):
            if holder is not None:
                save(holder.state_dict(), prefix + suffix)

    @public
    @outside_programs()
    def load(
        self,
        path: str | os.PathLike[str],
        skip_mismatch: bool = False,
        reset_optimizer: bool = False,
    ) -> None:
        """Read what `save` wrote. With `reset_optimizer`, only the weights are read.

        A weight that is missing or of another shape raises, or with `skip_mismatch` warns.
        """
        prefix, suffix = os.path.splitext(path)
        prefix = prefix if suffix in (".pdparams", ".pdopt") else os.fspath(path)
        found = match(self.network.state_dict(), load(f"{prefix}.pdparams"))
        problems = [found.misfits.get(key, f"{key} is missing") for key in found.keys.missing_keys]
        if problems:
            message = f"{prefix}.pdparams does not fit the network: {'; '.join(problems)}"
            if not skip_mismatch:
                raise ValueError(message)
            warnings.warn(message, stacklevel=4)
        resumes = not reset_optimizer
        if resumes and self._optimizer is not None and os.path.exists(f"{prefix}.pdopt"):
            self._optimizer.set_state_dict(load(f"{prefix}.pdopt"))
        scaler = self._precision.scaler
        if resumes and scaler is not None and os.path.exists(f"{prefix}.pdscaler"):
            scaler.load_state_dict(load(f"{prefix}.pdscaler"))
        load_matched(found)
