"""Fused operations for language models, forward-mode gradients, more optimizers and pruning."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from yuloh.geometric import segment_max, segment_mean, segment_min, segment_sum
from yuloh.incubate import asp, autograd, autotune, nn, optimizer
from yuloh.incubate._graphs import (
    graph_khop_sampler,
    graph_reindex,
    graph_sample_neighbors,
    graph_send_recv,
)
from yuloh.incubate._marks import identity_loss, inference
from yuloh.incubate._random import get_rng_state, register_rng_state_as_index, set_rng_state
from yuloh.incubate.nn.functional._attention import (
    softmax_mask_fuse,
    softmax_mask_fuse_upper_triangle,
)
from yuloh.incubate.optimizer import DistributedFusedLamb, LookAhead, ModelAverage

__all__ = [
    "DistributedFusedLamb",
    "LookAhead",
    "ModelAverage",
    "asp",
    "autograd",
    "autotune",
    "get_rng_state",
    "graph_khop_sampler",
    "graph_reindex",
    "graph_sample_neighbors",
    "graph_send_recv",
    "identity_loss",
    "inference",
    "nn",
    "optimizer",
    "register_rng_state_as_index",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "set_rng_state",
    "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
]


def _submodule(name: str) -> ModuleType:
    # One of these needs another package, and importing the other changes how tensors are sent.
    if name not in ("distributed", "multiprocessing"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


if not TYPE_CHECKING:  # a checker would take any name for a module
    __getattr__ = _submodule
