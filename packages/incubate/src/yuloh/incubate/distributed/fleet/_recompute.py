"""Fleet's recomputation, with the arguments that it has here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from yuloh.distributed.fleet.recompute import recompute_sequential as in_segments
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


def recompute_sequential(
    ctx: Mapping[str, int],
    functions: Iterable[Callable[..., object]],
    *args: object,
    preserve_rng_state: bool = True,
    use_reentrant: bool = True,  # noqa: ARG001
) -> Any:  # as the last function gives
    """Call `functions` in turn, in `ctx["segments"]` runs of which all but the last `recompute`.

    `use_reentrant` is a hint that changes no result.
    """
    return in_segments({"preserve_rng_state": preserve_rng_state, **ctx}, functions, *args)
