"""The wrappers that `distributed_optimizer` makes."""

from yuloh.distributed.fleet._wrappers import HybridParallelOptimizer
from yuloh.distributed.fleet.meta_optimizers import dygraph_optimizer

__all__ = ["HybridParallelOptimizer", "dygraph_optimizer"]
