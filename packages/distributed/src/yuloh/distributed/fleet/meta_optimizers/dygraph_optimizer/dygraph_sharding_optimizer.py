"""The first stage of sharding. Paddle's two versions differ in how they cut; here one serves."""

from typing import TypeAlias

from yuloh.distributed.fleet._wrappers import DygraphShardingOptimizer

DygraphShardingOptimizerV2: TypeAlias = DygraphShardingOptimizer

__all__ = ["DygraphShardingOptimizer", "DygraphShardingOptimizerV2"]
