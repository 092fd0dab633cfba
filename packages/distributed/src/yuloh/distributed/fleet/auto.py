"""Automatic parallelism, under its older names."""

from yuloh.distributed.auto_parallel import (
    Engine,
    ProcessMesh,
    Strategy,
    create_mesh,
    get_mesh,
    set_mesh,
    shard_op,
    shard_tensor,
)

__all__ = [
    "Engine",
    "ProcessMesh",
    "Strategy",
    "create_mesh",
    "get_mesh",
    "set_mesh",
    "shard_op",
    "shard_tensor",
]
