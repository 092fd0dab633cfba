"""Training with a strategy over a topology of ranks."""

from typing import Final

from yuloh.distributed.fleet import (
    auto,
    base,
    layers,
    meta_optimizers,
    meta_parallel,
    model,
    recompute,
    utils,
)
from yuloh.distributed.fleet._fleet import Fleet
from yuloh.distributed.fleet.base.distributed_strategy import DistributedStrategy
from yuloh.distributed.fleet.base.role_maker import PaddleCloudRoleMaker, Role, UserDefinedRoleMaker
from yuloh.distributed.fleet.base.topology import CommunicateTopology, HybridCommunicateGroup
from yuloh.distributed.fleet.base.util_factory import UtilBase
from yuloh.distributed.fleet.data_generator import (
    MultiSlotDataGenerator,
    MultiSlotStringDataGenerator,
)
from yuloh.distributed.fleet.dataset import DatasetBase, InMemoryDataset, QueueDataset

fleet: Final[Fleet] = Fleet()
util: Final[UtilBase] = fleet.util
init: Final = fleet.init
get_hybrid_communicate_group: Final = fleet.get_hybrid_communicate_group
distributed_model: Final = fleet.distributed_model
distributed_optimizer: Final = fleet.distributed_optimizer
distributed_scaler: Final = fleet.distributed_scaler
minimize: Final = fleet.minimize
worker_index: Final = fleet.worker_index
worker_num: Final = fleet.worker_num
is_first_worker: Final = fleet.is_first_worker
is_worker: Final = fleet.is_worker
local_rank: Final = fleet.local_rank
worker_endpoints: Final = fleet.worker_endpoints
world_device_ids: Final = fleet.world_device_ids
local_device_ids: Final = fleet.local_device_ids
node_num: Final = fleet.node_num
barrier_worker: Final = fleet.barrier_worker
collective_perf: Final = fleet.collective_perf
all_reduce: Final = fleet.all_reduce
save_persistables: Final = fleet.save_persistables
rank: Final = fleet.worker_index
nranks: Final = fleet.worker_num
world_size: Final = fleet.worker_num
rank_in_node: Final = fleet.local_rank
init_worker: Final = fleet.init_worker
stop_worker: Final = fleet.stop_worker
save_inference_model: Final = fleet.save_inference_model

__all__ = [
    "CommunicateTopology",
    "DatasetBase",
    "DistributedStrategy",
    "Fleet",
    "HybridCommunicateGroup",
    "InMemoryDataset",
    "MultiSlotDataGenerator",
    "MultiSlotStringDataGenerator",
    "PaddleCloudRoleMaker",
    "QueueDataset",
    "Role",
    "UserDefinedRoleMaker",
    "UtilBase",
    "all_reduce",
    "auto",
    "barrier_worker",
    "base",
    "collective_perf",
    "distributed_model",
    "distributed_optimizer",
    "distributed_scaler",
    "fleet",
    "get_hybrid_communicate_group",
    "init",
    "init_worker",
    "is_first_worker",
    "is_worker",
    "layers",
    "local_device_ids",
    "local_rank",
    "meta_optimizers",
    "meta_parallel",
    "minimize",
    "model",
    "node_num",
    "nranks",
    "rank",
    "rank_in_node",
    "recompute",
    "save_inference_model",
    "save_persistables",
    "stop_worker",
    "util",
    "utils",
    "worker_endpoints",
    "worker_index",
    "worker_num",
    "world_device_ids",
    "world_size",
]
