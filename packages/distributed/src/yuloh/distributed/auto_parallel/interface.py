"""Annotations by sharding specs."""

from yuloh.distributed.auto_parallel._mesh import create_mesh, get_mesh, set_mesh
from yuloh.distributed.auto_parallel._specs import shard_by_spec as shard_tensor
from yuloh.distributed.auto_parallel._specs import shard_op

__all__ = ["create_mesh", "get_mesh", "set_mesh", "shard_op", "shard_tensor"]
