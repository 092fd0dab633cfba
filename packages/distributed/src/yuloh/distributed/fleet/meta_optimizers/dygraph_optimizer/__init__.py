"""The wrappers that `distributed_optimizer` makes."""

from yuloh.distributed.fleet._wrappers import DygraphShardingOptimizer, HybridParallelOptimizer
from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer import dygraph_sharding_optimizer

__all__ = ["DygraphShardingOptimizer", "HybridParallelOptimizer", "dygraph_sharding_optimizer"]
