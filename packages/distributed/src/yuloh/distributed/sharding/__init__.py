"""Data parallelism in which the ranks divide the optimizer's state, gradients and parameters."""

from yuloh.distributed.sharding._api import group_sharded_parallel, save_group_sharded_model

__all__ = ["group_sharded_parallel", "save_group_sharded_model"]
