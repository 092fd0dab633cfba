"""Saving and loading all the state of a `static.Program`."""

from __future__ import annotations

from yuloh import Tensor, static
from yuloh.distributed._files.systems import PathLike

__all__ = ["is_persistable", "load_persistables", "save_persistables"]


def is_persistable(var: Tensor) -> bool:
    """Return whether `var` is state that outlives a run."""
    return var.persistable


def save_persistables(
    executor: static.Executor,
    dirname: PathLike,
    main_program: static.Program | None = None,
    filename: str | None = None,
) -> None:
    """Write the parameters, the buffers and the optimizers' slots, each to a file or all to one."""
    static.save_vars(executor, dirname, main_program, filename=filename)


def load_persistables(
    executor: static.Executor,
    dirname: PathLike,
    main_program: static.Program | None = None,
    filename: str | None = None,
) -> None:
    """Read what `save_persistables` has written."""
    static.load_vars(executor, dirname, main_program, filename=filename)
