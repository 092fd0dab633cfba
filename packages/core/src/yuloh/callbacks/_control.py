"""Callbacks that save the model, move the learning rate, or end a run."""

# Hooks have fixed signatures.
# ruff: noqa: ARG002

from __future__ import annotations

import math
import os
import warnings
from typing import Literal, TypeAlias, get_args

import numpy as np

from yuloh._engine.errors import check_choice
from yuloh._job import job_position
from yuloh.callbacks._callback import Callback, Logs
from yuloh.optimizer import lr

Mode: TypeAlias = Literal["auto", "min", "max"]


class ModelCheckpoint(Callback):
    """Saves the model in `save_dir` after epoch 0 and each `save_freq` more, and as "final"."""

    def __init__(self, save_freq: int = 1, save_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        if save_freq < 1:
            raise ValueError(f"save_freq must be at least 1, not {save_freq}")
        self.save_freq: int = save_freq
        self.save_dir: str | os.PathLike[str] | None = save_dir
        self.epoch: int = 0

    def _save(self, name: str) -> None:
        copy = getattr(self.model, "_replicas", None) is not None and job_position().rank > 0
        if self.save_dir and not copy:
            self.model.save(os.path.join(self.save_dir, name))

    def on_epoch_begin(self, epoch: int | None = None, logs: Logs | None = None) -> None:
        """Note the number of the epoch."""
        self.epoch = epoch or 0

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """Save the model under the number of the epoch, if it is time."""
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs | None = None) -> None:
        """Save the model as "final"."""
        self._save("final")


class LRScheduler(Callback):
    """Advances the optimizer's schedule after each batch or each epoch. `fit` adds the first kind.

    `lr.ReduceOnPlateau` needs a metric, so it is left for a callback of your own to step.
    """

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("LRScheduler: by_step and by_epoch exclude each other")
        self.by_step: bool = by_step
        self.by_epoch: bool = by_epoch

    def _step(self) -> None:
        schedule = getattr(self.model._optimizer, "_learning_rate", None)
        if isinstance(schedule, lr.LRScheduler) and not isinstance(schedule, lr.ReduceOnPlateau):
            schedule.step()

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """Advance the schedule, if `by_step`."""
        if self.by_step:
            self._step()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """Advance the schedule, if `by_epoch`."""
        if self.by_epoch:
            self._step()


class _Watching(Callback):
    """Follows one value from evaluation to evaluation."""

    def __init__(
        self, monitor: str, mode: Mode, patience: int, verbose: int, min_delta: float
    ) -> None:
        super().__init__()
        check_choice(f"{type(self).__name__}: mode", mode, get_args(Mode))
        self.monitor: str = monitor
        self.patience: int = patience
        self.verbose: int = verbose
        self.min_delta: float = abs(min_delta)
        scores = any(word in monitor for word in ("acc", "auc", "precision", "recall"))
        self._sign = 1 if mode == "max" or (mode == "auto" and scores) else -1
        self._worst = -self._sign * math.inf

    def _value(self, logs: Logs | None) -> float | None:
        if logs is None or self.monitor not in logs:
            warnings.warn(
                f"{type(self).__name__}: the evaluation has no {self.monitor!r}, "
                f"only {list(logs or {})}",
                stacklevel=2,
            )
            return None
        return float(np.ravel(logs[self.monitor])[0])

    def _improves(self, value: float, best: float) -> bool:
        return self._sign * (value - best) > self.min_delta


class EarlyStopping(_Watching):
    """Ends `fit` after `patience` evaluations in a row that do not beat the best `monitor` so far.

    "auto" wants accuracy, AUC, precision and recall high, and all else low. The best model is saved
    as "best_model" in the `save_dir` of `fit`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: Mode = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline: float | None = baseline
        self.save_best_model: bool = save_best_model
        self.on_train_begin()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Forget any earlier run."""
        self.best_value: float = self._worst if self.baseline is None else self.baseline
        self.wait_epoch: int = 0
        self.stopped_epoch: int = 0

    def on_eval_end(self, logs: Logs | None = None) -> None:
        """Keep a better model, or count one more evaluation without one."""
        if (value := self._value(logs)) is None:
            return
        if self._improves(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and (folder := self.params.get("save_dir")):
                self.model.save(os.path.join(folder, "best_model"))
        else:
            self.wait_epoch += 1
            if self.wait_epoch >= self.patience:
                self.model.stop_training = True
                if self.verbose:
                    print(f"Early stopping: the best {self.monitor} was {self.best_value:.4f}")
        self.stopped_epoch += not self.model.stop_training


class ReduceLROnPlateau(_Watching):
    """Multiplies the learning rate by `factor` after `patience` evaluations without a better one.

    After that, `cooldown` evaluations pass before the count starts again.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: Mode = "auto",
        min_delta: float = 0.0001,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        if not 0 <= factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be in [0, 1), not {factor}")
        self.factor: float = factor
        self.cooldown: int = cooldown
        self.min_lr: float = min_lr
        self.on_train_begin()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Forget any earlier run."""
        self.best: float = self._worst
        self.wait: int = 0
        self.cooldown_counter: int = 0

    def in_cooldown(self) -> bool:
        """Return whether the rate was cut too recently to count evaluations."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs | None = None) -> None:
        """Cut the rate if it is time."""
        optimizer = self.model._optimizer
        if (value := self._value(logs)) is None or optimizer is None:
            return
        if isinstance(optimizer._learning_rate, lr.LRScheduler):
            warnings.warn("ReduceLROnPlateau: a schedule sets the rate, so it stays", stacklevel=2)
            return
        if self.in_cooldown():
            self.cooldown_counter -= 1
        if self._improves(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                optimizer.set_lr(max(optimizer.get_lr() * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    print(f"The learning rate is now {optimizer.get_lr():.4g}")
