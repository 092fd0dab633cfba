"""Tensors, layers and optimizers on a mesh."""

from yuloh.distributed.auto_parallel._loader import ShardDataloader, shard_dataloader
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, get_mesh, set_mesh
from yuloh.distributed.auto_parallel._model import DistModel, to_static
from yuloh.distributed.auto_parallel._placements import (
    Partial,
    Placement,
    ReduceType,
    Replicate,
    Shard,
)
from yuloh.distributed.auto_parallel._specs import DistAttr, shard_op
from yuloh.distributed.auto_parallel._strategy import Strategy
from yuloh.distributed.auto_parallel._tensors import (
    dtensor_from_fn,
    dtensor_from_local,
    dtensor_to_local,
    is_dist_tensor,
    reshard,
    shard_tensor,
    unshard_dtensor,
)
from yuloh.distributed.auto_parallel._training import (
    ShardingStage1,
    ShardingStage2,
    ShardingStage3,
    shard_layer,
    shard_optimizer,
    shard_scaler,
)

__all__ = [
    "DistAttr",
    "DistModel",
    "Partial",
    "Placement",
    "ProcessMesh",
    "ReduceType",
    "Replicate",
    "Shard",
    "ShardDataloader",
    "ShardingStage1",
    "ShardingStage2",
    "ShardingStage3",
    "Strategy",
    "dtensor_from_fn",
    "dtensor_from_local",
    "dtensor_to_local",
    "get_mesh",
    "is_dist_tensor",
    "reshard",
    "set_mesh",
    "shard_dataloader",
    "shard_layer",
    "shard_op",
    "shard_optimizer",
    "shard_scaler",
    "shard_tensor",
    "to_static",
    "unshard_dtensor",
]
