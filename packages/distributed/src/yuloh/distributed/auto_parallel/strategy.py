"""The sections of a strategy."""

from yuloh.distributed.auto_parallel._strategy import (
    AMPConfig,
    BaseConfig,
    FusedPassesConfig,
    GradientMergeConfig,
    PipelineConfig,
    ShardingConfig,
    Strategy,
)

__all__ = [
    "AMPConfig",
    "BaseConfig",
    "FusedPassesConfig",
    "GradientMergeConfig",
    "PipelineConfig",
    "ShardingConfig",
    "Strategy",
]
