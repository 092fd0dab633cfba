"""Training on several processes and hosts: MPI for tensors in main memory, NCCL for GPUs."""

from yuloh.distributed import communication, stream
from yuloh.distributed._collectives import (
    all_gather,
    all_reduce,
    alltoall,
    alltoall_single,
    barrier,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    scatter,
    wait,
)
from yuloh.distributed._group import (
    Group,
    destroy_process_group,
    get_backend,
    get_group,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_available,
    is_initialized,
    new_group,
    restart_process_group,
    shutdown_process_group,
)
from yuloh.distributed._job import ParallelEnv
from yuloh.distributed._objects import (
    all_gather_object,
    broadcast_object_list,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from yuloh.distributed._pairs import P2POp, batch_isend_irecv, irecv, isend, recv, send
from yuloh.distributed._tasks import Task
from yuloh.distributed._wire import ReduceOp

__all__ = [
    "Group",
    "P2POp",
    "ParallelEnv",
    "ReduceOp",
    "Task",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "communication",
    "destroy_process_group",
    "gather",
    "get_backend",
    "get_group",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "irecv",
    "is_available",
    "is_initialized",
    "isend",
    "new_group",
    "recv",
    "recv_object_list",
    "reduce",
    "reduce_scatter",
    "restart_process_group",
    "scatter",
    "scatter_object_list",
    "send",
    "send_object_list",
    "shutdown_process_group",
    "stream",
    "wait",
]
