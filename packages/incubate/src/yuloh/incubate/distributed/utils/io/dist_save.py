"""Saving a state dict of which each process holds some entries."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import yuloh
from yuloh import distributed
from yuloh.extend import check_choice
from yuloh.incubate.distributed.utils.io.save_for_auto import save_for_auto_inference

__all__ = ["save", "save_for_auto_inference"]


def save(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    gather_to: int | Sequence[int] | None = None,
    state_type: Literal["params", "opt"] | None = None,
    max_grouped_size: str | int = "3G",  # noqa: ARG001
    **configs: Any,
) -> None:
    """Do `yuloh.save`. With `gather_to`, those ranks save the entries of all the processes.

    Every process must then call it. Where several have an entry, the lowest rank's is kept.
    `state_type` and `max_grouped_size` are hints that change no result.
    """
    check_choice("save: state_type", state_type, (None, "params", "opt"))
    if gather_to is not None:
        ranks = [gather_to] if isinstance(gather_to, int) else list(gather_to)
        world = distributed.get_world_size()
        if not ranks or not set(ranks) <= set(range(world)):
            raise ValueError(f"save: gather_to must name ranks below {world}, not {gather_to}")
        if world > 1:
            if any(getattr(x, "is_distributed", False) for x in state_dict.values()):
                raise ValueError("save: weights that are split need distributed.save_state_dict")
            parts: list[Mapping[str, Any]] = []
            distributed.all_gather_object(parts, dict(state_dict))
            state_dict = _merged(parts)
        if distributed.get_rank() not in ranks:
            return
    yuloh.save(state_dict, path, **configs)


def _merged(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for part in parts:
        for key, value in part.items():
            if isinstance(value, Mapping):  # such as an optimizer's master weights
                whole[key] = _merged([whole.get(key, {}), value])
            else:
                whole.setdefault(key, value)
    return whole
