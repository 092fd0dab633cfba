"""Tensor and pipeline parallelism."""

from typing import TypeAlias

from yuloh.distributed.fleet._wrappers import MetaParallel
from yuloh.distributed.fleet.layers.mpu.mp_layers import (
    ColumnParallelLinear,
    ParallelCrossEntropy,
    RowParallelLinear,
    VocabParallelEmbedding,
)
from yuloh.distributed.fleet.layers.mpu.random import (
    RNGStatesTracker,
    get_rng_state_tracker,
    model_parallel_random_seed,
)
from yuloh.distributed.fleet.meta_parallel import parallel_layers
from yuloh.distributed.fleet.meta_parallel._layers import LayerDesc, PipelineLayer, SharedLayerDesc
from yuloh.distributed.fleet.meta_parallel._pipeline import PipelineParallel

# Paddle has a wrapper for each axis of the grid. One serves for all.
TensorParallel: TypeAlias = MetaParallel
ShardingParallel: TypeAlias = MetaParallel
SegmentParallel: TypeAlias = MetaParallel

__all__ = [
    "ColumnParallelLinear",
    "LayerDesc",
    "ParallelCrossEntropy",
    "PipelineLayer",
    "PipelineParallel",
    "RNGStatesTracker",
    "RowParallelLinear",
    "SegmentParallel",
    "ShardingParallel",
    "SharedLayerDesc",
    "TensorParallel",
    "VocabParallelEmbedding",
    "get_rng_state_tracker",
    "model_parallel_random_seed",
    "parallel_layers",
]
