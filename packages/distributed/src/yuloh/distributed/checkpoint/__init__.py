"""Checkpoints that many ranks write together, and any number can read."""

from yuloh.distributed.checkpoint._loading import load_merged_state_dict, load_state_dict
from yuloh.distributed.checkpoint._saving import clear_async_save_task_queue, save_state_dict
from yuloh.distributed.checkpoint._weights import (
    ShardedStateDict,
    build_sharded_state_dict,
    full_weights,
    shard_weight,
)
from yuloh.extend.sharded import ShardedWeight

__all__ = [
    "ShardedStateDict", "ShardedWeight", "build_sharded_state_dict", "clear_async_save_task_queue",
    "full_weights", "load_merged_state_dict", "load_state_dict", "save_state_dict", "shard_weight",
]  # fmt: skip
