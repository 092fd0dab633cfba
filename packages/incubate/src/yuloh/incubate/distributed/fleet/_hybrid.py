"""Recomputation under tensor parallelism."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

from yuloh.distributed.fleet.utils import recompute
from yuloh.extend import check_choice

T = TypeVar("T")


def recompute_hybrid(
    ctx: Mapping[str, object], function: Callable[..., T], *args: object, **kwargs: object
) -> T:
    """Do `fleet.utils.recompute`.

    The "mp_group", "offload" and "partition" of `ctx` are hints that change no result: arguments
    are kept whole, and where they are.
    """
    for key in ctx:
        check_choice("recompute_hybrid: a key of ctx", key, ("mp_group", "offload", "partition"))
    return recompute(function, *args, **kwargs)
