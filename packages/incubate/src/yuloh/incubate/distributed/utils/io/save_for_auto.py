"""Saving each process's part of a model, with how it is split."""

from __future__ import annotations

import os
import pickle
from pathlib import Path

import yuloh
from yuloh import distributed, nn

__all__ = ["save_for_auto_inference"]


def save_for_auto_inference(
    path_prefix: str | os.PathLike[str],
    dist_model: nn.Layer,
    cvt2cpu: bool = False,  # noqa: ARG001
) -> None:
    """Write `<prefix>_dist<rank>.pdparams`, and beside it a `.pdattr` with each weight's layout.

    A prefix that is a folder means "saved_parameters" in it. Weights may be split by tensor
    parallelism, but every process must have every layer. `cvt2cpu` is a hint that changes no
    result.
    """
    prefix = os.fspath(path_prefix)
    if prefix.endswith(("/", os.sep)) or os.path.isdir(prefix):
        prefix = os.path.join(prefix, "saved_parameters")
    state, world = dist_model.state_dict(), distributed.get_world_size()
    splits = {
        key: getattr(x, "split_axis", None) if getattr(x, "is_distributed", False) else None
        for key, x in state.items()
    }
    everyone: list[object] = [list(state)]
    if world > 1:
        distributed.all_gather_object(everyone := [], list(state))
    if any(keys != list(state) for keys in everyone):
        raise ValueError("save_for_auto_inference: the processes hold different layers")
    parts = 1
    if any(axis is not None for axis in splits.values()):
        parts = distributed.fleet.get_hybrid_communicate_group().get_model_parallel_world_size()
    layouts = {
        key: {
            "process_shape": [world // parts, parts] if world > 1 else [1],
            "process_group": list(range(world)),
            "dims_mapping": [1 if axis == splits[key] else -1 for axis in range(x.ndim)],
        }
        for key, x in state.items()
    }
    stem = f"{prefix}_dist{distributed.get_rank()}"
    yuloh.save(state, f"{stem}.pdparams")
    Path(f"{stem}.pdattr").write_bytes(pickle.dumps(layouts, protocol=4))
