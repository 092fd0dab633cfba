"""Automatic parallelism: say where tensors lie on a mesh, and operations communicate as needed."""

from yuloh.distributed.auto_parallel import (
    api,
    interface,
    placement_type,
    process_mesh,
    static,
    strategy,
)
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, create_mesh, get_mesh, set_mesh
from yuloh.distributed.auto_parallel._strategy import Strategy
from yuloh.distributed.auto_parallel.interface import shard_op, shard_tensor
from yuloh.distributed.auto_parallel.static.engine import Engine

__all__ = [
    "Engine",
    "ProcessMesh",
    "Strategy",
    "api",
    "create_mesh",
    "get_mesh",
    "interface",
    "placement_type",
    "process_mesh",
    "set_mesh",
    "shard_op",
    "shard_tensor",
    "static",
    "strategy",
]
