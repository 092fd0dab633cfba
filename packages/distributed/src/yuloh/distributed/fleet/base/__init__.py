"""The strategy, the roles and the grid of ranks."""

from yuloh.distributed.fleet.base import distributed_strategy, role_maker, topology

__all__ = ["distributed_strategy", "role_maker", "topology"]
