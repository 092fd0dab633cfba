"""The loops of training, evaluation and prediction over a mesh."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from yuloh import Model, Tensor, io, metric, nn
from yuloh.callbacks import Callback, LRScheduler
from yuloh.distributed._group import default_group, get_rank
from yuloh.distributed._nests import each_tensor, items_in
from yuloh.distributed._objects import gathered
from yuloh.distributed.auto_parallel._array import layout_of, resharded
from yuloh.distributed.auto_parallel._loader import ShardDataloader
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, get_mesh, world_mesh
from yuloh.distributed.auto_parallel._model import DistModel, Mode, as_tuple, plain
from yuloh.distributed.auto_parallel._strategy import Strategy
from yuloh.distributed.auto_parallel._training import replicate
from yuloh.distributed.checkpoint._loading import load_into
from yuloh.distributed.checkpoint._saving import save_state_dict
from yuloh.optimizer import Optimizer, lr

__all__ = ["Engine"]

Data = io.Dataset[Any] | Iterable[Any]  # the samples are the caller's
Collate = Callable[[Any], object] | None
Callbacks = Callback | Sequence[Callback] | None
Logs = dict[str, Any]  # numbers, and for predictions arrays


class Engine:
    """Trains, evaluates and runs a model whose tensors may be on a mesh, in compiled steps.

    Batches are cut along the mesh axis "dp". A model that is on no mesh is replicated over all
    ranks, which then share each batch. `batch_size` counts the samples of all ranks. Callbacks
    see the engine as their `model`, and setting its `stop_training` ends `fit` after the epoch.
    """

    def __init__(
        self,
        model: nn.Layer | None = None,
        loss: Callable[..., Tensor] | None = None,
        optimizer: Optimizer | None = None,
        metrics: metric.Metric | Sequence[metric.Metric] | None = None,
        cluster: None = None,
        strategy: Strategy | None = None,
    ) -> None:
        if model is None or cluster is not None:
            raise ValueError("Engine: give a model, and no cluster; the job's ranks are used")
        meshes = [layout.mesh for p in model.parameters() if (layout := layout_of(p))]
        self._mesh = next(iter(meshes), get_mesh() or ProcessMesh(world_mesh().mesh, ["dp"]))
        self._last_mesh = next(reversed(meshes), self._mesh)
        for layer in model.sublayers(include_self=True):
            replicate(layer, self._mesh)
        self._model = DistModel(model, None, loss, optimizer, strategy, metrics)
        self._optimizer = optimizer
        self.stop_training: bool = False
        self._metrics: tuple[metric.Metric, ...] = as_tuple(metrics or ())

    @property
    def optimizer(self) -> Optimizer | None:
        """The optimizer."""
        return self._optimizer

    def to_mode(self, mode: Mode) -> None:
        """Make `run` train, evaluate or predict."""
        if mode not in ("train", "eval", "predict"):
            raise ValueError(f"the mode must be 'train', 'eval' or 'predict', not {mode!r}")
        getattr(self._model, mode)()

    def _batches(
        self, data: Data, batch_size: int, collate_fn: Collate, drop_last: bool
    ) -> Iterable[Any]:
        if isinstance(data, ShardDataloader):
            return data
        if isinstance(data, io.Dataset):
            data = io.DataLoader(
                data, batch_size=batch_size, drop_last=drop_last, collate_fn=collate_fn
            )
        dim = "dp" if "dp" in self._mesh.dim_names else None
        return ShardDataloader(data, self._mesh, shard_dims=dim)

    def _with_loss(self, x: Tensor) -> Tensor:
        """Move a label to the last stage of a pipeline."""
        layout, mesh = layout_of(x), self._last_mesh
        fits = layout is not None and layout.mesh.shape == mesh.shape
        return resharded(x, layout._replace(mesh=mesh)) if layout and fits else x

    def _one(self, batch: object, split: int | None, mode: Mode) -> Logs:
        fields = as_tuple(list(batch.values()) if isinstance(batch, dict) else batch)
        count = max(len(fields) - 1, 1) if split is None else split
        if mode == "predict":
            outputs = each_tensor(plain, self._model._call(fields[:count], ()))
            return {"outputs": {f"out{i}": x.numpy() for i, x in enumerate(outputs)}}
        loss = self._model._call(fields[:count], each_tensor(self._with_loss, fields[count:]))
        logs: Logs = {"loss": float(plain(loss).mean())}
        for each in self._metrics:
            logs |= dict(zip(as_tuple(each.name()), as_tuple(each.accumulate()), strict=True))
        return logs

    def run(
        self,
        data: object = None,
        feed: None = None,
        fetch_list: None = None,
        mode: Mode | None = None,
    ) -> Logs:
        """Run one batch, whose last field is the label, and return its loss and the metrics."""
        if feed is not None or fetch_list is not None:
            raise ValueError("run: a step has no named variables to feed or fetch; pass data")
        if mode is not None:
            self.to_mode(mode)
        [batch] = self._batches([data], 1, None, False)
        return self._one(batch, None, self._model._mode)

    def _advance(self, rate: object) -> None:
        """Step a schedule after each update, unless it needs a metric."""
        waits = self._model._calls % self._model._period or isinstance(rate, lr.ReduceOnPlateau)
        if isinstance(rate, lr.LRScheduler) and not waits:
            rate.step()

    @contextlib.contextmanager
    def _running(self, given: Callbacks, **params: object) -> Iterator[Sequence[Callback]]:
        with contextlib.ExitStack() as stack:
            for callback in (callbacks := as_tuple(given or ())):
                callback.set_model(cast(Model, self))  # it has what callbacks use of one
                callback.set_params(params)
                stack.callback(callback._release)
            yield callbacks

    def _epoch(
        self, mode: Mode, batches: Iterable[Any], split: int | None, steps: int | None,
        log_freq: int, callbacks: Sequence[Callback], verbose: int,
    ) -> Iterator[tuple[Logs, int]]:  # fmt: skip
        """Yield the logs of each batch, and the number of its samples."""
        self.to_mode(mode)
        for each in self._metrics:
            each.reset()
        for step, batch in enumerate(itertools.islice(batches, steps)):
            _tell(callbacks, f"on_{mode}_batch_begin", step, {})
            logs = self._one(batch, split, mode)
            if mode == "train" and self._optimizer is not None:
                logs["lr"] = self._optimizer.get_lr()
                if not any(isinstance(callback, LRScheduler) for callback in callbacks):
                    self._advance(self._optimizer._learning_rate)
            _tell(callbacks, f"on_{mode}_batch_end", step, logs)
            if verbose and not get_rank() and (step + 1) % log_freq == 0:
                shown = [f"{key}: {value:.4g}" for key, value in logs.items() if key != "outputs"]
                print(" - ".join([f"{mode} step {step + 1}", *shown]))
            yield logs, next((len(x) for x in items_in(Tensor, batch) if x.ndim), 1)

    def fit(
        self,
        train_data: Data,
        train_sample_split: int | None = None,
        batch_size: int = 1,
        epochs: int = 1,
        steps_per_epoch: int | None = None,
        log_freq: int = 10,
        save_dir: str | os.PathLike[str] | None = None,
        save_freq: int = 1,
        valid_data: Data | None = None,
        valid_sample_split: int | None = None,
        valid_freq: int = 1,
        valid_steps: int | None = None,
        collate_fn: Collate = None,
        callbacks: Callbacks = None,
        verbose: int = 2,
    ) -> History:
        """Train, and return each step's logs. The first `train_sample_split` fields are inputs."""
        batches = self._batches(train_data, batch_size, collate_fn, drop_last=True)
        history, logs, self.stop_training = History(), Logs(), False
        with self._running(
            callbacks, epochs=epochs, steps=steps_per_epoch, batch_size=batch_size,
            verbose=verbose, save_dir=save_dir,
        ) as told:  # fmt: skip
            shown = log_freq, told, verbose
            _tell(told, "on_train_begin", {})
            for epoch in range(epochs):
                _tell(told, "on_epoch_begin", epoch, {})
                logs = {}
                for logs, _ in self._epoch(
                    "train", batches, train_sample_split, steps_per_epoch, *shown
                ):
                    history.add(logs)
                if not logs:
                    raise ValueError(f"fit: epoch {epoch} has no whole batch to train on")
                _tell(told, "on_epoch_end", epoch, logs)
                if valid_data is not None and (epoch + 1) % valid_freq == 0:
                    held_out = self._batches(valid_data, batch_size, collate_fn, drop_last=False)
                    found = self._evaluated(held_out, valid_sample_split, valid_steps, *shown)
                    history.add({f"val_{key}": value for key, value in found.items()})
                if save_dir is not None and (epoch + 1) % save_freq == 0:
                    self.save(Path(save_dir, f"epoch{epoch}"))
                if any(gathered(self.stop_training, default_group(), "Engine.fit")):
                    break
            if save_dir is not None:
                self.save(Path(save_dir, "final"))
            _tell(told, "on_train_end", logs)
        return history

    def _evaluated(
        self, batches: Iterable[Any], split: int | None, steps: int | None, log_freq: int,
        callbacks: Sequence[Callback], verbose: int,
    ) -> Logs:  # fmt: skip
        _tell(callbacks, "on_eval_begin", {"steps": steps})
        found = list(self._epoch("eval", batches, split, steps, log_freq, callbacks, verbose))
        if not found:
            raise ValueError("evaluate: there is no batch")
        total = sum(logs["loss"] * samples for logs, samples in found)
        logs = found[-1][0] | {"loss": total / sum(samples for _, samples in found)}
        _tell(callbacks, "on_eval_end", logs)
        return logs

    def evaluate(
        self,
        valid_data: Data,
        valid_sample_split: int | None = None,
        batch_size: int = 1,
        steps: int | None = None,
        log_freq: int = 10,
        collate_fn: Collate = None,
        callbacks: Callbacks = None,
        verbose: int = 2,
    ) -> Logs:
        """Return the mean loss of the samples, and the metrics."""
        batches = self._batches(valid_data, batch_size, collate_fn, drop_last=False)
        with self._running(callbacks, batch_size=batch_size, verbose=verbose) as told:
            return self._evaluated(batches, valid_sample_split, steps, log_freq, told, verbose)

    def predict(
        self,
        test_data: Data,
        test_sample_split: int | None = None,
        batch_size: int = 1,
        steps: int | None = None,
        collate_fn: Collate = None,
        callbacks: Callbacks = None,
        verbose: int = 2,
    ) -> list[list[Any]]:
        """Return, for each batch, the model's outputs as whole arrays."""
        batches = self._batches(test_data, batch_size, collate_fn, drop_last=False)
        with self._running(callbacks, batch_size=batch_size, verbose=verbose) as told:
            _tell(told, "on_predict_begin", {"steps": steps})
            found = self._epoch("predict", batches, test_sample_split, steps, 10, told, verbose)
            outputs = [list(logs["outputs"].values()) for logs, _ in found]
            _tell(told, "on_predict_end", {})
        return outputs

    def _state(self, with_optimizer: bool) -> dict[str, Any]:
        layer, optimizer = self._model._layer, self._optimizer
        state: dict[str, Any] = {"model": (weights := layer.sharded_state_dict())}
        if with_optimizer and optimizer is not None:
            state["optimizer"] = optimizer.sharded_state_dict(weights)
            if isinstance(optimizer._learning_rate, lr.LRScheduler):
                state["schedule"] = optimizer._learning_rate.state_dict()
        return state

    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write a sharded checkpoint to the folder `path`; for `training`, with the optimizer."""
        save_state_dict(self._state(training), path)

    def load(
        self, path: str | os.PathLike[str], strict: bool = True, load_optimizer: bool = True
    ) -> None:
        """Read what `save` wrote on any mesh. Unless `strict`, what it lacks stays as it is."""
        state = self._state(load_optimizer)
        load_into(state, Path(path), strict=strict)
        if "schedule" in state and self._optimizer is not None:
            rate = self._optimizer._learning_rate
            if isinstance(rate, lr.LRScheduler):
                rate.set_state_dict(state["schedule"])


class History:
    """What `fit` has logged: `history` has the list of each quantity's values."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = defaultdict(list)

    def add(self, logs: Logs) -> None:
        """Append the values of one step."""
        for key, value in logs.items():
            self.history[key].append(value)


def _tell(callbacks: Sequence[Callback], event: str, *details: object) -> None:
    for callback in callbacks:
        getattr(callback, event)(*details)
