"""The wrappers that `distributed_model` chooses from."""

from yuloh.distributed.fleet.meta_parallel import (
    PipelineParallel,
    SegmentParallel,
    ShardingParallel,
    TensorParallel,
)

__all__ = ["PipelineParallel", "SegmentParallel", "ShardingParallel", "TensorParallel"]
