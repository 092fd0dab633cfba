"""Parameters, gradients and slots that are cut over the ranks."""

from yuloh.distributed.auto_parallel._training import fully_shard

__all__ = ["fully_shard"]
